//! Reading and writing one cell of a row whose layout is known only at run time.

use crate::{Cell, Column, ColumnType, Flag, Money, SymbolId, Timestamp};
use std::fmt;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// Of an `i32` or `i64` column.
    Int(i64),
    Float(f64),
    Money(Money),
    Timestamp(Timestamp),
    Symbol(SymbolId),
    /// Text, or an enumeration's label.
    Text(&'a str),
    List(List<'a>),
}

/// The elements of a list cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct List<'a> {
    pub element: &'a ColumnType,
    /// The elements in use, packed.
    pub bytes: &'a [u8],
}

impl<'a> List<'a> {
    pub fn iter(self) -> impl ExactSizeIterator<Item = Value<'a>> {
        self.bytes.chunks_exact(self.element.size()).map(|cell| self.element.get(cell))
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{value} does not fit type {kind}")]
pub struct ValueError {
    value: String,
    kind: ColumnType,
}

#[inline]
fn read<T: FromBytes>(cell: &[u8]) -> T {
    T::read_from_prefix(cell).expect("a column lies within its row").0
}

impl ColumnType {
    /// Reads the cell at the start of `cell`. Bytes that are no value of this type read as null.
    #[inline(always)]
    pub fn get<'a>(&'a self, cell: &'a [u8]) -> Value<'a> {
        let value = match self {
            Self::Bool => {
                Some(read::<i8>(cell)).filter(|&n| n != i8::MIN).map(|n| Value::Bool(n != 0))
            }
            Self::I32 => {
                Some(read::<i32>(cell)).filter(|&n| n != i32::MIN).map(|n| Value::Int(n.into()))
            }
            Self::I64 => Some(read(cell)).filter(|&n| n != i64::MIN).map(Value::Int),
            Self::F64 => Some(read::<f64>(cell)).filter(|x| !x.is_nan()).map(Value::Float),
            Self::Money => Some(read(cell)).filter(|&m| m != Money::NULL).map(Value::Money),
            Self::Timestamp => {
                Some(read(cell)).filter(|&time| time != Timestamp::NULL).map(Value::Timestamp)
            }
            Self::Symbol => Some(read(cell)).filter(|&id| id != SymbolId::NULL).map(Value::Symbol),
            Self::Enum(labels) => {
                labels.get(usize::from(cell[0]).wrapping_sub(1)).map(|label| Value::Text(label))
            }
            Self::Text(capacity) => {
                unpadded(&cell[..*capacity]).filter(|text| !text.is_empty()).map(Value::Text)
            }
            Self::List(element, capacity) => usize::try_from(read::<i64>(cell))
                .ok()
                .filter(|len| len <= capacity)
                .map(|len| &cell[Self::LIST_HEADER..][..len * element.size()])
                .map(|bytes| Value::List(List { element, bytes })),
        };
        value.unwrap_or(Value::Null)
    }

    /// Whether `cell` holds a value of this type, or its null.
    pub fn is_well_formed(&self, cell: &[u8]) -> bool {
        match self {
            Self::Bool => [Flag::NULL, Flag::FALSE, Flag::TRUE].contains(&read(cell)),
            Self::Enum(labels) => usize::from(cell[0]) <= labels.len(),
            Self::Text(capacity) => unpadded(&cell[..*capacity]).is_some(),
            Self::List(..) => read::<i64>(cell) == i64::MIN || self.get(cell) != Value::Null,
            _ => true,
        }
    }

    /// Writes the cell at the start of `cell`. Nothing is converted or cut short.
    #[inline]
    pub fn set(&self, cell: &mut [u8], value: Value) -> Result<(), ValueError> {
        let cell = &mut cell[..self.size()];
        let misfit = || ValueError { value: describe(value), kind: self.clone() };
        let mut put = |bytes: &[u8]| {
            let (used, rest) = cell.split_at_mut_checked(bytes.len()).ok_or_else(misfit)?;
            used.copy_from_slice(bytes);
            rest.fill(0);
            Ok(())
        };
        match (self, value) {
            (Self::Bool, Value::Null) => put(Flag::NULL.as_bytes()),
            (Self::I32, Value::Null) => put(i32::MIN.as_bytes()),
            (Self::F64, Value::Null) => put(f64::NAN.as_bytes()),
            (Self::Symbol | Self::Enum(_) | Self::Text(_), Value::Null) => put(&[]),
            (_, Value::Null) => put(i64::MIN.as_bytes()),
            (Self::Bool, Value::Bool(flag)) => put(&[flag.into()]),
            (Self::I32, Value::Int(n)) => put(i32::try_from(n).map_err(|_| misfit())?.as_bytes()),
            (Self::I64, Value::Int(n)) => put(n.as_bytes()),
            (Self::F64, Value::Float(x)) => put(x.as_bytes()),
            (Self::Money, Value::Money(money)) => put(money.as_bytes()),
            (Self::Timestamp, Value::Timestamp(time)) => put(time.as_bytes()),
            (Self::Symbol, Value::Symbol(id)) => put(id.as_bytes()),
            (Self::Enum(labels), Value::Text(text)) => {
                put(&[labels.iter().position(|label| label == text).ok_or_else(misfit)? as u8 + 1])
            }
            (Self::Text(_), Value::Text(text)) if !text.contains('\0') => put(text.as_bytes()),
            (Self::List(element, capacity), Value::List(list))
                if **element == *list.element && list.iter().len() <= *capacity =>
            {
                put((list.iter().len() as i64).as_bytes())?;
                cell[Self::LIST_HEADER..][..list.bytes.len()].copy_from_slice(list.bytes);
                Ok(())
            }
            _ => Err(misfit()),
        }
    }
}

#[cold]
fn describe(value: Value) -> String {
    match value {
        Value::Int(n) => n.to_string(),
        Value::Text(text) => format!("{:?}", text.chars().take(64).collect::<String>()),
        Value::List(list) => format!("a list of {} {}", list.iter().len(), list.element),
        other => format!("{other:?}"),
    }
}

#[inline]
fn unpadded(cell: &[u8]) -> Option<&str> {
    str::from_utf8(cell.split(|&byte| byte == 0).next()?).ok()
}

impl Column {
    #[inline]
    pub fn get<'a>(&'a self, row: &'a [u8]) -> Value<'a> {
        self.kind.get(&row[self.offset..])
    }

    #[inline]
    pub fn set(&self, row: &mut [u8], value: Value) -> Result<(), ValueError> {
        self.kind.set(&mut row[self.offset..], value)
    }
}

/// A `text(N)` cell of a built-in row.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Text<const N: usize>([u8; N]);

impl<const N: usize> Text<N> {
    /// As much of `text` as fits, without allocating.
    pub fn truncated(text: impl fmt::Display) -> Self {
        struct Filler<'a>(&'a mut [u8]);
        impl fmt::Write for Filler<'_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                let fits = text.floor_char_boundary(self.0.len());
                let used = self.0.split_off_mut(..fits).ok_or(fmt::Error)?;
                used.copy_from_slice(&text.as_bytes()[..fits]);
                if fits == text.len() { Ok(()) } else { Err(fmt::Error) }
            }
        }
        let mut bytes = [0; N];
        // The only error is running out of room, which is the point.
        let _ = fmt::write(&mut Filler(&mut bytes), format_args!("{text}"));
        Self(bytes)
    }

    pub fn as_str(&self) -> &str {
        unpadded(&self.0).unwrap_or_default()
    }
}

impl<const N: usize> fmt::Debug for Text<N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl<const N: usize> Cell for Text<N> {
    fn column_type() -> ColumnType {
        ColumnType::Text(N)
    }
}
