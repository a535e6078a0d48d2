//! One slot of the order table.

use crate::Settings;
use crate::event::{Change, Outcome, order_number};
use crate::memory::Keyed;
use std::hint::select_unpredictable;
use tickweir_schema::Tick;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Numbers collide across channels, and a file may not say which channel it has, so the stock and
/// side are part of an order's identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct OrderKey {
    pub number: u64,
    /// The symbol id, then one bit for the side. Never zero.
    owner: u64,
}

impl OrderKey {
    /// The order that `tick` names on `side`.
    #[inline]
    pub fn of(tick: &Tick, side: usize) -> Self {
        let owner = u64::from(tick.sym.0) << 1 | side as u64;
        Self { number: order_number(tick, side) as u64, owner }
    }
}

const OWNER_BITS: u32 = Settings::MAX_SYMBOLS.ilog2() + 2;
const IRREGULAR: u64 = 1 << OWNER_BITS;
const PRICE_SHIFT: u32 = OWNER_BITS + 1;
const _: () = assert!(Tick::MAX_PRICE.0 < 1 << (64 - PRICE_SHIFT));

/// A vacant slot is zero in all but `number`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(32))]
pub(super) struct Order {
    number: u64,
    /// From the top: the limit price, the `IRREGULAR` bit, and the key's owner.
    tag: u64,
    pub filled_amount: i64,
    /// Saturates, at twice the size of the largest order.
    pub filled_qty: u32,
    /// Shares in the book.
    remaining: u32,
}
const _: () = assert!(size_of::<Order>() == 32);

impl Keyed for Order {
    type Key = OrderKey;

    #[inline]
    fn key(&self) -> OrderKey {
        OrderKey { number: self.number, owner: self.tag & (IRREGULAR - 1) }
    }
}

impl Order {
    #[inline]
    pub fn new(key: OrderKey) -> Self {
        Self { number: key.number, tag: key.owner, ..Self::default() }
    }

    /// Takes a slot that is vacant, or already this order's.
    #[inline]
    pub fn claim(&mut self, key: OrderKey) {
        (self.number, self.tag) = (key.number, self.tag | key.owner);
    }

    /// Vacates the slot if the order is blank.
    #[inline]
    pub fn release(&mut self) {
        let kept = select_unpredictable(self.is_blank(), 0, u64::MAX);
        (self.tag, self.filled_amount) = (self.tag & kept, self.filled_amount & kept as i64);
    }

    #[inline]
    pub fn is_vacant(&self) -> bool {
        self.tag == 0
    }

    /// Whether there is nothing to remember.
    #[inline]
    pub fn is_blank(&self) -> bool {
        self.remaining | self.filled_qty == 0
    }

    #[inline]
    pub fn rests(&self) -> bool {
        self.remaining != 0
    }

    /// Whether the feed has told too little of this order for anyone to know when it is finished.
    #[inline]
    pub fn is_irregular(&self) -> bool {
        self.tag & IRREGULAR != 0
    }

    #[inline]
    pub fn mark_irregular(&mut self, irregular: bool) {
        self.tag |= u64::from(irregular) * IRREGULAR;
    }

    /// `price` is zero for an order that takes its price from the book.
    #[inline]
    pub fn add(&mut self, price: i64, qty: u32) -> Outcome {
        if self.rests() {
            return Outcome::Repeated;
        }
        self.tag = self.tag & ((1 << PRICE_SHIFT) - 1) | (price as u64) << PRICE_SHIFT;
        self.remaining = qty;
        Outcome::Rests
    }

    #[inline]
    pub fn fill(&mut self, qty: u32, amount: i64) {
        self.filled_qty = self.filled_qty.saturating_add(qty);
        self.filled_amount += amount;
    }

    /// Takes shares out of the book. A finished order becomes blank.
    #[inline]
    pub fn reduce(&mut self, qty: u32) -> Change {
        if !self.rests() {
            return Change::new(Outcome::Unknown, 0, 0);
        }
        let price = (self.tag >> PRICE_SHIFT) as i64;
        if qty > self.remaining {
            self.mark_irregular(true);
            return Change::new(Outcome::Overdrawn, price, std::mem::take(&mut self.remaining));
        }
        self.remaining -= qty;
        self.filled_qty =
            select_unpredictable(self.rests() | self.is_irregular(), self.filled_qty, 0);
        Change::new(if self.rests() { Outcome::Rests } else { Outcome::Finished }, price, qty)
    }
}
