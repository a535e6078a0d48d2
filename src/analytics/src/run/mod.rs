//! Runs every analytic for one stock before going on to the next, so that the market data is
//! read once.

mod aggregate;
mod filter;
mod series;
mod stock;
mod window;

pub(crate) use aggregate::Aggregate;
pub(crate) use filter::{Band, Filter};
pub(crate) use series::Measure;
pub(crate) use stock::{FillSource, Seen, TickTable, View};
pub(crate) use window::{Grouping, Output, Window};

use crate::calendar::Calendar;
use crate::config::Config;
use crate::error::{Result, listed};
use crate::input::Orders;
use crate::market::{Market, Store};
use crate::parallel;
use crate::plan::{Catalogue, Formula, Plan, set};
use crate::table::Table;
use stock::Stock;
use tickweir_files::Options;
use tickweir_schema::{Column, Symbols, Value};

pub(crate) enum Step {
    Simple(Simple),
    Window(Box<Window>),
    AsOf(Box<AsOf>),
}

pub(crate) struct Simple {
    pub outputs: Vec<(Formula, Column)>,
}

impl Simple {
    fn run(&mut self, rows: &mut [&mut [u8]], symbols: &Symbols) {
        for row in rows {
            self.outputs.iter_mut().for_each(|(formula, cell)| formula.store(row, cell, symbols));
        }
    }
}

pub(crate) struct AsOf {
    pub view: usize,
    pub at: Formula,
    pub offset: Option<Formula>,
    pub lookback_days: u16,
    pub outputs: Vec<(Formula, Column)>,
}

impl AsOf {
    fn run(&mut self, rows: &mut [&mut [u8]], stock: &mut Stock) -> Result<()> {
        let target = |row: &&mut [u8]| {
            let offset = self
                .offset
                .as_mut()
                .map_or(Some(0), |offset| offset.nanoseconds(row, &stock.symbols))?;
            Some((self.at.nanoseconds(row, &stock.symbols)?.checked_add(offset)?, offset > 0))
        };
        let targets: Vec<_> = rows.iter().map(target).collect();
        stock.cover(
            self.view,
            targets.iter().flatten().map(|&(time, _)| time..=time),
            self.lookback_days,
        )?;
        let mut seen = stock.view(self.view);
        let (ticks, symbols) = (seen.source.ticks, seen.source.symbols);
        for (order, (row, target)) in rows.iter_mut().zip(targets).enumerate() {
            let known =
                target.filter(|&(time, is_horizon)| !is_horizon || !seen.is_past_the_data(time));
            let tick = known.and_then(|(time, _)| seen.as_of(order, time, self.lookback_days));
            for (formula, cell) in &mut self.outputs {
                formula.load(ticks, tick, row).store(row, cell, symbols);
            }
        }
        Ok(())
    }
}

/// The results of a run.
pub struct Analysis {
    /// One row for each order, in the order given.
    pub table: Table,
    /// What the user should know of orders and fills that met no data.
    pub notes: Vec<String>,
}

/// One stock's orders: their numbers, and their rows of the results.
#[derive(Default)]
struct Job<'a> {
    orders: Vec<usize>,
    rows: Vec<&'a mut [u8]>,
}

/// Measures each order against the market.
pub fn analyse(
    orders: &Orders,
    market: &Market,
    config: &Config,
    options: &Options,
) -> Result<Analysis> {
    let options = &Options { date: options.date.or(orders.date(&options.zone)), ..options.clone() };
    let config = config.in_full();
    let catalogue = Catalogue::new(&config, orders, market, options)?;
    let compile =
        |symbols: &mut Symbols| Plan::compile(&config, orders, &catalogue, &options.zone, symbols);
    let mut symbols = orders.table.symbols.clone();
    let Plan { requests, absent, schema, aliases, .. } = compile(&mut symbols)?;
    let store = Store::open(market, requests, &orders.stocks, symbols.clone(), options)?;

    let mut bytes = vec![0; orders.table.len() * schema.row_size];
    let mut jobs: Vec<_> =
        (0..).zip(&orders.stocks).map(|(stock, _)| (stock, Job::default())).collect();
    for (order, row) in bytes.chunks_exact_mut(schema.row_size).enumerate() {
        let (_, job) = &mut jobs[orders.stock_of[order] as usize];
        job.orders.push(order);
        job.rows.push(row);
    }
    let start = || {
        let mut symbols = symbols.clone();
        let Plan { steps, tables, views, .. } = compile(&mut symbols)?;
        let (calendar, scratch) = (Calendar::new(&options.zone), vec![0; schema.row_size]);
        Ok((steps, Stock { store: &store, tables, views, symbols, calendar, scratch }))
    };
    let work = |(steps, stock): &mut (Vec<Step>, Stock), jobs: &mut [(u32, Job)]| {
        let mut unseen = Vec::new();
        for (number, job) in jobs {
            for (row, &order) in job.rows.iter_mut().zip(&job.orders) {
                row[..orders.table.schema.row_size].copy_from_slice(orders.table.row(order));
                absent.iter().for_each(|cell| set(row, cell, Value::Null));
            }
            stock.start(*number, &job.orders, orders.fills.as_ref())?;
            for step in steps.iter_mut() {
                match step {
                    Step::Simple(simple) => simple.run(&mut job.rows, &stock.symbols),
                    Step::Window(window) => window.run(&mut job.rows, stock)?,
                    Step::AsOf(as_of) => as_of.run(&mut job.rows, stock)?,
                }
            }
            if !stock.has_ticks() && !stock.tables.is_empty() {
                unseen.extend(&job.orders);
            }
        }
        Ok(unseen)
    };
    let unseen: Vec<usize> = parallel::map(shares(&mut jobs), start, work)?.concat();

    store.update(&mut symbols);
    let notes = notes(orders, &unseen, &store, options);
    Ok(Analysis { table: Table { schema, symbols, bytes, aliases }, notes })
}

/// Neighbouring stocks share pages of a file, so a thread takes many at a time: fewer towards the
/// end, so that all finish together.
fn shares<T>(mut jobs: &mut [T]) -> Vec<&mut [T]> {
    let (threads, mut shares) = (parallel::threads(), Vec::new());
    let least = jobs.len().div_ceil(16 * threads);
    while !jobs.is_empty() {
        let len = (jobs.len() / (2 * threads)).max(least).min(jobs.len());
        shares.extend(jobs.split_off_mut(..len));
    }
    shares
}

fn notes(orders: &Orders, unseen: &[usize], store: &Store, options: &Options) -> Vec<String> {
    let mut notes = Vec::new();
    let of_orders = |count| format!("{count} of {} orders", orders.table.len());
    if !unseen.is_empty() {
        let instruments = orders.table.texts("instrument_id");
        let mut names: Vec<_> = unseen.iter().map(|&order| instruments[order]).collect();
        names.dedup();
        notes.push(format!(
            "no market data was found for {}: {}",
            of_orders(unseen.len()),
            listed(names, 5)
        ));
    }
    let (ends, mut calendar) = (store.ends(), Calendar::new(&options.zone));
    let times = orders.table.times("order_completed_time").into_iter().zip(&orders.starts);
    let times = times.map(|(end, &start)| end.max(start)).filter(|time| !time.is_null());
    let late = times
        .filter(|time| ends.get(&calendar.day(time.0).start).is_none_or(|&end| end < time.0))
        .count();
    if late > 0 && unseen.len() < orders.table.len() && !ends.is_empty() {
        notes.push(format!("the market data stops before the end of {}", of_orders(late)));
    }
    if let Some(fills) = orders.fills.as_ref().filter(|fills| !fills.strays.is_empty()) {
        let ids = fills.table.texts("order_id");
        let (count, ids) =
            (fills.strays.len(), listed(fills.strays.iter().map(|&fill| ids[fill]), 5));
        notes.push(format!(
            "{count} of {} fills have no order or no time, and were left out: {ids}",
            fills.table.len()
        ));
    }
    notes
}
