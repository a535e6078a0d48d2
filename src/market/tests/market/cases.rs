//! The worked examples that DolphinDB published.

use crate::support::*;
use std::collections::HashMap;
use tickweir_schema::*;

type Record = HashMap<String, String>;

/// The input and the expected rows.
fn case(name: &str) -> Option<[Vec<Record>; 2]> {
    let folder = tickweir_testkit::shared(&format!("cases/engines/{name}"))?;
    Some(["input.csv", "expected.csv"].map(|file| {
        let mut reader = csv::Reader::from_path(folder.join(file)).unwrap();
        reader.deserialize().map(Result::unwrap).collect()
    }))
}

fn number(record: &Record, column: &str) -> i64 {
    record[column].parse().unwrap()
}

fn flow_cells(fill: &OrderFill, flow: &Flow) -> Record {
    let yuan = |amount: Money| (!amount.is_null()).then_some(amount.0 / Money::UNITS_PER_YUAN);
    let flag = |class: SizeClass| class.0.checked_sub(1).map(i64::from);
    let mut cells = vec![
        ("BuyNum".to_owned(), Some(fill.buy_order)),
        ("SellNum".to_owned(), Some(fill.sell_order)),
        ("TradeQty".to_owned(), Some(fill.qty)),
        ("TradeAmount".to_owned(), yuan(fill.amount)),
        ("TotalAmount".to_owned(), yuan(flow.total_amount)),
    ];
    for (name, amount, class) in [
        (("", "Buy"), fill.buy_amount, fill.buy_class),
        (("Prev", "Buy"), fill.buy_amount_before, fill.buy_class_before),
        (("", "Sell"), fill.sell_amount, fill.sell_class),
        (("Prev", "Sell"), fill.sell_amount_before, fill.sell_class_before),
    ] {
        cells.push((format!("{}Total{}Amount", name.0, name.1), yuan(amount)));
        cells.push((format!("{}{}OrderFlag", name.0, name.1), flag(class)));
    }
    let sides =
        [("Buy", flow.buy_amount, flow.buy_count), ("Sell", flow.sell_amount, flow.sell_count)];
    for (side, amounts, counts) in sides {
        for (index, class) in ["Small", "Medium", "Big"].into_iter().enumerate() {
            cells.push((format!("{side}{class}Amount"), yuan(amounts[index])));
            cells.push((format!("{side}{class}Count"), Some(counts[index].into())));
        }
    }
    let text = |value: Option<i64>| value.map(|value| value.to_string()).unwrap_or_default();
    let mut cells: Record = cells.into_iter().map(|(name, value)| (name, text(value))).collect();
    cells.insert("TradeTime".to_owned(), Zone::default().format(flow.time));
    cells.insert("SecurityID".to_owned(), format!("{}", 599_999 + flow.sym.0));
    cells
}

#[test]
fn capital_flow() {
    for [input, expected] in (1..=3).filter_map(|n| case(&format!("capitalflow-{n}"))) {
        let ticks = input.iter().map(|row| Tick {
            time: Zone::default().instant(row["TradeTime"].parse().unwrap()).unwrap(),
            sym: SymbolId(number(row, "SecurityID") as u32 - 599_999),
            price: Money::from_f64(row["TradePrice"].parse().unwrap()).unwrap(),
            ..trade(
                Side::NULL,
                number(row, "BuyNum"),
                number(row, "SellNum"),
                1,
                number(row, "TradeQty"),
            )
        });
        let mut rows = run(&everything(), ticks);
        let (fills, flows) = (rows.take(TableId::ORDER_FILL), rows.take(TableId::FLOW));
        assert_eq!([fills.len(), flows.len()], [expected.len(); 2]);
        for ((fill, flow), expected) in fills.iter().zip(&flows).zip(expected) {
            let cells = flow_cells(fill, flow);
            expected.iter().for_each(|(name, value)| assert_eq!(&cells[name], value, "{name}"));
        }
    }
}

#[test]
fn reconstitution() {
    for [input, expected] in (1..=3).filter_map(|n| case(&format!("reconstitute-{n}"))) {
        let ticks = input.iter().map(|row| {
            let [side, buy, sell, price, qty] =
                ["BSFlag", "BuyNo", "SellNo", "Price", "Qty"].map(|column| number(row, column));
            match number(row, "SourceType") {
                0 => add(Side(side as u8), buy, price / 100, qty),
                _ => trade(Side(side as u8), buy, sell, price / 100, qty),
            }
        });
        let mut orders = run(&everything(), ticks).take::<Restored>(TableId::RESTORED);
        orders.retain(|row| row.kind == Kind::ADD && row.order_mark != 0);
        assert_eq!(orders.len(), expected.len());
        for (order, expected) in orders.iter().zip(expected) {
            for (column, value) in [
                ("indexOffset", order.order_index - orders[0].order_index),
                ("OrderNo", order.buy_order.max(order.sell_order)),
                ("Qty", order.qty),
                ("orderMark", order.order_mark.into()),
            ] {
                assert!(expected[column] == "*" || number(&expected, column) == value, "{column}");
            }
        }
    }
}
