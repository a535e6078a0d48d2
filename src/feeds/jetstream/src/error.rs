//! What ends a bridge or a feed, and what only ends a connection.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {error}", path.display())]
    File { path: PathBuf, error: io::Error },
    #[error(transparent)]
    Journal(#[from] tickweir_journal::JournalError),
    /// The text says why, and what to do.
    #[error("{0}")]
    Refused(String),
}

pub(crate) enum Failure {
    /// Connecting again may mend it.
    Passing(String),
    Fatal(Error),
    /// The caller asked for it.
    Stopped,
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

pub(crate) trait OrRetry<T> {
    /// `doing` completes "cannot …".
    fn or_retry(self, doing: &str) -> Result<T>;
}

impl<T, E: Display> OrRetry<T> for Result<T, E> {
    fn or_retry(self, doing: &str) -> Result<T> {
        self.map_err(|error| Failure::Passing(format!("cannot {doing}: {error}")))
    }
}

macro_rules! refuse {
    ($($format:tt)+) => { return Err($crate::Error::Refused(format!($($format)+)).into()) };
}
pub(crate) use refuse;
