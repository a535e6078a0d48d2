//! Sorting rows by symbol, then arrival.

use std::fs::File;
use std::io::{self, Write};
use tickweir_client::today::{RunHeader, Span, pack_span};
use tickweir_schema::cpu::prefetch;
use tickweir_schema::{Schema, SymbolId, Symbols};
use zerocopy::{FromBytes, IntoBytes};

/// A span is unpacked whole, and should then fit a core's cache.
const SPAN_BYTES: usize = 128 << 10;
const PREFETCH_ROWS: usize = 12;

/// Sorted and packed rows. One value serves for sort after sort, so that its memory stays mapped.
#[derive(Default)]
pub(crate) struct Run {
    /// In order of name, which lets sealing read every run from front to back.
    pub spans: Vec<Span>,
    places: Vec<u32>,
    /// The arrival that went to each place.
    order: Vec<u32>,
    pub packed: Vec<u8>,
}

impl Run {
    /// A counting sort. Rows with no symbol come first.
    pub fn sort(&mut self, rows: &[u8], schema: &Schema, symbols: &Symbols) {
        let (size, key) = (schema.row_size, schema.key().map(|key| key.offset));
        let id = |row: &[u8]| {
            let id = key.and_then(|key| u32::read_from_prefix(&row[key..]).ok());
            id.map(|(id, _)| id).filter(|&id| id as usize <= symbols.len()).unwrap_or(0)
        };
        self.places.clear();
        self.places.extend(rows.chunks_exact(size).map(id));
        let mut next = vec![0; symbols.len() + 1];
        self.places.iter().for_each(|&id| next[id as usize] += 1);

        let counts = (0..).map(SymbolId).zip(next.iter().copied());
        let mut counts: Vec<_> = counts.filter(|&(_, rows)| rows > 0).collect();
        counts.sort_unstable_by_key(|&(symbol, _)| symbols.name(symbol));
        let mut start = 0;
        for &(symbol, rows) in &counts {
            next[symbol.index()] = start;
            start += rows;
        }

        self.order.resize(self.places.len(), 0);
        for (arrival, place) in (0..).zip(&mut self.places) {
            let next = &mut next[*place as usize];
            (*place, self.order[*next as usize]) = (*next, arrival);
            *next += 1;
        }
        self.pack(rows, size, &counts);
    }

    fn pack(&mut self, rows: &[u8], size: usize, counts: &[(SymbolId, u32)]) {
        let Self { spans, order, packed, .. } = self;
        spans.clear();
        packed.clear();
        let row_at = |place: usize| {
            if let Some(&later) = order.get(place + PREFETCH_ROWS) {
                let later = &rows[later as usize * size..][..size];
                later.iter().step_by(64).chain(later.last()).for_each(|byte| prefetch(byte));
            }
            &rows[order[place] as usize * size..][..size]
        };
        let mut place = 0;
        for &(symbol, count) in counts {
            let end = place + count as usize;
            while place < end {
                let (rows, start) = ((end - place).min(SPAN_BYTES / size), packed.len());
                pack_span((place..place + rows).map(row_at), size, packed);
                spans.push(Span {
                    symbol,
                    rows: rows as u32,
                    bytes: (packed.len() - start) as u32,
                });
                place += rows;
            }
        }
    }

    pub fn rows(&self) -> usize {
        self.places.len()
    }

    pub fn append_to(&self, mut file: &File) -> io::Result<()> {
        let (spans, bytes) = (self.spans.len() as u32, self.packed.len() as u64);
        let header = RunHeader { rows: self.rows() as u32, spans, bytes };
        [header.as_bytes(), self.spans.as_bytes(), self.places.as_bytes(), &self.packed]
            .into_iter()
            .try_for_each(|bytes| file.write_all(bytes))
    }
}
