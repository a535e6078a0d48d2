//! Users' own analytics, and what is refused.

use crate::support::*;
use tickweir_analytics::{Config, Error};

#[test]
fn analytics_build_on_earlier_ones_and_where_updates_only_matching_rows() {
    let results = Desk::usual().run(
        r#"
        [[function]]
        name = "turnover"
        args = ["price", "qty"]
        body = "sum(price * qty)"

        [[analytic]]
        select = ["intervalHigh - interval_low AS range", "1 AS urgency"]

        [[analytic]]
        where = "side = 'sell' AND urgency = 1"
        select = ["2 AS urgency", "range * 10 AS only_sells", "0 AS interval_high"]

        [[analytic]]
        kind = "window"
        table = "trade"
        for_each = [1, 3]
        to = "strike_time + {n}m"
        select = ["turnover(price, volume) / urgency AS turnover_{n}", "median(price) AS median_{n}"]

        [[analytic]]
        kind = "as_of"
        table = "quote"
        offset = "4 * (order_completed_time - strike_time) / 5"
        select = ["bidSize AS depth"]
        "#,
    );
    assert_column(&results, "urgency", &[1.0, 2.0]);
    assert_column(&results, "only_sells", &[NULL, 3.0]);
    assert_column(&results, "interval_high", &[10.3, 0.0]);
    assert_column(&results, "turnover_1", &[2040.0, 1020.0]);
    assert_column(&results, "median_3", &[10.1; 2]);
    assert_column(&results, "depth", &[30.0; 2]);
}

#[test]
fn a_bad_reference_is_shown_in_place_before_any_tick_is_read() {
    let unreadable = TRADES.replace("11.0", "eleven");
    let desk = Desk::new(ORDERS, &unreadable, QUOTES);
    for (analytic, place, message) in [
        (
            "select = ['1 + later AS a']\n[[analytic]]\nselect = ['1 AS later']",
            "later",
            "used before",
        ),
        ("select = ['2 * arival_mid AS a']", "arival_mid", "unknown column"),
        ("select = ['price AS a']", "price", "a column of `trade`"),
        ("select = ['sum(fees) AS a']", "'sum(fees) AS a'", "kind = \"window\""),
        ("select = ['1 + 1']", "'1 + 1'", "AS my_column"),
        (
            "kind = 'window'\ntable = 'trade'\nselect = ['max(prise) AS a']",
            "prise",
            "`trade` has `time`, `price`",
        ),
        ("kind = 'window'\ntable = 'trades'\nselect = ['max(price) AS a']", "'trades'", "no table"),
        (
            "kind = 'window'\ntable = 'trade'\nto = 'fees'\nselect = ['max(price) AS a']",
            "fees",
            "expected timestamp",
        ),
        (
            "kind = 'window'\ntable = 'trade'\nby = 'price'\nselect = ['sum(qty) AS a']",
            "'sum(qty) AS a'",
            "max(sum(qty))",
        ),
        (
            "kind = 'as_of'\ntable = 'quote'\noffset = '60'\nselect = ['bid AS a']",
            "'60'",
            "needs a unit",
        ),
        (
            "kind = 'as_of'\ntable = 'quote'\nto = 'strike_time'\nselect = ['bid AS a']",
            "'bid AS a'",
            "`to` has no meaning",
        ),
        ("select = ['quote_mid(sym, 1) AS a']", "quote_mid", "expected"),
        ("selct = []", "selct", "unknown field"),
    ] {
        let config = format!("[[analytic]]\n{analytic}");
        let Err(Error::Config(error)) = desk.try_run(&config) else {
            panic!("{analytic} was not refused")
        };
        assert!(error.message.contains(message), "{analytic}: {error}");
        assert_eq!(&config[error.span.unwrap()], place);
    }
    assert!(desk.refusal("").contains("trade.csv, line 7, column 3 (price)"));
}

#[test]
fn too_many_columns_are_refused() {
    let wide = "[[analytic]]\nkind = 'window'\ntable = 'trade'\nbuckets = 500\nselect = ['sum(qty) AS a{n}']\n";
    let refusal = Desk::usual().refusal(&format!("{wide}for_each = [1, 2, 3, 4, 5, 6, 7, 8, 9]"));
    assert!(refusal.contains("about 4,000 columns"), "{refusal}");
}

#[test]
fn the_built_in_set_is_a_configuration_like_any_other() {
    let (desk, mut copy) = (Desk::usual(), Config::parse(tickweir_analytics::BUILT_IN).unwrap());
    copy.settings.built_in = false;
    assert_eq!(csv(&desk.analyse(&copy).unwrap().table), csv(&desk.run("")));
}
