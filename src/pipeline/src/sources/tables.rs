//! Files of the user's own tables.

use super::playback::SymbolMap;
use crate::blueprint::Blueprint;
use crate::day::Day;
use crate::error::{Result, refuse};
use crate::{Config, Error};
use std::path::Path;
use tickweir_files::{Options, TableFile};
use tickweir_journal::Record;
use tickweir_schema::{Column, ColumnType, Schema, Symbols, TableId, Timestamp, Value};

pub(super) fn file_options(config: &Config) -> Options {
    Options {
        zone: config.recipe.zone.clone(),
        layouts: config.layouts.clone(),
        ..Options::default()
    }
}

/// The column that orders a table's rows: `time`, or else its first timestamp.
pub fn time_column(schema: &Schema) -> Option<&Column> {
    let times = || schema.columns.iter().filter(|column| column.kind == ColumnType::Timestamp);
    times().find(|column| column.name == "time").or_else(|| times().next())
}

/// A file, read one row ahead.
pub(super) struct TableInput {
    table: TableId,
    schema: Schema,
    time_column: Option<Column>,
    file: TableFile,
    symbols: Symbols,
    map: SymbolMap,
    /// Empty at the end of the file.
    row: Vec<u8>,
    /// Of `row`, or of the last row that had one.
    time: Timestamp,
}

impl TableInput {
    pub fn open(blueprint: &Blueprint, name: &str, path: &Path, options: &Options) -> Result<Self> {
        let table = blueprint
            .find(name)
            .ok()
            .filter(|&found| blueprint.user_tables().any(|own| own == found));
        let Some(table) = table else {
            refuse!(
                "--input {name}: declare `{name}` as a [[table]] in the configuration; market files need no --input"
            );
        };
        let schema = blueprint.schema(table).clone();
        let (file, time_column) =
            (TableFile::open(path, &schema, options)?, time_column(&schema).cloned());
        let (symbols, map, row) = Default::default();
        let mut input =
            Self { table, schema, time_column, file, symbols, map, row, time: Timestamp::NULL };
        input.advance()?;
        Ok(input)
    }

    fn advance(&mut self) -> Result<(), Error> {
        self.row.clear();
        if let Some(row) = self.file.next_row(&mut self.symbols)? {
            self.row.extend_from_slice(row);
            if let Some(Value::Timestamp(time)) =
                self.time_column.as_ref().map(|column| column.get(row))
            {
                self.time = time;
            }
        }
        Ok(())
    }

    /// The next row's time, or `None` at the end. A table with no time sorts before all others.
    #[inline]
    pub fn next_time(&self) -> Option<Timestamp> {
        (!self.row.is_empty()).then_some(self.time)
    }

    /// The next row with its names, to tell one file from another.
    pub fn next_bytes(&self) -> Vec<u8> {
        [&self.row, zerocopy::IntoBytes::as_bytes(self.symbols.names())].concat()
    }

    pub fn start_day(&mut self) {
        self.map = SymbolMap::default();
    }

    pub fn submit_next(&mut self, day: &mut Day) -> Result<()> {
        self.map.map_row(&mut self.row, &self.schema, &self.symbols, day)?;
        day.submit(Record::Row { table: self.table, row: &self.row });
        self.advance()
    }
}

/// Opens a day: the engines' literals, then the tables that are declared with a `file`.
/// `skip` is how many of those rows the journal already holds.
pub(super) fn open_day(day: &mut Day, config: &Config, mut skip: u64) -> Result<()> {
    day.intern_literals()?;
    let (blueprint, options) =
        (day.blueprint.clone(), Options { date: Some(day.date), ..file_options(config) });
    for table in &blueprint.recipe.keys.table {
        let Some(path) = &table.file else { continue };
        let mut input =
            TableInput::open(&blueprint, table.name.as_ref(), &config.resolve(path), &options)?;
        while input.next_time().is_some() {
            if skip > 0 {
                skip -= 1;
                input.advance()?;
            } else {
                input.submit_next(day)?;
            }
            if day.is_batch_full() {
                day.commit(None)?;
            }
        }
    }
    day.commit(None)
}
