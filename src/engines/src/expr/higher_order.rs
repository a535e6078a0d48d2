//! Functions that take functions, and those that feed on their own earlier results.

use super::call::{Call, MAX_ROWS};
use super::compiler::{Compiler, Scope};
use super::io::null_of;
use super::syntax::{Arg, Expr, Node};
use super::types::{Term, Val};
use super::windows::Over;
use crate::code::{Backend, Op, Program};
use crate::error::{PlanError, Result, bail};
use crate::word::NAN;
use tickweir_schema::ColumnType::F64;

/// A recursion: `step`, in which `self` is the previous result, unless `instead` applies.
struct Recursion {
    step: Expr,
    over: Option<Over>,
    /// A condition, and the result while it holds.
    instead: (Val, Val),
    /// Stands for the result before the first. Without one, `step` starts at the second row.
    seed: Option<Val>,
}

/// A call of the function that `function` names.
fn invoke(function: &Expr, args: impl IntoIterator<Item = Expr>) -> Result<Expr> {
    let unnamed = || PlanError::new("expected the name of a function").at(&function.span);
    let call = Expr::call(function.bare_name().ok_or_else(unnamed)?, args);
    Ok(Expr { span: function.span.clone(), ..call })
}

/// The items of `[a, b]`, or a lone expression.
fn spread(args: &Expr) -> Vec<Expr> {
    if let Node::List(items) = &*args.node { items.clone() } else { vec![args.clone()] }
}

impl Compiler<'_> {
    pub(super) fn higher_order_function(&mut self, call: &Call) -> Result<Option<Term>> {
        Ok(Some(match &*call.name {
            "moving" => {
                let [function, args, window] = call.bind("func, args, window")?;
                let over = Over::Rows { rows: self.rows(&window)?, warms_up: true };
                self.over(over, &invoke(&function, spread(&args))?)?
            }
            "tmoving" => {
                let [function, time, args, window] = call.bind("func, t, args, window")?;
                let (time, width) = self.time_window(&time, &window)?;
                self.over(Over::Time { time, width }, &invoke(&function, spread(&args))?)?
            }
            "window" => self.offset_window(call.bind("func, args, first, last")?)?,
            "movingwindowdata" => self.term(&Expr::call("mlist", call.bind::<2>("x, window")?))?,
            "tmovingwindowdata" => {
                self.term(&Expr::call("tmlist", call.bind::<4>("t, x, window, capacity=64")?))?
            }
            "bycolumn" => {
                let args = call.positional()?;
                let [function, columns, rest @ ..] = &args[..] else {
                    bail!("the form is `byColumn(func, [a, b], ...)`")
                };
                let each = |column| {
                    invoke(function, [column].into_iter().chain(rest.iter().copied().cloned()))
                };
                self.term(&Expr::new(Node::List(
                    spread(columns).into_iter().map(each).collect::<Result<_>>()?,
                )))?
            }
            "talib" => self.talib(call.args)?,
            "talibnull" => {
                let values = call.positional()?.into_iter().map(|arg| self.scalar(arg));
                let values = values.collect::<Result<Vec<_>>>()?;
                let started = self.started(&values)?;
                Term::Tuple(
                    values.iter().map(|value| self.only_if(&started, value).into()).collect(),
                )
            }
            "segmentby" => self.segment_by(call.bind("func, args, segment")?)?,
            _ => match self.recursion(call)? {
                Some(recursion) => self.recur(recursion)?.into(),
                None => return Ok(None),
            },
        }))
    }

    fn over(&mut self, over: Over, call: &Expr) -> Result<Term> {
        self.scoped(Scope { over: Some(over), ..self.scope.clone() }, |this| this.term(call))
    }

    fn offset_window(&mut self, [function, args, first, last]: [Expr; 4]) -> Result<Term> {
        let back = |offset| Expr::call("neg", [offset]);
        let lag = self.count_between(&back(last.clone()), 0, MAX_ROWS);
        let reach = self.count_between(&back(first), *lag.as_ref().unwrap_or(&0) as i64, MAX_ROWS);
        let (Ok(lag), Ok(reach)) = (lag, reach) else {
            bail!("a window runs between two constant offsets, with first <= last <= 0");
        };
        let over = Over::Rows { rows: reach - lag + 1, warms_up: false };
        let result = self.over(over, &invoke(&function, spread(&args))?)?;
        self.term(&Expr::call("move", [Expr::known(result), back(last)]))
    }

    /// Whether a row has yet come in which no value is null.
    fn started(&mut self, values: &[Val]) -> Result<Val> {
        let known = |value: &Val| Expr::call("isvalid", [Expr::known(value.clone())]);
        let all = values.iter().map(known).reduce(|a, b| Expr::call("and", [a, b]));
        self.value(&Expr::call("cummax", [all.unwrap_or(Expr::new(Node::Bool(true)))]))
    }

    /// Compiles an inner program. Its operations share nothing with those outside it.
    fn inner(&mut self, expr: &Expr, over: Option<Over>) -> Result<(Program, Term)> {
        self.require_state()?;
        self.program(Scope { over, ..self.scope.clone() }, |this| this.term(expr))
    }

    /// Runs a function only from the first row in which none of its series is null.
    fn talib(&mut self, args: &[Arg]) -> Result<Term> {
        let Some((function, args)) = args.split_first() else {
            bail!("the form is `talib(func, x, ...)`")
        };
        let terms = args.iter().map(|arg| self.term(&arg.value)).collect::<Result<Vec<_>>>()?;
        let series: Vec<_> = (terms.iter())
            .filter_map(|term| {
                if let Term::Value(v @ Val { constant: None, .. }) = term {
                    Some(v.clone())
                } else {
                    None
                }
            })
            .collect();
        let (program, result) =
            self.inner(&invoke(&function.value, terms.into_iter().map(Expr::known))?, None)?;
        let (started, values) = (self.started(&series)?, self.terms(&Expr::known(result.clone()))?);
        let values = values.into_iter().map(|term| self.scalar(&Expr::known(term)));
        let (values, graph) = (values.collect::<Result<Vec<_>>>()?, &self.graph);
        let pairs: Vec<_> =
            values.iter().map(|v| [v.ir(graph), graph.int(null_of(&v.kind))]).collect();
        let regs: Vec<_> =
            graph.run_if(started.ir(graph), &program, &pairs).iter().map(|v| v.id).collect();
        let mut outs: Vec<Term> =
            regs.into_iter().zip(values).map(|(reg, v)| self.val(reg, v.kind).into()).collect();
        Ok(if let Term::Tuple(_) = result { Term::Tuple(outs) } else { outs.remove(0) })
    }

    /// Starts a function over whenever `segment` changes.
    fn segment_by(&mut self, [function, args, segment]: [Expr; 3]) -> Result<Term> {
        let args = self.terms(&args)?.into_iter().map(Expr::known);
        let segment = self.scalar(&segment)?;
        let (segment, start) = (self.sortable(&segment), self.graph.record_width());
        let (program, result) = self.inner(&invoke(&function, args)?, Some(Over::Cumulative))?;
        let (graph, segment) = (&self.graph, segment.ir(&self.graph));
        let (state, current) = (start..graph.record_width(), graph.key_cells(&[0]).start());
        graph.restart_if(graph.read(current, false).with(Op::Unequal, segment), state);
        graph.write(current, segment);
        graph.run(&program);
        Ok(result)
    }

    /// The function's call on its own earlier result and on `args`, which are compiled here.
    fn step(&mut self, function: &Expr, args: &Expr) -> Result<Expr> {
        let args = self.terms(args)?.into_iter().map(Expr::known);
        invoke(function, [Expr::column("self")].into_iter().chain(args))
    }

    fn within_first(&mut self, rows: usize, initial: &Expr) -> Result<(Val, Val)> {
        let rows = self.int(rows as i64);
        Ok((self.template("cumcount(1) <= n", &[("n", &rows)])?, self.float(initial)?))
    }

    fn recursion(&mut self, call: &Call) -> Result<Option<Recursion>> {
        let plain = |step, instead| Recursion { step, over: None, instead, seed: None };
        Ok(Some(match &*call.name {
            "conditionaliterate" => {
                let [condition, value, step] = call.bind("condition, value, step")?;
                plain(step, (self.condition(&condition)?, self.float(&value)?))
            }
            "stateiterate" => {
                let [x, initial, rows, step, weights] =
                    call.bind("x, initial, initial_window, step, weights=null")?;
                let weights = if self.is_absent(&weights)? {
                    vec![0.5; 2]
                } else {
                    self.constants(&weights)?
                };
                let [a, b] = weights[..] else { bail!("`weights` is a list of two numbers") };
                let scaled = |by, expr| Expr::call("*", [Expr::new(Node::Float(by)), expr]);
                let step =
                    Expr::call("+", [scaled(a, Expr::known(self.float(&x)?)), scaled(b, step)]);
                let rows = self.rows(&rows)?;
                plain(step, self.within_first(rows, &initial)?)
            }
            "accumulate" => {
                let [function, x, initial] = call.bind("func, x, init=null")?;
                let seed =
                    if self.is_absent(&initial)? { None } else { Some(self.float(&initial)?) };
                let instead = self.within_first(seed.is_none().into(), &x)?;
                Recursion { seed, ..plain(self.step(&function, &x)?, instead) }
            }
            "genericstateiterate" => {
                let [args, initial, window, function] = call.bind("args, initial, window, func")?;
                let rows = self.count_between(&window, 0, MAX_ROWS)?;
                let over = Some(Over::Rows { rows: rows.max(1), warms_up: false });
                let (step, instead) =
                    (self.step(&function, &args)?, self.within_first(rows, &initial)?);
                Recursion {
                    step,
                    over,
                    seed: Some(instead.1.clone()).filter(|_| rows == 0),
                    instead,
                }
            }
            "generictstateiterate" => {
                let [time, args, initial, window, function] =
                    call.bind("t, args, initial, window, func")?;
                let (time, width) = self.time_window(&time, &window)?;
                let values = [("t", &time), ("w", &self.int(width))];
                let instead =
                    (self.template("t - cumfirst_not(t) < w", &values)?, self.float(&initial)?);
                let over = Some(Over::Time { time: self.template("prev(t)", &values)?, width });
                Recursion { over, ..plain(self.step(&function, &args)?, instead) }
            }
            _ => return Ok(None),
        }))
    }

    fn recur(&mut self, Recursion { step, over, instead, seed }: Recursion) -> Result<Val> {
        self.require_state()?;
        let previous = self.variable(F64);
        let step = step.substitute(&[("self", Expr::known(previous.clone()))])?;
        let (program, next) =
            self.program(Scope { over, ..self.scope.clone() }, |this| this.float(&step))?;
        let graph = &self.graph;
        let cells = graph.key_cells(&[NAN, 0]);
        let (last, has_last) = (graph.read(cells.at(0), true), graph.read(cells.at(1), false));
        let (last, can_step) = match seed {
            Some(seed) => (has_last.select(last, seed.ir(graph)), graph.int(1)),
            None => (last, has_last),
        };
        graph.bind(previous.reg, last);
        let stepped = graph.run_if(can_step, &program, &[[next.ir(graph), graph.int(NAN)]])[0];
        let result = instead.0.ir(graph).above(0).select(instead.1.ir(graph), stepped);
        graph.write(cells.at(0), result);
        graph.write(cells.at(1), 1);
        Ok(self.val(result.id, F64))
    }
}
