//! The market's time zone: between instants and the local times that people read and write.

use crate::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;

#[derive(Debug, thiserror::Error)]
#[error("unknown time zone `{0}`; use an IANA name such as Asia/Shanghai")]
pub struct ZoneError(String);

/// A time zone. Each thread keeps a clone, since it remembers the last second that it printed.
#[derive(Clone, Debug)]
pub struct Zone {
    zone: TimeZone,
    printed_second: i64,
    printed: String,
}

impl Default for Zone {
    fn default() -> Self {
        Self::named("Asia/Shanghai").expect("the time-zone database is bundled")
    }
}

impl Zone {
    pub fn named(name: &str) -> Result<Self, ZoneError> {
        let zone = TimeZone::get(name).map_err(|_| ZoneError(name.to_owned()))?;
        Ok(Self { zone, printed_second: i64::MIN, printed: String::new() })
    }

    pub fn name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    pub fn time_zone(&self) -> &TimeZone {
        &self.zone
    }

    /// The instant of a local time, or `None` outside the years 1678 to 2261.
    pub fn instant(&self, local: DateTime) -> Option<Timestamp> {
        let instant = self.zone.to_timestamp(local).ok()?;
        i64::try_from(instant.as_nanosecond()).ok().map(Timestamp)
    }

    pub fn midnight(&self, date: Date) -> Option<Timestamp> {
        self.instant(date.to_datetime(Time::midnight()))
    }

    pub fn local(&self, time: Timestamp) -> DateTime {
        self.zone.to_datetime(to_jiff(time))
    }

    /// Nanoseconds by which local time is ahead of UTC at `time`.
    pub fn offset(&self, time: Timestamp) -> i64 {
        i64::from(self.zone.to_offset(to_jiff(time)).seconds()) * Timestamp::SECOND
    }

    /// Appends local ISO time with three, six or nine decimals, or nothing for null.
    #[inline]
    pub fn write(&mut self, time: Timestamp, out: &mut Vec<u8>) {
        if time.is_null() {
            return;
        }
        let second = time.0.div_euclid(Timestamp::SECOND);
        if second != self.printed_second {
            self.printed = self.local(time).strftime("%Y-%m-%dT%H:%M:%S").to_string();
            self.printed_second = second;
        }
        out.extend_from_slice(self.printed.as_bytes());
        let nanos = time.0.rem_euclid(Timestamp::SECOND) as u32;
        let three = |n: u32| [n / 100 % 10, n / 10 % 10, n % 10].map(|digit| b'0' + digit as u8);
        out.push(b'.');
        out.extend_from_slice(&three(nanos / 1_000_000));
        if !nanos.is_multiple_of(1_000_000) {
            out.extend_from_slice(&three(nanos / 1_000));
        }
        if !nanos.is_multiple_of(1_000) {
            out.extend_from_slice(&three(nanos));
        }
    }

    pub fn format(&mut self, time: Timestamp) -> String {
        let mut text = Vec::new();
        self.write(time, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }
}

fn to_jiff(time: Timestamp) -> jiff::Timestamp {
    jiff::Timestamp::from_nanosecond(time.0.into()).expect("jiff spans every i64 of nanoseconds")
}
