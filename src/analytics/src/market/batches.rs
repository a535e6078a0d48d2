//! Ticks from Arrow arrays.

use super::index::{Context, Index, Sorter, Stocks};
use super::{Batches, Field, NULL, Places, Request, Ticks, Word, null_of, word};
use crate::error::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, SchemaRef, TimeUnit};
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use tickweir_schema::{ColumnType, Name, Timestamp, Zone};

/// What a column is read as, if it can be read here.
fn kind_of(data_type: &DataType) -> Option<ColumnType> {
    use DataType::*;
    Some(match data_type {
        Float64 | Decimal64(..) | Decimal128(..) => ColumnType::F64,
        Boolean | Int32 | UInt32 | Int64 => ColumnType::I64,
        Timestamp(..) => ColumnType::Timestamp,
        Utf8 => ColumnType::Symbol,
        Dictionary(codes, texts) if (&**codes, &**texts) == (&Int32, &Utf8) => ColumnType::Symbol,
        _ => return None,
    })
}

pub(super) fn fields(schema: &SchemaRef) -> Vec<Field> {
    let kind = |data_type: &DataType| match kind_of(data_type) {
        Some(kind) => kind,
        None if data_type.is_integer() => ColumnType::I64,
        None if data_type.is_numeric() => ColumnType::F64,
        None if data_type.is_temporal() => ColumnType::Timestamp,
        None => ColumnType::Symbol,
    };
    schema.fields().iter().map(|field| (field.name().clone(), kind(field.data_type()))).collect()
}

/// Turns the batches of one source into words.
pub(super) struct Decoder {
    pub path: PathBuf,
    pub places: Places,
    header: Vec<String>,
    kinds: Vec<ColumnType>,
}

impl Decoder {
    /// Gives `None` if some column would have to be parsed.
    pub fn new(schema: &SchemaRef, request: &Request, path: &Path) -> Result<Option<Self>> {
        let header: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
        let places = request.places(&header, path)?;
        let kinds: Vec<_> = request.columns.iter().map(|(_, kind)| kind.clone()).collect();
        let fits = |place: usize, wanted: &ColumnType| {
            kind_of(schema.field(place).data_type()).is_some_and(|kind| {
                kind == *wanted || (kind, wanted) == (ColumnType::I64, &ColumnType::F64)
            })
        };
        let all_fit = fits(places.sym, &ColumnType::Symbol)
            && places
                .columns
                .iter()
                .zip(&kinds)
                .all(|(at, kind)| at.is_none_or(|at| fits(at, kind)));
        Ok(all_fit.then(|| Self { path: path.to_owned(), places, header, kinds }))
    }

    fn array<'a>(&self, batch: &'a RecordBatch, place: usize) -> &'a dyn Array {
        batch.column_by_name(&self.header[place]).expect("the column was asked for")
    }

    pub fn append(
        &self,
        batch: &RecordBatch,
        rows: Range<usize>,
        context: &Context,
        ticks: &mut Ticks,
    ) -> Result<()> {
        for ((words, place), kind) in
            ticks.columns.iter_mut().zip(&self.places.columns).zip(&self.kinds)
        {
            let start = words.len();
            let Some(place) = *place else {
                words.resize(start + rows.len(), null_of(kind));
                continue;
            };
            let array = self.array(batch, place).slice(rows.start, rows.len());
            let fail = |problem: &dyn std::fmt::Display| {
                Error::in_file(&self.path, format!("column `{}`: {problem}", self.header[place]))
            };
            match kind {
                ColumnType::F64 => append_floats(&array, words),
                ColumnType::I64 => append_whole(&array, words, |whole| whole),
                ColumnType::Timestamp => append_times(&array, &context.options.zone, words),
                _ => {
                    let mut symbols = context.symbols();
                    for text in texts(&array) {
                        let id = Name::new(text.unwrap_or_default())
                            .and_then(|name| symbols.intern(&name));
                        words.push(id.map_err(|error| fail(&error))?.0.into());
                    }
                }
            }
            if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
                if self.places.columns[0] == Some(place) {
                    return Err(fail(&"a tick has no time"));
                }
                let null = null_of(kind);
                (!nulls.inner()).set_indices().for_each(|row| words[start + row] = null);
            }
        }
        Ok(())
    }

    /// Hands every row to the sorter. The batch must have the `sym` column too.
    pub fn sort(
        &self,
        batch: &RecordBatch,
        stocks: &mut Stocks,
        context: &Context,
        sorter: &mut Sorter,
    ) -> Result<()> {
        let mut all = Ticks::default();
        all.reset(self.kinds.len());
        self.append(batch, 0..batch.num_rows(), context, &mut all)?;
        all.times().iter().for_each(|&time| sorter.saw(time));
        let mut wanted = Vec::new();
        for (row, name) in texts(self.array(batch, self.places.sym)).enumerate() {
            if let Some(stock) = name.and_then(|name| stocks.find(name)) {
                sorter.owners.push(stock);
                wanted.push(row);
            }
        }
        for (pending, words) in sorter.pending.columns.iter_mut().zip(&all.columns) {
            pending.extend(wanted.iter().map(|&row| words[row]));
        }
        sorter.shelve_if_full()
    }
}

pub(super) fn index(source: &dyn Batches, request: &Request, context: &Context) -> Result<Index> {
    let name = Path::new(&request.table);
    let misfit = || Error::in_file(name, "a column's type is not the one that its name needs");
    let decoder = |schema: &SchemaRef| Decoder::new(schema, request, name)?.ok_or_else(misfit);
    let Decoder { places, header, .. } = decoder(&source.schema())?;
    let standard = request.roles.find(&header, name)?.into_iter().flatten();
    let places: BTreeSet<_> = places.used().chain(standard).collect();
    let columns: Vec<_> = places.into_iter().map(|place| header[place].as_str()).collect();
    let (mut sorter, mut stocks) = (Sorter::new(request, context), Stocks::new(context));
    // A table's columns may have changed during the day.
    source.read(&columns, &mut |batch| {
        decoder(&batch.schema())?.sort(&batch, &mut stocks, context, &mut sorter)
    })?;
    sorter.finish()
}

fn texts(array: &dyn Array) -> impl Iterator<Item = Option<&str>> {
    let coded = array.as_dictionary_opt::<Int32Type>();
    let texts = coded.map_or(array, |coded| coded.values()).as_string::<i32>();
    let place = move |row| coded.map_or(row, |coded| coded.keys().value(row) as usize);
    (0..array.len()).map(move |row| array.is_valid(row).then(|| texts.value(place(row))))
}

#[inline]
fn append_each<T: ArrowPrimitiveType>(
    array: &dyn Array,
    words: &mut Vec<Word>,
    each: impl FnMut(T::Native) -> Word,
) {
    words.extend(array.as_primitive::<T>().values().iter().copied().map(each));
}

fn append_whole(array: &dyn Array, words: &mut Vec<Word>, each: impl Fn(i64) -> Word) {
    match array.data_type() {
        DataType::Boolean => {
            words.extend(array.as_boolean().values().iter().map(|flag| each(flag.into())))
        }
        DataType::Int32 => append_each::<Int32Type>(array, words, |whole| each(whole.into())),
        DataType::UInt32 => append_each::<UInt32Type>(array, words, |whole| each(whole.into())),
        _ => append_each::<Int64Type>(array, words, each),
    }
}

fn append_floats(array: &dyn Array, words: &mut Vec<Word>) {
    match *array.data_type() {
        DataType::Float64 => append_each::<Float64Type>(array, words, word),
        DataType::Decimal64(_, places) => {
            // Dividing gives the very float that the decimal's text would.
            let unit = 10_f64.powi(places.into());
            append_each::<Decimal64Type>(array, words, |digits| word(digits as f64 / unit));
        }
        DataType::Decimal128(_, places) => {
            let unit = 10_f64.powi(places.into());
            append_each::<Decimal128Type>(array, words, |digits| match i64::try_from(digits) {
                Ok(digits) => word(digits as f64 / unit),
                Err(_) => wide_decimal(digits, unit),
            });
        }
        _ => append_whole(array, words, |whole| (whole as f64).to_bits() as Word),
    }
}

/// Apart, or else the slow conversion would be made ahead of the test that avoids it.
#[cold]
#[inline(never)]
fn wide_decimal(digits: i128, unit: f64) -> Word {
    word(digits as f64 / unit)
}

fn append_times(array: &dyn Array, zone: &Zone, words: &mut Vec<Word>) {
    let start = words.len();
    let DataType::Timestamp(unit, own_zone) = array.data_type() else {
        unreachable!("it was checked")
    };
    match unit {
        TimeUnit::Second => append_each::<TimestampSecondType>(array, words, |count| count),
        TimeUnit::Millisecond => {
            append_each::<TimestampMillisecondType>(array, words, |count| count)
        }
        TimeUnit::Microsecond => {
            append_each::<TimestampMicrosecondType>(array, words, |count| count)
        }
        TimeUnit::Nanosecond => append_each::<TimestampNanosecondType>(array, words, |count| count),
    }
    to_instants(&mut words[start..], *unit, own_zone.is_none().then_some(zone));
}

/// Turns counts of `unit` into nanoseconds since the epoch. With a zone, they are its local times.
pub(super) fn to_instants(counts: &mut [Word], unit: TimeUnit, local_to: Option<&Zone>) {
    let nanos = match unit {
        TimeUnit::Second => Timestamp::SECOND,
        TimeUnit::Millisecond => Timestamp::MILLISECOND,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    if nanos > 1 {
        counts.iter_mut().for_each(|count| *count = count.saturating_mul(nanos));
    }
    let Some(zone) = local_to else { return };
    // No zone changes its offset within a quarter of an hour.
    const QUARTER: i64 = 15 * Timestamp::MINUTE;
    let (mut quarter, mut offset) = (NULL..NULL, 0);
    for time in counts {
        if !quarter.contains(time) {
            let start = time.saturating_sub(time.rem_euclid(QUARTER));
            let guess = start.saturating_sub(zone.offset(Timestamp(start)));
            (quarter, offset) =
                (start..start.saturating_add(QUARTER), zone.offset(Timestamp(guess)));
        }
        *time = time.saturating_sub(offset);
    }
}
