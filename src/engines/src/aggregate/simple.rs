//! Sums, extremes and ends. A call would cost more than they do, so each is written over
//! [`Value`]s, and serves both as Rust code and as instructions in a routine.

use super::{Aggregate, Fold, Statistic};
use crate::code::{Backend, Cells, Graph, Ir, Now, Value, Width};
use crate::word::{NAN, NULL, Word};
use std::array::from_fn;
use std::marker::PhantomData;

/// A [`Fold`] of one input into `N` words.
pub(super) trait Simple<const N: usize>: Copy + Send + 'static {
    const EMPTY: [Word; N];
    /// Which words are floats. The input is like the first.
    const FLOATS: [bool; N] = [false; N];

    fn of<B: Backend>(x: Value<B>) -> [Value<B>; N];
    /// No word of the result may depend on an earlier word of `early`.
    fn then<B: Backend>(early: [Value<B>; N], late: [Value<B>; N]) -> [Value<B>; N];
    fn result<B: Backend>(words: [Value<B>; N], aggregate: &Aggregate) -> Value<B>;
}

/// How a routine works on a simple fold's words.
pub(crate) struct Inline {
    pub empty: &'static [Word],
    pub add: fn(&Graph, Cells, Ir),
    pub result: for<'g> fn(&'g Graph, Cells, &Aggregate) -> Ir<'g>,
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Words<K, const N: usize>([Word; N], PhantomData<K>);

impl<K: Simple<N>, const N: usize> Words<K, N> {
    #[inline(always)]
    fn new(values: [Value<Now>; N]) -> Self {
        Self(from_fn(|index| values[index].id), PhantomData)
    }

    #[inline(always)]
    fn values(self) -> [Value<Now>; N] {
        from_fn(|index| Now.value(self.0[index], K::FLOATS[index]))
    }

    fn read(graph: &Graph, cells: Cells) -> [Ir<'_>; N] {
        from_fn(|index| graph.read(cells.at(index), K::FLOATS[index]))
    }
}

impl<K: Simple<N>, const N: usize> Fold for Words<K, N> {
    const EMPTY: Self = Self(K::EMPTY, PhantomData);
    const INLINE: Option<Inline> = Some(Inline {
        empty: &K::EMPTY,
        add: |graph, cells, x| {
            let row = K::of(graph.value(x.id, K::FLOATS[0]));
            // Each word is loaded just before it is stored, which makes the two one instruction.
            let old =
                from_fn(|index| graph.load(cells.at(index), Width::of_word(K::FLOATS[index])));
            let words = K::then(old, row);
            (0..N).for_each(|index| graph.write(cells.at(index), words[index]));
        },
        result: |graph, cells, aggregate| K::result(Self::read(graph, cells), aggregate),
    });

    #[inline(always)]
    fn of(x: Word, _: Word) -> Self {
        Self::new(K::of(Now.value(x, K::FLOATS[0])))
    }

    #[inline(always)]
    fn then(self, later: Self) -> Self {
        Self::new(K::then(self.values(), later.values()))
    }

    #[inline(always)]
    fn result(&self, aggregate: &Aggregate) -> Word {
        K::result(self.values(), aggregate).id
    }
}

/// An exact sum, which is null while it is out of range and right again once it is back. It keeps
/// the sum's low 64 bits, the sum of the values' high halves, and their count.
#[derive(Clone, Copy)]
pub(super) struct IntSum;

impl Simple<3> for IntSum {
    const EMPTY: [Word; 3] = [0; 3];

    #[inline(always)]
    fn of<B: Backend>(x: Value<B>) -> [Value<B>; 3] {
        let value = x.is_null().select(0, x);
        [value, value >> 32, x.is_not_null()]
    }

    #[inline(always)]
    fn then<B: Backend>(early: [Value<B>; 3], late: [Value<B>; 3]) -> [Value<B>; 3] {
        [early[0] + late[0], early[1] + late[1], early[2] + late[2]]
    }

    #[inline(always)]
    fn result<B: Backend>([low, highs, count]: [Value<B>; 3], aggregate: &Aggregate) -> Value<B> {
        // The low halves carry less than 2^32 into the high ones, so more than that has wrapped.
        let unwraps = ((low >> 32) - highs) >> 32;
        match aggregate.statistic {
            Statistic::Sum => unwraps.select(NULL, count.select(low, NULL)),
            Statistic::Count => count,
            _ => {
                let sum = low.to_float() - unwraps.to_float() * (1_u128 << 64) as f64;
                sum / (count.to_float() * aggregate.units)
            }
        }
    }
}

impl Words<IntSum, 3> {
    #[inline(always)]
    pub fn without(self, part: Self) -> Self {
        Self(from_fn(|index| self.0[index].wrapping_sub(part.0[index])), PhantomData)
    }
}

/// A sum and a count.
#[derive(Clone, Copy)]
pub(super) struct FloatSum;

impl Simple<2> for FloatSum {
    const EMPTY: [Word; 2] = [0; 2];
    const FLOATS: [bool; 2] = [true, false];

    #[inline(always)]
    fn of<B: Backend>(x: Value<B>) -> [Value<B>; 2] {
        [x.is_null().select(0.0, x), x.is_not_null()]
    }

    #[inline(always)]
    fn then<B: Backend>(early: [Value<B>; 2], late: [Value<B>; 2]) -> [Value<B>; 2] {
        [early[0] + late[0], early[1] + late[1]]
    }

    #[inline(always)]
    fn result<B: Backend>([sum, count]: [Value<B>; 2], aggregate: &Aggregate) -> Value<B> {
        match aggregate.statistic {
            Statistic::Sum => sum.null_if(count.equals(0)),
            Statistic::Count => count,
            _ => sum / count.to_float(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Best<const FLOAT: bool, const MAX: bool>;

impl<const FLOAT: bool, const MAX: bool> Simple<1> for Best<FLOAT, MAX> {
    const EMPTY: [Word; 1] = [if FLOAT { NAN } else { NULL }];
    const FLOATS: [bool; 1] = [FLOAT];

    #[inline(always)]
    fn of<B: Backend>(x: Value<B>) -> [Value<B>; 1] {
        [x]
    }

    #[inline(always)]
    fn then<B: Backend>([early]: [Value<B>; 1], [late]: [Value<B>; 1]) -> [Value<B>; 1] {
        [if MAX { early.greatest(late) } else { early.least(late) }]
    }

    #[inline(always)]
    fn result<B: Backend>([best]: [Value<B>; 1], _: &Aggregate) -> Value<B> {
        best
    }
}

/// The first or the last row, null or not, and whether there is one.
#[derive(Clone, Copy)]
pub(super) struct End<const LAST: bool>;

impl<const LAST: bool> Simple<2> for End<LAST> {
    const EMPTY: [Word; 2] = [0; 2];

    #[inline(always)]
    fn of<B: Backend>(x: Value<B>) -> [Value<B>; 2] {
        [x, x.backend.int(1)]
    }

    #[inline(always)]
    fn then<B: Backend>(early: [Value<B>; 2], late: [Value<B>; 2]) -> [Value<B>; 2] {
        let ([preferred, exists], [other, _]) = if LAST { (late, early) } else { (early, late) };
        [exists.select(preferred, other), late[1].select(1, early[1])]
    }

    #[inline(always)]
    fn result<B: Backend>([value, exists]: [Value<B>; 2], aggregate: &Aggregate) -> Value<B> {
        exists.select(value, aggregate.null)
    }
}
