//! Functions of a key's earlier rows.

use super::call::{Call, MAX_ROWS};
use super::compiler::Compiler;
use super::io::null_of;
use super::program::Keyed;
use super::syntax::Expr;
use super::types::{Term, Val};
use super::windows::Times;
use crate::error::Result;
use crate::prefetch::prefetch_ends;
use crate::word::{Class, NAN, NULL, Word, by_class, finite, float, word};
use std::collections::VecDeque;
use std::mem::replace;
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
                    None,
                    |last, [initial, factor, x]| {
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
        match rows {
            0 => Ok(x),
            1 => self.stateful([&x], &[null], kind, null, |last, [x]| replace(last, x)),
            _ => self.scattered(
                [&x],
                &[null, rows as Word],
                kind,
                (VecDeque::new(), Some(prefetch_ends)),
                move |held, [x]| {
                    let oldest = if held.len() == rows { held.pop_front() } else { None };
                    held.push_back(x);
                    oldest.unwrap_or(null)
                },
            ),
        }
    }

    fn shift_in_time(&mut self, [time, x, width]: [Expr; 3]) -> Result<Val> {
        let ((time, width), x) = (self.time_window(&time, &width)?, self.scalar(&x)?);
        let null = null_of(&x.kind);
        let fresh = (Times::default(), VecDeque::new(), null);
        self.stateful(
            [&time, &x],
            &[width, null],
            x.kind.clone(),
            fresh,
            move |state, [time, x]| {
                let (times, held, passed) = state;
                times.advance(time, width, || *passed = held.pop_front().unwrap_or(null));
                held.push_back(x);
                *passed
            },
        )
    }

    fn fill_forward(&mut self, [x, limit]: [Expr; 2]) -> Result<Val> {
        let x = self.scalar(&x)?;
        let limit = if self.is_absent(&limit)? { Word::MAX } else { self.rows(&limit)? as Word };
        by_class!(x.is_float(), C => {
            self.stateful([&x], &[limit], x.kind.clone(), (C::NULL, 0), move |(last, age), [x]| {
                (*last, *age) = if C::is_null(x) { (*last, *age + 1) } else { (x, 0) };
                if *age <= limit { *last } else { C::NULL }
            })
        })
    }

    /// The value before the current run of equal values. A null ends a run.
    fn previous_state(&mut self, [x]: [Expr; 1]) -> Result<Val> {
        let x = self.scalar(&x)?;
        by_class!(x.is_float(), C => {
            self.stateful([&x], &[], x.kind.clone(), [C::NULL; 3], |[last, known, before], [x]| {
                if C::read(replace(last, x)) != C::read(x) {
                    *before = *known;
                }
                if !C::is_null(x) {
                    *known = x;
                }
                *before
            })
        })
    }

    /// How many rows in a row before this one are strictly lower, or strictly higher.
    fn range(&mut self, is_top: bool, [x]: [Expr; 1]) -> Result<Val> {
        let x = self.ordered(&x)?;
        let height = if is_top { self.sortable(&x) } else { self.reversed(&x) };
        self.stateful(
            [&height],
            &[],
            I64,
            (Vec::new(), 0),
            |(peaks, seen): &mut (Vec<[Word; 2]>, Word), [x]| {
                *seen += 1;
                if x == NULL {
                    return NULL;
                }
                while peaks.pop_if(|[height, _]| *height < x).is_some() {}
                let blocker = peaks.last().map_or(0, |&[_, row]| row);
                peaks.pop_if(|[height, _]| *height == x);
                peaks.push([x, *seen]);
                *seen - blocker - 1
            },
        )
    }

    /// How many rows back from this one it takes for `x` to add up to `y`, or 0 if all are too few.
    fn bars_to_reach(&mut self, [x, target]: [Expr; 2]) -> Result<Val> {
        let (x, target) = (self.float(&x)?, self.float(&target)?);
        self.stateful([&x, &target], &[], I64, (Vec::new(), 0.0), |(starts, total), [x, target]| {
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
        })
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
        let (class, left) = (self.class(&class)?.reg, self.class(&left)?.reg);
        let (kind, x, before) = (x.kind.clone(), x.reg, before.reg);
        let identity = [x.id(), before.id(), class.id(), left.id(), classes as Word];
        macro_rules! regroup {
            ($class:ty, $add:expr, $subtract:expr) => {
                self.emit(&identity, MAX_CLASSES, |out| {
                    Keyed::new([0; MAX_CLASSES], move |totals, registers| {
                        let mut change = |class: Word, value: Word, by: fn(Word, Word) -> Word| {
                            if (class as usize) < classes && !<$class>::is_null(value) {
                                let total = &mut totals[class as usize % MAX_CLASSES];
                                *total = by(*total, value);
                            }
                        };
                        change(registers[left], registers[before], $subtract);
                        change(registers[class], registers[x], $add);
                        (0..MAX_CLASSES).for_each(|i| registers[out.plus(i)] = totals[i]);
                    })
                })
            };
        }
        let first = if kind == F64 {
            regroup!(f64, |a, b| word(float(a) + float(b)), |a, b| word(float(a) - float(b)))
        } else {
            regroup!(i64, |a, b| exact(a, a.checked_add(b)), |a, b| exact(a, a.checked_sub(b)))
        };
        let total =
            |class| Val { reg: first.plus(class), kind: kind.clone(), constant: None }.into();
        Ok(Term::Tuple((0..classes).map(total).collect()))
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
        self.stateful([&x], &identity, F64, VecDeque::new(), move |held, [x]| {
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

/// A total that has once overflowed stays null.
#[inline(always)]
fn exact(before: Word, after: Option<Word>) -> Word {
    after.filter(|_| before != NULL).unwrap_or(NULL)
}
