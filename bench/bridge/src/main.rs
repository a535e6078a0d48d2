//! A simulated market from an origin's journal, through `tickweir bridge` and real NATS servers,
//! into a downstream pipeline whose journal is then compared with what was pushed.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tickweir_bench::{
    PATIENCE, Process, Report, Running, Spread, scratch, seconds, seed, tickweir,
};
use tickweir_client::schema::{Exchange, Symbols, Tick};
use tickweir_client::{Next, Sequencing};
use tickweir_journal::Record;
use tickweir_simulator::{Settings, Simulator};
use tickweir_testkit::Nats;

/// Five processes or more share the cores, so none may spin.
const CONFIG: &str = "tables = ['tick', 'restored', 'flow', 'quote']\nplacement.pin = false\n";
const ROUNDS: usize = 3;

struct Day {
    ticks: Vec<Tick>,
    symbols: Symbols,
}

fn main() {
    let (mut report, seed) = (Report::default(), seed());
    let day = |events| {
        let settings = Settings { seed, events, stocks: 5_000, channels: 7, ..Settings::default() };
        let market = Simulator::new(settings);
        Day { symbols: market.symbols().clone(), ticks: market.collect() }
    };
    for (events, servers) in [(1_000_000, 1), (5_000_000, 1), (1_000_000, 3)] {
        let (day, origin) = (day(events), Running::start(CONFIG));
        day.push(&origin);
        until("the origin counts it all", || counter(&origin, "ticks") == day.ticks.len() as u64);
        // Timers close the last runs of fills.
        std::thread::sleep(Duration::from_millis(100));
        let inputs = counter(&origin, "inputs");
        until("its journal has it all", || counter(&origin, "journal_synced") >= inputs);
        let (bridge, feed) = (0..ROUNDS).map(|_| backlog(&day, &origin, servers)).unzip();
        let name = |what| format!("{what}, {events} events, {servers} server(s): M events/s");
        let bridge = Spread::of(bridge);
        report.figure(&name("bridge"), bridge);
        report.figure(&name("downstream"), Spread::of(feed));
        report.at_least(&name("bridge"), bridge.median, 2.0);
    }
    let day = day(2_000_000);
    let rates = (0..ROUNDS).map(|_| all_at_once(&day)).collect();
    report.figure("origin, bridge, server and downstream at once: M events/s", Spread::of(rates));
    let delays = lone_ticks(&day);
    for (name, share) in [("p50", 0.5), ("p99", 0.99)] {
        let delay = delays[(delays.len() as f64 * share) as usize];
        report.figure(
            &format!("a lone tick, from its push to a downstream's reader: {name} ms"),
            delay,
        );
    }
    report.finish();
}

impl Day {
    fn push(&self, origin: &Running) {
        let mut producer = origin.market().producer().unwrap();
        producer.set_sequencing(Sequencing::Gapless);
        let name = |tick: &Tick| self.symbols.name(tick.sym);
        self.ticks.iter().for_each(|tick| producer.push_tick(name(tick), tick).unwrap());
        producer.flush(PATIENCE).unwrap();
    }

    fn await_in(&self, downstream: &Running) {
        let mut market = downstream.market();
        until("the downstream has every tick", || {
            market.status().unwrap().rows[0].1[0] == self.ticks.len() as u64
        });
    }

    /// The downstream journalled these ticks in this order, and has the origin's rows.
    fn check(&self, origin: &Running, downstream: &Running) {
        let rows = |pipeline: &Running| pipeline.market().status().unwrap().rows;
        until("the downstream has the origin's rows", || rows(downstream) == rows(origin));
        let journal = tickweir_journal::days(&downstream.path("data")).unwrap().remove(0);
        let (mut reader, mut symbols) = (journal.open().unwrap(), Symbols::default());
        let mut wanted = self.ticks.iter();
        until("its journal has every tick", || {
            while let Some(record) = reader.next_record().unwrap() {
                match record {
                    Record::Symbol(name) => drop(symbols.intern(&name).unwrap()),
                    Record::Tick { tick, .. } => {
                        let sym = self.symbols.id(symbols.name(tick.sym)).unwrap();
                        // A push ignores the exchange, which the name gives.
                        let exchange = Exchange::of_symbol(symbols.name(tick.sym).bytes());
                        assert_eq!(Some(&Tick { sym, exchange, ..tick }), wanted.next());
                    }
                    _ => {}
                }
            }
            wanted.len() == 0
        });
    }

    fn rate(&self, seconds: f64) -> f64 {
        self.ticks.len() as f64 / 1e6 / seconds
    }
}

/// New servers, and a bridge's command for them.
struct Broker {
    addresses: Vec<String>,
    _servers: Vec<Nats>,
    _dir: tempfile::TempDir,
}

impl Broker {
    fn start(count: usize) -> Self {
        let dir = scratch();
        let servers = if count == 1 {
            let mut server = Nats::new(dir.path());
            server.start();
            vec![server]
        } else {
            Nats::cluster(dir.path()).into()
        };
        until("JetStream is ready", || {
            let reply = servers[0].request("$JS.API.STREAM.NAMES", b"");
            reply.is_ok_and(|reply| String::from_utf8_lossy(&reply).contains("\"streams\""))
        });
        let addresses = servers.iter().map(|server| server.address.to_string()).collect();
        Self { addresses, _servers: servers, _dir: dir }
    }

    fn bridge(&self, origin: &Running) -> Command {
        let text = format!("data_dir = 'data'\n{CONFIG}[bridge]\nservers = {:?}", self.addresses);
        std::fs::write(origin.path("bridge.toml"), text).unwrap();
        let mut bridge = tickweir();
        bridge.args(["bridge", "--config"]).arg(origin.path("bridge.toml")).stderr(Stdio::null());
        bridge
    }

    fn downstream(&self) -> Running {
        Running::start(&format!("{CONFIG}[jetstream]\nservers = {:?}", self.addresses))
    }
}

/// The bridge's rate and then a downstream's, each from the start of its process.
fn backlog(day: &Day, origin: &Running, servers: usize) -> (f64, f64) {
    let broker = Broker::start(servers);
    let mut bridge = broker.bridge(origin);
    let published = seconds(|| assert!(bridge.arg("--once").status().unwrap().success()));
    let began = Instant::now();
    let downstream = broker.downstream();
    day.await_in(&downstream);
    let read = began.elapsed().as_secs_f64();
    day.check(origin, &downstream);
    (day.rate(published), day.rate(read))
}

/// The origin, the downstream, and what joins them.
fn chain() -> (Running, Running, (Process, Broker)) {
    let (broker, origin) = (Broker::start(1), Running::start(CONFIG));
    let (bridge, downstream) = (Process::spawn(&mut broker.bridge(&origin)), broker.downstream());
    until("the downstream is connected", || counter(&downstream, "gateways_up") == 1);
    (origin, downstream, (bridge, broker))
}

fn all_at_once(day: &Day) -> f64 {
    let (origin, downstream, _between) = chain();
    let taken = seconds(|| {
        day.push(&origin);
        day.await_in(&downstream);
    });
    day.check(&origin, &downstream);
    day.rate(taken)
}

/// Milliseconds, sorted.
fn lone_ticks(day: &Day) -> Vec<f64> {
    let (origin, downstream, _between) = chain();
    let mut producer = origin.market().producer().unwrap();
    let mut rows = downstream.market().subscribe::<Tick>().unwrap();
    let delay = |tick: &Tick| {
        std::thread::sleep(Duration::from_micros(2_000 + tick.seq as u64 * 379 % 1_000));
        1e3 * seconds(|| {
            producer.push_tick(day.symbols.name(tick.sym), tick).unwrap();
            assert!(matches!(rows.wait(PATIENCE).unwrap(), Next::Row(row) if row.seq == tick.seq));
        })
    };
    let mut delays: Vec<_> = day.ticks[..500].iter().map(delay).collect();
    delays.sort_by(f64::total_cmp);
    delays
}

fn counter(pipeline: &Running, name: &str) -> u64 {
    let counters = pipeline.market().status().unwrap().counters;
    counters.into_iter().find(|(known, _)| known == name).unwrap().1
}

fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
