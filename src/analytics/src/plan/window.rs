//! Compiles a windowed analytic: each item becomes aggregates, and an expression over those.

use super::scope::{parse, parse_item};
use super::{FILL, Formula, Planner, Result};
use crate::config::{Analytic, Sql};
use crate::error::refuse;
use crate::run::{Aggregate, Grouping, Measure, Output, Window};
use tickweir_engines::PlanError;
use tickweir_engines::expr::{Expr, parse_duration};
use tickweir_files::key;
use tickweir_schema::ColumnType::{self, F64, I64};
use tickweir_schema::{Column, Timestamp};

const MAX_BUCKETS: u32 = 500;

impl Planner<'_> {
    pub(super) fn window(&mut self, analytic: &Analytic) -> Result<Window> {
        let table = self.table_of(analytic)?;
        let (view, filter) = self.filter(analytic.filter.as_ref(), table)?;
        // An order's fills are all its own, whenever they happened.
        let is_open = self.scope.tables[table].table == FILL && analytic.buckets.is_none();
        let mut bound = |sql: &Option<Sql>, default| {
            (sql.is_some() || !is_open).then(|| self.time(sql.as_ref(), default)).transpose()
        };
        let (from, to) =
            (bound(&analytic.from, "strike_time")?, bound(&analytic.to, "order_completed_time")?);
        let extend = analytic.extend.as_ref().map(|sql| self.duration(sql)).transpose()?;
        let grouping = self.grouping(analytic, table)?;
        let buckets = analytic.buckets.unwrap_or(1);
        if buckets > MAX_BUCKETS {
            refuse!("a window may have {MAX_BUCKETS} buckets at most");
        }
        let mut outputs = Vec::new();
        for sql in &analytic.select {
            let (expr, name) = parse_item(sql)?;
            let mut output =
                self.item(&expr, view, grouping.is_some()).map_err(|error| error.at(&sql.span))?;
            let is_timed =
                |(aggregate, _): &(Aggregate, _)| matches!(aggregate, Aggregate::Twap(_));
            if (filter.is_some() || grouping.is_some()) && output.aggregates.iter().any(is_timed) {
                let problem =
                    "`twap` needs unbroken time: no grouping, and no filter that names the order";
                return Err(PlanError::new(problem).at(&sql.span));
            }
            for bucket in 1..=buckets {
                let name = if analytic.buckets.is_some() {
                    format!("{name}_{bucket}")
                } else {
                    name.clone()
                };
                output.targets.push(self.scope.define(&name, output.value.kind.clone(), &expr)?);
            }
            outputs.push(output);
        }
        let carry_in = analytic
            .carry_in
            .then(|| analytic.lookback_days.unwrap_or(self.settings.lookback_days));
        let (buckets, prevailing) = (buckets as usize, analytic.prevailing);
        Ok(Window {
            view,
            from,
            to,
            extend,
            carry_in,
            buckets,
            prevailing,
            filter,
            grouping,
            outputs,
        })
    }

    fn grouping(&mut self, analytic: &Analytic, table: usize) -> Result<Option<Grouping>> {
        if let Some(sql) = &analytic.every {
            let period = parse_duration(&sql.text).map_err(|error| error.at(&sql.span))?;
            if !(1..=Timestamp::DAY).contains(&period) {
                return Err(
                    PlanError::new("`every` must be above zero and at most `1d`").at(&sql.span)
                );
            }
            return Ok(Some(Grouping::Every(period)));
        }
        let Some(sql) = &analytic.by else { return Ok(None) };
        let key = self.scope.formula(&parse(sql)?, Some(table))?;
        let cell = self.scope.allocate("group", key.kind.clone())?;
        Ok(Some(Grouping::By(key, cell)))
    }

    fn item(&mut self, expr: &Expr, view: usize, is_grouped: bool) -> Result<Output> {
        self.scope.release_scratch();
        let (mut aggregates, mut across_groups) = (Vec::new(), Vec::new());
        let rest = expr.rewrite(&mut |part| {
            let Some((name, args)) = part.as_call().filter(|_| self.scope.is_aggregate(part)) else {
                return Ok(None);
            };
            if !is_grouped {
                return self.extract(part, view, &mut aggregates);
            }
            if key(name) != "count" && !args.iter().any(|arg| self.scope.has_aggregate(arg)) {
                refuse!("with a grouping, put each group's aggregate inside one across groups, as in `max(sum(qty))`");
            }
            let mut is_outermost = true;
            let outer = part.rewrite(&mut |inner| {
                if std::mem::take(&mut is_outermost) { Ok(None) } else { self.extract(inner, view, &mut aggregates) }
            })?;
            let formula = self.scope.aggregate(&outer, self.views[view].table)?;
            let (cell, result) = self.scope.scratch(formula.kind.clone())?;
            across_groups.push((formula, cell));
            Ok(Some(result))
        })?;
        let value = self.scope.formula(&rest, None)?;
        Ok(Output { aggregates, across_groups, value, targets: Vec::new() })
    }

    /// If `expr` is an aggregate, adds it to `aggregates` and gives what reads its result.
    fn extract(
        &mut self,
        expr: &Expr,
        view: usize,
        aggregates: &mut Vec<(Aggregate, Column)>,
    ) -> Result<Option<Expr>> {
        if !self.scope.is_aggregate(expr) {
            return Ok(None);
        }
        let (aggregate, kind) =
            match self.indexed(expr, view).map_err(|error| error.at(&expr.span()))? {
                Some(indexed) => indexed,
                None => {
                    let formula = self.scope.aggregate(expr, self.views[view].table)?;
                    let kind = formula.kind.clone();
                    (Aggregate::Scanned(formula), kind)
                }
            };
        let (cell, result) = self.scope.scratch(kind)?;
        aggregates.push((aggregate, cell));
        Ok(Some(result))
    }

    /// The aggregates whose cost does not grow with the window.
    fn indexed(&mut self, expr: &Expr, view: usize) -> Result<Option<(Aggregate, ColumnType)>> {
        let (name, args) = expr.as_call().expect("an aggregate is a call");
        let (name, table) = (key(name), self.views[view].table);
        let arity = match name.as_str() {
            "first" | "last" | "sum" | "count" | "avg" | "mean" | "min" | "max" | "twap" => 1,
            "wavg" | "wsum" => 2,
            "pwp" => 3,
            _ => return Ok(None),
        };
        let mut inputs: Vec<Formula> = Vec::new();
        for arg in args.iter().take(arity) {
            inputs.push(self.scope.formula(arg, Some(table).filter(|_| inputs.len() < 2))?);
        }
        let is_shared = |input: &Formula| input.is_number() && !input.reads_order;
        let fits = args.len() == arity
            && inputs.iter().take(2).all(is_shared)
            && inputs[arity - 1].is_number();
        let kind = inputs.first().map_or(F64, |input| input.kind.clone());
        let are_floats = inputs.iter().any(|input| input.kind == F64);
        let view = &mut self.views[view];
        Ok(Some(match name.as_str() {
            "first" if args.len() == 1 => (Aggregate::First(inputs.remove(0)), kind),
            "last" if args.len() == 1 => (Aggregate::Last(inputs.remove(0)), kind),
            "twap" if fits => (Aggregate::Twap(view.series(Measure::Held, inputs)), F64),
            "twap" => {
                refuse!("the form is `twap(x)`, where `x` is a number made from the ticks' columns")
            }
            "pwp" if fits => {
                let wanted = inputs.remove(2);
                (Aggregate::Pwp(view.series(Measure::Total, inputs), wanted), F64)
            }
            "pwp" => refuse!(
                "the form is `pwp(price, qty, wanted)`, where only `wanted` names the order"
            ),
            _ if !fits => return Ok(None),
            "count" => (Aggregate::Count(view.series(Measure::Total, inputs)), I64),
            "avg" | "mean" | "wavg" => (Aggregate::Mean(view.series(Measure::Total, inputs)), F64),
            // Whole numbers may be too large for a float to hold; conditions are not.
            "sum" if kind == ColumnType::Bool => {
                (Aggregate::Sum(view.series(Measure::Total, inputs)), I64)
            }
            "sum" | "wsum" if are_floats => {
                (Aggregate::Sum(view.series(Measure::Total, inputs)), F64)
            }
            "min" if are_floats => (Aggregate::Min(view.series(Measure::Extremes, inputs)), F64),
            "max" if are_floats => (Aggregate::Max(view.series(Measure::Extremes, inputs)), F64),
            _ => return Ok(None),
        }))
    }
}
