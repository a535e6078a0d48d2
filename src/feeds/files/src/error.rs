//! Errors that say where.

use std::fmt::{self, Display};

/// What is wrong with a file. The message starts with the file, line and column, where known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileError(String);

impl FileError {
    pub(crate) fn new(place: impl Display, problem: impl Display) -> Self {
        Self(format!("{place}: {problem}"))
    }
}

impl Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for FileError {}

/// A fault within one block of rows. Blocks are parsed out of turn, so only whoever takes them in
/// turn knows the line on which each starts.
#[derive(Clone, Debug)]
pub(crate) struct BadRow {
    /// From 0 at the start of the block.
    pub line: u32,
    pub column: Option<usize>,
    pub problem: String,
}

/// A file's text made fit for a message: short, and with no control character.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    let mut shown: String =
        text.chars().take(limit).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect();
    if text.chars().nth(limit).is_some() {
        shown.push('…');
    }
    shown
}
