//! Where a downstream's days begin and end, and what it must agree on with its origin.

use super::*;
use tickweir_client::Next;
use tickweir_schema::Flow;

#[test]
fn days_roll_with_the_origins_through_restarts_and_empty_days() {
    let Some(rig) = Rig::new() else { return };
    let (host, origin, bridge) = (rig.downstream(""), rig.origin.run(), rig.bridge());
    let downstream = host.run();
    let mut flow = host.subscribe::<Flow>();
    await_log(&host, "run", "connected");
    rig.origin.output("end-day @");
    rig.push(1..=2);
    assert_eq!([(); 2].map(|()| next_row(&mut flow).buy_count[0]), [1, 2]);
    rig.origin.output("end-day @");
    assert_eq!(next(&mut flow), Next::EndOfDay);
    drop((downstream, bridge));
    for trades in [3, 4] {
        rig.push(1..=trades);
        rig.origin.output("end-day @");
    }
    rig.push(1..=5);
    let (downstream, _bridge) = (host.run(), rig.bridge());
    await_ticks(&host, 5);

    let late = rig.downstream("");
    let _late_downstream = late.run();
    await_ticks(&late, 5);
    await_ended_days(&late, 0);
    rig.origin.output("end-day @");
    await_ended_days(&host, 4);
    origin.stop();
    downstream.stop();
    assert_same_tables(&rig.origin, &host);
}

#[test]
fn past_days_keep_their_dates_and_are_taken_only_on_request() {
    let Some(rig) = Rig::new() else { return };
    rig.origin.configure(&(rig.section("bridge") + "from = '2024-01-03'"));
    rig.origin.output("simulate --events 500 --stocks 8 --days 4 --layout trades --out files");
    rig.origin.output("replay files --data-dir data @");
    rig.bridge_once();
    let (host, fresh) = (rig.downstream("from = 2024-01-04"), rig.downstream(""));
    let (downstream, _fresh) = (host.run(), fresh.run());
    await_ended_days(&host, 2);
    downstream.stop();
    for date in ["2024-01-04", "2024-01-05"] {
        let flow = format!("replay data --date {date} --print flow");
        assert_eq!(host.output(&flow), rig.origin.output(&flow));
    }
    await_log(&fresh, "run", "connected");
    let _origin = rig.origin.run();
    rig.push(1..=3);
    rig.bridge_once();
    await_ticks(&fresh, 3);
    await_ended_days(&fresh, 0);
}

#[test]
fn retention_keeps_the_journals_that_a_bridge_has_not_published() {
    let Some(rig) = Rig::new() else { return };
    let bridge = rig.section("bridge") + "from = '2024-01-02'";
    rig.origin.configure(&format!("journal.retain_days = 1\n{bridge}"));
    let journal = |date: &str| {
        rig.origin.output(&format!("simulate --events 500 --date {date} --out {date}"));
        rig.origin.output(&format!("replay {date} --data-dir data @"));
    };
    let kept_after_a_start = || {
        let origin = rig.origin.run();
        rig.origin.output("end-day @");
        origin.stop();
        let list = rig.origin.output("journal list data");
        ["2024-01-02", "2024-01-03"].map(|date| list.contains(date))
    };
    journal("2024-01-02");
    rig.bridge_once();
    journal("2024-01-03");
    assert_eq!(kept_after_a_start(), [false, true]);
    assert!(rig.origin.read("run.err").contains("keeping the journal of 2024-01-03"));
    rig.bridge_once();
    assert_eq!(kept_after_a_start(), [false, false]);
}

#[test]
fn a_day_that_is_ended_downstream_stays_ended() {
    let Some(rig) = Rig::new() else { return };
    let (host, _origin, _bridge) = (rig.downstream(""), rig.origin.run(), rig.bridge());
    let downstream = host.run();
    rig.push(1..=3);
    await_ticks(&host, 3);
    host.output("end-day @");
    rig.push(4..=6);
    rig.origin.output("end-day @");
    rig.push(1..=2);
    await_ticks(&host, 2);
    downstream.stop();
    host.configure(&(rig.section("jetstream") + "channels = ['sse']"));
    host.refuses("run @", &["`channels` has changed", "end-day"]);
    host.output("end-day @");
    rig.push(3..=9);
    rig.origin.output("end-day @");
    rig.push(1..=1);
    let downstream = host.run();
    await_ticks(&host, 1);
    downstream.stop();
    assert_eq!(column(&tables(&host)["tick"], "seq"), ["1", "2", "3", "1", "2", "1"]);
}

#[test]
fn settings_that_would_change_the_origins_rows_are_refused() {
    let Some(rig) = Rig::new() else { return };
    let engine = |name, select| {
        format!(
            "[[engine]]\nname = '{name}'\nkind = 'reactive'\ninput = 'trade'\nselect = [\"{select} AS x\"]\n"
        )
    };
    rig.origin.configure(&(engine("shared", "qty") + &rig.section("bridge")));
    let _origin = rig.origin.run();
    rig.push(1..=3);
    rig.bridge_once();
    let host = rig.downstream("");
    for (settings, key) in [
        ("flow.rule = 'eastmoney'\n", "`flow`"),
        ("max_symbols = 100\n", "`max_symbols`"),
        ("[[table]]\nname = 'own'\ncolumns = ['x i64']\n", "`table`"),
        (&engine("shared", "2 * qty"), "`engine shared`"),
    ] {
        host.configure(&(settings.to_owned() + &rig.section("jetstream")));
        host.refuses("run @", &[key, "is not as at the origin", "max_symbols = 512"]);
    }
    // An engine of its own, whose literal shifts every symbol's id.
    let own = engine("own", "sym = '000001.SZ'");
    host.configure(&format!("max_symbols = 600\n{own}{}", rig.section("jetstream")));
    let downstream = host.run();
    await_ticks(&host, 3);
    downstream.stop();
    let found = tables(&host);
    assert_eq!(column(&found["own"], "x"), ["false"; 3]);
    assert_eq!(column(&found["flow"], "sym"), ["600000.SH"; 3]);
}

#[test]
fn a_standby_takes_no_pushes_until_it_takes_over() {
    let Some(rig) = Rig::new() else { return };
    let listeners = "[kdb]\nlisten = '127.0.0.1:0'\nlog = true";
    let (standby, other) = (rig.downstream(""), rig.downstream(listeners));
    let (origin, bridge) = (rig.origin.run(), rig.bridge());
    let (downstream, other_downstream) = (standby.run(), other.run());
    rig.push(1..=3);
    await_ticks(&standby, 3);
    await_ticks(&other, 3);
    assert!(standby.producer().push_tick(&name("600000.SH"), &trade(4)).is_err());
    drop((origin, bridge, downstream));

    standby.configure(&rig.section("bridge"));
    let promoted = standby.run();
    push_trades(&mut standby.producer(), 4..=6);
    let _bridge = standby.spawn("bridge", "bridge --republish @");
    await_ticks(&other, 6);
    promoted.stop();
    standby.write("back.toml", &standby.read("config.toml").replace("[bridge]", "[jetstream]"));
    standby.refuses("run --config back.toml", &["did not come from [jetstream]"]);
    assert_same_day((&standby, standby.run()), (&other, other_downstream));
}
