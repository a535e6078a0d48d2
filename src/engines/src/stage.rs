//! Running a plan: each row goes to the stages that read its table, and their rows go on in turn.

use std::slice::ChunksExact;
use tickweir_schema::{Origin, Rejected, Sink, Symbols, TableId, Timestamp};
use zerocopy::IntoBytes;

/// Rows that are about to come. Each chunk starts with one.
pub type Ahead<'a> = ChunksExact<'a, u8>;

/// A state machine from rows to rows. Every engine is one, and [`crate::Plan::add_stage`] adds yours.
///
/// A replay equals the live run only if a stage reads no clock, file or random number.
pub trait Stage: Send {
    /// `input` is the position of the row's table among the stage's inputs.
    fn on_row(&mut self, input: usize, origin: &Origin, row: &[u8], out: &mut Output);

    /// A chance to prefetch the state of a few rows' keys. It must change no result.
    fn expect(&self, _input: usize, _rows: Ahead) {}

    /// The wall clock of a live run, as journalled. File input has none.
    fn on_timer(&mut self, _origin: &Origin, _wall: Timestamp, _out: &mut Output) {}

    /// An engine's word that its later rows on `origin.lane` are no older than `origin.clock`.
    fn on_clock(&mut self, _input: usize, _origin: &Origin, _out: &mut Output) {}

    /// The end of the input, or of the day.
    fn flush(&mut self, _origin: &Origin, _out: &mut Output) {}
}

/// A stage that reads a table. Stages run in an order in which readers follow writers, and
/// `skip` counts from the first stage after the writer.
#[derive(Clone, Copy)]
pub(crate) struct Reader {
    pub skip: usize,
    pub input: usize,
}

pub(crate) struct Node {
    pub stage: Box<dyn Stage>,
    pub outlet: Outlet,
}

/// A stage's table, and the stages that read it.
pub(crate) struct Outlet {
    pub table: TableId,
    pub readers: Vec<Reader>,
}

/// Where a stage puts its rows.
pub struct Output<'a> {
    outlet: &'a Outlet,
    later: &'a mut [Node],
    symbols: &'a Symbols,
    sink: &'a mut dyn Sink,
}

impl<'a> Output<'a> {
    /// Publishes a row of the stage's table, and hands it to the stages that read it.
    #[inline]
    pub fn emit(&mut self, origin: &Origin, row: &[u8]) {
        if self.is_read() {
            return self.pass_on(origin, row);
        }
        self.sink.emit(self.outlet.table, origin, row);
    }

    /// Accounts for an input row that the stage could not apply.
    pub fn reject(&mut self, origin: &Origin, rejected: &Rejected) {
        self.sink.emit(TableId::REJECTED, origin, rejected.as_bytes());
    }

    #[inline]
    pub fn symbols(&self) -> &'a Symbols {
        self.symbols
    }

    #[inline]
    pub(crate) fn is_read(&self) -> bool {
        !self.outlet.readers.is_empty()
    }

    #[inline(never)]
    fn pass_on(&mut self, origin: &Origin, row: &[u8]) {
        self.sink.emit(self.outlet.table, origin, row);
        for reader in &self.outlet.readers {
            let (stage, mut out) = open(&mut self.later[reader.skip..], self.symbols, self.sink);
            stage.expect(reader.input, row.chunks_exact(row.len()));
            stage.on_row(reader.input, origin, row, &mut out);
        }
    }

    /// Calls [`Stage::on_clock`] of the stages that read this one.
    pub(crate) fn promise(&mut self, origin: &Origin) {
        for reader in &self.outlet.readers {
            let (stage, mut out) = open(&mut self.later[reader.skip..], self.symbols, self.sink);
            stage.on_clock(reader.input, origin, &mut out);
        }
    }
}

/// The first of `nodes`, with an output that reaches the rest.
#[inline]
fn open<'a>(
    nodes: &'a mut [Node],
    symbols: &'a Symbols,
    sink: &'a mut dyn Sink,
) -> (&'a mut dyn Stage, Output<'a>) {
    let (Node { stage, outlet }, later) =
        nodes.split_first_mut().expect("a reader is one of the stages");
    (&mut **stage, Output { outlet, later, symbols, sink })
}

/// One day's state of every engine in a plan.
pub struct Engines {
    pub(crate) nodes: Vec<Node>,
    /// By the id of each table that no stage writes.
    pub(crate) readers: Vec<Vec<Reader>>,
}

impl Engines {
    /// How many rows to give [`Self::expect`] at once.
    pub const LOOKAHEAD: usize = 32;

    /// With thousands of keys, a row's state has left the cache since its key's last. Announcing
    /// rows lets those misses overlap.
    #[inline]
    pub fn expect(&self, table: TableId, rows: Ahead) {
        for reader in self.readers.get(table.index()).into_iter().flatten() {
            self.nodes[reader.skip].stage.expect(reader.input, rows.clone());
        }
    }

    /// Rows of tables that no engine reads are ignored.
    #[inline]
    pub fn on_row(
        &mut self,
        table: TableId,
        origin: &Origin,
        row: &[u8],
        symbols: &Symbols,
        sink: &mut impl Sink,
    ) {
        let Some(readers) = self.readers.get(table.index()) else { return };
        for reader in readers {
            let (stage, mut out) = open(&mut self.nodes[reader.skip..], symbols, sink);
            stage.on_row(reader.input, origin, row, &mut out);
        }
    }

    pub fn on_timer(
        &mut self,
        origin: &Origin,
        wall: Timestamp,
        symbols: &Symbols,
        sink: &mut impl Sink,
    ) {
        for first in 0..self.nodes.len() {
            let (stage, mut out) = open(&mut self.nodes[first..], symbols, sink);
            stage.on_timer(origin, wall, &mut out);
        }
    }

    /// Closes open windows and releases waiting rows, at the end of the input or of the day.
    pub fn flush(&mut self, origin: &Origin, symbols: &Symbols, sink: &mut impl Sink) {
        for first in 0..self.nodes.len() {
            let (stage, mut out) = open(&mut self.nodes[first..], symbols, sink);
            stage.flush(origin, &mut out);
        }
    }
}
