//! The right side of an as-of join: for each key, its rows in order of time and then of arrival.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{cast, partition, take};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use foldhash::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// A batch, and a row of it.
pub(super) type Place = (u32, u32);
/// An encoded key, and consecutive rows that have it.
type Stretch = (Box<[u8]>, Range<usize>);

#[derive(Clone, Debug)]
pub(super) struct Side {
    pub input: Arc<dyn ExecutionPlan>,
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    pub time: Arc<dyn PhysicalExpr>,
}

/// A batch's times, and its stretches of one key. The history's rows come by symbol, so stretches
/// are long and a key is looked up seldom.
pub(super) struct Keyed {
    pub batch: RecordBatch,
    times: Int64Array,
    /// Without those whose key has a null, which matches nothing.
    stretches: Vec<Stretch>,
}

impl Side {
    pub fn key(&self, batch: RecordBatch, op: Operator) -> Result<Keyed> {
        let rows = batch.num_rows();
        let values = |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(&batch)?.into_array(rows);
        let mut times =
            cast(&values(&self.time)?, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
        // Looking forward is looking back with time reversed.
        if matches!(op, Operator::Lt | Operator::LtEq) {
            times = times.unary(|time| !time);
        }
        let keys = self.keys.iter().map(values).collect::<Result<Vec<_>>>()?;
        let stretches =
            if keys.is_empty() { vec![(Box::default(), 0..rows)] } else { stretches(&keys)? };
        Ok(Keyed { batch, times, stretches })
    }
}

fn stretches(keys: &[ArrayRef]) -> Result<Vec<Stretch>> {
    let mut ranges = partition(keys)?.ranges();
    ranges.retain(|range| keys.iter().all(|key| key.is_valid(range.start)));
    let starts = UInt32Array::from_iter_values(ranges.iter().map(|range| range.start as u32));
    let firsts = keys.iter().map(|key| take(key, &starts, None)).collect::<Result<Vec<_>, _>>()?;
    let fields = keys.iter().map(|key| SortField::new(key.data_type().clone())).collect();
    let encoded = RowConverter::new(fields)?.convert_columns(&firsts)?;
    Ok(encoded.iter().map(|key| key.as_ref().into()).zip(ranges).collect())
}

impl Keyed {
    /// What it takes to hold the batch and to index it.
    pub fn bytes(&self) -> usize {
        self.batch.get_array_memory_size()
            + self.batch.num_rows() * size_of::<(i64, Place)>()
            + self
                .stretches
                .iter()
                .map(|stretch| size_of_val(stretch) + stretch.0.len())
                .sum::<usize>()
    }

    /// The rows of a stretch that have a time.
    fn timed(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, i64)> {
        rows.filter(|&row| self.times.is_valid(row)).map(|row| (row, self.times.values()[row]))
    }
}

#[derive(Debug, Default)]
pub(super) struct Index {
    pub batches: Vec<RecordBatch>,
    keys: HashMap<Box<[u8]>, Vec<(i64, Place)>>,
}

impl Index {
    /// `batches` are in order of arrival.
    pub fn new(batches: impl Iterator<Item = Keyed>) -> Self {
        let mut index = Self::default();
        for (number, mut keyed) in (0..).zip(batches) {
            for (key, rows) in std::mem::take(&mut keyed.stretches) {
                let entries = index.keys.entry(key).or_default();
                entries.reserve(rows.len());
                entries.extend(keyed.timed(rows).map(|(row, time)| (time, (number, row as u32))));
            }
            index.batches.push(keyed.batch);
        }
        // Stable, and a single pass over what is already in order.
        index.keys.values_mut().for_each(|entries| entries.sort_by_key(|&(time, _)| time));
        index
    }

    /// For each row, the last with its key at or before its time; or before it, if `strictly`.
    pub fn find(&self, left: &Keyed, strictly: bool) -> Vec<Option<Place>> {
        let mut found = vec![None; left.batch.num_rows()];
        for (key, rows) in &left.stretches {
            let Some(entries) = self.keys.get(key) else { continue };
            let mut count = 0;
            for (row, time) in left.timed(rows.clone()) {
                count = count_from(count, entries, |other| {
                    other < time || (other == time && !strictly)
                });
                found[row] = entries[..count].last().map(|&(_, place)| place);
            }
        }
        found
    }
}

/// How many entries are `early`. It is nearly always `guess`, or a few more.
#[inline]
fn count_from(guess: usize, entries: &[(i64, Place)], early: impl Fn(i64) -> bool) -> usize {
    let (before, after) = entries.split_at(guess);
    if before.last().is_some_and(|&(time, _)| !early(time)) {
        return before.partition_point(|&(time, _)| early(time));
    }
    let near = after.iter().take(16).position(|&(time, _)| !early(time));
    guess + near.unwrap_or_else(|| after.partition_point(|&(time, _)| early(time)))
}
