//! Holding ticks back to a chosen speed.

use std::str::FromStr;
use std::time::{Duration, Instant};
use tickweir_schema::Timestamp;

#[derive(Clone, Copy)]
pub enum Speed {
    /// A multiple of the speed at which the stamps advance.
    Times(f64),
    PerSecond(f64),
}

impl FromStr for Speed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |unit| text.strip_suffix(unit)?.parse().ok().filter(|&number| number >= 1e-3);
        let speed = number("x").map(Self::Times).or(number("/s").map(Self::PerSecond));
        speed.ok_or("must be a multiple such as 10x, or a rate such as 50000/s")
    }
}

pub struct Pacer {
    speed: Speed,
    /// When the first tick went, and its stamp.
    first: Option<(Instant, Timestamp)>,
    ticks: u64,
}

impl Pacer {
    pub fn new(speed: Speed) -> Self {
        Self { speed, first: None, ticks: 0 }
    }

    /// Sleeps until the next tick is due.
    pub fn wait(&mut self, stamp: Timestamp) {
        let (start, first_stamp) = *self.first.get_or_insert_with(|| (Instant::now(), stamp));
        let seconds = match self.speed {
            Speed::Times(factor) => (stamp.0 - first_stamp.0).max(0) as f64 / 1e9 / factor,
            Speed::PerSecond(rate) => self.ticks as f64 / rate,
        };
        self.ticks += 1;
        if let Some(early) = Duration::from_secs_f64(seconds).checked_sub(start.elapsed()) {
            std::thread::sleep(early);
        }
    }
}
