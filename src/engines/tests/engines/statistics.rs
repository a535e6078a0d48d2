//! Every statistic over every kind of window of a key's own rows, against the plain model.

use crate::model::*;
use crate::rig::Rig;

const TYPES: [&str; 3] = ["f64", "i64", "money"];

/// `window` picks from a key's history, for a size that is also given to `call`.
fn check(
    call: impl Fn(&str, &str, &str, usize) -> String,
    window: impl Fn(&[Row], usize) -> Vec<Row>,
) {
    for seed in 0..9 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (size, rows) = (random.usize(1..14), rows(random, 70, 2));
        let select = select_all(|name, before, after| call(name, before, after, size));
        let mut rig = Rig::single(
            &COLUMNS.replace("f64", TYPES[seed as usize % 3]),
            &format!("kind = 'reactive'\nby = 'sym'\n{select}"),
        );
        let output = rig.push("t", &lines(&rows)).cells("out");
        assert_eq!(output.len(), rows.len());
        for (index, cells) in output.iter().enumerate() {
            assert_statistics(cells, &window(&history(&rows[..=index]), size), (seed, index));
        }
    }
}

fn last_rows(history: &[Row], size: usize) -> Vec<Row> {
    history[history.len().saturating_sub(size)..].to_vec()
}

fn last_times(history: &[Row], size: usize) -> Vec<Row> {
    history
        .iter()
        .filter(|row| row.time > history[history.len() - 1].time - size as i64)
        .copied()
        .collect()
}

/// The three rows with the greatest `y`, in that order.
fn top(mut rows: Vec<Row>, prefers_latest: bool) -> Vec<Row> {
    rows.retain(|row| !row.y.is_nan());
    if prefers_latest {
        rows.reverse();
    }
    rows.sort_by_key(|row| -row.y as i64);
    rows.truncate(3);
    rows
}

#[test]
fn cumulative() {
    check(
        |name, before, after, _| format!("cum{name}({before}{after})"),
        |history, _| history.to_vec(),
    );
}

#[test]
fn row_windows() {
    check(
        |name, before, after, size| format!("m{name}({before}, {size}{after}, min_periods => 0)"),
        last_rows,
    );
}

#[test]
fn time_windows() {
    check(
        |name, before, after, size| format!("tm{name}(time, {before}, {size}{after})"),
        last_times,
    );
}

#[test]
fn top_rows() {
    check(
        |name, before, after, _| format!("cum{name}TopN({before}, y, 3, false{after})"),
        |h, _| top(h.to_vec(), true),
    );
    check(
        |name, before, after, size| {
            format!("m{name}TopN({before}, -y, {size}, 3, ties_method => 'oldest'{after})")
        },
        |history, size| top(last_rows(history, size), false),
    );
    check(
        |name, before, after, size| format!("tm{name}TopN(time, {before}, -y, {size}, 3{after})"),
        |history, size| top(last_times(history, size), true),
    );
}

#[test]
fn top_rows_with_all_their_ties() {
    let with_ties = |mut rows: Vec<Row>| {
        let last = top(rows.clone(), false).last().map_or(f64::INFINITY, |row| row.y);
        rows.retain(|row| row.y >= last);
        rows.sort_by_key(|row| -row.y as i64);
        rows
    };
    check(
        |name, before, after, _| format!("cum{name}TopN({before}, -y, 3, true, 'all'{after})"),
        |history, _| with_ties(history.to_vec()),
    );
    check(
        |name, before, after, size| {
            format!("m{name}TopN({before}, -y, {size}, 3, true, 'all'{after})")
        },
        |history, size| with_ties(last_rows(history, size)),
    );
}

#[test]
fn order_statistics_of_windows_that_span_many_blocks() {
    let random = &mut fastrand::Rng::with_seed(1);
    // A trend empties blocks at one end while it splits them at the other.
    let row = |time: i64| Row {
        time,
        key: 0,
        x: (random.i64(0..200) + (time - 1500).abs()) as f64,
        y: 0.0,
    };
    let rows: Vec<_> = (0..3000).map(row).collect();
    let select =
        "select = ['mmed(x, 700)', 'mnunique(x, 700)', 'mmad(x, 700)', 'mrank(x, true, 700)']";
    let output = Rig::single(COLUMNS, &format!("kind = 'reactive'\n{select}"))
        .push("t", &lines(&rows))
        .cells("out");
    for index in (699..rows.len()).step_by(101) {
        let window = &rows[index - 699..=index];
        for (cell, name) in output[index][1..].iter().zip(["med", "nunique", "mad"]) {
            assert_close(cell, statistic((name, "", ""), window), (name, index));
        }
        assert_close(
            &output[index][4],
            window.iter().filter(|row| row.x < rows[index].x).count() as f64,
            index,
        );
    }
}

#[test]
fn variances_forget_an_outlier_and_keep_small_differences() {
    let price = |index: i64| if index == 0 { 1e15 } else { 1e9 + (index % 3) as f64 / 4.0 };
    let mut rows: Vec<_> =
        (0..3000).map(|time| Row { time, key: 0, x: price(time), y: 0.0 }).collect();
    rows.extend((3000..3009).map(|time| Row { time, key: 0, x: 0.1, y: 0.0 }));
    let select =
        "select = ['mvarp(x, 9)', 'tmvarp(time, x, 9)', 'cumvarp(iif(time = 0, NULL, x))']";
    let output = Rig::single(COLUMNS, &format!("kind = 'reactive'\n{select}"))
        .push("t", &lines(&rows))
        .cells("out");
    for cells in &output[9..3000] {
        cells[1..3].iter().for_each(|cell| assert_close(cell, 1.0 / 24.0, cells));
    }
    assert_close(&output[2997][3], 1.0 / 24.0, "the whole run");
    assert_eq!(output[3008][1..3], ["0", "0"]);
}

#[test]
fn sums_of_money_are_exact_and_null_only_while_they_overflow() {
    let mut rig = Rig::single(
        "x money, n i64",
        "kind = 'reactive'\nselect = ['cumsum(x) = 0.3 AS exact', 'msum(n, 2)']",
    );
    rig.push("t", "0.1,9000000000000000000 0.1,9000000000000000000 0.1,-1 0,1");
    assert_eq!(rig.take("out"), "false, false, true,8999999999999999999 true,0");
}
