//! Order statistics, over sortable words.

use super::{Aggregate, Item, Sliding, Slots, Sorted, Statistic, Summary};
use crate::code::Scattered;
use crate::ring::Ring;
use crate::word::{NULL, Word, unsortable, word};

impl Item for Word {
    fn weight(self) -> f64 {
        unsortable(self)
    }
}

/// Values kept in order, for a statistic that is read after every row.
#[derive(Default)]
pub(super) struct Bag<const WEIGHED: bool> {
    values: Sorted<Word, WEIGHED>,
    distinct: i64,
    newest: Word,
}

impl<const WEIGHED: bool> Bag<WEIGHED> {
    #[inline]
    fn remove(&mut self, x: Word) {
        if x != NULL {
            self.distinct -= i64::from(self.values.remove(x));
        }
    }
}

impl<const WEIGHED: bool> Summary for Bag<WEIGHED> {
    #[inline]
    fn add(&mut self, x: Word, _: Word) {
        self.newest = x;
        if x != NULL {
            self.distinct += i64::from(self.values.insert(x));
        }
    }

    #[inline]
    fn result(&mut self, aggregate: &Aggregate) -> Word {
        let (values, newest, len) = (&self.values, self.newest, self.values.len());
        match aggregate.statistic {
            Statistic::Distinct => self.distinct,
            _ if len == 0 => aggregate.null,
            Statistic::Below if newest == NULL => NULL,
            Statistic::Below => values.count_below(|value| value < newest) as Word,
            Statistic::Mode => restored(mode(values.iter()), aggregate),
            Statistic::MeanDeviation => {
                let mean = values.weight() / len as f64;
                let is_low = |value| unsortable(value) < mean;
                let short = mean * values.count_below(is_low) as f64 - values.weight_below(is_low);
                word(2.0 * short.max(0.0) / len as f64)
            }
            _ => by_rank(len, |rank| values.get(rank), aggregate),
        }
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

impl<const WEIGHED: bool> Slots for (Bag<WEIGHED>, Vec<Word>) {
    fn replace(&mut self, position: usize, [x, _]: [Word; 2]) {
        let (bag, values) = self;
        values.resize(values.len().max(position + 1), NULL);
        bag.remove(std::mem::replace(&mut values[position], x));
        bag.add(x, 0);
    }

    fn truncate(&mut self, len: usize) {
        self.1.drain(len..).for_each(|x| self.0.remove(x));
    }

    fn result(&mut self, aggregate: &Aggregate) -> Word {
        self.0.result(aggregate)
    }
}

/// Values as they came, put in order only when they are read.
#[derive(Default)]
pub(super) struct Pile(Vec<Word>);

impl Summary for Pile {
    #[inline]
    fn add(&mut self, x: Word, _: Word) {
        if x != NULL {
            self.0.push(x);
        }
    }

    fn result(&mut self, aggregate: &Aggregate) -> Word {
        let (len, values) = (self.0.len(), &mut self.0);
        if !matches!(aggregate.statistic, Statistic::Quantile | Statistic::Kth) {
            values.sort_unstable();
        }
        match aggregate.statistic {
            Statistic::Distinct => values.chunk_by(|a, b| a == b).count() as Word,
            _ if len == 0 => aggregate.null,
            Statistic::Mode => restored(mode(values.iter().copied()), aggregate),
            Statistic::MeanDeviation => {
                let floats = || values.iter().map(|&value| unsortable(value));
                let mean = floats().sum::<f64>() / len as f64;
                word(floats().map(|value| (value - mean).abs()).sum::<f64>() / len as f64)
            }
            Statistic::MedianDeviation => by_rank(len, |rank| values[rank], aggregate),
            _ => by_rank(len, |rank| *values.select_nth_unstable(rank).1, aggregate),
        }
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

#[derive(Default)]
pub(super) struct Ordered<const WEIGHED: bool> {
    bag: Bag<WEIGHED>,
    arrivals: Ring<Word>,
    pane_sizes: Ring<usize>,
}

impl<const WEIGHED: bool> Scattered for Ordered<WEIGHED> {
    fn prefetch(&self) {
        self.arrivals.prefetch();
    }
}

impl<const WEIGHED: bool> Sliding for Ordered<WEIGHED> {
    type Running = Bag<WEIGHED>;
    type Pane = Pile;
    type Slots = (Bag<WEIGHED>, Vec<Word>);

    #[inline]
    fn push(&mut self, x: Word, y: Word) {
        self.arrivals.push(x);
        self.bag.add(x, y);
    }

    #[inline]
    fn pop(&mut self, rows: usize) {
        for _ in 0..rows {
            self.bag.remove(self.arrivals.pop().unwrap_or(NULL));
        }
    }

    fn push_pane(&mut self, pane: &Pile) {
        self.pane_sizes.push(pane.0.len());
        pane.0.iter().for_each(|&x| self.push(x, 0));
    }

    fn pop_panes(&mut self, panes: usize) {
        let rows = (0..panes).filter_map(|_| self.pane_sizes.pop()).sum();
        self.pop(rows);
    }

    #[inline]
    fn result(&mut self, aggregate: &Aggregate) -> Word {
        self.bag.result(aggregate)
    }

    fn result_with(&mut self, pane: &Pile, aggregate: &Aggregate) -> Word {
        pane.0.iter().for_each(|&x| self.bag.add(x, 0));
        let result = self.bag.result(aggregate);
        pane.0.iter().for_each(|&x| self.bag.remove(x));
        result
    }
}

fn restored(key: Word, aggregate: &Aggregate) -> Word {
    if aggregate.float { word(unsortable(key)) } else { key }
}

/// The least of the most frequent values, which come in order.
fn mode(values: impl Iterator<Item = Word>) -> Word {
    let (mut best, mut run) = ((NULL, 0), (NULL, 0));
    for value in values {
        run = (value, if value == run.0 { run.1 + 1 } else { 1 });
        best = if run.1 > best.1 { run } else { best };
    }
    best.0
}

#[inline]
fn by_rank(len: usize, mut get: impl FnMut(usize) -> Word, aggregate: &Aggregate) -> Word {
    if aggregate.statistic == Statistic::Kth {
        let rank = aggregate.parameter as usize;
        return if rank < len { restored(get(rank), aggregate) } else { aggregate.null };
    }
    let mut value = |rank| unsortable(get(rank));
    if aggregate.statistic == Statistic::Quantile {
        return word(quantile(len, aggregate.parameter, value));
    }
    let median = quantile(len, 0.5, &mut value);
    word(quantile(len, 0.5, |rank| {
        // The `rank + 1` values nearest the median are adjacent: search for the first of them.
        let (mut low, mut high) = (0, len - rank - 1);
        while low < high {
            let middle = (low + high) / 2;
            if median - value(middle) > value(middle + rank + 1) - median {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        (median - value(low)).max(value(low + rank) - median)
    }))
}

#[inline]
fn quantile(len: usize, fraction: f64, mut value: impl FnMut(usize) -> f64) -> f64 {
    let position = fraction * (len - 1) as f64;
    let rank = position as usize;
    let (low, beyond) = (value(rank), position - rank as f64);
    if beyond > 0.0 { low + (value(rank + 1) - low) * beyond } else { low }
}
