//! The pipeline as a library.

mod hot_path;
mod sequencing;
mod threads;

use std::path::Path;
use std::sync::{Arc, Mutex};
use tickweir_pipeline::{Config, Consumer, ConsumerError, Output, Pipeline};
use tickweir_schema::{Row, Schema, Symbols, Zone};

#[global_allocator]
static ALLOCATOR: tickweir_testkit::CountingAllocator = tickweir_testkit::CountingAllocator;

const DATE: jiff::civil::Date = jiff::civil::date(2024, 1, 2);

fn pipeline(config: &str) -> Pipeline {
    Pipeline::new(Config::parse(config, Path::new("test.toml")).unwrap()).unwrap()
}

/// The rows of each table that was asked for.
#[derive(Default)]
struct Rows(Vec<Vec<u8>>);

impl Rows {
    fn of(tables: &[&str]) -> (Arc<Mutex<Self>>, Output) {
        let rows = Arc::new(Mutex::new(Self(vec![Vec::new(); tables.len()])));
        (
            rows.clone(),
            Output {
                tables: tables.iter().map(|&table| table.to_owned()).collect(),
                consumer: rows,
            },
        )
    }

    fn typed<R: Row>(&self, table: usize) -> Vec<R> {
        self.0[table].chunks(size_of::<R>()).map(|row| R::read_from_bytes(row).unwrap()).collect()
    }
}

impl Consumer for Rows {
    fn start_day(
        &mut self,
        _: jiff::civil::Date,
        _: &[Schema],
        _: &Zone,
    ) -> Result<(), ConsumerError> {
        Ok(())
    }

    fn row(
        &mut self,
        table: usize,
        _: usize,
        row: &[u8],
        _: &Symbols,
    ) -> Result<(), ConsumerError> {
        self.0[table].extend(row);
        Ok(())
    }
}
