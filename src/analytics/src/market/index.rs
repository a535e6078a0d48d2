//! Where each stock's rows are within one part of a table.

use super::parquet::RowGroup;
use super::shelf::{Shelf, Shelved};
use super::{Request, Ticks};
use crate::calendar::Calendar;
use crate::error::Result;
use crate::input::stock_key;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::sync::Mutex;
use tickweir_files::Options;
use tickweir_schema::Symbols;

/// Rows that are grouped by stock at one go.
const LOT_ROWS: usize = 1 << 19;

/// What all the readers of one run share.
pub(crate) struct Context<'a> {
    /// The stocks that have orders, in order.
    pub stocks: &'a [String],
    pub options: &'a Options,
    pub symbols: Mutex<Symbols>,
    pub(super) shelf: Shelf,
}

/// One stock's rows within a segment.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub stock: u32,
    pub len: u32,
    /// Counting only the rows of stocks that have orders.
    pub start: u32,
}

pub(super) struct Segment {
    pub rows: Rows,
    /// In order of stock.
    pub runs: Vec<Run>,
}

pub(super) enum Rows {
    InFile(RowGroup),
    Shelved(Shelved),
}

#[derive(Default)]
pub(super) struct Index {
    /// In order of arrival.
    pub segments: Vec<Segment>,
    /// By its midnight, the time of each day's last tick in any stock.
    pub ends: BTreeMap<i64, i64>,
}

impl Index {
    pub fn append(&mut self, later: Self) {
        self.segments.extend(later.segments);
        merge_ends(&mut self.ends, &later.ends);
    }
}

pub(super) fn merge_ends(ends: &mut BTreeMap<i64, i64>, more: &BTreeMap<i64, i64>) {
    for (&day, &end) in more {
        ends.entry(day).and_modify(|known| *known = end.max(*known)).or_insert(end);
    }
}

/// Finds the stock that a file's name for it means.
pub(super) struct Stocks<'a> {
    wanted: &'a [String],
    known: HashMap<Box<str>, Option<u32>>,
}

impl<'a> Stocks<'a> {
    pub fn new(context: &Context<'a>) -> Self {
        Self { wanted: context.stocks, known: HashMap::default() }
    }

    #[inline]
    pub fn find(&mut self, name: &str) -> Option<u32> {
        self.known.get(name).copied().unwrap_or_else(|| {
            let place = self.wanted.binary_search(&stock_key(name)).ok();
            let stock = place.filter(|_| !name.is_empty()).map(|place| place as u32);
            self.known.insert(name.into(), stock);
            stock
        })
    }
}

/// Takes rows in any order, and shelves those of the stocks that have orders.
pub(super) struct Sorter<'a> {
    context: &'a Context<'a>,
    calendar: Calendar,
    /// A midnight, and the latest time since.
    latest: (i64, i64),
    pub pending: Ticks,
    /// For each pending row.
    pub owners: Vec<u32>,
    index: Index,
}

impl<'a> Sorter<'a> {
    pub fn new(request: &Request, context: &'a Context<'a>) -> Self {
        let mut pending = Ticks::default();
        pending.reset(request.columns.len());
        let (calendar, latest) = (Calendar::new(&context.options.zone), (i64::MIN, i64::MIN));
        Self { context, calendar, latest, pending, owners: Vec::new(), index: Index::default() }
    }

    /// Notes the time of a row, wanted or not.
    #[inline]
    pub fn saw(&mut self, time: i64) {
        let day = self.calendar.day(time).start;
        if day != self.latest.0 {
            self.record_latest();
            self.latest = (day, time);
        }
        self.latest.1 = self.latest.1.max(time);
    }

    fn record_latest(&mut self) {
        let end = self.index.ends.entry(self.latest.0).or_insert(i64::MIN);
        *end = self.latest.1.max(*end);
    }

    #[inline]
    pub fn shelve_if_full(&mut self) -> Result<()> {
        if self.owners.len() < LOT_ROWS { Ok(()) } else { self.shelve() }
    }

    /// A counting sort, which leaves each stock's columns side by side.
    fn shelve(&mut self) -> Result<()> {
        let mut lens = vec![0_u32; self.context.stocks.len()];
        self.owners.iter().for_each(|&stock| lens[stock as usize] += 1);
        let (mut runs, mut next, mut start) = (Vec::new(), Vec::new(), 0);
        let width = self.pending.columns.len();
        for (stock, &len) in (0..).zip(&lens) {
            runs.extend((len > 0).then_some(Run { stock, len, start }));
            next.push(start as usize * width);
            start += len;
        }
        let mut words = vec![0; self.owners.len() * width];
        for column in &self.pending.columns {
            for (&stock, &word) in self.owners.iter().zip(column) {
                words[next[stock as usize]] = word;
                next[stock as usize] += 1;
            }
        }
        let rows = Rows::Shelved(self.context.shelf.put(words)?);
        self.index.segments.push(Segment { rows, runs });
        self.pending.reset(width);
        self.owners.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Index> {
        self.record_latest();
        self.shelve().map(|()| self.index)
    }
}
