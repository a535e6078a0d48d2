//! The built-in analytics, against figures worked out from their definitions.

use crate::support::*;
use jiff::civil::date;

fn cost(price: f64, benchmark: f64) -> [f64; 2] {
    let bps = 10_000.0 * (price - benchmark) / benchmark;
    [bps, -bps]
}

#[test]
fn a_buy_and_a_sell_of_the_same_id() {
    let results = Desk::usual().run("");
    let check = |name, expected: [f64; 2]| assert_column(&results, name, &expected);
    let vwap = (1010.0 + 1030.0 + 2000.0 + 6120.0) / 1000.0;
    let twap = (10.0 * 4.0 + 10.5) / 5.0;
    for (name, value) in [
        ("arrival_bid_price", 9.9),
        ("arrival_ask_price", 10.1),
        ("arrival_mid", 10.0),
        ("arrival_value", 1000.0),
        ("end_mid", 10.5),
        ("executed_value", 1020.0),
        ("duration_mins", 5.0),
        ("interval_spread_bps", 200.0),
        ("interval_open", 10.1),
        ("interval_high", 10.3),
        ("interval_low", 10.0),
        ("interval_close", 10.2),
        ("interval_volume", 1000.0),
        ("interval_vwap", vwap),
        ("interval_twap", twap),
        ("participation_rate", 0.1),
        ("pwp_20", (1010.0 + 1030.0 + 2000.0 + 1020.0) / 500.0),
        ("pwp_10", vwap),
        ("pwp_5", (1000.0 * vwap + 11_000.0) / 2000.0),
        ("open_price", 9.5),
        ("close_price", 11.0),
        ("reversion_ask_price_60", 10.2),
    ] {
        check(name, [value; 2]);
    }
    check("execution_shortfall", [200.0, -200.0]);
    check("execution_cost", [20.0, -20.0]);
    check("strike_to_end_return", [500.0, -500.0]);
    check("vwap_slippage", cost(10.2, vwap));
    check("twap_slippage", cost(10.2, twap));
    check("close_slippage", cost(10.2, 11.0));
    check("reversion_return_60", cost(10.1, 10.0));
    check("reversion_from_end_60", cost(10.1, 10.5));
    check("markout_60", cost(10.1, 10.2));
    check("in_limit_interval_high", [10.2, 10.3]);
    check("in_limit_interval_low", [10.0, 10.2]);
    check("in_limit_interval_volume", [900.0, 700.0]);
    check("order_completion", [0.0, 1.0]);
    check("quantity_fill_rate", [0.5, 1.0]);
    check("opportunity_cost", [100.0, 0.0]);
    check("implementation_shortfall", [120.0, -20.0]);
    check("implementation_shortfall_bps", [600.0, -200.0]);
}

#[test]
fn a_crossed_quote_and_a_horizon_past_the_data_are_null() {
    let results = Desk::usual().run("");
    for name in
        ["reversion_mid_120", "reversion_bid_price_120", "reversion_ask_price_120", "markout_600"]
    {
        assert_column(&results, name, &[NULL; 2]);
    }
    // Another stock's quote at 10:10 shows that the data goes on so long, and no longer.
    let results = Desk::new(ORDERS, TRADES, &QUOTES.replace("10.3,50", "10.1,50")).run("");
    assert_column(&results, "reversion_mid_300", &[10.15; 2]);
    assert_column(&results, "reversion_mid_600", &[NULL; 2]);
}

#[test]
fn empty_buckets_take_the_last_close_but_no_volume() {
    let (desk, first) =
        (Desk::usual(), |results: &tickweir_analytics::Table, name: &str, count| {
            (1..=count)
                .map(|bucket| results.floats(&format!("{name}_{bucket}"))[0].to_string())
                .collect::<Vec<_>>()
                .join(" ")
        });
    let results = desk.run("");
    assert_eq!(first(&results, "interval_low", 5), "10.1 10.3 10.3 10 10.2");
    assert_eq!(first(&results, "interval_volume", 5), "200 NaN NaN 200 600");
    let results = desk.run("[analytics]\nprevailing = false\nbuckets = 4");
    assert_eq!(first(&results, "interval_high", 4), "10.3 NaN 10 10.2");
    assert!(results.column("interval_high_5").is_none());
}

#[test]
fn what_cannot_be_known_is_null_and_never_infinite() {
    let orders = "sym,side,start_time,end_time,qty,filled_qty,avg_price
X,buy,2024-01-02T10:00:00,2024-01-02T10:05:00,100,0,0
X,buy,2024-01-02T10:01:00,2024-01-02T10:01:00,0,100,10
NONE,sell,2024-01-02T10:00:00,2024-01-02T10:05:00,100,100,10
X,sell,2024-01-03T10:00:00,2024-01-03T10:05:00,100,100,10
X,buy,2024-01-02T10:05:00,2024-01-02T10:00:00,100,100,10
X,buy,2024-01-02T10:00:00,,100,100,10
,,,,,,1
";
    let analysis = Desk::new(orders, TRADES, QUOTES).try_run("").unwrap();
    let results = &analysis.table;
    assert_column(results, "execution_shortfall", &[NULL, 0.0, NULL, NULL, -1e4 / 21.0, 0.0, NULL]);
    assert_column(results, "participation_rate", &[0.0, NULL, NULL, NULL, NULL, NULL, NULL]);
    assert_column(
        results,
        "implementation_shortfall",
        &[100.0, -100.0, NULL, NULL, -50.0, 0.0, NULL],
    );
    // Only the order of the second day has a day before it.
    assert_column(results, "adv", &[NULL, NULL, NULL, 3500.0, NULL, NULL, NULL]);
    for name in ["executed_value_usd", "spread_capture"] {
        assert_column(results, name, &[NULL; 7]);
    }
    assert!(!csv(results).contains("inf") && !csv(results).contains("NaN"));
    assert!(analysis.notes[0].contains("2 of 7 orders") && analysis.notes[0].contains("`NONE`"));
}

#[test]
fn settings_extend_windows_and_choose_trades() {
    let desk = Desk::usual();
    let results = desk.run("[analytics]\nwindow_extension = '25m'");
    assert_column(&results, "interval_volume", &[2500.0; 2]);
    assert_column(&results, "end_mid", &[10.5; 2]);
    let results = desk.run("[analytics]\ntrade_filter = \"conditions IS DISTINCT FROM 'B'\"");
    assert_column(&results, "interval_volume", &[800.0; 2]);
    assert_column(&results, "interval_low", &[10.1; 2]);
}

#[test]
fn fills_go_to_the_order_of_their_id_that_was_working() {
    let orders = "order_id,sym,side,strike_time,qty
A,X,buy,2024-01-02T10:00:00,400
A,X,sell,2024-01-02T10:04:00,100
B,X,sell,2024-01-02T10:04:00,100
";
    let desk = Desk::new(orders, TRADES, QUOTES);
    let fills = "orderID,time,price,qty,venue\nA,10:02:00,9.9,300,dark\nA,10:01:00,10.1,100,lit\nA,10:04:30,10.5,100,lit\nC,10:00:00,1,1,lit\n";
    desk.write("fills.csv", fills);
    let config = "[[analytic]]\nkind = 'window'\ntable = 'fill'\nwhere = \"venue = 'dark'\"\nselect = ['sum(qty) AS dark_qty']";
    let analysis = desk.try_run(config).unwrap();
    let results = &analysis.table;
    assert_column(results, "executed_qty", &[400.0, 100.0, NULL]);
    assert_column(results, "average_price", &[9.95, 10.5, NULL]);
    assert_column(results, "duration_mins", &[2.0, 0.5, NULL]);
    assert_column(results, "spread_capture", &[0.75, 0.5, NULL]);
    assert_column(results, "effective_spread", &[-0.1, 0.0, NULL]);
    assert_column(results, "dark_qty", &[300.0, NULL, NULL]);
    assert!(analysis.notes[0].starts_with("1 of 4 fills") && analysis.notes[0].ends_with("`C`"));
}

#[test]
fn earlier_days_give_adv_and_a_quote_to_look_back_to() {
    let mut desk = Desk::empty();
    desk.write("orders.csv", ORDERS);
    let days = [(date(2023, 12, 4), 9e9), (date(2023, 12, 5), 500.0), (date(2023, 12, 29), 1500.0)];
    for (day, qty) in days {
        let csv =
            format!("time,sym,price,qty\n{day}T10:00:00,X,7,{qty}\n{day}T14:00:00,X,8.5,{qty}\n");
        desk.market.add_file("trade", desk.write(&format!("{day}.csv"), csv), Some(day));
    }
    let quotes = desk.write("quotes.csv", "time,sym,bid,ask\n2023-12-29T14:00:00,X,8,9\n");
    desk.market.add_file("quote", quotes, Some(date(2023, 12, 29)));
    // A day that no order needs is never opened.
    desk.market.add_file("trade", desk.path("absent.csv"), Some(date(2023, 1, 1)));
    let results = desk.run("[analytics]\nlookback_days = 3");
    assert_column(&results, "adv", &[2000.0; 2]);
    assert_column(&results, "percent_adv", &[10.0, 5.0]);
    assert_column(&results, "previous_close_slippage", &cost(10.2, 8.5));
    assert_column(&results, "arrival_mid", &[NULL; 2]);
    let results = desk.run("[analytics]\nlookback_days = 4");
    assert_column(&results, "arrival_mid", &[8.5; 2]);
    assert_column(&results, "interval_twap", &[8.5; 2]);
    assert_column(&results, "reversion_mid_60", &[NULL; 2]);
}

#[test]
fn values_convert_at_the_rate_of_their_currency_and_day() {
    let rows = ["CNY,", "usd,", "HKD,0.5", "JPY,", ","]
        .map(|rest| format!("X,buy,2024-01-02T10:00:00,100,10,{rest}\n"));
    let header = "sym,side,strikeTime,executedQty,averagePrice,currency,usdAskRate\n";
    let desk = Desk::new(&(header.to_owned() + &rows.concat()), TRADES, QUOTES);
    desk.write(
        "rates.csv",
        "date,currency,rate\n2024-01-01,CNY,9\n2024-01-02,CNY,0.14\n2024-01-01,JPY,9\n,EUR,1.1\n",
    );
    let results = desk.run("[analytics]\ncurrency = 'EUR'");
    assert_column(&results, "executed_value_usd", &[140.0, 1000.0, 500.0, NULL, 1100.0]);
}
