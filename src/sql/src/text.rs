//! Cells as text, spelt as the rest of tickweir spells them.

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Int64Array, TimestampNanosecondArray,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;
use std::io::Write;
use tickweir_schema::{Timestamp, Zone};

const OPTIONS: FormatOptions<'static> = FormatOptions::new();

pub(crate) fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

enum Spelling<'a> {
    Int(&'a Int64Array),
    Decimal(&'a Decimal128Array),
    Time(TimestampNanosecondArray, Zone),
    Text(ArrayRef),
    Other(ArrayFormatter<'a>),
}

/// One column of a batch.
pub(crate) struct Cells<'a> {
    nulls: Option<NullBuffer>,
    spelling: Spelling<'a>,
}

impl<'a> Cells<'a> {
    pub fn new(array: &'a ArrayRef, market: &Zone) -> Result<Self> {
        let spelling = match array.data_type() {
            DataType::Int64 => Spelling::Int(array.as_primitive()),
            DataType::Decimal128(_, 0..) => Spelling::Decimal(array.as_primitive()),
            DataType::Timestamp(_, zone) => {
                let times = cast(array, &DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()))?;
                // A time with no zone is printed as it stands.
                let named = Zone::named(zone.as_deref().unwrap_or("UTC"));
                Spelling::Time(
                    times.as_primitive().clone(),
                    named.unwrap_or_else(|_| market.clone()),
                )
            }
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
                Spelling::Text(cast(array, &DataType::Utf8View)?)
            }
            _ => Spelling::Other(ArrayFormatter::try_new(array, &OPTIONS)?),
        };
        Ok(Self { nulls: array.logical_nulls(), spelling })
    }

    /// The zone that times are written in.
    pub fn zone(&self) -> Option<&Zone> {
        if let Spelling::Time(_, zone) = &self.spelling { Some(zone) } else { None }
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends nothing for null.
    pub fn write(&mut self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            return;
        }
        match &mut self.spelling {
            Spelling::Int(numbers) => {
                out.extend_from_slice(itoa::Buffer::new().format(numbers.value(row)).as_bytes())
            }
            Spelling::Decimal(numbers) => {
                write_decimal(numbers.value(row), numbers.scale() as usize, out)
            }
            Spelling::Time(times, zone) => zone.write(Timestamp(times.value(row)), out),
            Spelling::Text(texts) => {
                out.extend_from_slice(texts.as_string_view().value(row).as_bytes())
            }
            Spelling::Other(formatter) => {
                write!(out, "{}", formatter.value(row)).expect("memory takes any text")
            }
        }
    }
}

/// Exactly, without the zeros after the second decimal.
fn write_decimal(units: i128, scale: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(units.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(units.unsigned_abs()),
    };
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
    out.extend((units < 0).then_some(b'-'));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    out.extend((scale > 0).then_some(b'.'));
    out.resize(out.len() + scale - fraction.len(), b'0');
    out.extend_from_slice(fraction);
    let zeros =
        out.iter().rev().take(scale.saturating_sub(2)).take_while(|&&digit| digit == b'0').count();
    out.truncate(out.len() - zeros);
}
