//! Fetching a stock's ticks for the days that its orders need.

use super::index::{Context, Index, Rows, merge_ends};
use super::parquet::{Cursor, ParquetFile};
use super::shelf::Shelf;
use super::{Market, Part, Request, Source, Ticks, Word, batches, cells};
use crate::error::Result;
use crate::parallel;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::{Mutex, MutexGuard, OnceLock};
use tickweir_files::Options;
use tickweir_schema::Symbols;

/// The requested tables, which all threads share.
pub(crate) struct Store<'a> {
    context: Context<'a>,
    tables: Vec<(Request, Vec<Indexed<'a>>)>,
}

struct Indexed<'a> {
    part: &'a Part,
    /// The times that it may hold.
    span: Range<i64>,
    index: OnceLock<Result<Index>>,
}

impl Context<'_> {
    pub fn symbols(&self) -> MutexGuard<'_, Symbols> {
        self.symbols.lock().expect("nothing panics under this lock")
    }
}

impl<'a> Store<'a> {
    /// Indexes at once the parts whose days are not known.
    pub fn open(
        market: &'a Market,
        requests: Vec<Request>,
        stocks: &'a [String],
        symbols: Symbols,
        options: &'a Options,
    ) -> Result<Self> {
        let midnight = |date: Option<_>| Some(options.zone.midnight(date?)?.0);
        let indexed = |part: &'a Part| {
            let end = midnight(part.date.and_then(|date| date.tomorrow().ok()));
            let span = midnight(part.date).unwrap_or(i64::MIN)..end.unwrap_or(i64::MAX);
            Indexed { part, span, index: OnceLock::new() }
        };
        let with_parts = |request: Request| {
            let parts = market.parts(&request.table).iter().map(indexed).collect();
            (request, parts)
        };
        let context =
            Context { stocks, options, symbols: Mutex::new(symbols), shelf: Shelf::new(options) };
        let store = Self { context, tables: requests.into_iter().map(with_parts).collect() };
        let undated = store.tables.iter().enumerate().flat_map(|(table, (_, parts))| {
            (0..parts.len())
                .filter(|&part| parts[part].part.date.is_none())
                .map(move |part| (table, part))
        });
        parallel::map(
            undated.collect(),
            || Ok(()),
            |(), (table, part)| store.index(table, part).map(drop),
        )?;
        Ok(store)
    }

    fn index(&self, table: usize, part: usize) -> Result<&Index> {
        let ((request, parts), context) = (&self.tables[table], &self.context);
        let build = || match &parts[part].part.source {
            Source::Batches(source) => batches::index(&**source, request, context),
            Source::File(path) => {
                let typed = ParquetFile::open(path)?.map(|file| file.index(request, context));
                typed
                    .transpose()?
                    .flatten()
                    .map_or_else(|| cells::index(path, request, context), Ok)
            }
        };
        parts[part].index.get_or_init(build).as_ref().map_err(Clone::clone)
    }

    pub fn width(&self, table: usize) -> usize {
        self.tables[table].0.columns.len()
    }

    /// Adds to a copy of the dictionary the names that have been read since it was made.
    pub fn update(&self, copy: &mut Symbols) {
        for name in &self.context.symbols().names()[copy.len()..] {
            copy.intern(name).expect("the original took it");
        }
    }

    /// The last tick of each day that was read, by its midnight.
    pub fn ends(&self) -> BTreeMap<i64, i64> {
        let mut ends = BTreeMap::new();
        let parts = self.tables.iter().flat_map(|(_, parts)| parts);
        parts
            .filter_map(|part| part.index.get()?.as_ref().ok())
            .for_each(|index| merge_ends(&mut ends, &index.ends));
        ends
    }
}

/// One thread's reader of one table.
#[derive(Default)]
pub(crate) struct Feed {
    /// In order of time.
    pub ticks: Ticks,
    /// Whether the stock has had any tick.
    pub has_ticks: bool,
    stock: u32,
    /// The parts that `ticks` came from.
    loaded: Range<usize>,
    ends: BTreeMap<i64, i64>,
    ends_from: HashSet<usize>,
    /// By part and segment, with the segment's last stock.
    cursors: HashMap<(usize, usize), (u32, Option<Cursor>)>,
    lot: Ticks,
    buffer: Vec<Word>,
}

impl Feed {
    pub fn start(&mut self, stock: u32, width: usize) {
        (self.stock, self.loaded, self.has_ticks) = (stock, 0..0, false);
        self.ticks.reset(width);
        self.cursors.retain(|_, (last, _)| *last >= stock);
    }

    /// The time of the last tick, in any stock, of a covered day.
    pub fn end_of_day(&self, midnight: i64) -> Option<i64> {
        self.ends.get(&midnight).copied()
    }

    /// Makes `ticks` hold all of `times`, and says whether that changed them. `tidy` sees each
    /// lot of new ticks first.
    pub fn cover(
        &mut self,
        store: &Store,
        table: usize,
        times: RangeInclusive<i64>,
        mut tidy: impl FnMut(&mut Ticks),
    ) -> Result<bool> {
        let parts = &store.tables[table].1;
        let is_needed =
            |part: &Indexed| part.span.start <= *times.end() && *times.start() < part.span.end;
        let (Some(first), Some(last)) =
            (parts.iter().position(is_needed), parts.iter().rposition(is_needed))
        else {
            return Ok(false);
        };
        let had = if self.loaded.is_empty() { last + 1..last + 1 } else { self.loaded.clone() };
        self.loaded = first.min(had.start)..had.end.max(last + 1);
        if self.loaded.start < had.start {
            self.fetch(store, table, self.loaded.start..had.start)?;
            tidy(&mut self.lot);
            self.lot.append(&self.ticks);
            std::mem::swap(&mut self.lot, &mut self.ticks);
        }
        if had.end < self.loaded.end {
            self.fetch(store, table, had.end..self.loaded.end)?;
            tidy(&mut self.lot);
            self.ticks.append(&self.lot);
        }
        if self.loaded != had {
            self.ticks.sort();
        }
        Ok(self.loaded != had)
    }

    fn fetch(&mut self, store: &Store, table: usize, parts: Range<usize>) -> Result<()> {
        self.lot.reset(self.ticks.columns.len());
        for part in parts {
            let index = store.index(table, part)?;
            if self.ends_from.insert(part) {
                merge_ends(&mut self.ends, &index.ends);
            }
            for (number, segment) in index.segments.iter().enumerate() {
                let Some(last) = segment.runs.last().filter(|last| last.stock >= self.stock) else {
                    continue;
                };
                let run = segment.runs[segment.runs.partition_point(|run| run.stock < self.stock)];
                match &segment.rows {
                    _ if run.stock != self.stock => {}
                    Rows::Shelved(rows) => {
                        store.context.shelf.take(rows, run, &mut self.buffer, &mut self.lot)?
                    }
                    Rows::InFile(group) => {
                        let (_, cursor) =
                            self.cursors.entry((part, number)).or_insert((last.stock, None));
                        group.take(run, cursor, &store.context, &mut self.lot)?;
                        if last.stock == self.stock {
                            self.cursors.remove(&(part, number));
                        }
                    }
                }
            }
        }
        self.has_ticks |= self.lot.len() > 0;
        Ok(())
    }
}
