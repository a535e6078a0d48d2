//! Statistics by name. Any of them takes the prefix `cum`, `m` or `tm`, and the suffix `TopN`.

use super::call::{Call, MAX_ROWS, parameters};
use super::compiler::{Compiler, Scope};
use super::io::null_of;
use super::syntax::{Expr, Node};
use super::top::{Ties, Top};
use super::types::{Term, UNITS, Val};
use super::windows::Over;
use crate::aggregate::{Aggregate, Statistic};
use crate::error::{PlanError, Result, bail};
use tickweir_schema::ColumnType::{self, F64, I64, Money};

/// The parameters that come before a window's own, and those that come after.
fn signature(statistic: &str) -> Option<(&'static str, &'static str)> {
    Some(match statistic {
        "count" | "sum" | "sum2" | "sum3" | "sum4" | "prod" | "avg" | "mean" | "min" | "max"
        | "first" | "last" | "firstnot" | "lastnot" | "ifirstnot" | "ilastnot" | "imin"
        | "imax" | "iminlast" | "imaxlast" | "std" | "stddev" | "stdp" | "var" | "varp" | "sem"
        | "med" | "median" | "mode" | "nunique" | "positivestreak" | "maxpositivestreak"
        | "linearavg" => ("x", ""),
        "wsum" | "wavg" | "corr" | "covar" | "covarp" | "beta" | "slr" | "atimax" | "atimin" => {
            ("x, y", "")
        }
        "skew" | "kurtosis" => ("x", "biased=true"),
        "percentile" => ("x, percent", "interpolation='linear'"),
        "quantile" => ("x, q", "interpolation='linear'"),
        "searchk" => ("x, k", ""),
        "mad" => ("x", "use_median=false"),
        "mdd" => ("x", "ratio=true"),
        "rank" => ("x, ascending=true", "ignore_na=true, ties_method='min', percent=false"),
        "list" => ("x", "capacity=64"),
        _ => return None,
    })
}

/// Whether a built-in function of this name aggregates rows.
pub fn is_aggregate(name: &str) -> bool {
    signature(&crate::config::folded(name)).is_some()
}

struct Bound(Vec<(String, Expr)>);

impl Bound {
    fn get(&self, name: &str) -> &Expr {
        &self.0.iter().find(|(known, _)| known == name).expect("it is in the signature").1
    }
}

/// One statistic over one window.
struct Request<'a> {
    name: &'a str,
    args: &'a Bound,
    over: Over,
}

impl Compiler<'_> {
    pub(super) fn statistic_function(&mut self, call: &Call) -> Result<Option<Term>> {
        let (stem, is_top) =
            call.name.strip_suffix("topn").map_or((&*call.name, false), |s| (s, true));
        let split = |prefix: &'static str| {
            let name = stem.strip_prefix(prefix)?;
            signature(name)
                .filter(|_| !(is_top && prefix.is_empty()))
                .map(|found| (prefix, name, found))
        };
        let Some((prefix, name, (before, after))) =
            ["", "cum", "tm", "m"].into_iter().find_map(split)
        else {
            return Ok(None);
        };
        let parts = [
            (prefix == "tm", "t"),
            (true, before),
            (is_top, "s"),
            (prefix.ends_with('m') && prefix != "cum", "window"),
            (is_top, "top, ascending=true, ties_method=null"),
            (!after.is_empty(), after),
            (prefix == "m" && !is_top, "min_periods=null"),
            (true, "where=null"),
        ];
        let signature = parts.map(|(used, part)| used.then_some(part)).into_iter().flatten();
        let signature = signature.collect::<Vec<_>>().join(", ");
        let names = parameters(&signature).into_iter().map(|(name, _)| name.to_owned());
        let args = Bound(names.zip(call.bind_all(&signature)?).collect());
        if call.name == "mavg" && matches!(self.term(args.get("window"))?, Term::Tuple(_)) {
            return Ok(Some(self.weighted_mean(args.get("x"), args.get("window"))?.into()));
        }
        let mut over = self.window_of(prefix, name, &args)?;
        if is_top {
            over = Over::Top(Box::new(self.top_of(prefix, name, &args, over)?));
        }
        let mut request = Request { name, args: &args, over };
        if prefix != "m" || is_top || self.is_absent(args.get("min_periods"))? {
            return self.statistic(&request).map(Some);
        }
        if let Over::Rows { warms_up, .. } = &mut request.over {
            *warms_up = false;
        }
        let term = self.statistic(&request)?;
        self.at_least(&request, before == "x, y", term).map(Some)
    }

    fn window_of(&mut self, prefix: &str, name: &str, args: &Bound) -> Result<Over> {
        Ok(match prefix {
            "cum" => Over::Cumulative,
            "m" => Over::Rows { rows: self.rows(args.get("window"))?, warms_up: name != "count" },
            "tm" => {
                let (time, width) = self.time_window(args.get("t"), args.get("window"))?;
                Over::Time { time, width }
            }
            _ => match &self.scope.over {
                Some(over) => over.clone(),
                None if self.scope.aggregated.is_empty() => {
                    bail!(
                        "the aggregate `{name}` has no window here; try `cum{name}`, `m{name}` or `tm{name}`"
                    )
                }
                None => Over::Group,
            },
        })
    }

    fn top_of(&mut self, prefix: &str, name: &str, args: &Bound, within: Over) -> Result<Top> {
        if name == "rank" {
            bail!("`rank` has no top-N form");
        }
        let order = self.ordered(args.get("s"))?;
        let is_ascending = self.flag(args.get("ascending"))?;
        let ties = args.get("ties_method");
        let usual =
            if prefix != "m" || matches!(name, "skew" | "kurtosis") { "latest" } else { "oldest" };
        let ties = match self.is_absent(ties)? {
            true => usual.to_owned(),
            false => self.one_of(ties, &["oldest", "latest", "all"])?,
        };
        let ties = match &*ties {
            "oldest" => Ties::Oldest,
            "latest" => Ties::Latest,
            _ => Ties::All,
        };
        let order = if is_ascending { self.sortable(&order) } else { self.reversed(&order) };
        Ok(Top { within, order, count: self.rows(args.get("top"))?, ties })
    }

    fn one_of(&mut self, expr: &Expr, choices: &[&str]) -> Result<String> {
        let text = self.text(expr)?;
        let misfit = || PlanError::new(format!("expected '{}'", choices.join("' or '")));
        if choices.contains(&&*text) { Ok(text) } else { Err(misfit().at(&expr.span)) }
    }

    /// Null unless the window has `min_periods` values.
    fn at_least(&mut self, request: &Request, is_pair: bool, term: Term) -> Result<Term> {
        let least = self.count_between(request.args.get("min_periods"), 0, MAX_ROWS)?;
        let mut x = self.input(request, "x", Self::scalar)?;
        if is_pair {
            let y = self.input(request, "y", Self::scalar)?;
            x = self.template("CASE WHEN y IS NOT NULL THEN x END", &[("x", &x), ("y", &y)])?;
        }
        let (count, least) = (self.of(request, Statistic::Count, &x, I64)?, self.int(least as i64));
        let enough = self.template("n >= least", &[("n", &count), ("least", &least)])?;
        let mut guard = |term| self.settle(term).map(|value| self.only_if(&enough, &value).into());
        match term {
            Term::Tuple(terms) => {
                terms.into_iter().map(guard).collect::<Result<_>>().map(Term::Tuple)
            }
            term => guard(term),
        }
    }

    /// Compiles what is computed from each row before it enters the window.
    fn before<T>(&mut self, request: &Request, body: impl FnOnce(&mut Self) -> T) -> T {
        match request.over {
            Over::Group => self.per_row(body),
            _ if self.scope.over.is_none() => body(self),
            _ => self.scoped(Scope { over: None, ..self.scope.clone() }, body),
        }
    }

    fn input(
        &mut self,
        request: &Request,
        name: &str,
        read: impl FnOnce(&mut Self, &Expr) -> Result<Val>,
    ) -> Result<Val> {
        self.before(request, |this| {
            let (value, filter) = (read(this, request.args.get(name))?, request.args.get("where"));
            if this.is_absent(filter)? {
                return Ok(value);
            }
            let filter = this.condition(filter)?;
            Ok(this.only_if(&filter, &value))
        })
    }

    fn of(
        &mut self,
        request: &Request,
        statistic: Statistic,
        x: &Val,
        kind: ColumnType,
    ) -> Result<Val> {
        let units = if x.kind == Money { UNITS as f64 } else { 1.0 };
        let aggregate =
            Aggregate { units, ..Aggregate::new(statistic, x.is_float(), null_of(&kind)) };
        self.reduce(&request.over, aggregate, [x, x], kind)
    }

    /// A statistic of the inputs as floats.
    fn of_floats(
        &mut self,
        request: &Request,
        statistic: Statistic,
        parameter: f64,
    ) -> Result<Val> {
        // A variance of money is taken of its whole units, which floats hold exactly.
        let is_spread = matches!(statistic, Statistic::Var | Statistic::Std | Statistic::Sem);
        let mut units = 1.0;
        let x = self.input(request, "x", |this, x| match this.number(x)? {
            money @ Val { kind: Money, .. } if is_spread => {
                units = UNITS as f64;
                this.convert(Val { kind: I64, ..money }.into(), &F64)
            }
            x => this.convert(x.into(), &F64),
        })?;
        let is_pair = request.args.0.iter().any(|(name, _)| name == "y");
        let y = if is_pair { self.input(request, "y", Self::float)? } else { x.clone() };
        let aggregate =
            Aggregate { parameter, units, ..Aggregate::new(statistic, true, null_of(&F64)) };
        self.reduce(&request.over, aggregate, [&x, &y], F64)
    }

    /// An order statistic, whose type is that of `x` unless `kind` says otherwise.
    fn of_sorted(
        &mut self,
        request: &Request,
        (statistic, parameter): (Statistic, f64),
        read: fn(&mut Self, &Expr) -> Result<Val>,
        kind: Option<ColumnType>,
    ) -> Result<Val> {
        let x = self.input(request, "x", read)?;
        let key = self.before(request, |this| this.sortable(&x));
        let kind = kind.unwrap_or(x.kind.clone());
        let aggregate =
            Aggregate { parameter, ..Aggregate::new(statistic, x.is_float(), null_of(&kind)) };
        self.reduce(&request.over, aggregate, [&key, &key], kind)
    }

    fn sum_of(&mut self, request: &Request, template: &str, second: &str) -> Result<Val> {
        let x = self.input(request, "x", Self::number)?;
        let y = self.input(request, second, Self::number)?;
        let term = self.before(request, |this| this.template(template, &[("x", &x), ("y", &y)]))?;
        self.of(request, Statistic::Sum, &term, term.kind.clone())
    }

    fn statistic(&mut self, request: &Request) -> Result<Term> {
        use Statistic::*;
        let (name, args) = (request.name, request.args);
        let is_filtered = !matches!(*args.get("where").node, Node::Term(Term::Null));
        let mut plain = |statistic, read: fn(&mut Self, &Expr) -> Result<Val>, kind: Option<_>| {
            let x = self.input(request, "x", read)?;
            self.of(request, statistic, &x, kind.unwrap_or(x.kind.clone()))
        };
        let value = match name {
            "count" => plain(Count, Self::scalar, Some(I64))?,
            "sum" => plain(Sum, Self::number, None)?,
            "avg" | "mean" => plain(Avg, Self::number, Some(F64))?,
            "min" => plain(Min, Self::ordered, None)?,
            "max" => plain(Max, Self::ordered, None)?,
            "first" if !is_filtered => plain(First, Self::scalar, None)?,
            "last" if !is_filtered => plain(Last, Self::scalar, None)?,
            "first" | "firstnot" => plain(FirstNot, Self::scalar, None)?,
            "last" | "lastnot" => plain(LastNot, Self::scalar, None)?,
            "ifirstnot" => plain(IFirstNot, Self::scalar, Some(I64))?,
            "ilastnot" => plain(ILastNot, Self::scalar, Some(I64))?,
            "sum2" => self.sum_of(request, "CAST(x AS f64) * x", "x")?,
            "sum3" => self.sum_of(request, "CAST(x AS f64) * x * x", "x")?,
            "sum4" => self.sum_of(request, "CAST(x AS f64) * x * x * x", "x")?,
            "wsum" => self.sum_of(request, "x * y", "y")?,
            "wavg" => {
                let total = self.sum_of(request, "x * y", "y")?;
                let weight = self.sum_of(request, "CASE WHEN x IS NOT NULL THEN y END", "y")?;
                self.combine("/", total, weight)?
            }
            "slr" => {
                let both =
                    [self.of_floats(request, Intercept, 0.0)?, self.of_floats(request, Beta, 0.0)?];
                return Ok(Term::Tuple(both.map(Term::from).into()));
            }
            "imin" | "imax" | "iminlast" | "imaxlast" | "atimin" | "atimax" => {
                self.peak(request)?
            }
            "rank" => self.rank(request)?,
            "list" if is_filtered => bail!("a list takes no `FILTER`"),
            "list" => {
                let (x, capacity) =
                    (self.input(request, "x", Self::scalar)?, self.rows(args.get("capacity"))?);
                self.list(&request.over, &x, capacity)?
            }
            _ => self.distribution(request)?,
        };
        Ok(value.into())
    }

    fn distribution(&mut self, request: &Request) -> Result<Val> {
        use Statistic::*;
        let (name, args) = (request.name, request.args);
        let (statistic, parameter) = match name {
            "std" | "stddev" => (Std, 1.0),
            "stdp" => (Std, 0.0),
            "var" => (Var, 1.0),
            "varp" => (Var, 0.0),
            "sem" => (Sem, 1.0),
            "covar" => (Covar, 1.0),
            "covarp" => (Covar, 0.0),
            "corr" => (Corr, 0.0),
            "beta" => (Beta, 0.0),
            "prod" => (Prod, 0.0),
            "linearavg" => (Ramp, 0.0),
            "skew" => (Skew, f64::from(!self.flag(args.get("biased"))?)),
            "kurtosis" => (Kurtosis, f64::from(!self.flag(args.get("biased"))?)),
            "mdd" => (if self.flag(args.get("ratio"))? { DrawdownRatio } else { Drawdown }, 0.0),
            "positivestreak" | "maxpositivestreak" => {
                let statistic = if name == "positivestreak" { Streak } else { LongestStreak };
                let sum = self.of_floats(request, statistic, 0.0)?;
                let kind = self.input(request, "x", Self::number)?.kind;
                return self.cast(sum, kind);
            }
            _ => return self.order_statistic(request),
        };
        self.of_floats(request, statistic, parameter)
    }

    fn order_statistic(&mut self, request: &Request) -> Result<Val> {
        use Statistic::*;
        let (name, args) = (request.name, request.args);
        let wanted = match name {
            "mode" => return self.of_sorted(request, (Mode, 0.0), Self::scalar, None),
            "nunique" => return self.of_sorted(request, (Distinct, 0.0), Self::scalar, Some(I64)),
            "searchk" => {
                let rank = self.count_between(args.get("k"), 0, MAX_ROWS)?;
                return self.of_sorted(request, (Kth, rank as f64), Self::ordered, None);
            }
            "mad" if self.flag(args.get("use_median"))? => (MedianDeviation, 0.0),
            "mad" => (MeanDeviation, 0.0),
            "percentile" => {
                (Quantile, self.float_between(args.get("percent"), 0.0, 100.0)? / 100.0)
            }
            "quantile" => (Quantile, self.float_between(args.get("q"), 0.0, 1.0)?),
            _ => (Quantile, 0.5),
        };
        if matches!(name, "percentile" | "quantile") {
            self.one_of(args.get("interpolation"), &["linear"])?;
        }
        self.of_sorted(request, wanted, Self::float, None)
    }

    fn peak(&mut self, request: &Request) -> Result<Val> {
        let (name, x) = (request.name, self.input(request, "x", Self::ordered)?);
        let height = self.before(request, |this| {
            if name.contains("min") { this.reversed(&x) } else { this.sortable(&x) }
        });
        if name.starts_with("at") {
            let y = self.input(request, "y", Self::scalar)?;
            let (statistic, null) = (Statistic::AtIMax, null_of(&y.kind));
            let aggregate = Aggregate::new(statistic, false, null);
            return self.reduce(&request.over, aggregate, [&height, &y], y.kind.clone());
        }
        let statistic = if name.ends_with("last") { Statistic::IMaxLast } else { Statistic::IMax };
        self.of(request, statistic, &height, I64)
    }

    fn rank(&mut self, request: &Request) -> Result<Val> {
        let args = request.args;
        let (is_ascending, ignores_nulls) =
            (self.flag(args.get("ascending"))?, self.flag(args.get("ignore_na"))?);
        let ties = self.one_of(args.get("ties_method"), &["min", "max", "average"])?;
        let x = self.input(request, "x", Self::ordered)?;
        let key = self.before(request, |this| {
            let key = this.sortable(&x);
            if ignores_nulls {
                key
            } else {
                this.apply([&key], I64, |[key]| key.is_null().select(-i64::MAX, key))
            }
        });
        let ahead = |this: &mut Self, is_ascending: bool| {
            let key =
                if is_ascending { key.clone() } else { this.before(request, |c| c.reversed(&key)) };
            this.of(request, Statistic::Below, &key, I64)
        };
        let mut rank = ahead(self, is_ascending)?;
        let is_percent = self.flag(args.get("percent"))?;
        if ties == "min" && !is_percent {
            return Ok(rank);
        }
        let count = self.of(request, Statistic::Count, &key, I64)?;
        if ties != "min" {
            let above = ahead(self, !is_ascending)?;
            let text = if ties == "max" { "n - 1 - above" } else { "(n - 1 - above + below) / 2" };
            rank = self.template(text, &[("n", &count), ("above", &above), ("below", &rank)])?;
        }
        if is_percent {
            self.template("(r + 1) / n", &[("r", &rank), ("n", &count)])
        } else {
            Ok(rank)
        }
    }
}
