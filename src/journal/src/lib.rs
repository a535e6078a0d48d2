//! The journal: everything that can affect a result, in the one order in which it was applied.
//!
//! The sequencer appends [`Record`]s to an input ring before it publishes anything derived from
//! them. A thread moves them to the day's file in checksummed batches, and another syncs it. The
//! ring is in shared memory, so what a killed process had not yet written is still there.

mod error;
mod format;
mod reader;
mod record;
mod recovery;
mod ring;
mod store;
mod writer;

pub use error::JournalError;
pub use format::FORMAT;
pub use reader::Reader;
pub use record::{DayStart, Record, Records};
pub use recovery::{End, TornTail};
pub use ring::InputRing;
pub use store::{DayJournal, Store, days};
pub use writer::{Progress, Writer};
