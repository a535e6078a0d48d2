//! A time that is compared with a column is on the market's clock, unless it gives an offset.
//!
//! `'2027-01-04 09:30'` is an instant. `'09:30'` is a time of day, on whichever date. A date is
//! its local midnight.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{
    Between, BinaryExpr, Expr, ExprSchemable, Operator, binary_expr, cast, lit,
};
use jiff::civil::{DateTime, Time};
use tickweir_schema::Zone;

#[derive(Debug)]
pub(crate) struct TimeLiterals(pub Zone);

/// The text of `'...'`, and of `TIMESTAMP '...'` and its like.
fn text_of(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Literal(value, _) => value.try_as_str().flatten(),
        Expr::Cast(cast) => match cast.field.data_type() {
            DataType::Timestamp(..) | DataType::Time64(_) => text_of(&cast.expr),
            _ => None,
        },
        _ => None,
    }
}

/// Midnight of a date, with no zone. Straight to a zone, a date would become midnight in UTC.
fn midnight(date: &Expr, schema: &DFSchema) -> Option<Expr> {
    let is_date = date.get_type(schema).ok()? == DataType::Date32;
    is_date.then(|| cast(date.clone(), DataType::Timestamp(TimeUnit::Nanosecond, None)))
}

fn is_zoned(kind: &DataType) -> bool {
    matches!(kind, DataType::Timestamp(_, Some(_)))
}

/// Whether adding it to a date gives more than a date.
fn has_hours(interval: &Expr) -> bool {
    matches!(interval, Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(span)), _) if span.nanoseconds != 0)
}

impl TimeLiterals {
    /// `time` and `literal` in forms that compare as the user means.
    fn align(&self, time: &Expr, literal: &Expr, schema: &DFSchema) -> Option<(Expr, Expr)> {
        if let Some(midnight) = midnight(literal, schema) {
            let kind = time.get_type(schema).ok().filter(is_zoned)?;
            return Some((time.clone(), cast(midnight, kind)));
        }
        let text = text_of(literal)?.trim();
        let DataType::Timestamp(_, zone @ Some(_)) = time.get_type(schema).ok()? else {
            return None;
        };
        let instant = if let Ok(instant) = text.parse::<jiff::Timestamp>() {
            i64::try_from(instant.as_nanosecond()).ok()?
        } else if let Ok(local) = text.parse::<DateTime>() {
            self.0.instant(local)?.0
        } else {
            let of_day = text.parse::<Time>().or_else(|_| format!("0{text}").parse()).ok()?;
            let nanos = of_day.duration_since(Time::midnight()).as_nanos() as i64;
            let time = cast(time.clone(), DataType::Time64(TimeUnit::Nanosecond));
            return Some((time, lit(ScalarValue::Time64Nanosecond(Some(nanos)))));
        };
        Some((time.clone(), lit(ScalarValue::TimestampNanosecond(Some(instant), zone))))
    }

    fn compare(&self, left: &Expr, op: Operator, right: &Expr, schema: &DFSchema) -> Option<Expr> {
        let mirrored = || self.align(right, left, schema).map(|(time, literal)| (literal, time));
        let (left, right) = self.align(left, right, schema).or_else(mirrored)?;
        Some(binary_expr(left, op, right))
    }
}

impl FunctionRewrite for TimeLiterals {
    fn name(&self) -> &str {
        "time_literals"
    }

    fn rewrite(
        &self,
        expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        use Operator::*;
        let rewritten = match &expr {
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Plus | Minus), right })
                if has_hours(right) =>
            {
                midnight(left, schema).map(|left| binary_expr(left, *op, *right.clone()))
            }
            Expr::Cast(to) if is_zoned(to.field.data_type()) => midnight(&to.expr, schema)
                .map(|midnight| cast(midnight, to.field.data_type().clone())),
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq | Minus),
                right,
            }) => self.compare(left, *op, right, schema),
            Expr::Between(Between { expr, negated, low, high }) => {
                match (
                    self.compare(expr, GtEq, low, schema),
                    self.compare(expr, LtEq, high, schema),
                ) {
                    (None, None) => None,
                    (from, to) => {
                        let from = from.unwrap_or_else(|| expr.clone().gt_eq(*low.clone()));
                        let within =
                            from.and(to.unwrap_or_else(|| expr.clone().lt_eq(*high.clone())));
                        Some(if *negated { !within } else { within })
                    }
                }
            }
            _ => None,
        };
        Ok(rewritten.map_or(Transformed::no(expr), Transformed::yes))
    }
}
