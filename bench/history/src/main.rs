//! Following, sealing and querying simulated days through the command line, beside DuckDB.
//!
//! `--events N` runs one size. `--data DIR` keeps its journal there for the next run, and
//! `--only journal|seal|queries|freshness` runs one step.

mod freshness;
mod queries;
mod server;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tickweir_bench::{Report, option, output, peak_bytes, root, seconds, seed, tickweir};

const STOCKS: &str = "2000";

fn main() {
    let sizes =
        option("--events").map_or(vec![5_000_000, 50_000_000], |n| vec![n.parse().unwrap()]);
    let wanted = |step: &str| option("--only").is_none_or(|only| only == step);
    let (mut report, kept) = (Report::default(), option("--data").map(PathBuf::from));
    if wanted("freshness") {
        freshness::run(&mut report);
    }
    for events in
        sizes.into_iter().filter(|_| ["journal", "seal", "queries"].into_iter().any(wanted))
    {
        // Not in /tmp, which is often memory.
        let data =
            kept.clone().unwrap_or(root().join("target")).join(format!("bench-history-{events}"));
        let label = format!("{} M events", events as f64 / 1e6);
        if !data.exists() {
            journal(&data, events);
        }
        if wanted("seal") {
            seal(&data, &label, &mut report);
        }
        if wanted("queries") {
            queries::run(&data, &label, &mut report);
        }
        if kept.is_none() {
            fs::remove_dir_all(data).unwrap();
        }
    }
    report.finish();
}

fn sql(data: &Path, query: &str) -> Command {
    let mut command = tickweir();
    command.args(["sql", query, "--data-dir"]).arg(data);
    command
}

/// The first cell of an answer.
fn cell(data: &Path, query: &str) -> String {
    output(&mut sql(data, query)).lines().nth(1).unwrap().to_owned()
}

fn journal(data: &Path, events: u64) {
    let (files, events, seed) = (data.join("files"), events.to_string(), seed().to_string());
    let market = ["--stocks", STOCKS, "--events", &events, "--seed", &seed];
    output(tickweir().arg("simulate").args(market).arg("--out").arg(&files));
    output(
        tickweir().arg("replay").arg(&files).args(["--print", "flow_60m", "--data-dir"]).arg(data),
    );
    fs::remove_dir_all(files).unwrap();
}

/// From the bare journal to synced Parquet, with the default tables.
fn seal(data: &Path, label: &str, report: &mut Report) {
    let _ = fs::remove_dir_all(data.join("history"));
    let mut memory = 0.0;
    let took = seconds(|| {
        memory = peak_bytes(tickweir().args(["history", "seal", "--data-dir"]).arg(data)) / 1e9
    });
    let ticks: f64 = cell(data, "SELECT count(*) FROM tick").parse().unwrap();
    report.at_least(
        &format!("{label}: following and sealing, M events a second"),
        ticks / took / 1e6,
        2.0,
    );
    report.at_most(&format!("{label}: peak GB, order table included"), memory, 2.0);

    let day = fs::read_dir(data.join("history/tick")).unwrap().next().unwrap().unwrap().path();
    let stored = day.join("data.parquet").metadata().unwrap().len() as f64 / ticks;
    let sample = output(&mut sql(data, "SELECT * EXCEPT (date) FROM tick WHERE sym LIKE '%77.%'"));
    report.figure(&format!("{label}: stored bytes a tick"), stored);
    let printed = sample.len() as f64 / sample.lines().count() as f64;
    report.at_most(&format!("{label}: stored ticks over their CSV"), stored / printed, 0.2);
}
