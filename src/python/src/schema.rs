//! A table's layout, with what is needed to show its rows.

use crate::arrays::{self, Array};
use crate::error::{TickweirError, UsageError};
use foldhash::HashMap;
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use tickweir_client::TableSpec;
use tickweir_schema::{Column, ColumnType, Zone};

/// A table's columns, and what the pipeline does with it.
#[pyclass(module = "tickweir", frozen)]
pub struct Schema {
    pub layout: tickweir_schema::Schema,
    pub zone: Zone,
    /// The dtype of its raw rows.
    #[pyo3(get)]
    pub dtype: Py<PyArrayDescr>,
    /// Whether `Market.latest` serves it.
    #[pyo3(get)]
    keeps_latest: bool,
    /// Whether a `Producer` may push its rows.
    #[pyo3(get)]
    takes_pushes: bool,
    pub null_row: Vec<u8>,
    /// The offsets of the symbol columns, in the order in which names travel beside a row.
    pub symbol_offsets: Vec<usize>,
    indexes: HashMap<String, usize>,
}

impl Schema {
    pub fn new(py: Python, spec: &TableSpec, zone: &str) -> PyResult<Self> {
        let layout = spec.schema.clone();
        Ok(Self {
            zone: Zone::named(zone).map_err(|error| TickweirError::new_err(error.to_string()))?,
            dtype: arrays::dtype(py, &layout)?.unbind(),
            keeps_latest: spec.latest,
            takes_pushes: spec.input,
            null_row: layout.null_row(),
            symbol_offsets: layout.symbol_columns().map(|column| column.offset).collect(),
            indexes: layout.columns.iter().map(|column| column.name.clone()).zip(0..).collect(),
            layout,
        })
    }

    #[inline]
    pub fn column(&self, name: &str) -> Result<&Column, String> {
        self.indexes.get(name).map(|&index| &self.layout.columns[index]).ok_or_else(|| {
            let known: Vec<_> = self.layout.columns.iter().map(|column| &*column.name).collect();
            format!("`{}` has no column `{name}`; it has {}", self.layout.name, known.join(", "))
        })
    }

    /// Where a symbol column's name is, among a row's names.
    #[inline]
    pub fn name_index(&self, column: &Column) -> Option<usize> {
        self.symbol_offsets.iter().position(|&offset| offset == column.offset)
    }
}

#[pymethods]
impl Schema {
    #[getter]
    fn name(&self) -> &str {
        &self.layout.name
    }

    /// Each column's name and type, such as `{"price": "money"}`.
    #[getter]
    fn columns<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let columns = self.layout.columns.iter();
        columns.map(|column| (&column.name, column.kind.to_string())).into_py_dict(py)
    }

    /// The numbers that stand for an enumeration's labels in raw rows. 0 is null.
    fn codes<'py>(&self, py: Python<'py>, column: &str) -> PyResult<Bound<'py, PyDict>> {
        match &self.column(column).map_err(UsageError::new_err)?.kind {
            ColumnType::Enum(labels) => labels.iter().zip(1u32..).into_py_dict(py),
            other => Err(UsageError::new_err(format!("`{column}` is {other}, not an enumeration"))),
        }
    }

    /// Raw rows with every column null, to fill in for `Producer.push_rows`. Zero is not null.
    fn null_rows<'py>(&self, py: Python<'py>, count: u32) -> PyResult<Array<'py>> {
        arrays::from_bytes(self.dtype.bind(py), &self.null_row.repeat(count as usize))
    }

    fn __repr__(&self) -> String {
        let declare = |column: &Column| format!("{} {}", column.name, column.kind);
        let columns: Vec<_> = self.layout.columns.iter().map(declare).collect();
        format!("<Schema {}: {}>", self.layout.name, columns.join(", "))
    }
}
