//! Enough of `pg_catalog` for tools to list tables and their columns.
//!
//! Three of its tables have rows. Tools also join in a dozen more, for indexes, defaults, policies
//! and the like, of which the history has none. Those parts of a query are cut away, and with them
//! nearly all that DataFusion could not plan.

use super::parameters::cast;
use super::results::postgres_type;
use crate::Engine;
use crate::statement::{for_each_expr, name_of, text};
use datafusion::common::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use pgwire::api::Type;
use std::collections::HashSet;
use std::ops::ControlFlow::{self, Continue};

const FILLED: [&str; 3] = ["pg_attribute", "pg_class", "pg_namespace"];
const EMPTY: &str = "pg_am pg_attrdef pg_collation pg_constraint pg_description pg_enum \
    pg_extension pg_index pg_inherits pg_opclass pg_policy pg_publication pg_sequence \
    pg_statistic_ext pg_tablespace pg_trigger pg_type";
/// As PostgreSQL numbers its `public` schema, and users' first object.
const PUBLIC: u32 = 2200;
const FIRST_TABLE: u32 = 16384;

/// Leaves alone a statement that is not about the catalog.
pub(super) fn answer(statement: &mut Statement, engine: &Engine) -> Result<()> {
    let is_about_catalog = visit_relations(statement, |name| {
        let (table, schema) = (last_word(name), name.0[0].to_string().to_lowercase());
        let is_ours = FILLED.contains(&&*table) || is_empty_table(&table);
        if is_ours || schema == "information_schema" {
            ControlFlow::Break(())
        } else {
            Continue(())
        }
    });
    if is_about_catalog.is_continue() {
        return Ok(());
    }
    let _ = VisitMut::visit(statement, &mut Pruner);
    for_each_expr(statement, |expr| {
        if let Some(plain) = plain(expr) {
            *expr = plain;
        }
    });
    VisitMut::visit(statement, &mut Filler(engine)).break_value().map_or(Ok(()), Err)
}

fn last_word(name: &ObjectName) -> String {
    let word = name.0.last().and_then(ObjectNamePart::as_ident);
    word.map(|word| word.value.to_lowercase()).unwrap_or_default()
}

fn is_empty_table(name: &str) -> bool {
    EMPTY.split(' ').any(|empty| empty == name)
}

fn gives_nothing(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => {
            select.from.is_empty() && select.selection == Some(Expr::value(Value::Boolean(false)))
        }
        SetExpr::SetOperation { left, right, .. } => gives_nothing(left) && gives_nothing(right),
        _ => false,
    }
}

/// The name that a relation goes by, if it has no rows.
fn name_if_empty(relation: &TableFactor) -> Option<String> {
    let (name, alias) = match relation {
        TableFactor::Table { name, alias, .. } if is_empty_table(&last_word(name)) => {
            (last_word(name), alias)
        }
        TableFactor::Derived { subquery, alias, .. } if gives_nothing(&subquery.body) => {
            (String::new(), alias)
        }
        _ => return None,
    };
    Some(alias.as_ref().map_or(name, |alias| alias.name.value.to_lowercase()))
}

/// Cuts away what has no rows, from the inside out.
struct Pruner;

impl VisitorMut for Pruner {
    type Break = ();

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let (mut is_empty, mut absent) = (false, Vec::new());
        for TableWithJoins { relation, joins } in &mut select.from {
            joins.retain(|Join { relation, join_operator, .. }| {
                let is_left =
                    matches!(join_operator, JoinOperator::Left(_) | JoinOperator::LeftOuter(_));
                let name = name_if_empty(relation).inspect(|_| is_empty |= !is_left);
                name.map(|name| absent.push(name)).is_none()
            });
            is_empty |= name_if_empty(relation).is_some();
        }
        let mut names = HashSet::new();
        for item in &mut select.projection {
            let (expr, mut name) = match &*item {
                SelectItem::ExprWithAlias { expr, alias } => (expr, alias.clone()),
                SelectItem::UnnamedExpr(expr @ Expr::Identifier(name)) => (expr, name.clone()),
                SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(names)) => {
                    (expr, names[names.len() - 1].clone())
                }
                SelectItem::UnnamedExpr(expr) => (expr, Ident::with_quote('"', expr.to_string())),
                _ if is_empty => (&Expr::value(Value::Null), Ident::with_quote('"', "*")),
                _ => continue,
            };
            // DataFusion will not have two columns of one name.
            if !names.insert(name.value.clone()) {
                name.value += &format!("_{}", names.len());
                names.insert(name.value.clone());
            }
            let expr = if is_empty { Expr::value(Value::Null) } else { expr.clone() };
            *item = SelectItem::ExprWithAlias { expr, alias: name };
        }
        if is_empty {
            (select.from, select.having) = (Vec::new(), None);
            select.selection = Some(Expr::value(Value::Boolean(false)));
            select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
        }
        make_null(select, &absent);
        Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if let SetExpr::Select(select) = &*query.body {
            let joins = select.from.iter().flat_map(|from| &from.joins);
            let absent: Vec<_> = joins.filter_map(|join| name_if_empty(&join.relation)).collect();
            make_null(&mut query.order_by, &absent);
        }
        Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        query.order_by.take_if(|_| gives_nothing(&query.body));
        Continue(())
    }
}

/// Puts null for the columns of `absent` relations.
fn make_null(node: &mut impl VisitMut, absent: &[String]) {
    let _ = visit_expressions_mut(node, |expr| {
        if let Expr::CompoundIdentifier(names) = expr
            && let [.., table, _] = &names[..]
            && absent.contains(&table.value.to_lowercase())
        {
            *expr = Expr::value(Value::Null);
        }
        ControlFlow::<()>::Continue(())
    });
}

/// The same in terms that DataFusion has, where it lacks PostgreSQL's.
fn plain(expr: &Expr) -> Option<Expr> {
    let null = Expr::value(Value::Null);
    Some(match expr {
        Expr::CompoundIdentifier(names) if names[0].value == "pg_catalog" => {
            Expr::CompoundIdentifier(names[1..].to_vec())
        }
        Expr::Collate { expr, .. } => *expr.clone(),
        Expr::Cast { expr, data_type: DataType::Custom(name, _), .. }
            if last_word(name) == "text" =>
        {
            cast(*expr.clone(), DataType::Text)
        }
        Expr::Cast { expr, data_type: DataType::Custom(..) | DataType::Regclass, .. } => {
            *expr.clone()
        }
        Expr::BinaryOp { left, op: BinaryOperator::PGCustomBinaryOperator(name), right }
            if *name == ["pg_catalog", "~"] =>
        {
            Expr::BinaryOp {
                left: left.clone(),
                op: BinaryOperator::PGRegexMatch,
                right: right.clone(),
            }
        }
        Expr::Subquery(query) if gives_nothing(&query.body) => null,
        Expr::Case { conditions, else_result, .. } => {
            let mut results =
                conditions.iter().map(|when| &when.result).chain(else_result.as_deref());
            results.all(|result| *result == null).then_some(null)?
        }
        // Grafana works the schemas out from the setting.
        Expr::InSubquery { expr, subquery, negated }
            if subquery.to_string().contains("'search_path'") =>
        {
            Expr::InList { expr: expr.clone(), list: vec![text("public")], negated: *negated }
        }
        Expr::Function(function) => call(function)?,
        _ => return None,
    })
}

fn call(function: &Function) -> Option<Expr> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let FunctionArg::Unnamed(FunctionArgExpr::Expr(first)) = list.args.first()? else {
        return None;
    };
    Some(match (&*name_of(function), first) {
        ("pg_table_is_visible", _) => Expr::value(Value::Boolean(true)),
        ("pg_get_userbyid", _) => text("tickweir"),
        ("obj_description" | "col_description" | "pg_get_constraintdef", _) => {
            Expr::value(Value::Null)
        }
        ("format_type", Expr::CompoundIdentifier(names)) => {
            Expr::CompoundIdentifier(vec![names[0].clone(), Ident::new("type_name")])
        }
        ("quote_ident", Expr::Identifier(name)) => {
            let quoted = format!(r#"'"' || replace({name}, '"', '""') || '"'"#);
            let sql =
                format!("CASE WHEN {name} ~ '^[a-z_][a-z0-9_]*$' THEN {name} ELSE {quoted} END");
            Parser::new(&GenericDialect).try_with_sql(&sql).ok()?.parse_expr().ok()?
        }
        ("parse_ident", Expr::Value(name)) => {
            let name = name.clone().into_string()?;
            let elem = name.split('.').map(|part| text(part.trim_matches('"'))).collect();
            Expr::Array(Array { elem, named: true })
        }
        _ => return None,
    })
}

/// Puts their rows in the place of the tables that have any.
struct Filler<'a>(&'a Engine);

impl VisitorMut for Filler<'_> {
    type Break = DataFusionError;

    fn post_visit_table_factor(&mut self, relation: &mut TableFactor) -> ControlFlow<Self::Break> {
        if let TableFactor::Table { name, alias, .. } = relation
            && let name = last_word(name)
            && FILLED.contains(&&*name)
        {
            let alias = alias.as_ref().map_or(Ident::new(&name), |alias| alias.name.clone());
            let parse = |sql: String| {
                let sql = format!("({sql}) AS {alias}");
                Ok(Parser::new(&GenericDialect).try_with_sql(&sql)?.parse_table_factor()?)
            };
            match self.rows(&name).and_then(parse) {
                Ok(rows) => *relation = rows,
                Err(error) => return ControlFlow::Break(error),
            }
        }
        Continue(())
    }
}

impl Filler<'_> {
    /// A query for them.
    fn rows(&self, table: &str) -> Result<String> {
        if table == "pg_namespace" {
            return Ok(format!("SELECT {PUBLIC} AS oid, 'public' AS nspname, 10 AS nspowner"));
        }
        let quoted = |name: &str| format!("'{}'", name.replace('\'', "''"));
        let (mut classes, mut attributes) = (String::new(), String::new());
        for (oid, (name, schema)) in (FIRST_TABLE..).zip(self.0.tables()?) {
            classes += &format!(", ({oid}, {})", quoted(&name));
            for (number, field) in (1..).zip(schema.fields()) {
                let (name, kind) = (quoted(field.name()), postgres_type(field.data_type()));
                let (id, kind, required) = (kind.oid(), type_name(&kind), !field.is_nullable());
                attributes += &format!(", ({oid}, {number}, {name}, {id}, '{kind}', {required})");
            }
        }
        // `VALUES` must have a row, even before there is a table.
        Ok(match table {
            "pg_class" => format!(
                "SELECT *, {PUBLIC} AS relnamespace, 10 AS relowner, 'r' AS relkind, \
                 'p' AS relpersistence, 'd' AS relreplident, 0 AS relam, 0 AS relchecks, \
                 0 AS reloftype, 0 AS reltablespace, 0 AS reltoastrelid, NULL AS reloptions, \
                 false AS relhasindex, false AS relhasrules, false AS relhastriggers, \
                 false AS relrowsecurity, false AS relforcerowsecurity, false AS relispartition \
                 FROM (VALUES (0, ''){classes}) AS t (oid, relname) WHERE oid > 0"
            ),
            _ => format!(
                "SELECT *, -1 AS atttypmod, 0 AS attcollation, '' AS attidentity, \
                 '' AS attgenerated, false AS atthasdef, false AS attisdropped \
                 FROM (VALUES (0, 0, '', 0, '', false){attributes}) \
                 AS t (attrelid, attnum, attname, atttypid, type_name, attnotnull) WHERE attnum > 0"
            ),
        })
    }
}

/// As `format_type` spells it.
fn type_name(kind: &Type) -> &str {
    match *kind {
        Type::BOOL => "boolean",
        Type::INT4 => "integer",
        Type::INT8 => "bigint",
        Type::FLOAT8 => "double precision",
        Type::TIMESTAMPTZ => "timestamp with time zone",
        _ => kind.name(),
    }
}
