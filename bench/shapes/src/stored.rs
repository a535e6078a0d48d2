//! A day's journal, sealed and queried.

use crate::day::Day;
use std::io::Write;
use std::process::Command;
use tickweir_bench::{output, seconds, tickweir};
use tickweir_schema::Kind;

const ORDERS: usize = 1_000;

fn on_history(day: &Day, arguments: &[&str]) -> Command {
    let mut command = tickweir();
    command.args(arguments).arg("--data-dir").arg(day.path("data"));
    command
}

pub fn seal(day: &Day) -> f64 {
    let mut journal = on_history(day, &["replay", "--print", "flow_60m"]);
    output(journal.arg(day.csv()).arg("--config").arg(day.config()));
    let took = seconds(|| _ = output(&mut on_history(day, &["history", "seal"])));
    let count = output(&mut on_history(day, &["sql", "SELECT count(*) AS n FROM tick"]));
    assert_eq!(count, format!("n\n{}\n", day.ticks.len()));
    took
}

/// Every stock's minute bars, then every trade with its quote.
pub fn sql(day: &Day) -> f64 {
    let queries = [
        "SELECT sum(n) AS n FROM (SELECT count(*) AS n, max(price), sum(amount) FROM trade \
         GROUP BY sym, time_bucket(INTERVAL '1 minute', time))",
        "SELECT count(*) AS n, avg(t.price - q.bid_price) FROM trade t \
         ASOF JOIN quote q MATCH_CONDITION (t.time > q.time) ON t.sym = q.sym",
    ];
    seconds(|| {
        for query in queries {
            let answer = output(&mut on_history(day, &["sql", query]));
            let first = answer.lines().nth(1).and_then(|row| row.split(',').next());
            assert_eq!(first, Some(&*day.trades.to_string()));
        }
    })
}

/// Orders follow the market's activity, so a hot stock has most of them.
pub fn analytics(day: &Day) -> f64 {
    let trades: Vec<_> = day.ticks.iter().filter(|tick| tick.kind == Kind::TRADE).collect();
    let trades = trades.iter().step_by(trades.len().div_ceil(ORDERS));
    let orders = day.file("orders.csv", |mut file| {
        writeln!(file, "sym,side,start_time,end_time,qty,filled_qty,avg_price").unwrap();
        for trade in trades.clone() {
            let [start, end] = [0, 600].map(|later| {
                jiff::Timestamp::from_second(trade.time.0 / 1_000_000_000 + later).unwrap()
            });
            let name = day.symbols.name(trade.sym);
            writeln!(file, "{name},buy,{start},{end},1000,1000,{}", trade.price).unwrap();
        }
    });
    let (mut command, mut printed) = (on_history(day, &["analytics"]), String::new());
    let took = seconds(|| printed = output(command.arg("--orders").arg(orders)));
    assert_eq!(printed.lines().count(), 1 + trades.count());
    took
}
