//! Splits a window's `where` into what holds for every order and what depends on the order.

use super::scope::parse;
use super::{Planner, Result};
use crate::config::Sql;
use crate::run::{Band, Filter, Measure};
use tickweir_engines::expr::Expr;
use tickweir_schema::ColumnType;

impl Planner<'_> {
    /// Gives the view of the ticks that any order may see, and the test that each order adds.
    pub(super) fn filter(
        &mut self,
        sql: Option<&Sql>,
        table: usize,
    ) -> Result<(usize, Option<Filter>)> {
        let (mut shared, mut own) = (Vec::new(), Vec::new());
        for term in sql.map(parse).transpose()?.iter().flat_map(conjuncts) {
            let reads_order = self.scope.typed(&term, Some(table), ColumnType::Bool)?.reads_order;
            if reads_order { own.push(term) } else { shared.push(term) }
        }
        let all = |terms: Vec<Expr>| terms.into_iter().reduce(|a, b| Expr::call("and", [a, b]));
        let shared = all(shared).map(|expr| self.scope.formula(&expr, Some(table))).transpose()?;
        let view = self.view(table, sql, shared);
        let Some(own) = all(own) else { return Ok((view, None)) };
        let test = self.scope.formula(&own, Some(table))?;
        let mut key = None;
        let band = self.band(&own, table, &mut key)?.zip(key).map(|(band, column)| {
            (band, column, self.views[view].column_series(Measure::Bounds, column))
        });
        Ok((view, Some(Filter { test, band })))
    }

    /// Reads a condition as limits on one column of floats, its `key`, if that is all it is.
    fn band(&mut self, expr: &Expr, table: usize, key: &mut Option<usize>) -> Result<Option<Band>> {
        let whole = self.scope.formula(expr, Some(table))?;
        if !whole.reads_ticks() {
            return Ok(Some(Band::When(whole)));
        }
        let Some((name, args)) = expr.as_call() else { return Ok(None) };
        let call = |name: &str, args: [&Expr; 2]| Expr::call(name, args.map(Expr::clone));
        match (name, &args[..]) {
            ("and" | "or", [a, b]) => {
                let parts = self.band(a, table, key)?.zip(self.band(b, table, key)?);
                let join = if name == "and" { Band::Both } else { Band::Either };
                Ok(parts.map(|parts| join(Box::new(parts))))
            }
            ("between", [x, low, high]) => {
                self.band(&call("and", [&call(">=", [x, low]), &call("<=", [x, high])]), table, key)
            }
            ("case", [condition, then, rest @ ..]) => {
                let condition = self.scope.formula(condition, Some(table))?;
                let otherwise = if let [last] = rest {
                    last.clone()
                } else {
                    Expr::call("case", rest.to_vec())
                };
                let parts = self.band(then, table, key)?.zip(self.band(&otherwise, table, key)?);
                Ok(parts
                    .filter(|_| !condition.reads_ticks())
                    .map(|parts| Band::If(condition, Box::new(parts))))
            }
            ("<" | "<=" | ">" | ">=", [left, right]) => {
                let [left, right] = [left, right].map(|side| self.scope.formula(side, Some(table)));
                let (left, right, is_less) = (left?, right?, name.starts_with('<'));
                let (ticks, limit, is_ceiling) = if left.reads_ticks() {
                    (left, right, is_less)
                } else {
                    (right, left, !is_less)
                };
                let is_key = |column: &usize| *key.get_or_insert(*column) == *column;
                let is_plain =
                    ticks.kind == ColumnType::F64 && limit.is_number() && !limit.reads_ticks();
                let column = ticks.bare_column().filter(|_| is_plain).filter(is_key);
                Ok(column.map(|_| Band::Limit {
                    limit,
                    is_ceiling,
                    is_strict: !name.ends_with('='),
                }))
            }
            _ => Ok(None),
        }
    }
}

fn conjuncts(expr: &Expr) -> Vec<Expr> {
    match expr.as_call() {
        Some(("and", terms)) => terms.iter().flat_map(conjuncts).collect(),
        _ => vec![expr.clone()],
    }
}
