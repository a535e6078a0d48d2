//! `tickweir status`.

use crate::options::Target;
use crate::stdout_error;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::Deserializer;
use miette::{IntoDiagnostic, Result};
use serde_json::{Map, Value, json};
use std::fmt::Write as _;
use std::io::{self, Write};
use tickweir_client::{Market, Status, WriterState};

const PERCENTILES: [(&str, f64); 5] =
    [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("p99.9", 99.9), ("max", 100.0)];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

type Latencies = Vec<(String, Histogram<u64>)>;

pub fn run(args: Args) -> Result<()> {
    let mut market = Market::connect(args.target.load()?.instance.as_str()).into_diagnostic()?;
    let (status, latencies) = (market.status().into_diagnostic()?, latencies(&mut market)?);
    let describe = if args.json { as_json } else { as_text };
    writeln!(io::stdout(), "{}", describe(&market, &status, &latencies)).map_err(stdout_error)
}

/// The histograms that have samples.
pub fn latencies(market: &mut Market) -> Result<Latencies> {
    let decode = |(name, encoded): (String, Vec<u8>)| {
        Deserializer::new().deserialize(&mut &encoded[..]).map(|histogram| (name, histogram))
    };
    let decoded = market.histograms().into_diagnostic()?.into_iter().map(decode);
    let mut latencies = decoded.collect::<Result<Latencies, _>>().into_diagnostic()?;
    latencies.retain(|(_, histogram)| !histogram.is_empty());
    Ok(latencies)
}

pub fn latency_table(latencies: &Latencies) -> String {
    let mut text = format!("{:<16}{:>10}", "latency, µs", "samples");
    text.extend(PERCENTILES.map(|(label, _)| format!("{label:>10}")));
    for (name, histogram) in latencies {
        let _ = write!(text, "\n{name:<16}{:>10}", histogram.len());
        let micros = |percentile| histogram.value_at_percentile(percentile) as f64 / 1e3;
        text.extend(PERCENTILES.map(|(_, percentile)| format!("{:>10.2}", micros(percentile))));
    }
    text + "\n"
}

fn state_word(state: WriterState) -> &'static str {
    match state {
        WriterState::Running => "running",
        WriterState::Stopped => "stopped",
        WriterState::DayEnded => "ended",
        WriterState::Dead => "dead",
    }
}

fn date(status: &Status) -> String {
    format!("{}-{:02}-{:02}", status.day / 10_000, status.day / 100 % 100, status.day % 100)
}

fn as_text(market: &Market, status: &Status, latencies: &Latencies) -> String {
    let Status { pid, generation, symbols, .. } = status;
    let (instance, state, date) = (market.instance(), state_word(status.state), date(status));
    let mut text = format!(
        "instance `{instance}`: {state}, pid {pid}, day {date}, generation {generation}, {symbols} symbols\n"
    );
    let _ = writeln!(text, "\n{:<24}{:>16}{:>16}", "table", "rows", "ring holds");
    let published = market.catalog().tables.iter().filter(|table| table.rings > 0);
    for ((table, rings), spec) in status.rows.iter().zip(published) {
        let _ = writeln!(text, "{table:<24}{:>16}{:>16}", rings.iter().sum::<u64>(), spec.slots);
    }
    let _ = writeln!(text, "\n{:<24}{:>16}", "counter", "value");
    let notable = |(name, value): &&(String, u64)| {
        name != "last_input_time"
            && (*value > 0 || ["ticks", "rejected", "gaps"].contains(&name.as_str()))
    };
    for (name, value) in status.counters.iter().filter(notable) {
        let _ = writeln!(text, "{name:<24}{value:>16}");
    }
    text + "\n" + latency_table(latencies).trim_end()
}

fn as_json(market: &Market, status: &Status, latencies: &Latencies) -> String {
    let percentiles = |histogram: &Histogram<u64>| {
        let values = PERCENTILES
            .map(|(label, at)| (format!("{label}_ns"), json!(histogram.value_at_percentile(at))));
        Value::from_iter(values.into_iter().chain([("samples".to_owned(), json!(histogram.len()))]))
    };
    let described = json!({
        "instance": market.instance().as_str(),
        "state": state_word(status.state),
        "pid": status.pid,
        "day": date(status),
        "generation": status.generation,
        "symbols": status.symbols,
        "rows": Map::from_iter(status.rows.iter().map(|(table, rings)| (table.clone(), json!(rings.iter().sum::<u64>())))),
        "counters": Value::from_iter(status.counters.iter().cloned()),
        "latency": Map::from_iter(latencies.iter().map(|(name, histogram)| (name.clone(), percentiles(histogram)))),
    });
    format!("{described:#}")
}
