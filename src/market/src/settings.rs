//! What the stages are told at the start of a day.

use crate::FlowRule;
use serde::Deserialize;
use std::time::Duration;
use tickweir_schema::*;

#[derive(Clone, Debug)]
pub struct Settings {
    /// No work is done for the others.
    pub tables: TableSet,
    /// The highest [`SymbolId`] that a tick may carry.
    pub symbols: usize,
    pub flow: FlowRule,
    pub book: BookSettings,
    /// Hours and book intervals count from midnight here.
    pub zone: Zone,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tables: TableSet::ALL,
            symbols: 16_384,
            flow: FlowRule::default(),
            book: BookSettings::default(),
            zone: Zone::default(),
        }
    }
}

impl Settings {
    /// The most that [`Settings::symbols`] may be.
    pub const MAX_SYMBOLS: usize = (1 << 24) - 1;

    pub(crate) fn wants_any(&self, tables: &[TableId]) -> bool {
        tables.iter().any(|&table| self.tables.contains(table))
    }

    pub(crate) fn keeps_books(&self) -> bool {
        self.wants_any(&[TableId::QUOTE, TableId::BOOK, TableId::QUEUE, TableId::AUCTION])
    }
}

/// The `[book]` section of the configuration.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "BookSection")]
pub struct BookSettings {
    depth: usize,
    interval: Option<Duration>,
}

impl Default for BookSettings {
    fn default() -> Self {
        Self { depth: Book::DEPTH, interval: None }
    }
}

impl BookSettings {
    /// With no interval, `book` gets a row on every change.
    pub fn new(depth: usize, interval: Option<Duration>) -> Result<Self, String> {
        if !(1..=Book::MAX_DEPTH).contains(&depth) {
            return Err(format!("`depth` must be from 1 to {}", Book::MAX_DEPTH));
        }
        let possible = Duration::from_millis(1)..=Duration::from_hours(24);
        if interval.is_some_and(|interval| !possible.contains(&interval)) {
            return Err("`interval` must be from 1ms to 24h; leave it out for every change".into());
        }
        Ok(Self { depth, interval })
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn interval(&self) -> Option<Duration> {
        self.interval
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BookSection {
    depth: Option<usize>,
    #[serde(default, with = "jiff::fmt::serde::unsigned_duration::friendly::compact::optional")]
    interval: Option<Duration>,
}

impl TryFrom<BookSection> for BookSettings {
    type Error = String;

    fn try_from(section: BookSection) -> Result<Self, String> {
        Self::new(section.depth.unwrap_or(Book::DEPTH), section.interval)
    }
}

/// The layouts of the built-in tables, indexed by [`TableId`].
pub fn built_in_schemas(book: &BookSettings) -> Vec<Schema> {
    let schemas: [Schema; TableId::BUILT_IN] = [
        Tick::schema(),
        Restored::schema(),
        OrderFill::schema(),
        Flow::schema(),
        Flow::hourly_schema(),
        Trade::schema(),
        Quote::schema(),
        Book::schema_at(book.depth),
        Queue::schema(),
        Auction::schema(),
        Rejected::schema(),
    ];
    schemas.into()
}
