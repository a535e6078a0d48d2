//! What can go wrong.

use std::fmt::Display;
use std::path::Path;
use tickweir_engines::PlanError;
use tickweir_files::FileError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A fault in the configuration, with its place in the TOML text where it has one.
    #[error(transparent)]
    Config(#[from] PlanError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}")]
    Data(String),
}

impl Error {
    pub(crate) fn in_file(path: &Path, problem: impl Display) -> Self {
        Self::Data(format!("{}: {problem}", path.display()))
    }
}

/// Returns a fault in the configuration; a caller that knows the place adds it.
macro_rules! refuse {
    ($($format:tt)+) => {
        return Err(tickweir_engines::PlanError::new(format!($($format)+)).into())
    };
}
pub(crate) use refuse;

/// The first few of some names, for a message.
pub(crate) fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names
        .by_ref()
        .take(most)
        .map(|name| format!("`{}`", name.as_ref().escape_debug()))
        .collect();
    shown.join(", ") + if names.next().is_some() { ", …" } else { "" }
}
