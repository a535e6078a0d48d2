//! A day's CSV file, replayed.

use crate::day::Day;
use tickweir_bench::{output, root, seconds, tickweir};

pub fn print(day: &Day) -> f64 {
    let (mut replay, mut printed) = (tickweir(), String::new());
    replay.arg("replay").arg(day.csv()).args(["--print", "flow"]);
    let took = seconds(|| printed = output(&mut replay));
    assert_eq!(printed.lines().count() as u64, 1 + day.trades);
    took
}

pub fn export(day: &Day) -> f64 {
    let (mut replay, out) = (tickweir(), day.path("out"));
    replay.arg("replay").arg(day.csv()).arg("--config").arg(day.config());
    let took = seconds(|| _ = output(replay.args(["--format", "parquet", "--out"]).arg(&out)));
    let mut again = tickweir();
    again.arg("replay").arg("--input").arg(format!("t={}", out.join("flow.parquet").display()));
    std::fs::write(day.path("t.toml"), "[[table]]\nname = 't'\ncolumns = ['sym symbol']").unwrap();
    let printed = output(again.args(["--print", "t", "--config"]).arg(day.path("t.toml")));
    assert_eq!(printed.lines().count() as u64, 1 + day.trades);
    took
}

pub fn python(day: &Day) -> f64 {
    day.csv();
    let printed = in_python(day, "replay", day.config());
    let (took, flows) = printed.split_once(' ').unwrap();
    assert_eq!(flows.parse(), Ok(day.trades));
    took.parse().unwrap()
}

/// What `user.py` prints.
pub fn in_python(day: &Day, job: &str, argument: impl AsRef<std::ffi::OsStr>) -> String {
    let mut python = tickweir_bench::python();
    python.arg(root().join("bench/shapes/user.py")).arg(job).arg(day.path("")).arg(argument);
    output(&mut python).trim().to_owned()
}
