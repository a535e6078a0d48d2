//! A stock's trading phase, from the exchanges' timetable and from its status records.

use std::ops::Range;
use tickweir_schema::{Phase, Timestamp};

/// When each phase starts, as `HHMM` in Beijing.
const TIMETABLE: [(i64, Phase); 8] = [
    (0, Phase::PRE_OPEN),
    (915, Phase::OPENING_AUCTION),
    (925, Phase::BREAK),
    (930, Phase::CONTINUOUS),
    (1130, Phase::BREAK),
    (1300, Phase::CONTINUOUS),
    (1457, Phase::CLOSING_AUCTION),
    (1500, Phase::CLOSED),
];

/// A status record overrides the timetable until its next entry, and a halt until the next record.
#[derive(Clone, Default)]
pub(super) struct Session {
    pub span: Range<i64>,
    pub phase: Phase,
}

impl Session {
    #[inline]
    pub fn follow(&mut self, time: Timestamp) {
        if !self.span.contains(&time.0) {
            self.look_up(time);
        }
    }

    #[cold]
    fn look_up(&mut self, time: Timestamp) {
        let midnight = time.0 - time.beijing_time_of_day();
        let at = |clock: i64| midnight + (clock / 100 * 60 + clock % 100) * Timestamp::MINUTE;
        let next = TIMETABLE.partition_point(|&(start, _)| at(start) <= time.0);
        let (start, phase) = TIMETABLE[next - 1];
        self.span = at(start)..at(TIMETABLE.get(next).map_or(2400, |&(end, _)| end));
        if self.phase != Phase::HALTED {
            self.phase = phase;
        }
    }

    /// Whether orders gather without trading, so that the book may stay crossed.
    #[inline]
    pub fn is_auction(&self) -> bool {
        matches!(self.phase, Phase::OPENING_AUCTION | Phase::CLOSING_AUCTION | Phase::HALTED)
    }
}
