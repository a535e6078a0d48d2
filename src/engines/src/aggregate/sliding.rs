//! Folds over a queue.

use super::folds::IntSum;
use super::{Aggregate, Fold, Sliding, Slots, Summary};
use crate::prefetch::prefetch_ends;
use crate::word::Word;
use std::collections::VecDeque;

#[derive(Clone, Copy)]
pub(super) struct Total<F>(F);

impl<F: Fold> Default for Total<F> {
    fn default() -> Self {
        Self(F::EMPTY)
    }
}

impl<F: Fold> Summary for Total<F> {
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
}

impl<F: Fold> Slots for Tree<F> {
    fn replace(&mut self, position: usize, row: Option<[Word; 2]>) {
        while position >= self.0.len() / 2 {
            self.double();
        }
        let mut node = self.0.len() / 2 + position;
        self.0[node] = row.map_or(F::EMPTY, |[x, y]| F::of(x, y));
        while node > 1 {
            node /= 2;
            self.0[node] = self.0[2 * node].then(self.0[2 * node + 1]);
        }
    }

    fn result(&mut self, aggregate: &Aggregate) -> Word {
        self.0[1].result(aggregate)
    }
}

/// The two-stacks queue. Each of the first `settled` items summarises itself and the settled ones
/// after it; the rest stand alone, and `recent` summarises them. When no settled item is left, one
/// pass settles them all, so an item is joined twice in its life however long the queue is.
#[derive(Clone)]
pub(super) struct Stacks<F> {
    items: VecDeque<F>,
    settled: usize,
    recent: Total<F>,
}

impl<F: Fold> Default for Stacks<F> {
    fn default() -> Self {
        Self { items: VecDeque::new(), settled: 0, recent: Total::default() }
    }
}

impl<F: Fold> Stacks<F> {
    #[inline(never)]
    fn settle(&mut self) {
        self.items.iter_mut().rfold(F::EMPTY, |later, item| {
            *item = item.then(later);
            *item
        });
        self.settled = self.items.len();
        self.recent.clear();
    }

    #[inline(always)]
    fn whole(&self) -> F {
        match self.items.front() {
            Some(oldest) if self.settled > 0 => oldest.then(self.recent.0),
            _ => self.recent.0,
        }
    }
}

impl<F: Fold> Sliding for Stacks<F> {
    type Running = Total<F>;
    type Pane = Total<F>;
    type Slots = Tree<F>;

    #[inline(always)]
    fn push(&mut self, x: Word, y: Word) {
        self.items.push_back(F::of(x, y));
        self.recent.add(x, y);
    }

    #[inline(always)]
    fn pop(&mut self) {
        if self.settled == 0 {
            self.settle();
        }
        self.items.pop_front();
        self.settled -= 1;
    }

    fn push_pane(&mut self, pane: &Total<F>) {
        self.items.push_back(pane.0);
        self.recent.0 = self.recent.0.then(pane.0);
    }

    fn reserve(&mut self, rows: usize) {
        self.items.reserve_exact(rows);
    }

    #[inline(always)]
    fn prefetch(&self) {
        prefetch_ends(&self.items);
    }

    fn pop_pane(&mut self) {
        self.pop();
    }

    #[inline(always)]
    fn result(&mut self, aggregate: &Aggregate) -> Word {
        self.whole().result(aggregate)
    }

    fn result_with(&mut self, pane: &Total<F>, aggregate: &Aggregate) -> Word {
        self.whole().then(pane.0).result(aggregate)
    }
}

/// Whole numbers can be taken back out of a sum without error.
#[derive(Clone, Default)]
pub(super) struct Exact {
    items: VecDeque<IntSum>,
    total: Total<IntSum>,
}

impl Slots for Exact {
    fn replace(&mut self, position: usize, row: Option<[Word; 2]>) {
        if position >= self.items.len() {
            self.items.resize(position + 1, IntSum::EMPTY);
        }
        let new = row.map_or(IntSum::EMPTY, |[x, y]| IntSum::of(x, y));
        let old = std::mem::replace(&mut self.items[position], new);
        self.total.0 = self.total.0.then(old.negated()).then(new);
    }

    fn result(&mut self, aggregate: &Aggregate) -> Word {
        self.total.result(aggregate)
    }
}

impl Sliding for Exact {
    type Running = Total<IntSum>;
    type Pane = Total<IntSum>;
    type Slots = Self;

    #[inline(always)]
    fn push(&mut self, x: Word, y: Word) {
        self.push_pane(&Total(IntSum::of(x, y)));
    }

    #[inline(always)]
    fn pop(&mut self) {
        if let Some(oldest) = self.items.pop_front() {
            self.total.0 = self.total.0.then(oldest.negated());
        }
    }

    #[inline(always)]
    fn push_pane(&mut self, pane: &Self::Pane) {
        self.items.push_back(pane.0);
        self.total.0 = self.total.0.then(pane.0);
    }

    fn reserve(&mut self, rows: usize) {
        self.items.reserve_exact(rows);
    }

    #[inline(always)]
    fn prefetch(&self) {
        prefetch_ends(&self.items);
    }

    fn pop_pane(&mut self) {
        self.pop();
    }

    #[inline(always)]
    fn result(&mut self, aggregate: &Aggregate) -> Word {
        self.total.result(aggregate)
    }

    fn result_with(&mut self, pane: &Self::Pane, aggregate: &Aggregate) -> Word {
        self.total.0.then(pane.0).result(aggregate)
    }
}
