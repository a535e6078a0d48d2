//! Reading pieces of the history in the columns and types that a query expects.

use crate::engine::external;
use crate::table::{ARRIVAL, DATE};
use datafusion::arrow::array::{
    ArrayRef, Date32Array, Int64Array, RecordBatch, RecordBatchOptions, new_null_array,
};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{TryStreamExt, stream};
use std::fmt;
use std::sync::Arc;
use tickweir_history::Piece;

/// A piece, and its place in the scan.
#[derive(Clone, Debug)]
pub(crate) struct Slice {
    /// Since the epoch.
    pub day: i32,
    pub first_row: u64,
    pub piece: Piece,
}

/// Each partition takes over where the one before it stops, so that in turn they give each symbol's
/// rows in arrival order.
#[derive(Debug)]
pub(crate) struct Scan {
    partitions: Vec<Vec<Slice>>,
    properties: Arc<PlanProperties>,
}

fn rows(slices: &[Slice]) -> u64 {
    slices.iter().map(|slice| slice.piece.rows()).sum()
}

impl Scan {
    pub fn new(schema: SchemaRef, slices: Vec<Slice>, threads: usize) -> Self {
        let share = rows(&slices).div_ceil(threads as u64).max(1);
        let together = slices.chunk_by(|a, b| a.first_row / share == b.first_row / share);
        let mut partitions: Vec<_> = together.map(<[Slice]>::to_vec).collect();
        partitions.resize(partitions.len().max(1), Vec::new());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { partitions, properties: Arc::new(properties) }
    }
}

impl Slice {
    fn read(self, schema: SchemaRef) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let stored = schema.fields().iter().filter(|field| field.is_nullable());
        let names: Vec<_> = stored.map(|field| field.name()).collect();
        let mut next_row = self.first_row as i64;
        Ok(self.piece.read(&names).map_err(external)?.map(move |batch| {
            let batch = batch.map_err(external)?;
            let rows = next_row..next_row + batch.num_rows() as i64;
            next_row = rows.end;
            let exact = CastOptions { safe: false, ..CastOptions::default() };
            let column = |field: &FieldRef| -> Result<ArrayRef> {
                Ok(
                    match (
                        batch.column_by_name(field.name()),
                        field.name().as_str(),
                        field.is_nullable(),
                    ) {
                        (Some(stored), ..) => cast_with_options(stored, field.data_type(), &exact)?,
                        (_, DATE, false) => {
                            Arc::new(Date32Array::from_value(self.day, batch.num_rows()))
                        }
                        (_, ARRIVAL, false) => Arc::new(Int64Array::from_iter_values(rows.clone())),
                        _ => new_null_array(field.data_type(), batch.num_rows()),
                    },
                )
            };
            let columns = schema.fields().iter().map(column).collect::<Result<_>>()?;
            let count = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &count)?)
        }))
    }
}

impl DisplayAs for Scan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let mut days: Vec<_> = self.partitions.iter().flatten().map(|slice| slice.day).collect();
        days.dedup();
        let rows: u64 = self.partitions.iter().map(|slices| rows(slices)).sum();
        write!(f, "HistoryScan: days={}, rows={rows}", days.len())
    }
}

impl ExecutionPlan for Scan {
    fn name(&self) -> &str {
        "HistoryScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        asked: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let partitions =
            asked.partition().map_or(&self.partitions[..], |at| &self.partitions[at..=at]);
        let rows: u64 = partitions.iter().map(|slices| rows(slices)).sum();
        let statistics = Statistics::new_unknown(&self.schema());
        Ok(Arc::new(statistics.with_num_rows(Precision::Exact(rows as usize))))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, slices) = (self.schema(), self.partitions[partition].clone());
        let pieces =
            slices.into_iter().map(move |slice| slice.read(schema.clone()).map(stream::iter));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            stream::iter(pieces).try_flatten(),
        )))
    }
}
