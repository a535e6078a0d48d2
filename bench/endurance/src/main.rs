//! A whole market's day through the live path, then three short ones: latency must stay flat, and
//! memory must return at each roll. The journal takes 22 GB of the disk that holds the build.

use std::time::{Duration, Instant};
use tickweir_bench::{PATIENCE, Report, Running, Spread, seed};
use tickweir_client::schema::{Flow, Kind, Symbols, Tick};
use tickweir_client::{Market, Next, Producer, Sequencing, monotonic_ns};
use tickweir_simulator::{Settings, Simulator};

const DAYS: [u64; 4] = [300_000_000, 5_000_000, 5_000_000, 5_000_000];
const PROBES: u64 = 10;
const PROBED_TRADES: usize = 20_000;

fn main() {
    let (mut report, seed) = (Report::default(), seed());
    let pipeline = Running::start("tables = ['restored', 'flow', 'quote']");
    let mut market = pipeline.market();
    let mut producer = market.producer().unwrap();
    producer.set_sequencing(Sequencing::Gapless);
    let at_start = pipeline.process.resident_megabytes();
    report.figure("MB at the start", at_start);

    for (day, events) in (1..).zip(DAYS) {
        let seed = seed + day;
        let settings = Settings { seed, events, stocks: 5_000, channels: 7, ..Settings::default() };
        let mut ticks = Simulator::new(settings);
        let (symbols, start) = (ticks.symbols().clone(), Instant::now());
        let mut feed = Feed { producer: &mut producer, symbols, trades: 0 };
        let mut medians = Vec::new();
        for tenth in 1..=PROBES {
            ticks.by_ref().take((events / (PROBES + 1)) as usize).for_each(|tick| feed.push(&tick));
            if day == 1 {
                let [p50, p99] = feed.round_trips(&mut market, &mut ticks);
                let megabytes = pipeline.process.resident_megabytes();
                let figures = format!("p50 {p50} ns, p99 {p99} ns, {megabytes:.0} MB");
                eprintln!("probe {tenth} after {:.0?}: {figures}", start.elapsed());
                medians.push(p50 as f64);
            }
        }
        ticks.for_each(|tick| feed.push(&tick));
        let trades = feed.trades;
        producer.flush(PATIENCE).unwrap();
        let before = market.status().unwrap();
        assert!(before.rows.contains(&("flow".to_owned(), vec![trades])), "{:?}", before.rows);
        report
            .figure(&format!("MB at the end of day {day}"), pipeline.process.resident_megabytes());
        if let [early @ .., _, _, _, _, _] = &medians[..] {
            let late = &medians[early.len()..];
            let [early, late] = [early, late].map(|half| Spread::of(half.to_vec()));
            report.figure("round trip p50 in the day's first half, ns", early);
            report.figure("round trip p50 in the day's second half, ns", late);
            report.at_most("p50 late in the day over early", late.median / early.median, 1.5);
        }

        producer.end_day().unwrap();
        while market.status().unwrap().generation == before.generation {
            std::thread::sleep(Duration::from_millis(10));
        }
        // The allocator gives pages back after a pause.
        std::thread::sleep(Duration::from_secs(2));
        let grown = pipeline.process.resident_megabytes() - at_start;
        report.at_most(&format!("MB kept after day {day}"), grown, 64.0);
    }
    report.finish();
}

struct Feed<'a> {
    producer: &'a mut Producer,
    symbols: Symbols,
    trades: u64,
}

impl Feed<'_> {
    fn push(&mut self, tick: &Tick) {
        self.producer.push_tick(self.symbols.name(tick.sym), tick).unwrap();
        self.trades += u64::from(tick.kind == Kind::TRADE);
    }

    /// The p50 and p99 from pushing a trade to reading its flow row, with no backlog before it.
    fn round_trips(&mut self, market: &mut Market, ticks: &mut Simulator) -> [u64; 2] {
        self.producer.flush(PATIENCE).unwrap();
        let (mut flow, mut nanos) = (market.subscribe::<Flow>().unwrap(), Vec::new());
        while nanos.len() < PROBED_TRADES {
            let (tick, sent_at) = (ticks.next().unwrap(), monotonic_ns());
            self.push(&tick);
            if tick.kind == Kind::TRADE {
                let time = loop {
                    if let Next::Row(row) = flow.poll().unwrap() {
                        break row.time;
                    }
                };
                nanos.push(monotonic_ns() - sent_at);
                assert_eq!(time, tick.time);
            }
            self.producer.flush(PATIENCE).unwrap();
        }
        nanos.sort_unstable();
        [50, 99].map(|percent| nanos[PROBED_TRADES * percent / 100])
    }
}
