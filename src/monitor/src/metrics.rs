//! A reading in Prometheus's text format.

use crate::{FeedState, Health, Reading};
use hdrhistogram::Histogram;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;
use std::fmt;
use std::sync::Arc;

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The pipeline's counters that are metrics as they stand: counter, metric, type, help.
const PLAIN: &[(&str, &str, MetricType, &str)] = &[
    ("inputs", "inputs", Counter, "Records of every kind, as the journal numbers them."),
    ("reordered", "reordered_ticks", Counter, "Ticks that had to wait for an earlier one."),
    ("held", "held_ticks", Gauge, "Ticks waiting for an earlier one now."),
    ("gaps", "gaps", Counter, "Holes in a channel's sequence that were given up on."),
    ("missing", "missing_ticks", Gauge, "Ticks that the gaps still lack."),
    ("refilled", "refilled_ticks", Counter, "Ticks that came after their gap was given up on."),
    (
        "out_of_order",
        "out_of_order_ticks",
        Counter,
        "Ticks applied after a later one of their stock.",
    ),
    ("book_anomalies", "book_anomalies", Counter, "Ticks that did not fit their book."),
    ("gateways_down", "gateways_down", Gauge, "SZSE gateways or JetStream feeds that are down."),
    ("gateway_connects", "gateway_connects", Counter, "Logons to SZSE gateways or JetStream."),
    ("gateway_disconnects", "gateway_disconnects", Counter, "Lost or failed gateway connections."),
    ("gateway_bad_frames", "gateway_bad_frames", Counter, "Damaged frames from gateways."),
    ("gateway_resends", "gateway_resends", Counter, "Requests to gateways for lost ticks."),
    ("jetstream_behind", "jetstream_behind_batches", Gauge, "Batches not yet read from JetStream."),
    (
        "jetstream_losses",
        "jetstream_losses",
        Counter,
        "Days that JetStream had dropped, in whole or part.",
    ),
];

/// Upper bounds, in nanoseconds.
const BUCKETS: [u64; 21] = [
    100,
    250,
    500,
    1_000,
    1_500,
    2_500,
    5_000,
    10_000,
    25_000,
    50_000,
    100_000,
    250_000,
    500_000,
    1_000_000,
    2_500_000,
    5_000_000,
    10_000_000,
    50_000_000,
    100_000_000,
    1_000_000_000,
    10_000_000_000,
];

#[derive(Debug)]
pub(crate) struct Scrape {
    /// `None` while the pipeline starts or recovers.
    pub observed: Option<Arc<(Reading, Health)>>,
    pub http_connections: usize,
}

impl Scrape {
    pub fn into_text(self) -> String {
        let (mut registry, mut text) = (Registry::with_prefix("tickweir"), String::new());
        registry.register_collector(Box::new(self));
        prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (mut out, observed) = (Out(encoder), self.observed.as_deref());
        let is_healthy = observed.is_some_and(|(_, health)| health.problems.is_empty());
        out.gauge("running", "0 while the pipeline starts or recovers.", observed.is_some())?;
        out.gauge("healthy", "Whether /healthz passes.", is_healthy)?;
        let Some((reading, health)) = observed else { return Ok(()) };
        out.health(health)?;
        out.input(reading)?;
        out.tables(reading)?;
        out.journal(reading)?;
        out.connections(reading, self.http_connections)?;
        out.latencies(reading)
    }
}

struct Out<'a>(DescriptorEncoder<'a>);

impl Out<'_> {
    fn health(&mut self, health: &Health) -> fmt::Result {
        self.gauge("market_open", "Whether a trading session is going on.", health.market_open)?;
        let help = "How long the slowest thread has been stuck.";
        self.gauge("stalled_seconds", help, health.stalled_seconds)?;
        let feeds = || health.feeds.iter().map(|feed| (feed.feed.label(), feed));
        let stale = feeds().map(|(label, feed)| (label, f64::from(feed.state == FeedState::Stale)));
        let help = "Whether a feed has been silent for too long in a session.";
        self.family("feed_stale", Gauge, help, "feed", stale)?;
        let silences = feeds().filter_map(|(label, feed)| Some((label, feed.silent_seconds?)));
        self.family("feed_silence_seconds", Gauge, "Since a feed's last row.", "feed", silences)
    }

    fn input(&mut self, reading: &Reading) -> fmt::Result {
        let counter = |name| reading.counter(name) as f64;
        let feeds = [("sse", "sse_ticks"), ("szse", "szse_ticks"), ("tables", "rows")];
        let applied = feeds.map(|(feed, name)| (feed, counter(name)));
        self.family("feed_rows", Counter, "Ticks and rows that were applied.", "feed", applied)?;
        let reasons = (reading.status.counters.iter())
            .filter_map(|(name, count)| Some((name.strip_prefix("rejected_")?, *count as f64)));
        self.family("rejected_rows", Counter, "Rows that were not applied.", "reason", reasons)?;
        for &(name, metric, kind, help) in PLAIN {
            self.single(metric, kind, help, counter(name))?;
        }
        let help = "How far a downstream is behind its origin's clock.";
        self.gauge("jetstream_lag_seconds", help, counter("jetstream_lag_ms") / 1e3)
    }

    fn tables(&mut self, reading: &Reading) -> fmt::Result {
        let status = &reading.status;
        self.gauge("symbols", "Symbols seen today.", status.symbols as f64)?;
        self.gauge("generation", "One more at each start and each day.", status.generation as f64)?;
        if let Some(count) = reading.incomplete_books {
            let help = "Stocks whose latest book is marked incomplete.";
            self.gauge("incomplete_books", help, count as f64)?;
        }
        let tables = || status.rows.iter().map(|(table, rings)| (table.as_str(), rings));
        let rows = tables().map(|(table, rings)| (table, rings.iter().sum::<u64>() as f64));
        self.family("table_rows", Counter, "Rows published.", "table", rows)?;
        let held = (tables().zip(&reading.ring_rows))
            .map(|((table, rings), each)| (table, (rings.len() * each) as f64));
        self.family("table_ring_rows", Gauge, "Rows that a table's rings hold.", "table", held)
    }

    fn journal(&mut self, reading: &Reading) -> fmt::Result {
        if !reading.has_journal() {
            return Ok(());
        }
        let counter = |name| reading.counter(name) as f64;
        let help = "Inputs in the journal's file.";
        self.single("journal_written_inputs", Counter, help, counter("journal_written"))?;
        let help = "Inputs that would survive a power cut.";
        self.single("journal_synced_inputs", Counter, help, counter("journal_synced"))?;
        let help = "The age of the oldest input that would not.";
        self.gauge("journal_sync_lag_seconds", help, counter("journal_lag_ms") / 1e3)
    }

    fn connections(&mut self, reading: &Reading, http: usize) -> fmt::Result {
        let kinds = [
            ("producer", reading.connected_producers().unwrap_or(0) as f64),
            ("gateway", reading.counter("gateways_up") as f64),
            ("kdb", reading.counter("kdb_clients") as f64),
            ("http", http as f64),
        ];
        self.family("connections", Gauge, "Connections that are open.", "kind", kinds)?;
        let push = reading.producers.iter().flatten();
        let mut rings: Vec<_> = push.map(|it| (format!("push-{}", it.ring), it.fill)).collect();
        rings
            .extend(reading.has_journal().then(|| ("input".to_owned(), reading.input_ring_fill())));
        let help = "The share of a ring that waits to be taken. At 1 the feed is held back.";
        let rings = rings.iter().map(|(ring, fill)| (ring.as_str(), *fill));
        self.family("ring_fill_ratio", Gauge, help, "ring", rings)
    }

    fn latencies(&mut self, reading: &Reading) -> fmt::Result {
        let help = "The time that sampled batches spent in a stage, or from push to flow.";
        let mut metric =
            self.0.encode_descriptor("latency_seconds", help, None, MetricType::Histogram)?;
        for (stage, histogram) in &reading.latencies {
            let sum = histogram.mean() * histogram.len() as f64 / 1e9;
            let labels = [("stage", stage.as_str())];
            (metric.encode_family(&labels)?).encode_histogram::<NoLabelSet>(
                sum,
                histogram.len(),
                &buckets(histogram),
                None,
            )?;
        }
        Ok(())
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Into<f64>) -> fmt::Result {
        self.single(name, Gauge, help, value.into())
    }

    fn single(&mut self, name: &str, kind: MetricType, help: &str, value: f64) -> fmt::Result {
        self.samples(name, kind, help, [(Vec::new(), value)])
    }

    fn family<'v>(
        &mut self,
        name: &str,
        kind: MetricType,
        help: &str,
        label: &'v str,
        values: impl IntoIterator<Item = (&'v str, f64)>,
    ) -> fmt::Result {
        let samples = values.into_iter().map(|(text, value)| (vec![(label, text)], value));
        self.samples(name, kind, help, samples)
    }

    fn samples<'v>(
        &mut self,
        name: &str,
        kind: MetricType,
        help: &str,
        samples: impl IntoIterator<Item = (Vec<(&'v str, &'v str)>, f64)>,
    ) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, kind)?;
        samples.into_iter().try_for_each(|(labels, value)| {
            let mut sample = metric.encode_family(&labels)?;
            match kind {
                Counter => sample.encode_counter::<NoLabelSet, _, u64>(&(value as u64), None),
                _ => sample.encode_gauge(&value),
            }
        })
    }
}

/// Each bound in seconds, with the samples above the bound before it.
fn buckets(histogram: &Histogram<u64>) -> [(f64, u64); BUCKETS.len()] {
    let mut below = 0;
    BUCKETS.map(|bound| {
        let up_to = histogram.count_between(0, bound);
        (bound as f64 / 1e9, up_to - std::mem::replace(&mut below, up_to))
    })
}
