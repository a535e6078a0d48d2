//! The monitor's listener beside a real pipeline.

use crate::support::*;
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashSet};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use tickweir_client::Sequencing;

const LISTEN: &str = "[monitor]\nlisten = '127.0.0.1:0'\n";
const ALWAYS_OPEN: &str = "sessions = ['00:00-24:00']\nweekends = true\n";

struct Site(String);

impl Site {
    /// The last address that was printed to `log`.
    fn in_log(scene: &Scene, log: &str) -> Self {
        let address =
            || Some(scene.read(log).rsplit_once("http://")?.1.split_once('/')?.0.to_owned());
        eventually("the address is printed", || address().is_some());
        let site = Self(address().unwrap());
        eventually("it has started", || site.get("/api/status").0 == 200);
        site
    }

    fn start(scene: &Scene) -> (Process, Self) {
        (scene.run(), Self::in_log(scene, "run.err"))
    }

    fn send(&self, request: &str) -> String {
        let (mut stream, mut answer) = (TcpStream::connect(&self.0).unwrap(), Vec::new());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        // A refusal may close the connection before the request is through.
        let _ = stream.write_all(request.as_bytes());
        let _ = stream.read_to_end(&mut answer);
        String::from_utf8(answer).unwrap()
    }

    fn get_as(&self, host: &str, path: &str) -> (u16, String) {
        let answer =
            self.send(&format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"));
        let (head, body) = answer.split_once("\r\n\r\n").unwrap_or(("HTTP/1.1 000", ""));
        (head[9..12].parse().unwrap(), body.to_owned())
    }

    fn get(&self, path: &str) -> (u16, String) {
        self.get_as(&self.0, path)
    }

    fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get(path).1).unwrap_or_default()
    }

    #[track_caller]
    fn await_metric(&self, name: &str, value: f64) {
        eventually(&format!("{name} is {value}"), || {
            let text = self.get("/metrics").1;
            let mut values =
                text.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
            values.next().is_some_and(|found| found.parse() == Ok(value))
        });
    }

    /// Each point as the cells of a `flow` row, from `time` on, without `sym`.
    fn points(&self, sym: &str) -> Vec<Point> {
        let chart = &self.json(&format!("/api/stock?sym={sym}"))["flow"];
        let mut columns = vec![&chart["time"], &chart["turnover"]];
        for side in ["sell", "buy"] {
            let of = |what, size| &chart[format!("{side}_{what}")][size];
            columns.extend((0..4).flat_map(|size| [of("amount", size), of("count", size)]));
        }
        let point = |at| columns.iter().map(|cells| exact(cells[at].as_f64().unwrap())).collect();
        (0..chart["time"].as_array().map_or(0, Vec::len)).map(point).collect()
    }

    /// Waits until every stock is ranked by its last row.
    fn await_ranking(&self, truth: &Truth) {
        let last = |(sym, rows): (&String, &Vec<Point>)| {
            let row = rows.last().unwrap();
            (row[14] + row[16] - row[6] - row[8], sym.clone(), row[1])
        };
        let expected = HashSet::<_>::from_iter(truth.iter().map(last));
        eventually("the ranking is that of the last rows", || {
            let page = self.json("/api/ranking");
            let rows = page["rows"].as_array().unwrap().iter().map(|row| {
                let number = |key: &str| exact(row[key].as_f64().unwrap());
                (number("net_inflow"), row["sym"].as_str().unwrap().to_owned(), number("turnover"))
            });
            let rows = Vec::from_iter(rows);
            assert!(rows.is_sorted_by(|a, b| a.0 >= b.0));
            HashSet::from_iter(rows) == expected
        });
    }
}

type Point = Vec<i64>;
type Truth = BTreeMap<String, Vec<Point>>;

fn exact(number: f64) -> i64 {
    (number * 1e4).round() as i64
}

/// Every `flow` row of the journal, by stock.
fn truth(scene: &Scene) -> Truth {
    // Counters are published now and then, so only the second change is sure to be after the push.
    let mut inputs = scene.counter("inputs");
    for _ in 0..2 {
        eventually("a timer is counted", || scene.counter("inputs") > inputs);
        inputs = scene.counter("inputs");
    }
    eventually("the journal has it all", || scene.counter("journal_written") >= inputs);
    let mut truth = Truth::new();
    for line in scene.output("replay data --print flow").lines().skip(1) {
        let cells = Vec::from_iter(line.split(','));
        let clock =
            cells[0][11..].split(':').fold(0.0, |sum, it| 60.0 * sum + it.parse::<f64>().unwrap());
        let numbers = cells[2..19].iter().map(|cell| cell.parse().unwrap());
        truth
            .entry(cells[1].to_owned())
            .or_default()
            .push([clock].into_iter().chain(numbers).map(exact).collect());
    }
    truth
}

fn minute_ends(rows: &[Point]) -> Vec<Point> {
    let minutes = rows.chunk_by(|a, b| a[0] / exact(60.0) == b[0] / exact(60.0));
    minutes.map(|minute| minute[minute.len() - 1].clone()).collect()
}

fn push_day(scene: &Scene, options: &str) {
    scene.output(&format!("simulate --push --instance {} {options}", scene.instance));
}

#[test]
fn charts_hold_every_minute_of_the_day_and_outlast_a_reboot() {
    let scene = Scene::new(LISTEN);
    let (pipeline, site) = Site::start(&scene);
    push_day(&scene, "--stocks 6 --events 20000");
    let truth = truth(&scene);
    let check = |site: &Site| {
        site.await_ranking(&truth);
        for (sym, rows) in &truth {
            let points = site.points(sym);
            assert!(
                points.len() <= 256 && points.iter().all(|point| rows.contains(point)),
                "{sym}"
            );
            assert_eq!(minute_ends(&points), minute_ends(rows), "{sym}");
        }
    };
    check(&site);
    pipeline.stop();

    // Shared memory is gone, the file has a torn tail, and the new rings hold little of the day.
    scene.segments().iter().for_each(|segment| std::fs::remove_file(segment).unwrap());
    let mut file = std::fs::File::options().append(true).open(scene.path("data/monitor/charts"));
    file.as_mut().unwrap().write_all(&[7; 200]).unwrap();
    scene.configure(&format!("shm_budget = '11.5MiB'\nmax_symbols = 512\n{LISTEN}"));
    let (_pipeline, site) = Site::start(&scene);
    let ring =
        scene.market().catalog().tables.iter().find(|it| it.schema.name == "flow").unwrap().slots;
    assert!(2 * ring < truth.values().map(Vec::len).sum(), "{ring}");
    check(&site);
}

#[test]
fn a_lap_costs_detail_and_makes_nothing_wrong() {
    let scene = Scene::new(&format!("shm_budget = '12MiB'\n{LISTEN}"));
    let (pipeline, _) = Site::start(&scene);
    // Its only trade is long overwritten when the monitor next looks.
    let mut producer = scene.producer();
    let lone = tickweir_schema::Tick { channel: 9, ..trade(1) };
    producer.push_tick(&name("688999.SH"), &lone).unwrap();
    producer.flush(PATIENCE).unwrap();
    push_day(&scene, "--stocks 40 --events 30000");
    let truth = truth(&scene);
    drop(pipeline);
    std::fs::remove_dir_all(scene.path("data/monitor")).unwrap();
    let (_pipeline, site) = Site::start(&scene);
    site.await_ranking(&truth);
    for (sym, rows) in &truth {
        let points = site.points(sym);
        assert!(points.iter().all(|point| rows.contains(point)) && points.last() == rows.last());
    }
    assert!(site.points("600000.SH")[0][0] > exact(13.0 * 3600.0), "it was not lapped");
}

#[test]
fn a_new_day_starts_afresh_and_frees_the_old() {
    let scene = Scene::new(LISTEN);
    let (pipeline, site) = Site::start(&scene);
    let mut producer = scene.producer();
    push_trades(&mut producer, 1..=5);
    eventually("it is ranked", || site.json("/api/ranking")["rows"][0]["turnover"] == 5_000.0);
    scene.output("end-day @");
    eventually("it is gone", || site.json("/api/ranking")["count"] == 0);
    // It takes the id that 600000.SH had, and has to be escaped both ways.
    producer.push_tick(&name("<\"&平.SZ"), &trade(1)).unwrap();
    eventually("the new day is ranked", || site.json("/api/ranking")["count"] == 1);
    assert_eq!(site.points("%3C%22%26%E5%B9%B3.SZ")[0][1], exact(1_000.0));
    assert_eq!(site.json("/api/ranking")["rows"][0]["sym"], "<\"&平.SZ");
    assert_eq!(site.points("600000.SH"), [] as [Point; 0]);
    site.await_metric("tickweir_table_rows_total{table=\"flow\"}", 1.0);
    eventually("yesterday is unmapped", || {
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", pipeline.0.id())).unwrap();
        !maps.lines().any(|line| line.contains(".tables") && line.ends_with("(deleted)"))
    });
}

#[test]
fn metrics_count_what_went_wrong_and_health_follows_the_feed() {
    // It takes the connection, and never answers the logon.
    let gateway = TcpListener::bind("127.0.0.1:0").unwrap();
    let scene = Scene::new(&format!(
        "sequencing.gap_wait = '1ms'\nkdb.listen = '127.0.0.1:0'\n[[szse]]\naddress = '{}'\n\
         {LISTEN}{ALWAYS_OPEN}stale_after = '1s'",
        gateway.local_addr().unwrap()
    ));
    let (_pipeline, site) = Site::start(&scene);
    let mut producer = scene.producer();
    producer.set_sequencing(Sequencing::Gapless);
    push_trades(&mut producer, [1, 1, 4]);
    site.await_metric("tickweir_gaps_total", 1.0);
    let order = tickweir_schema::Tick { kind: tickweir_schema::Kind::ADD, ..trade(5) };
    producer.push_tick(&name("600000.SH"), &order).unwrap();
    for (metric, value) in [
        ("missing_ticks", 2.0),
        ("incomplete_books", 1.0),
        ("rejected_rows_total{reason=\"duplicate\"}", 1.0),
        ("feed_rows_total{feed=\"sse\"}", 3.0),
        ("feed_rows_total{feed=\"szse\"}", 0.0),
        ("table_rows_total{table=\"trade\"}", 2.0),
        // The gateway's, the kdb+ server's and ours.
        ("connections{kind=\"producer\"}", 3.0),
        ("gateways_down", 1.0),
        ("journal_sync_lag_seconds", 0.0),
        ("feed_stale{feed=\"sse\"}", 1.0),
    ] {
        site.await_metric(&format!("tickweir_{metric}"), value);
    }
    let log = scene.read("run.err");
    let kdb = log.split_once("can connect to ").unwrap().1.lines().next().unwrap();
    let mut client = TcpStream::connect(kdb).unwrap();
    client.write_all(b"user:\x03\0").unwrap();
    site.await_metric("tickweir_connections{kind=\"kdb\"}", 1.0);

    let (code, said) = site.get("/healthz");
    assert!(code == 503 && said.contains("`sse` is stale"), "{said}");
    assert!(scene.output("status @").contains("`sse` is stale"));
    let mut numbers = 6..;
    eventually("it is healthy again", || {
        push_trades(&mut producer, numbers.next());
        site.get("/healthz") == (200, "ok\n".to_owned())
    });
}

#[test]
fn sync_lag_grows_until_the_journal_is_synced() {
    let scene = Scene::new(&format!("journal.sync_interval = '1h'\n{LISTEN}"));
    let (_pipeline, site) = Site::start(&scene);
    push_trades(&mut scene.producer(), [1]);
    let lag = || site.json("/api/status")["counters"]["journal_lag_ms"].as_u64();
    eventually("it lags", || lag() > Some(500));
}

#[test]
fn a_book_comes_from_whichever_table_there_is() {
    let own_flow = "[[table]]\nname = 'flow'\ncolumns = ['time timestamp', 'sym symbol']\n";
    for (settings, orders) in [
        ("book.depth = 3\n", json!(1)),
        ("tables = ['quote']\n", json!(null)),
        (own_flow, json!(1)),
    ] {
        let scene = Scene::new(&format!("{settings}{LISTEN}"));
        let (_pipeline, site) = Site::start(&scene);
        let order = tickweir_schema::Tick { kind: tickweir_schema::Kind::ADD, ..trade(1) };
        scene.producer().push_tick(&name("600000.SH"), &order).unwrap();
        let expected = json!([{ "price": 10.0, "qty": 100, "orders": orders }]);
        eventually("it is shown", || {
            site.json("/api/stock?sym=600000.SH")["book"]["bids"] == expected
        });
    }
}

#[test]
fn the_listener_refuses_strange_names_and_too_much() {
    let scene = Scene::new(&format!("{LISTEN}hosts = ['proxy.test']"));
    let (_pipeline, site) = Site::start(&scene);
    for host in ["localhost:1", "127.0.0.1", "[::1]:80", "PROXY.test:443"] {
        assert_eq!(site.get_as(host, "/").0, 200, "{host}");
    }
    for host in ["rebound.test", "localhost.rebound.test", "127.0.0.1.rebound.test:80", "a b"] {
        for path in ["/", "/metrics", "/api/ranking"] {
            assert_eq!(site.get_as(host, path).0, 403, "{host}");
        }
    }
    assert!(site.send("GET / HTTP/1.0\r\n\r\n").contains("default-src 'self'"));
    assert!(
        site.send("POST /metrics HTTP/1.0\r\nContent-Length: 9999999999\r\n\r\n").contains(" 405 ")
    );
    assert!(
        site.send(&format!("GET / HTTP/1.1\r\nCookie: {}", "x".repeat(40_000))).contains(" 431 ")
    );
    for query in ["ranking?offset=-1", "ranking?order=x", "stock"] {
        assert_eq!(site.get(&format!("/api/{query}")).0, 400, "{query}");
    }
    assert_eq!(site.get(&format!("/api/ranking?offset={0}&limit={0}", u64::MAX)).0, 200);
    assert_eq!(site.get(&format!("/api/stock?sym={}%00", "x".repeat(99))).0, 200);

    let mut idle = Vec::new();
    eventually("connections are refused", || {
        idle.extend((0..16).map(|_| TcpStream::connect(&site.0).unwrap()));
        assert!(idle.len() < 600);
        site.get("/").0 != 200
    });
    eventually("idle ones are dropped", || site.get("/").0 == 200);
}

#[test]
fn a_taken_port_stops_a_run_and_not_the_demo() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let scene = Scene::new(&format!("monitor.listen = '{}'", taken.local_addr().unwrap()));
    scene.refuses("run @", &["`[monitor] listen`", "in use"]);
    scene.write(
        "demo.toml",
        &format!("monitor.listen = '0.0.0.0:{}'", taken.local_addr().unwrap().port()),
    );
    let _demo = scene.spawn(
        "demo",
        &format!("demo --config demo.toml --instance {} --rate 2000", scene.instance),
    );
    let site = Site::in_log(&scene, "demo.out");
    assert!(site.0.starts_with("127.0.0.1:"));
    eventually("stocks are ranked", || site.json("/api/ranking")["count"].as_u64() > Some(10));
    eventually("it is healthy", || site.get("/healthz").0 == 200);
}
