//! One cell, as CSV or Parquet holds it.

use super::columnar::Values;
use super::moment::Moment;
use crate::error::{BadRow, excerpt};
use std::borrow::Cow;
use std::ops::Range;

/// What is wrong with a cell, worded to follow its quoted text.
pub(crate) type Problem = &'static str;

#[derive(Clone, Copy)]
pub(crate) enum Cell<'a> {
    /// Empty text is null.
    Text(Text<'a>),
    Int(i64),
    Float(f64),
    /// Digits, and how many of them follow the point.
    Decimal(i128, i8),
    Moment(Moment),
    /// The elements from one index up to another.
    List(&'a Values, usize, usize),
}

/// Text together with whatever follows it, so that it can be read a word at a time.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    pub tail: &'a [u8],
    pub len: usize,
}

impl<'a> Text<'a> {
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.tail[..self.len]
    }

    /// Eight bytes from `at`, which may run past the text.
    #[inline(always)]
    pub fn word(self, at: usize) -> Option<u64> {
        self.tail.get(at..)?.first_chunk().map(|&bytes| u64::from_le_bytes(bytes))
    }
}

impl<'a> Cell<'a> {
    pub const NULL: Self = Self::Text(Text { tail: &[0; 8], len: 0 });

    pub fn of(text: &'a [u8]) -> Self {
        Self::Text(Text { tail: text, len: text.len() })
    }

    /// The cell as trimmed text. Every slow path reads this, so that each spelling is understood
    /// in one place, whichever format holds it.
    pub fn spelling(self) -> Cow<'a, [u8]> {
        let spelled = match self {
            Self::Text(text) => return trim(text.bytes()).into(),
            Self::Int(n) => n.to_string(),
            Self::Float(x) if x.is_nan() => String::new(),
            Self::Float(x) => x.to_string(),
            Self::Decimal(digits, places) => format!("{digits}e{}", -i32::from(places)),
            Self::Moment(moment) => moment.to_string(),
            Self::List(..) => "[…]".to_owned(),
        };
        spelled.into_bytes().into()
    }

    pub fn is_blank(self) -> bool {
        self.spelling().is_empty()
    }
}

/// Drops white space, and the NULs that fixed-width exports leave.
pub(crate) fn trim(mut text: &[u8]) -> &[u8] {
    while let [0 | b' ' | b'\t' | b'\r' | b'\n', rest @ ..]
    | [rest @ .., 0 | b' ' | b'\t' | b'\r' | b'\n'] = text
    {
        text = rest;
    }
    text
}

/// How databases and data frames write a missing number or time.
pub(crate) fn is_null_word(text: &[u8]) -> bool {
    let words = ["", "null", "nan", "na", "n/a", "#n/a", "<na>", "nat", "none", "\\n"];
    words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text))
}

/// A block's rows. Each has every named column of the header.
pub(crate) trait Cells {
    fn rows(&self) -> usize;

    fn cell(&self, row: usize, column: usize) -> Cell<'_>;

    #[inline(always)]
    fn column(&self, column: usize, rows: Range<usize>) -> impl Iterator<Item = Cell<'_>> {
        rows.map(
            #[inline(always)]
            move |row| self.cell(row, column),
        )
    }

    /// The row's line, from 0 at the start of the block.
    fn line(&self, row: usize) -> u32;

    /// Whether the file ends in this row without a line end.
    fn may_be_cut(&self, _row: usize) -> bool {
        false
    }

    #[cold]
    fn bad_cell(&self, row: usize, column: Option<usize>, problem: &str) -> BadRow {
        let mut problem = match column.map(|column| self.cell(row, column).spelling()) {
            None => problem.to_owned(),
            Some(text) if text.is_empty() => "the cell is empty, but needs a value".to_owned(),
            Some(text) => format!("`{}` {problem}", excerpt(&String::from_utf8_lossy(&text), 48)),
        };
        if self.may_be_cut(row) {
            problem += "; the file ends in this row, and may be cut off";
        }
        BadRow { line: self.line(row), column, problem }
    }
}
