//! Capital flow against a plain model, however orders are numbered.

use crate::support::*;
use proptest::prelude::*;
use std::collections::HashMap;
use tickweir_market::{Chain, FlowRule, PagePool, Settings};
use tickweir_schema::*;
use tickweir_simulator::{self as simulator, Simulator};
use zerocopy::{FromZeros, IntoBytes};

type Classifier = fn(i64, f64) -> usize;

fn by_shares(qty: i64, _: f64) -> usize {
    match qty {
        ..=20_000 => 0,
        20_001..=200_000 => 1,
        _ => 2,
    }
}

fn eastmoney(qty: i64, yuan: f64) -> usize {
    match () {
        () if qty > 500_000 || yuan > 1e6 => 3,
        () if qty >= 100_000 || yuan >= 2e5 => 2,
        () => usize::from(qty >= 20_000 || yuan >= 4e4),
    }
}

fn sina(_: i64, yuan: f64) -> usize {
    [yuan >= 5e4, yuan >= 2e5, yuan > 1e6].into_iter().filter(|&holds| holds).count()
}

const RULES: [(FlowRule, Classifier); 3] =
    [(FlowRule::SHARES, by_shares), (FlowRule::EASTMONEY, eastmoney), (FlowRule::SINA, sina)];

/// Remembers every order for ever.
fn model(ticks: &[Tick], classify: Classifier) -> impl Iterator<Item = Flow> {
    let mut orders = HashMap::<_, (i64, i64), foldhash::fast::RandomState>::default();
    let mut flows = vec![Flow::new_zeroed(); 10_001];
    let class = move |(qty, amount)| classify(qty, Money(amount).to_f64());
    ticks.iter().filter(|tick| tick.kind == Kind::TRADE).map(move |tick| {
        let flow = &mut flows[tick.sym.index()];
        (flow.time, flow.sym, flow.incomplete) = (tick.time, tick.sym, tick.incomplete);
        flow.total_amount.0 += tick.amount().0;
        for (side, amounts, counts) in [
            (Side::BUY, &mut flow.buy_amount, &mut flow.buy_count),
            (Side::SELL, &mut flow.sell_amount, &mut flow.sell_count),
        ] {
            let order = orders.entry((tick.sym, side, tick.order(side))).or_default();
            if order.0 > 0 {
                amounts[class(*order)].0 -= order.1;
                counts[class(*order)] -= 1;
            }
            *order = (order.0 + tick.qty, order.1 + tick.amount().0);
            amounts[class(*order)].0 += order.1;
            counts[class(*order)] += 1;
        }
        *flow
    })
}

fn check(ticks: &[Tick], rule: usize) {
    let (flow, classify) = RULES[rule].clone();
    let settings = Settings { flow, symbols: 10_000, ..only(&[TableId::FLOW]) };
    let mut expected = model(ticks, classify);
    let mut sink = |_, origin: &Origin, row: &[u8]| {
        assert!(row == expected.next().unwrap().as_bytes(), "{origin:?}");
    };
    let mut chain = Chain::new(&settings, PagePool::default());
    pass(&mut chain, &mut Sequencer::day(ticks.iter().copied()), 200, &mut sink);
    assert_eq!(expected.next(), None);
}

fn renumbered(tick: Tick, number: impl Fn(i64) -> i64) -> Tick {
    let change = |order| if order == NULL_I64 { order } else { number(order) };
    Tick { buy_order: change(tick.buy_order), sell_order: change(tick.sell_order), ..tick }
}

const DISGUISES: [fn(Tick) -> Tick; 7] = [
    |tick| tick,
    |tick| Tick { channel: NULL_I32, ..tick },
    |tick| Tick { channel: 1, ..tick },
    |tick| renumbered(tick, |number| number * 997),
    |tick| renumbered(tick, |number| i64::MAX - number),
    |tick| renumbered(tick, |number| number << 40),
    |tick| renumbered(tick, |number| number + 20_240_102_000_000_000),
];

proptest! {
    #![proptest_config(cases(6))]

    #[test]
    fn simulated_days_match_the_model(day in days(20_000), rule in 0..3_usize) {
        let ticks: Vec<_> = Simulator::new(day).collect();
        for disguise in DISGUISES {
            let mut ticks: Vec<_> = ticks.iter().copied().map(disguise).collect();
            check(&ticks, rule);
            check(&ticks[ticks.len() / 3..], rule);
            ticks.retain(|tick| tick.kind == Kind::TRADE);
            check(&ticks, rule);
        }
    }
}

/// Long enough for blocks of the order table to retire while their orders still trade.
#[test]
fn a_long_channel_matches_the_model_even_with_adds_missing() {
    for exchanges in [simulator::Exchanges::Sse, simulator::Exchanges::Szse] {
        let (stocks, channels, events) = (300, 1, 1_100_000);
        let day = simulator::Settings { exchanges, stocks, channels, events, ..Default::default() };
        let mut ticks: Vec<_> = Simulator::new(day).collect();
        ticks.retain(|tick| tick.kind != Kind::ADD || !(60_000..90_000).contains(&tick.seq));
        check(&ticks, 1);
    }
}

#[test]
fn ten_thousand_lanes_may_all_use_the_same_numbers() {
    let trades = (0..30).flat_map(|round| {
        let tick = trade(Side::BUY, 100 + round / 3, round / 2, 1_000, 9_000);
        (1..=10_000).map(move |sym| Tick { sym: SymbolId(sym), channel: NULL_I32, ..tick })
    });
    check(&trades.collect::<Vec<_>>(), 0);
}

#[test]
fn every_bound_falls_on_the_stated_side() {
    let sizes = [20_000, 40_000, 50_000, 100_000, 200_000, 500_000, 1_000_000];
    let around = sizes.into_iter().flat_map(|size| [size - 1, size, size + 1]);
    let trades = around.flat_map(|qty| [(1, qty), (100, qty)]).zip(1..);
    let ticks: Vec<_> =
        trades.map(|((price, qty), n)| trade(Side::NULL, n, n, price, qty)).collect();
    (0..3).for_each(|rule| check(&ticks, rule));
}

#[test]
fn flow_is_incomplete_while_its_ticks_are() {
    let flagged = |incomplete| Tick { incomplete, ..trade(Side::BUY, 2, 1, 1_000, 100) };
    let flags = [Flag::FALSE, Flag::TRUE, Flag::FALSE];
    let rows = run(&everything(), flags.map(flagged)).take::<Flow>(TableId::FLOW);
    assert!(rows.iter().map(|row| row.incomplete).eq(flags));
}

#[test]
fn order_fill_shows_an_order_changing_class() {
    let ticks = [trade(Side::BUY, 9, 1, 1_000, 20_000), trade(Side::BUY, 9, 2, 1_001, 100)];
    let [first, second] = run(&everything(), ticks).take::<OrderFill>(TableId::ORDER_FILL)[..]
    else {
        panic!("one row for each trade");
    };
    assert_eq!((first.buy_class_before, first.buy_amount_before), (SizeClass::NULL, Money::NULL));
    assert_eq!((second.buy_class_before, second.buy_class), (SizeClass::SMALL, SizeClass::MEDIUM));
    assert_eq!((second.buy_qty, second.sell_qty), (20_100, 100));
    assert_eq!(second.buy_amount_before, Money::yuan(200_000));
    assert_eq!((second.buy_amount, second.sell_amount), (Money::yuan(201_001), Money::yuan(1_001)));
}
