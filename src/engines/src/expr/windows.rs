//! The windows that an aggregate can cover, and the operation that keeps each.

use super::compiler::{Compiler, Metric, Rank};
use super::io::width;
use super::program::{Keyed, Reg, RegisterFile, Registers};
use super::types::Val;
use crate::aggregate::{
    Aggregate, Grouped, Groups, Item, Lister, Sliding, Sorted, Statistic, Summary, Visitor,
};
use crate::error::{Result, bail};
use crate::prefetch::prefetch_ends;
use crate::word::{NULL, Word};
use std::collections::VecDeque;
use tickweir_schema::{ColumnType, MAX_ROW_BYTES};

/// A longer window grows as rows come, since most keys may never fill it.
const MAX_RESERVED: usize = 256;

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

/// The `count` rows of another window that have the least `order`.
#[derive(Clone)]
pub(crate) struct Top {
    pub within: Over,
    pub order: Val,
    pub count: usize,
    pub prefers_latest: bool,
}

/// The times of the rows in a time window. A time that is null or goes back counts as the latest.
#[derive(Clone, Default)]
pub(super) struct Times(VecDeque<i64>);

impl Times {
    /// Adds a row, after calling `expire` for each that is `width` or more before it.
    #[inline(always)]
    pub fn advance(&mut self, time: i64, width: i64, mut expire: impl FnMut()) {
        let time = self.0.back().map_or(time, |&latest| latest.max(time));
        while self.0.pop_front_if(|oldest| time.abs_diff(*oldest) >= width as u64).is_some() {
            expire();
        }
        self.0.push_back(time);
    }
}

/// Any window of a key's own rows, for operations too rare to be compiled once for each kind.
#[derive(Clone, Copy)]
struct Reach {
    /// Without one, rows are numbered.
    time: Option<Reg>,
    width: i64,
}

impl Reach {
    fn of(over: &Over) -> Option<Self> {
        match over {
            Over::Rows { rows, .. } => Some(Self { time: None, width: *rows as i64 }),
            Over::Time { time, width } => Some(Self { time: Some(time.reg), width: *width }),
            _ => None,
        }
    }

    fn identity(reach: Option<Self>) -> [Word; 2] {
        reach.map_or([NULL; 2], |Self { time, width }| [time.map_or(NULL, Reg::id), width])
    }

    #[inline]
    fn advance(self, times: &mut Times, registers: &Registers, expire: impl FnMut()) {
        let next = || times.0.back().map_or(0, |number| number + 1);
        times.advance(self.time.map_or_else(next, |time| registers[time]), self.width, expire);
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
                let state = ((S::default(), 0), Some(|(queue, _): &(S, usize)| queue.prefetch()));
                compiler.scattered([x, y], &identity, kind, state, move |(queue, len), [x, y]| {
                    if *len == rows {
                        queue.pop();
                    } else if std::mem::replace(len, *len + 1) == 0 {
                        queue.reserve(rows.min(MAX_RESERVED));
                    }
                    queue.push(x, y);
                    if warms_up && *len < rows { aggregate.null } else { queue.result(&aggregate) }
                })
            }
            Over::Time { ref time, width } => {
                let (args, state) =
                    ([x, y, &compiler.expired(time, width)?], (S::default(), Some(S::prefetch)));
                compiler.scattered(
                    args,
                    &identity(&[]),
                    kind,
                    state,
                    move |queue, [x, y, expired]| {
                        (0..expired).for_each(|_| queue.pop());
                        queue.push(x, y);
                        queue.result(&aggregate)
                    },
                )
            }
            _ => compiler.stateful(
                [x, y],
                &identity(&[]),
                kind,
                S::Running::default(),
                move |all, [x, y]| {
                    all.add(x, y);
                    all.result(&aggregate)
                },
            ),
        }
    }
}

/// Sort key, tie-breaker and the two inputs.
type Entry = [Word; 4];

impl Item for Entry {}

#[derive(Clone, Default)]
struct Leaders {
    sorted: Sorted<Entry>,
    arrivals: VecDeque<Entry>,
    times: Times,
    seen: Word,
    /// The last entry that counts, once there are enough.
    cutoff: Option<Entry>,
    result: Word,
}

impl Compiler<'_> {
    /// How many rows leave a time window as this one enters. All functions of the window share it.
    fn expired(&mut self, time: &Val, width: i64) -> Result<Val> {
        let state = (Times::default(), Some(|times: &Times| prefetch_ends(&times.0)));
        self.scattered([time], &[width], ColumnType::I64, state, move |times, [time]| {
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
        let regs = inputs.map(|input| input.reg);
        let identity = [&aggregate.identity()[..], &regs.map(Reg::id)].concat();
        match over {
            Over::Group if aggregate.statistic == Statistic::Below => {
                if !self.scope.allows_ranks {
                    bail!("`rank` is for a cross-section; try `cumrank`, `mrank` or `tmrank`");
                }
                let rank = self.variable(kind);
                self.ranks.push(Rank { input: regs[0], out: rank.reg });
                Ok(rank)
            }
            Over::Group => Ok(self.metric(identity, regs, kind, |out| {
                aggregate.dispatch(Groups { inputs: regs, out })
            })),
            Over::Top(top) => {
                self.require_state()?;
                Ok(Val { reg: self.top(top, identity, aggregate, regs), kind, constant: None })
            }
            _ => aggregate.dispatch(Emit { compiler: self, over, inputs, kind }),
        }
    }

    fn metric(
        &mut self,
        mut identity: Vec<Word>,
        inputs: [Reg; 2],
        kind: ColumnType,
        make: impl FnOnce(Reg) -> Box<dyn Grouped>,
    ) -> Val {
        let (window, width) = (self.scope.window, width(&kind));
        identity.push(window as Word);
        let reg = self.grouped.get(&identity).copied().unwrap_or_else(|| {
            let out = self.allocate(width);
            self.metrics.push(Metric { state: make(out), inputs, out, width, window });
            self.grouped.insert(identity, out);
            out
        });
        Val { reg, kind, constant: None }
    }

    /// The aggregate is computed afresh, but only when a row enters or leaves the top.
    fn top(
        &mut self,
        top: &Top,
        identity: Vec<Word>,
        aggregate: Aggregate,
        [x, y]: [Reg; 2],
    ) -> Reg {
        let (reach, order, count) = (Reach::of(&top.within), top.order.reg, top.count);
        let direction = if top.prefers_latest { -1 } else { 1 };
        let identity =
            [&identity, &Reach::identity(reach)[..], &[order.id(), count as Word, direction]];
        self.emit(&identity.concat(), 1, |out| {
            let (mut scratch, mut chosen) =
                (aggregate.dispatch(Groups { inputs: [x, y], out }), Vec::new());
            scratch.reset(0, false);
            Keyed::new(Leaders::default(), move |leaders, registers| {
                let Leaders { sorted, arrivals, times, seen, cutoff, result } = leaders;
                *seen += 1;
                let entry = [registers[order], *seen * direction, registers[x], registers[y]];
                let counts =
                    |entry: Entry| entry[0] != NULL && cutoff.is_none_or(|last| entry <= last);
                let mut has_changed = *seen == 1 || counts(entry);
                if let Some(reach) = reach {
                    reach.advance(times, registers, || {
                        if let Some(oldest) =
                            arrivals.pop_front().filter(|oldest| oldest[0] != NULL)
                        {
                            has_changed |= counts(oldest);
                            sorted.remove(oldest);
                        }
                    });
                    arrivals.push_back(entry);
                }
                if counts(entry) || reach.is_some() && entry[0] != NULL {
                    sorted.insert(entry);
                }
                if reach.is_none() && sorted.len() > count {
                    sorted.remove(sorted.get(count));
                }
                if has_changed {
                    chosen.clear();
                    chosen.extend(sorted.iter().take(count));
                    *cutoff = chosen.get(count - 1).copied();
                    scratch.clear(0);
                    scratch.add_rows(0, chosen.as_flattened(), 4, 2, 3);
                    scratch.finish(0, registers);
                    *result = registers[out];
                }
                registers[out] = *result;
            })
        })
    }

    /// The values in a window, oldest first.
    pub(super) fn list(&mut self, over: &Over, x: &Val, capacity: usize) -> Result<Val> {
        let element = if x.kind == ColumnType::Bool { ColumnType::I64 } else { x.kind.clone() };
        let capacity = if let Over::Rows { rows, .. } = over { *rows } else { capacity };
        let (kind, x) = (ColumnType::List(Box::new(element), capacity), x.reg);
        if kind.size() > MAX_ROW_BYTES {
            bail!("a list of {capacity} values does not fit a row of {MAX_ROW_BYTES} bytes");
        }
        let identity = vec![x.id(), capacity as Word];
        if let Over::Group = over {
            return Ok(
                self.metric(identity, [x, x], kind, |out| Box::new(Lister::new(x, out, capacity)))
            );
        }
        let Some(reach) = Reach::of(over) else {
            bail!("a list needs a window of rows or of time")
        };
        self.require_state()?;
        let identity = [&identity, &Reach::identity(Some(reach))[..]].concat();
        let reg = self.emit(&identity, width(&kind), |out| {
            Keyed::new((VecDeque::new(), Times::default()), move |(values, times), registers| {
                reach.advance(times, registers, || _ = values.pop_front());
                values.push_back(registers[x]);
                registers.set_list(out, capacity, values.iter().copied());
            })
        });
        Ok(Val { reg, kind, constant: None })
    }
}
