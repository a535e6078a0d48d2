//! The built-in schemas as C structs.

use tickweir::table::layout_of;
use tickweir_client::schema::*;
use tickweir_market::{BookSettings, built_in_schemas};

const PREAMBLE: &str = "\
/* tickweir's built-in rows. Generated from their schemas; do not edit. */

#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

// A price or an amount, in units of 1 / TW_UNITS_PER_YUAN.
typedef int64_t tw_money;
// Nanoseconds since the Unix epoch.
typedef int64_t tw_timestamp;
// An id in the day's dictionary; 0 is null.
typedef uint32_t tw_symbol;

#define TW_NULL_BOOL INT8_MIN
#define TW_NULL_I32 INT32_MIN
// Also of money and timestamps.
#define TW_NULL_I64 INT64_MIN
";

const CODES: [(&str, &[&str]); 7] = [
    ("KIND", Kind::LABELS),
    ("SIDE", Side::LABELS),
    ("ORDER_TYPE", OrderType::LABELS),
    ("EXCHANGE", Exchange::LABELS),
    ("PHASE", Phase::LABELS),
    ("CLASS", SizeClass::LABELS),
    ("REASON", Reason::LABELS),
];

pub fn header() -> String {
    let mut out = format!("{PREAMBLE}#define TW_UNITS_PER_YUAN {}\n", Money::UNITS_PER_YUAN);
    for (family, labels) in CODES {
        out += "\nenum {\n";
        for (code, label) in (1..).zip(labels) {
            out += &format!("  TW_{family}_{} = {code},\n", label.to_uppercase());
        }
        out += "};\n";
    }
    let mut structs: Vec<Schema> = Vec::new();
    let mut each = String::new();
    for schema in built_in_schemas(&BookSettings::default()) {
        let (name, layout) = (&schema.name, layout_of(&schema));
        let constant = format!("TW_{}_LAYOUT", name.to_uppercase());
        out += &format!("\n#define {constant} 0x{layout:08x}u\n");
        if let Some(twin) = structs.iter().find(|known| layout_of(known) == layout) {
            out += &format!("typedef tw_{} tw_{name};\n", twin.name);
            continue;
        }
        out += &definition(&schema);
        each += &format!(" \\\n  X({name}, {constant})");
        structs.push(schema);
    }
    out + &format!("\n// Applies X(table, layout) to each struct.\n#define TW_EACH_ROW(X){each}\n")
}

fn definition(schema: &Schema) -> String {
    let row = format!("tw_{}", schema.name);
    let mut columns: Vec<_> = schema.columns.iter().collect();
    columns.sort_by_key(|column| column.offset);
    let padding = |from: usize, to: usize| match to - from {
        0 => String::new(),
        bytes => format!("  uint8_t reserved_{from}[{bytes}];\n"),
    };
    let (mut fields, mut checks, mut end) = (String::new(), String::new(), 0);
    // Levels such as `bid_price_1` to `bid_price_10` become one array.
    for run in columns.chunk_by(|a, b| stem(a) == stem(b) && a.range().end == b.offset) {
        let (first, name) = (run[0], stem(run[0]));
        let declarator = if run.len() > 1 { format!("{name}[{}]", run.len()) } else { name.into() };
        fields += &padding(end, first.offset);
        fields += &format!("  {}\n", declaration(&first.kind, &declarator));
        let offset = first.offset;
        checks += &format!("static_assert(offsetof({row}, {name}) == {offset}, \"layout\");\n");
        end = run[run.len() - 1].range().end;
    }
    fields += &padding(end, schema.row_size);
    checks += &format!("static_assert(sizeof({row}) == {}, \"layout\");\n", schema.row_size);
    format!("typedef struct {row} {{\n{fields}}} {row};\n{checks}")
}

fn stem(column: &Column) -> &str {
    column.name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '_')
}

fn declaration(kind: &ColumnType, name: &str) -> String {
    match kind {
        ColumnType::Bool => format!("int8_t {name};"),
        ColumnType::I32 => format!("int32_t {name};"),
        ColumnType::I64 => format!("int64_t {name};"),
        ColumnType::F64 => format!("double {name};"),
        ColumnType::Money => format!("tw_money {name};"),
        ColumnType::Timestamp => format!("tw_timestamp {name};"),
        ColumnType::Symbol => format!("tw_symbol {name};"),
        ColumnType::Enum(labels) => {
            let (family, _) = CODES.iter().find(|(_, known)| labels == known).expect("in CODES");
            format!("uint8_t {name}; // TW_{family}_*, or 0")
        }
        ColumnType::Text(bytes) => format!("char {name}[{bytes}]; // no NUL when full"),
        ColumnType::List(element, capacity) => {
            let values = declaration(element, &format!("values[{capacity}]"));
            format!("struct {{ int64_t len; {values} }} {name};")
        }
    }
}
