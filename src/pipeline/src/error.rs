//! Why a pipeline stops early.

use crate::{ConfigError, ConsumerError};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    File(#[from] tickweir_files::FileError),
    #[error(transparent)]
    Journal(#[from] tickweir_journal::JournalError),
    #[error(transparent)]
    SharedMemory(#[from] tickweir_client::Error),
    #[error(transparent)]
    Gateway(#[from] tickweir_szse::ClientError),
    #[error(transparent)]
    JetStream(#[from] tickweir_jetstream::Error),
    #[error(transparent)]
    Kdb(#[from] tickweir_kdb::Error),
    #[error("{0}")]
    Consumer(ConsumerError),
    #[error("thread `{thread}` died: {cause}")]
    Died { thread: String, cause: String },
    /// The request cannot be met; the text says why, and what to do.
    #[error("{0}")]
    Refused(String),
}

macro_rules! refuse {
    ($($format:tt)+) => { return Err($crate::Error::Refused(format!($($format)+))) };
}
pub(crate) use refuse;
