//! q's times have no zone, and its times of day no date. The trading day supplies both.

use crate::wire::Type;
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, date};
use std::ops::Range;
use tickweir_schema::{NULL_I64, Timestamp, Zone};

const EPOCH: DateTime = date(2000, 1, 1).at(0, 0, 0, 0);
const EPOCH_UNIX: i64 = 946_684_800 * Timestamp::SECOND;
const INFINITY: i64 = i64::MAX;

/// "Local" here is what a q timestamp holds: nanoseconds on the market's clock since 2000.
#[derive(Clone, Debug)]
pub struct Day {
    date: Date,
    zone: Zone,
    midnight_local: i64,
    /// Instants around this day at which local time is the instant plus `shift`.
    steady: Range<i64>,
    shift: i64,
}

/// How a temporal type counts.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    unit_ns: i64,
    from_midnight: bool,
}

impl Scale {
    /// A datetime, which is fractional days, counts milliseconds here.
    pub fn of(kind: Type) -> Option<Self> {
        let (unit_ns, from_midnight) = match kind {
            Type::Timestamp => (1, false),
            Type::Datetime => (Timestamp::MILLISECOND, false),
            Type::Date => (Timestamp::DAY, false),
            Type::Timespan => (1, true),
            Type::Time => (Timestamp::MILLISECOND, true),
            Type::Second => (Timestamp::SECOND, true),
            Type::Minute => (Timestamp::MINUTE, true),
            _ => return None,
        };
        Some(Self { unit_ns, from_midnight })
    }
}

impl Day {
    pub(super) const MILLISECONDS: f64 = 86_400_000.0;

    /// `None` for a date that nanoseconds cannot reach.
    pub fn new(date: Date, zone: Zone) -> Option<Self> {
        let midnight = zone.midnight(date)?;
        let midnight_local =
            DateTime::from(date).duration_since(EPOCH).as_nanos().try_into().ok()?;
        let start = jiff::Timestamp::from_nanosecond(i128::from(midnight.0) + 1).ok()?;
        let instant = |change: jiff::tz::TimeZoneTransition| {
            i64::try_from(change.timestamp().as_nanosecond()).ok()
        };
        let before = zone.time_zone().preceding(start).next().and_then(instant);
        let after = zone.time_zone().following(start).next().and_then(instant);
        // A day's margin keeps clear of the hours that a change of clocks skips or repeats.
        let steady = before.unwrap_or(0).max(0).saturating_add(Timestamp::DAY)
            ..after.unwrap_or(INFINITY) - Timestamp::DAY;
        let shift = zone.offset(midnight) - EPOCH_UNIX;
        Some(Self { date, zone, midnight_local, steady, shift })
    }

    pub fn date(&self) -> Date {
        self.date
    }

    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// The date of a q timestamp.
    pub(crate) fn date_of(local: i64) -> Date {
        EPOCH.saturating_add(SignedDuration::from_nanos(local)).date()
    }

    /// The date as q counts it.
    pub fn number(&self) -> i64 {
        self.midnight_local / Timestamp::DAY
    }

    /// The instant that `count` stands for, unless it is out of range.
    #[inline]
    pub(super) fn instant(&self, scale: Scale, count: i64) -> Option<Timestamp> {
        if count == NULL_I64 || count.abs() == INFINITY {
            return Some(Timestamp(count));
        }
        let origin = if scale.from_midnight { self.midnight_local } else { 0 };
        let local = count.checked_mul(scale.unit_ns)?.checked_add(origin)?;
        match local.checked_sub(self.shift) {
            Some(instant) if self.steady.contains(&instant) => Some(Timestamp(instant)),
            _ => self.zone.instant(EPOCH.checked_add(SignedDuration::from_nanos(local)).ok()?),
        }
    }

    /// The reverse. From midnight, a later day's instant counts on past 24 hours, and an earlier
    /// day's gives its own time of day.
    #[inline]
    pub(super) fn count(&self, scale: Scale, time: Timestamp) -> i64 {
        let mut nanos = if self.steady.contains(&time.0) {
            time.0 + self.shift
        } else if time.is_null() || time.0.abs() == INFINITY {
            return time.0;
        } else {
            time.0.saturating_add(self.zone.offset(time) - EPOCH_UNIX).max(-INFINITY)
        };
        if scale.from_midnight && nanos >= self.midnight_local {
            nanos = nanos.saturating_sub(self.midnight_local);
        } else if scale.from_midnight {
            nanos = nanos.rem_euclid(Timestamp::DAY);
        }
        if scale.unit_ns == 1 { nanos } else { nanos.div_euclid(scale.unit_ns) }
    }
}
