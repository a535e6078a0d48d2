//! Reading a log, ours or a q tickerplant's.

use super::HEADER;
use crate::Error;
use crate::request::Request;
use crate::wire::{Order, Reader, Value};
use jiff::civil::Date;
use memmap2::Mmap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub struct LogFile {
    path: PathBuf,
    bytes: Mmap,
}

pub struct Record<'a> {
    /// Counts from 1.
    pub number: u64,
    /// Where the next record starts.
    pub end: usize,
    /// The table and its data, unless the record is some other call.
    pub update: Option<(&'a [u8], Value<'a>)>,
}

impl LogFile {
    /// Whether `path` is a file that starts as a log does.
    pub fn is_one(path: &Path) -> bool {
        let mut start = [0; HEADER.len()];
        // A pipe would lose the bytes that were read.
        path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start[..4] == HEADER[..4]
    }

    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = File::open(path).map_err(Error::io(path))?;
        // SAFETY: a tickerplant only appends to its log, which leaves the mapped bytes as they are.
        let bytes = unsafe { Mmap::map(&file) }.map_err(Error::io(path))?;
        if bytes.len() < HEADER.len() || bytes[..4] != HEADER[..4] {
            return Err(Error::NotALog(path.to_owned()));
        }
        Ok(Self { path: path.to_owned(), bytes })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The date in a name such as `sym2024.08.22`.
    pub fn date(&self) -> Option<Date> {
        let name = self.path.file_name()?.as_encoded_bytes();
        name.windows(10).rev().find_map(|text| Date::strptime("%Y.%m.%d", text).ok())
    }

    /// Ends after the first error, since nothing marks where a record starts.
    pub fn records(&self) -> impl Iterator<Item = Result<Record<'_>, Error>> {
        let mut next = Some(Reader::new(&self.bytes[HEADER.len()..], Order::Little));
        (1..).map_while(move |number| {
            let mut reader = next.take().filter(|reader| !reader.rest().is_empty())?;
            let offset = self.size() - reader.rest().len();
            let damaged = |problem| Error::DamagedLog {
                path: self.path.clone(),
                record: number,
                offset,
                problem,
            };
            Some(reader.value().map_err(damaged).map(|value| {
                next = Some(reader);
                let update = match Request::parse(value) {
                    Ok(Request::Update { table, data }) => Some((table, data)),
                    _ => None,
                };
                Record { number, end: self.size() - reader.rest().len(), update }
            }))
        })
    }
}
