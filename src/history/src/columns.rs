//! The Arrow types of the history.
//!
//! They are those of [`tickweir_files::arrow`], but for two that cost far less to store and read:
//! text is a dictionary, and money is 64 bits wide.

use arrow_array::types::*;
use arrow_array::{
    ArrayRef, DictionaryArray, PrimitiveArray, RecordBatch, RecordBatchOptions, StringArray,
    cast::AsArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, Field, FieldRef, SchemaRef};
use std::sync::Arc;
use tickweir_files::arrow::{data_type, record_batch};
use tickweir_schema::*;
use zerocopy::FromBytes;

/// The most digits that Parquet allows a 64-bit decimal.
const DIGITS: u8 = 18;

/// The types that a file declares, which every reader of Parquet knows.
pub(crate) fn declared(schema: &Schema, zone: &Zone) -> SchemaRef {
    let field = |column: &Column| {
        let kind = match (&column.kind, data_type(&column.kind, zone)) {
            (ColumnType::Money, DataType::Decimal128(_, scale)) => {
                DataType::Decimal128(DIGITS, scale)
            }
            (_, kind) => kind,
        };
        Field::new(&column.name, kind, true)
    };
    Arc::new(arrow_schema::Schema::new(schema.columns.iter().map(field).collect::<Vec<_>>()))
}

/// The types in which the columns of such a file are written and read.
pub(crate) fn compact(declared: &arrow_schema::Schema) -> SchemaRef {
    let field = |field: &FieldRef| {
        let kind = match *field.data_type() {
            DataType::Utf8 => DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()),
            DataType::Decimal128(digits @ ..=DIGITS, scale) => DataType::Decimal64(digits, scale),
            ref kind => kind.clone(),
        };
        field.as_ref().clone().with_data_type(kind)
    };
    Arc::new(arrow_schema::Schema::new(declared.fields().iter().map(field).collect::<Vec<_>>()))
}

/// Turns one table's rows of one day into columns.
#[derive(Debug)]
pub(crate) struct Converter {
    pub schema: Schema,
    pub symbols: Arc<Symbols>,
    pub arrow: SchemaRef,
    zone: Zone,
    /// For symbols and enumerations. Batches share them, so each name is encoded once.
    dictionaries: Vec<Option<ArrayRef>>,
}

impl Converter {
    pub fn new(schema: &Schema, zone: &Zone, symbols: Arc<Symbols>) -> Self {
        let names = StringArray::from_iter_values(symbols.names().iter().map(Name::as_str));
        let names: ArrayRef = Arc::new(names);
        let dictionary = |column: &Column| match &column.kind {
            ColumnType::Symbol => Some(names.clone()),
            ColumnType::Enum(labels) => Some(Arc::new(StringArray::from_iter_values(labels)) as _),
            _ => None,
        };
        Self {
            schema: schema.clone(),
            symbols,
            arrow: compact(&declared(schema, zone)),
            zone: zone.clone(),
            dictionaries: schema.columns.iter().map(dictionary).collect(),
        }
    }

    /// So many rows with no columns, which is all that counting needs.
    pub fn count(&self, rows: usize) -> RecordBatch {
        let count = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(arrow_schema::Schema::empty().into(), Vec::new(), &count)
            .expect("no column can differ")
    }

    /// The columns at these places in the schema.
    pub fn batch(&self, rows: &[u8], columns: &[usize]) -> RecordBatch {
        let arrays = columns.iter().map(|&index| self.array(rows, index)).collect();
        let schema = self.arrow.project(columns).expect("the columns are the schema's");
        RecordBatch::try_new(schema.into(), arrays).expect("one declaration made both")
    }

    fn array(&self, rows: &[u8], index: usize) -> ArrayRef {
        let column = &self.schema.columns[index];
        let cells = rows.chunks_exact(self.schema.row_size).map(|row| &row[column.offset..]);
        match (&column.kind, &self.dictionaries[index]) {
            (ColumnType::Symbol, Some(names)) => coded(cells.map(read::<i32>), names),
            (_, Some(labels)) => coded(cells.map(|cell| cell[0].into()), labels),
            (ColumnType::Money, _) => {
                let units: Vec<i64> = cells.map(read).collect();
                let nulls = nulls(&units, |units| units == Money::NULL.0);
                let array = PrimitiveArray::<Decimal64Type>::new(units.into(), nulls);
                Arc::new(array.with_data_type(self.arrow.field(index).data_type().clone()))
            }
            (kind, _) => {
                let (columns, row_size) = (vec![column.clone()], self.schema.row_size);
                let alone = Schema { name: String::new(), columns, row_size };
                let array = record_batch(&alone, &self.zone, rows, &self.symbols).remove_column(0);
                if let ColumnType::Text(_) = kind {
                    Arc::new(DictionaryArray::<Int32Type>::from_iter(array.as_string::<i32>()))
                } else {
                    array
                }
            }
        }
    }
}

/// Turns columns of the [`compact`] types back into rows, at the end of `rows`.
pub(crate) fn append_rows(
    batch: &RecordBatch,
    schema: &Schema,
    symbols: &mut Symbols,
    rows: &mut Vec<u8>,
) -> Result<(), Misfit> {
    let start = rows.len();
    rows.extend(schema.null_row().repeat(batch.num_rows()));
    for (column, array) in schema.columns.iter().zip(batch.columns()) {
        for (at, row) in rows[start..].chunks_exact_mut(schema.row_size).enumerate() {
            set(&column.kind, &mut row[column.offset..], array, at, symbols)?;
        }
    }
    Ok(())
}

type Misfit = Box<dyn std::error::Error + Send + Sync>;

fn set(
    kind: &ColumnType,
    cell: &mut [u8],
    array: &ArrayRef,
    at: usize,
    symbols: &mut Symbols,
) -> Result<(), Misfit> {
    let text = || match array.as_dictionary_opt::<Int32Type>() {
        Some(coded) => coded.values().as_string::<i32>().value(coded.keys().value(at) as usize),
        None => array.as_string::<i32>().value(at),
    };
    let mut packed = Vec::new();
    let value = match kind {
        _ if array.is_null(at) => Value::Null,
        ColumnType::Bool => Value::Bool(array.as_boolean().value(at)),
        ColumnType::I32 => Value::Int(array.as_primitive::<Int32Type>().value(at).into()),
        ColumnType::I64 => Value::Int(array.as_primitive::<Int64Type>().value(at)),
        ColumnType::F64 => Value::Float(array.as_primitive::<Float64Type>().value(at)),
        ColumnType::Money => Value::Money(Money(match array.as_primitive_opt::<Decimal64Type>() {
            Some(narrow) => narrow.value(at),
            None => array.as_primitive::<Decimal128Type>().value(at).try_into()?,
        })),
        ColumnType::Timestamp => {
            Value::Timestamp(Timestamp(array.as_primitive::<TimestampNanosecondType>().value(at)))
        }
        ColumnType::Symbol => Value::Symbol(symbols.intern(&Name::new(text())?)?),
        ColumnType::Enum(_) | ColumnType::Text(_) => Value::Text(text()),
        ColumnType::List(element, _) => {
            let items = array.as_list::<i32>().value(at);
            packed.resize(items.len() * element.size(), 0);
            for (at, cell) in packed.chunks_exact_mut(element.size()).enumerate() {
                set(element, cell, &items, at, symbols)?;
            }
            Value::List(List { element, bytes: &packed })
        }
    };
    Ok(kind.set(cell, value)?)
}

#[inline]
fn read<T: FromBytes>(cell: &[u8]) -> T {
    T::read_from_prefix(cell).expect("a column lies within its row").0
}

fn nulls<T: Copy>(values: &[T], is_null: impl Fn(T) -> bool) -> Option<NullBuffer> {
    let has_any = values.iter().fold(false, |any, &value| any | is_null(value));
    has_any.then(|| BooleanBuffer::collect_bool(values.len(), |at| !is_null(values[at])).into())
}

/// Codes count `values` from 1. Any other is null.
fn coded(codes: impl Iterator<Item = i32>, values: &ArrayRef) -> ArrayRef {
    let (mut keys, count): (Vec<_>, _) =
        (codes.map(|code| code.wrapping_sub(1)).collect(), values.len());
    let is_null = |key: i32| key as u32 >= count as u32;
    let nulls = nulls(&keys, is_null);
    if nulls.is_some() {
        keys.iter_mut().for_each(|key| *key = if is_null(*key) { 0 } else { *key });
    }
    let keys = PrimitiveArray::<Int32Type>::new(keys.into(), nulls);
    // SAFETY: every key that is not null is below `values.len()`.
    Arc::new(unsafe { DictionaryArray::new_unchecked(keys, values.clone()) })
}
