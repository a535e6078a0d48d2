//! The orders that the books must know one by one: those that took their price from the book, and
//! all of them if `queue` is wanted.

use super::tree::Level;
use crate::PagePool;
use crate::memory::{HashTable, Keyed};
use crate::orders::OrderKey;
use tickweir_schema::OrderSizes;
use zerocopy::{FromBytes, IntoBytes};

#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
struct Placement {
    order: OrderKey,
    level: i64,
    qty: u32,
    /// The level's recorded orders form a ring, in time priority.
    older: u32,
    newer: u32,
    reserved: u32,
}

impl Keyed for Placement {
    type Key = OrderKey;

    #[inline]
    fn key(&self) -> OrderKey {
        self.order
    }
}

pub(super) struct Placements(HashTable<Placement>);

impl Placements {
    pub fn new(pool: PagePool) -> Self {
        Self(HashTable::new(pool))
    }

    /// The key of the level at which an order was recorded.
    pub fn level_of(&self, order: OrderKey) -> Option<i64> {
        let id = self.0.probe(order).id;
        (id != 0).then(|| self.0.values[id].level)
    }

    /// Records an order as the newest of its level.
    pub fn append(&mut self, level: &mut Level, key: i64, order: OrderKey, qty: u32) {
        let probe = self.0.probe(order);
        if probe.id != 0 {
            return;
        }
        let placement = Placement { order, level: key, qty, older: 0, newer: 0, reserved: 0 };
        let id = self.0.insert(probe, placement);
        (self.0.values[id].older, self.0.values[id].newer) = (id, id);
        self.join(level, id);
    }

    /// Puts the ring that starts at `first` behind a level's orders.
    pub fn join(&mut self, level: &mut Level, first: u32) {
        let (orders, oldest) = (&mut self.0.values, level.queue);
        if oldest == 0 {
            level.queue = first;
        } else if first != 0 {
            let (newest, last) = (orders[oldest].older, orders[first].older);
            (orders[newest].newer, orders[first].older) = (first, newest);
            (orders[last].newer, orders[oldest].older) = (oldest, last);
        }
    }

    /// Returns whether the order was recorded at this level.
    pub fn reduce(&mut self, level: &mut Level, key: i64, order: OrderKey, qty: u32) -> bool {
        let probe = self.0.probe(order);
        let orders = &mut self.0.values;
        let Placement { level: recorded, qty: had, older, newer, .. } = orders[probe.id];
        if probe.id == 0 || recorded != key {
            return false;
        }
        orders[probe.id].qty = had.saturating_sub(qty);
        if had <= qty {
            (orders[older].newer, orders[newer].older) = (newer, older);
            if level.queue == probe.id {
                level.queue = if newer == probe.id { 0 } else { newer };
            }
            self.0.remove_if(true, probe);
        }
        true
    }

    /// Empties a level, and forgets its orders.
    pub fn clear(&mut self, level: &mut Level) {
        while level.queue != 0 {
            let Placement { level: key, order, .. } = self.0.values[level.queue];
            let found = self.reduce(level, key, order, u32::MAX);
            assert!(found, "a level's ring holds only its own orders");
        }
        *level = Level::default();
    }

    pub fn sizes(&self, level: &Level) -> OrderSizes {
        let (mut sizes, mut id) = (OrderSizes::EMPTY, level.queue);
        for size in sizes.qty.iter_mut().take(level.orders as usize) {
            let order = &self.0.values[id];
            (*size, id) = (order.qty as i32, order.newer);
            sizes.len += 1;
        }
        sizes
    }
}
