//! Rows as Parquet, for exports, analytics and the history alike.
//!
//! The `parquet` crate lays the file out, and encodes floats, text and lists. The columns that
//! market data is made of go from rows to pages in `column` and `pack`, since the crate's
//! encoders take them one value at a time, at several times the cost.

mod column;
mod pack;
mod stream;

pub use stream::ParquetWriter;

use crate::arrow::record_batch;
use arrow_schema::SchemaRef;
use column::{ColumnEncoder, Compressor};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::{Compression, ZstdLevel};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;
use std::fs::File;
use std::io;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread;
use tickweir_schema::{ColumnType, Schema, Symbols, Zone};

/// Rows are turned into columns while they still fit a core's cache.
const BATCH_BYTES: usize = 256 << 10;
const MAX_THREADS: usize = 8;

/// What a file's size is traded against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// With zstd.
    Small,
    /// With snappy.
    Quick,
    /// With snappy, for floats that never repeat, on which a dictionary is time wasted.
    Results,
}

struct Layout {
    schema: Schema,
    zone: Zone,
    arrow: SchemaRef,
    /// Every column, even a list, is one leaf.
    leaves: Vec<ColumnDescPtr>,
    factory: ArrowRowGroupWriterFactory,
    compression: Compression,
}

/// A file that is being written, a row group at a time.
pub struct ParquetFile {
    writer: SerializedFileWriter<File>,
    layout: Arc<Layout>,
}

impl ParquetFile {
    /// `arrow` has the types of [`crate::arrow`], but that money may have 18 digits. That makes it
    /// 64 bits wide, and far quicker to write and read.
    pub fn start(
        file: File,
        schema: &Schema,
        zone: &Zone,
        arrow: SchemaRef,
        packing: Packing,
    ) -> io::Result<Self> {
        let compression = match packing {
            Packing::Small => Compression::ZSTD(ZstdLevel::default()),
            Packing::Quick | Packing::Results => Compression::SNAPPY,
        };
        let mut properties = WriterProperties::builder()
            .set_compression(compression)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let is_result = |kind: &ColumnType| *kind == ColumnType::F64 && packing == Packing::Results;
        for column in schema.columns.iter().filter(|column| is_result(&column.kind)) {
            let name = || column.name.as_str().into();
            properties = properties
                .set_column_statistics_enabled(name(), EnabledStatistics::None)
                .set_column_dictionary_enabled(name(), false);
        }
        let (writer, factory) =
            ArrowWriter::try_new(file, arrow.clone(), Some(properties.build()))?
                .into_serialized_writer()?;
        let (schema, zone, leaves) =
            (schema.clone(), zone.clone(), writer.schema_descr().columns().to_vec());
        let layout = Layout { schema, zone, arrow, leaves, factory, compression };
        Ok(Self { writer, layout: Arc::new(layout) })
    }

    /// Adds to the footer.
    pub fn note(&mut self, key: &str, value: String) {
        self.writer.append_key_value_metadata(KeyValue::new(key.to_owned(), value));
    }

    /// Makes a row group of each of `groups`, on every core. `fill` gives it its rows.
    pub fn write_groups<G: Sync>(
        &mut self,
        groups: &[G],
        symbols: &Symbols,
        fill: impl Fn(&G, &mut RowGroup) -> io::Result<()> + Sync,
    ) -> io::Result<()> {
        let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
        let layout = self.layout.clone();
        let encode = &|group| {
            let mut rows = RowGroup::new(&layout)?;
            fill(group, &mut rows).and_then(|()| rows.close(symbols))
        };
        thread::scope(|scope| {
            // Threads take the row groups in turn, so the file takes from the threads in turn.
            let spawn = |first: usize| {
                let (sender, receiver) = sync_channel(1);
                let mut mine = groups.iter().skip(first).step_by(threads);
                scope.spawn(move || mine.all(|group| sender.send(encode(group)).is_ok()));
                receiver
            };
            let receivers: Vec<_> = (0..threads.min(groups.len())).map(spawn).collect();
            (receivers.iter().cycle().take(groups.len()))
                .try_for_each(|receiver| self.append(receiver.recv().map_err(io::Error::other)??))
        })
    }

    fn append(&mut self, chunks: Vec<Chunk>) -> io::Result<()> {
        let mut group = self.writer.next_row_group()?;
        for chunk in chunks {
            match chunk {
                Chunk::Own(pages, closed) => group.append_column(&pages, closed)?,
                Chunk::Arrow(chunk) => chunk.append_to_row_group(&mut group)?,
            }
        }
        Ok(group.close().map(drop)?)
    }

    /// The file has not been synced.
    pub fn finish(self) -> io::Result<File> {
        Ok(self.writer.into_inner()?)
    }
}

enum Encoder {
    Own(Box<ColumnEncoder>),
    /// With the column as a table by itself.
    Arrow(Box<ArrowColumnWriter>, Schema),
}

enum Chunk {
    Own(bytes::Bytes, ColumnCloseResult),
    Arrow(ArrowColumnChunk),
}

/// Rows that are being encoded. One dictionary of symbols must serve for all of them.
pub struct RowGroup {
    layout: Arc<Layout>,
    encoders: Vec<Encoder>,
    compressor: Compressor,
    bytes: usize,
}

impl RowGroup {
    fn new(layout: &Arc<Layout>) -> io::Result<Self> {
        let Layout { schema, leaves, factory, compression, .. } = &**layout;
        // The group's number matters only to encryption.
        let columns = schema.columns.iter().zip(leaves).zip(factory.create_column_writers(0)?);
        let encoders =
            columns.map(|((column, leaf), writer)| match ColumnEncoder::new(column, leaf) {
                Some(encoder) => Encoder::Own(encoder.into()),
                None => {
                    let (columns, row_size) = (vec![column.clone()], schema.row_size);
                    Encoder::Arrow(writer.into(), Schema { name: String::new(), columns, row_size })
                }
            });
        let compressor = Compressor::new(*compression)?;
        Ok(Self { layout: layout.clone(), encoders: encoders.collect(), compressor, bytes: 0 })
    }

    /// `rows` are whole rows, end to end.
    pub fn push(&mut self, rows: &[u8], symbols: &Symbols) -> io::Result<()> {
        let Layout { schema, zone, arrow, .. } = &*self.layout;
        self.bytes += rows.len();
        for rows in rows.chunks((BATCH_BYTES / schema.row_size).max(256) * schema.row_size) {
            for (encoder, field) in self.encoders.iter_mut().zip(arrow.fields()) {
                match encoder {
                    Encoder::Own(encoder) => {
                        encoder.push(rows, schema.row_size, symbols, &mut self.compressor)?
                    }
                    Encoder::Arrow(writer, alone) => {
                        let array = record_batch(alone, zone, rows, symbols).remove_column(0);
                        compute_leaves(field, &array)?
                            .iter()
                            .try_for_each(|leaf| writer.write(leaf))?
                    }
                }
            }
        }
        Ok(())
    }

    fn close(mut self, symbols: &Symbols) -> io::Result<Vec<Chunk>> {
        let close = |encoder| match encoder {
            Encoder::Own(encoder) => {
                let (pages, closed) =
                    ColumnEncoder::close(*encoder, symbols, &mut self.compressor)?;
                Ok(Chunk::Own(pages, closed))
            }
            Encoder::Arrow(writer, _) => Ok(Chunk::Arrow(ArrowColumnWriter::close(*writer)?)),
        };
        self.encoders.into_iter().map(close).collect()
    }
}
