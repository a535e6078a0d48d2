//! The per-order stage: one look-up for each order that a tick names serves flow and book alike.

mod order;
mod table;

use crate::event::{BUY, Change, Fill, SELL, side_index};
use crate::{Event, FlowRule, PagePool, Settings, Stage};
pub(crate) use order::OrderKey;
use table::OrderTable;
use tickweir_schema::*;
use zerocopy::IntoBytes;

/// How many events ahead memory is asked for. A hashed order takes a second step, half as far.
const LOOKAHEAD: usize = 16;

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
        let mut apply = |table: &mut OrderTable, event: &mut Event| match event.tick.kind {
            Kind::ADD => add(table, event),
            Kind::CANCEL => cancel(table, event),
            Kind::TRADE => {
                let buy = trade(table, rule.as_ref(), event, BUY);
                let sell = trade(table, rule.as_ref(), event, SELL);
                if *wants_order_fill {
                    filled.push([buy, sell]);
                }
            }
            _ => {}
        };
        let prefetching = batch.len() > 1 && table.is_large();
        let mut hashed = [0; LOOKAHEAD];
        let lead = if prefetching { LOOKAHEAD } else { 0 };
        for ahead in 0..batch.len() + lead {
            if prefetching {
                if let Some(event) = batch.get(ahead) {
                    hashed[ahead % LOOKAHEAD] = prefetch(table, event);
                }
                let nearer = ahead.wrapping_sub(LOOKAHEAD / 2);
                if let Some(event) = batch.get(nearer) {
                    prefetch_hashed(table, event, hashed[nearer % LOOKAHEAD]);
                }
            }
            if let Some(event) = batch.get_mut(ahead.wrapping_sub(lead)) {
                apply(table, event);
            }
        }
    }
}

/// Returns a bit for each side that needs the second step.
#[inline(always)]
fn prefetch(table: &OrderTable, Event { origin, tick, .. }: &Event) -> u8 {
    let fetch = |side| u8::from(table.prefetch(origin.lane, OrderKey::of(tick, side))) << side;
    if tick.kind == Kind::TRADE {
        fetch(BUY) | fetch(SELL)
    } else {
        fetch(side_index(tick.side)) * u8::from(tick.kind == Kind::CANCEL)
    }
}

#[inline(always)]
fn prefetch_hashed(table: &OrderTable, event: &Event, mut sides: u8) {
    while sides != 0 {
        table.prefetch_hashed(OrderKey::of(&event.tick, sides.trailing_zeros() as usize));
        sides &= sides - 1;
    }
}

#[inline(always)]
fn add(table: &mut OrderTable, Event { origin, tick, effects, .. }: &mut Event) {
    let side = side_index(tick.side);
    let outcome = table.update(origin.lane, OrderKey::of(tick, side), true, |order| {
        order.add(tick.price.0.max(0), tick.qty as u32)
    });
    effects.changes[side] = Change::new(outcome, 0, 0);
}

#[inline(always)]
fn cancel(table: &mut OrderTable, Event { origin, tick, effects, .. }: &mut Event) {
    let side = side_index(tick.side);
    let key = OrderKey::of(tick, side);
    effects.changes[side] =
        table.update(origin.lane, key, false, |order| order.reduce(tick.qty as u32));
}

/// Returns what the order has filled so far.
#[inline(always)]
fn trade(table: &mut OrderTable, rule: Option<&FlowRule>, event: &mut Event, side: usize) -> u32 {
    let Event { origin, tick, effects, .. } = event;
    table.update(origin.lane, OrderKey::of(tick, side), false, |order| {
        if let Some(rule) = rule {
            let (before, class) = (*order, |qty, amount| rule.class(i64::from(qty), amount));
            order.fill(tick.qty as u32, tick.amount().0);
            effects.fills[side] = Fill::new(
                before.filled_amount,
                class(before.filled_qty, before.filled_amount),
                class(order.filled_qty, order.filled_amount),
            );
            // SSE has not published an aggressor yet; every other order must be resting.
            let hidden = (tick.exchange == Exchange::SSE) & (tick.side == Side(side as u8 + 1));
            order.mark_irregular(hidden == order.rests());
        }
        let filled = order.filled_qty;
        effects.changes[side] = order.reduce(tick.qty as u32);
        filled
    })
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
