//! How rows leave a stage.

use crate::Timestamp;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// A table's place in the pipeline: the built-in tables, then the user's, then engine outputs.
/// Rows that come from one input are merged in this order.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(transparent)]
pub struct TableId(pub u16);

impl TableId {
    pub const TICK: Self = Self(0);
    pub const RESTORED: Self = Self(1);
    pub const ORDER_FILL: Self = Self(2);
    pub const FLOW: Self = Self(3);
    pub const FLOW_60M: Self = Self(4);
    /// Before the book's tables, so that a join sees a trade and then the quote that it left.
    pub const TRADE: Self = Self(5);
    pub const QUOTE: Self = Self(6);
    pub const BOOK: Self = Self(7);
    pub const QUEUE: Self = Self(8);
    pub const AUCTION: Self = Self(9);
    pub const REJECTED: Self = Self(10);
    pub const BUILT_IN: usize = 11;

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A set of built-in tables. Stages skip the work for tables that nobody wants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TableSet(u32);

impl TableSet {
    pub const ALL: Self = Self((1 << TableId::BUILT_IN) - 1);

    #[inline]
    pub const fn contains(self, table: TableId) -> bool {
        table.index() < TableId::BUILT_IN && self.0 >> table.0 & 1 == 1
    }
}

impl FromIterator<TableId> for TableSet {
    fn from_iter<I: IntoIterator<Item = TableId>>(tables: I) -> Self {
        let built_in = tables.into_iter().filter(|table| table.index() < TableId::BUILT_IN);
        Self(built_in.fold(0, |bits, table| bits | 1 << table.0))
    }
}

/// The input that a row derives from.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct Origin {
    /// The input's place in the day's one order.
    pub number: u64,
    /// The lane's exchange time. It never goes back, and trails the newest tick by one, so that a
    /// single wild stamp does not move it. Null until the lane's second tick.
    pub clock: Timestamp,
    /// Which ordered stream the input belongs to: a channel, or a symbol where the input has no
    /// channel. Lanes are numbered from 0 as they appear.
    pub lane: u32,
    /// Null if the lane is one symbol's.
    pub channel: i32,
}

impl Origin {
    /// The lane of timers, of users' rows and of the end of input.
    pub const NO_LANE: u32 = u32::MAX;
}

/// Where a stage puts its rows. For each table, `origin.number` never decreases.
pub trait Sink {
    fn emit(&mut self, table: TableId, origin: &Origin, row: &[u8]);

    /// A hint that a row of `sym` may soon come.
    #[inline]
    fn expect(&self, _table: TableId, _sym: crate::SymbolId) {}
}

impl<F: FnMut(TableId, &Origin, &[u8])> Sink for F {
    #[inline]
    fn emit(&mut self, table: TableId, origin: &Origin, row: &[u8]) {
        self(table, origin, row);
    }
}
