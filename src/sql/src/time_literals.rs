//! A time that is compared with a column is on the market's clock, unless it gives an offset.
//!
//! `'2027-01-04 09:30'` is an instant. `'09:30'` is a time of day, on whichever date.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, ExprSchemable, Operator, cast, lit};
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

impl TimeLiterals {
    /// `time` and `literal` in forms that compare as the user means.
    fn align(&self, time: &Expr, literal: &Expr, schema: &DFSchema) -> Option<(Expr, Expr)> {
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
        Some(Expr::BinaryExpr(BinaryExpr::new(left.into(), op, right.into())))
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
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq),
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
