//! Books in situations that the simulator does not produce.

use crate::support::*;
use tickweir_market::Anomalies;
use tickweir_schema::*;

const BUY: Side = Side::BUY;
const SELL: Side = Side::SELL;

/// Prices in cents and quantities, with zeros for an empty side.
fn quotes(rows: &mut Rows) -> Vec<([i64; 4], bool)> {
    let summary = |row: Quote| {
        let values = [row.bid_price.0 / 100, row.bid_qty, row.ask_price.0 / 100, row.ask_qty];
        (values.map(|value| value.max(0)), row.incomplete.is_true())
    };
    rows.take(TableId::QUOTE).into_iter().map(summary).collect()
}

fn szse(tick: Tick) -> Tick {
    Tick { exchange: Exchange::SZSE, ..tick }
}

fn unpriced(order_type: OrderType, side: Side, number: i64, qty: i64) -> Tick {
    Tick { order_type, ..add(side, number, 1, qty) }
}

/// 100 shares each: bid at 9.99 by order 1, offered at 10.00 and 10.05 by orders 2 and 3.
fn opened(disguise: impl Fn(Tick) -> Tick) -> Market {
    let mut market = Market::new(&everything());
    let orders = [add(BUY, 1, 999, 100), add(SELL, 2, 1_000, 100), add(SELL, 3, 1_005, 100)];
    quotes(market.ticks(orders.map(disguise)));
    market
}

#[test]
fn a_market_remainder_shows_only_once_it_is_known_to_rest() {
    let order = [unpriced(OrderType::MARKET, BUY, 4, 300), trade(BUY, 4, 2, 1_000, 100)].map(szse);
    let rested = [([1_000, 200, 1_005, 100], false)];

    let mut market = opened(szse);
    assert_eq!(quotes(market.ticks(order)), []);
    assert_eq!(quotes(market.timer(0)), []);
    assert_eq!(quotes(market.timer(0)), rested);
    let rows = market.ticks([szse(trade(SELL, 4, 9, 1_000, 50))]);
    assert_eq!(quotes(rows)[0].0, [1_000, 150, 1_005, 100]);

    let mut market = opened(szse);
    market.ticks(order);
    let other_stock = Tick { sym: SymbolId(2), ..szse(add(BUY, 6, 1, 1)) };
    assert_eq!(quotes(market.ticks([other_stock]))[..1], rested);

    let mut market = opened(szse);
    market.ticks(order);
    let rows = market.ticks([szse(cancel(BUY, 4, 200))]);
    let gone = ([999, 100, 1_005, 100], false);
    assert_eq!(quotes(rows), [gone]);

    let mut market = opened(szse);
    market.ticks(order);
    let later = Timestamp(order[1].time.0 + Timestamp::SECOND);
    let rows = market.ticks([Tick { time: later, ..szse(cancel(BUY, 4, 200)) }]);
    assert_eq!(quotes(rows), [rested[0], gone]);
}

#[test]
fn a_sweep_never_rests_however_late_its_cancel() {
    let mut market = opened(szse);
    let order = unpriced(OrderType::MARKET, BUY, 4, 300);
    market.ticks([order, trade(BUY, 4, 2, 1_000, 100), trade(BUY, 4, 3, 1_005, 100)].map(szse));
    market.timer(0);
    market.timer(0);
    let rows = market.ticks([szse(cancel(BUY, 4, 100))]);
    assert_eq!(quotes(rows), [([999, 100, 0, 0], false)]);
}

#[test]
fn an_order_with_no_price_to_take_is_no_anomaly() {
    for order_type in [OrderType::MARKET, OrderType::OWN_BEST] {
        let mut market = Market::new(&everything());
        let rows = market.ticks([unpriced(order_type, BUY, 1, 100), cancel(BUY, 1, 100)].map(szse));
        assert_eq!(quotes(rows), []);
        assert_eq!(market.chain.anomalies().total(), 0);
    }
}

#[test]
fn each_anomaly_is_counted_and_marks_the_book_for_good() {
    let none = Anomalies::default();
    for (tick, counts, best) in [
        (cancel(BUY, 77, 100), Anomalies { unknown_orders: 1, ..none }, [999, 100]),
        (trade(SELL, 77, 78, 999, 100), Anomalies { unknown_orders: 1, ..none }, [999, 100]),
        (cancel(BUY, 1, 101), Anomalies { overdrawn_orders: 1, ..none }, [0, 0]),
        (add(BUY, 1, 999, 5), Anomalies { repeated_orders: 1, ..none }, [999, 100]),
    ] {
        let mut market = opened(|tick| tick);
        let rows = market.ticks([tick, cancel(SELL, 2, 100)]);
        let [price, qty] = best;
        assert_eq!(
            quotes(rows),
            [([price, qty, 1_000, 100], true), ([price, qty, 1_005, 100], true)]
        );
        assert!(rows.take::<Book>(TableId::BOOK).last().unwrap().incomplete.is_true());
        assert!(rows.take::<Queue>(TableId::QUEUE).last().unwrap().incomplete.is_true());
        assert_eq!(market.chain.anomalies(), counts);
    }
}

#[test]
fn a_gap_reaches_the_latest_row_even_if_the_best_is_untouched() {
    let mut market = opened(|tick| tick);
    let ticks = [Tick { incomplete: Flag::TRUE, ..add(BUY, 4, 900, 1) }, add(BUY, 5, 900, 1)];
    let best = [999, 100, 1_000, 100];
    assert_eq!(quotes(market.ticks(ticks)), [(best, true), (best, false)]);
}

#[test]
fn an_order_whose_cancel_was_lost_does_not_silence_the_book() {
    let mut market = opened(|tick| tick);
    let ticks = [add(BUY, 8, 1_001, 300), add(BUY, 9, 1_002, 100)];
    let rows = market.ticks(ticks.map(|tick| Tick { incomplete: Flag::TRUE, ..tick }));
    assert_eq!(quotes(rows).last(), Some(&([1_002, 100, 1_005, 100], true)));
    assert_eq!(market.chain.anomalies().crossed_books, 1);
}

#[test]
fn an_order_outside_the_price_cage_stays_hidden_until_it_trades() {
    let in_2022 =
        |tick: Tick| Tick { time: Timestamp(tick.time.0 - 600 * Timestamp::DAY), ..szse(tick) };
    let mut market = opened(in_2022);
    let parked = [add(BUY, 4, 1_021, 300), add(BUY, 5, 1_100, 100), add(BUY, 6, 999, 1)];
    assert_eq!(quotes(market.ticks(parked.map(in_2022))), [([999, 101, 1_000, 100], false)]);
    let woken = [cancel(BUY, 5, 100), cancel(SELL, 2, 100), trade(BUY, 4, 3, 1_005, 100)];
    let rows = market.ticks(woken.map(in_2022));
    assert_eq!(quotes(rows), [([999, 101, 1_005, 100], false), ([1_021, 200, 0, 0], false)]);
    assert_eq!(rows.take::<Queue>(TableId::QUEUE).last().unwrap().bid_queue.as_slice(), [200]);
    assert_eq!(market.chain.anomalies().total(), 0);
}

#[test]
fn a_halt_is_an_auction_until_the_next_status() {
    let status = |phase| Tick { kind: Kind::STATUS, phase, ..cancel(BUY, 0, 1) };
    let mut market = opened(|tick| tick);
    market.ticks([status(Phase::HALTED)]);
    let afternoon = |tick| Tick { time: at(130_500_000), ..tick };
    let rows = market.ticks([afternoon(add(BUY, 4, 1_000, 130))]);
    let row = rows.take::<Auction>(TableId::AUCTION)[0];
    assert_eq!((row.phase, row.price, row.matched_qty), (Phase::HALTED, cents(1_000), 100));
    assert_eq!((row.buy_surplus, row.sell_surplus, quotes(rows).len()), (30, 0, 0));
    let resumed =
        [trade(Side::NULL, 4, 2, 1_000, 100), status(Phase::CONTINUOUS), cancel(BUY, 4, 30)];
    let quotes = market.ticks(resumed.map(afternoon)).take::<Quote>(TableId::QUOTE);
    assert!(quotes.iter().map(|quote| quote.phase).eq([Phase::HALTED, Phase::CONTINUOUS]));
}

#[test]
fn an_auction_tie_is_settled_on_the_stocks_own_price_grid() {
    let order = |side, number, price| Tick {
        time: at(91_600_000),
        price: Money(price),
        ..add(side, number, 1, 100)
    };
    for (bid, ask, price) in [(10_300, 10_000, 10_200), (10_030, 10_000, 10_020)] {
        let ticks = [
            order(BUY, 1, bid),
            order(SELL, 2, ask),
            Tick { time: at(91_700_000), ..cancel(BUY, 1, 100) },
        ];
        let rows = run(&everything(), ticks).take::<Auction>(TableId::AUCTION);
        let shown: Vec<_> = rows.iter().map(|row| (row.price, row.matched_qty)).collect();
        assert_eq!(shown, [(Money(price), 100), (Money::NULL, 0)]);
    }
}

/// A sorted array would move 300,000 levels 300,000 times, and an array by price would not fit.
#[test]
fn levels_may_be_very_many_and_very_far_apart() {
    let top = Tick::MAX_PRICE.0 / 100;
    let adds = (0..300_000).map(|n| add(BUY, n, top - 3_000 * n, Tick::MAX_QTY / 10_000));
    let cancels = (0..299_999).map(|n| n * 7_919 % 299_999);
    let cancels = cancels.map(|n| cancel(BUY, n, Tick::MAX_QTY / 10_000));
    let quotes = quotes(&mut run(&only(&[TableId::QUOTE]), adds.chain(cancels)));
    assert_eq!((quotes[0].0[0], quotes.last().unwrap().0[0]), (top, top - 3_000 * 299_999));
}
