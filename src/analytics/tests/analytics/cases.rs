//! Published examples of kdb+'s joins, through the three kinds as Rust calls them.

use crate::support::*;
use std::fs::read_to_string;
use tickweir_analytics::{Analytic, Config};

fn analytic(case: &str) -> Analytic {
    let as_of = |select: &[&str]| Analytic::as_of("right", "time", select);
    let window = |select: &[&str]| Analytic {
        carry_in: case.starts_with("wj_"),
        ..Analytic::window("right", "time - 2s", "time + 1s", select)
    };
    match case {
        "aj_reference" | "aj_tie_at_equal_time" => as_of(&["px"]),
        "aj0_quote_time" => as_of(&["px", "coalesce(time, order.time) AS time"]),
        "aj_execution_vs_last_trade" => as_of(&["price", "size"]),
        "aj_execution_vs_mid" => as_of(&["bid", "ask", "(bid + ask) / 2 AS mid"]),
        "ajf_fill_from_left" => as_of(&["coalesce(p, order.p) AS p", "n"]),
        "asof_lookup" => as_of(&["px", "vol"]),
        "slippage_sign" => {
            Analytic::simple(&["side_sign * (average_price - arrival_price) AS slippage"])
        }
        _ if case.ends_with("_values") => {
            let element = |name| (0..6).map(move |at| format!("list({name})[{at}] AS {name}_{at}"));
            let select: Vec<_> = element("ask").chain(element("bid")).collect();
            window(&select.iter().map(String::as_str).collect::<Vec<_>>())
        }
        _ => window(&["max(ask) AS ask", "min(bid) AS bid"]),
    }
}

fn is_same(found: &str, expected: &str) -> bool {
    match (found.parse::<f64>(), expected.parse::<f64>()) {
        (Ok(found), Ok(expected)) => (found - expected).abs() < 1e-9,
        _ => {
            found == expected
                || expected.contains(':') && found.starts_with(&format!("2024-01-02T{expected}"))
        }
    }
}

#[test]
fn every_published_join() {
    let Some(cases) = tickweir_testkit::shared("cases/joins") else { return };
    let mut count = 0;
    for folder in cases.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let case = folder.file_name().unwrap().to_str().unwrap();
        let read = |name| read_to_string(folder.join(name));
        let mut desk = Desk::empty();
        desk.options.date = Some(jiff::civil::date(2024, 1, 2));
        desk.write("orders.csv", read("left.csv").or(read("orders.csv")).unwrap());
        read("right.csv").iter().for_each(|right| desk.add("right", right));
        let mut config = Config { analytics: vec![analytic(case)], ..Config::default() };
        config.settings.built_in = false;
        let found = csv(&desk.analyse(&config).expect(case).table);
        let expected = read("expected.csv").unwrap();
        let [found, expected] = [&found, &expected].map(|csv| {
            csv.lines().map(|line| line.split(',').collect::<Vec<_>>()).collect::<Vec<_>>()
        });
        assert_eq!(found.len(), expected.len(), "{case}");
        for (ours, theirs) in found.iter().zip(&expected).skip(1) {
            for (name, theirs) in expected[0].iter().zip(theirs) {
                let is_part = |own: &str| own == *name || own.starts_with(&format!("{name}_"));
                let parts = found[0]
                    .iter()
                    .zip(ours)
                    .filter(|(own, cell)| is_part(own) && !cell.is_empty());
                let (ours, theirs): (Vec<_>, Vec<_>) =
                    (parts.map(|(_, cell)| *cell).collect(), theirs.split_whitespace().collect());
                let agrees = ours.len() == theirs.len()
                    && ours.iter().zip(&theirs).all(|(a, b)| is_same(a, b));
                assert!(agrees, "{case}, {name}: {ours:?}, not {theirs:?}");
            }
        }
        count += 1;
    }
    assert!(count >= 15);
}
