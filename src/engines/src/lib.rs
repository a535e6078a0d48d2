//! SQL expressions and the streaming engines that run them.
//!
//! [`Plan::compile`] checks the configuration once. [`Plan::start`] then gives a day's [`Engines`]:
//! a state machine that takes rows and timers, and reads no clock of its own.

mod aggregate;
mod code;
mod config;
mod engine;
mod error;
pub mod expr;
mod index;
mod plan;
mod reserved;
mod ring;
mod stage;
mod word;

pub use config::{EngineConfig, FunctionConfig};
pub use error::PlanError;
pub use plan::{Context, Plan};
pub use stage::{Ahead, Engines, Output, Stage};
