//! Replaying at a chosen speed.

use std::str::FromStr;
use std::time::{Duration, Instant};
use tickweir_schema::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Speed {
    /// A multiple of the rows' own time, as in `10x`.
    Times(f64),
    /// Rows a second, as in `50000/s`.
    PerSecond(f64),
}

impl FromStr for Speed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let number =
            |suffix| text.strip_suffix(suffix)?.parse().ok().filter(|n| (1e-3..1e12).contains(n));
        (number("x").map(Self::Times))
            .or_else(|| number("/s").map(Self::PerSecond))
            .ok_or("write a multiple such as 10x, or a rate such as 50000/s")
    }
}

/// Says when each row is due.
pub struct Pacer {
    speed: Speed,
    start: Option<Instant>,
    /// Seconds from the start at which the last row was due.
    due: f64,
    /// The start plus this is known to have passed, which saves reading the clock.
    passed: f64,
    previous: Timestamp,
    clock: Timestamp,
}

impl Pacer {
    /// The lunch break is not worth waiting through.
    const LONGEST_PAUSE_SECONDS: f64 = 5.0;

    pub fn new(speed: Speed) -> Self {
        Self {
            speed,
            start: None,
            due: 0.0,
            passed: 0.0,
            previous: Timestamp::NULL,
            clock: Timestamp::NULL,
        }
    }

    /// Sleeps until the next row, stamped `time`, is due.
    pub fn wait(&mut self, time: Timestamp) {
        if let Some(due) = self.due(time) {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
        }
    }

    /// When the next row, stamped `time`, is due, or `None` if it already is.
    #[inline]
    pub(crate) fn due(&mut self, time: Timestamp) -> Option<Instant> {
        let start = *self.start.get_or_insert_with(Instant::now);
        self.due += match self.speed {
            Speed::PerSecond(rate) => 1.0 / rate,
            Speed::Times(times) => {
                // A stamp counts once the next confirms it, so that a wild one moves nothing.
                let clock = self.clock.max(time.min(std::mem::replace(&mut self.previous, time)));
                let before = std::mem::replace(&mut self.clock, clock);
                let step = if before.is_null() { 0 } else { clock.0.saturating_sub(before.0) };
                (step as f64 / 1e9 / times).min(Self::LONGEST_PAUSE_SECONDS)
            }
        };
        if self.due > self.passed {
            self.passed = start.elapsed().as_secs_f64();
        }
        (self.due > self.passed).then(|| start + Duration::from_secs_f64(self.due))
    }
}
