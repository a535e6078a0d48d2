//! What can be wrong with a journal.

use std::io;
use std::path::{Path, PathBuf};

pub(crate) type Result<T> = std::result::Result<T, JournalError>;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("{}: {error}", path.display())]
    Io { path: PathBuf, error: io::Error },
    #[error(
        "cannot write the journal {}: {error}. Intake has stopped; start again once the disk is \
         well, and no accepted row is lost",
        path.display()
    )]
    Disk { path: PathBuf, error: io::Error },
    #[error("another tickweir is writing to {}", .0.display())]
    Locked(PathBuf),
    #[error("{} is not a tickweir journal, or its header is damaged", .0.display())]
    NotAJournal(PathBuf),
    #[error("{} is in journal format {found}, and this program reads up to {}", path.display(), crate::FORMAT)]
    Format { path: PathBuf, found: u32 },
    #[error(
        "{} is damaged at byte {offset}, after input {inputs}. Restore it from a copy, or set the \
         rest aside with `tickweir journal cut`",
        path.display()
    )]
    Damaged { path: PathBuf, offset: u64, inputs: u64 },
    #[error(transparent)]
    SharedMemory(#[from] tickweir_client::Error),
}

pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| JournalError::Io { path: path.to_owned(), error })
    }
}
