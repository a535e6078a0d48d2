//! The dashboard's ranking, charts and books. Amounts are in yuan.

use crate::charts::{Charts, Series};
use jiff::civil::Time;
use serde::{Deserialize, Serialize};
use std::array::from_fn;
use std::cmp::Reverse;
use tickweir_client::Market;
use tickweir_schema::{Book, BookHead, Flow, Money, Quote, Row, Value, Zone};
use zerocopy::FromBytes;

const MAX_PAGE: usize = 200;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[default]
    Inflow,
    Outflow,
    Turnover,
}

#[derive(Deserialize)]
pub(super) struct Page {
    #[serde(default)]
    order: Order,
    /// Part of a symbol.
    #[serde(default)]
    find: String,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct Ranking {
    /// The stocks that match, on all pages.
    count: usize,
    offset: usize,
    rows: Vec<Ranked>,
}

#[derive(Serialize)]
struct Ranked {
    /// Among all stocks, from 1.
    rank: usize,
    sym: String,
    net_inflow: f64,
    turnover: f64,
    incomplete: bool,
}

pub(super) fn ranking(charts: &Charts, page: &Page) -> Ranking {
    let key = |flow: &Flow| match page.order {
        Order::Inflow => flow.net_inflow().0,
        Order::Outflow => -flow.net_inflow().0,
        Order::Turnover => flow.total_amount.0,
    };
    let mut stocks = Vec::from_iter(charts.stocks());
    stocks.sort_by_cached_key(|stock| Reverse(key(&stock.latest)));
    let find = page.find.trim().as_bytes();
    let matches = |(_, stock): &(usize, &Series)| {
        find.is_empty()
            || stock.name.bytes().windows(find.len()).any(|it| it.eq_ignore_ascii_case(find))
    };
    let found = Vec::from_iter((1..).zip(stocks).filter(matches));
    let shown = found.iter().skip(page.offset).take(page.limit.unwrap_or(MAX_PAGE).min(MAX_PAGE));
    let row = |&(rank, Series { name, latest, .. }): &(usize, &Series)| Ranked {
        rank,
        sym: name.to_string(),
        net_inflow: latest.net_inflow().to_f64(),
        turnover: latest.total_amount.to_f64(),
        incomplete: latest.incomplete.is_true(),
    };
    Ranking { count: found.len(), offset: page.offset, rows: shown.map(row).collect() }
}

#[derive(Serialize)]
pub(super) struct Stock {
    pub sym: String,
    pub flow: Option<Chart>,
    pub book: Option<Depth>,
}

/// Running totals, by column. Sizes run small, medium, big, huge.
#[derive(Serialize)]
pub(super) struct Chart {
    /// Seconds from local midnight.
    time: Vec<f64>,
    turnover: Vec<f64>,
    net_inflow: Vec<f64>,
    buy_amount: [Vec<f64>; 4],
    sell_amount: [Vec<f64>; 4],
    buy_count: [Vec<f64>; 4],
    sell_count: [Vec<f64>; 4],
    incomplete: bool,
}

pub(super) fn chart(charts: &Charts, sym: &str, zone: &Zone) -> Option<Chart> {
    let series = charts.stocks().find(|stock| stock.name.bytes() == sym.as_bytes())?;
    let mut points = Vec::from_iter(series.points());
    // A stamp from another date would squeeze the day into a corner.
    let date = zone.local(points[points.len() / 2].time).date();
    points.retain(|point| zone.local(point.time).date() == date);
    let column = |cell: &dyn Fn(&Flow) -> f64| points.iter().copied().map(cell).collect();
    Some(Chart {
        time: column(&|it| {
            zone.local(it.time).time().duration_since(Time::midnight()).as_secs_f64()
        }),
        turnover: column(&|it| it.total_amount.to_f64()),
        net_inflow: column(&|it| it.net_inflow().to_f64()),
        buy_amount: from_fn(|size| column(&|it| it.buy_amount[size].to_f64())),
        sell_amount: from_fn(|size| column(&|it| it.sell_amount[size].to_f64())),
        buy_count: from_fn(|size| column(&|it| it.buy_count[size].into())),
        sell_count: from_fn(|size| column(&|it| it.sell_count[size].into())),
        incomplete: series.latest.incomplete.is_true(),
    })
}

#[derive(Serialize)]
pub(super) struct Depth {
    phase: &'static str,
    incomplete: bool,
    /// Null until there is a trade, and if only `quote` is published.
    last: f64,
    open: f64,
    /// Best first.
    bids: Vec<Level>,
    asks: Vec<Level>,
}

#[derive(Serialize)]
struct Level {
    price: f64,
    qty: i64,
    orders: Option<i64>,
}

/// From `book`, or else from `quote`.
pub(super) fn book(market: &mut Market, sym: &str) -> Option<Depth> {
    deep_book(market, sym).or_else(|| {
        let quote: Quote = market.latest(sym).ok()??;
        let side = |price: Money, qty| {
            Vec::from_iter((!price.is_null()).then(|| Level {
                price: price.to_f64(),
                qty,
                orders: None,
            }))
        };
        Some(Depth {
            phase: quote.phase.label(),
            incomplete: quote.incomplete.is_true(),
            last: f64::NAN,
            open: f64::NAN,
            bids: side(quote.bid_price, quote.bid_qty),
            asks: side(quote.ask_price, quote.ask_qty),
        })
    })
}

fn deep_book(market: &mut Market, sym: &str) -> Option<Depth> {
    let mut row = vec![0; market.schema(Book::TABLE).ok()?.row_size];
    market.latest_into(Book::TABLE, sym, &mut row).ok().filter(|&found| found)?;
    // A table of the user's may have taken the name.
    let schema = market.schema(Book::TABLE).ok()?;
    let depth = (1..=Book::MAX_DEPTH).find(|&depth| Book::size_at(depth) == row.len())?;
    if *schema != Book::schema_at(depth) {
        return None;
    }
    let level = |side: &str, number: usize| {
        let cell = |what| Some(schema.column(&format!("{side}_{what}_{number}"))?.get(&row));
        match (cell("price")?, cell("qty")?, cell("orders")?) {
            (Value::Money(price), Value::Int(qty), Value::Int(orders)) => {
                Some(Level { price: price.to_f64(), qty, orders: Some(orders) })
            }
            _ => None,
        }
    };
    let side = |side| (1..=Book::DEPTH).map_while(|number| level(side, number)).collect();
    let (head, _) = BookHead::read_from_prefix(&row).ok()?;
    Some(Depth {
        phase: head.phase.label(),
        incomplete: head.incomplete.is_true(),
        last: head.last.to_f64(),
        open: head.open.to_f64(),
        bids: side("bid"),
        asks: side("ask"),
    })
}
