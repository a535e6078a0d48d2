//! The options and limits that the models leave out.

use crate::rig::{Rig, compile};
use tickweir_engines::{Output, Stage};
use tickweir_schema::{Origin, Schema};

const TIMED: &str = "time timestamp, sym symbol, x i64";
const NUMBERED: &str = "time i64, sym symbol, x i64";

#[test]
fn a_sub_window_is_labelled_by_its_own_end() {
    let mut rig = Rig::single(
        NUMBERED,
        "kind = 'time_series'\nwindow = 10\nsub_window = [2, 5]\nselect = 'sum(x)'",
    );
    assert_eq!(rig.push("t", "1,A,1 2,A,2 4,A,4 5,A,8").take("out"), "5,6");
    assert_eq!(rig.push("t", "9,A,1 13,A,7").flush().take("out"), "15,7");
    assert_eq!(rig.rejected(), "");
}

#[test]
fn provisional_rows_come_slice_by_slice_and_are_not_repeated() {
    let mut rig = Rig::single(
        NUMBERED,
        "kind = 'time_series'\nwindow = 10\nupdate_time = 5\nselect = 'sum(x)'",
    );
    assert_eq!(rig.push("t", "1,A,1 2,A,2 6,A,4").take("out"), "10,3");
    assert_eq!(rig.timer("12:00:00").timer("12:00:02").push("t", "11,A,8").take("out"), "10,7");
}

#[test]
fn daily_sessions_may_run_overnight_and_rows_after_them_are_rejected() {
    let settings = "kind = 'daily_time_series'\nwindow = '2h'\nsessions = ['21:00-02:30', '09:00-10:00']\nfill = 0\nselect = 'sum(x)'";
    let mut rig = Rig::single(TIMED, settings);
    rig.push("t", "2024-01-01T21:10:00,A,1 02:10:00,A,2 08:00:00,A,4 15:00:00,A,8 21:00:00,A,16")
        .flush();
    assert_eq!(
        rig.take("out"),
        "2024-01-01T23:00:00,1 01:00:00,0 02:30:00,2 10:00:00,4 23:00:00,16"
    );
    assert_eq!(rig.rejected(), "15:00:00,A,late");
}

#[test]
fn yesterdays_keys_are_filled_only_if_they_are_kept() {
    for (purges, filled) in [(true, ""), (false, "10:00:00,A,0 ")] {
        let settings = format!(
            "kind = 'daily_time_series'\nby = 'sym'\nwindow = '1h'\nsessions = '09:00-10:00'\nfill = 0\nkey_purge_daily = {purges}\nselect = 'sum(x)'"
        );
        let mut rig = Rig::single(TIMED, &settings);
        rig.push("t", "2024-01-01T09:10:00,A,1 09:10:00,B,2 09:11:00,B,2").flush();
        assert_eq!(rig.take("out"), format!("2024-01-01T10:00:00,A,1 {filled}10:00:00,B,4"));
    }
}

#[test]
fn where_hides_rows_from_the_state_and_filter_only_from_the_output() {
    let mut rig = Rig::single(
        NUMBERED,
        "kind = 'reactive'\nwhere = 'x > 0'\nfilter = 'x <> prev(x)'\nselect = 'cumsum(x)'",
    );
    assert_eq!(rig.push("t", "1,A,1 2,A,-5 3,A,1 4,A,2").take("out"), "4,4");
}

#[test]
fn a_purged_key_starts_afresh_and_frees_its_place() {
    let settings = "kind = 'reactive'\nby = ['sym', 'x']\nmax_keys = 1\npurge = 'n = 2'\nselect = 'cumcount(x) AS n'";
    let mut rig = Rig::single(NUMBERED, settings);
    assert_eq!(
        rig.push("t", "1,A,1 2,B,1 3,A,1 4,B,1 5,B,1 6,A,1").take("out"),
        "1,A,1,1 3,A,1,2 4,B,1,1 5,B,1,2 6,A,1,1"
    );
    assert_eq!(rig.rejected(), ",B,limit");
    let mut rig = Rig::single(
        NUMBERED,
        "kind = 'reactive'\nby = 'sym'\npurge = 'n > 1'\npurge_interval = '1s'\nselect = 'cumcount(x) AS n'",
    );
    rig.timer("12:00:00")
        .push("t", "1,A,1 2,A,1 3,A,1 4,B,1")
        .timer("12:00:01")
        .push("t", "5,A,1 6,B,1");
    assert_eq!(rig.take("out"), "1,A,1 2,A,2 3,A,3 4,B,1 5,A,1 6,B,2");
}

#[test]
fn history_warms_the_state_without_output() {
    let toml = "[[engine]]\nname = 'out'\nkind = 'reactive'\ninput = 't'\nhistory = 'old'\nselect = 'msum(x, 3)'";
    let mut rig = Rig::new(&[("t", NUMBERED), ("old", NUMBERED)], toml);
    assert_eq!(rig.push("old", "1,A,1 2,A,2").push("t", "3,A,4").take("out"), "3,7");
}

#[test]
fn a_cross_section_fires_by_the_wall_clock_if_anything_came() {
    let mut rig = Rig::single(
        NUMBERED,
        "kind = 'cross_section'\nby = 'sym'\ntrigger = 'interval'\ninterval = '1s'\nselect = 'sum(x)'",
    );
    assert_eq!(
        rig.timer("12:00:00").push("t", "1,A,1 2,B,2 3,A,4").timer("12:00:00.5").take("out"),
        ""
    );
    assert_eq!(rig.timer("12:00:01").timer("12:00:02").flush().take("out"), "3,6");
}

#[test]
fn an_incomplete_cross_section_waits_for_stragglers() {
    let settings = "kind = 'cross_section'\nby = 'sym'\ntrigger = 'key_count'\ncount = 3\nnext_count = 2\nlast_batch_only = true\nselect = 'sum(x)'";
    let mut rig = Rig::single(NUMBERED, settings);
    assert_eq!(rig.push("t", "1,A,1 2,A,10 1,B,2").take("out"), "");
    assert_eq!(rig.push("t", "2,B,20 1,C,4").take("out"), "1,3");
    assert_eq!((&*rig.flush().take("out"), &*rig.rejected()), ("2,30", ",C,late"));
}

#[test]
fn a_joins_where_may_use_either_side() {
    let settings = "kind = 'lookup_join'\nby = 'sym'\nright_where = 'x > 0'\nwhere = 'left.x > right.x'\nselect = 'right.x'";
    let mut rig = Rig::joining(NUMBERED, NUMBERED, settings);
    assert_eq!(rig.push("r", "1,A,5 2,A,-1").push("l", "3,A,4 4,A,6 5,B,9").take("out"), "4,A,5");
}

#[test]
fn join_state_is_bounded_and_says_so() {
    let mut rig = Rig::joining(
        NUMBERED,
        NUMBERED,
        "kind = 'left_semi_join'\nby = 'sym'\nmax_rows = 2\nselect = 'right.x'",
    );
    assert_eq!(
        rig.push("l", "1,A 2,A 3,B")
            .push("r", "4,A,7")
            .push("l", "5,B")
            .push("r", "6,B,8")
            .take("out"),
        "1,A,7 2,A,7 5,B,8"
    );
    assert_eq!(rig.rejected(), ",B,limit");
    let mut rig = Rig::joining(
        NUMBERED,
        NUMBERED,
        "kind = 'asof_join'\nby = 'sym'\nmax_rows = 2\nselect = 'right.x'",
    );
    assert_eq!(rig.push("r", "1,A,1 3,A,2 5,A,3").push("l", "2,A 4,A").take("out"), "4,A,2");
    assert_eq!(rig.rejected(), ",A,late");
    let mut rig = Rig::joining(
        NUMBERED,
        NUMBERED,
        "kind = 'window_join'\nwindow = [-9, 0]\nmax_list = 2\nselect = 'right.x'",
    );
    assert_eq!(
        rig.push("r", "1,A,1 2,A,2 3,A,3").push("l", "2,A 3,A").flush().take("out"),
        "2,[1;2] 3,"
    );
    assert_eq!(rig.rejected(), ",,limit");
}

#[test]
fn a_stage_in_rust_reads_an_engines_rows() {
    struct Last(Vec<u8>);
    impl Stage for Last {
        fn on_row(&mut self, _: usize, _: &Origin, row: &[u8], _: &mut Output) {
            row.clone_into(&mut self.0);
        }

        fn flush(&mut self, origin: &Origin, out: &mut Output) {
            out.emit(origin, &self.0);
        }
    }
    let toml = "[[engine]]\nname = 'sums'\nkind = 'reactive'\ninput = 't'\nselect = 'cumsum(x)'";
    let (mut plan, mut tables) = compile(&[("t", NUMBERED)], toml).unwrap();
    tables.push(Schema { name: "last".to_owned(), ..plan.outputs()[0].clone() });
    plan.add_stage(&["sums"], tables[tables.len() - 1].clone(), |_| Last(Vec::new())).unwrap();
    assert_eq!(Rig::of(&plan, tables).push("t", "1,A,1 2,A,2").flush().take("last"), "2,3");
}

#[test]
fn dolphindbs_names_for_keys_work() {
    let settings = "kind = 'time_series'\nkeyColumn = 'sym'\ntimeColumn = 't'\nwindowSize = 10\n\
        useWindowStartTime = true\nforceTriggerTime = 5\nmetrics = 'sum(x)'";
    let mut rig = Rig::single("t i64, sym symbol, x i64", settings);
    assert_eq!(rig.push("t", "1,A,2 3,A,4 14,B,1").take("out"), "");
    assert_eq!(rig.push("t", "15,B,1").take("out"), "0,A,6");
    let settings = "kind = 'leftSemiJoin'\nmatchingColumn = 'sym'\nupdateRightTable = true";
    let mut rig = Rig::joining("sym symbol", "sym symbol, x i64", settings);
    assert_eq!(rig.push("r", "A,1 A,2").push("l", "A").take("out"), "A,2");
}
