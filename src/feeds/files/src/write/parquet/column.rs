//! One row group's pages of a column of whole numbers, money, flags, symbols or labels.

use super::pack;
use arrow_buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use std::io;
use tickweir_schema::cpu::tuned;
use tickweir_schema::{Column, ColumnType, NULL_I32, NULL_I64, SymbolId, Symbols};
use zerocopy::FromBytes;

/// A page ends with the batch that takes it past this. Readers skip whole pages without decoding.
const PAGE_ROWS: usize = 8_000;

pub(super) enum Compressor {
    Snappy(Box<snap::raw::Encoder>),
    Zstd(zstd::bulk::Compressor<'static>, Compression),
}

impl Compressor {
    pub fn new(compression: Compression) -> io::Result<Self> {
        Ok(match compression {
            Compression::ZSTD(level) => {
                Self::Zstd(zstd::bulk::Compressor::new(level.compression_level())?, compression)
            }
            _ => Self::Snappy(snap::raw::Encoder::new().into()),
        })
    }

    /// Snappy is chosen for speed, so it must do more to earn its time.
    fn is_worth(&self, before: usize, after: usize) -> bool {
        match self {
            Self::Snappy(_) => 2 * after < before,
            Self::Zstd(..) => 5 * after < 4 * before,
        }
    }

    fn compress(&mut self, page: &[u8]) -> io::Result<(Vec<u8>, Compression)> {
        Ok(match self {
            Self::Snappy(encoder) => (encoder.compress_vec(page)?, Compression::SNAPPY),
            Self::Zstd(encoder, compression) => (encoder.compress(page)?, *compression),
        })
    }
}

pub(super) struct ColumnEncoder {
    column: Column,
    leaf: ColumnDescPtr,
    encoding: Encoding,
    /// Of the page that is being filled. Whatever the type, null is `NULL_I64`.
    values: Vec<i64>,
    page: Vec<u8>,
    pages: Vec<CompressedPage>,
    /// Chosen by the first page.
    compression: Option<Compression>,
    /// The symbol ids or label codes that have come, and each one's place among them plus one.
    dictionary: Vec<i64>,
    places: Vec<u32>,
    rows: u64,
    nulls: u64,
    range: Option<(i64, i64)>,
}

#[inline]
fn read<T: FromBytes>(cell: &[u8]) -> T {
    T::read_from_prefix(cell).expect("a column lies within its row").0
}

#[inline(always)]
fn range(values: &[i64]) -> Option<(i64, i64)> {
    let first = *values.first()?;
    // Most columns that do not change much do not change at all, and this loop takes vectors.
    if values.iter().take(16).all(|&value| value == first)
        && values.iter().fold(0, |bits, value| bits | (value ^ first)) == 0
    {
        return Some((first, first));
    }
    let (mut min, mut max) = (first, first);
    for &value in values {
        (min, max) = (min.min(value), max.max(value));
    }
    Some((min, max))
}

/// Money as a decimal of 19 digits, which Parquet keeps in nine big-endian bytes.
#[inline(always)]
fn wide_decimal(units: i64) -> [u8; 9] {
    *i128::from(units).to_be_bytes().last_chunk().expect("there are sixteen")
}

impl ColumnEncoder {
    /// `None` for other kinds of column.
    pub fn new(column: &Column, leaf: &ColumnDescPtr) -> Option<Self> {
        use ColumnType::*;
        let encoding = match (&column.kind, leaf.physical_type()) {
            // Numbers seldom repeat, but lie close to their neighbours.
            (I32 | I64 | Timestamp, _) | (Money, Type::INT64) => Encoding::DELTA_BINARY_PACKED,
            (Symbol | Enum(_), _) => Encoding::RLE_DICTIONARY,
            (Bool | Money, _) => Encoding::PLAIN,
            _ => return None,
        };
        let (values, page, pages, compression, dictionary, places, rows, nulls, range) =
            Default::default();
        let (column, leaf) = (column.clone(), leaf.clone());
        Some(Self {
            column,
            leaf,
            encoding,
            values,
            page,
            pages,
            compression,
            dictionary,
            places,
            rows,
            nulls,
            range,
        })
    }

    pub fn push(
        &mut self,
        rows: &[u8],
        row_size: usize,
        symbols: &Symbols,
        compressor: &mut Compressor,
    ) -> io::Result<()> {
        let (offset, values) = (self.column.offset, &mut self.values);
        let cells = rows.chunks_exact(row_size).map(|row| &row[offset..]);
        let unless = |is_null, value| std::hint::select_unpredictable(is_null, NULL_I64, value);
        // Codes count from 1.
        let coded =
            |code: u32, count: usize| unless(code.wrapping_sub(1) as usize >= count, code.into());
        match &self.column.kind {
            ColumnType::Symbol => values.extend(cells.map(|cell| coded(read(cell), symbols.len()))),
            ColumnType::Enum(labels) => {
                values.extend(cells.map(|cell| coded(cell[0].into(), labels.len())))
            }
            ColumnType::Bool => {
                values.extend(cells.map(read::<i8>).map(|n| unless(n == i8::MIN, (n != 0).into())))
            }
            ColumnType::I32 => {
                values.extend(cells.map(read::<i32>).map(|n| unless(n == NULL_I32, n.into())))
            }
            _ => values.extend(cells.map(read::<i64>)),
        }
        if self.values.len() >= PAGE_ROWS { self.end_page(compressor) } else { Ok(()) }
    }

    fn end_page(&mut self, compressor: &mut Compressor) -> io::Result<()> {
        let rows = self.values.len();
        let range = tuned(
            #[inline(always)]
            || self.pack_page(),
        );
        let both = [self.range, range].into_iter().flatten();
        self.range = both.reduce(|(min, max), (least, most)| (min.min(least), max.max(most)));
        self.rows += rows as u64;
        self.nulls += (rows - self.values.len()) as u64;
        self.values.clear();

        let page = Page::DataPage {
            buf: self.compressed(compressor)?,
            num_values: rows as u32,
            encoding: self.encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages.push(CompressedPage::new(page, self.page.len()));
        Ok(())
    }

    #[inline(always)]
    fn pack_page(&mut self) -> Option<(i64, i64)> {
        let range = self.take_out_nulls();
        match (self.encoding, self.leaf.physical_type()) {
            (Encoding::RLE_DICTIONARY, _) => self.pack_codes(range),
            (_, Type::INT64) => pack::deltas::<false>(&self.values, &mut self.page),
            (_, Type::INT32) => pack::deltas::<true>(&self.values, &mut self.page),
            (_, Type::BOOLEAN) => put_bits(&self.values, |flag| flag != 0, &mut self.page),
            _ => self.values.iter().for_each(|&units| self.page.extend(wide_decimal(units))),
        }
        range
    }

    /// Starts the page with which rows have values. Gives the least and the greatest of those.
    #[inline(always)]
    fn take_out_nulls(&mut self) -> Option<(i64, i64)> {
        let Self { values, page, .. } = self;
        page.clear();
        page.extend([0; 4]);
        let found = match range(values) {
            Some((NULL_I64, NULL_I64)) => {
                pack::run(0, values.len(), 1, page);
                values.clear();
                None
            }
            Some((NULL_I64, _)) => {
                pack::start_packed(values.len(), page);
                put_bits(values, |value| value != NULL_I64, page);
                let (values_left, mut kept) = (&mut values[..], 0);
                for at in 0..values_left.len() {
                    let value = values_left[at];
                    values_left[kept] = value;
                    kept += usize::from(value != NULL_I64);
                }
                values.truncate(kept);
                range(values)
            }
            all => {
                pack::run(1, values.len(), 1, page);
                all
            }
        };
        let length = page.len() as u32 - 4;
        page[..4].copy_from_slice(&length.to_le_bytes());
        found
    }

    #[inline(always)]
    fn pack_codes(&mut self, range: Option<(i64, i64)>) {
        let Self { values, page, dictionary, places, .. } = self;
        let Some((min, max)) = range else { return page.push(0) };
        places.resize(places.len().max(max as usize + 1), 0);
        let distinct = if min == max { 1 } else { values.len() };
        for value in &mut values[..distinct] {
            let place = &mut places[*value as usize];
            if *place == 0 {
                dictionary.push(*value);
                *place = dictionary.len() as u32;
            }
            *value = i64::from(*place - 1);
        }
        let width = pack::width_of(dictionary.len() as u64 - 1).max(1);
        page.push(width);
        match min == max {
            true => pack::run(values[0], values.len(), width, page),
            false => pack::codes(values, width, page),
        }
    }

    /// Packed numbers often have nothing more to give, and then readers are spared the work too.
    fn compressed(&mut self, compressor: &mut Compressor) -> io::Result<Bytes> {
        if self.compression != Some(Compression::UNCOMPRESSED) {
            let (bytes, compression) = compressor.compress(&self.page)?;
            let is_small = self.page.len() < 256;
            if self.compression.is_some()
                || is_small
                || compressor.is_worth(self.page.len(), bytes.len())
            {
                self.compression = Some(compression);
                return Ok(Bytes::copy_from_slice(&bytes));
            }
            self.compression = Some(Compression::UNCOMPRESSED);
        }
        Ok(Bytes::copy_from_slice(&self.page))
    }

    /// There must have been a row.
    pub fn close(
        mut self,
        symbols: &Symbols,
        compressor: &mut Compressor,
    ) -> io::Result<(Bytes, ColumnCloseResult)> {
        if !self.values.is_empty() {
            self.end_page(compressor)?;
        }
        let (is_coded, statistics) =
            (self.encoding == Encoding::RLE_DICTIONARY, self.statistics(symbols));
        let mut encodings = vec![Encoding::RLE, self.encoding];
        if is_coded {
            let page = self.dictionary_page(symbols, compressor)?;
            self.pages.insert(0, page);
            encodings.push(Encoding::PLAIN);
        }
        let size: usize = self.pages.iter().map(|page| page.compressed_size() + 32).sum();
        let mut sink = TrackedWrite::new(Vec::with_capacity(size));
        let mut writer = SerializedPageWriter::new(&mut sink);
        let written = self.pages.into_iter().map(|page| writer.write_page(page));
        let written = written.collect::<Result<Vec<_>, _>>()?;
        let bytes = Bytes::from(sink.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(self.leaf)
            .set_compression(self.compression.unwrap_or(Compression::UNCOMPRESSED))
            .set_encodings(encodings)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(
                written.iter().map(|page| page.uncompressed_size as i64).sum(),
            )
            .set_num_values(self.rows as i64)
            .set_dictionary_page_offset(is_coded.then_some(0))
            .set_data_page_offset(written[usize::from(is_coded)].offset as i64)
            .set_statistics(statistics)
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((bytes, closed))
    }

    fn texts<'a>(&'a self, symbols: &'a Symbols) -> impl Iterator<Item = &'a str> {
        self.dictionary.iter().map(|&code| match &self.column.kind {
            ColumnType::Enum(labels) => &labels[code as usize - 1],
            _ => symbols.name(SymbolId(code as u32)).as_str(),
        })
    }

    fn dictionary_page(
        &mut self,
        symbols: &Symbols,
        compressor: &mut Compressor,
    ) -> io::Result<CompressedPage> {
        let mut page = Vec::new();
        for text in self.texts(symbols) {
            page.extend((text.len() as u32).to_le_bytes());
            page.extend(text.bytes());
        }
        self.page = page;
        let page = Page::DictionaryPage {
            buf: self.compressed(compressor)?,
            num_values: self.dictionary.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        Ok(CompressedPage::new(page, self.page.len()))
    }

    fn statistics(&self, symbols: &Symbols) -> Statistics {
        let ((min, max), nulls) = (self.range.unzip(), Some(self.nulls));
        match self.leaf.physical_type() {
            Type::INT64 => Statistics::int64(min, max, None, nulls, false),
            Type::INT32 => {
                let [min, max] = [min, max].map(|end| end.map(|n| n as i32));
                Statistics::int32(min, max, None, nulls, false)
            }
            Type::FIXED_LEN_BYTE_ARRAY => {
                let [min, max] = [min, max].map(|end| end.map(|n| wide_decimal(n).to_vec().into()));
                Statistics::fixed_len_byte_array(min, max, None, nulls, false)
            }
            Type::BOOLEAN => {
                let [min, max] = [min, max].map(|end| end.map(|n| n != 0));
                Statistics::boolean(min, max, None, nulls, false)
            }
            _ => {
                let ends = [self.texts(symbols).min(), self.texts(symbols).max()];
                let [min, max] = ends.map(|end| end.map(ByteArray::from));
                Statistics::byte_array(min, max, None, nulls, false)
            }
        }
    }
}

/// A bit for each value, lowest first.
fn put_bits(values: &[i64], is_set: impl Fn(i64) -> bool, out: &mut Vec<u8>) {
    let bits = BooleanBuffer::collect_bool(values.len(), |at| is_set(values[at]));
    out.extend_from_slice(&bits.values()[..values.len().div_ceil(8)]);
}
