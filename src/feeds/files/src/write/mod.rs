//! Tables out.

mod csv;
mod parquet;

pub(crate) use csv::unguard;
pub use csv::{CsvFormat, CsvWriter};
pub use parquet::ParquetWriter;
