//! Crashes, deleted segments and failing disks.

use crate::support::*;
use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;
use tickweir_client::{Error, Next};
use tickweir_schema::*;

/// Each stock's lines of printed flow, without the `incomplete` flag.
fn by_stock(printed: &str) -> BTreeMap<&str, Vec<&str>> {
    let mut stocks = BTreeMap::<_, Vec<_>>::new();
    for line in printed.lines().skip(1) {
        stocks
            .entry(line.split(',').nth(1).unwrap())
            .or_default()
            .push(line.rsplit_once(',').unwrap().0);
    }
    stocks
}

#[test]
fn a_hundred_kills_under_a_lossy_gateway_change_no_row() {
    let (scene, mut random) = (Scene::new(""), fastrand::Rng::with_seed(4));
    let market = "--seed 9 --exchanges szse --stocks 30 --events 30000";
    scene.output(&format!("simulate {market} --out files"));
    let expected =
        ["flow", "quote"].map(|table| scene.output(&format!("replay files --print {table}")));

    let faults = "--drop 0.01 --duplicate 0.01 --split 0.05 --corrupt 0.0005";
    let _gateway = scene.spawn("gateway", &format!("simulate {market} --serve --address 127.0.0.1:0 --resend-address 127.0.0.1:0 --speed 2000/s {faults}"));
    eventually("the gateway is listening", || scene.read("gateway.out").lines().count() >= 3);
    scene.configure(&format!(
        "tables = ['flow', 'quote']\nsequencing.gap_wait = '60s'\n{}",
        scene.read("gateway.out")
    ));
    let mut pipeline = scene.run();
    let readers = ["flow", "quote"]
        .map(|table| scene.spawn(table, &format!("tail {table} --from-start --follow @")));
    for _ in 0..100 {
        // A third die at any moment of starting or recovering; the rest while they take ticks.
        if random.u8(..3) > 0 {
            scene.await_pipeline(&mut pipeline);
        }
        std::thread::sleep(Duration::from_micros(random.u64(..120_000)));
        assert!(!pipeline.has_exited(), "{}", scene.read("run.err"));
        drop(pipeline);
        pipeline = scene.spawn("run", "run @");
    }
    eventually("the day's flow has come", || {
        scene.read("flow.out").lines().count() >= expected[0].lines().count()
    });
    eventually("the day's quotes have come", || {
        scene.read("quote.out").lines().count() >= expected[1].lines().count()
    });
    scene.await_pipeline(&mut pipeline);
    pipeline.stop();
    drop(readers);

    for (table, expected) in ["flow", "quote"].iter().zip(&expected) {
        let (read, notes) =
            (scene.read(&format!("{table}.out")), scene.read(&format!("{table}.err")));
        assert!(
            notes.contains("the rows go on")
                && !notes.contains("afresh")
                && !notes.contains("lapped"),
            "{notes}"
        );
        assert!(by_stock(&read) == by_stock(expected), "{table} differs from an undisturbed run's");
        assert!(
            read == scene.output(&format!("replay data --print {table}")),
            "{table} differs from its replay"
        );
    }
}

#[test]
fn pushed_rows_are_applied_exactly_once_across_kills() {
    const TRADES: i32 = 40_000;
    let (scene, mut random) = (Scene::new("tables = ['flow']"), fastrand::Rng::with_seed(5));
    let mut pipeline = scene.run();
    let (mut producer, mut flow) = (scene.producer(), scene.subscribe::<Flow>());
    let feeder = std::thread::spawn(move || {
        for number in 1..=TRADES {
            // With no sequence number, nothing downstream could hide a repeat.
            let tick = Tick { seq: NULL_I64, ..trade(number.into()) };
            while let Err(error) = producer.push_tick(&name("600000.SH"), &tick) {
                assert!(matches!(error, Error::WriterGone), "{error}");
            }
        }
    });
    let (mut read, mut restarts, mut kill_at) = (0, 0, 1);
    while read < TRADES {
        match next(&mut flow) {
            Next::Row(row) => {
                read += 1;
                assert_eq!(
                    (row.buy_count[0], row.total_amount),
                    (read, Money::yuan(1_000 * i64::from(read)))
                );
            }
            Next::Restarted { continued: true } => {
                restarts += 1;
                kill_at = read + random.i32(1..2_000);
            }
            Next::WriterGone => {}
            other => panic!("{other:?}"),
        }
        if read == kill_at {
            kill_at = -1;
            drop(pipeline);
            pipeline = scene.run();
        }
    }
    feeder.join().unwrap();
    pipeline.stop();
    assert!(restarts > 0);
    assert_eq!(scene.output("replay data --print trade").lines().count(), 1 + TRADES as usize);
}

#[test]
fn with_no_journal_readers_are_told_that_rows_start_afresh() {
    let scene = Scene::new("journal.enabled = false");
    let pipeline = scene.run();
    let (mut producer, mut flow) = (scene.producer(), scene.subscribe::<Flow>());
    push_trades(&mut producer, [1]);
    drop(pipeline);
    assert_eq!(next_row(&mut flow).buy_count[0], 1);
    assert_eq!(next(&mut flow), Next::WriterGone);
    assert!(scene.output("status @").contains("dead"));
    let _pipeline = scene.run();
    push_trades(&mut producer, [2]);
    assert_eq!(next(&mut flow), Next::Restarted { continued: false });
    assert_eq!(next_row(&mut flow).buy_count[0], 1);
}

#[test]
fn deleted_segments_are_made_again_and_everyone_carries_on() {
    let scene = Scene::new("");
    let _pipeline = scene.run();
    let (mut producer, mut flow) = (scene.producer(), scene.subscribe::<Flow>());
    push_trades(&mut producer, [1]);
    assert_eq!(next_row(&mut flow).buy_count[0], 1);
    scene.segments().iter().for_each(|segment| std::fs::remove_file(segment).unwrap());
    assert_eq!(next(&mut flow), Next::Restarted { continued: true });
    push_trades(&mut producer, [2]);
    assert_eq!(next_row(&mut flow).buy_count[0], 2);
    assert!(scene.read("run.err").contains("RemoveIPC"));
    scene.refuses("run @", &["already running"]);
}

#[test]
fn rows_in_a_deleted_ring_follow_their_producer_even_if_it_only_closes() {
    let scene = Scene::new("");
    let pipeline = scene.run();
    let mut producer = scene.producer();
    pipeline.stop();
    producer.push_tick(&name("600000.SH"), &trade(1)).unwrap();
    scene.segments().iter().for_each(|segment| std::fs::remove_file(segment).unwrap());
    let _pipeline = scene.run();
    drop(producer);
    assert_eq!(next_row(&mut scene.subscribe::<Flow>()).buy_count[0], 1);
}

#[test]
fn neither_clean_nor_the_demo_takes_rows_that_wait_for_the_next_start() {
    let scene = Scene::new("");
    let pipeline = scene.run();
    let mut producer = scene.producer();
    pipeline.stop();
    scene.refuses("demo --duration 1ms @", &["another --instance"]);
    producer.push_tick(&name("600000.SH"), &trade(1)).unwrap();
    drop(producer);
    scene.refuses("demo --duration 1ms @", &["another --instance"]);
    scene.refuses("clean @", &["not in its journal yet"]);
    scene.output("end-day @");
    scene.output("clean @");
    assert_eq!(column(&scene.output("replay data --print trade"), "qty"), ["100"]);
}

#[test]
fn a_disk_that_refuses_writes_stops_intake_and_loses_nothing() {
    let scene = Scene::new("tables = ['flow']");
    // The limit on file size is lowered once the segments exist. The journal then meets it.
    let mut shell = Command::new("sh");
    shell
        .args(["-c", "trap '' XFSZ; exec \"$0\" run --config config.toml", TICKWEIR])
        .current_dir(scene.dir.path());
    let mut pipeline = scene.spawn_command("run", &mut shell);
    scene.await_pipeline(&mut pipeline);
    let limit = rustix::process::Rlimit { current: Some(50_000), maximum: Some(50_000) };
    rustix::process::prlimit(
        Some(rustix::process::Pid::from_child(&pipeline.0)),
        rustix::process::Resource::Fsize,
        limit,
    )
    .unwrap();
    let mut producer = scene.producer();
    (1..=3_000).for_each(|seq| producer.push_tick(&name("600000.SH"), &trade(seq)).unwrap());
    assert_eq!(pipeline.wait().code(), Some(1));
    assert!(
        scene.read("run.err").contains("cannot write the journal"),
        "{}",
        scene.read("run.err")
    );
    scene.refuses("clean @", &["not in its journal yet"]);

    let _pipeline = scene.run();
    producer.flush(PATIENCE).unwrap();
    assert_eq!(scene.market().latest::<Flow>("600000.SH").unwrap().unwrap().buy_count[0], 3_000);
    assert_eq!(scene.counter("rejected"), 0);
    assert!(scene.read("run.err").contains("torn tail"));
}

/// Timers close a bar, a lookup reads a file, and shards feed the engines from other threads.
#[test]
fn engines_give_the_same_rows_live_after_a_kill_and_in_replay() {
    let scene = Scene::new(
        "placement = { pin = false, shards = 2 }
        [[table]]
        name = 'sectors'
        columns = ['sym symbol', 'sector text(8)']
        file = 'sectors.csv'
        [[engine]]
        name = 'tagged'
        kind = 'lookup_join'
        left = 'trade'
        right = 'sectors'
        by = ['sym']
        select = ['qty', 'sector']
        [[engine]]
        name = 'bars'
        kind = 'time_series'
        input = 'tagged'
        by = ['sym']
        window = '100ms'
        select = ['sum(qty) AS volume']",
    );
    scene.write("sectors.csv", "sym,sector\n600000.SH,banks\n");
    let pipeline = scene.run();
    let mut producer = scene.producer();
    push_trades(&mut producer, 1..=3);
    let bars = || scene.output("tail bars --latest @");
    eventually("a timer closes the bar", || column(&bars(), "volume") == ["300"]);
    drop(pipeline);

    // The journal has the file's rows, so the file no longer matters today.
    scene.write("sectors.csv", "sym,sector\n600000.SH,mines\n");
    let pipeline = scene.run();
    let later = Tick { time: Timestamp(TEN_O_CLOCK.0 + Timestamp::HOUR), ..trade(4) };
    producer.push_tick(&name("600000.SH"), &later).unwrap();
    producer.flush(PATIENCE).unwrap();
    pipeline.stop();
    assert_eq!(column(&scene.output("tail tagged @"), "sector"), ["banks"; 4]);
    for table in ["tagged", "bars"] {
        assert_eq!(
            scene.output(&format!("tail {table} @")),
            scene.output(&format!("replay data --print {table}"))
        );
    }
}
