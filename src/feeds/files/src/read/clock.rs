//! Local times to instants, quickly while the date stays the same.

use super::cell::{Cell, Problem, Text};
use super::moment::{Day, Moment, clock_time, millis};
use super::number::{digits, value};
use jiff::SignedDuration;
use jiff::civil::Time;
use tickweir_schema::{Timestamp, Zone};

pub(crate) const UNDATED: Problem =
    "has no date, nor has the file's path; give one with --date YYYY-MM-DD";
const OUT_OF_RANGE: Problem = "is outside the years 1678 to 2261";

#[derive(Clone)]
pub(crate) struct Clock {
    zone: Zone,
    today: Option<Today>,
    /// The last cell of a date column, and its day.
    date: Option<(u128, Day)>,
}

/// The last day that was read, unless the zone's offset changes during it.
#[derive(Clone, Copy)]
struct Today {
    day: Day,
    midnight: i64,
    /// As `YYYYMMDD000000000`.
    digits: i64,
    /// As this file spells it before a time, once that has been seen.
    prefix: Option<[u8; 11]>,
}

impl Clock {
    pub fn new(zone: Zone) -> Self {
        Self { zone, today: None, date: None }
    }

    /// Any date, time or null. A time of day alone takes `day`.
    #[inline(always)]
    pub fn timestamp(&mut self, cell: Cell, day: Option<Day>) -> Result<Timestamp, Problem> {
        self.quick_timestamp(cell, day)
            .map_or_else(|| self.read(cell, day).map(|(time, _)| time), Ok)
    }

    /// As [`Clock::timestamp`], but the cell must have a time of day.
    pub fn stamp(&mut self, cell: Cell, day: Option<Day>) -> Result<Timestamp, Problem> {
        let (time, moment) = self.read(cell, day)?;
        moment.time.map(|_| time).ok_or("has no time of day")
    }

    /// The instant, if it is of the same day as the last and spelled as nearly every file does.
    #[inline(always)]
    pub fn quick_timestamp(&self, cell: Cell, day: Option<Day>) -> Option<Timestamp> {
        let today = self.today.as_ref()?;
        let is_today = day == Some(today.day);
        let time = match cell {
            Cell::Text(text @ Text { len: 12, .. }) if is_today => usual_time(text, 0)?,
            Cell::Text(text @ Text { len: 23, .. })
                if text.tail.first_chunk() == today.prefix.as_ref() =>
            {
                usual_time(text, 11)?
            }
            Cell::Text(text) => today.time_in(text.all_digits()?, is_today)?,
            Cell::Int(number) => today.time_in(number, is_today)?,
            _ => return None,
        };
        Some(Timestamp(today.midnight + time))
    }

    fn read(&mut self, cell: Cell, day: Option<Day>) -> Result<(Timestamp, Moment), Problem> {
        let moment = Moment::read(cell)?;
        if moment.is_null() {
            return Ok((Timestamp::NULL, moment));
        }
        let instant = self.instant(moment.day.or(day).ok_or(UNDATED)?, moment)?;
        if let (Cell::Text(text @ Text { len: 23, .. }), Some(today)) = (cell, &mut self.today)
            && moment == (Moment { day: Some(today.day), time: usual_time(text, 11), offset: None })
            && moment.time.is_some()
        {
            today.prefix = text.tail.first_chunk().copied();
        }
        Ok((instant, moment))
    }

    /// The day in a column of dates.
    pub fn day(&mut self, cell: Cell) -> Result<Day, Problem> {
        if let Some(day) = self.quick_day(cell) {
            return Ok(day);
        }
        let moment = Moment::read(cell)?;
        let mut day = moment.day.ok_or("is not a date such as 2023-02-01")?;
        if moment.offset.is_some() {
            let instant = self.instant(day, moment)?;
            day = Day::of(self.zone.local(instant).date());
        }
        self.date = date_key(cell).map(|key| (key, day));
        Ok(day)
    }

    /// The day, if the cell is the same as the last.
    #[inline(always)]
    pub fn quick_day(&self, cell: Cell) -> Option<Day> {
        let (last, day) = self.date?;
        (date_key(cell)? == last).then_some(day)
    }

    /// The instant of `moment`'s time, or of midnight, on `day`.
    fn instant(&mut self, day: Day, moment: Moment) -> Result<Timestamp, Problem> {
        let time = moment.time.unwrap_or(0);
        match (moment.offset, self.today) {
            (Some(offset), _) => (i64::from(day.0).checked_mul(Timestamp::DAY))
                .and_then(|start| start.checked_add(time - i64::from(offset) * Timestamp::SECOND))
                .map(Timestamp)
                .ok_or(OUT_OF_RANGE),
            (None, Some(today)) if today.day == day => Ok(Timestamp(today.midnight + time)),
            _ => self.start_day(day, time).ok_or(OUT_OF_RANGE),
        }
    }

    #[cold]
    fn start_day(&mut self, day: Day, time: i64) -> Option<Timestamp> {
        let date = day.date();
        let (start, end) = (self.zone.midnight(date)?, self.zone.midnight(date.tomorrow().ok()?)?);
        if end.0 - start.0 == Timestamp::DAY {
            let packed = i64::from(date.year()) * 10_000
                + i64::from(date.month()) * 100
                + i64::from(date.day());
            self.today = Some(Today {
                day,
                midnight: start.0,
                digits: packed * 1_000_000_000,
                prefix: None,
            });
        }
        let time = Time::midnight().wrapping_add(SignedDuration::from_nanos(time));
        self.zone.instant(date.to_datetime(time))
    }
}

impl Today {
    /// The time in `HHMMSSmmm`, or in today's date followed by that or by `HHMMSScc`.
    #[inline(always)]
    fn time_in(&self, number: i64, is_today: bool) -> Option<i64> {
        millis(match number {
            30_000_000..240_000_000 if is_today => number,
            1_990_000_000_000_000..2_200_000_000_000_000 => number * 10 - self.digits,
            19_000_000_000_000_000..22_000_000_000_000_000 => number - self.digits,
            _ => return None,
        })
    }
}

#[inline(always)]
fn date_key(cell: Cell) -> Option<u128> {
    match cell {
        Cell::Text(text @ Text { len: ..16, .. }) => {
            Some(u128::from_le_bytes(*text.tail.first_chunk()?) & ((1 << (8 * text.len)) - 1))
        }
        Cell::Int(number) => Some(number as u128),
        Cell::Moment(Moment { day: Some(day), offset: None, .. }) => Some(day.0 as u128),
        _ => None,
    }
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
