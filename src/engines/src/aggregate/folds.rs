//! Products, positions, streaks and falls.

use super::{Aggregate, Fold, Statistic};
use crate::word::{Class, NAN, NULL, Word, finite, float, word};
use std::marker::PhantomData;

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
    plain: [f64; 2],
    weighted: [f64; 2],
    rows: f64,
}

impl Fold for Ramped {
    const EMPTY: Self = Self { plain: [0.0; 2], weighted: [0.0; 2], rows: 0.0 };

    fn of(x: Word, _: Word) -> Self {
        let plain = if f64::is_null(x) { [0.0; 2] } else { [float(x), 1.0] };
        Self { plain, weighted: plain, rows: 1.0 }
    }

    fn then(self, later: Self) -> Self {
        Self {
            plain: [0, 1].map(|i| self.plain[i] + later.plain[i]),
            weighted: [0, 1]
                .map(|i| self.weighted[i] + later.weighted[i] + self.rows * later.plain[i]),
            rows: self.rows + later.rows,
        }
    }

    fn result(&self, _: &Aggregate) -> Word {
        word(self.weighted[0] / self.weighted[1])
    }
}
