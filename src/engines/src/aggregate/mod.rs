//! Aggregates, each written once and used by every kind of window.
//!
//! Most are a [`Fold`]: a summary of a run of rows that can be joined to the next run's. That alone
//! gives cumulative, tumbling and sliding forms at a constant cost per row, and since nothing is
//! ever subtracted, a float result depends only on the rows now in the window.

mod folds;
mod grouped;
mod listed;
mod moments;
mod ordered;
mod simple;
mod sliding;
mod sorted;

pub(crate) use grouped::{Keeping, Metric, Metrics};
pub(crate) use sorted::{Item, Sorted};

use crate::code::Scattered;
use crate::word::{Word, by_class, word};
use folds::*;
use listed::Listed;
use moments::{CoMoments, HigherMoments, Moments};
use ordered::Ordered;
use simple::{Best, End, FloatSum, Inline, Words};
use sliding::{Exact, Stacks};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Statistic {
    Count,
    Sum,
    Avg,
    Prod,
    Min,
    Max,
    First,
    Last,
    FirstNot,
    LastNot,
    IFirstNot,
    ILastNot,
    /// Of the greatest sortable value; negate it for the least.
    IMax,
    IMaxLast,
    AtIMax,
    Var,
    Std,
    Sem,
    Skew,
    Kurtosis,
    Covar,
    Corr,
    Beta,
    Intercept,
    Streak,
    LongestStreak,
    Drawdown,
    DrawdownRatio,
    /// The mean with weights 1, 2, 3, ... from the oldest row.
    Ramp,
    Quantile,
    Kth,
    Distinct,
    Mode,
    /// How many values are below the newest.
    Below,
    MeanDeviation,
    MedianDeviation,
    List,
}

/// A statistic of the inputs `x` and `y`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Aggregate {
    pub statistic: Statistic,
    /// Whether `x` is a float; for order statistics, whether it was one before it was made sortable.
    pub float: bool,
    /// The degrees of freedom lost, a quantile, a position or a capacity.
    pub parameter: f64,
    /// For a mean or a variance, how many of `x` make 1.
    pub units: f64,
    /// The null of the result's type.
    pub null: Word,
}

/// The aggregate of rows that are only ever added.
pub(crate) trait Summary: Default + Send + 'static {
    const INLINE: Option<Inline> = None;

    fn add(&mut self, x: Word, y: Word);
    fn result(&mut self, aggregate: &Aggregate) -> Word;
    fn clear(&mut self);
}

/// The aggregate of a queue: of single rows, or of panes, which are summaries of several.
pub(crate) trait Sliding: Scattered + Default + Send + 'static {
    /// A summary that is read after every row.
    type Running: Summary;
    /// A summary that is read seldom.
    type Pane: Summary;
    type Slots: Slots;

    fn push(&mut self, x: Word, y: Word);
    /// Drops this many of the oldest rows.
    fn pop(&mut self, rows: usize);
    fn reserve(&mut self, _rows: usize) {}

    /// Drops the oldest row, which there is, and pushes another.
    #[inline(always)]
    fn slide(&mut self, x: Word, y: Word) {
        self.pop(1);
        self.push(x, y);
    }

    fn push_pane(&mut self, pane: &Self::Pane);
    fn pop_panes(&mut self, panes: usize);
    fn result(&mut self, aggregate: &Aggregate) -> Word;
    /// The result if `pane` were pushed.
    fn result_with(&mut self, pane: &Self::Pane, aggregate: &Aggregate) -> Word;
}

/// The aggregate of a list of rows, any of which may be replaced.
pub(crate) trait Slots: Default + Send + 'static {
    /// The position may be the next new one.
    fn replace(&mut self, position: usize, row: [Word; 2]);
    /// Drops the last row, which leaves `len`.
    fn truncate(&mut self, len: usize);
    fn result(&mut self, aggregate: &Aggregate) -> Word;
}

pub(crate) trait Fold: Copy + Send + 'static {
    const EMPTY: Self;
    const INLINE: Option<Inline> = None;

    fn of(x: Word, y: Word) -> Self;
    fn then(self, later: Self) -> Self;
    fn result(&self, aggregate: &Aggregate) -> Word;

    #[inline(always)]
    fn add(&mut self, x: Word, y: Word) {
        *self = self.then(Self::of(x, y));
    }
}

/// Code that is compiled once for each way of keeping an aggregate.
pub(crate) trait Visitor {
    type Output;

    fn visit<S: Sliding>(self, aggregate: Aggregate) -> Self::Output;
}

impl Aggregate {
    pub fn new(statistic: Statistic, float: bool, null: Word) -> Self {
        Self { statistic, float, parameter: 0.0, units: 1.0, null }
    }

    pub fn dispatch<V: Visitor>(self, visitor: V) -> V::Output {
        use Statistic::*;
        match self.statistic {
            Count | Sum | Avg if self.float => visitor.visit::<Stacks<Words<FloatSum, 2>>>(self),
            Count | Sum | Avg => visitor.visit::<Exact>(self),
            Prod => visitor.visit::<Stacks<Product>>(self),
            Min if self.float => visitor.visit::<Stacks<Words<Best<true, false>, 1>>>(self),
            Max if self.float => visitor.visit::<Stacks<Words<Best<true, true>, 1>>>(self),
            Min => visitor.visit::<Stacks<Words<Best<false, false>, 1>>>(self),
            Max => visitor.visit::<Stacks<Words<Best<false, true>, 1>>>(self),
            First => visitor.visit::<Stacks<Words<End<false>, 2>>>(self),
            Last => visitor.visit::<Stacks<Words<End<true>, 2>>>(self),
            FirstNot | LastNot | IFirstNot | ILastNot => {
                by_class!(self.float, C => visitor.visit::<Stacks<Present<C>>>(self))
            }
            IMax | IMaxLast | AtIMax => visitor.visit::<Stacks<Peak>>(self),
            Var | Std | Sem => visitor.visit::<Stacks<Moments>>(self),
            Skew | Kurtosis => visitor.visit::<Stacks<HigherMoments>>(self),
            Covar | Corr | Beta | Intercept => visitor.visit::<Stacks<CoMoments>>(self),
            Streak | LongestStreak => visitor.visit::<Stacks<Streaks>>(self),
            Drawdown | DrawdownRatio => visitor.visit::<Stacks<Falls>>(self),
            Ramp => visitor.visit::<Stacks<Ramped>>(self),
            Quantile | Kth | Distinct | Mode | Below | MedianDeviation => {
                visitor.visit::<Ordered<false>>(self)
            }
            MeanDeviation => visitor.visit::<Ordered<true>>(self),
            List => visitor.visit::<Listed>(self),
        }
    }

    /// The words that tell one aggregate from another.
    pub fn identity(&self) -> [Word; 5] {
        [
            self.statistic as Word,
            self.float.into(),
            word(self.parameter),
            word(self.units),
            self.null,
        ]
    }
}
