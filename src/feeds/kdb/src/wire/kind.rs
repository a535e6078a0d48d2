//! q's basic types.

use serde::Deserialize;
use std::fmt;

/// The discriminant is a vector's type byte; an atom's is its negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Boolean = 1,
    Guid = 2,
    Byte = 4,
    Short = 5,
    Int = 6,
    Long = 7,
    Real = 8,
    Float = 9,
    Char = 10,
    Symbol = 11,
    Timestamp = 12,
    Month = 13,
    Date = 14,
    Datetime = 15,
    Timespan = 16,
    Minute = 17,
    Second = 18,
    Time = 19,
}

impl Type {
    #[inline]
    pub fn from_code(code: u8) -> Option<Self> {
        Some(match code {
            1 => Self::Boolean,
            2 => Self::Guid,
            4 => Self::Byte,
            5 => Self::Short,
            6 => Self::Int,
            7 => Self::Long,
            8 => Self::Real,
            9 => Self::Float,
            10 => Self::Char,
            11 => Self::Symbol,
            12 => Self::Timestamp,
            13 => Self::Month,
            14 => Self::Date,
            15 => Self::Datetime,
            16 => Self::Timespan,
            17 => Self::Minute,
            18 => Self::Second,
            19 => Self::Time,
            _ => return None,
        })
    }

    /// Bytes an item; `None` for symbols, which end with a NUL.
    #[inline]
    pub fn width(self) -> Option<usize> {
        use Type::*;
        match self {
            Symbol => None,
            Boolean | Byte | Char => Some(1),
            Short => Some(2),
            Int | Real | Month | Date | Minute | Second | Time => Some(4),
            Long | Float | Timestamp | Datetime | Timespan => Some(8),
            Guid => Some(16),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
