//! Folds over a queue.

use super::simple::{Inline, IntSum, Words};
use super::{Aggregate, Fold, Sliding, Slots, Summary};
use crate::code::Scattered;
use crate::ring::Ring;
use crate::word::Word;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Total<F>(F);

impl<F: Fold> Default for Total<F> {
    fn default() -> Self {
        Self(F::EMPTY)
    }
}

impl<F: Fold> Summary for Total<F> {
    const INLINE: Option<Inline> = F::INLINE;

    #[inline(always)]
    fn add(&mut self, x: Word, y: Word) {
        self.0.add(x, y);
    }

    #[inline(always)]
    fn result(&mut self, aggregate: &Aggregate) -> Word {
        self.0.result(aggregate)
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.0 = F::EMPTY;
    }
}

/// Node `i` joins nodes `2i` and `2i + 1`; the second half holds the rows.
pub(super) struct Tree<F>(Vec<F>);

impl<F: Fold> Default for Tree<F> {
    fn default() -> Self {
        Self(vec![F::EMPTY; 2])
    }
}

impl<F: Fold> Tree<F> {
    #[cold]
    fn double(&mut self) {
        let leaves = self.0.len();
        self.0.extend_from_within(leaves / 2..);
        self.0.resize(2 * leaves, F::EMPTY);
        (1..leaves)
            .rev()
            .for_each(|node| self.0[node] = self.0[2 * node].then(self.0[2 * node + 1]));
    }

    fn set(&mut self, position: usize, leaf: F) {
        while position >= self.0.len() / 2 {
            self.double();
        }
        let mut node = self.0.len() / 2 + position;
        self.0[node] = leaf;
        while node > 1 {
            node /= 2;
            self.0[node] = self.0[2 * node].then(self.0[2 * node + 1]);
        }
    }
}

impl<F: Fold> Slots for Tree<F> {
    fn replace(&mut self, position: usize, [x, y]: [Word; 2]) {
        self.set(position, F::of(x, y));
    }

    fn truncate(&mut self, len: usize) {
        self.set(len, F::EMPTY);
    }

    fn result(&mut self, aggregate: &Aggregate) -> Word {
        self.0[1].result(aggregate)
    }
}

/// The two-stacks queue. Each of the first `settled` items summarises itself and the settled ones
/// after it; the rest stand alone, and `recent` summarises them. When no settled item is left, one
/// pass settles them all, so an item is joined twice in its life however long the queue is.
pub(super) struct Stacks<F> {
    items: Ring<F>,
    settled: usize,
    recent: Total<F>,
}

impl<F: Fold> Default for Stacks<F> {
    fn default() -> Self {
        Self { items: Ring::default(), settled: 0, recent: Total::default() }
    }
}

impl<F: Fold> Stacks<F> {
    #[inline(never)]
    fn settle(&mut self) {
        self.items.newest_first().fold(F::EMPTY, |later, item| {
            *item = item.then(later);
            *item
        });
        self.settled = self.items.len();
        self.recent.clear();
    }

    #[inline(always)]
    fn whole(&self) -> F {
        match self.items.first() {
            Some(oldest) if self.settled > 0 => oldest.then(self.recent.0),
            _ => self.recent.0,
        }
    }
}

impl<F: Fold> Scattered for Stacks<F> {
    fn prefetch(&self) {
        self.items.prefetch();
    }
}

impl<F: Fold> Sliding for Stacks<F> {
    type Running = Total<F>;
    type Pane = Total<F>;
    type Slots = Tree<F>;

    #[inline(always)]
    fn push(&mut self, x: Word, y: Word) {
        self.items.push(F::of(x, y));
        self.recent.add(x, y);
    }

    #[inline(always)]
    fn pop(&mut self, rows: usize) {
        self.items.skip(rows);
        match self.settled.checked_sub(rows) {
            Some(left) => self.settled = left,
            None => self.settle(),
        }
    }

    fn reserve(&mut self, rows: usize) {
        self.items.reserve(rows);
    }

    #[inline(always)]
    fn slide(&mut self, x: Word, y: Word) {
        if self.settled == 0 {
            self.settle();
        }
        self.settled -= 1;
        self.items.cycle(F::of(x, y));
        self.recent.add(x, y);
    }

    #[inline(always)]
    fn push_pane(&mut self, pane: &Total<F>) {
        self.items.push(pane.0);
        self.recent.0 = self.recent.0.then(pane.0);
    }

    #[inline(always)]
    fn pop_panes(&mut self, panes: usize) {
        self.pop(panes);
    }

    #[inline(always)]
    fn result(&mut self, aggregate: &Aggregate) -> Word {
        self.whole().result(aggregate)
    }

    fn result_with(&mut self, pane: &Total<F>, aggregate: &Aggregate) -> Word {
        self.whole().then(pane.0).result(aggregate)
    }
}

type Sum = Words<IntSum, 3>;

/// Whole numbers can be taken back out of a sum without error.
#[derive(Default)]
pub(super) struct Exact {
    rows: Ring<Word>,
    total: Total<Sum>,
    /// Empty unless it is a queue of panes.
    panes: Ring<Sum>,
}

impl Scattered for Exact {
    fn prefetch(&self) {
        if self.panes.is_empty() { self.rows.prefetch() } else { self.panes.prefetch() }
    }
}

impl Sliding for Exact {
    type Running = Total<Sum>;
    type Pane = Total<Sum>;
    type Slots = (Total<Sum>, Vec<Word>);

    #[inline(always)]
    fn push(&mut self, x: Word, y: Word) {
        self.total.add(x, y);
        self.rows.push(x);
    }

    #[inline(always)]
    fn pop(&mut self, rows: usize) {
        let leaving = (0..rows).map_while(|_| self.rows.pop());
        self.total.0 = leaving.fold(self.total.0, |total, x| total.without(Sum::of(x, 0)));
    }

    fn reserve(&mut self, rows: usize) {
        self.rows.reserve(rows);
    }

    #[inline(always)]
    fn slide(&mut self, x: Word, y: Word) {
        let oldest = self.rows.cycle(x).unwrap_or(x);
        self.total.0 = self.total.0.then(Sum::of(x, y)).without(Sum::of(oldest, y));
    }

    #[inline(always)]
    fn push_pane(&mut self, pane: &Self::Pane) {
        self.total.0 = self.total.0.then(pane.0);
        self.panes.push(pane.0);
    }

    #[inline(always)]
    fn pop_panes(&mut self, panes: usize) {
        self.total.0 = (0..panes).map_while(|_| self.panes.pop()).fold(self.total.0, Sum::without);
    }

    #[inline(always)]
    fn result(&mut self, aggregate: &Aggregate) -> Word {
        self.total.result(aggregate)
    }

    fn result_with(&mut self, pane: &Self::Pane, aggregate: &Aggregate) -> Word {
        self.total.0.then(pane.0).result(aggregate)
    }
}

impl Slots for (Total<Sum>, Vec<Word>) {
    #[inline(always)]
    fn replace(&mut self, position: usize, [x, y]: [Word; 2]) {
        let (Total(total), values) = self;
        *total = total.then(Sum::of(x, y));
        match values.get_mut(position) {
            Some(value) => *total = total.without(Sum::of(std::mem::replace(value, x), y)),
            None => values.push(x),
        }
    }

    fn truncate(&mut self, len: usize) {
        let (Total(total), values) = self;
        values.drain(len..).for_each(|x| *total = total.without(Sum::of(x, 0)));
    }

    #[inline(always)]
    fn result(&mut self, aggregate: &Aggregate) -> Word {
        self.0.result(aggregate)
    }
}
