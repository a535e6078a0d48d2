//! One side of a book: its levels, its totals, and which of its views are out of date.

use super::placements::Placements;
use super::tree::{Level, Nodes, Spot, Tree};
use crate::event::BUY;
use crate::orders::OrderKey;
use tickweir_schema::Money;

/// The best key of an empty ladder: worse than any, and safe to add to another.
pub(super) const NO_KEY: i64 = i64::MIN / 2;

/// Turns a price into a key, and a key back into a price.
#[inline]
pub(super) fn signed(side: usize, value: i64) -> i64 {
    std::hint::select_unpredictable(side == BUY, value, -value)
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

#[derive(Clone)]
pub(super) struct Ladder {
    pub tree: Tree,
    pub best: i64,
    /// The worst key that `book` shows.
    pub horizon: i64,
    pub qty: i64,
    /// The sum of key times quantity.
    weighted: i128,
    /// Kept for auctions: the quantity at keys above `mark`.
    pub above_mark: i64,
    pub mark: i64,
    pub orders: u32,
    /// The views that changes have touched since they were published.
    pub stale: u8,
}

impl Ladder {
    /// The mark starts below every price.
    pub fn new(side: usize) -> Self {
        Self {
            tree: Tree::default(),
            best: NO_KEY,
            horizon: NO_KEY,
            qty: 0,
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

    #[inline(always)]
    fn account(&mut self, key: i64, qty: i64, orders: i32) {
        self.qty += qty;
        self.weighted += i128::from(key) * i128::from(qty);
        self.above_mark += qty * i64::from(key > self.mark);
        self.orders = self.orders.wrapping_add_signed(orders);
        self.stale |= u8::from(key >= self.best) * (view::QUOTE | view::QUEUE);
        self.stale |= u8::from(key >= self.horizon) * view::BOOK;
    }

    /// Rests an order. A pegged one is recorded, since later ticks will not say where it is.
    #[inline(always)]
    pub fn add(&mut self, store: &mut Store, order: OrderKey, key: i64, qty: u32, pegged: bool) {
        self.account(key, qty.into(), 1);
        self.best = self.best.max(key);
        let level = self.tree.entry(&mut store.nodes, key);
        level.qty += i64::from(qty);
        level.orders += 1;
        if pegged | store.keeps_queues {
            store.placements.append(level, order, qty);
        }
    }

    #[inline(always)]
    pub fn find(&self, nodes: &Nodes, key: i64) -> Option<Spot> {
        self.tree.find(nodes, key)
    }

    /// Takes shares of one order from the level at `spot`.
    #[inline(always)]
    pub fn reduce(&mut self, store: &mut Store, spot: Spot, cut: Cut) {
        let level = spot.level(&mut store.nodes);
        if cut.pegged | store.keeps_queues && !store.placements.reduce(level, cut.order, cut.qty) {
            return;
        }
        let (qty, orders) = (i64::from(cut.qty), u32::from(cut.finishes));
        if (level.qty <= qty) | (level.orders == orders) {
            self.remove(store, spot);
        } else {
            level.qty -= qty;
            level.orders -= orders;
            self.account(level.key, -qty, -(orders as i32));
        }
    }

    /// Removes a level with whatever it holds.
    #[inline(always)]
    pub fn remove(&mut self, store: &mut Store, spot: Spot) {
        let level = spot.level(&mut store.nodes);
        if level.link != 0 {
            store.placements.clear(level);
        }
        self.take(&mut store.nodes, spot);
    }

    /// Takes a level out with its queue intact.
    #[inline(always)]
    pub fn take(&mut self, nodes: &mut Nodes, spot: Spot) -> Level {
        let level = *spot.level(nodes);
        self.account(level.key, -level.qty, -(level.orders as i32));
        self.tree.remove(nodes, spot);
        self.best = self.tree.best(nodes).map_or(NO_KEY, |best| best.key);
        level
    }

    /// Adds a level's orders behind any that are at its key.
    pub fn put(&mut self, store: &mut Store, orders: Level) {
        self.account(orders.key, orders.qty, orders.orders as i32);
        self.best = self.best.max(orders.key);
        let level = self.tree.entry(&mut store.nodes, orders.key);
        level.qty += orders.qty;
        level.orders += orders.orders;
        store.placements.join(level, orders.link);
    }

    /// Weighted by quantity, and rounded half up.
    #[inline]
    pub fn average_price(&self) -> Money {
        let qty = self.qty as u128;
        let average = (self.weighted.unsigned_abs() + qty / 2).checked_div(qty);
        average.map_or(Money::NULL, |price| Money(price as i64))
    }
}

/// Shares that leave one order.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub order: OrderKey,
    pub qty: u32,
    pub finishes: bool,
    pub pegged: bool,
}
