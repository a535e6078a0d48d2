//! The stages against what the simulated exchange knows.

use crate::support::*;
use proptest::prelude::*;
use std::collections::HashMap;
use tickweir_market::{Anomalies, BookSettings, PagePool, PerOrder, PerStock, Settings, Stage};
use tickweir_schema::*;
use tickweir_simulator::{self as simulator, Exchanges, Simulator, Stock};

type Levels = [Vec<(Money, i64, i64)>; 2];

fn true_levels(stock: &Stock, depth: usize) -> Levels {
    [Side::BUY, Side::SELL].map(|side| {
        stock.levels(side).take(depth).map(|level| (level.price, level.qty, level.orders)).collect()
    })
}

fn levels(book: &Book) -> Levels {
    [
        (book.bid_price, book.bid_qty, book.bid_orders),
        (book.ask_price, book.ask_qty, book.ask_orders),
    ]
    .map(|(prices, qtys, orders)| {
        let shown = (0..Book::DEPTH).filter(|&rank| !prices[rank].is_null());
        shown.map(|rank| (prices[rank], qtys[rank], orders[rank].into())).collect()
    })
}

fn check_head(book: &Book, stock: &Stock) {
    let day = stock.totals();
    assert_eq!(
        [book.last, book.open, book.high, book.low],
        [day.last, day.open, day.high, day.low]
    );
    assert_eq!(
        (book.volume, book.turnover, book.trade_count),
        (day.volume, day.turnover, day.trades)
    );
    let totals = |side| {
        let sum = |of: fn(simulator::Level) -> i64| stock.levels(side).map(of).sum::<i64>();
        let qty = sum(|level| level.qty);
        let average = (sum(|level| level.price.0 * level.qty) + qty / 2).checked_div(qty);
        (qty, sum(|level| level.orders) as i32, average.map_or(Money::NULL, Money))
    };
    assert_eq!((book.bid_total_qty, book.bid_total_orders, book.bid_avg_price), totals(Side::BUY));
    assert_eq!((book.ask_total_qty, book.ask_total_orders, book.ask_avg_price), totals(Side::SELL));
    assert_eq!(book.incomplete, Flag::FALSE);
}

fn true_queue(stock: &Stock, side: Side) -> Vec<i32> {
    let best = stock.levels(side).next().map(|level| level.price);
    let at_best = stock.orders(side).take_while(|order| Some(order.price) == best);
    at_best.take(OrderSizes::CAPACITY).map(|order| order.qty as i32).collect()
}

proptest! {
    #![proptest_config(cases(10))]

    #[test]
    fn the_latest_rows_show_the_true_book(day in days(12_000), queues: bool) {
        let tables = [TableId::QUOTE, TableId::BOOK, if queues { TableId::QUEUE } else { TableId::FLOW }];
        let (mut simulator, mut market) = (Simulator::new(day), Market::new(&only(&tables)));
        let (mut books, mut quotes, mut queued) = (HashMap::new(), HashMap::new(), HashMap::new());
        while let Some(step) = simulator.step() {
            let sym = step.sym;
            market.ticks(step.ticks.iter().copied());
            market.timer(0);
            let rows = market.timer(0);
            let mut fresh = None;
            for book in rows.take::<Book>(TableId::BOOK) {
                prop_assert_ne!(books.insert(book.sym, levels(&book)), Some(levels(&book)));
                fresh = Some(book);
            }
            for quote in rows.take::<Quote>(TableId::QUOTE) {
                let best = [(quote.bid_price, quote.bid_qty), (quote.ask_price, quote.ask_qty)];
                prop_assert_ne!(quotes.insert(quote.sym, best), Some(best));
            }
            queued.extend(rows.take::<Queue>(TableId::QUEUE).into_iter().map(|row| (row.sym, row)));

            let stock = simulator.stock(sym);
            if stock.is_withheld() || stock.auction().is_some() {
                continue;
            }
            let truth = true_levels(stock, Book::DEPTH);
            prop_assert_eq!(books.entry(sym).or_default(), &truth);
            let absent = (Money::NULL, NULL_I64);
            let best = truth.map(|side| side.first().map_or(absent, |level| (level.0, level.1)));
            prop_assert_eq!(*quotes.entry(sym).or_insert([absent; 2]), best);
            if let Some(book) = fresh.filter(|_| stock.phase() == Phase::CONTINUOUS) {
                // SSE's release of its auction may end with orders too deep to give a row.
                if book.time >= at(93_000_000) {
                    check_head(&book, stock);
                    prop_assert_eq!(book.phase, Phase::CONTINUOUS);
                }
            }
            if let Some(queue) = queued.get(&sym) {
                prop_assert_eq!(queue.bid_queue.as_slice(), true_queue(stock, Side::BUY));
                prop_assert_eq!(queue.ask_queue.as_slice(), true_queue(stock, Side::SELL));
            }
        }
        prop_assert_eq!(queued.is_empty(), !queues);
        prop_assert_eq!(market.chain.anomalies(), Anomalies::default());
    }

    /// With no timers, so that only the next tick can settle a market order.
    #[test]
    fn szse_books_are_the_true_states_and_no_others(day in days(12_000)) {
        let mut simulator = Simulator::new(simulator::Settings { exchanges: Exchanges::Szse, ..day });
        let (mut ticks, mut truth) = (Vec::new(), HashMap::<_, Vec<Levels>>::new());
        while let Some(step) = simulator.step() {
            ticks.extend_from_slice(step.ticks);
            let sym = step.sym;
            let (stock, states) = (simulator.stock(sym), truth.entry(sym).or_default());
            let state = true_levels(stock, Book::DEPTH);
            if stock.auction().is_none() && states.last().unwrap_or(&Levels::default()) != &state {
                states.push(state);
            }
        }
        prop_assert!(ticks.iter().any(|tick| tick.order_type == OrderType::MARKET));
        let books = run(&only(&[TableId::BOOK]), ticks).take::<Book>(TableId::BOOK);
        for (sym, states) in truth {
            let shown: Vec<_> = books.iter().filter(|book| book.sym == sym).map(levels).collect();
            prop_assert!(shown == states, "{sym:?} differs");
        }
    }

    #[test]
    fn indications_are_the_true_auctions(day in days(60_000)) {
        let (mut simulator, settings) = (Simulator::new(day), only(&[TableId::AUCTION]));
        let mut per_order = PerOrder::new(&settings, PagePool::default());
        let mut per_stock = PerStock::new(&settings, Default::default());
        for stock in simulator.stocks() {
            per_stock.set_previous_close(stock.sym(), stock.previous_close());
        }
        let (mut sequencer, mut rows) = (Sequencer::default(), Rows::default());
        let (mut truth, mut shown) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        while let Some(step) = simulator.step() {
            let mut batch: Vec<_> = step.ticks.iter().map(|&tick| sequencer.tick(tick)).collect();
            let uncrosses = batch.iter().any(|event| event.tick.kind == Kind::TRADE);
            per_order.advance(&mut batch, &mut rows);
            per_stock.record(&batch, &mut rows);
            let sym = step.sym;
            let auction = simulator.stock(sym).auction();
            let now = auction.map(|it| (it.price, it.matched, it.buy_surplus, it.sell_surplus));
            if !uncrosses {
                truth.entry(sym).or_default().push(now);
            }
        }
        for row in rows.take::<Auction>(TableId::AUCTION) {
            let values = (row.price, row.matched_qty, row.buy_surplus, row.sell_surplus);
            shown.entry(row.sym).or_default().push((!row.price.is_null()).then_some(values));
        }
        prop_assert!(!shown.is_empty());
        let changes = |all: &[Option<_>]| {
            let mut changes: Vec<_> = all.iter().flatten().copied().collect();
            changes.dedup();
            changes
        };
        for (sym, truth) in truth {
            prop_assert_eq!(changes(shown.entry(sym).or_default()), changes(&truth));
        }
    }

    #[test]
    fn restored_orders_are_the_true_ones(day in days(12_000)) {
        let (mut simulator, mut ticks, mut truth) = (Simulator::new(day), Vec::new(), HashMap::new());
        while let Some(step) = simulator.step() {
            ticks.extend_from_slice(step.ticks);
            truth.extend(step.order.map(|order| ((order.channel, order.number), order)));
        }
        let (mut next_index, mut marks) = (HashMap::new(), [0; 3]);
        let mut unfilled = HashMap::new();
        for row in run(&only(&[TableId::RESTORED]), ticks).take::<Restored>(TableId::RESTORED) {
            let index = next_index.entry(row.channel).or_insert(0);
            prop_assert_eq!(row.order_index, std::mem::replace(index, *index + 1));
            if row.kind == Kind::TRADE {
                for number in [row.buy_order, row.sell_order] {
                    let left: &mut i64 = unfilled.get_mut(&(row.channel, number)).expect("added first");
                    *left -= row.qty;
                    prop_assert!(*left >= 0);
                }
            } else if row.kind == Kind::ADD {
                let key = (row.channel, row.buy_order.max(row.sell_order));
                let order = truth.remove(&key).expect("added once");
                unfilled.insert(key, row.qty);
                prop_assert_eq!(
                    (row.time, row.sym, row.side, row.order_type, row.qty),
                    (order.time, order.sym, order.side, order.order_type, order.qty)
                );
                let is_hidden = row.channel < 2000 && order.filled > 0;
                let mark = i32::from(is_hidden) * if order.filled == order.qty { 1 } else { 2 };
                prop_assert_eq!(row.order_mark, mark);
                marks[mark as usize] += 1;
                let is_bound = mark == 1 && (row.price < order.price) == (row.side == Side::BUY);
                prop_assert!(row.price == order.price || is_bound);
            }
        }
        prop_assert!(truth.is_empty() && marks.iter().all(|&count| count > 0));
    }
}

#[test]
fn a_hundred_levels_of_a_deep_book_read_back_through_the_schema() {
    let day = simulator::Settings {
        stocks: 2,
        deep_books: true,
        max_resting: 60_000,
        events: 120_000,
        ..simulator::Settings::default()
    };
    let book = BookSettings::new(100, Some(std::time::Duration::from_mins(1))).unwrap();
    let schema = tickweir_market::built_in_schemas(&book).swap_remove(TableId::BOOK.index());
    let mut simulator = Simulator::new(day);
    let rows = run(&Settings { book, ..only(&[TableId::BOOK]) }, simulator.by_ref());
    for stock in simulator.stocks() {
        assert!(stock.levels(Side::BUY).count() > 2_000, "three tiers of nodes");
        let cell = |row, name: &str| schema.column(name).unwrap().get(row);
        let mut rows = rows.0[TableId::BOOK.index()].iter().map(|(_, row)| row.as_slice());
        let last = rows.rfind(|row| cell(row, "sym") == Value::Symbol(stock.sym())).unwrap();
        for (side, truth) in ["bid", "ask"].into_iter().zip(true_levels(stock, 100)) {
            for (rank, (price, qty, orders)) in (1..).zip(truth) {
                let shown =
                    ["price", "qty", "orders"].map(|it| cell(last, &format!("{side}_{it}_{rank}")));
                assert_eq!(shown, [Value::Money(price), Value::Int(qty), Value::Int(orders)]);
            }
        }
    }
}
