//! `tickweir analytics` beside Polars and DuckDB: the same columns from the same files.
//!
//! `--prepare DIR` only writes the inputs. `--inputs DIR` uses those, `--orders N` times one size
//! alone, and `--rounds N` sets how often.

mod day;

use std::path::{Path, PathBuf};
use tickweir_bench::{Report, interleave, option, output, python, root, seconds, seed, tickweir};

const EVENTS: u64 = 30_000_000;
const SIZES: [usize; 2] = [1_000, 100_000];

fn peer(dir: &Path, arguments: &[&str]) -> String {
    let script = root().join("bench/analytics/peers.py");
    output(python().arg(script).args(arguments).current_dir(dir)).trim().to_owned()
}

fn prepare(dir: &Path) {
    let seed = seed();
    let day = day::simulate(dir, seed, EVENTS);
    eprintln!("{} stocks, {} trades, {} quotes", day::STOCKS, day.trades, day.quotes);
    for table in ["trades", "quotes"] {
        peer(dir, &["sort", &format!("{table}-live.parquet"), &format!("{table}.parquet")]);
    }
    for count in SIZES {
        day.write_orders(&dir.join(format!("{count}.csv")), count, 60, seed);
    }
    for (name, minutes) in [("short.csv", 6), ("long.csv", 600)] {
        day.write_orders(&dir.join(name), 100_000, minutes, seed);
    }
}

/// The whole process, where the peers are spared their start-up.
fn ours(dir: &Path, orders: &str, layout: &str) -> f64 {
    let mut command = tickweir();
    command.args(["analytics", "--orders", orders, "--out", "tickweir.parquet"]).current_dir(dir);
    command.args([
        "--trades",
        &format!("trades{layout}.parquet"),
        "--quotes",
        &format!("quotes{layout}.parquet"),
    ]);
    seconds(|| _ = output(&mut command))
}

fn race(dir: &Path, count: usize, rounds: usize, report: &mut Report) {
    let orders = format!("{count}.csv");
    let theirs = |name: &str| {
        let arguments =
            [name, &orders, "trades.parquet", "quotes.parquet", &format!("{name}.parquet")];
        peer(dir, &arguments).parse::<f64>().expect("the peer prints its seconds")
    };
    let [tickweir, polars, duckdb] = interleave(
        rounds,
        [&mut || ours(dir, &orders, ""), &mut || theirs("polars"), &mut || theirs("duckdb")],
    );
    for (name, spread) in [("tickweir", tickweir), ("polars", polars), ("duckdb", duckdb)] {
        report.figure(&format!("{count} orders, {name}, s"), spread);
    }
    for theirs in ["polars.parquet", "duckdb.parquet"] {
        peer(dir, &["compare", "tickweir.parquet", theirs]);
    }
    let ratio = polars.median.min(duckdb.median) / tickweir.median;
    report.at_least(&format!("{count} orders, times the faster of Polars and DuckDB"), ratio, 4.0);
}

fn scale(dir: &Path, rounds: usize, report: &mut Report) {
    let [short, long, unsorted] = interleave(
        rounds,
        [&mut || ours(dir, "short.csv", ""), &mut || ours(dir, "long.csv", ""), &mut || {
            ours(dir, "100000.csv", "-live")
        }],
    );
    report.figure("100000 orders of up to 6 minutes, s", short);
    report.figure("100000 orders of up to the whole day, s", long);
    report.figure("100000 orders, ticks in order of arrival, s", unsorted);
    report.at_most(
        "time for all-day windows over that for 6-minute ones",
        long.median / short.median,
        1.5,
    );
}

fn main() {
    if let Some(dir) = option("--prepare") {
        return prepare(Path::new(&dir));
    }
    let scratch = tempfile::tempdir().expect("a temporary folder");
    let dir = option("--inputs").map(PathBuf::from).unwrap_or_else(|| {
        prepare(scratch.path());
        scratch.path().to_owned()
    });
    let number = |name| option(name).map(|text| text.parse::<usize>().expect("a number"));
    let (rounds, only, mut report) =
        (number("--rounds").unwrap_or(3), number("--orders"), Report::default());
    for count in SIZES.into_iter().filter(|&count| only.is_none_or(|only| only == count)) {
        race(&dir, count, rounds, &mut report);
    }
    if only.is_none_or(|only| !SIZES.contains(&only)) {
        scale(&dir, rounds, &mut report);
    }
    report.finish();
}
