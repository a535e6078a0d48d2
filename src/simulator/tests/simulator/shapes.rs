//! Settings give the markets that they promise.

use std::collections::HashMap;
use tickweir_schema::{Kind, Side, Timestamp};
use tickweir_simulator::{Settings, Simulator, Start};

#[test]
fn an_endless_market_keeps_its_rate_and_bounds_its_books() {
    let from = Timestamp(Settings::default().midnight.0 + 23 * Timestamp::HOUR);
    let start = Start::Endless { from, events_per_second: 50 };
    let settings =
        Settings { start, stocks: 4, max_resting: 100, events: 10, ..Settings::default() };
    let mut market = Simulator::new(settings);
    let times: Vec<_> = market.by_ref().take(500_000).map(|tick| tick.time).collect();
    assert!(times.is_sorted() && times[0] == from);
    let seconds = (times[499_999].0 - from.0) / Timestamp::SECOND;
    assert!((9_990..=10_000).contains(&seconds), "{seconds}");
    for stock in market.stocks() {
        assert!(stock.orders(Side::BUY).chain(stock.orders(Side::SELL)).count() <= 100);
    }
}

#[test]
fn a_continuous_day_has_no_auctions() {
    let settings = Settings { start: Start::Continuous, events: 20_000, ..Settings::default() };
    for tick in Simulator::new(settings) {
        let minute = tick.time.beijing_time_of_day() / Timestamp::MINUTE;
        assert!((570..690).contains(&minute) || (780..897).contains(&minute), "{tick:?}");
        assert!(tick.kind != Kind::TRADE || tick.side != Side::NULL);
    }
}

#[test]
fn skew_makes_one_stock_hot() {
    let share = |skew| {
        let market = Simulator::new(Settings { skew, events: 50_000, ..Settings::default() });
        market.filter(|tick| tick.sym.0 == 1).count() / 500
    };
    assert_eq!(share(0.0), 0);
    assert!((85..=95).contains(&share(4.0)));
}

#[test]
fn deep_books_have_thousands_of_levels() {
    let deep =
        Settings { deep_books: true, max_resting: 1_000_000, stocks: 1, ..Settings::default() };
    let mut market = Simulator::new(deep);
    market.by_ref().for_each(drop);
    assert!(market.stocks()[0].levels(Side::BUY).count() > 3_000);
}

#[test]
fn a_day_without_events_is_only_status_records() {
    let market = Simulator::new(Settings { stocks: 1, events: 0, ..Settings::default() });
    assert!(market.map(|tick| tick.kind).eq([Kind::STATUS; 4]));
}

#[test]
fn trades_move_the_price_in_small_steps() {
    let mut last = HashMap::new();
    let market = Simulator::new(Settings { stocks: 10, ..Settings::default() });
    let trades = market.filter(|tick| tick.kind == Kind::TRADE);
    let moves =
        trades.filter_map(|tick| Some((last.insert(tick.sym, tick.price)?.0, tick.price.0)));
    let jumps = moves.filter(|(from, to)| (from - to).abs() > from / 50).count();
    assert!(jumps < 10, "{jumps} moves of over 2%");
}
