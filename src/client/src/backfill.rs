//! Rows that a ring has overwritten, read back from the history.

use crate::Error;
use crate::tables::check_schema;
use crate::today::{Packed, Runs, Today, read_at, read_tail};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tickweir_schema::Schema;

/// Consecutive rows of one ring.
#[derive(Default)]
struct Window {
    first_row: u64,
    /// Where in `rows` each of them is.
    places: Vec<u32>,
    rows: Vec<u8>,
}

impl Window {
    /// The rest of the run or tail that holds row `number`.
    fn read(runs: &Runs, tail: &File, row_size: usize, number: u64) -> io::Result<Self> {
        if number >= runs.rows {
            let rows = read_tail(tail, row_size, number - runs.rows)?;
            let places = (0..(rows.len() / row_size) as u32).collect();
            return Ok(Self { first_row: number, places, rows });
        }
        let run = runs.list[runs.list.partition_point(|run| run.first_row <= number) - 1];
        let places = read_at(&runs.file, run.places_at, run.header.rows as usize)?;
        let (mut packed, mut rows) =
            (Packed::default(), Vec::with_capacity(places.len() * row_size));
        let fill = |bytes: &mut [u8]| runs.file.read_exact_at(bytes, run.rows_at);
        packed.load(run.header.bytes as usize, row_size, fill)?;
        while !packed.is_empty() {
            packed.unpack_span(&mut rows)?;
        }
        Ok(Self { first_row: run.first_row, places, rows })
    }
}

pub(crate) struct Backfill {
    data_dir: PathBuf,
    schema: Schema,
    /// One for each ring that has been lapped.
    windows: Vec<Window>,
}

impl Backfill {
    /// How long a history that has just started, or has just met a new day, may take to show.
    const PATIENCE: Duration = Duration::from_secs(1);

    pub fn new(data_dir: &Path, schema: &Schema, journal: u64) -> Result<Self, Error> {
        let backfill =
            Self { data_dir: data_dir.to_owned(), schema: schema.clone(), windows: Vec::new() };
        backfill.open(journal).map(|_| backfill)
    }

    /// The day, and the table's place in it.
    fn open(&self, journal: u64) -> Result<(Today, usize), Error> {
        let start = Instant::now();
        let today = loop {
            match Today::open(&self.data_dir, journal)? {
                Some(today) => break today,
                None if start.elapsed() > Self::PATIENCE => return Err(self.absent()),
                None => std::thread::sleep(Duration::from_millis(5)),
            }
        };
        let table = today.table(&self.schema.name).ok_or_else(|| self.absent())?;
        check_schema(&today.catalog.tables[table].schema, &self.schema)?;
        Ok((today, table))
    }

    fn absent(&self) -> Error {
        Error::NoHistory { table: self.schema.name.clone(), data_dir: self.data_dir.clone() }
    }

    /// Makes row `number` ready for [`Self::copy`]. False if the history has yet to reach it.
    pub fn fetch(&mut self, journal: u64, ring: usize, number: u64) -> Result<bool, Error> {
        let (today, table) = self.open(journal)?;
        let (runs, tail) = today.ring(table, ring)?.ok_or_else(|| self.absent())?;
        let window = Window::read(&runs, &tail, self.schema.row_size, number)
            .map_err(|error| Error::io(&today.folder.0, "read", error))?;
        let found = !window.places.is_empty();
        self.windows.resize_with(self.windows.len().max(ring + 1), Window::default);
        self.windows[ring] = window;
        Ok(found)
    }

    #[inline(never)]
    pub fn copy(&self, ring: usize, number: u64, row: &mut [u8]) -> bool {
        let found = self.windows.get(ring).and_then(|window| {
            let place = window.places.get(number.checked_sub(window.first_row)? as usize)?;
            window.rows.get(*place as usize * row.len()..)?.get(..row.len())
        });
        found.map(|found| row.copy_from_slice(found)).is_some()
    }

    /// For when row numbers start afresh.
    pub fn forget(&mut self) {
        self.windows.clear();
    }
}
