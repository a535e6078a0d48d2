//! Market files and tables in, CSV and Parquet out.
//!
//! [`MarketFiles`] turns vendors' files into ticks in feed order, [`TableFile`] reads a table of the
//! user's own, and [`read_snapshots`] the exchange's books. All three stand on `read`, which hides
//! compression, CSV dialects and Parquet behind rows of cells.

pub mod arrow;
mod cells;
mod error;
mod market;
mod read;
mod snapshot;
mod table;
mod write;

pub use cells::CellFile;
pub use error::FileError;
pub use market::{Batch, LayoutConfig, MarketFiles};
pub use read::key;
pub use snapshot::{Level, Snapshot, for_each_snapshot, read_snapshots};
pub use table::TableFile;
pub use write::{
    CsvFormat, CsvWriter, Packing, ParquetFile, ParquetWriter, RowGroup, write_csv_text,
};

use jiff::civil::Date;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use tickweir_schema::Zone;

#[derive(Clone, Debug)]
pub struct Options {
    /// The date of rows that have none, in a file whose path has none.
    pub date: Option<Date>,
    /// The zone of times without an offset. The vendors' layouts keep Beijing time regardless.
    pub zone: Zone,
    /// The user's column maps, which are tried before the built-in layouts.
    pub layouts: Vec<LayoutConfig>,
    /// Bytes of the files on disk that are done with. Bytes waiting in the sort count half.
    pub progress: Arc<AtomicU64>,
    /// Once set, [`MarketFiles`] ends early, even in the middle of a long sort.
    pub stop: Arc<AtomicBool>,
    /// Bytes of ticks that are held before they move to disk.
    pub sort_memory: usize,
    /// Where they go: `TMPDIR`, or else `/var/tmp`, since `/tmp` is often memory.
    pub sort_dir: PathBuf,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            date: None,
            zone: Zone::default(),
            layouts: Vec::new(),
            progress: Arc::default(),
            stop: Arc::default(),
            sort_memory: 64 << 20,
            sort_dir: std::env::var_os("TMPDIR").map_or("/var/tmp".into(), PathBuf::from),
        }
    }
}
