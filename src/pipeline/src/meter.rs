//! Counters and latency histograms, kept by the threads and published by housekeeping.
//!
//! They order no other memory, so every access is relaxed.

use crate::config::StageName;
use crate::vitals::Pulses;
use hdrhistogram::Histogram;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use tickweir_journal::Progress;
use tickweir_schema::Reason;

macro_rules! counters {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Counter { $($(#[$doc])* $variant),+ }

        impl Counter {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
            pub const NAMES: &[&str] = &[$($name),+];
        }
    };
}

counters! {
    /// Records of any kind, as the journal counts them.
    Inputs "inputs",
    Ticks "ticks",
    SseTicks "sse_ticks",
    SzseTicks "szse_ticks",
    Rows "rows",
    Rejected "rejected",
    RejectedInvalid "rejected_invalid",
    RejectedOverflow "rejected_overflow",
    RejectedDuplicate "rejected_duplicate",
    RejectedLate "rejected_late",
    RejectedLimit "rejected_limit",
    RejectedUnknownTable "rejected_unknown_table",
    /// Ticks that had to wait for an earlier one.
    Reordered "reordered",
    /// Ticks waiting now.
    Held "held",
    Gaps "gaps",
    /// Ticks given up on and not yet refilled.
    Missing "missing",
    Refilled "refilled",
    /// Ticks applied after a later one of their stock.
    OutOfOrder "out_of_order",
    BookAnomalies "book_anomalies",
    /// Wall-clock nanoseconds, to the nearest timer.
    LastInputTime "last_input_time",
    /// Wall-clock nanoseconds, to the nearest heartbeat. A recovery counts as input.
    LastSseTime "last_sse_time",
    LastSzseTime "last_szse_time",
    LastRowTime "last_row_time",
    /// How long the slowest thread has been stuck.
    StalledMs "stalled_ms",
    InputRingUsed "input_ring_used",
    /// Zero if there is no journal.
    InputRingBytes "input_ring_bytes",
    JournalLagMs "journal_lag_ms",
    JournalWritten "journal_written",
    JournalSynced "journal_synced",
    KdbClients "kdb_clients",
    /// Gateways whose real-time port is not logged on now.
    GatewaysDown "gateways_down",
    GatewaysUp "gateways_up",
    GatewayConnects "gateway_connects",
    GatewayDisconnects "gateway_disconnects",
    GatewayBadFrames "gateway_bad_frames",
    GatewayResends "gateway_resends",
    /// The age of the origin's last timer that has been applied.
    JetStreamLagMs "jetstream_lag_ms",
    /// Batches in the stream that have yet to be read.
    JetStreamBehind "jetstream_behind",
    JetStreamLosses "jetstream_losses",
}

/// A stage's time, from being handed a batch to passing it on; or the whole way to `flow`.
#[derive(Clone, Copy)]
pub(crate) enum Latency {
    Stage(StageName),
    EndToEnd,
}

impl Latency {
    pub const NAMES: [&str; 6] =
        ["sequencer", "reconstruction", "per_order", "per_stock", "engines", "end_to_end"];
    const MAX_NANOS: u64 = 60_000_000_000;

    fn index(self) -> usize {
        match self {
            Self::Stage(stage) => stage as usize,
            Self::EndToEnd => StageName::ALL.len(),
        }
    }
}

/// One day's measurements.
pub(crate) struct Meter {
    counters: [AtomicU64; Counter::ALL.len()],
    histograms: [Mutex<Histogram<u64>>; Latency::NAMES.len()],
    pub journal: Arc<Progress>,
    pub pulses: Pulses,
}

impl Default for Meter {
    fn default() -> Self {
        let histogram = || Histogram::new_with_max(Latency::MAX_NANOS, 2).expect("valid bounds");
        Self {
            counters: std::array::from_fn(|_| AtomicU64::new(0)),
            histograms: std::array::from_fn(|_| Mutex::new(histogram())),
            journal: Arc::default(),
            pulses: Pulses::default(),
        }
    }
}

impl Meter {
    #[inline]
    pub fn set(&self, counter: Counter, value: u64) {
        self.counters[counter as usize].store(value, Relaxed);
    }

    /// An atomic add: keep it off the path of every tick.
    pub fn add(&self, counter: Counter, amount: u64) {
        self.counters[counter as usize].fetch_add(amount, Relaxed);
    }

    pub fn subtract(&self, counter: Counter, amount: u64) {
        self.counters[counter as usize].fetch_sub(amount, Relaxed);
    }

    pub fn count_rejected(&self, reason: Reason) {
        self.add(Counter::Rejected, 1);
        let counter = match reason {
            Reason::OVERFLOW => Counter::RejectedOverflow,
            Reason::DUPLICATE => Counter::RejectedDuplicate,
            Reason::LATE => Counter::RejectedLate,
            Reason::LIMIT => Counter::RejectedLimit,
            Reason::UNKNOWN_TABLE => Counter::RejectedUnknownTable,
            _ => Counter::RejectedInvalid,
        };
        self.add(counter, 1);
    }

    pub fn get(&self, counter: Counter) -> u64 {
        match counter {
            Counter::Ticks => self.get(Counter::SseTicks) + self.get(Counter::SzseTicks),
            Counter::JournalWritten => self.journal.written.load(Relaxed),
            Counter::JournalSynced => self.journal.synced.load(Relaxed),
            _ => self.counters[counter as usize].load(Relaxed),
        }
    }

    /// Drops the sample rather than wait for a thread that is copying the histogram.
    pub fn record(&self, latency: Latency, nanos: u64) {
        if let Ok(mut histogram) = self.histograms[latency.index()].try_lock() {
            histogram.saturating_record(nanos);
        }
    }

    /// Copies, in the order of [`Latency::NAMES`].
    pub fn histograms(&self) -> impl Iterator<Item = Histogram<u64>> {
        self.histograms.iter().map(|histogram| histogram.lock().expect("never poisoned").clone())
    }
}

/// What a run did, over all its days.
#[derive(Clone, Debug)]
pub struct Summary {
    pub days: u32,
    counts: [u64; Counter::ALL.len()],
}

impl Default for Summary {
    fn default() -> Self {
        Self { days: 0, counts: [0; _] }
    }
}

impl Summary {
    pub(crate) fn add_day(&mut self, meter: &Meter) {
        self.days += 1;
        for (total, &counter) in self.counts.iter_mut().zip(Counter::ALL) {
            *total = total.wrapping_add(meter.get(counter));
        }
    }

    /// A counter by the name that `tickweir status` shows.
    pub fn count(&self, name: &str) -> Option<u64> {
        Counter::NAMES.iter().position(|&known| known == name).map(|index| self.counts[index])
    }
}

/// Ticks and rows, then whatever was amiss.
impl std::fmt::Display for Summary {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        use Counter::*;
        write!(f, "{} ticks", self.counts[Ticks as usize])?;
        let notable = [
            (Rows, "rows of your tables"),
            (RejectedInvalid, "rejected as invalid"),
            (RejectedOverflow, "rejected for overflow"),
            (RejectedDuplicate, "rejected as duplicates"),
            (RejectedLate, "rejected as late"),
            (RejectedLimit, "rejected at a limit"),
            (RejectedUnknownTable, "rejected for an unknown table"),
            (Missing, "ticks missing"),
            (OutOfOrder, "ticks out of order"),
            (BookAnomalies, "ticks that did not fit their book"),
        ];
        let counts =
            notable.into_iter().map(|(counter, words)| (self.counts[counter as usize], words));
        counts
            .filter(|&(count, _)| count > 0)
            .try_for_each(|(count, words)| write!(f, ", {count} {words}"))
    }
}
