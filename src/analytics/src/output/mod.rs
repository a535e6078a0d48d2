//! Results as files, summaries and a page.

mod charts;
mod days;
mod report;
mod summary;

pub use days::Days;
pub use report::report;
pub use summary::summarise;

use crate::error::{Error, Result};
use crate::parallel;
use crate::table::Table;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use tickweir_files::arrow::arrow_schema;
use tickweir_files::{CsvFormat, Packing, ParquetFile};
use tickweir_schema::Zone;

/// The rows that one thread formats at a time.
const PIECE_ROWS: usize = 512;
const GROUP_ROWS: usize = 8_192;

pub fn write_csv(table: &Table, zone: &Zone, out: &mut impl Write) -> io::Result<()> {
    let (format, mut header) = (CsvFormat::new(&table.schema, zone.clone()), Vec::new());
    format.header(&mut header);
    out.write_all(&header)?;
    let (row_size, piece_size) = (table.schema.row_size, PIECE_ROWS * table.schema.row_size);
    let spell = |format: &mut CsvFormat, piece: &[u8]| {
        let mut text = Vec::with_capacity(2 * piece.len());
        piece.chunks_exact(row_size).for_each(|row| format.row(row, &table.symbols, &mut text));
        Ok(text)
    };
    for round in table.bytes.chunks(8 * parallel::threads() * piece_size) {
        let texts = parallel::map(round.chunks(piece_size).collect(), || Ok(format.clone()), spell);
        texts.map_err(io::Error::other)?.iter().try_for_each(|text| out.write_all(text))?;
    }
    out.flush()
}

fn write_parquet(table: &Table, zone: &Zone, file: File) -> io::Result<()> {
    let (schema, symbols) = (&table.schema, &table.symbols);
    let mut file =
        ParquetFile::start(file, schema, zone, arrow_schema(schema, zone), Packing::Results)?;
    let groups: Vec<_> = table.bytes.chunks(GROUP_ROWS * schema.row_size).collect();
    file.write_groups(&groups, symbols, |rows, group| group.push(rows, symbols))?;
    file.finish().map(drop)
}

/// Writes Parquet if the name ends in `.parquet`, and otherwise CSV.
pub fn write_file(table: &Table, zone: &Zone, path: &Path) -> Result<()> {
    let write = || {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet")) {
            return write_parquet(table, zone, File::create(path)?);
        }
        write_csv(table, zone, &mut File::create(path)?)
    };
    write().map_err(|error| Error::in_file(path, error))
}
