//! Sealed days on disk.
//!
//! ```text
//! DATA_DIR/history/
//!   TABLE/date=YYYY-MM-DD/data.parquet   sorted by symbol, then arrival
//!   .sealed/DATE.ID.LENGTH               every table of that journal is in place
//!   .staging/                            files on their way in
//! ```

use crate::columns::{compact, declared};
use crate::error::{At, HistoryError, Result};
use crate::piece::{BATCH_ROWS, Batches, Part, Source, Span};
use arrow_schema::{DataType, SchemaRef, TimeUnit};
use bytes::Bytes;
use jiff::civil::Date;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::file::metadata::{FooterTail, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tickweir_schema::{Name, Schema, SymbolId, Symbols, Zone};

pub(crate) const FORMAT: u32 = 1;
/// The key under which a Parquet footer holds the [`Contents`].
pub(crate) const CONTENTS_KEY: &str = "tickweir";

pub(crate) fn root(data_dir: &Path) -> PathBuf {
    data_dir.join("history")
}

pub(crate) fn markers(data_dir: &Path) -> PathBuf {
    root(data_dir).join(".sealed")
}

pub(crate) fn day_folder(data_dir: &Path, table: &str, date: Date) -> PathBuf {
    root(data_dir).join(table).join(format!("date={date}"))
}

/// The names in a folder, sorted, less hidden ones. A folder that is not there has none.
pub(crate) fn list(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>).at(folder)?,
    };
    let names = entries.iter().filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
    names.sort();
    Ok(names)
}

pub(crate) fn dates(data_dir: &Path, table: &str) -> Result<Vec<Date>> {
    let names = list(&root(data_dir).join(table))?;
    Ok(names.iter().filter_map(|name| name.strip_prefix("date=")?.parse().ok()).collect())
}

/// The files of every table for one date, each with its table's name.
pub(crate) fn load_date(data_dir: &Path, date: Date) -> Result<Vec<Result<TableFile>>> {
    let mut files = Vec::new();
    for table in list(&root(data_dir))? {
        let load = |file: Mapped| Ok((table.clone(), file.load()?));
        files.extend(Mapped::day(data_dir, &table, date)?.into_iter().map(load));
    }
    Ok(files)
}

pub(crate) type TableFile = (String, Arc<SealedFile>);

/// A journal as it stood at one length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub id: u64,
    pub length: u64,
}

/// What it takes to work a day out again once its journals have gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Provenance {
    /// The settings that gave the rows, as TOML.
    pub recipe: String,
    /// See [`crate::survey::Survey::tick_day`].
    pub tick_day: Option<i64>,
}

/// What a file holds, and where.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub format: u32,
    pub zone: String,
    /// The column that the rows are sorted by.
    pub key: Option<String>,
    pub journals: Vec<Extent>,
    /// The first files of this format were written without it.
    pub provenance: Option<Provenance>,
    /// In the file's order: a symbol, a place in `journals`, and a count of rows.
    pub spans: Vec<(String, usize, u64)>,
}

/// A file that is mapped, and so stays as it is whatever is renamed over it.
#[derive(Clone, Debug)]
pub(crate) struct Mapped {
    pub path: PathBuf,
    bytes: Bytes,
}

impl Mapped {
    /// A day's files, oldest first. It has several only if its columns changed.
    pub fn day(data_dir: &Path, table: &str, date: Date) -> Result<Vec<Self>> {
        let folder = day_folder(data_dir, table, date);
        let names = list(&folder)?.into_iter().filter(|name| name.ends_with(".parquet"));
        names.map(|name| Self::open(folder.join(name))).collect()
    }

    fn open(path: PathBuf) -> Result<Self> {
        let file = File::open(&path).at(&path)?;
        // SAFETY: a sealed file is never written again, only replaced.
        let map = unsafe { memmap2::Mmap::map(&file) }.at(&path)?;
        Ok(Self { path, bytes: Bytes::from_owner(map) })
    }

    /// The columns, with times in UTC. It reads only the start of the footer, so that a query over
    /// one day does not pay for every day.
    pub fn columns(&self) -> Result<SchemaRef> {
        let not_parquet = "not a whole Parquet file";
        let (body, tail) = self.bytes.split_last_chunk().ok_or(not_parquet).at(&self.path)?;
        let length = FooterTail::try_new(tail).at(&self.path)?.metadata_length();
        let start = body.len().checked_sub(length).ok_or(not_parquet).at(&self.path)?;
        let schema = ParquetMetaDataReader::decode_schema(&body[start..]).at(&self.path)?;
        Ok(compact(&parquet_to_arrow_schema(&schema, None).at(&self.path)?))
    }

    pub fn load(&self) -> Result<Arc<SealedFile>> {
        let Self { path, bytes } = self;
        let declared = ArrowReaderMetadata::load(bytes, ArrowReaderOptions::new()).at(path)?;
        let (footer, arrow) = (declared.metadata(), compact(declared.schema()));
        let pairs = footer.file_metadata().key_value_metadata().into_iter().flatten();
        let text =
            pairs.filter(|pair| pair.key == CONTENTS_KEY).find_map(|pair| pair.value.as_ref());
        let contents = text.map(|text| parse_contents(text, path)).transpose()?.unwrap_or_default();
        let options = ArrowReaderOptions::new().with_schema(arrow.clone());
        let metadata = ArrowReaderMetadata::try_new(footer.clone(), options).at(path)?;
        Ok(Arc::new(SealedFile { file: self.clone(), metadata, arrow, contents }))
    }
}

fn parse_contents(text: &str, path: &Path) -> Result<Contents> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let contents = serde_json::from_str::<Contents>(text);
    let found = match &contents {
        Ok(contents) => contents.format,
        Err(_) => serde_json::from_str::<Version>(text).at(path)?.format,
    };
    match found {
        FORMAT => contents.at(path),
        found => Err(HistoryError::Format { path: path.to_owned(), found, expected: FORMAT }),
    }
}

#[derive(Debug)]
pub(crate) struct SealedFile {
    pub file: Mapped,
    metadata: ArrowReaderMetadata,
    pub arrow: SchemaRef,
    /// Empty if another program wrote the file.
    pub contents: Contents,
}

impl SealedFile {
    /// Whether its columns are those of `schema`, whatever the zone.
    pub fn has_columns_of(&self, schema: &Schema) -> bool {
        let zone = Zone::named(&self.contents.zone).unwrap_or_default();
        self.arrow.fields() == compact(&declared(schema, &zone)).fields()
    }

    pub fn part(self: &Arc<Self>) -> Result<Part> {
        let (mut symbols, mut spans, mut start) = (Symbols::default(), Vec::new(), 0);
        for &(ref name, journal, rows) in &self.contents.spans {
            let symbol =
                Name::new(name).and_then(|name| symbols.intern(&name)).at(&self.file.path)?;
            let journal = self.contents.journals.get(journal).map_or(0, |journal| journal.id);
            spans.push(Span { symbol, journal, start, end: start + rows, rows });
            start += rows;
        }
        let mut key = self.contents.key.clone();
        let rows = self.metadata.metadata().file_metadata().num_rows() as u64;
        // A tool that rewrites a file may carry over an index that no longer fits it.
        if start != rows {
            (key, spans) = (
                None,
                vec![Span { symbol: SymbolId::NULL, journal: 0, start: 0, end: rows, rows }],
            );
        }
        let source = Arc::new(Source::Parquet(self.clone()));
        Ok(Part { source, key, symbols: Arc::new(symbols), spans })
    }

    /// The row groups that `ranges`, which ascend, lie in; and the rows, counting only theirs.
    fn select(&self, ranges: &[Range<u64>]) -> (Vec<usize>, RowSelection) {
        let (mut groups, mut selected, mut start, mut chosen) = (Vec::new(), Vec::new(), 0, 0);
        for (index, group) in self.metadata.metadata().row_groups().iter().enumerate() {
            let (end, before) = (start + group.num_rows() as u64, selected.len());
            let place = |row: u64| (row.clamp(start, end) - start + chosen) as usize;
            let within = ranges.iter().map(|range| place(range.start)..place(range.end));
            selected.extend(within.filter(|range| !range.is_empty()));
            if selected.len() > before {
                groups.push(index);
                chosen += end - start;
            }
            start = end;
        }
        (groups, RowSelection::from_consecutive_ranges(selected.into_iter(), chosen as usize))
    }

    pub fn may_hold(
        &self,
        ranges: &[Range<u64>],
        column: &str,
        times: &RangeInclusive<i64>,
    ) -> bool {
        let kind = self.arrow.field_with_name(column).map(|field| field.data_type());
        let leaves = self.metadata.parquet_schema().columns();
        let leaf = leaves.iter().position(|leaf| leaf.path().parts() == [column]);
        let (Ok(DataType::Timestamp(TimeUnit::Nanosecond, Some(_))), Some(leaf)) = (kind, leaf)
        else {
            return true;
        };
        self.select(ranges).0.into_iter().any(|group| {
            match self.metadata.metadata().row_group(group).column(leaf).statistics() {
                Some(Statistics::Int64(held)) => {
                    held.min_opt().is_none_or(|min| min <= times.end())
                        && held.max_opt().is_none_or(|max| max >= times.start())
                }
                _ => true,
            }
        })
    }

    pub fn read(&self, ranges: &[Range<u64>], columns: Vec<usize>) -> Result<Batches> {
        let (groups, selection) = self.select(ranges);
        let (Mapped { path, bytes }, metadata) = (self.file.clone(), self.metadata.clone());
        let mask = ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied());
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, metadata)
            .with_projection(mask)
            .with_row_groups(groups)
            .with_row_selection(selection)
            .with_batch_size(BATCH_ROWS)
            .build()
            .at(&path)?;
        // The reader gives columns in the file's order.
        let rank = |column: &usize| columns.iter().filter(|&other| other < column).count();
        let order: Vec<_> = columns.iter().map(rank).collect();
        Ok(Box::new(
            reader.map(move |batch| batch.and_then(|batch| batch.project(&order)).at(&path)),
        ))
    }
}
