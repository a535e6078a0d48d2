//! Column types and their spelling.

use crate::{Flag, MAX_ROW_BYTES, Money, SchemaError, SymbolId, Timestamp};
use std::fmt;
use std::str::FromStr;

/// What a column holds. Null is the type's minimum, or NaN.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ColumnType {
    /// One signed byte.
    Bool,
    I32,
    I64,
    F64,
    Money,
    Timestamp,
    Symbol,
    /// One byte: 0 is null, and `n` is the `n`th label.
    Enum(Vec<String>),
    /// UTF-8 padded with NULs to this many bytes. Empty text is null.
    Text(usize),
    /// An `i64` length, then room for this many elements.
    List(Box<ColumnType>, usize),
}

impl ColumnType {
    pub(crate) const LIST_HEADER: usize = size_of::<i64>();

    pub fn size(&self) -> usize {
        match self {
            Self::Bool | Self::Enum(_) => 1,
            Self::I32 | Self::Symbol => 4,
            Self::I64 | Self::F64 | Self::Money | Self::Timestamp => 8,
            Self::Text(capacity) => *capacity,
            Self::List(element, capacity) => {
                Self::LIST_HEADER + (element.size() * capacity).next_multiple_of(8)
            }
        }
    }

    pub fn align(&self) -> usize {
        match self {
            Self::Text(_) => 1,
            Self::List(..) => 8,
            scalar => scalar.size(),
        }
    }

    /// Whether a list may hold this type.
    pub fn is_list_element(&self) -> bool {
        use ColumnType::*;
        matches!(self, Bool | I32 | I64 | F64 | Money | Timestamp)
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::I32 => f.write_str("i32"),
            Self::I64 => f.write_str("i64"),
            Self::F64 => f.write_str("f64"),
            Self::Money => f.write_str("money"),
            Self::Timestamp => f.write_str("timestamp"),
            Self::Symbol => f.write_str("symbol"),
            Self::Enum(labels) => write!(f, "enum({})", labels.join(",")),
            Self::Text(capacity) => write!(f, "text({capacity})"),
            Self::List(element, capacity) => write!(f, "list({element},{capacity})"),
        }
    }
}

impl FromStr for ColumnType {
    type Err = SchemaError;

    fn from_str(text: &str) -> Result<Self, SchemaError> {
        parse_type(text.trim()).ok_or_else(|| SchemaError::UnknownType(text.trim().to_owned()))
    }
}

fn parse_type(text: &str) -> Option<ColumnType> {
    let (word, arguments) = match text.strip_suffix(')').and_then(|text| text.split_once('(')) {
        Some((word, arguments)) => (word.trim(), arguments.split(',').map(str::trim).collect()),
        None => (text, Vec::new()),
    };
    let capacity = |text: &str| text.parse().ok().filter(|n| (1..=MAX_ROW_BYTES).contains(n));
    Some(match (word.to_ascii_lowercase().as_str(), &arguments[..]) {
        ("bool", []) => ColumnType::Bool,
        ("i32", []) => ColumnType::I32,
        ("i64", []) => ColumnType::I64,
        ("f64", []) => ColumnType::F64,
        ("money", []) => ColumnType::Money,
        ("timestamp", []) => ColumnType::Timestamp,
        ("symbol", []) => ColumnType::Symbol,
        ("enum", labels) if (1..=255).contains(&labels.len()) => {
            let usable = |label: &&str| !label.is_empty() && !label.contains(char::is_control);
            let owned = labels.iter().map(|&label| label.to_owned()).collect();
            labels.iter().all(usable).then_some(ColumnType::Enum(owned))?
        }
        ("text", [bytes]) => ColumnType::Text(capacity(bytes)?),
        ("list", [element, length]) => {
            let element = parse_type(element).filter(ColumnType::is_list_element)?;
            ColumnType::List(Box::new(element), capacity(length)?)
        }
        _ => return None,
    })
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Column {
    pub name: String,
    pub kind: ColumnType,
    /// Bytes from the start of the row.
    pub offset: usize,
}

impl Column {
    /// A column holding a `T`.
    pub fn of<T: Cell>(name: impl Into<String>, offset: usize) -> Self {
        Self { name: name.into(), kind: T::column_type(), offset }
    }

    /// A column holding whatever `field` selects from a row.
    pub(crate) fn of_field<R, T: Cell>(name: &str, offset: usize, _field: fn(&R) -> &T) -> Self {
        Self::of::<T>(name, offset)
    }

    #[inline]
    pub fn range(&self) -> std::ops::Range<usize> {
        self.offset..self.offset + self.kind.size()
    }
}

/// A Rust type that is stored as a column.
pub trait Cell {
    fn column_type() -> ColumnType;
}

macro_rules! cells {
    ($($rust:ty => $kind:ident),+) => {$(
        impl Cell for $rust {
            fn column_type() -> ColumnType {
                ColumnType::$kind
            }
        }
    )+};
}

cells!(Flag => Bool, i32 => I32, i64 => I64, f64 => F64);
cells!(Money => Money, Timestamp => Timestamp, SymbolId => Symbol);
