//! The windowed kind of analytic.

use super::aggregate::{Aggregate, Chosen};
use super::filter::{Filter, push};
use super::{Seen, Stock};
use crate::error::Result;
use crate::plan::{Formula, set};
use foldhash::HashMap;
use std::ops::{Range, RangeInclusive};
use tickweir_schema::{Column, Symbols, Timestamp, Value};

pub(crate) struct Window {
    pub view: usize,
    /// `None` leaves that end open.
    pub from: Option<Formula>,
    pub to: Option<Formula>,
    pub extend: Option<Formula>,
    /// The earlier days in which to look for the tick in force, if that is wanted.
    pub carry_in: Option<u16>,
    pub buckets: usize,
    pub prevailing: bool,
    pub filter: Option<Filter>,
    pub grouping: Option<Grouping>,
    pub outputs: Vec<Output>,
}

pub(crate) enum Grouping {
    /// With a cell for the key.
    By(Formula, Column),
    Every(i64),
}

/// One `select` item.
pub(crate) struct Output {
    /// Over the window's ticks or, with a grouping, over each group's.
    pub aggregates: Vec<(Aggregate, Column)>,
    pub across_groups: Vec<(Formula, Column)>,
    pub value: Formula,
    /// One for each bucket.
    pub targets: Vec<Column>,
}

type Runs = Vec<Range<usize>>;

impl Window {
    pub(super) fn run(&mut self, rows: &mut [&mut [u8]], stock: &mut Stock) -> Result<()> {
        let spans: Vec<_> = rows.iter().map(|row| self.span(row, &stock.symbols)).collect();
        stock.cover(self.view, spans.iter().flatten().cloned(), self.carry_in.unwrap_or(0))?;
        let (mut seen, mut runs) = (stock.view(self.view), Runs::new());
        for (order, (row, span)) in rows.iter_mut().zip(spans).enumerate() {
            match span {
                Some(span) => self.measure(order, span, row, &mut seen, &mut runs),
                None => self.leave_null(row, seen.source.symbols),
            }
        }
        Ok(())
    }

    fn span(&mut self, row: &[u8], symbols: &Symbols) -> Option<RangeInclusive<i64>> {
        let or = |formula: &mut Option<Formula>, default| {
            formula.as_mut().map_or(Some(default), |formula| formula.nanoseconds(row, symbols))
        };
        let to = or(&mut self.to, i64::MAX)?.saturating_add(or(&mut self.extend, 0)?);
        Some(or(&mut self.from, i64::MIN)?..=to).filter(|span| !span.is_empty())
    }

    fn measure(
        &mut self,
        order: usize,
        span: RangeInclusive<i64>,
        row: &mut [u8],
        seen: &mut Seen,
        runs: &mut Runs,
    ) {
        let (ticks, own) = (seen.source.ticks, seen.range_of(order));
        let (times, (start, end)) = (ticks.times(), span.into_inner());
        let mut first = own.start + times[own.clone()].partition_point(|&time| time < start);
        let stop = first + times[first..own.end].partition_point(|&time| time <= end);
        let (mut from, mut last_chosen) = (start, None);
        for bucket in 0..self.buckets {
            // Only the last bucket holds its end, so that no tick counts twice.
            let (to, next) = if bucket + 1 == self.buckets {
                (end, stop)
            } else {
                let to = start
                    + (u128::from(end.abs_diff(start)) * (bucket as u128 + 1)
                        / self.buckets as u128) as i64;
                (to, first + times[first..stop].partition_point(|&time| time < to))
            };
            let carries = self.carry_in.is_some_and(|days| {
                let is_covered = first < next && times[first] == from;
                !is_covered
                    && first > own.start
                    && times[first - 1] >= seen.calendar.days_before(from, days)
            });
            let range = first - usize::from(carries)..next;
            runs.clear();
            match &mut self.filter {
                Some(filter) => filter.select(range, row, seen, runs),
                None => push(runs, range),
            }
            if self.prevailing {
                last_chosen = runs.last().map(|run| run.end - 1..run.end).or(last_chosen);
                runs.extend(last_chosen.clone().filter(|_| runs.is_empty()));
            }
            let groups = self.grouping.as_mut().map(|grouping| grouping.split(runs, row, seen));
            for output in &mut self.outputs {
                output.aggregate(Chosen { runs, from, to }, groups.as_deref(), row, seen);
                output.value.store(row, &output.targets[bucket], seen.source.symbols);
            }
            (from, first) = (to, next);
        }
    }

    /// For an order that has no window.
    fn leave_null(&mut self, row: &mut [u8], symbols: &Symbols) {
        for Output { aggregates, across_groups, value, targets } in &mut self.outputs {
            let cells = aggregates
                .iter()
                .map(|(_, cell)| cell)
                .chain(across_groups.iter().map(|(_, cell)| cell));
            cells.for_each(|cell| set(row, cell, Value::Null));
            targets.iter().for_each(|target| value.store(row, target, symbols));
        }
    }
}

impl Output {
    #[inline]
    fn aggregate(
        &mut self,
        chosen: Chosen,
        groups: Option<&[Runs]>,
        row: &mut [u8],
        seen: &mut Seen,
    ) {
        let Some(groups) = groups else {
            return self
                .aggregates
                .iter_mut()
                .for_each(|(aggregate, cell)| aggregate.store(chosen, seen, row, cell));
        };
        let (ticks, symbols) = (seen.source.ticks, seen.source.symbols);
        self.across_groups.iter_mut().for_each(|(formula, _)| formula.begin(row));
        for runs in groups {
            self.aggregate(Chosen { runs, ..chosen }, None, row, seen);
            for (formula, _) in &mut self.across_groups {
                formula.load(ticks, Some(runs[0].start), row).add(row, symbols);
            }
        }
        self.across_groups.iter_mut().for_each(|(formula, cell)| formula.end(row, cell, symbols));
    }
}

impl Grouping {
    /// In the order of each group's first tick.
    fn split(&mut self, runs: &[Range<usize>], row: &mut [u8], seen: &mut Seen) -> Vec<Runs> {
        let (ticks, mut groups) = (seen.source.ticks, Vec::<Runs>::new());
        match self {
            Self::By(key, cell) => {
                let mut numbers = HashMap::<Vec<u8>, usize>::default();
                for tick in runs.iter().cloned().flatten() {
                    key.load(ticks, Some(tick), row).store(row, cell, seen.source.symbols);
                    let number = numbers.get(&row[cell.range()]).copied().unwrap_or_else(|| {
                        numbers.insert(row[cell.range()].to_vec(), groups.len());
                        groups.push(Runs::new());
                        groups.len() - 1
                    });
                    push(&mut groups[number], tick..tick + 1);
                }
            }
            &mut Self::Every(period) => {
                let (times, mut end) = (ticks.times(), i64::MIN);
                for mut rest in runs.iter().cloned() {
                    while let Some(&time) = times[rest.clone()].first() {
                        if time >= end {
                            let day = seen.calendar.day(time);
                            let next = time
                                .saturating_add(period - time.saturating_sub(day.start) % period);
                            end =
                                if period == Timestamp::DAY { day.end } else { next.min(day.end) };
                            groups.push(Runs::new());
                        }
                        let stop = rest.start
                            + times[rest.clone()].partition_point(|&time| time < end).max(1);
                        push(groups.last_mut().expect("one was pushed"), rest.start..stop);
                        rest.start = stop;
                    }
                }
            }
        }
        groups
    }
}
