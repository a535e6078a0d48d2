//! Storing q values in the cells of one column.

use super::Day;
use super::day::Scale;
use crate::shown;
use crate::wire::{Type, Value, Vector};
use tickweir_schema::{self as schema, ColumnType, Money, NULL_I32, NULL_I64, Name};
use zerocopy::{Immutable, IntoBytes};

/// Why a value was not stored.
pub(super) enum Misfit {
    /// The q type that came.
    Type(String),
    Value(String),
}

#[cold]
fn out_of_range(value: impl std::fmt::Display, kind: Type) -> Misfit {
    Misfit::Value(format!("{kind} {value} is out of range"))
}

/// Zeroed cells, `stride` bytes apart, which are filled in turn. A symbol's cell is a [`Name`].
pub(super) struct Cells<'a> {
    pub kind: &'a ColumnType,
    /// Accepted besides the types that the column always takes.
    pub sent_as: Type,
    pub day: &'a Day,
    pub bytes: &'a mut [u8],
    pub stride: usize,
    pub filled: usize,
}

impl Cells<'_> {
    /// Fills one cell.
    #[inline]
    pub fn store_one(&mut self, value: Value) -> Result<(), Misfit> {
        match (self.kind, value) {
            (_, Value::Atom(atom)) => self.store_each(atom),
            (ColumnType::Symbol, Value::Null) => self.put(Name::NULL),
            (_, Value::Null) => self.set(schema::Value::Null),
            (ColumnType::List(element, capacity), Value::Vector(items)) => {
                self.store_list(element, *capacity, items.len(), |cells| cells.store_each(items))
            }
            (ColumnType::List(element, capacity), Value::List(items)) => {
                let store = |cells: &mut Cells| items.iter().try_for_each(|x| cells.store_one(x));
                self.store_list(element, *capacity, items.len(), store)
            }
            (
                ColumnType::Text(_) | ColumnType::Enum(_) | ColumnType::Symbol,
                Value::Vector(text),
            ) if text.kind == Type::Char => self.store_text(text.bytes()),
            // q writes an empty string as `()` when it has no type to go by.
            (ColumnType::Text(_), Value::List(list)) if list.is_empty() => self.store_text(b""),
            _ => Err(Misfit::Type(value.to_string())),
        }
    }

    /// Fills a cell for each item.
    pub fn store_each(&mut self, items: Vector) -> Result<(), Misfit> {
        use ColumnType as C;
        let kind = items.kind;
        let is_integer = matches!(kind, Type::Byte | Type::Short | Type::Int | Type::Long)
            || kind == self.sent_as;
        match (self.kind, kind) {
            (C::Symbol, Type::Symbol) => self.store_names(items),
            (C::I64, _) if is_integer => items.try_integers(|n| self.put(n)),
            (C::I32, _) if is_integer => items.try_integers(|n| match i32::try_from(n) {
                _ if n == NULL_I64 => self.put(NULL_I32),
                Ok(n) if n != NULL_I32 => self.put(n),
                _ => Err(out_of_range(n, kind)),
            }),
            (C::F64, Type::Real | Type::Float) => items.try_floats(|x| self.put(x)),
            (C::Money, Type::Float) => items.try_floats(|yuan| self.store_money(yuan)),
            // By way of its shortest decimal: widening 12345.67e would give 12345.6699.
            (C::Money, Type::Real) => items.try_floats(|yuan| {
                self.store_money((yuan as f32).to_string().parse().unwrap_or(yuan))
            }),
            (C::Timestamp, _) if let Some(scale) = Scale::of(kind) => {
                self.store_times(items, scale)
            }
            (C::Bool, Type::Boolean) => items.try_integers(|flag| self.put(u8::from(flag != 0))),
            (C::Text(_) | C::Enum(_), Type::Symbol) => {
                items.symbols().try_for_each(|text| self.store_text(text))
            }
            (C::Text(_) | C::Enum(_), Type::Char) => (items.bytes().chunks(1))
                .try_for_each(|char| self.store_text(char.strip_prefix(b" ").unwrap_or(char))),
            (C::Text(_), Type::Guid) => (items.bytes().as_chunks().0.iter())
                .try_for_each(|&guid| self.store_text(guid_text(guid).as_bytes())),
            _ => Err(Misfit::Type(kind.to_string())),
        }
    }

    #[inline(always)]
    pub fn put<T: IntoBytes + Immutable>(&mut self, value: T) -> Result<(), Misfit> {
        self.next_cell()[..size_of::<T>()].copy_from_slice(value.as_bytes());
        self.filled += 1;
        Ok(())
    }

    #[inline(always)]
    fn next_cell(&mut self) -> &mut [u8] {
        &mut self.bytes[self.filled * self.stride..]
    }

    fn set(&mut self, value: schema::Value) -> Result<(), Misfit> {
        self.kind.set(self.next_cell(), value).map_err(|error| Misfit::Value(error.to_string()))?;
        self.filled += 1;
        Ok(())
    }

    #[inline]
    fn store_money(&mut self, yuan: f64) -> Result<(), Misfit> {
        let misfit = || out_of_range(format_args!("{yuan:e}"), Type::Float);
        self.put(Money::from_f64(yuan).ok_or_else(misfit)?)
    }

    fn store_times(&mut self, items: Vector, scale: Scale) -> Result<(), Misfit> {
        let mut store = |count| {
            self.put(self.day.instant(scale, count).ok_or_else(|| out_of_range(count, items.kind))?)
        };
        if items.kind.width() == Some(4) {
            let is_infinite = |n: i64| n.unsigned_abs() == i32::MAX as u64;
            return items
                .try_integers(|n| store(if is_infinite(n) { n.signum() * i64::MAX } else { n }));
        } else if items.kind != Type::Datetime {
            return items.try_integers(store);
        }
        items.try_floats(|days| {
            let milliseconds = ((days * Day::MILLISECONDS).round() as i64).max(-i64::MAX);
            store(if days.is_nan() { NULL_I64 } else { milliseconds })
        })
    }

    fn store_names(&mut self, items: Vector) -> Result<(), Misfit> {
        let mut rest = items.bytes();
        for _ in 0..items.len() {
            let len = if let Some((name, len)) = rest.first_chunk().and_then(short_ascii) {
                self.put(name)?;
                len
            } else {
                let text = rest.split(|&byte| byte == 0).next().unwrap_or_default();
                self.store_text(text)?;
                text.len()
            };
            rest = &rest[len + 1..];
        }
        Ok(())
    }

    fn store_text(&mut self, text: &[u8]) -> Result<(), Misfit> {
        let misfit = |problem: &str| Misfit::Value(format!("`{}` {problem}", shown(text)));
        if *self.kind == ColumnType::Symbol {
            let long = text.len() > Name::MAX_BYTES;
            let problem = if long { "is longer than 32 bytes" } else { "is not UTF-8 text" };
            return self.put(Name::new(text).map_err(|_| misfit(problem))?);
        }
        match str::from_utf8(text).map_err(|_| misfit("is not UTF-8 text"))? {
            "" => self.set(schema::Value::Null),
            text => self.set(schema::Value::Text(text)),
        }
    }

    fn store_list(
        &mut self,
        element: &ColumnType,
        capacity: usize,
        len: usize,
        store: impl FnOnce(&mut Cells) -> Result<(), Misfit>,
    ) -> Result<(), Misfit> {
        if len > capacity {
            return Err(Misfit::Value(format!("{len} items do not fit type {}", self.kind)));
        }
        let Self { sent_as, day, .. } = *self;
        let bytes = &mut self.next_cell()[size_of::<i64>()..];
        store(&mut Cells {
            kind: element,
            sent_as,
            day,
            bytes,
            stride: element.size(),
            filled: 0,
        })?;
        self.put(len as i64)
    }
}

/// The symbol that starts `bytes`, padded with NULs, and its length, if it is ASCII and ends within
/// them. Nearly all do, and this is several times faster than the general way.
#[inline(always)]
fn short_ascii(bytes: &[u8; 16]) -> Option<([u8; 16], usize)> {
    const ONES: u128 = u128::MAX / 255;
    let word = u128::from_le_bytes(*bytes);
    // The lowest mark is on the first byte that is NUL or not ASCII.
    let len = ((word.wrapping_sub(ONES) | word) & (ONES << 7)).trailing_zeros() as usize / 8;
    (*bytes.get(len)? == 0).then(|| ((word & !(u128::MAX << (8 * len))).to_le_bytes(), len))
}

fn guid_text(guid: [u8; 16]) -> String {
    if guid == [0; 16] {
        return String::new();
    }
    let hex = format!("{:032x}", u128::from_be_bytes(guid));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
