//! What travels from stage to stage.

use tickweir_schema::{Kind, Origin, Side, Tick, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Tick,
    /// The wall clock, in a live run. It is kept in `tick.time`.
    Timer,
    /// The end of the day or of the input.
    Flush,
}

/// One input, with room for what the per-order stage learns about it.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub struct Event {
    pub origin: Origin,
    pub tick: Tick,
    pub(crate) effects: Effects,
    pub kind: EventKind,
}
const _: () = assert!(size_of::<Event>() == 128);

impl Event {
    /// `tick` must be normalized, and the next of its lane.
    #[inline]
    pub fn tick(origin: Origin, tick: Tick) -> Self {
        Self { origin, tick, effects: Effects::default(), kind: EventKind::Tick }
    }

    #[inline]
    pub fn timer(origin: Origin, wall: Timestamp) -> Self {
        Self { kind: EventKind::Timer, ..Self::tick(origin, Tick { time: wall, ..Tick::NULL }) }
    }

    #[inline]
    pub fn flush(origin: Origin) -> Self {
        Self { kind: EventKind::Flush, ..Self::tick(origin, Tick::NULL) }
    }
}

impl Default for Event {
    fn default() -> Self {
        Self::tick(Origin::default(), Tick::NULL)
    }
}

/// Sides as array indices, which spares the branch that could not be predicted.
pub(crate) const BUY: usize = 0;
pub(crate) const SELL: usize = 1;

/// The index of a side that is not null.
#[inline]
pub(crate) fn side_index(side: Side) -> usize {
    usize::from(side == Side::SELL)
}

/// The side of the order that is added or cancelled, or that a trade's aggressor hits.
#[inline]
pub(crate) fn resting_side(tick: &Tick) -> usize {
    side_index(tick.side) ^ usize::from(tick.kind == Kind::TRADE)
}

#[inline]
pub(crate) fn order_number(tick: &Tick, side: usize) -> i64 {
    std::hint::select_unpredictable(side == BUY, tick.buy_order, tick.sell_order)
}

/// What a tick did to the order that it names on each side.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Effects {
    pub fills: [Fill; 2],
    pub changes: [Change; 2],
    /// All that the tick does to the book is the change on its resting side, which is to a limit
    /// order and as expected.
    pub is_plain: bool,
}

/// What capital flow needs to know of a traded order.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed)]
pub(crate) struct Fill {
    pub amount_before: i64,
    classes: u8,
}

impl Fill {
    /// Classes count from 0. An order with no earlier fill has no amount to move.
    #[inline]
    pub fn new(amount_before: i64, class_before: usize, class: usize) -> Self {
        Self { amount_before, classes: (class_before << 2 | class) as u8 }
    }

    #[inline]
    pub fn class_before(self) -> usize {
        usize::from(self.classes >> 2 & 3)
    }

    #[inline]
    pub fn class(self) -> usize {
        usize::from(self.classes & 3)
    }
}

/// What the book needs to know of an order.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed)]
pub(crate) struct Change {
    price_low: u32,
    /// Shares that entered or left the book.
    pub qty: u32,
    price_high: u8,
    pub outcome: Outcome,
}

impl Change {
    #[inline]
    pub fn new(outcome: Outcome, price: i64, qty: u32) -> Self {
        Self { price_low: price as u32, qty, price_high: (price >> 32) as u8, outcome }
    }

    #[inline]
    pub fn is_plain(self) -> bool {
        matches!(self.outcome, Outcome::Rests | Outcome::Finished) & (self.price() != 0)
    }

    /// The order's limit, or zero if it took its price from the book.
    #[inline]
    pub fn price(self) -> i64 {
        i64::from(self.price_high) << 32 | i64::from(self.price_low)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The order rests, with what was added or is left.
    #[default]
    Rests,
    Finished,
    /// Finished by more than it had left.
    Overdrawn,
    /// No such order rests.
    Unknown,
    /// An add of an order that already rests.
    Repeated,
}
