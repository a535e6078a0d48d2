//! Between instants and the wire's decimal `YYYYMMDDHHMMSSsss` in Beijing.

use jiff::civil::DateTime;
use jiff::tz::{Offset, offset};
use tickweir_schema::Timestamp;

const BEIJING: Offset = offset((Timestamp::BEIJING_OFFSET / Timestamp::HOUR) as i8);
const MILLISECONDS_A_MINUTE: u64 = 60_000;

/// The last minute converted. Within one, both forms simply count milliseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Minute {
    wire: i64,
    start: Timestamp,
}

impl Default for Minute {
    fn default() -> Self {
        Self { wire: 19700101080000000, start: Timestamp(0) }
    }
}

impl Minute {
    /// Null if there is no such time.
    #[inline]
    pub fn decode(&mut self, wire: i64) -> Timestamp {
        if wire.wrapping_sub(self.wire) as u64 >= MILLISECONDS_A_MINUTE {
            let Some(minute) = Self::of_wire(wire) else { return Timestamp::NULL };
            *self = minute;
        }
        Timestamp(self.start.0.saturating_add((wire - self.wire) * Timestamp::MILLISECOND))
    }

    /// Drops any fraction of a millisecond.
    #[inline]
    pub fn encode(&mut self, time: Timestamp) -> Option<i64> {
        if time.0.wrapping_sub(self.start.0) as u64 >= Timestamp::MINUTE as u64 {
            *self = Self::of_instant(time)?;
        }
        Some(self.wire + (time.0 - self.start.0) / Timestamp::MILLISECOND)
    }

    #[cold]
    fn of_wire(wire: i64) -> Option<Self> {
        let (minute, milliseconds) = (wire / 100_000, wire % 100_000);
        if milliseconds as u64 >= MILLISECONDS_A_MINUTE {
            return None;
        }
        let pair = |place: u32| (minute / 100_i64.pow(place) % 100) as i8;
        let year = i16::try_from(minute / 100_i64.pow(4)).ok()?;
        let local = DateTime::new(year, pair(3), pair(2), pair(1), pair(0), 0, 0).ok()?;
        let start = BEIJING.to_timestamp(local).ok()?.as_nanosecond().try_into().ok()?;
        Some(Self { wire: wire - milliseconds, start: Timestamp(start) })
    }

    #[cold]
    fn of_instant(time: Timestamp) -> Option<Self> {
        let start = time.0.checked_sub(time.0.rem_euclid(Timestamp::MINUTE))?;
        let local = BEIJING.to_datetime(jiff::Timestamp::from_nanosecond(start.into()).ok()?);
        let minute = [local.month(), local.day(), local.hour(), local.minute()]
            .into_iter()
            .fold(i64::from(local.year()), |digits, pair| digits * 100 + i64::from(pair));
        Some(Self { wire: minute * 100_000, start: Timestamp(start) })
    }
}
