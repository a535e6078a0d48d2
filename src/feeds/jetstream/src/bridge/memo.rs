//! `DATA_DIR/bridge/STREAM`: the last batch published, for when the stream no longer says.
//!
//! It is also the lock that keeps a second bridge off the same journal and stream. It is never
//! synced: an old memo only makes the bridge repeat input, which feeds know by its numbers.

use crate::Error;
use crate::error::refuse;
use crate::message::{FORMAT, Span};
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use tickweir_journal::DayJournal;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

const FOLDER: &str = "bridge";

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Stored {
    format: u32,
    checksum: u32,
    span: Span,
    /// Of the batch's last message.
    sequence: u64,
}

impl Stored {
    fn new(span: Span, sequence: u64) -> Self {
        let mut stored = Self { format: FORMAT, checksum: 0, span, sequence };
        stored.checksum = crc32fast::hash(stored.as_bytes());
        stored
    }
}

/// The memo of a bridge of `data_dir` that has yet to publish all of `day`.
pub fn awaited_by_bridge(data_dir: &Path, day: &DayJournal) -> Option<PathBuf> {
    let is_behind = |path: &PathBuf| {
        let memo = File::open(path).map(|file| Memo { file, path: path.clone() });
        memo.ok().and_then(|memo| memo.load()).is_none_or(|(Span { stamp, ends_day, .. }, _)| {
            (stamp.day.date(), stamp.day.part, ends_day == 1) < (Some(day.date), day.part, true)
        })
    };
    fs::read_dir(data_dir.join(FOLDER)).ok()?.flatten().map(|entry| entry.path()).find(is_behind)
}

pub(super) struct Memo {
    file: File,
    path: PathBuf,
}

impl Memo {
    pub fn lock(data_dir: &Path, stream: &str) -> Result<Self, Error> {
        let folder = data_dir.join(FOLDER);
        let path = folder.join(stream);
        let at = |error| Error::File { path: path.clone(), error };
        let open =
            |()| File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let file = fs::create_dir_all(&folder).and_then(open).map_err(at)?;
        match file.try_lock() {
            Ok(()) => Ok(Self { file, path }),
            Err(TryLockError::Error(error)) => Err(at(error)),
            Err(TryLockError::WouldBlock) => {
                refuse!("another bridge is publishing {} to stream `{stream}`", data_dir.display())
            }
        }
    }

    pub fn load(&self) -> Option<(Span, u64)> {
        let mut stored = Stored::new_zeroed();
        self.file.read_exact_at(stored.as_mut_bytes(), 0).ok()?;
        let is_sound = stored.as_bytes() == Stored::new(stored.span, stored.sequence).as_bytes();
        is_sound.then_some((stored.span, stored.sequence))
    }

    pub fn save(&self, span: Span, sequence: u64) -> Result<(), Error> {
        (self.file.write_all_at(Stored::new(span, sequence).as_bytes(), 0))
            .map_err(|error| Error::File { path: self.path.clone(), error })
    }
}
