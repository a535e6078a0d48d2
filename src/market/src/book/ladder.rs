//! One side of a book: its levels, its totals, and which of its views are out of date.

use super::placements::Placements;
use super::tree::{Level, Nodes, Tree};
use crate::event::{BUY, SELL};
use crate::orders::OrderKey;
use std::hint::select_unpredictable;
use tickweir_schema::Money;
use tickweir_schema::cpu::prefetch;

/// The best key of an empty ladder: worse than any, and safe to add to another.
pub(super) const NO_KEY: i64 = i64::MIN / 2;

pub(super) const SEVERAL: i64 = i64::MIN;

/// Turns a price into a key, and a key back into a price.
#[inline]
pub(super) fn signed(side: usize, value: i64) -> i64 {
    select_unpredictable(side == BUY, value, -value)
}

/// What all books of a stage share.
pub(super) struct Store {
    pub nodes: Nodes,
    pub placements: Placements,
    pub keeps_queues: bool,
}

/// The views of a book, as bits.
pub(super) mod view {
    pub const QUOTE: u8 = 1;
    pub const QUEUE: u8 = 2;
    pub const BOOK: u8 = 4;
    pub const ALL: u8 = QUOTE | QUEUE | BOOK;
}

/// Shares that leave one order.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub order: OrderKey,
    pub qty: u32,
    pub finishes: bool,
    pub pegged: bool,
}

#[derive(Clone)]
#[repr(C, align(64))]
pub(super) struct Ladder {
    pub tree: Tree,
    /// The sum of key times quantity.
    weighted: i128,
    /// Kept for auctions: the quantity at keys above `mark`.
    pub above_mark: i64,
    pub mark: i64,
    // A change on the other side reads only this last cache line.
    pub best: i64,
    pub best_qty: i64,
    /// The worst key that `book` shows.
    pub horizon: i64,
    pub qty: i64,
    /// The one key up to the horizon that has changed since `book` showed it, or `NO_KEY`, or
    /// `SEVERAL`.
    pub unshown: i64,
    pub orders: u32,
    /// The views that changes have touched since they were published.
    pub stale: u8,
}
const _: () = assert!(std::mem::offset_of!(Ladder, best) == 192);

impl Ladder {
    /// The mark starts below every price.
    pub fn new(side: usize) -> Self {
        Self {
            tree: Tree::new(side == SELL),
            best: NO_KEY,
            best_qty: 0,
            horizon: NO_KEY,
            qty: 0,
            unshown: SEVERAL,
            weighted: 0,
            above_mark: 0,
            mark: -(side as i64),
            orders: 0,
            stale: 0,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.best == NO_KEY
    }

    /// Shows `visit` up to `depth` levels, best first, each with its rank and key.
    #[inline]
    pub fn visit(&self, nodes: &Nodes, depth: usize, visit: impl FnMut(usize, i64, &Level)) {
        if !self.is_empty() {
            self.tree.visit(nodes, self.best, depth, visit);
        }
    }

    #[inline(always)]
    pub fn prefetch_totals(&self) {
        prefetch(&self.weighted);
        prefetch(&self.best);
    }

    /// Every change to a level goes through here.
    #[inline(always)]
    pub fn update(&mut self, nodes: &mut Nodes, key: i64, change: impl FnOnce(&mut Level)) {
        let (mut qty, mut orders) = (0, 0);
        let spot = self.tree.update(nodes, key, |level| {
            let before = *level;
            change(level);
            (qty, orders) = (level.qty - before.qty, level.orders.wrapping_sub(before.orders));
        });
        self.qty += qty;
        self.weighted += i128::from(key) * i128::from(qty);
        self.above_mark += qty * i64::from(key > self.mark);
        self.orders = self.orders.wrapping_add(orders);
        let is_first = (self.unshown == NO_KEY) | (self.unshown == key);
        let unshown = select_unpredictable(is_first, key, SEVERAL);
        self.unshown = select_unpredictable(key >= self.horizon, unshown, self.unshown);
        if key >= self.best {
            (self.best, self.best_qty) = self.tree.best_from(nodes, spot).unwrap_or((NO_KEY, 0));
            self.stale = view::ALL;
        } else {
            self.stale |= u8::from(key >= self.horizon) * view::BOOK;
        }
    }

    /// Rests an order. A pegged one is recorded, since later ticks will not say where it is.
    pub fn add(&mut self, store: &mut Store, order: OrderKey, key: i64, qty: u32, pegged: bool) {
        self.update(&mut store.nodes, key, |level| {
            level.qty += i64::from(qty);
            level.orders += 1;
            if pegged | store.keeps_queues {
                store.placements.append(level, key, order, qty);
            }
        });
    }

    /// Returns whether there is a level at `key`. In a damaged book it may hold less than `cut`.
    pub fn reduce(&mut self, store: &mut Store, key: i64, cut: Cut) -> bool {
        if self.tree.get(&store.nodes, key).orders == 0 {
            return false;
        }
        self.update(&mut store.nodes, key, |level| {
            let is_recorded = cut.pegged | store.keeps_queues;
            if is_recorded && !store.placements.reduce(level, key, cut.order, cut.qty) {
                return;
            }
            level.qty -= i64::from(cut.qty);
            level.orders -= u32::from(cut.finishes);
            if level.qty <= 0 || level.orders == 0 {
                store.placements.clear(level);
            }
        });
        true
    }

    pub fn remove_best(&mut self, store: &mut Store) {
        self.update(&mut store.nodes, self.best, |level| store.placements.clear(level));
    }

    /// Moves the orders at `key` behind any that `other` has there.
    pub fn transfer(&mut self, store: &mut Store, key: i64, other: &mut Self) {
        let mut moved = Level::default();
        self.update(&mut store.nodes, key, |level| moved = std::mem::take(level));
        other.update(&mut store.nodes, key, |level| {
            level.qty += moved.qty;
            level.orders += moved.orders;
            store.placements.join(level, moved.queue);
        });
    }

    /// Weighted by quantity, and rounded half up.
    #[inline]
    pub fn average_price(&self) -> Money {
        let qty = self.qty as u128;
        let average = (self.weighted.unsigned_abs() + qty / 2).checked_div(qty);
        average.map_or(Money::NULL, |price| Money(price as i64))
    }
}
