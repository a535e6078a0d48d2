//! The tables segment. Offsets here count 8-byte words.
//!
//! ```text
//! header | catalog | counters | histograms | symbols | for each table: latest rows, rings
//! ```
//!
//! The catalog is text that says what there is. Writer and readers work the offsets out from it
//! with the same code, so the two cannot disagree.

use crate::ring::Ring;
use crate::segment::{Signature, WORDS_PER_LINE};
use std::fmt;
use tickweir_schema::{Name, Schema};

/// The version of every shared-memory layout.
pub const FORMAT: u64 = 2;
pub(crate) const PART: &str = "tables";
pub(crate) const SIGNATURE: Signature = Signature { magic: *b"TWTABLES", format: FORMAT };

/// Words that change at different rates lie on different cache lines.
pub(crate) mod header {
    pub const CATALOG_BYTES: usize = 2;
    /// Counts the segments that have had this name.
    pub const GENERATION: usize = 3;
    /// Equal in two segments only if each row number means the same row in both.
    pub const LINEAGE: usize = 4;
    /// The lineage of the day that ended before this one.
    pub const PREVIOUS_LINEAGE: usize = 5;
    /// As YYYYMMDD.
    pub const DAY: usize = 6;
    pub const PID: usize = 7;
    pub const STATE: usize = 8;
    /// The id of the journal that the rows come from, by which their history is found.
    pub const JOURNAL: usize = 9;
    /// Wall-clock nanoseconds.
    pub const HEARTBEAT: usize = 16;
    pub const SYMBOL_COUNT: usize = 24;
    pub const WORDS: usize = 32;
}

pub(crate) const NAME_WORDS: usize = Name::MAX_BYTES / 8;
/// A length, then a histogram in HdrHistogram's V2 encoding.
pub(crate) const HISTOGRAM_BYTES: usize = 16 * 1024 - 8;

/// What a pipeline publishes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    /// The IANA name of the market's time zone.
    pub zone: String,
    pub max_symbols: usize,
    pub counters: Vec<String>,
    pub histograms: Vec<String>,
    pub tables: Vec<TableSpec>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableSpec {
    pub schema: Schema,
    /// One for each thread that writes the table; none if it is not published.
    pub rings: usize,
    /// Rows that each ring holds: a power of two.
    pub slots: usize,
    /// Whether each symbol's latest row is kept.
    pub latest: bool,
    /// Whether producers may push its rows.
    pub input: bool,
}

impl TableSpec {
    /// A row and its stamp, in whole cache lines.
    pub fn slot_bytes(&self) -> usize {
        8 * slot_words(self.schema.row_size)
    }
}

pub(crate) fn slot_words(row_bytes: usize) -> usize {
    (1 + row_bytes / 8).next_multiple_of(WORDS_PER_LINE)
}

impl fmt::Display for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { zone, max_symbols, counters, histograms, tables } = self;
        writeln!(f, "{zone}\n{max_symbols}\n{}\n{}", counters.join("\t"), histograms.join("\t"))?;
        tables.iter().try_for_each(|TableSpec { schema, rings, slots, latest, input }| {
            write!(f, "\x0c{rings} {slots} {latest} {input}\n{schema}")
        })
    }
}

impl Catalog {
    /// The size of a segment that holds all this.
    pub fn bytes(&self) -> usize {
        8 * Layout::of(self).words
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut sections = text.split('\x0c');
        let mut lines = sections.next()?.lines();
        let names = |line: &str| line.split_terminator('\t').map(str::to_owned).collect();
        let small = |text: &str| text.parse::<u32>().ok().map(|number| number as usize);
        let table = |section: &str| {
            let (numbers, schema) = section.split_once('\n')?;
            let mut numbers = numbers.split(' ');
            Some(TableSpec {
                schema: schema.parse().ok()?,
                rings: numbers.next()?.parse::<u8>().ok()?.into(),
                slots: small(numbers.next()?).filter(|slots| slots.is_power_of_two())?,
                latest: numbers.next()?.parse().ok()?,
                input: numbers.next()?.parse().ok()?,
            })
        };
        Some(Self {
            zone: lines.next()?.to_owned(),
            max_symbols: small(lines.next()?)?,
            counters: names(lines.next()?),
            histograms: names(lines.next()?),
            tables: sections.map(table).collect::<Option<_>>()?,
        })
    }
}

/// Equal slots, side by side.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slots {
    pub start: usize,
    pub slot_words: usize,
}

impl Slots {
    #[inline(always)]
    pub fn at<'a, W>(&self, words: &'a [W], index: usize) -> &'a [W] {
        &words[self.start + index * self.slot_words..]
    }
}

pub(crate) struct TableLayout {
    /// Indexed by symbol id.
    pub latest: Option<Slots>,
    pub rings: Vec<Ring>,
}

pub(crate) struct Layout {
    pub counters: usize,
    pub histograms: Slots,
    pub symbols: Slots,
    pub tables: Vec<TableLayout>,
    pub words: usize,
}

impl Layout {
    pub fn of(catalog: &Catalog) -> Self {
        let mut end = header::WORDS + catalog.to_string().len().div_ceil(8);
        let mut take = |count: usize, slot_words: usize| {
            // Processors fetch cache lines in aligned pairs.
            let start = end.next_multiple_of(2 * WORDS_PER_LINE);
            end = start + count * slot_words;
            Slots { start, slot_words }
        };
        let counters = take(catalog.counters.len(), 1).start;
        let histograms = take(catalog.histograms.len(), slot_words(HISTOGRAM_BYTES));
        let symbols = take(catalog.max_symbols + 1, NAME_WORDS);
        let table = |table: &TableSpec| {
            let slot_words = slot_words(table.schema.row_size);
            let latest = table.latest.then(|| take(catalog.max_symbols + 1, slot_words));
            let ring = |_| Ring {
                header: take(1, WORDS_PER_LINE).start,
                slots: take(table.slots, slot_words),
                capacity: table.slots as u64,
            };
            TableLayout { latest, rings: (0..table.rings).map(ring).collect() }
        };
        let tables = catalog.tables.iter().map(table).collect();
        Self { counters, histograms, symbols, tables, words: end.next_multiple_of(512) }
    }
}
