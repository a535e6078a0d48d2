//! What stops the server or the reading of a log. A client's mistakes never do.

use crate::wire::WireError;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("[kdb] `{key}` {problem}")]
    Config { key: &'static str, problem: String },
    #[error("{}, line {line}: {problem}", path.display())]
    Users { path: PathBuf, line: usize, problem: &'static str },
    #[error("cannot serve kdb+ clients on {address}: {error}")]
    Listen { address: String, error: io::Error },
    #[error("{} is not a kdb+ tickerplant log", .0.display())]
    NotALog(PathBuf),
    #[error(
        "{}: record {record}, at byte {offset}, is damaged: {problem}; the bytes before it are a \
         whole log",
        path.display()
    )]
    DamagedLog { path: PathBuf, record: u64, offset: usize, problem: WireError },
    /// As a tickerplant that is killed, or still running, leaves it.
    #[error("{}: its last {bytes} bytes, from record {record} on, are no whole record", path.display())]
    TornLog { path: PathBuf, record: u64, bytes: usize },
    #[error("{}: {error}", path.display())]
    Io { path: PathBuf, error: io::Error },
    #[error("the pipeline's day and time zone, {0}, cannot be used")]
    Day(String),
    #[error(transparent)]
    Client(#[from] tickweir_client::Error),
}

impl Error {
    pub(crate) fn config(key: &'static str, problem: impl Into<String>) -> Self {
        Self::Config { key, problem: problem.into() }
    }

    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        |error| Self::Io { path: path.to_owned(), error }
    }
}
