//! The trading day: its sessions, and how the events spread over them.

use crate::{Settings, Start};
use tickweir_schema::{Phase, Timestamp};

const STAMP_STEP: i64 = 10 * Timestamp::MILLISECOND;

/// A stretch of the day with one phase and one rate of events.
#[derive(Clone, Copy)]
pub(crate) struct Session {
    /// When stocks enter `phase`: the opening auction's trades come before trading starts.
    pub announced: Timestamp,
    pub phase: Phase,
    pub may_cancel: bool,
    pub events: u64,
    from: Timestamp,
    nanos_per_event: f64,
}

impl Session {
    pub fn stamp(&self, event: u64) -> Timestamp {
        let time = self.from.0 + (event as f64 * self.nanos_per_event) as i64;
        Timestamp(time - time % STAMP_STEP)
    }
}

/// Phase, start and end as `HHMM`, and thousandths of the day's events.
const DAY: [(Phase, i64, i64, u64); 7] = [
    (Phase::OPENING_AUCTION, 915, 920, 10),
    (Phase::OPENING_AUCTION, 920, 925, 8),
    (Phase::CONTINUOUS, 930, 1000, 220),
    (Phase::CONTINUOUS, 1000, 1130, 340),
    (Phase::CONTINUOUS, 1300, 1457, 410),
    (Phase::CLOSING_AUCTION, 1457, 1500, 12),
    (Phase::CLOSED, 1500, 1500, 0),
];

pub(crate) fn sessions(settings: &Settings) -> Vec<Session> {
    if let Start::Endless { from, events_per_second } = settings.start {
        return vec![Session {
            announced: Timestamp(from.0 - from.0 % STAMP_STEP),
            phase: Phase::CONTINUOUS,
            may_cancel: true,
            events: u64::MAX,
            from,
            nanos_per_event: Timestamp::SECOND as f64 / events_per_second.max(1) as f64,
        }];
    }
    let whole_day = settings.start == Start::Open;
    let parts = || DAY.into_iter().filter(|part| whole_day || part.0 == Phase::CONTINUOUS);
    let total: u64 = parts().map(|(.., share)| share).sum();
    let at = |clock: i64| {
        Timestamp(
            settings.midnight.0 + clock / 100 * Timestamp::HOUR + clock % 100 * Timestamp::MINUTE,
        )
    };
    let session = |(phase, from, to, share): (Phase, i64, i64, u64)| {
        let events = settings.events.saturating_mul(share) / total;
        Session {
            announced: at(if whole_day && from == 930 { 925 } else { from }),
            phase,
            may_cancel: phase == Phase::CONTINUOUS || to <= 920,
            events,
            from: at(from),
            nanos_per_event: (at(to).0 - at(from).0) as f64 / events.max(1) as f64,
        }
    };
    parts().map(session).collect()
}
