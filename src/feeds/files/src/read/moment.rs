//! Dates and times in the spellings that people use.

use super::cell::{Cell, Problem, Text, is_null_word};
use super::number::{digits, value};
use jiff::SignedDuration;
use jiff::civil::{Date, Time, date};
use std::fmt;
use tickweir_schema::{Timestamp, Zone};

const EPOCH: Date = date(1970, 1, 1);
const NOT_A_TIME: Problem = "is not a date or time such as 2023-02-01T09:30:00.020";
pub(crate) const UNDATED: Problem =
    "has no date, nor has the file's path; give one with --date YYYY-MM-DD";
const OUT_OF_RANGE: Problem = "is outside the years 1678 to 2261";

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
    #[inline]
    fn of_number(number: i64) -> Option<Self> {
        let millis = |n: i64| {
            clock_time(n / 10_000_000, n / 100_000 % 100, n / 1_000 % 100, n % 1_000 * 1_000_000)
        };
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

    #[cold]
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

#[inline(always)]
fn clock_time(hour: i64, minute: i64, second: i64, nanos: i64) -> Option<i64> {
    let is_valid = hour < 24 && minute < 60 && second < 60;
    is_valid.then(|| ((hour * 60 + minute) * 60 + second) * Timestamp::SECOND + nanos)
}

/// `HH:MM:SS.mmm` from `at`, as nearly every file spells it.
#[inline(always)]
fn usual_time(text: Text, at: usize) -> Option<i64> {
    // Turning the separators into zeros lets one test check every byte.
    let zeroed =
        |word: u64, form: &[u8; 8]| word ^ u64::from_le_bytes(*form) ^ 0x3030_3030_3030_3030;
    let (clock, clock_len) = digits(zeroed(text.word(at)?, b"00:00:00"));
    let (fraction, fraction_len) = digits(zeroed(text.word(at + 8)?, b".0000000"));
    if clock_len < 8 || fraction_len < 4 || (clock & 0xff00_00ff_0000) | (fraction & 0xff) != 0 {
        return None;
    }
    let pairs = clock * 10 + (clock >> 8);
    let pair = |byte: u32| i64::from((pairs >> (8 * byte)) as u8);
    clock_time(pair(0), pair(3), pair(6), value(fraction, 4) * Timestamp::MILLISECOND)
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

/// Reads times in one zone. It remembers the last date, which rarely changes from row to row.
#[derive(Clone)]
pub(crate) struct Clock {
    zone: Zone,
    /// The first eleven bytes of the last full date and time, and their day.
    prefix: Option<([u8; 11], Day)>,
    /// The last cell of a date column, and its day.
    date: Option<(u128, Day)>,
    /// The last day in which the zone's offset did not change, and its first instant.
    midnight: Option<(Day, i64)>,
}

impl Clock {
    pub fn new(zone: Zone) -> Self {
        Self { zone, prefix: None, date: None, midnight: None }
    }

    #[inline(always)]
    pub fn moment(&mut self, cell: Cell) -> Result<Moment, Problem> {
        let known = match cell {
            Cell::Text(text @ Text { len: 12, .. }) => usual_time(text, 0).map(Moment::of_time),
            Cell::Text(text @ Text { len: 23, .. }) => match self.prefix {
                Some((prefix, day)) if text.tail.starts_with(&prefix) => usual_time(text, 11)
                    .map(|time| Moment { day: Some(day), time: Some(time), offset: None }),
                _ => return self.learn_prefix(text),
            },
            Cell::Text(text) => text.all_digits().and_then(Moment::of_number),
            Cell::Int(number) => Moment::of_number(number),
            Cell::Moment(moment) => Some(moment),
            _ => None,
        };
        known.map_or_else(|| Moment::parse(cell), Ok)
    }

    #[cold]
    fn learn_prefix(&mut self, text: Text) -> Result<Moment, Problem> {
        let moment = Moment::parse(Cell::Text(text))?;
        if moment.offset.is_none() && usual_time(text, 11) == moment.time {
            self.prefix = text.tail.first_chunk().copied().zip(moment.day);
        }
        Ok(moment)
    }

    /// Any date, time or null. A time of day alone takes `day`.
    #[inline]
    pub fn timestamp(&mut self, cell: Cell, day: Option<Day>) -> Result<Timestamp, Problem> {
        match self.moment(cell)? {
            moment if moment.is_null() => Ok(Timestamp::NULL),
            moment => self.instant(moment.day.or(day).ok_or(UNDATED)?, moment),
        }
    }

    /// The day in a column of dates.
    #[inline(always)]
    pub fn day(&mut self, cell: Cell) -> Result<Day, Problem> {
        let key = match cell {
            Cell::Text(text @ Text { len: ..16, .. }) => (text.tail.first_chunk())
                .map(|&bytes| u128::from_le_bytes(bytes) & ((1 << (8 * text.len)) - 1)),
            Cell::Int(number) => Some(number as u128),
            Cell::Moment(Moment { day: Some(day), offset: None, .. }) => return Ok(day),
            _ => None,
        };
        match self.date {
            Some((last, day)) if key == Some(last) => Ok(day),
            _ => self.learn_day(cell, key),
        }
    }

    #[cold]
    fn learn_day(&mut self, cell: Cell, key: Option<u128>) -> Result<Day, Problem> {
        let moment = self.moment(cell)?;
        let mut day = moment.day.ok_or("is not a date such as 2023-02-01")?;
        if moment.offset.is_some() {
            let instant = self.instant(day, moment)?;
            day = Day::of(self.zone.local(instant).date());
        }
        self.date = key.map(|key| (key, day));
        Ok(day)
    }

    /// The instant of `moment`'s time, or of midnight, on `day`.
    #[inline(always)]
    pub fn instant(&mut self, day: Day, moment: Moment) -> Result<Timestamp, Problem> {
        let time = moment.time.unwrap_or(0);
        match (moment.offset, self.midnight) {
            (Some(offset), _) => (i64::from(day.0).checked_mul(Timestamp::DAY))
                .and_then(|start| start.checked_add(time - i64::from(offset) * Timestamp::SECOND))
                .map(Timestamp)
                .ok_or(OUT_OF_RANGE),
            (None, Some((last, midnight))) if last == day => Ok(Timestamp(midnight + time)),
            _ => self.learn_midnight(day, time).ok_or(OUT_OF_RANGE),
        }
    }

    #[cold]
    fn learn_midnight(&mut self, day: Day, time: i64) -> Option<Timestamp> {
        let (start, end) =
            (self.zone.midnight(day.date())?, self.zone.midnight(Day(day.0 + 1).date())?);
        if end.0 - start.0 == Timestamp::DAY {
            self.midnight = Some((day, start.0));
        }
        let time = Time::midnight().wrapping_add(SignedDuration::from_nanos(time));
        self.zone.instant(day.date().to_datetime(time))
    }
}
