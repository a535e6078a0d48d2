//! Feeds that duplicate, reorder, split and lose ticks, against the feed that the exchange sent.

use crate::{DATE, Rows};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tickweir_client::Sequencing;
use tickweir_journal::{DayStart, InputRing, Record, Store, Writer};
use tickweir_pipeline::{Followed, Follower};
use tickweir_schema::*;
use tickweir_simulator::{Settings, Simulator};

fn market(seed: u64) -> (Symbols, Vec<Tick>) {
    let market =
        Simulator::new(Settings { seed, stocks: 12, events: 1_500, ..Settings::default() });
    (market.symbols().clone(), market.collect())
}

fn arrivals(ticks: &[Tick], sequencing: Sequencing) -> Vec<Record<'static>> {
    ticks.iter().map(|&tick| Record::Tick { tick, sequencing, sorted: false }).collect()
}

fn timers(seconds: i64) -> Vec<Record<'static>> {
    (0..=10 * seconds)
        .map(|tenth| Record::Timer(Timestamp(tenth * Timestamp::SECOND / 10)))
        .collect()
}

/// The ticks applied and the rows rejected when `records` arrive, with no end of day to flush them.
fn sequence(symbols: &Symbols, records: &[Record]) -> (Vec<Tick>, Vec<Rejected>) {
    let dir = tempfile::tempdir().unwrap();
    let start = DayStart { shards: 2, files: 0, recipe: "max_symbols = 16".to_owned() };
    let day = Store::lock(dir.path()).unwrap().create(DATE, &start).unwrap();
    let end = day.open().unwrap().skip_to_end().unwrap();
    let ring = InputRing::private(1 << 20, &end);
    let mut writer =
        Writer::start(&day, &end, ring, Duration::from_secs(9), Arc::default()).unwrap();
    for record in
        symbols.names().iter().map(|&name| Record::Symbol(name)).chain(records.iter().copied())
    {
        writer.append(&record);
        writer.commit().unwrap();
    }
    writer.close(false).unwrap();
    let (rows, output) = Rows::of(&["tick", "rejected"]);
    let mut follower = Follower::open(&day, &output).unwrap();
    while follower.poll().unwrap() == Followed::Batch {}
    let rows = rows.lock().unwrap();
    (rows.typed(0), rows.typed(1))
}

fn by_channel(ticks: &[Tick]) -> BTreeMap<i32, Vec<Tick>> {
    let mut channels = BTreeMap::<_, Vec<_>>::new();
    ticks.iter().for_each(|tick| channels.entry(tick.channel).or_default().push(*tick));
    channels
}

/// Takes from either stream at random, keeping each one's order.
fn interleave(streams: [Vec<Tick>; 2], random: &mut fastrand::Rng) -> Vec<Tick> {
    let mut streams = streams.map(Vec::into_iter);
    let next = || {
        let first = random.usize(..2);
        streams[first].next().or_else(|| streams[1 - first].next())
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn two_lossy_shuffled_copies_of_a_gapless_feed_make_the_whole_feed() {
    for seed in 0..8 {
        let ((symbols, ticks), mut random) = (market(seed), fastrand::Rng::with_seed(seed));
        let mut copies = [Vec::new(), Vec::new()];
        for tick in &ticks {
            let lost_on = random.usize(..10);
            (0..2).filter(|&copy| copy != lost_on).for_each(|copy| copies[copy].push(*tick));
        }
        let mut arrived = interleave(copies, &mut random);
        arrived.chunks_mut(40).for_each(|burst| random.shuffle(burst));
        let (applied, rejected) = sequence(&symbols, &arrivals(&arrived, Sequencing::Gapless));
        assert!(by_channel(&applied) == by_channel(&ticks), "seed {seed}");
        assert_eq!(applied.len() + rejected.len(), arrived.len());
        assert!(rejected.iter().all(|row| row.reason == Reason::DUPLICATE));
    }
}

#[test]
fn split_streams_with_natural_holes_are_merged() {
    for seed in 0..8 {
        let ((symbols, mut ticks), mut random) = (market(seed), fastrand::Rng::with_seed(seed));
        ticks.retain(|tick| tick.sym.0 % 3 > 0);
        let in_trade_stream = |tick: &Tick| {
            tick.kind == Kind::TRADE || (tick.kind, tick.exchange) == (Kind::CANCEL, Exchange::SZSE)
        };
        let streams: (Vec<_>, Vec<_>) = ticks.iter().copied().partition(in_trade_stream);
        let arrived = arrivals(&interleave(streams.into(), &mut random), Sequencing::Split);
        let (early, _) = sequence(&symbols, &arrived);
        let (applied, rejected) = sequence(&symbols, &[arrived, timers(36)].concat());
        assert!(
            early.len() > ticks.len() / 2,
            "ticks waited although both streams had passed them"
        );
        assert!(by_channel(&applied) == by_channel(&ticks) && rejected.is_empty(), "seed {seed}");
    }
}

#[test]
fn a_sparse_feed_drops_duplicates_and_flags_only_a_stock_that_came_out_of_order() {
    let (symbols, mut ticks) = market(1);
    ticks.retain(|tick| tick.sym.0 % 2 == 0);
    let late = ticks.remove(100);
    let arrived = [&ticks[..], &ticks[..50], &[late]].concat();
    let (applied, rejected) = sequence(&symbols, &arrivals(&arrived, Sequencing::Sparse));
    assert!(applied == [&ticks[..], &[Tick { incomplete: Flag::TRUE, ..late }]].concat());
    assert_eq!(rejected.len(), 50);
    assert_eq!(
        sequence(&symbols, &arrivals(&arrived, Sequencing::Unchecked)).0.len(),
        arrived.len()
    );
}

#[test]
fn a_gap_holds_only_its_channel_and_only_for_gap_wait() {
    let (symbols, mut ticks) = market(2);
    let lost = ticks.remove(200);
    let after_gap = |tick: &Tick| tick.channel == lost.channel && tick.seq > lost.seq;
    let arrived = arrivals(&ticks, Sequencing::Gapless);
    let (applied, _) = sequence(&symbols, &[arrived.clone(), timers(2)].concat());
    assert!(applied.iter().eq(ticks.iter().filter(|tick| !after_gap(tick))));

    let refill = arrivals(&[lost, lost], Sequencing::Gapless);
    let (applied, rejected) = sequence(&symbols, &[arrived, timers(4), refill].concat());
    assert!(
        applied.len() == ticks.len() + 1 && applied.last() == Some(&lost) && rejected.len() == 1
    );
    assert!(applied.iter().all(|tick| tick.incomplete.is_true() == after_gap(tick)));
}

#[test]
fn an_impossible_tick_uses_up_its_number_and_a_wild_number_loses_nothing() {
    let (symbols, mut ticks) = market(3);
    let spoilt = ticks.iter_mut().find(|tick| tick.kind == Kind::ADD).unwrap();
    spoilt.qty = -1;
    let spoilt = *spoilt;
    let (applied, rejected) = sequence(&symbols, &arrivals(&ticks, Sequencing::Gapless));
    assert_eq!((applied.len(), rejected.len()), (ticks.len() - 1, 1));
    assert!(
        applied
            .iter()
            .all(|tick| tick.incomplete.is_true()
                == (tick.sym == spoilt.sym && tick.seq > spoilt.seq))
    );

    for sequencing in [Sequencing::Sparse, Sequencing::Gapless] {
        let wild = arrivals(&[Tick { seq: Tick::MAX_SEQ, ..ticks[0] }], sequencing);
        let (applied, _) =
            sequence(&symbols, &[wild, timers(4), arrivals(&ticks, sequencing)].concat());
        assert_eq!(applied.len(), ticks.len());
    }
}

#[test]
fn a_channel_remembers_a_million_numbers_and_lists_an_older_tick_as_rejected() {
    let (symbols, ticks) = market(4);
    let rejected_after = |newest| {
        let arrived = [newest, 5].map(|seq| Tick { seq, ..ticks[0] });
        sequence(&symbols, &arrivals(&arrived, Sequencing::Sparse)).1.len()
    };
    assert_eq!([1_000_005, 5 + (1 << 20), 5 + (1 << 31)].map(rejected_after), [0, 1, 1]);
}
