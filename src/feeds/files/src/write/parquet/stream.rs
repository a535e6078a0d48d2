//! A Parquet file of rows that come one at a time.

use super::{BATCH_BYTES, Packing, ParquetFile, RowGroup};
use crate::arrow::BatchBuilder;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempPath;
use tickweir_schema::{Schema, Symbols, Zone};

/// Of the rows as they came.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// Writes the types of [`crate::arrow`], compressed with zstd. The file appears, whole, at
/// [`ParquetWriter::finish`]; dropping the writer before that leaves nothing.
pub struct ParquetWriter {
    file: ParquetFile,
    group: RowGroup,
    pending: BatchBuilder,
    batch_rows: usize,
    draft: TempPath,
    path: PathBuf,
}

impl ParquetWriter {
    pub fn create(path: impl AsRef<Path>, schema: &Schema, zone: Zone) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let (file, draft) = tempfile::Builder::new()
            .prefix(".tickweir-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(&path))?
            .into_parts();
        let pending = BatchBuilder::new(schema, &zone);
        let file = ParquetFile::start(file, schema, &zone, pending.arrow_schema(), Packing::Small)?;
        let batch_rows = (BATCH_BYTES / schema.row_size).max(256);
        Ok(Self { group: RowGroup::new(&file.layout)?, file, pending, batch_rows, draft, path })
    }

    pub fn write(&mut self, row: &[u8], symbols: &Symbols) -> io::Result<()> {
        self.pending.push(row, symbols);
        if self.pending.len() >= self.batch_rows { self.flush() } else { Ok(()) }
    }

    /// Encodes the rows so far. No reader can see them before [`ParquetWriter::finish`].
    pub fn flush(&mut self) -> io::Result<()> {
        self.encode(ROW_GROUP_BYTES)
    }

    /// Ends the row group if it then has `group_bytes`.
    fn encode(&mut self, group_bytes: usize) -> io::Result<()> {
        self.pending.take_rows(|rows, symbols| {
            self.group.push(rows, symbols)?;
            if self.group.bytes < group_bytes {
                return Ok(());
            }
            let full = std::mem::replace(&mut self.group, RowGroup::new(&self.file.layout)?);
            self.file.append(full.close(symbols)?)
        })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.encode(1)?;
        self.file.finish()?.sync_all()?;
        self.draft.persist(&self.path).map_err(|failure| failure.error)
    }
}
