//! Arithmetic, comparison, logic and choice, with SQL's nulls.

use super::calendar::is_time_of_day;
use super::call::Call;
use super::compiler::Compiler;
use super::io::null_of;
use super::lists::Shape;
use super::syntax::Expr;
use super::types::{Term, Val};
use crate::code::Op;
use crate::error::{Result, bail};
use crate::word::{NULL, Word, finite, float, word};
use tickweir_schema::ColumnType::{Bool, F64, I64, Money, Timestamp};

/// Null if either operand is, or if there is no result.
#[inline(always)]
fn checked([a, b]: [Word; 2], operation: impl Fn(i64, i64) -> Option<i64>) -> Word {
    if (a == NULL) | (b == NULL) { NULL } else { operation(a, b).unwrap_or(NULL) }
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
                self.apply([&x], Bool, |[x]| (x ^ 1).null_if(x.is_null()))
            }
            "isnull" => {
                let [x] = call.bind("x")?;
                let x = self.value(&x)?;
                match Shape::of(&x.kind) {
                    Some(shape) => self.is_null_list(&x, shape),
                    None => self.apply([&x], Bool, |[x]| x.is_null()),
                }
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
        Ok(self.apply(args, kind, |[holds, a, b]| {
            holds.above(0).select(a, b).null_if(holds.is_null())
        }))
    }

    fn logic(&mut self, is_and: bool, a: &Val, b: &Val) -> Val {
        // Either settles it, or else it is null if either is: null is the least word.
        let decisive = Word::from(!is_and);
        self.apply([a, b], Bool, |[a, b]| {
            let least = a.below(b).select(a, b);
            a.equals(decisive).select(a, b.equals(decisive).select(b, least))
        })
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
        self.apply(args, then.kind.clone(), |[holds, a, b]| holds.above(0).select(a, b))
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
        Ok(self.apply(args, Bool, |[a, b]| match name {
            "=" => a.equals(b).null_with(a, b),
            "<>" => (a.equals(b) ^ 1).null_with(a, b),
            "<" | ">" => a.below(b).null_with(a, b),
            "<=" | ">=" => a.at_most(b).null_with(a, b),
            _ => a.equals(b) | (a.is_null() & b.is_null()),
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
            return Ok(self.apply([&a, &b], kind, |[a, b]| (a * b).null_with(a, b)));
        }
        // A ratio of two prices is rounded once, not three times.
        let is_ratio = name == "/" && a.kind == b.kind && !a.is_float();
        if is_ratio {
            return Ok(self.apply([&a, &b], F64, |[a, b]| {
                (a.to_float() / b.to_float()).null_if(b.equals(0)).null_with(a, b)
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
            ("+", F64) => self.apply(args, F64, |[a, b]| a + b),
            ("-", F64) => self.apply(args, F64, |[a, b]| a - b),
            ("*", _) => self.apply(args, F64, |[a, b]| (a * b).finite()),
            ("/", _) => self.apply(args, F64, |[a, b]| (a / b).finite()),
            ("div", F64) => {
                self.function(args, F64, |[a, b]| finite((float(a) / float(b)).trunc()))
            }
            (_, F64) => self.function(args, F64, |[a, b]| word(float(a) % float(b))),
            ("+", _) => self.apply(args, kind, |[a, b]| a.with(Op::CheckedAdd, b).null_with(a, b)),
            ("-", _) => {
                self.apply(args, kind, |[a, b]| a.with(Op::CheckedSubtract, b).null_with(a, b))
            }
            ("div", _) => self.function(args, I64, |args| checked(args, i64::checked_div)),
            _ => self.function(args, kind, |args| checked(args, i64::checked_rem)),
        })
    }
}
