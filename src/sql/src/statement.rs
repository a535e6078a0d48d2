//! Parsing, and what is settled on the syntax tree before DataFusion sees it.

use crate::table::ARRIVAL;
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use std::ops::ControlFlow;

const MAX_BYTES: usize = 256 << 10;
/// Of one expression's depth, and of a statement's `SELECT`s. Planning cannot be interrupted, and
/// its time grows faster than either.
const MAX_NESTING: usize = 256;

pub(crate) fn parse(sql: &str) -> Result<Vec<Statement>> {
    if sql.len() > MAX_BYTES {
        return plan_err!("the query has {} bytes; the limit is {MAX_BYTES}", sql.len());
    }
    let statements = Parser::parse_sql(&GenericDialect, sql)?;
    if statements.iter().any(|statement| statement.visit(&mut Nesting::default()).is_break()) {
        return plan_err!(
            "the query has over {MAX_NESTING} SELECTs, or operators in one chain; IN takes long lists"
        );
    }
    Ok(statements)
}

#[derive(Default)]
struct Nesting {
    depth: usize,
    selects: usize,
}

fn deepen(count: &mut usize) -> ControlFlow<()> {
    *count += 1;
    if *count > MAX_NESTING { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

impl Visitor for Nesting {
    type Break = ();

    fn pre_visit_select(&mut self, _: &Select) -> ControlFlow<()> {
        deepen(&mut self.selects)
    }

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        deepen(&mut self.depth)
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}

pub(crate) fn check_read_only(statement: &Statement) -> Result<()> {
    match statement {
        Statement::Explain { statement, .. } => check_read_only(statement),
        Statement::Query(_)
        | Statement::ExplainTable { .. }
        | Statement::ShowTables { .. }
        | Statement::ShowColumns { .. }
        | Statement::ShowFunctions { .. } => Ok(()),
        _ => plan_err!("the history is read-only: use SELECT, EXPLAIN, SHOW TABLES or DESCRIBE"),
    }
}

/// Our tables, without the views that describe them.
pub(crate) fn show_tables() -> Result<Statement> {
    let sql =
        "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public' ORDER BY 1";
    Ok(parse(sql)?.remove(0))
}

/// Names each computed column of the result as it was written.
pub(crate) fn name_columns(statement: &mut Statement) {
    let Statement::Query(query) = statement else { return };
    let SetExpr::Select(select) = &mut *query.body else { return };
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) = item
            && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        {
            let alias = Ident::with_quote('"', expr.to_string());
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
    }
}

/// Calls `change` on every expression, innermost first.
pub(crate) fn for_each_expr(statement: &mut Statement, mut change: impl FnMut(&mut Expr)) {
    let _ = visit_expressions_mut(statement, |expr| {
        change(expr);
        ControlFlow::<()>::Continue(())
    });
}

/// In lower case, and without its schema.
pub(crate) fn name_of(function: &Function) -> String {
    let name = function.name.0.last().and_then(ObjectNamePart::as_ident);
    name.map(|name| name.value.to_lowercase()).unwrap_or_default()
}

pub(crate) fn text(value: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(value.into()))
}

/// Makes `first(x)` and `last(x)` go by arrival, as they do in the engines: times tie too often to
/// go by them. Says whether the statement needs the `arrival` column.
pub(crate) fn order_by_arrival(statement: &mut Statement) -> bool {
    let mut needed = false;
    for_each_expr(statement, |expr| match expr {
        Expr::Identifier(name) => needed |= name.value.eq_ignore_ascii_case(ARRIVAL),
        Expr::CompoundIdentifier(names) => {
            needed |= names.last().is_some_and(|name| name.value.eq_ignore_ascii_case(ARRIVAL));
        }
        Expr::Function(function) if matches!(&*name_of(function), "first" | "last") => {
            function.name = Ident::new(format!("{}_value", name_of(function))).into();
            if let (FunctionArguments::List(list), None) = (&mut function.args, &function.over)
                && list.clauses.is_empty()
            {
                // `first(t.price)` goes by `t.arrival`.
                let arrival = match list.args.first() {
                    Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(
                        Expr::CompoundIdentifier(names),
                    ))) => Expr::CompoundIdentifier(vec![names[0].clone(), Ident::new(ARRIVAL)]),
                    _ => Expr::Identifier(Ident::new(ARRIVAL)),
                };
                let order =
                    OrderByExpr { expr: arrival, options: Default::default(), with_fill: None };
                list.clauses.push(FunctionArgumentClause::OrderBy(vec![order]));
                needed = true;
            }
        }
        _ => {}
    });
    needed
}
