//! The input row, and what makes one impossible.

use crate::table::row;
use crate::*;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// One Level-2 message as the exchange published it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Tick {
    pub time: Timestamp,
    pub sym: SymbolId,
    /// Null if the source has none; the symbol then stands in for it.
    pub channel: i32,
    /// The channel's sequence number, shared by orders and trades. Null if the source has none.
    pub seq: i64,
    /// A limit order's or a trade's price; otherwise null.
    pub price: Money,
    /// Shares added, cancelled or traded.
    pub qty: i64,
    /// An add or a cancel gives only its own side's number, and leaves the other null.
    pub buy_order: i64,
    pub sell_order: i64,
    pub kind: Kind,
    pub side: Side,
    /// Of an add.
    pub order_type: OrderType,
    pub exchange: Exchange,
    /// Of a status.
    pub phase: Phase,
    /// Set by the sequencer while earlier ticks of the channel are missing.
    pub incomplete: Flag,
    pub reserved: [u8; 2],
}
const _: () = assert!(size_of::<Tick>() == 64);

row! { Tick, "tick", [
    time, sym, kind, side, order_type, price, qty, buy_order, sell_order, exchange, channel, seq,
    phase, incomplete
]}

/// What is wrong with a tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{column} {problem}")]
pub struct Fault {
    pub reason: Reason,
    pub column: &'static str,
    pub problem: &'static str,
}

#[inline]
fn require(holds: bool, column: &'static str, problem: &'static str) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault { reason: Reason::INVALID, column, problem }) }
}

impl Tick {
    pub const MAX_PRICE: Money = Money::yuan(10_000_000);
    pub const MAX_QTY: i64 = 2_000_000_000;
    pub const MAX_SEQ: i64 = u32::MAX as i64;
    /// 2200-01-01, which leaves room to add any window to a time.
    pub const MAX_TIME: Timestamp = Timestamp(7_258_118_400 * Timestamp::SECOND);

    /// Every column null: the base for `Tick { time, ..Tick::NULL }`.
    pub const NULL: Self = Self {
        time: Timestamp::NULL,
        sym: SymbolId::NULL,
        channel: NULL_I32,
        seq: NULL_I64,
        price: Money::NULL,
        qty: NULL_I64,
        buy_order: NULL_I64,
        sell_order: NULL_I64,
        kind: Kind::NULL,
        side: Side::NULL,
        order_type: OrderType::NULL,
        exchange: Exchange::NULL,
        phase: Phase::NULL,
        incomplete: Flag::FALSE,
        reserved: [0; 2],
    };

    /// The order number on `side`.
    #[inline]
    pub fn order(&self, side: Side) -> i64 {
        if side == Side::BUY { self.buy_order } else { self.sell_order }
    }

    #[inline]
    pub fn set_order(&mut self, side: Side, number: i64) {
        if side == Side::BUY { self.buy_order = number } else { self.sell_order = number }
    }

    /// The aggressor of a trade whose feed names none: the later order, except in the auctions at
    /// 09:25 and 15:00.
    #[inline]
    pub fn later_side(&self) -> Side {
        let continuous = 9 * Timestamp::HOUR + 30 * Timestamp::MINUTE..15 * Timestamp::HOUR;
        match self.buy_order > self.sell_order {
            _ if !continuous.contains(&self.time.beijing_time_of_day()) => Side::NULL,
            true => Side::BUY,
            false => Side::SELL,
        }
    }

    /// A trade's amount. [`Tick::normalize`] has ruled out overflow.
    #[inline]
    pub fn amount(&self) -> Money {
        Money(self.price.0 * self.qty)
    }

    /// Refuses an impossible tick, and nulls the columns that mean nothing for its kind, so that
    /// every source gives the same bytes for the same message.
    #[inline]
    pub fn normalize(&mut self) -> Result<(), Fault> {
        let in_time = (0..Self::MAX_TIME.0).contains(&self.time.0);
        require(in_time, "time", "must be in the years 1970 to 2199")?;
        require(!self.sym.is_null(), "sym", "is missing")?;
        let listed = matches!(self.exchange, Exchange::SSE | Exchange::SZSE);
        require(listed, "sym", "must end in .SH or .SZ")?;
        require(self.channel >= 0 || self.channel == NULL_I32, "channel", "is negative")?;
        let in_range = (0..=Self::MAX_SEQ).contains(&self.seq) || self.seq == NULL_I64;
        require(in_range, "seq", "must be from 0 to 4294967295")?;
        require(self.side.is_known(), "side", "must be buy or sell")?;
        (self.incomplete, self.reserved) = (Flag::FALSE, [0; 2]);
        match self.kind {
            Kind::TRADE => self.normalize_trade(),
            Kind::ADD | Kind::CANCEL => self.normalize_order(),
            Kind::STATUS => {
                let Self { time, sym, channel, seq, kind, exchange, phase, .. } = *self;
                *self = Self { time, sym, channel, seq, kind, exchange, phase, ..Self::NULL };
                require(phase.is_known(), "phase", "is unknown")
            }
            _ => require(false, "kind", "must be add, cancel, trade or status"),
        }
    }

    #[inline]
    fn normalize_trade(&mut self) -> Result<(), Fault> {
        (self.order_type, self.phase) = (OrderType::NULL, Phase::NULL);
        require(self.buy_order >= 0, "buy_order", "is missing or negative")?;
        require(self.sell_order >= 0, "sell_order", "is missing or negative")?;
        self.check_qty()?;
        self.check_price()
    }

    #[inline]
    fn normalize_order(&mut self) -> Result<(), Fault> {
        if self.side == Side::NULL && (self.buy_order > 0) != (self.sell_order > 0) {
            self.side = if self.buy_order > 0 { Side::BUY } else { Side::SELL };
        }
        require(self.side != Side::NULL, "side", "must be buy or sell")?;
        let column = if self.side == Side::BUY { "buy_order" } else { "sell_order" };
        require(self.order(self.side) >= 0, column, "is missing or negative")?;
        self.set_order(self.side.opposite(), NULL_I64);
        self.phase = Phase::NULL;
        self.check_qty()?;
        if self.kind == Kind::CANCEL {
            self.order_type = OrderType::NULL;
        } else if matches!(self.order_type, OrderType::LIMIT | OrderType::NULL) {
            self.order_type = OrderType::LIMIT;
            return self.check_price();
        }
        // Exchanges fill the price of cancels and of market orders with junk.
        self.price = Money::NULL;
        require(self.order_type.is_known(), "order_type", "must be limit, market or own_best")
    }

    #[inline]
    fn check_qty(&self) -> Result<(), Fault> {
        require((1..=Self::MAX_QTY).contains(&self.qty), "qty", "must be from 1 to 2000000000")
    }

    #[inline]
    fn check_price(&self) -> Result<(), Fault> {
        let possible = (1..=Self::MAX_PRICE.0).contains(&self.price.0);
        require(possible, "price", "must be above 0 and at most 10000000")?;
        let problem = "times price overflows an amount";
        let overflow = Fault { reason: Reason::OVERFLOW, column: "qty", problem };
        self.price.times(self.qty).map(drop).ok_or(overflow)
    }
}
