//! Random rows, and statistics computed from them in the plainest way. NaN is null.

pub const NULL: f64 = f64::NAN;

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub time: i64,
    pub key: usize,
    pub x: f64,
    pub y: f64,
}

pub const COLUMNS: &str = "time i64, sym symbol, x f64, y f64";

pub fn cell(number: f64) -> String {
    if number.is_nan() { String::new() } else { number.to_string() }
}

impl Row {
    pub fn line(&self) -> String {
        format!("{},K{},{},{}", self.time, self.key, cell(self.x), cell(self.y))
    }
}

/// In order of time, with ties, gaps, repeated values and nulls.
pub fn rows(random: &mut fastrand::Rng, count: usize, keys: usize) -> Vec<Row> {
    let (mut time, null_share, spread) =
        (random.i64(-50..50), random.f64() * 0.3, random.i64(2..40));
    let row = |_| {
        time += if random.u8(..20) == 0 { random.i64(0..40) } else { random.i64(0..3) };
        let mut value = || {
            if random.f64() < null_share { NULL } else { random.i64(-spread / 3..=spread) as f64 }
        };
        let (x, y) = (value(), value());
        Row { time, key: random.usize(..keys), x, y }
    };
    (0..count).map(row).collect()
}

pub fn lines(rows: &[Row]) -> String {
    rows.iter().map(Row::line).collect::<Vec<_>>().join(" ")
}

/// The rows of the last row's key, up to it.
pub fn history(rows: &[Row]) -> Vec<Row> {
    rows.iter().filter(|row| row.key == rows[rows.len() - 1].key).copied().collect()
}

#[track_caller]
pub fn assert_close(found: &str, wanted: f64, context: impl std::fmt::Debug) {
    let is_close = match found.parse::<f64>() {
        Ok(found) => (found - wanted).abs() <= 1e-8 * wanted.abs().max(1.0),
        Err(_) => found.is_empty() && !wanted.is_finite(),
    };
    assert!(is_close, "found `{found}`, wanted {wanted}: {context:?}");
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn moment(values: &[f64], power: i32) -> f64 {
    values.iter().map(|value| (value - mean(values)).powi(power)).sum::<f64>() / values.len() as f64
}

fn quantile(values: &[f64], fraction: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let at = fraction * (sorted.len() - 1) as f64;
    sorted[at.floor() as usize] * (1.0 - at.fract()) + sorted[at.ceil() as usize] * at.fract()
}

/// Name, arguments before the window's, and arguments after them.
pub const STATISTICS: &[(&str, &str, &str)] = &[
    ("count", "x", ""),
    ("sum", "x", ""),
    ("sum2", "x", ""),
    ("sum3", "x", ""),
    ("sum4", "x", ""),
    ("prod", "x / 10", ""),
    ("avg", "x", ""),
    ("min", "x", ""),
    ("max", "x", ""),
    ("first", "x", ""),
    ("last", "x", ""),
    ("firstNot", "x", ""),
    ("lastNot", "x", ""),
    ("ifirstNot", "x", ""),
    ("ilastNot", "x", ""),
    ("imin", "x", ""),
    ("imax", "x", ""),
    ("iminLast", "x", ""),
    ("imaxLast", "x", ""),
    ("atImax", "x, y", ""),
    ("atImin", "x, y", ""),
    ("std", "x", ""),
    ("stdp", "x", ""),
    ("var", "x", ""),
    ("varp", "x", ""),
    ("sem", "x", ""),
    ("skew", "x", ""),
    ("kurtosis", "x", ""),
    ("skew", "x", ", biased => false"),
    ("kurtosis", "x", ", biased => false"),
    ("med", "x", ""),
    ("percentile", "x, 30", ""),
    ("quantile", "x, 0.9", ""),
    ("mode", "x", ""),
    ("nunique", "x", ""),
    ("searchK", "x, 2", ""),
    ("mad", "x", ""),
    ("mad", "x", ", use_median => true"),
    ("wsum", "x, y", ""),
    ("wavg", "x, y", ""),
    ("corr", "x, y", ""),
    ("covar", "x, y", ""),
    ("covarp", "x, y", ""),
    ("beta", "x, y", ""),
    ("PositiveStreak", "x", ""),
    ("maxPositiveStreak", "x", ""),
    ("mdd", "x + 50", ""),
    ("mdd", "x", ", ratio => false"),
];

pub fn statistic((name, _, options): (&str, &str, &str), rows: &[Row]) -> f64 {
    let xs: Vec<_> = rows.iter().map(|row| row.x).filter(|x| !x.is_nan()).collect();
    let (n, is_usual) = (xs.len() as f64, options.is_empty());
    let (low, high) =
        (xs.iter().copied().fold(NULL, f64::min), xs.iter().copied().fold(NULL, f64::max));
    let first_at = |x: f64| rows.iter().position(|row| row.x == x).unwrap();
    let last_at = |x: f64| rows.iter().rposition(|row| row.x == x).unwrap();
    let count_of = |x: f64| xs.iter().filter(|&&other| other == x).count();
    let power_sum = |power| xs.iter().map(|x| x.powi(power)).sum();
    let streaks = || xs.split(|&x| x <= 0.0).map(|run| run.iter().sum::<f64>());
    let (skew, kurtosis) =
        (|| moment(&xs, 3) / moment(&xs, 2).powf(1.5), || moment(&xs, 4) / moment(&xs, 2).powi(2));
    match name {
        "count" => n,
        "nunique" => (0..xs.len()).filter(|&i| !xs[..i].contains(&xs[i])).count() as f64,
        "first" => rows.first().map_or(NULL, |row| row.x),
        "last" => rows.last().map_or(NULL, |row| row.x),
        _ if xs.is_empty() => NULL,
        "sum" => power_sum(1),
        "sum2" => power_sum(2),
        "sum3" => power_sum(3),
        "sum4" => power_sum(4),
        "prod" => xs.iter().map(|x| x / 10.0).product(),
        "avg" => mean(&xs),
        "min" => low,
        "max" => high,
        "firstNot" => xs[0],
        "lastNot" => xs[xs.len() - 1],
        "ifirstNot" => first_at(xs[0]) as f64,
        "ilastNot" => last_at(xs[xs.len() - 1]) as f64,
        "imin" => first_at(low) as f64,
        "imax" => first_at(high) as f64,
        "iminLast" => last_at(low) as f64,
        "imaxLast" => last_at(high) as f64,
        "atImax" => rows[first_at(high)].y,
        "atImin" => rows[first_at(low)].y,
        "varp" => moment(&xs, 2),
        "stdp" => moment(&xs, 2).sqrt(),
        "var" => moment(&xs, 2) * n / (n - 1.0),
        "std" => (moment(&xs, 2) * n / (n - 1.0)).sqrt(),
        "sem" => (moment(&xs, 2) / (n - 1.0)).sqrt(),
        "skew" if is_usual => skew(),
        "skew" => skew() * (n * (n - 1.0)).sqrt() / (n - 2.0),
        "kurtosis" if is_usual => kurtosis(),
        "kurtosis" if n < 4.0 => NULL,
        "kurtosis" => {
            ((n * n - 1.0) * kurtosis() - 3.0 * (n - 1.0).powi(2)) / ((n - 2.0) * (n - 3.0)) + 3.0
        }
        "med" => quantile(&xs, 0.5),
        "percentile" => quantile(&xs, 0.3),
        "quantile" => quantile(&xs, 0.9),
        "searchK" if n < 3.0 => NULL,
        "searchK" => quantile(&xs, 2.0 / (n - 1.0)),
        "mode" => xs.iter().copied().max_by_key(|&x| (count_of(x), -x as i64)).unwrap(),
        "mad" if is_usual => mean(&xs.iter().map(|x| (x - mean(&xs)).abs()).collect::<Vec<_>>()),
        "mad" => {
            quantile(&xs.iter().map(|x| (x - quantile(&xs, 0.5)).abs()).collect::<Vec<_>>(), 0.5)
        }
        "PositiveStreak" => streaks().next_back().unwrap(),
        "maxPositiveStreak" => streaks().fold(0.0, f64::max),
        "mdd" => {
            let fall = |peak: f64, x: f64| (peak - x) / if is_usual { peak + 50.0 } else { 1.0 };
            (0..xs.len())
                .flat_map(|i| (i..xs.len()).map(move |j| (i, j)))
                .map(|(i, j)| fall(xs[i], xs[j]))
                .fold(0.0, f64::max)
        }
        _ => paired(name, rows),
    }
}

pub fn paired(name: &str, rows: &[Row]) -> f64 {
    let (xs, ys): (Vec<_>, Vec<_>) =
        rows.iter().filter(|row| !(row.x + row.y).is_nan()).map(|row| (row.x, row.y)).unzip();
    let (n, pairs) = (xs.len() as f64, || xs.iter().zip(&ys));
    let covariance = pairs().map(|(x, y)| (x - mean(&xs)) * (y - mean(&ys))).sum::<f64>() / n;
    match name {
        _ if xs.is_empty() => NULL,
        "wsum" => pairs().map(|(x, y)| x * y).sum(),
        "wavg" => paired("wsum", rows) / ys.iter().sum::<f64>(),
        "covarp" => covariance,
        "covar" => covariance * n / (n - 1.0),
        "corr" => covariance / (moment(&xs, 2) * moment(&ys, 2)).sqrt(),
        "beta" => covariance / moment(&ys, 2),
        "intercept" => mean(&xs) - paired("beta", rows) * mean(&ys),
        _ => panic!("no model of `{name}`"),
    }
}

/// A `select` of every statistic, each written by `call`.
pub fn select_all(call: impl Fn(&str, &str, &str) -> String) -> String {
    let item = |(index, (name, before, after)): (usize, &(&str, &str, &str))| {
        format!("\"{} AS s{index}\"", call(name, before, after))
    };
    format!("select = [{}]", STATISTICS.iter().enumerate().map(item).collect::<Vec<_>>().join(", "))
}

pub fn select_aggregates() -> String {
    select_all(|name, before, after| format!("{name}({before}{after})"))
}

/// Checks the cells that [`select_all`] gave, which end the row.
#[track_caller]
pub fn assert_statistics(cells: &[String], window: &[Row], context: impl std::fmt::Debug) {
    for (cell, &entry) in cells[cells.len() - STATISTICS.len()..].iter().zip(STATISTICS) {
        assert_close(cell, statistic(entry, window), (entry, &context, window));
    }
}
