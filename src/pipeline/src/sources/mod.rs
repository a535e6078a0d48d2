//! Where records come from: producers and gateways, files, and journals.

mod downstream;
mod files;
mod follower;
mod gateways;
mod journals;
mod kdb_logs;
mod kdb_refill;
mod live;
mod overlap;
mod playback;
mod pushed;
mod rerun;
mod resume;
mod tables;
mod trading_day;

pub use follower::{Followed, Follower};
pub use kdb_refill::kdb_journals;
pub(crate) use live::{Until, reserved_bytes as live_reserved_bytes, run as run_live};
pub use rerun::{Rerun, RowInput, Tables};
pub use resume::{day_to_resume, end_unfinished_day};
pub use tables::time_column;

use crate::error::{Result, refuse};
use crate::{Output, Pipeline, Speed, Summary};
use jiff::civil::Date;
use playback::{Playback, SymbolMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use tickweir_schema::{Symbols, Tick};

/// How another thread watches and stops a run. Nothing here guards other data, so all is relaxed.
#[derive(Clone, Debug, Default)]
pub struct Control {
    /// Once set, the pipeline drains and returns.
    pub stop: Arc<AtomicBool>,
    /// Set when readers and producers can first attach.
    pub ready: Arc<AtomicBool>,
    /// Of a replay's input on disk.
    pub bytes_done: Arc<AtomicU64>,
    pub bytes_total: Arc<AtomicU64>,
    /// Kept by the kdb+ server, and published among a live run's counters.
    pub kdb_clients: Arc<AtomicU64>,
}

impl Control {
    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.stop.load(Relaxed)
    }
}

/// What to replay.
#[derive(Clone, Debug, Default)]
pub struct Replay {
    /// Market files and folders of them, or else data directories and their days.
    pub inputs: Vec<PathBuf>,
    /// Files of the user's tables, by table name.
    pub tables: Vec<(String, PathBuf)>,
    /// For files, the date of rows that have none. For journals, the one day to replay.
    pub date: Option<Date>,
    /// `None` is as fast as possible.
    pub speed: Option<Speed>,
    /// Where to journal files.
    pub data_dir: Option<PathBuf>,
}

pub(crate) fn replay(
    pipeline: &Pipeline,
    replay: &Replay,
    output: Option<&Output>,
    control: &Control,
) -> Result<Summary> {
    let (mut days, mut others) = (Vec::new(), Vec::new());
    for input in &replay.inputs {
        match tickweir_journal::days(input)? {
            found if !found.is_empty() => days.extend(found),
            _ if input.join("journal").is_dir() => {
                refuse!("{} has no journals yet", input.display())
            }
            _ => others.push(input.clone()),
        }
    }
    let mut playback = Playback::new(pipeline, replay.speed, output, control)?;
    if days.is_empty() && kdb_logs::are_among(&others) {
        kdb_logs::replay(&mut playback, replay)?;
    } else if days.is_empty() {
        files::replay(&mut playback, replay)?;
    } else if others.is_empty() && replay.tables.is_empty() && replay.data_dir.is_none() {
        journals::replay(&mut playback, days, replay.date)?;
    } else {
        refuse!("a journal is replayed alone: without files, --input or --data-dir");
    }
    Ok(playback.summary)
}

pub(crate) fn replay_ticks(
    pipeline: &Pipeline,
    date: Date,
    ticks: &[Tick],
    symbols: &Symbols,
    output: Option<&Output>,
    control: &Control,
) -> Result<Summary> {
    let mut playback = Playback::new(pipeline, None, output, control)?;
    let mut day = playback.start_day(date, pipeline.blueprint.clone(), None, Arc::default())?;
    tables::open_day(&mut day, &pipeline.config, 0)?;
    let mut map = SymbolMap::default();
    for part in ticks.chunks(1 << 16).take_while(|_| !control.is_stopping()) {
        playback.submit_ticks(&mut day, part, symbols, &mut map)?;
    }
    day.end()?;
    playback.close_day(day)?;
    Ok(playback.summary)
}
