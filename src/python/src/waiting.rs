//! Waiting without the GIL, in slices short enough to answer Ctrl-C.

use crate::error::UsageError;
use pyo3::prelude::*;
use std::time::{Duration, Instant};

pub const SLICE: Duration = Duration::from_millis(50);

/// Python's timeouts are seconds, or `None` for no limit.
pub fn duration(timeout: Option<f64>) -> PyResult<Duration> {
    let seconds = timeout.unwrap_or(f64::INFINITY);
    if seconds.is_nan() {
        return Err(UsageError::new_err("a timeout cannot be NaN"));
    }
    Ok(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))
}

/// Repeats `attempt`, which may block for the time that it is given, until `timeout` has passed or
/// it gives something other than a time-out.
pub fn patiently<T: Send>(
    py: Python,
    timeout: Duration,
    mut attempt: impl FnMut(Duration) -> T + Send,
    timed_out: impl Fn(&T) -> bool,
) -> PyResult<T> {
    let start = Instant::now();
    loop {
        let slice = timeout.saturating_sub(start.elapsed()).min(SLICE);
        let outcome = py.detach(|| attempt(slice));
        if !timed_out(&outcome) || start.elapsed() >= timeout {
            return Ok(outcome);
        }
        py.check_signals()?;
    }
}
