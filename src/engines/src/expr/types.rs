//! Typed values, and the conversions between them.

use super::calendar::{parse_duration, parse_instant, parse_time_of_day};
use super::compiler::Compiler;
use super::io::null_of;
use super::syntax::Expr;
use crate::code::{Backend, Graph, Ir, Reg};
use crate::error::{PlanError, Result, bail, listed};
use crate::word::{NULL, Word, float, truncated};
use tickweir_schema::ColumnType::{self, Bool, F64, I64, Money, Timestamp};
use tickweir_schema::Name;

pub(super) const UNITS: i64 = tickweir_schema::Money::UNITS_PER_YUAN;

/// A compiled value. An `i32` column is read as `i64`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Val {
    pub reg: Reg,
    pub kind: ColumnType,
    pub constant: Option<Word>,
}

impl Val {
    pub fn is_float(&self) -> bool {
        self.kind == F64
    }

    pub fn ir<'g>(&self, graph: &'g Graph) -> Ir<'g> {
        graph.value(self.reg, self.is_float())
    }

    pub fn is_number(&self) -> bool {
        matches!(self.kind, Bool | I64 | F64 | Money)
    }

    /// Whether this is a literal such as `10.5`, which beside money is money.
    fn is_exact_as_money(&self) -> bool {
        let units = |literal| (float(literal) * UNITS as f64).round();
        self.constant.is_some_and(|x| units(x).abs() < 1e15 && units(x) / UNITS as f64 == float(x))
    }
}

/// What an expression gives. Null and text take their type from where they are used.
#[derive(Clone, Debug)]
pub(crate) enum Term {
    Value(Val),
    Null,
    Text(String),
    Tuple(Vec<Term>),
}

impl From<Val> for Term {
    fn from(value: Val) -> Self {
        Self::Value(value)
    }
}

impl Compiler<'_> {
    pub fn value(&mut self, expr: &Expr) -> Result<Val> {
        let term = self.term(expr)?;
        self.settle(term).map_err(|error| error.at(&expr.span))
    }

    /// Anything but a list.
    pub fn scalar(&mut self, expr: &Expr) -> Result<Val> {
        self.checked(expr, "a single value", |value| !matches!(value.kind, ColumnType::List(..)))
    }

    /// Anything that has an order.
    pub(super) fn ordered(&mut self, expr: &Expr) -> Result<Val> {
        self.checked(expr, "a number or a time", |v| v.is_number() || v.kind == Timestamp)
    }

    /// Text is read as a duration, and a boolean as 0 or 1.
    pub(super) fn number(&mut self, expr: &Expr) -> Result<Val> {
        if let Term::Text(_) = self.term(expr)? {
            return self.typed(expr, &I64);
        }
        let value = self.checked(expr, "a number", Val::is_number)?;
        Ok(if value.kind == Bool { Val { kind: I64, ..value } } else { value })
    }

    pub(super) fn float(&mut self, expr: &Expr) -> Result<Val> {
        let value = self.number(expr)?;
        self.convert(value.into(), &F64)
    }

    pub fn condition(&mut self, expr: &Expr) -> Result<Val> {
        self.typed(expr, &Bool)
    }

    pub fn typed(&mut self, expr: &Expr, kind: &ColumnType) -> Result<Val> {
        let term = self.term(expr)?;
        self.convert(term, kind).map_err(|error| error.at(&expr.span))
    }

    fn checked(&mut self, expr: &Expr, wanted: &str, fits: fn(&Val) -> bool) -> Result<Val> {
        let value = self.value(expr)?;
        let misfit = || PlanError::new(format!("expected {wanted}, found {}", value.kind));
        if fits(&value) { Ok(value) } else { Err(misfit().at(&expr.span)) }
    }

    /// Gives a term the type that it has by itself.
    pub(super) fn settle(&mut self, term: Term) -> Result<Val> {
        let kind = common_type(std::slice::from_ref(&term));
        self.convert(term, &kind)
    }

    /// Brings expressions to the one type that holds them all.
    pub(super) fn unify(&mut self, exprs: &[&Expr]) -> Result<Vec<Val>> {
        let terms = exprs.iter().map(|expr| self.term(expr)).collect::<Result<Vec<_>>>()?;
        let kind = common_type(&terms);
        if let ColumnType::List(..) = kind {
            bail!("a list can only be selected or indexed");
        }
        exprs.iter().map(|expr| self.typed(expr, &kind)).collect()
    }

    /// The conversions that lose nothing that matters, and so need no `CAST`.
    pub(super) fn convert(&mut self, term: Term, kind: &ColumnType) -> Result<Val> {
        let value = match term {
            Term::Value(value) => value,
            Term::Null => return Ok(self.constant(kind.clone(), null_of(kind))),
            Term::Text(text) => return self.literal(&text, kind),
            Term::Tuple(items) => {
                bail!("expected one value, found {}; pick one with `[0]`", items.len())
            }
        };
        Ok(match (&value.kind, kind) {
            (from, to) if from == to => value,
            (Bool, I64) | (ColumnType::Text(_), ColumnType::Text(_)) => {
                Val { kind: kind.clone(), ..value }
            }
            (Bool | I64, F64) => self.apply([&value], F64, |[n]| n.to_float().null_if(n.is_null())),
            (Money, F64) => {
                self.apply([&value], F64, |[n]| (n.to_float() / UNITS as f64).null_if(n.is_null()))
            }
            (Bool | I64, Money) => self.apply([&value], Money, |[n]| n * UNITS),
            (F64, Money) => {
                self.function([&value], Money, |[x]| truncated((float(x) * UNITS as f64).round()))
            }
            (from, to) => bail!("expected {to}, found {from}"),
        })
    }

    fn literal(&mut self, text: &str, kind: &ColumnType) -> Result<Val> {
        let word = match kind {
            ColumnType::Symbol if text.is_empty() => NULL,
            ColumnType::Symbol => (Name::new(text).and_then(|name| self.symbols.intern(&name)))
                .map_err(|error| PlanError::new(error.to_string()))?
                .0
                .into(),
            ColumnType::Enum(labels) => {
                let exact = labels.iter().position(|label| label == text);
                match exact.or_else(|| labels.iter().position(|l| l.eq_ignore_ascii_case(text))) {
                    Some(index) => index as Word + 1,
                    None => bail!("'{text}' is not one of {}", listed(labels)),
                }
            }
            ColumnType::Text(_) => self.intern(text),
            Timestamp => parse_instant(text, self.zone)?,
            I64 if text.contains(':') => parse_time_of_day(text)?,
            I64 => parse_duration(text)?,
            _ => bail!("expected {kind}, found the text '{text}'"),
        };
        Ok(self.constant(kind.clone(), word))
    }

    /// A whole number that sorts as the value does, and is the same for equal floats.
    pub fn sortable(&mut self, value: &Val) -> Val {
        if value.is_float() {
            self.apply([value], I64, |[x]| (x + 0.0).flipped().null_if(x.is_null()))
        } else {
            value.clone()
        }
    }

    /// The same in reverse order.
    pub(super) fn reversed(&mut self, value: &Val) -> Val {
        let key = self.sortable(value);
        self.apply([&key], I64, |[key]| key.negated())
    }
}

fn common_type(terms: &[Term]) -> ColumnType {
    let values =
        || terms.iter().filter_map(|t| if let Term::Value(v) = t { Some(v) } else { None });
    let has = |kind| values().any(|value| value.kind == kind);
    let text_size = |term: &Term| match term {
        Term::Text(text) => Some(text.len().max(1)),
        Term::Value(Val { kind: ColumnType::Text(size), .. }) => Some(*size),
        _ => None,
    };
    match values().find(|value| !matches!(value.kind, ColumnType::Text(_))) {
        None => terms.iter().filter_map(text_size).max().map_or(F64, ColumnType::Text),
        Some(first) if !first.is_number() => first.kind.clone(),
        _ if has(Money) && values().all(|v| !v.is_float() || v.is_exact_as_money()) => Money,
        _ => [F64, I64].into_iter().find(|kind| has(kind.clone())).unwrap_or(Bool),
    }
}
