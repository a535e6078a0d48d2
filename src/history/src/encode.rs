//! Merging parts into one Parquet file, sorted by symbol, on every core.

use crate::columns::{compact, declared};
use crate::error::{At, Result};
use crate::piece::{PIECE_ROWS, Part, Piece, Span, by_name};
use crate::sealed::{CONTENTS_KEY, Contents, FORMAT};
use arrow_schema::SchemaRef;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::arrow::{ArrowWriter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use std::fs::File;
use std::num::NonZero;
use std::path::Path;
use std::sync::mpsc::sync_channel;
use std::thread;
use tickweir_schema::{ColumnType, Schema, Zone};

/// Bounds a row group of wide rows.
const GROUP_BYTES: u64 = 64 << 20;
const MAX_THREADS: usize = 8;

/// Writes and syncs `path`, and gives its count of rows. `parts` are in arrival order.
pub(crate) fn write_sorted(
    path: &Path,
    schema: &Schema,
    zone: &Zone,
    contents: Contents,
    parts: &[Part],
) -> Result<u64> {
    let order = by_name(parts);
    let rows = |spans: &[(&Part, &Span)]| spans.iter().map(|(_, span)| span.rows).sum();
    let contents = Contents {
        format: FORMAT,
        zone: zone.name().to_owned(),
        key: schema.key().map(|key| key.name.clone()),
        spans: order.iter().map(|(name, spans)| (name.to_string(), 0, rows(spans))).collect(),
        ..contents
    };
    let spans = order.values().flatten().map(|&(part, span)| (&part.source, *span));
    let groups = Piece::group(spans, PIECE_ROWS.min(GROUP_BYTES / schema.row_size as u64));

    let declared = declared(schema, zone);
    let mut properties = properties(schema, serde_json::to_string(&contents).at(path)?);
    add_encoded_arrow_schema_to_metadata(&declared, &mut properties);
    let options =
        ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let (arrow, file) = (compact(&declared), File::create(path).at(path)?);
    let (mut writer, factory) = ArrowWriter::try_new_with_options(file, arrow.clone(), options)
        .and_then(ArrowWriter::into_serialized_writer)
        .at(path)?;

    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    thread::scope(|scope| {
        // Threads take the row groups in turn, so the file takes from the threads in turn.
        let spawn = |first: usize| {
            let (sender, receiver) = sync_channel(1);
            let mut mine = groups.iter().enumerate().skip(first).step_by(threads);
            let (factory, arrow) = (&factory, &arrow);
            scope.spawn(move || {
                mine.all(|(at, group)| sender.send(encode(factory, arrow, at, group, path)).is_ok())
            });
            receiver
        };
        let receivers: Vec<_> = (0..threads.min(groups.len())).map(spawn).collect();
        receivers.iter().cycle().take(groups.len()).try_for_each(|receiver| {
            let (chunks, mut group) =
                (receiver.recv().at(path)??, writer.next_row_group().at(path)?);
            chunks
                .into_iter()
                .try_for_each(|chunk| chunk.append_to_row_group(&mut group))
                .at(path)?;
            group.close().map(drop).at(path)
        })
    })?;
    writer.into_inner().at(path)?.sync_all().at(path)?;
    Ok(groups.iter().flatten().map(Piece::rows).sum())
}

fn properties(schema: &Schema, contents: String) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_write_batch_size(crate::piece::BATCH_ROWS)
        .set_key_value_metadata(Some(vec![KeyValue::new(CONTENTS_KEY.to_owned(), contents)]));
    for column in &schema.columns {
        // Within a symbol, numbers seldom repeat but lie close to their neighbours.
        use ColumnType::*;
        if matches!(column.kind, I32 | I64 | Money | Timestamp) {
            let name = || column.name.as_str().into();
            properties = properties
                .set_column_dictionary_enabled(name(), false)
                .set_column_encoding(name(), Encoding::DELTA_BINARY_PACKED);
        }
    }
    properties.build()
}

fn encode(
    factory: &ArrowRowGroupWriterFactory,
    arrow: &SchemaRef,
    index: usize,
    group: &[Piece],
    path: &Path,
) -> Result<Vec<ArrowColumnChunk>> {
    let mut writers = factory.create_column_writers(index).at(path)?;
    let names: Vec<_> = arrow.fields().iter().map(|field| field.name()).collect();
    for piece in group {
        for batch in piece.read(&names)? {
            // Every column, even a list, is one leaf.
            for ((field, array), writer) in
                arrow.fields().iter().zip(batch?.columns()).zip(&mut writers)
            {
                let leaves = compute_leaves(field, array).at(path)?;
                leaves.iter().try_for_each(|leaf| writer.write(leaf)).at(path)?;
            }
        }
    }
    writers.into_iter().map(|writer| writer.close().at(path)).collect()
}
