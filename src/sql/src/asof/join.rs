//! The operator: index the right side once, then stream the left side past it.

use super::index::{Index, Place, Side};
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, apply_expression_roots,
};
use futures::{StreamExt, TryStreamExt, future, stream};
use std::fmt;
use std::sync::Arc;
use tokio::sync::OnceCell;

type Built = Result<Arc<(Index, Vec<MemoryReservation>)>, Arc<DataFusionError>>;

#[derive(Debug)]
pub(super) struct AsOfExec {
    left: Side,
    right: Side,
    op: Operator,
    index: Arc<OnceCell<Built>>,
    properties: Arc<PlanProperties>,
}

impl AsOfExec {
    pub fn new(left: Side, right: Side, op: Operator) -> Self {
        let mut fields = left.input.schema().fields().to_vec();
        let optional = right.input.schema().fields().to_vec().into_iter();
        fields.extend(optional.map(|field| field.as_ref().clone().with_nullable(true).into()));
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(Schema::new(fields))),
            Partitioning::UnknownPartitioning(left.input.output_partitioning().partition_count()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { left, right, op, index: Arc::default(), properties: Arc::new(properties) }
    }
}

/// Reads the partitions together, and indexes them in turn.
async fn build(right: Side, op: Operator, context: Arc<TaskContext>) -> Built {
    let read = |partition| {
        let (right, context) = (right.clone(), context.clone());
        let task = SpawnedTask::spawn(async move {
            let memory = MemoryConsumer::new("AsOfJoin").register(context.memory_pool());
            let (mut input, mut batches) = (right.input.execute(partition, context)?, Vec::new());
            while let Some(batch) = input.try_next().await? {
                let keyed = right.key(batch, op)?;
                memory.try_grow(keyed.bytes())?;
                batches.push(keyed);
            }
            Ok((batches, memory))
        });
        async { task.join().await.unwrap_or_else(|panic| Err(exec_datafusion_err!("{panic}"))) }
    };
    let partitions = (0..right.input.output_partitioning().partition_count()).map(read);
    let (batches, memory): (Vec<_>, _) =
        future::try_join_all(partitions).await?.into_iter().unzip();
    Ok(Arc::new((Index::new(batches.into_iter().flatten()), memory)))
}

/// `left`, and beside each of its rows the one that was found for it.
fn join(
    schema: &SchemaRef,
    left: &RecordBatch,
    index: &Index,
    found: &[Option<Place>],
) -> Result<RecordBatch> {
    // Only the batches that are used go to the kernel, after one that holds a null.
    let mut used: Vec<_> = found.iter().flatten().map(|&(batch, _)| batch).collect();
    used.dedup();
    used.sort_unstable();
    used.dedup();
    let source =
        |(batch, row): Place| (1 + used.partition_point(|&other| other < batch), row as usize);
    let places: Vec<_> = found.iter().map(|place| place.map_or((0, 0), source)).collect();
    let mut columns = left.columns().to_vec();
    for (column, field) in schema.fields()[left.num_columns()..].iter().enumerate() {
        let null: ArrayRef = new_null_array(field.data_type(), 1);
        let arrays = used.iter().map(|&batch| index.batches[batch as usize].column(column));
        let arrays: Vec<&dyn Array> =
            [&null].into_iter().chain(arrays).map(AsRef::as_ref).collect();
        columns.push(interleave(&arrays, &places)?);
    }
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}

impl DisplayAs for AsOfExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "AsOfJoin: {} {} {}", self.left.time, self.op, self.right.time)
    }
}

impl ExecutionPlan for AsOfExec {
    fn name(&self) -> &str {
        "AsOfJoin"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.left.input, &self.right.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let sides = [&self.left, &self.right].into_iter();
        apply_expression_roots(sides.flat_map(|side| side.keys.iter().chain([&side.time])), visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let side = |at: usize, old: &Side| Side { input: children[at].clone(), ..old.clone() };
        Ok(Arc::new(Self::new(side(0, &self.left), side(1, &self.right), self.op)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.left.input.execute(partition, context.clone())?;
        let (left, right, op) = (self.left.clone(), self.right.clone(), self.op);
        let (schema, index) = (self.schema(), self.index.clone());
        let joined = stream::once(async move {
            let built = index.get_or_init(|| build(right, op, context)).await.clone();
            let built = built.map_err(DataFusionError::Shared)?;
            Ok::<_, DataFusionError>(input.map(move |batch| {
                let keyed = left.key(batch?, op)?;
                let found = built.0.find(&keyed, matches!(op, Operator::Gt | Operator::Lt));
                join(&schema, &keyed.batch, &built.0, &found)
            }))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), joined.try_flatten())))
    }
}
