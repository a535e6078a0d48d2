//! One generation of the tables segment, as a reader sees it.

use crate::layout::{self, HISTOGRAM_BYTES, Layout, TableLayout, header};
use crate::segment::{Access, Segment, WRITER_LOCK, load_bytes};
use crate::{Catalog, Error, Instance, TableSpec, seqlock};
use tickweir_schema::{Name, Schema, SymbolId, Symbols, Timestamp};
use zerocopy::IntoBytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriterState {
    Running = 1,
    /// It shut down in good order.
    Stopped = 2,
    /// The day is complete.
    DayEnded = 3,
    /// It was killed or it failed. Never stored: readers infer it from the lock.
    Dead = 4,
}

/// A pipeline's vital signs.
#[derive(Clone, Debug)]
pub struct Status {
    pub state: WriterState,
    pub pid: u32,
    /// As YYYYMMDD.
    pub day: u32,
    /// Grows with every start and every new day.
    pub generation: u64,
    /// Equal for as long as each row number keeps its meaning.
    pub lineage: u64,
    pub heartbeat: Timestamp,
    pub symbols: usize,
    /// Each published table, and the rows in each of its rings today.
    pub rows: Vec<(String, Vec<u64>)>,
    pub counters: Vec<(String, u64)>,
}

pub(crate) struct Tables {
    pub segment: Segment,
    pub catalog: Catalog,
    pub layout: Layout,
}

impl Tables {
    /// A heartbeat comes every 100 ms. Only after a longer silence is the lock worth a system call.
    const SILENCE: i64 = 300 * Timestamp::MILLISECOND;

    pub fn open(instance: &Instance, access: Access) -> Result<Option<Self>, Error> {
        let path = instance.path(layout::PART);
        let Some(segment) = Segment::open(&path, access, layout::SIGNATURE)? else {
            return Ok(None);
        };
        Self::describe(segment).map(Some).ok_or(Error::Damaged(path))
    }

    fn describe(segment: Segment) -> Option<Self> {
        let len = segment.load(header::CATALOG_BYTES) as usize;
        let words = segment.words()[header::WORDS..].get(..len.div_ceil(8))?;
        let mut text = vec![0; 8 * words.len()];
        load_bytes(words, &mut text);
        let catalog = Catalog::parse(str::from_utf8(&text[..len]).ok()?)?;
        let layout = Layout::of(&catalog);
        (layout.words <= segment.words().len()).then_some(Self { segment, catalog, layout })
    }

    pub fn published(&self) -> impl Iterator<Item = (&TableSpec, &TableLayout)> {
        self.catalog.tables.iter().zip(&self.layout.tables).filter(|(table, _)| table.rings > 0)
    }

    #[inline]
    pub fn table(&self, name: &str) -> Result<(&TableSpec, &TableLayout), Error> {
        self.published().find(|(table, _)| table.schema.name == name).ok_or_else(|| {
            let known: Vec<_> = self.published().map(|(table, _)| &*table.schema.name).collect();
            Error::NoTable { table: name.to_owned(), known: known.join(", ") }
        })
    }

    /// What the writer last said, which is `Running` even if it has died since.
    #[inline]
    pub fn declared_state(&self) -> WriterState {
        match self.segment.load(header::STATE) {
            1 => WriterState::Running,
            2 => WriterState::Stopped,
            3 => WriterState::DayEnded,
            _ => WriterState::Dead,
        }
    }

    pub fn state(&self) -> WriterState {
        let alive = self.is_held();
        // Read after the lock, so that a writer that has just stopped is not taken for dead.
        match self.declared_state() {
            WriterState::Running if !alive => WriterState::Dead,
            state => state,
        }
    }

    /// Whether the writing process still has this segment.
    pub fn is_held(&self) -> bool {
        self.segment.is_locked(WRITER_LOCK)
    }

    /// Whether all is well, as far as can be told without a system call.
    pub fn is_beating(&self) -> bool {
        let silence = Timestamp::now().0.wrapping_sub(self.segment.load(header::HEARTBEAT) as i64);
        self.declared_state() == WriterState::Running && (0..Self::SILENCE).contains(&silence)
    }

    #[inline]
    pub fn symbol_count(&self) -> usize {
        (self.segment.load(header::SYMBOL_COUNT) as usize).min(self.catalog.max_symbols)
    }

    /// Brings a copy of the dictionary up to date.
    #[inline]
    pub fn sync_symbols(&self, symbols: &mut Symbols) {
        for id in symbols.len() + 1..=self.symbol_count() {
            if symbols.intern(&self.name(SymbolId(id as u32))).is_err() {
                return;
            }
        }
    }

    #[inline]
    pub fn name(&self, id: SymbolId) -> Name {
        let mut name = Name::NULL;
        if id.index() <= self.symbol_count() {
            load_bytes(
                self.layout.symbols.at(self.segment.words(), id.index()),
                name.as_mut_bytes(),
            );
        }
        name
    }

    pub fn status(&self) -> Status {
        let word = |index| self.segment.load(index);
        let heads = |layout: &TableLayout| {
            layout.rings.iter().map(|ring| ring.head(&self.segment)).collect()
        };
        let values = (self.layout.counters..).map(word);
        Status {
            state: self.state(),
            pid: word(header::PID) as u32,
            day: word(header::DAY) as u32,
            generation: word(header::GENERATION),
            lineage: word(header::LINEAGE),
            heartbeat: Timestamp(word(header::HEARTBEAT) as i64),
            symbols: self.symbol_count(),
            rows: self
                .published()
                .map(|(table, at)| (table.schema.name.clone(), heads(at)))
                .collect(),
            counters: self.catalog.counters.iter().cloned().zip(values).collect(),
        }
    }

    pub fn histogram(&self, index: usize) -> Option<Vec<u8>> {
        let mut blob = vec![0; HISTOGRAM_BYTES];
        let slot = self.layout.histograms.at(self.segment.words(), index);
        seqlock::read_latest(slot, &mut blob).filter(|&version| version > 0)?;
        let (len, encoded) = blob.split_first_chunk()?;
        encoded.get(..u64::from_ne_bytes(*len) as usize).map(<[u8]>::to_vec)
    }
}

/// Refuses a table whose rows are not laid out as the program expects. Names of tables may differ.
pub(crate) fn check_schema(found: &Schema, expected: &Schema) -> Result<(), Error> {
    let describe = |schema: &Schema, index: usize| match schema.columns.get(index) {
        Some(column) => format!("`{} {}` at byte {}", column.name, column.kind, column.offset),
        None => "no more columns".to_owned(),
    };
    let count = found.columns.len().max(expected.columns.len());
    let difference = match (0..count).find(|&i| found.columns.get(i) != expected.columns.get(i)) {
        Some(i) => format!("{} against {}", describe(found, i), describe(expected, i)),
        None if found.row_size == expected.row_size => return Ok(()),
        None => format!("rows of {} bytes against {}", found.row_size, expected.row_size),
    };
    let (table, found, expected) =
        (found.name.clone(), found.fingerprint(), expected.fingerprint());
    Err(Error::Schema { table, found, expected, difference })
}
