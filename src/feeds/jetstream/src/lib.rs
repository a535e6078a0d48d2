//! The sequenced input on NATS JetStream.
//!
//! ```text
//! journal ─► bridge ─► STREAM.batch        ─┐
//!                      STREAM.sse.1         ├─► feed ─► a downstream pipeline
//!                      STREAM.szse.2011 …  ─┘
//! ```
//!
//! The bridge cuts a journal into batches, and each batch into a head and a part for each channel.
//! A feed puts the parts that it wants back in the journal's order. Both keep their places in the
//! origin's own terms, a day and an input number, so nothing depends on what the broker remembers.

mod bridge;
mod broker;
mod config;
mod error;
mod feed;
mod message;
mod subject;

pub use bridge::{Bridge, Options, RowTables, awaited_by_bridge};
pub use broker::Health;
pub use config::{BridgeConfig, FeedConfig};
pub use error::Error;
pub use feed::{Batch, Bookmark, Event, Feed, Opening, Place};
pub use message::Input;
pub use subject::Channels;
