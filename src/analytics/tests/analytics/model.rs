//! Random ticks and orders against a plain model, however the ticks are stored.

use crate::support::*;
use arrow_array::{
    ArrayRef, Decimal128Array, Int64Array, RecordBatch, StringArray, TimestampMillisecondArray,
};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use std::collections::BTreeMap;
use std::sync::Arc;
use tickweir_schema::{Timestamp, Zone};

/// 09:30 on 2 January 2024 in Shanghai, in seconds.
const OPEN: i64 = 1_704_159_000;
const SECONDS: i64 = 2_000;
const STOCKS: [&str; 5] = ["A", "B", "C", "D", "E"];

#[derive(Clone, Copy)]
struct Tick {
    time: i64,
    stock: usize,
    cents: Option<i64>,
    qty: i64,
}

struct Order {
    stock: usize,
    from: i64,
    to: i64,
    limit: Option<i64>,
    qty: i64,
}

type Figure = fn(&Order, &[Tick]) -> Option<f64>;

fn within(order: &Order, ticks: &[Tick], test: impl Fn(&Tick) -> bool) -> Vec<Tick> {
    ticks
        .iter()
        .filter(|tick| (order.from..=order.to).contains(&tick.time) && test(tick))
        .copied()
        .collect()
}

fn prices(ticks: Vec<Tick>) -> impl Iterator<Item = f64> {
    ticks.into_iter().filter_map(|tick| Some(tick.cents? as f64 / 100.0))
}

fn volume(ticks: Vec<Tick>) -> Option<f64> {
    ticks.iter().map(|tick| tick.qty as f64).reduce(|a, b| a + b)
}

fn mean(pairs: impl Iterator<Item = (Option<i64>, i64)>) -> Option<f64> {
    let known = pairs.filter_map(|(cents, weight)| Some((cents? * weight, weight)));
    let (sum, weight) = known.fold((0, 0), |(a, b), (c, d)| (a + c, b + d));
    (weight > 0).then(|| sum as f64 / weight as f64 / 100.0)
}

fn compares(tick: &Tick, order: &Order, test: fn(i64, i64) -> bool) -> bool {
    tick.cents.zip(order.limit).is_some_and(|(cents, limit)| test(cents, limit))
}

/// The keys of an analytic, its expression, and the same in plain Rust.
const FIGURES: &[(&str, &str, Figure)] = &[
    ("", "max(price)", |o, t| prices(within(o, t, |_| true)).reduce(f64::max)),
    ("", "min(price)", |o, t| prices(within(o, t, |_| true)).reduce(f64::min)),
    ("", "count(price)", |o, t| Some(prices(within(o, t, |_| true)).count() as f64)),
    ("", "sum(qty > 5)", |o, t| {
        volume(within(o, t, |_| true)).map(|_| within(o, t, |t| t.qty > 5).len() as f64)
    }),
    ("", "first(qty)", |o, t| Some(within(o, t, |_| true).first()?.qty as f64)),
    ("", "wavg(price, qty)", |o, t| mean(within(o, t, |_| true).iter().map(|t| (t.cents, t.qty)))),
    ("", "avg(price * 2) / 2", |o, t| mean(within(o, t, |_| true).iter().map(|t| (t.cents, 1)))),
    ("", "sum(qty) FILTER (WHERE qty < placement_qty)", |o, t| {
        volume(within(o, t, |t| t.qty < o.qty))
    }),
    ("where = 'qty > 7'", "sum(qty)", |o, t| volume(within(o, t, |t| t.qty > 7))),
    ("where = 'price <= limit_price'", "sum(qty)", |o, t| {
        volume(within(o, t, |t| compares(t, o, |a, b| a <= b)))
    }),
    ("where = 'limit_price < price AND qty > 2'", "min(price)", |o, t| {
        prices(within(o, t, |t| compares(t, o, |a, b| a > b) && t.qty > 2)).reduce(f64::min)
    }),
    (
        "where = 'CASE WHEN limit_price IS NULL THEN true ELSE price < limit_price END'",
        "last(qty)",
        |o, t| {
            Some(
                within(o, t, |t| o.limit.is_none() || compares(t, o, |a, b| a < b)).last()?.qty
                    as f64,
            )
        },
    ),
    ("where = 'price < limit_price - 0.015 OR price > limit_price + 0.015'", "sum(qty)", |o, t| {
        volume(within(o, t, |t| compares(t, o, |a, b| (a - b).abs() > 1)))
    }),
    ("where = 'abs(price - limit_price) < 0.025'", "sum(qty)", |o, t| {
        volume(within(o, t, |t| compares(t, o, |a, b| (a - b).abs() <= 2)))
    }),
    ("carry_in = true", "twap(price)", |o, t| {
        let in_force = |second| t[..t.partition_point(|tick| tick.time <= second)].last()?.cents;
        mean((o.from..o.to).map(|second| (in_force(second), 1)))
    }),
    ("", "pwp(price, qty, placement_qty * 40)", |o, t| {
        let mut wanted = o.qty * 40;
        let taken = mean(within(o, t, |t| t.cents.is_some()).iter().map(|tick| {
            let part = tick.qty.min(wanted);
            wanted -= part;
            (tick.cents, part)
        }));
        taken.filter(|_| wanted == 0)
    }),
    ("by = 'qty % 3'", "max(sum(qty))", |o, t| {
        (0..3).filter_map(|rest| volume(within(o, t, |t| t.qty % 3 == rest))).reduce(f64::max)
    }),
    ("every = '1m'", "min(sum(qty))", |o, t| {
        let mut minutes = BTreeMap::<i64, i64>::new();
        within(o, t, |_| true)
            .iter()
            .for_each(|tick| *minutes.entry(tick.time / 60).or_default() += tick.qty);
        Some(*minutes.values().min()? as f64)
    }),
];

fn day(random: &mut Rng) -> (Vec<Tick>, Vec<Order>) {
    let mut cents = [1_000; STOCKS.len()];
    let mut tick = |number: i64| {
        let stock = random.usize(..STOCKS.len()).min(random.usize(..STOCKS.len()));
        cents[stock] += random.i64(-1..=1);
        let time = OPEN + number * SECONDS / 6_000;
        Tick {
            time,
            stock,
            cents: (random.u8(..200) > 0).then_some(cents[stock]),
            qty: random.i64(1..10),
        }
    };
    let ticks = (0..6_000).map(&mut tick).collect();
    let order = |_| {
        let from = OPEN + random.i64(-20..SECONDS);
        let length = random.i64(0..SECONDS) >> random.u8(..8);
        let limit = (random.u8(..5) > 0).then(|| random.i64(985..1_015));
        // B has no orders, so its rows are passed over.
        Order {
            stock: [0, 2, 3, 4][random.usize(..4)],
            from,
            to: from + length,
            limit,
            qty: random.i64(1..12),
        }
    };
    (ticks, (0..150).map(order).collect())
}

fn spelt(seconds: i64) -> String {
    Zone::default().format(Timestamp(seconds * Timestamp::SECOND))
}

fn yuan(cents: Option<i64>) -> String {
    cents.map(|cents| format!("{}.{:02}", cents / 100, cents % 100)).unwrap_or_default()
}

fn add_csv(desk: &mut Desk, ticks: &[Tick]) {
    let line = |tick: &Tick| {
        format!("{},{},{},{}\n", spelt(tick.time), STOCKS[tick.stock], yuan(tick.cents), tick.qty)
    };
    desk.add(
        "tape",
        &ticks.iter().map(line).fold("time,sym,price,qty\n".to_owned(), |all, line| all + &line),
    );
}

/// With local times of no zone, as pandas writes them.
fn add_parquet(desk: &mut Desk, ticks: &[Tick]) {
    let times = TimestampMillisecondArray::from_iter_values(
        ticks.iter().map(|tick| (tick.time + 8 * 3_600) * 1_000),
    );
    let prices = Decimal128Array::from_iter(ticks.iter().map(|tick| tick.cents.map(i128::from)));
    let columns: [(&str, ArrayRef); 4] = [
        (
            "sym",
            Arc::new(StringArray::from_iter_values(ticks.iter().map(|tick| STOCKS[tick.stock]))),
        ),
        ("time", Arc::new(times)),
        ("price", Arc::new(prices.with_precision_and_scale(9, 2).unwrap())),
        ("qty", Arc::new(Int64Array::from_iter_values(ticks.iter().map(|tick| tick.qty)))),
    ];
    let (batch, path) = (RecordBatch::try_from_iter(columns).unwrap(), desk.path("tape.parquet"));
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(1_700)).build();
    let mut writer = ArrowWriter::try_new(
        std::fs::File::create(&path).unwrap(),
        batch.schema(),
        Some(properties),
    )
    .unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    desk.market.add_file("tape", path, None);
}

#[test]
fn every_layout_gives_the_results_of_the_model() {
    let mut config = "[analytics]\nbuilt_in = false\n".to_owned();
    for (number, (keys, expr, _)) in FIGURES.iter().enumerate() {
        config += &format!(
            "[[analytic]]\nkind = 'window'\ntable = 'tape'\n{keys}\nselect = ['{expr} AS f{number}']\n"
        );
    }
    config += "[[analytic]]\nkind = 'as_of'\ntable = 'tape'\nwhere = 'qty > 3'\noffset = 'placement_qty * 1s'\nselect = ['price AS seen']\n";
    for seed in 0..8 {
        let mut random = Rng::with_seed(seed);
        let (mut ticks, orders) = day(&mut random);
        if seed % 2 == 1 {
            random.shuffle(&mut ticks);
        }
        let mut desk = Desk::empty();
        match seed / 2 {
            0 => add_csv(&mut desk, &ticks),
            1 => {
                desk.options.sort_memory = 0;
                add_csv(&mut desk, &ticks);
            }
            2 => add_parquet(&mut desk, &ticks),
            _ => {
                ticks.sort_by_key(|tick| tick.stock);
                add_parquet(&mut desk, &ticks);
            }
        }
        let line = |o: &Order| {
            format!(
                "{},{},{},{},{}\n",
                STOCKS[o.stock],
                spelt(o.from),
                spelt(o.to),
                yuan(o.limit),
                o.qty
            )
        };
        desk.write(
            "orders.csv",
            orders
                .iter()
                .map(line)
                .fold("sym,start,end,limit,qty\n".to_owned(), |all, line| all + &line),
        );
        let results = desk.run(&config);

        ticks.sort_by_key(|tick| tick.time);
        let of_stock =
            |stock| ticks.iter().filter(|tick| tick.stock == stock).copied().collect::<Vec<_>>();
        let by_stock: Vec<_> = (0..STOCKS.len()).map(of_stock).collect();
        let expected = |figure: &dyn Fn(&Order, &[Tick]) -> Option<f64>| {
            orders
                .iter()
                .map(|order| figure(order, &by_stock[order.stock]).unwrap_or(NULL))
                .collect::<Vec<_>>()
        };
        for (number, (_, _, figure)) in FIGURES.iter().enumerate() {
            assert_column(&results, &format!("f{number}"), &expected(figure));
        }
        let seen = expected(&|order, own| {
            let time =
                Some(order.from + order.qty).filter(|&time| time <= ticks[ticks.len() - 1].time)?;
            Some(own.iter().rfind(|tick| tick.time <= time && tick.qty > 3)?.cents? as f64 / 100.0)
        });
        assert_column(&results, "seen", &seen);
    }
}
