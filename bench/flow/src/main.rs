//! Capital flow over a simulated day of SSE trades: from memory to a reader in another process,
//! and from CSV through the command, beside a plain hash-map loop and Polars.

mod peers;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use tickweir_bench::{Report, Spread, interleave, peak_bytes, seconds, seed};
use tickweir_client::writer::Claim;
use tickweir_client::{Market, Next};
use tickweir_pipeline::{Config, Control, Pipeline};
use tickweir_schema::{Flow, Kind, Symbols, Tick};
use tickweir_simulator::files::{self, Layout};
use tickweir_simulator::{Exchanges, Settings, Simulator};
use zerocopy::{FromZeros, IntoBytes};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Simulated events, and rounds. These give about 1.6 and 16 million trades.
const SIZES: [(u64, usize); 2] = [(4_400_000, 3), (44_000_000, 1)];

fn main() {
    if let [_, flag, instance] = &Vec::from_iter(std::env::args())[..]
        && flag == "--read"
    {
        return read(instance);
    }
    let (mut report, seed) = (Report::default(), seed());
    one_stock(&mut report);
    let sizes =
        if std::env::args().any(|argument| argument == "--small") { &SIZES[..1] } else { &SIZES };
    for &(events, rounds) in sizes {
        let dir = tickweir_bench::scratch();
        let settings = Settings {
            seed,
            events,
            stocks: 1_558,
            exchanges: Exchanges::Sse,
            channels: 6,
            ..Settings::default()
        };
        let market = Simulator::new(settings.clone());
        let output = files::Output {
            folder: dir.path().into(),
            layout: Layout::Trades,
            snapshots: false,
            overwrite: false,
        };
        let (csv, _) = files::write(market, &output).unwrap().remove(0);
        compare(&csv, Simulator::new(settings), rounds, &mut report);
    }
    report.at_most("bytes an order-table slot", tickweir_market::ORDER_SLOT_BYTES as f64, 32.0);
    report.finish();
}

/// It goes first, while this process is still small.
fn one_stock(report: &mut Report) {
    let folder = tickweir_bench::root().join("../shared/data/real/sse-600519-20230201-datayes");
    if !folder.exists() {
        return eprintln!("left out: one stock's file (needs ../shared)");
    }
    for table in ["flow", "book"] {
        let mut replay = tickweir_bench::tickweir();
        replay.arg("replay").args(["entrust.csv", "trade.csv"].map(|file| folder.join(file)));
        replay.args(["--print", table]).stderr(Stdio::null());
        let mut bytes = 0.0;
        let [took] = interleave(5, [&mut || seconds(|| bytes = peak_bytes(&mut replay))]);
        report.at_most(&format!("one stock's file to {table}, MB"), bytes / 1e6, 200.0);
        report.at_most(&format!("one stock's file to {table}, s"), took.median, 0.3);
    }
}

/// From memory the trades keep their channels, as on a feed; the CSV has none.
fn compare(csv: &Path, market: Simulator, rounds: usize, report: &mut Report) {
    let symbols = market.symbols().clone();
    let ticks: Vec<_> = market.filter(|tick| tick.kind == Kind::TRADE).collect();
    let (millions, expected) =
        (ticks.len() as f64 / 1e6, peers::hash_map_flow(&ticks, symbols.len()));
    let median_of_three = |work: &dyn Fn() -> f64| Spread::of(vec![work(), work(), work()]).median;
    let mut polars_from_csv = Vec::new();
    let [memory, command, plain, polars] = interleave(
        rounds,
        [
            &mut || millions / median_of_three(&|| from_memory(&ticks, &symbols, &expected)),
            &mut || millions / median_of_three(&|| from_csv(csv, &expected)),
            &mut || {
                millions
                    / seconds(|| assert_eq!(peers::hash_map_flow(&ticks, symbols.len()), expected))
            },
            &mut || {
                let (reading, computing) = peers::polars(csv, ticks.len());
                polars_from_csv.push(millions / (reading + computing));
                millions / computing
            },
        ],
    );
    let (size, polars_from_csv) = (format!("{millions:.1} M trades"), Spread::of(polars_from_csv));
    for (name, rate) in [
        ("tickweir from memory", memory),
        ("hash-map loop from memory", plain),
        ("Polars from memory", polars),
        ("tickweir from CSV", command),
        ("Polars from CSV", polars_from_csv),
    ] {
        report.figure(&format!("{name}, {size}: M trades/s"), rate);
    }
    report.at_least(
        &format!("times Polars from memory, {size}"),
        memory.median / polars.median,
        25.0,
    );
    report.at_least(
        &format!("times Polars from CSV, {size}"),
        command.median / polars_from_csv.median,
        8.0,
    );
}

/// Seconds until the reader has every row, counting the making of the segment.
fn from_memory(ticks: &[Tick], symbols: &Symbols, expected: &[Flow]) -> f64 {
    let instance = format!("bench-flow-{}", std::process::id());
    let config = format!(
        "instance = '{instance}'\ntables = ['flow']\nmax_symbols = 2048\nshm_budget = '24MiB'"
    );
    let pipeline = Pipeline::new(Config::parse(&config, Path::new("bench")).unwrap()).unwrap();
    let mut reader = Command::new(std::env::current_exe().unwrap());
    let mut reader = reader.args(["--read", &instance]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(reader.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next();
    let mut heard = None;
    let elapsed = seconds(|| {
        let date = jiff::civil::date(2024, 1, 2);
        pipeline.replay_ticks(date, ticks, symbols, None, &Control::default()).unwrap();
        heard = lines.next();
    });
    reader.wait().unwrap();
    let mut market = Market::connect(&instance).unwrap();
    for flow in expected {
        let last: Flow = market.latest(symbols.name(flow.sym).as_str()).unwrap().unwrap();
        assert_eq!(Flow { sym: flow.sym, ..last }, *flow);
    }
    Claim::take(&pipeline.config().instance).unwrap().remove_tables().unwrap();
    // A lapped reader makes the round worthless rather than the benchmark.
    if heard == Some(ticks.len().to_string()) { elapsed } else { f64::INFINITY }
}

/// The reading process: prints a line when it is waiting, then how many rows it read.
fn read(instance: &str) {
    println!("waiting");
    let mut market = Market::connect_within(instance, Duration::from_secs(60)).unwrap();
    let mut flow = market.subscribe::<Flow>().unwrap();
    let (mut rows, mut count) = ([Flow::new_zeroed(); 256], 0);
    loop {
        match flow.wait_batch(rows.as_mut_bytes(), Duration::MAX).unwrap() {
            Next::Row(read) => {
                count += read;
                // A reader at the writer's heels takes each cache line from it as it is written.
                if read < rows.len() {
                    std::thread::sleep(Duration::from_micros(100));
                }
            }
            _ => return println!("{count}"),
        }
    }
}

fn from_csv(csv: &Path, expected: &[Flow]) -> f64 {
    let mut printed = Vec::new();
    let mut replay = tickweir_bench::tickweir();
    replay.arg("replay").arg(csv).args(["--print", "flow_60m"]);
    let elapsed = seconds(|| printed = replay.output().unwrap().stdout);
    let printed = String::from_utf8(printed).unwrap();
    let last_totals: hashbrown::HashMap<_, _> = (printed.lines().skip(1))
        .map(|line| line.split(',').collect::<Vec<_>>())
        .map(|cells| (cells[1], cells[2].to_owned()))
        .collect();
    let mut totals = [
        Vec::from_iter(last_totals.into_values()),
        expected.iter().map(|flow| flow.total_amount.to_string()).collect(),
    ];
    totals.iter_mut().for_each(|totals| totals.sort());
    assert!(totals[0] == totals[1], "the printed totals differ from the plain loop's");
    elapsed
}
