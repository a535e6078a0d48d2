//! The ticks of a window that pass a test of the order's own, such as being within its limit.

use super::Seen;
use crate::market::float;
use crate::plan::Formula;
use std::ops::Range;
use tickweir_schema::Symbols;

/// Ranges this short are tested tick by tick.
const SHORT: usize = 64;

pub(crate) struct Filter {
    pub test: Formula,
    /// The same test as limits on a column, with that column and the series of its bounds.
    pub band: Option<(Band, usize, usize)>,
}

pub(crate) enum Band {
    /// A condition on the order alone.
    When(Formula),
    Limit {
        limit: Formula,
        is_ceiling: bool,
        is_strict: bool,
    },
    Both(Box<(Band, Band)>),
    Either(Box<(Band, Band)>),
    If(Formula, Box<(Band, Band)>),
}

/// The least and greatest values that pass. Only this one lets a null through too.
const EVERYTHING: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];
const NOTHING: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];

impl Band {
    /// Gives `None` if, for this order, what passes is not one interval.
    fn limits(&mut self, row: &[u8], symbols: &Symbols) -> Option<[f64; 2]> {
        Some(match self {
            Self::When(condition) => {
                if condition.holds(row, symbols) {
                    EVERYTHING
                } else {
                    NOTHING
                }
            }
            Self::Limit { limit, is_ceiling, is_strict } => match limit.float(row, symbols) {
                limit if limit.is_nan() => NOTHING,
                limit if *is_ceiling => {
                    [f64::MIN, if *is_strict { limit.next_down() } else { limit }]
                }
                limit => [if *is_strict { limit.next_up() } else { limit }, f64::MAX],
            },
            Self::Both(parts) => {
                let (a, b) = (parts.0.limits(row, symbols)?, parts.1.limits(row, symbols)?);
                Some([a[0].max(b[0]), a[1].min(b[1])])
                    .filter(|[low, high]| low <= high)
                    .unwrap_or(NOTHING)
            }
            Self::Either(parts) => {
                let (a, b) = (parts.0.limits(row, symbols)?, parts.1.limits(row, symbols)?);
                let is_whole = a == NOTHING || b == NOTHING || a[0].max(b[0]) <= a[1].min(b[1]);
                is_whole.then_some([a[0].min(b[0]), a[1].max(b[1])])?
            }
            Self::If(condition, parts) => {
                let chosen =
                    if condition.holds(row, symbols) { &mut parts.0 } else { &mut parts.1 };
                chosen.limits(row, symbols)?
            }
        })
    }
}

impl Filter {
    /// Appends the unbroken runs of ticks within `range` that pass.
    pub fn select(
        &mut self,
        range: Range<usize>,
        row: &mut [u8],
        seen: &mut Seen,
        runs: &mut Vec<Range<usize>>,
    ) {
        let (ticks, symbols) = (seen.source.ticks, seen.source.symbols);
        if let Some((band, column, series)) = &mut self.band
            && let Some(limits) = band.limits(row, symbols)
        {
            return match limits {
                EVERYTHING => push(runs, range),
                NOTHING => {}
                _ => descend(range, limits, *column, *series, seen, runs),
            };
        }
        for tick in range.filter(|&tick| self.test.load(ticks, Some(tick), row).holds(row, symbols))
        {
            push(runs, tick..tick + 1);
        }
    }
}

/// Takes or leaves whole ranges that stay on one side of the limits, and halves the others. So the
/// cost follows the time for which the price was crossing a limit, not the length of the window.
fn descend(
    range: Range<usize>,
    [low, high]: [f64; 2],
    column: usize,
    series: usize,
    seen: &mut Seen,
    runs: &mut Vec<Range<usize>>,
) {
    if range.len() <= SHORT {
        let values =
            seen.source.ticks.columns[column][range.clone()].iter().map(|&word| float(word));
        let passes = values.map(|value| u64::from((low <= value) & (value <= high)));
        let mut mask = passes.enumerate().fold(0, |mask, (bit, passes)| mask | passes << bit);
        while mask != 0 {
            let start = mask.trailing_zeros();
            let end = start + (mask >> start).trailing_ones();
            push(runs, range.start + start as usize..range.start + end as usize);
            mask &= u64::MAX.unbounded_shl(end);
        }
        return;
    }
    let [least, greatest] = seen.series[series].over(range.clone(), &mut seen.source);
    if low <= least && greatest <= high {
        push(runs, range);
    } else if least <= high && low <= greatest {
        // Cut at a block's edge, which spares the series its scans.
        let middle = range.start.midpoint(range.end) / (SHORT / 2) * (SHORT / 2);
        descend(range.start..middle, [low, high], column, series, seen, runs);
        descend(middle..range.end, [low, high], column, series, seen, runs);
    }
}

#[inline]
pub(super) fn push(runs: &mut Vec<Range<usize>>, run: Range<usize>) {
    match runs.last_mut() {
        _ if run.is_empty() => {}
        Some(last) if last.end == run.start => last.end = run.end,
        _ => runs.push(run),
    }
}
