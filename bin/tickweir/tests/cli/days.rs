//! The end of the day.

use crate::support::*;
use tickweir_client::Next;
use tickweir_schema::*;

#[test]
fn the_day_ends_by_command_and_the_next_starts_afresh() {
    let scene = Scene::new("");
    let pipeline = scene.run();
    let (mut producer, mut flow) = (scene.producer(), scene.subscribe::<Flow>());
    let mut hourly =
        scene.market().subscribe_with::<Flow>("flow_60m", &Default::default()).unwrap();
    push_trades(&mut producer, 1..=2);
    scene.output("end-day @");
    producer.push_tick(&name("600001.SH"), &trade(1)).unwrap();

    assert_eq!([(); 2].map(|()| next_row(&mut flow).buy_count[0]), [1, 2]);
    assert_eq!(next(&mut flow), Next::EndOfDay);
    let row = next_row(&mut flow);
    assert_eq!(
        (row.buy_count[0], row.sym, flow.name(row.sym)),
        (1, SymbolId(1), name("600001.SH"))
    );
    assert_eq!(next_row(&mut hourly).buy_count[0], 2);
    assert_eq!(next(&mut hourly), Next::EndOfDay);
    assert_eq!(scene.market().latest::<Flow>("600000.SH").unwrap(), None);
    pipeline.stop();
    let listed = scene.output("journal list data");
    assert!(
        listed.lines().count() == 2 && listed.contains("ended") && listed.contains("open"),
        "{listed}"
    );
    assert_eq!(
        column(&scene.output("replay data --print flow"), "buy_small_count"),
        ["1", "2", "1"]
    );
}

#[test]
fn a_day_that_ended_while_the_pipeline_was_down_is_finished_first() {
    let scene = Scene::new("journal.retain_days = 30");
    let pipeline = scene.run();
    let (mut producer, mut flow) = (scene.producer(), scene.subscribe::<Flow>());
    push_trades(&mut producer, [1]);
    drop(pipeline);
    producer.push_tick(&name("600000.SH"), &trade(2)).unwrap();
    let today = tickweir_journal::days(&scene.path("data")).unwrap().remove(0);
    let long_ago =
        today.dir.with_file_name(today.date.saturating_sub(jiff::Span::new().days(3)).to_string());
    std::fs::rename(&today.dir, &long_ago).unwrap();

    let pipeline = scene.run();
    eventually("the next day has begun", || {
        tickweir_journal::days(&scene.path("data")).unwrap().len() == 2
    });
    push_trades(&mut producer, [1]);
    // This reader slept through the generation that finished the day, and is told what that held.
    assert_eq!(next_row(&mut flow).buy_count[0], 1);
    assert_eq!([next(&mut flow), next(&mut flow)], [Next::Lapped { missed: 1 }, Next::EndOfDay]);
    assert_eq!(next_row(&mut flow).buy_count[0], 1);
    assert_eq!(column(&scene.output("replay data --print flow_60m"), "buy_small_count"), ["2"]);

    std::fs::rename(&long_ago, today.dir.with_file_name("2001-01-01")).unwrap();
    scene.output("end-day @");
    pipeline.stop();
    assert!(!scene.output("journal list data").contains("2001"), "retention kept an old day");
}

#[test]
fn the_day_ends_at_the_configured_time() {
    let scene = Scene::new("");
    // The pipeline must be up before the moment comes, so a slow start tries a later one.
    for seconds in [2, 8, 32] {
        let end = Timestamp(Timestamp::now().0 + seconds * Timestamp::SECOND);
        scene.configure(&format!(
            "journal.enabled = false\nend_of_day = '{}'",
            Zone::default().local(end).time()
        ));
        let _pipeline = scene.run();
        let mut flow = scene.subscribe::<Flow>();
        if Timestamp::now() < end {
            assert_eq!(next(&mut flow), Next::EndOfDay);
            assert!(Timestamp::now() >= end);
            return;
        }
    }
    panic!("the pipeline never started in time");
}

#[test]
fn one_wild_timestamp_closes_no_hour_and_rolls_no_day() {
    let scene = Scene::new("");
    let pipeline = scene.run();
    let mut producer = scene.producer();
    push_trades(&mut producer, 1..=3);
    let wild = Tick { time: Timestamp(TEN_O_CLOCK.0 + 3 * Timestamp::DAY), ..trade(4) };
    producer.push_tick(&name("600001.SH"), &wild).unwrap();
    push_trades(&mut producer, 5..=6);
    pipeline.stop();
    assert_eq!(scene.output("tail flow_60m @").lines().count(), 1);
    scene.output("end-day @");
    assert!(scene.output("journal list data").contains("ended"));
    let hourly = scene.output("replay data --print flow_60m");
    assert_eq!(hourly.lines().filter(|line| line.contains("600000.SH")).count(), 1, "{hourly}");
}

#[test]
fn settings_that_change_results_wait_for_a_new_day() {
    let scene = Scene::new("");
    scene.run().stop();
    scene.configure("flow.rule = 'sina'");
    let pipeline = scene.run();
    push_trades(&mut scene.producer(), [1]);
    pipeline.stop();
    scene.configure("flow.rule = 'eastmoney'");
    scene.refuses("run @", &["`flow` has changed", "tickweir end-day"]);
    scene.output("end-day @");
    scene.run().stop();
}

/// The gateway goes on serving yesterday after our day has ended, and starts its next day while ours
/// still holds the last.
#[test]
fn each_trading_day_of_a_gateway_lands_in_one_journal_once() {
    let scene = Scene::new("");
    let (mut address, mut resend) = ("127.0.0.1:0".to_owned(), "127.0.0.1:0".to_owned());
    let (mut pipeline, mut expected) = (None, Vec::new());
    for date in ["2024-01-02", "2024-01-03", "2024-01-04"] {
        let market = format!("simulate --exchanges szse --stocks 4 --events 1500 --date {date}");
        scene.output(&format!("{market} --out {date}"));
        let ticks = scene.output(&format!("replay {date} --print tick")).lines().count() - 1;
        expected.extend(std::iter::repeat_n(date, ticks));
        let _gateway = scene.spawn(
            date,
            &format!("{market} --serve --address {address} --resend-address {resend}"),
        );
        eventually("the gateway is listening", || {
            scene.read(&format!("{date}.out")).lines().count() >= 3
        });
        let section = scene.read(&format!("{date}.out"));
        [address, resend] = [1, 3].map(|piece| section.split('"').nth(piece).unwrap().to_owned());
        scene.configure(&format!("sequencing.gap_wait = '60s'\n{section}"));
        pipeline.get_or_insert_with(|| scene.run());
        eventually("the day has come", || {
            let last = scene.output("tail trade --latest @");
            last.contains(date) && scene.counter("ticks") == ticks as u64
        });
        if date == "2024-01-02" {
            scene.output("end-day @");
            pipeline.take().unwrap().stop();
            pipeline = Some(scene.run());
            eventually("yesterday is offered again", || scene.counter("gateway_resends") > 0);
        }
    }
    pipeline.unwrap().stop();
    let printed = scene.output("replay data --print tick");
    assert!(column(&printed, "time").iter().map(|time| &time[..10]).eq(expected));
    assert_eq!(scene.output("journal list data").lines().count(), 3);
}
