//! Files, summaries and the report.

use crate::support::*;
use tickweir_analytics::{Settings, report, summarise, write_file};
use tickweir_schema::Zone;

const DESK: &str = "broker,currency,sym,side,strikeTime,placementQty,executedQty,averagePrice
b,CNY,X,buy,2024-01-02T10:00:00,100,100,10.2
a,CNY,X,buy,2024-01-02T10:00:00,100,100,10.1
b,CNY,X,sell,2024-01-02T10:00:00,400,300,10.1
b,CNY,X,sell,2024-01-02T10:00:00,400,0,
";

fn summary(
    desk: &Desk,
    by: &[&str],
) -> Result<tickweir_analytics::Table, tickweir_analytics::Error> {
    summarise(
        &desk.run(""),
        &by.iter().map(|&name| name.to_owned()).collect::<Vec<_>>(),
        &Settings::default(),
    )
}

#[test]
fn summaries_are_weighted_by_value() {
    let desk = Desk::new(DESK, TRADES, QUOTES);
    let by_broker = summary(&desk, &["broker", "instrumentID"]).unwrap();
    assert_eq!(by_broker.texts("broker"), ["a", "b"]);
    assert_column(&by_broker, "order_count", &[1.0, 3.0]);
    assert_column(&by_broker, "fill_rate", &[1.0, 1.0 / 3.0]);
    assert_column(&by_broker, "executed_value", &[1010.0, 4050.0]);
    assert_column(&by_broker, "execution_shortfall", &[100.0, -25.0]);
    assert_column(&summary(&desk, &[]).unwrap(), "execution_shortfall", &[0.0]);
    assert!(summary(&desk, &["trader"]).unwrap_err().to_string().contains("`trader`"));
}

#[test]
fn currencies_are_never_added_without_rates() {
    let desk = Desk::new(&DESK.replacen("CNY", "USD", 1), TRADES, QUOTES);
    assert!(summary(&desk, &[]).unwrap_err().to_string().contains("rate for `CNY`"));
    desk.write("rates.csv", "currency,rate\nCNY,0.1\n");
    let all = summary(&desk, &[]).unwrap();
    assert_column(&all, "executed_value_usd", &[1424.0]);
    assert_column(
        &all,
        "execution_shortfall",
        &[(200.0 * 1000.0 + 100.0 * 100.0 - 100.0 * 300.0) / 1400.0],
    );
}

#[test]
fn users_text_stays_text() {
    let orders = "order_id,sym,side,strikeTime,executedQty,averagePrice,currency,<b>
=1+1,X,buy,2024-01-02T10:00:00,100,10.2,<i>,<script>alert(1)</script>
<img src=x>,X,buy,2024-01-02T10:00:00,100,10.2,<i>,@SUM(A1)
1,<u>,buy,2024-01-02T10:00:00,100,10.2,<i>,
";
    let analysis = Desk::new(orders, TRADES, QUOTES).try_run("").unwrap();
    let text = csv(&analysis.table);
    assert!(text.contains("\n\"'=1+1\",") && text.contains(",\"'@SUM(A1)\","), "{text}");
    let page =
        report(&analysis, &["<b>".to_owned()], &Settings::default(), &Zone::default()).unwrap();
    for tag in ["script", "img", "b>", "i>", "u>"] {
        assert!(
            !page.contains(&format!("<{tag}"))
                && page.contains(&format!("&lt;{}", tag.trim_end_matches('>'))),
            "{tag}"
        );
    }
    assert!(!page.contains("http:") && !page.contains("https:") && !page.contains("NaN"));
}

#[test]
fn the_report_has_its_four_parts_even_with_no_data() {
    let page = |orders| {
        let analysis = Desk::new(orders, TRADES, QUOTES).try_run("").unwrap();
        report(&analysis, &["sym".to_owned()], &Settings::default(), &Zone::default()).unwrap()
    };
    let (full, empty) = (page(ORDERS), page(ORDERS.lines().next().unwrap()));
    for title in ["Summary", "Slippage distribution", "Reversion", "Worst orders"] {
        assert!(full.contains(title) && empty.contains(title));
    }
    assert_eq!((full.matches("<rect").count(), full.matches("<circle").count()), (2, 1));
    assert!(!empty.contains("<svg"));
}

#[test]
fn parquet_results_read_back_as_orders() {
    let desk = Desk::usual();
    let first = desk.run("");
    write_file(&first, &Zone::default(), &desk.path("results.parquet")).unwrap();
    std::fs::rename(desk.path("results.parquet"), desk.path("orders.csv")).unwrap();
    let second = desk.run("");
    for name in ["markout_60", "markout_120", "interval_vwap"] {
        assert_column(&second, name, &first.floats(name));
        assert_column(&second, &format!("{name}_input"), &first.floats(name));
    }
}
