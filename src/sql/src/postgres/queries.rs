//! The simple and the extended query protocols.

use super::{parameters, results, session};
use crate::engine::{Planned, TIMED_OUT};
use crate::{Engine, Rows, describe_error, statement};
use async_trait::async_trait;
use datafusion::common::{DataFusionError, plan_datafusion_err};
use datafusion::sql::sqlparser::ast::Statement;
use futures::{StreamExt, TryStreamExt, stream};
use pgwire::api::portal::{Format, Portal};
use pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler};
use pgwire::api::results::*;
use pgwire::api::stmt::{QueryParser, StoredStatement};
use pgwire::api::{ClientInfo, Type};
use pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use std::sync::{Arc, OnceLock};

pub(super) struct Queries(pub Engine);

#[derive(Clone)]
pub(super) struct Prepared {
    statement: Statement,
    parameters: usize,
    /// The types that the client was told its parameters have, if it asked.
    described: OnceLock<Vec<Type>>,
}

fn error_info(error: &DataFusionError) -> Box<ErrorInfo> {
    let message = describe_error(error);
    let code = match error.find_root() {
        DataFusionError::SQL(..) => "42601",
        DataFusionError::SchemaError(..) => "42703",
        DataFusionError::Plan(_) => "42000",
        DataFusionError::NotImplemented(_) => "0A000",
        DataFusionError::ResourcesExhausted(_) => "53200",
        _ if message == TIMED_OUT => "57014",
        _ => "22000",
    };
    Box::new(ErrorInfo::new("ERROR".to_owned(), code.to_owned(), message))
}

fn refusal(error: DataFusionError) -> PgWireError {
    PgWireError::UserError(error_info(&error))
}

impl Queries {
    /// `None` for a statement that is only acknowledged.
    async fn plan(&self, statement: &Statement) -> PgWireResult<Option<Planned>> {
        if session::acknowledge(statement).is_some() {
            return Ok(None);
        }
        let statement = session::answer(statement.clone(), &self.0).map_err(refusal)?;
        self.0.plan(statement).await.map(Some).map_err(refusal)
    }

    async fn respond(&self, statement: &Statement, format: &Format) -> PgWireResult<Response> {
        let Some(planned) = self.plan(statement).await? else {
            return Ok(session::acknowledge(statement).unwrap_or(Response::EmptyQuery));
        };
        let Rows { schema, zone, batches } = planned.run().await.map_err(refusal)?;
        let fields = Arc::new(results::describe(&schema, format));
        let described = fields.clone();
        let rows = batches.map(move |batch| results::encode(&batch?, &fields, &zone));
        let rows = rows.map_err(refusal).map_ok(|rows| stream::iter(rows).map(Ok)).try_flatten();
        Ok(Response::Query(QueryResponse::new(described, rows)))
    }
}

fn fields(planned: Option<Planned>, format: &Format) -> Vec<FieldInfo> {
    planned.map(|planned| results::describe(&planned.schema(), format)).unwrap_or_default()
}

fn bound(portal: &Portal<Prepared>) -> PgWireResult<Statement> {
    let StoredStatement { statement: prepared, parameter_types: declared, .. } = &*portal.statement;
    let literal = |(at, bytes): (usize, &Option<bytes::Bytes>)| {
        let described = || prepared.described.get()?.get(at).cloned();
        let kind = declared.get(at).cloned().flatten().or_else(described).unwrap_or(Type::UNKNOWN);
        parameters::literal(&kind, bytes.as_deref(), portal.parameter_format.is_binary(at))
            .map_err(|error| refusal(plan_datafusion_err!("parameter ${}: {error}", at + 1)))
    };
    let values =
        portal.parameters.iter().enumerate().map(literal).collect::<PgWireResult<Vec<_>>>()?;
    let mut statement = prepared.statement.clone();
    parameters::bind(&mut statement, &values);
    Ok(statement)
}

#[async_trait]
impl SimpleQueryHandler for Queries {
    async fn do_query<C>(&self, _: &mut C, sql: &str) -> PgWireResult<Vec<Response>>
    where
        C: ClientInfo + Send,
    {
        let mut responses = Vec::new();
        for mut statement in statement::parse(sql).map_err(refusal)? {
            parameters::bind(&mut statement, &[]);
            match self.respond(&statement, &Format::UnifiedText).await {
                Ok(response) => responses.push(response),
                // The statements before it are still answered.
                Err(PgWireError::UserError(error)) => {
                    responses.push(Response::Error(error));
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(if responses.is_empty() { vec![Response::EmptyQuery] } else { responses })
    }
}

pub(super) struct Parser;

#[async_trait]
impl QueryParser for Parser {
    type Statement = Prepared;

    async fn parse_sql<C>(
        &self,
        _: &C,
        sql: &str,
        _: &[Option<Type>],
    ) -> PgWireResult<Option<Prepared>>
    where
        C: ClientInfo + Sync,
    {
        let mut statements = statement::parse(sql).map_err(refusal)?;
        if statements.len() > 1 {
            return Err(refusal(plan_datafusion_err!("a prepared statement holds one query")));
        }
        Ok(statements.pop().map(|mut statement| {
            statement::name_columns(&mut statement);
            let parameters = parameters::count(&mut statement);
            Prepared { statement, parameters, described: OnceLock::new() }
        }))
    }

    // Describing needs the history, so `Queries` does it and neither of these is asked.
    fn get_parameter_types(&self, _: &Prepared) -> PgWireResult<Vec<Type>> {
        Ok(Vec::new())
    }

    fn get_result_schema(&self, _: &Prepared, _: Option<&Format>) -> PgWireResult<Vec<FieldInfo>> {
        Ok(Vec::new())
    }
}

#[async_trait]
impl ExtendedQueryHandler for Queries {
    type Statement = Prepared;
    type QueryParser = Parser;

    fn query_parser(&self) -> Arc<Parser> {
        Arc::new(Parser)
    }

    async fn do_describe_statement<C>(
        &self,
        _: &mut C,
        stored: &StoredStatement<Prepared>,
    ) -> PgWireResult<DescribeStatementResponse>
    where
        C: ClientInfo + Send,
    {
        let prepared = &stored.statement;
        let planned = self.plan(&prepared.statement).await?;
        let inferred = planned.as_ref().and_then(|planned| planned.plan.get_parameter_types().ok());
        let kind = |at: usize| {
            let inferred = || {
                inferred
                    .as_ref()?
                    .get(&format!("${}", at + 1))?
                    .as_ref()
                    .map(results::postgres_type)
            };
            stored
                .parameter_types
                .get(at)
                .cloned()
                .flatten()
                .or_else(inferred)
                .unwrap_or(Type::TEXT)
        };
        let kinds = prepared.described.get_or_init(|| (0..prepared.parameters).map(kind).collect());
        Ok(DescribeStatementResponse::new(kinds.clone(), fields(planned, &Format::UnifiedText)))
    }

    async fn do_describe_portal<C>(
        &self,
        _: &mut C,
        portal: &Portal<Prepared>,
    ) -> PgWireResult<DescribePortalResponse>
    where
        C: ClientInfo + Send,
    {
        let planned = self.plan(&bound(portal)?).await?;
        Ok(DescribePortalResponse::new(fields(planned, &portal.result_column_format)))
    }

    async fn do_query<C>(
        &self,
        _: &mut C,
        portal: &Portal<Prepared>,
        _: usize,
    ) -> PgWireResult<Response>
    where
        C: ClientInfo + Send,
    {
        self.respond(&bound(portal)?, &portal.result_column_format).await
    }
}
