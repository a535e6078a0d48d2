//! Trades, and the order stream with SSE's hidden orders put back.

use crate::table::row;
use crate::*;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Trade {
    pub time: Timestamp,
    pub sym: SymbolId,
    /// The aggressor; null in auctions.
    pub side: Side,
    pub reserved: [u8; 3],
    pub price: Money,
    pub qty: i64,
    pub amount: Money,
    pub buy_order: i64,
    pub sell_order: i64,
}
const _: () = assert!(size_of::<Trade>() == 56);

row! { Trade, "trade", [
    time, sym, price, qty, amount, side, buy_order, sell_order
]}

impl From<&Tick> for Trade {
    #[inline]
    fn from(tick: &Tick) -> Self {
        let Tick { time, sym, side, price, qty, buy_order, sell_order, .. } = *tick;
        let amount = tick.amount();
        Self { time, sym, side, reserved: [0; 3], price, qty, amount, buy_order, sell_order }
    }
}

/// One event of the complete order stream: every order appears whole, before its fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Restored {
    pub time: Timestamp,
    pub sym: SymbolId,
    pub channel: i32,
    pub seq: i64,
    pub price: Money,
    pub qty: i64,
    pub buy_order: i64,
    pub sell_order: i64,
    /// Counts the lane's rows from 0 each day.
    pub order_index: i64,
    /// 0 as published; 1 or 2 on an order that was restored, and on its fills.
    pub order_mark: i32,
    pub kind: Kind,
    pub side: Side,
    pub order_type: OrderType,
    pub phase: Phase,
}
const _: () = assert!(size_of::<Restored>() == 72);

row! { Restored, "restored", [
    time, sym, kind, side, order_type, price, qty, buy_order, sell_order, order_mark, order_index,
    channel, seq, phase
]}
