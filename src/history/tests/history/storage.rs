//! What is stored comes back, by symbol and then arrival.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use jiff::civil::{Date, date};
use tickweir_history::{Snapshot, replace_day};
use tickweir_schema::*;

const DAY: Date = date(2024, 1, 2);

fn shown(value: Value, symbols: &Symbols) -> String {
    match value {
        Value::Null => "null".to_owned(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(n) | Value::Money(Money(n)) | Value::Timestamp(Timestamp(n)) => n.to_string(),
        Value::Float(x) => x.to_string(),
        Value::Symbol(id) => symbols.name(id).to_string(),
        Value::Text(text) => text.to_owned(),
        Value::List(list) => list.iter().map(|item| shown(item, symbols) + ";").collect(),
    }
}

pub fn cell(array: &ArrayRef, row: usize) -> String {
    match array.data_type() {
        _ if array.is_null(row) => "null".to_owned(),
        DataType::Boolean => array.as_boolean().value(row).to_string(),
        DataType::Int32 => array.as_primitive::<Int32Type>().value(row).to_string(),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row).to_string(),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(row).to_string(),
        DataType::Decimal64(18, 4) => array.as_primitive::<Decimal64Type>().value(row).to_string(),
        DataType::Decimal128(19, 4) => {
            array.as_primitive::<Decimal128Type>().value(row).to_string()
        }
        DataType::Timestamp(..) => {
            array.as_primitive::<TimestampNanosecondType>().value(row).to_string()
        }
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            (0..items.len()).map(|item| cell(&items, item) + ";").collect()
        }
        _ => {
            let coded = array.as_dictionary::<Int32Type>();
            coded.values().as_string::<i32>().value(coded.key(row).unwrap()).to_owned()
        }
    }
}

/// Stores random rows, then reads the columns in reverse, for all symbols and for some.
fn round_trip(columns: &[&str], count: usize) {
    let (schema, mut symbols) = (Schema::declare("own", columns).unwrap(), Symbols::default());
    let names = ["b", "600519.SH", "a", "贵州茅台", "ab"].map(|name| Name::new(name).unwrap());
    let ids = names.map(|name| symbols.intern(&name).unwrap());
    let (mut random, mut rows) = (fastrand::Rng::with_seed(7), schema.null_row().repeat(count));
    for row in rows.chunks_exact_mut(schema.row_size) {
        for column in &schema.columns {
            let n = *random
                .choice(&[i64::MAX, i64::MIN + 1, 0, random.clone().i64(-9999..9999)])
                .unwrap();
            let items = [n, i64::MIN].map(i64::to_ne_bytes);
            let value = match &column.kind {
                _ if random.u8(..8) == 0 => Value::Null,
                ColumnType::Bool => Value::Bool(n > 0),
                ColumnType::I32 => Value::Int(n >> 33),
                ColumnType::I64 => Value::Int(n),
                ColumnType::F64 => Value::Float(n as f64 / 7.0),
                ColumnType::Money => Value::Money(Money(n)),
                ColumnType::Timestamp => Value::Timestamp(Timestamp(n)),
                ColumnType::Symbol => Value::Symbol(ids[random.usize(..ids.len())]),
                ColumnType::Enum(_) | ColumnType::Text(_) => {
                    Value::Text(if n > 0 { "up" } else { "down" })
                }
                ColumnType::List(element, _) => {
                    Value::List(List { element, bytes: items[..random.usize(..3)].as_flattened() })
                }
            };
            column.set(row, value).unwrap();
        }
    }
    let data = tempfile::tempdir().unwrap();
    for rows in [&rows[..schema.row_size], &rows] {
        replace_day(data.path(), &schema, DAY, rows, &symbols, &Zone::default()).unwrap();
    }

    let name = |row: &[u8]| match schema.key().map(|key| key.get(row)) {
        Some(Value::Symbol(id)) => *symbols.name(id),
        _ => Name::NULL,
    };
    let mut sorted: Vec<_> = rows.chunks_exact(schema.row_size).collect();
    sorted.sort_by_cached_key(|row| name(row));
    let snapshot = Snapshot::take(data.path(), &["own"], None).unwrap();
    let asked: Vec<_> = schema.columns.iter().rev().map(|column| &column.name).collect();
    for wanted in [None, Some(&names[2..4])] {
        let is_wanted = |row: &&&[u8]| {
            schema.key().is_none() || wanted.is_none_or(|names| names.contains(&name(row)))
        };
        let mut expected = sorted.iter().filter(is_wanted);
        for piece in snapshot.table("own").unwrap().pieces(DAY, wanted).unwrap() {
            for batch in piece.read(&asked).unwrap().map(Result::unwrap) {
                for at in 0..batch.num_rows() {
                    let row = expected.next().expect("too many rows");
                    for (column, array) in schema.columns.iter().rev().zip(batch.columns()) {
                        assert_eq!(
                            cell(array, at),
                            shown(column.get(row), &symbols),
                            "{}",
                            column.name
                        );
                    }
                }
            }
        }
        assert_eq!(expected.count(), 0);
    }
}

#[test]
fn every_type_keeps_its_extremes_and_its_null() {
    let columns = [
        "time timestamp",
        "peer symbol",
        "sym symbol",
        "flag bool",
        "small i32",
        "big i64",
        "ratio f64",
        "price money",
        "way enum(up,down)",
        "note text(6)",
        "sizes list(i64,2)",
    ];
    round_trip(&columns, 3000);
}

#[test]
fn a_symbol_may_span_row_groups() {
    round_trip(&["sym symbol", "n i64"], 300_000);
}

#[test]
fn a_table_without_symbols_keeps_its_order() {
    round_trip(&["n i64"], 1000);
}

#[test]
fn a_table_cannot_be_stored_outside_the_history() {
    let (data, schema) =
        (tempfile::tempdir().unwrap(), Schema::declare("../own", &["n i64"]).unwrap());
    let error = replace_day(data.path(), &schema, DAY, &[], &Symbols::default(), &Zone::default());
    assert!(error.unwrap_err().to_string().contains("cannot be kept"));
}
