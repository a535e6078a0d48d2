//! The ticks follow each exchange's rules, and tell the same story as the truth.

use std::collections::{BTreeMap, HashMap, HashSet};
use tickweir_schema::{Exchange, Kind, Money, OrderType, Phase, Side, Tick, Timestamp};
use tickweir_simulator::{Auction, Exchanges, RestingOrder, Settings, Simulator, Stock};

fn day(seed: u64, exchanges: Exchanges) -> Simulator {
    Simulator::new(Settings { seed, exchanges, stocks: 8, events: 40_000, ..Settings::default() })
}

/// One stock's orders by number, as its ticks alone show them.
#[derive(Default)]
struct PlainBook(BTreeMap<i64, (Side, Money, i64)>);

impl PlainBook {
    fn orders(&self, side: Side) -> Vec<RestingOrder> {
        let mut orders: Vec<_> = (self.0.iter())
            .filter(|(_, order)| order.0 == side)
            .map(|(&number, &(_, price, qty))| RestingOrder { number, price, qty })
            .collect();
        orders.sort_by_key(|order| if side == Side::BUY { -order.price.0 } else { order.price.0 });
        orders
    }

    fn best(&self, side: Side) -> Money {
        self.orders(side).first().map_or(Money::NULL, |order| order.price)
    }

    fn apply(&mut self, tick: &Tick) {
        if tick.kind == Kind::ADD {
            let price = match tick.order_type {
                OrderType::MARKET => self.best(tick.side.opposite()),
                OrderType::OWN_BEST => self.best(tick.side),
                _ => tick.price,
            };
            assert!(self.0.insert(tick.order(tick.side), (tick.side, price, tick.qty)).is_none());
            return;
        }
        for side in [Side::BUY, Side::SELL] {
            let hidden =
                tick.exchange == Exchange::SSE && tick.kind == Kind::TRADE && tick.side == side;
            let number = tick.order(side);
            if number > 0 && !hidden {
                let left = &mut self.0.get_mut(&number).expect("a published order").2;
                *left -= tick.qty;
                assert!(*left >= 0);
                if *left == 0 {
                    self.0.remove(&number);
                }
            }
        }
    }
}

#[test]
fn published_ticks_rebuild_the_true_books() {
    let mut market = day(3, Exchanges::Both);
    let mut books = HashMap::<_, PlainBook>::new();
    let mut steps = 0..;
    while let Some(step) = market.step() {
        let (sym, book) = (step.sym, books.entry(step.sym).or_default());
        step.ticks.iter().for_each(|tick| book.apply(tick));
        let stock = market.stock(sym);
        let due = steps.next().unwrap() % 50 == 0 || stock.phase() == Phase::CLOSED;
        for side in [Side::BUY, Side::SELL].into_iter().filter(|_| due && !stock.is_withheld()) {
            let orders = book.orders(side);
            assert_eq!(stock.orders(side).collect::<Vec<_>>(), orders);
            let levels = orders.chunk_by(|a, b| a.price == b.price).map(|queue| {
                (queue[0].price, queue.iter().map(|order| order.qty).sum(), queue.len() as i64)
            });
            assert!(
                stock.levels(side).map(|level| (level.price, level.qty, level.orders)).eq(levels)
            );
        }
        if matches!(stock.phase(), Phase::CONTINUOUS | Phase::CLOSED) {
            assert_eq!(stock.auction(), None, "crossed outside an auction");
        }
    }
}

#[test]
fn ticks_are_normal_gapless_and_repeatable() {
    let ticks: Vec<Tick> = day(4, Exchanges::Both).collect();
    let (mut last_seq, mut last_time) = (HashMap::new(), HashMap::new());
    for tick in &ticks {
        let mut normal = *tick;
        assert_eq!((normal.normalize(), normal), (Ok(()), *tick));
        assert_eq!(tick.time.0 % (10 * Timestamp::MILLISECOND), 0);
        assert_eq!(last_seq.insert(tick.channel, tick.seq).unwrap_or(0) + 1, tick.seq);
        assert!(last_time.insert(tick.sym, tick.time) <= Some(tick.time));
    }
    assert_eq!(last_seq.into_keys().collect::<HashSet<_>>(), [1, 2, 2011, 2012].into());
    assert!((40_000..41_000).contains(&ticks.len()), "{}", ticks.len());
    assert!(day(4, Exchanges::Both).eq(ticks.iter().copied()));
    assert!(day(5, Exchanges::Both).ne(ticks));
}

#[test]
fn sse_hides_aggressors_and_withholds_auction_orders() {
    let mut market = day(6, Exchanges::Sse);
    let (mut last_order, mut phases) = (HashMap::new(), Vec::new());
    let (mut hidden, mut remainders, mut late) = (0, 0, 0);
    while let Some(step) = market.step() {
        late +=
            step.ticks.iter().filter(|tick| step.time.0 - tick.time.0 > Timestamp::MINUTE).count();
        let statuses =
            step.ticks.iter().filter(|tick| tick.kind == Kind::STATUS && tick.sym.0 == 1);
        phases.extend(statuses.map(|tick| tick.phase));
        let Some(order) = step.order else { continue };
        assert_eq!(last_order.insert(order.channel, order.number).unwrap_or(0) + 1, order.number);
        let (fills, adds) =
            step.ticks.split_at(step.ticks.partition_point(|t| t.kind == Kind::TRADE));
        assert!(
            fills
                .iter()
                .all(|fill| fill.side == order.side && fill.order(fill.side) == order.number)
        );
        assert_eq!(fills.iter().map(|fill| fill.qty).sum::<i64>(), order.filled);
        match adds {
            [add] => {
                assert_eq!((add.price, add.qty), (order.price, order.qty - order.filled));
                remainders += usize::from(order.filled > 0);
            }
            [] if order.filled == order.qty => hidden += 1,
            [] => assert!(market.stock(order.sym).is_withheld()),
            _ => panic!("more than one add: {adds:?}"),
        }
    }
    assert!(hidden > 5_000 && remainders > 200 && late > 500, "{hidden} {remainders} {late}");
    let expected =
        [Phase::OPENING_AUCTION, Phase::CONTINUOUS, Phase::CLOSING_AUCTION, Phase::CLOSED];
    assert_eq!(phases, expected);
}

#[test]
fn szse_publishes_every_order_under_its_sequence_number() {
    let mut market = day(7, Exchanges::Szse);
    let mut fates = HashSet::new();
    while let Some(step) = market.step() {
        assert!(step.ticks.iter().all(|tick| tick.kind != Kind::STATUS && tick.time == step.time));
        let Some(order) = step.order else { continue };
        let add = step.ticks[0];
        assert_eq!(
            (add.kind, add.order(add.side), add.seq),
            (Kind::ADD, order.number, order.number)
        );
        assert_eq!(
            (add.price, add.qty, add.order_type),
            (order.price, order.qty, order.order_type)
        );
        let fate = match step.ticks.last().unwrap().kind {
            Kind::CANCEL => "cancelled",
            _ if order.filled == order.qty => "filled",
            _ => "rests",
        };
        fates.insert((order.order_type.label(), fate));
    }
    for fate in
        [("market", "filled"), ("market", "rests"), ("market", "cancelled"), ("own_best", "rests")]
    {
        assert!(fates.contains(&fate), "{fate:?} is not in {fates:?}");
    }
}

fn most_volume(stock: &Stock) -> i64 {
    let shares = |side, takes: &dyn Fn(Money) -> bool| -> i64 {
        stock.levels(side).filter(|level| takes(level.price)).map(|level| level.qty).sum()
    };
    let volume = |at| shares(Side::BUY, &|bid| bid >= at).min(shares(Side::SELL, &|ask| ask <= at));
    stock.levels(Side::BUY).map(|level| volume(level.price)).max().unwrap_or(0)
}

#[test]
fn auctions_trade_the_most_volume_at_the_indicated_price() {
    let mut market = day(8, Exchanges::Both);
    let (mut indicated, mut auctions) = (HashMap::<_, Option<Auction>>::new(), 0);
    while let Some(step) = market.step() {
        let sym = step.sym;
        let is_auction_trade = |tick: &&Tick| tick.kind == Kind::TRADE && tick.side == Side::NULL;
        let trades: Vec<_> = step.ticks.iter().filter(is_auction_trade).collect();
        if !trades.is_empty() {
            let auction = indicated[&sym].unwrap();
            assert!(trades.iter().all(|trade| trade.price == auction.price));
            assert_eq!(trades.iter().map(|trade| trade.qty).sum::<i64>(), auction.matched);
            auctions += 1;
        }
        let stock = market.stock(sym);
        if stock.phase() != Phase::CONTINUOUS {
            assert_eq!(stock.auction().map_or(0, |auction| auction.matched), most_volume(stock));
            indicated.insert(sym, stock.auction());
        }
    }
    assert_eq!(auctions, 16);
}
