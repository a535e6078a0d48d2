//! Aggregates of the rows that sort first in a window.

use super::windows::{Over, Times};
use super::{Compiler, Val};
use crate::aggregate::{Aggregate, Item, Sliding, Sorted, Summary, Visitor};
use crate::error::Result;
use crate::ring::Ring;
use crate::word::{NULL, Word};
use tickweir_schema::ColumnType;

/// Which rows count, of those that tie for the last place.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ties {
    Oldest,
    Latest,
    All,
}

/// The `count` rows of another window that have the least `order`.
#[derive(Clone)]
pub(crate) struct Top {
    pub within: Over,
    pub order: Val,
    pub count: usize,
    pub ties: Ties,
}

/// Sort key, tie-breaker and the two inputs.
type Entry = [Word; 4];

impl Item for Entry {}

#[derive(Default)]
struct Leaders {
    sorted: Sorted<Entry>,
    arrivals: Ring<Entry>,
    times: Times,
    seen: Word,
    /// No later entry counts, once there are enough.
    cutoff: Option<Entry>,
    result: Word,
}

impl Leaders {
    /// Adds a row to a window of some width, or of all rows. Tells whether the top has changed.
    #[inline(always)]
    fn admit(&mut self, entry: Entry, time: Word, width: Option<i64>) -> bool {
        let Self { sorted, arrivals, times, cutoff, .. } = self;
        let counts = |entry: Entry| entry[0] != NULL && cutoff.is_none_or(|last| entry <= last);
        let mut has_changed = counts(entry);
        if let Some(width) = width {
            times.advance(time, width, || {
                if let Some(oldest) = arrivals.pop().filter(|oldest| oldest[0] != NULL) {
                    has_changed |= counts(oldest);
                    sorted.remove(oldest);
                }
            });
            arrivals.push(entry);
        }
        if counts(entry) || width.is_some() && entry[0] != NULL {
            sorted.insert(entry);
        }
        has_changed
    }
}

pub(super) struct EmitTop<'c, 'a> {
    pub compiler: &'c mut Compiler<'a>,
    pub top: &'c Top,
    pub inputs: [&'c Val; 2],
    pub kind: ColumnType,
}

impl Visitor for EmitTop<'_, '_> {
    type Output = Result<Val>;

    /// The aggregate is computed afresh, but only when a row enters or leaves the top.
    fn visit<S: Sliding>(self, aggregate: Aggregate) -> Result<Val> {
        let Self { compiler, top: &Top { ref within, ref order, count, ties }, inputs, kind } =
            self;
        let (time, width) = match within {
            Over::Rows { rows, .. } => (None, Some(*rows as i64)),
            Over::Time { time, width } => (Some(time), Some(*width)),
            _ => (None, None),
        };
        let (args, is_timed) =
            ([time.unwrap_or(order), order, inputs[0], inputs[1]], time.is_some());
        let shape = [width.unwrap_or(NULL), is_timed.into(), count as Word, ties as Word];
        let mut pane = S::Pane::default();
        let step = move |leaders: &mut Leaders, [time, order, x, y]: [Word; 4]| {
            leaders.seen += 1;
            let seen = leaders.seen;
            let entry = [order, if ties == Ties::Latest { -seen } else { seen }, x, y];
            if !leaders.admit(entry, if is_timed { time } else { seen }, width) && seen > 1 {
                return leaders.result;
            }
            let Leaders { sorted, cutoff, result, .. } = leaders;
            *cutoff = (sorted.len() >= count).then(|| match sorted.get(count - 1) {
                [order, ..] if ties == Ties::All => [order, Word::MAX, 0, 0],
                last => last,
            });
            let counts = |entry: &Entry| cutoff.is_none_or(|last| *entry <= last);
            while width.is_none() && sorted.len() > count && !counts(&sorted.get(sorted.len() - 1))
            {
                sorted.remove(sorted.get(sorted.len() - 1));
            }
            pane.clear();
            sorted.iter().take_while(counts).for_each(|[.., x, y]| pane.add(x, y));
            *result = pane.result(&aggregate);
            *result
        };
        compiler.stateful(args, &[&aggregate.identity()[..], &shape].concat(), kind, step)
    }
}
