//! When windows close: quiet keys, channels, auctions, wild stamps and timers.

use crate::rig::Rig;

fn bars(input: &str, settings: &str) -> Rig {
    let toml = format!(
        "[[engine]]\nname = 'out'\nkind = 'time_series'\ninput = '{input}'\nwindow = '1m'\nselect = 'count(*)'\n{settings}"
    );
    Rig::new(&[("t", "time timestamp, sym symbol")], &toml)
}

#[test]
fn a_quiet_keys_bar_closes_by_the_others_rows() {
    let mut rig = bars("t", "by = 'sym'");
    assert_eq!(rig.push("t", "09:30:10,A 09:30:20,B 09:31:00,B").take("out"), "09:31:00,B,1");
    assert_eq!(rig.push("t", "09:31:01,B").take("out"), "09:31:00,A,1");
    assert_eq!(rig.push("t", "09:30:59,A 09:30:59,C").rejected(), "09:30:59,A,late");
    assert_eq!(rig.flush().take("out"), "09:31:00,C,1 09:32:00,B,2");
}

#[test]
fn a_silent_inputs_bar_closes_by_the_wall_clock() {
    let mut rig = bars("t", "by = 'sym'");
    assert_eq!(rig.push("t", "09:30:55,A").timer("20:00:00").timer("20:00:06.9").take("out"), "");
    assert_eq!(rig.timer("20:00:07").take("out"), "09:31:00,A,1");
}

#[test]
fn a_quiet_stock_with_no_channel_follows_the_other_stocks() {
    for (by, wanted) in [("by = 'sym'", "09:31:00,B,1 09:31:00,A,1"), ("", "09:31:00,2")] {
        let mut rig = bars("trade", by);
        rig.push_without_channel("trade", "09:30:10,A 09:30:20,B 09:31:01,B 09:31:03,B 09:31:03,B");
        assert_eq!((&*rig.take("out"), &*rig.rejected()), (wanted, ""));
    }
}

#[test]
fn a_stock_with_no_channel_may_lag_as_others_have() {
    let mut rig = bars("trade", "by = 'sym'");
    rig.push_without_channel("trade", "09:30:40,B 09:30:40,B 09:30:10,A 09:31:30,B 09:31:30,B");
    rig.push_without_channel("trade", "09:30:50,A").flush();
    assert_eq!(rig.take("out"), "09:31:00,B,2 09:31:00,A,2 09:32:00,B,2");
    assert_eq!(rig.rejected(), "");
}

/// A row and a timer every second for the first 50 of `minute`.
fn busy(minute: &str) -> Rig {
    let mut rig = bars("trade", "by = 'sym'");
    for second in 0..50 {
        let time = format!("{minute}:{second:02}");
        rig.push_on(0, "trade", &format!("{time},A")).timer(&time);
    }
    rig
}

#[test]
fn a_stalled_feed_splits_no_bar() {
    let mut rig = busy("10:00");
    assert_eq!(rig.timer("10:01:30").take("out"), "");
    rig.push_on(0, "trade", "10:00:50,A 10:01:00,A 10:01:01,A");
    assert_eq!((&*rig.take("out"), &*rig.rejected()), ("10:01:00,A,51", ""));
}

#[test]
fn a_busy_feed_that_stays_silent_or_ends_a_session_is_not_stalled() {
    assert_eq!(busy("10:00").timer("10:01:39").take("out"), "10:01:00,A,50");
    let mut rig = busy("11:29");
    for second in 50..60 {
        rig.push_on(0, "trade", &format!("11:29:{second},A")).timer(&format!("11:29:{second}"));
    }
    assert_eq!(rig.timer("11:30:02").take("out"), "11:30:00,A,60");
}

#[test]
fn a_file_sorted_by_key_gives_the_bars_of_one_sorted_by_time() {
    let mut rig = bars("t", "by = 'sym'");
    rig.push("t", "09:30:10,A 09:35:00,A 09:35:01,A 09:30:10,B 09:30:20,B 09:31:10,B 09:31:20,B")
        .flush();
    assert_eq!(rig.take("out"), "09:31:00,A,1 09:31:00,B,2 09:32:00,B,2 09:36:00,A,2");
    assert_eq!(rig.rejected(), "");
}

#[test]
fn a_channel_that_runs_ahead_closes_no_others_windows() {
    for (by, wanted) in
        [("by = 'sym'", "09:31:00,A,2 09:32:00,A,2 09:31:00,B,3"), ("", "09:31:00,5 09:32:00,2")]
    {
        let mut rig = bars("trade", by);
        rig.push_on(1, "trade", "09:30:01,B").push_on(
            0,
            "trade",
            "09:30:01,A 09:30:50,A 09:31:10,A 09:31:50,A 09:32:10,A 09:32:11,A",
        );
        rig.push_on(1, "trade", "09:30:30,B 09:30:40,B 09:32:20,B 09:32:21,B");
        assert_eq!((&*rig.take("out"), &*rig.rejected()), (wanted, ""));
    }
}

#[test]
fn one_wild_stamp_closes_nothing_and_loses_nothing() {
    let inputs = [
        "09:30:01,A 09:30:02,A 19:00:00,A 09:30:03,A 09:30:04,A",
        "19:00:00,A 09:30:01,A 09:30:02,A 09:30:03,A 09:30:04,A",
    ];
    for input in inputs {
        let (mut own, mut market) = (bars("t", "by = 'sym'"), bars("trade", "by = 'sym'"));
        for rig in [own.push("t", input), market.push_on(0, "trade", input)] {
            let mut rows = rig.timer("09:30:04").timer("09:30:10").flush().cells("out");
            rows.sort();
            assert_eq!(rows, [["09:31:00", "A", "4"], ["19:01:00", "A", "1"]]);
            assert_eq!(rig.rejected(), "");
        }
    }
}

#[test]
fn sse_auction_orders_are_not_late() {
    for (by, wanted) in [("by = 'sym'", "15:00:00,A.SH,3 15:00:00,B.SH,3"), ("", "15:00:00,6")] {
        let toml = format!(
            "[[engine]]\nname = 'out'\nkind = 'time_series'\ninput = 'restored'\nwindow = '5m'\nselect = 'count(*)'\n{by}"
        );
        let mut rig = Rig::new(&[], &toml);
        rig.push_on(0, "restored", "14:56:00,A.SH 14:56:30,B.SH")
            .timer("14:57:00")
            .timer("15:00:00");
        rig.push_on(0, "restored", "14:57:10,A.SH 14:59:00,A.SH 15:00:00,A.SH 15:00:00,A.SH");
        rig.push_on(0, "restored", "14:57:20,B.SH 14:58:00,B.SH 15:00:00,B.SH")
            .timer("15:00:01")
            .timer("15:00:04");
        assert_eq!((&*rig.take("out"), &*rig.rejected()), (wanted, ""));
    }
}

#[test]
fn bars_of_bars_close_as_soon_as_their_input_does() {
    let five = "by = 'sym'\n[[engine]]\nname = 'all'\nkind = 'time_series'\ninput = 'out'\nwindow = '2m'\nclosed = 'right'\nselect = 'sum(count)'";
    let mut rig = bars("trade", five);
    rig.push_on(0, "trade", "09:30:10,A 09:30:20,B 09:31:10,A 09:31:20,B 09:32:01,A");
    assert_eq!(rig.take("all"), "");
    assert_eq!(rig.push_on(0, "trade", "09:32:02,A").take("all"), "09:32:00,4");
    assert_eq!(rig.rejected(), "");
}

#[test]
fn a_trade_waits_for_its_quote_only_until_the_channel_moves_on() {
    let toml = "[[engine]]\nname = 'out'\nkind = 'asof_join'\nleft = 'trade'\nright = 'quote'\nby = 'sym'\nselect = 'bid_price'";
    let mut rig = Rig::new(&[], toml);
    rig.push_on(0, "quote", "09:30:00,A,1").push_on(0, "trade", "09:30:01,A").push_on(
        0,
        "quote",
        "09:30:01,A,2",
    );
    assert_eq!(rig.push_on(1, "trade", "09:30:05,Z 09:30:05,Z").take("out"), "");
    assert_eq!(rig.push_on(0, "trade", "09:30:02,B 09:30:02,B").take("out"), "09:30:01,A,2");
    assert_eq!(rig.push_on(0, "quote", "09:30:01,A,3").rejected(), "09:30:01,A,late");
}

#[test]
fn the_wall_clock_can_be_the_time() {
    let mut rig = bars("t", "use_system_time = true");
    rig.push("t", "01:00:00,A ,B").timer("12:00:30").push("t", "02:00:00,A").timer("12:00:59");
    assert_eq!(rig.take("out"), "");
    assert_eq!(rig.timer("12:01:00").take("out"), "12:01:00,3");
}

#[test]
fn a_row_without_a_time_is_rejected() {
    assert_eq!(bars("t", "").push("t", ",A").rejected(), ",A,invalid");
}
