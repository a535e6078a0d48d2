//! A table as q sees it.

use super::day::Scale;
use crate::wire::{Put, Type};
use tickweir_schema::{ColumnType, Name, Row, Schema, Tick};
use zerocopy::FromBytes;

/// A GUID is kept as its text.
pub(super) const GUID_TEXT_BYTES: usize = 36;

/// A column's place in q and in a record.
#[derive(Clone, Debug)]
pub(super) struct Field {
    /// Of a cell, or of each element of a list or string.
    pub sent_as: Type,
    /// Whether each cell is a vector.
    pub nested: bool,
    pub record_offset: usize,
}

/// Updates become records: a row, then a name for each symbol column, as a producer pushes them.
#[derive(Clone, Debug)]
pub struct Table {
    pub(super) schema: Schema,
    pub(super) fields: Vec<Field>,
    /// The column that is stamped when an update leaves it out.
    pub(super) time: Option<usize>,
    pub(super) is_tick: bool,
    record_size: usize,
}

impl Table {
    /// `time_type` is the type in which the table's time is sent.
    pub fn new(schema: Schema, time_type: Type) -> Self {
        let is_time = |&index: &usize| schema.columns[index].kind == ColumnType::Timestamp;
        let named = schema.columns.iter().position(|column| column.name == "time");
        let time = Some(named.unwrap_or(0)).filter(is_time);
        let mut record_size = schema.row_size;
        let fields = schema.columns.iter().enumerate().map(|(index, column)| {
            let mut record_offset = column.offset;
            if column.kind == ColumnType::Symbol {
                record_offset = record_size;
                record_size += Name::MAX_BYTES;
            }
            Field {
                sent_as: if time == Some(index) { time_type } else { usual_type(&column.kind) },
                nested: matches!(column.kind, ColumnType::Text(_) | ColumnType::List(..)),
                record_offset,
            }
        });
        let fields = fields.collect();
        Self { is_tick: schema == Tick::schema(), schema, fields, time, record_size }
    }

    /// Gives a column, or a list's elements, another q type.
    pub fn retype(&mut self, column: &str, sent_as: Type) -> Result<(), String> {
        let Schema { name, columns, .. } = &self.schema;
        let index = (columns.iter().position(|known| known.name == column))
            .ok_or_else(|| format!("names `{name}.{column}`, which is no column"))?;
        let kind = &columns[index].kind;
        if !can_send(kind, sent_as) {
            return Err(format!("cannot send `{name}.{column}`, which is {kind}, as {sent_as}"));
        }
        let field = &mut self.fields[index];
        (field.sent_as, field.nested) = (sent_as, matches!(kind, ColumnType::List(..)));
        Ok(())
    }

    pub fn name(&self) -> &str {
        &self.schema.name
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn record_size(&self) -> usize {
        self.record_size
    }

    /// A record's row and names.
    #[inline]
    pub fn split<'a>(&self, record: &'a [u8]) -> (&'a [u8], &'a [Name]) {
        let (row, names) = record.split_at(self.schema.row_size);
        (row, <[Name]>::ref_from_bytes(names).expect("a record ends with whole names"))
    }

    /// Writes the table up to its list of columns.
    pub fn write_names(&self, out: &mut Vec<u8>) {
        out.put_table(self.schema.columns.iter().map(|column| &*column.name));
    }

    /// Writes the empty table that a subscriber starts from.
    pub fn write_empty(&self, out: &mut Vec<u8>) {
        self.write_names(out);
        out.put_list(self.fields.len());
        for (column, field) in self.schema.columns.iter().zip(&self.fields) {
            match field.sent_as {
                _ if field.nested => out.put_list(0),
                // The stock RDB saves only the tables that have this attribute.
                Type::Symbol if column.name == "sym" => out.put_grouped_symbols(),
                kind => out.put_vector(kind, 0),
            };
        }
    }
}

fn usual_type(kind: &ColumnType) -> Type {
    match kind {
        ColumnType::Bool => Type::Boolean,
        ColumnType::I32 => Type::Int,
        ColumnType::I64 => Type::Long,
        ColumnType::F64 | ColumnType::Money => Type::Float,
        ColumnType::Timestamp => Type::Timestamp,
        ColumnType::Symbol | ColumnType::Enum(_) => Type::Symbol,
        ColumnType::Text(_) => Type::Char,
        ColumnType::List(element, _) => usual_type(element),
    }
}

fn can_send(kind: &ColumnType, sent_as: Type) -> bool {
    use Type::*;
    match (kind, sent_as) {
        (ColumnType::I32, Byte | Short | Long | Month | Date | Minute | Second | Time)
        | (ColumnType::I64, Timespan)
        | (ColumnType::F64 | ColumnType::Money, Real)
        | (ColumnType::Text(_), Symbol)
        | (ColumnType::Text(1), Char)
        | (ColumnType::Text(GUID_TEXT_BYTES), Guid) => true,
        (ColumnType::Text(_), _) => false,
        (ColumnType::Timestamp, _) => Scale::of(sent_as).is_some(),
        (ColumnType::List(element, _), _) => can_send(element, sent_as),
        _ => sent_as == usual_type(kind),
    }
}
