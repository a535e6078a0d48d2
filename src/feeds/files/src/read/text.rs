//! Text files: finds the header, and cuts the rest into blocks of whole rows.

use super::grid::{Grid, whole_rows};
use super::header::{Header, decode};
use super::input::Bytes;
use std::io::{self, Read};

/// The header must lie within so many bytes and lines of the start.
const HEAD_BYTES: usize = 64 << 10;
const HEAD_LINES: usize = 50;
/// A block and its cells stay in a core's own cache.
const BLOCK_BYTES: usize = 256 << 10;
const MAX_ROW_BYTES: usize = 4 << 20;
const DELIMITERS: [u8; 4] = *b",;\t|";

pub(super) struct TextBody {
    bytes: Bytes,
    /// Read, but not yet handed on from `start`.
    ahead: Vec<u8>,
    start: usize,
    /// The first block is only what was read for the header, so that a look at a file is cheap.
    block_bytes: usize,
    is_drained: bool,
    pub starts_as_utf8: bool,
}

struct Line<'a> {
    text: &'a [u8],
    number: u64,
    start: usize,
    end: usize,
}

impl Line<'_> {
    fn header(&self, file: &str, delimiter: u8) -> Header {
        let is_utf8 = str::from_utf8(self.text).is_ok();
        let cells = Grid::split_line(self.text, delimiter);
        let names = cells.iter().map(|name| decode(name, is_utf8).trim().to_owned()).collect();
        Header::of_text(file.to_owned(), names, delimiter, self.number + 1)
    }

    /// The line split by each delimiter that it holds.
    fn headers(&self, file: &str) -> impl Iterator<Item = Header> {
        let is_candidate = |delimiter: &u8| *delimiter == b',' || self.text.contains(delimiter);
        DELIMITERS.into_iter().filter(is_candidate).map(|delimiter| self.header(file, delimiter))
    }
}

fn named_columns(header: &Header) -> usize {
    header.names.iter().filter(|name| !name.is_empty()).count()
}

impl TextBody {
    pub fn new(mut bytes: Bytes) -> io::Result<Self> {
        let mut ahead = vec![0; HEAD_BYTES];
        let len = fill(&mut bytes, &mut ahead)?;
        ahead.truncate(len);
        if ahead.get(257..262) == Some(b"ustar") && ahead[..100].contains(&0) {
            return Err(io::Error::other("this is a tar archive; unpack it first"));
        }
        let starts_as_utf8 =
            str::from_utf8(&ahead).err().is_none_or(|cut| cut.error_len().is_none());
        Ok(Self {
            bytes,
            ahead,
            starts_as_utf8,
            start: 0,
            block_bytes: 0,
            is_drained: len < HEAD_BYTES,
        })
    }

    fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        let mut end = 0;
        (1..).map_while(move |number| {
            let (start, rest) = (end, Some(&self.ahead[end..]).filter(|rest| !rest.is_empty())?);
            let len = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
            end += rest.len().min(len + 1 + usize::from(rest[len..].starts_with(b"\r\n")));
            Some(Line { text: &rest[..len], number, start, end })
        })
    }

    pub fn find_header<T>(
        &mut self,
        file: String,
        mut recognise: impl FnMut(&Header) -> Option<T>,
    ) -> (Header, Option<T>) {
        let (mut best, mut start, mut found) =
            (Header::of_text(file.clone(), vec![], b',', 1), 0, None);
        'search: for line in self.lines().take(HEAD_LINES) {
            for header in line.headers(&file) {
                found = recognise(&header);
                // A title has fewer cells than the header, and a row of data no more.
                let is_wider =
                    header.width > best.width && named_columns(&header) > named_columns(&best);
                let is_fuller = named_columns(&header) > 2 * named_columns(&best);
                if found.is_some() || is_wider || is_fuller {
                    (best, start) = (header, line.end);
                }
                if found.is_some() {
                    break 'search;
                }
            }
        }
        self.start = start;
        (best, found)
    }

    /// Goes back to the first row, which sets the delimiter and the width.
    pub fn start_without_header(&mut self, file: String, skip_lines: usize) -> Header {
        let first = self.lines().skip(skip_lines).find(|line| !line.text.trim_ascii().is_empty());
        let widest = first.as_ref().and_then(|line| line.headers(&file).max_by_key(named_columns));
        let (start, number) = first.map_or((self.ahead.len(), 1), |line| (line.start, line.number));
        self.start = start;
        let (cells, width, delimiter) =
            widest.map_or((0, 0, b','), |row| (row.names.len(), row.width, row.delimiter));
        let mut header = Header::of_text(file, vec![String::new(); cells], delimiter, number);
        header.width = width;
        header
    }

    pub fn read(&mut self, grid: &mut Grid, delimiter: u8) -> io::Result<bool> {
        let mut len = self.ahead.len() - self.start;
        grid.buffer(len).copy_from_slice(&self.ahead[self.start..]);
        self.ahead.clear();
        self.start = 0;
        loop {
            let wanted = std::mem::replace(&mut self.block_bytes, BLOCK_BYTES);
            if !self.is_drained {
                let got = fill(&mut self.bytes, &mut grid.buffer(len + wanted)[len..])?;
                (len, self.is_drained) = (len + got, got < wanted);
            }
            let text = grid.buffer(len);
            if self.is_drained {
                return Ok(len > 0);
            }
            if let Some(cut) = whole_rows(text, delimiter) {
                self.ahead.extend_from_slice(&text[cut..]);
                grid.buffer(cut);
                return Ok(true);
            }
            if len > MAX_ROW_BYTES {
                return Err(io::Error::other("the row is over 4 MiB long; is a quote left open?"));
            }
        }
    }

    pub fn consumed(&self) -> u64 {
        self.bytes.consumed()
    }
}

/// Reads until `buffer` is full or the file ends.
fn fill(bytes: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut len = 0;
    while len < buffer.len() {
        match bytes.read(&mut buffer[len..]) {
            Ok(0) => break,
            Ok(got) => len += got,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                return Err(io::Error::other("the compressed file is cut off"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(len)
}
