//! `tickweir analytics`.

use crate::support::{Scene, column};
use std::path::Path;
use tickweir_history::Snapshot;

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

fn with_recipes() -> Scene {
    let scene = Scene::new("");
    std::os::unix::fs::symlink(root().join("recipes"), scene.path("recipes")).unwrap();
    scene
}

const EXAMPLE: &str = "analytics --orders recipes/analytics/orders.csv \
    --trades recipes/analytics/trades.csv --quotes recipes/analytics/quotes.csv";

#[test]
fn the_command_and_configurations_of_the_docs_run() {
    let (scene, docs) =
        (with_recipes(), std::fs::read_to_string(root().join("docs/analytics.md")).unwrap());
    let blocks =
        |opening| docs.split(opening).skip(1).map(|rest| rest.split("```").next().unwrap());
    let summary = scene.output(&blocks("```sh\ntickweir ").next().unwrap().replace('\\', ""));
    assert_eq!(column(&summary, "executing_broker_code"), ["BRK1", "BRK2", "BRK3"]);
    let (results, orders) = (scene.read("results.csv"), scene.read("recipes/analytics/orders.csv"));
    assert_eq!(column(&results, "order_id"), column(&orders, "orderID"));
    assert!(column(&results, "verdict").contains(&"review"));
    assert!(column(&results, "spread_capture").iter().all(|cell| !cell.is_empty()));
    assert!(scene.read("report.html").contains("<td class=\"text\">BRK2</td>"));

    let [settings, analytics] = blocks("```toml\n").collect::<Vec<_>>()[..] else {
        panic!("two examples")
    };
    scene.configure(&format!("{settings}{analytics}"));
    scene.write("orders.csv", &orders.replace("strikeTime", "Decision Time"));
    scene.write(
        "trades.csv",
        &scene.read("recipes/analytics/trades.csv").replace('\n', ",conditions\n"),
    );
    let own = EXAMPLE
        .replace("recipes/analytics/orders", "orders")
        .replace("recipes/analytics/trades", "trades");
    let results = scene.output(&format!("{own} @"));
    for name in ["interval_high_10", "lead_in_range", "mid_at_quarter_3", "pressure"] {
        assert!(column(&results, name).iter().any(|cell| !cell.is_empty()), "{name}");
    }
}

#[test]
fn mistakes_are_named_and_nothing_is_written() {
    let scene = with_recipes();
    scene.configure("[[analytic]]\nselect = ['arival_mid * 2 AS twice']");
    scene.refuses(&format!("{EXAMPLE} @ --out out.csv"), &["config.toml:8:", "`arival_mid`"]);
    scene.refuses(&format!("{EXAMPLE} --out out.csv --summary trader"), &["`trader`"]);
    scene.refuses(&format!("{EXAMPLE} --out out.csv --save"), &["--data-dir"]);
    scene.refuses("analytics --orders recipes/analytics/orders.csv", &["--trades"]);
    std::fs::create_dir(scene.path("history")).unwrap();
    scene.refuses("analytics --orders recipes/analytics/orders.csv --data-dir .", &["no trades"]);
    scene.refuses(&format!("{EXAMPLE} absent.csv"), &["absent.csv"]);
    assert!(!scene.path("out.csv").exists());
    scene.write("rates.csv", "currency,rate\n");
    scene.refuses(&format!("{EXAMPLE} --rates rates.csv --out ./rates.csv"), &["is an input"]);
}

#[test]
fn the_history_gives_what_its_files_give_and_keeps_the_latest_results() {
    let scene = Scene::new("");
    scene.output("simulate --events 6000 --stocks 4 --out files");
    scene.output("replay files @ --data-dir data --out tables --tables trade,quote");
    let trades = scene.read("tables/trade.csv");
    let orders = |step| {
        let sample = column(&trades, "sym").into_iter().zip(column(&trades, "time")).step_by(step);
        let lines =
            sample.map(|(sym, time)| format!("{sym},buy,{time},2024-01-02T14:30:00,100,10\n"));
        lines.fold("sym,side,start,end,executed_qty,average_price\n".to_owned(), |all, line| {
            all + &line
        })
    };
    scene.write("orders.csv", &orders(50));
    let expected = scene.output(
        "analytics --orders orders.csv --trades tables/trade.csv --quotes tables/quote.csv",
    );
    assert!(column(&expected, "markout_60").iter().any(|cell| !cell.is_empty()));

    let command = "analytics --orders orders.csv --data-dir data --save";
    assert!(scene.output(command) == expected, "unsealed");
    tickweir_history::seal(&scene.path("data"), None, None, drop).unwrap();
    assert!(scene.output(command) == expected, "sealed");

    let saved = || {
        let history = Snapshot::take(&scene.path("data"), &["order_analytics"], None).unwrap();
        let table = history.table("order_analytics").unwrap();
        assert!(table.schemas().unwrap()[0].index_of("order_completed_time").is_ok());
        let pieces = table.pieces(jiff::civil::date(2024, 1, 2), None).unwrap();
        pieces.iter().map(|piece| piece.rows() as usize).sum::<usize>()
    };
    assert_eq!(saved(), expected.lines().count() - 1);
    scene.write("orders.csv", &orders(200));
    scene.output(command);
    assert_eq!(saved(), orders(200).lines().count() - 1);
}
