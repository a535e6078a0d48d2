//! The exchanges' own data, against itself in other layouts and against the exchange's snapshots.

use crate::*;
use tickweir_files::{Snapshot, TableFile, read_snapshots};
use tickweir_schema::*;
use tickweir_testkit::shared;

fn ticks_in(folder: PathBuf) -> Vec<Tick> {
    read(folder).unwrap().into_iter().map(|(_, tick)| tick).collect()
}

fn trades(ticks: &[Tick]) -> impl Iterator<Item = &Tick> {
    ticks.iter().filter(|tick| tick.kind == Kind::TRADE)
}

#[test]
fn one_day_in_five_layouts() {
    let Some(data) = shared("data") else { return };
    let real = ticks_in(data.join("real/sse-600519-20230201-datayes"));
    let converted = |name: &str| ticks_in(data.join("converted").join(name));
    assert_eq!((real.len(), trades(&real).count()), (54_735 + 27_135, 27_135));
    assert!(converted("sse-600519-20230201-datayes-merged") == real);

    let bare = real.iter().map(|tick| Tick { channel: NULL_I32, seq: NULL_I64, ..*tick });
    let (fills, orders): (Vec<_>, Vec<_>) = bare.partition(|tick| tick.kind == Kind::TRADE);
    assert!(converted("sse-600519-20230201-wind-gbk") == ordering::pair(&orders, &fills));

    let szse = converted("szse-002999-20230201-datayes");
    let without_channel = szse.iter().map(|tick| Tick { channel: NULL_I32, ..*tick });
    assert!(without_channel.eq(converted("szse-002999-20230201-wind")));
    let facts = |tick: &Tick| (tick.time, tick.price, tick.qty, tick.side);
    assert!(trades(&szse).map(facts).eq(trades(&real).map(facts)));

    let path = data.join("real/sse-600519-20230201-datayes/snapshot.csv");
    let close = *read_snapshots(path, &Options::default()).unwrap().last().unwrap();
    assert_eq!(close.volume, trades(&real).map(|tick| tick.qty).sum::<i64>());
    assert_eq!(close.turnover.0, trades(&real).map(|tick| tick.amount().0).sum::<i64>());
}

#[test]
fn insight_rows_grouped_by_symbol_come_in_sequence() {
    let Some(folder) = shared("data/real/sse-5stocks-20230711-insight") else { return };
    let ticks = ticks_in(folder);
    assert_eq!((ticks.len(), trades(&ticks).count()), (149_359 + 109_616, 109_616));
    assert!(ticks.is_sorted_by(|a, b| a.seq < b.seq));
}

#[test]
fn plain_amounts_are_the_files_own() {
    let Some(path) = shared("data/real/sse-600000-20200102-trades/20200102_SH_trade.csv") else {
        return;
    };
    let text = std::fs::read_to_string(&path).unwrap();
    let amount = |line: &str| Money::from_f64(line.split(',').nth(5)?.parse().ok()?);
    assert!(ticks_in(path).iter().map(Tick::amount).eq(text.lines().filter_map(amount)));
}

#[test]
fn snapshots_agree_across_vendors() {
    let Some(data) = shared("data") else { return };
    let load = |name| read_snapshots(data.join(name), &Options::default()).unwrap();
    let datayes = load("real/sse-600519-20230201-datayes/snapshot.csv");
    let wind = load("converted/sse-600519-20230201-wind-gbk/行情.csv");
    let common = |shot: &Snapshot| {
        let levels = [shot.bids, shot.asks].map(|side| side.map(|level| (level.price, level.qty)));
        (shot.sym, shot.time, shot.trade_count, shot.volume, shot.last, shot.previous_close, levels)
    };
    assert!(datayes.len() == 5_109 && datayes.iter().map(common).eq(wind.iter().map(common)));
    let close = datayes[5_108];
    assert_eq!((close.sym.as_str(), close.phase), ("600519.SH", Phase::CLOSED));
    assert_eq!(
        (close.asks[0].price, close.asks[0].qty, close.asks[0].orders),
        (Money(18_449_800), 800, 8)
    );
}

#[test]
fn the_engine_cases_load() {
    let Some(cases) = shared("cases/engines") else { return };
    let is_input = |path: &PathBuf| {
        path.extension().is_some_and(|end| end == "csv")
            && !path.to_string_lossy().contains("expected")
    };
    for path in files_in(&cases).into_iter().filter(is_input) {
        let options = Options { date: Some(jiff::civil::date(2023, 2, 1)), ..Options::default() };
        let text = std::fs::read_to_string(&path).unwrap();
        let rows = text.lines().count() - 1;
        if ["capitalflow", "reconstitute"].iter().any(|kind| path.to_string_lossy().contains(kind))
        {
            assert_eq!(read_with(&[&path], options).unwrap().len(), rows);
            continue;
        }
        let declare = |name: &String| {
            format!(
                "{name} {}",
                if name == "time" && text.contains(':') { "timestamp" } else { "text(32)" }
            )
        };
        let columns: Vec<_> = TableFile::header(&path).unwrap().iter().map(declare).collect();
        let mut table =
            TableFile::open(&path, &Schema::declare("t", &columns).unwrap(), &options).unwrap();
        let next = || table.next_row(&mut Symbols::default()).unwrap().map(drop);
        assert_eq!(std::iter::from_fn(next).count(), rows, "{}", path.display());
    }
}
