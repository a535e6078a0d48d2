//! Reading values. They borrow the message, so no count in it ever sizes an allocation.

use super::vector::symbols_end;
use super::{Order, Type, Vector, WireError, code};
use std::fmt;

/// How deeply values may nest. An update of a table with a string column needs 5.
pub const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// A vector of its one item.
    Atom(Vector<'a>),
    Vector(Vector<'a>),
    List(List<'a>),
    /// Two items: the keys and the values.
    Dictionary(List<'a>),
    Table {
        names: Vector<'a>,
        columns: List<'a>,
    },
    /// The generic null, `::`.
    Null,
    Error(&'a [u8]),
    /// Passed over, since nothing is evaluated.
    Function,
}

impl<'a> Value<'a> {
    /// The text of a symbol or of a string.
    #[inline]
    pub fn text(self) -> Option<&'a [u8]> {
        match self {
            Self::Atom(atom) if atom.kind == Type::Symbol => atom.symbols().next(),
            Self::Vector(vector) if vector.kind == Type::Char => Some(vector.bytes),
            _ => None,
        }
    }

    /// The types in an update's data, for someone who must declare its table.
    pub fn column_types(self) -> String {
        let (Self::List(columns) | Self::Table { columns, .. }) = self else {
            return self.to_string();
        };
        let name = |column: Value| match column {
            Value::Atom(items) | Value::Vector(items) => items.kind.to_string(),
            other => other.to_string(),
        };
        columns.iter().take(256).map(name).collect::<Vec<_>>().join(", ")
    }
}

/// The type, in q's words.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Atom(atom) => write!(f, "{}", atom.kind),
            Self::Vector(vector) if vector.kind == Type::Char => f.write_str("string"),
            Self::Vector(vector) => write!(f, "{} vector", vector.kind),
            Self::List(_) => f.write_str("mixed list"),
            Self::Dictionary(_) => f.write_str("dictionary"),
            Self::Table { .. } => f.write_str("table"),
            Self::Null => f.write_str("generic null"),
            Self::Error(_) => f.write_str("error"),
            Self::Function => f.write_str("function"),
        }
    }
}

/// The items of a mixed list, all of which have been checked.
#[derive(Clone, Copy, Debug)]
pub struct List<'a> {
    len: usize,
    reader: Reader<'a>,
}

impl<'a> List<'a> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Removes the first item.
    #[inline]
    pub fn pop(&mut self) -> Option<Value<'a>> {
        self.len = self.len.checked_sub(1)?;
        self.reader.value().ok()
    }

    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = Value<'a>> {
        std::iter::from_fn(move || self.pop())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
    order: Order,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], order: Order) -> Self {
        Self { rest: bytes, order }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Checks the next value to its end, and steps over it.
    #[inline]
    pub fn value(&mut self) -> Result<Value<'a>, WireError> {
        self.nested(0)
    }

    #[inline(always)]
    fn nested(&mut self, depth: usize) -> Result<Value<'a>, WireError> {
        let code = self.take(1)?[0] as i8;
        match Type::from_code(code.unsigned_abs()) {
            Some(kind) if code < 0 => self.items(kind, 1).map(Value::Atom),
            Some(kind) => {
                self.take(1)?;
                let len = self.count()?;
                self.items(kind, len).map(Value::Vector)
            }
            None => self.compound(code, depth + 1),
        }
    }

    fn compound(&mut self, code: i8, depth: usize) -> Result<Value<'a>, WireError> {
        if depth > MAX_DEPTH {
            return Err(WireError::TooDeep);
        }
        match code {
            code::LIST => {
                self.take(1)?;
                let len = self.count()?;
                self.list(len, depth).map(Value::List)
            }
            code::DICTIONARY | code::SORTED_DICTIONARY => {
                self.list(2, depth).map(Value::Dictionary)
            }
            code::TABLE => self.table(depth),
            code::ERROR => Ok(Value::Error(self.text()?)),
            code::UNARY => Ok(if self.take(1)? == [0] { Value::Null } else { Value::Function }),
            code::BINARY | code::TERNARY => self.take(1).map(|_| Value::Function),
            code::LAMBDA => {
                self.text()?;
                self.list(1, depth).map(|_| Value::Function)
            }
            code::PROJECTION | code::COMPOSITION => {
                let len = self.count()?;
                self.list(len, depth).map(|_| Value::Function)
            }
            code::FIRST_ITERATOR..=code::LAST_ITERATOR => {
                self.list(1, depth).map(|_| Value::Function)
            }
            _ => Err(WireError::UnknownType(code)),
        }
    }

    fn table(&mut self, depth: usize) -> Result<Value<'a>, WireError> {
        if !matches!(self.take(2)?[1] as i8, code::DICTIONARY | code::SORTED_DICTIONARY) {
            return Err(WireError::BadTable);
        }
        match (self.nested(depth)?, self.nested(depth)?) {
            (Value::Vector(names), Value::List(columns))
                if names.kind == Type::Symbol && names.len == columns.len =>
            {
                Ok(Value::Table { names, columns })
            }
            _ => Err(WireError::BadTable),
        }
    }

    #[inline]
    fn list(&mut self, len: usize, depth: usize) -> Result<List<'a>, WireError> {
        let list = List { len, reader: *self };
        (0..len).try_for_each(|_| self.nested(depth).map(drop))?;
        Ok(list)
    }

    #[inline(always)]
    fn items(&mut self, kind: Type, len: usize) -> Result<Vector<'a>, WireError> {
        let bytes = match kind.width() {
            Some(width) => len.checked_mul(width),
            None => symbols_end(self.rest, len),
        };
        let bytes = self.take(bytes.ok_or(WireError::Truncated)?)?;
        Ok(Vector { kind, len, bytes, order: self.order })
    }

    fn text(&mut self) -> Result<&'a [u8], WireError> {
        Ok(self.items(Type::Symbol, 1)?.symbols().next().unwrap_or_default())
    }

    #[inline(always)]
    fn count(&mut self) -> Result<usize, WireError> {
        let (count, rest) = self.rest.split_first_chunk().ok_or(WireError::Truncated)?;
        self.rest = rest;
        Ok(u32::from_le_bytes(self.order.little(*count)) as usize)
    }

    #[inline(always)]
    fn take(&mut self, bytes: usize) -> Result<&'a [u8], WireError> {
        self.rest.split_off(..bytes).ok_or(WireError::Truncated)
    }
}
