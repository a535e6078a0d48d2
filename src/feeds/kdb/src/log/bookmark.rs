//! The file beside a log that says which rows the log's first bytes hold.

use super::HEADER;
use crate::rows::Table;
use crate::wire::Put;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;
pub const EXTENSION: &str = "bookmark";

/// By table: the number of the next row in each of its rings.
pub type Positions = BTreeMap<String, Vec<u64>>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bookmark {
    version: u32,
    pub date: Option<Date>,
    pub journal: u64,
    /// The pipeline's, within which row numbers keep their meaning.
    pub lineage: u64,
    /// A digest of the tables and their q types.
    tables: u32,
    /// The host's boot, which unsynced bytes do not outlive. `None` once they are synced.
    pub boot: Option<String>,
    pub bytes: u64,
    pub messages: u64,
    /// Only from versions that left holes.
    #[serde(skip_serializing)]
    missed_rows: u64,
    pub positions: Positions,
    /// Whether the log has its whole day.
    pub ended: bool,
}

impl Bookmark {
    /// That of an empty log.
    pub fn new(tables: &[Table]) -> Self {
        let mut described = Vec::new();
        for table in tables {
            table.write_empty(described.put_symbol(table.name()));
        }
        let (tables, bytes) = (crc32fast::hash(&described), HEADER.len() as u64);
        Self { version: VERSION, tables, bytes, ..Self::default() }
    }

    pub fn path(log: &Path) -> PathBuf {
        log.with_added_extension(EXTENSION)
    }

    pub fn read(log: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::path(log)).ok()?).ok()
    }

    /// Whether `log` is sure to hold what this says, in the form that `new` would write.
    pub fn holds(&self, log: &Path, new: &Self) -> bool {
        (self.version, self.tables, self.missed_rows) == (new.version, new.tables, 0)
            && self.boot.as_ref().is_none_or(|old| *old == boot())
            && log.metadata().is_ok_and(|file| file.len() >= self.bytes)
    }
}

pub fn boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}
