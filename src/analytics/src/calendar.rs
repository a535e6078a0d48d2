//! Local days.

use std::ops::Range;
use tickweir_schema::{Timestamp, Zone};

/// Finds the day of an instant. It remembers the last, which rarely changes.
#[derive(Clone)]
pub(crate) struct Calendar {
    zone: Zone,
    day: Range<i64>,
}

impl Calendar {
    pub fn new(zone: &Zone) -> Self {
        Self { zone: zone.clone(), day: 0..0 }
    }

    /// From the midnight before `time` up to the one after.
    #[inline]
    pub fn day(&mut self, time: i64) -> Range<i64> {
        if !self.day.contains(&time) {
            let date = self.zone.local(Timestamp(time)).date();
            let midnight = |date| self.zone.midnight(date).map(|midnight| midnight.0);
            let end = date.tomorrow().ok().and_then(midnight).unwrap_or(i64::MAX);
            self.day = midnight(date).unwrap_or(i64::MIN)..end;
        }
        self.day.clone()
    }

    /// The midnight that starts the day so many before that of `time`.
    #[inline]
    pub fn days_before(&mut self, time: i64, days: u16) -> i64 {
        let midnight = self.day(time).start;
        if days == 0 {
            return midnight;
        }
        // By way of noon, since a day need not last 24 hours.
        self.day(midnight.saturating_sub(i64::from(days) * Timestamp::DAY - Timestamp::DAY / 2))
            .start
    }
}
