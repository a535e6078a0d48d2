//! Parquet files as cells.

use super::cell::{Cell, Cells, Text};
use super::moment::{Day, Moment};
use crate::error::BadRow;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, BinaryArray, RecordBatch};
use arrow_buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::{DataType, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use tickweir_schema::Timestamp;

const BLOCK_ROWS: usize = 8192;

pub(super) struct ParquetBody {
    /// Becomes `reader` at the first read, when the columns have been chosen.
    builder: Option<ParquetRecordBatchReaderBuilder<File>>,
    reader: Option<ParquetRecordBatchReader>,
    selected: Vec<usize>,
    size: u64,
    rows: u64,
    rows_read: u64,
}

/// The Parquet decoder panics on some damage, which must be an error like any other.
fn guarded<T, E: Display>(decode: impl FnOnce() -> Result<T, E>) -> io::Result<T> {
    let cause = match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "its pages are inconsistent".to_owned(),
    };
    Err(io::Error::other(format!("the Parquet file is cut off or cannot be read: {cause}")))
}

impl ParquetBody {
    pub fn new(file: File, size: u64) -> io::Result<Self> {
        // Without the writer's Arrow hints, dictionaries, views and large types all come plain.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder =
            guarded(|| ParquetRecordBatchReaderBuilder::try_new_with_options(file, options))?;
        let rows = builder.metadata().file_metadata().num_rows().max(1) as u64;
        let selected = (0..builder.schema().fields().len()).collect();
        Ok(Self { builder: Some(builder), reader: None, selected, size, rows, rows_read: 0 })
    }

    pub fn names(&self) -> Vec<String> {
        let fields = self.builder.iter().flat_map(|builder| builder.schema().fields());
        fields.map(|field| field.name().clone()).collect()
    }

    pub fn select(&mut self, columns: impl IntoIterator<Item = usize>) {
        self.selected = columns.into_iter().collect();
        self.selected.sort_unstable();
        self.selected.dedup();
    }

    pub fn read(&mut self, columns: &mut Columns) -> io::Result<bool> {
        if let Some(builder) = self.builder.take() {
            let mask = ProjectionMask::roots(builder.parquet_schema(), self.selected.clone());
            let builder = builder.with_projection(mask).with_batch_size(BLOCK_ROWS);
            self.reader = Some(guarded(|| builder.build())?);
        }
        columns.batch = guarded(|| self.reader.as_mut().and_then(Iterator::next).transpose())?;
        columns.selected.clone_from(&self.selected);
        self.rows_read += columns.batch.as_ref().map_or(0, RecordBatch::num_rows) as u64;
        Ok(columns.batch.is_some())
    }

    pub fn consumed(&self) -> u64 {
        (self.size as f64 * self.rows_read as f64 / self.rows as f64) as u64
    }
}

#[derive(Default)]
pub(crate) struct Columns {
    batch: Option<RecordBatch>,
    /// The file's column for each of the batch's.
    selected: Vec<usize>,
    /// By the file's column.
    values: Vec<Values>,
    rows: usize,
}

impl Columns {
    pub fn split(&mut self) -> Result<(), BadRow> {
        self.rows = 0;
        let Some(batch) = self.batch.take() else { return Ok(()) };
        self.values.resize_with(self.selected.last().map_or(0, |last| last + 1), Values::default);
        for (&column, array) in self.selected.iter().zip(batch.columns()) {
            self.values[column] = Values::of(array).ok_or_else(|| {
                let problem = format!("values of type {} cannot be read", array.data_type());
                BadRow { line: 0, column: Some(column), problem }
            })?;
        }
        self.rows = batch.num_rows();
        Ok(())
    }
}

impl Cells for Columns {
    #[inline]
    fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        self.values[column].cell(row)
    }

    #[inline]
    fn line(&self, row: usize) -> u32 {
        row as u32
    }
}

/// One column, in the widest type of its kind.
#[derive(Default)]
pub(crate) struct Values {
    nulls: Option<NullBuffer>,
    data: Data,
}

#[derive(Default)]
enum Data {
    #[default]
    Null,
    /// Offsets, and the bytes with room after them for reading by words.
    Text(OffsetBuffer<i32>, Vec<u8>),
    Int(ScalarBuffer<i64>),
    Float(ScalarBuffer<f64>),
    Decimal(ScalarBuffer<i128>, i8),
    Moment(Vec<Moment>),
    List(OffsetBuffer<i32>, Box<Values>),
}

fn convert<T: ArrowPrimitiveType, U, C: FromIterator<U>>(
    array: &dyn Array,
    each: impl Fn(T::Native) -> U,
) -> C {
    array.as_primitive::<T>().values().iter().copied().map(each).collect()
}

fn text(array: &BinaryArray) -> Data {
    Data::Text(array.offsets().clone(), [array.value_data(), &[0; 16]].concat())
}

impl Values {
    fn of(array: &dyn Array) -> Option<Self> {
        use DataType as T;
        let time =
            |count: i64, unit| Moment { day: None, ..Moment::since_epoch(count, unit, None) };
        let data = match array.data_type() {
            T::Null => Data::Null,
            T::Utf8 => text(&array.as_string::<i32>().clone().into()),
            T::Binary => text(array.as_binary()),
            T::FixedSizeBinary(_) => text(&array.as_fixed_size_binary().iter().collect()),
            T::Boolean => Data::Int(array.as_boolean().values().iter().map(i64::from).collect()),
            T::Int8 => Data::Int(convert::<Int8Type, _, _>(array, i64::from)),
            T::Int16 => Data::Int(convert::<Int16Type, _, _>(array, i64::from)),
            T::Int32 => Data::Int(convert::<Int32Type, _, _>(array, i64::from)),
            T::Int64 => Data::Int(array.as_primitive::<Int64Type>().values().clone()),
            T::UInt8 => Data::Int(convert::<UInt8Type, _, _>(array, i64::from)),
            T::UInt16 => Data::Int(convert::<UInt16Type, _, _>(array, i64::from)),
            T::UInt32 => Data::Int(convert::<UInt32Type, _, _>(array, i64::from)),
            T::UInt64
                if array.as_primitive::<UInt64Type>().values().iter().all(|n| n >> 63 == 0) =>
            {
                Data::Int(convert::<UInt64Type, _, _>(array, u64::cast_signed))
            }
            T::UInt64 => Data::Decimal(convert::<UInt64Type, _, _>(array, i128::from), 0),
            // By way of the shortest spelling, so that 4000.01 does not become 4000.010009765625.
            T::Float32 => Data::Float(convert::<Float32Type, _, _>(array, |x| {
                ryu::Buffer::new().format(x).parse().unwrap_or(f64::NAN)
            })),
            T::Float64 => Data::Float(array.as_primitive::<Float64Type>().values().clone()),
            &T::Decimal128(_, places) => {
                Data::Decimal(array.as_primitive::<Decimal128Type>().values().clone(), places)
            }
            T::Date32 => Data::Moment(convert::<Date32Type, _, _>(array, |day| Moment {
                day: Some(Day(day.clamp(-1_000_000, 1_000_000))),
                ..Moment::default()
            })),
            T::Time32(TimeUnit::Millisecond) => {
                let each = |count: i32| time(count.into(), Timestamp::MILLISECOND);
                Data::Moment(convert::<Time32MillisecondType, _, _>(array, each))
            }
            T::Time64(TimeUnit::Microsecond) => {
                Data::Moment(convert::<Time64MicrosecondType, _, _>(array, |n| time(n, 1_000)))
            }
            T::Time64(TimeUnit::Nanosecond) => {
                Data::Moment(convert::<Time64NanosecondType, _, _>(array, |n| time(n, 1)))
            }
            T::Timestamp(unit, zone) => {
                let offset = zone.as_ref().map(|_| 0);
                let each = |unit| move |count| Moment::since_epoch(count, unit, offset);
                Data::Moment(match unit {
                    TimeUnit::Second => return None,
                    TimeUnit::Millisecond => {
                        convert::<TimestampMillisecondType, _, _>(array, each(1_000_000))
                    }
                    TimeUnit::Microsecond => {
                        convert::<TimestampMicrosecondType, _, _>(array, each(1_000))
                    }
                    TimeUnit::Nanosecond => {
                        convert::<TimestampNanosecondType, _, _>(array, each(1))
                    }
                })
            }
            T::List(_) => {
                let list = array.as_list::<i32>();
                Data::List(list.offsets().clone(), Box::new(Self::of(list.values())?))
            }
            _ => return None,
        };
        Some(Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned(), data })
    }

    #[inline(always)]
    pub fn cell(&self, row: usize) -> Cell<'_> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Cell::NULL;
        }
        let bounds = |offsets: &[i32]| (offsets[row] as usize, offsets[row + 1] as usize);
        match &self.data {
            Data::Null => Cell::NULL,
            Data::Text(offsets, bytes) => {
                let (start, end) = bounds(offsets);
                Cell::Text(Text { tail: &bytes[start..], len: end - start })
            }
            Data::Int(values) => Cell::Int(values[row]),
            Data::Float(values) => Cell::Float(values[row]),
            Data::Decimal(values, places) => Cell::Decimal(values[row], *places),
            Data::Moment(values) => Cell::Moment(values[row]),
            Data::List(offsets, elements) => {
                let (start, end) = bounds(offsets);
                Cell::List(elements, start, end)
            }
        }
    }
}
