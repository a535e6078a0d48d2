//! Exact prices and amounts.

use std::fmt;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// A price or an amount in units of 0.0001 CNY.
#[derive(
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(transparent)]
pub struct Money(pub i64);

impl Money {
    pub const NULL: Self = Self(i64::MIN);
    pub const ZERO: Self = Self(0);
    pub const UNITS_PER_YUAN: i64 = 10_000;

    #[inline]
    pub const fn yuan(whole: i64) -> Self {
        Self(whole * Self::UNITS_PER_YUAN)
    }

    /// Rounds to the nearest unit. NaN is null; `None` means out of range.
    #[inline]
    pub fn from_f64(yuan: f64) -> Option<Self> {
        if yuan.is_nan() {
            return Some(Self::NULL);
        }
        let units = (yuan * Self::UNITS_PER_YUAN as f64).round();
        (units.abs() < i64::MAX as f64).then_some(Self(units as i64))
    }

    /// In yuan, with NaN for null.
    #[inline]
    pub fn to_f64(self) -> f64 {
        if self.is_null() { f64::NAN } else { self.0 as f64 / Self::UNITS_PER_YUAN as f64 }
    }

    #[inline]
    pub const fn is_null(self) -> bool {
        self.0 == i64::MIN
    }

    /// The amount of `qty` shares at this price, unless it overflows.
    #[inline]
    pub fn times(self, qty: i64) -> Option<Self> {
        self.0.checked_mul(qty).map(Self)
    }

    /// Appends exact decimal yuan with two to four decimals, or nothing for null.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        if self.is_null() {
            return;
        }
        if self.0 < 0 {
            out.push(b'-');
        }
        let units = self.0.unsigned_abs();
        let (whole, fraction) = (units / 10_000, (units % 10_000) as u32);
        out.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
        let digit = |place: u32| b'0' + (fraction / place % 10) as u8;
        out.extend_from_slice(&[b'.', digit(1000), digit(100), digit(10), digit(1)]);
        let zeros = usize::from(fraction % 10 == 0) + usize::from(fraction % 100 == 0);
        out.truncate(out.len() - zeros);
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.pad(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Debug for Money {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_null() { f.write_str("null") } else { write!(f, "¥{self}") }
    }
}
