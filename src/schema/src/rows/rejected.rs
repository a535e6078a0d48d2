//! Input that was not applied.

use crate::table::row;
use crate::*;
use std::fmt::Display;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Rejected {
    /// The row's own time and symbol, where it had them.
    pub time: Timestamp,
    pub sym: SymbolId,
    pub channel: i32,
    pub seq: i64,
    pub reason: Reason,
    /// The table or engine that refused the row.
    pub table: Text<31>,
    pub detail: Text<128>,
}
const _: () = assert!(size_of::<Rejected>() == 184);

row! { Rejected, "rejected", [
    time, sym, reason, table, detail, channel, seq
]}

impl Rejected {
    /// With no time, symbol, channel or sequence number.
    pub fn new(reason: Reason, table: &str, detail: impl Display) -> Self {
        let Tick { time, sym, channel, seq, .. } = Tick::NULL;
        let (table, detail) = (Text::truncated(table), Text::truncated(detail));
        Self { time, sym, channel, seq, reason, table, detail }
    }

    pub fn of_tick(tick: &Tick, reason: Reason, detail: impl Display) -> Self {
        let Tick { time, sym, channel, seq, .. } = *tick;
        Self { time, sym, channel, seq, ..Self::new(reason, Tick::TABLE, detail) }
    }
}
