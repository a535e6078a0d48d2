//! A file whose columns are not known beforehand, cell by cell.

use crate::read::{Clock, Day, Input, Moment, Rows, Source};
use crate::{FileError, Options};
use jiff::civil::Date;
use std::borrow::Cow;
use std::path::Path;
use tickweir_schema::{Money, Timestamp};

/// A CSV or Parquet file, with the tolerance and the errors of [`crate::TableFile`]. A blank cell
/// reads as its type's null.
pub struct CellFile {
    rows: Rows,
    clock: Clock,
    day: Option<Day>,
}

impl CellFile {
    /// The header is the first line that `is_header` accepts or, failing that, the likeliest.
    pub fn open(
        path: impl AsRef<Path>,
        options: &Options,
        is_header: impl Fn(&[String]) -> bool,
    ) -> Result<Self, FileError> {
        let input = Input::single(path.as_ref())?;
        let (source, _) = Source::open(&input, |header| is_header(header.named()).then_some(()))?;
        let (clock, day) = (Clock::new(options.zone.clone()), input.day(options.date));
        Ok(Self { rows: Rows::new(source), clock, day })
    }

    pub fn names(&self) -> &[String] {
        self.rows.source.header.named()
    }

    /// Promises, before the first row, that no other columns will be read.
    pub fn select(&mut self, columns: impl IntoIterator<Item = usize>) {
        self.rows.source.select(columns);
    }

    /// Moves to the next row, or gives `false` at the end.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, FileError> {
        self.rows.advance()
    }

    /// The cell's text, whether the file is UTF-8 or GBK.
    #[inline]
    pub fn text(&self, column: usize) -> Cow<'_, str> {
        self.rows.text(column)
    }

    #[inline]
    pub fn float(&self, column: usize) -> Result<f64, FileError> {
        self.rows.cell(column).float().map_err(|problem| self.error(column, problem))
    }

    #[inline]
    pub fn int(&self, column: usize) -> Result<i64, FileError> {
        self.rows.cell(column).integer().map_err(|problem| self.error(column, problem))
    }

    #[inline]
    pub fn money(&self, column: usize) -> Result<Money, FileError> {
        self.rows.cell(column).yuan().map(Money).map_err(|problem| self.error(column, problem))
    }

    pub fn date(&mut self, column: usize) -> Result<Option<Date>, FileError> {
        let cell = self.rows.cell(column);
        match self.clock.day(cell) {
            Ok(day) => Ok(Some(day.date())),
            Err(_) if Moment::read(cell).is_ok_and(Moment::is_null) => Ok(None),
            Err(problem) => Err(self.error(column, problem)),
        }
    }

    /// A time of day alone takes `date`, else the path's, else [`Options::date`].
    #[inline]
    pub fn time(&mut self, column: usize, date: Option<Date>) -> Result<Timestamp, FileError> {
        let time = self.clock.timestamp(self.rows.cell(column), date.map(Day::of).or(self.day));
        time.map_err(|problem| self.error(column, problem))
    }

    /// An error with the cell's place and text, which `problem` follows: "is not a side".
    pub fn error(&self, column: usize, problem: &str) -> FileError {
        self.rows.error(column, problem)
    }
}
