//! Rows as CSV.

use std::io::{self, Write};
use tickweir_schema::{Column, ColumnType, Schema, Symbols, Value, Zone};

const BUFFER_BYTES: usize = 64 << 10;

/// Prints local ISO times, symbols' names, exact yuan, lists as `[1;2]`, and nulls as empty cells.
/// Text that a spreadsheet would run as a formula gets an apostrophe in front.
#[derive(Clone)]
pub struct CsvFormat {
    columns: Vec<Column>,
    zone: Zone,
}

impl CsvFormat {
    pub fn new(schema: &Schema, zone: Zone) -> Self {
        Self { columns: schema.columns.clone(), zone }
    }

    pub fn header(&self, out: &mut Vec<u8>) {
        let start = out.len();
        for column in &self.columns {
            write_text(column.name.as_bytes(), out);
            out.push(b',');
        }
        end_row(start, out);
    }

    pub fn row(&mut self, row: &[u8], symbols: &Symbols, out: &mut Vec<u8>) {
        let start = out.len();
        for column in &self.columns {
            write_cell(&column.kind, &row[column.offset..], symbols, &mut self.zone, out);
            out.push(b',');
        }
        // A row of nothing but nulls would be taken for a blank line.
        if out.len() - start == self.columns.len() {
            out.splice(start..start, *b"\"\"");
        }
        end_row(start, out);
    }
}

/// Writes rows in [`CsvFormat`]. It buffers by itself.
pub struct CsvWriter<W: Write> {
    out: W,
    format: CsvFormat,
    text: Vec<u8>,
}

impl<W: Write> CsvWriter<W> {
    /// Writes the header.
    pub fn new(out: W, schema: &Schema, zone: Zone) -> io::Result<Self> {
        let (format, mut text) =
            (CsvFormat::new(schema, zone), Vec::with_capacity(2 * BUFFER_BYTES));
        format.header(&mut text);
        let mut writer = Self { out, format, text };
        writer.drain().map(|()| writer)
    }

    pub fn write(&mut self, row: &[u8], symbols: &Symbols) -> io::Result<()> {
        self.format.row(row, symbols, &mut self.text);
        if self.text.len() >= BUFFER_BYTES { self.drain() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.drain()?;
        self.out.flush()
    }

    /// Flushes. Dropping does too, but cannot report an error.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush()
    }

    fn drain(&mut self) -> io::Result<()> {
        let outcome = self.out.write_all(&self.text);
        self.text.clear();
        outcome
    }
}

impl<W: Write> Drop for CsvWriter<W> {
    fn drop(&mut self) {
        let _ = self.flush();
    }
}

#[inline]
fn end_row(start: usize, text: &mut Vec<u8>) {
    text.truncate(start.max(text.len().saturating_sub(1)));
    text.push(b'\n');
}

#[inline(always)]
fn write_cell(
    kind: &ColumnType,
    cell: &[u8],
    symbols: &Symbols,
    zone: &mut Zone,
    out: &mut Vec<u8>,
) {
    match kind.get(cell) {
        Value::Symbol(id) => write_text(symbols.name(id).bytes(), out),
        Value::Text(text) => write_text(text.as_bytes(), out),
        Value::List(list) => write_list(list, zone, out),
        scalar => write_scalar(scalar, zone, out),
    }
}

#[inline(always)]
fn write_scalar(value: Value, zone: &mut Zone, out: &mut Vec<u8>) {
    match value {
        Value::Bool(flag) => out.extend_from_slice(if flag { b"true" } else { b"false" }),
        Value::Int(n) => out.extend_from_slice(itoa::Buffer::new().format(n).as_bytes()),
        Value::Float(x) => out.extend_from_slice(ryu::Buffer::new().format(x).as_bytes()),
        Value::Money(money) => money.write(out),
        Value::Timestamp(time) => zone.write(time, out),
        _ => {}
    }
}

fn write_list(list: tickweir_schema::List, zone: &mut Zone, out: &mut Vec<u8>) {
    out.push(b'[');
    for (index, element) in list.iter().enumerate() {
        if index > 0 {
            out.push(b';');
        }
        match element {
            // `[]` is the empty list.
            Value::Null if list.iter().len() == 1 => out.extend_from_slice(b"null"),
            element => write_scalar(element, zone, out),
        }
    }
    out.push(b']');
}

/// Whether a spreadsheet would run the text, once any guarding apostrophes were taken off.
#[inline]
fn is_formula(text: &[u8]) -> bool {
    matches!(
        text.iter().find(|&&byte| byte != b'\''),
        Some(b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r')
    )
}

/// Takes off the apostrophe that keeps printed text from being a formula.
#[inline]
pub(crate) fn unguard(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"'").filter(|rest| is_formula(rest)).unwrap_or(text)
}

#[inline]
pub fn write_text(text: &[u8], out: &mut Vec<u8>) {
    let is_special = |&byte: &u8| matches!(byte, 0..=b' ' | b',' | b';' | b'"');
    if !text.iter().any(is_special) && !is_formula(text) {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    out.extend(is_formula(text).then_some(b'\''));
    for &byte in text {
        out.extend(std::iter::repeat_n(byte, if byte == b'"' { 2 } else { 1 }));
    }
    out.push(b'"');
}
