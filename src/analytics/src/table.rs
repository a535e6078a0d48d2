//! Rows in memory: orders, fills, results and summaries.

use crate::error::{Error, Result};
use tickweir_files::key;
use tickweir_schema::{Column, ColumnType, Name, Schema, Symbols, Timestamp, Value};

#[derive(Clone, Debug)]
pub struct Table {
    pub schema: Schema,
    pub symbols: Symbols,
    pub(crate) bytes: Vec<u8>,
    /// Standard names, and the columns that hold them under another.
    pub(crate) aliases: Vec<(String, usize)>,
}

/// A whole column, with the type's usual null, or empty text.
pub(crate) enum Values {
    Int(Vec<i64>),
    Float(Vec<f64>),
    Time(Vec<Timestamp>),
    Text(Vec<String>),
}

impl Values {
    fn kind(&self) -> ColumnType {
        match self {
            Self::Int(_) => ColumnType::I64,
            Self::Float(_) => ColumnType::F64,
            Self::Time(_) => ColumnType::Timestamp,
            Self::Text(texts) => match texts.iter().map(String::len).max().unwrap_or(0) {
                ..=Name::MAX_BYTES => ColumnType::Symbol,
                longest => ColumnType::Text(longest),
            },
        }
    }
}

impl Table {
    pub(crate) fn from_columns(
        name: &str,
        len: usize,
        columns: &[(String, Values)],
        mut symbols: Symbols,
    ) -> Result<Self> {
        let fail = |error: &dyn std::error::Error| Error::Data(error.to_string());
        let declared = columns.iter().map(|(name, values)| (name.clone(), values.kind()));
        let schema = Schema::pack(name, declared).map_err(|error| fail(&error))?;
        let mut bytes = vec![0; len * schema.row_size];
        for (index, row) in bytes.chunks_exact_mut(schema.row_size).enumerate() {
            for (column, (_, values)) in schema.columns.iter().zip(columns) {
                let value = match values {
                    Values::Int(values) => Value::Int(values[index]),
                    Values::Float(values) => Value::Float(values[index]),
                    Values::Time(values) => Value::Timestamp(values[index]),
                    Values::Text(texts) if column.kind == ColumnType::Symbol => {
                        let id = Name::new(&texts[index]).and_then(|name| symbols.intern(&name));
                        Value::Symbol(id.map_err(|error| fail(&error))?)
                    }
                    Values::Text(texts) => Value::Text(&texts[index]),
                };
                column.set(row, value).map_err(|error| fail(&error))?;
            }
        }
        Ok(Self { schema, symbols, bytes, aliases: Vec::new() })
    }

    pub fn rows(&self) -> std::slice::ChunksExact<'_, u8> {
        self.bytes.chunks_exact(self.schema.row_size)
    }

    pub fn row(&self, index: usize) -> &[u8] {
        &self.bytes[index * self.schema.row_size..][..self.schema.row_size]
    }

    pub fn len(&self) -> usize {
        self.rows().len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// A column by its own name or its standard one, in any letter case.
    pub fn column(&self, name: &str) -> Option<&Column> {
        let (wanted, columns) = (key(name), &self.schema.columns);
        let aliased = || self.aliases.iter().find(|(alias, _)| *alias == wanted);
        (columns.iter().find(|column| key(&column.name) == wanted))
            .or_else(|| aliased().map(|&(_, index)| &columns[index]))
    }

    /// A column's numbers. Null is NaN, and so is all of a column that is absent.
    pub fn floats(&self, name: &str) -> Vec<f64> {
        self.map(name, float_of)
    }

    pub fn times(&self, name: &str) -> Vec<Timestamp> {
        self.map(
            name,
            |value| if let Value::Timestamp(time) = value { time } else { Timestamp::NULL },
        )
    }

    /// A column's texts, empty for null.
    pub fn texts(&self, name: &str) -> Vec<&str> {
        self.map(name, |value| match value {
            Value::Symbol(id) => self.symbols.name(id).as_str(),
            Value::Text(text) => text,
            _ => "",
        })
    }

    fn map<'a, T>(&'a self, name: &str, each: impl Fn(Value<'a>) -> T) -> Vec<T> {
        let column = self.column(name);
        self.rows().map(|row| each(column.map_or(Value::Null, |column| column.get(row)))).collect()
    }
}

#[inline]
pub(crate) fn float_of(value: Value) -> f64 {
    match value {
        Value::Float(x) => x,
        Value::Int(n) => n as f64,
        Value::Bool(flag) => flag.into(),
        Value::Money(money) => money.to_f64(),
        _ => f64::NAN,
    }
}
