//! The price at which a call auction would uncross a book.
//!
//! The rule is most volume with every better-priced order filled, then least surplus. Such prices
//! start at the lowest one where the offers up to it cover the bids above it, and end no later than
//! the next quoted price. The ladders keep both sums about a mark, so each order moves the mark a
//! few levels and nothing is summed again.

use super::ladder::Ladder;
use super::tree::{Direction, Nodes};
use crate::event::{BUY, SELL};
use tickweir_schema::{Exchange, Money};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Indication {
    pub price: Money,
    /// Shares bid at the price or above, and offered at it or below.
    pub demand: i64,
    pub supply: i64,
}

impl Indication {
    pub const NONE: Self = Self { price: Money::NULL, demand: 0, supply: 0 };
}

/// What settles a tie between prices.
pub(super) struct TieBreak {
    pub exchange: Exchange,
    /// The last trade or the previous close, if either is known.
    pub reference: Money,
    pub price_step: i64,
}

/// A price with the shares quoted at it.
#[derive(Clone, Copy)]
struct Rung {
    price: i64,
    bid: i64,
    offered: i64,
}

/// The nearest price in `direction` that either side quotes. There must be one.
fn rung(sides: &[Ladder; 2], nodes: &Nodes, from: i64, direction: Direction) -> Rung {
    let (mirrored, nearer): (_, fn(i64, i64) -> i64) = match direction {
        Direction::Up => (Direction::Down, i64::min),
        Direction::Down => (Direction::Up, i64::max),
    };
    let bid = sides[BUY].tree.nearest(nodes, from, direction).map(|(key, bid)| (key, bid.qty));
    let ask = sides[SELL].tree.nearest(nodes, -from, mirrored).map(|(key, ask)| (-key, ask.qty));
    let prices = bid.into_iter().chain(ask).map(|(price, _)| price);
    let price = prices.reduce(nearer).expect("a crossed book has quotes either side of the mark");
    let qty = |level: Option<(i64, i64)>| level.filter(|at| at.0 == price).map_or(0, |at| at.1);
    Rung { price, bid: qty(bid), offered: qty(ask) }
}

/// The book must be crossed.
pub(super) fn indicate(sides: &mut [Ladder; 2], nodes: &Nodes, tie: &TieBreak) -> Indication {
    let mut mark = sides[BUY].mark;
    let (mut bids_above, mut supply) = (sides[BUY].above_mark, sides[SELL].above_mark);
    while bids_above > supply {
        let next = rung(sides, nodes, mark + 1, Direction::Up);
        (mark, bids_above, supply) = (next.price, bids_above - next.bid, supply + next.offered);
    }
    let low = loop {
        let at = rung(sides, nodes, mark, Direction::Down);
        if bids_above + at.bid > supply - at.offered {
            break at;
        }
        (mark, bids_above, supply) = (at.price - 1, bids_above + at.bid, supply - at.offered);
    };
    (sides[BUY].mark, sides[BUY].above_mark) = (low.price, bids_above);
    (sides[SELL].mark, sides[SELL].above_mark) = (-low.price - 1, supply);

    let at_low = Indication { price: Money(low.price), demand: bids_above + low.bid, supply };
    if bids_above < supply {
        return at_low;
    }
    let high = rung(sides, nodes, low.price + 1, Direction::Up);
    let price = tie.choose(low, high);
    if price == low.price {
        return at_low;
    }
    let supply = supply + if price == high.price { high.offered } else { 0 };
    Indication { price: Money(price), demand: bids_above, supply }
}

impl TieBreak {
    /// Every price from `low` to `high` matches the same volume. The surplus is the shares bid at
    /// `low`, nothing in between, and the shares offered at `high`.
    fn choose(&self, low: Rung, high: Rung) -> i64 {
        let step = self.price_step;
        let mut from = low.price + step * i64::from(low.bid > 0);
        let mut to = high.price - step * i64::from(high.offered > 0);
        // SSE considers only prices that were quoted.
        if self.exchange == Exchange::SSE || from > to {
            from = if low.bid <= high.offered { low.price } else { high.price };
            to = if high.offered <= low.bid { high.price } else { low.price };
        }
        if self.exchange == Exchange::SSE || self.reference.is_null() {
            (from + to + step) / (2 * step) * step
        } else {
            self.reference.0.clamp(from, to)
        }
    }
}
