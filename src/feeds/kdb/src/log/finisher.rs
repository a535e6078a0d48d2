//! Completing earlier days' logs: those of days that ended while the server was down or behind.

use super::{Journals, Log, Refill};
use crate::rows::{Day, Table};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use tickweir_schema::Zone;

const SLICE: Duration = Duration::from_millis(20);

/// Works on a thread of its own until it is dropped. The next one takes up from the bookmarks.
pub struct Finisher {
    /// It guards no data, so it is relaxed.
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Finisher {
    /// For every unfinished log beside `today`.
    pub fn start(today: &Log, tables: Vec<Table>, zone: Zone, journals: Journals) -> Self {
        let (paths, stop) = (today.unfinished_others(), Arc::new(AtomicBool::new(false)));
        let stopped = stop.clone();
        let work = move || {
            for path in paths {
                if let Err(problem) = finish(&path, &tables, &zone, &journals, &stopped) {
                    tracing::error!("kdb+ log {} lacks its last rows: {problem}", path.display());
                }
            }
        };
        Self { stop, thread: Some(thread::spawn(work)) }
    }
}

impl Drop for Finisher {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        // Its panic, if any, has been printed, and leaves the bookmarks true.
        self.thread.take().map(JoinHandle::join);
    }
}

fn finish(
    path: &Path,
    tables: &[Table],
    zone: &Zone,
    journals: &Journals,
    stop: &AtomicBool,
) -> Result<(), String> {
    let (mut log, date) = Log::reopen(path, tables)?;
    let day = Day::new(date, zone.clone()).ok_or("its date is out of range")?;
    let mut refill = Refill::open(journals, &log, tables)?;
    while !stop.load(Relaxed) && log.tables_behind() > 0 {
        if log.can_write() {
            refill.work(&mut log, &day, None, SLICE)?;
            log.mark(Default::default());
        } else {
            thread::sleep(SLICE);
        }
    }
    while !stop.load(Relaxed) && !log.can_write() {
        thread::sleep(SLICE);
    }
    log.sync();
    Ok(())
}
