//! Sums, extremes, ends and streaks.

use super::{Aggregate, Fold, Statistic};
use crate::word::{Class, NAN, NULL, Word, finite, float, word};
use std::marker::PhantomData;

/// An exact sum, which is null while it is out of range and right again once it is back.
#[derive(Clone, Copy)]
pub(super) struct IntSum {
    low: i64,
    wraps: i32,
    count: u32,
}

impl IntSum {
    #[inline(always)]
    pub fn negated(self) -> Self {
        let wraps = i32::from(self.low == i64::MIN) - self.wraps;
        Self { low: self.low.wrapping_neg(), wraps, count: self.count.wrapping_neg() }
    }
}

impl Fold for IntSum {
    const EMPTY: Self = Self { low: 0, wraps: 0, count: 0 };

    #[inline(always)]
    fn of(x: Word, _: Word) -> Self {
        if x == NULL { Self::EMPTY } else { Self { low: x, wraps: 0, count: 1 } }
    }

    #[inline(always)]
    fn then(self, later: Self) -> Self {
        let (low, wrapped) = self.low.overflowing_add(later.low);
        let mut wraps = self.wraps + later.wraps;
        if wrapped {
            std::hint::cold_path();
            wraps += later.low.signum() as i32;
        }
        Self { low, wraps, count: self.count.wrapping_add(later.count) }
    }

    #[inline(always)]
    fn result(&self, aggregate: &Aggregate) -> Word {
        match aggregate.statistic {
            Statistic::Sum if self.count == 0 || self.wraps != 0 => NULL,
            Statistic::Sum => self.low,
            Statistic::Count => self.count.into(),
            _ => {
                let sum = self.low as f64 + f64::from(self.wraps) * (1_u128 << 64) as f64;
                word(sum / (f64::from(self.count) * aggregate.parameter))
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct FloatSum {
    sum: f64,
    count: f64,
}

impl Fold for FloatSum {
    const EMPTY: Self = Self { sum: 0.0, count: 0.0 };

    #[inline(always)]
    fn of(x: Word, _: Word) -> Self {
        if f64::is_null(x) { Self::EMPTY } else { Self { sum: float(x), count: 1.0 } }
    }

    #[inline(always)]
    fn then(self, later: Self) -> Self {
        Self { sum: self.sum + later.sum, count: self.count + later.count }
    }

    #[inline(always)]
    fn result(&self, aggregate: &Aggregate) -> Word {
        match aggregate.statistic {
            Statistic::Sum if self.count == 0.0 => NAN,
            Statistic::Sum => word(self.sum),
            Statistic::Avg => word(self.sum / self.count),
            _ => self.count as Word,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Product(Option<f64>);

impl Fold for Product {
    const EMPTY: Self = Self(None);

    fn of(x: Word, _: Word) -> Self {
        Self(Some(float(x)).filter(|x| !x.is_nan()))
    }

    fn then(self, later: Self) -> Self {
        Self(self.0.zip(later.0).map(|(a, b)| a * b).or(self.0).or(later.0))
    }

    fn result(&self, _: &Aggregate) -> Word {
        self.0.map_or(NAN, finite)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Best<C, const MAX: bool>(Word, PhantomData<C>);

impl<C: Class, const MAX: bool> Fold for Best<C, MAX> {
    const EMPTY: Self = Self(C::NULL, PhantomData);

    #[inline(always)]
    fn of(x: Word, _: Word) -> Self {
        Self(x, PhantomData)
    }

    #[inline(always)]
    fn then(self, later: Self) -> Self {
        let (old, new) = (C::read(self.0), C::read(later.0));
        let wins = if MAX { new > old } else { (new < old) & !C::is_null(later.0) };
        Self(std::hint::select_unpredictable(wins | C::is_null(self.0), later.0, self.0), self.1)
    }

    #[inline(always)]
    fn result(&self, _: &Aggregate) -> Word {
        self.0
    }
}

/// The first and last rows, null or not.
#[derive(Clone, Copy)]
pub(super) struct Ends(Option<(Word, Word)>);

impl Fold for Ends {
    const EMPTY: Self = Self(None);

    #[inline(always)]
    fn of(x: Word, _: Word) -> Self {
        Self(Some((x, x)))
    }

    #[inline(always)]
    fn then(self, later: Self) -> Self {
        Self(self.0.zip(later.0).map(|(a, b)| (a.0, b.1)).or(self.0).or(later.0))
    }

    #[inline(always)]
    fn result(&self, aggregate: &Aggregate) -> Word {
        let pick =
            |(first, last)| if aggregate.statistic == Statistic::First { first } else { last };
        self.0.map_or(aggregate.null, pick)
    }
}

/// The first and last values that are not null, and their positions.
#[derive(Clone, Copy)]
pub(super) struct Present<C> {
    first: (Word, i64),
    last: (Word, i64),
    rows: i64,
    class: PhantomData<C>,
}

impl<C: Class> Fold for Present<C> {
    const EMPTY: Self =
        Self { first: (C::NULL, 0), last: (C::NULL, 0), rows: 0, class: PhantomData };

    fn of(x: Word, _: Word) -> Self {
        Self { first: (x, 0), last: (x, 0), rows: 1, class: PhantomData }
    }

    fn then(self, later: Self) -> Self {
        let moved = |(value, position)| (value, self.rows + position);
        let first = if C::is_null(self.first.0) { moved(later.first) } else { self.first };
        let last = if C::is_null(later.last.0) { self.last } else { moved(later.last) };
        Self { first, last, rows: self.rows + later.rows, class: PhantomData }
    }

    fn result(&self, aggregate: &Aggregate) -> Word {
        match aggregate.statistic {
            _ if C::is_null(self.first.0) => aggregate.null,
            Statistic::FirstNot => self.first.0,
            Statistic::LastNot => self.last.0,
            Statistic::IFirstNot => self.first.1,
            _ => self.last.1,
        }
    }
}

/// Where the greatest `x` first and last stands, and the `y` beside the first.
#[derive(Clone, Copy)]
pub(super) struct Peak {
    height: Word,
    beside: Word,
    first: u32,
    last: u32,
    rows: u32,
}

impl Fold for Peak {
    const EMPTY: Self = Self { height: NULL, beside: 0, first: 0, last: 0, rows: 0 };

    fn of(x: Word, y: Word) -> Self {
        Self { height: x, beside: y, rows: 1, ..Self::EMPTY }
    }

    fn then(self, later: Self) -> Self {
        let moved = Self { first: self.rows + later.first, ..later };
        let winner = if later.height > self.height { moved } else { self };
        let last = if later.height >= self.height { self.rows + later.last } else { self.last };
        Self { last, rows: self.rows + later.rows, ..winner }
    }

    fn result(&self, aggregate: &Aggregate) -> Word {
        match aggregate.statistic {
            _ if self.height == NULL => aggregate.null,
            Statistic::IMax => self.first.into(),
            Statistic::IMaxLast => self.last.into(),
            _ => self.beside,
        }
    }
}

/// Sums over unbroken runs of positive values. A null neither breaks a run nor adds to it.
#[derive(Clone, Copy)]
pub(super) struct Streaks {
    opening: f64,
    closing: f64,
    best: f64,
    broken: bool,
    seen: bool,
}

impl Fold for Streaks {
    const EMPTY: Self = Self { opening: 0.0, closing: 0.0, best: 0.0, broken: false, seen: false };

    fn of(x: Word, _: Word) -> Self {
        let (x, gain) = (float(x), float(x).max(0.0));
        Self { opening: gain, closing: gain, best: gain, broken: x <= 0.0, seen: !x.is_nan() }
    }

    fn then(self, later: Self) -> Self {
        let bridge = self.closing + later.opening;
        Self {
            opening: if self.broken { self.opening } else { bridge },
            closing: if later.broken { later.closing } else { bridge },
            best: bridge.max(self.best).max(later.best),
            broken: self.broken | later.broken,
            seen: self.seen | later.seen,
        }
    }

    fn result(&self, aggregate: &Aggregate) -> Word {
        match aggregate.statistic {
            _ if !self.seen => NAN,
            Statistic::Streak => word(self.closing),
            _ => word(self.best),
        }
    }
}

/// The deepest fall from an earlier peak. `f64::max` passes over the nulls.
#[derive(Clone, Copy)]
pub(super) struct Falls {
    high: f64,
    low: f64,
    depth: f64,
    ratio: f64,
}

impl Fold for Falls {
    const EMPTY: Self = Self { high: f64::NAN, low: f64::NAN, depth: 0.0, ratio: 0.0 };

    fn of(x: Word, _: Word) -> Self {
        Self { high: float(x), low: float(x), ..Self::EMPTY }
    }

    fn then(self, later: Self) -> Self {
        let fall = self.high - later.low;
        Self {
            high: self.high.max(later.high),
            low: self.low.min(later.low),
            depth: self.depth.max(later.depth).max(fall),
            ratio: self.ratio.max(later.ratio).max(fall / self.high),
        }
    }

    fn result(&self, aggregate: &Aggregate) -> Word {
        match aggregate.statistic {
            _ if self.high.is_nan() => NAN,
            Statistic::Drawdown => word(self.depth),
            _ => finite(self.ratio),
        }
    }
}

/// A sum weighted by position, beside the weights of the rows that are not null.
#[derive(Clone, Copy)]
pub(super) struct Ramped {
    plain: FloatSum,
    weighted: FloatSum,
    rows: f64,
}

impl Fold for Ramped {
    const EMPTY: Self = Self { plain: FloatSum::EMPTY, weighted: FloatSum::EMPTY, rows: 0.0 };

    fn of(x: Word, y: Word) -> Self {
        Self { plain: FloatSum::of(x, y), weighted: FloatSum::of(x, y), rows: 1.0 }
    }

    fn then(self, later: Self) -> Self {
        let lift =
            FloatSum { sum: self.rows * later.plain.sum, count: self.rows * later.plain.count };
        let weighted = self.weighted.then(later.weighted).then(lift);
        Self { plain: self.plain.then(later.plain), weighted, rows: self.rows + later.rows }
    }

    fn result(&self, _: &Aggregate) -> Word {
        word(self.weighted.sum / self.weighted.count)
    }
}
