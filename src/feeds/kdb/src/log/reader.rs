//! Reading a log, ours or a q tickerplant's.

use super::HEADER;
use crate::Error;
use crate::request::Request;
use crate::rows::Day;
use crate::wire::{Order, Reader, Type, Value, WireError};
use jiff::civil::Date;
use memmap2::Mmap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use tickweir_schema::NULL_I64;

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

    /// By which the log is known again after it has grown.
    pub fn first_record(&self) -> &[u8] {
        let first = self.records().next().and_then(Result::ok);
        &self.bytes[HEADER.len()..first.map_or(HEADER.len(), |record| record.end)]
    }

    /// The date in a name such as `sym2024.08.22`, or else of the timestamp that its data starts with.
    pub fn date(&self) -> Option<Date> {
        let name = self.path.file_name()?.as_encoded_bytes();
        name.windows(10).rev().find_map(parse_date).or_else(|| {
            let (Value::List(mut columns) | Value::Table { mut columns, .. }) =
                self.records().next()?.ok()?.update?.1
            else {
                return None;
            };
            let (Value::Atom(times) | Value::Vector(times)) = columns.pop()? else { return None };
            let first = times.try_integers(Err).err().filter(|&first| first != NULL_I64)?;
            (times.kind == Type::Timestamp).then(|| Day::date_of(first))
        })
    }

    /// The logs that `path` stands for: itself, or those in it whose names end with a date.
    pub fn find(path: &Path) -> Vec<PathBuf> {
        let is_dated = |path: &PathBuf| {
            let end = path.as_os_str().as_encoded_bytes().last_chunk::<10>();
            end.and_then(|end| parse_date(end)).is_some()
        };
        let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut found: Vec<_> = entries.filter(is_dated).chain([path.to_owned()]).collect();
        found.retain(|path| is_log(path));
        found.sort();
        found
    }

    /// Ends after the first error, since nothing marks where a record starts.
    pub fn records(&self) -> impl Iterator<Item = Result<Record<'_>, Error>> {
        let mut next = Some(Reader::new(&self.bytes[HEADER.len()..], Order::Little));
        (1..).map_while(move |number| {
            let mut reader = next.take().filter(|reader| !reader.rest().is_empty())?;
            let offset = self.size() - reader.rest().len();
            let value = match reader.value() {
                // Zeros, as a power cut leaves them, read as empty lists.
                Ok(Value::List(list)) if list.is_empty() => Err(WireError::Truncated),
                value => value,
            };
            Some(value.map_err(|problem| self.damage(number, offset, problem)).map(|value| {
                next = Some(reader);
                let update = match Request::parse(value) {
                    Ok(Request::Update { table, data }) => Some((table, data)),
                    _ => None,
                };
                Record { number, end: self.size() - reader.rest().len(), update }
            }))
        })
    }

    /// Damage is a torn tail only if no update starts after it.
    fn damage(&self, record: u64, offset: usize, problem: WireError) -> Error {
        const UPDATE_START: &[u8] = b"\x03\0\0\0\xf5upd\0";
        let (path, rest) = (self.path.clone(), &self.bytes[offset..]);
        match memchr::memmem::find(rest.get(UPDATE_START.len()..).unwrap_or(&[]), UPDATE_START) {
            Some(_) => Error::DamagedLog { path, record, offset, problem },
            None => Error::TornLog { path, record, bytes: rest.len() },
        }
    }
}

fn parse_date(text: &[u8]) -> Option<Date> {
    Date::strptime("%Y.%m.%d", text).ok().filter(|_| text[0].is_ascii_digit())
}

fn is_log(path: &Path) -> bool {
    let mut start = [0; HEADER.len()];
    // A pipe would lose the bytes that were read.
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start[..4] == HEADER[..4]
}
