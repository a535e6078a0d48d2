//! One row, converted a cell at a time as it is asked for.

use crate::arrays;
use crate::schema::Schema;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyAttributeError, PyKeyError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyList};
use tickweir_schema::{Column, Name, SymbolId, Symbols, Value};
use zerocopy::FromBytes;

/// One row, read as `row.price` or `row["price"]`: names, zoned times, float yuan, and `None` for
/// null.
#[pyclass(module = "tickweir", frozen, mapping)]
pub struct Row {
    schema: Py<Schema>,
    bytes: Vec<u8>,
    names: Vec<Name>,
}

pub fn symbol_at(row: &[u8], offset: usize) -> SymbolId {
    SymbolId::read_from_prefix(&row[offset..]).expect("a column lies within its row").0
}

impl Row {
    #[inline]
    pub fn new(schema: Py<Schema>, bytes: Vec<u8>, symbols: &Symbols) -> Self {
        let name = |&offset: &usize| *symbols.name(symbol_at(&bytes, offset));
        Self { names: schema.get().symbol_offsets.iter().map(name).collect(), schema, bytes }
    }

    fn cell<'py>(&self, py: Python<'py>, column: &Column) -> PyResult<Bound<'py, PyAny>> {
        self.object(py, column, column.get(&self.bytes))
    }

    fn object<'py>(
        &self,
        py: Python<'py>,
        column: &Column,
        value: Value,
    ) -> PyResult<Bound<'py, PyAny>> {
        let schema = self.schema.get();
        match value {
            Value::Null => Ok(py.None().into_bound(py)),
            Value::Bool(flag) => flag.into_bound_py_any(py),
            Value::Int(number) => number.into_bound_py_any(py),
            Value::Float(number) => number.into_bound_py_any(py),
            Value::Money(money) => money.to_f64().into_bound_py_any(py),
            Value::Text(text) => text.into_bound_py_any(py),
            Value::Symbol(_) => {
                schema.name_index(column).map(|at| self.names[at].as_str()).into_bound_py_any(py)
            }
            Value::Timestamp(time) => (py.import("tickweir._convert")?)
                .call_method1("to_datetime", (time.0, schema.zone.name())),
            Value::List(list) => {
                let items = list.iter().map(|item| self.object(py, column, item));
                items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
            }
        }
    }
}

#[pymethods]
impl Row {
    fn __getitem__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        self.cell(py, self.schema.get().column(name).map_err(PyKeyError::new_err)?)
    }

    fn __getattr__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        self.cell(py, self.schema.get().column(name).map_err(PyAttributeError::new_err)?)
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        PyList::new(py, self.keys())?.try_iter()
    }

    /// The column names.
    fn keys(&self) -> Vec<&str> {
        self.schema.get().layout.columns.iter().map(|column| &*column.name).collect()
    }

    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let cells = PyDict::new(py);
        for column in &self.schema.get().layout.columns {
            cells.set_item(&column.name, self.cell(py, column)?)?;
        }
        Ok(cells)
    }

    /// The exact raw record, as `Subscription.poll` would give it.
    fn to_numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        arrays::from_bytes(self.schema.get().dtype.bind(py), &self.bytes)?.get_item(0)
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!("<Row of {}: {}>", self.schema.get().layout.name, self.to_dict(py)?))
    }
}
