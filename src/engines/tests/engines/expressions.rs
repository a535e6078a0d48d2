//! Scalar expressions: their values and their types.

use crate::rig::Rig;

const COLUMNS: &str = "time timestamp, sym symbol, price money, qty i32, x f64, side enum(buy,sell), note text(8), open bool, none i64";
const ROW: &str = "09:30:15.250,600519.SH,10.01,300,2.5,buy,hello,true,";

#[test]
fn values_and_types() {
    let cases = [
        ("price * qty", "3003 money"),
        ("price + 0.01", "10.02 money"),
        ("price - 1", "9.01 money"),
        ("price = 10.01", "true bool"),
        ("price * x", "25.025 f64"),
        ("qty / 200", "1.5 f64"),
        ("div(qty, 7)", "42 i64"),
        ("qty % 7", "6 i64"),
        ("qty / 0", " f64"),
        ("qty * 9223372036854775807", " i64"),
        ("-x + abs(-qty)", "297.5 f64"),
        ("none + 1", " i64"),
        ("none = none", " bool"),
        ("none > 0 OR open", "true bool"),
        ("none > 0 AND open", " bool"),
        ("none > 0 AND NOT open", "false bool"),
        ("none IS NULL AND qty IS NOT NULL", "true bool"),
        ("none IS DISTINCT FROM 1", "true bool"),
        ("qty NOT IN (1, none)", " bool"),
        ("qty BETWEEN 300 AND 301", "true bool"),
        ("CASE WHEN none > 0 THEN 1 ELSE 2 END", "2 i64"),
        ("iif(none > 0, 1, 2)", " i64"),
        ("CASE side WHEN 'sell' THEN 'down' WHEN 'buy' THEN 'up' END", "up text(4)"),
        ("coalesce(none, qty, 1)", "300 i64"),
        ("nullif(qty, 300)", " i64"),
        ("greatest(none, price, 11)", "11 money"),
        ("least(x, qty)", "2.5 f64"),
        ("round(price * 5, 1)", "50.1 money"),
        ("round(x)", "3 f64"),
        ("floor(-price) + ceil(x)", "-8 i64"),
        ("sqrt(-x)", " f64"),
        ("log(0)", " f64"),
        ("pow(x, 2) * sign(-price)", "-6.25 f64"),
        ("CAST(x AS money)", "2.5 money"),
        ("price::bigint", "10 i64"),
        ("sym = '600519.SH' AND sym <> 'other'", "true bool"),
        ("sym LIKE '60%.S_' AND note NOT LIKE '%x%'", "true bool"),
        ("note", "hello text(8)"),
        ("side", "buy enum(buy,sell)"),
        ("PRICE", "10.01 money"),
        ("time + 90s", "09:31:45.250 timestamp"),
        ("time - INTERVAL '1' HOUR", "08:30:15.250 timestamp"),
        ("seconds(time - date(time))", "34215.25 f64"),
        ("bar(time, '5m')", "09:30:00 timestamp"),
        ("hour(time) * 100 + minute(time)", "930 i64"),
        ("time BETWEEN '09:30' AND '11:30'", "true bool"),
        ("time < '2024-01-02T09:30:15'", "false bool"),
    ];
    for (expression, wanted) in cases {
        let mut rig =
            Rig::single(COLUMNS, &format!("kind = 'reactive'\nselect = \"{expression} AS v\""));
        let value = rig.push("t", ROW).cells("out").remove(0).remove(1);
        assert_eq!(
            format!("{value} {}", rig.tables[rig.id("out").index()].columns[1].kind),
            wanted,
            "{expression}"
        );
    }
}

#[test]
fn a_star_passes_every_type_through() {
    let mut rig = Rig::single(COLUMNS, "kind = 'reactive'\nselect = '*'");
    assert_eq!(rig.push("t", ROW).push("t", ",").take("out"), format!("{ROW} ,,,,,,,,"));
}

#[test]
fn an_input_column_wins_over_an_earlier_alias() {
    let mut rig = Rig::single(
        "x i64",
        "kind = 'reactive'\nselect = ['x + 1 AS y', 'y * 10 AS x', 'x + y AS z']",
    );
    assert_eq!(rig.push("t", "1").take("out"), "2,20,3");
}
