//! Results as Parquet, with row groups encoded side by side.
//!
//! The pipeline's writer suits a stream of prices. These rows are all at hand, and are mostly floats
//! that never repeat, on which a dictionary or zstd takes as long as the analysis did.

use crate::parallel;
use crate::table::Table;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use std::fs::File;
use tickweir_files::arrow::{arrow_schema, record_batch};
use tickweir_schema::{ColumnType, Zone};

const GROUP_ROWS: usize = 8_192;
/// Rows are turned into columns while they still fit a core's cache.
const BATCH_ROWS: usize = 256;

pub(super) fn write(table: &Table, zone: &Zone, file: File) -> Result<()> {
    let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    for column in table.schema.columns.iter().filter(|column| column.kind == ColumnType::F64) {
        properties = properties
            .set_column_dictionary_enabled(column.name.as_str().into(), false)
            .set_column_statistics_enabled(column.name.as_str().into(), EnabledStatistics::None);
    }
    let (schema, row_size) = (arrow_schema(&table.schema, zone), table.schema.row_size);
    let (mut file, groups) = ArrowWriter::try_new(file, schema.clone(), Some(properties.build()))?
        .into_serialized_writer()?;
    let encode = |number, rows: &[u8]| -> Result<Vec<ArrowColumnChunk>> {
        let mut writers = groups.create_column_writers(number)?;
        for rows in rows.chunks(BATCH_ROWS * row_size) {
            let batch = record_batch(&table.schema, zone, rows, &table.symbols);
            for ((field, array), writer) in
                schema.fields().iter().zip(batch.columns()).zip(&mut writers)
            {
                compute_leaves(field, array)?.iter().try_for_each(|leaf| writer.write(leaf))?;
            }
        }
        writers.into_iter().map(ArrowColumnWriter::close).collect()
    };
    let all: Vec<_> = table.bytes.chunks(GROUP_ROWS * row_size).enumerate().collect();
    for round in all.chunks(2 * parallel::threads()) {
        let encoded =
            parallel::map(round.to_vec(), || Ok(()), |(), (number, rows)| Ok(encode(number, rows)));
        for chunks in encoded.map_err(|error| ParquetError::General(error.to_string()))? {
            let mut group = file.next_row_group()?;
            chunks?.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close()?;
        }
    }
    file.close().map(drop)
}
