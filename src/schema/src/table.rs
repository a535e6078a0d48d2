//! A table's layout.

use crate::{Column, ColumnType, Value};
use std::fmt;
use std::str::FromStr;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The widest row of any table.
pub const MAX_ROW_BYTES: usize = 32 * 1024;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SchemaError {
    #[error(
        "unknown column type `{0}`; use bool, i32, i64, f64, money, timestamp, symbol, \
         enum(LABEL,...), text(BYTES) or list(TYPE,LENGTH)"
    )]
    UnknownType(String),
    #[error("`{0}` is not a column declaration; write a name and a type, such as `price money`")]
    NotADeclaration(String),
    #[error("{0:?} cannot be a name: it is empty or has a control character")]
    BadName(String),
    #[error("table `{table}` has two columns named `{column}`")]
    RepeatedColumn { table: String, column: String },
    #[error("table `{0}` has no columns")]
    NoColumns(String),
    #[error("a row of `{table}` would take {bytes} bytes; the limit is {MAX_ROW_BYTES}")]
    TooWide { table: String, bytes: usize },
    #[error("the stored schema is damaged")]
    Damaged,
}

/// A built-in row: a struct whose bytes are the row.
pub trait Row: Copy + FromBytes + IntoBytes + Immutable + KnownLayout + 'static {
    const TABLE: &str;

    fn schema() -> Schema;
}

/// Implements [`Row`] from a struct's fields, listed in the order that users see them.
macro_rules! row {
    ($row:ident, $table:literal, [$($field:ident),+ $(,)?]) => {
        impl $crate::Row for $row {
            const TABLE: &str = $table;

            fn schema() -> $crate::Schema {
                let columns = vec![$($crate::Column::of_field(
                    stringify!($field),
                    std::mem::offset_of!($row, $field),
                    |row: &$row| &row.$field,
                )),+];
                $crate::Schema { name: $table.to_owned(), columns, row_size: size_of::<$row>() }
            }
        }
    };
}
pub(crate) use row;

/// Columns are in the order that users see; their order in memory may differ.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Schema {
    pub name: String,
    pub columns: Vec<Column>,
    /// A multiple of 8.
    pub row_size: usize,
}

impl Schema {
    /// Lays columns out widest first, so that the only padding is at the end.
    pub fn pack(
        name: &str,
        columns: impl IntoIterator<Item = (String, ColumnType)>,
    ) -> Result<Self, SchemaError> {
        let mut columns: Vec<_> =
            columns.into_iter().map(|(name, kind)| Column { name, kind, offset: 0 }).collect();
        let mut end = 0;
        for align in [8, 4, 1] {
            for column in columns.iter_mut().filter(|column| column.kind.align() == align) {
                column.offset = end;
                end += column.kind.size();
            }
        }
        Self { name: name.to_owned(), columns, row_size: end.next_multiple_of(8) }.checked()
    }

    /// Parses a declaration such as `bid f64`.
    pub fn parse_column(declaration: &str) -> Result<(String, ColumnType), SchemaError> {
        let (name, kind) = (declaration.trim().split_once(char::is_whitespace))
            .ok_or_else(|| SchemaError::NotADeclaration(declaration.to_owned()))?;
        Ok((name.to_owned(), kind.parse()?))
    }

    /// A table from declarations such as `["time timestamp", "bid f64"]`.
    pub fn declare(name: &str, columns: &[impl AsRef<str>]) -> Result<Self, SchemaError> {
        let parsed = columns.iter().map(|column| Self::parse_column(column.as_ref()));
        Self::pack(name, parsed.collect::<Result<Vec<_>, _>>()?)
    }

    fn checked(self) -> Result<Self, SchemaError> {
        self.check().map(|()| self)
    }

    fn check(&self) -> Result<(), SchemaError> {
        let table = || self.name.clone();
        if self.columns.is_empty() {
            return Err(SchemaError::NoColumns(table()));
        }
        if self.row_size > MAX_ROW_BYTES {
            return Err(SchemaError::TooWide { table: table(), bytes: self.row_size });
        }
        let mut names = self.columns.iter().map(|column| &column.name).chain([&self.name]);
        if let Some(bad) = names.find(|name| name.is_empty() || name.contains(char::is_control)) {
            return Err(SchemaError::BadName(bad.clone()));
        }
        let mut seen = foldhash::HashSet::default();
        if let Some(repeated) = self.columns.iter().find(|column| !seen.insert(&column.name)) {
            let column = repeated.name.clone();
            return Err(SchemaError::RepeatedColumn { table: table(), column });
        }
        let fits =
            |column: &Column| column.offset < self.row_size && column.range().end <= self.row_size;
        if !self.row_size.is_multiple_of(8) || !self.columns.iter().all(fits) {
            return Err(SchemaError::Damaged);
        }
        Ok(())
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn symbol_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.kind == ColumnType::Symbol)
    }

    /// The column by which latest rows are kept and subscriptions filter: `sym`, or else the first
    /// symbol column.
    pub fn key(&self) -> Option<&Column> {
        (self.symbol_columns().find(|column| column.name == "sym"))
            .or_else(|| self.symbol_columns().next())
    }

    pub fn null_row(&self) -> Vec<u8> {
        let mut row = vec![0; self.row_size];
        for column in &self.columns {
            column.set(&mut row, Value::Null).expect("every type has a null");
        }
        row
    }

    /// FNV-1a of the stored form: the same in every process that agrees on the layout.
    pub fn fingerprint(&self) -> u32 {
        let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        self.to_string().bytes().fold(0x811c_9dc5, mix)
    }
}

/// The stored form: `name⇥row size`, then a line of `name⇥type⇥offset` for each column.
impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}\t{}", self.name, self.row_size)?;
        (self.columns.iter())
            .try_for_each(|Column { name, kind, offset }| writeln!(f, "{name}\t{kind}\t{offset}"))
    }
}

impl FromStr for Schema {
    type Err = SchemaError;

    fn from_str(text: &str) -> Result<Self, SchemaError> {
        let number = |text: &str| text.parse().map_err(|_| SchemaError::Damaged);
        let mut lines = text.lines();
        let (name, row_size) =
            lines.next().and_then(|line| line.split_once('\t')).ok_or(SchemaError::Damaged)?;
        let column = |line: &str| match line.split('\t').collect::<Vec<_>>()[..] {
            [name, kind, offset] => {
                Ok(Column { name: name.to_owned(), kind: kind.parse()?, offset: number(offset)? })
            }
            _ => Err(SchemaError::Damaged),
        };
        let columns = lines.map(column).collect::<Result<_, _>>()?;
        Self { name: name.to_owned(), columns, row_size: number(row_size)? }.checked()
    }
}
