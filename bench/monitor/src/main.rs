//! What the monitor costs a pipeline that is going flat out. Three pipelines take turns at the same
//! day: one with no monitor, one that nobody watches, and one with ten viewers.

mod viewers;

use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;
use tickweir_bench::{PATIENCE, Report, Running, Spread, seconds, seed};
use tickweir_client::schema::{Flow, Symbols, Tick};
use tickweir_client::{Market, Producer, Sequencing};
use tickweir_simulator::{Settings, Simulator};
use viewers::Viewers;

const CONFIG: &str = "tables = ['flow', 'quote', 'book']\n";
const EVENTS: u64 = 12_000_000;
const TURN: usize = 250_000;
const VIEWERS: usize = 10;

struct Contender {
    pipeline: Running,
    producer: Producer,
    viewers: Option<Viewers>,
    /// The seconds that each turn took.
    turns: Vec<f64>,
}

impl Contender {
    fn start(has_monitor: bool, stocks: Option<Vec<String>>) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let monitor =
            if has_monitor { format!("monitor.listen = '{address}'") } else { String::new() };
        let pipeline = Running::start(&format!("{CONFIG}{monitor}"));
        let mut producer = Producer::connect(&pipeline.instance, PATIENCE).unwrap();
        producer.set_sequencing(Sequencing::Gapless);
        thread::sleep(Duration::from_millis(200));
        pipeline.process.pause();
        let viewers = stocks.map(|stocks| Viewers::new(address, stocks));
        Self { pipeline, producer, viewers, turns: Vec::new() }
    }

    fn take_turn(&mut self, ticks: &[Tick], symbols: &Symbols) {
        let Self { pipeline, producer, viewers, turns } = self;
        pipeline.process.resume();
        thread::scope(|scope| {
            let (_turn, until_over) = mpsc::channel();
            if let Some(viewers) = viewers {
                scope.spawn(|| viewers.watch(until_over));
            }
            turns.push(seconds(|| {
                for tick in ticks {
                    producer.push_tick(symbols.name(tick.sym), tick).unwrap();
                }
                producer.flush(PATIENCE).unwrap();
            }));
        });
        pipeline.process.pause();
    }

    fn total(&self) -> f64 {
        self.turns.iter().sum()
    }
}

fn main() {
    let settings = Settings {
        seed: seed(),
        events: EVENTS,
        stocks: 5_000,
        channels: 7,
        ..Settings::default()
    };
    let (mut report, mut market) = (Report::default(), Simulator::new(settings));
    let symbols = market.symbols().clone();
    // The busiest, whose charts are the longest.
    let stocks = Vec::from_iter(symbols.names()[..VIEWERS].iter().map(ToString::to_string));
    let mut all = [(false, None), (true, None), (true, Some(stocks.clone()))]
        .map(|(has_monitor, stocks)| Contender::start(has_monitor, stocks));
    // The pipelines pin the highest core.
    let mut cores = core_affinity::get_core_ids().unwrap();
    cores.pop();
    tickweir_bench::unpin(cores.iter().map(|core| core.id));

    let mut count = 0;
    for first in 0.. {
        let ticks = Vec::from_iter(market.by_ref().take(TURN));
        if ticks.is_empty() {
            break;
        }
        count += ticks.len();
        (first..first + 3).for_each(|next| all[next % 3].take_turn(&ticks, &symbols));
    }
    let [plain, unwatched, watched] = &all;
    check(watched, &stocks[0]);
    for (name, contender) in
        [("no monitor", plain), ("no viewer", unwatched), ("ten viewers", watched)]
    {
        report.figure(&format!("{name}: M events/s"), count as f64 / 1e6 / contender.total());
    }
    for (name, contender) in [("no viewer", unwatched), ("ten viewers", watched)] {
        let turns = plain.turns.iter().zip(&contender.turns);
        let costs = turns.map(|(plain, own)| 100.0 * (1.0 - plain / own)).collect();
        report.figure(&format!("{name}: % of throughput lost, by turn"), Spread::of(costs));
    }
    let lost = 100.0 * (1.0 - plain.total() / watched.total());
    report.at_most("% of throughput lost to the monitor and ten viewers", lost, 5.0);
    report.finish();
}

/// The viewers kept their pace, and were shown the pipeline's own totals.
fn check(watched: &Contender, stock: &str) {
    let viewers = watched.viewers.as_ref().unwrap();
    assert!(f64::from(viewers.refreshes) >= 0.95 * VIEWERS as f64 * watched.total());
    watched.pipeline.process.resume();
    thread::sleep(Duration::from_millis(500));
    let last: Flow =
        Market::connect(&watched.pipeline.instance).unwrap().latest(stock).unwrap().unwrap();
    let chart = viewers.ask(&format!("stock?sym={stock}"));
    let turnover = chart["flow"]["turnover"].as_array().unwrap();
    let shown = turnover[turnover.len() - 1].as_f64().unwrap();
    assert!(turnover.len() > 200 && (shown - last.total_amount.to_f64()).abs() < 0.005);
}
