//! Pushing rows.

use crate::arrays;
use crate::error::{OrRaise, UsageError, exception};
use crate::row::symbol_at;
use crate::schema::Schema;
use crate::waiting::{duration, patiently};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt};
use std::time::Duration;
use tickweir_client::{Error, InputTable};
use tickweir_schema::{Column, ColumnType, List, Money, Name, Timestamp, Value};

/// A push ring. Once a push returns, the row is applied or listed in `rejected`, exactly once.
///
/// A push waits while the ring is full. As a context manager, it flushes and closes.
#[pyclass(module = "tickweir")]
pub struct Producer {
    /// `None` once closed.
    inner: Option<tickweir_client::Producer>,
    inputs: Vec<(InputTable, Py<Schema>)>,
    /// The rows pushed so far, which tells how far a failed `push_rows` came.
    #[pyo3(get)]
    pushed: u64,
}

/// What a push to one table needs.
struct Target<'a> {
    producer: &'a mut tickweir_client::Producer,
    table: &'a InputTable,
    schema: &'a Schema,
    pushed: &'a mut u64,
}

impl Target<'_> {
    #[inline]
    fn push(&mut self, py: Python, row: &[u8], names: &[Name]) -> PyResult<()> {
        let Self { producer, table, .. } = self;
        if !producer.has_room(table) {
            let attempt = |slice| producer.wait_for_room(table, slice);
            patiently(py, Duration::MAX, attempt, is_timed_out)?.or_raise()?;
        }
        producer.push(table, row, names).or_raise()?;
        *self.pushed += 1;
        Ok(())
    }
}

fn is_timed_out(outcome: &Result<(), Error>) -> bool {
    matches!(outcome, Err(Error::TimedOut))
}

fn open<T>(producer: &mut Option<T>) -> PyResult<&mut T> {
    producer.as_mut().ok_or_else(|| UsageError::new_err("the producer is closed"))
}

impl Producer {
    pub fn new(py: Python, inner: tickweir_client::Producer, schemas: &[Py<Schema>]) -> Self {
        let input = |schema: &Py<Schema>| {
            Some((inner.table(&schema.get().layout.name).ok()?, schema.clone_ref(py)))
        };
        Self { inputs: schemas.iter().filter_map(input).collect(), inner: Some(inner), pushed: 0 }
    }

    #[inline]
    fn target(&mut self, name: &str) -> PyResult<Target<'_>> {
        let found = self.inputs.iter().find(|(table, _)| table.schema().name == name);
        let (table, schema) = found.ok_or_else(|| exception(Error::NotAnInput(name.to_owned())))?;
        let (producer, pushed) = (open(&mut self.inner)?, &mut self.pushed);
        Ok(Target { producer, table, schema: schema.get(), pushed })
    }
}

#[pymethods]
impl Producer {
    /// Pushes one row, as in `push("tick", sym="600519.SH", kind="trade", price=1801.01, ...)`.
    ///
    /// Money is in yuan. A time is a datetime (the market's if it has no zone), a `datetime64` in
    /// UTC, or nanoseconds since the epoch. Columns that are left out or `None` are null.
    #[pyo3(signature = (table, /, **cells))]
    fn push(&mut self, py: Python, table: &str, cells: Option<&Bound<PyDict>>) -> PyResult<()> {
        let mut target = self.target(table)?;
        let schema = target.schema;
        let mut row = schema.null_row.clone();
        let mut names = vec![Name::NULL; schema.symbol_offsets.len()];
        for (name, cell) in cells.into_iter().flatten() {
            let column = schema.column(name.extract()?).map_err(UsageError::new_err)?;
            let written = match schema.name_index(column) {
                _ if cell.is_none() => Ok(()),
                Some(at) => name_of(&cell).map(|name| names[at] = name),
                None => write(&column.kind, &mut row[column.offset..], &cell, schema),
            };
            written.map_err(|cause| misfit(py, table, column, &cause))?;
        }
        target.push(py, &row, &names)
    }

    /// Pushes raw rows, such as `Schema.null_rows` or a poll gives. Their symbol ids index
    /// `symbols`, whose first entry stands for null.
    #[pyo3(signature = (table, rows, symbols = Vec::new()))]
    #[pyo3(text_signature = "($self, table, rows, symbols=())")]
    fn push_rows(
        &mut self,
        table: &str,
        rows: &Bound<PyAny>,
        symbols: Vec<Bound<PyAny>>,
    ) -> PyResult<()> {
        let (py, mut target) = (rows.py(), self.target(table)?);
        let schema = target.schema;
        let mut known = vec![Name::NULL];
        for (id, symbol) in symbols.iter().enumerate() {
            match name_of(symbol)? {
                Name::NULL if id == 0 => {}
                _ if id == 0 => return Err(UsageError::new_err(r#"`symbols` must start with """#)),
                name => known.push(name),
            }
        }
        let rows = arrays::to_bytes(schema.dtype.bind(py), rows)?;
        let rows = rows.as_bytes().chunks_exact(schema.layout.row_size);
        let ids = |row| schema.symbol_offsets.iter().map(move |&at| symbol_at(row, at).index());
        if let Some(id) = rows.clone().flat_map(ids).find(|&id| id >= known.len()) {
            return Err(UsageError::new_err(format!("symbol id {id} is not in `symbols`")));
        }
        let mut names = Vec::new();
        for (index, row) in rows.enumerate() {
            names.clear();
            names.extend(ids(row).map(|id| known[id]));
            target.push(py, row, &names)?;
            if index % 4096 == 4095 {
                py.check_signals()?;
            }
        }
        Ok(())
    }

    /// Whether a row could be pushed without waiting.
    #[pyo3(signature = (table = "tick"))]
    fn has_room(&mut self, table: &str) -> PyResult<bool> {
        let Target { producer, table, .. } = self.target(table)?;
        Ok(producer.has_room(table))
    }

    /// Waits up to `timeout` seconds (`None` for ever) until the pipeline has taken every row.
    #[pyo3(signature = (timeout = None))]
    fn flush(&mut self, py: Python, timeout: Option<f64>) -> PyResult<()> {
        let producer = open(&mut self.inner)?;
        patiently(py, duration(timeout)?, |slice| producer.flush(slice), is_timed_out)?.or_raise()
    }

    /// Asks the pipeline to end the day, after the rows pushed so far.
    fn end_day(&mut self, py: Python) -> PyResult<()> {
        self.flush(py, None)?;
        open(&mut self.inner)?.end_day().or_raise()
    }

    /// Frees the ring. Rows that the pipeline has not yet taken stay in it for the pipeline.
    fn close(&mut self) {
        self.inner = None;
    }

    fn __enter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    #[pyo3(signature = (kind, _error, _traceback, /))]
    fn __exit__(
        &mut self,
        kind: &Bound<PyAny>,
        _error: &Bound<PyAny>,
        _traceback: &Bound<PyAny>,
    ) -> PyResult<()> {
        let is_clean = kind.is_none() && self.inner.is_some();
        let flushed = if is_clean { self.flush(kind.py(), None) } else { Ok(()) };
        self.close();
        flushed
    }
}

fn name_of(symbol: &Bound<PyAny>) -> PyResult<Name> {
    Name::new(symbol.extract::<&str>()?).or_raise()
}

#[cold]
fn misfit(py: Python, table: &str, Column { name, kind, .. }: &Column, cause: &PyErr) -> PyErr {
    UsageError::new_err(format!("`{table}.{name}` is {kind}: {}", cause.value(py)))
}

fn write(
    kind: &ColumnType,
    bytes: &mut [u8],
    cell: &Bound<PyAny>,
    schema: &Schema,
) -> PyResult<()> {
    let mut elements = Vec::new();
    let value = match kind {
        _ if cell.is_none() => Value::Null,
        ColumnType::Bool => Value::Bool(cell.extract()?),
        ColumnType::I32 | ColumnType::I64 => Value::Int(cell.extract()?),
        ColumnType::F64 => Value::Float(cell.extract()?),
        ColumnType::Money => Value::Money(money(cell)?),
        ColumnType::Timestamp => Value::Timestamp(timestamp(cell, schema)?),
        ColumnType::Symbol | ColumnType::Enum(_) | ColumnType::Text(_) => {
            Value::Text(cell.extract()?)
        }
        ColumnType::List(element, capacity) => {
            for item in cell.try_iter()?.take(capacity + 1) {
                let start = elements.len();
                elements.resize(start + element.size(), 0);
                write(element, &mut elements[start..], &item?, schema)?;
            }
            Value::List(List { element, bytes: &elements })
        }
    };
    kind.set(bytes, value).map_err(|error| PyValueError::new_err(error.to_string()))
}

fn money(yuan: &Bound<PyAny>) -> PyResult<Money> {
    let rough: f64 = yuan.extract()?;
    match Money::from_f64(rough) {
        None => Err(PyValueError::new_err(format!("{yuan} yuan is out of range"))),
        // From here on a float lacks the digits, which an int or a Decimal still has.
        Some(_) if rough.abs() > 1e10 => {
            let convert = yuan.py().import("tickweir._convert")?;
            let units = convert.call_method1("to_units", (yuan, Money::UNITS_PER_YUAN))?;
            units.extract().map(Money)
        }
        Some(money) => Ok(money),
    }
}

fn timestamp(time: &Bound<PyAny>, schema: &Schema) -> PyResult<Timestamp> {
    if time.is_instance_of::<PyInt>() {
        return time.extract().map(Timestamp);
    }
    let convert = time.py().import("tickweir._convert")?;
    convert.call_method1("to_nanoseconds", (time, schema.zone.name()))?.extract().map(Timestamp)
}
