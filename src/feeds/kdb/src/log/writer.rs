//! The day's log: a copy of what was published, for subscribers that recover from it.
//!
//! The journal is the record, so this log is not synced as it goes. A restart cuts it at its
//! bookmark, and reads on from the recovered rings. It never has a hole: in a table whose next rows
//! it cannot take, it stays behind until a [`super::Refill`] has brought them from the journal.

use super::HEADER;
use super::bookmark::{self, Bookmark, Positions};
use crate::Error;
use crate::rows::Table;
use jiff::civil::Date;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const WRITE_BYTES: usize = 256 * 1024;
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Log {
    path: PathBuf,
    file: File,
    bookmark_file: File,
    bookmark: Bookmark,
    unwritten: Vec<u8>,
    /// The tables whose live rows it is not taking, and where it has got to in them.
    behind: Positions,
    /// Why it cannot go on for now, and since when.
    failure: Option<(String, Instant)>,
}

impl Log {
    /// Carries on the day's log if its bookmark still holds. If not, sets it aside for a new one.
    pub fn open(
        directory: &Path,
        date: Date,
        journal: u64,
        lineage: u64,
        tables: &[Table],
    ) -> Result<Self, Error> {
        // The stock RDB takes the last ten characters of the path for the date.
        let name = date.strftime("sym%Y.%m.%d").to_string();
        let path = directory.join(&name);
        if Bookmark::read(&path).is_some_and(|old| ![0, journal].contains(&old.journal)) {
            make_way(&path, |part| directory.join(format!("part{part:03}.{name}")))?;
        }
        let new = Bookmark::new(tables);
        let old = Bookmark::read(&path).filter(|old| old.lineage == lineage);
        let mut bookmark = Self::continued(&path, old, new)?;
        (bookmark.date, bookmark.journal, bookmark.lineage) = (Some(date), journal, lineage);
        Self::at(path, bookmark)
    }

    /// An earlier day's log, behind in every table, and its date.
    pub fn reopen(path: &Path, tables: &[Table]) -> Result<(Self, Date), String> {
        let old = Bookmark::read(path).ok_or("its bookmark is unreadable")?;
        let (date, journal) = (old.date.ok_or("its bookmark has no date")?, old.journal);
        let open = || {
            let mut bookmark = Self::continued(path, Some(old), Bookmark::new(tables))?;
            (bookmark.date, bookmark.journal) = (Some(date), journal);
            Self::at(path.to_owned(), bookmark)
        };
        let mut log = open().map_err(|error| error.to_string())?;
        for table in tables {
            log.fall_behind(table.name(), log.position(table.name()).cloned().unwrap_or_default());
        }
        Ok((log, date))
    }

    fn continued(path: &Path, old: Option<Bookmark>, new: Bookmark) -> Result<Bookmark, Error> {
        match old.filter(|old| old.holds(path, &new)) {
            Some(old) => Ok(old),
            None if path.exists() => set_aside(path).map(|()| new),
            None => Ok(new),
        }
    }

    fn at(path: PathBuf, mut bookmark: Bookmark) -> Result<Self, Error> {
        let open = |path: &Path| {
            let mut options = File::options();
            options.write(true).create(true).mode(0o640).open(path).map_err(Error::io(path))
        };
        let (file, bookmark_file) = (open(&path)?, open(&Bookmark::path(&path))?);
        bookmark.boot = Some(bookmark::boot());
        let (unwritten, behind, failure) = Default::default();
        let mut log = Self { path, file, bookmark_file, bookmark, unwritten, behind, failure };
        (log.file.set_len(log.bookmark.bytes))
            .and_then(|()| log.file.write_all_at(&HEADER, 0))
            .and_then(|()| log.write_bookmark())
            .map_err(Error::io(&log.path))?;
        Ok(log)
    }

    /// The other logs in its folder that may lack rows.
    pub fn unfinished_others(&self) -> Vec<PathBuf> {
        let entries = self.path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
        let bookmarks = entries.map(|entry| entry.path());
        let logs = bookmarks
            .filter(|path| path.extension().is_some_and(|end| end == bookmark::EXTENSION))
            .map(|path| path.with_extension(""));
        let is_unfinished = |old: Bookmark| old.journal != 0 && !old.ended;
        logs.filter(|log| *log != self.path && log.exists())
            .filter(|log| Bookmark::read(log).is_some_and(is_unfinished))
            .collect()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn journal(&self) -> u64 {
        self.bookmark.journal
    }

    /// Where the bookmark is in a table, if it has been there before.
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

    /// Takes no more live rows of `table`, of which it has those before `position`.
    pub fn fall_behind(&mut self, table: &str, position: Vec<u64>) {
        self.behind.entry(table.to_owned()).or_insert(position);
    }

    #[inline]
    pub fn is_behind_in(&self, table: &str) -> bool {
        self.behind.contains_key(table)
    }

    #[inline]
    pub fn tables_behind(&self) -> usize {
        self.behind.len()
    }

    /// The number of the row that it needs next, in a ring of a table in which it is behind.
    pub fn next_row(&mut self, table: &str, ring: usize) -> &mut u64 {
        let rings = self.behind.get_mut(table).expect("only such tables are refilled");
        rings.resize(rings.len().max(ring + 1), 0);
        &mut rings[ring]
    }

    /// Takes live rows of `table` again, if it has reached `live`.
    pub fn rejoin(&mut self, table: &str, live: &[u64]) -> bool {
        let has_reached = self.behind.get(table).is_some_and(|position| position == live);
        has_reached && self.behind.remove(table).is_some()
    }

    /// Says that it has been given the day's last row.
    pub fn end_day(&mut self) {
        self.bookmark.positions.append(&mut self.behind);
        self.bookmark.ended = true;
    }

    /// How many messages a subscriber should replay, all of which are now in the file. A log that
    /// is behind is refused, or the subscriber would take part of the day for all of it.
    pub fn messages(&mut self) -> Result<u64, String> {
        self.attempt(Self::write);
        match &self.failure {
            Some((failure, _)) => Err(format!("today's log is behind: {failure}")),
            None if self.behind.is_empty() => Ok(self.bookmark.messages),
            None => Err("today's log is being refilled from the journal; ask again".to_owned()),
        }
    }

    /// Records that the log holds exactly the rows before `positions`, except where it is behind.
    pub fn mark(&mut self, positions: Positions) {
        self.bookmark.positions.extend(positions.into_iter().chain(self.behind.clone()));
        self.attempt(|log| log.write().and_then(|()| log.write_bookmark()));
    }

    /// Makes the log outlast the host's next boot. Call it after [`Log::mark`].
    pub fn sync(mut self) {
        self.bookmark.boot = None;
        self.attempt(|log| {
            log.write()?;
            log.file.sync_data()?;
            log.write_bookmark()?;
            log.bookmark_file.sync_data()
        });
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Nothing more is tried for a while. Subscribers that are already live carry on.
    pub fn fail(&mut self, problem: String) {
        tracing::error!("kdb+ log {} is behind: {problem}", self.path.display());
        self.failure = Some((problem, Instant::now()));
    }

    /// Whether it has not failed, or has now got over it.
    pub fn can_write(&mut self) -> bool {
        if self.failure.take_if(|(_, since)| since.elapsed() > RETRY_AFTER).is_some() {
            self.attempt(Self::write);
        }
        self.failure.is_none()
    }

    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> io::Result<()>) {
        if self.failure.is_none()
            && let Err(error) = work(self)
        {
            self.fail(error.to_string());
        }
    }

    fn write(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.unwritten, self.bookmark.bytes)?;
        self.bookmark.bytes += self.unwritten.len() as u64;
        self.unwritten.clear();
        Ok(())
    }

    fn write_bookmark(&mut self) -> io::Result<()> {
        let mut text = serde_json::to_vec(&self.bookmark)?;
        // Spaces cover a longer predecessor, so that one write replaces it.
        text.resize(text.len().max(self.bookmark_file.metadata()?.len() as usize), b' ');
        self.bookmark_file.write_all_at(&text, 0)
    }
}

/// Renames the log of a date's earlier journal. Its name still ends with the date, and sorts first,
/// so that a replay of the folder takes it.
fn make_way(path: &Path, name: impl Fn(u64) -> PathBuf) -> Result<(), Error> {
    // The bookmark moves last, so a crash between the two leads to the same name again.
    let part = (1..).map(name).find(|name| !Bookmark::path(name).exists()).expect("endless names");
    if path.exists() {
        fs::rename(path, &part).map_err(Error::io(path))?;
    }
    fs::rename(Bookmark::path(path), Bookmark::path(&part)).map_err(Error::io(path))
}

fn set_aside(path: &Path) -> Result<(), Error> {
    let mut names = (1_u64..).map(|number| path.with_added_extension(format!("old{number}")));
    let aside = names.find(|name| !name.exists()).expect("the names are endless");
    tracing::warn!("kdb+ log does not match the pipeline's day; it is now {}", aside.display());
    fs::rename(path, aside).map_err(Error::io(path))
}
