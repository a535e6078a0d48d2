//! A book as rows.

use super::auction::Indication;
use super::ladder::{Store, signed};
use super::stock::Stock;
use crate::event::{BUY, SELL};
use foldhash::quality::FixedState;
use std::hash::{BuildHasher, Hasher};
use tickweir_schema::*;
use zerocopy::IntoBytes;

/// The count and sizes of an empty side.
pub(super) const NO_QUEUE: (i32, OrderSizes) = (NULL_I32, OrderSizes::EMPTY);

impl Stock {
    #[inline]
    pub fn quote(&self) -> Quote {
        let best = |side: usize| match &self.sides[side] {
            ladder if ladder.is_empty() => (Money::NULL, NULL_I64),
            ladder => (Money(signed(side, ladder.best)), ladder.best_qty),
        };
        let ((bid_price, bid_qty), (ask_price, ask_qty)) = (best(BUY), best(SELL));
        Quote {
            time: self.time,
            sym: self.sym,
            phase: self.session.phase,
            incomplete: self.incomplete.into(),
            reserved: [0; 2],
            bid_price,
            bid_qty,
            ask_price,
            ask_qty,
        }
    }

    /// Following a queue misses the cache at every order, so a side that has not `changed` is taken
    /// from `last`.
    pub fn queue(
        &self,
        store: &Store,
        changed: [bool; 2],
        last: &mut [(i32, OrderSizes); 2],
    ) -> Queue {
        let Quote { time, sym, phase, incomplete, reserved, bid_price, ask_price, .. } =
            self.quote();
        for side in [BUY, SELL].into_iter().filter(|&side| changed[side]) {
            last[side] = match self.sides[side].tree.get(&store.nodes, self.sides[side].best) {
                level if level.orders == 0 => NO_QUEUE,
                level => (level.orders as i32, store.placements.sizes(level)),
            };
        }
        let [(bid_orders, bid_queue), (ask_orders, ask_queue)] = *last;
        Queue {
            time,
            sym,
            phase,
            incomplete,
            reserved,
            bid_price,
            ask_price,
            bid_orders,
            ask_orders,
            bid_queue,
            ask_queue,
        }
    }

    pub fn auction_row(&self, Indication { price, demand, supply }: Indication) -> Auction {
        let matched_qty = demand.min(supply);
        Auction {
            time: self.time,
            sym: self.sym,
            phase: self.session.phase,
            incomplete: self.incomplete.into(),
            reserved: [0; 2],
            price,
            matched_qty,
            buy_surplus: demand - matched_qty,
            sell_surplus: supply - matched_qty,
        }
    }

    #[inline]
    pub fn head(&self) -> BookHead {
        let ([bids, asks], trading) = (&self.sides, &self.trading);
        BookHead {
            time: self.time,
            sym: self.sym,
            phase: self.session.phase,
            incomplete: self.incomplete.into(),
            reserved: [0; 2],
            seq: self.seq,
            last: trading.last,
            open: trading.open,
            high: trading.high,
            low: trading.low,
            volume: trading.volume,
            turnover: trading.turnover,
            trade_count: trading.count,
            bid_total_qty: bids.qty,
            ask_total_qty: asks.qty,
            bid_avg_price: bids.average_price(),
            ask_avg_price: asks.average_price(),
            bid_total_orders: bids.orders as i32,
            ask_total_orders: asks.orders as i32,
        }
    }

    /// Digests of the levels that `quote` shows, and of those that `book` shows.
    pub fn digests(&self, store: &Store, depth: usize) -> [u64; 2] {
        let [mut quote, mut book] = [(); 2].map(|()| FixedState::default().build_hasher());
        for ladder in &self.sides {
            ladder.visit(&store.nodes, depth, |rank, key, level| {
                book.write([key, level.qty, level.orders.into()].as_bytes());
                if rank == 0 {
                    quote.write([key, level.qty].as_bytes());
                }
            });
        }
        [quote.finish(), book.finish()]
    }
}
