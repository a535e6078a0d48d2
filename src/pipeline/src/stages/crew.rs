//! The stages' threads. If one fails or panics, every wait ends and the pipeline stops.

use crate::cores::Cores;
use crate::error::Result;
use crate::{Error, Wait};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use tickweir_client::Backoff;

/// The first failure of any thread. The mutex orders the error, so the flag is relaxed.
#[derive(Default)]
pub(crate) struct Alarm {
    raised: AtomicBool,
    error: Mutex<Option<Error>>,
}

impl Alarm {
    pub fn raise(&self, error: Error) {
        let mut first = self.error.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.raised.swap(true, Relaxed) {
            *first = Some(error);
        }
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.raised.load(Relaxed)
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_raised() { Err(self.take()) } else { Ok(()) }
    }

    #[cold]
    fn take(&self) -> Error {
        let error = self.error.lock().unwrap_or_else(PoisonError::into_inner).take();
        error.unwrap_or_else(|| Error::Refused("a stage has stopped".to_owned()))
    }
}

/// Runs `work`, and turns its panic into an error that names `thread`.
pub(crate) fn guarded<T>(thread: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Error::Died { thread: thread.to_owned(), cause: cause.unwrap_or("a panic").to_owned() })
    })
}

/// Passes the time between polls.
#[derive(Clone)]
pub(crate) struct Idler {
    wait: Wait,
    backoff: Backoff,
}

impl Idler {
    pub fn new(wait: Wait) -> Self {
        Self { wait, backoff: Backoff::default() }
    }

    #[inline]
    pub fn idle(&mut self) {
        // A spin has no `pause`, which would delay the next poll by tens of nanoseconds.
        if self.wait == Wait::Sleep {
            self.backoff.snooze();
        }
    }

    #[inline]
    pub fn reset(&mut self) {
        self.backoff.reset();
    }
}

#[derive(Default)]
pub(super) struct Crew {
    pub alarm: Arc<Alarm>,
    threads: Vec<JoinHandle<()>>,
}

impl Crew {
    /// Starts thread number `index` of the placement.
    pub fn spawn(
        &mut self,
        name: String,
        cores: &Cores,
        index: usize,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) {
        let (alarm, cores, builder) =
            (self.alarm.clone(), cores.clone(), thread::Builder::new().name(name.clone()));
        let run = move || {
            let pinned_work = || cores.pin(index).and_then(|_pinned| work());
            guarded(&name, pinned_work).unwrap_or_else(|error| alarm.raise(error));
        };
        match builder.spawn(run) {
            Ok(thread) => self.threads.push(thread),
            Err(error) => {
                self.alarm.raise(Error::Refused(format!("cannot start a thread: {error}")))
            }
        }
    }

    /// Waits for the threads, which end when the rings into them have been dropped and drained.
    pub fn join(&mut self) -> Result<()> {
        self.threads.drain(..).for_each(|thread| thread.join().expect("its panics are caught"));
        self.alarm.check()
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        // After an error in the input, the rows before it are still delivered. A panic may have left
        // rings that never end.
        if thread::panicking() {
            self.alarm.raise(Error::Refused("the pipeline has stopped".to_owned()));
        }
        // Whatever dropped us early has the error that matters.
        let _ = self.join();
    }
}
