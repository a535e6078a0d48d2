//! Any file as a header and blocks of rows of cells.

mod cell;
mod clock;
mod columnar;
mod grid;
mod header;
mod input;
mod moment;
mod number;
mod text;

pub(crate) use cell::{Cell, Cells, Problem, Text, is_null_word};
pub(crate) use clock::{Clock, UNDATED};
pub(crate) use columnar::Columns;
pub(crate) use grid::Grid;
pub(crate) use header::Header;
pub use header::key;
pub(crate) use input::Input;
pub(crate) use moment::{Day, Moment};
pub(crate) use number::{digits, value};

use crate::FileError;
use crate::error::BadRow;
use crate::write::unguard;
use columnar::ParquetBody;
use header::decode;
use input::Content;
use std::borrow::Cow;
use text::TextBody;

/// An open file.
pub(crate) struct Source {
    pub header: Header,
    body: Body,
}

enum Body {
    Text(TextBody),
    Parquet(Box<ParquetBody>),
}

impl Source {
    /// Opens `input` below the first line that `recognise` takes for a header. If it takes none,
    /// the header is the line that looks most like one.
    pub fn open<T>(
        input: &Input,
        mut recognise: impl FnMut(&Header) -> Option<T>,
    ) -> Result<(Self, Option<T>), FileError> {
        let fail = |error| FileError::new(input, error);
        Ok(match input.open().map_err(fail)? {
            Content::Text(bytes) => {
                let mut body = TextBody::new(bytes).map_err(fail)?;
                let (header, found) = body.find_header(input.to_string(), recognise);
                (Self { header, body: Body::Text(body) }, found)
            }
            Content::Parquet(file) => {
                let body = Box::new(ParquetBody::new(file, input.size).map_err(fail)?);
                let header = Header::of_parquet(input.to_string(), body.names());
                let found = recognise(&header);
                (Self { header, body: Body::Parquet(body) }, found)
            }
        })
    }

    /// Opens `input` as rows alone, from `skip_lines` down.
    pub fn open_headerless(input: &Input, skip_lines: usize) -> Result<Self, FileError> {
        let (mut source, _) = Self::open(input, |_| None::<()>)?;
        if let Body::Text(body) = &mut source.body {
            source.header = body.start_without_header(input.to_string(), skip_lines);
        }
        Ok(source)
    }

    /// Promises that no other columns will be asked for, which spares Parquet their decoding.
    pub fn select(&mut self, columns: impl IntoIterator<Item = usize>) {
        if let Body::Parquet(body) = &mut self.body {
            body.select(columns);
        }
    }

    /// Fetches the next block, or gives `false` at the end. This is the part that must be done in
    /// turn; [`Block::split`] is the rest.
    pub fn read(&mut self, block: &mut Block) -> Result<bool, BadRow> {
        let more = match &mut self.body {
            Body::Text(body) => body.read(&mut block.grid, self.header.delimiter),
            Body::Parquet(body) => body.read(&mut block.columns),
        };
        block.is_text = matches!(self.body, Body::Text(_));
        more.map_err(|error| BadRow { line: 0, column: None, problem: error.to_string() })
    }

    /// Bytes of the file on disk that have been read.
    pub fn consumed(&self) -> u64 {
        match &self.body {
            Body::Text(body) => body.consumed(),
            Body::Parquet(body) => body.consumed(),
        }
    }
}

/// Some thousands of rows. Its buffers are used again for the next.
#[derive(Default)]
pub(crate) struct Block {
    pub is_text: bool,
    pub grid: Grid,
    pub columns: Columns,
}

impl Block {
    /// Finds the cells. After an error, the rows before the bad one are still there.
    pub fn split(&mut self, header: &Header) -> Result<(), BadRow> {
        if self.is_text { self.grid.split(header) } else { self.columns.split() }
    }

    /// Lines that the block spans, blank ones included.
    pub fn lines(&self) -> u32 {
        if self.is_text { self.grid.lines() } else { self.columns.rows() as u32 }
    }
}

impl Cells for Block {
    fn rows(&self) -> usize {
        if self.is_text { self.grid.rows() } else { self.columns.rows() }
    }

    #[inline]
    fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        if self.is_text { self.grid.cell(row, column) } else { self.columns.cell(row, column) }
    }

    fn line(&self, row: usize) -> u32 {
        if self.is_text { self.grid.line(row) } else { self.columns.line(row) }
    }

    fn may_be_cut(&self, row: usize) -> bool {
        self.is_text && self.grid.may_be_cut(row)
    }
}

/// A file's rows one at a time, on the caller's thread.
pub(crate) struct Rows {
    pub source: Source,
    block: Block,
    next: usize,
    lines_before: u64,
    /// Due once the block's good rows are used up.
    fault: Option<BadRow>,
}

impl Rows {
    pub fn new(source: Source) -> Self {
        Self { source, block: Block::default(), next: 0, lines_before: 0, fault: None }
    }

    /// Moves to the next row, or gives `false` at the end.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, FileError> {
        while self.step()? {
            let Self { source, block, next, .. } = &*self;
            if !(block.is_text && source.header.is_repeated_by(&block.grid, next - 1)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn step(&mut self) -> Result<bool, FileError> {
        while self.next == self.block.rows() {
            if let Some(fault) = self.fault.clone() {
                return Err(self.source.header.error(self.lines_before, fault));
            }
            self.lines_before += u64::from(self.block.lines());
            self.next = 0;
            match self.source.read(&mut self.block) {
                Ok(true) => self.fault = self.block.split(&self.source.header).err(),
                Ok(false) => {
                    self.block = Block::default();
                    return Ok(false);
                }
                Err(fault) => (self.block, self.fault) = (Block::default(), Some(fault)),
            }
        }
        self.next += 1;
        Ok(true)
    }

    #[inline]
    pub fn cell(&self, column: usize) -> Cell<'_> {
        self.block.cell(self.next - 1, column)
    }

    /// A cell as the user's own text: trimmed unless it was quoted, and with no formula guard.
    #[inline]
    pub fn text(&self, column: usize) -> Cow<'_, str> {
        let cell = self.cell(column);
        let Cell::Text(text) = cell else {
            return String::from_utf8_lossy(&cell.spelling()).into_owned().into();
        };
        let Body::Text(body) = &self.source.body else {
            return decode(text.bytes(), true);
        };
        let text =
            if self.block.grid.had_quotes() { text.bytes() } else { cell::trim(text.bytes()) };
        decode(unguard(text), body.starts_as_utf8)
    }

    pub fn error(&self, column: usize, problem: &str) -> FileError {
        let fault = self.block.bad_cell(self.next - 1, Some(column), problem);
        self.source.header.error(self.lines_before, fault)
    }
}
