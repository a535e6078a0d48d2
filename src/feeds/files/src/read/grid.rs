//! Splits a block of CSV into cells.
//!
//! A CSV crate copies each row through a state machine, a byte at a time, which alone would take
//! longer than all the rest of reading a tick. Here text without quotes is searched 64 bytes at a
//! time and never copied; text with quotes is first rewritten without them.

use super::cell::{Cell, Cells, Text, trim};
use super::header::Header;
use crate::error::BadRow;
use memchr::{memchr, memchr_iter, memrchr2};
use std::mem::take;
use std::ops::Range;
use tickweir_schema::cpu::tuned;
use wide::u8x16;

/// Room after the text, so that whole blocks and words can be loaded up to its end.
const PADDING: usize = 128;

#[derive(Default)]
pub(crate) struct Grid {
    /// The text is the first `len` bytes.
    text: Vec<u8>,
    len: usize,
    /// Cell `n` starts at `starts[n]`, and ends one byte before the next.
    starts: Vec<u32>,
    /// For each line end, the first cell after it.
    breaks: Vec<u32>,
    rows: Vec<Row>,
    lines: u32,
    had_quotes: bool,
    /// Whether the text came without a last line end.
    is_cut: bool,
    unquoted: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Row {
    first_cell: u32,
    line: u32,
}

impl Grid {
    /// Room for `len` bytes of text. What was there stays.
    pub fn buffer(&mut self, len: usize) -> &mut [u8] {
        if self.text.len() < len + PADDING {
            self.text.resize(len + PADDING, 0);
        }
        self.len = len;
        &mut self.text[..len]
    }

    pub fn lines(&self) -> u32 {
        self.lines
    }

    /// If so, cells that were not quoted have been trimmed already.
    pub fn had_quotes(&self) -> bool {
        self.had_quotes
    }

    /// The cells of one line.
    pub fn split_line(line: &[u8], delimiter: u8) -> Vec<Vec<u8>> {
        let (mut at, mut cells) = (0, Vec::new());
        while at <= line.len() {
            let mut cell = Vec::new();
            at = unquote(line, at, delimiter, &mut cell).map_or(line.len(), |(end, _)| end) + 1;
            cells.push(cell);
        }
        cells
    }

    pub fn split(&mut self, header: &Header) -> Result<(), BadRow> {
        self.rows.clear();
        self.lines = 0;
        self.is_cut = !matches!(self.text[..self.len].last(), None | Some(b'\n' | b'\r'));
        if self.is_cut {
            let len = self.len;
            self.buffer(len + 1)[len] = b'\n';
        }
        self.text[self.len..self.len + PADDING].fill(0);
        self.had_quotes = memchr(b'"', &self.text[..self.len]).is_some();
        if self.had_quotes {
            return self.split_quoted(header);
        }
        tuned(
            #[inline(always)]
            || self.find_cells(header.delimiter),
        );
        let mut first = 0;
        for index in 0..self.breaks.len() {
            let next = self.breaks[index] as usize;
            let (start, end) = (self.starts[first] as usize, self.starts[next] as usize);
            let is_filler = |&byte: &u8| byte <= b' ' || byte == header.delimiter;
            if !self.text[start..end].iter().all(is_filler) {
                self.add_row(header, first, next, self.is_cut && end == self.len)?;
            }
            self.lines += u32::from(self.text[end - 1..=end] != *b"\r\n");
            first = next;
        }
        Ok(())
    }

    #[inline(always)]
    fn find_cells(&mut self, delimiter: u8) {
        // As locals, the vectors' lengths and addresses stay in registers.
        let (mut starts, mut breaks) = (take(&mut self.starts), take(&mut self.breaks));
        breaks.clear();
        let mut count = 1;
        let (blocks, _) = self.text[..self.len.next_multiple_of(64)].as_chunks::<64>();
        for (index, block) in blocks.iter().enumerate() {
            let (mut cell_ends, mut line_ends) = (0, 0);
            for (part, &bytes) in block.as_chunks::<16>().0.iter().enumerate() {
                let equals = |byte| u8x16::from_array(bytes).simd_eq(u8x16::splat(byte));
                let line_end = equals(b'\n') | equals(b'\r');
                line_ends |= u64::from(line_end.to_bitmask()) << (16 * part);
                cell_ends |= u64::from((line_end | equals(delimiter)).to_bitmask()) << (16 * part);
            }
            while line_ends != 0 {
                let so_far = cell_ends & (line_ends ^ (line_ends - 1));
                breaks.push(count as u32 + so_far.count_ones() - 1);
                line_ends &= line_ends - 1;
            }
            if starts.len() < count + 72 {
                starts.resize(2 * count + 72, 0);
            }
            // Writing a dozen starts whether or not there are so many avoids a wrong guess a block.
            let found = cell_ends.count_ones() as usize;
            for dozen in starts[count..count + 72].as_chunks_mut::<12>().0 {
                for start in dozen {
                    *start = index as u32 * 64 + cell_ends.trailing_zeros() + 1;
                    cell_ends &= cell_ends.wrapping_sub(1);
                }
                if cell_ends == 0 {
                    break;
                }
            }
            count += found;
        }
        (self.starts, self.breaks) = (starts, breaks);
    }

    fn split_quoted(&mut self, header: &Header) -> Result<(), BadRow> {
        let raw = std::mem::replace(&mut self.text, take(&mut self.unquoted));
        self.text.clear();
        self.starts.clear();
        self.starts.push(0);
        let outcome = self.copy_rows(&raw[..self.len], header);
        self.text.resize(self.text.len() + PADDING, 0);
        self.unquoted = raw;
        outcome
    }

    fn copy_rows(&mut self, raw: &[u8], header: &Header) -> Result<(), BadRow> {
        let mut at = 0;
        while at < raw.len() {
            let (row_start, first) = (at, self.starts.len() - 1);
            let mut is_blank = true;
            loop {
                let before = self.text.len();
                let Some((end, was_quoted)) = unquote(raw, at, header.delimiter, &mut self.text)
                else {
                    let problem = "a quote is never closed; is the file cut off?".to_owned();
                    let column = Some(self.starts.len() - 1 - first);
                    return Err(BadRow { line: self.lines, column, problem });
                };
                is_blank &= !was_quoted && self.text.len() == before;
                self.text.push(0);
                self.starts.push(self.text.len() as u32);
                at = end + 1;
                if raw[end] != header.delimiter {
                    break;
                }
            }
            at += usize::from(raw[at - 1..].starts_with(b"\r\n"));
            if !is_blank {
                self.add_row(header, first, self.starts.len() - 1, self.is_cut && at == raw.len())?;
            }
            self.lines += 1 + memchr_iter(b'\n', &raw[row_start..at - 1]).count() as u32;
        }
        Ok(())
    }

    #[inline(always)]
    fn add_row(
        &mut self,
        header: &Header,
        first: usize,
        next: usize,
        is_cut: bool,
    ) -> Result<(), BadRow> {
        let is_empty = |cell: usize| self.starts[cell + 1] - self.starts[cell] == 1;
        if next - first < header.width || !(first + header.names.len()..next).all(is_empty) {
            self.check_width(header, first, next, is_cut)?;
        }
        self.rows.push(Row { first_cell: first as u32, line: self.lines });
        Ok(())
    }

    #[cold]
    fn check_width(
        &self,
        header: &Header,
        first: usize,
        next: usize,
        is_cut: bool,
    ) -> Result<(), BadRow> {
        let (found, expected) = (next - first, header.width);
        let is_filled = |&column: &usize| {
            !trim(text_of(&self.text, &self.starts, first + column).bytes()).is_empty()
        };
        let (column, problem) = if found >= expected {
            let Some(extra) = (header.names.len()..found).find(is_filled) else { return Ok(()) };
            let cause = "is a separator inside a cell, or are two rows joined?";
            (extra, format!("the row has {found} cells instead of {expected}; {cause}"))
        } else if is_cut {
            (found - 1, format!("the file is cut off mid-row, after {found} of {expected} cells"))
        } else {
            (found, format!("the row ends after {found} of {expected} cells"))
        };
        Err(BadRow { line: self.lines, column: Some(column), problem })
    }
}

#[inline(always)]
fn text_of<'a>(text: &'a [u8], starts: &[u32], cell: usize) -> Text<'a> {
    let (next, start) = (starts[cell + 1] as usize, starts[cell] as usize);
    Text { tail: &text[start..], len: next - start - 1 }
}

impl Cells for Grid {
    #[inline]
    fn rows(&self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        Cell::Text(text_of(&self.text, &self.starts, self.rows[row].first_cell as usize + column))
    }

    #[inline(always)]
    fn column(&self, column: usize, rows: Range<usize>) -> impl Iterator<Item = Cell<'_>> {
        let (text, starts) = (&self.text[..], &self.starts[column..]);
        let cell = move |row: &Row| Cell::Text(text_of(text, starts, row.first_cell as usize));
        self.rows[rows].iter().map(cell)
    }

    #[inline]
    fn line(&self, row: usize) -> u32 {
        self.rows[row].line
    }

    fn may_be_cut(&self, row: usize) -> bool {
        self.is_cut && self.line(row) + 1 == self.lines
    }
}

/// Appends the cell that starts at `at`, and gives its end and whether it was quoted. Gives `None`
/// if its quote is never closed.
#[inline]
fn unquote(raw: &[u8], mut at: usize, delimiter: u8, out: &mut Vec<u8>) -> Option<(usize, bool)> {
    at += raw[at..].iter().take_while(|&&byte| byte == b' ').count();
    let was_quoted = raw.get(at) == Some(&b'"');
    if was_quoted {
        loop {
            let close = at + 1 + raw[at + 1..].iter().position(|&byte| byte == b'"')?;
            out.extend_from_slice(&raw[at + 1..close]);
            at = close + 1;
            if raw.get(at) != Some(&b'"') {
                break;
            }
            out.push(b'"');
        }
    }
    let is_text = |&&byte: &&u8| byte != delimiter && byte != b'\n' && byte != b'\r';
    let end = at + raw[at..].iter().take_while(is_text).count();
    out.extend_from_slice(trim(&raw[at..end]));
    Some((end, was_quoted))
}

/// The length of the whole rows that `text` starts with. A line end between quotes ends no row.
pub(crate) fn whole_rows(text: &[u8], delimiter: u8) -> Option<usize> {
    // A final CR may be half of a CRLF.
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    let row_end =
        |from: usize, to: usize| Some(from + memrchr2(b'\n', b'\r', &text[from..to])? + 1);
    let (mut cut, mut outside_from) = (None, Some(0));
    for at in memchr_iter(b'"', text) {
        let Some(from) = outside_from else {
            outside_from = Some(at + 1);
            continue;
        };
        let before = text[..at].iter().rfind(|&&byte| byte != b' ');
        let starts_cell = before.is_none_or(|byte| [delimiter, b'\n', b'\r'].contains(byte));
        if starts_cell || at == from {
            (cut, outside_from) = (row_end(from, at).or(cut), None);
        }
    }
    outside_from.and_then(|from| row_end(from, text.len())).or(cut)
}
