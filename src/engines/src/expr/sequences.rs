//! Functions of a key's earlier rows.

use super::call::{Call, MAX_ROWS};
use super::compiler::Compiler;
use super::io::null_of;
use super::syntax::Expr;
use super::types::{Term, Val};
use super::windows::Times;
use crate::error::Result;
use crate::ring::Ring;
use crate::word::{Class, NAN, NULL, Word, finite, float, word};
use std::collections::VecDeque;
use tickweir_schema::ColumnType::{self, F64, I64};

const MAX_CLASSES: usize = 8;

impl Compiler<'_> {
    pub(super) fn sequence_function(&mut self, call: &Call) -> Result<Option<Term>> {
        let value = match &*call.name {
            "prev" | "move" | "lag" => self.shift(call.bind("x, n=1")?)?,
            "tmove" => self.shift_in_time(call.bind("t, x, window")?)?,
            "ffill" => self.fill_forward(call.bind("x, limit=null")?)?,
            "prevstate" => self.previous_state(call.bind("x")?)?,
            "toprange" | "lowrange" => self.range(call.name == "toprange", call.bind("x")?)?,
            "sumbars" => self.bars_to_reach(call.bind("x, y")?)?,
            "iterate" => {
                let [initial, factor, x] = call.bind("init, coeff, input")?;
                let (initial, factor, x) =
                    (self.float(&initial)?, self.float(&factor)?, self.float(&x)?);
                self.stateful(
                    [&initial, &factor, &x],
                    &[],
                    F64,
                    |last: &mut Option<Word>, [initial, factor, x]| {
                        *last.insert(finite(
                            float(last.unwrap_or(initial)) * float(factor) + float(x),
                        ))
                    },
                )?
            }
            "dynamicgroupcumsum" => {
                let [x, before, rest @ ..] =
                    call.bind::<5>("x, prev_x, class, prev_class, classes")?;
                let values = [self.number(&x)?, self.number(&before)?].map(Expr::known);
                let values = self.unify(&[&values[0], &values[1]])?;
                return self.regroup(&values[0], &values[1], rest).map(Some);
            }
            "dynamicgroupcumcount" => {
                let one = self.int(1);
                return self
                    .regroup(&one, &one, call.bind("class, prev_class, classes")?)
                    .map(Some);
            }
            _ => return Ok(None),
        };
        Ok(Some(value.into()))
    }

    fn shift(&mut self, [x, rows]: [Expr; 2]) -> Result<Val> {
        let (x, rows) = (self.scalar(&x)?, self.count_between(&rows, 0, MAX_ROWS)?);
        let (kind, null) = (x.kind.clone(), null_of(&x.kind));
        if rows > 0 {
            self.require_state()?;
        }
        match rows {
            0 => Ok(x),
            1 => Ok(self.once([&x], &[null], kind, |graph, [x]| {
                let place = graph.key_cells(&[null]).start();
                let last = graph.read(place, x.is_float);
                graph.write(place, x);
                last
            })),
            _ => {
                self.scattered([&x], &[null, rows as Word], kind, move |held: &mut Ring<_>, [x]| {
                    if held.len() == rows {
                        return held.cycle(x).unwrap_or(null);
                    }
                    held.push(x);
                    null
                })
            }
        }
    }

    fn shift_in_time(&mut self, [time, x, width]: [Expr; 3]) -> Result<Val> {
        let ((time, width), x) = (self.time_window(&time, &width)?, self.scalar(&x)?);
        let null = null_of(&x.kind);
        let step = move |(times, held, passed): &mut (Times, Ring<_>, Option<_>),
                         [time, x]: [Word; 2]| {
            times.advance(time, width, || *passed = held.pop());
            held.push(x);
            passed.unwrap_or(null)
        };
        self.stateful([&time, &x], &[width, null], x.kind.clone(), step)
    }

    fn fill_forward(&mut self, [x, limit]: [Expr; 2]) -> Result<Val> {
        let x = self.scalar(&x)?;
        let limit = if self.is_absent(&limit)? { Word::MAX } else { self.rows(&limit)? as Word };
        let null = null_of(&x.kind);
        self.require_state()?;
        Ok(self.once([&x], &[limit, null], x.kind.clone(), |graph, [x]| {
            let cells = graph.key_cells(&[null, 0]);
            let last = x.is_null().select(graph.read(cells.at(0), x.is_float), x);
            let age = x.is_null().select(graph.read(cells.at(1), false) + 1, 0);
            graph.write(cells.at(0), last);
            graph.write(cells.at(1), age);
            last.null_if(age.above(limit))
        }))
    }

    /// The value before the current run of equal values. A null ends a run.
    fn previous_state(&mut self, [x]: [Expr; 1]) -> Result<Val> {
        let x = self.scalar(&x)?;
        let null = null_of(&x.kind);
        self.require_state()?;
        Ok(self.once([&x], &[null], x.kind.clone(), |graph, [x]| {
            let cells = graph.key_cells(&[null; 3]);
            let [last, known, before] = [0, 1, 2].map(|i| graph.read(cells.at(i), x.is_float));
            let state = [x, x.is_null().select(known, x), last.equals(x).select(before, known)];
            (0..3).for_each(|i| graph.write(cells.at(i), state[i]));
            state[2]
        }))
    }

    /// How many rows in a row before this one are strictly lower, or strictly higher.
    fn range(&mut self, is_top: bool, [x]: [Expr; 1]) -> Result<Val> {
        let x = self.ordered(&x)?;
        let height = if is_top { self.sortable(&x) } else { self.reversed(&x) };
        self.stateful([&height], &[], I64, |(peaks, seen): &mut (Vec<[Word; 2]>, Word), [x]| {
            *seen += 1;
            if x == NULL {
                return NULL;
            }
            while peaks.pop_if(|[height, _]| *height < x).is_some() {}
            let blocker = peaks.last().map_or(0, |&[_, row]| row);
            peaks.pop_if(|[height, _]| *height == x);
            peaks.push([x, *seen]);
            *seen - blocker - 1
        })
    }

    /// How many rows back from this one it takes for `x` to add up to `y`, or 0 if all are too few.
    fn bars_to_reach(&mut self, [x, target]: [Expr; 2]) -> Result<Val> {
        let (x, target) = (self.float(&x)?, self.float(&target)?);
        self.stateful(
            [&x, &target],
            &[],
            I64,
            |(starts, total): &mut (Vec<f64>, f64), [x, target]| {
                starts.push(*total);
                *total += float(x).max(0.0);
                if f64::is_null(target) {
                    return NULL;
                }
                // Gallop back, so that the cost follows the answer and not the day's length.
                let reaches = |start: &f64| *total - start >= float(target);
                let mut reach = 1;
                while reach < starts.len() && !reaches(&starts[starts.len() - reach]) {
                    reach *= 2;
                }
                let recent = &starts[starts.len().saturating_sub(reach)..];
                recent
                    .partition_point(reaches)
                    .checked_sub(1)
                    .map_or(0, |at| (recent.len() - at) as Word)
            },
        )
    }

    /// Moves a running value from its previous class's total to its present one's.
    fn regroup(
        &mut self,
        x: &Val,
        before: &Val,
        [class, left, classes]: [Expr; 3],
    ) -> Result<Term> {
        self.require_state()?;
        let classes = self.count_between(&classes, 2, MAX_CLASSES as i64)?;
        let (args, mut totals) = ([x, before, &self.class(&class)?, &self.class(&left)?], None);
        let moved = self.once(args, &[classes as Word], I64, |graph, args| {
            let cells = *totals.insert(graph.key_cells(&[0; MAX_CLASSES]));
            // SAFETY: the cells are this many words.
            let state = unsafe { cells.cast() };
            match args[0].is_float {
                true => graph
                    .call(state, args, move |all, args| regroup(all, classes, args, add_floats)),
                false => graph
                    .call(state, args, move |all, args| regroup(all, classes, args, add_exactly)),
            }
        });
        // If the move was there already, so are its totals.
        let total = |class| {
            self.once([&moved], &[class as Word], x.kind.clone(), |graph, _| {
                graph.read(totals.expect("the move is new").at(class), x.is_float())
            })
        };
        Ok(Term::Tuple((0..classes).map(total).map(Term::from).collect()))
    }

    /// An enumeration's first label is class 0.
    fn class(&mut self, expr: &Expr) -> Result<Val> {
        match self.value(expr)? {
            label @ Val { kind: ColumnType::Enum(_), .. } => {
                self.template("CAST(x AS i64) - 1", &[("x", &label)])
            }
            _ => self.typed(expr, &I64),
        }
    }

    /// `weights` run from the oldest row to the newest.
    pub(super) fn weighted_mean(&mut self, x: &Expr, weights: &Expr) -> Result<Val> {
        let (x, weights) = (self.float(x)?, self.constants(weights)?);
        let identity: Vec<_> = weights.iter().copied().map(word).collect();
        self.stateful([&x], &identity, F64, move |held: &mut VecDeque<f64>, [x]| {
            if held.len() == weights.len() {
                held.pop_front();
            }
            held.push_back(float(x));
            let present = held.iter().zip(&weights).filter(|(x, _)| !x.is_nan());
            let (sum, weight) = present.fold((0.0, 0.0), |(s, t), (x, w)| (s + x * w, t + w));
            if held.len() < weights.len() { NAN } else { finite(sum / weight) }
        })
    }

    pub(super) fn constants(&mut self, list: &Expr) -> Result<Vec<f64>> {
        let terms = self.terms(list)?.into_iter();
        terms.map(|term| self.float_between(&Expr::known(term), -1e18, 1e18)).collect()
    }

    /// The items of a list, or a lone term.
    pub(super) fn terms(&mut self, list: &Expr) -> Result<Vec<Term>> {
        Ok(match self.term(list)? {
            Term::Tuple(terms) => terms,
            term => vec![term],
        })
    }
}

#[inline(always)]
fn regroup(
    totals: &mut [Word; MAX_CLASSES],
    classes: usize,
    [x, before, class, left]: [Word; 4],
    add: impl Fn(Word, Word, Word) -> Word,
) -> Word {
    for (class, value, sign) in [(left, before, -1), (class, x, 1)] {
        if (class as usize) < classes {
            let total = &mut totals[class as usize % MAX_CLASSES];
            *total = add(*total, value, sign);
        }
    }
    0
}

#[inline(always)]
fn add_floats(total: Word, x: Word, sign: Word) -> Word {
    if f64::is_null(x) { total } else { word(float(total) + sign as f64 * float(x)) }
}

/// A total that has once overflowed stays null.
#[inline(always)]
fn add_exactly(total: Word, x: Word, sign: Word) -> Word {
    if (x == NULL) | (total == NULL) { total } else { total.checked_add(sign * x).unwrap_or(NULL) }
}
