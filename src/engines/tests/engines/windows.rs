//! The engines with one input, against a batch computation over the same rows.

use crate::model::*;
use crate::rig::Rig;
use fastrand::Rng;

const KEYS: usize = 3;

fn of_key(rows: &[Row], key: usize, is_inside: impl Fn(i64) -> bool) -> Vec<Row> {
    rows.iter().filter(|row| row.key == key && is_inside(row.time)).copied().collect()
}

/// Moves rows later in the arrival order by up to `delay`.
fn jumbled(rows: &[Row], delay: i64, random: &mut Rng) -> Vec<Row> {
    let mut arrivals: Vec<_> =
        rows.iter().map(|&row| (row.time + random.i64(0..=delay), row)).collect();
    arrivals.sort_by_key(|arrival| arrival.0);
    arrivals.into_iter().map(|arrival| arrival.1).collect()
}

/// Runs an engine by key, and checks its rows against each key's labelled windows.
fn check(
    settings: &str,
    arrivals: &[Row],
    windows: impl Fn(&[Row], usize) -> Vec<(i64, Vec<Row>)>,
) {
    let mut rig = Rig::single(COLUMNS, &format!("by = 'sym'\n{settings}\n{}", select_aggregates()));
    let output = rig.push("t", &lines(arrivals)).flush().cells("out");
    assert_eq!(rig.rejected(), "", "{settings}");
    let mut rows = arrivals.to_vec();
    rows.sort_by_key(|row| row.time);
    for key in 0..KEYS {
        let mut found: Vec<_> =
            output.iter().rev().filter(|cells| cells[1] == format!("K{key}")).collect();
        if settings.contains("update_time") {
            found.dedup_by_key(|cells| cells[0].clone());
        }
        found.reverse();
        let wanted = windows(&rows, key);
        let labels: Vec<i64> = found.iter().map(|cells| cells[0].parse().unwrap()).collect();
        assert_eq!(labels, wanted.iter().map(|window| window.0).collect::<Vec<_>>(), "{settings}");
        found
            .iter()
            .zip(wanted)
            .for_each(|(cells, (label, rows))| assert_statistics(cells, &rows, (settings, label)));
    }
}

fn extra(random: &mut Rng, delay: i64) -> String {
    let options = ["", "close_on = 'key'", "update_time = 0", "update_time = 2"];
    format!("accepted_delay = {delay}\n{}", options[random.usize(..options.len())])
}

#[test]
fn time_series() {
    for seed in 0..30 {
        let random = &mut Rng::with_seed(seed);
        let (step, delay, shift) = (random.i64(1..9), random.i64(0..2) * 6, random.i64(0..2));
        let (size, labels_start) = (step * random.i64(1..5), random.bool());
        let (closed, label) =
            (["left", "right"][shift as usize], if labels_start { "start" } else { "end" });
        let extra = extra(random, delay);
        let settings = format!(
            "kind = 'time_series'\nwindow = {size}\nstep = {step}\nclosed = '{closed}'\nlabel = '{label}'\n{extra}"
        );
        check(&settings, &jumbled(&rows(random, 80, KEYS), delay, random), |rows, key| {
            let window = |end| {
                (
                    if labels_start { end - size } else { end },
                    of_key(rows, key, |t| (end - size..end).contains(&(t - shift))),
                )
            };
            (-100..700)
                .map(|pane| window(pane * step))
                .filter(|window| !window.1.is_empty())
                .collect()
        });
    }
}

#[test]
fn session_window() {
    for seed in 0..20 {
        let random = &mut Rng::with_seed(seed);
        let (gap, delay) = (random.i64(1..9), random.i64(0..2) * 6);
        let settings = format!("kind = 'session_window'\ngap = {gap}\n{}", extra(random, delay));
        check(&settings, &jumbled(&rows(random, 80, KEYS), delay, random), |rows, key| {
            let own = of_key(rows, key, |_| true);
            own.chunk_by(|a, b| b.time - a.time < gap)
                .map(|session| (session[0].time, session.to_vec()))
                .collect()
        });
    }
}

#[test]
fn several_sizes_and_fill() {
    for seed in 0..10 {
        let rows = rows(&mut Rng::with_seed(seed), 60, KEYS);
        let settings =
            "kind = 'time_series'\nby = 'sym'\nwindow = [2, 6]\nfill = ['null', 'ffill', -1]
            select = [['sum(x)'], ['count(*)', 'max(time)']]";
        let output = Rig::single(COLUMNS, settings).push("t", &lines(&rows)).flush().cells("out");
        let final_end = rows[rows.len() - 1].time.div_euclid(2) * 2 + 2;
        for key in 0..KEYS {
            let (own, mut wanted, mut count) = (of_key(&rows, key, |_| true), Vec::new(), 0);
            let last_end = final_end.max(own[own.len() - 1].time.div_euclid(2) * 2 + 6);
            for end in (own[0].time.div_euclid(2) * 2 + 2..=last_end).step_by(2) {
                let [short, long] =
                    [2, 6].map(|size| of_key(&own, key, |t| (end - size..end).contains(&t)));
                count = if long.is_empty() { count } else { long.len() };
                let (sum, latest) = (
                    cell(statistic(("sum", "", ""), &short)),
                    long.last().map_or(-1, |row| row.time),
                );
                wanted.push(format!("{end},K{key},{sum},{count},{latest}"));
            }
            let found: Vec<_> = output
                .iter()
                .filter(|cells| cells[1] == format!("K{key}"))
                .map(|cells| cells.join(","))
                .collect();
            assert_eq!(found, wanted);
        }
    }
}

#[test]
fn daily_time_series() {
    let clock = |minute: i64| format!("{:02}:{:02}:00", minute / 60, minute % 60);
    for seed in 0..12 {
        let random = &mut Rng::with_seed(seed);
        let (step, panes) = (random.i64(5..50), random.usize(1..4));
        let mut minutes: Vec<_> =
            (0..60).map(|_| random.i64(560..=900)).chain([690, 900]).collect();
        minutes.sort_unstable();
        let settings = format!(
            "kind = 'daily_time_series'\nsessions = 'a_share'\nstep = '{step}m'\nwindow = '{}m'\nselect = 'count(*)'",
            step * panes as i64
        );
        let input: Vec<_> = minutes.iter().map(|&minute| clock(minute)).collect();
        let found = Rig::single("time timestamp", &settings)
            .push("t", &input.join(" "))
            .flush()
            .take("out");
        let ends = |begin: i64, end: i64| (begin + step..end).step_by(step as usize).chain([end]);
        let ends: Vec<_> = ends(570, 690).chain(ends(780, 900)).collect();
        let pane = |minute| {
            ends.iter()
                .position(|&end| minute < end || minute == end && [690, 900].contains(&end))
                .unwrap()
        };
        let count = |last: usize| {
            minutes
                .iter()
                .filter(|&&minute| (last.saturating_sub(panes - 1)..=last).contains(&pane(minute)))
                .count()
        };
        let wanted = (0..ends.len())
            .filter(|&last| count(last) > 0)
            .map(|last| format!("{},{}", clock(ends[last]), count(last)));
        assert_eq!(found, wanted.collect::<Vec<_>>().join(" "), "{settings}");
    }
}

/// Each key's latest row, in order of the keys' first appearance.
fn board(rows: &[Row]) -> Vec<Row> {
    let is_first = |&index: &usize| rows[..index].iter().all(|row| row.key != rows[index].key);
    (0..rows.len())
        .filter(is_first)
        .map(|index| *rows.iter().rfind(|row| row.key == rows[index].key).unwrap())
        .collect()
}

#[test]
fn cross_section() {
    type Fires = fn(&Row, &Row) -> bool;
    let triggers: [(&str, Fires); 4] = [
        ("'per_row'", |_, _| true),
        ("'per_batch'", |row, next| row.time != next.time),
        ("'key_count'\ncount = 2", |row, next| row.time != next.time),
        ("'data_interval'\ninterval = 5", |row, next| {
            row.time.div_euclid(5) != next.time.div_euclid(5)
        }),
    ];
    for (seed, (trigger, fires)) in (0..8).zip(triggers.iter().cycle()) {
        let rows = rows(&mut Rng::with_seed(seed), 60, 9);
        let is_due = |&end: &usize| rows.get(end).is_none_or(|next| fires(&rows[end - 1], next));
        let boards: Vec<_> =
            (1..=rows.len()).filter(is_due).map(|end| board(&rows[..end])).collect();
        let run = |select: &str| {
            let settings =
                format!("kind = 'cross_section'\nby = 'sym'\ntrigger = {trigger}\n{select}");
            Rig::single(COLUMNS, &settings).push("t", &lines(&rows)).flush().cells("out")
        };
        let output = run(&select_aggregates());
        assert_eq!(output.len(), boards.len(), "{trigger}");
        output
            .iter()
            .zip(&boards)
            .for_each(|(cells, board)| assert_statistics(cells, board, trigger));
        let mut output = run("select = ['rank(x, false)', 'y - avg(x)']").into_iter();
        for (board, row) in
            boards.iter().flat_map(|board| board.iter().map(move |row| (board, row)))
        {
            let (cells, rank) =
                (output.next().unwrap(), board.iter().filter(|other| other.x > row.x).count());
            assert_eq!(cells[1], format!("K{}", row.key));
            assert_close(&cells[2], rank as f64 + 0.0 * row.x, trigger);
            assert_close(&cells[3], row.y - statistic(("avg", "", ""), board), trigger);
        }
        assert_eq!(output.next(), None);
    }
}

#[test]
fn cross_section_groups_follow_their_keys() {
    let rows = rows(&mut Rng::with_seed(3), 200, 9);
    let settings = "kind = 'cross_section'\nby = 'sym'\ntrigger = 'per_row'\ngroup_by = 'coalesce(y, 0) > 1 AS high'
        key_filter = 'x IS NOT NULL'\nselect = ['sum(x)', 'med(x)']";
    let mut rig = Rig::single(COLUMNS, settings);
    for end in 1..=rows.len() {
        let output = rig.push("t", &rows[end - 1].line()).cells("out");
        assert!(!output.is_empty() || rows[end - 1].x.is_nan());
        for cells in output {
            let mut members = board(&rows[..end]);
            members.retain(|row| (row.y > 1.0).to_string() == cells[1]);
            assert_close(&cells[2], statistic(("sum", "", ""), &members), end);
            assert_close(&cells[3], statistic(("med", "", ""), &members), end);
        }
    }
}

#[test]
fn anomaly() {
    for seed in 0..15 {
        let rows = rows(&mut Rng::with_seed(seed), 120, KEYS);
        let settings = "kind = 'anomaly'\nby = 'sym'\nwindow = 8\nstep = 4\nsilence = 10
            conditions = ['x > prev(x)', 'sum(x) > 9', 'y > max(x)']";
        let output = Rig::single(COLUMNS, settings).push("t", &lines(&rows)).flush().cells("out");
        let mut found: Vec<_> = output.iter().map(|cells| cells[..3].join(",")).collect();
        let mut wanted = Vec::new();
        for key in 0..KEYS {
            let own = of_key(&rows, key, |_| true);
            let windows = (-30..150).map(|pane| {
                (pane * 4, of_key(&own, key, |t| (pane * 4 - 8..pane * 4).contains(&t)))
            });
            let windows: Vec<_> = windows.filter(|window| !window.1.is_empty()).collect();
            let mut alert = |holds: bool, time: i64, number: u8| {
                wanted.extend(holds.then(|| format!("{time},K{key},{number}")))
            };
            windows
                .iter()
                .for_each(|(end, rows)| alert(statistic(("sum", "", ""), rows) > 9.0, *end, 1));
            for (index, row) in own.iter().enumerate() {
                let completed = windows.iter().rfind(|window| window.0 <= row.time);
                alert(index > 0 && row.x > own[index - 1].x, row.time, 0);
                alert(
                    completed.is_some_and(|window| row.y > statistic(("max", "", ""), &window.1)),
                    row.time,
                    2,
                );
                alert(
                    own.get(index + 1).unwrap_or(&rows[rows.len() - 2]).time > row.time + 10,
                    row.time + 10,
                    3,
                );
            }
        }
        [&mut found, &mut wanted].into_iter().for_each(|alerts| alerts.sort());
        assert_eq!(found, wanted, "seed {seed}");
    }
}
