//! Sorting rows by symbol, then arrival.

use std::fs::File;
use std::io::{self, Write};
use tickweir_client::today::{RunHeader, Span};
use tickweir_schema::{Schema, SymbolId, Symbols};
use zerocopy::{FromBytes, IntoBytes};

/// Sorted rows. One value serves for sort after sort, so that its memory stays mapped.
#[derive(Default)]
pub(crate) struct Run {
    /// In order of name, which lets sealing read every run from front to back.
    pub spans: Vec<Span>,
    places: Vec<u32>,
    pub rows: Vec<u8>,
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

        let spans = (0..).zip(&next).map(|(id, &rows)| Span { symbol: SymbolId(id), rows });
        self.spans = spans.filter(|span| span.rows > 0).collect();
        self.spans.sort_unstable_by_key(|span| symbols.name(span.symbol));
        let mut start = 0;
        for span in &self.spans {
            next[span.symbol.index()] = start;
            start += span.rows;
        }

        self.rows.resize(rows.len(), 0);
        for (row, place) in rows.chunks_exact(size).zip(&mut self.places) {
            let next = &mut next[*place as usize];
            *place = *next;
            *next += 1;
            self.rows[*place as usize * size..][..size].copy_from_slice(row);
        }
    }

    pub fn append_to(&self, mut file: &File) -> io::Result<()> {
        let header = RunHeader { rows: self.places.len() as u32, spans: self.spans.len() as u32 };
        [header.as_bytes(), self.spans.as_bytes(), self.places.as_bytes(), &self.rows]
            .into_iter()
            .try_for_each(|bytes| file.write_all(bytes))
    }
}
