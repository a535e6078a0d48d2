//! Watching a pipeline, and checking the host that it is to run on.
//!
//! ```text
//! shared memory ─► Reading ─► Health ─► status, /healthz, /metrics, the dashboard's overview
//!        └─ flow ─► Charts ───────────► the dashboard's ranking and charts
//! ```
//!
//! Everything here reads shared memory as any client does, so nothing here can hold the writer.

mod calendar;
mod charts;
pub mod doctor;
mod health;
mod metrics;
mod monitor;
mod reading;
mod report;
mod settings;
mod web;

pub use health::{FeedHealth, FeedState, Health};
pub use monitor::Monitor;
pub use reading::{Reader, Reading};
pub use settings::{Feed, Settings};
