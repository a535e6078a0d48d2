//! Tables out.

mod csv;
mod parquet;

pub(crate) use csv::unguard;
pub use csv::{CsvFormat, CsvWriter, write_text as write_csv_text};
pub use parquet::{Packing, ParquetFile, ParquetWriter, RowGroup};
