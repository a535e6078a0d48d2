//! A stage that hangs, which no heartbeat and no exit would show.

use crate::config;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};
use tickweir_client::Producer;
use tickweir_client::writer::Claim;
use tickweir_engines::{Output, Stage};
use tickweir_monitor::{Monitor, Settings};
use tickweir_pipeline::{Control, Pipeline};
use tickweir_schema::{Kind, Money, Name, Origin, Row, Schema, Tick, Timestamp, Trade};

const PATIENCE: Duration = Duration::from_secs(90);

struct Gated(Arc<Mutex<()>>);

impl Stage for Gated {
    fn on_row(&mut self, _: usize, _: &Origin, _: &[u8], _: &mut Output) {
        drop(self.0.lock());
    }
}

#[track_caller]
fn await_answer(address: SocketAddr, path: &str, words: &[&str]) {
    let start = Instant::now();
    loop {
        let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        if words.iter().all(|words| answer.contains(words)) {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "{answer}");
        thread::sleep(Duration::from_millis(50));
    }
}

fn a_stuck_stage_fails_the_health_check(threads: &str) {
    let instance = format!("test-stall-{threads}-{}", std::process::id());
    let config = config(&format!(
        "instance = '{instance}'\nshm_budget = '24MiB'\nmax_symbols = 8\njournal.enabled = false\n\
         placement = {{ pin = false, threads = '{threads}' }}\nmonitor.feeds = []"
    ));
    let (mut pipeline, control) = (Pipeline::new(config.clone()).unwrap(), Control::default());
    let (gate, output) =
        (Arc::new(Mutex::new(())), Schema { name: "out".into(), ..Trade::schema() });
    let its_gate = gate.clone();
    pipeline.add_stage(&["trade"], output, move |_| Gated(its_gate.clone())).unwrap();
    let (listener, settings) = (TcpListener::bind("127.0.0.1:0").unwrap(), Settings::of(&config));
    let monitor = Monitor::start(listener, &config, settings.unwrap(), &control).unwrap();
    let address = monitor.address();
    await_answer(address, "/healthz", &["503", "starting"]);
    await_answer(address, "/metrics", &["tickweir_running 0", "tickweir_healthy 0"]);

    let its_control = control.clone();
    let running = thread::spawn(move || pipeline.run(&its_control));
    await_answer(address, "/healthz", &["200 OK"]);
    let (closed, mut producer) = (gate.lock(), Producer::connect(&instance, PATIENCE).unwrap());
    let (time, name) = (Timestamp::now(), Name::new("600000.SH").unwrap());
    let (kind, price, qty) = (Kind::TRADE, Money::yuan(10), 100);
    let trade = Tick { time, kind, price, qty, buy_order: 1, sell_order: 2, ..Tick::NULL };
    producer.push_tick(&name, &trade).unwrap();
    await_answer(address, "/healthz", &["503", "a stage has stopped"]);
    if threads == "one" {
        // The first trade's slot is not free yet either.
        (1..1_024).for_each(|_| producer.push_tick(&name, &trade).unwrap());
        await_answer(address, "/metrics", &["tickweir_ring_fill_ratio{ring=\"push-0\"} 0.25\n"]);
    }
    drop(closed);
    await_answer(address, "/healthz", &["200 OK"]);
    control.stop.store(true, Relaxed);
    running.join().unwrap().unwrap();
    Claim::take(&config.instance).unwrap().remove_tables().unwrap();
}

#[test]
fn on_the_sequencers_thread() {
    a_stuck_stage_fails_the_health_check("one");
}

#[test]
fn on_a_thread_of_its_own() {
    a_stuck_stage_fails_the_health_check("each");
}
