//! A running pipeline, with producers and readers in other processes.

use crate::support::*;
use rustix::process::Signal;
use tickweir_client::{Error, Next, Sequencing, Subscribe};
use tickweir_schema::*;
use zerocopy::{FromBytes, IntoBytes};

#[test]
fn a_pushed_trade_comes_back_as_flow_with_its_latency() {
    let scene = Scene::new("");
    let pipeline = scene.run();
    let mut flow = scene.subscribe::<Flow>();
    push_trades(&mut scene.producer(), 1..=3);
    for count in 1..=3 {
        let row = next_row(&mut flow);
        assert_eq!(
            (row.total_amount, row.buy_count[0]),
            (Money::yuan(1_000 * count), count as i32)
        );
        assert_eq!(flow.name(row.sym), name("600000.SH"));
    }
    let mut market = scene.market();
    assert_eq!(
        market.latest::<Flow>("600000.SH").unwrap().unwrap().total_amount,
        Money::yuan(3_000)
    );
    assert_eq!(market.latest::<Flow>("600001.SH").unwrap(), None);
    eventually("histograms are published", || {
        let status = scene.output("status @");
        ["sequencer", "reconstruction", "per_order", "per_stock", "end_to_end"]
            .iter()
            .all(|stage| status.contains(stage))
    });
    pipeline.stop();
    assert_eq!(next(&mut flow), Next::WriterGone);
    assert_eq!(column(&scene.output("tail flow --latest @"), "total_amount"), ["3000.00"]);
}

#[test]
fn impossible_ticks_are_rejected_and_the_rest_go_on() {
    let scene = Scene::new("max_symbols = 3");
    let _pipeline = scene.run();
    let (mut producer, mut rejected) = (scene.producer(), scene.subscribe::<Rejected>());
    let huge = Tick { price: Money::yuan(400_000), qty: Tick::MAX_QTY, ..trade(5) };
    for (symbol, tick, reason, words) in [
        ("600000.SH", Tick { qty: -5, ..trade(1) }, Reason::INVALID, "qty"),
        ("600000.SH", Tick { price: Money::NULL, ..trade(2) }, Reason::INVALID, "price"),
        ("600000.SH", Tick { kind: Kind(77), ..trade(3) }, Reason::INVALID, "kind"),
        ("600000.SH", Tick { price: Tick::MAX_PRICE, ..huge }, Reason::OVERFLOW, "overflows"),
        ("AAPL", trade(4), Reason::INVALID, ".SH or .SZ"),
    ] {
        producer.push_tick(&name(symbol), &tick).unwrap();
        let row = next_row(&mut rejected);
        assert!(row.reason == reason && row.detail.as_str().contains(words), "{row:?}");
    }
    for (symbol, tick, reason) in [
        ("600001.SH", Tick { seq: 6, ..huge }, Reason::OVERFLOW),
        ("600001.SH", Tick { channel: 2, ..trade(7) }, Reason::INVALID),
        ("600002.SH", trade(8), Reason::LIMIT),
    ] {
        if reason == Reason::OVERFLOW {
            producer.push_tick(&name(symbol), &huge).unwrap();
        }
        producer.push_tick(&name(symbol), &tick).unwrap();
        assert_eq!(next_row(&mut rejected).reason, reason);
    }
    push_trades(&mut producer, [9]);
    assert_eq!(
        scene.market().latest::<Flow>("600000.SH").unwrap().unwrap().total_amount,
        Money::yuan(1_000)
    );
    eventually("they are counted", || scene.counter("rejected") == 8);
}

/// Every printed row is whole, and rows and reported losses add up to what was published.
#[test]
fn stopped_and_killed_readers_never_hold_the_writer_and_learn_what_they_missed() {
    let scene = Scene::new("journal.enabled = false\nshm_budget = '10MiB'\ntables = ['flow']");
    let pipeline = scene.run();
    let [stopped, killed, racing] = ["stopped", "killed", "racing"].map(|name| {
        let reader = scene.spawn(name, "tail flow --from-start @");
        eventually("the reader is attached", || !scene.read(&format!("{name}.out")).is_empty());
        reader
    });
    let mut producer = scene.producer();
    push_trades(&mut producer, 1..=10);
    stopped.signal(Signal::STOP);
    drop(killed);
    push_trades(&mut producer, 11..=100_000);
    stopped.signal(Signal::CONT);
    pipeline.stop();
    for (reader, name) in [(stopped, "stopped"), (racing, "racing")] {
        assert!(reader.wait().success());
        let (printed, notes) =
            (scene.read(&format!("{name}.out")), scene.read(&format!("{name}.err")));
        let counts: Vec<u64> = column(&printed, "buy_small_count")
            .iter()
            .map(|count| count.parse().unwrap())
            .collect();
        for amounts in ["total_amount", "sell_small_amount", "buy_small_amount"] {
            let whole = |(amount, count): (&&str, &u64)| *amount == format!("{}.00", count * 1_000);
            assert!(column(&printed, amounts).iter().zip(&counts).all(whole), "a torn row");
        }
        let missed: u64 = notes.split_whitespace().flat_map(str::parse::<u64>).sum();
        assert!(counts.is_sorted_by(|a, b| a < b) && counts.last() == Some(&100_000));
        assert_eq!(counts.len() as u64 + missed, 100_000, "{notes}");
        assert!(missed > 0 || name == "racing");
    }
}

#[test]
fn a_join_gives_the_latest_rows_and_then_exactly_the_next() {
    let scene = Scene::new(
        "journal.enabled = false\ntables = ['flow']\nplacement = { pin = false, shards = 2 }",
    );
    let _pipeline = scene.run();
    let (mut producer, mut market) = (scene.producer(), scene.market());
    let feeder = std::thread::spawn(move || {
        for seq in 1..=60_000 {
            let tick = Tick { channel: (seq % 10) as i32, ..trade(seq) };
            producer.push_tick(&name(&format!("60000{}.SH", seq % 10)), &tick).unwrap();
        }
    });
    let mut joins = 0;
    while joins == 0 || !feeder.is_finished() {
        let (cut, mut rest) = market.join("flow", None).unwrap();
        let mut counts = [0; 11];
        cut.rows
            .chunks(size_of::<Flow>())
            .flat_map(Flow::read_from_bytes)
            .for_each(|row| counts[row.sym.index()] = row.buy_count[0]);
        assert_eq!(counts.iter().sum::<i32>() as u64, cut.positions.iter().sum::<u64>());
        let mut row = Flow::read_from_bytes(&[0; 120]).unwrap();
        for _ in 0..50 {
            if rest.poll_into(row.as_mut_bytes()).unwrap() == Next::Row(()) {
                counts[row.sym.index()] += 1;
                assert_eq!(row.buy_count[0], counts[row.sym.index()]);
            }
        }
        joins += 1;
    }
    feeder.join().unwrap();
}

#[test]
fn a_filter_takes_symbols_that_have_not_appeared_yet() {
    let scene = Scene::new("");
    let _pipeline = scene.run();
    let options = Subscribe { symbols: Some(vec![name("000001.SZ")]), ..Subscribe::default() };
    let (mut trades, mut producer) =
        (scene.market().subscribe_with::<Trade>("trade", &options).unwrap(), scene.producer());
    push_trades(&mut producer, 1..=5);
    producer.push_tick(&name("000001.SZ"), &Tick { qty: 700, ..trade(1) }).unwrap();
    assert_eq!(next_row(&mut trades).qty, 700);
    let mismatch = scene.market().subscribe_with::<Flow>("trade", &options).err().unwrap();
    assert!(matches!(mismatch, Error::Schema { .. }), "{mismatch}");
}

#[test]
fn a_gap_flags_flow_until_it_is_refilled() {
    let scene = Scene::new("sequencing.gap_wait = '50ms'");
    let _pipeline = scene.run();
    let (mut producer, mut flow) = (scene.producer(), scene.subscribe::<Flow>());
    producer.set_sequencing(Sequencing::Gapless);
    let mut incomplete_after = |numbers: &[i64]| {
        push_trades(&mut producer, numbers.iter().copied());
        numbers.iter().map(|_| next_row(&mut flow).incomplete.is_true()).collect::<Vec<_>>()
    };
    assert_eq!(incomplete_after(&[1, 4]), [false, true]);
    eventually("the gap is counted", || {
        (scene.counter("gaps"), scene.counter("missing")) == (1, 2)
    });
    assert_eq!(incomplete_after(&[2, 3, 5]), [true, false, false]);
    eventually("the refill is counted", || {
        (scene.counter("refilled"), scene.counter("missing")) == (2, 0)
    });
}

#[test]
fn an_idle_run_of_fills_closes_and_continues_as_an_amendment() {
    let scene = Scene::new("");
    let pipeline = scene.run();
    let (mut producer, mut restored) = (scene.producer(), scene.subscribe::<Restored>());
    for (seq, kind) in [(1, Kind::ADD), (2, Kind::AMEND)] {
        producer
            .push_tick(&name("600000.SH"), &Tick { buy_order: 99, time: TEN_O_CLOCK, ..trade(seq) })
            .unwrap();
        let [order, fill] = [(); 2].map(|()| next_row(&mut restored));
        assert_eq!((order.kind, order.qty, fill.kind), (kind, 100, Kind::TRADE));
    }
    pipeline.stop();
    assert_eq!(scene.output("replay data --print restored"), scene.output("tail restored @"));
}

#[test]
fn users_rows_are_checked_published_and_journalled() {
    let scene = Scene::new(
        "[[table]]\nname = 'notes'\ncolumns = ['time timestamp', 'sym symbol', 'text text(300)', 'ok bool']",
    );
    let pipeline = scene.run();
    let mut producer = scene.producer();
    let table = producer.table("notes").unwrap();
    let (schema, text) = (table.schema().clone(), "x".repeat(290));
    let mut row = schema.null_row();
    schema.column("text").unwrap().set(&mut row, Value::Text(&text)).unwrap();
    producer.push(&table, &row, &[name("anything")]).unwrap();
    row[schema.column("ok").unwrap().offset] = 7;
    producer.push(&table, &row, &[name("anything")]).unwrap();
    assert!(matches!(producer.table("flow"), Err(Error::NotAnInput(_))));
    pipeline.stop();
    assert_eq!(
        scene.output("replay data --print notes"),
        format!("time,sym,text,ok\n,anything,{text},\n")
    );
    assert!(scene.output("replay data --print rejected").contains("ok is not a valid bool"));
    assert!(scene.output("journal dump data").contains(&text));
}

#[test]
fn a_killed_producer_blocks_nobody_and_frees_its_ring() {
    let scene = Scene::new("journal.enabled = false");
    let _pipeline = scene.run();
    let feeder = scene.spawn(
        "feeder",
        &format!(
            "simulate --push --exchanges szse --events 50000000 --instance {}",
            scene.instance
        ),
    );
    eventually("it is pushing", || scene.counter("ticks") > 1_000);
    drop(feeder);
    let mut producers: Vec<_> = (0..16).map(|_| scene.producer()).collect();
    assert!(matches!(scene.market().producer(), Err(Error::NoFreeRing(16))));
    for (seq, producer) in (1..).zip(&mut producers) {
        push_trades(producer, [seq]);
    }
    assert_eq!(scene.market().latest::<Flow>("600000.SH").unwrap().unwrap().buy_count[0], 16);
    assert_eq!(scene.counter("rejected"), 0);
}

#[test]
fn second_writers_and_impossible_cores_are_refused() {
    let scene = Scene::new("");
    let _pipeline = scene.run();
    scene.refuses("run @", &["already running", &scene.instance]);
    scene.refuses("clean @", &["already running"]);
    let other = Scene::new(&format!("data_dir = {:?}", scene.path("data")));
    other.refuses("run @", &["another tickweir is writing"]);
    other.configure("placement.cores = [977]");
    other.refuses("run @", &["core 977 cannot be had"]);
}

#[test]
fn run_journals_to_the_users_data_folder_by_default() {
    let scene = Scene::new("");
    let mut pipeline = scene.spawn("run", &format!("run --instance {}", scene.instance));
    scene.await_pipeline(&mut pipeline);
    push_trades(&mut scene.producer(), 1..=2);
    eventually("the synced row is published", || scene.counter("journal_synced") >= 3);
    pipeline.signal(Signal::INT);
    assert!(pipeline.wait().success());
    let printed = scene.output(&format!("replay home/tickweir/{} --print trade", scene.instance));
    assert_eq!(column(&printed, "qty"), ["100", "100"]);
    scene.output(&format!("clean --instance {}", scene.instance));
    assert!(scene.segments().is_empty());
}
