//! Views of a stock's order book. An absent level is null in all of its columns.

use crate::table::row;
use crate::*;
use std::mem::offset_of;
use std::ops::Deref;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The best bid and ask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Quote {
    pub time: Timestamp,
    pub sym: SymbolId,
    pub phase: Phase,
    /// The book may lack orders, or hold some that have gone.
    pub incomplete: Flag,
    pub reserved: [u8; 2],
    pub bid_price: Money,
    pub bid_qty: i64,
    pub ask_price: Money,
    pub ask_qty: i64,
}
const _: () = assert!(size_of::<Quote>() == 48);

row! { Quote, "quote", [
    time, sym, bid_price, bid_qty, ask_price, ask_qty, phase, incomplete
]}

/// What a `book` row of any depth starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct BookHead {
    pub time: Timestamp,
    pub sym: SymbolId,
    pub phase: Phase,
    /// The book may lack orders, or hold some that have gone.
    pub incomplete: Flag,
    pub reserved: [u8; 2],
    /// Of the last tick applied.
    pub seq: i64,
    pub last: Money,
    pub open: Money,
    pub high: Money,
    pub low: Money,
    pub volume: i64,
    pub turnover: Money,
    pub trade_count: i64,
    /// The totals and averages cover the whole book, however deep.
    pub bid_total_qty: i64,
    pub ask_total_qty: i64,
    pub bid_avg_price: Money,
    pub ask_avg_price: Money,
    pub bid_total_orders: i32,
    pub ask_total_orders: i32,
}
const _: () = assert!(size_of::<BookHead>() == 120);

row! { BookHead, "book", [
    time, sym, last, open, high, low, volume, turnover, trade_count, bid_total_qty, ask_total_qty,
    bid_total_orders, ask_total_orders, bid_avg_price, ask_avg_price, phase, seq, incomplete
]}

/// A `book` row at the default depth, best level first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Book {
    pub head: BookHead,
    pub bid_price: [Money; Book::DEPTH],
    pub bid_qty: [i64; Book::DEPTH],
    pub ask_price: [Money; Book::DEPTH],
    pub ask_qty: [i64; Book::DEPTH],
    pub bid_orders: [i32; Book::DEPTH],
    pub ask_orders: [i32; Book::DEPTH],
}
const _: () = assert!(size_of::<Book>() == Book::size_at(Book::DEPTH));
const _: () = assert!(offset_of!(Book, bid_orders) == size_of::<BookHead>() + 32 * Book::DEPTH);

impl Book {
    pub const DEPTH: usize = 10;
    pub const MAX_DEPTH: usize = 100;

    pub const fn size_at(depth: usize) -> usize {
        size_of::<BookHead>() + 40 * depth
    }

    /// The layout of this struct, were its arrays `depth` long.
    pub fn schema_at(depth: usize) -> Schema {
        let mut levels = Vec::new();
        for (index, side) in ["bid", "ask"].into_iter().enumerate() {
            let prices = size_of::<BookHead>() + 16 * depth * index;
            let orders = size_of::<BookHead>() + 32 * depth + 4 * depth * index;
            for (what, kind, start) in [
                ("price", ColumnType::Money, prices),
                ("qty", ColumnType::I64, prices + 8 * depth),
                ("orders", ColumnType::I32, orders),
            ] {
                levels.extend((0..depth).map(|level| Column {
                    name: format!("{side}_{what}_{}", level + 1),
                    kind: kind.clone(),
                    offset: start + kind.size() * level,
                }));
            }
        }
        let mut schema = Schema { row_size: Self::size_at(depth), ..BookHead::schema() };
        schema.columns.splice(2..2, levels);
        schema
    }
}

impl Deref for Book {
    type Target = BookHead;

    #[inline]
    fn deref(&self) -> &BookHead {
        &self.head
    }
}

impl Row for Book {
    const TABLE: &str = "book";

    fn schema() -> Schema {
        Self::schema_at(Self::DEPTH)
    }
}

/// The remaining quantities of the oldest orders at one price, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct OrderSizes {
    pub len: i64,
    pub qty: [i32; OrderSizes::CAPACITY],
}

impl OrderSizes {
    /// As many as the exchanges' own snapshots show.
    pub const CAPACITY: usize = 50;
    pub const EMPTY: Self = Self { len: 0, qty: [0; Self::CAPACITY] };

    pub fn as_slice(&self) -> &[i32] {
        self.qty.get(..self.len as usize).unwrap_or_default()
    }
}

impl Cell for OrderSizes {
    fn column_type() -> ColumnType {
        ColumnType::List(Box::new(ColumnType::I32), Self::CAPACITY)
    }
}

/// The orders at the best bid and ask, in time priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Queue {
    pub time: Timestamp,
    pub sym: SymbolId,
    pub phase: Phase,
    pub incomplete: Flag,
    pub reserved: [u8; 2],
    pub bid_price: Money,
    pub ask_price: Money,
    /// All orders at the price, listed or not.
    pub bid_orders: i32,
    pub ask_orders: i32,
    pub bid_queue: OrderSizes,
    pub ask_queue: OrderSizes,
}
const _: () = assert!(size_of::<Queue>() == 456);

row! { Queue, "queue", [
    time, sym, bid_price, bid_orders, bid_queue, ask_price, ask_orders, ask_queue, phase, incomplete
]}

/// What a call auction would match if it ended now. The price is null when nothing would.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Auction {
    pub time: Timestamp,
    pub sym: SymbolId,
    pub phase: Phase,
    pub incomplete: Flag,
    pub reserved: [u8; 2],
    pub price: Money,
    pub matched_qty: i64,
    /// Shares that would be left over at the price. At most one side has any.
    pub buy_surplus: i64,
    pub sell_surplus: i64,
}
const _: () = assert!(size_of::<Auction>() == 48);

row! { Auction, "auction", [
    time, sym, price, matched_qty, buy_surplus, sell_surplus, phase, incomplete
]}
