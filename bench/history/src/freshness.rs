//! From pushing a trade to an answer that counts it, beside a busy feed on a day well under way.

use crate::server::Server;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};
use tickweir_bench::{PATIENCE, Report, Running, seconds, seed};
use tickweir_client::Producer;
use tickweir_schema::{Kind, Money, Name, Tick, Timestamp};
use tickweir_simulator::{Settings, Simulator};

const EARLIER_TICKS: usize = 5_000_000;
const TICKS_A_SECOND: f64 = 100_000.0;
const PROBES: usize = 300;

pub fn run(report: &mut Report) {
    let pipeline = Running::start("[placement]\npin = false\nwait = 'sleep'");
    let mut producer = pipeline.market().producer().unwrap();
    let mut server = Server::start("--config", pipeline.path("config.toml"));
    let (name, mut pushed) = (Name::new("699999.SH").unwrap(), 0);
    let mut probe = || {
        pushed += 1;
        let (time, price) = (Timestamp::now(), Money::yuan(10));
        let (buy_order, sell_order) = (2 * pushed, 2 * pushed + 1);
        let trade =
            Tick { time, price, qty: 100, buy_order, sell_order, kind: Kind::TRADE, ..Tick::NULL };
        1e3 * seconds(|| {
            producer.push_tick(&name, &trade).unwrap();
            while server.rows(&format!("SELECT qty FROM trade WHERE sym = '{name}'"))
                < pushed as usize
            {}
        })
    };

    let mut feed = Feed::new(&pipeline.instance);
    feed.push(EARLIER_TICKS);
    feed.producer.flush(PATIENCE).unwrap();
    // This one waits for the history to catch up.
    probe();
    // ORDER: the flag publishes nothing but itself.
    let is_done = AtomicBool::new(false);
    let mut waits: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| feed.pace(&is_done));
        // Uneven pauses, so that probes fall at every phase of the journal's and the server's cycles.
        let pauses = (0..PROBES).map(|at| Duration::from_micros(at as u64 * 7919 % 40_000));
        let waits = pauses.map(sleep).map(|()| probe()).collect();
        is_done.store(true, Relaxed);
        waits
    });
    waits.sort_by(f64::total_cmp);
    report.figure("from a push to an answer with it, median ms", waits[PROBES / 2]);
    report.at_most("from a push to an answer with it, worst ms", waits[PROBES - 1], 100.0);
}

struct Feed {
    market: Simulator,
    producer: Producer,
}

impl Feed {
    fn new(instance: &str) -> Self {
        let day =
            Settings { seed: seed(), stocks: 2000, events: 50_000_000, ..Settings::default() };
        Self {
            market: Simulator::new(day),
            producer: Producer::connect(instance, PATIENCE).unwrap(),
        }
    }

    fn push(&mut self, count: usize) {
        for _ in 0..count {
            let tick = self.market.next().unwrap();
            self.producer.push_tick(self.market.symbols().name(tick.sym), &tick).unwrap();
        }
    }

    fn pace(&mut self, is_done: &AtomicBool) {
        let (start, mut pushed) = (Instant::now(), 0);
        while !is_done.load(Relaxed) {
            let due = (start.elapsed().as_secs_f64() * TICKS_A_SECOND) as usize;
            self.push(due - std::mem::replace(&mut pushed, due));
            sleep(Duration::from_millis(1));
        }
    }
}
