//! A whole simulated market pushed into a journalling pipeline; then `kill -9` and the restart.

use std::time::Duration;
use tickweir_bench::{Report, Running, Spread, seconds, seed};
use tickweir_client::schema::{Kind, Symbols, Tick};
use tickweir_client::{Market, Sequencing};
use tickweir_simulator::{Settings, Simulator};

const CONFIG: &str = "tables = ['restored', 'flow', 'quote']";
const PATIENCE: Duration = Duration::from_secs(120);

fn main() {
    let (mut report, seed) = (Report::default(), seed());
    for (events, rounds) in [(1_000_000, 3), (10_000_000, 3)] {
        let settings = Settings { seed, events, stocks: 5_000, channels: 7, ..Settings::default() };
        let market = Simulator::new(settings);
        let (symbols, ticks) = (market.symbols().clone(), Vec::from_iter(market));
        let (live, restart) = (0..rounds).map(|_| round(&ticks, &symbols)).unzip();
        for (what, rates) in [("live", live), ("restart", restart)] {
            let (name, rate) = (format!("{what}, {events} events: M events/s"), Spread::of(rates));
            report.figure(&name, rate);
            report.at_least(&name, rate.median, 5.0);
        }
    }
    report.finish();
}

/// Millions of events a second: live, and from the start of the process to its tables' return.
fn round(ticks: &[Tick], symbols: &Symbols) -> (f64, f64) {
    let mut pipeline = Running::start(CONFIG);
    let mut market = Market::connect_within(&pipeline.instance, PATIENCE).unwrap();
    let mut producer = market.producer().unwrap();
    producer.set_sequencing(Sequencing::Gapless);
    let live = seconds(|| {
        ticks.iter().for_each(|tick| producer.push_tick(symbols.name(tick.sym), tick).unwrap());
        producer.flush(PATIENCE).unwrap();
    });
    // Timers close the last runs of fills.
    std::thread::sleep(Duration::from_millis(100));
    let rows = market.status().unwrap().rows;
    let trades = ticks.iter().filter(|tick| tick.kind == Kind::TRADE).count() as u64;
    assert!(rows.contains(&("flow".to_owned(), vec![trades])), "{rows:?}");

    pipeline.crash_and_restart();
    let restart =
        seconds(|| market = Market::connect_within(&pipeline.instance, PATIENCE).unwrap());
    assert_eq!(market.status().unwrap().rows, rows);
    let millions = ticks.len() as f64 / 1e6;
    (millions / live, millions / restart)
}
