//! Sequence, technical, higher-order and recursive functions, each recomputed from a key's history.

use crate::model::*;
use crate::rig::Rig;

const FUNCTIONS: &str = "
[[function]]
name = 'spread'
args = ['a', 'b']
body = 'max(a) - min(b)'
[[function]]
name = 'halve'
args = ['before', 'x']
body = 'before / 2 + coalesce(x, 0)'
[[function]]
name = 'blend'
args = ['earlier', 'x']
body = 'avg(earlier) + coalesce(x, 0)'
";

fn check(expression: &str, model: impl Fn(&[Row]) -> f64) {
    for seed in 0..4 {
        let rows = rows(&mut fastrand::Rng::with_seed(seed), 60, 2);
        let settings =
            format!("kind = 'reactive'\nby = 'sym'\nselect = \"{expression} AS v\"\n{FUNCTIONS}");
        let output = Rig::single(COLUMNS, &settings).push("t", &lines(&rows)).cells("out");
        for index in 0..rows.len() {
            let history = history(&rows[..=index]);
            assert_close(&output[index][2], model(&history), (expression, seed, history));
        }
    }
}

fn xs(rows: &[Row]) -> Vec<f64> {
    rows.iter().map(|row| row.x).collect()
}

fn last<T: Copy>(items: &[T]) -> T {
    items[items.len() - 1]
}

fn back(rows: &[Row], steps: usize) -> f64 {
    rows.len().checked_sub(steps + 1).map_or(NULL, |at| rows[at].x)
}

fn tail<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}

fn of(name: &str, rows: &[Row]) -> f64 {
    statistic((name, "", ""), rows)
}

fn when(holds: bool, value: f64) -> f64 {
    if holds { value } else { NULL }
}

/// A function's result after each row.
fn each(series: &[f64], function: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    (1..=series.len()).map(|end| function(&series[..end])).collect()
}

fn gema(series: &[f64], window: usize, alpha: f64) -> f64 {
    let values: Vec<_> = series.iter().copied().filter(|x| !x.is_nan()).collect();
    values.get(window..).map_or(NULL, |rest| {
        rest.iter().fold(mean(&values[..window]), |m, x| alpha * x + (1.0 - alpha) * m)
    })
}

fn ema(series: &[f64]) -> Vec<f64> {
    each(series, |series| gema(series, 4, 0.4))
}

/// Over the last `weights.len()` rows, once that many have come since the first value.
fn weighted(series: &[f64], weights: &[f64]) -> f64 {
    let pairs = || tail(series, weights.len()).iter().zip(weights).filter(|(x, _)| !x.is_nan());
    let is_warm = series.iter().skip_while(|x| x.is_nan()).count() >= weights.len();
    when(
        is_warm,
        pairs().map(|(x, weight)| x * weight).sum::<f64>()
            / pairs().map(|pair| pair.1).sum::<f64>(),
    )
}

#[test]
fn sequences() {
    check("prev(x)", |h| back(h, 1));
    check("move(x, 3)", |h| back(h, 3));
    check("deltas(x)", |h| back(h, 0) - back(h, 1));
    check("ratios(x)", |h| back(h, 0) / back(h, 1));
    check("percentChange(x, 2)", |h| back(h, 0) / back(h, 2) - 1.0);
    check("ffill(x)", |h| of("lastNot", h));
    check("ffill(x, 1)", |h| of("lastNot", tail(h, 2)));
    check("tmove(time, x, 4)", |h| {
        h.iter().rfind(|row| row.time <= last(h).time - 4).map_or(NULL, |row| row.x)
    });
    check("prevState(x)", |h| {
        let run = h.iter().rev().take_while(|row| row.x == last(h).x).count();
        of("lastNot", &h[..h.len() - run])
    });
    let range = |h: &[Row], sign: f64| {
        let passes = |row: &&Row| row.x.is_nan() || sign * row.x < sign * last(h).x;
        when(!last(h).x.is_nan(), h.iter().rev().skip(1).take_while(passes).count() as f64)
    };
    check("topRange(x)", |h| range(h, 1.0));
    check("lowRange(x)", |h| range(h, -1.0));
    check("sumbars(abs(x), 25)", |h| {
        let total = |count| tail(h, count).iter().map(|row| row.x.abs().max(0.0)).sum::<f64>();
        (1..=h.len()).find(|&count| total(count) >= 25.0).unwrap_or(0) as f64
    });
    check("iterate(1, 0.5, coalesce(x, 0))", |h| {
        h.iter().fold(1.0, |v, row| v * 0.5 + row.x.max(0.0) + row.x.min(0.0))
    });
}

#[test]
fn warm_up_and_ranks() {
    check("msum(x, 4)", |h| when(h.len() >= 4, of("sum", tail(h, 4))));
    check("mcount(x, 4)", |h| of("count", tail(h, 4)));
    check("mavg(x, 5, 3)", |h| when(of("count", tail(h, 5)) >= 3.0, of("avg", tail(h, 5))));
    check("mslr(x, y, 5)[0]", |h| when(h.len() >= 5, paired("intercept", tail(h, 5))));
    check("mslr(x, y, 5)[1]", |h| when(h.len() >= 5, paired("beta", tail(h, 5))));
    let count = |rows: &[Row], holds: fn(&f64, &f64) -> bool| {
        when(
            !last(rows).x.is_nan(),
            rows.iter().filter(|row| holds(&row.x, &last(rows).x)).count() as f64,
        )
    };
    check("mrank(x, true, 6)", |h| when(h.len() >= 6, count(tail(h, 6), f64::lt)));
    check("cumrank(x, false)", |h| count(h, f64::gt));
    check("cumrank(x, ties_method => 'max')", |h| count(h, f64::le) - 1.0);
    check("cumrank(x, ties_method => 'average', percent => true)", |h| {
        (count(h, f64::le) + count(h, f64::lt) + 1.0) / 2.0 / of("count", h)
    });
}

#[test]
fn technical() {
    check("ema(x, 4)", |h| last(&ema(&xs(h))));
    check("gema(x, 3, 0.1)", |h| gema(&xs(h), 3, 0.1));
    check("wilder(x, 5)", |h| gema(&xs(h), 5, 0.2));
    check("dema(x, 4)", |h| 2.0 * last(&ema(&xs(h))) - last(&ema(&ema(&xs(h)))));
    check("ma(x, 4, 4)", |h| {
        let (once, twice) = (ema(&xs(h)), ema(&ema(&xs(h))));
        3.0 * last(&once) - 3.0 * last(&twice) + last(&ema(&twice))
    });
    check("t3(x, 2, 0.7)", |h| {
        let smooth = |series: &Vec<f64>| Some(each(series, |series| gema(series, 2, 2.0 / 3.0)));
        let e: Vec<_> = std::iter::successors(Some(xs(h)), smooth)
            .take(7)
            .map(|series| last(&series))
            .collect();
        let v = 0.7_f64;
        -v.powi(3) * e[6] + 3.0 * (v * v + v.powi(3)) * e[5] - 3.0 * v * (1.0 + v).powi(2) * e[4]
            + (1.0 + v).powi(3) * e[3]
    });
    check("sma(x, 3)", |h| weighted(&xs(h), &[1.0; 3]));
    check("wma(x, 4)", |h| weighted(&xs(h), &[1.0, 2.0, 3.0, 4.0]));
    check("talib(mavg, x, [5, 1, 2])", |h| weighted(&xs(h), &[5.0, 1.0, 2.0]));
    check("trima(time, 4)", |h| {
        weighted(&h.iter().map(|row| row.time as f64).collect::<Vec<_>>(), &[1.0, 2.0, 2.0, 1.0])
    });
    check("trueRange(x + 2, x - 1, y)", |h| {
        let (x, close) = (last(h).x, h.len().checked_sub(2).map_or(NULL, |at| h[at].y));
        when(!(x + close).is_nan(), (x + 2.0 - close).abs().max((x - 1.0 - close).abs()).max(3.0))
    });
    for (index, name) in ["intercept", "beta"].into_iter().enumerate() {
        check(&format!("linearTimeTrend(x, 4)[{index}]"), |h| {
            let numbered: Vec<_> = tail(h, 4)
                .iter()
                .zip(0..)
                .map(|(&row, at)| Row { y: f64::from(at), ..row })
                .collect();
            when(h.iter().skip_while(|row| row.x.is_nan()).count() >= 4, paired(name, &numbered))
        });
    }
    check("talibNull(x, y)[0]", |h| when(h.iter().any(|row| !(row.x + row.y).is_nan()), last(h).x));
}

/// The figures are those of TA-Lib 0.8.4's `MA` on the same series.
#[test]
fn adaptive_averages_match_ta_lib() {
    let run = |select: &str, rows: &str| {
        Rig::single("x f64, unused i64", &format!("kind = 'reactive'\nselect = {select}"))
            .push("t", rows)
            .cells("out")
    };
    let price = |i: i32| {
        f64::from(100 + (i * i * 7 + i * 3) % 23) - f64::from(i % 5) * 0.5 + f64::from(i) * 0.25
    };
    let rows: String = (0..80).map(|i| format!("{} ", price(i))).collect();
    // Leading nulls are passed over.
    let output = run("['ma(x, 10, 6)', 'ma(x, 10, 7)']", &format!(", , {rows}")).split_off(2);
    for (row, wanted) in [
        (9, [NULL, NULL]),
        (10, [119.27107180020812, NULL]),
        (32, [118.437341227426, 119.47412396729561]),
        (50, [118.86879862203168, 114.14079193339334]),
        (79, [124.25353802543522, 133.57682523576457]),
    ] {
        (0..2).for_each(|column| assert_close(&output[row][column], wanted[column], (row, column)));
    }
    assert_eq!(output[31][1], "");
    let flat = run("'kama(x, 3)'", "1 2 3 3 3 3 3 3 4");
    assert_close(&flat[7][0], 3.0, "flat");
    assert_close(&flat[8][0], 31.0 / 9.0, "after it");
}

/// Each complete row's weight is 0.75 to the power of its age.
fn ewm(rows: &[Row], f: impl Fn(&Row) -> f64, g: impl Fn(&Row) -> f64) -> [f64; 3] {
    let weighed = || {
        rows.iter()
            .rev()
            .zip(0..)
            .map(|(row, age)| (f(row), g(row), 0.75_f64.powi(age)))
            .filter(|e| !(e.0 + e.1).is_nan())
    };
    let total: f64 = weighed().map(|e| e.2).sum();
    let average = |term: &dyn Fn((f64, f64, f64)) -> f64| {
        weighed().map(|e| term(e) * e.2).sum::<f64>() / total
    };
    let (f_mean, g_mean) = (average(&|e| e.0), average(&|e| e.1));
    let biased = average(&|e| (e.0 - f_mean) * (e.1 - g_mean));
    [f_mean, biased, when(weighed().count() > 1, biased / (1.0 - average(&|e| e.2) / total))]
}

#[test]
fn exponential_weights() {
    let (x, y) = (|row: &Row| row.x, |row: &Row| row.y);
    check("ewmMean(x, alpha => 0.25)", |h| ewm(h, x, x)[0]);
    check("ewmMean(time, span => 7, adjust => false)", |h| {
        h.iter().fold(h[0].time as f64, |m, row| 0.75 * m + 0.25 * row.time as f64)
    });
    check("ewmVar(x, com => 3)", |h| ewm(h, x, x)[2]);
    check("ewmStd(x, com => 3, bias => true)", |h| ewm(h, x, x)[1].sqrt());
    check("ewmCov(x, com => 3, other => y)", |h| ewm(h, x, y)[2]);
    check(
        "ewmCorr(x + time / 1024, com => 3, other => y - cumcount(1) / 1024, min_periods => 3)",
        |h| {
            let shifted: Vec<_> = h
                .iter()
                .zip(1..)
                .map(|(&row, n)| Row {
                    x: row.x + row.time as f64 / 1024.0,
                    y: row.y - f64::from(n) / 1024.0,
                    ..row
                })
                .collect();
            let variances = ewm(&shifted, x, |row| row.x + 0.0 * row.y)[1]
                * ewm(&shifted, y, |row| row.y + 0.0 * row.x)[1];
            when(
                h.iter().filter(|row| !(row.x + row.y).is_nan()).count() >= 3,
                ewm(&shifted, x, y)[1] / variances.sqrt(),
            )
        },
    );
}

#[test]
fn higher_order() {
    let spread = |rows: &[Row]| of("max", rows) - rows.iter().map(|row| row.y).fold(NULL, f64::min);
    check("moving(spread, [x, y], 4)", |h| when(h.len() >= 4, spread(tail(h, 4))));
    check("tmoving(spread, time, [x, y], 5)", |h| {
        spread(&h[h.partition_point(|row| row.time <= last(h).time - 5)..])
    });
    check("window(avg, x, -4, -2)", |h| of("avg", tail(&h[..h.len().saturating_sub(2)], 3)));
    check("segmentby(cumsum, x, div(time + 100, 7))", |h| {
        of("sum", &h[h.partition_point(|row| (row.time + 100) / 7 < (last(h).time + 100) / 7)..])
    });
    check("byColumn(mmax, [y, x], 3)[1]", |h| when(h.len() >= 3, of("max", tail(h, 3))));
    check("movingWindowData(x, 3)[0]", |h| tail(h, 3)[0].x);
    check("tmovingWindowData(time, x, 6)[0]", |h| {
        h.iter().find(|row| row.time > last(h).time - 6).unwrap().x
    });
}

/// The last of the results that `next` gives from the rows so far and its own earlier results.
fn recursive(rows: &[Row], next: impl Fn(&[Row], &[Row]) -> f64) -> f64 {
    let mut results = Vec::new();
    for end in 1..=rows.len() {
        results.push(Row { x: next(&rows[..end], &results), ..rows[end - 1] });
    }
    last(&results).x
}

#[test]
fn recursion() {
    let x = |h: &[Row]| if last(h).x.is_nan() { 0.0 } else { last(h).x };
    check("accumulate(halve, x, 8)", |h| {
        recursive(h, |h, own| own.last().map_or(8.0, |row| row.x) / 2.0 + x(h))
    });
    check("accumulate(halve, time)", |h| {
        recursive(h, |h, own| own.last().map_or(0.0, |row| row.x) / 2.0 + last(h).time as f64)
    });
    check("conditionalIterate(x > 3, y, mavg(self, 3))", |h| {
        recursive(h, |h, own| {
            if last(h).x > 3.0 { last(h).y } else { when(own.len() >= 3, of("avg", tail(own, 3))) }
        })
    });
    check("stateIterate(x, y, 2, mmax(self, 2), [0.3, 0.6])", |h| {
        recursive(h, |h, own| {
            if own.len() < 2 { last(h).y } else { 0.3 * last(h).x + 0.6 * of("max", tail(own, 2)) }
        })
    });
    check("genericStateIterate([x], time, 3, blend)", |h| {
        recursive(h, |h, own| {
            if own.len() < 3 { last(h).time as f64 } else { of("avg", tail(own, 3)) + x(h) }
        })
    });
    check("genericTStateIterate(time, [x], 1, 5, blend)", |h| {
        recursive(h, |h, own| match last(h).time - h[0].time {
            ..5 => 1.0,
            _ => {
                of("avg", &own[own.partition_point(|row| row.time <= last(own).time - 5)..]) + x(h)
            }
        })
    });
}

#[test]
fn regrouping_moves_a_running_value_between_classes() {
    let (total, class) =
        ("cumsum(abs(coalesce(x, 0)))", "least(floor(cumsum(abs(coalesce(x, 0))) / 30), 2)");
    let sum = |h: &[Row]| h.iter().map(|row| row.x.abs().max(0.0)).sum::<f64>();
    check(
        &format!("dynamicGroupCumsum({total}, prev({total}), {class}, prev({class}), 3)[1]"),
        |h| {
            if (30.0..60.0).contains(&sum(h)) { sum(h) } else { 0.0 }
        },
    );
    check(&format!("dynamicGroupCumcount({class}, prev({class}), 3)[2]"), |h| {
        f64::from(sum(h) >= 60.0)
    });
}
