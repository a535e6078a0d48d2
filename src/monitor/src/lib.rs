//! The dashboard, metrics and health check.
