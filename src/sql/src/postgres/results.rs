//! Arrow columns as PostgreSQL's types, in its text and binary forms.

use crate::text::{Cells, cast};
use bytes::{BufMut, BytesMut};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::*;
use datafusion::common::Result;
use pgwire::api::Type;
use pgwire::api::portal::Format;
use pgwire::api::results::{FieldFormat, FieldInfo};
use pgwire::messages::data::DataRow;
use std::io::Write;
use tickweir_schema::{Timestamp, Zone};

/// PostgreSQL counts from the year 2000.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

/// What has no counterpart, such as a list, goes as text.
pub(super) fn postgres_type(kind: &DataType) -> Type {
    use DataType::*;
    match kind {
        Boolean => Type::BOOL,
        Int8 | Int16 | Int32 | UInt8 | UInt16 => Type::INT4,
        Int64 | UInt32 | UInt64 => Type::INT8,
        Float16 | Float32 | Float64 => Type::FLOAT8,
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Type::NUMERIC,
        Date32 | Date64 => Type::DATE,
        Time32(_) | Time64(_) => Type::TIME,
        Timestamp(_, None) => Type::TIMESTAMP,
        Timestamp(_, Some(_)) => Type::TIMESTAMPTZ,
        Duration(_) => Type::INTERVAL,
        _ => Type::TEXT,
    }
}

pub(super) fn describe(schema: &Schema, format: &Format) -> Vec<FieldInfo> {
    let describe = |(column, field): (usize, &FieldRef)| {
        let format = match format {
            Format::Individual(codes) => FieldFormat::from(codes.get(column).copied().unwrap_or(0)),
            unified => unified.format_for(column),
        };
        FieldInfo::new(field.name().clone(), None, None, postgres_type(field.data_type()), format)
    };
    schema.fields().iter().enumerate().map(describe).collect()
}

/// In the one Arrow type that stands for each of PostgreSQL's. Its times are in microseconds.
fn normalize(array: &ArrayRef, kind: &Type) -> Result<ArrayRef> {
    let micros = TimeUnit::Microsecond;
    let to = match (kind, array.data_type()) {
        (&Type::INT4, _) => DataType::Int32,
        (&Type::INT8, _) => DataType::Int64,
        (&Type::FLOAT8, _) => DataType::Float64,
        (&Type::DATE, _) => DataType::Date32,
        (&Type::TIME, _) => DataType::Time64(micros),
        (&Type::INTERVAL, _) => DataType::Duration(micros),
        (_, DataType::Timestamp(_, zone)) => DataType::Timestamp(micros, zone.clone()),
        (_, same) => same.clone(),
    };
    cast(array, &to)
}

pub(super) fn encode(
    batch: &RecordBatch,
    fields: &[FieldInfo],
    zone: &Zone,
) -> Result<Vec<DataRow>> {
    let arrays =
        batch.columns().iter().zip(fields).map(|(array, field)| normalize(array, field.datatype()));
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    let mut cells =
        arrays.iter().map(|array| Cells::new(array, zone)).collect::<Result<Vec<_>>>()?;
    let (mut bytes, mut cell) = (BytesMut::with_capacity(64 << 10), Vec::new());
    let encode_row = |row| {
        for ((cells, array), field) in cells.iter_mut().zip(&arrays).zip(fields) {
            if cells.is_null(row) {
                bytes.put_i32(-1);
                continue;
            }
            cell.clear();
            match field.format() {
                FieldFormat::Text => text(cells, array, row, zone, &mut cell),
                FieldFormat::Binary => binary(cells, array, row, &mut cell),
            }
            bytes.put_i32(cell.len() as i32);
            bytes.put_slice(&cell);
        }
        DataRow::new(bytes.split(), fields.len() as i16)
    };
    Ok((0..batch.num_rows()).map(encode_row).collect())
}

fn value<T: ArrowPrimitiveType>(array: &ArrayRef, row: usize) -> T::Native {
    array.as_primitive::<T>().value(row)
}

fn text(cells: &mut Cells, array: &ArrayRef, row: usize, zone: &Zone, out: &mut Vec<u8>) {
    match array.data_type() {
        DataType::Boolean => out.push(if array.as_boolean().value(row) { b't' } else { b'f' }),
        DataType::Timestamp(_, zoned) => {
            cells.write(row, out);
            out[10] = b' ';
            if zoned.is_some() {
                let time = Timestamp(1000 * value::<TimestampMicrosecondType>(array, row));
                let minutes = cells.zone().unwrap_or(zone).offset(time) / (60 * Timestamp::SECOND);
                let sign = if minutes < 0 { '-' } else { '+' };
                let _ = write!(out, "{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60);
            }
        }
        DataType::Duration(_) => {
            let micros = value::<DurationMicrosecondType>(array, row);
            let (sign, micros) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs());
            let (seconds, micros) = (micros / 1_000_000, micros % 1_000_000);
            let _ = write!(
                out,
                "{sign}{:02}:{:02}:{:02}.{micros:06}",
                seconds / 3600,
                seconds / 60 % 60,
                seconds % 60
            );
        }
        _ => cells.write(row, out),
    }
}

fn binary(cells: &mut Cells, array: &ArrayRef, row: usize, out: &mut Vec<u8>) {
    match array.data_type() {
        DataType::Boolean => out.put_u8(array.as_boolean().value(row).into()),
        DataType::Int32 => out.put_i32(value::<Int32Type>(array, row)),
        DataType::Int64 => out.put_i64(value::<Int64Type>(array, row)),
        DataType::Float64 => out.put_f64(value::<Float64Type>(array, row)),
        DataType::Date32 => out.put_i32(value::<Date32Type>(array, row).saturating_sub(EPOCH_DAYS)),
        DataType::Time64(_) => out.put_i64(value::<Time64MicrosecondType>(array, row)),
        DataType::Timestamp(..) => {
            out.put_i64(value::<TimestampMicrosecondType>(array, row) - EPOCH_MICROS)
        }
        DataType::Duration(_) => {
            out.put_i64(value::<DurationMicrosecondType>(array, row));
            // No days, and no months.
            out.put_i64(0);
        }
        kind if kind.is_decimal() => {
            cells.write(row, out);
            numeric(&std::mem::take(out), out);
        }
        _ => cells.write(row, out),
    }
}

/// A count of digits, the weight of the first, the sign and the scale; then digits in base 10,000.
fn numeric(text: &[u8], out: &mut Vec<u8>) {
    let (sign, text) = text.strip_prefix(b"-").map_or((0, text), |rest| (0x4000, rest));
    let mut halves = text.split(|&byte| byte == b'.');
    let (whole, fraction) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
    let padding = |half: &[u8]| &b"000"[..half.len().next_multiple_of(4) - half.len()];
    let digits = [padding(whole), whole, fraction, padding(fraction)].concat();
    for word in [digits.len() / 4, whole.len().div_ceil(4) - 1, sign, fraction.len()] {
        out.put_u16(word as u16);
    }
    for four in digits.chunks(4) {
        out.put_u16(four.iter().fold(0, |sum, digit| 10 * sum + u16::from(digit - b'0')));
    }
}
