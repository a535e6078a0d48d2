//! The slow work that the hot threads are spared: faulting pages in, the heartbeat, and statistics.

use crate::meter::{Counter, Meter};
use crate::vitals::Vitals;
use hdrhistogram::serialization::{Serializer, V2Serializer};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use tickweir_client::writer::Publisher;
use tickweir_market::PagePool;

const REPLENISH_EVERY: Duration = Duration::from_millis(2);
const PUBLISH_EVERY: Duration = Duration::from_millis(100);

/// Runs until dropped, and publishes once more then.
pub(crate) struct Housekeeping {
    running: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
    /// It guards no data, so it is relaxed.
    deleted: Arc<AtomicBool>,
}

impl Housekeeping {
    pub fn start(pool: PagePool, meter: Arc<Meter>, publisher: Option<Arc<Publisher>>) -> Self {
        let (stop, stopped) = mpsc::channel();
        let deleted = Arc::new(AtomicBool::new(false));
        let found_deleted = deleted.clone();
        pool.replenish();
        let work = move || {
            let (mut published_at, mut running) = (Instant::now(), true);
            let mut vitals = Vitals::default();
            while running {
                running = stopped.recv_timeout(REPLENISH_EVERY) == Err(RecvTimeoutError::Timeout);
                pool.replenish();
                if let Some(publisher) = &publisher
                    && (!running || published_at.elapsed() >= PUBLISH_EVERY)
                {
                    vitals.measure(&meter);
                    publish(&meter, publisher);
                    found_deleted.store(publisher.is_deleted(), Relaxed);
                    published_at = Instant::now();
                }
            }
        };
        let thread = thread::Builder::new().name("housekeeping".to_owned()).spawn(work);
        Self { running: Some((stop, thread.expect("a thread for housekeeping"))), deleted }
    }

    /// Whether somebody has deleted one of the instance's segments.
    pub fn found_segment_deleted(&self) -> bool {
        self.deleted.load(Relaxed)
    }
}

impl Drop for Housekeeping {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // Its panic, if any, has been printed, and costs only statistics.
            let _ = thread.join();
        }
    }
}

pub(crate) fn publish(meter: &Meter, publisher: &Publisher) {
    publisher.beat();
    publisher.set_counters(Counter::ALL.iter().map(|&counter| meter.get(counter)));
    for (index, histogram) in meter.histograms().enumerate() {
        let mut encoded = Vec::new();
        if V2Serializer::new().serialize(&histogram, &mut encoded).is_ok() {
            publisher.set_histogram(index, &encoded);
        }
    }
}
