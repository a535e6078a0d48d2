//! Order books beside hftbacktest and itch-book, and the other market stages alone.
//!
//! Arguments choose among the parts `real`, `simulated`, `flow`, `tables` and `stalls`.

mod ours;
mod peers;

use hftbacktest::depth::{BTreeMarketDepth, HashMapMarketDepth, ROIVectorMarketDepth};
use ours::Day;
use peers::Operations;
use std::io::BufWriter;
use tickweir_bench::{Report, Spread, interleave};
use tickweir_files::{MarketFiles, Options};
use tickweir_schema::{Kind, NULL_I32, TableId, Tick};
use tickweir_simulator::{Settings, Simulator};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const REAL_DAYS: [(&str, &str, [&str; 2]); 2] = [
    ("600519", "sse-600519-20230201-datayes", ["entrust.csv", "trade.csv"]),
    ("five stocks", "sse-5stocks-20230711-insight", ["SHorders.csv", "SHtrans.csv"]),
];

fn main() {
    let parts: Vec<_> = std::env::args().skip(1).filter(|part| part != "--json").collect();
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|chosen| chosen == part);
    let mut report = Report::default();
    if wanted("real") {
        for (name, folder, files) in REAL_DAYS {
            match real_day(folder, files) {
                Some(day) => compare(name, &day, 5, 5, &mut report),
                None => eprintln!("left out: {name} (needs ../shared)"),
            }
        }
    }
    if parts != ["real"] {
        let (seed, stocks, channels, events) = (tickweir_bench::seed(), 5_000, 7, 5_000_000);
        let settings = Settings { seed, stocks, channels, events, ..Settings::default() };
        let day = Day::new(Simulator::new(settings).collect());
        if wanted("simulated") {
            compare("whole market", &day, 3, 1, &mut report);
        }
        stages(&day, wanted, &mut report);
    }
    report.finish();
}

fn real_day(folder: &str, files: [&str; 2]) -> Option<Day> {
    let folder = tickweir_bench::root().join("../shared/data/real").join(folder);
    let paths = folder.exists().then(|| files.map(|file| folder.join(file)))?;
    let mut files = MarketFiles::open(&paths, &Options::default()).expect("a known layout");
    let mut ticks = Vec::new();
    while let Some(batch) = files.next_batch().expect("a sound file") {
        ticks.extend_from_slice(batch.ticks);
    }
    Some(Day::new(ticks))
}

/// Everyone keeps the books and reports each change of best bid or ask. A small day is repeated
/// within each round.
fn compare(name: &str, day: &Day, rounds: usize, repeats: usize, report: &mut Report) {
    let operations = Operations::of(day);
    assert_eq!(day.resting_orders(), operations.resting, "our books differ");
    let itch = tempfile::NamedTempFile::new().expect("a temporary file");
    operations.write_itch(&mut BufWriter::new(itch.as_file())).expect("room for the file");

    let nanos = 1e9 / day.ticks.len() as f64;
    let median = |run: &dyn Fn() -> f64| Spread::of((0..repeats).map(|_| run()).collect()).median;
    let vector = |low, high| ROIVectorMarketDepth::new(0.01, 1.0, low, high);
    let [ours, peers @ ..] = interleave(
        rounds,
        [
            &mut || nanos * median(&|| day.time(&[TableId::QUOTE])),
            &mut || nanos * median(&|| operations.hftbacktest(vector)),
            &mut || {
                nanos
                    * median(&|| operations.hftbacktest(|_, _| HashMapMarketDepth::new(0.01, 1.0)))
            },
            &mut || {
                nanos * median(&|| operations.hftbacktest(|_, _| BTreeMarketDepth::new(0.01, 1.0)))
            },
            &mut || nanos * operations.itch_book(itch.path(), repeats),
        ],
    );
    report.figure(&format!("{name}: tickweir, ns an event"), ours);
    let names = ["hftbacktest vector", "hftbacktest hash map", "hftbacktest B-tree", "itch-book"];
    for (peer, spread) in names.into_iter().zip(peers) {
        report.figure(&format!("{name}: {peer}, ns an event"), spread);
    }
    let fastest = peers.iter().map(|spread| spread.median).fold(f64::MAX, f64::min);
    report.at_least(&format!("book, {name}: times the fastest peer"), fastest / ours.median, 2.0);
}

fn stages(day: &Day, wanted: impl Fn(&str) -> bool, report: &mut Report) {
    let trades = || day.ticks.iter().copied().filter(|tick| tick.kind == Kind::TRADE);
    let by_channel = Day::new(trades().collect());
    let by_symbol = Day::new(trades().map(|tick| Tick { channel: NULL_I32, ..tick }).collect());
    let live = [TableId::RESTORED, TableId::FLOW, TableId::QUOTE];
    let all: Vec<_> = (0..TableId::REJECTED.0).map(TableId).collect();
    for (part, name, day, tables) in [
        ("flow", "flow, trades only", &by_channel, &[TableId::FLOW][..]),
        ("flow", "flow, trades only, no channel", &by_symbol, &[TableId::FLOW]),
        ("tables", "restored, flow and quote", day, &live),
        ("tables", "book at ten levels", day, &[TableId::BOOK]),
        ("tables", "every table", day, &all),
    ] {
        if wanted(part) {
            let [nanos] = interleave(3, [&mut || day.time(tables) * 1e9 / day.ticks.len() as f64]);
            report.figure(&format!("{name}, ns an event"), nanos);
        }
    }
    if wanted("stalls") {
        let longest = day.longest_event(&live).max(by_symbol.longest_event(&[TableId::FLOW]));
        report.at_most("market stages: longest single event, µs", longest * 1e6, 100.0);
    }
}
