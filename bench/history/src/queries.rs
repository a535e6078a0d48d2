//! Typical queries on a sealed day. DuckDB keeps its connection open. Ours are timed twice: by
//! `tickweir sql`, which pays for starting a process, and on an open connection to the server.

use crate::server::Server;
use crate::{cell, output, sql};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;
use tickweir_bench::{Report, interleave, python, root, seconds};

const ROUNDS: usize = 3;

/// A name, our query, and DuckDB's where it differs. `$S` is a stock.
const QUERIES: [(&str, &str, Option<&str>); 7] = [
    ("one stock's ticks", "SELECT * FROM tick WHERE sym = $S", None),
    (
        "one stock's minute bars",
        "SELECT time_bucket(INTERVAL '1 minute', time) AS minute, max(price), min(price), sum(qty) \
         FROM trade WHERE sym = $S GROUP BY minute ORDER BY minute",
        None,
    ),
    (
        "VWAP of every stock",
        "SELECT sym, sum(amount) / sum(qty), count(*) FROM trade GROUP BY sym ORDER BY sym",
        None,
    ),
    (
        "half-hour bars of every stock",
        "SELECT sym, time_bucket(INTERVAL '30 minutes', time) AS bar, max(price), min(price), \
         sum(amount) FROM trade GROUP BY sym, bar ORDER BY sym, bar",
        None,
    ),
    (
        "largest trades",
        "SELECT sym, buy_order, sell_order, amount FROM trade \
         ORDER BY amount DESC, sym, buy_order, sell_order LIMIT 100",
        None,
    ),
    (
        "ticks by kind in one hour",
        "SELECT kind, count(*), sum(qty) FROM tick \
         WHERE time >= '2024-01-02 10:00:00' AND time < '2024-01-02 11:00:00' \
         GROUP BY kind ORDER BY kind",
        None,
    ),
    (
        "as-of join of all trades on quotes",
        "SELECT avg(t.price - q.bid_price), count(q.time) FROM trade t \
         ASOF JOIN quote q MATCH_CONDITION (t.time > q.time) ON t.sym = q.sym",
        Some(
            "SELECT avg(t.price - q.bid_price), count(q.time) FROM trade t \
             ASOF LEFT JOIN quote q ON t.sym = q.sym AND t.time > q.time",
        ),
    ),
];

pub fn run(data: &Path, label: &str, report: &mut Report) {
    // Busier than nine stocks in ten.
    let stock = cell(
        data,
        "SELECT sym FROM trade GROUP BY sym ORDER BY count(*) DESC, sym LIMIT 1 OFFSET 200",
    );
    let answer = data.join("answer.csv");
    let mut peer = (python().arg(root().join("bench/history/duckdb_peer.py")))
        .args([&data.join("history"), &answer])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut asks = peer.stdin.take().unwrap();
    let mut times = BufReader::new(peer.stdout.take().unwrap()).lines();
    let (mut server, mut ratios) = (Server::start("--data-dir", data), [Vec::new(), Vec::new()]);
    for (index, (name, query, other)) in QUERIES.into_iter().enumerate() {
        let [query, other] =
            [query, other.unwrap_or(query)].map(|query| query.replace("$S", &format!("'{stock}'")));
        let mut printed = String::new();
        let mut ours = || 1e3 * seconds(|| printed = output(&mut sql(data, &query)));
        let mut theirs = || {
            writeln!(asks, "{other}").unwrap();
            1e3 * times.next().unwrap().unwrap().parse::<f64>().unwrap()
        };
        let mut sent = 0;
        let mut served = || 1e3 * seconds(|| sent = server.rows(&query));
        let [ours, served, theirs] = interleave(ROUNDS, [&mut ours, &mut served, &mut theirs]);
        assert_eq!(sent, printed.lines().count() - 1, "{name}");
        check(name, &printed, &std::fs::read_to_string(&answer).unwrap());
        report.figure(&format!("{label}: {name}, ms"), ours);
        report.figure(&format!("{label}: {name}, the server's ms"), served);
        report.figure(&format!("{label}: {name}, DuckDB's ms"), theirs);
        if index == 0 {
            let rows = printed.lines().count() - 1;
            report.at_most(
                &format!("{label}: one stock's day of {rows} ticks, ms"),
                ours.median,
                50.0,
            );
        }
        ratios[0].push(ours.median / theirs.median);
        ratios[1].push(served.median / theirs.median);
    }
    drop(asks);
    peer.wait().unwrap();
    for (whose, ratios) in ["query time", "the server's query time"].into_iter().zip(ratios) {
        let mean = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
        report.at_most(&format!("{label}: {whose} over DuckDB's, geometric mean"), mean, 1.0);
    }
}

/// The same rows, with the same last number. The join's other number depends on how ties fall,
/// which DuckDB does not define.
fn check(name: &str, ours: &str, theirs: &str) {
    assert_eq!(ours.lines().count(), theirs.lines().count(), "{name}");
    let number = |line: &str| line.rsplit(',').find_map(|cell| cell.parse::<f64>().ok()).unwrap();
    for (ours, theirs) in ours.lines().zip(theirs.lines()).skip(1) {
        assert!((number(ours) - number(theirs)).abs() < 1e-6, "{name}: {ours} against {theirs}");
    }
}
