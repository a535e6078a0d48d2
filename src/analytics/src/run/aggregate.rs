//! One aggregate over some runs of ticks.

use super::Seen;
use super::series::{Measure, Pair, is_empty_total, weighted};
use crate::plan::{Formula, set};
use std::ops::Range;
use tickweir_schema::{Column, ColumnType, Value};

/// A number is that of a series of the window's view.
pub(crate) enum Aggregate {
    Sum(usize),
    Count(usize),
    Mean(usize),
    Min(usize),
    Max(usize),
    First(Formula),
    Last(Formula),
    Twap(usize),
    /// With the quantity wanted.
    Pwp(usize, Formula),
    /// Any other aggregate of the expression language.
    Scanned(Formula),
}

/// The ticks of one window or bucket.
#[derive(Clone, Copy)]
pub(super) struct Chosen<'a> {
    /// None of them is empty.
    pub runs: &'a [Range<usize>],
    pub from: i64,
    pub to: i64,
}

impl Aggregate {
    #[inline]
    pub(super) fn store(
        &mut self,
        chosen: Chosen,
        seen: &mut Seen,
        row: &mut [u8],
        target: &Column,
    ) {
        let (ticks, symbols, runs) = (seen.source.ticks, seen.source.symbols, chosen.runs);
        let mut over = |series: usize| {
            let (series, source) = (&mut seen.series[series], &mut seen.source);
            let measure = series.measure;
            runs.iter().fold(measure.empty(), |so_far, run| {
                measure.join(so_far, series.over(run.clone(), source))
            })
        };
        let result = match self {
            Self::Sum(series) => {
                Some(over(*series)).filter(|&total| !is_empty_total(total)).map(|[sum, _]| sum)
            }
            Self::Count(series) => Some(over(*series)[1]),
            Self::Mean(series) => Some(mean(over(*series))),
            Self::Min(series) => Some(over(*series)[0]),
            Self::Max(series) => Some(over(*series)[1]),
            Self::Twap(series) => twap(*series, chosen, seen),
            Self::Pwp(series, wanted) => pwp(*series, wanted.float(row, symbols), runs, seen),
            Self::First(formula) if !runs.is_empty() => {
                return formula.load(ticks, Some(runs[0].start), row).store(row, target, symbols);
            }
            Self::Last(formula) if !runs.is_empty() => {
                return formula
                    .load(ticks, runs.last().map(|run| run.end - 1), row)
                    .store(row, target, symbols);
            }
            Self::First(_) | Self::Last(_) => None,
            Self::Scanned(formula) => {
                return formula.reduce(ticks, runs.iter().cloned().flatten(), row, target, symbols);
            }
        };
        let is_whole = target.kind == ColumnType::I64;
        set(
            row,
            target,
            result.map_or(Value::Null, |x| {
                if is_whole { Value::Int(x as i64) } else { Value::Float(x) }
            }),
        );
    }
}

fn mean([sum, weight]: Pair) -> f64 {
    sum / weight
}

/// Each tick stands until the next or the window's end, and one that was carried in counts only
/// from the window's start.
fn twap(series: usize, Chosen { runs, from, to }: Chosen, seen: &mut Seen) -> Option<f64> {
    let (series, source) = (&mut seen.series[series], &mut seen.source);
    let (run, times) = (runs.first()?, source.ticks.times());
    let (first, last) = (run.start, run.end - 1);
    let mut total = series.over(first + 1..last.max(first + 1), source);
    for tick in [first].into_iter().chain((last > first).then_some(last)) {
        let until = if tick == last { to } else { times[tick + 1] };
        let stood = until.saturating_sub(times[tick].max(from));
        total = Measure::Held.join(total, weighted(series.value(tick, source), stood as f64));
    }
    Some(mean(total))
}

/// The mean price of the first `wanted` shares, if so many were traded.
fn pwp(series: usize, wanted: f64, runs: &[Range<usize>], seen: &mut Seen) -> Option<f64> {
    if wanted.is_nan() || wanted <= 0.0 {
        return None;
    }
    let (series, source) = (&mut seen.series[series], &mut seen.source);
    let mut taken = Measure::Total.empty();
    for run in runs {
        // Strides double until one overshoots, and then halve.
        let (mut at, mut stride, mut has_overshot) = (run.start, 16, false);
        while at < run.end {
            let end = run.end.min(at + stride);
            let more = Measure::Total.join(taken, series.over(at..end, source));
            if more[1] < wanted {
                (taken, at, stride) =
                    (more, end, if has_overshot { stride.div_ceil(2) } else { 2 * stride });
            } else if end - at > 1 {
                (stride, has_overshot) = ((end - at).div_ceil(2), true);
            } else {
                return Some((taken[0] + series.value(at, source) * (wanted - taken[1])) / wanted);
            }
        }
    }
    None
}
