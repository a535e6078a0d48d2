//! A market split over two hosts, and a standby, while things are killed.

use super::*;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tickweir_client::Sequencing;
use tickweir_schema::{Money, NULL_I32, Name, Tick, Timestamp};
use tickweir_simulator::{Settings, Simulator};

const EVENTS: u64 = 20_000;
const RECIPE: &str = r#"
sequencing.gap_wait = "30ms"

[[table]]
name = "limits"
columns = ["sym symbol", "most i64"]
file = "limits.csv"

[[table]]
name = "notes"
columns = ["sym symbol", "other symbol"]

[[engine]]
name = "limited"
kind = "lookup_join"
left = "trade"
right = "limits"
by = ["sym"]
select = ["qty", "most"]

[[engine]]
name = "pulse"
kind = "time_series"
input = "trade"
by = ["sym"]
window = "100ms"
use_system_time = true
select = ["sum(qty) AS volume"]
"#;

/// Pushes a simulated day with every kind of trouble in it, as far as `allowed` says.
fn push_market(origin: &Scene, allowed: &AtomicU64) {
    let day =
        Simulator::new(Settings { stocks: 24, channels: 2, events: EVENTS, ..Settings::default() });
    let (symbols, mut producer) = (day.symbols().clone(), origin.producer());
    let notes = producer.table("notes").unwrap();
    producer.set_sequencing(Sequencing::Gapless);
    for (tick, index) in day.zip(0..) {
        eventually("the test goes on", || index < allowed.load(Relaxed));
        let own = *symbols.name(tick.sym);
        let mut push = |name: &Name, tick| producer.push_tick(name, &tick).unwrap();
        match index % 5_000 {
            1_000 => {}
            2_000 => push(&own, Tick { qty: -1, price: Money::NULL, time: Timestamp(-1), ..tick }),
            _ => push(&own, tick),
        }
        match index % 5_000 {
            3_000 => push(&own, tick),
            3_500 => push(&own, Tick { channel: tick.channel ^ 3, ..tick }),
            4_000 => push(&name("AAPL"), Tick { channel: NULL_I32, ..tick }),
            _ if index % 100 == 0 => {
                let lone =
                    Tick { channel: NULL_I32, time: tick.time, ..trade(index as i64 / 200 + 1) };
                push(&name(["699999.SH", "399999.SZ"][index as usize / 100 % 2]), lone);
            }
            _ => {}
        }
        if index % 100 == 0 {
            producer.push(&notes, &[0; 8], &[own, name(&format!("note-{}", index % 700))]).unwrap();
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    producer.flush(PATIENCE).unwrap();
}

fn by_symbol(csv: &str) -> BTreeMap<&str, Vec<&str>> {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    let all = column(csv, "sym").into_iter().zip(csv.lines().skip(1));
    for (sym, row) in all.filter(|(_, row)| !row.contains(",late,ranks,")) {
        rows.entry(sym).or_default().push(row);
    }
    rows
}

/// Each symbol has all the origin's rows on one host or both, and nowhere any others.
fn assert_split(table: &str, origin: &str, halves: [&str; 2]) {
    let (wanted, mut found) = (by_symbol(origin), BTreeMap::new());
    for (sym, rows) in halves.into_iter().flat_map(by_symbol) {
        let first = wanted[sym].iter().zip(&rows).find(|(theirs, ours)| theirs != ours);
        assert!(wanted[sym] == rows, "`{table}` differs for {sym}, first at {first:?}");
        let is_twice = found.insert(sym, rows).is_some();
        assert!(!is_twice || ["limits", "notes", "rejected"].contains(&table), "{table}: {sym}");
    }
    assert!(found.keys().eq(wanted.keys()), "`{table}` lacks a symbol");
}

#[test]
fn downstreams_that_split_the_channels_equal_the_origin_whatever_is_killed() {
    if !Nats::is_installed() {
        return;
    }
    let origin = Scene::new("");
    let mut nodes = Nats::cluster(&origin.path("nats"));
    let recipe = |name| {
        fs::read_to_string(format!("{}/../../recipes/{name}.toml", env!("CARGO_MANIFEST_DIR")))
    };
    let recipe = RECIPE.to_owned() + &recipe("bars").unwrap() + &recipe("market-rank").unwrap();
    let servers = servers(&nodes);
    origin.configure(&format!("{recipe}[bridge]\n{servers}"));
    origin.write("limits.csv", "sym,most\n600000.SH,5\n000001.SZ,7\n");
    let hosts = [
        "channels = ['sse.1', 'szse.2012', 'none']",
        "channels = ['SZSE.2011', 'sse.2']\n[placement]\npin = false\nshards = 2",
        "",
    ]
    .map(|keys| Scene::new(&format!("{recipe}[jetstream]\n{servers}{keys}")));
    let (pipeline, mut bridge) = (origin.run(), origin.spawn("bridge", "bridge @"));
    let mut downstreams = Vec::from(hosts.each_ref().map(Scene::run));

    let allowed = AtomicU64::new(0);
    // Lets another quarter of the day go, and returns while that is on its way downstream.
    let go_on = || {
        let before = hosts.each_ref().map(|host| host.counter("ticks"));
        allowed.fetch_add(EVENTS / 4, Relaxed);
        eventually("every downstream has more", || {
            hosts.iter().zip(before).all(|(host, before)| host.counter("ticks") > before)
        });
    };
    std::thread::scope(|scope| {
        scope.spawn(|| push_market(&origin, &allowed));
        eventually("all are connected", || {
            hosts.iter().all(|host| host.counter("gateway_connects") > 0)
        });
        go_on();
        let mut leader = None;
        eventually("the stream has a leader", || {
            let info = api(&nodes[0], "STREAM.INFO.tickweir", json!({}));
            leader = nodes.iter().position(|node| info["cluster"]["leader"] == node.name());
            leader.is_some() && info["config"]["num_replicas"] == 3
        });
        nodes[leader.unwrap()].kill();
        nodes.swap(leader.unwrap(), 2);
        go_on();
        bridge.0.kill().unwrap();
        bridge.0.wait().unwrap();
        bridge = origin.spawn("bridge", "bridge @");
        go_on();
        drop(downstreams.remove(0));
        downstreams.push(hosts[0].run());
        allowed.store(u64::MAX, Relaxed);
    });

    // What strategies see in shared memory.
    let latest = |scene: &Scene| scene.output("tail flow --latest @");
    eventually("the standby's latest flow is the origin's", || {
        latest(&hosts[2]) == latest(&origin)
    });
    eventually("the halves' latest flow is the origin's", || {
        let (whole, halves) = (latest(&origin), [latest(&hosts[0]), latest(&hosts[1])]);
        by_symbol(&whole) == halves.iter().flat_map(|half| by_symbol(half)).collect()
    });
    assert!(origin.counter("gaps") > 0 && origin.counter("rejected_duplicate") > 0);

    origin.output("end-day @");
    hosts.iter().for_each(|host| await_ended_days(host, 1));
    downstreams.into_iter().chain([pipeline, bridge]).for_each(Process::stop);
    assert_stream_has_each_input_once(&nodes[0], &origin);
    assert_same_tables(&origin, &hosts[2]);
    let (whole, halves) = (tables(&origin), [tables(&hosts[0]), tables(&hosts[1])]);
    // `ranks` compares stocks, so a half ranks only its own, and finds other rows late.
    for (table, rows) in whole.iter().filter(|(table, _)| *table != "ranks") {
        assert!(rows.lines().count() > 2, "`{table}` is empty");
        assert_split(table, rows, [&halves[0][table], &halves[1][table]]);
    }
}
