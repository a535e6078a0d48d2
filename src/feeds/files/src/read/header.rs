//! A file's column names, and the places that errors name.

use super::cell::Cells;
use super::grid::Grid;
use crate::FileError;
use crate::error::{BadRow, excerpt};
use std::borrow::Cow;

#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub file: String,
    /// Empty where a column has no name.
    pub names: Vec<String>,
    keys: Vec<String>,
    /// Cells that every row must have. Any beyond `names` must be empty.
    pub width: usize,
    pub delimiter: u8,
    /// The first line below the header, from 1. Parquet has rows instead.
    first_line: Option<u64>,
}

/// A name without its letter case, spaces or underscores.
pub fn key(name: &str) -> String {
    let counts = |c: &char| !(c.is_whitespace() || matches!(c, '_' | '\u{feff}'));
    name.chars().filter(counts).flat_map(char::to_lowercase).collect()
}

/// Text comes in UTF-8 or, from Chinese vendors and spreadsheets, GBK. A few bytes can be both, so
/// the caller says whether what surrounds them is UTF-8.
#[inline]
pub(super) fn decode(text: &[u8], may_be_utf8: bool) -> Cow<'_, str> {
    match str::from_utf8(text) {
        Ok(text) if may_be_utf8 => text.into(),
        _ => encoding_rs::GBK.decode_without_bom_handling(text).0,
    }
}

impl Header {
    pub fn of_text(file: String, names: Vec<String>, delimiter: u8, first_line: u64) -> Self {
        let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let keys = names.iter().map(|name| key(name)).collect();
        Self { file, names, keys, width, delimiter, first_line: Some(first_line) }
    }

    pub fn of_parquet(file: String, names: Vec<String>) -> Self {
        Self { first_line: None, ..Self::of_text(file, names, 0, 0) }
    }

    /// The names, without any empty ones at the end.
    pub fn named(&self) -> &[String] {
        &self.names[..self.width]
    }

    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// The column whose [`key`] this is.
    pub fn find(&self, key: &str) -> Option<usize> {
        self.keys[..self.width].iter().position(|known| known == key)
    }

    /// Refuses a column whose name another shares, since either might be meant.
    pub fn require_unique(&self, column: usize) -> Result<(), FileError> {
        let is_twin = |&other: &usize| other != column && self.keys[other] == self.keys[column];
        match (0..self.keys.len()).find(is_twin) {
            Some(twin) if !self.keys[column].is_empty() => {
                let (first, second, name) = (column + 1, twin + 1, &self.names[column]);
                Err(self.refuse(format!("columns {first} and {second} are both named `{name}`")))
            }
            _ => Ok(()),
        }
    }

    /// Whether a row is the header again, as where files were joined end to end.
    #[inline]
    pub fn is_repeated_by(&self, cells: &Grid, row: usize) -> bool {
        let repeats = |(column, name): (usize, &String)| {
            let text = cells.cell(row, column).spelling();
            let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
            text.eq_ignore_ascii_case(name.as_bytes())
                || !name.is_ascii() && decode(text, false) == *name
        };
        // A lone column's name could as well be one of its values.
        self.width > 1 && self.named().iter().enumerate().all(repeats)
    }

    pub fn listing(&self) -> String {
        excerpt(&self.named().join(", "), 300)
    }

    /// An error about the header itself.
    pub fn refuse(&self, problem: impl std::fmt::Display) -> FileError {
        match self.first_line {
            Some(line @ 2..) => {
                FileError::new(format_args!("{}, line {}", self.file, line - 1), problem)
            }
            _ => FileError::new(&self.file, problem),
        }
    }

    /// An error about a row of the block that starts `lines_before` below the header.
    pub fn error(&self, lines_before: u64, fault: BadRow) -> FileError {
        let unit = if self.first_line.is_some() { "line" } else { "row" };
        let line = self.first_line.unwrap_or(1) + lines_before + u64::from(fault.line);
        let mut place = format!("{}, {unit} {line}", self.file);
        if let Some(column) = fault.column {
            place += &format!(", column {}", column + 1);
            if let Some(name) = self.names.get(column).filter(|name| !name.is_empty()) {
                place += &format!(" ({})", excerpt(name, 48));
            }
        }
        FileError::new(place, fault.problem)
    }
}
