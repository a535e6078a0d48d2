//! Rows as a Parquet file.

use crate::arrow::BatchBuilder;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::WriterProperties;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempPath;
use tickweir_schema::{ColumnType, Schema, Symbols, Zone};

/// Rows are turned into columns while they still fit a core's cache.
const BATCH_BYTES: usize = 512 << 10;
const ROW_GROUP_BYTES: usize = 64 << 20;

/// Writes the types of [`crate::arrow`], compressed with zstd. The file appears, whole, at
/// [`ParquetWriter::finish`]; dropping the writer before that leaves nothing.
pub struct ParquetWriter {
    writer: ArrowWriter<File>,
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
        let mut properties =
            WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
        for column in &schema.columns {
            // Times, counts and running totals seldom repeat, but lie close to their neighbours.
            if matches!(column.kind, ColumnType::I64 | ColumnType::Money | ColumnType::Timestamp) {
                properties =
                    properties.set_column_dictionary_enabled(column.name.as_str().into(), false);
            }
            if matches!(column.kind, ColumnType::I64 | ColumnType::Timestamp) {
                properties = properties.set_column_encoding(
                    column.name.as_str().into(),
                    Encoding::DELTA_BINARY_PACKED,
                );
            }
        }
        let pending = BatchBuilder::new(schema, &zone);
        let writer = ArrowWriter::try_new(file, pending.arrow_schema(), Some(properties.build()))?;
        Ok(Self {
            writer,
            pending,
            batch_rows: (BATCH_BYTES / schema.row_size).max(256),
            draft,
            path,
        })
    }

    pub fn write(&mut self, row: &[u8], symbols: &Symbols) -> io::Result<()> {
        self.pending.push(row, symbols);
        if self.pending.len() >= self.batch_rows { self.flush() } else { Ok(()) }
    }

    /// Encodes the rows so far. No reader can see them before [`ParquetWriter::finish`].
    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.write(&self.pending.take())?;
        if self.writer.memory_size() >= ROW_GROUP_BYTES {
            self.writer.flush()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        self.writer.into_inner()?.sync_all()?;
        self.draft.persist(&self.path).map_err(|failure| failure.error)
    }
}
