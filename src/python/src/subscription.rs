//! Following a table.

use crate::arrays::{self, Array};
use crate::error::{MissedRowsWarning, OrRaise};
use crate::frame::Frame;
use crate::market::by_id;
use crate::row::symbol_at;
use crate::schema::Schema;
use crate::waiting::{duration, patiently};
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use std::ffi::CString;
use std::num::NonZeroUsize;
use std::time::Duration;
use tickweir_client::{Next, RawSubscription};
use tickweir_schema::{SymbolId, Symbols};

/// The most that one poll gives.
const BUFFER_BYTES: usize = 8 << 20;

/// What a poll found besides rows.
#[pyclass(module = "tickweir", frozen, eq, hash)]
#[pyo3(rename_all = "SCREAMING_SNAKE_CASE")]
#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Event {
    /// Rows before these were overwritten; `missed` counts them.
    Lapped,
    /// The day's last row has come.
    EndOfDay,
    /// The pipeline restarted from its journal. Rows go on with no gap or duplicate.
    Restarted,
    /// The pipeline restarted afresh. Its rows begin again.
    Reset,
    /// The pipeline has stopped or died, and all its rows have been read.
    WriterGone,
}

/// One table's rows, from all its shards. Each symbol's rows come in order.
///
/// Iterating waits for each batch, gives an empty one for an event, and ends when the writer goes.
#[pyclass(module = "tickweir")]
pub struct Subscription {
    raw: RawSubscription,
    #[pyo3(get)]
    schema: Py<Schema>,
    /// What the last poll found besides rows, if anything. Each event shows once.
    #[pyo3(get)]
    event: Option<Event>,
    /// Given by every empty poll, which then allocates nothing.
    empty: Py<PyUntypedArray>,
    buffer: Vec<u8>,
    /// What was found after a lap whose warning was raised as an error.
    withheld: Option<Next<usize>>,
    /// Every name met so far. An id that has been given out keeps its meaning in later days.
    symbols: Symbols,
    /// Ours for each of the pipeline's ids, within `lineage`.
    ids: Vec<SymbolId>,
    /// Whether any of them differs, which on the first day none does.
    is_renumbered: bool,
    lineage: u64,
}

impl Subscription {
    pub fn new(py: Python, raw: RawSubscription, schema: Py<Schema>) -> PyResult<Self> {
        Ok(Self {
            empty: arrays::from_bytes(schema.get().dtype.bind(py), &[])?.unbind(),
            buffer: vec![0; BUFFER_BYTES],
            symbols: Symbols::default(),
            ids: vec![SymbolId::NULL],
            is_renumbered: false,
            lineage: raw.lineage(),
            event: None,
            withheld: None,
            schema,
            raw,
        })
    }

    #[inline]
    fn next<'py>(
        &mut self,
        py: Python<'py>,
        max_rows: Option<NonZeroUsize>,
        timeout: Duration,
    ) -> PyResult<Array<'py>> {
        self.event = None;
        let next = match self.withheld.take() {
            Some(next) => next,
            None => self.fill(py, max_rows, timeout)?,
        };
        self.event = match next {
            Next::Row(count) => return self.deliver(py, count),
            Next::Empty => self.event,
            Next::Lapped { .. } => Some(Event::Lapped),
            Next::EndOfDay => Some(Event::EndOfDay),
            Next::Restarted { continued: true } => Some(Event::Restarted),
            Next::Restarted { continued: false } => Some(Event::Reset),
            Next::WriterGone => Some(Event::WriterGone),
        };
        Ok(self.empty.bind(py).clone())
    }

    #[inline]
    fn fill(
        &mut self,
        py: Python,
        max_rows: Option<NonZeroUsize>,
        timeout: Duration,
    ) -> PyResult<Next<usize>> {
        let Self { raw, buffer, .. } = self;
        let wanted = max_rows.map_or(usize::MAX, |n| n.get().saturating_mul(raw.schema().row_size));
        let (buffer, missed_before) = (&mut buffer[..wanted.min(BUFFER_BYTES)], raw.missed());
        let mut next = raw.poll_batch(buffer).or_raise()?;
        if next == Next::Empty && !timeout.is_zero() {
            let attempt = |slice| raw.wait_batch(buffer, slice);
            next = patiently(py, timeout, attempt, |next| matches!(next, Ok(Next::Empty)))?
                .or_raise()?;
        }
        // Rows first: a warning takes long enough for the writer to lap us again.
        while let Next::Lapped { .. } = next {
            next = raw.poll_batch(buffer).or_raise()?;
        }
        if raw.missed() > missed_before {
            let missed = raw.missed() - missed_before;
            self.event = Some(Event::Lapped);
            self.warn(py, missed).inspect_err(|_| self.withheld = Some(next))?;
        }
        Ok(next)
    }

    #[cold]
    fn warn(&self, py: Python, missed: u64) -> PyResult<()> {
        let (table, total) = (&self.raw.schema().name, self.raw.missed());
        let message = format!(
            "missed {missed} rows of `{table}` ({total} in all); poll more often, or raise `shm_budget`"
        );
        PyErr::warn(py, &py.get_type::<MissedRowsWarning>(), &CString::new(message)?, 1)
    }

    fn deliver<'py>(&mut self, py: Python<'py>, count: usize) -> PyResult<Array<'py>> {
        self.dictionary()?;
        let (schema, size) = (self.schema.get(), self.raw.schema().row_size);
        let rows = &mut self.buffer[..count * size];
        if self.is_renumbered {
            for row in rows.chunks_exact_mut(size) {
                for &at in &schema.symbol_offsets {
                    let id = self.ids.get(symbol_at(row, at).index()).unwrap_or(&SymbolId::NULL);
                    row[at..][..size_of::<SymbolId>()].copy_from_slice(&id.0.to_ne_bytes());
                }
            }
        }
        arrays::from_bytes(schema.dtype.bind(py), rows)
    }

    fn dictionary(&mut self) -> PyResult<&Symbols> {
        if self.lineage != self.raw.lineage() {
            (self.lineage, self.is_renumbered) = (self.raw.lineage(), false);
            self.ids.truncate(1);
        }
        for name in self.raw.symbols().names().iter().skip(self.ids.len() - 1) {
            let id = self.symbols.intern(name).or_raise()?;
            self.is_renumbered |= id.index() != self.ids.len();
            self.ids.push(id);
        }
        Ok(&self.symbols)
    }
}

#[pymethods]
impl Subscription {
    /// The rows that are ready, up to `max_rows` or 8 MiB, as a structured array. Never blocks.
    ///
    /// They are raw: symbol ids, UTC times, and money in units of 0.0001 yuan. See `frame`.
    #[pyo3(signature = (max_rows = None))]
    fn poll<'py>(
        &mut self,
        py: Python<'py>,
        max_rows: Option<NonZeroUsize>,
    ) -> PyResult<Array<'py>> {
        self.next(py, max_rows, Duration::ZERO)
    }

    /// `poll`, after waiting up to `timeout` seconds (`None` for ever) for a row or an event.
    #[pyo3(signature = (timeout = None, max_rows = None))]
    fn wait<'py>(
        &mut self,
        py: Python<'py>,
        timeout: Option<f64>,
        max_rows: Option<NonZeroUsize>,
    ) -> PyResult<Array<'py>> {
        self.next(py, max_rows, duration(timeout)?)
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Array<'py>>> {
        let rows = self.next(py, None, Duration::MAX)?;
        Ok((self.event != Some(Event::WriterGone)).then_some(rows))
    }

    /// Rows that this subscription gave, on any day, with names, zoned times and yuan.
    fn frame(&mut self, rows: &Bound<PyAny>) -> PyResult<Frame> {
        let (py, schema) = (rows.py(), self.schema.clone_ref(rows.py()));
        let rows = arrays::to_bytes(schema.get().dtype.bind(py), rows)?;
        let (schema, rows, symbols) = (schema.get(), rows.as_bytes(), self.dictionary()?);
        Ok(py.detach(|| Frame::new(schema, rows, symbols)))
    }

    /// The name behind an id in a polled row; empty if there is none.
    fn name(&mut self, id: u32) -> PyResult<&str> {
        Ok(self.dictionary()?.name(SymbolId(id)).as_str())
    }

    /// The names behind the ids in polled rows, indexed by id.
    fn symbols(&mut self) -> PyResult<Vec<&str>> {
        self.dictionary().map(by_id)
    }

    /// All rows lost to laps so far, of any symbol.
    #[getter]
    fn missed(&self) -> u64 {
        self.raw.missed()
    }

    /// Rows published and not yet read.
    #[getter]
    fn backlog(&self) -> u64 {
        self.raw.backlog()
    }

    /// The day being read, as YYYYMMDD.
    #[getter]
    fn day(&self) -> u32 {
        self.raw.day()
    }

    /// The number of the next row of each ring.
    #[getter]
    fn positions(&self) -> Vec<u64> {
        self.raw.positions()
    }

    fn __repr__(&self) -> String {
        format!("<Subscription to {}>", self.raw.schema().name)
    }
}
