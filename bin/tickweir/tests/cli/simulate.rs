//! `tickweir simulate`, with `replay` and the SZSE client at the other end.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tickweir_schema::{NULL_I64, Name, SymbolId, Tick, Zone};
use tickweir_simulator::{Exchanges, Settings, Simulator};
use tickweir_szse::{ClientConfig, Downstream, Note};

fn simulate() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tickweir"));
    command.args("simulate --seed 9 --stocks 12 --events 10000".split(' '));
    command
}

fn market(exchanges: Exchanges) -> Simulator {
    Simulator::new(Settings {
        seed: 9,
        stocks: 12,
        events: 10_000,
        exchanges,
        ..Settings::default()
    })
}

#[test]
fn replaying_the_files_gives_the_simulators_ticks() {
    let folder = tempfile::tempdir().unwrap();
    assert!(simulate().arg("--out").arg(folder.path()).output().unwrap().status.success());
    let mut replay = Command::new(env!("CARGO_BIN_EXE_tickweir"));
    let output =
        replay.arg("replay").arg(folder.path()).args(["--print", "tick"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut printed: Vec<&str> = str::from_utf8(&output.stdout).unwrap().lines().skip(1).collect();

    let (market, mut zone) = (market(Exchanges::Both), Zone::default());
    let symbols = market.symbols().clone();
    let int = |value: i64| if value == NULL_I64 { String::new() } else { value.to_string() };
    let line = |tick: Tick| {
        let cells: [&str; _] = [
            &zone.format(tick.time),
            symbols.name(tick.sym).as_str(),
            tick.kind.label(),
            tick.side.label(),
            tick.order_type.label(),
            &tick.price.to_string(),
            &int(tick.qty),
            &int(tick.buy_order),
            &int(tick.sell_order),
            tick.exchange.label(),
            &tick.channel.to_string(),
            &int(tick.seq),
            tick.phase.label(),
            "false",
        ];
        cells.join(",")
    };
    let mut expected: Vec<String> = market.map(line).collect();
    // The files do not record how the channels interleaved.
    printed.sort_unstable();
    expected.sort_unstable();
    assert_eq!(printed.len(), expected.len());
    printed.iter().zip(&expected).for_each(|(printed, expected)| assert_eq!(printed, expected));
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

struct Received<'a> {
    ticks: BTreeMap<(i32, i64), (Name, Tick)>,
    wanted: usize,
    resends: usize,
    done: &'a AtomicBool,
}

impl Downstream for Received<'_> {
    fn tick(&mut self, name: &Name, tick: &Tick) {
        self.ticks.insert((tick.channel, tick.seq), (*name, *tick));
        self.done.fetch_or(self.ticks.len() == self.wanted, Ordering::Relaxed);
    }

    fn note(&mut self, note: Note) {
        self.resends += usize::from(matches!(note, Note::ResendAsked { .. }));
    }
}

#[test]
fn a_lossy_gateway_serves_the_simulators_ticks() {
    let options = "--serve --address 127.0.0.1:0 --resend-address 127.0.0.1:0 --speed 50000/s \
                   --drop 0.02 --duplicate 0.02 --split 0.01 --corrupt 0.001 --disconnect 0.001";
    let mut command = simulate();
    let mut server =
        Server(command.args(options.split(' ')).stdout(Stdio::piped()).spawn().unwrap());
    let section = BufReader::new(server.0.stdout.take().unwrap()).lines().skip(1).take(2);
    let addresses: Vec<_> =
        section.map(|line| line.unwrap().split('"').nth(1).unwrap().to_owned()).collect();
    let config = ClientConfig {
        resend_address: Some(addresses[1].clone()),
        ..ClientConfig::new(&addresses[0])
    };

    let market = market(Exchanges::Szse);
    let symbols = market.symbols().clone();
    let keyed = |tick: Tick| {
        ((tick.channel, tick.seq), (*symbols.name(tick.sym), Tick { sym: SymbolId::NULL, ..tick }))
    };
    let expected: BTreeMap<_, _> = market.map(keyed).collect();
    let done = AtomicBool::new(false);
    let mut received =
        Received { ticks: BTreeMap::new(), wanted: expected.len(), resends: 0, done: &done };
    std::thread::scope(|scope| {
        let client =
            scope.spawn(|| tickweir_szse::run(&config, &[], &mut received, &done).unwrap());
        let start = Instant::now();
        while !client.is_finished() && start.elapsed() < Duration::from_secs(60) {
            std::thread::sleep(Duration::from_millis(20));
        }
        done.store(true, Ordering::Relaxed);
    });
    assert!(received.ticks == expected, "{} of {} ticks", received.ticks.len(), expected.len());
    assert!(received.resends > 0);
}
