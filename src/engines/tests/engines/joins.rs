//! The joins, against a batch computation over the same rows.

use crate::model::*;
use crate::rig::Rig;
use fastrand::Rng;

/// Left rows, right rows, and a rig that has had them in some order that keeps each side's own.
fn run(seed: u64, settings: &str) -> ([Vec<Row>; 2], Vec<(usize, Row)>, Rig) {
    let random = &mut Rng::with_seed(seed);
    // Many more right rows than left, so that histories are trimmed.
    let all = rows(random, 400, 2);
    let (mut left, right): (Vec<Row>, _) = all.iter().partition(|_| random.u8(..10) == 0);
    left.iter_mut().zip(0..).for_each(|(row, number)| row.y = f64::from(number));
    let (skew, sides) = (random.i64(-30..30), [left, right]);
    let mut arrivals: Vec<_> =
        (0..2).flat_map(|side| sides[side].iter().map(move |&row| (side, row))).collect();
    arrivals.sort_by_key(|&(side, row)| row.time + skew * side as i64);
    let mut rig = Rig::joining(COLUMNS, COLUMNS, &format!("by = 'sym'\n{settings}"));
    arrivals.iter().for_each(|&(side, row)| _ = rig.push(["l", "r"][side], &row.line()));
    assert_eq!(rig.flush().rejected(), "", "{settings}");
    (sides, arrivals, rig)
}

/// The output in the left rows' order, by the number in its third column.
fn in_left_order(rig: &mut Rig, rows: usize) -> Vec<Vec<String>> {
    let mut output = rig.cells("out");
    output.sort_by_key(|cells| cells[2].parse::<u32>().unwrap());
    assert_eq!(output.len(), rows);
    output
}

#[test]
fn asof() {
    for seed in 0..24 {
        let option =
            ["", "max_delay = 0", "sort_by_time = true\nmax_delay = 0", "close_on = 'key'"]
                [seed as usize % 4];
        let ([left, right], _, mut rig) =
            run(seed, &format!("kind = 'asof_join'\nselect = ['y', 'r.x']\n{option}"));
        assert!(
            !option.contains("sort")
                || rig.rows.is_sorted_by_key(|row| row.2[0].parse::<i64>().unwrap())
        );
        for (cells, row) in in_left_order(&mut rig, left.len()).iter().zip(&left) {
            let found = right.iter().rfind(|other| other.key == row.key && other.time <= row.time);
            assert_close(&cells[3], found.map_or(NULL, |other| other.x), (seed, row));
        }
    }
}

#[test]
fn window() {
    for seed in 0..18 {
        let [from, to] = [[-9, 0], [-3, 5], [2, 6], [-20, -8], [0, 0], [0, 0]][seed as usize % 6];
        let shift = i64::from(seed % 6 == 5);
        let closed = if shift == 1 { "closed = 'right'" } else { "" };
        let select = select_aggregates()
            .replace("select = [", "select = ['y', 'sum(x * left.y) AS mixed', ");
        // An aggregate that needs the left row takes another path.
        let select = if seed < 12 { select.replace("x * left.y", "x") } else { select };
        let ([left, right], _, mut rig) = run(
            seed,
            &format!(
                "kind = 'window_join'\nwindow = [{from}, {to}]\nmax_delay = 0\n{closed}\n{select}"
            ),
        );
        for (index, (cells, row)) in
            in_left_order(&mut rig, left.len()).iter().zip(&left).enumerate()
        {
            let previous = left[..index]
                .iter()
                .rfind(|other| other.key == row.key)
                .map_or(-1000, |other| other.time);
            let times = if from == to {
                previous + shift..row.time + shift
            } else {
                row.time + from..row.time + to + 1
            };
            let rows: Vec<_> = right
                .iter()
                .filter(|other| other.key == row.key && times.contains(&other.time))
                .copied()
                .collect();
            assert_statistics(cells, &rows, (seed, row));
            assert_close(
                &cells[3],
                statistic(("sum", "", ""), &rows) * if seed < 12 { 1.0 } else { row.y },
                seed,
            );
        }
    }
}

#[test]
fn lookup_and_left_semi() {
    type Matches = fn(Vec<Row>, Vec<Row>) -> Vec<f64>;
    let kinds: [(&str, Matches); 5] = [
        ("'lookup_join'", |before, _| vec![before.last().map_or(NULL, |row| row.x)]),
        ("'lookup_join'\ninner = true", |before, _| {
            before.last().map(|row| row.x).into_iter().collect()
        }),
        ("'lookup_join'\nkeep_duplicates = true", |before, _| {
            before.iter().map(|row| row.x).collect()
        }),
        ("'left_semi_join'", |before, after| {
            before.first().or(after.first()).map(|row| row.x).into_iter().collect()
        }),
        ("'left_semi_join'\nkeep = 'last'", |before, after| {
            before.last().or(after.first()).map(|row| row.x).into_iter().collect()
        }),
    ];
    for (seed, (kind, matches)) in (0..20).zip(kinds.iter().cycle()) {
        let (_, arrivals, mut rig) = run(seed, &format!("kind = {kind}\nselect = ['y', 'r.x']"));
        let mut wanted = Vec::new();
        for (index, (_, row)) in arrivals.iter().enumerate().filter(|(_, arrival)| arrival.0 == 0) {
            let rights = |part: &[(usize, Row)]| {
                part.iter().filter(|a| a.0 == 1 && a.1.key == row.key).map(|a| a.1).collect()
            };
            wanted.extend(
                matches(rights(&arrivals[..index]), rights(&arrivals[index..]))
                    .into_iter()
                    .map(|x| [cell(row.y), cell(x)]),
            );
        }
        let found = in_left_order(&mut rig, wanted.len());
        assert!(found.iter().map(|cells| &cells[2..]).eq(&wanted), "{kind}, seed {seed}");
    }
}

#[test]
fn an_equi_join_reports_a_duplicate_that_displaces_a_stored_row() {
    let columns = "time i64, sym symbol, x i64";
    let settings = "kind = 'equi_join'\nby = 'sym'\nselect = ['x', 'right.x AS y']";
    let mut rig = Rig::joining(columns, columns, settings);
    rig.push("l", "1,A,10 1,A,11").push("r", "1,A,20 1,A,21");
    assert_eq!(rig.take("out"), "1,A,11,20 1,A,11,21");
    assert_eq!(rig.rejected(), ",A,limit");
}

#[test]
fn equi() {
    for seed in 0..10 {
        let random = &mut Rng::with_seed(seed);
        let mut all = rows(random, 300, 3);
        all.sort_by_key(|row| (row.time, row.key));
        all.dedup_by_key(|row| (row.time, row.key));
        let mut arrivals = Vec::new();
        let (skew, mut wanted) = (random.i64(-30..30), Vec::new());
        for row in all {
            let sides: Vec<_> = (0..2).filter(|_| random.u8(..4) > 0).collect();
            arrivals.extend(sides.iter().map(|&side| (row.time + skew * side, side as usize, row)));
            wanted.extend((sides.len() == 2).then(|| row.line()));
        }
        arrivals.sort_by_key(|arrival| arrival.0);
        let mut rig = Rig::joining(
            COLUMNS,
            COLUMNS,
            "kind = 'equi_join'\nby = 'sym'\ngarbage_size = 4\nmax_delay = 0\nselect = ['x', 'right.y']",
        );
        arrivals.iter().for_each(|(_, side, row)| _ = rig.push(["l", "r"][*side], &row.line()));
        assert_eq!((rig.take("out"), rig.rejected()), (wanted.join(" "), String::new()));
    }
}
