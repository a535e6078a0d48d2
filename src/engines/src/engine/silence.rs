//! What a lane's silence says about the time: nothing if it has stalled, much if it is only quiet.

use super::clock::{NEVER, at};
use std::ops::Range;
use tickweir_schema::Timestamp;

pub(super) const USUAL_TIMEOUT: i64 = 2 * Timestamp::SECOND;
const LONGEST_STALL: i64 = 5 * Timestamp::MINUTE;
const CONTINUOUS_TRADING: [Range<i64>; 2] = [at(9, 30)..at(11, 30), at(13, 0)..at(14, 57)];

/// One lane's silence by the wall clock.
pub(super) struct Silence {
    was_heard: bool,
    /// The wall times of the timers that followed its first row and its latest.
    first_heard: i64,
    last_heard: i64,
    /// The rows' own time, since when they have not paused.
    busy_since: i64,
}

impl Default for Silence {
    fn default() -> Self {
        Self { was_heard: false, first_heard: i64::MAX, last_heard: NEVER, busy_since: NEVER }
    }
}

impl Silence {
    #[inline(always)]
    pub fn hear(&mut self, previous: i64, time: i64) {
        self.was_heard = true;
        if time > previous + USUAL_TIMEOUT {
            std::hint::cold_path();
            self.busy_since = time;
        }
    }

    /// Call at every timer.
    pub fn length(&mut self, wall: i64) -> i64 {
        if std::mem::take(&mut self.was_heard) {
            (self.first_heard, self.last_heard) = (self.first_heard.min(wall), wall);
        }
        wall.saturating_sub(self.last_heard)
    }

    /// Whether a lane that stopped at `latest` would have gone on. The longer it had been busy, the
    /// longer that is believed.
    pub fn is_stall(&self, latest: i64, wall: i64) -> bool {
        let busy_for = latest
            .saturating_sub(self.busy_since)
            .min(self.last_heard.saturating_sub(self.first_heard));
        let resumption = Timestamp(latest.saturating_add(USUAL_TIMEOUT));
        wall.saturating_sub(self.last_heard) < busy_for.min(LONGEST_STALL)
            && CONTINUOUS_TRADING
                .iter()
                .any(|hours| hours.contains(&resumption.beijing_time_of_day()))
    }
}

/// The time of all stocks that have no channel. Nothing says how far one may lag another, so that
/// is learnt from the rows.
pub(super) struct Peers {
    timeout: i64,
    previous: i64,
    /// Trails by a row, as every clock does.
    reached: i64,
    longest_lag: i64,
    announced: i64,
    rows_since: usize,
}

impl Peers {
    pub fn new(timeout: i64) -> Self {
        let (previous, reached, announced) = (NEVER, NEVER, NEVER);
        Self { timeout, previous, reached, longest_lag: 0, announced, rows_since: 0 }
    }

    /// Gives a time that every stock has passed. The caller then visits all `lanes`, so it does so
    /// only once a second, and after enough rows to pay for that.
    #[inline]
    pub fn observe(&mut self, time: i64, lanes: usize) -> Option<i64> {
        self.reached = self.reached.max(time.min(std::mem::replace(&mut self.previous, time)));
        self.longest_lag = self.longest_lag.max(self.reached.saturating_sub(time));
        self.rows_since += 1;
        let margin = self.longest_lag.saturating_mul(2).saturating_add(self.timeout);
        let passed = self.reached.saturating_sub(margin);
        if passed < self.announced.saturating_add(Timestamp::SECOND) || self.rows_since < lanes / 4
        {
            return None;
        }
        (self.announced, self.rows_since) = (passed - passed.rem_euclid(Timestamp::SECOND), 0);
        Some(passed)
    }
}
