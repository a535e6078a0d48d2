//! The files in which the history writes an unsealed day down. SQL and resuming readers share them.
//!
//! ```text
//! DATA_DIR/today/JOURNAL_ID/
//!   progress              journal bytes written down; its writer holds a lock on it
//!   catalog               a version line, then the kept tables
//!   symbols               names in order of id, written before any row that uses them
//!   TABLE.RING.runs       run after run:  header | span... | place... | each span's rows
//!   TABLE.RING.FIRST.tail the rows after the last run, in arrival order
//! ```
//!
//! A run's rows are sorted by symbol, then arrival, and [packed](pack_span) a span at a time. Its
//! places say where each arrival went. Files only grow, so their lengths say what is complete.
//! They mean something only while their writer lives: the next one starts again from the journal.

use crate::{Catalog, Error};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use tickweir_schema::cpu::tuned;
use tickweir_schema::packing::{pack, room, unpack};
use tickweir_schema::{MAX_ROW_BYTES, Name, SymbolId, Symbols};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// The first line of `catalog`.
pub const SIGNATURE: &str = "tickweir today 2\n";

/// What a span's first row is packed against.
static ZEROS: [u8; MAX_ROW_BYTES] = [0; MAX_ROW_BYTES];

/// Where one journal's files are.
#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn root(data_dir: &Path) -> PathBuf {
        data_dir.join("today")
    }

    pub fn new(data_dir: &Path, journal: u64) -> Self {
        Self(Self::root(data_dir).join(format!("{journal:016x}")))
    }

    pub fn progress(&self) -> PathBuf {
        self.0.join("progress")
    }

    pub fn catalog(&self) -> PathBuf {
        self.0.join("catalog")
    }

    pub fn symbols(&self) -> PathBuf {
        self.0.join("symbols")
    }

    /// `table` is a place in the catalog.
    pub fn runs(&self, table: usize, ring: usize) -> PathBuf {
        self.0.join(format!("{table}.{ring}.runs"))
    }

    pub fn tail(&self, table: usize, ring: usize, first_row: u64) -> PathBuf {
        self.0.join(format!("{table}.{ring}.{first_row}.tail"))
    }
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct RunHeader {
    pub rows: u32,
    pub spans: u32,
    /// Of all its packed rows.
    pub bytes: u64,
}

/// The next so many rows of a run are this symbol's.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Span {
    pub symbol: SymbolId,
    pub rows: u32,
    pub bytes: u32,
}

/// Appends a span: its count of rows, and then each of them packed against the one before.
pub fn pack_span<'a>(
    rows: impl ExactSizeIterator<Item = &'a [u8]>,
    size: usize,
    out: &mut Vec<u8>,
) {
    out.extend((rows.len() as u32).to_le_bytes());
    let (mut end, mut previous) = (out.len(), &ZEROS[..size]);
    out.resize(end + rows.len() * room(size), 0);
    tuned(
        #[inline(always)]
        || {
            for row in rows {
                end += pack(row, std::mem::replace(&mut previous, row), &mut out[end..]);
            }
        },
    );
    out.truncate(end);
}

/// Whole spans, to be unpacked one by one.
#[derive(Default)]
pub struct Packed {
    /// With a row's room after the spans.
    bytes: Vec<u8>,
    unread: Range<usize>,
    row_size: usize,
}

impl Packed {
    /// Takes `len` bytes, which `fill` provides, in place of any that are left.
    pub fn load(
        &mut self,
        len: usize,
        row_size: usize,
        fill: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        self.bytes.resize(self.bytes.len().max(len + room(row_size)), 0);
        (self.unread, self.row_size) = (0..0, row_size);
        fill(&mut self.bytes[..len]).map(|()| self.unread = 0..len)
    }

    pub fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    /// Appends the next span's rows.
    pub fn unpack_span(&mut self, rows: &mut Vec<u8>) -> io::Result<()> {
        let Self { bytes, unread, row_size } = self;
        let unpacked = tuned(
            #[inline(always)]
            || {
                let count = u32::from_le_bytes(*bytes[unread.clone()].first_chunk()?) as usize;
                let (start, mut at, mut previous) = (rows.len(), unread.start + 4, &ZEROS[..]);
                rows.resize(start + count.min(unread.len()) * *row_size, 0);
                for row in rows[start..].chunks_exact_mut(*row_size) {
                    at += unpack(&bytes[at..], previous, row)?;
                    previous = row;
                }
                Some(at)
            },
        );
        unread.start = unpacked.unwrap_or(unread.end);
        unpacked.map(drop).ok_or(ErrorKind::InvalidData.into())
    }
}

/// Where a run lies, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub header: RunHeader,
    pub first_row: u64,
    pub spans_at: u64,
    pub places_at: u64,
    pub rows_at: u64,
}

/// The complete runs of a file.
#[derive(Debug)]
pub struct Runs {
    pub file: File,
    pub list: Vec<Run>,
    pub rows: u64,
    end: u64,
}

impl Runs {
    pub fn new(file: File) -> Self {
        Self { file, list: Vec::new(), rows: 0, end: 0 }
    }

    /// Finds the runs that were added since the last call.
    pub fn refresh(&mut self) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        while self.end + size_of::<RunHeader>() as u64 <= length {
            let header: RunHeader = read_at(&self.file, self.end, 1)?[0];
            let spans_at = self.end + size_of::<RunHeader>() as u64;
            let places_at = spans_at + u64::from(header.spans) * size_of::<Span>() as u64;
            let rows_at = places_at + u64::from(header.rows) * size_of::<u32>() as u64;
            let end = rows_at + header.bytes;
            if end > length {
                break;
            }
            self.list.push(Run { header, first_row: self.rows, spans_at, places_at, rows_at });
            (self.rows, self.end) = (self.rows + u64::from(header.rows), end);
        }
        Ok(())
    }
}

/// `count` values from `offset` on.
pub fn read_at<T: FromBytes + IntoBytes + Clone>(
    file: &File,
    offset: u64,
    count: usize,
) -> io::Result<Vec<T>> {
    let mut values = vec![T::new_zeroed(); count];
    file.read_exact_at(values.as_mut_slice().as_mut_bytes(), offset)?;
    Ok(values)
}

/// The whole rows of a tail, less the first `skip`.
pub fn read_tail(tail: &File, row_size: usize, skip: u64) -> io::Result<Vec<u8>> {
    let rows = (tail.metadata()?.len() / row_size as u64).saturating_sub(skip);
    read_at(tail, skip * row_size as u64, rows as usize * row_size)
}

/// A day that a living history is writing down.
#[derive(Debug)]
pub struct Today {
    pub folder: Folder,
    pub catalog: Catalog,
    progress: File,
}

impl Today {
    /// `None` if no history is following that journal.
    pub fn open(data_dir: &Path, journal: u64) -> Result<Option<Self>, Error> {
        let folder = Folder::new(data_dir, journal);
        let Some(progress) = open(&folder.progress())?.filter(is_locked) else { return Ok(None) };
        let path = folder.catalog();
        let Some(file) = open(&path)? else { return Ok(None) };
        let text = io::read_to_string(file).map_err(|error| Error::io(&path, "read", error))?;
        let catalog = text.strip_prefix(SIGNATURE).and_then(Catalog::parse);
        Ok(Some(Self { folder, catalog: catalog.ok_or(Error::Damaged(path))?, progress }))
    }

    /// Whether its writer lives. If so, whatever was opened before the call is that writer's.
    pub fn is_kept(&self) -> bool {
        is_locked(&self.progress)
    }

    /// A length of the journal, all of whose rows are here. `u64::MAX` once the day has ended.
    pub fn progress(&self) -> io::Result<u64> {
        Ok(read_at(&self.progress, 0, 1)?[0])
    }

    pub fn table(&self, name: &str) -> Option<usize> {
        self.catalog.tables.iter().position(|table| table.schema.name == name)
    }

    /// A ring's runs, and the tail that follows the last of them. `None` if the writer has gone.
    pub fn ring(&self, table: usize, ring: usize) -> Result<Option<(Runs, File)>, Error> {
        let path = self.folder.runs(table, ring);
        let Some(file) = open(&path)? else { return Ok(None) };
        let mut runs = Runs::new(file);
        Ok(self.tail(table, ring, &mut runs)?.map(|tail| (runs, tail)))
    }

    /// Brings `runs` up to date, and opens the tail that follows them.
    pub fn tail(&self, table: usize, ring: usize, runs: &mut Runs) -> Result<Option<File>, Error> {
        // The writer goes new tail, run, remove old tail. So a tail is missing only if there is a
        // run that has not been seen.
        let mut seen = None;
        loop {
            runs.refresh().map_err(|error| Error::io(&self.folder.0, "read", error))?;
            let tail = open(&self.folder.tail(table, ring, runs.rows))?;
            if tail.is_some() || seen.replace(runs.rows) == Some(runs.rows) {
                return Ok(tail.filter(|_| self.is_kept()));
            }
        }
    }

    /// The names behind every row that was read before the call. `None` if the writer has gone.
    pub fn symbols(&self) -> Result<Option<Symbols>, Error> {
        let path = self.folder.symbols();
        let bytes = fs::read(&path).map_err(|error| Error::io(&path, "read", error));
        if !self.is_kept() {
            return Ok(None);
        }
        let mut symbols = Symbols::default();
        for bytes in bytes?.chunks_exact(Name::MAX_BYTES) {
            let mut name = Name::new_zeroed();
            name.as_mut_bytes().copy_from_slice(bytes);
            symbols.intern(&name)?;
        }
        Ok(Some(symbols))
    }
}

fn open(path: &Path) -> Result<Option<File>, Error> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some).map_err(|error| Error::io(path, "read", error)),
    }
}

/// Whether a writer holds its exclusive lock. Readers do not stand in each other's way.
fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}
