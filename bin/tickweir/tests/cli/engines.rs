//! Engines through the configuration file: the recipes, and published examples.

use crate::support::*;
use std::collections::BTreeMap;

type Row<'a> = BTreeMap<&'a str, &'a str>;

fn rows(csv: &str) -> Vec<Row<'_>> {
    let header = csv.lines().next().unwrap();
    csv.lines().skip(1).map(|line| header.split(',').zip(line.split(',')).collect()).collect()
}

/// NaN for an empty cell.
fn number(row: &Row, name: &str) -> f64 {
    row[name].parse().unwrap_or(f64::NAN)
}

fn milliseconds(row: &Row) -> i64 {
    let parts = row["time"][11..].split(':').map(|part| part.parse::<f64>().unwrap());
    (parts.fold(0.0, |total, part| total * 60.0 + part) * 1000.0).round() as i64
}

fn of_stock<'r, 'a>(
    rows: &'r [Row<'a>],
    like: &'r Row,
) -> impl DoubleEndedIterator<Item = &'r Row<'a>> {
    rows.iter().filter(|row| row["sym"] == like["sym"])
}

/// Runs a recipe on a simulated day of both exchanges, and gives some of the tables.
fn cook<const N: usize>(recipe: &str, tables: [&str; N]) -> [String; N] {
    let path = format!("{}/../../recipes/{recipe}.toml", env!("CARGO_MANIFEST_DIR"));
    let scene = Scene::new(&format!(
        "placement = {{ pin = false, shards = 2 }}\n{}",
        std::fs::read_to_string(path).unwrap()
    ));
    scene.output("simulate --events 3000 --stocks 8 --channels 4 --out files");
    scene.output("replay files --out out @");
    assert_eq!(
        scene.read("out/rejected.csv").lines().count(),
        1,
        "{}",
        scene.read("out/rejected.csv")
    );
    tables.map(|table| scene.read(&format!("out/{table}.csv"))).map(|csv| {
        assert!(csv.lines().count() > 20, "{recipe}: {csv}");
        csv
    })
}

#[test]
fn the_capital_flow_recipe_equals_the_built_in_table() {
    let [built_in, recipe] = cook("capital-flow", ["flow", "my_flow"]);
    for name in recipe.lines().next().unwrap().split(',') {
        assert_eq!(column(&recipe, name), column(&built_in, name), "{name}");
    }
}

#[test]
fn the_bars_recipe_puts_every_trade_in_its_bar() {
    let tables = cook("bars", ["trade", "bars_1m", "bars_5m"]);
    let [trades, minutes, fives] = tables.each_ref().map(|csv| rows(csv));
    for (bars, step) in [(minutes, 1), (fives, 5)] {
        let mut wanted = BTreeMap::new();
        for trade in &trades {
            let minute = milliseconds(trade) / 60_000;
            let minute = if minute < 720 { minute.clamp(570, 689) } else { minute.clamp(780, 899) };
            let bar = wanted.entry((trade["sym"], (minute / step + 1) * step)).or_insert((
                trade["price"],
                "",
                0.0,
            ));
            (bar.1, bar.2) = (trade["price"], bar.2 + number(trade, "qty"));
        }
        let found = bars.iter().map(|bar| {
            (
                (bar["sym"], milliseconds(bar) / 60_000),
                (bar["open"], bar["close"], number(bar, "volume")),
            )
        });
        assert_eq!((bars.len(), found.collect()), (wanted.len(), wanted));
    }
}

#[test]
fn the_order_arrivals_recipe_counts_both_exchanges_orders() {
    let tables = cook("order-arrivals", ["restored", "arrivals"]);
    let [mut orders, factors] = tables.each_ref().map(|csv| rows(csv));
    orders.retain(|order| order["kind"] == "add");
    assert_eq!(orders.len(), factors.len());
    for (index, row) in factors.iter().enumerate().step_by(7) {
        for side in ["buy", "sell"] {
            let sizes = |window| -> Vec<f64> {
                let recent = of_stock(&orders[..=index], row)
                    .rev()
                    .take_while(|order| milliseconds(order) > milliseconds(row) - window);
                recent
                    .filter(|order| order["side"] == side)
                    .map(|order| number(order, "qty"))
                    .collect()
            };
            let (minute, five) = (sizes(60_000), sizes(300_000));
            assert_eq!(number(row, &format!("{side}_orders")), minute.len() as f64);
            assert_eq!(number(row, &format!("{side}_volume")), minute.iter().sum::<f64>());
            let (found, mean) = (
                number(row, &format!("{side}_size_std")),
                five.iter().sum::<f64>() / five.len() as f64,
            );
            let variance = five.iter().map(|size| (size - mean).powi(2)).sum::<f64>()
                / (five.len() as f64 - 1.0);
            assert!(if five.len() < 2 {
                found.is_nan()
            } else {
                (found - variance.sqrt()).abs() < 1e-6
            });
        }
    }
}

#[test]
fn the_priced_trades_recipe_equals_a_batch_join() {
    let tables = cook("priced-trades", ["trade", "quote", "priced", "trade_cost"]);
    let [trades, quotes, priced, costs] = tables.each_ref().map(|csv| rows(csv));
    assert_eq!([priced.len(), costs.len()], [trades.len(); 2]);
    for row in &priced {
        let quote = of_stock(&quotes, row).rfind(|quote| quote["time"] <= row["time"]);
        assert_eq!(row["bid_price"], quote.map_or("", |quote| quote["bid_price"]), "{row:?}");
    }
}

#[test]
fn the_market_rank_recipe_sees_every_channel() {
    let tables = cook("market-rank", ["trade", "ranks"]);
    let [trades, ranks] = tables.each_ref().map(|csv| rows(csv));
    for minute in ranks.chunk_by(|a, b| a["time"] == b["time"]).step_by(5) {
        for row in minute {
            let earlier = of_stock(&trades, row).filter(|trade| trade["time"] < row["time"]);
            let turnover = number(row, "turnover");
            assert!(
                (earlier.map(|trade| number(trade, "amount")).sum::<f64>() - turnover).abs() < 0.01
            );
            let ahead = minute.iter().filter(|other| number(other, "turnover") > turnover);
            assert_eq!(number(row, "turnover_rank"), ahead.count() as f64);
        }
    }
}

#[test]
fn the_volume_alert_recipe_flags_a_trade_above_the_last_minutes_volume() {
    let tables = cook("volume-alert", ["trade", "alerts"]);
    let [trades, alerts] = tables.each_ref().map(|csv| rows(csv));
    let minute = |row: &Row| milliseconds(row) / 60_000;
    let is_unusual = |trade: &&Row| {
        let last = of_stock(&trades, trade).map(minute).rfind(|&other| other < minute(trade));
        let volume = of_stock(&trades, trade)
            .filter(|other| Some(minute(other)) == last)
            .map(|other| number(other, "qty"));
        last.is_some() && number(trade, "qty") > volume.sum::<f64>()
    };
    let flagged =
        alerts.iter().filter(|alert| alert["condition"] == "more_than_the_whole_last_minute");
    assert_eq!(flagged.count(), trades.iter().filter(is_unusual).count());
}

/// Replays a published example from its own files, and compares the columns that it prints.
fn reproduces(case: &str, tables: &[(&str, &str)], engine: &str) {
    let Some(folder) = tickweir_testkit::shared(&format!("cases/engines/{case}")) else { return };
    let declare = |(name, columns): &(&str, &str)| {
        format!(
            "[[table]]\nname = '{name}'\ncolumns = {:?}\n",
            columns.split(", ").collect::<Vec<_>>()
        )
    };
    let scene = Scene::new(&format!(
        "{}[[engine]]\nname = 'out'\n{engine}",
        tables.iter().map(declare).collect::<String>()
    ));
    let mut command = scene.command("replay --print out @");
    for (name, _) in tables {
        command
            .arg("--input")
            .arg(format!("{name}={}", folder.join(format!("{name}.csv")).display()));
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let (found, wanted) = (
        String::from_utf8(output.stdout).unwrap(),
        std::fs::read_to_string(folder.join("expected.csv")).unwrap(),
    );
    let same = |cell: &str| {
        cell.parse::<f64>().map_or(cell.replace('"', ""), |number| format!("{number:.6}"))
    };
    for name in wanted.lines().next().unwrap().split(',') {
        let [found, wanted] = [&found, &wanted]
            .map(|csv| column(csv, name).into_iter().map(same).collect::<Vec<_>>());
        assert_eq!(found, wanted, "{case}: {name}");
    }
}

#[test]
fn published_examples_run_from_their_files() {
    let volumes = [("input", "time timestamp, sym symbol, volume i64")];
    let bars = "input = 'input'\nkind = 'time_series'\nby = ['sym']\nflush = false\nselect = ['sum(volume) AS sumVolume']";
    reproduces("timeseries-1", &volumes, &format!("{bars}\nwindow = '1m'"));
    reproduces("timeseries-14", &volumes, &format!("{bars}\nwindow = '3ms'\nalign = 'first_row'"));
    let sums = "input = 'input'\nkind = 'reactive'\nselect = ['msum(x, 3) AS msum3', 'talib(msum, x, 3) AS talib_msum3']";
    reproduces("reactive-14", &[("input", "x f64")], sums);
    let section = "input = 'input'\nkind = 'cross_section'\nby = ['sym']\ntrigger = 'key_count'\ncount = 5\nlast_batch_only = true
        select = ['price + 0.1 AS factor1', 'sum(volume) AS factor2']";
    reproduces(
        "crosssection-3",
        &[("input", "time timestamp, sym symbol, price f64, volume i64")],
        section,
    );
    let sides = [
        ("left", "time timestamp, sym symbol, price f64"),
        ("right", "time timestamp, sym symbol, bid f64"),
    ];
    reproduces(
        "asof-2",
        &sides,
        "left = 'left'\nright = 'right'\nkind = 'asof_join'\nby = ['sym']\nflush = false\nselect = ['bid']",
    );
}

#[test]
fn a_fault_in_an_expression_shows_its_line_and_column() {
    let scene = Scene::new(
        "[[engine]]\nname = 'e'\nkind = 'reactive'\ninput = 'trade'\nselect = ['mavg(prise, 3)']",
    );
    scene.refuses("run @", &["config.toml:11:17", "unknown column `prise`"]);
}
