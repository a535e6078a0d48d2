//! The per-order stage: one look-up for each order that a tick names serves flow and book alike.

mod order;
mod table;

use crate::event::{BUY, Change, Fill, Outcome, SELL, resting_side, side_index};
use crate::memory::GROUP;
use crate::{Event, FlowRule, PagePool, Settings, Stage};
pub(crate) use order::OrderKey;
use table::OrderTable;
use tickweir_schema::*;
use zerocopy::IntoBytes;

/// Keeps each live order's fills, price and remainder, and publishes `order_fill`.
pub struct PerOrder {
    /// Absent if no wanted table depends on orders.
    table: Option<OrderTable>,
    /// Absent if no wanted table depends on fills.
    rule: Option<FlowRule>,
    wants_order_fill: bool,
    /// Both orders' filled quantities after each trade of the batch, for `order_fill`.
    filled: Vec<[u32; 2]>,
}

impl PerOrder {
    /// # Panics
    /// If `settings.symbols` is above [`Settings::MAX_SYMBOLS`].
    pub fn new(settings: &Settings, pool: PagePool) -> Self {
        assert!(settings.symbols <= Settings::MAX_SYMBOLS, "too many symbols");
        let fills = settings.wants_any(&[TableId::ORDER_FILL, TableId::FLOW, TableId::FLOW_60M]);
        Self {
            table: (fills || settings.keeps_books()).then(|| OrderTable::new(settings, pool)),
            rule: fills.then(|| settings.flow.clone()),
            wants_order_fill: settings.tables.contains(TableId::ORDER_FILL),
            filled: Vec::with_capacity(256),
        }
    }

    fn apply_all(&mut self, batch: &mut [Event]) {
        let Self { table: Some(table), rule, wants_order_fill, filled } = self else { return };
        filled.clear();
        for group in batch.chunks_mut(GROUP) {
            if group.len() > 2 && table.is_large() {
                prefetch(table, group);
            }
            for event in group {
                match (event.tick.kind, &*rule) {
                    (Kind::ADD, _) => add(table, event),
                    (Kind::TRADE, Some(rule)) => {
                        let quantities = trade(table, rule, event);
                        if *wants_order_fill {
                            filled.push(quantities);
                        }
                    }
                    (Kind::CANCEL | Kind::TRADE, _) => reduce(table, event),
                    _ => {}
                }
            }
        }
    }
}

/// A hashed order takes a second step, once its bucket has come.
#[inline(always)]
fn prefetch(table: &OrderTable, group: &[Event]) {
    let (mut hashes, mut count) = ([0; 2 * GROUP], 0);
    let mut ask = |Event { origin, tick, .. }: &Event, side| {
        hashes[count] = table.prefetch(origin.lane, OrderKey::of(tick, side));
        count += usize::from(hashes[count] != 0);
    };
    for event in group {
        ask(event, resting_side(&event.tick));
        if event.tick.kind == Kind::TRADE {
            ask(event, resting_side(&event.tick) ^ 1);
        }
    }
    hashes[..count].iter().for_each(|&hash| table.prefetch_hashed(hash));
}

/// SSE has not published an aggressor yet; every other order that trades must be resting.
#[inline(always)]
fn hides_aggressor(tick: &Tick) -> bool {
    (tick.exchange == Exchange::SSE) & (tick.side != Side::NULL)
}

#[inline(always)]
fn add(table: &mut OrderTable, Event { origin, tick, effects, .. }: &mut Event) {
    let (side, price, qty) = (side_index(tick.side), tick.price.0.max(0), tick.qty as u32);
    let key = OrderKey::of(tick, side);
    let outcome = table.update(origin.lane, key, true, |order| order.add(price, qty));
    let change = Change::new(outcome, price, qty);
    (effects.changes[side], effects.is_plain) = (change, change.is_plain());
}

/// A cancel, or a trade whose fills nobody wants.
#[inline(always)]
fn reduce(table: &mut OrderTable, Event { origin, tick, effects, .. }: &mut Event) {
    let (side, qty) = (resting_side(tick), tick.qty as u32);
    let change =
        table.update(origin.lane, OrderKey::of(tick, side), false, |order| order.reduce(qty));
    (effects.changes[side], effects.is_plain) = (change, change.is_plain());
    effects.changes[side ^ 1].outcome = Outcome::Unknown;
    // A cancel's other number is null, which reads as higher than any.
    let aggressor = OrderKey::of(tick, side ^ 1);
    if table.may_rest(origin.lane, aggressor) {
        effects.changes[side ^ 1] =
            table.update(origin.lane, aggressor, false, |it| it.reduce(qty));
        effects.is_plain = false;
    }
    effects.is_plain &= (tick.kind == Kind::CANCEL) | hides_aggressor(tick);
}

/// Returns what each order has filled so far.
#[inline(always)]
fn trade(table: &mut OrderTable, rule: &FlowRule, event: &mut Event) -> [u32; 2] {
    let (resting, is_hidden) = (resting_side(&event.tick), hides_aggressor(&event.tick));
    let mut filled = [0; 2];
    filled[resting] = fill(table, rule, event, resting, false);
    filled[resting ^ 1] = fill(table, rule, event, resting ^ 1, is_hidden);
    let effects = &mut event.effects;
    let is_one_sided = is_hidden & (effects.changes[resting ^ 1].outcome == Outcome::Unknown);
    effects.is_plain = is_one_sided & effects.changes[resting].is_plain();
    filled
}

#[inline(always)]
fn fill(
    table: &mut OrderTable,
    rule: &FlowRule,
    event: &mut Event,
    side: usize,
    is_hidden: bool,
) -> u32 {
    let Event { origin, tick, effects, .. } = event;
    let (qty, amount) = (tick.qty as u32, tick.amount().0);
    let (qty_before, amount_before, change) = table.update(
        origin.lane,
        OrderKey::of(tick, side),
        false,
        #[inline(always)]
        |order| {
            let before = (order.filled_qty, order.filled_amount);
            order.fill(qty, amount);
            order.mark_irregular(is_hidden == order.rests());
            (before.0, before.1, order.reduce(qty))
        },
    );
    let filled = qty_before.saturating_add(qty);
    let (class_before, class) = if rule.is_small(filled.into(), amount_before + amount) {
        (0, 0)
    } else {
        (
            rule.class(qty_before.into(), amount_before),
            rule.class(filled.into(), amount_before + amount),
        )
    };
    (effects.fills[side], effects.changes[side]) =
        (Fill::new(amount_before, class_before, class), change);
    filled
}

#[inline]
fn order_fill(Event { tick, effects, .. }: &Event, filled: [u32; 2]) -> OrderFill {
    let ([buy, sell], amount) = (effects.fills, tick.amount());
    let class = |index: usize| SizeClass(index as u8 + 1);
    let before = |fill: Fill| match fill.amount_before {
        0 => (Money::NULL, SizeClass::NULL),
        amount => (Money(amount), class(fill.class_before())),
    };
    let (buy_amount_before, buy_class_before) = before(buy);
    let (sell_amount_before, sell_class_before) = before(sell);
    OrderFill {
        time: tick.time,
        sym: tick.sym,
        price: tick.price,
        qty: tick.qty,
        amount,
        buy_order: tick.buy_order,
        buy_qty: filled[BUY].into(),
        buy_amount_before,
        buy_amount: Money(buy.amount_before + amount.0),
        buy_class_before,
        buy_class: class(buy.class()),
        sell_order: tick.sell_order,
        sell_qty: filled[SELL].into(),
        sell_amount_before,
        sell_amount: Money(sell.amount_before + amount.0),
        sell_class_before,
        sell_class: class(sell.class()),
    }
}

impl Stage for PerOrder {
    #[inline]
    fn advance(&mut self, batch: &mut [Event], _: &mut impl Sink) {
        self.apply_all(batch);
    }

    #[inline]
    fn record(&mut self, batch: &[Event], sink: &mut impl Sink) {
        let trades = batch.iter().filter(|event| event.tick.kind == Kind::TRADE);
        for (&filled, event) in self.filled.iter().zip(trades) {
            sink.emit(TableId::ORDER_FILL, &event.origin, order_fill(event, filled).as_bytes());
        }
    }
}

/// What the order table spends on each order.
pub const ORDER_SLOT_BYTES: usize = size_of::<order::Order>();
