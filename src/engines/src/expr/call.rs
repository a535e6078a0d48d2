//! Calls: matching arguments to parameters, and finding the function.

use super::compiler::Compiler;
use super::syntax::{Arg, Expr, Node};
use super::types::{Term, Val};
use crate::config::{FunctionConfig, folded};
use crate::error::{PlanError, Result, bail};
use crate::word::{NULL, float};
use foldhash::HashMap;
use tickweir_schema::ColumnType;

pub(super) const MAX_ROWS: i64 = 1_000_000;

/// Built-in functions that are written in the language itself: name, parameters and body.
const DEFINITIONS: &[(&str, &str, &str)] = &[
    ("between", "x, low, high", "x >= low AND x <= high"),
    ("nullif", "x, y", "CASE WHEN x = y THEN NULL ELSE x END"),
    ("isvalid", "x", "x IS NOT NULL"),
    ("square", "x", "x * x"),
    ("hour", "time", "div(time_of_day(time), '1h')"),
    ("minute", "time", "div(time_of_day(time), '1m') % 60"),
    ("second", "time", "div(time_of_day(time), '1s') % 60"),
    ("date", "time", "time - time_of_day(time)"),
    ("bar", "time, step", "time - time_of_day(time) % step"),
    ("seconds", "duration", "duration / '1s'"),
    ("deltas", "x, n=1", "x - move(x, n)"),
    ("ratios", "x, n=1", "x / move(x, n)"),
    ("percentchange", "x, n=1", "(x - move(x, n)) / move(x, n)"),
    ("truerange", "high, low, close", TRUE_RANGE),
    ("sma", "x, window", "talib(mavg, x, window)"),
    ("wma", "x, window", "talib(mlinear_avg, x, window)"),
    ("wilder", "x, window", "gema(x, window, 1 / window)"),
    ("dema", "x, window", "2 * ema(x, window) - ema(ema(x, window), window)"),
    ("tema", "x, window", TEMA),
    ("trima", "x, window", "sma(sma(x, div(window + 1, 2)), div(window, 2) + 1)"),
    ("kama", "x, window", "talib(kama_from_start, x, window)"),
    ("kamafromstart", "x, n", KAMA),
    (
        "kamashare",
        "x, n",
        "square(coalesce(abs(deltas(x, n)) / msum(abs(deltas(x)), n), 1) * (2 / 3 - 2 / 31) + 2 / 31)",
    ),
    ("kamastep", "last, x, share", "coalesce(last + share * (x - last), last, x)"),
    ("t3blend", "e, n, v", T3_BLEND),
    ("t3", "x, window, vfactor=1", T3),
    (
        "mtrend",
        "x, n",
        "[mslr(x, cumcount(1), n)[0] + (cumcount(1) - n + 1) * mbeta(x, cumcount(1), n), mbeta(x, cumcount(1), n)]",
    ),
    ("lineartimetrend", "x, window", "talib(mtrend, x, window)"),
];
const TRUE_RANGE: &str = "CASE WHEN high - low + prev(close) IS NOT NULL \
    THEN greatest(high, prev(close)) - least(low, prev(close)) END";
const TEMA: &str =
    "3 * (ema(x, window) - ema(ema(x, window), window)) + ema(ema(ema(x, window), window), window)";
const KAMA: &str = "CASE WHEN cumcount(1) > n THEN generic_state_iterate(\
    [x, iif(cumcount(1) > n, kama_share(x, n), 1)], x, 1, kama_step) END";
const T3: &str = "t3_blend(ema(ema(ema(x, window), window), window), window, vfactor)";
const T3_BLEND: &str = "pow(1 + v, 3) * e - 3 * v * pow(1 + v, 2) * ema(e, n) \
    + 3 * v * v * (1 + v) * ema(ema(e, n), n) - pow(v, 3) * ema(ema(ema(e, n), n), n)";

/// The user's `[[function]]` sections. One may take the place of a built-in function.
#[derive(Default)]
pub struct Functions(HashMap<String, (Vec<String>, Expr)>);

impl Functions {
    pub fn new(configs: &[FunctionConfig]) -> Result<Self> {
        let mut functions = HashMap::default();
        for FunctionConfig { name, args, body } in configs {
            let body = Expr::parse(body.get_ref(), Some(body.span()))?;
            if functions.insert(folded(name.get_ref()), (args.clone(), body)).is_some() {
                let message = format!("there is already a function `{name}`");
                return Err(PlanError::new(message).at(&Some(name.span())));
            }
        }
        Ok(Self(functions))
    }
}

pub(super) struct Call<'a> {
    pub written: &'a str,
    /// In lower case, without underscores.
    pub name: String,
    pub args: &'a [Arg],
}

impl<'a> Call<'a> {
    pub fn new(written: &'a str, args: &'a [Arg]) -> Self {
        Self { written, name: folded(written), args }
    }

    pub fn positional(&self) -> Result<Vec<&'a Expr>> {
        if self.args.is_empty() || self.args.iter().any(|arg| arg.name.is_some()) {
            bail!("`{}` takes one or more arguments, without names", self.written);
        }
        Ok(self.args.iter().map(|arg| &arg.value).collect())
    }

    pub fn bind<const N: usize>(&self, signature: &str) -> Result<[Expr; N]> {
        Ok(self.bind_all(signature)?.try_into().expect("the signature has N parameters"))
    }

    /// The arguments in the order of a signature such as `x, n=1`.
    pub fn bind_all(&self, signature: &str) -> Result<Vec<Expr>> {
        let parameters = parameters(signature);
        let misuse = |problem: String| {
            let shown = signature.replace(", where=null", "");
            PlanError::new(format!("{problem}; the form is `{}({shown})`", self.written))
        };
        let position = |name: &str| parameters.iter().position(|p| folded(p.0) == folded(name));
        let mut bound = vec![None; parameters.len()];
        for (index, Arg { name, value }) in self.args.iter().enumerate() {
            // `name = value` sets an option, as `name => value` does.
            let option = as_assignment(value)
                .and_then(|(name, value)| Some((position(name)?, value)))
                .filter(|&(index, _)| parameters[index].1.is_some());
            let (index, value) = match name {
                Some(name) => {
                    (position(name).ok_or_else(|| misuse(format!("no `{name}` here")))?, value)
                }
                None if parameters.get(index).is_none_or(|p| p.0 == "where")
                    && option.is_none() =>
                {
                    return Err(misuse("too many arguments".to_owned()));
                }
                None => option.unwrap_or((index, value)),
            };
            if bound[index].replace(value.clone()).is_some() {
                return Err(misuse(format!("`{}` is given twice", parameters[index].0)));
            }
        }
        let or_default = |(value, (name, default)): (Option<Expr>, &(&str, Option<&str>))| {
            let missing = || misuse(format!("`{name}` is missing"));
            value.map_or_else(|| Expr::parse(default.ok_or_else(missing)?, None), Ok)
        };
        bound.into_iter().zip(&parameters).map(or_default).collect()
    }
}

/// Names and defaults.
pub(super) fn parameters(signature: &str) -> Vec<(&str, Option<&str>)> {
    let parameters = signature.split(',').map(str::trim).filter(|text| !text.is_empty());
    parameters
        .map(|text| text.split_once('=').map_or((text, None), |(a, b)| (a.trim(), Some(b))))
        .collect()
}

fn as_assignment(expr: &Expr) -> Option<(&str, &Expr)> {
    match &*expr.node {
        Node::Call { name, args } if name == "=" => {
            Some((args[0].value.bare_name()?, &args[1].value))
        }
        _ => None,
    }
}

impl Compiler<'_> {
    pub(super) fn call(&mut self, call: &Call) -> Result<Term> {
        if let Some((parameters, body)) = self.functions.0.get(&call.name) {
            return self.expand(call, &parameters.join(", "), body);
        }
        if let Some((_, signature, body)) = DEFINITIONS.iter().find(|entry| entry.0 == call.name) {
            return self.expand(call, signature, &Expr::parse(body, None)?);
        }
        let families = [
            Self::operator,
            Self::scalar_function,
            Self::sequence_function,
            Self::smoothing_function,
            Self::higher_order_function,
            Self::statistic_function,
        ];
        for family in families {
            if let Some(term) = family(self, call)? {
                return Ok(term);
            }
        }
        bail!("unknown function `{}`", call.written)
    }

    fn expand(&mut self, call: &Call, signature: &str, body: &Expr) -> Result<Term> {
        let names = parameters(signature).into_iter().map(|(name, _)| name);
        let bindings: Vec<_> = names.zip(call.bind_all(signature)?).collect();
        self.term(&body.substitute(&bindings)?)
    }

    /// Compiles a fixed piece of the language over compiled values.
    pub(super) fn template(&mut self, text: &str, values: &[(&str, &Val)]) -> Result<Val> {
        let bindings: Vec<_> =
            values.iter().map(|&(name, v)| (name, Expr::known(v.clone()))).collect();
        self.value(&Expr::parse(text, None)?.substitute(&bindings)?)
    }

    pub(super) fn is_absent(&mut self, expr: &Expr) -> Result<bool> {
        Ok(matches!(self.term(expr)?, Term::Null))
    }

    fn parameter<T>(
        &mut self,
        expr: &Expr,
        kind: ColumnType,
        wanted: &str,
        read: impl FnOnce(i64) -> Option<T>,
    ) -> Result<T> {
        let term = self.term(expr)?;
        (self.convert(term, &kind).ok().and_then(|value| read(value.constant?)))
            .ok_or_else(|| PlanError::new(format!("expected {wanted}")).at(&expr.span))
    }

    pub(super) fn count_between(&mut self, expr: &Expr, low: i64, high: i64) -> Result<usize> {
        let wanted = format!("a constant whole number from {low} to {high}");
        self.parameter(expr, ColumnType::I64, &wanted, |n| {
            (low..=high).contains(&n).then_some(n as usize)
        })
    }

    pub(super) fn rows(&mut self, expr: &Expr) -> Result<usize> {
        self.count_between(expr, 1, MAX_ROWS)
    }

    pub(super) fn float_between(&mut self, expr: &Expr, low: f64, high: f64) -> Result<f64> {
        let wanted = format!("a constant number from {low} to {high}");
        self.parameter(expr, ColumnType::F64, &wanted, |x| {
            Some(float(x)).filter(|x| (low..=high).contains(x))
        })
    }

    pub(super) fn flag(&mut self, expr: &Expr) -> Result<bool> {
        self.parameter(expr, ColumnType::I64, "true or false", |n| (n != NULL).then_some(n != 0))
    }

    pub(super) fn text(&mut self, expr: &Expr) -> Result<String> {
        match self.term(expr)? {
            Term::Text(text) => Ok(text),
            _ => Err(PlanError::new("expected text in single quotes").at(&expr.span)),
        }
    }

    /// A time and a width in its unit.
    pub(super) fn time_window(&mut self, time: &Expr, width: &Expr) -> Result<(Val, i64)> {
        let stamp = self.value(time)?;
        let wanted = match stamp.kind {
            ColumnType::Timestamp => "a constant duration above zero, such as '60s'",
            ColumnType::I64 => "a constant whole number above zero",
            kind => {
                return Err(PlanError::new(format!("expected a time, found {kind}")).at(&time.span));
            }
        };
        let lacks_unit = stamp.kind == ColumnType::Timestamp && matches!(*width.node, Node::Int(_));
        let read = |n| (n > 0 && !lacks_unit).then_some(n);
        Ok((stamp, self.parameter(width, ColumnType::I64, wanted, read)?))
    }
}
