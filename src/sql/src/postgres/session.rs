//! What drivers say and ask of a session before they get to a query.

use super::catalog;
use crate::Engine;
use crate::statement::{self, name_of, text};
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::*;
use pgwire::api::results::{Response, Tag};

/// Settings that a client may set, to no effect: none changes what a query means.
const HARMLESS: [&str; 7] = [
    "application_name",
    "client_encoding",
    "client_min_messages",
    "datestyle",
    "extra_float_digits",
    "intervalstyle",
    "search_path",
];

/// The answer to a statement that has nothing to do here. Each query takes its own snapshot, in a
/// transaction or not, as PostgreSQL's do by default.
pub(super) fn acknowledge(statement: &Statement) -> Option<Response> {
    Some(match statement {
        Statement::StartTransaction { .. } => Response::TransactionStart(Tag::new("BEGIN")),
        Statement::Commit { .. } => Response::TransactionEnd(Tag::new("COMMIT")),
        Statement::Rollback { savepoint: None, .. } => {
            Response::TransactionEnd(Tag::new("ROLLBACK"))
        }
        Statement::Savepoint { .. } => Response::Execution(Tag::new("SAVEPOINT")),
        Statement::ReleaseSavepoint { .. } => Response::Execution(Tag::new("RELEASE")),
        Statement::Deallocate { .. } => Response::Execution(Tag::new("DEALLOCATE")),
        Statement::Discard { .. } => Response::Execution(Tag::new("DISCARD")),
        Statement::Set(Set::SingleAssignment { variable, .. })
            if HARMLESS.contains(&&*variable.to_string().to_lowercase()) =>
        {
            Response::Execution(Tag::new("SET"))
        }
        _ => return None,
    })
}

fn setting(name: &str, engine: &Engine) -> Result<String> {
    Ok(match &*name.to_lowercase().replace(' ', "_") {
        "server_version" => "16.6",
        "server_version_num" => "160006",
        "server_encoding" | "client_encoding" => "UTF8",
        "standard_conforming_strings" | "transaction_read_only" => "on",
        "transaction_isolation" | "transaction_isolation_level" => "read committed",
        "search_path" => "public",
        "timezone" | "time_zone" => return Ok(engine.zone()?.name().to_owned()),
        _ => return plan_err!("there is no setting `{name}`"),
    }
    .to_owned())
}

/// Puts their answers in place of questions about the session.
pub(super) fn answer(mut statement: Statement, engine: &Engine) -> Result<Statement> {
    if let Statement::ShowVariable { variable } = &statement {
        let name = variable.iter().map(|word| &*word.value).collect::<Vec<_>>().join("_");
        let (value, name) = (text(setting(&name, engine)?), Ident::with_quote('"', name));
        return Ok(statement::parse(&format!("SELECT {value} AS {name}"))?.remove(0));
    }
    catalog::answer(&mut statement, engine)?;
    statement::for_each_expr(&mut statement, |expr| {
        let Expr::Function(function) = expr else { return };
        let value = match &*name_of(function) {
            "version" => Some(format!("PostgreSQL 16.6 (tickweir {})", env!("CARGO_PKG_VERSION"))),
            "current_schema" => Some("public".to_owned()),
            "current_database" => Some("tickweir".to_owned()),
            "current_setting" => {
                setting(function.args.to_string().trim_matches(['(', '\'', ')']), engine).ok()
            }
            _ => None,
        };
        if let Some(value) = value {
            *expr = text(value);
        }
    });
    Ok(statement)
}
