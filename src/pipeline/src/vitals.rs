//! Counters that need a clock: housekeeping watches the others, and times how long they stand still.
//!
//! Nothing here orders other memory, so every access is relaxed.

use crate::meter::{Counter, Meter};
use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tickweir_schema::Timestamp;

/// Each count of a feed's rows, and where the time of its last change goes.
const FEEDS: [(Counter, Counter); 3] = [
    (Counter::SseTicks, Counter::LastSseTime),
    (Counter::SzseTicks, Counter::LastSzseTime),
    (Counter::Rows, Counter::LastRowTime),
];

/// Shows that a thread is going round its loop. It has cache lines to itself.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Pulse(AtomicU64);

impl Pulse {
    /// Only one thread may do so.
    #[inline]
    pub fn beat(&self) {
        self.0.store(self.0.load(Relaxed) + 1, Relaxed);
    }
}

struct Watched {
    pulse: Arc<Pulse>,
    beats: u64,
    changed: Instant,
}

#[derive(Default)]
pub(crate) struct Pulses(Mutex<Vec<Watched>>);

impl Pulses {
    /// The pulse is watched until it is dropped.
    pub fn add(&self) -> Arc<Pulse> {
        let pulse = Arc::<Pulse>::default();
        let watched = Watched { pulse: pulse.clone(), beats: 0, changed: Instant::now() };
        self.0.lock().expect("never poisoned").push(watched);
        pulse
    }

    fn longest_pause(&self, now: Instant) -> Duration {
        let mut all = self.0.lock().expect("never poisoned");
        all.retain(|watched| Arc::strong_count(&watched.pulse) > 1);
        let pause = |watched: &mut Watched| {
            let beats = watched.pulse.0.load(Relaxed);
            if beats != watched.beats {
                (watched.beats, watched.changed) = (beats, now);
            }
            now.saturating_duration_since(watched.changed)
        };
        all.iter_mut().map(pause).max().unwrap_or_default()
    }
}

#[derive(Default)]
pub(crate) struct Vitals {
    feed_counts: [u64; FEEDS.len()],
    /// Counts of inputs that are not all synced, and when each was first seen.
    unsynced: VecDeque<(u64, Instant)>,
}

impl Vitals {
    pub fn measure(&mut self, meter: &Meter) {
        let now = Instant::now();
        meter.set(Counter::StalledMs, meter.pulses.longest_pause(now).as_millis() as u64);
        for ((count, time), known) in FEEDS.into_iter().zip(&mut self.feed_counts) {
            let count = meter.get(count);
            if std::mem::replace(known, count) != count {
                meter.set(time, Timestamp::now().0 as u64);
            }
        }
        if let Some((used, capacity)) = meter.journal.ring_bytes() {
            meter.set(Counter::InputRingUsed, used);
            meter.set(Counter::InputRingBytes, capacity);
            let (inputs, synced) = (meter.get(Counter::Inputs), meter.get(Counter::JournalSynced));
            meter.set(Counter::JournalLagMs, self.sync_lag(inputs, synced, now).as_millis() as u64);
        }
    }

    /// The age of the oldest input that a power cut would lose.
    fn sync_lag(&mut self, inputs: u64, synced: u64, now: Instant) -> Duration {
        if self.unsynced.back().is_none_or(|&(last, _)| last < inputs) {
            self.unsynced.push_back((inputs, now));
        }
        while self.unsynced.pop_front_if(|(count, _)| *count <= synced).is_some() {}
        self.unsynced.front().map_or(Duration::ZERO, |&(_, seen)| now - seen)
    }
}
