//! A matching engine that publishes as SSE and SZSE do.
