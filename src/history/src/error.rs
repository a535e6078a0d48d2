//! What can go wrong.

use std::path::{Path, PathBuf};

pub(crate) type Result<T, E = HistoryError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HistoryError {
    #[error("{} is not a data directory: it has no `journal` or `history` folder", .0.display())]
    NoData(PathBuf),
    #[error("{} has no journal of {date}", data_dir.display())]
    NoJournal { data_dir: PathBuf, date: jiff::civil::Date },
    #[error("the history has no table `{table}`; it has: {known}")]
    NoTable { table: String, known: String },
    #[error("table `{0}` cannot be kept: its name would not do for a folder")]
    BadTableName(String),
    #[error("another `tickweir history serve` is already running in {}", .0.display())]
    AlreadyServed(PathBuf),
    #[error("{} is in history format {found}, and this program reads format {expected}", path.display())]
    Format { path: PathBuf, found: u32, expected: u32 },
    #[error("the time limit passed while the history was catching up with journal {0}")]
    Behind(String),
    #[error("journal {journal}: {problem}")]
    Replay { journal: String, problem: String },
    #[error(
        "journal {journal} cannot be merged into its day: {problem}. To have the day without it, \
         move that folder out of `journal`"
    )]
    Unmergeable { journal: String, problem: String },
    #[error("{}: {error}", path.display())]
    File { path: PathBuf, error: Box<dyn std::error::Error + Send + Sync> },
    #[error(transparent)]
    Journal(#[from] tickweir_journal::JournalError),
    #[error(transparent)]
    Today(#[from] tickweir_client::Error),
}

/// Names the file that an error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Box<dyn std::error::Error + Send + Sync>>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| HistoryError::File { path: path.to_owned(), error: error.into() })
    }
}
