//! The windows that an aggregate can cover, and the operation that keeps each.

use super::compiler::{Compiler, Rank};
use super::lists::published;
use super::top::{EmitTop, Top};
use super::types::Val;
use crate::aggregate::{Aggregate, Metric, Sliding, Statistic, Summary, Visitor};
use crate::code::Scattered;
use crate::error::{Result, bail};
use crate::ring::Ring;
use crate::word::{NULL, Word};
use tickweir_schema::{ColumnType, MAX_ROW_BYTES};

const FIRST_ROWS: usize = 32;

#[derive(Clone)]
pub(crate) enum Over {
    /// The engine's own window.
    Group,
    Cumulative,
    /// With `warms_up`, the result is null until the window is full.
    Rows {
        rows: usize,
        warms_up: bool,
    },
    /// From `time - width`, exclusive.
    Time {
        time: Val,
        width: i64,
    },
    Top(Box<Top>),
}

/// The times of the rows in a time window. A time that is null or goes back counts as the latest.
#[derive(Default)]
pub(super) struct Times(Ring<i64>);

impl Scattered for Times {
    fn prefetch(&self) {
        self.0.prefetch();
    }
}

/// A window of a number of rows.
#[derive(Default)]
struct Rows<S> {
    len: usize,
    queue: S,
}

impl<S: Sliding> Rows<S> {
    /// Adds a row to a window that is not yet full.
    #[inline(never)]
    fn fill(
        &mut self,
        x: Word,
        y: Word,
        rows: usize,
        warms_up: bool,
        aggregate: &Aggregate,
    ) -> Word {
        // Most keys may never fill it, so it takes its room in steps.
        if self.len == 0 || self.len >= FIRST_ROWS && self.len.is_power_of_two() {
            self.queue.reserve(rows.min(FIRST_ROWS.max(2 * self.len)));
        }
        self.len += 1;
        self.queue.push(x, y);
        if warms_up && self.len < rows { aggregate.null } else { self.queue.result(aggregate) }
    }
}

impl<S: Scattered> Scattered for Rows<S> {
    fn prefetch(&self) {
        self.queue.prefetch();
    }
}

impl Times {
    /// Adds a row, after calling `expire` for each that is `width` or more before it.
    #[inline(always)]
    pub fn advance(&mut self, time: i64, width: i64, mut expire: impl FnMut()) {
        let time = self.0.last().map_or(time, |latest| latest.max(time));
        while self.0.pop_if(|oldest| time.wrapping_sub(oldest) as u64 >= width as u64).is_some() {
            expire();
        }
        self.0.push(time);
    }
}

struct Emit<'c, 'a> {
    compiler: &'c mut Compiler<'a>,
    over: &'c Over,
    inputs: [&'c Val; 2],
    kind: ColumnType,
}

impl Visitor for Emit<'_, '_> {
    type Output = Result<Val>;

    fn visit<S: Sliding>(self, aggregate: Aggregate) -> Result<Val> {
        let Self { compiler, over, inputs: [x, y], kind } = self;
        let identity = |extra: &[Word]| [&aggregate.identity(), extra].concat();
        match *over {
            Over::Rows { rows, warms_up } => {
                let identity = identity(&[rows as Word, warms_up.into()]);
                let step = move |window: &mut Rows<S>, [x, y]: [Word; 2]| {
                    if window.len < rows {
                        return window.fill(x, y, rows, warms_up, &aggregate);
                    }
                    window.queue.slide(x, y);
                    window.queue.result(&aggregate)
                };
                compiler.scattered([x, y], &identity, kind, step)
            }
            Over::Time { ref time, width } => {
                let args = [x, y, &compiler.expired(time, width)?];
                compiler.scattered(
                    args,
                    &identity(&[]),
                    kind,
                    move |queue: &mut S, [x, y, expired]| {
                        queue.pop(expired as usize);
                        queue.push(x, y);
                        queue.result(&aggregate)
                    },
                )
            }
            _ => {
                compiler.require_state()?;
                Ok(compiler.once([x, y], &identity(&[]), kind, |graph, inputs| {
                    if let Some(inline) = S::Running::INLINE {
                        let cells = graph.key_cells(inline.empty);
                        (inline.add)(graph, cells, inputs[0]);
                        return (inline.result)(graph, cells, &aggregate);
                    }
                    graph.call(graph.key_state::<S::Running>(), inputs, move |all, [x, y]| {
                        all.add(x, y);
                        all.result(&aggregate)
                    })
                }))
            }
        }
    }
}

impl Compiler<'_> {
    /// How many rows leave a time window as this one enters. All functions of the window share it.
    fn expired(&mut self, time: &Val, width: i64) -> Result<Val> {
        self.scattered([time], &[width], ColumnType::I64, move |times: &mut Times, [time]| {
            let mut expired = 0;
            times.advance(time, width, || expired += 1);
            expired
        })
    }

    pub(super) fn reduce(
        &mut self,
        over: &Over,
        aggregate: Aggregate,
        inputs: [&Val; 2],
        kind: ColumnType,
    ) -> Result<Val> {
        match over {
            Over::Group if aggregate.statistic == Statistic::Below => {
                if !self.scope.allows_ranks {
                    bail!("`rank` is for a cross-section; try `cumrank`, `mrank` or `tmrank`");
                }
                let out = self.variable(kind);
                self.ranks.push(Rank { input: inputs[0].clone(), out: out.clone() });
                Ok(out)
            }
            Over::Group => Ok(self.metric(aggregate, inputs, kind)),
            Over::Top(top) => aggregate.dispatch(EmitTop { compiler: self, top, inputs, kind }),
            _ => aggregate.dispatch(Emit { compiler: self, over, inputs, kind }),
        }
    }

    fn metric(&mut self, aggregate: Aggregate, inputs: [&Val; 2], kind: ColumnType) -> Val {
        let (window, inputs) = (self.scope.window, inputs.map(|input| input.reg));
        let identity =
            [&aggregate.identity()[..], &inputs.map(|reg| reg.id()), &[window as Word]].concat();
        if let Some(known) = self.grouped.get(&identity) {
            return Val { kind, ..known.clone() };
        }
        let out = self.variable(kind);
        self.metrics.push(Metric { aggregate, inputs, out: out.reg, window });
        self.results.0.push(out.clone());
        self.grouped.insert(identity, out.clone());
        out
    }

    /// The values in a window, oldest first.
    pub(super) fn list(&mut self, over: &Over, x: &Val, capacity: usize) -> Result<Val> {
        let (over, capacity) = match *over {
            Over::Rows { rows, .. } => (&Over::Rows { rows, warms_up: false }, rows),
            Over::Group | Over::Time { .. } => (over, capacity),
            _ => bail!("a list needs a window of rows or of time"),
        };
        let element = if x.kind == ColumnType::Bool { ColumnType::I64 } else { x.kind.clone() };
        let kind = ColumnType::List(Box::new(element), capacity);
        if published(&kind).size() > MAX_ROW_BYTES {
            bail!("a list of {capacity} values does not fit a row of {MAX_ROW_BYTES} bytes");
        }
        let aggregate = Aggregate {
            parameter: capacity as f64,
            ..Aggregate::new(Statistic::List, false, NULL)
        };
        self.reduce(over, aggregate, [x, x], kind)
    }
}
