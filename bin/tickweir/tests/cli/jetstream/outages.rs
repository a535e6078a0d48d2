//! Each input arrives once, whatever stops, doubles or loses its tail.

use super::*;
use rustix::process::{Pid, Signal, kill_process};
use tickweir_client::Next;
use tickweir_schema::{Flow, Tick};

/// Leaves what a power cut would: a shorter journal, and no shared memory.
fn cut_power(scene: &Scene, process: Process, journal_bytes: impl Fn(u64) -> u64) {
    drop(process);
    scene.segments().into_iter().for_each(|segment| drop(fs::remove_file(segment)));
    let file = fs::File::options().write(true).open(scene.journal()).unwrap();
    file.set_len(journal_bytes(file.metadata().unwrap().len())).unwrap();
}

#[test]
fn a_broker_that_is_absent_frozen_or_killed_holds_up_only_the_downstream() {
    let Some(mut rig) = Rig::with_server("max_payload: 8192") else { return };
    rig.nats.kill();
    let host = rig.downstream("");
    let (downstream, _bridge, origin) = (host.run(), rig.bridge(), rig.origin.run());
    rig.push(1..=1);
    eventually("it shows as down", || host.counter("gateways_down") == 1);
    rig.nats.start();
    // A lone tick waits for no others.
    await_ticks(&host, 1);
    let mut flow = host.subscribe::<Flow>();
    eventually("it shows as up", || host.counter("gateways_up") == 1);

    let server = Pid::from_raw(rig.nats.pid().unwrap() as i32).unwrap();
    kill_process(server, Signal::STOP).unwrap();
    rig.push(2..=3_000);
    eventually("the lag shows", || host.counter("jetstream_lag_ms") > 500);
    rig.nats.kill();
    eventually("the outage shows", || host.counter("gateway_disconnects") > 0);
    rig.nats.start();
    for count in 1..=3_000 {
        assert_eq!(next_row(&mut flow).buy_count[0], count);
    }
    assert_same_day((&rig.origin, origin), (&host, downstream));
    assert_eq!(next(&mut flow), Next::EndOfDay);
    assert_stream_has_each_input_once(&rig.nats, &rig.origin);
}

#[test]
fn a_second_bridge_is_refused_or_harmless() {
    let Some(rig) = Rig::new() else { return };
    let host = rig.downstream("");
    let (origin, _bridge, downstream) = (rig.origin.run(), rig.bridge(), host.run());
    await_log(&rig.origin, "bridge", "connected");
    rig.origin.refuses("bridge @", &["another bridge is publishing"]);
    // As if on another host that mounts the journals.
    fs::create_dir(rig.origin.path("mounted")).unwrap();
    std::os::unix::fs::symlink("../data/journal", rig.origin.path("mounted/journal")).unwrap();
    let _twin = rig.origin.spawn("bridge", "bridge --data-dir mounted @");
    let (mut producer, mut seq) = (rig.origin.producer(), 0);
    eventually("they have collided often", || {
        for channel in 1..=4 {
            seq += 1;
            let tick = Tick { channel, ..trade(seq) };
            producer.push_tick(&name(&format!("60000{channel}.SH")), &tick).unwrap();
        }
        rig.origin.read("bridge.err").matches("is another one running").count() >= 6
    });
    producer.flush(PATIENCE).unwrap();

    let stranger = Scene::new(&rig.section("bridge"));
    stranger.refuses("bridge @", &["another origin's", "--republish"]);
    assert_same_day((&rig.origin, origin), (&host, downstream));
    assert_stream_has_each_input_once(&rig.nats, &rig.origin);
}

/// Publishes a day of four channels as one batch, and gives its five messages.
fn one_batch(rig: &Rig) -> Vec<(String, Vec<u8>)> {
    rig.origin.output("simulate --events 500 --stocks 8 --out files");
    rig.origin.output("replay files --data-dir data @");
    rig.bridge_once();
    assert_eq!(last_sequence(&rig.nats), 5);
    (1..=5).map(|sequence| stored(&rig.nats, sequence)).collect()
}

fn make_stream_of(nats: &Nats, messages: &[(String, Vec<u8>)]) {
    assert_eq!(api(nats, "STREAM.DELETE.tickweir", Value::Null)["success"], true);
    api(nats, "STREAM.CREATE.tickweir", json!({ "name": "tickweir", "subjects": ["tickweir.>"] }));
    messages.iter().for_each(|(subject, payload)| drop(nats.request(subject, payload).unwrap()));
    assert_eq!(last_sequence(nats), messages.len() as u64);
}

#[test]
fn a_half_published_batch_is_finished_with_the_same_messages() {
    let Some(rig) = Rig::new() else { return };
    let messages = one_batch(&rig);
    let mut subjects: Vec<_> = messages.iter().map(|(subject, _)| &subject[9..]).collect();
    subjects.sort_unstable();
    assert_eq!(subjects, ["batch", "sse.1", "sse.2", "szse.2011", "szse.2012"]);
    make_stream_of(&rig.nats, &messages[..3]);
    let host = rig.downstream("from = '2024-01-01'");
    let downstream = host.run();
    await_log(&host, "run", "connected");
    rig.bridge_once();
    rig.bridge_once();
    assert_eq!(last_sequence(&rig.nats), 5);
    assert!((1..=5).map(|sequence| stored(&rig.nats, sequence)).eq(messages));
    await_ended_days(&host, 1);
    downstream.stop();
    assert_same_tables(&rig.origin, &host);
}

#[test]
fn strangers_messages_are_passed_over_and_a_later_format_is_refused() {
    let Some(rig) = Rig::new() else { return };
    let mut messages = one_batch(&rig);
    let mut later_format = messages[0].clone();
    later_format.1[4] = 2;
    messages[2] = ("tickweir.other".to_owned(), b"hello".to_vec());
    messages.insert(0, ("tickweir.batch".to_owned(), b"hello".to_vec()));
    make_stream_of(&rig.nats, &messages[..4]);
    rig.bridge_once();
    let host = rig.downstream("from = '2024-01-01'");
    let downstream = host.run();
    await_ended_days(&host, 1);
    eventually("they are counted", || host.counter("gateway_bad_frames") == 2);
    rig.nats.request(&later_format.0, &later_format.1).unwrap();
    assert!(!downstream.wait().success());
    await_log(&host, "run", "message 10 of stream `tickweir`: it is in format 2");
    rig.origin.refuses("bridge @", &["message 10", "format 2"]);
    assert_same_tables(&rig.origin, &host);
}

#[test]
fn a_downstream_goes_on_from_wherever_a_power_cut_leaves_its_journal() {
    let Some(mut rig) = Rig::new() else { return };
    let (host, origin) = (rig.downstream(""), rig.origin.run());
    // Batches of a megabyte, so that the journal's frames end inside them.
    rig.push(1..=40_000);
    let _bridge = rig.bridge();
    let mut downstream = host.run();
    for (tenths, loses_stream) in [(9, false), (2, false), (5, true)] {
        await_ticks(&host, 40_000);
        eventually("it is all written", || host.counter("journal_written") > 40_000);
        cut_power(&host, downstream, |bytes| bytes * tenths / 10);
        if loses_stream {
            // The next stream is cut into other batches.
            rig.nats.kill();
            fs::remove_dir_all(rig.origin.path("nats/store")).unwrap();
            rig.nats.configure("max_payload: 70000");
            rig.nats.start();
        }
        downstream = host.run();
    }
    assert_same_day((&rig.origin, origin), (&host, downstream));
}

#[test]
fn an_origin_that_lost_only_what_was_unpublished_just_goes_on() {
    let Some(rig) = Rig::new() else { return };
    let (host, origin) = (rig.downstream(""), rig.origin.run());
    rig.push(1..=100);
    rig.bridge_once();
    let (downstream, published) = (host.run(), fs::metadata(rig.origin.journal()).unwrap().len());
    await_ticks(&host, 100);
    rig.push(101..=200);
    cut_power(&rig.origin, origin, |_| published + 5);
    let (origin, _bridge) = (rig.origin.run(), rig.bridge());
    rig.push(151..=300);
    assert_same_day((&rig.origin, origin), (&host, downstream));
    assert_stream_has_each_input_once(&rig.nats, &rig.origin);
}

#[test]
fn downstreams_start_the_day_again_if_the_origin_loses_what_was_published() {
    let Some(rig) = Rig::new() else { return };
    let (host, mut origin, mut bridge) = (rig.downstream(""), rig.origin.run(), rig.bridge());
    let downstream = host.run();
    rig.push(1..=100);
    let kept = fs::metadata(rig.origin.journal()).unwrap().len();
    rig.push(101..=200);
    await_ticks(&host, 200);
    // First under a bridge that keeps running, then with the file longer than before.
    for (ticks, stops_bridge) in [(150, false), (900, true)] {
        if stops_bridge {
            bridge.signal(Signal::TERM);
            eventually("the bridge stops", || bridge.has_exited());
        }
        cut_power(&rig.origin, origin, |_| kept);
        origin = rig.origin.run();
        rig.push((101..=ticks).map(|seq| seq + ticks));
        if stops_bridge {
            bridge = rig.bridge();
        }
        await_ticks(&host, ticks as u64);
    }
    let late = rig.downstream("");
    let late_downstream = late.run();
    await_ticks(&late, 900);
    assert_same_day((&rig.origin, origin), (&host, downstream));
    await_ended_days(&late, 1);
    late_downstream.stop();
    assert_same_tables(&rig.origin, &late);
    assert_eq!(host.read("run.err").matches("is kept in").count(), 2);
    assert!(!late.read("run.err").contains("afresh"));
}
