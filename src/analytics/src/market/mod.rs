//! Market data, read so that one stock at a time need be in memory.
//!
//! A table is a list of parts: files, or days of the history. A part is indexed when it is first
//! needed. Parquet row groups that are in order of symbol stay where they lie, and are decoded as
//! each stock's turn comes. Anything else is read once and shelved by stock, on disk if it is large.

mod batches;
mod cells;
mod feed;
mod index;
mod parquet;
mod shelf;
mod ticks;

pub(crate) use feed::{Feed, Store};
pub(crate) use ticks::{NULL, Ticks, Word, float, null_of, word};

use crate::error::Result;
use crate::input::{Content, Roles};
use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use jiff::civil::Date;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use tickweir_files::{Options, key};
use tickweir_schema::ColumnType;

/// Where the ticks of each table are.
#[derive(Default)]
pub struct Market {
    tables: BTreeMap<String, Vec<Part>>,
}

pub(crate) struct Part {
    source: Source,
    /// If this is known, the part is not opened unless an order needs the day.
    date: Option<Date>,
}

enum Source {
    File(PathBuf),
    Batches(Box<dyn Batches>),
}

/// Ticks in order of arrival, from somewhere other than a file.
pub trait Batches: Send + Sync {
    fn schema(&self) -> SchemaRef;

    /// Passes on the named columns of every row.
    fn read(&self, columns: &[&str], each: &mut dyn FnMut(RecordBatch) -> Result<()>)
    -> Result<()>;
}

impl Market {
    /// Adds a CSV or Parquet file to a table, such as `trade` or `quote`. Give its `date` if it
    /// holds just that day.
    pub fn add_file(&mut self, table: &str, path: impl Into<PathBuf>, date: Option<Date>) {
        self.add(table, Part { source: Source::File(path.into()), date });
    }

    pub fn add_batches(&mut self, table: &str, batches: impl Batches + 'static, date: Date) {
        self.add(table, Part { source: Source::Batches(Box::new(batches)), date: Some(date) });
    }

    fn add(&mut self, table: &str, part: Part) {
        let parts = self.tables.entry(table.to_owned()).or_default();
        parts.insert(parts.partition_point(|earlier| earlier.date <= part.date), part);
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables.contains_key(table)
    }

    pub(crate) fn parts(&self, table: &str) -> &[Part] {
        self.tables.get(table).map_or(&[], Vec::as_slice)
    }

    /// The columns that expressions may name: the standard ones, then those of the latest part.
    pub(crate) fn columns(
        &self,
        table: &str,
        roles: &Roles,
        options: &Options,
    ) -> Result<Vec<Field>> {
        let mut columns = standard_columns(roles);
        let (path, own) = match self.parts(table).last().map(|part| &part.source) {
            None => return Ok(columns),
            Some(Source::Batches(source)) => (Path::new(table), batches::fields(&source.schema())),
            Some(Source::File(path)) => match parquet::ParquetFile::open(path)? {
                Some(file) => (&**path, batches::fields(file.schema())),
                None => (&**path, cells::fields(path, roles, options)?),
            },
        };
        let header: Vec<_> = own.iter().map(|(name, _)| name.clone()).collect();
        let taken = roles.find(&header, path)?;
        let others = own.into_iter().enumerate().filter(|(at, _)| !taken.contains(&Some(*at)));
        columns.extend(others.map(|(_, field)| field).filter(|(name, _)| !name.is_empty()));
        Ok(columns)
    }
}

pub(crate) type Field = (String, ColumnType);

pub(crate) fn standard_columns(roles: &Roles) -> Vec<Field> {
    let loaded =
        roles.all.iter().filter(|role| matches!(role.content, Content::Time | Content::Number));
    loaded.map(|role| (role.name.to_owned(), role.content.column_type())).collect()
}

/// What a run needs of one table.
pub(crate) struct Request {
    pub table: String,
    pub roles: Roles,
    /// The time, then the other columns in use.
    pub columns: Vec<Field>,
}

/// Where a file keeps what is requested.
struct Places {
    sym: usize,
    date: Option<usize>,
    /// A column that the file lacks is null.
    columns: Vec<Option<usize>>,
}

impl Request {
    fn places(&self, header: &[String], path: &Path) -> Result<Places> {
        let found = self.roles.find(header, path)?;
        let place = |name: &str| match self.roles.all.iter().position(|role| role.name == name) {
            Some(role) => found[role],
            None => header.iter().position(|own| key(own) == key(name)),
        };
        let columns = self.columns.iter().map(|(name, _)| place(name)).collect();
        Ok(Places { sym: place("sym").expect("it is required"), date: place("date"), columns })
    }
}

impl Places {
    fn used(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().flatten().copied()
    }
}
