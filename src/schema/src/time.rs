//! Instants.

use std::time::{Duration, SystemTime, UNIX_EPOCH};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Nanoseconds since the Unix epoch.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(transparent)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub const NULL: Self = Self(i64::MIN);
    pub const MILLISECOND: i64 = 1_000_000;
    pub const SECOND: i64 = 1_000 * Self::MILLISECOND;
    pub const MINUTE: i64 = 60 * Self::SECOND;
    pub const HOUR: i64 = 60 * Self::MINUTE;
    pub const DAY: i64 = 24 * Self::HOUR;
    /// Both exchanges keep Beijing time, which has no daylight saving.
    pub const BEIJING_OFFSET: i64 = 8 * Self::HOUR;

    /// The host's wall clock.
    pub fn now() -> Self {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or(Duration::ZERO);
        Self(since_epoch.as_nanos() as i64)
    }

    #[inline]
    pub const fn is_null(self) -> bool {
        self.0 == i64::MIN
    }

    /// Nanoseconds since midnight on the exchanges' clock, by which their sessions are defined.
    #[inline]
    pub const fn beijing_time_of_day(self) -> i64 {
        self.0.saturating_add(Self::BEIJING_OFFSET).rem_euclid(Self::DAY)
    }
}
