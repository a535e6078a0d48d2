use crate::support::*;
use std::time::Duration;
use tickweir_market::{BookSettings, FlowRule, Settings, built_in_schemas};
use tickweir_schema::*;

#[test]
fn flow_takes_a_named_rule_or_the_users_bounds() {
    let rule = |text| toml::from_str::<FlowRule>(text).unwrap();
    assert_eq!(rule(""), FlowRule::SHARES);
    assert_eq!(rule("rule = 'sina'"), FlowRule::SINA);
    assert_eq!(rule("shares = [20000, 200000]"), FlowRule::SHARES);

    let settings =
        Settings { flow: rule("shares = [100]\nyuan = [50, 99.5, 200]"), ..everything() };
    let trades = [(1, 100), (1, 101), (9_950, 1), (9_951, 1), (20_001, 1)];
    let ticks = (1..).zip(trades).map(|(n, (price, qty))| trade(Side::NULL, n, n, price, qty));
    let fills = run(&settings, ticks).take::<OrderFill>(TableId::ORDER_FILL);
    let classes: Vec<_> = fills.iter().map(|fill| fill.buy_class.label()).collect();
    assert_eq!(classes, ["small", "medium", "medium", "big", "huge"]);
}

#[test]
fn mistakes_are_named() {
    for (text, cause) in [
        ("rule = 'sinna'", "`sina`"),
        ("rule = 'sina'\nyuan = [1]", "either"),
        ("shares = []", "one to three"),
        ("shares = [2, 2]", "rising"),
        ("shares = [3000000000]", "at most"),
        ("yuan = [nan]", "positive"),
        ("yuan = [1, 2, 3, 4]", "one to three"),
        ("share = [1]", "unknown field"),
    ] {
        let error = toml::from_str::<FlowRule>(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
    for (text, cause) in [
        ("depth = 0", "from 1 to 100"),
        ("depth = 101", "from 1 to 100"),
        ("interval = '0s'", "from 1ms"),
        ("levels = 5", "unknown field"),
    ] {
        let error = toml::from_str::<BookSettings>(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn schemas_are_in_table_order_and_fit_the_rows() {
    let book: BookSettings = toml::from_str("depth = 7\ninterval = '500ms'").unwrap();
    assert_eq!(book.interval(), Some(Duration::from_millis(500)));
    let schemas = built_in_schemas(&book);
    let names: Vec<_> = schemas.iter().map(|schema| schema.name.as_str()).collect();
    let expected = "tick restored order_fill flow flow_60m trade quote book queue auction rejected";
    assert_eq!(names.join(" "), expected);

    let day = tickweir_simulator::Settings { stocks: 2, events: 2_000, ..Default::default() };
    let rows = run(&Settings { book, ..everything() }, tickweir_simulator::Simulator::new(day));
    for (schema, rows) in schemas.iter().zip(&rows.0) {
        assert_eq!(schema.to_string().parse().as_ref(), Ok(schema));
        for (_, row) in rows {
            assert_eq!(row.len(), schema.row_size);
            assert!(schema.columns.iter().all(|it| it.kind.is_well_formed(&row[it.offset..])));
        }
    }
}
