//! A whole simulated market pushed into a journalling pipeline; then `kill -9` and the restart.

use std::time::Duration;
use tickweir_bench::{PATIENCE, Report, Running, Spread, seconds, seed};
use tickweir_client::schema::{Kind, Symbols, Tick};
use tickweir_client::{Market, Sequencing};
use tickweir_simulator::{Settings, Simulator};

const CONFIG: &str = "tables = ['restored', 'flow', 'quote']";

fn main() {
    let (mut report, seed) = (Report::default(), seed());
    for events in [1_000_000, 10_000_000] {
        let day = Settings { seed, events, stocks: 5_000, channels: 7, ..Settings::default() };
        let market = Simulator::new(day);
        let (symbols, ticks) = (market.symbols().clone(), Vec::from_iter(market));
        for (tables, config) in [("", CONFIG), (", the default tables", "")] {
            let (live, restart) = (0..3).map(|_| round(config, &ticks, &symbols)).unzip();
            for (what, rates) in [("live", live), ("restart", restart)] {
                let name = format!("{what}, {events} events{tables}: M events/s");
                let rate = Spread::of(rates);
                report.figure(&name, rate);
                if config == CONFIG {
                    report.at_least(&name, rate.median, 5.0);
                }
            }
        }
    }
    report.finish();
}

/// Millions of events a second: live, and from the start of the process to its tables' return.
fn round(config: &str, ticks: &[Tick], symbols: &Symbols) -> (f64, f64) {
    let mut pipeline = Running::start(config);
    let mut market = pipeline.market();
    let mut producer = market.producer().unwrap();
    producer.set_sequencing(Sequencing::Gapless);
    let live = seconds(|| {
        ticks.iter().for_each(|tick| producer.push_tick(symbols.name(tick.sym), tick).unwrap());
        producer.flush(PATIENCE).unwrap();
    });
    // Timers close the last runs of fills.
    std::thread::sleep(Duration::from_millis(100));
    let rows = counts(&mut market);
    let trades = ticks.iter().filter(|tick| tick.kind == Kind::TRADE).count() as u64;
    assert!(rows.contains(&("flow".to_owned(), vec![trades])), "{rows:?}");

    pipeline.crash_and_restart();
    let restart = seconds(|| market = pipeline.market());
    assert_eq!(counts(&mut market), rows);
    let millions = ticks.len() as f64 / 1e6;
    (millions / live, millions / restart)
}

/// The rows of each table but `flow_60m`, which a timer may add to at any moment.
fn counts(market: &mut Market) -> Vec<(String, Vec<u64>)> {
    let mut rows = market.status().unwrap().rows;
    rows.retain(|(table, _)| table != "flow_60m");
    rows
}
