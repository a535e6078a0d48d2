//! What the stream has dropped is reported exactly.

use super::*;

/// Drops the messages before `sequence`, as a limit on age or size would.
fn drop_before(nats: &Nats, sequence: u64) {
    assert_eq!(api(nats, "STREAM.PURGE.tickweir", json!({ "seq": sequence }))["success"], true);
}

/// Publishes more trades, and gives the first new head's number and the inputs before it.
fn publish(rig: &Rig, numbers: std::ops::RangeInclusive<i64>) -> (u64, u64) {
    let sequence = last_sequence(&rig.nats) + 1;
    rig.push(numbers);
    rig.bridge_once();
    (sequence, span(&stored(&rig.nats, sequence).1)[0])
}

#[test]
fn a_stream_that_has_emptied_gets_nothing_twice() {
    let Some(rig) = Rig::new() else { return };
    rig.origin.configure(&(rig.section("bridge") + "max_age = '2h'\nmax_bytes = '1MiB'"));
    let (host, origin) = (rig.downstream(""), rig.origin.run());
    publish(&rig, 1..=10);
    let config = &api(&rig.nats, "STREAM.INFO.tickweir", json!({}))["config"];
    assert_eq!([&config["max_age"], &config["max_bytes"]], [7_200_000_000_000_i64, 1 << 20]);
    let downstream = host.run();
    await_ticks(&host, 10);
    downstream.stop();
    let last = last_sequence(&rig.nats);
    let mut messages = (1..=last).map(|sequence| stored(&rig.nats, sequence));
    let published = span(&messages.rfind(|(subject, _)| subject == "tickweir.batch").unwrap().1)[1];
    drop_before(&rig.nats, last + 1);
    assert_eq!(publish(&rig, 11..=20), (last + 1, published));
    let (downstream, _bridge) = (host.run(), rig.bridge());
    assert_same_day((&rig.origin, origin), (&host, downstream));
}

#[test]
fn a_hole_in_the_newest_day_stops_the_downstream_until_it_is_republished() {
    let Some(rig) = Rig::new() else { return };
    let (host, late, origin) = (rig.downstream(""), rig.downstream(""), rig.origin.run());
    publish(&rig, 1..=10);
    let downstream = host.run();
    await_ticks(&host, 10);
    downstream.stop();
    let ((_, held), (kept, dropped)) = (publish(&rig, 11..=20), publish(&rig, 21..=30));
    drop_before(&rig.nats, kept);
    let hole = format!("lacks inputs {} to {dropped} of the origin's day", held + 1);
    host.refuses("run @", &[&hole, &format!("before its message {kept}"), "--republish"]);
    late.refuses("run @", &[&format!("lacks inputs 1 to {dropped} "), "set `from`"]);

    let before = last_sequence(&rig.nats);
    let _bridge = rig.origin.spawn("bridge", "bridge --republish @");
    eventually("it is published again", || last_sequence(&rig.nats) > before);
    let (downstream, late_downstream) = (host.run(), late.run());
    await_ticks(&late, 30);
    assert_same_day((&rig.origin, origin), (&host, downstream));
    assert!(!host.read("run.err").contains("afresh"));
    await_ended_days(&late, 1);
    late_downstream.stop();
    assert_same_tables(&rig.origin, &late);
}

#[test]
fn earlier_days_that_were_dropped_are_named_and_left_behind() {
    let Some(rig) = Rig::new() else { return };
    let (host, _origin) = (rig.downstream(""), rig.origin.run());
    publish(&rig, 1..=10);
    let downstream = host.run();
    await_ticks(&host, 10);
    downstream.stop();
    let (_, held) = publish(&rig, 11..=20);
    let mut kept = 0;
    for trades in [2, 3] {
        rig.origin.output("end-day @");
        rig.bridge_once();
        publish(&rig, 1..=1);
        (kept, _) = publish(&rig, 2..=trades);
    }
    rig.origin.output("end-day @");
    publish(&rig, 1..=4);
    drop_before(&rig.nats, kept);

    let downstream = host.run();
    await_ticks(&host, 4);
    eventually("they are counted", || host.counter("jetstream_losses") == 3);
    downstream.stop();
    let (said, days) =
        (host.read("run.err"), tickweir_journal::days(&rig.origin.path("data")).unwrap());
    let tail = format!("lacks the origin's day {} from input {} on", days[0], held + 1);
    assert!(said.contains(&tail) && tables(&host)["rejected"].contains(&tail), "{said}");
    assert!(said.contains(&format!("lacks the origin's day {}, and any other", days[1])), "{said}");
    assert!(said.contains(&format!("of the origin's day {}, before its message {kept}", days[2])));
}

#[test]
fn a_republished_day_is_found_past_days_that_were_dropped() {
    let Some(rig) = Rig::new() else { return };
    let (host, _origin) = (rig.downstream("from = 2020-01-01"), rig.origin.run());
    publish(&rig, 1..=1);
    rig.origin.output("end-day @");
    publish(&rig, 1..=2);
    drop_before(&rig.nats, publish(&rig, 3..=5).0);
    host.refuses("run @", &["and any other", "lacks inputs 1 to"]);
    rig.origin.output("bridge --once --republish @");
    let _downstream = host.run();
    await_ticks(&host, 5);
}
