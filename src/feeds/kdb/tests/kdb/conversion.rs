//! Columns in, rows, and columns out again.

use crate::q::*;
use jiff::civil::date;
use tickweir_kdb::KdbConfig;
use tickweir_kdb::rows::{Day, Table, Update};
use tickweir_kdb::wire::{Order, Reader, Type};
use tickweir_schema::{Name, Row, Schema, Symbols, Tick, Timestamp, Zone};
use zerocopy::IntoBytes;

/// 2024-08-22T09:30 in Shanghai.
const NOW: Timestamp = Timestamp(1_724_290_200 * Timestamp::SECOND);
const OPEN: i64 = 570 * Timestamp::MINUTE;
const MIDNIGHT: i64 = 9000 * Timestamp::DAY;

pub fn today() -> Day {
    Day::new(date(2024, 8, 22), Zone::default()).unwrap()
}

fn declare(columns: &[&str]) -> Table {
    Table::new(Schema::declare("t", columns).unwrap(), Type::Timespan)
}

/// The rows that an update makes, two at a time, and the columns that a subscriber gets for them.
pub fn convert(
    table: &Table,
    day: &Day,
    bytes: &[u8],
    order: Order,
) -> Result<(Vec<u8>, Q), String> {
    let data = Reader::new(bytes, order).value().map_err(|error| error.to_string())?;
    let mut update = Update::new(table, data, || NOW)?;
    let (mut records, mut rows, mut symbols) = (Vec::new(), Vec::new(), Symbols::default());
    while update.next_records(day, 2, &mut records)? {
        for (row, names) in records.chunks(table.record_size()).map(|record| table.split(record)) {
            let mut row = row.to_vec();
            for (column, name) in table.schema().symbol_columns().zip(names) {
                symbols.intern(name).unwrap().write_to(&mut row[column.range()]).unwrap();
            }
            assert!(table.schema().columns.iter().all(|c| c.kind.is_well_formed(&row[c.range()])));
            rows.extend(row);
        }
    }
    let mut columns = Vec::new();
    table.write_columns(&rows, &[&[Name::NULL], symbols.names()].concat(), day, &mut columns);
    Ok((rows, Q::parse(&columns)))
}

fn through(table: &Table, data: Q) -> Result<Q, String> {
    let [little, big] = [Order::Little, Order::Big]
        .map(|order| convert(table, &today(), &data.bytes(order), order));
    assert_eq!(little, big);
    little.map(|(_, columns)| columns)
}

/// A column's declaration, its q type if not the default, and values that must come back unchanged.
pub fn samples() -> Vec<(&'static str, Option<Type>, Q)> {
    let long_names = ["", "600519.SH", "fifteen_bytes_x", "sixteen_bytes_xx", "贵州茅台", "é"];
    let guids = vec![from_hex("8c680a015a495aab5a65d4bfddb6a661"), vec![0; 16], vec![1; 16]];
    let days =
        [9000.5, f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(|x| x.to_le_bytes().to_vec());
    let stamps = [MIDNIGHT + OPEN + 1, NULL, i64::MAX, -i64::MAX, 0, -20 * 365 * Timestamp::DAY];
    vec![
        ("bool", None, numbers(1, &[1, 0, 1])),
        ("i32", None, numbers(6, &[-7, NULL, i32::MAX.into()])),
        ("i32", Some(Type::Short), numbers(5, &[-234, NULL, 32767])),
        ("i32", Some(Type::Byte), numbers(4, &[0, 255, 42])),
        ("i32", Some(Type::Month), numbers(13, &[12, NULL, -1])),
        ("i32", Some(Type::Date), numbers(DATE, &[9000, NULL, -1])),
        ("i64", None, longs(&[1, NULL, i64::MAX, -i64::MAX])),
        ("i64", Some(Type::Timespan), numbers(TIMESPAN, &[-5, NULL, 1 << 60])),
        ("f64", None, floats(&[0.1, f64::NAN, f64::INFINITY])),
        ("f64", Some(Type::Real), reals(&[5.5, f32::NAN, 0.1])),
        ("money", None, floats(&[1700.01, f64::NAN, -0.0001])),
        ("timestamp", None, numbers(TIMESTAMP, &stamps)),
        ("timestamp", Some(Type::Timespan), numbers(TIMESPAN, &[OPEN, NULL, 25 * Timestamp::HOUR])),
        ("timestamp", Some(Type::Date), numbers(DATE, &[9000, NULL, -365, i32::MAX.into()])),
        ("timestamp", Some(Type::Minute), numbers(17, &[570, NULL, 0])),
        ("timestamp", Some(Type::Second), numbers(18, &[34_201, NULL, 0])),
        ("timestamp", Some(Type::Time), numbers(19, &[34_200_123, NULL, 0])),
        ("timestamp", Some(Type::Datetime), Q::Vector(15, days.into())),
        ("symbol", None, symbols(&[&long_names[..], &[&"x".repeat(32)], &long_names].concat())),
        ("enum(buy,sell)", None, symbols(&["sell", "", "buy"])),
        ("text(6)", None, list([string("茅台"), string(""), string("a c")])),
        ("text(6)", Some(Type::Symbol), symbols(&["ab", "", "c"])),
        ("text(1)", Some(Type::Char), string("N O")),
        ("text(36)", Some(Type::Guid), Q::Vector(2, guids)),
        ("list(i64,2)", None, list([longs(&[1, NULL]), longs(&[]), longs(&[3])])),
        ("list(i32,3)", None, list([numbers(6, &[1, NULL, 3]), numbers(6, &[])])),
        ("list(bool,2)", None, list([numbers(1, &[0, 1]), numbers(1, &[1])])),
        ("list(money,2)", None, list([floats(&[10.01, f64::NAN])])),
        ("list(f64,2)", Some(Type::Real), list([reals(&[0.5]), reals(&[])])),
        ("list(timestamp,6)", None, list([numbers(TIMESTAMP, &stamps)])),
    ]
}

pub fn table_of(kind: &str, sent_as: Option<Type>) -> Table {
    let mut table = declare(&["n i64", &format!("x {kind}")]);
    sent_as.inspect(|&sent_as| table.retype("x", sent_as).unwrap());
    table
}

#[test]
fn every_type_comes_back_as_it_went_in_every_shape() {
    for (kind, sent_as, column) in samples() {
        let (subject, cells) = (table_of(kind, sent_as), column.items());
        let counts = longs(&vec![1; cells.len()]);
        let columns = list([counts.clone(), column.clone()]);
        let shapes = [
            columns.clone(),
            list([counts.clone(), Q::List(cells.clone())]),
            table(&["x", "n"], [column.clone(), counts.clone()]),
        ];
        for data in shapes {
            assert_eq!(through(&subject, data), Ok(columns.clone()), "{kind} as {sent_as:?}");
        }
        for cell in cells {
            let row = list([counts.item(0), cell.clone()]);
            let dictionary = Q::Dictionary(Box::new([symbols(&["n", "x"]), row.clone()]));
            for data in [row, dictionary] {
                assert_eq!(
                    through(&subject, data).unwrap().item(1).items(),
                    std::slice::from_ref(&cell)
                );
            }
        }
    }
}

#[test]
fn the_generic_null_is_every_columns_null() {
    for (kind, sent_as, _) in samples() {
        let (table, row) = (table_of(kind, sent_as), list([Q::Null, Q::Null]).bytes(Order::Little));
        assert_eq!(
            convert(&table, &today(), &row, Order::Little).unwrap().0,
            table.schema().null_row()
        );
    }
}

#[test]
fn narrower_types_widen_with_their_nulls() {
    let widened = |kind, column: Q| {
        through(&table_of(kind, None), list([longs(&[1, 2]), column])).unwrap().item(1)
    };
    assert_eq!(widened("i64", numbers(5, &[-3, NULL])), longs(&[-3, NULL]));
    assert_eq!(widened("i64", numbers(6, &[-3, NULL])), longs(&[-3, NULL]));
    assert_eq!(widened("i32", longs(&[-3, NULL])), numbers(6, &[-3, NULL]));
    assert_eq!(widened("money", reals(&[12345.67, f32::NAN])), floats(&[12345.67, f64::NAN]));
    assert_eq!(widened("symbol", list([string("AB"), string("")])), symbols(&["AB", ""]));
    assert_eq!(widened("text(4)", string("a ")), list([string("a"), string("")]));
    assert_eq!(
        through(&table_of("i64", None), longs(&[1, 2])),
        Ok(list([longs(&[1]), longs(&[2])]))
    );
}

#[test]
fn times_are_on_the_markets_clock() {
    let table = declare(&["time timestamp", "sym symbol"]);
    let instant = |day: &Day, data: Q| {
        let (row, columns) =
            convert(&table, day, &data.bytes(Order::Little), Order::Little).unwrap();
        (
            Timestamp(i64::from_ne_bytes(row[..8].try_into().unwrap())),
            columns.item(0).item(0).as_long(),
        )
    };
    let at = |kind, count| list([numbers(kind, &[count]).item(0), symbol("A")]);
    for data in
        [at(TIMESPAN, OPEN), at(TIMESTAMP, MIDNIGHT + OPEN), at(17, 570), list([symbol("A")])]
    {
        assert_eq!(instant(&today(), data), (NOW, OPEN));
    }
    let yesterday = at(TIMESTAMP, MIDNIGHT + OPEN - Timestamp::DAY);
    assert_eq!(instant(&today(), yesterday), (Timestamp(NOW.0 - Timestamp::DAY), OPEN));
    // The clocks went forward that night, so 09:30 was eight and a half hours after midnight.
    let spring = Day::new(date(2024, 3, 10), Zone::named("America/New_York").unwrap()).unwrap();
    assert_eq!(
        instant(&spring, at(TIMESPAN, OPEN)),
        (Timestamp(1_710_077_400 * Timestamp::SECOND), OPEN)
    );
}

#[test]
fn a_refusal_names_the_column_and_the_cause() {
    let one = |kind, column: Q| through(&table_of(kind, None), list([longs(&[1, 2, 3]), column]));
    let trade = |data| through(&Table::new(crate::plant::trade_schema(), Type::Timespan), data);
    let [time, sym, price, size] = crate::plant::trades(0, &["A"]);
    let not_text = Q::Vector(11, vec![vec![b'a'], vec![b'b'], vec![0xff]]);
    let cases = [
        (one("f64", symbols(&["a"; 3])), "column `x` takes float, got symbol (it is f64)"),
        (one("money", longs(&[1; 3])), "column `x` takes float, got long (it is money)"),
        (one("i64", floats(&[1.0; 3])), "column `x` takes long, got float (it is i64)"),
        (one("i32", numbers(DATE, &[1; 3])), "column `x` takes int, got date (it is i32)"),
        (one("symbol", string("abc")), "column `x` takes symbol, got char (it is symbol)"),
        (
            one("list(i64,2)", longs(&[1; 3])),
            "column `x` takes long vector, got long (it is list(i64,2))",
        ),
        (one("i32", longs(&[1, 2, 1 << 31])), "column `x`, row 3: long 2147483648 is out of range"),
        (
            one("money", floats(&[1.0, 1e300, 1.0])),
            "column `x`, row 2: float 1e300 is out of range",
        ),
        (
            one("timestamp", numbers(DATE, &[1, 1, 200_000])),
            "column `x`, row 3: date 200000 is out of range",
        ),
        (one("symbol", not_text), "column `x`, row 3: `\u{fffd}` is not UTF-8 text"),
        (
            one("enum(a,b)", symbols(&["a", "b", "c"])),
            "column `x`, row 3: \"c\" does not fit type enum(a,b)",
        ),
        (
            one("text(2)", symbols(&["abc"; 3])),
            "column `x`, row 1: \"abc\" does not fit type text(2)",
        ),
        (
            one("list(i64,1)", Q::List(vec![longs(&[1, 2]); 3])),
            "column `x`, row 1: 2 items do not fit type list(i64,1)",
        ),
        (one("i64", longs(&[1])), "column `x` has 1 rows, and `n` has 3"),
        (trade(list([sym.clone()])), "got 1 columns, and has 4: time, sym, price, size"),
        (
            trade(list([time, sym.clone(), price.clone()])),
            "got 3 columns, and has 4: time, sym, price, size",
        ),
        (trade(table(&["sym", "price"], [sym.clone(), price.clone()])), "column `size` is missing"),
        (trade(table(&["sym", "px"], [sym.clone(), price])), "has no column `px`"),
        (trade(table(&["size", "size"], [size.clone(), size])), "got column `size` twice"),
        (trade(sym.item(0)), "takes a row, columns or a table; got symbol"),
    ];
    for (outcome, expected) in cases {
        assert_eq!(outcome, Err(expected.to_owned()));
    }
    let long = one("symbol", symbols(&[&*"x".repeat(33); 3])).unwrap_err();
    assert!(long.ends_with("is longer than 32 bytes"), "{long}");
    let blown_up =
        through(&declare(&["x text(32000)"]), table(&["x"], [string(&"x".repeat(40_000))]));
    assert_eq!(blown_up.unwrap_err(), "40000 rows would take over 1 GiB; send fewer at once");
}

#[test]
fn ticks_may_leave_columns_out_and_are_checked_whole() {
    let ticks = |quantities| {
        let names = ["sym", "kind", "price", "qty", "buy_order"];
        let (sym, kind) = (symbols(&["600519.SH"; 3]), symbols(&["add"; 3]));
        let columns = [sym, kind, floats(&[1700.0; 3]), longs(quantities), longs(&[1, 2, 3])];
        through(&Table::new(Tick::schema(), Type::Timespan), table(&names, columns))
    };
    assert_eq!(ticks(&[100, 200, 300]).unwrap().item(8), longs(&[NULL; 3]));
    assert_eq!(ticks(&[100, 200, 0]).unwrap_err(), "row 3: qty must be from 1 to 2000000000");
}

#[test]
fn a_type_setting_must_fit_a_column() {
    let problem = |setting: &str| {
        let config: KdbConfig = toml::from_str(&format!("types.{setting}")).unwrap();
        config.describe([&crate::plant::trade_schema()]).unwrap_err().to_string()
    };
    assert!(problem("trade.price = 'long'").ends_with("`trade.price`, which is f64, as long"));
    assert!(problem("trade.px = 'real'").ends_with("`trade.px`, which is no column"));
    assert!(problem("trades.price = 'real'").ends_with("`trades`, which is no table"));
}
