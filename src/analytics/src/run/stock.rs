//! The market as one stock's orders see it.

use super::series::{Measure, Operand, Series, Source};
use crate::calendar::Calendar;
use crate::error::Result;
use crate::input::Fills;
use crate::market::{Feed, Store, Ticks, Word, float, word};
use crate::plan::Formula;
use std::ops::{Range, RangeInclusive};
use tickweir_schema::{Column, ColumnType, Symbols};

pub(crate) struct TickTable {
    /// If so, its columns start with `time`, `price` and `qty`.
    is_trade: bool,
    eligible: Option<Formula>,
    /// For the table of fills, where each column comes from. It has one more: the fill's order.
    pub fill_sources: Option<Vec<FillSource>>,
    feed: Feed,
}

pub(crate) enum FillSource {
    File(Column),
    Quote {
        view: usize,
        column: usize,
    },
    /// There is no file, and so no fill.
    Nowhere,
}

impl TickTable {
    pub fn new(is_trade: bool, eligible: Option<Formula>) -> Self {
        Self { is_trade, eligible, fill_sources: None, feed: Feed::default() }
    }
}

/// The ticks of a table that pass a filter, and the series over them that analytics share.
pub(crate) struct View {
    pub table: usize,
    filter: Option<Formula>,
    filtered: Ticks,
    series: Vec<Series>,
    is_stale: bool,
}

impl View {
    pub fn new(table: usize, filter: Option<Formula>) -> Self {
        Self { table, filter, filtered: Ticks::default(), series: Vec::new(), is_stale: true }
    }

    pub fn series(&mut self, measure: Measure, inputs: Vec<Formula>) -> usize {
        self.share(Series::new(measure, inputs.into_iter().map(Operand::from).collect()))
    }

    pub fn column_series(&mut self, measure: Measure, column: usize) -> usize {
        self.share(Series::new(measure, vec![Operand::Column(column)]))
    }

    fn share(&mut self, new: Series) -> usize {
        let is_same = |known: &Series| {
            let mut pairs = known.operands.iter().zip(&new.operands);
            (known.measure, known.operands.len()) == (new.measure, new.operands.len())
                && pairs
                    .all(|pair| matches!(pair, (Operand::Column(a), Operand::Column(b)) if a == b))
        };
        self.series.iter().position(is_same).unwrap_or_else(|| {
            self.series.push(new);
            self.series.len() - 1
        })
    }
}

/// A view, ready to be read.
pub(crate) struct Seen<'a> {
    pub source: Source<'a>,
    pub series: &'a mut [Series],
    pub calendar: &'a mut Calendar,
    feed: &'a Feed,
    /// For fills, the order of each.
    owners: Option<&'a [Word]>,
}

impl Seen<'_> {
    /// The ticks that one of the stock's orders may see.
    #[inline]
    pub fn range_of(&self, order: usize) -> Range<usize> {
        let Some(owners) = self.owners else { return 0..self.source.ticks.len() };
        let start_of = |order: usize| owners.partition_point(|&owner| owner < order as Word);
        start_of(order)..start_of(order + 1)
    }

    /// The order's last tick at or before `time`, on that day or so many days before.
    #[inline]
    pub fn as_of(&mut self, order: usize, time: i64, lookback_days: u16) -> Option<usize> {
        let own = self.range_of(order);
        let times = &self.source.ticks.times()[own.clone()];
        let tick = times.partition_point(|&tick| tick <= time).checked_sub(1)?;
        (times[tick] >= self.calendar.days_before(time, lookback_days)).then_some(own.start + tick)
    }

    /// Whether the table's ticks, in any stock, stop before `time` on its day.
    #[inline]
    pub fn is_past_the_data(&mut self, time: i64) -> bool {
        let end = self.feed.end_of_day(self.calendar.day(time).start);
        self.owners.is_none() && end.is_none_or(|end| end < time)
    }
}

/// One thread's state, which it uses for one stock after another.
pub(super) struct Stock<'a> {
    pub store: &'a Store<'a>,
    pub tables: Vec<TickTable>,
    pub views: Vec<View>,
    pub symbols: Symbols,
    pub calendar: Calendar,
    /// A row for formulas that name no order.
    pub scratch: Vec<u8>,
}

impl Stock<'_> {
    pub fn start(&mut self, stock: u32, orders: &[usize], fills: Option<&Fills>) -> Result<()> {
        self.views.iter_mut().for_each(|view| view.is_stale = true);
        for (number, table) in self.tables.iter_mut().enumerate() {
            let width = self.store.width(number) + usize::from(table.fill_sources.is_some());
            table.feed.start(stock, width);
        }
        let table = self.tables.iter().position(|table| table.fill_sources.is_some());
        table.zip(fills).map_or(Ok(()), |(table, fills)| self.load_fills(table, orders, fills))
    }

    pub fn has_ticks(&self) -> bool {
        self.tables.iter().any(|table| table.feed.has_ticks)
    }

    fn load_fills(&mut self, table: usize, orders: &[usize], fills: &Fills) -> Result<()> {
        let mut ticks = std::mem::take(&mut self.tables[table].feed.ticks);
        let sources = self.tables[table].fill_sources.take().unwrap_or_default();
        let of_order = |(owner, &order): (Word, &usize)| {
            fills.by_order[order].iter().map(move |&fill| (owner, fill))
        };
        let (owners, rows): (Vec<_>, Vec<_>) = (0..).zip(orders).flat_map(of_order).unzip();
        for (number, source) in sources.iter().enumerate() {
            ticks.columns[number] = match source {
                FillSource::Nowhere => Vec::new(),
                FillSource::File(cell) => {
                    rows.iter().map(|&fill| word_in(fills.table.row(fill as usize), cell)).collect()
                }
                &FillSource::Quote { view, column } => {
                    self.cover(view, ticks.times().iter().map(|&time| time..=time), 0)?;
                    let mut quotes = self.view(view);
                    let values = &quotes.source.ticks.columns[column];
                    let in_force = |&time| {
                        quotes.as_of(0, time, 0).map_or(word(f64::NAN), |quote| values[quote])
                    };
                    ticks.times().iter().map(in_force).collect()
                }
            };
        }
        ticks.columns[sources.len()] = owners;
        self.tables[table].feed.ticks = ticks;
        self.tables[table].fill_sources = Some(sources);
        Ok(())
    }

    /// Loads the days of these spans, and earlier ones if a span starts with no tick in force.
    pub fn cover(
        &mut self,
        view: usize,
        spans: impl Iterator<Item = RangeInclusive<i64>> + Clone,
        lookback_days: u16,
    ) -> Result<()> {
        let starts = spans.clone().map(|span| *span.start());
        let Some((from, to)) = starts.clone().min().zip(spans.map(|span| *span.end()).max()) else {
            return Ok(());
        };
        self.load(self.views[view].table, from..=to)?;
        if lookback_days > 0 {
            let mut seen = self.view(view);
            if let Some(unmatched) = starts.filter(|&start| seen.as_of(0, start, 0).is_none()).min()
            {
                let from = self.calendar.days_before(unmatched, lookback_days);
                self.load(self.views[view].table, from..=to)?;
            }
        }
        Ok(())
    }

    fn load(&mut self, number: usize, times: RangeInclusive<i64>) -> Result<()> {
        let Self { store, tables, views, symbols, scratch, .. } = self;
        let TickTable { is_trade, eligible, feed, .. } = &mut tables[number];
        let tidy = |lot: &mut Ticks| {
            store.update(symbols);
            if *is_trade {
                drop_non_trades(lot);
            }
            if let Some(eligible) = eligible {
                lot.keep(&passing(eligible, lot, scratch, symbols));
            }
        };
        if feed.cover(store, number, times, tidy)? {
            views.iter_mut().for_each(|view| view.is_stale |= view.table == number);
        }
        Ok(())
    }

    pub fn view(&mut self, view: usize) -> Seen<'_> {
        let Self { tables, views, symbols, calendar, scratch, .. } = self;
        let View { table, filter, filtered, series, is_stale } = &mut views[view];
        let TickTable { feed, fill_sources, .. } = &tables[*table];
        if std::mem::take(is_stale) {
            series.iter_mut().for_each(Series::reset);
            if let Some(filter) = filter {
                filtered.gather(&feed.ticks, &passing(filter, &feed.ticks, scratch, symbols));
            }
        }
        let ticks = if filter.is_some() { filtered } else { &feed.ticks };
        let owners = fill_sources.as_ref().map(|sources| &ticks.columns[sources.len()][..]);
        Seen { source: Source { ticks, symbols, scratch }, series, calendar, feed, owners }
    }
}

fn word_in(row: &[u8], cell: &Column) -> Word {
    let mut bytes = [0; size_of::<Word>()];
    bytes[..cell.kind.size()].copy_from_slice(&row[cell.range()]);
    let raw = Word::from_le_bytes(bytes);
    if cell.kind == ColumnType::F64 { word(float(raw)) } else { raw }
}

fn passing(
    filter: &mut Formula,
    ticks: &Ticks,
    scratch: &mut [u8],
    symbols: &Symbols,
) -> Vec<usize> {
    (0..ticks.len())
        .filter(|&tick| filter.load(ticks, Some(tick), scratch).holds(scratch, symbols))
        .collect()
}

/// Drops rows with no price or no quantity, which is how Shenzhen's trade files show cancels.
fn drop_non_trades(trades: &mut Ticks) {
    let pairs = trades.columns[1].iter().zip(&trades.columns[2]);
    let are_trades = pairs.map(|(&price, &qty)| (float(price) > 0.0) & (float(qty) > 0.0));
    if !are_trades.clone().fold(true, |all, is_trade| all & is_trade) {
        let kept: Vec<_> =
            are_trades.enumerate().filter(|&(_, is_trade)| is_trade).map(|(row, _)| row).collect();
        trades.keep(&kept);
    }
}
