//! `tickweir bridge` and downstream pipelines, against real NATS servers.

mod access;
mod cluster;
mod days;
mod outages;
mod retention;

use crate::support::*;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use tickweir_client::Market;
use tickweir_testkit::Nats;

fn servers(nodes: &[Nats]) -> String {
    let addresses: Vec<_> = nodes.iter().map(|node| node.address.to_string()).collect();
    format!("servers = {addresses:?}\n")
}

/// One server, and an origin that has neither started nor been bridged.
struct Rig {
    nats: Nats,
    origin: Scene,
}

impl Rig {
    /// `None` if there is no server to test against.
    fn new() -> Option<Self> {
        Self::with_server("")
    }

    fn with_server(settings: &str) -> Option<Self> {
        let origin = Nats::is_installed().then(|| Scene::new(""))?;
        let mut rig = Self { nats: Nats::new(&origin.path("nats")), origin };
        rig.nats.configure(settings);
        rig.nats.start();
        rig.origin.configure(&rig.section("bridge"));
        Some(rig)
    }

    fn section(&self, name: &str) -> String {
        format!("[{name}]\n{}", servers(std::slice::from_ref(&self.nats)))
    }

    fn downstream(&self, keys: &str) -> Scene {
        Scene::new(&(self.section("jetstream") + keys))
    }

    fn bridge(&self) -> Process {
        self.origin.spawn("bridge", "bridge @")
    }

    /// Pushes trades into the running origin, and waits until its journal has them.
    fn push(&self, numbers: impl IntoIterator<Item = i64>) {
        push_trades(&mut self.origin.producer(), numbers);
        let pushed = self.origin.market().status().unwrap().rows[0].1[0];
        eventually("the origin counts them", || self.origin.counter("ticks") >= pushed);
        let inputs = self.origin.counter("inputs");
        eventually("they are written", || self.origin.counter("journal_written") >= inputs);
    }

    fn bridge_once(&self) {
        assert!(self.origin.spawn("bridge", "bridge --once @").wait().success());
    }
}

/// A request of JetStream's API, repeated until something answers.
fn api(nats: &Nats, subject: &str, request: Value) -> Value {
    let (mut reply, request) =
        (None, if request.is_null() { String::new() } else { request.to_string() });
    eventually("JetStream answers", || {
        reply = nats.request(&format!("$JS.API.{subject}"), request.as_bytes()).ok();
        reply.is_some()
    });
    serde_json::from_slice(&reply.unwrap()).unwrap()
}

fn last_sequence(nats: &Nats) -> u64 {
    api(nats, "STREAM.INFO.tickweir", json!({}))["state"]["last_seq"].as_u64().unwrap_or(0)
}

/// A message's subject and payload.
fn stored(nats: &Nats, sequence: u64) -> (String, Vec<u8>) {
    let mut reply = Value::Null;
    eventually("the message is found", || {
        reply = api(nats, "STREAM.MSG.GET.tickweir", json!({ "seq": sequence }));
        reply["error"].is_null()
    });
    let text = |key: &str| reply["message"][key].as_str().unwrap();
    (text("subject").to_owned(), data_encoding::BASE64.decode(text("data").as_bytes()).unwrap())
}

/// A head's inputs before it, its inputs with it, and its parts, by the documented offsets.
fn span(head: &[u8]) -> [u64; 3] {
    let word = |at: usize| u64::from_le_bytes(head[at..][..8].try_into().unwrap());
    [word(72), word(88), word(104) >> 16 & 0xffff]
}

/// The stream is whole batches, of which each starts where the last ended, up to the journal's end.
fn assert_stream_has_each_input_once(nats: &Nats, origin: &Scene) {
    let (last, mut sequence, mut inputs) = (last_sequence(nats), 1, 0);
    while sequence <= last {
        let (subject, head) = stored(nats, sequence);
        assert_eq!(subject, "tickweir.batch", "message {sequence}");
        let [from, to, parts] = span(&head);
        assert_eq!(from, inputs, "message {sequence}");
        (sequence, inputs) = (sequence + 1 + parts, to);
    }
    let journal = tickweir_journal::days(&origin.path("data")).unwrap().remove(0);
    assert_eq!(
        (sequence - 1, inputs),
        (last, journal.open().unwrap().skip_to_end().unwrap().inputs)
    );
}

fn await_ticks(scene: &Scene, ticks: u64) {
    eventually(&format!("there are {ticks} ticks"), || {
        let status = Market::connect(&scene.instance).and_then(|mut market| market.status());
        status.is_ok_and(|status| status.rows[0].1.iter().sum::<u64>() == ticks)
    });
}

fn await_ended_days(scene: &Scene, count: usize) {
    eventually("the day has ended", || {
        let days = tickweir_journal::days(&scene.path("data")).unwrap();
        let is_whole = |day: &&tickweir_journal::DayJournal| {
            day.is_ended().unwrap_or(false) && day.has_rows().unwrap_or(false)
        };
        days.iter().filter(is_whole).count() == count
    });
}

fn await_log(scene: &Scene, name: &str, words: &str) {
    eventually(words, || scene.read(&format!("{name}.err")).contains(words));
}

/// Every table that the journals give, as CSV. Nothing may be writing them.
fn tables(scene: &Scene) -> BTreeMap<String, String> {
    let _ = fs::remove_dir_all(scene.path("out"));
    let mut days = tickweir_journal::days(&scene.path("data")).unwrap();
    days.retain(|day| day.has_rows().unwrap());
    let days: String = days.iter().map(|day| format!(" data/journal/{day}")).collect();
    scene.output(&format!("replay --out out {days}"));
    let files = fs::read_dir(scene.path("out")).unwrap().map(|file| file.unwrap().path());
    let name = |path: &std::path::Path| path.file_stem().unwrap().to_str().unwrap().to_owned();
    files.map(|path| (name(&path), fs::read_to_string(path).unwrap())).collect()
}

/// Ends the origin's day, stops both, and compares all their rows.
#[track_caller]
fn assert_same_day(origin: (&Scene, Process), downstream: (&Scene, Process)) {
    origin.0.output("end-day @");
    await_ended_days(downstream.0, 1);
    origin.1.stop();
    downstream.1.stop();
    assert_same_tables(origin.0, downstream.0);
}

#[track_caller]
fn assert_same_tables(origin: &Scene, downstream: &Scene) {
    let (wanted, found) = (tables(origin), tables(downstream));
    assert!(wanted["tick"].lines().count() > 1);
    for (table, rows) in &wanted {
        let first = rows.lines().zip(found[table].lines()).find(|(ours, theirs)| ours != theirs);
        assert!(found[table] == *rows, "`{table}` differs, first at {first:?}");
    }
}
