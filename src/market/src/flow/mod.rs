//! Capital flow: each stock's traded amount, split by the size of the orders on either side.

mod rule;

use crate::event::{BUY, Fill, SELL};
use crate::memory::GROUP;
use crate::windows::{Closed, Step, Windows};
use crate::{Event, Settings};
pub use rule::FlowRule;
use tickweir_schema::cpu::prefetch_all;
use tickweir_schema::*;
use zerocopy::{FromZeros, IntoBytes};

/// Aligned, so that a stock's totals take two cache lines and not three.
#[derive(Clone)]
#[repr(align(128))]
struct Totals(Flow);

pub(crate) struct Flows {
    stocks: Vec<Totals>,
    every_trade: bool,
    hourly: Option<Hourly>,
}

struct Hourly {
    windows: Windows,
    held: Vec<Flow>,
}

impl Flows {
    pub fn new(settings: &Settings) -> Self {
        let empty = |id| Flow { sym: SymbolId(id as u32), ..Flow::new_zeroed() };
        let hourly = settings.tables.contains(TableId::FLOW_60M).then(|| Hourly {
            windows: Windows::new(settings, Timestamp::HOUR, Closed::Left),
            held: (0..=settings.symbols).map(empty).collect(),
        });
        Self {
            stocks: (0..=settings.symbols).map(|id| Totals(empty(id))).collect(),
            every_trade: settings.tables.contains(TableId::FLOW),
            hourly,
        }
    }

    #[inline]
    pub fn apply(&mut self, batch: &[Event], sink: &mut impl Sink) {
        for group in batch.chunks(GROUP) {
            if group.len() > 1 {
                group.iter().for_each(|event| self.prefetch(&event.tick, sink));
            }
            self.apply_group(group, sink);
        }
    }

    #[inline(always)]
    fn prefetch(&self, tick: &Tick, sink: &impl Sink) {
        // The null symbol's lines stand in for a branch that could not be predicted.
        let sym = SymbolId(tick.sym.0 * u32::from(tick.kind == Kind::TRADE));
        self.expect(sym);
        sink.expect(TableId::FLOW, sym);
    }

    #[inline(always)]
    pub fn expect(&self, sym: SymbolId) {
        prefetch_all(&self.stocks[sym.index()]);
    }

    #[inline(always)]
    fn apply_group(&mut self, group: &[Event], sink: &mut impl Sink) {
        for event in group {
            if let Some(hourly) = &mut self.hourly {
                hourly.pass(event, &self.stocks, sink);
            }
            if event.tick.kind == Kind::TRADE {
                let Totals(flow) = &mut self.stocks[event.tick.sym.index()];
                add_trade(flow, event);
                if self.every_trade {
                    sink.emit(TableId::FLOW, &event.origin, flow.as_bytes());
                }
            }
        }
    }
}

#[inline]
fn add_trade(flow: &mut Flow, Event { tick, effects, .. }: &Event) {
    let amount = tick.amount().0;
    (flow.time, flow.incomplete) = (tick.time, tick.incomplete);
    flow.total_amount.0 += amount;
    reclass(&mut flow.buy_amount, &mut flow.buy_count, effects.fills[BUY], amount);
    reclass(&mut flow.sell_amount, &mut flow.sell_count, effects.fills[SELL], amount);
}

/// An order takes all that it has traded along to its new class, which is mostly the old one.
#[inline]
fn reclass(amounts: &mut [Money; 4], counts: &mut [i32; 4], fill: Fill, amount: i64) {
    amounts[fill.class_before()].0 -= fill.amount_before;
    counts[fill.class_before()] -= i32::from(fill.amount_before != 0);
    amounts[fill.class()].0 += fill.amount_before + amount;
    counts[fill.class()] += 1;
}

impl Hourly {
    /// Closes the hours that end before `event`, which must not have been applied yet.
    #[inline]
    fn pass(&mut self, event: &Event, stocks: &[Totals], sink: &mut impl Sink) {
        let Self { windows, held } = self;
        let mut act = |step, sym: SymbolId, origin: &Origin| {
            let (Totals(current), held) = (&stocks[sym.index()], &mut held[sym.index()]);
            let row = match step {
                Step::Hold => return *held = *current,
                Step::PublishHeld(time) => Flow { time, ..*held },
                Step::Publish(time) => Flow { time, ..*current },
            };
            sink.emit(TableId::FLOW_60M, origin, row.as_bytes());
        };
        windows.pass(event, &mut act);
        if event.tick.kind == Kind::TRADE {
            windows.touch(event, &mut act);
        }
    }
}
