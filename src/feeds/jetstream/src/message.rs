//! The messages, little-endian throughout.
//!
//! ```text
//! head: prefix | span | a listing for each part | settings | names | entries
//! part: prefix | names | entries
//! ```
//!
//! A batch's parts follow its head in the stream, in the order listed. A symbol is the number of a
//! name in its own message, counting from 1. Nothing that is read here is trusted.

use crate::subject::Channel;
use jiff::civil::Date;
use std::fmt;
use std::ops::Range;
use tickweir_client::Sequencing;
use tickweir_schema::{Name, SymbolId, Symbols, TableId, Tick, Timestamp};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The version of the messages, and of the rows in them.
pub(crate) const FORMAT: u32 = 1;
/// An entry has 16 bits for its place.
pub(crate) const MAX_INPUTS: u64 = 1 << 16;
/// Whatever more the server would allow.
pub(crate) const MAX_BYTES: usize = 1 << 20;

const HEAD: [u8; 4] = *b"TWjh";
const PART: [u8; 4] = *b"TWjp";

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Prefix {
    magic: [u8; 4],
    format: u32,
    /// Of everything after it.
    checksum: u32,
    names: u32,
}

const CHECKED_FROM: usize = std::mem::offset_of!(Prefix, names);

/// One of the origin's days, as it was published.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct DayId {
    /// When its publishing began, in nanoseconds. It orders days. A journal that no longer holds
    /// what was published of it is published again under a later edition.
    pub edition: u64,
    pub journal: u64,
    /// As `YYYYMMDD`.
    date: u32,
    /// Counts a date's journals from 1.
    pub part: u32,
}

impl DayId {
    pub fn new(edition: u64, journal: u64, date: Date, part: u32) -> Self {
        let date = date.year() as u32 * 10_000 + date.month() as u32 * 100 + date.day() as u32;
        Self { edition, journal, date, part }
    }

    /// No day, just earlier than `day`.
    pub fn before(day: &Self) -> Self {
        Self { edition: day.edition - 1, ..Self::default() }
    }

    pub fn date(&self) -> Option<Date> {
        let year = (self.date / 10_000).try_into().ok()?;
        Date::new(year, (self.date / 100 % 100) as i8, (self.date % 100) as i8).ok()
    }

    pub fn has_name_of(&self, other: &Self) -> bool {
        (self.date, self.part) == (other.date, other.part)
    }
}

/// The name of the origin's journal.
impl fmt::Display for DayId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.date().unwrap_or_default().fmt(f)?;
        if self.part > 1 { write!(f, ".{}", self.part) } else { Ok(()) }
    }
}

/// A place in a journal.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Point {
    pub inputs: u64,
    /// Of those inputs.
    pub digest: u64,
}

/// What all of a day's heads say alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Stamp {
    pub day: DayId,
    /// The day published before it, or zeros.
    pub previous: DayId,
    /// The stream's number for the day's first head.
    pub start: u64,
}

/// Which inputs a batch covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Span {
    pub stamp: Stamp,
    pub from: Point,
    pub to: Point,
    /// 1 if its last input ends the day.
    pub ends_day: u16,
    pub parts: u16,
    /// Of the origin's settings, which come with a day's first batch.
    pub settings_bytes: u32,
}

/// A part, as its head lists it.
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Listing {
    pub channel: Channel,
    pub checksum: u32,
    pub bytes: u32,
}

impl Listing {
    pub fn of(channel: Channel, part: &[u8]) -> Self {
        let checksum = Prefix::read_from_prefix(part).map_or(0, |(prefix, _)| prefix.checksum);
        Self { channel, checksum, bytes: part.len() as u32 }
    }

    pub fn is_of(&self, part: &[u8]) -> bool {
        *self == Self::of(self.channel, part)
    }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Entry {
    /// Among the batch's inputs, from 0.
    place: u16,
    /// Of the body that follows.
    bytes: u16,
    kind: u8,
    detail: u8,
    table: u16,
}

const TICK: u8 = 3;
const ROW: u8 = 4;
const TIMER: u8 = 5;
/// In a tick's `detail`, above its sequencing.
const SORTED: u8 = 0x80;

/// A message's names and entries, as they are gathered.
#[derive(Default)]
pub(crate) struct Draft {
    names: Vec<Name>,
    entries: Vec<u8>,
}

impl Draft {
    pub fn add_name(&mut self, name: &Name) -> SymbolId {
        self.names.push(*name);
        SymbolId(self.names.len() as u32)
    }

    /// Adds `tick` as a tick of `sym`. Changing it before the copy would stall the copy.
    #[inline(always)]
    pub fn add_tick(
        &mut self,
        place: u16,
        tick: &Tick,
        sym: SymbolId,
        sequencing: Sequencing,
        sorted: bool,
    ) {
        self.add(place, TICK, sequencing as u8 | (SORTED * u8::from(sorted)), 0, tick.as_bytes());
        let at = self.entries.len() - size_of::<Tick>() + std::mem::offset_of!(Tick, sym);
        self.entries[at..][..size_of::<SymbolId>()].copy_from_slice(sym.as_bytes());
    }

    pub fn add_row(&mut self, place: u16, table: TableId, row: &[u8]) {
        self.add(place, ROW, 0, table.0, row);
    }

    pub fn add_timer(&mut self, place: u16, wall: Timestamp) {
        self.add(place, TIMER, 0, 0, wall.as_bytes());
    }

    #[inline(always)]
    fn add(&mut self, place: u16, kind: u8, detail: u8, table: u16, body: &[u8]) {
        let entry = Entry { place, bytes: body.len() as u16, kind, detail, table };
        self.entries.extend_from_slice(entry.as_bytes());
        self.entries.extend_from_slice(body);
    }

    /// As a part. A head has its span, listings and settings too.
    #[inline]
    pub fn bytes(&self) -> usize {
        size_of::<Prefix>() + self.names.as_bytes().len() + self.entries.len()
    }

    pub fn clear(&mut self) {
        self.names.clear();
        self.entries.clear();
    }

    pub fn part(&self) -> Vec<u8> {
        self.encode(PART, &[])
    }

    pub fn head(&self, span: Span, parts: &[Listing], settings: &str) -> Vec<u8> {
        let span =
            Span { parts: parts.len() as u16, settings_bytes: settings.len() as u32, ..span };
        self.encode(HEAD, &[span.as_bytes(), parts.as_bytes(), settings.as_bytes()].concat())
    }

    fn encode(&self, magic: [u8; 4], middle: &[u8]) -> Vec<u8> {
        let mut prefix =
            Prefix { magic, format: FORMAT, checksum: 0, names: self.names.len() as u32 };
        let mut message =
            [prefix.as_bytes(), middle, self.names.as_bytes(), &self.entries].concat();
        prefix.checksum = crc32fast::hash(&message[CHECKED_FROM..]);
        message[..size_of::<Prefix>()].copy_from_slice(prefix.as_bytes());
        message
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("it is in format {0}, and this program reads format {FORMAT}")]
    Format(u32),
    #[error("{0}")]
    Other(&'static str),
}

fn require<T>(value: Option<T>, problem: &'static str) -> Result<T, Malformed> {
    value.ok_or(Malformed::Other(problem))
}

const CUT_SHORT: &str = "it is cut short";

/// The number of names, and what follows the prefix.
fn open(message: &[u8], magic: [u8; 4]) -> Result<(usize, &[u8]), Malformed> {
    let ours = Prefix::read_from_prefix(message).ok().filter(|(prefix, _)| prefix.magic == magic);
    let (prefix, rest) = require(ours, "it is not a bridge's")?;
    if prefix.format != FORMAT {
        return Err(Malformed::Format(prefix.format));
    }
    let is_whole = prefix.checksum == crc32fast::hash(&message[CHECKED_FROM..]);
    require(is_whole.then_some((prefix.names as usize, rest)), "its checksum is wrong")
}

/// A message's names and entries, not yet checked.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a> {
    names: usize,
    bytes: &'a [u8],
}

impl<'a> Body<'a> {
    pub fn of_part(message: &'a [u8]) -> Result<Self, Malformed> {
        open(message, PART).map(|(names, bytes)| Self { names, bytes })
    }
}

pub(crate) struct Head<'a> {
    pub span: Span,
    pub date: Date,
    pub parts: Vec<Listing>,
    pub settings: &'a str,
    pub body: Body<'a>,
}

impl<'a> Head<'a> {
    pub fn decode(message: &'a [u8]) -> Result<Self, Malformed> {
        let (names, rest) = open(message, HEAD)?;
        let (span, mut rest) = require(Span::read_from_prefix(rest).ok(), CUT_SHORT)?;
        let mut parts = Vec::new();
        for _ in 0..span.parts {
            let listing;
            (listing, rest) = require(Listing::read_from_prefix(rest).ok(), CUT_SHORT)?;
            parts.push(listing);
        }
        let (settings, bytes) =
            require(rest.split_at_checked(span.settings_bytes as usize), CUT_SHORT)?;
        let settings = require(str::from_utf8(settings).ok(), "its settings are not text")?;
        let count = span.to.inputs.checked_sub(span.from.inputs);
        let is_possible = count.is_some_and(|count| (1..=MAX_INPUTS).contains(&count))
            && (1..=i64::MAX as u64).contains(&span.stamp.day.edition)
            && span.stamp.previous.edition < span.stamp.day.edition
            && span.ends_day <= 1;
        let date = span.stamp.day.date().filter(|_| is_possible);
        let date = require(date, "its day or its inputs are impossible")?;
        Ok(Self { span, date, parts, settings, body: Body { names, bytes } })
    }
}

/// An input of the origin's. Its symbols are those of its batch.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Tick {
        tick: Tick,
        sequencing: Sequencing,
        sorted: bool,
    },
    /// Only the pipeline knows the table, so the row's size and cells are unchecked.
    Row {
        table: TableId,
        /// In the batch's `rows`.
        bytes: Range<usize>,
    },
    Timer(Timestamp),
}

/// Puts messages' entries back in the journal's order.
pub(crate) struct Merged {
    pub names: Symbols,
    /// By place. Other channels' inputs, and the origin's new symbols, leave holes.
    pub places: Vec<Option<Input>>,
    pub rows: Vec<u8>,
}

impl Merged {
    pub fn new(head: &Head) -> Result<Self, Malformed> {
        let places = vec![None; (head.span.to.inputs - head.span.from.inputs) as usize];
        let mut merged = Self { names: Symbols::default(), places, rows: Vec::new() };
        merged.add(head.body, true).map(|()| merged)
    }

    pub fn add_part(&mut self, part: Body) -> Result<(), Malformed> {
        self.add(part, false)
    }

    fn add(&mut self, Body { names, mut bytes }: Body, is_head: bool) -> Result<(), Malformed> {
        let mut ids = vec![SymbolId::NULL];
        for _ in 0..names {
            let name;
            (name, bytes) = require(Name::read_from_prefix(bytes).ok(), CUT_SHORT)?;
            // The head's come first and once each, so its rows' symbols stand as they are.
            let id = self.names.intern(&name).ok().filter(|id| !is_head || id.index() == ids.len());
            ids.push(require(id, "a name is repeated, or is not text")?);
        }
        while !bytes.is_empty() {
            let (entry, rest) = require(Entry::read_from_prefix(bytes).ok(), CUT_SHORT)?;
            let body;
            (body, bytes) = require(rest.split_at_checked(entry.bytes.into()), CUT_SHORT)?;
            let input = match entry.kind {
                TICK => tick(entry.detail, body, &ids),
                ROW if is_head => {
                    let bytes = self.rows.len()..self.rows.len() + body.len();
                    self.rows.extend_from_slice(body);
                    Some(Input::Row { table: TableId(entry.table), bytes })
                }
                TIMER if is_head => Timestamp::read_from_bytes(body)
                    .ok()
                    .filter(|wall| (0..Tick::MAX_TIME.0).contains(&wall.0))
                    .map(Input::Timer),
                _ => None,
            };
            let free = self.places.get_mut(usize::from(entry.place)).filter(|held| held.is_none());
            *require(free, "an entry is out of place")? =
                Some(require(input, "an entry is malformed")?);
        }
        Ok(())
    }
}

#[inline]
fn tick(detail: u8, body: &[u8], ids: &[SymbolId]) -> Option<Input> {
    let mut tick = Tick::read_from_bytes(body).ok()?;
    tick.sym = *ids.get(tick.sym.index())?;
    let sequencing = Sequencing::from_code(detail & !SORTED)?;
    Some(Input::Tick { tick, sequencing, sorted: detail & SORTED != 0 })
}

#[cfg(test)]
mod tests;
