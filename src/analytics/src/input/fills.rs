//! Which order each fill belongs to, where order ids may repeat.

use super::{Orders, stock_key};
use crate::table::Table;
use foldhash::HashMap;

pub(crate) struct Fills {
    pub table: Table,
    /// For each order, its rows of `table` in order of time.
    pub by_order: Vec<Vec<u32>>,
    /// Rows that belong to no order, or have no time.
    pub strays: Vec<usize>,
}

impl Fills {
    /// Among the orders of its id, and its instrument if it names one, a fill goes to the latest
    /// that was working at the time, or else the latest that had started, or else the earliest.
    pub(super) fn assign(table: Table, orders: &Orders) -> Self {
        let (starts, ends) = (&orders.starts, orders.table.times("order_completed_time"));
        let mut sorted: Vec<_> = (0..starts.len()).rev().collect();
        sorted.sort_by_key(|&order| starts[order]);
        let (ids, instruments) =
            (orders.table.texts("order_id"), orders.table.texts("instrument_id"));
        let mut candidates: HashMap<(&str, String), Vec<usize>> = HashMap::default();
        for order in sorted {
            let mut names = vec![String::new()];
            if table.column("sym").is_some() {
                let in_market = &orders.stocks[orders.stock_of[order] as usize];
                names.extend([stock_key(instruments[order]), in_market.clone()]);
                names.dedup();
            }
            for name in names {
                candidates.entry((ids[order], name)).or_default().push(order);
            }
        }
        let (mut by_order, mut strays) = (vec![Vec::new(); starts.len()], Vec::new());
        let times = table.times("time");
        for (fill, (id, sym)) in
            table.texts("order_id").into_iter().zip(table.texts("sym")).enumerate()
        {
            let time = times[fill];
            let found = candidates.get(&(id, stock_key(sym)));
            let Some(found) = found.filter(|_| !id.is_empty() && !time.is_null()) else {
                strays.push(fill);
                continue;
            };
            let started = &found[..found.partition_point(|&order| starts[order] <= time)];
            let working =
                started.iter().rfind(|&&order| ends[order].is_null() || time <= ends[order]);
            by_order[*working.or(started.last()).unwrap_or(&found[0])].push(fill as u32);
        }
        by_order.iter_mut().for_each(|fills| fills.sort_by_key(|&fill| times[fill as usize]));
        Self { table, by_order, strays }
    }
}
