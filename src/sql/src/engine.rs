//! Planning and running a query on a snapshot of the history.

use crate::table::HistoryTable;
use crate::time_literals::TimeLiterals;
use crate::{asof, bucket, statement};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, Result, TableReference, exec_datafusion_err, plan_err};
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};
use datafusion::prelude::{SQLOptions, SessionConfig};
use datafusion::sql::parser::Statement as Parsed;
use datafusion::sql::resolve::resolve_table_references;
use datafusion::sql::sqlparser::ast::Statement;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tickweir_history::{HistoryError, Snapshot, Table};
use tickweir_schema::Zone;

/// They make a value of any size that they are asked to, outside the memory limit.
const UNBOUNDED_FUNCTIONS: [&str; 7] =
    ["array_repeat", "array_resize", "generate_series", "lpad", "range", "repeat", "rpad"];

/// Threads for queries. Their stacks have room for the deepest tree that a query's length allows.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(256 << 20).build()
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes for all running queries.
    pub memory: usize,
    pub timeout: Option<Duration>,
    /// Whether sorts and groupings that outgrow `memory` may use temporary files.
    pub spill: bool,
}

#[derive(Clone)]
pub struct Engine {
    data_dir: PathBuf,
    runtime: Arc<RuntimeEnv>,
    timeout: Option<Duration>,
}

/// A query's result, as it comes.
pub struct Rows {
    pub schema: SchemaRef,
    pub zone: Zone,
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

/// A query whose names have been resolved. No row has been read yet.
pub(crate) struct Planned {
    state: SessionState,
    pub plan: LogicalPlan,
    zone: Zone,
    deadline: Option<Instant>,
}

pub(crate) fn external(error: HistoryError) -> DataFusionError {
    DataFusionError::External(error.into())
}

/// An error without the layers that it passed through.
pub fn describe_error(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::SQL(error, _) => error.to_string(),
        DataFusionError::ResourcesExhausted(_) => {
            "the query needs more memory than its limit; narrow it by date or symbol, or raise \
             `[history] query_memory` (for `tickweir sql`, --memory)"
                .to_owned()
        }
        error => error.message().into_owned(),
    }
}

pub(crate) const TIMED_OUT: &str = "the query ran past `[history] query_timeout`";

impl Engine {
    pub fn new(data_dir: &Path, limits: Limits) -> Result<Self> {
        let disk =
            if limits.spill { DiskManagerMode::OsTmpDirectory } else { DiskManagerMode::Disabled };
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(GreedyMemoryPool::new(limits.memory)))
            .with_disk_manager_builder(DiskManagerBuilder::default().with_mode(disk))
            .build_arc()?;
        Ok(Self { data_dir: data_dir.to_owned(), runtime, timeout: limits.timeout })
    }

    /// Runs one statement. Call it on [`runtime`]'s threads.
    pub async fn query(&self, sql: &str) -> Result<Rows> {
        match <[Statement; 1]>::try_from(statement::parse(sql)?) {
            Ok([statement]) => self.plan(statement).await?.run().await,
            Err(statements) => plan_err!("give one query, not {}", statements.len()),
        }
    }

    /// The market's zone.
    pub(crate) fn zone(&self) -> Result<Zone> {
        Ok(Snapshot::take(&self.data_dir, &[], None).map_err(external)?.zone().clone())
    }

    /// Every table's name and columns.
    pub(crate) fn tables(&self) -> Result<Vec<(String, SchemaRef)>> {
        let snapshot = Snapshot::take_where(&self.data_dir, None, |_| true).map_err(external)?;
        let describe = |table: &Table| {
            let schema = HistoryTable::new(table.clone(), snapshot.zone(), false)?.schema();
            Ok((table.name().to_owned(), schema))
        };
        snapshot.tables().iter().map(describe).collect()
    }

    pub(crate) async fn plan(&self, mut statement: Statement) -> Result<Planned> {
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        statement::check_read_only(&statement)?;
        if let Statement::ShowTables { .. } = statement {
            statement = statement::show_tables()?;
        }
        statement::name_columns(&mut statement);
        let with_arrival = statement::order_by_arrival(&mut statement);
        let statement = Parsed::Statement(Box::new(statement));

        let (references, _) = resolve_table_references(&statement, true)?;
        let (catalogs, named): (Vec<_>, Vec<_>) =
            references.iter().partition(|table| table.schema() == Some("information_schema"));
        let is_named =
            |name: &str| named.iter().any(|table| table.table().eq_ignore_ascii_case(name));
        let snapshot = Snapshot::take_where(&self.data_dir, deadline, |name| {
            !catalogs.is_empty() || is_named(name)
        })
        .map_err(external)?;

        let state = self.session(snapshot.zone())?;
        let tables = state.schema_for_ref(TableReference::bare(""))?;
        let is_function = |name: &&str| state.table_functions().contains_key(*name);
        let names = snapshot.tables().iter().map(|table| table.name());
        for name in
            names.chain(named.iter().map(|table| table.table()).filter(|name| !is_function(name)))
        {
            if !tables.table_exist(name) {
                let table = snapshot.table(name).map_err(external)?.clone();
                let table = HistoryTable::new(table, snapshot.zone(), with_arrival)?;
                tables.register_table(name.to_owned(), Arc::new(table))?;
            }
        }
        let plan = state.statement_to_plan(statement).await?;
        // A query can hold a change too, as `SELECT INTO` does.
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
        if read_only.with_allow_statements(false).verify_plan(&plan).is_err() {
            return plan_err!("the history is read-only");
        }
        Ok(Planned { state, plan, zone: snapshot.zone().clone(), deadline })
    }

    fn session(&self, zone: &Zone) -> Result<SessionState> {
        let mut config = SessionConfig::new()
            .with_default_catalog_and_schema("tickweir", "public")
            .with_information_schema(true)
            // Dealing batches out would lose the order of arrival. Scans divide their own work.
            .with_round_robin_repartition(false);
        config.options_mut().set("datafusion.execution.time_zone", zone.name())?;
        let mut state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(self.runtime.clone())
            .with_default_features()
            .with_query_planner(Arc::new(asof::Planner))
            .build();
        state.mark_start_execution();
        state.register_udf(Arc::new(bucket::TimeBucket::new().into()))?;
        state.register_function_rewrite(Arc::new(TimeLiterals(zone.clone())))?;
        if self.timeout.is_some() {
            UNBOUNDED_FUNCTIONS.iter().try_for_each(|name| state.deregister_udf(name).map(drop))?;
        }
        Ok(state)
    }
}

impl Planned {
    /// The columns of the result, whose types coercion may change from those first planned.
    pub fn schema(&self) -> SchemaRef {
        let (analyzer, options) = (self.state.analyzer(), self.state.config_options());
        let coerced = analyzer.execute_and_check(self.plan.clone(), options, |_, _| {});
        coerced.as_ref().unwrap_or(&self.plan).schema().inner().clone()
    }

    pub async fn run(self) -> Result<Rows> {
        let Self { state, plan, zone, deadline } = self;
        let physical = by(deadline, state.create_physical_plan(&plan)).await?;
        let (schema, mut batches) = (physical.schema(), execute(physical, state.task_ctx())?);
        // A task of its own, so that the limit frees the query's memory even if nobody is reading.
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        let mut task = Some(SpawnedTask::spawn(by(deadline, async move {
            while let Some(batch) = batches.try_next().await? {
                let _ = sender.send(batch).await;
            }
            Ok(())
        })));
        let received = stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok);
        let outcome = stream::once(async move {
            let outcome = task.take()?.join().await;
            outcome.unwrap_or_else(|panic| Err(exec_datafusion_err!("{panic}"))).err().map(Err)
        });
        let batches = received.chain(outcome.filter_map(std::future::ready)).boxed();
        Ok(Rows { schema, zone, batches })
    }
}

async fn by<T>(deadline: Option<Instant>, work: impl Future<Output = Result<T>>) -> Result<T> {
    let Some(deadline) = deadline else { return work.await };
    let outcome = tokio::time::timeout_at(deadline.into(), work).await;
    outcome.unwrap_or_else(|_| Err(exec_datafusion_err!("{TIMED_OUT}")))
}

/// Gives the partitions one after another, so that a plain `SELECT` keeps the order of arrival.
fn execute(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    // Partitions that share their input must be read together, and have no order to keep.
    if plan.exists(|node| Ok(node.is::<RepartitionExec>()))? {
        return Ok(execute_stream(plan, context)?.boxed());
    }
    let start = |partition| {
        let mut input = plan.execute(partition, context.clone())?;
        let mut ahead = RecordBatchReceiverStreamBuilder::new(plan.schema(), 16);
        let sender = ahead.tx();
        ahead.spawn(async move {
            while let Some(batch) = input.try_next().await? {
                let _ = sender.send(Ok(batch)).await;
            }
            Ok(())
        });
        Ok(ahead.build())
    };
    let partitions = (0..plan.output_partitioning().partition_count()).map(start);
    Ok(stream::iter(partitions.collect::<Result<Vec<_>>>()?).flatten().boxed())
}
