//! Exact numbers from cells: the usual spellings eight digits at a time, and the rest with care.

use super::cell::{Cell, Problem, Text, is_null_word};
use tickweir_schema::NULL_I64;

const BYTES: u64 = 0x0101_0101_0101_0101;
const POWERS: [i64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
const TOO_LARGE: Problem = "is too large";

#[inline(always)]
fn above_nine(values: u64) -> u64 {
    (values.wrapping_add(BYTES * 0x76) | values) & (BYTES * 0x80)
}

/// A word's bytes as digit values, and how many of its first bytes are digits.
#[inline(always)]
pub(crate) fn digits(word: u64) -> (u64, usize) {
    let values = word ^ (BYTES * 0x30);
    (values, above_nine(values).trailing_zeros() as usize / 8)
}

/// The number that the first `count` digit values spell, for a count from 1 to 8.
#[inline(always)]
pub(crate) fn value(values: u64, count: usize) -> i64 {
    let ones = values << (64 - 8 * count);
    let pairs = (ones.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(1 + (10_000 << 32)) >> 32) as i64
}

/// Plain digits with an optional point, as the whole part and the first eight decimals.
#[inline(always)]
fn plain(text: Text) -> Option<(i64, i64)> {
    let (values, count) = digits(text.word(0)?);
    let mut point = count.min(text.len);
    if point == 0 {
        return None;
    }
    let mut whole = value(values, point);
    if point == text.len {
        return Some((whole, 0));
    }
    if point == 8 {
        let (values, count) = digits(text.word(8)?);
        let count = count.min(text.len - 8);
        if count > 0 {
            whole = whole * POWERS[count] + value(values, count);
            point += count;
        }
        if point == text.len {
            return Some((whole, 0));
        }
    }
    let places = text.len - point - 1;
    let (values, count) = digits(text.word(point + 1)?);
    let kept = places.min(8);
    if text.tail[point] != b'.' || kept == 0 || count < kept {
        return None;
    }
    if places > 8 && !text.bytes()[point + 9..].iter().all(u8::is_ascii_digit) {
        return None;
    }
    Some((whole, value(values, kept) * POWERS[8 - kept]))
}

impl Text<'_> {
    /// The number, if the text is nothing but up to 8 digits.
    #[inline(always)]
    fn few_digits(self) -> Option<i64> {
        let len = Some(self.len).filter(|len| (1..=8).contains(len))?;
        let values = (self.word(0)? ^ (BYTES * 0x30)) << (64 - 8 * len);
        (above_nine(values) == 0).then(|| value(values, 8))
    }

    /// Units of 0.0001, if the text has at most 8 bytes and 4 decimals, and perhaps no point.
    #[inline(always)]
    fn short_decimal(self) -> Option<i64> {
        let len = Some(self.len).filter(|len| (1..=8).contains(len))?;
        let values = (self.word(0)? ^ (BYTES * 0x30)) << (64 - 8 * len);
        let stray = above_nine(values);
        if stray == 0 {
            return Some(value(values, 8) * 10_000);
        }
        // The digits before the point move up over it.
        let point = stray.trailing_zeros() - 7;
        let digits = (values & ((1 << point) - 1)) << 8 | values & (!0xff << point);
        let places = 7 - point as usize / 8;
        let is_point = (values >> point) as u8 == b'.' ^ 0x30 && (1..=4).contains(&places);
        (is_point && above_nine(digits) == 0).then(|| value(digits, 8) * POWERS[4 - places])
    }

    /// The number, if the text is nothing but up to 18 digits.
    #[inline(always)]
    pub fn all_digits(self) -> Option<i64> {
        if !(1..=18).contains(&self.len) {
            return None;
        }
        let (mut number, mut at) = (0, 0);
        while at < self.len {
            let wanted = (self.len - at).min(8);
            let (values, count) = digits(self.word(at)?);
            if count < wanted {
                return None;
            }
            number = number * POWERS[wanted] + value(values, wanted);
            at += 8;
        }
        Some(number)
    }
}

impl Cell<'_> {
    /// A whole number, which may be written `900.000` or `9e2`. Null is [`NULL_I64`].
    #[inline(always)]
    pub fn integer(self) -> Result<i64, Problem> {
        self.quick_integer().map_or_else(|| self.exact(0), Ok)
    }

    #[inline(always)]
    pub fn quick_integer(self) -> Option<i64> {
        match self {
            Self::Int(n) => Some(n),
            Self::Text(Text { len: 0, .. }) => Some(NULL_I64),
            Self::Text(text) => match text.few_digits() {
                None => plain(text).and_then(|(whole, decimals)| (decimals == 0).then_some(whole)),
                found => found,
            },
            Self::Float(x) if x == f64::from(x as i32) => Some(x as i64),
            _ => None,
        }
    }

    /// Yuan as units of 0.0001, rounded half away from zero. Null is [`NULL_I64`].
    #[inline(always)]
    pub fn yuan(self) -> Result<i64, Problem> {
        self.quick_yuan().map_or_else(|| self.rounded(4), Ok)
    }

    #[inline(always)]
    pub fn quick_yuan(self) -> Option<i64> {
        let (whole, decimals) = match self {
            Self::Text(Text { len: 0, .. }) => return Some(NULL_I64),
            Self::Text(text) => match text.short_decimal() {
                None => plain(text)?,
                found => return found,
            },
            Self::Int(whole) => (whole, 0),
            Self::Float(x @ 0.0..1e8) => return Some((x * 10_000.0 + 0.5) as i64),
            Self::Decimal(units @ 0.., 4) => return units.try_into().ok(),
            _ => return None,
        };
        let units = i64::from((decimals as u32 + 5_000) / 10_000);
        (0..100_000_000_000_000).contains(&whole).then(|| whole * 10_000 + units)
    }

    /// The number times ten to the `shift`, which must be whole.
    #[cold]
    pub fn exact(self, shift: i32) -> Result<i64, Problem> {
        let (number, is_exact) = shifted(&self.spelling(), shift)?;
        if is_exact { Ok(number) } else { Err("is not a whole number") }
    }

    /// The number times ten to the `shift`, rounded.
    #[cold]
    pub fn rounded(self, shift: i32) -> Result<i64, Problem> {
        shifted(&self.spelling(), shift).map(|(number, _)| number)
    }

    /// Null is NaN.
    pub fn float(self) -> Result<f64, Problem> {
        match self {
            Self::Float(x) => Ok(x),
            Self::Int(n) => Ok(n as f64),
            _ => {
                let text = self.spelling();
                let parsed = str::from_utf8(&text).ok().and_then(|text| text.parse().ok());
                let null = || is_null_word(&text).then_some(f64::NAN);
                parsed.or_else(null).ok_or_else(|| not_a_number(&text))
            }
        }
    }
}

fn not_a_number(text: &[u8]) -> Problem {
    let is_grouping = |c: char| matches!(c, ',' | '.' | '\'') || c.is_whitespace();
    let text = String::from_utf8_lossy(text);
    if text.contains(char::is_numeric)
        && text.contains(is_grouping)
        && text.chars().all(|c| c.is_ascii_digit() || c == '-' || is_grouping(c))
    {
        "has a decimal comma or a thousands separator; save numbers like 1234.5"
    } else {
        "is not a number"
    }
}

/// Any decimal or exponent spelling times ten to the `shift`, rounded, and whether that was exact.
fn shifted(text: &[u8], shift: i32) -> Result<(i64, bool), Problem> {
    if is_null_word(text) {
        return Ok((NULL_I64, true));
    }
    let (is_negative, unsigned) = match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    };
    let mut parts = unsigned.splitn(2, |byte| matches!(byte, b'e' | b'E'));
    let mut halves = parts.next().unwrap_or_default().splitn(2, |&byte| byte == b'.');
    let (whole, decimals) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
    let exponent = match parts.next() {
        Some(text) => str::from_utf8(text).ok().and_then(|text| text.parse::<i16>().ok()),
        None => Some(0),
    };
    let all = || whole.iter().chain(decimals);
    let is_number = all().next().is_some() && all().all(u8::is_ascii_digit);
    let exponent = exponent.filter(|_| is_number).ok_or_else(|| not_a_number(text))?;

    let point = whole.len() as i64 + i64::from(exponent) + i64::from(shift);
    let (mut number, mut rounds_up, mut is_exact, mut place) = (0_i64, false, true, 0);
    for digit in all().map(|byte| i64::from(byte - b'0')) {
        if place < point {
            number = number.checked_mul(10).and_then(|n| n.checked_add(digit)).ok_or(TOO_LARGE)?;
        } else {
            rounds_up |= place == point && digit >= 5;
            is_exact &= digit == 0;
        }
        place += 1;
    }
    if number != 0 && place < point {
        let power = 10_i64.checked_pow((point - place) as u32);
        number = power.and_then(|power| number.checked_mul(power)).ok_or(TOO_LARGE)?;
    }
    number = number.checked_add(rounds_up.into()).ok_or(TOO_LARGE)?;
    Ok((if is_negative { -number } else { number }, is_exact))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_give_exact_units() {
        for (text, units) in [
            ("1801.00999999999999", 18_010_100),
            ("3.79791839135E9", 37_979_183_913_500),
            ("-0.00005", -1),
            ("4e-5", 0),
            (" +.5 ", 5_000),
            ("NULL", NULL_I64),
        ] {
            assert_eq!(Cell::of(text.as_bytes()).yuan(), Ok(units), "{text}");
        }
        for text in ["1e30", "inf", "1.2.3", "12,5", "-", "e5", "0x10"] {
            assert!(Cell::of(text.as_bytes()).yuan().is_err(), "{text}");
        }
    }

    #[test]
    fn the_fast_path_agrees_with_the_careful_one() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let alphabet = b"000001234567899999.e-";
            let tail: Vec<u8> = (0..40).map(|_| *random.choice(alphabet).unwrap()).collect();
            let cell = Cell::Text(Text { tail: &tail, len: random.usize(..24) });
            assert_eq!(cell.yuan(), cell.rounded(4), "{:?}", str::from_utf8(&cell.spelling()));
            if let Ok(whole) = cell.integer() {
                assert_eq!(Ok(whole), cell.rounded(0));
            } else {
                assert!(cell.exact(0).is_err());
            }
        }
    }
}
