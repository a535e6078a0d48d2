//! One stock's points: its last row in each step of time, in bounded memory.

use tickweir_schema::{Flow, Name, Timestamp};

/// Enough for a trading day of minutes.
const MAX_POINTS: usize = 256;
/// In seconds. Each divides the next, and after the last they double.
const STEPS: [i64; 5] = [1, 5, 15, 30, 60];

pub(crate) struct Series {
    /// The step that is still open. Every closed point is in an earlier one.
    pub latest: Flow,
    pub name: Name,
    /// In nanoseconds.
    step: i64,
    closed: Vec<Flow>,
}

impl Series {
    pub fn new(name: Name, first: &Flow) -> Self {
        Self { latest: *first, name, step: STEPS[0] * Timestamp::SECOND, closed: Vec::new() }
    }

    fn step_of(&self, point: &Flow) -> i64 {
        point.time.0 / self.step
    }

    /// Gives the point that `row` closed, if that was the last of its minute.
    #[inline]
    pub fn add(&mut self, row: &Flow) -> Option<Flow> {
        // Every trade adds to the total, which so puts a stock's rows in order whatever their stamps.
        if row.total_amount <= self.latest.total_amount {
            return None;
        }
        let before = std::mem::replace(&mut self.latest, *row);
        if row.time < before.time {
            // Either the last stamp was wild, and is forgotten, or this trade is late, and counts
            // from now.
            if self.closed.last().is_some_and(|last| self.step_of(last) >= self.step_of(row)) {
                self.latest.time = before.time;
            }
            return None;
        }
        if self.step_of(row) == self.step_of(&before) {
            return None;
        }
        self.closed.push(before);
        while self.closed.len() == MAX_POINTS {
            self.widen();
        }
        (row.time.0 / Timestamp::MINUTE != before.time.0 / Timestamp::MINUTE).then_some(before)
    }

    #[cold]
    fn widen(&mut self) {
        let mut steps = STEPS.iter().map(|seconds| seconds * Timestamp::SECOND);
        self.step = steps.find(|&step| step > self.step).unwrap_or(2 * self.step);
        let (step, open) = (self.step, self.step_of(&self.latest));
        self.closed.retain(|point| point.time.0 / step < open);
        self.closed.dedup_by(|later, kept| {
            let is_same = later.time.0 / step == kept.time.0 / step;
            if is_same {
                *kept = *later;
            }
            is_same
        });
    }

    /// In order of time.
    pub fn points(&self) -> impl Iterator<Item = &Flow> {
        self.closed.iter().chain([&self.latest])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tickweir_schema::Money;
    use zerocopy::FromZeros;

    fn row(number: usize, second: i64) -> Flow {
        let (time, total_amount) =
            (Timestamp(second * Timestamp::SECOND), Money(number as i64 + 1));
        Flow { time, total_amount, ..Flow::new_zeroed() }
    }

    fn series(seconds: impl IntoIterator<Item = i64>) -> Series {
        let mut rows = seconds.into_iter().enumerate().map(|(number, second)| row(number, second));
        let mut series = Series::new(Name::NULL, &rows.next().unwrap());
        rows.for_each(|row| _ = series.add(&row));
        series
    }

    fn shown(series: &Series) -> Vec<(i64, i64)> {
        series.points().map(|it| (it.time.0 / Timestamp::SECOND, it.total_amount.0)).collect()
    }

    #[test]
    fn a_busy_day_keeps_the_last_row_of_every_minute() {
        let seconds = Vec::from_iter((34_200..41_400).chain(46_800..54_000));
        let minute_ends = seconds.iter().zip(1..).filter(|(second, _)| *second % 60 == 59);
        let expected = Vec::from_iter(minute_ends.map(|(&second, total)| (second, total)));
        assert_eq!(shown(&series(seconds)), expected);
    }

    #[test]
    fn a_wild_stamp_is_forgotten_and_a_late_trade_counts_from_now() {
        assert_eq!(shown(&series([68_400, 10, 20])), [(10, 2), (20, 3)]);
        assert_eq!(shown(&series([10, 68_400, 68_400, 20, 30])), [(10, 1), (20, 4), (30, 5)]);
        assert_eq!(shown(&series([10, 20, 30, 5, 40])), [(10, 1), (20, 2), (30, 4), (40, 5)]);
    }

    #[test]
    fn any_stamps_give_ordered_points_in_bounded_memory() {
        for seed in 0..50 {
            let (mut random, mut now) = (fastrand::Rng::with_seed(seed), 0);
            let stride = 1 << random.u32(1..20);
            let series = series((0..5_000).map(|_| {
                now += random.i64(0..stride);
                if random.u8(..) < 3 { random.i64(0..7_000_000_000) } else { now }
            }));
            let points = shown(&series);
            assert!(series.closed.capacity() <= MAX_POINTS, "seed {seed}");
            assert!(points.is_sorted_by(|a, b| a.0 < b.0 && a.1 < b.1), "seed {seed}");
            assert_eq!(points.last().unwrap().1, 5_000);
        }
    }
}
