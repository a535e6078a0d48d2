//! Writing rows as q's columns.

use super::day::Scale;
use super::{Day, Table};
use crate::wire::{Put, Type};
use tickweir_schema::{ColumnType, Money, NULL_I32, NULL_I64, Name, SymbolId, Value};
use zerocopy::FromBytes;

impl Table {
    /// Writes packed `rows` as a list of columns. `names` is the dictionary, indexed by id.
    pub fn write_columns(&self, rows: &[u8], names: &[Name], day: &Day, out: &mut Vec<u8>) {
        out.put_list(self.fields.len());
        let rows = rows.chunks_exact(self.schema.row_size);
        for (column, field) in self.schema.columns.iter().zip(&self.fields) {
            let cells = rows.clone().map(|row| &row[column.offset..]);
            if !field.nested {
                write_vector(&column.kind, field.sent_as, cells, names, day, out);
                continue;
            }
            out.put_list(cells.len());
            for cell in cells {
                match column.kind.get(cell) {
                    Value::Text(text) => _ = out.put_string(text),
                    Value::List(list) => {
                        let elements = list.bytes.chunks_exact(list.element.size());
                        write_vector(list.element, field.sent_as, elements, names, day, out);
                    }
                    _ => _ = out.put_vector(field.sent_as, 0),
                }
            }
        }
    }
}

#[inline]
fn write_vector<'a>(
    kind: &ColumnType,
    sent_as: Type,
    cells: impl ExactSizeIterator<Item = &'a [u8]>,
    names: &[Name],
    day: &Day,
    out: &mut Vec<u8>,
) {
    out.put_vector(sent_as, cells.len());
    let widen = |n: i32| if n == NULL_I32 { NULL_I64 } else { n.into() };
    match kind {
        ColumnType::Bool => _ = out.put_integers(sent_as, cells.map(|cell| (cell[0] == 1).into())),
        ColumnType::I32 => _ = out.put_integers(sent_as, cells.map(read).map(widen)),
        ColumnType::I64 => _ = out.put_integers(sent_as, cells.map(read)),
        ColumnType::F64 => _ = out.put_floats(sent_as, cells.map(read)),
        ColumnType::Money => _ = out.put_floats(sent_as, cells.map(read).map(Money::to_f64)),
        ColumnType::Timestamp => {
            let scale = Scale::of(sent_as).expect("a timestamp is sent as a temporal type");
            let counts = cells.map(|cell| day.count(scale, read(cell)));
            match sent_as {
                Type::Datetime => out.put_floats(sent_as, counts.map(fractional_days)),
                _ => out.put_integers(sent_as, counts),
            };
        }
        ColumnType::Symbol => {
            for id in cells.map(read::<SymbolId>) {
                write_name(names.get(id.index()).unwrap_or(&Name::NULL), out);
            }
        }
        ColumnType::Enum(_) | ColumnType::Text(_) | ColumnType::List(..) => {
            for cell in cells {
                let text = if let Value::Text(text) = kind.get(cell) { text } else { "" };
                match sent_as {
                    Type::Char => out.push(text.bytes().next().unwrap_or(b' ')),
                    Type::Guid => {
                        let guid = u128::from_str_radix(&text.replace('-', ""), 16);
                        out.extend_from_slice(&guid.unwrap_or(0).to_be_bytes());
                    }
                    _ => _ = out.put_text(text),
                }
            }
        }
    }
}

#[inline(always)]
fn read<T: FromBytes>(cell: &[u8]) -> T {
    T::read_from_prefix(cell).expect("a column lies within its row").0
}

fn fractional_days(milliseconds: i64) -> f64 {
    match milliseconds {
        NULL_I64 => f64::NAN,
        infinite if infinite.abs() == i64::MAX => f64::INFINITY.copysign(infinite as f64),
        finite => finite as f64 / Day::MILLISECONDS,
    }
}

/// Copies half of the padded name and cuts it, which needs neither a search nor a call.
#[inline(always)]
fn write_name(name: &Name, out: &mut Vec<u8>) {
    let [start, _]: [[u8; 16]; 2] = zerocopy::transmute!(*name);
    match u128::from_le_bytes(start).leading_zeros() as usize / 8 {
        0 => _ = out.put_text(name.bytes()),
        padding => {
            out.extend_from_slice(&start);
            out.truncate(out.len() - padding + 1);
        }
    }
}
