//! `flow_60m` and books at intervals.

use crate::support::*;
use proptest::prelude::*;
use std::collections::BTreeMap;
use std::time::Duration;
use tickweir_market::{BookSettings, Settings};
use tickweir_schema::*;
use tickweir_simulator::{self as simulator, Exchanges, Simulator};

/// A trade of one yuan.
fn yuan(sym: u32, clock: i64) -> Tick {
    Tick { time: at(clock), sym: SymbolId(sym), ..trade(Side::NULL, 1, 2, 100, 1) }
}

/// Symbol, hour and yuan.
fn hours(rows: &mut Rows) -> Vec<(u32, i64, i64)> {
    let summary = |row: Flow| {
        let hour = (row.time.0 - MIDNIGHT) / Timestamp::HOUR;
        (row.sym.0, hour, row.total_amount.0 / Money::UNITS_PER_YUAN)
    };
    rows.take(TableId::FLOW_60M).into_iter().map(summary).collect()
}

fn every(millis: u64) -> Settings {
    let book = BookSettings::new(Book::DEPTH, Some(Duration::from_millis(millis))).unwrap();
    Settings { book, ..only(&[TableId::BOOK]) }
}

#[test]
fn the_lanes_clock_closes_the_hour_of_a_quiet_stock() {
    let mut market = Market::new(&everything());
    let ticks = [yuan(1, 93_000_000), yuan(2, 95_959_990), yuan(2, 100_000_000)];
    assert_eq!(hours(market.ticks(ticks)), []);
    assert_eq!(hours(market.ticks([yuan(3, 100_000_000)])), [(1, 10, 1), (2, 10, 1)]);
    assert_eq!(hours(market.flush()), [(2, 11, 2), (3, 11, 1)]);
}

#[test]
fn a_wild_stamp_closes_nothing() {
    for wild in [190_000_000, 10_000_000] {
        let mut market = Market::new(&everything());
        let ticks = [yuan(1, 93_000_000), yuan(2, 93_100_000), yuan(1, wild), yuan(1, 93_200_000)];
        assert_eq!(hours(market.ticks(ticks)), []);
        assert_eq!(hours(market.flush()), [(1, 10, 3), (2, 10, 1)]);

        let mut market = Market::new(&every(3_000));
        let stamps = [93_000_010, 93_000_020, wild, 93_000_030];
        let adds =
            (0..).zip(stamps).map(|(n, it)| Tick { time: at(it), ..add(Side::BUY, n, 1, 1) });
        market.ticks(adds);
        let books = market.flush().take::<Book>(TableId::BOOK);
        assert!(books.iter().map(|it| (it.time, it.bid_qty[0])).eq([(at(93_003_000), 4)]));
    }
}

#[test]
fn timers_close_a_quiet_lanes_hour_whatever_the_wall_clock_reads() {
    for wall in [0, at(230_000_000).0, at(0).0 + 999 * Timestamp::DAY] {
        let mut market = Market::new(&everything());
        market.ticks([yuan(1, 112_959_000), yuan(1, 113_000_000)]);
        market.timer(wall);
        assert_eq!(hours(market.timer(wall + 30 * Timestamp::MINUTE)), []);
        assert_eq!(hours(market.timer(wall + 31 * Timestamp::MINUTE)), [(1, 12, 2)]);
        assert_eq!(hours(market.timer(wall + 99 * Timestamp::MINUTE)), []);
        // The feed was only stalled: the hour gets its right row as well.
        market.ticks([yuan(1, 113_000_000), yuan(1, 130_000_000)]);
        assert_eq!(hours(market.flush()), [(1, 12, 3), (1, 14, 4)]);
    }
}

#[test]
fn timers_close_a_quiet_lanes_interval() {
    let mut market = Market::new(&every(500));
    market.ticks([1, 2].map(|n| Tick { time: at(93_000_100), ..add(Side::BUY, n, 1, 1) }));
    market.timer(0);
    assert_eq!(market.timer(Timestamp::SECOND).take::<Book>(TableId::BOOK), []);
    let books = market.timer(2 * Timestamp::SECOND).take::<Book>(TableId::BOOK);
    assert!(books.iter().map(|it| (it.time, it.bid_qty[0])).eq([(at(93_000_500), 2)]));
}

#[test]
fn hours_are_those_of_the_markets_zone() {
    let settings = Settings { zone: Zone::named("Asia/Kolkata").unwrap(), ..everything() };
    let rows = run(&settings, [yuan(1, 94_000_000)]).take::<Flow>(TableId::FLOW_60M);
    assert_eq!(rows[0].time, at(103_000_000));
}

proptest! {
    #![proptest_config(cases(8))]

    #[test]
    fn each_hour_has_the_stocks_last_flow_row(day in days(8_000), by_symbol: bool, grouped: bool) {
        let lane = |tick| if by_symbol { Tick { channel: NULL_I32, ..tick } } else { tick };
        let mut ticks: Vec<_> = Simulator::new(day).map(lane).collect();
        if grouped {
            ticks.sort_by_key(|tick| tick.sym);
        }
        let mut rows = run(&only(&[TableId::FLOW, TableId::FLOW_60M]), ticks);
        let mut expected = BTreeMap::new();
        for row in rows.take::<Flow>(TableId::FLOW) {
            let time = Timestamp((row.time.0 / Timestamp::HOUR + 1) * Timestamp::HOUR);
            expected.insert((row.sym, time), Flow { time, ..row });
        }
        let mut hourly = rows.take::<Flow>(TableId::FLOW_60M);
        hourly.sort_by_key(|row| row.sym);
        prop_assert!(hourly.into_iter().eq(expected.into_values()));
    }

    #[test]
    fn each_interval_has_the_true_book_at_its_end(day in days(8_000), millis in 1..90_000_i64, sse: bool) {
        let exchanges = if sse { Exchanges::Sse } else { Exchanges::Szse };
        let mut simulator = Simulator::new(simulator::Settings { exchanges, ..day });
        let (width, mut ticks, mut expected) = (millis * Timestamp::MILLISECOND, vec![], BTreeMap::new());
        let end = |time: Timestamp| MIDNIGHT + (time.0 - MIDNIGHT + width - 1) / width * width;
        let trading = end(at(93_000_000)) + 1..at(145_700_000).0;
        while let Some(step) = simulator.step() {
            ticks.extend_from_slice(step.ticks);
            let (sym, end) = (step.sym, end(step.time));
            if !step.ticks.is_empty() && trading.contains(&end) {
                let stock = simulator.stock(sym);
                let total = |side| stock.levels(side).map(|level| level.qty).sum::<i64>();
                expected.insert((sym, end), (total(Side::BUY), total(Side::SELL), stock.totals().volume));
            }
        }
        let mut books = run(&every(millis as u64), ticks).take::<Book>(TableId::BOOK);
        books.sort_by_key(|book| book.sym);
        // SSE's withheld auction orders may come after their interval, which then gets a second row.
        prop_assert!(books.is_sorted_by_key(|book| (book.sym, book.time)));
        let shown = (books.iter().filter(|book| trading.contains(&book.time.0)))
            .map(|it| ((it.sym, it.time.0), (it.bid_total_qty, it.ask_total_qty, it.volume)));
        for (shown, expected) in shown.clone().zip(expected.clone()) {
            prop_assert_eq!(shown, expected);
        }
        prop_assert_eq!(shown.count(), expected.len());
    }
}
