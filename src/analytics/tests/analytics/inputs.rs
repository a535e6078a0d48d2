//! Files as people keep them.

use crate::support::*;

fn figures(desk: &Desk, config: &str) -> String {
    let results = desk.run(config);
    format!(
        "{:?}",
        ["execution_shortfall", "in_limit_interval_vwap", "markout_60"]
            .map(|name| results.floats(name))
    )
}

#[test]
fn other_spellings_give_the_same_results() {
    let expected = figures(&Desk::usual(), "");
    let orders = "\u{feff}Execution report\r\n\r\n\
        Order ID;Trade Date;TICKER;Side;Start Time;End Time;Order Qty;Filled Qty;Avg Price;Limit\r\n\
        A;2024/1/2;x;1;10:00;10:05;200;100;10.2;10.25\r\n\r\n\
        A;2024/1/2;x;Sell Short;10:00;10:05;100;100;10.2;10.2\r\n";
    let (trades, quotes) = (TRADES.replace("2024-01-02T", ""), QUOTES.replace("2024-01-02T", ""));
    assert_eq!(figures(&Desk::new(orders, &trades, &quotes), ""), expected);

    let [trades, quotes] = [TRADES, QUOTES].map(|csv| csv.replace(",X,", ",000001.SZ,"));
    for name in ["000001", "sz000001", "000001.XSHE"] {
        let desk = Desk::new(&ORDERS.replace(",X,", &format!(",{name},")), &trades, &quotes);
        assert_eq!(figures(&desk, ""), expected, "{name}");
    }
    let index = Desk::new(&ORDERS.replace(",X,", ",000001.SH,"), &trades, &quotes);
    assert_column(&index.run(""), "arrival_mid", &[NULL; 2]);

    let orders = ORDERS.replace("strikeTime", "Decided").replace(",X,", ",X LN,");
    let desk = Desk::new(&orders, &TRADES.replace("volume", "Lots"), QUOTES);
    let config = "[analytics]\nsymbols = { 'X LN' = 'X' }\ncolumns.order.strike_time = 'Decided'\ncolumns.trade.qty = 'lots'";
    assert_eq!(figures(&desk, config), expected);
}

#[test]
fn every_input_column_comes_out_unchanged_under_its_snake_case_name() {
    let note = "a remark that is far longer than any symbol could be";
    let orders = format!(
        "orderID,instrumentID,orderSideCode,strikeTime,MIC,executingBrokerCode,Close Price,Note\n\
         12345678901234567890123,X,B,2024-01-02T10:00:00,XSHG,007,1.5,{note}\n"
    );
    let text = csv(&Desk::new(&orders, TRADES, QUOTES).run(""));
    let header = "order_id,instrument_id,order_side_code,strike_time,mic,executing_broker_code,close_price_input,note,";
    assert!(text.starts_with(header), "{text}");
    assert!(text.contains(&format!(
        "\n12345678901234567890123,X,B,2024-01-02T10:00:00.000,XSHG,007,1.5,\"{note}\","
    )));
}

#[test]
fn cancels_among_trades_are_not_trades() {
    let trades = TRADES.to_owned() + "2024-01-02T10:01:00,X,0,5000,\n";
    let results = Desk::new(ORDERS, &trades, QUOTES).run("");
    assert_column(&results, "interval_low", &[10.0; 2]);
    assert_column(&results, "interval_volume", &[1000.0; 2]);
}

#[test]
fn no_orders_give_a_header() {
    let results = Desk::new(ORDERS.lines().next().unwrap(), TRADES, QUOTES).run("");
    assert!(results.is_empty() && results.column("arrival_mid").is_some());
}

#[test]
fn bad_input_is_refused_with_its_place() {
    for (orders, trades, message) in [
        (
            ORDERS.replace("sell", "hold"),
            TRADES.to_owned(),
            "line 3, column 3 (orderSideCode): `hold` is not a side",
        ),
        (ORDERS.replace("200", "many"), TRADES.to_owned(), "orders.csv, line 2, column 6"),
        (ORDERS.replace("strikeTime", "when"), TRADES.to_owned(), "no column `strike_time`"),
        (ORDERS.replace("limitPrice", "order_id"), TRADES.to_owned(), "two columns are named"),
        (
            ORDERS.to_owned(),
            TRADES.replace("2024-01-02T10:03:00", ""),
            "trade.csv, line 5, column 1",
        ),
        (ORDERS.to_owned(), QUOTES.to_owned(), "no column `price`"),
        (ORDERS.to_owned(), "PAR1 and then nothing".to_owned(), "cut off or cannot be read"),
    ] {
        let refusal = Desk::new(&orders, &trades, QUOTES).refusal("");
        assert!(refusal.contains(message), "{refusal}");
    }
}
