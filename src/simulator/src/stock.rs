//! A listed stock, and the truth about it.

use crate::auction::crossing;
use crate::book::{Book, Price, money};
use tickweir_schema::{Exchange, Money, Phase, Side, SymbolId, Tick};

/// The orders resting at one price.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    pub price: Money,
    pub qty: i64,
    pub orders: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RestingOrder {
    pub number: i64,
    pub price: Money,
    /// What is left of it.
    pub qty: i64,
}

/// What a call auction would give if it ended now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Auction {
    pub price: Money,
    pub matched: i64,
    pub buy_surplus: i64,
    pub sell_surplus: i64,
}

/// The day's trading so far. Prices are null before the first trade.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Totals {
    pub open: Money,
    pub high: Money,
    pub low: Money,
    pub last: Money,
    pub volume: i64,
    pub turnover: Money,
    pub trades: i64,
}

impl Totals {
    const NONE: Self = Self {
        open: Money::NULL,
        high: Money::NULL,
        low: Money::NULL,
        last: Money::NULL,
        volume: 0,
        turnover: Money::ZERO,
        trades: 0,
    };
}

/// A stock as its exchange knows it.
#[derive(Clone)]
pub struct Stock {
    pub(crate) sym: SymbolId,
    pub(crate) exchange: Exchange,
    /// An index into the simulator's channels.
    pub(crate) channel: usize,
    pub(crate) phase: Phase,
    pub(crate) book: Book,
    pub(crate) max_resting: usize,
    pub(crate) previous_close: Price,
    /// The last trade's price, or the previous close.
    pub(crate) reference: Price,
    /// SSE's auction orders and cancels, which it publishes when the auction ends.
    pub(crate) withheld: Vec<Tick>,
    totals: Totals,
}

impl Stock {
    pub(crate) fn new(
        sym: SymbolId,
        exchange: Exchange,
        channel: usize,
        previous_close: Price,
        max_resting: usize,
    ) -> Self {
        Self {
            sym,
            exchange,
            channel,
            phase: Phase::PRE_OPEN,
            book: Book::default(),
            max_resting,
            previous_close,
            reference: previous_close,
            withheld: Vec::new(),
            totals: Totals::NONE,
        }
    }

    pub fn sym(&self) -> SymbolId {
        self.sym
    }

    pub fn exchange(&self) -> Exchange {
        self.exchange
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn previous_close(&self) -> Money {
        money(self.previous_close)
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Whether the book holds orders that SSE has yet to publish.
    pub fn is_withheld(&self) -> bool {
        !self.withheld.is_empty()
    }

    /// Best first.
    pub fn levels(&self, side: Side) -> impl Iterator<Item = Level> {
        self.book.queues(side).map(|queue| Level {
            price: money(queue.price),
            qty: queue.qty,
            orders: queue.orders.into(),
        })
    }

    /// In the order in which they would trade.
    pub fn orders(&self, side: Side) -> impl Iterator<Item = RestingOrder> {
        self.book.orders(side).map(|order| RestingOrder {
            number: order.number.into(),
            price: money(order.price),
            qty: order.qty.into(),
        })
    }

    /// `None` unless the book is crossed, which it is only during an auction.
    pub fn auction(&self) -> Option<Auction> {
        crossing(&self.book, self.exchange, self.reference).map(|crossing| Auction {
            price: money(crossing.price),
            matched: crossing.matched(),
            buy_surplus: crossing.demand - crossing.matched(),
            sell_surplus: crossing.supply - crossing.matched(),
        })
    }

    pub(crate) fn in_auction(&self) -> bool {
        matches!(self.phase, Phase::OPENING_AUCTION | Phase::CLOSING_AUCTION)
    }

    /// The nearest price within the daily limit of 10%.
    pub(crate) fn within_limits(&self, price: Price) -> Price {
        let band = self.previous_close / 10;
        price.clamp(self.previous_close - band, self.previous_close + band)
    }

    pub(crate) fn record_trade(&mut self, price: Price, qty: u32) {
        self.reference = price;
        let (totals, price) = (&mut self.totals, money(price));
        if totals.trades == 0 {
            (totals.open, totals.high, totals.low) = (price, price, price);
        }
        (totals.high, totals.low, totals.last) =
            (totals.high.max(price), totals.low.min(price), price);
        totals.volume += i64::from(qty);
        totals.turnover.0 = totals.turnover.0.saturating_add(price.0 * i64::from(qty));
        totals.trades += 1;
    }
}
