//! Runs of fills on a live feed.

use crate::support::*;
use tickweir_schema::*;

fn summary(rows: &mut Rows) -> Vec<(Kind, Money, i64, i32)> {
    let rows = rows.take::<Restored>(TableId::RESTORED);
    rows.iter().map(|row| (row.kind, row.price, row.qty, row.order_mark)).collect()
}

#[test]
fn flow_does_not_wait_for_a_run_and_one_timer_does_not_end_it() {
    let mut market = Market::new(&everything());
    for resting in 1..4 {
        let rows = market.ticks([trade(Side::BUY, 9, resting, 1_000, 100)]);
        assert_eq!(rows.take::<Flow>(TableId::FLOW).len(), 1);
        assert_eq!(summary(market.timer(0)), []);
    }
    assert_eq!(summary(market.timer(0))[0], (Kind::ADD, cents(1_000), 300, 1));
}

#[test]
fn a_run_that_outlives_its_timers_is_amended() {
    let mut market = Market::new(&everything());
    for (kind, price) in [(Kind::ADD, 1_000), (Kind::AMEND, 1_001)] {
        market.ticks([trade(Side::BUY, 9, price, price, 100)]);
        market.timer(0);
        let expected = [(kind, cents(price), 100, 1), (Kind::TRADE, cents(price), 100, 1)];
        assert_eq!(summary(market.timer(0)), expected);
    }
    let rows = market.ticks([add(Side::BUY, 9, 1_005, 700)]);
    assert_eq!(summary(rows), [(Kind::AMEND, cents(1_005), 700, 2)]);
}

#[test]
fn another_channel_does_not_end_a_run() {
    let elsewhere = Tick { channel: 2, sym: SymbolId(2), ..add(Side::BUY, 9, 500, 1) };
    let ticks = [trade(Side::BUY, 9, 1, 1_000, 100), elsewhere, add(Side::BUY, 9, 1_002, 50)];
    assert_eq!(summary(&mut run(&everything(), ticks))[1], (Kind::ADD, cents(1_002), 150, 2));
}

#[test]
fn an_order_that_the_feed_gave_whole_is_not_restored_again() {
    let ticks = [add(Side::BUY, 9, 1_000, 100), trade(Side::BUY, 9, 1, 1_000, 100)];
    let expected = [(Kind::ADD, cents(1_000), 100, 0), (Kind::TRADE, cents(1_000), 100, 0)];
    assert_eq!(summary(&mut run(&everything(), ticks)), expected);
}

#[test]
fn a_run_may_be_of_any_length() {
    let fills = (0..100_000).map(|resting| trade(Side::SELL, resting, 1 << 20, 1_000, 100));
    let rows = summary(&mut run(&only(&[TableId::RESTORED]), fills));
    assert_eq!((rows.len(), rows[0].2), (100_001, 10_000_000));
}
