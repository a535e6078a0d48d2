//! Stored rows, by symbol, and reading stretches of them.

use crate::columns::Converter;
use crate::error::{At, Result};
use crate::run::Run;
use crate::sealed::SealedFile;
use arrow_array::RecordBatch;
use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::ops::{Range, RangeInclusive};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tickweir_client::today::{self, Packed, Runs, read_at};
use tickweir_schema::{Name, Schema, SymbolId, Symbols, Zone};

/// The rows of a piece, and of a Parquet row group.
pub(crate) const PIECE_ROWS: u64 = 256 * 1024;
pub(crate) const BATCH_ROWS: usize = 8192;
/// Rows become columns while they are still in a core's cache.
const BATCH_BYTES: usize = 192 << 10;

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

#[derive(Debug)]
pub(crate) enum Source {
    /// Positions count rows.
    Parquet(Arc<SealedFile>),
    /// Positions count bytes of packed spans.
    Rows(Arc<Converter>, Bytes),
}

#[derive(Debug)]
pub(crate) enum Bytes {
    File(File, PathBuf),
    Memory(Vec<u8>),
}

impl Bytes {
    fn read(&self, start: u64, into: &mut [u8]) -> io::Result<()> {
        match self {
            Self::File(file, _) => file.read_exact_at(into, start),
            Self::Memory(bytes) => (&bytes[start as usize..]).read_exact(into),
        }
    }

    /// For messages.
    fn path(&self) -> &Path {
        if let Self::File(_, path) = self { path } else { Path::new("memory") }
    }
}

impl Source {
    pub fn is_sealed(&self) -> bool {
        matches!(self, Self::Parquet(_))
    }
}

/// Consecutive rows of one symbol and one journal.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub symbol: SymbolId,
    pub journal: u64,
    /// Positions in its source.
    pub start: u64,
    pub end: u64,
    pub rows: u64,
}

/// A source and what is where in it. Each symbol's spans are in arrival order.
#[derive(Debug)]
pub(crate) struct Part {
    pub source: Arc<Source>,
    /// The column that `symbols` are of.
    pub key: Option<String>,
    pub symbols: Arc<Symbols>,
    pub spans: Vec<Span>,
}

impl Part {
    /// The spans of the symbols that are `wanted`.
    fn of_runs(
        converter: &Arc<Converter>,
        runs: &Runs,
        path: PathBuf,
        journal: u64,
        wanted: impl Fn(SymbolId) -> bool,
    ) -> Result<Self> {
        let file = runs.file.try_clone().at(&path)?;
        let mut part = Self::empty(converter, Bytes::File(file, path.clone()));
        for run in &runs.list {
            let spans = read_at(&runs.file, run.spans_at, run.header.spans as usize).at(&path)?;
            part.add_run(&spans, run.rows_at, journal, &wanted);
        }
        Ok(part)
    }

    /// The same, from rows in arrival order.
    pub fn of_rows(
        converter: &Arc<Converter>,
        rows: &[u8],
        journal: u64,
        wanted: impl Fn(SymbolId) -> bool,
    ) -> Self {
        let mut run = Run::default();
        run.sort(rows, &converter.schema, &converter.symbols);
        let mut part = Self::empty(converter, Bytes::Memory(run.packed));
        part.add_run(&run.spans, 0, journal, wanted);
        part
    }

    fn empty(converter: &Arc<Converter>, bytes: Bytes) -> Self {
        Self {
            source: Arc::new(Source::Rows(converter.clone(), bytes)),
            key: converter.schema.key().map(|key| key.name.clone()),
            symbols: converter.symbols.clone(),
            spans: Vec::new(),
        }
    }

    fn add_run(
        &mut self,
        spans: &[today::Span],
        mut start: u64,
        journal: u64,
        wanted: impl Fn(SymbolId) -> bool,
    ) {
        for &today::Span { symbol, rows, bytes } in spans {
            let end = start + u64::from(bytes);
            if wanted(symbol) {
                self.spans.push(Span { symbol, journal, start, end, rows: rows.into() });
            }
            start = end;
        }
    }
}

/// One table's runs and tails, opened at one moment.
pub(crate) struct Opened {
    /// For messages.
    pub path: PathBuf,
    pub rings: Vec<(Runs, Vec<u8>)>,
    pub symbols: Symbols,
}

impl Opened {
    /// With `names`, only those symbols' rows.
    pub fn parts(
        self,
        schema: &Schema,
        zone: &Zone,
        journal: u64,
        names: Option<&[Name]>,
    ) -> Result<Vec<Part>> {
        let Self { path, rings, symbols } = self;
        let mut wanted = vec![names.is_none(); symbols.len() + 1];
        for id in names.into_iter().flatten().filter_map(|name| symbols.id(name)) {
            wanted[id.index()] = true;
        }
        let wanted = |symbol: SymbolId| wanted.get(symbol.index()) == Some(&true);
        let (converter, mut parts) =
            (Arc::new(Converter::new(schema, zone, Arc::new(symbols))), Vec::new());
        for (runs, tail) in rings {
            parts.push(Part::of_runs(&converter, &runs, path.clone(), journal, wanted)?);
            parts.push(Part::of_rows(&converter, &tail, journal, wanted));
        }
        Ok(parts)
    }
}

/// Each symbol's spans, in the order of `parts`.
pub(crate) fn by_name(parts: &[Part]) -> BTreeMap<Name, Vec<(&Part, &Span)>> {
    let mut order = BTreeMap::<_, Vec<_>>::new();
    for part in parts {
        let mut by_id = vec![Vec::new(); part.symbols.len() + 1];
        part.spans.iter().for_each(|span| by_id[span.symbol.index()].push((part, span)));
        for spans in by_id {
            if let Some((_, first)) = spans.first() {
                order.entry(*part.symbols.name(first.symbol)).or_default().extend(spans);
            }
        }
    }
    order
}

/// Rows that one thread reads at a go.
#[derive(Clone, Debug)]
pub struct Piece {
    source: Arc<Source>,
    /// Ascending, if the source is Parquet.
    ranges: Vec<Range<u64>>,
    rows: u64,
}

impl Piece {
    /// Puts spans into groups of about `limit` rows, in their order. A packed span is short, and is
    /// never cut.
    pub(crate) fn group<'a>(
        spans: impl Iterator<Item = (&'a Arc<Source>, Span)>,
        limit: u64,
    ) -> Vec<Vec<Self>> {
        let (mut groups, mut room): (Vec<Vec<Self>>, _) = (Vec::new(), 0);
        for (source, Span { mut start, end, mut rows, .. }) in spans {
            while rows > 0 {
                if room == 0 {
                    groups.push(Vec::new());
                    room = limit;
                }
                let group = groups.last_mut().expect("one was added");
                let is_cut = source.is_sealed() && rows > room;
                let (range, taken) =
                    if is_cut { (start..start + room, room) } else { (start..end, rows) };
                (start, rows, room) = (range.end, rows - taken, room.saturating_sub(taken));
                match group.last_mut().filter(|piece| Arc::ptr_eq(&piece.source, source)) {
                    Some(piece) => piece.extend(range, taken),
                    None => group.push(Self {
                        source: source.clone(),
                        ranges: vec![range],
                        rows: taken,
                    }),
                }
            }
        }
        groups
    }

    fn extend(&mut self, range: Range<u64>, rows: u64) {
        self.rows += rows;
        match self.ranges.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.ranges.push(range),
        }
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// False only if no row can have a time in `column` that is within `nanoseconds`.
    pub fn may_hold(&self, column: &str, nanoseconds: &RangeInclusive<i64>) -> bool {
        match &*self.source {
            Source::Parquet(file) => file.may_hold(&self.ranges, column, nanoseconds),
            Source::Rows(..) => true,
        }
    }

    /// Those of `columns` that this day has, in the order asked for. Text comes as
    /// `Dictionary(Int32, Utf8)`, and money as `Decimal64(18, 4)`.
    pub fn read(&self, columns: &[impl AsRef<str>]) -> Result<Batches> {
        let places = |schema: &arrow_schema::Schema| -> Vec<usize> {
            columns.iter().filter_map(|name| schema.index_of(name.as_ref()).ok()).collect()
        };
        match &*self.source {
            Source::Parquet(file) => file.read(&self.ranges, places(&file.arrow)),
            Source::Rows(converter, _) => {
                let (converter, columns) = (converter.clone(), places(&converter.arrow));
                if columns.is_empty() {
                    return Ok(Box::new(std::iter::once(Ok(converter.count(self.rows as usize)))));
                }
                let mut rows = RowReader::new(self, Default::default());
                Ok(Box::new(std::iter::from_fn(move || {
                    let rows = rows.next().transpose()?;
                    Some(rows.map(|rows| converter.batch(rows, &columns)))
                })))
            }
        }
    }

    /// Gives `take` the rows of unsealed pieces as they lie, a batch at a time.
    pub(crate) fn read_rows(
        pieces: &[Self],
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut buffers = Default::default();
        for piece in pieces {
            let mut reader = RowReader::new(piece, buffers);
            while let Some(rows) = reader.next().map_err(io::Error::other)? {
                take(rows)?;
            }
            buffers = reader.buffers;
        }
        Ok(())
    }
}

struct RowReader {
    source: Arc<Source>,
    ranges: VecDeque<Range<u64>>,
    buffers: (Packed, Vec<u8>),
}

impl RowReader {
    fn new(piece: &Piece, buffers: (Packed, Vec<u8>)) -> Self {
        Self { source: piece.source.clone(), ranges: piece.ranges.clone().into(), buffers }
    }

    /// Nothing follows an error.
    fn next(&mut self) -> Result<Option<&[u8]>> {
        let Source::Rows(converter, bytes) = &*self.source else {
            unreachable!("sealed files are read by columns")
        };
        let (size, (packed, rows)) = (converter.schema.row_size, &mut self.buffers);
        rows.clear();
        while rows.len() < BATCH_BYTES.min(BATCH_ROWS * size) {
            let outcome = if !packed.is_empty() {
                packed.unpack_span(rows)
            } else if let Some(Range { start, end }) = self.ranges.pop_front() {
                packed.load((end - start) as usize, size, |into| bytes.read(start, into))
            } else {
                break;
            };
            outcome.at(bytes.path()).inspect_err(|_| self.ranges.clear())?;
        }
        Ok(Some(&rows[..]).filter(|rows| !rows.is_empty()))
    }
}
