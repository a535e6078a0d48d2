//! Ticks from Parquet, a row group at a time.

use super::batches::{Decoder, to_instants};
use super::index::{Context, Index, Rows, Run, Segment, Sorter, Stocks};
use super::{Request, Ticks};
use crate::calendar::Calendar;
use crate::error::{Error, Result};
use crate::parallel;
use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_schema::{DataType, Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const BATCH_ROWS: usize = 8_192;
/// Reading through this many rows costs about as much as starting again beyond them.
const LONGEST_GAP: usize = 65_536;

#[derive(Clone)]
pub(super) struct ParquetFile {
    path: PathBuf,
    file: SharedFile,
    metadata: ArrowReaderMetadata,
}

impl ParquetFile {
    /// Gives `None` for any other kind of file.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let fail = |error| Error::in_file(path, error);
        let about = path.metadata().map_err(fail)?;
        if !about.is_file() && !about.is_dir() {
            return Err(Error::in_file(path, "market data is read twice, so it cannot be a pipe"));
        }
        let (file, mut magic) = (File::open(path).map_err(fail)?, [0; 4]);
        if file.read_exact_at(&mut magic, 0).is_err() || magic != *b"PAR1" {
            return Ok(None);
        }
        let file = SharedFile { file: Arc::new(file), len: about.len(), at: 0 };
        // Without the writer's Arrow hints, dictionaries, views and large types all come plain.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = guarded(path, || ArrowReaderMetadata::load(&file, options))?;
        Ok(Some(Self { path: path.to_owned(), file, metadata }))
    }

    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    /// Gives `None` if some column would have to be parsed.
    pub fn index(self, request: &Request, context: &Context) -> Result<Option<Index>> {
        let Some(decoder) = Decoder::new(self.schema(), request, &self.path)? else {
            return Ok(None);
        };
        let coded = self.with_dictionary(decoder.places.sym)?;
        let groups = (0..self.metadata.metadata().num_row_groups()).collect();
        let shared = Arc::new((self, decoder));
        let (file, decoder) = &*shared;
        let index_group = |stocks: &mut Stocks, group| {
            let mut sorter = Sorter::new(request, context);
            if let Some(end) = file.end_within_a_day(group, decoder, context)
                && let Some((runs, wanted)) =
                    coded.ascending_runs(group, decoder.places.sym, stocks)?
            {
                sorter.saw(end);
                let rows = Rows::InFile(RowGroup { shared: shared.clone(), group, wanted });
                return Ok(Index { segments: vec![Segment { rows, runs }], ..sorter.finish()? });
            }
            let columns = decoder.places.used().chain([decoder.places.sym]);
            let mut reader = file.reader(group, columns, |builder| builder)?;
            while let Some(batch) = file.next(&mut reader)? {
                decoder.sort(&batch, stocks, context, &mut sorter)?;
            }
            sorter.finish()
        };
        let mut index = Index::default();
        for group in parallel::map(groups, || Ok(Stocks::new(context)), index_group)? {
            index.append(group);
        }
        Ok(Some(index))
    }

    /// The same file, with one column of text left as codes into its dictionary.
    fn with_dictionary(&self, column: usize) -> Result<Self> {
        let mut fields = self.schema().fields().to_vec();
        let coded = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
        fields[column] = Arc::new((*fields[column]).clone().with_data_type(coded));
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        let load = || ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options);
        Ok(Self { metadata: guarded(&self.path, load)?, ..self.clone() })
    }

    /// The group's latest time, if its statistics show that all its times are of one day.
    fn end_within_a_day(&self, group: usize, decoder: &Decoder, context: &Context) -> Option<i64> {
        let (column, leaves) = (decoder.places.columns[0]?, self.metadata.parquet_schema());
        let leaf =
            (0..leaves.num_columns()).find(|&leaf| leaves.get_column_root_idx(leaf) == column)?;
        let statistics = self.metadata.metadata().row_group(group).column(leaf).statistics()?;
        let (Statistics::Int64(counts), DataType::Timestamp(unit, own_zone)) =
            (statistics, self.schema().field(column).data_type())
        else {
            return None;
        };
        let (zone, mut times) = (&context.options.zone, [*counts.min_opt()?, *counts.max_opt()?]);
        to_instants(&mut times, *unit, own_zone.is_none().then_some(zone));
        Calendar::new(zone).day(times[0]).contains(&times[1]).then_some(times[1])
    }

    /// The runs of the stocks that have orders and the rows that those fill, if they are in order.
    fn ascending_runs(
        &self,
        group: usize,
        sym: usize,
        stocks: &mut Stocks,
    ) -> Result<Option<(Vec<Run>, RowSelection)>> {
        let (mut runs, mut wanted, mut row) = (Vec::<Run>::new(), Vec::<Range<usize>>::new(), 0);
        let mut reader = self.reader(group, [sym], |builder| builder)?;
        while let Some(batch) = self.next(&mut reader)? {
            let coded = batch.column(0).as_dictionary::<Int32Type>();
            if batch.column(0).null_count() > 0 {
                return Ok(None);
            }
            let mut codes = &coded.keys().values()[..];
            while let Some(&code) = codes.first() {
                let len = run_length(codes);
                if let Some(stock) =
                    stocks.find(coded.values().as_string::<i32>().value(code as usize))
                {
                    let start = runs.last().map_or(0, |last| last.start + last.len);
                    match runs.last_mut() {
                        Some(last) if last.stock > stock => return Ok(None),
                        Some(last) if last.stock == stock => last.len += len as u32,
                        _ => runs.push(Run { stock, len: len as u32, start }),
                    }
                    wanted.push(row..row + len);
                }
                (codes, row) = (&codes[len..], row + len);
            }
        }
        Ok(Some((runs, RowSelection::from_consecutive_ranges(wanted.into_iter(), row))))
    }

    fn reader(
        &self,
        group: usize,
        columns: impl IntoIterator<Item = usize>,
        narrow: impl FnOnce(Builder) -> Builder,
    ) -> Result<ParquetRecordBatchReader> {
        let builder = Builder::new_with_metadata(self.file.clone(), self.metadata.clone())
            .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), columns))
            .with_row_groups(vec![group])
            .with_batch_size(BATCH_ROWS);
        guarded(&self.path, || narrow(builder).build())
    }

    fn next(&self, reader: &mut ParquetRecordBatchReader) -> Result<Option<RecordBatch>> {
        guarded(&self.path, || reader.next().transpose())
    }
}

type Builder = ParquetRecordBatchReaderBuilder<SharedFile>;

/// How many codes equal the first. Whole blocks are compared at once, since runs are long.
fn run_length(codes: &[i32]) -> usize {
    let is_uniform =
        |block: &&[i32; 32]| block.iter().fold(0, |odd, code| odd | (code ^ codes[0])) == 0;
    let blocks = 32 * codes.as_chunks().0.iter().take_while(is_uniform).count();
    blocks + codes[blocks..].iter().take_while(|&&code| code == codes[0]).count()
}

/// The decoder panics on some damage, which must be an error like any other.
fn guarded<T, E: Display>(path: &Path, decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let cause = match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "its pages are inconsistent".to_owned(),
    };
    Err(damaged(path, &cause))
}

fn damaged(path: &Path, cause: &str) -> Error {
    Error::in_file(path, format!("the Parquet file is cut off or cannot be read: {cause}"))
}

/// A row group whose stocks are in order.
pub(super) struct RowGroup {
    shared: Arc<(ParquetFile, Decoder)>,
    group: usize,
    wanted: RowSelection,
}

/// A place among the wanted rows of a row group.
pub(super) struct Cursor {
    reader: ParquetRecordBatchReader,
    batch: Option<RecordBatch>,
    /// The rows that `batch` holds.
    held: Range<usize>,
}

impl RowGroup {
    /// Appends one run to `ticks`, going on from the cursor if that is a little way before it.
    pub fn take(
        &self,
        run: Run,
        cursor: &mut Option<Cursor>,
        context: &Context,
        ticks: &mut Ticks,
    ) -> Result<()> {
        let (file, decoder) = &*self.shared;
        let (mut at, end) = (run.start as usize, (run.start + run.len) as usize);
        let cursor = match cursor {
            Some(cursor) if (cursor.held.start..cursor.held.end + LONGEST_GAP).contains(&at) => {
                cursor
            }
            _ => {
                let narrow =
                    |all: Builder| all.with_row_selection(self.wanted.clone()).with_offset(at);
                let reader = file.reader(self.group, decoder.places.used(), narrow)?;
                cursor.insert(Cursor { reader, batch: None, held: at..at })
            }
        };
        while at < end {
            if let Some(batch) = cursor.batch.as_ref().filter(|_| at < cursor.held.end) {
                let (first, stop) = (cursor.held.start, end.min(cursor.held.end));
                decoder.append(batch, at - first..stop - first, context, ticks)?;
                at = stop;
            } else {
                let batch = file.next(&mut cursor.reader)?;
                let batch =
                    batch.ok_or_else(|| damaged(&decoder.path, "its columns differ in length"))?;
                cursor.held = cursor.held.end..cursor.held.end + batch.num_rows();
                cursor.batch = Some(batch);
            }
        }
        Ok(())
    }
}

/// A file that threads may read at once: clones of a `File` would share one position.
#[derive(Clone)]
struct SharedFile {
    file: Arc<File>,
    len: u64,
    at: u64,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.at).inspect(|&count| self.at += count as u64)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.len
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Self>;

    fn get_read(&self, at: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(1_024, Self { at, ..self.clone() }))
    }

    fn get_bytes(&self, at: u64, len: usize) -> parquet::errors::Result<Bytes> {
        if at.saturating_add(len as u64) > self.len {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let mut bytes = vec![0; len];
        self.file.read_exact_at(&mut bytes, at)?;
        Ok(bytes.into())
    }
}
