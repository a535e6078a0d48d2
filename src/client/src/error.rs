//! What can go wrong, in words that say what to do.

use std::io;
use std::path::{Path, PathBuf};
use tickweir_schema::SymbolError;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("`{0}` cannot name an instance: use 1 to 64 letters, digits, `-` and `_`")]
    BadInstance(String),
    #[error("no pipeline named `{0}` is running; start one with `tickweir run` or `tickweir demo`")]
    NotRunning(String),
    #[error("another pipeline is already running as instance `{0}`; choose another --instance")]
    AlreadyRunning(String),
    #[error(
        "permission denied: {} needs {access} permission; run as the pipeline's user, or join its group",
        path.display()
    )]
    Permission { path: PathBuf, access: &'static str },
    #[error("{} is in shared-memory format {found}, and this program reads format {expected}", path.display())]
    Format { path: PathBuf, found: u64, expected: u64 },
    #[error("{} is not a tickweir segment, or is damaged", .0.display())]
    Damaged(PathBuf),
    #[error(
        "/dev/shm is too full: {needed} bytes needed, {free} bytes free; lower `shm_budget`, or give \
         it more room (in Docker, --shm-size)"
    )]
    NoSpace { needed: u64, free: u64 },
    #[error("the pipeline publishes no table `{table}`; it has {known}")]
    NoTable { table: String, known: String },
    #[error("table `{0}` keeps no latest rows; subscribe to it instead")]
    NoLatest(String),
    #[error("table `{0}` has no symbol column to filter by")]
    NoKey(String),
    #[error("table `{0}` takes no pushed rows; push to `tick` or to a declared [[table]]")]
    NotAnInput(String),
    #[error(
        "table `{table}` has schema {found:08x} in the pipeline and {expected:08x} in this program: \
         {difference}"
    )]
    Schema { table: String, found: u32, expected: u32, difference: String },
    #[error("{0}")]
    Usage(String),
    #[error("the writer kept overwriting `{0}` while it was being read; raise `shm_budget`")]
    Overrun(String),
    #[error(
        "no history in {} is keeping this day's `{table}`; run `tickweir history serve` there, with \
         the table in `[history] tables`",
        data_dir.display()
    )]
    NoHistory { table: String, data_dir: PathBuf },
    #[error("all {0} push rings are in use by other producers")]
    NoFreeRing(usize),
    #[error("the pipeline has stopped; rows that it has not taken wait for its next start")]
    WriterGone,
    #[error("the pipeline did not take the rows in time")]
    TimedOut,
    #[error(transparent)]
    Symbol(#[from] SymbolError),
    #[error("{}: {error}", path.display())]
    Io { path: PathBuf, error: io::Error },
}

impl Error {
    pub(crate) fn io(path: &Path, access: &'static str, error: impl Into<io::Error>) -> Self {
        let (path, error) = (path.to_owned(), error.into());
        match error.kind() {
            io::ErrorKind::PermissionDenied => Self::Permission { path, access },
            _ => Self::Io { path, error },
        }
    }
}
