//! Tickerplant logs: eight bytes of header, then lists of (`upd`, table, data), back to back.

mod reader;
mod writer;

pub use reader::{LogFile, Record};
pub(crate) use writer::{Log, Positions};

/// The last four bytes vary in other logs, and are not read.
const HEADER: [u8; 8] = [0xff, 1, 0, 0, 0, 0, 0, 0];
