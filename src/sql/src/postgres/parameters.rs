//! Bound parameters become literals in the syntax tree, so that they prune as literals do. None is
//! ever parsed as SQL.

use crate::statement::{for_each_expr, text};
use datafusion::sql::sqlparser::ast::*;
use pgwire::api::Type;
use postgres_types::{FromSql, Kind};
use std::error::Error;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// From 0, for `$1` and the rest.
fn place(expr: &Expr) -> Option<usize> {
    let Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) = expr else {
        return None;
    };
    usize::from(name.strip_prefix('$')?.parse::<u16>().ok()?).checked_sub(1)
}

pub(super) fn count(statement: &mut Statement) -> usize {
    let mut count = 0;
    for_each_expr(statement, |expr| count = count.max(place(expr).map_or(0, |place| place + 1)));
    count
}

pub(super) fn bind(statement: &mut Statement, values: &[Expr]) {
    for_each_expr(statement, |expr| {
        if let Some(value) = place(expr).and_then(|place| values.get(place)) {
            *expr = value.clone();
        }
        // `sym = ANY(%s)` is how drivers spell `IN`.
        if let Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } = expr
            && let Some(list) = items(right)
        {
            *expr = match list[..] {
                [] => Expr::value(Value::Boolean(false)),
                _ => Expr::InList { expr: left.clone(), list, negated: false },
            };
        }
    });
}

fn items(array: &Expr) -> Option<Vec<Expr>> {
    match array {
        Expr::Array(array) => Some(array.elem.clone()),
        Expr::Value(value) => text_array(&Type::TEXT, &value.clone().into_string()?).ok(),
        _ => None,
    }
}

pub(super) fn cast(value: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: value.into(), data_type, format: None }
}

fn array(elem: Vec<Expr>) -> Expr {
    Expr::Array(Array { elem, named: true })
}

pub(super) fn literal(kind: &Type, bytes: Option<&[u8]>, is_binary: bool) -> Result<Expr> {
    match bytes {
        None => Ok(Expr::value(Value::Null)),
        Some(bytes) if is_binary => Ok(Literal::from_sql(kind, bytes)?.0),
        Some(bytes) => from_text(kind, str::from_utf8(bytes)?),
    }
}

fn from_text(kind: &Type, value: &str) -> Result<Expr> {
    let zoned = |zone| DataType::Timestamp(None, zone);
    let data_type = match (kind, kind.kind()) {
        (_, Kind::Array(item)) => return text_array(item, value).map(array),
        (&Type::INT2 | &Type::INT4 | &Type::INT8, _) => {
            return Ok(Expr::value(Value::Number(value.trim().parse::<i64>()?.to_string(), false)));
        }
        (&Type::NUMERIC, _) if !value.contains(char::is_alphabetic) => {
            let scale = value.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            DataType::Decimal(ExactNumberInfo::PrecisionAndScale(
                value.len().clamp(1, 38) as u64,
                scale as i64,
            ))
        }
        (&Type::FLOAT4 | &Type::FLOAT8 | &Type::NUMERIC, _) => DataType::DoublePrecision,
        (&Type::BOOL, _) => DataType::Boolean,
        (&Type::DATE, _) => DataType::Date,
        (&Type::TIME, _) => DataType::Time(None, TimezoneInfo::None),
        (&Type::TIMESTAMP, _) => zoned(TimezoneInfo::None),
        (&Type::TIMESTAMPTZ, _) => zoned(TimezoneInfo::Tz),
        // Arrow does not read `1 day 2:03:04`.
        (&Type::INTERVAL, _) if value.contains(':') => {
            let days = jiff::SpanRelativeTo::days_are_24_hours();
            let micros = value.parse::<jiff::Span>()?.to_duration(days)?.as_micros();
            return from_text(kind, &format!("{micros} microseconds"));
        }
        (&Type::INTERVAL, _) => DataType::Interval { fields: None, precision: None },
        _ => return Ok(text(value)),
    };
    Ok(cast(text(value), data_type))
}

/// `{a,"b c",NULL}`.
fn text_array(item: &Type, value: &str) -> Result<Vec<Expr>> {
    let inside =
        value.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).ok_or("not an array")?;
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .escape(Some(b'\\'))
        .from_reader(inside.as_bytes());
    let record = reader.records().next().transpose()?.unwrap_or_default();
    record
        .iter()
        .map(|cell| literal(item, (cell != "NULL").then_some(cell.as_bytes()), false))
        .collect()
}

struct Literal(Expr);

impl<'a> FromSql<'a> for Literal {
    fn from_sql(kind: &Type, bytes: &'a [u8]) -> Result<Self> {
        fn shown<'a, T: FromSql<'a> + ToString>(kind: &Type, bytes: &'a [u8]) -> Result<String> {
            Ok(T::from_sql(kind, bytes)?.to_string())
        }
        let value = match (kind, kind.kind()) {
            (_, Kind::Array(_)) => {
                let items = Vec::<Self>::from_sql(kind, bytes)?;
                return Ok(Self(array(items.into_iter().map(|item| item.0).collect())));
            }
            (&Type::BOOL, _) => shown::<bool>(kind, bytes)?,
            (&Type::INT2, _) => shown::<i16>(kind, bytes)?,
            (&Type::INT4, _) => shown::<i32>(kind, bytes)?,
            (&Type::INT8, _) => shown::<i64>(kind, bytes)?,
            (&Type::FLOAT4, _) => shown::<f32>(kind, bytes)?,
            (&Type::FLOAT8, _) => shown::<f64>(kind, bytes)?,
            (&Type::NUMERIC, _) => numeric(bytes).ok_or("not a finite number")?,
            (&Type::DATE, _) => shown::<jiff::civil::Date>(kind, bytes)?,
            (&Type::TIME, _) => shown::<jiff::civil::Time>(kind, bytes)?,
            (&Type::TIMESTAMP, _) => shown::<jiff::civil::DateTime>(kind, bytes)?,
            (&Type::TIMESTAMPTZ, _) => shown::<jiff::Timestamp>(kind, bytes)?,
            (&Type::INTERVAL, _) if bytes.len() == 16 => {
                let (micros, days, months) = (&bytes[..8], &bytes[8..12], &bytes[12..]);
                let (days, months) = (i32::from_sql(kind, days)?, i32::from_sql(kind, months)?);
                format!("{months} months {days} days {} microseconds", i64::from_sql(kind, micros)?)
            }
            _ if <&str>::accepts(kind) => shown::<&str>(kind, bytes)?,
            _ => return Err(format!("a binary {kind} is not understood; send it as text").into()),
        };
        from_text(kind, &value).map(Self)
    }

    fn from_sql_null(_: &Type) -> Result<Self> {
        Ok(Self(Expr::value(Value::Null)))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// A count of digits, the weight of the first, the sign and the scale; then digits in base 10,000.
fn numeric(bytes: &[u8]) -> Option<String> {
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|&word| i16::from_be_bytes(word)).collect();
    let (&[_, weight @ -10..10, sign @ (0 | 0x4000), scale @ 0..=38], digits) =
        words.split_first_chunk()?
    else {
        return None;
    };
    let digit = |power: i16| format!("{:04}", digits.get((weight - power) as usize).unwrap_or(&0));
    let whole: String = (0..=weight.max(0)).rev().map(digit).collect();
    let fraction: String = (-10..0).rev().map(digit).collect();
    Some(format!(
        "{}{whole}.{}",
        if sign == 0 { "" } else { "-" },
        &fraction[..scale.max(1) as usize]
    ))
}
