//! The C, C++ and Python clients beside Rust's, and `tickweir.replay` beside the command.
//!
//! Arguments choose among the parts: throughput, python, replay and latency.

mod python;
mod readers;
mod ring;

use python::Python;
use readers::{LANGUAGES, Reader};
use ring::Ring;
use std::process::Stdio;
use std::time::{Duration, Instant};
use tickweir_bench::{Report, Spread, interleave, seconds, tickweir};
use tickweir_client::Market;
use tickweir_client::schema::{Kind, Money, Tick, Timestamp};
use tickweir_client::writer::Claim;

type Read = fn(&mut dyn Reader, usize) -> i64;

/// Rows that fit a core's cache, and rows that fit no cache.
const BACKLOGS: [(usize, usize); 2] = [(2_048, 301), (524_288, 9)];

fn main() {
    let (instance, seed) = (format!("bench-{}", std::process::id()), tickweir_bench::seed());
    let mut report = Report::default();
    let parts: Vec<_> = std::env::args().skip(1).filter(|word| word != "--json").collect();
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|named| named == part);
    let mut ring = Ring::new(&instance, BACKLOGS[1].0, seed);
    if wanted("throughput") {
        compiled_throughput(&mut report, &instance, &mut ring);
    }
    if wanted("python") {
        python_reading(&mut report, &mut ring, &mut Python::start(&instance));
    }
    if wanted("replay") {
        replay(&mut report, &mut Python::start(&instance), seed);
    }
    drop(ring);
    if wanted("latency") {
        round_trips(&mut report, &instance);
    }
    report.finish();
}

/// Reports each language's nanoseconds, and judges the median of each round's ratio to Rust.
fn compare(report: &mut Report, what: &str, rounds: &[[f64; 3]]) {
    for (index, language) in LANGUAGES.iter().enumerate() {
        let over = |of: &dyn Fn(&[f64; 3]) -> f64| Spread::of(rounds.iter().map(of).collect());
        report.figure(&format!("{what}, {language}, ns"), over(&|round| round[index]));
        if index > 0 {
            let ratio = over(&|round| round[index] / round[0]).median;
            report.at_most(&format!("{what}: {language} over Rust"), ratio, 1.1);
        }
    }
}

fn compiled_throughput(report: &mut Report, instance: &str, ring: &mut Ring) {
    let ways: [(_, Read); 2] = [
        ("one by one", |reader, count| reader.read(count)),
        ("in batches", |reader, count| reader.read_batches(count)),
    ];
    let mut readers = readers::all();
    for (count, rounds) in BACKLOGS {
        for (way, read) in ways {
            let mut time = |reader: &mut Box<dyn Reader>| {
                reader.open(instance);
                let sum = ring.fill(count);
                seconds(|| assert_eq!(read(&mut **reader, count), sum)) * 1e9 / count as f64
            };
            let rounds: Vec<_> = (0..rounds).map(|_| readers.each_mut().map(&mut time)).collect();
            compare(report, &format!("a row of {count} read {way}"), &rounds);
        }
    }
}

fn python_reading(report: &mut Report, ring: &mut Ring, python: &mut Python) {
    let (count, rounds) = BACKLOGS[1];
    for batch in [1_000, 65_536] {
        let round = |_| {
            python.ask("open");
            python.ask(&format!("read {count} {batch} {}", ring.fill(count))) / 1e6
        };
        let name = format!("Python, M rows a second in batches of {batch}");
        let rate = Spread::of((0..rounds).map(round).collect());
        report.figure(&name, rate);
        report.at_least(&name, rate.median, 20.0);
    }
    for (command, name) in [("poll", "an empty poll"), ("latest", "one stock's latest row")] {
        let name = format!("Python, ns for {name}");
        let time = Spread::of((0..rounds).map(|_| python.ask(command)).collect());
        report.figure(&name, time);
        report.at_most(&name, time.median, 1_000.0);
    }
}

/// Pushes a trade to a real pipeline and reads its `flow` row.
fn round_trips(report: &mut Report, instance: &str) {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("tickweir.toml");
    std::fs::write(&config, format!("instance = '{instance}'\ndata_dir = 'data'\n")).unwrap();
    let mut pipeline =
        tickweir().args(["run", "--config"]).arg(config).stderr(Stdio::null()).spawn().unwrap();
    Market::connect_within(instance, Duration::from_secs(10)).unwrap();
    let (kind, price) = (Kind::TRADE, Money::yuan(10));
    let mut tick = Tick { time: Timestamp::now(), kind, price, qty: 1, buy_order: 0, ..Tick::NULL };
    let (mut total, mut readers) = (0, readers::all());
    let mut median = |reader: &mut Box<dyn Reader>| {
        reader.open(instance);
        let trip = |_| {
            (tick.buy_order, tick.sell_order) = (tick.buy_order + 2, tick.buy_order + 1);
            total += price.0;
            let start = Instant::now();
            assert_eq!(reader.round_trip(&tick), total);
            start.elapsed().as_nanos() as f64
        };
        Spread::of((0..2_000).map(trip).collect()).median
    };
    let rounds: Vec<_> = (0..41).map(|_| readers.each_mut().map(&mut median)).collect();
    compare(report, "round trip p50", &rounds);
    pipeline.kill().and_then(|()| pipeline.wait()).unwrap();
    let claim = Claim::take(&instance.parse().unwrap()).unwrap();
    claim.remove_tables().and_then(|()| claim.remove(&["input"])).unwrap();
}

/// The command prints to /dev/null, its cheapest way to give every row. Python keeps them all.
fn replay(report: &mut Report, python: &mut Python, seed: u64) {
    for events in [100_000, 2_000_000] {
        let day = tempfile::tempdir().unwrap();
        let market = format!("simulate --stocks 500 --seed {seed} --events {events} --out");
        let made = tickweir().args(market.split(' ')).arg(day.path()).output().unwrap();
        assert!(made.status.success());
        for table in ["flow_60m", "flow", "restored"] {
            let mut command = tickweir();
            command.arg("replay").arg(day.path()).args(["--print", table]).stderr(Stdio::null());
            let lines = command.output().unwrap().stdout.split_inclusive(|&b| b == b'\n').count();
            command.stdout(Stdio::null());
            let request = format!("replay {table} {} {}", lines - 1, day.path().display());
            let mut printing = || 1e3 * seconds(|| assert!(command.status().unwrap().success()));
            let [printed, kept] =
                interleave(5, [&mut printing, &mut || 1e3 * python.ask(&request)]);
            let what = format!("replay of {events} ticks to {table}");
            report.figure(&format!("{what}, the command, ms"), printed);
            report.figure(&format!("{what}, Python, ms"), kept);
            report.at_most(
                &format!("{what}: Python over the command"),
                kept.median / printed.median,
                1.2,
            );
        }
    }
}
