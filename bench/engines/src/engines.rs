//! The engines with one input. By hand too, a quiet key's window closes by the channel's clock.

use crate::race::{Event, Feed, OPEN, Out, Race, bits};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use tickweir_schema::{SymbolId, Timestamp, Trade};

const OHLC: &str = "select = ['first(price)', 'max(price)', 'min(price)', 'last(price)', 'sum(qty)', 'sum(amount) / sum(qty)']";

#[derive(Clone, Copy, Default)]
struct Bar {
    /// Zero if the bar has no rows.
    end: i64,
    prices: [i64; 4],
    qty: i64,
    amount: i64,
}

impl Bar {
    #[inline(always)]
    fn add(&mut self, trade: &Trade) {
        let ([open, high, low, _], price) = (self.prices, trade.price.0);
        self.prices =
            if self.qty == 0 { [price; 4] } else { [open, high.max(price), low.min(price), price] };
        (self.qty, self.amount) = (self.qty + trade.qty, self.amount + trade.amount.0);
    }

    fn publish(&mut self, label: i64, sym: SymbolId, out: &mut Out) {
        let Self { prices: [open, high, low, close], qty, amount, .. } = std::mem::take(self);
        out.row(label, sym, [open, high, low, close, qty, bits(amount as f64 / 1e4 / qty as f64)]);
    }
}

/// Calls `close` for each bar that the row, or the clock, lies beyond.
struct Tumbling {
    bars: Vec<Bar>,
    due: VecDeque<(i64, SymbolId)>,
    origin: i64,
    step: i64,
}

impl Tumbling {
    fn new(race: &Race, origin: i64, step: i64) -> Self {
        Self { bars: race.per_key(Bar::default()), due: VecDeque::new(), origin, step }
    }

    #[inline(always)]
    fn add(&mut self, trade: &Trade, clock: i64, mut close: impl FnMut(&mut Bar, SymbolId)) {
        while let Some((end, sym)) = self.due.pop_front_if(|due| due.0 <= clock) {
            if self.bars[sym.index()].end == end {
                close(&mut self.bars[sym.index()], sym);
            }
        }
        let (bar, time) = (&mut self.bars[trade.sym.index()], trade.time.0);
        if time >= bar.end {
            if bar.end > 0 {
                close(bar, trade.sym);
            }
            bar.end = time - (time - self.origin) % self.step + self.step;
            self.due.push_back((bar.end, trade.sym));
        }
        bar.add(trade);
    }
}

pub fn run(race: &mut Race) {
    let (span, midnight) = (race.span(), OPEN - 570 * Timestamp::MINUTE);
    for (name, kind, origin) in [
        ("time series", "'time_series'", midnight),
        ("daily", "'daily_time_series'\nsessions = 'a_share'", OPEN),
    ] {
        race.run(
            name,
            true,
            Feed::Left,
            &format!("kind = {kind}\nwindow = '{span}ns'\n{OHLC}"),
            |race| {
                let mut bars = Tumbling::new(race, origin, span);
                move |trade: &Trade, event: Event, out: &mut Out| {
                    bars.add(trade, event.clock, |bar, sym| bar.publish(bar.end, sym, out))
                }
            },
        );
    }
    let conditions =
        "conditions = ['qty > 9900', 'sum(qty) > 70000', 'price > 1.0005 * max(price)']";
    race.run(
        "anomaly",
        true,
        Feed::Left,
        &format!("kind = 'anomaly'\nwindow = '{span}ns'\n{conditions}"),
        |race| {
            let (mut bars, mut highs) =
                (Tumbling::new(race, midnight, span), race.per_key(f64::NAN));
            let alert = |out: &mut Out, time, sym: SymbolId, number| {
                out.words(&[time, number, sym.0.into(), 0, 0, 0])
            };
            move |trade: &Trade, event: Event, out: &mut Out| {
                bars.add(trade, event.clock, |bar, sym| {
                    let Bar { end, prices, qty, .. } = std::mem::take(bar);
                    highs[sym.index()] = prices[1] as f64 / 1e4;
                    if qty > 70_000 {
                        alert(out, end, sym, 1);
                    }
                });
                for (number, holds) in [
                    (0, trade.qty > 9900),
                    (2, trade.price.to_f64() > 1.0005 * highs[trade.sym.index()]),
                ] {
                    if holds {
                        alert(out, trade.time.0, trade.sym, number);
                    }
                }
            }
        },
    );
    sliding(race);
    sessions(race);
    cross_sections(race);
}

/// A window of as many steps as it has rows.
fn sliding(race: &mut Race) {
    let (span, step) = (race.span(), race.span() / race.window as i64);
    let settings = format!(
        "kind = 'time_series'\nwindow = '{span}ns'\nstep = '{step}ns'\nclose_on = 'key'\nselect = ['sum(qty)', 'avg(price)', 'std(price)', 'max(price)']"
    );
    race.run("sliding time series", true, Feed::Left, &settings, |race| {
        let mut states = race.per_key((crate::functions::Moving::default(), 0, 0));
        move |trade: &Trade, _, out: &mut Out| {
            let ((moving, end, newest), time) = (&mut states[trade.sym.index()], trade.time.0);
            while *end <= time && *end - span <= *newest && *newest > 0 {
                moving.expire(*end - span - 1);
                out.row(*end, trade.sym, moving.results());
                *end += step;
            }
            if *end <= time {
                *end = time - (time - OPEN) % step + step;
            }
            *newest = time;
            moving.push(time, trade.price.0, trade.qty);
        }
    });
}

fn sessions(race: &mut Race) {
    // One key has a row at every tick, so its sessions come from leaving some out.
    let (gap, least) = (race.span() / 4, if race.tape.keys == 1 { 5_000 } else { 0 });
    let settings =
        format!("kind = 'session_window'\ngap = '{gap}ns'\nwhere = 'qty > {least}'\n{OHLC}");
    race.run("session window", false, Feed::Left, &settings, |race| {
        let (mut sessions, mut due) = (race.per_key((Bar::default(), 0, false)), BinaryHeap::new());
        move |trade: &Trade, event: Event, out: &mut Out| {
            while let Some(&Reverse((_, sym))) =
                due.peek().filter(|first: &&Reverse<(i64, SymbolId)>| first.0.0 <= event.clock)
            {
                due.pop();
                let (bar, first, is_due) = &mut sessions[sym.index()];
                *is_due = bar.end > event.clock;
                if *is_due {
                    due.push(Reverse((bar.end, sym)))
                } else {
                    bar.publish(*first, sym, out)
                }
            }
            if trade.qty <= least {
                return;
            }
            let ((bar, first, is_due), time) = (&mut sessions[trade.sym.index()], trade.time.0);
            if time >= bar.end {
                if bar.end > 0 {
                    bar.publish(*first, trade.sym, out);
                }
                *first = time;
            }
            bar.end = time + gap;
            bar.add(trade);
            if !std::mem::replace(is_due, true) {
                due.push(Reverse((bar.end, trade.sym)));
            }
        }
    });
}

fn cross_sections(race: &mut Race) {
    let settings =
        "kind = 'cross_section'\ntrigger = 'per_row'\nselect = ['sum(qty)', 'avg(price)']";
    race.run("cross-section by row", false, Feed::Left, settings, |race| {
        let (mut latest, mut totals) = (race.per_key([0; 3]), [0; 3]);
        move |trade: &Trade, _, out: &mut Out| {
            let new = [trade.qty, trade.price.0, 1];
            let old = std::mem::replace(&mut latest[trade.sym.index()], new);
            (0..3).for_each(|i| totals[i] += new[i] - old[i]);
            out.words(&[
                trade.time.0,
                totals[0],
                bits(totals[1] as f64 / (totals[2] as f64 * 1e4)),
            ]);
        }
    });
    let span = race.span();
    let settings = format!(
        "kind = 'cross_section'\ntrigger = 'data_interval'\ninterval = '{span}ns'\nselect = ['rank(amount)', 'qty / sum(qty)']"
    );
    race.run("cross-section ranks", true, Feed::Left, &settings, |race| {
        let (mut latest, mut order, mut end) = (race.per_key([0; 2]), Vec::new(), OPEN + span);
        move |trade: &Trade, _, out: &mut Out| {
            if trade.time.0 >= end {
                order.clear();
                order.extend(
                    latest
                        .iter()
                        .zip(0..)
                        .filter(|(row, _)| row[1] > 0)
                        .map(|(row, id)| (row[0], id)),
                );
                order.sort_unstable_by_key(|entry: &(i64, u32)| entry.0);
                let (total, mut rank) = (latest.iter().map(|row| row[1]).sum::<i64>() as f64, 0);
                for ties in order.chunk_by(|a, b| a.0 == b.0) {
                    ties.iter().for_each(|&(_, id)| {
                        out.row(
                            end,
                            SymbolId(id),
                            [rank, bits(latest[id as usize][1] as f64 / total)],
                        )
                    });
                    rank += ties.len() as i64;
                }
                end += span;
            }
            latest[trade.sym.index()] = [trade.amount.0, trade.qty];
        }
    });
}
