//! Cutting a growing journal into batches.
//!
//! A batch's messages depend only on the journal and on its two ends, so whichever bridge finds a
//! batch half published can make the rest of it.

use super::RowTables;
use super::router::Router;
use crate::Error;
use crate::message::{Draft, Entry, Listing, MAX_INPUTS, Point, Span, Stamp};
use bytes::Bytes;
use std::fs::File;
use tickweir_journal::{DayJournal, Reader, Record};
use tickweir_schema::{Name, Schema, SymbolId, TableId, Tick};
use zerocopy::{FromBytes, IntoBytes};

/// So that a head has room to list them, and a restart has few to check.
const MAX_PARTS: usize = 256;

pub(super) struct Packed {
    pub from: Point,
    pub to: Point,
    pub ends_day: bool,
    head: Draft,
    settings: String,
    pub listings: Vec<Listing>,
    pub parts: Vec<Bytes>,
}

impl Packed {
    pub fn span(&self, stamp: Stamp) -> Span {
        let (from, to, ends_day) = (self.from, self.to, self.ends_day.into());
        Span { stamp, from, to, ends_day, ..Span::default() }
    }

    pub fn head(&self, stamp: Stamp) -> Bytes {
        self.head.head(self.span(stamp), &self.listings, &self.settings).into()
    }
}

/// A message in the making.
#[derive(Default)]
struct Sheet {
    draft: Draft,
    /// The message's own id for each of the origin's symbols that it names.
    ids: foldhash::HashMap<SymbolId, SymbolId>,
    is_used: bool,
}

impl Sheet {
    #[inline(always)]
    fn own_id(&mut self, sym: SymbolId, router: &Router) -> SymbolId {
        let name = || router.name(sym).map_or(SymbolId::NULL, |name| self.draft.add_name(name));
        *self.ids.entry(sym).or_insert_with(name)
    }
}

pub(super) struct Tail {
    pub journal: DayJournal,
    reader: Reader,
    file: File,
    tables: Vec<(TableId, Schema)>,
    /// The most that one input can add to a message.
    widest: usize,
    router: Router,
    pub at: Point,
    /// By route.
    sheets: Vec<Sheet>,
}

impl Tail {
    pub fn open(journal: DayJournal, row_tables: RowTables) -> Result<Self, Error> {
        let (reader, path) = (journal.open()?, journal.file());
        let file = File::open(&path).map_err(|error| Error::File { path, error })?;
        let tables = row_tables(&journal).map_err(Error::Refused)?;
        let with_names =
            |schema: &Schema| schema.row_size + schema.symbol_columns().count() * size_of::<Name>();
        let widest = tables.iter().map(|(_, schema)| with_names(schema)).max().unwrap_or(0);
        let widest = size_of::<Entry>() + widest.max(size_of::<Tick>() + size_of::<Name>());
        let (router, at, sheets) = (Router::new(), Point::default(), Vec::new());
        Ok(Self { journal, reader, file, tables, widest, router, at, sheets })
    }

    pub fn id(&self) -> u64 {
        self.reader.end().id
    }

    /// Whether the file has been cut, replaced or removed since it was read.
    pub fn is_stale(&self) -> bool {
        let is_whole = |file: std::fs::Metadata| file.len() >= self.reader.end().offset;
        !self.file.metadata().is_ok_and(is_whole)
            || self.reader.is_deleted()
            || self.journal.id().ok() != Some(self.id())
    }

    /// Reads on until this many inputs are behind it, and says whether there were so many.
    pub fn skip_to(&mut self, inputs: u64) -> Result<bool, Error> {
        while self.at.inputs < inputs {
            let Some(record) = self.reader.next_record()? else { return Ok(false) };
            pass(&record, &mut self.at, &mut self.router);
        }
        Ok(true)
    }

    /// The next inputs, if there are any: up to `until` of the day's, in messages of `max_bytes`.
    /// They are on the disk by then, so no power cut can take from the origin what others have.
    pub fn pack(&mut self, until: u64, max_bytes: usize) -> Result<Option<Packed>, Error> {
        let from = self.at;
        let settings = if from.inputs == 0 { &self.reader.start().recipe } else { "" }.to_owned();
        let (mut head, mut used, mut ends_day) = (Sheet::default(), Vec::new(), false);
        let (until, room) =
            (until.min(from.inputs + MAX_INPUTS), max_bytes.saturating_sub(self.widest));
        while self.at.inputs < until && !ends_day {
            let Some(record) = self.reader.next_record()? else { break };
            let place = (self.at.inputs - from.inputs) as u16;
            let route = pass(&record, &mut self.at, &mut self.router);
            if self.sheets.len() < self.router.channels.len() {
                self.sheets.resize_with(self.router.channels.len(), Sheet::default);
            }
            let sheet = route.map_or(&mut head, |route| &mut self.sheets[route]);
            if !std::mem::replace(&mut sheet.is_used, true) {
                used.extend(route);
            }
            match record {
                Record::Tick { ref tick, sequencing, sorted } => {
                    let sym = sheet.own_id(tick.sym, &self.router);
                    sheet.draft.add_tick(place, tick, sym, sequencing, sorted);
                }
                Record::Row { table, row } => {
                    let fits =
                        |(id, schema): &&(_, Schema)| *id == table && schema.row_size == row.len();
                    let Some((_, schema)) = self.tables.iter().find(fits) else {
                        return Err(self.reader.damage().into());
                    };
                    let mut row = row.to_vec();
                    for column in schema.symbol_columns() {
                        let cell = &mut row[column.range()];
                        let sym = SymbolId::read_from_bytes(cell).unwrap_or_default();
                        cell.copy_from_slice(sheet.own_id(sym, &self.router).as_bytes());
                    }
                    sheet.draft.add_row(place, table, &row);
                }
                Record::Timer(wall) => sheet.draft.add_timer(place, wall),
                Record::EndOfDay => ends_day = true,
                Record::Symbol(_) | Record::Bookmark(_) => {}
            }
            let beside_head =
                size_of::<Span>() + used.len() * size_of::<Listing>() + settings.len();
            if sheet.draft.bytes().max(head.draft.bytes() + beside_head) > room
                || used.len() == MAX_PARTS
            {
                break;
            }
        }
        if self.at == from {
            return Ok(None);
        }
        self.file.sync_data().map_err(|error| Error::File { path: self.journal.file(), error })?;
        let finish = |route: usize| {
            let sheet = &mut self.sheets[route];
            let part = Bytes::from(sheet.draft.part());
            sheet.draft.clear();
            sheet.ids.clear();
            sheet.is_used = false;
            (Listing::of(self.router.channels[route], &part), part)
        };
        let (listings, parts) = used.into_iter().map(finish).unzip();
        Ok(Some(Packed {
            from,
            to: self.at,
            ends_day,
            head: head.draft,
            settings,
            listings,
            parts,
        }))
    }
}

/// Moves `at` past `record`, and gives its route if it is a channel's.
#[inline(always)]
fn pass(record: &Record, at: &mut Point, router: &mut Router) -> Option<usize> {
    let (bytes, route) = match record {
        Record::Tick { tick, .. } => (tick.as_bytes(), router.route(tick)),
        Record::Symbol(name) => {
            router.add_symbol(*name);
            (name.as_bytes(), None)
        }
        Record::Row { row: bytes, .. } | Record::Bookmark(bytes) => (*bytes, None),
        Record::Timer(wall) => (wall.as_bytes(), None),
        Record::EndOfDay => (&[][..], None),
    };
    // Each step is one-to-one, so a single changed word always shows.
    let mix = |digest: u64, word: &[u8; 8]| {
        (digest ^ u64::from_le_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    };
    let digest = bytes.as_chunks().0.iter().fold(at.digest.wrapping_add(1), mix);
    *at = Point { inputs: at.inputs + 1, digest };
    route
}
