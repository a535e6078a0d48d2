//! Each layout gives back the ticks that were written in it.

use crate::*;
use arrow_array::*;
use std::sync::Arc;
use tickweir_files::{CsvWriter, ParquetWriter};
use tickweir_schema::*;
use zerocopy::IntoBytes;

#[test]
fn every_vendor_gives_the_simulated_ticks() {
    let (ticks, symbols) = simulate(1, 12_000);
    for vendor in vendors::ALL.iter().filter(|vendor| vendor.name != "Wind SSE") {
        let folder = Folder::new();
        vendor.write(folder.path(), &ticks, &symbols);
        let want = named(&vendor.expected(&ticks), &symbols);
        assert!(want.len() > 1_000);
        assert_same_per_symbol(&read(folder.path()).unwrap(), &want, vendor.name);
    }
}

#[test]
fn a_written_tick_table_is_a_layout_in_any_zone() {
    let (ticks, symbols) = simulate(2, 12_000);
    let (folder, zone) = (Folder::new(), Zone::named("America/New_York").unwrap());
    let (csv, parquet) = (folder.path().join("tick.csv"), folder.path().join("tick.parquet"));
    let file = std::fs::File::create(&csv).unwrap();
    let mut text = CsvWriter::new(file, &Tick::schema(), zone.clone()).unwrap();
    let mut columns = ParquetWriter::create(&parquet, &Tick::schema(), zone.clone()).unwrap();
    for tick in &ticks {
        text.write(tick.as_bytes(), &symbols).unwrap();
        columns.write(tick.as_bytes(), &symbols).unwrap();
    }
    text.finish().unwrap();
    columns.finish().unwrap();
    for path in [csv, parquet] {
        let got = read_with(&[path], Options { zone: zone.clone(), ..Options::default() });
        assert_same_per_symbol(&got.unwrap(), &named(&ticks, &symbols), "tick");
    }
}

#[test]
fn parquet_as_data_frames_write_it() {
    let local = |hour: i64, millis: i64| (18_263 * 24 + hour) * 3_600_000 + millis;
    let times = vec![local(9, 1_800_000), local(9, 1_801_250), local(13, 0)];
    let columns: [(_, ArrayRef); 8] = [
        ("SecurityID", Arc::new(Int32Array::from(vec![600_000, 1, 600_000]))),
        (
            "Market",
            Arc::new(DictionaryArray::<types::Int8Type>::from_iter(["XSHG", "XSHE", "XSHG"])),
        ),
        ("Unused", Arc::new(DurationSecondArray::from(vec![1, 2, 3]))),
        ("TradeTime", Arc::new(TimestampMillisecondArray::from(times))),
        ("TradePrice", Arc::new(Float32Array::from(vec![12.48, 16.01, 12.5]))),
        ("TradeQty", Arc::new(Float64Array::from(vec![2000.0, 300.0, 100.0]))),
        ("BuyNum", Arc::new(UInt64Array::from(vec![161_622, 17, 161_700]))),
        ("SellNum", Arc::new(LargeStringArray::from(vec!["26852", "19", "161903"]))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    assert_eq!(read_bytes(writer.into_inner().unwrap()), read_bytes(PLAIN));
}

#[test]
fn plain_rows_become_these_ticks() {
    let (name, tick) = read_bytes(PLAIN).unwrap()[1];
    let want = Tick {
        time: Timestamp(1_577_928_601_250_000_000),
        kind: Kind::TRADE,
        side: Side::SELL,
        exchange: Exchange::SZSE,
        price: Money(160_100),
        qty: 300,
        buy_order: 17,
        sell_order: 19,
        ..Tick::NULL
    };
    assert_eq!((name.as_str(), tick), ("000001.SZ", want));
}

#[test]
fn a_map_by_name_takes_its_own_codes_and_the_symbol_from_the_path() {
    let options = with_layouts(
        r#"[[layout]]
        name = "orders"
        rows = "orders"
        columns = { time = "time", price = "price", qty = "volume", order = "entrustNo", side = "entrustDirection", order_type = "entrustDirection" }
        sides = { 1 = "buy", 2 = "sell", 3 = "buy", 4 = "sell" }
        order_types = { 1 = "limit", 2 = "limit", 3 = "cancel", 4 = "cancel" }"#,
    );
    let text = "time,price,volume,entrustNo,entrustDirection\n1577928601250,9.5,100,7,2\n1577928602000,0,100,7,4\n";
    let folder = Folder::new();
    let ticks = read_with(&[folder.save("l2order_600000.SH.csv", text)], options).unwrap();
    let facts: Vec<_> =
        ticks.iter().map(|(name, tick)| (name.as_str(), tick.kind, tick.sell_order)).collect();
    assert_eq!(facts, [("600000.SH", Kind::ADD, 7), ("600000.SH", Kind::CANCEL, 7)]);
    assert_eq!(ticks[0].1.time, Timestamp(1_577_928_601_250_000_000));
}

#[test]
fn a_map_by_position_reads_a_file_without_a_header() {
    let options = with_layouts(
        r#"[[layout]]
        name = "trades"
        rows = "trades"
        price_scale = 1000
        qty_scale = 100
        skip_lines = 1
        columns = { sym = 1, time = 2, price = 3, qty = 4, buy_order = 5, sell_order = 6 }"#,
    );
    let text = "exported\nSH600000;93000;12480;200000;161622;26852\nsz000001;9300125;16010;30000;17;19\n\
                600000;130000000;12500;10000;161700;161903\n";
    let folder = Folder::new();
    assert_eq!(read_with(&[folder.save("2020/01/02/t.txt", text)], options), read_bytes(PLAIN));
}

#[test]
fn an_incomplete_map_is_refused_by_name() {
    let options = with_layouts("[[layout]]\nname = 'mine'\ncolumns = { time = 'T', price = 'P' }");
    let message = read_with(&["absent.csv"], options).unwrap_err();
    assert_eq!(message, "layout `mine`: `columns` needs `time`, `price` and `qty`");
    assert!(toml::from_str::<LayoutConfig>("name = 'mine'\ncolumns = { prize = 'P' }").is_err());
}

#[test]
fn insight_prices_may_be_decimals_beside_a_column_of_scales() {
    let prices = |first: &str, second: &str| {
        let header = "HTSCSecurityID,MDDate,MDTime,OrderType,OrderPrice,OrderQty,OrderBSFlag,ChannelNo,OrderNO,ApplSeqNum,DataMultiplePowerOf10";
        let row =
            |seq, price| format!("600000.SH,20230711,93000000,2,{price},100,1,1,{seq},{seq},3");
        let ticks =
            read_bytes(format!("{header}\n{}\n{}\n", row(1, first), row(2, second))).unwrap();
        ticks.iter().map(|(_, tick)| tick.price.0).collect::<Vec<_>>()
    };
    assert_eq!(prices("15", "15.93"), [150_000, 159_300]);
    assert_eq!(prices("15000", "15930.0"), [150_000, 159_300]);
}

#[test]
fn wind_codes_that_only_sse_has_are_sses() {
    let text = "万得代码,自然日,时间,交易所委托号,委托类型,委托代码,委托价格,委托数量\n600000.SZ,20230201,93000000,5,A,B,100000,100\n";
    let (name, tick) = read_bytes(text).unwrap()[0];
    assert_eq!((name.as_str(), tick.seq), ("600000.SH", NULL_I64));
}

#[test]
fn junk_in_wind_files_is_no_obstacle() {
    let text = "万得代码, 交易所代码, 自然日, 时间, 委托编号, 交易所委托号, 委托类型, 委托代码, 委托价格, 委托数量,\r\n\
                000001.SZ,000001,0,0,0,0,\0,\0,0,0.0,\r\n\
                000001.SZ,000001,20230201,93000000,1,5,1,B,18446744073709541616,100.0\n";
    let ticks = read_bytes(encoding_rs::GBK.encode(text).0).unwrap();
    let facts: Vec<_> =
        ticks.iter().map(|(_, tick)| (tick.order_type, tick.price, tick.buy_order)).collect();
    assert_eq!(facts, [(OrderType::MARKET, Money::NULL, 5)]);
}
