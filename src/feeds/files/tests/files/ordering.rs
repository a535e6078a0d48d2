//! Feed order, whatever the rows' order, the files' order and the memory allowed.

use crate::*;
use jiff::civil::date;
use tickweir_schema::*;

fn tiny() -> Options {
    Options { sort_memory: 4 << 10, ..Options::default() }
}

/// The rule for orders and trades with no number in common, over whole lists.
pub fn pair(orders: &[Tick], trades: &[Tick]) -> Vec<Tick> {
    let number = |tick: &Tick| tick.order(tick.side);
    let (mut merged, mut rest) = (Vec::<Tick>::new(), trades);
    for order in orders {
        while let [trade, later @ ..] = rest {
            let is_first = if trade.time != order.time {
                trade.time < order.time
            } else if order.kind == Kind::ADD {
                trade.buy_order.max(trade.sell_order) <= number(order)
            } else {
                merged
                    .last()
                    .is_some_and(|last| last.kind == Kind::TRADE && number(last) == number(trade))
                    || rest
                        .iter()
                        .any(|trade| [trade.buy_order, trade.sell_order].contains(&number(order)))
            };
            if !is_first {
                break;
            }
            merged.push(*trade);
            rest = later;
        }
        merged.push(*order);
    }
    [&merged, rest].concat()
}

#[test]
fn wind_sse_orders_and_trades_pair_up() {
    // Coarse stamps make ties the rule.
    for step in [Timestamp::MILLISECOND, 5 * Timestamp::MINUTE] {
        let (mut ticks, symbols) = simulate(3, 20_000);
        ticks.iter_mut().for_each(|tick| tick.time.0 -= tick.time.0 % step);
        let (folder, wind) = (Folder::new(), vendor("Wind SSE"));
        wind.write(folder.path(), &ticks, &symbols);
        let got = read(folder.path()).unwrap();
        assert_same(&read_with(&[folder.path()], tiny()).unwrap(), &got, "on disk");
        let got = by_symbol(&got);
        for (name, ticks) in by_symbol(&named(&wind.expected(&ticks), &symbols)) {
            let (trades, orders): (Vec<_>, Vec<_>) =
                ticks.iter().partition(|tick| tick.kind == Kind::TRADE);
            assert!(got[&name] == pair(&orders, &trades), "{name}");
        }
    }
}

#[test]
fn shuffled_rows_sort_on_disk_into_the_same_stream() {
    let (ticks, symbols) = simulate(4, 40_000);
    let mut shuffled = ticks.clone();
    fastrand::Rng::with_seed(4).shuffle(&mut shuffled);
    for name in ["INSIGHT scaled", "Wind SZSE"] {
        let folder = Folder::new();
        vendor(name).write(folder.path(), &shuffled, &symbols);
        let got = read_with(&[folder.path()], tiny()).unwrap();
        assert_same_per_symbol(&got, &named(&vendor(name).expected(&ticks), &symbols), name);
        let mut last = BTreeMap::new();
        for (name, tick) in &got {
            let lane = (tick.channel, (tick.channel == NULL_I32).then_some(name));
            assert!(last.insert(lane, tick.seq) < Some(tick.seq));
        }
        let morning = |(_, tick): &&Named| {
            (10..12).contains(&(tick.time.beijing_time_of_day() / Timestamp::HOUR))
        };
        assert!(got.iter().filter(morning).is_sorted_by_key(|(_, tick)| tick.time));
        let mut backwards = files_in(folder.path());
        backwards.reverse();
        assert_same(&read_with(&backwards, Options::default()).unwrap(), &got, "named backwards");
    }
}

#[test]
fn a_file_without_numbers_keeps_its_order_whether_streamed_or_held() {
    let (mut ticks, symbols) = simulate(5, 30_000);
    ticks.sort_by_key(|tick| tick.sym);
    let (folder, plain) = (Folder::new(), vendor("plain trades"));
    plain.write(folder.path(), &ticks, &symbols);
    for options in [Options::default(), tiny()] {
        let got = read_with(&[folder.path()], options).unwrap();
        assert_same(&got, &named(&plain.expected(&ticks), &symbols), "file order");
    }
}

#[test]
fn parts_of_a_day_join_up_wherever_they_were_cut() {
    let (mut ticks, symbols) = simulate(6, 5_000);
    ticks.sort_by_key(|tick| tick.sym);
    let (folder, plain) = (Folder::new(), vendor("plain trades"));
    for (index, part) in ticks.chunks(777).enumerate() {
        plain.write(&folder.path().join(format!("part{index}")), part, &symbols);
    }
    assert_same_per_symbol(
        &read(folder.path()).unwrap(),
        &named(&plain.expected(&ticks), &symbols),
        "parts",
    );
}

#[test]
fn days_come_in_order_from_one_file_or_many() {
    let (first, symbols) = simulate(7, 3_000);
    let shifted = |days: i64| {
        first
            .iter()
            .map(move |tick| Tick { time: Timestamp(tick.time.0 + days * Timestamp::DAY), ..*tick })
    };
    let ticks: Vec<_> = [0, 2, 1].into_iter().flat_map(shifted).collect();
    let in_order: Vec<_> = (0..3).flat_map(shifted).collect();
    for name in ["plain trades", "DataYes SZSE", "DolphinDB", "Wind SZSE"] {
        let folder = Folder::new();
        vendor(name).write(folder.path(), &ticks, &symbols);
        let want = named(&vendor(name).expected(&in_order), &symbols);
        for options in [Options::default(), tiny()] {
            assert_same_per_symbol(&read_with(&[folder.path()], options).unwrap(), &want, name);
        }
    }
}

#[test]
fn a_day_that_has_been_replayed_cannot_come_back() {
    let folder = Folder::new();
    let path = folder.save("f.csv", PLAIN.replace("02T13", "01T13"));
    assert_eq!(read(&path).unwrap()[0].1.qty, 100);
    let message = read_with(&[path], Options { sort_memory: 0, ..Options::default() }).unwrap_err();
    assert!(
        message.contains("line 4, column 3 (TradeTime): this row is of 2020-01-01"),
        "{message}"
    );
}

const ORDERS: &str =
    "OrderChannel,SecurityID,OrderTime,OrderType,OrderNO,OrderPrice,Balance,OrderBSFlag,BizIndex
1,600000,09:30:00.000,A,1,10,100,B,1
1,600000,09:30:02.000,A,3,10,100,B,3
";

#[test]
fn the_date_comes_from_the_path_and_then_the_option() {
    let folder = Folder::new();
    let day = |name: &str, date| {
        let ticks =
            read_with(&[folder.save(name, ORDERS)], Options { date, ..Options::default() })?;
        Ok::<_, String>(Zone::default().local(ticks[0].1.time).date())
    };
    let given = Some(date(2021, 6, 7));
    assert_eq!(day("20230101/2023-02-01_600000.csv", given), Ok(date(2023, 2, 1)));
    assert_eq!(day("20230101/12345678.csv", None), Ok(date(2023, 1, 1)));
    assert_eq!(day("orders.csv", given), Ok(date(2021, 6, 7)));
    assert!(day("orders.csv", None).unwrap_err().contains("--date"));
}

#[test]
fn numbers_that_the_trades_lack_are_dropped_from_the_orders() {
    let folder = Folder::new();
    folder.save("20210401/orders.csv", ORDERS);
    let trades = "TradeChan,SecurityID,TradTime,TradPrice,TradVolume,TradeBuyNo,TradeSellNo,TradeBSFlag\n1,600000,09:30:01.000,10,100,1,2,S\n";
    folder.save("20210401/trades.csv", trades);
    let facts: Vec<_> =
        read(folder.path()).unwrap().iter().map(|(_, tick)| (tick.kind, tick.seq)).collect();
    assert_eq!(facts, [Kind::ADD, Kind::TRADE, Kind::ADD].map(|kind| (kind, NULL_I64)));
}

#[test]
fn duplicates_are_kept_but_a_path_counts_once() {
    let folder = Folder::new();
    let paths = [
        folder.save("20230201/a.csv", ORDERS),
        folder.save("20230201/b.csv", ORDERS),
        folder.path().into(),
    ];
    let ticks = read_with(&paths, Options::default()).unwrap();
    assert_eq!(ticks.iter().map(|(_, tick)| tick.seq).collect::<Vec<_>>(), [1, 1, 3, 3]);
}

#[test]
fn more_files_than_may_be_open_at_once() {
    let (folder, (header, rows)) = (Folder::new(), PLAIN.split_once('\n').unwrap());
    let row = &rows.lines().next().unwrap()[6..];
    for code in 600_000..602_100 {
        folder.save(&format!("{code}.csv"), format!("{header}\n{code}{row}\n"));
    }
    let mut files = MarketFiles::open(&[folder.path().into()], &Options::default()).unwrap();
    assert_eq!(files.next_batch().unwrap().unwrap().ticks.len(), 2_100);
    assert!(std::fs::read_dir("/proc/self/fd").unwrap().count() < 200);
}

#[test]
fn stopping_ends_the_stream_without_an_error() {
    let (folder, options) = (Folder::new(), Options::default());
    options.stop.store(true, Ordering::Relaxed);
    let mut files = MarketFiles::open(&[folder.save("f.csv", PLAIN)], &options).unwrap();
    assert!(files.next_batch().unwrap().is_none());
}
