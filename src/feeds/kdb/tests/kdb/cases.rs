//! Bytes that real clients and a real tickerplant wrote.

use crate::plant::*;
use crate::q::*;
use std::io::Read;
use tickweir_kdb::log::LogFile;
use tickweir_kdb::rows::{Day, Table, Update};
use tickweir_kdb::wire::{Header, Order, Reader, Type, WireError};
use tickweir_schema::{Schema, Timestamp, Zone};
use tickweir_testkit::shared;

/// Each line's description and bytes.
fn cases(file: &str) -> Option<Vec<(String, Vec<u8>)>> {
    let reader = csv::Reader::from_path(shared(&format!("cases/kdb-wire/{file}"))?).unwrap();
    let case = |record: csv::StringRecord| {
        let fields: Vec<_> = record.iter().collect();
        let (hex, description) = fields.split_last().unwrap();
        (description.join(" "), from_hex(hex))
    };
    Some(reader.into_records().map(|record| case(record.unwrap())).collect())
}

#[test]
fn every_value_is_read_exactly_and_no_prefix_is() {
    let Some(cases) = cases("values.csv") else { return };
    let mut functions = 0;
    for (source, bytes) in &cases {
        let mut reader = Reader::new(bytes, Order::Little);
        match Q::of(reader.value().expect(source)) {
            Some(value) => assert_eq!(value.bytes(Order::Little), *bytes, "{source}"),
            None => functions += 1,
        }
        assert_eq!(reader.rest(), b"", "{source}");
        for len in 0..bytes.len() {
            let error = Reader::new(&bytes[..len], Order::Little).value().unwrap_err();
            assert_eq!(error, WireError::Truncated, "{source}");
        }
    }
    assert_eq!(functions, 12);
    assert!(cases.len() > 100);
}

#[test]
fn compressed_values_expand() {
    let Some(cases) = cases("compressed.csv") else { return };
    let from = |first: i64| longs(&(first..first + 200).collect::<Vec<_>>());
    let expected = [
        symbols(&["q"; 1000]),
        table(&["q"], [symbols(&["q"; 1000])]),
        table(&["a", "b", "c"], [from(0), from(25), symbols(&["a"; 200])]),
    ];
    assert_eq!(cases.len(), expected.len());
    let (header, mut scratch) = (Header::parse(&[1, 0, 1, 0, 8, 0, 0, 0]).unwrap(), Vec::new());
    for ((_, body), expected) in cases.iter().zip(expected) {
        assert_eq!(Q::of(header.value(body, 1 << 20, &mut scratch).unwrap()), Some(expected));
        let error = header.value(body, 2000, &mut scratch).unwrap_err();
        assert!(matches!(error, WireError::TooLarge { limit: 2000, .. }));
    }
}

#[test]
fn every_client_frame_is_served() {
    let Some(cases) = cases("client-frames.csv") else { return };
    let plant = Plant::start("");
    let mut watcher = plant.subscriber(".u.sub[`trade;`]");
    let empty = table(&TRADE, trades(0, &[]));
    for (what, bytes) in &cases {
        if what.ends_with("handshake") {
            let (mut client, mut capability) = (plant.dial(), [0]);
            client.write(bytes);
            client.0.read_exact(&mut capability).unwrap();
            assert_eq!(capability, [3], "{what}");
            client.confirm();
            continue;
        }
        let mut client = plant.client();
        client.write(bytes);
        let reply = what.contains(" sync").then(|| client.receive(2));
        if what.ends_with(".u.upd") {
            assert!(reply.is_none_or(|reply| reply == Q::Null), "{what}");
            let columns = watcher.pushed().item(2).items();
            let rows = columns[0].items().len();
            let sent =
                [symbols(&["A", "B"][..rows]), floats(&[1.5, 2.5][..rows]), longs(&[1, 2][..rows])];
            assert_eq!(columns[1..], sent, "{what}");
        } else if what.ends_with(".u.sub") {
            assert!(
                reply.is_none_or(|reply| reply == list([symbol("trade"), empty.clone()])),
                "{what}"
            );
            client.confirm();
            let name = if what.contains("async") { "MSFT" } else { "A" };
            plant.client().publish(trades(0, &[name]));
            assert_eq!(
                [client.pushed(), watcher.pushed()],
                [0, 1].map(|_| published(trades(0, &[name])))
            );
        } else if bytes.ends_with(b"ping") {
            assert!(reply.unwrap().error().ends_with("got `ping`"));
        } else {
            assert_eq!(reply, Some(Q::Null), "{what}");
        }
        client.confirm();
    }
    assert_eq!(plant.pipeline().rejected, []);
}

#[test]
fn a_real_log_becomes_rows() {
    let Some(path) = shared("cases/kdb-wire/kdb-tickerplant.log") else { return };
    let declare = |name, columns: &str| {
        let columns: Vec<_> =
            ["time timestamp", "sym symbol"].into_iter().chain(columns.split(',')).collect();
        Table::new(Schema::declare(name, &columns).unwrap(), Type::Timestamp)
    };
    let trade =
        declare("trade", "price f64,size i32,stop bool,cond text(1),ex text(1),side symbol");
    let quote =
        declare("quote", "bid f64,ask f64,bsize i64,asize i64,mode text(1),ex text(1),src symbol");
    let day = Day::new(jiff::civil::date(2020, 1, 1), Zone::default()).unwrap();
    let (log, mut records, mut counts) = (LogFile::open(&path).unwrap(), Vec::new(), [0, 0]);
    for record in log.records() {
        let (name, data) = record.unwrap().update.unwrap();
        let table = if name == b"trade" { &trade } else { &quote };
        let mut update = Update::new(table, data, || Timestamp::NULL).unwrap();
        assert!(update.next_records(&day, usize::MAX, &mut records).unwrap());
        let names =
            records.chunks(table.record_size()).map(|record| table.split(record).1[0].as_str());
        assert_eq!(symbols(&names.collect::<Vec<_>>()), Q::of(data).unwrap().item(1));
        counts[usize::from(name == b"trade")] += 1;
    }
    assert_eq!(counts, [50, 50]);
}
