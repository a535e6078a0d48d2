//! The inputs, as they lie in the ring and in the file: an 8-byte header, then whole words.

use tickweir_client::Sequencing;
use tickweir_schema::{Name, SymbolId, TableId, Tick, Timestamp};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// What holds for a whole day. It is every journal's first record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DayStart {
    pub shards: u32,
    /// Zero for a live day. For a day read from files, a digest of its first row.
    pub files: u32,
    /// The settings that affect results, as TOML.
    pub recipe: String,
}

impl DayStart {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut body = [[self.shards, self.files].as_bytes(), self.recipe.as_bytes()].concat();
        body.resize(body.len().next_multiple_of(8), 0);
        let header = Header { bytes: body.len() as u32, kind: DAY, detail: 0, table: 0 };
        [header.as_bytes(), &body].concat()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let (header, body) = Header::read_from_prefix(bytes).ok()?;
        let ([shards, files], recipe) = <[u32; 2]>::read_from_prefix(body).ok()?;
        let recipe = str::from_utf8(recipe).ok()?.trim_end_matches('\0').to_owned();
        (header.kind == DAY && header.bytes as usize == body.len()).then_some(Self {
            shards,
            files,
            recipe,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// The dictionary's next name.
    Symbol(Name),
    /// As it arrived: not yet checked, ordered or told from a duplicate.
    Tick {
        tick: Tick,
        sequencing: Sequencing,
        /// The source is sorted, so a missing tick is not worth waiting for.
        sorted: bool,
    },
    /// Of a user's table, or of `rejected` for input that could not be made into a record.
    Row {
        table: TableId,
        row: &'a [u8],
    },
    /// The wall clock.
    Timer(Timestamp),
    EndOfDay,
    /// How far an outside feed has got, in its own terms. It affects no row.
    Bookmark(&'a [u8]),
}

const DAY: u8 = 1;
const SYMBOL: u8 = 2;
const TICK: u8 = 3;
const ROW: u8 = 4;
const TIMER: u8 = 5;
const END_OF_DAY: u8 = 6;
const BOOKMARK: u8 = 7;
/// In a tick's `detail`, above its sequencing.
const SORTED: u8 = 0x80;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Header {
    /// Of the body.
    pub bytes: u32,
    kind: u8,
    detail: u8,
    table: u16,
}

impl Header {
    #[inline(always)]
    pub fn of_tick(sequencing: Sequencing, sorted: bool) -> Self {
        let detail = sequencing as u8 | (SORTED * u8::from(sorted));
        Self { bytes: size_of::<Tick>() as u32, kind: TICK, detail, table: 0 }
    }
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub(crate) fn encode(&self) -> (Header, &[u8]) {
        let (kind, detail, table, body) = match self {
            Self::Symbol(name) => (SYMBOL, 0, 0, name.as_bytes()),
            Self::Tick { tick, sequencing, sorted } => {
                return (Header::of_tick(*sequencing, *sorted), tick.as_bytes());
            }
            Self::Row { table, row } => (ROW, 0, table.0, *row),
            Self::Timer(wall) => (TIMER, 0, 0, wall.as_bytes()),
            Self::EndOfDay => (END_OF_DAY, 0, 0, &[][..]),
            Self::Bookmark(place) => (BOOKMARK, 0, 0, *place),
        };
        (Header { bytes: body.len() as u32, kind, detail, table }, body)
    }

    /// The first record of `bytes` and the bytes after it, unless it is malformed.
    #[inline(always)]
    pub(crate) fn decode(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (header, rest) = Header::read_from_prefix(bytes).ok()?;
        let (body, rest) = rest.split_at_checked(header.bytes as usize)?;
        let record = match header.kind {
            TICK => Self::Tick {
                tick: Tick::read_from_bytes(body).ok()?,
                sequencing: Sequencing::from_code(header.detail & !SORTED)?,
                sorted: header.detail & SORTED != 0,
            },
            SYMBOL => Self::Symbol(Name::read_from_bytes(body).ok()?),
            ROW if body.len() % 8 == 0 => Self::Row { table: TableId(header.table), row: body },
            TIMER => Self::Timer(Timestamp::read_from_bytes(body).ok()?),
            END_OF_DAY if body.is_empty() => Self::EndOfDay,
            BOOKMARK if body.len() % 8 == 0 => Self::Bookmark(body),
            _ => return None,
        };
        Some((record, rest))
    }
}

/// The records of a batch that has been checked.
#[derive(Clone, Debug)]
pub struct Records<'a>(pub(crate) &'a [u8]);

impl<'a> Records<'a> {
    /// Takes the next record if it is a tick, without copying it. Nearly all are.
    #[inline(always)]
    pub fn next_tick(&mut self) -> Option<(&'a Tick, Sequencing, bool)> {
        let (header, rest) =
            Header::read_from_prefix(self.0).ok().filter(|(header, _)| header.kind == TICK)?;
        let (tick, rest) = Tick::ref_from_prefix(rest).ok()?;
        let sequencing = Sequencing::from_code(header.detail & !SORTED)?;
        self.0 = rest;
        Some((tick, sequencing, header.detail & SORTED != 0))
    }

    /// The symbol of the eighth record from here, if all up to it are ticks. Otherwise any id.
    #[inline(always)]
    pub fn guess_later_symbol(&self) -> SymbolId {
        const AT: usize = 8 * (size_of::<Header>() + size_of::<Tick>()) - size_of::<Tick>()
            + std::mem::offset_of!(Tick, sym);
        let later = self.0.get(AT..).and_then(|bytes| SymbolId::read_from_prefix(bytes).ok());
        later.map_or(SymbolId::NULL, |(sym, _)| sym)
    }

    /// How many records `bytes` holds, unless one is malformed.
    pub(crate) fn count_in(mut bytes: &[u8]) -> Option<u64> {
        let mut count = 0;
        while !bytes.is_empty() {
            bytes = Record::decode(bytes)?.1;
            count += 1;
        }
        Some(count)
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        let record;
        (record, self.0) = Record::decode(self.0)?;
        Some(record)
    }
}
