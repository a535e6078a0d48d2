//! Rows as Arrow columns, handed to data-frame libraries without a copy.

use crate::schema::Schema;
use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::types::{Decimal128Type, Float64Type};
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, RecordBatchIterator};
use arrow_schema::{DataType, Field};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use std::sync::Arc;
use tickweir_files::arrow::record_batch;
use tickweir_schema::{Money, Symbols};

/// Rows with symbol names, zoned times and yuan. Any library that reads Arrow streams takes it.
#[pyclass(module = "tickweir", frozen)]
pub struct Frame {
    /// At least one, so that there is a schema.
    batches: Vec<RecordBatch>,
}

impl Frame {
    /// Small enough that the pass for each column finds the rows in cache.
    pub const BATCH_BYTES: usize = 512 * 1024;

    pub fn new(schema: &Schema, rows: &[u8], symbols: &Symbols) -> Self {
        let batch = |rows| record_batch(&schema.layout, &schema.zone, rows, symbols);
        let chunks = rows.chunks(Self::BATCH_BYTES.next_multiple_of(schema.layout.row_size));
        Self { batches: chunks.chain(rows.is_empty().then_some(rows)).map(batch).collect() }
    }

    pub fn of_batches(batches: Vec<RecordBatch>) -> Self {
        assert!(!batches.is_empty(), "a frame needs a schema");
        Self { batches }
    }

    fn with_money(&self, py: Python, exact: bool) -> Self {
        let convert = |batch: &RecordBatch| {
            let fields = batch.schema_ref().fields().iter();
            let columns = (fields.zip(batch.columns()))
                .map(|(field, column)| (field.name(), money_as_floats(column), true));
            RecordBatch::try_from_iter_with_nullable(columns).expect("the lengths are unchanged")
        };
        let batch = |batch: &RecordBatch| if exact { batch.clone() } else { convert(batch) };
        Self { batches: py.detach(|| self.batches.iter().map(batch).collect()) }
    }
}

fn money_as_floats(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Decimal128(..) => {
            let units = array.as_primitive::<Decimal128Type>();
            Arc::new(units.unary::<_, Float64Type>(|units| Money(units as i64).to_f64()))
        }
        DataType::List(_) => {
            let (_, offsets, values, nulls) = array.as_list().clone().into_parts();
            let values = money_as_floats(&values);
            let field = Field::new_list_field(values.data_type().clone(), true);
            Arc::new(ListArray::new(field.into(), offsets, values, nulls))
        }
        _ => array.clone(),
    }
}

#[pymethods]
impl Frame {
    /// A `pyarrow.Table`. Money is decimal yuan, or float64 unless `exact`.
    #[pyo3(signature = (*, exact = true))]
    fn to_arrow<'py>(&self, py: Python<'py>, exact: bool) -> PyResult<Bound<'py, PyAny>> {
        py.import("pyarrow")?.call_method1("table", (self.with_money(py, exact),))
    }

    /// A `polars.DataFrame`. Money is float64 yuan, or decimal if `exact`.
    #[pyo3(signature = (*, exact = false))]
    fn to_polars<'py>(&self, py: Python<'py>, exact: bool) -> PyResult<Bound<'py, PyAny>> {
        py.import("polars")?.call_method1("DataFrame", (self.with_money(py, exact),))
    }

    /// A `pandas.DataFrame`. Money is float64 yuan, or decimal if `exact`.
    #[pyo3(signature = (*, exact = false))]
    fn to_pandas<'py>(&self, py: Python<'py>, exact: bool) -> PyResult<Bound<'py, PyAny>> {
        py.import("tickweir._convert")?.call_method1("to_pandas", (self.to_arrow(py, exact)?,))
    }

    /// The column names.
    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.batches[0].schema_ref().fields().iter().map(|field| &**field.name()).collect()
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer leave the cast to its consumer.
        drop(requested_schema);
        let batches = self.batches.clone().into_iter().map(Ok);
        let reader = RecordBatchIterator::new(batches, self.batches[0].schema());
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn __repr__(&self) -> String {
        format!("<Frame of {} rows: {}>", self.__len__(), self.columns().join(", "))
    }
}
