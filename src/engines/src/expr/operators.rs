//! Arithmetic, comparison, logic and choice, with SQL's nulls.

use super::calendar::is_time_of_day;
use super::call::Call;
use super::compiler::Compiler;
use super::io::null_of;
use super::syntax::Expr;
use super::types::{Term, Val};
use crate::error::{Result, bail};
use crate::word::{Class, NULL, Word, by_class, finite, float, word};
use std::hint::select_unpredictable;
use tickweir_schema::ColumnType::{Bool, F64, I64, Money, Timestamp};

/// Null if either operand is, or if the result overflows.
#[inline(always)]
fn checked([a, b]: [Word; 2], operation: impl Fn(i64, i64) -> Option<i64>) -> Word {
    if (a == NULL) | (b == NULL) { NULL } else { operation(a, b).unwrap_or(NULL) }
}

#[inline(always)]
fn compare<C: Class>([a, b]: [Word; 2], holds: impl Fn(&C, &C) -> bool) -> Word {
    if C::is_null(a) | C::is_null(b) { NULL } else { holds(&C::read(a), &C::read(b)).into() }
}

impl Compiler<'_> {
    pub(super) fn operator(&mut self, call: &Call) -> Result<Option<Term>> {
        let value = match &*call.name {
            name @ ("+" | "-" | "*" | "/" | "%" | "mod" | "div") => {
                let [a, b] = call.bind("a, b")?;
                self.arithmetic(name, &a, &b)?
            }
            name @ ("=" | "<>" | "<" | "<=" | ">" | ">=" | "same") => {
                let [a, b] = call.bind("a, b")?;
                self.comparison(name, &a, &b)?
            }
            name @ ("and" | "or") => {
                let [a, b] = call.bind("a, b")?;
                let (a, b) = (self.condition(&a)?, self.condition(&b)?);
                self.logic(name == "and", &a, &b)
            }
            "not" => {
                let [x] = call.bind("x")?;
                let x = self.condition(&x)?;
                self.apply([&x], Bool, |[x]| if x == NULL { NULL } else { x ^ 1 })
            }
            "isnull" => {
                let [x] = call.bind("x")?;
                let x = self.value(&x)?;
                by_class!(x.is_float(), C => self.apply([&x], Bool, |[x]| C::is_null(x).into()))
            }
            "in" => self.membership(&call.positional()?)?,
            "case" => self.case(&call.positional()?)?,
            "iif" | "if" => self.iif(call.bind("condition, then, otherwise")?)?,
            _ => return Ok(None),
        };
        Ok(Some(value.into()))
    }

    fn membership(&mut self, args: &[&Expr]) -> Result<Val> {
        let mut found = self.constant(Bool, 0);
        for (index, candidate) in args[1..].iter().enumerate() {
            let equal = self.comparison("=", args[0], candidate)?;
            found = if index == 0 { equal } else { self.logic(false, &found, &equal) };
        }
        Ok(found)
    }

    fn iif(&mut self, [condition, then, otherwise]: [Expr; 3]) -> Result<Val> {
        let (condition, values) = (self.condition(&condition)?, self.unify(&[&then, &otherwise])?);
        let (args, kind) = ([&condition, &values[0], &values[1]], values[0].kind.clone());
        Ok(by_class!(kind == F64, C => self.apply(args, kind, |[condition, a, b]| {
            if condition == NULL { C::NULL } else { select_unpredictable(condition > 0, a, b) }
        })))
    }

    fn logic(&mut self, is_and: bool, a: &Val, b: &Val) -> Val {
        // Null is negative, so the least of two values that are not false is their conjunction.
        if is_and {
            self.apply([a, b], Bool, |[a, b]| {
                select_unpredictable((a == 0) | (b == 0), 0, a.min(b))
            })
        } else {
            self.apply([a, b], Bool, |[a, b]| select_unpredictable((a > 0) | (b > 0), 1, a.min(b)))
        }
    }

    /// Conditions and results in turn, then the result when none holds.
    fn case(&mut self, args: &[&Expr]) -> Result<Val> {
        let (branches, otherwise) = args.as_chunks::<2>();
        if otherwise.is_empty() {
            bail!("write `CASE WHEN condition THEN result ELSE result END`");
        }
        let results: Vec<_> =
            branches.iter().map(|branch| branch[1]).chain([otherwise[0]]).collect();
        let mut results = self.unify(&results)?;
        let mut chosen = results.remove(branches.len());
        for ([condition, _], result) in branches.iter().zip(results).rev() {
            let condition = self.condition(condition)?;
            chosen = self.choose(&condition, &result, &chosen);
        }
        Ok(chosen)
    }

    fn choose(&mut self, condition: &Val, then: &Val, otherwise: &Val) -> Val {
        let args = [condition, then, otherwise];
        self.apply(args, then.kind.clone(), |[holds, a, b]| select_unpredictable(holds > 0, a, b))
    }

    /// Null unless the condition holds.
    pub(super) fn only_if(&mut self, condition: &Val, value: &Val) -> Val {
        let null = self.constant(value.kind.clone(), null_of(&value.kind));
        self.choose(condition, value, &null)
    }

    fn comparison(&mut self, name: &str, a: &Expr, b: &Expr) -> Result<Val> {
        let values = match self.term(b)? {
            Term::Text(text) if is_time_of_day(&text) && self.value(a)?.kind == Timestamp => {
                vec![self.time_of_day(a)?, self.typed(b, &I64)?]
            }
            _ => self.unify(&[a, b])?,
        };
        let (a, b) = (&values[0], &values[1]);
        if !a.is_number() && a.kind != Timestamp && !matches!(name, "=" | "<>" | "same") {
            bail!("{} has no order; compare it with `=`, `<>`, `IN` or `LIKE`", a.kind);
        }
        let args = if name.starts_with('>') { [b, a] } else { [a, b] };
        Ok(by_class!(a.is_float(), C => match name {
            "=" => self.apply(args, Bool, |args| compare(args, C::eq)),
            "<>" => self.apply(args, Bool, |args| compare(args, C::ne)),
            "<" | ">" => self.apply(args, Bool, |args| compare(args, C::lt)),
            "<=" | ">=" => self.apply(args, Bool, |args| compare(args, C::le)),
            _ => self.apply(args, Bool, |[a, b]| {
                (C::read(a) == C::read(b) || C::is_null(a) && C::is_null(b)).into()
            }),
        }))
    }

    fn is_time(&mut self, expr: &Expr) -> Result<bool> {
        Ok(matches!(self.term(expr)?, Term::Value(Val { kind: Timestamp, .. })))
    }

    fn arithmetic(&mut self, name: &str, a: &Expr, b: &Expr) -> Result<Val> {
        let (a, b, kind) = match (name, self.is_time(a)?, self.is_time(b)?) {
            ("-", true, true) => (self.value(a)?, self.value(b)?, I64),
            ("+" | "-", true, false) => (self.value(a)?, self.nanoseconds(b)?, Timestamp),
            ("+", false, true) => (self.nanoseconds(a)?, self.value(b)?, Timestamp),
            _ => {
                let (a, b) = (self.number(a)?, self.number(b)?);
                return self.combine(name, a, b);
            }
        };
        Ok(Val { kind, ..self.combine(name, Val { kind: I64, ..a }, Val { kind: I64, ..b })? })
    }

    fn nanoseconds(&mut self, expr: &Expr) -> Result<Val> {
        let duration = self.number(expr)?;
        self.cast(duration, I64)
    }

    /// Arithmetic on numbers. Money stays exact, except times money or a float, or divided.
    pub(super) fn combine(&mut self, name: &str, a: Val, b: Val) -> Result<Val> {
        let is_exact_product = matches!((&a.kind, &b.kind), (Money, I64) | (I64, Money | I64));
        if name == "*" && is_exact_product {
            let kind = if a.kind == b.kind { I64 } else { Money };
            return Ok(self.apply([&a, &b], kind, |args| checked(args, i64::checked_mul)));
        }
        // A ratio of two prices is rounded once, not three times.
        let is_ratio = name == "/" && a.kind == b.kind && !a.is_float();
        if is_ratio {
            return Ok(self.apply([&a, &b], F64, |[a, b]| {
                if (a == NULL) | (b == NULL) { f64::NULL } else { finite(a as f64 / b as f64) }
            }));
        }
        let (a, b) = (Expr::known(a), Expr::known(b));
        let values = if matches!(name, "*" | "/") {
            vec![self.float(&a)?, self.float(&b)?]
        } else {
            self.unify(&[&a, &b])?
        };
        let (args, kind) = ([&values[0], &values[1]], values[0].kind.clone());
        Ok(match (name, &kind) {
            ("+", F64) => self.apply(args, F64, |[a, b]| word(float(a) + float(b))),
            ("-", F64) => self.apply(args, F64, |[a, b]| word(float(a) - float(b))),
            ("*", _) => self.apply(args, F64, |[a, b]| finite(float(a) * float(b))),
            ("/", _) => self.apply(args, F64, |[a, b]| finite(float(a) / float(b))),
            ("div", F64) => self.apply(args, F64, |[a, b]| finite((float(a) / float(b)).trunc())),
            (_, F64) => self.apply(args, F64, |[a, b]| word(float(a) % float(b))),
            ("+", _) => self.apply(args, kind, |args| checked(args, i64::checked_add)),
            ("-", _) => self.apply(args, kind, |args| checked(args, i64::checked_sub)),
            ("div", _) => self.apply(args, I64, |args| checked(args, i64::checked_div)),
            _ => self.apply(args, kind, |args| checked(args, i64::checked_rem)),
        })
    }
}
