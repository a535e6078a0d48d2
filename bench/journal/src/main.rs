//! A whole simulated market pushed into a journalling pipeline; then `kill -9` and the restart.

use std::time::Duration;
use tickweir_bench::{Report, Running, Spread, seconds, seed};
use tickweir_client::schema::{Kind, Symbols, Tick};
use tickweir_client::{Market, Sequencing};
use tickweir_simulator::{Settings, Simulator};

const CONFIG: &str = "tables = ['restored', 'flow', 'quote']";
const PATIENCE: Duration = Duration::from_secs(120);

type Shape = fn(Settings) -> Settings;

/// Markets that nothing was tuned to, each made from the usual one.
const SHAPES: [(&str, Shape); 4] = [
    ("one very hot stock", |usual| Settings { skew: 4.0, ..usual }),
    ("10,000 stocks", |usual| Settings { stocks: 10_000, ..usual }),
    ("very deep books", |usual| Settings {
        stocks: 50,
        deep_books: true,
        max_resting: 500_000,
        ..usual
    }),
    ("the opening burst", |usual| Settings { events: 30 * usual.events, ..usual }),
];

fn main() {
    let (mut report, seed) = (Report::default(), seed());
    let has_shapes = !std::env::args().any(|argument| argument == "--usual");
    for events in [1_000_000, 10_000_000] {
        let usual = Settings { seed, events, stocks: 5_000, channels: 7, ..Settings::default() };
        let simulate = |settings| {
            let market = Simulator::new(settings);
            (market.symbols().clone(), Vec::from_iter(market.take(events as usize)))
        };
        let (symbols, mut ticks) = simulate(usual.clone());
        let (live, restart) = (0..3).map(|_| round(CONFIG, &ticks, &symbols)).unzip();
        for (what, rates) in [("live", live), ("restart", restart)] {
            let (name, rate) = (format!("{what}, {events} events: M events/s"), Spread::of(rates));
            report.figure(&name, rate);
            report.at_least(&name, rate.median, 5.0);
        }
        if !has_shapes {
            continue;
        }
        let mut try_once = |shape: &str, config, ticks: &[Tick], symbols: &Symbols| {
            let (live, restart) = round(config, ticks, symbols);
            report.figure(&format!("live, {events} events, {shape}: M events/s"), live);
            report.figure(&format!("restart, {events} events, {shape}: M events/s"), restart);
        };
        try_once("the default tables", "", &ticks, &symbols);
        for number in ticks.iter_mut().flat_map(|tick| [&mut tick.buy_order, &mut tick.sell_order])
        {
            *number = number.saturating_mul(1_009);
        }
        try_once("sparse order numbers", CONFIG, &ticks, &symbols);
        for (name, shape) in SHAPES {
            let (symbols, ticks) = simulate(shape(usual.clone()));
            try_once(name, CONFIG, &ticks, &symbols);
        }
    }
    report.finish();
}

/// Millions of events a second: live, and from the start of the process to its tables' return.
fn round(config: &str, ticks: &[Tick], symbols: &Symbols) -> (f64, f64) {
    let mut pipeline = Running::start(config);
    let mut market = Market::connect_within(&pipeline.instance, PATIENCE).unwrap();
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
    let restart =
        seconds(|| market = Market::connect_within(&pipeline.instance, PATIENCE).unwrap());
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
