//! One channel's missing sequence numbers, and when to ask for them.

use super::backoff;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Instant;

/// Past this many, holes are joined, and the ticks between them come twice.
const MAX_HOLES: usize = 1_024;

#[derive(Clone, Copy)]
struct Hole {
    first: i64,
    /// `None` while a request for it is under way.
    due: Option<Instant>,
    /// Requests since any of it last arrived.
    fruitless: u32,
}

#[derive(Default)]
pub(super) struct Holes {
    highest: i64,
    by_last: BTreeMap<i64, Hole>,
}

impl Holes {
    pub fn after(held: i64) -> Self {
        Self { highest: held.max(0), ..Self::default() }
    }

    /// The highest number known to exist.
    pub fn highest(&self) -> i64 {
        self.highest
    }

    /// Whatever lies between the highest number so far and `last` is missing.
    pub fn exists(&mut self, last: i64) {
        if last <= self.highest {
            return;
        }
        let joined = (self.by_last.len() >= MAX_HOLES).then(|| self.by_last.pop_last()).flatten();
        let first = joined.map_or(self.highest + 1, |(_, hole)| hole.first);
        self.by_last.insert(last, Hole { first, due: Some(Instant::now()), fruitless: 0 });
        self.highest = last;
    }

    #[inline]
    pub fn received(&mut self, seq: i64) {
        if seq > self.highest {
            self.exists(seq - 1);
            self.highest = seq;
        } else {
            self.fill(seq);
        }
    }

    fn fill(&mut self, seq: i64) {
        let may_split = self.by_last.len() < 2 * MAX_HOLES;
        let Some((&last, hole)) = self.by_last.range_mut(seq..).next() else { return };
        if seq < hole.first || (seq > hole.first && !may_split) {
            return;
        }
        hole.fruitless = 0;
        let before = *hole;
        hole.first = seq + 1;
        if seq == last {
            self.by_last.remove(&last);
        }
        if before.first < seq {
            self.by_last.insert(seq - 1, before);
        }
    }

    /// The holes to ask for now, oldest first. Each counts as asked for once it is yielded.
    pub fn due(&mut self, now: Instant) -> impl Iterator<Item = RangeInclusive<i64>> {
        self.by_last.iter_mut().filter_map(move |(&last, hole)| {
            hole.due.take_if(|due| *due <= now)?;
            hole.fruitless += 1;
            Some(hole.first..=last)
        })
    }

    /// A request has ended, so what it left missing falls due again: at once if it brought anything.
    pub fn request_ended(&mut self, asked: RangeInclusive<i64>, now: Instant) {
        for (_, hole) in self.by_last.range_mut(asked) {
            hole.due.get_or_insert(now + backoff(hole.fruitless));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;
    use std::time::Duration;

    fn missing(holes: &mut Holes) -> BTreeSet<i64> {
        let now = Instant::now();
        holes.request_ended(1..=i64::MAX, now);
        holes.due(now + Duration::from_secs(60)).flatten().collect()
    }

    #[test]
    fn holes_are_exactly_the_numbers_not_received() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let held = rng.i64(0..10);
            let (mut holes, mut received) = (Holes::after(held), BTreeSet::from_iter(0..=held));
            for _ in 0..80 {
                let seq = rng.i64(1..60);
                holes.received(seq);
                received.insert(seq);
                let expected = (1..*received.last().unwrap()).filter(|seq| !received.contains(seq));
                assert_eq!(missing(&mut holes), expected.collect());
            }
        }
    }

    #[test]
    fn endless_losses_take_bounded_memory_and_none_is_forgotten() {
        let mut holes = Holes::default();
        (1..=20_000).for_each(|half| holes.received(2 * half));
        (1..=10_000).for_each(|quarter| holes.received(4 * quarter - 1));
        assert!(holes.by_last.len() <= 2 * MAX_HOLES);
        let missing = missing(&mut holes);
        assert!((1..40_000).step_by(4).all(|seq| missing.contains(&seq)));
    }

    #[test]
    fn only_a_fruitless_request_delays_the_next() {
        let mut holes = Holes::default();
        holes.exists(9);
        let now = Instant::now();
        assert!(holes.due(now).eq([1..=9]));
        assert_eq!(holes.due(now).count(), 0);
        holes.received(1);
        holes.request_ended(1..=9, now);
        assert!(holes.due(now).eq([2..=9]));
        holes.request_ended(2..=9, now);
        assert_eq!(holes.due(now).count(), 0);
        assert!(holes.due(now + backoff(1)).eq([2..=9]));
    }
}
