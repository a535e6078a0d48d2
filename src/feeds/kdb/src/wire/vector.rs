//! Items of one type, as they lie in a message.

use super::{Order, Type};
use tickweir_schema::NULL_I64;

#[derive(Clone, Copy, Debug)]
pub struct Vector<'a> {
    pub kind: Type,
    pub(super) len: usize,
    pub(super) bytes: &'a [u8],
    pub(super) order: Order,
}

impl<'a> Vector<'a> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// In the sender's byte order.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Removes up to `count` items from the front.
    #[inline]
    pub fn take(&mut self, count: usize) -> Self {
        let len = count.min(self.len);
        let end = match self.kind.width() {
            Some(width) => len * width,
            None if len == self.len => self.bytes.len(),
            None => symbols_end(self.bytes, len).unwrap_or(self.bytes.len()),
        };
        let (front, rest) = self.bytes.split_at(end);
        (self.bytes, self.len) = (rest, self.len - len);
        Self { len, bytes: front, ..*self }
    }

    /// The items of a symbol vector.
    #[inline]
    pub fn symbols(self) -> impl Iterator<Item = &'a [u8]> {
        self.bytes.split(|&byte| byte == 0).take(self.len)
    }

    /// Visits the items of an integer or temporal type, with each one's null as [`NULL_I64`].
    #[inline(always)]
    pub fn try_integers<E>(self, mut visit: impl FnMut(i64) -> Result<(), E>) -> Result<(), E> {
        let widen = |n: i64, null: i64| if n == null { NULL_I64 } else { n };
        match self.kind.width() {
            Some(8) => self.items().map(i64::from_le_bytes).try_for_each(visit),
            Some(4) => (self.items().map(i32::from_le_bytes))
                .try_for_each(|n| visit(widen(n.into(), i32::MIN.into()))),
            Some(2) => (self.items().map(i16::from_le_bytes))
                .try_for_each(|n| visit(widen(n.into(), i16::MIN.into()))),
            _ => self.bytes.iter().try_for_each(|&byte| visit(byte.into())),
        }
    }

    /// Visits the items of a floating type.
    #[inline(always)]
    pub fn try_floats<E>(self, mut visit: impl FnMut(f64) -> Result<(), E>) -> Result<(), E> {
        match self.kind {
            Type::Real => self.items().map(f32::from_le_bytes).try_for_each(|x| visit(x.into())),
            _ => self.items().map(f64::from_le_bytes).try_for_each(visit),
        }
    }

    #[inline(always)]
    fn items<const N: usize>(self) -> impl Iterator<Item = [u8; N]> {
        self.bytes.as_chunks().0.iter().map(move |&item| self.order.little(item))
    }
}

/// Where the first `count` symbols of `bytes` end.
#[inline]
pub(super) fn symbols_end(bytes: &[u8], mut count: usize) -> Option<usize> {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
    let mut end = 0;
    // Symbols are short, so counting NULs a word at a time beats searching for each.
    while let Some(&word) = bytes[end..].first_chunk().filter(|_| count > 0) {
        let word = u64::from_le_bytes(word);
        let mut nuls = !(((word & LOW_BITS) + LOW_BITS) | word | LOW_BITS);
        let found = ((nuls >> 7).wrapping_mul(u64::MAX / 255) >> 56) as usize;
        if found >= count {
            (1..count).for_each(|_| nuls &= nuls - 1);
            return Some(end + nuls.trailing_zeros() as usize / 8 + 1);
        }
        (end, count) = (end + 8, count - found);
    }
    (0..count).try_fold(end, |end, _| Some(end + 1 + bytes[end..].iter().position(|&b| b == 0)?))
}
