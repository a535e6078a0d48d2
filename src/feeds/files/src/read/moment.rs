//! Dates and times in the spellings that people use.

use super::cell::{Cell, Problem, is_null_word};
use jiff::SignedDuration;
use jiff::civil::{Date, Time, date};
use std::fmt;
use tickweir_schema::Timestamp;

const EPOCH: Date = date(1970, 1, 1);
const NOT_A_TIME: Problem = "is not a date or time such as 2023-02-01T09:30:00.020";

/// Days since 1970-01-01.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Day(pub i32);

impl Day {
    pub fn of(date: Date) -> Self {
        Self((date.duration_since(EPOCH).as_secs() / 86_400) as i32)
    }

    /// The trading day, which is Beijing's.
    #[inline]
    pub fn of_trading(time: Timestamp) -> Self {
        Self(((time.0 + Timestamp::BEIJING_OFFSET) / Timestamp::DAY) as i32)
    }

    /// The nanoseconds since the epoch that belong to this trading day.
    pub fn trading_span(self) -> std::ops::Range<i64> {
        let start = i64::from(self.0) * Timestamp::DAY - Timestamp::BEIJING_OFFSET;
        start..start + Timestamp::DAY
    }

    pub fn date(self) -> Date {
        EPOCH.saturating_add(SignedDuration::from_hours(i64::from(self.0) * 24))
    }

    fn new(year: i64, month: i64, day: i64) -> Option<Self> {
        let date = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?);
        date.ok().map(Self::of)
    }

    /// From `YYYYMMDD`, in the years that cannot be mistaken for another kind of number.
    fn packed(number: i64) -> Option<Self> {
        let is_plausible = (19_000_000..22_000_000).contains(&number);
        is_plausible.then(|| Self::new(number / 10_000, number / 100 % 100, number % 100))?
    }

    /// The last date in a path, such as `20230201`, `2023-02-01` or `2023/02/01`.
    pub fn in_path(path: &str) -> Option<Self> {
        let bytes = path.as_bytes();
        let starts_number = |&at: &usize| at == 0 || !bytes[at - 1].is_ascii_digit();
        (0..bytes.len()).rev().filter(starts_number).find_map(|at| {
            let mut scan = Scan(&bytes[at..]);
            let day = match scan.number()? {
                (number, 8) => Self::packed(number)?,
                (year, 4) => {
                    let mut part = || scan.skip(b"-._/").then(|| scan.number())?;
                    let ((month, 2), (day, 2)) = (part()?, part()?) else { return None };
                    Self::new(year, month, day)?
                }
                _ => return None,
            };
            (1990..2100).contains(&day.date().year()).then_some(day)
        })
    }
}

/// A date, a time of day, both, or (as null) neither.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Moment {
    pub day: Option<Day>,
    /// Nanoseconds since midnight.
    pub time: Option<i64>,
    /// Seconds ahead of UTC, if the cell says.
    pub offset: Option<i32>,
}

impl Moment {
    #[inline]
    pub fn is_null(self) -> bool {
        self.day.is_none() && self.time.is_none()
    }

    #[inline]
    pub fn of_time(time: i64) -> Self {
        Self { day: None, time: Some(time), offset: None }
    }

    /// From a count since 1970 of units that last `unit` nanoseconds.
    #[inline]
    pub fn since_epoch(count: i64, unit: i64, offset: Option<i32>) -> Self {
        let per_day = Timestamp::DAY / unit;
        let day = count.div_euclid(per_day).clamp(-1_000_000, 1_000_000) as i32;
        Self { day: Some(Day(day)), time: Some(count.rem_euclid(per_day) * unit), offset }
    }

    /// Digits alone. Their count tells the form, and no market is open in the small hours, which
    /// tells `HHMMSScc` from `HMMSSmmm`.
    fn of_number(number: i64) -> Option<Self> {
        let dated = |n: i64| {
            let day = Some(Day::packed(n / 1_000_000_000)?);
            Some(Self { day, time: Some(millis(n % 1_000_000_000)?), offset: None })
        };
        let epoch = |unit| Some(Self::since_epoch(number, unit, Some(0)));
        match number {
            30_000_000..240_000_000 => millis(number).map(Self::of_time),
            19_000_000..30_000_000 => {
                Some(Self { day: Some(Day::packed(number)?), ..Self::default() })
            }
            _ => match number.checked_ilog10()? + 1 {
                5 | 6 => millis(number * 1_000).map(Self::of_time),
                7 | 8 => millis(number * 10).map(Self::of_time),
                10 => epoch(Timestamp::SECOND),
                13 => epoch(Timestamp::MILLISECOND),
                14 => dated(number * 1_000),
                16 if number < 1_990_000_000_000_000 => epoch(1_000),
                16 => dated(number * 10),
                17 => dated(number),
                19 => epoch(1),
                _ => None,
            },
        }
    }

    pub fn read(cell: Cell) -> Result<Self, Problem> {
        let number = match cell {
            Cell::Moment(moment) => return Ok(moment),
            Cell::Int(number) => Some(number),
            Cell::Text(text) => text.all_digits(),
            _ => None,
        };
        number.and_then(Self::of_number).map_or_else(|| Self::parse(cell), Ok)
    }

    fn parse(cell: Cell) -> Result<Self, Problem> {
        let text = cell.spelling();
        if is_null_word(&text) {
            return Ok(Self::default());
        }
        let mut scan = Scan(&text);
        let first = scan.number().ok_or(NOT_A_TIME)?;
        let mut moment = Self::default();
        if scan.0.starts_with(b":") {
            scan = Scan(&text);
        } else if let Some(day) = scan.date(first)? {
            moment.day = Some(day);
            if scan.0.is_empty() {
                return Ok(moment);
            }
            while scan.skip(b"TtD -_") {}
        } else if text.contains(&b'+') && text.len() < 16 {
            return Err("has lost digits to a spreadsheet's exponent notation");
        } else {
            return cell.exact(0).ok().and_then(Self::of_number).ok_or(NOT_A_TIME);
        }
        moment.time = Some(scan.time().ok_or(NOT_A_TIME)?);
        if !scan.0.is_empty() {
            moment.offset = Some(scan.offset().filter(|_| scan.0.is_empty()).ok_or(NOT_A_TIME)?);
        }
        Ok(moment)
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(day) = self.day {
            write!(f, "{}{}", day.date(), if self.time.is_some() { "T" } else { "" })?;
        }
        if let Some(time) = self.time {
            write!(f, "{}", Time::midnight().wrapping_add(SignedDuration::from_nanos(time)))?;
        }
        f.write_str(if self.offset == Some(0) { "Z" } else { "" })
    }
}

/// From `HHMMSSmmm`.
#[inline(always)]
pub(super) fn millis(n: i64) -> Option<i64> {
    let n = u32::try_from(n).ok()?;
    let [hour, minute, second, milli] =
        [n / 10_000_000, n / 100_000 % 100, n / 1_000 % 100, n % 1_000].map(i64::from);
    clock_time(hour, minute, second, milli * Timestamp::MILLISECOND)
}

#[inline(always)]
pub(super) fn clock_time(hour: i64, minute: i64, second: i64, nanos: i64) -> Option<i64> {
    let is_valid = hour < 24 && minute < 60 && second < 60;
    is_valid.then(|| ((hour * 60 + minute) * 60 + second) * Timestamp::SECOND + nanos)
}

/// Text that is yet to be read.
struct Scan<'a>(&'a [u8]);

impl Scan<'_> {
    /// Steps over the next byte if it is one of `bytes`.
    fn skip(&mut self, bytes: &[u8]) -> bool {
        let found = self.0.first().is_some_and(|byte| bytes.contains(byte));
        self.0 = &self.0[usize::from(found)..];
        found
    }

    fn skip_word(&mut self, word: &str) -> bool {
        let start = self.0.get(..word.len());
        let found = start.is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    /// A run of digits, and its length.
    fn number(&mut self) -> Option<(i64, usize)> {
        let len = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let digits = self.0.split_off(..len).filter(|digits| !digits.is_empty())?;
        let add = |n: i64, byte: &u8| n.checked_mul(10)?.checked_add((byte - b'0').into());
        Some((digits.iter().try_fold(0, add)?, len))
    }

    /// The date that starts with the number just read, if one does.
    fn date(&mut self, (first, len): (i64, usize)) -> Result<Option<Day>, Problem> {
        if len == 8 && self.0.first().is_some_and(|byte| b"Tt -_".contains(byte)) {
            return Day::packed(first).map(Some).ok_or(NOT_A_TIME);
        }
        let mut part = |word| (self.skip(b"-./") || self.skip_word(word)).then(|| self.number())?;
        let (Some((second, _)), Some((third, third_len))) = (part("年"), part("月")) else {
            return Ok(None);
        };
        self.skip_word("日");
        let day = match (len, third_len) {
            (4, _) => Day::new(first, second, third),
            (_, 4) if first > 12 || first == second => Day::new(third, second, first),
            (_, 4) if second > 12 => Day::new(third, first, second),
            _ => {
                return Err("does not show which is the day and which the month; write YYYY-MM-DD");
            }
        };
        day.map(Some).ok_or("is not a date in the calendar")
    }

    fn time(&mut self) -> Option<i64> {
        let (mut hour, len) = self.number()?;
        let minute;
        let (mut second, mut nanos) = (0, 0);
        let mut has_seconds = true;
        if len == 6 {
            (hour, minute, second) = (hour / 10_000, hour / 100 % 100, hour % 100);
        } else {
            minute = self.skip(b":").then(|| self.number())??.0;
            has_seconds = self.skip(b":");
            if has_seconds {
                second = self.number()?.0;
            }
        }
        if has_seconds && self.skip(b".,") {
            let (fraction, len) = self.number()?;
            nanos = fraction.checked_mul(10_i64.pow(9_u32.checked_sub(len as u32)?))?;
        }
        self.skip(b" ");
        for (word, noon) in [("am", 0), ("pm", 12)] {
            if (1..=12).contains(&hour) && self.skip_word(word) {
                hour = hour % 12 + noon;
            }
        }
        clock_time(hour, minute, second, nanos)
    }

    fn offset(&mut self) -> Option<i32> {
        if self.skip_word("z") || self.skip_word("utc") {
            return Some(0);
        }
        let sign = if self.0.starts_with(b"-") { -1 } else { 1 };
        let (hour, minute) = match self.skip(b"+-").then(|| self.number())?? {
            (both, 4) => (both / 100, both % 100),
            (hour, _) if self.skip(b":") => (hour, self.number()?.0),
            (hour, _) => (hour, 0),
        };
        Some(sign * (clock_time(hour, minute, 0, 0)? / Timestamp::SECOND) as i32)
    }
}
