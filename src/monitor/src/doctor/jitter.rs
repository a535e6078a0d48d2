//! How often, and for how long, a spinning thread loses its core.

use super::Finding;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::time::{Duration, Instant};

const CHECK: &str = "jitter";
const NOTABLE: Duration = Duration::from_micros(10);
/// The pipeline's own stalls are held to this.
const TOLERABLE: Duration = Duration::from_micros(100);

#[derive(Debug, Default, PartialEq)]
struct Pauses {
    notable: u64,
    lost: Duration,
    longest: Duration,
}

/// Spins on each core in turn for `duration`, and so disturbs whatever runs there.
pub fn jitter(cores: &[usize], duration: Duration) -> Vec<Finding> {
    let on = |core: usize| {
        // A thread of its own, so that the caller keeps its cores.
        let spin = move || {
            let mut only = CpuSet::new();
            (core < CpuSet::MAX_CPU).then(|| only.set(core))?;
            sched_setaffinity(None, &only).ok()?;
            (sched_getaffinity(None).ok()? == only).then(|| pauses(duration, Instant::now))
        };
        match std::thread::spawn(spin).join().expect("it does not panic") {
            Some(pauses) => judge(core, duration, &pauses),
            None => Finding::skipped(CHECK, format!("core {core} cannot be had")),
        }
    };
    cores.iter().copied().map(on).collect()
}

fn pauses(duration: Duration, mut clock: impl FnMut() -> Instant) -> Pauses {
    let (mut pauses, start) = (Pauses::default(), clock());
    let mut now = start;
    while now - start < duration {
        let before = std::mem::replace(&mut now, clock());
        let pause = now - before;
        pauses.longest = pauses.longest.max(pause);
        if pause > NOTABLE {
            (pauses.notable, pauses.lost) = (pauses.notable + 1, pauses.lost + pause);
        }
    }
    pauses
}

fn judge(core: usize, duration: Duration, pauses: &Pauses) -> Finding {
    let found = format!(
        "core {core}: {} pauses over {NOTABLE:?} in {duration:?}, {:.2}% of the time; the longest {:.1?}",
        pauses.notable,
        100.0 * pauses.lost.div_duration_f64(duration.max(pauses.lost)),
        pauses.longest,
    );
    if pauses.longest <= TOLERABLE {
        return Finding::ok(CHECK, found);
    }
    let mend = "mend the cores' findings above; then look to the firmware's power saving, or to the \
                hypervisor";
    Finding::warning(CHECK, found, mend)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Verdict;

    #[test]
    fn pauses_are_counted_and_a_long_one_is_a_warning() {
        let (micros, duration) = (Duration::from_micros, Duration::from_millis(1));
        for (longest, verdict) in [(100, Verdict::Ok), (101, Verdict::Warning)] {
            let (mut steps, mut now) = ([0, 1, 10, 11, longest].into_iter(), Instant::now());
            let found = pauses(duration, || {
                now += micros(steps.next().unwrap_or(1));
                now
            });
            assert_eq!(
                found,
                Pauses { notable: 2, lost: micros(11 + longest), longest: micros(longest) }
            );
            assert_eq!(judge(3, duration, &found).verdict, verdict);
        }
    }
}
