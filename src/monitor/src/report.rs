//! A reading as text for people, and as JSON for scripts and the dashboard.

use crate::{Health, Reading};
use hdrhistogram::Histogram;
use serde_json::{Map, Value, json};
use std::fmt::Write as _;
use tickweir_client::WriterState;

const PERCENTILES: [(&str, f64); 5] =
    [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("p99.9", 99.9), ("max", 100.0)];

pub(crate) fn state_word(state: WriterState) -> &'static str {
    match state {
        WriterState::Running => "running",
        WriterState::Stopped => "stopped",
        WriterState::DayEnded => "ended",
        WriterState::Dead => "dead",
    }
}

impl Reading {
    fn date(&self) -> String {
        let day = self.status.day;
        format!("{}-{:02}-{:02}", day / 10_000, day / 100 % 100, day % 100)
    }

    fn sampled_latencies(&self) -> impl Iterator<Item = &(String, Histogram<u64>)> {
        self.latencies.iter().filter(|(_, histogram)| !histogram.is_empty())
    }

    pub fn latency_table(&self) -> String {
        let mut text = format!("{:<16}{:>10}", "latency, µs", "samples");
        text.extend(PERCENTILES.map(|(label, _)| format!("{label:>10}")));
        for (name, histogram) in self.sampled_latencies() {
            let _ = write!(text, "\n{name:<16}{:>10}", histogram.len());
            let micros = |percentile| histogram.value_at_percentile(percentile) as f64 / 1e3;
            text.extend(PERCENTILES.map(|(_, percentile)| format!("{:>10.2}", micros(percentile))));
        }
        text
    }

    pub fn to_text(&self, health: &Health) -> String {
        let Self { instance, status, .. } = self;
        let mut text = format!(
            "instance `{instance}`: {}, pid {}, day {}, generation {}, {} symbols\n",
            state_word(status.state),
            status.pid,
            self.date(),
            status.generation,
            status.symbols,
        );
        let verdict =
            if health.problems.is_empty() { "ok".to_owned() } else { health.problems.join("; ") };
        let _ = writeln!(text, "health: {verdict}");
        let _ = writeln!(text, "\n{:<24}{:>16}{:>16}", "table", "rows", "ring holds");
        for ((table, rings), holds) in status.rows.iter().zip(&self.ring_rows) {
            let _ = writeln!(text, "{table:<24}{:>16}{holds:>16}", rings.iter().sum::<u64>());
        }
        let _ = writeln!(text, "\n{:<24}{:>16}", "counter", "value");
        let counted = [
            ("incomplete_books", self.incomplete_books.unwrap_or(0) as u64),
            ("producers", self.connected_producers().unwrap_or(0) as u64),
        ];
        let counters = status.counters.iter().map(|(name, value)| (name.as_str(), *value));
        for (name, value) in counters.chain(counted) {
            let is_notable = value > 0 || ["ticks", "rejected", "gaps"].contains(&name);
            if is_notable && !name.ends_with("_time") {
                let _ = writeln!(text, "{name:<24}{value:>16}");
            }
        }
        text + "\n" + &self.latency_table()
    }

    pub fn to_json(&self, health: &Health) -> Value {
        let latency = |(name, histogram): &(String, Histogram<u64>)| {
            let values = PERCENTILES
                .map(|(label, at)| (format!("{label}_ns"), histogram.value_at_percentile(at)));
            let samples = ("samples".to_owned(), histogram.len());
            (name.clone(), Value::from_iter(values.into_iter().chain([samples])))
        };
        let Self { instance, status, .. } = self;
        let rows = status.rows.iter().map(|(table, rings)| (table, rings.iter().sum::<u64>()));
        let push_fill = self.producers.iter().flatten().map(|ring| ring.fill).fold(0.0, f64::max);
        json!({
            "instance": instance.as_str(),
            "time": self.taken.0,
            "state": state_word(status.state),
            "pid": status.pid,
            "day": self.date(),
            "generation": status.generation,
            "symbols": status.symbols,
            "health": health,
            "rows": Value::from_iter(rows),
            "counters": Value::from_iter(status.counters.iter().cloned()),
            "latency": Map::from_iter(self.sampled_latencies().map(latency)),
            "incomplete_books": self.incomplete_books,
            "producers": self.connected_producers(),
            "ring_fill": { "input": self.input_ring_fill(), "push": push_fill },
        })
    }
}
