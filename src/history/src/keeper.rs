//! The server's own work: following the newest journal, and sealing the others.

use crate::error::{At, HistoryError, Result};
use crate::journal::{Journal, Recording, Replay};
use crate::seal::seal_date;
use crate::sealed::{self, Extent};
use crate::settings::Settings;
use crate::setup::Setup;
use crate::survey;
use crate::write_down::{Files, Shown};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant};
use tickweir_client::today::Folder;
use tickweir_pipeline::Followed;

/// How often the followed journal is looked at, and so about how long a new row stays unseen.
const FOLLOW_EVERY: Duration = Duration::from_millis(2);
const LIST_EVERY: Duration = Duration::from_millis(50);
/// The wait after a failure, such as a full disk.
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// How long a date's second journal goes without rows before it is sealed though it is open.
const LULL: Duration = Duration::from_secs(5);
/// How long an ended day's rows stay for readers that are still resuming.
const LINGER: Duration = Duration::from_secs(600);

/// Keeps a data directory's history up to date. It may be killed at any moment.
pub struct Keeper {
    data_dir: PathBuf,
    settings: Option<Settings>,
    _lock: File,
}

/// A thread that writes one journal down.
struct Following {
    id: u64,
    /// Asks it to stop once it has caught up.
    superseded: Arc<AtomicBool>,
    /// `None` once it has been joined.
    thread: Option<JoinHandle<Result<Option<Shown>>>>,
    /// Its files, if it saw the day end.
    shown: Option<Shown>,
    ended: Instant,
}

impl Following {
    /// Whether there is still reason to remember it.
    fn check(&mut self) -> bool {
        if let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) {
            self.ended = Instant::now();
            match thread.join() {
                Ok(Ok(shown)) => self.shown = shown,
                Ok(Err(error)) => {
                    tracing::error!("cannot write today down, and will try again: {error}")
                }
                Err(_) => tracing::error!("following the journal failed, and will start again"),
            }
        }
        let limit = if self.shown.is_some() { LINGER } else { RETRY_AFTER };
        self.thread.is_some() || self.ended.elapsed() < limit
    }
}

impl Keeper {
    /// Without `settings`, each journal's own configuration says which tables are kept.
    pub fn claim(data_dir: &Path, settings: Option<Settings>) -> Result<Self> {
        let root = Folder::root(data_dir);
        for folder in [&root, &sealed::root(data_dir)] {
            fs::create_dir_all(folder).at(folder)?;
        }
        let lock = File::open(&root).at(&root)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(HistoryError::AlreadyServed(data_dir.to_owned()));
            }
            locked => locked.at(&root)?,
        }
        let is_ours = |name: &String| name.len() == 16 && u64::from_str_radix(name, 16).is_ok();
        for stale in sealed::list(&root)?.into_iter().filter(is_ours).map(|name| root.join(name)) {
            fs::remove_dir_all(&stale).at(&stale)?;
        }
        Ok(Self { data_dir: data_dir.to_owned(), settings, _lock: lock })
    }

    /// Starts threads that run as long as the process. On return, the newest journal is being
    /// followed.
    pub fn start(self) -> Result<()> {
        let (keeper, mut following) = (Arc::new(self), Vec::new());
        keeper.follow_newest(&mut following)?;
        let sealer = keeper.clone();
        thread::spawn(move || {
            repeat("follow the journal", LIST_EVERY, || keeper.follow_newest(&mut following))
        });
        let mut lull = Lull { looked: Instant::now(), seen: (0, 0), is_old: false };
        let mut refused = Vec::new();
        thread::spawn(move || {
            repeat("seal", 4 * LIST_EVERY, || sealer.seal_finished(&mut lull, &mut refused))
        });
        Ok(())
    }

    fn follow_newest(&self, following: &mut Vec<Following>) -> Result<()> {
        following.retain_mut(Following::check);
        let journals = Journal::list(&self.data_dir)?;
        let Some(journal) = Journal::newest(&journals).cloned() else { return Ok(()) };
        let id = journal.extent.id;
        if following.iter().any(|known| known.id == id)
            || (journal.is_sealed && journal.day.is_ended()?)
        {
            return Ok(());
        }
        // ORDER: the flag publishes nothing but itself.
        following.iter().for_each(|older| older.superseded.store(true, Relaxed));
        let catalog = Setup::of(&journal)?.kept(self.settings.as_ref(), &[])?;
        let memory = self.settings.clone().unwrap_or_default().buffer.as_u64();
        let files = Files::shown(Folder::new(&self.data_dir, id), &catalog)?;
        tracing::info!("following {}", journal.day);
        let superseded = Arc::new(AtomicBool::new(false));
        let stop = superseded.clone();
        let thread = thread::spawn(move || {
            let recording = Recording::start(&catalog, files, memory);
            follow(Replay::start(&journal, recording)?, &journal, &stop)
        });
        following.push(Following {
            id,
            superseded,
            thread: Some(thread),
            shown: None,
            ended: Instant::now(),
        });
        Ok(())
    }

    /// Seals the journals that have ended, and those that a later one has left behind.
    /// One that is `refused` would only be refused again, after as long a wait.
    fn seal_finished(&self, lull: &mut Lull, refused: &mut Vec<Extent>) -> Result<()> {
        let journals = Journal::list(&self.data_dir)?;
        let (newest, mut outcome) =
            (Journal::newest(&journals).map(|journal| journal.extent.id), Ok(()));
        for journal in journals.iter().filter(|journal| !journal.is_sealed) {
            let Journal { day, extent, .. } = journal;
            if refused.contains(extent) {
                continue;
            }
            if Some(extent.id) != newest || day.is_ended()? || lull.has_begun(journal)? {
                let wanted = |other: &Journal| other.extent.id == extent.id && !other.is_sealed;
                let report = |sealed| tracing::info!("{sealed}");
                let settings = self.settings.as_ref();
                match seal_date(&self.data_dir, day.date, settings, wanted, report) {
                    Err(error @ HistoryError::Unmergeable { .. }) => {
                        tracing::error!("{error}");
                        refused.push(*extent);
                    }
                    sealed => outcome = outcome.and(sealed),
                }
            }
        }
        outcome
    }
}

/// Watches the journal that takes the ticks that come after their day has ended. It stays open for
/// hours, and until it is sealed each query of that day has to merge it.
struct Lull {
    looked: Instant,
    /// The journal's id, and where its rows ended.
    seen: (u64, u64),
    is_old: bool,
}

impl Lull {
    /// True once for each time that rows stop coming.
    fn has_begun(&mut self, journal: &Journal) -> Result<bool> {
        if journal.day.part == 1 || self.looked.elapsed() < LULL {
            return Ok(false);
        }
        let now = (journal.extent.id, survey::rows_end(journal)?);
        let is_quiet = std::mem::replace(&mut self.seen, now) == now;
        self.looked = Instant::now();
        Ok(!std::mem::replace(&mut self.is_old, is_quiet) && is_quiet)
    }
}

fn repeat(what: &str, period: Duration, mut work: impl FnMut() -> Result<()>) {
    loop {
        let failure =
            work().map_err(|error| tracing::error!("cannot {what}, and will try again: {error}"));
        sleep(if failure.is_ok() { period } else { RETRY_AFTER });
    }
}

/// Gives the files if the day ended. Otherwise they go, since the journal might outgrow them.
fn follow(mut replay: Replay, journal: &Journal, superseded: &AtomicBool) -> Result<Option<Shown>> {
    let (path, mut shown) = (journal.day.file(), 0);
    let Ok(file) = File::open(&path) else { return Ok(None) };
    loop {
        // ORDER: the flag publishes nothing but itself.
        let is_last_look = superseded.load(Relaxed);
        // Taken first: whatever the journal holds now will have been read by the time it runs dry.
        let length = file.metadata().at(&path)?.len();
        let mut followed = Followed::Batch;
        while followed == Followed::Batch {
            followed = replay.step()?;
        }
        if followed == Followed::Ended {
            replay.recording.rows().show(u64::MAX);
            return Ok(replay.recording.rows().finish()?.shown);
        } else if is_last_look {
            return replay.recording.rows().finish().map(|_| None);
        } else if std::mem::replace(&mut shown, length) != length {
            replay.recording.rows().show(length);
        }
        sleep(FOLLOW_EVERY);
    }
}
