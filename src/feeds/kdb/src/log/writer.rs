//! The day's log: a copy of what was published, for subscribers that recover from it.
//!
//! The journal is the record, so this log is not synced as it goes. A bookmark beside it says which
//! rows its first bytes hold. A restart cuts the log there, and reads on from the recovered rings.

use super::HEADER;
use crate::Error;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const BOOKMARK_VERSION: u32 = 1;
const WRITE_BYTES: usize = 256 * 1024;

/// By table: the number of the next row in each of its rings.
pub type Positions = BTreeMap<String, Vec<u64>>;

#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    version: u32,
    /// The pipeline's, within which row numbers keep their meaning.
    lineage: u64,
    /// A digest of the tables and their q types.
    tables: u32,
    /// The host's boot, which unsynced bytes do not outlive. `None` once they are synced.
    boot: Option<String>,
    bytes: u64,
    messages: u64,
    missed_rows: u64,
    positions: Positions,
}

pub struct Log {
    path: PathBuf,
    file: File,
    bookmark_file: File,
    bookmark: Bookmark,
    unwritten: Vec<u8>,
    /// The write that failed, after which nothing more is logged.
    failure: Option<String>,
}

impl Log {
    /// Carries on the day's log if its bookmark still holds. If not, sets it aside for a new one.
    pub fn open(directory: &Path, date: Date, lineage: u64, tables: u32) -> Result<Self, Error> {
        // The stock RDB takes the last ten characters of the path for the date.
        let path = directory.join(date.strftime("sym%Y.%m.%d").to_string());
        let bookmark_path = path.with_added_extension("bookmark");
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let size = path.metadata().map(|file| file.len()).ok();
        let holds = |old: &Bookmark| {
            (old.version, old.lineage, old.tables) == (BOOKMARK_VERSION, lineage, tables)
                && old.boot.as_ref().is_none_or(|old| *old == boot)
                && size >= Some(old.bytes)
        };
        let old = fs::read(&bookmark_path).ok().and_then(|text| serde_json::from_slice(&text).ok());
        let old = old.filter(holds);
        if old.is_none() && size.is_some() {
            set_aside(&path)?;
        }
        let open = |path: &Path| {
            let mut options = File::options();
            options.write(true).create(true).mode(0o640).open(path).map_err(Error::io(path))
        };
        let (file, bookmark_file) = (open(&path)?, open(&bookmark_path)?);
        let bytes = HEADER.len() as u64;
        let new =
            || Bookmark { version: BOOKMARK_VERSION, lineage, tables, bytes, ..<_>::default() };
        let bookmark = Bookmark { boot: Some(boot), ..old.unwrap_or_else(new) };
        let mut log =
            Self { path, file, bookmark_file, bookmark, unwritten: vec![], failure: None };
        (log.file.set_len(log.bookmark.bytes))
            .and_then(|()| log.file.write_all_at(&HEADER, 0))
            .and_then(|()| log.write_bookmark())
            .map_err(Error::io(&log.path))?;
        Ok(log)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the log has got to in a table, if it has been there before.
    pub fn position(&self, table: &str) -> Option<&Vec<u64>> {
        self.bookmark.positions.get(table)
    }

    #[inline]
    pub fn append(&mut self, head: &[u8], columns: &[u8]) {
        self.unwritten.extend_from_slice(head);
        self.unwritten.extend_from_slice(columns);
        self.bookmark.messages += 1;
        if self.unwritten.len() >= WRITE_BYTES {
            self.attempt(Self::write);
        }
    }

    pub fn note_missed(&mut self, rows: u64) {
        self.bookmark.missed_rows += rows;
    }

    /// How many messages a subscriber should replay, all of which are now in the file. A log with
    /// a hole is refused, or the subscriber would take part of the day for all of it.
    pub fn messages(&mut self) -> Result<u64, String> {
        self.attempt(Self::write);
        match (&self.failure, self.bookmark.missed_rows) {
            (Some(failure), _) => Err(format!("today's log could not be written: {failure}")),
            (None, 0) => Ok(self.bookmark.messages),
            (None, missed) => Err(format!("today's log lacks {missed} rows; subscribe without it")),
        }
    }

    /// Records that the log holds exactly the rows before `positions`.
    pub fn mark(&mut self, positions: Positions) {
        self.bookmark.positions = positions;
        self.attempt(|log| log.write().and_then(|()| log.write_bookmark()));
    }

    /// Makes the log outlast the host's next boot. Call it after [`Log::mark`].
    pub fn sync(mut self) {
        self.bookmark.boot = None;
        self.attempt(|log| {
            log.file.sync_data()?;
            log.write_bookmark()?;
            log.bookmark_file.sync_data()
        });
    }

    /// A full disk must not stop the subscribers that are already live.
    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> io::Result<()>) {
        if self.failure.is_none()
            && let Err(error) = work(self)
        {
            tracing::error!("kdb+ log {} is given up: {error}", self.path.display());
            self.failure = Some(error.to_string());
        }
        self.unwritten.clear();
    }

    fn write(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.unwritten, self.bookmark.bytes)?;
        self.bookmark.bytes += self.unwritten.len() as u64;
        Ok(())
    }

    fn write_bookmark(&mut self) -> io::Result<()> {
        let mut text = serde_json::to_vec(&self.bookmark)?;
        // Spaces cover a longer predecessor, so that one write replaces it.
        text.resize(text.len().max(self.bookmark_file.metadata()?.len() as usize), b' ');
        self.bookmark_file.write_all_at(&text, 0)
    }
}

fn set_aside(path: &Path) -> Result<(), Error> {
    let mut names = (1_u64..).map(|number| path.with_added_extension(format!("old{number}")));
    let aside = names.find(|name| !name.exists()).expect("the names are endless");
    tracing::warn!("kdb+ log does not match the pipeline's day; it is now {}", aside.display());
    fs::rename(path, aside).map_err(Error::io(path))
}
