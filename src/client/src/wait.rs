//! Clocks, and waiting without a wake-up call: a writer never makes a system call for a reader.

use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;

#[inline]
fn nanos(clock: ClockId) -> u64 {
    let now = clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The clock that all processes of a host share for measuring latency.
#[inline]
pub fn monotonic_ns() -> u64 {
    nanos(ClockId::Monotonic)
}

/// Says "now" at most once a period, for a few nanoseconds a question.
#[derive(Debug, Default)]
pub struct Every<const MILLISECONDS: u64> {
    next: u64,
}

impl<const MILLISECONDS: u64> Every<MILLISECONDS> {
    #[inline]
    pub fn is_due(&mut self) -> bool {
        let now = nanos(ClockId::MonotonicCoarse);
        let due = now >= self.next;
        if due {
            self.next = now + MILLISECONDS * 1_000_000;
        }
        due
    }
}

/// Spins, then yields, then sleeps for longer and longer, up to a millisecond.
#[derive(Clone, Debug, Default)]
pub struct Backoff {
    rounds: u32,
}

impl Backoff {
    const SPINS: u32 = 200;
    const YIELDS: u32 = Self::SPINS + 20;

    #[inline]
    pub fn snooze(&mut self) {
        match self.rounds {
            ..Self::SPINS => std::hint::spin_loop(),
            Self::SPINS..Self::YIELDS => std::thread::yield_now(),
            rounds => {
                let micros = (10 * u64::from(rounds - Self::YIELDS + 1)).min(1_000);
                std::thread::sleep(Duration::from_micros(micros));
            }
        }
        self.rounds = self.rounds.saturating_add(1);
    }

    #[inline]
    pub fn reset(&mut self) {
        self.rounds = 0;
    }

    /// Whether the wait has grown long enough that a system call no longer matters.
    #[inline]
    pub fn is_sleeping(&self) -> bool {
        self.rounds >= Self::YIELDS
    }
}
