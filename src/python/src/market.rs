//! The connection.

use crate::error::{OrRaise, UsageError};
use crate::frame::Frame;
use crate::producer::Producer;
use crate::row::Row;
use crate::schema::Schema;
use crate::subscription::Subscription;
use crate::waiting::{SLICE, duration};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;
use tickweir_client::{Sequencing, Start, Subscribe, WriterState};
use tickweir_schema::{Name, Symbols};

/// Attaches to a pipeline, waiting up to `timeout` seconds (`None` for ever) for it to start. A
/// stopped pipeline's tables can still be read.
#[pyfunction]
#[pyo3(signature = (instance = "default", timeout = 0.0))]
pub fn connect(py: Python, instance: &str, timeout: Option<f64>) -> PyResult<Market> {
    let (timeout, start) = (duration(timeout)?, Instant::now());
    let (mut signals, mut next_check) = (Ok(()), SLICE);
    let patient = || {
        if start.elapsed() >= next_check {
            (signals, next_check) = (Python::attach(|py| py.check_signals()), next_check + SLICE);
        }
        signals.is_ok() && start.elapsed() < timeout
    };
    let connected = py.detach(|| tickweir_client::Market::connect_while(instance, patient));
    signals?;
    Ok(Market { inner: connected.or_raise()?, schemas: Vec::new(), segment: None })
}

/// A connection. It follows the pipeline across restarts and days.
#[pyclass(module = "tickweir")]
pub struct Market {
    inner: tickweir_client::Market,
    /// The catalog's tables, as of `segment`.
    schemas: Vec<Py<Schema>>,
    segment: Option<(u64, u64)>,
}

/// One symbol, or any collection of them.
fn names(symbols: Option<Bound<PyAny>>) -> PyResult<Option<Vec<Name>>> {
    let name = |symbol: Bound<PyAny>| Name::new(symbol.extract::<&str>()?).or_raise();
    let all = |symbols: Bound<PyAny>| match symbols.extract::<&str>() {
        Ok(_) => Ok(vec![name(symbols)?]),
        Err(_) => symbols.try_iter()?.map(|symbol| name(symbol?)).collect(),
    };
    symbols.map(all).transpose()
}

/// A dictionary as a list that ids index.
pub fn by_id(symbols: &Symbols) -> Vec<&str> {
    [""].into_iter().chain(symbols.names().iter().map(Name::as_str)).collect()
}

#[derive(FromPyObject)]
enum StartArgument {
    #[pyo3(annotation = "str")]
    Word(String),
    #[pyo3(annotation = "list[int]")]
    Positions(Vec<u64>),
}

impl StartArgument {
    fn now() -> Self {
        Self::Word("now".to_owned())
    }
}

impl Market {
    #[inline]
    fn current_segment(&self) -> Option<(u64, u64)> {
        Some((self.inner.generation(), self.inner.lineage()))
    }

    /// The tables of the segment that the connection is on now.
    #[inline]
    fn schemas(&mut self, py: Python) -> PyResult<&[Py<Schema>]> {
        if self.segment != self.current_segment() {
            let catalog = self.inner.catalog();
            let schema = |spec| Py::new(py, Schema::new(py, spec, &catalog.zone)?);
            self.schemas = catalog.tables.iter().map(schema).collect::<PyResult<_>>()?;
            self.segment = self.current_segment();
        }
        Ok(&self.schemas)
    }

    #[inline]
    fn find(&mut self, py: Python, table: &str) -> PyResult<Py<Schema>> {
        match self.schemas(py)?.iter().find(|schema| schema.get().layout.name == table) {
            Some(schema) => Ok(schema.clone_ref(py)),
            None => Err(self.inner.schema(table).or_raise().expect_err("it is not in the catalog")),
        }
    }

    fn latest_row(&mut self, py: Python, table: &str, symbol: &str) -> PyResult<Option<Row>> {
        loop {
            let schema = self.schema(py, table)?;
            let mut row = schema.get().null_row.clone();
            let found = self.inner.latest_into(table, symbol, &mut row);
            // Otherwise the read moved on to a restarted pipeline, whose schema may differ.
            if self.segment == self.current_segment() {
                return Ok(found.or_raise()?.then(|| Row::new(schema, row, self.inner.symbols())));
            }
        }
    }
}

#[pymethods]
impl Market {
    #[getter]
    fn instance(&self) -> &str {
        self.inner.instance().as_str()
    }

    /// The IANA name of the market's time zone.
    #[getter]
    fn zone(&self) -> &str {
        &self.inner.catalog().zone
    }

    /// The names of the tables that can be read.
    fn tables(&mut self) -> PyResult<Vec<&str>> {
        self.inner.refresh().or_raise()?;
        Ok(self.inner.tables().map(|schema| &*schema.name).collect())
    }

    fn schema(&mut self, py: Python, table: &str) -> PyResult<Py<Schema>> {
        self.inner.refresh().or_raise()?;
        self.find(py, table)
    }

    /// Today's symbols, indexed by id. Id 0 is null, and is the empty string.
    fn symbols(&mut self) -> PyResult<Vec<&str>> {
        self.inner.refresh().or_raise()?;
        Ok(by_id(self.inner.symbols()))
    }

    /// Follows a table across its shards. `symbols` need not have appeared yet. `start` is "now",
    /// "day" for the day's first row, or a subscription's `positions`. With the data directory of
    /// a running history as `history`, rows that the rings have lost come from there.
    #[pyo3(signature = (table, symbols = None, *, start = StartArgument::now(), history = None))]
    #[pyo3(text_signature = "($self, table, symbols=None, *, start='now', history=None)")]
    fn subscribe(
        &mut self,
        py: Python,
        table: &str,
        symbols: Option<Bound<PyAny>>,
        start: StartArgument,
        history: Option<PathBuf>,
    ) -> PyResult<Subscription> {
        let start = match start {
            StartArgument::Positions(rows) => Start::At(rows),
            StartArgument::Word(word) if word == "now" => Start::Now,
            StartArgument::Word(word) if word == "day" => Start::DayStart,
            StartArgument::Word(word) => {
                let problem = format!(r#"`start` is "now", "day" or row numbers, not {word:?}"#);
                return Err(UsageError::new_err(problem));
            }
        };
        let options = Subscribe { start, symbols: names(symbols)? };
        let mut raw = self.inner.subscribe_raw(table, &options).or_raise()?;
        if let Some(data_dir) = history {
            py.detach(|| raw.backfill_from(data_dir)).or_raise()?;
        }
        Subscription::new(py, raw, self.find(py, table)?)
    }

    /// Every symbol's latest row, as of one moment, as a `Frame`. Or one symbol's, as a `Row` or
    /// `None`.
    #[pyo3(signature = (table, symbol = None))]
    fn latest(&mut self, py: Python, table: &str, symbol: Option<&str>) -> PyResult<Py<PyAny>> {
        if let Some(symbol) = symbol {
            return self.latest_row(py, table, symbol)?.into_py_any(py);
        }
        let cut = self.inner.cut(table).or_raise()?;
        Frame::new(self.find(py, table)?.get(), &cut.rows, self.inner.symbols()).into_py_any(py)
    }

    /// Every symbol's latest row, and a subscription to `symbols` that starts exactly after them.
    #[pyo3(signature = (table, symbols = None))]
    fn join(
        &mut self,
        py: Python,
        table: &str,
        symbols: Option<Bound<PyAny>>,
    ) -> PyResult<(Frame, Subscription)> {
        let (cut, raw) = self.inner.join(table, names(symbols)?).or_raise()?;
        let schema = self.find(py, table)?;
        let latest = Frame::new(schema.get(), &cut.rows, self.inner.symbols());
        Ok((latest, Subscription::new(py, raw, schema)?))
    }

    /// Claims a push ring. `sequencing` says what ticks' sequence numbers promise: "sparse",
    /// "gapless", "split" or "unchecked".
    #[pyo3(signature = (sequencing = "sparse"))]
    fn producer(&mut self, py: Python, sequencing: &str) -> PyResult<Producer> {
        let sequencing = match sequencing {
            "sparse" => Sequencing::Sparse,
            "gapless" => Sequencing::Gapless,
            "split" => Sequencing::Split,
            "unchecked" => Sequencing::Unchecked,
            other => {
                let known = r#""sparse", "gapless", "split" or "unchecked""#;
                return Err(UsageError::new_err(format!("`sequencing` is {known}, not {other:?}")));
            }
        };
        let mut producer = self.inner.producer().or_raise()?;
        producer.set_sequencing(sequencing);
        Ok(Producer::new(py, producer, self.schemas(py)?))
    }

    fn status(&mut self) -> PyResult<Status> {
        let status = self.inner.status().or_raise()?;
        Ok(Status {
            state: match status.state {
                WriterState::Running => "running",
                WriterState::Stopped => "stopped",
                WriterState::DayEnded => "day_ended",
                WriterState::Dead => "dead",
            },
            pid: status.pid,
            day: status.day,
            generation: status.generation,
            lineage: status.lineage,
            heartbeat_ns: status.heartbeat.0,
            rows: status.rows.into_iter().map(|(name, rings)| (name, rings.iter().sum())).collect(),
            counters: status.counters.into_iter().collect(),
        })
    }

    /// The day's latencies in nanoseconds, by name, in HdrHistogram's V2 encoding.
    fn histograms(&mut self) -> PyResult<BTreeMap<String, Vec<u8>>> {
        Ok(self.inner.histograms().or_raise()?.into_iter().collect())
    }

    fn __repr__(&self) -> String {
        format!("<Market {}>", self.inner.instance())
    }
}

/// A pipeline's vital signs.
#[pyclass(module = "tickweir", frozen, get_all)]
#[derive(Debug)]
pub struct Status {
    /// "running", "stopped", "day_ended" or "dead".
    state: &'static str,
    pid: u32,
    /// As YYYYMMDD.
    day: u32,
    /// Grows with every start and every new day.
    generation: u64,
    /// Equal for as long as row numbers and symbol ids keep their meaning.
    lineage: u64,
    heartbeat_ns: i64,
    /// Each table's rows today.
    rows: BTreeMap<String, u64>,
    counters: BTreeMap<String, u64>,
}

#[pymethods]
impl Status {
    fn __repr__(&self) -> String {
        format!("{self:?}")
    }
}
