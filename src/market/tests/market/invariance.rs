//! Rows depend on the input alone, and no input breaks a stage.

use crate::support::*;
use proptest::prelude::*;
use std::time::Duration;
use tickweir_market::{BookSettings, Chain, Event, EventKind, PagePool, Settings};
use tickweir_schema::*;
use tickweir_simulator::Simulator;

fn live(ticks: impl Iterator<Item = Tick>, seed: u64) -> Vec<Event> {
    let (mut rng, mut sequencer) = (fastrand::Rng::with_seed(seed), Sequencer::default());
    let (mut events, mut wall) = (Vec::new(), 0);
    for tick in ticks {
        events.push(sequencer.tick(tick));
        while rng.u8(..) < 40 {
            wall += rng.i64(0..Timestamp::SECOND);
            events.push(sequencer.timer(wall));
        }
    }
    events.push(sequencer.flush());
    events
}

/// Each table's rows, merged by input and lane.
fn sharded(settings: &Settings, events: &[Event], shards: u32, batch: usize) -> Rows {
    let mut merged = Rows::default();
    for shard in 0..shards {
        let is_ours = |it: &&Event| it.kind != EventKind::Tick || it.origin.lane % shards == shard;
        let mut ours: Vec<_> = events.iter().filter(is_ours).copied().collect();
        let mut rows = Rows::default();
        pass(&mut Chain::new(settings, PagePool::default()), &mut ours, batch, &mut rows);
        merged.0.iter_mut().zip(rows.0).for_each(|(all, rows)| all.extend(rows));
    }
    merged.0.iter_mut().for_each(|rows| rows.sort_by_key(|(it, _)| (it.number, it.lane)));
    merged
}

fn with_interval(interval: Option<u64>) -> Settings {
    let book = BookSettings::new(Book::DEPTH, interval.map(Duration::from_millis)).unwrap();
    Settings { book, ..everything() }
}

/// Ticks that are each possible, and together make no sense.
fn nonsense(seed: u64) -> impl Iterator<Item = Tick> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (numbers, prices) = (1 << rng.u8(3..12), 1 << rng.u8(2..9));
    let day = if rng.bool() { 0 } else { -365 * Timestamp::DAY };
    (0..10_000).map(move |_| {
        let side = Side(rng.u8(1..=2));
        let (number, price, qty) = (rng.i64(0..numbers), rng.i64(1..prices), rng.i64(1..4));
        let tick = match rng.u8(..20) {
            ..8 => add(side, number, price, qty),
            8..10 => Tick { order_type: OrderType(rng.u8(2..=3)), ..add(side, number, price, qty) },
            10..14 => cancel(side, number, qty),
            14..19 => trade(Side(rng.u8(..=2)), number, rng.i64(0..numbers), price, qty),
            _ => Tick { kind: Kind::STATUS, phase: Phase(rng.u8(..=7)), ..cancel(side, 0, 1) },
        };
        let sym = rng.u32(1..=4);
        Tick {
            time: Timestamp(day + at(91_000_000).0 + rng.i64(0..40 * Timestamp::MINUTE)),
            sym: SymbolId(sym),
            exchange: Exchange(1 + sym as u8 % 2),
            incomplete: (rng.u8(..) == 0).into(),
            ..tick
        }
    })
}

proptest! {
    #![proptest_config(cases(8))]

    #[test]
    fn batches_and_shards_change_nothing(
        day in days(10_000),
        batch in 2..=256_usize,
        shards in 2..5_u32,
        interval in prop::option::of(1..60_000_u64),
        by_symbol: bool,
    ) {
        let seed = day.seed;
        let lane = |tick| if by_symbol { Tick { channel: NULL_I32, ..tick } } else { tick };
        let (events, settings) = (live(Simulator::new(day).map(lane), seed), with_interval(interval));
        let expected = sharded(&settings, &events, 1, 1);
        prop_assert!(expected.0[..TableId::REJECTED.index()].iter().all(|rows| !rows.is_empty()));
        prop_assert!(sharded(&settings, &events, shards, batch) == expected);
    }

    #[test]
    fn a_table_is_the_same_whichever_others_are_wanted(day in days(5_000)) {
        let events = Sequencer::day(Simulator::new(day));
        let all = sharded(&everything(), &events, 1, 64);
        for (table, expected) in (0..).map(TableId).zip(all.0) {
            let mut alone = Rows::default();
            alone.0[table.index()] = expected;
            prop_assert!(sharded(&only(&[table]), &events, 1, 64) == alone, "{table:?}");
        }
    }
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn nonsense_never_shows_a_crossed_or_impossible_book(
        seed: u64,
        interval in prop::option::of(1..60_000_u64),
    ) {
        let events = live(nonsense(seed), seed);
        let mut rows = sharded(&with_interval(interval), &events, 1, 100);
        for book in rows.take::<Book>(TableId::BOOK) {
            prop_assert!(book.ask_price[0].is_null() || book.bid_price[0] < book.ask_price[0]);
            let qtys = book.bid_qty.iter().chain(&book.ask_qty).filter(|&&qty| qty != NULL_I64);
            prop_assert!(qtys.clone().all(|&qty| qty > 0));
            prop_assert!(qtys.sum::<i64>() <= book.bid_total_qty + book.ask_total_qty);
        }
        let restored = rows.take::<Restored>(TableId::RESTORED);
        let trades = restored.iter().filter(|row| row.kind == Kind::TRADE).count();
        prop_assert_eq!(trades, rows.take::<Trade>(TableId::TRADE).len());
    }
}
