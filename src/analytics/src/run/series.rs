//! Sums and extremes over any range of a stock's ticks, at a cost that does not grow with it.
//!
//! Ranges are scanned until that has cost as much as an index would. The index is a disjoint sparse
//! table over blocks of ticks: any run of whole blocks is two entries joined. Nothing is subtracted,
//! as it is with running totals, so one wild tick cannot spoil the windows after it.

use crate::market::{Ticks, Word, float};
use crate::plan::Formula;
use std::ops::Range;
use tickweir_schema::{ColumnType, Symbols};

const BLOCK: usize = 16;

/// What a [`Measure`] keeps of some ticks.
pub(crate) type Pair = [f64; 2];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Measure {
    /// The sum of value times weight, and of the weights, over the ticks that have both.
    Total,
    /// The same, weighted by the time until the next tick.
    Held,
    /// The least and the greatest.
    Extremes,
    /// The same, but a null makes them infinite.
    Bounds,
}

impl Measure {
    #[inline(always)]
    pub fn empty(self) -> Pair {
        match self {
            Self::Total | Self::Held => [0.0, -0.0],
            Self::Extremes | Self::Bounds => [f64::INFINITY, f64::NEG_INFINITY],
        }
    }

    #[inline(always)]
    pub fn join(self, a: Pair, b: Pair) -> Pair {
        match self {
            Self::Total | Self::Held => [a[0] + b[0], a[1] + b[1]],
            // Written so as to pass over a null in `b`.
            _ => [if b[0] < a[0] { b[0] } else { a[0] }, if b[1] > a[1] { b[1] } else { a[1] }],
        }
    }
}

/// Whether a total is of no ticks. Adding any weight, even zero, clears the sign of `-0.0`.
#[inline]
pub(crate) fn is_empty_total(total: Pair) -> bool {
    total[1] == 0.0 && total[1].is_sign_negative()
}

#[inline(always)]
pub(crate) fn weighted(value: f64, weight: f64) -> Pair {
    let product = value * weight;
    if product.is_nan() { Measure::Total.empty() } else { [product, weight] }
}

pub(crate) enum Operand {
    Column(usize),
    /// `values` is as long as the ticks, and filled in over `ready`.
    Computed {
        formula: Formula,
        values: Vec<Word>,
        ready: Range<usize>,
    },
}

impl From<Formula> for Operand {
    fn from(formula: Formula) -> Self {
        match formula.bare_column() {
            Some(column) if formula.kind == ColumnType::F64 => Self::Column(column),
            _ => Self::Computed { formula, values: Vec::new(), ready: 0..0 },
        }
    }
}

impl Operand {
    #[inline]
    fn prepare(&mut self, wanted: &Range<usize>, source: &mut Source) {
        let Self::Computed { formula, values, ready } = self else { return };
        if ready.start <= wanted.start && wanted.end <= ready.end {
            return;
        }
        if Range::is_empty(ready) {
            values.resize(source.ticks.len(), 0);
            *ready = wanted.start..wanted.start;
        }
        for gap in [wanted.start..ready.start, ready.end..wanted.end] {
            if !gap.is_empty() {
                formula.fill(source.ticks, gap, values, source.scratch, source.symbols);
            }
        }
        *ready = wanted.start.min(ready.start)..wanted.end.max(ready.end);
    }

    #[inline]
    fn values<'a>(&'a self, ticks: &'a Ticks) -> &'a [Word] {
        match self {
            Self::Column(column) => &ticks.columns[*column],
            Self::Computed { values, .. } => values,
        }
    }
}

/// The ticks of a series, and what its formulas need.
pub(crate) struct Source<'a> {
    pub ticks: &'a Ticks,
    pub symbols: &'a Symbols,
    pub scratch: &'a mut [u8],
}

pub(crate) struct Series {
    pub measure: Measure,
    /// The value, and perhaps a weight.
    pub operands: Vec<Operand>,
    scanned: usize,
    /// Level after level of `blocks` entries; empty until it is worth having.
    index: Vec<Pair>,
    blocks: usize,
}

impl Series {
    pub fn new(measure: Measure, operands: Vec<Operand>) -> Self {
        Self { measure, operands, scanned: 0, index: Vec::new(), blocks: 0 }
    }

    /// Forgets what it knew of earlier ticks.
    pub fn reset(&mut self) {
        self.scanned = 0;
        self.index.clear();
        for operand in &mut self.operands {
            if let Operand::Computed { ready, .. } = operand {
                *ready = 0..0;
            }
        }
    }

    pub fn value(&mut self, tick: usize, source: &mut Source) -> f64 {
        self.operands[0].prepare(&(tick..tick + 1), source);
        float(self.operands[0].values(source.ticks)[tick])
    }

    #[inline]
    pub fn over(&mut self, range: Range<usize>, source: &mut Source) -> Pair {
        if self.index.is_empty() {
            self.scanned += range.len();
            if self.scanned > source.ticks.len() && range.len() > 2 * BLOCK {
                self.build(source);
            } else if !range.is_empty() {
                self.operands.iter_mut().for_each(|operand| operand.prepare(&range, source));
            }
        }
        if range.len() <= 2 * BLOCK || self.index.is_empty() {
            return self.scan(range, source.ticks);
        }
        let (first, last) = (range.start.div_ceil(BLOCK), range.end / BLOCK - 1);
        let join = |a, b| self.measure.join(a, b);
        let middle = match (first ^ last).checked_ilog2() {
            None => self.index[first],
            Some(level) => {
                let entries = &self.index[level as usize * self.blocks..];
                join(entries[first], entries[last])
            }
        };
        let before = self.scan(range.start..first * BLOCK, source.ticks);
        join(join(before, middle), self.scan((last + 1) * BLOCK..range.end, source.ticks))
    }

    /// At level `n`, blocks are taken `2 << n` at a time, and each entry covers the blocks from its
    /// own to the middle of those.
    #[cold]
    fn build(&mut self, source: &mut Source) {
        let (len, measure) = (source.ticks.len(), self.measure);
        self.operands.iter_mut().for_each(|operand| operand.prepare(&(0..len), source));
        let mut index = std::mem::take(&mut self.index);
        let blocks = len / BLOCK;
        index.extend(
            (0..blocks).map(|block| self.scan(block * BLOCK..(block + 1) * BLOCK, source.ticks)),
        );
        for level in 1..=blocks.ilog2() {
            index.extend_from_within(..blocks);
            let start = index.len() - blocks;
            for (number, half) in index[start..].chunks_mut(1 << level).enumerate() {
                let mut so_far = measure.empty();
                let accumulate = |entry: &mut Pair| {
                    so_far = measure.join(so_far, *entry);
                    *entry = so_far;
                };
                if number % 2 == 0 {
                    half.iter_mut().rev().for_each(accumulate)
                } else {
                    half.iter_mut().for_each(accumulate)
                }
            }
        }
        (self.index, self.blocks) = (index, blocks);
    }

    #[inline(always)]
    fn scan(&self, range: Range<usize>, ticks: &Ticks) -> Pair {
        use Measure::*;
        if range.is_empty() {
            return self.measure.empty();
        }
        let values = self.operands[0].values(ticks)[range.clone()].iter().map(|&word| float(word));
        match (self.measure, self.operands.get(1)) {
            (Total, None) => fold(Total, values.map(|value| weighted(value, 1.0))),
            (Total, Some(weights)) => {
                let weights = &weights.values(ticks)[range];
                fold(
                    Total,
                    values.zip(weights).map(|(value, &weight)| weighted(value, float(weight))),
                )
            }
            (Held, _) => {
                let waits = ticks.times()[range.start..]
                    .windows(2)
                    .map(|pair| pair[1].wrapping_sub(pair[0]));
                fold(Held, values.zip(waits).map(|(value, wait)| weighted(value, wait as f64)))
            }
            (Extremes, _) => fold(Extremes, values.map(|value| [value; 2])),
            (Bounds, _) => {
                let unbounded = [f64::NEG_INFINITY, f64::INFINITY];
                fold(
                    Bounds,
                    values.map(|value| if value.is_nan() { unbounded } else { [value; 2] }),
                )
            }
        }
    }
}

#[inline(always)]
fn fold(measure: Measure, pairs: impl Iterator<Item = Pair>) -> Pair {
    pairs.fold(measure.empty(), |so_far, pair| measure.join(so_far, pair))
}
