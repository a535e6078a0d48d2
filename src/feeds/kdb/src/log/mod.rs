//! Tickerplant logs: eight bytes of header, then lists of (`upd`, table, data), back to back.

mod bookmark;
mod finisher;
mod reader;
mod refill;
mod writer;

pub(crate) use bookmark::Positions;
pub(crate) use finisher::Finisher;
pub use reader::{LogFile, Record};
pub(crate) use refill::Refill;
pub use refill::{Derived, Journal, Journals, Step};
pub(crate) use writer::Log;

/// The last four bytes vary in other logs, and are not read.
const HEADER: [u8; 8] = [0xff, 1, 0, 0, 0, 0, 0, 0];
