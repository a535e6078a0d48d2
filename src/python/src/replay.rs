//! The pipeline run over files on a thread of its own, with its rows gathered into frames.

use crate::error::{ReplayError, ReplayWarning};
use crate::frame::Frame;
use crate::waiting::patiently;
use arrow_array::RecordBatch;
use jiff::civil::Date;
use pyo3::prelude::*;
use std::ffi::CString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;
use tickweir_files::arrow::BatchBuilder;
use tickweir_pipeline::{
    Config, Consumer, ConsumerError, Control, Output, Pipeline, Replay, Summary,
};
use tickweir_schema::{Schema, Symbols, Zone};

type Piece = (String, Frame);
type Outcome = Result<Summary, ConsumerError>;

/// One table's rows on their way to a frame.
struct Gatherer {
    name: String,
    builder: BatchBuilder,
    batches: Vec<RecordBatch>,
    batch_rows: usize,
    /// Rows in the builder, and rows in the whole frame.
    built: usize,
    gathered: usize,
    has_given: bool,
}

impl Gatherer {
    fn new(schema: &Schema, zone: &Zone) -> Self {
        Self {
            name: schema.name.clone(),
            builder: BatchBuilder::new(schema, zone),
            batches: Vec::new(),
            batch_rows: Frame::BATCH_BYTES / schema.row_size,
            built: 0,
            gathered: 0,
            has_given: false,
        }
    }

    #[inline]
    fn push(&mut self, row: &[u8], symbols: &Symbols) {
        if self.built == self.batch_rows {
            self.batches.push(self.builder.take());
            self.built = 0;
        }
        self.builder.push(row, symbols);
        (self.built, self.gathered) = (self.built + 1, self.gathered + 1);
    }

    fn take(&mut self) -> Piece {
        self.batches.push(self.builder.take());
        (self.built, self.gathered, self.has_given) = (0, 0, true);
        (self.name.clone(), Frame::of_batches(std::mem::take(&mut self.batches)))
    }
}

struct Collector {
    tables: Vec<Gatherer>,
    schemas: Vec<Schema>,
    frame_rows: usize,
    sender: SyncSender<Piece>,
}

impl Consumer for Collector {
    fn start_day(
        &mut self,
        day: Date,
        schemas: &[Schema],
        zone: &Zone,
    ) -> Result<(), ConsumerError> {
        if self.tables.is_empty() {
            self.tables = schemas.iter().map(|schema| Gatherer::new(schema, zone)).collect();
            self.schemas = schemas.to_vec();
        }
        match schemas.iter().zip(&self.schemas).find(|(today, first)| today != first) {
            Some((Schema { name, .. }, _)) => {
                Err(format!("`{name}` has other columns from {day} on; replay by `date`").into())
            }
            None => Ok(()),
        }
    }

    fn row(
        &mut self,
        table: usize,
        _ring: usize,
        row: &[u8],
        symbols: &Symbols,
    ) -> Result<(), ConsumerError> {
        let table = &mut self.tables[table];
        table.push(row, symbols);
        if table.gathered == self.frame_rows {
            self.sender.send(table.take())?;
        }
        Ok(())
    }
}

/// Every table gives at least one frame, so that its columns are known even if it has no rows.
fn run(
    config: Option<PathBuf>,
    replay: &Replay,
    tables: Vec<String>,
    collector: Collector,
    control: &Control,
) -> Outcome {
    let collector = Arc::new(Mutex::new(collector));
    let output = Output { tables, consumer: collector.clone() };
    let summary =
        Pipeline::new(Config::load(config.as_deref())?)?.replay(replay, Some(&output), control)?;
    let Collector { tables, sender, .. } = &mut *collector.lock().expect("no stage has died");
    for table in tables.iter_mut().filter(|table| table.gathered > 0 || !table.has_given) {
        sender.send(table.take())?;
    }
    Ok(summary)
}

/// Yields `(table, frame)`. The replay runs at most a frame or two ahead, and ends when closed.
#[pyclass(module = "tickweir._native")]
pub struct Replayer {
    /// `None` once it has ended. The mutex only makes the receiver `Sync`.
    running: Option<(Mutex<Receiver<Piece>>, JoinHandle<Outcome>)>,
    control: Control,
}

#[pymethods]
impl Replayer {
    #[new]
    fn new(
        inputs: Vec<PathBuf>,
        tables: Vec<String>,
        config: Option<PathBuf>,
        table_files: Vec<(String, PathBuf)>,
        date: Option<&str>,
        frame_rows: NonZeroUsize,
    ) -> PyResult<Self> {
        // Damaged journals and the like are reported as the command reports them.
        let _ = tracing_subscriber::fmt()
            .with_max_level(tracing_subscriber::filter::LevelFilter::WARN)
            .with_writer(std::io::stderr)
            .try_init();
        let date = date.map(str::parse).transpose();
        let date = date.map_err(|error| ReplayError::new_err(format!("`date`: {error}")))?;
        let replay = Replay { inputs, tables: table_files, date, ..Replay::default() };
        let ((sender, receiver), control) = (sync_channel(1), Control::default());
        let frame_rows = frame_rows.get();
        let collector = Collector { tables: Vec::new(), schemas: Vec::new(), frame_rows, sender };
        let theirs = control.clone();
        let thread = (std::thread::Builder::new().name("tickweir-replay".to_owned()))
            .spawn(move || run(config, &replay, tables, collector, &theirs))?;
        Ok(Self { running: Some((Mutex::new(receiver), thread)), control })
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__(&mut self, py: Python) -> PyResult<Option<Piece>> {
        let Some((receiver, _)) = &self.running else { return Ok(None) };
        let attempt = |slice| receiver.lock().expect("receiving cannot panic").recv_timeout(slice);
        let timed_out = |outcome: &_| matches!(outcome, Err(RecvTimeoutError::Timeout));
        if let Ok(piece) = patiently(py, Duration::MAX, attempt, timed_out)? {
            return Ok(Some(piece));
        }
        let Some((_, thread)) = self.running.take() else { return Ok(None) };
        let outcome = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let summary = outcome.map_err(|error| ReplayError::new_err(error.to_string()))?;
        if ["rejected", "missing"].into_iter().any(|counter| summary.count(counter) > Some(0)) {
            let message = CString::new(format!("replayed {summary}"))?;
            PyErr::warn(py, &py.get_type::<ReplayWarning>(), &message, 2)?;
        }
        Ok(None)
    }

    fn close(&mut self) {
        // ORDER: the flag guards no data.
        self.control.stop.store(true, Relaxed);
        if let Some((receiver, thread)) = self.running.take() {
            // This frees a thread that is waiting to send, whose result nobody wants.
            drop(receiver);
            drop(thread.join());
        }
    }
}

impl Drop for Replayer {
    fn drop(&mut self) {
        self.close();
    }
}
