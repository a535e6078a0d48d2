//! The data directory: `journal/YYYY-MM-DD/input.twj`, and `YYYY-MM-DD.2` for a date's second.

use crate::error::{At, Result};
use crate::format::{BATCH, FileHeader, FrameHeader, SEAL, write_frame};
use crate::{DayStart, JournalError, Reader, Record};
use jiff::civil::Date;
use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use zerocopy::{FromZeros, IntoBytes};

const FOLDER: &str = "journal";
const FILE: &str = "input.twj";
/// A day is made, and unmade, under this name, so that it is there whole or not at all.
const DRAFT: &str = ".draft";

/// One day's journal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DayJournal {
    pub date: Date,
    /// Counts a date's journals from 1.
    pub part: u32,
    pub dir: PathBuf,
}

impl DayJournal {
    fn at(dir: PathBuf) -> Option<Self> {
        let name = dir.file_name()?.to_str()?;
        let (date, part) = name.split_once('.').unwrap_or((name, "1"));
        Some(Self { date: date.parse().ok()?, part: part.parse().ok()?, dir })
    }

    pub fn file(&self) -> PathBuf {
        self.dir.join(FILE)
    }

    pub fn open(&self) -> Result<Reader> {
        Reader::open(&self.file())
    }

    /// Its own number, which another journal of the same name would not have.
    pub fn id(&self) -> Result<u64> {
        let (path, mut header) = (self.file(), FileHeader::new_zeroed());
        File::open(&path)
            .and_then(|file| file.read_exact_at(header.as_mut_bytes(), 0))
            .at(&path)?;
        Ok(header.id)
    }

    /// Whether any tick or pushed row has come. Timers and bookmarks start only then.
    pub fn has_rows(&self) -> Result<bool> {
        let mut reader = self.open()?;
        while let Some(record) = reader.next_record()? {
            if matches!(record, Record::Tick { .. } | Record::Timer(_) | Record::Bookmark(_)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the day is over and its journal complete, judging by its two ends alone.
    pub fn is_ended(&self) -> Result<bool> {
        let path = self.file();
        let file = File::open(&path).at(&path)?;
        let Some(last) = file.metadata().at(&path)?.len().checked_sub(FrameHeader::BYTES as u64)
        else {
            return Ok(false);
        };
        let (mut header, mut frame) = (FileHeader::new_zeroed(), [0; FrameHeader::BYTES]);
        file.read_exact_at(header.as_mut_bytes(), 0).at(&path)?;
        file.read_exact_at(&mut frame, last).at(&path)?;
        Ok(FrameHeader::parse(&frame, header.id).is_some_and(|frame| frame.magic == SEAL))
    }
}

/// The name of its directory.
impl fmt::Display for DayJournal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.part {
            1 => f.pad(&self.date.to_string()),
            part => f.pad(&format!("{}.{part}", self.date)),
        }
    }
}

/// The journals of a data directory, oldest first. Its `journal` folder, or one day's, will do too.
pub fn days(data_dir: &Path) -> Result<Vec<DayJournal>> {
    let journal = |dir: PathBuf| DayJournal::at(dir).filter(|day| day.file().is_file());
    if let Some(day) = journal(data_dir.to_owned()) {
        return Ok(vec![day]);
    }
    let nested = data_dir.join(FOLDER);
    let folder = if nested.is_dir() { &nested } else { data_dir };
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let entries =
        fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>).at(folder)?;
    let mut days: Vec<_> = entries.iter().filter_map(|entry| journal(entry.path())).collect();
    days.sort();
    Ok(days)
}

/// The right to write a data directory's journals.
pub struct Store {
    folder: PathBuf,
    /// The open folder, which is what is locked.
    handle: File,
}

impl Store {
    pub fn lock(data_dir: &Path) -> Result<Self> {
        let folder = data_dir.join(FOLDER);
        let handle = fs::create_dir_all(&folder).and_then(|()| File::open(&folder)).at(&folder)?;
        match handle.try_lock() {
            Ok(()) => Ok(Self { folder, handle }),
            Err(TryLockError::WouldBlock) => Err(JournalError::Locked(data_dir.to_owned())),
            Err(TryLockError::Error(error)) => Err(error).at(&folder),
        }
    }

    pub fn days(&self) -> Result<Vec<DayJournal>> {
        days(&self.folder)
    }

    /// Starts the next journal of `date`.
    pub fn create(&self, date: Date, start: &DayStart) -> Result<DayJournal> {
        let parts = self.days()?.into_iter().filter(|day| day.date == date).map(|day| day.part);
        let mut day = DayJournal { date, part: parts.max().unwrap_or(0) + 1, dir: PathBuf::new() };
        day.dir = self.folder.join(day.to_string());
        let (draft, id) = (self.clear_draft()?, fastrand::u64(1..));
        let write = || {
            fs::create_dir(&draft)?;
            let mut file = File::create(draft.join(FILE))?;
            file.write_all(FileHeader::new(id).as_bytes())?;
            write_frame(&file, id, BATCH, 0, [&start.encode(), &[]])?;
            file.sync_all()?;
            File::open(&draft)?.sync_all()?;
            fs::rename(&draft, &day.dir)?;
            self.handle.sync_all()
        };
        write().map_err(|error| JournalError::Disk { path: day.file(), error })?;
        Ok(day)
    }

    pub fn remove(&self, day: &DayJournal) -> Result<()> {
        fs::rename(&day.dir, self.clear_draft()?).at(&day.dir)?;
        self.clear_draft().map(drop)
    }

    /// Keeps a journal under a name that is no day's, and gives the new path.
    pub fn set_aside(&self, day: &DayJournal) -> Result<PathBuf> {
        let aside = self.folder.join(format!("replaced-{day}-{:016x}", day.id()?));
        fs::rename(&day.dir, &aside).and_then(|()| self.handle.sync_all()).at(&day.dir)?;
        Ok(aside)
    }

    fn clear_draft(&self) -> Result<PathBuf> {
        let draft = self.folder.join(DRAFT);
        if draft.exists() {
            fs::remove_dir_all(&draft).at(&draft)?;
        }
        Ok(draft)
    }
}
