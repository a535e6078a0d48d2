//! What a mean hides: the wait at start-up, and the longest pause while keys pile up.

use crate::functions::TWENTY_FACTORS;
use crate::race::{Feed, OPEN, Out, Race};
use std::time::Instant;
use tickweir_bench::{Report, seconds};
use tickweir_schema::{Money, Origin, SymbolId, Symbols, TableId, Timestamp, Trade};
use zerocopy::{FromZeros, IntoBytes};

const ORDERS: usize = 4_000_000;

pub fn start_up(report: &mut Report) {
    let many =
        (2..1002).map(|n| format!("'(price - mavg(price, {n})) / mstd(price, {n}) AS z{n}'"));
    let many = format!("kind = 'reactive'\nselect = [{}]", many.collect::<Vec<_>>().join(","));
    for (name, settings) in [("twenty factors", TWENTY_FACTORS), ("a thousand factors", &many)] {
        let mut plan = None;
        let first = seconds(|| plan = Some(Race::plan(settings, Feed::Left)));
        let later = seconds(|| drop(plan.as_ref().map(|plan| plan.start(&Symbols::default()))));
        report.figure(&format!("start-up, {name}, ms to compile"), first * 1e3);
        report.figure(&format!("start-up, {name}, ms for each day"), later * 1e3);
    }
}

/// Every row brings a new key. A pause of the engine's own comes at the same row in every run,
/// unlike the machine's, so each row counts at its quickest.
pub fn pauses(report: &mut Report) {
    for (name, settings) in [
        ("reactive", "kind = 'reactive'\nselect = ['cumsum(qty)', 'prev(price)']"),
        ("time series", "kind = 'time_series'\nwindow = '1h'\nselect = 'sum(qty)'"),
    ] {
        let plan = Race::plan(&format!("by = 'buy_order'\n{settings}"), Feed::Left);
        let (symbols, mut quickest) = (Symbols::default(), vec![f32::MAX; ORDERS]);
        for _ in 0..3 {
            let (mut engines, mut out) = (plan.start(&symbols), Out::new(false));
            for (order, quickest) in (0..).zip(&mut quickest) {
                let (time, sym) = (Timestamp(OPEN + order), SymbolId::NULL);
                let trade = Trade {
                    time,
                    sym,
                    price: Money(1),
                    qty: 1,
                    buy_order: order,
                    ..Trade::new_zeroed()
                };
                let (origin, start) = (Origin { clock: time, ..Origin::default() }, Instant::now());
                engines.on_row(TableId::TRADE, &origin, trade.as_bytes(), &symbols, &mut out);
                *quickest = quickest.min(start.elapsed().as_secs_f32() * 1e6);
            }
        }
        let longest = quickest.into_iter().fold(0.0, f32::max);
        report.at_most(&format!("pauses, {name} by order: longest, µs"), longest.into(), 100.0);
    }
}
