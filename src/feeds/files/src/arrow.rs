//! Rows as Arrow columns.
//!
//! | Column | Arrow |
//! |---|---|
//! | `bool`, `i32`, `i64`, `f64` | `Boolean`, `Int32`, `Int64`, `Float64` |
//! | `money` | `Decimal128(19, 4)`, which holds every value exactly |
//! | `timestamp` | `Timestamp(Nanosecond)` in the market's zone |
//! | `symbol`, `enum`, `text` | `Utf8` |
//! | `list` | `List` |

use arrow_array::builder::StringBuilder;
use arrow_array::types::*;
use arrow_array::{ArrayRef, BooleanArray, ListArray, PrimitiveArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, SchemaRef, TimeUnit};
use std::sync::Arc;
use tickweir_schema::*;
use zerocopy::{FromBytes, IntoBytes};

pub fn arrow_schema(schema: &Schema, zone: &Zone) -> SchemaRef {
    let field = |column: &Column| Field::new(&column.name, data_type(&column.kind, zone), true);
    Arc::new(arrow_schema::Schema::new(schema.columns.iter().map(field).collect::<Vec<_>>()))
}

pub fn data_type(kind: &ColumnType, zone: &Zone) -> DataType {
    match kind {
        ColumnType::Bool => DataType::Boolean,
        ColumnType::I32 => DataType::Int32,
        ColumnType::I64 => DataType::Int64,
        ColumnType::F64 => DataType::Float64,
        ColumnType::Money => DataType::Decimal128(19, 4),
        ColumnType::Timestamp => {
            DataType::Timestamp(TimeUnit::Nanosecond, Some(zone.name().into()))
        }
        ColumnType::Symbol | ColumnType::Enum(_) | ColumnType::Text(_) => DataType::Utf8,
        ColumnType::List(element, _) => DataType::new_list(data_type(element, zone), true),
    }
}

/// `rows` are whole rows of `schema`, end to end. A few hundred kilobytes at a time is fastest,
/// since each column is one pass over them.
pub fn record_batch(schema: &Schema, zone: &Zone, rows: &[u8], symbols: &Symbols) -> RecordBatch {
    let cells = |column: &Column| Cells { rows, stride: schema.row_size, offset: column.offset };
    let arrays =
        schema.columns.iter().map(|column| array(&column.kind, cells(column), zone, symbols));
    RecordBatch::try_new(arrow_schema(schema, zone), arrays.collect())
        .expect("one declaration made both")
}

/// Gathers rows into batches. It keeps their names itself, so the rows of one batch may come from
/// different dictionaries, as they do across the end of a day.
pub struct BatchBuilder {
    schema: Schema,
    zone: Zone,
    symbol_offsets: Vec<usize>,
    rows: Vec<u8>,
    names: Symbols,
    /// Our id for the name that each of the caller's ids last had.
    ids: Vec<SymbolId>,
}

impl BatchBuilder {
    pub fn new(schema: &Schema, zone: &Zone) -> Self {
        Self {
            schema: schema.clone(),
            zone: zone.clone(),
            symbol_offsets: schema.symbol_columns().map(|column| column.offset).collect(),
            rows: Vec::new(),
            names: Symbols::default(),
            ids: Vec::new(),
        }
    }

    pub fn arrow_schema(&self) -> SchemaRef {
        arrow_schema(&self.schema, &self.zone)
    }

    #[inline]
    pub fn push(&mut self, row: &[u8], symbols: &Symbols) {
        let start = self.rows.len();
        self.rows.extend_from_slice(&row[..self.schema.row_size]);
        if self.ids.len() <= symbols.len() {
            self.ids.resize(symbols.len() + 1, SymbolId::NULL);
        }
        for &offset in &self.symbol_offsets {
            let theirs: SymbolId = read(&row[offset..]);
            let name = symbols.name(theirs);
            let ours = &mut self.ids[theirs.index().min(symbols.len())];
            if self.names.name(*ours) != name {
                *ours = self.names.intern(name).expect("another dictionary took it");
            }
            self.rows[start + offset..][..size_of::<SymbolId>()].copy_from_slice(ours.as_bytes());
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len() / self.schema.row_size
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The rows pushed since the last call.
    pub fn take(&mut self) -> RecordBatch {
        let batch = record_batch(&self.schema, &self.zone, &self.rows, &self.names);
        self.rows.clear();
        batch
    }

    /// The same rows as they are, with the names of their symbols.
    pub(crate) fn take_rows<T>(&mut self, take: impl FnOnce(&[u8], &Symbols) -> T) -> T {
        let taken = take(&self.rows, &self.names);
        self.rows.clear();
        taken
    }
}

/// One column of some rows.
#[derive(Clone, Copy)]
struct Cells<'a> {
    rows: &'a [u8],
    stride: usize,
    offset: usize,
}

impl<'a> Cells<'a> {
    #[inline]
    fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        self.rows.chunks_exact(self.stride).map(move |row| &row[self.offset..])
    }

    fn values<T: FromBytes>(self) -> Vec<T> {
        self.iter().map(read).collect()
    }
}

#[inline]
fn read<T: FromBytes>(cell: &[u8]) -> T {
    T::read_from_prefix(cell).expect("a column lies within its row").0
}

fn nulls<T: Copy>(values: &[T], is_null: impl Fn(T) -> bool) -> Option<NullBuffer> {
    let has_any = values.iter().fold(false, |any, &value| any | is_null(value));
    has_any.then(|| BooleanBuffer::collect_bool(values.len(), |at| !is_null(values[at])).into())
}

fn primitive<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    is_null: impl Fn(T::Native) -> bool,
    data_type: DataType,
) -> ArrayRef {
    let nulls = nulls(&values, is_null);
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type))
}

fn strings<'a>(texts: impl ExactSizeIterator<Item = &'a str>) -> ArrayRef {
    let mut builder = StringBuilder::with_capacity(texts.len(), 10 * texts.len());
    texts.for_each(|text| builder.append_option(Some(text).filter(|text| !text.is_empty())));
    Arc::new(builder.finish())
}

fn array(kind: &ColumnType, cells: Cells, zone: &Zone, symbols: &Symbols) -> ArrayRef {
    let arrow = data_type(kind, zone);
    match kind {
        ColumnType::Bool => {
            let flags = cells.values::<Flag>();
            let values = BooleanBuffer::collect_bool(flags.len(), |at| flags[at].0 != 0);
            Arc::new(BooleanArray::new(values, nulls(&flags, |flag| flag == Flag::NULL)))
        }
        ColumnType::I32 => primitive::<Int32Type>(cells.values(), |n| n == NULL_I32, arrow),
        ColumnType::I64 => primitive::<Int64Type>(cells.values(), |n| n == NULL_I64, arrow),
        ColumnType::F64 => primitive::<Float64Type>(cells.values(), f64::is_nan, arrow),
        ColumnType::Money => {
            let units = cells.iter().map(|cell| read::<i64>(cell).into()).collect();
            primitive::<Decimal128Type>(units, |units| units == NULL_I64.into(), arrow)
        }
        ColumnType::Timestamp => {
            primitive::<TimestampNanosecondType>(cells.values(), |time| time == NULL_I64, arrow)
        }
        // Checking each name once beats checking each row's, unless the rows are few.
        ColumnType::Symbol if symbols.len() < cells.iter().len() => {
            let names: Vec<_> = symbols.names().iter().map(Name::as_str).collect();
            let name = |id: SymbolId| names.get(id.index().wrapping_sub(1)).copied();
            strings(cells.iter().map(|cell| name(read(cell)).unwrap_or_default()))
        }
        ColumnType::Symbol => strings(cells.iter().map(|cell| symbols.name(read(cell)).as_str())),
        ColumnType::Enum(_) | ColumnType::Text(_) => strings(
            cells.iter().map(|cell| if let Value::Text(text) = kind.get(cell) { text } else { "" }),
        ),
        ColumnType::List(element, _) => {
            let items =
                |cell| if let Value::List(list) = kind.get(cell) { Some(list.bytes) } else { None };
            let lists: Vec<_> = cells.iter().map(items).collect();
            let packed = lists.iter().flatten().copied().collect::<Vec<_>>().concat();
            let elements = Cells { rows: &packed, stride: element.size(), offset: 0 };
            let lengths = lists.iter().map(|list| list.map_or(0, <[u8]>::len) / element.size());
            Arc::new(ListArray::new(
                Arc::new(Field::new_list_field(data_type(element, zone), true)),
                OffsetBuffer::from_lengths(lengths),
                array(element, elements, zone, symbols),
                nulls(&lists, |list| list.is_none()),
            ))
        }
    }
}
