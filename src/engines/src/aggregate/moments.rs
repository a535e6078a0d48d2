//! Variances, higher moments and regressions.
//!
//! Each keeps power sums of the distance from a pivot, which is one of its own values or their
//! mean. A price of 1,000 that moves by 0.01 then loses no digits, equal values have a variance of
//! exactly zero, and adding a row takes no division.

use super::{Aggregate, Fold, Statistic};
use crate::word::{NAN, Word, finite, float, word};

/// A long run moves its pivot to its mean this often, in case its first value was an outlier.
const RECENTRE_EVERY: u64 = 256;

#[derive(Clone, Copy)]
pub(super) struct Moments {
    count: i64,
    pivot: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    #[inline(always)]
    fn about(self, pivot: f64) -> Self {
        let shift = self.pivot - pivot;
        let sum = self.sum + self.count as f64 * shift;
        Self { pivot, sum, squares: self.squares + shift * (self.sum + sum), ..self }
    }

    fn mean(&self) -> f64 {
        self.pivot + self.sum / self.count as f64
    }

    /// The count times the sum of squared distances from the mean.
    #[inline(always)]
    fn spread(&self) -> f64 {
        let spread = self.count as f64 * self.squares - self.sum * self.sum;
        if spread < 0.0 { 0.0 } else { spread }
    }

    /// Of two runs with one pivot.
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        let (sum, squares) = (self.sum + other.sum, self.squares + other.squares);
        Self { count: self.count + other.count, pivot: self.pivot, sum, squares }
    }

    #[inline(always)]
    fn is_due_to_recentre(&self) -> bool {
        self.count as u64 % RECENTRE_EVERY == RECENTRE_EVERY - 1
    }

    /// Returns the distance of `x` from the pivot.
    #[inline(always)]
    fn include(&mut self, x: f64) -> f64 {
        if self.count == 0 {
            self.pivot = x;
        }
        let sum = x - self.pivot;
        *self = self.plus(Self { count: 1, pivot: 0.0, sum, squares: sum * sum });
        sum
    }
}

impl Fold for Moments {
    const EMPTY: Self = Self { count: 0, pivot: 0.0, sum: 0.0, squares: 0.0 };

    #[inline(always)]
    fn of(x: Word, _: Word) -> Self {
        let x = float(x);
        if x.is_nan() { Self::EMPTY } else { Self { count: 1, pivot: x, ..Self::EMPTY } }
    }

    #[inline(always)]
    fn then(self, later: Self) -> Self {
        match (self.count, later.count) {
            (0, _) => later,
            (_, 0) => self,
            _ => later.plus(self.about(later.pivot)),
        }
    }

    #[inline(always)]
    fn add(&mut self, x: Word, _: Word) {
        if self.is_due_to_recentre() {
            *self = self.about(self.mean());
        }
        if !float(x).is_nan() {
            self.include(float(x));
        }
    }

    #[inline(always)]
    fn result(&self, aggregate: &Aggregate) -> Word {
        let count = self.count as f64;
        let units = aggregate.units;
        let variance = self.spread() / (count * units * ((count - aggregate.parameter) * units));
        finite(match aggregate.statistic {
            Statistic::Std => variance.sqrt(),
            Statistic::Var => variance,
            _ => (variance / count).sqrt(),
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct HigherMoments {
    low: Moments,
    cubes: f64,
    fourths: f64,
}

impl HigherMoments {
    #[inline(always)]
    fn about(self, pivot: f64) -> Self {
        let Moments { count, sum, squares, .. } = self.low;
        let (d, n) = (self.low.pivot - pivot, count as f64);
        let cubes = self.cubes + d * (3.0 * squares + d * (3.0 * sum + d * n));
        let inner = 6.0 * squares + d * (4.0 * sum + d * n);
        let fourths = self.fourths + d * (4.0 * self.cubes + d * inner);
        Self { low: self.low.about(pivot), cubes, fourths }
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        let (cubes, fourths) = (self.cubes + other.cubes, self.fourths + other.fourths);
        Self { low: self.low.plus(other.low), cubes, fourths }
    }
}

impl Fold for HigherMoments {
    const EMPTY: Self = Self { low: Moments::EMPTY, cubes: 0.0, fourths: 0.0 };

    #[inline(always)]
    fn of(x: Word, y: Word) -> Self {
        Self { low: Moments::of(x, y), ..Self::EMPTY }
    }

    #[inline(always)]
    fn then(self, later: Self) -> Self {
        match (self.low.count, later.low.count) {
            (0, _) => later,
            (_, 0) => self,
            (early, late) if early < late => later.plus(self.about(later.low.pivot)),
            _ => {
                let own =
                    if self.low.is_due_to_recentre() { self.about(self.low.mean()) } else { self };
                own.plus(later.about(own.low.pivot))
            }
        }
    }

    fn result(&self, aggregate: &Aggregate) -> Word {
        let n = self.low.count as f64;
        // About a pivot of zero, the mean is not rounded to the precision of the values.
        let near = Self { low: Moments { pivot: 0.0, ..self.low }, ..*self };
        let central = near.about(near.low.mean());
        let (squares, biased) = (central.low.squares, aggregate.parameter == 0.0);
        let skew = || central.cubes / squares * (n / squares).sqrt();
        let kurtosis = || n * central.fourths / (squares * squares);
        finite(match aggregate.statistic {
            Statistic::Skew if biased => skew(),
            Statistic::Skew => skew() * (n * (n - 1.0)).sqrt() / (n - 2.0),
            _ if biased => kurtosis(),
            _ => {
                (n - 1.0) / ((n - 2.0) * (n - 3.0)) * ((n + 1.0) * kurtosis() - 3.0 * (n - 1.0))
                    + 3.0
            }
        })
    }
}

/// Of the rows where neither input is null. `x` is the dependent series of a regression.
#[derive(Clone, Copy)]
pub(super) struct CoMoments {
    x: Moments,
    y: Moments,
    products: f64,
}

impl CoMoments {
    #[inline(always)]
    fn about(self, x_pivot: f64, y_pivot: f64) -> Self {
        let (x, y) = (self.x.about(x_pivot), self.y.about(y_pivot));
        let moved = (self.x.pivot - x_pivot) * y.sum + (self.y.pivot - y_pivot) * self.x.sum;
        Self { x, y, products: self.products + moved }
    }
}

impl Fold for CoMoments {
    const EMPTY: Self = Self { x: Moments::EMPTY, y: Moments::EMPTY, products: 0.0 };

    #[inline(always)]
    fn of(x: Word, y: Word) -> Self {
        if float(x).is_nan() | float(y).is_nan() {
            return Self::EMPTY;
        }
        Self { x: Moments::of(x, 0), y: Moments::of(y, 0), products: 0.0 }
    }

    #[inline(always)]
    fn then(self, later: Self) -> Self {
        match (self.x.count, later.x.count) {
            (0, _) => later,
            (_, 0) => self,
            _ => {
                let Self { x, y, products } = self.about(later.x.pivot, later.y.pivot);
                Self { x: x.plus(later.x), y: y.plus(later.y), products: products + later.products }
            }
        }
    }

    #[inline(always)]
    fn add(&mut self, x: Word, y: Word) {
        if float(x).is_nan() | float(y).is_nan() {
            return;
        }
        if self.x.is_due_to_recentre() {
            *self = self.about(self.x.mean(), self.y.mean());
        }
        self.products += self.x.include(float(x)) * self.y.include(float(y));
    }

    #[inline(always)]
    fn result(&self, aggregate: &Aggregate) -> Word {
        let count = self.x.count as f64;
        let joint = count * self.products - self.x.sum * self.y.sum;
        match aggregate.statistic {
            Statistic::Covar => finite(joint / (count * (count - aggregate.parameter))),
            Statistic::Beta => finite(joint / self.y.spread()),
            Statistic::Intercept => finite(self.x.mean() - joint / self.y.spread() * self.y.mean()),
            _ => match joint / (self.x.spread() * self.y.spread()).sqrt() {
                correlation if correlation.is_finite() => word(correlation.clamp(-1.0, 1.0)),
                _ => NAN,
            },
        }
    }
}
