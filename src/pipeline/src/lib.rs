//! The pipeline: sources, the sequencer, and the stages on their threads.
//!
//! ```text
//! sources ─► day: records ─► journal
//!                 └► sequencer ─► stages ─► shared memory
//!                                    └► merge ─► engines, consumer
//! ```
//!
//! A source turns input into records and gives them to the day. From there on nothing depends on
//! where they came from, which is why a restart, a replay and the history all give the same rows.

mod blueprint;
mod config;
mod consumer;
mod cores;
mod day;
mod error;
mod housekeeping;
mod meter;
mod pace;
mod pipeline;
mod recorder;
mod sequencer;
mod sources;
mod stages;
mod vitals;

pub use config::{Config, ConfigError, JournalSettings, Placement, Recipe, Threads, Wait};
pub use consumer::{Consumer, ConsumerError, Output};
pub use cores::Affinity;
pub use error::Error;
pub use meter::Summary;
pub use pace::{Pacer, Speed};
pub use pipeline::Pipeline;
pub use sources::{
    Control, Followed, Follower, Replay, Rerun, RowInput, Tables, day_to_resume,
    end_unfinished_day, kdb_journals, time_column,
};
