//! Order books, and the tables that show them: `quote`, `book`, `queue` and `auction`.

mod auction;
mod intervals;
mod ladder;
mod placements;
mod session;
mod stock;
mod tree;
mod views;

use crate::event::{BUY, SELL, side_index};
use crate::lanes::Lanes;
use crate::memory::{Slab, prefetch};
use crate::{Anomalies, Event, EventKind, PagePool, Settings};
use auction::{Indication, TieBreak, indicate};
use intervals::Intervals;
use ladder::{Store, signed, view};
use placements::Placements;
use stock::Stock;
use tickweir_schema::*;
use zerocopy::IntoBytes;

/// How many events ahead a stock is asked for. Its best levels follow at half the distance.
const LOOKAHEAD: usize = 8;

pub(crate) struct Books {
    stocks: Vec<Stock>,
    store: Store,
    lanes: Lanes<Lane>,
    /// How many lanes have a market remainder.
    remainders: usize,
    publisher: Publisher,
    intervals: Option<Intervals>,
    anomalies: Anomalies,
}

/// Nothing marks the end of a market order that comes to rest, so its lane watches for it.
#[derive(Clone, Default)]
struct Lane {
    /// The stock whose market remainder the lane's last tick left, or null.
    remainder: SymbolId,
    saw_timer: bool,
}

struct Publisher {
    /// The views that get a row on every change.
    views: u8,
    auctions: bool,
    depth: usize,
    row: Vec<i64>,
}

impl Books {
    pub fn new(settings: &Settings, pool: PagePool) -> Self {
        let wants = |table| settings.tables.contains(table);
        let interval = settings.book.interval().filter(|_| wants(TableId::BOOK));
        let views = (u8::from(wants(TableId::QUOTE)) * view::QUOTE)
            | (u8::from(wants(TableId::QUEUE)) * view::QUEUE)
            | (u8::from(wants(TableId::BOOK) && interval.is_none()) * view::BOOK);
        let depth = settings.book.depth();
        Self {
            stocks: (0..=settings.symbols).map(|id| Stock::new(SymbolId(id as u32))).collect(),
            store: Store {
                nodes: Slab::new(pool.clone()),
                placements: Placements::new(pool),
                keeps_queues: wants(TableId::QUEUE),
            },
            lanes: Lanes::new(settings),
            remainders: 0,
            publisher: Publisher {
                views,
                auctions: wants(TableId::AUCTION),
                depth,
                row: vec![0; Book::size_at(depth) / 8],
            },
            intervals: interval.map(|interval| Intervals::new(settings, interval)),
            anomalies: Anomalies::default(),
        }
    }

    #[inline]
    pub fn anomalies(&self) -> Anomalies {
        self.anomalies
    }

    pub fn set_previous_close(&mut self, sym: SymbolId, price: Money) {
        self.stocks[sym.index()].auction.previous_close = price;
    }

    #[inline]
    pub fn apply(&mut self, batch: &[Event], sink: &mut impl Sink) {
        let prefetching = self.store.nodes.peak_bytes() > 1 << 18;
        for (index, event) in batch.iter().enumerate() {
            if prefetching {
                self.prefetch(&batch[index..]);
            }
            if self.remainders > 0 {
                self.settle_remainders(event, sink);
            }
            if event.kind == EventKind::Tick {
                self.apply_tick(event, sink);
            } else if let Some(intervals) = &mut self.intervals {
                intervals.pass(event, &mut self.stocks, &self.store, sink);
            }
        }
    }

    #[inline(always)]
    fn prefetch(&self, coming: &[Event]) {
        if let Some(Event { tick, .. }) = coming.get(LOOKAHEAD) {
            let stock = &self.stocks[tick.sym.index()];
            stock.sides.iter().for_each(|ladder| {
                prefetch(&ladder.best);
                prefetch(&ladder.tree);
            });
            prefetch(&stock.session);
            prefetch(&stock.trading);
        }
        if let Some(Event { tick, .. }) = coming.get(LOOKAHEAD / 2) {
            let side = side_index(tick.side) ^ usize::from(tick.kind == Kind::TRADE);
            prefetch(self.stocks[tick.sym.index()].sides[side].tree.top(&self.store.nodes));
        }
    }

    #[inline(always)]
    fn apply_tick(&mut self, event: &Event, sink: &mut impl Sink) {
        let Event { origin, tick, .. } = event;
        if self.stocks[tick.sym.index()].is_interrupted_by(tick) {
            self.settle(tick.sym, tick.exchange, origin, sink);
        }
        if let Some(intervals) = &mut self.intervals {
            intervals.pass(event, &mut self.stocks, &self.store, sink);
        }
        let Self { stocks, store, publisher, anomalies, .. } = self;
        let stock = &mut stocks[tick.sym.index()];
        stock.session.follow(tick.time);
        let in_auction = stock.session.is_auction();
        if in_auction {
            publisher.before_auction_tick(stock, tick, store);
        }
        stock.apply(event, store, anomalies);
        if in_auction && publisher.auctions {
            publisher.publish_auction(stock, event, store, sink);
        }
        publisher.publish(stock, origin, store, sink);
        if stock.has_market_remainder() {
            *self.lanes.entry(origin.lane) = Lane { remainder: tick.sym, saw_timer: false };
            self.remainders += 1;
        }
    }

    /// A remainder rests once its lane moves on to another stock, or idles through two timers.
    #[cold]
    fn settle_remainders(&mut self, event: &Event, sink: &mut impl Sink) {
        let lane = event.origin.lane;
        let lanes =
            if event.kind == EventKind::Tick { lane..lane + 1 } else { 0..self.lanes.len() };
        for lane in lanes {
            let Lane { remainder, saw_timer } = self.lanes.entry(lane);
            let is_first_timer =
                event.kind == EventKind::Timer && !std::mem::replace(saw_timer, true);
            if !remainder.is_null() && !is_first_timer {
                let sym = std::mem::take(remainder);
                self.remainders -= 1;
                if sym != event.tick.sym {
                    self.settle(sym, Exchange::SZSE, &Origin { lane, ..event.origin }, sink);
                }
            }
        }
    }

    #[cold]
    fn settle(&mut self, sym: SymbolId, exchange: Exchange, origin: &Origin, sink: &mut impl Sink) {
        let stock = &mut self.stocks[sym.index()];
        stock.settle(exchange, &mut self.store, &mut self.anomalies);
        self.publisher.publish(stock, origin, &self.store, sink);
    }
}

impl Publisher {
    #[inline(always)]
    fn publish(&mut self, stock: &mut Stock, origin: &Origin, store: &Store, sink: &mut impl Sink) {
        let mut stale = (stock.sides[BUY].stale | stock.sides[SELL].stale) & self.views;
        if stale == 0 || !stock.is_presentable() {
            return;
        }
        (stock.sides[BUY].stale, stock.sides[SELL].stale) = (0, 0);
        if stock.auction.digests.is_some() {
            stale &= self.changed_while_crossed(stock, store);
        }
        if stale & view::QUOTE != 0 {
            sink.emit(TableId::QUOTE, origin, stock.quote(store).as_bytes());
        }
        if stale & view::BOOK != 0 {
            stock.write_book(store, self.depth, &mut self.row);
            sink.emit(TableId::BOOK, origin, self.row.as_bytes());
        }
        if stale & view::QUEUE != 0 {
            sink.emit(TableId::QUEUE, origin, stock.queue(store).as_bytes());
        }
    }

    /// Cancels can return a crossed book to just what was last published.
    #[cold]
    fn changed_while_crossed(&self, stock: &mut Stock, store: &Store) -> u8 {
        let [quote, book] = stock.digests(store, self.depth);
        let [old_quote, old_book] = stock.auction.digests.take().unwrap_or_default();
        let changed = |view, differs| view * u8::from(differs);
        changed(view::QUOTE, quote != old_quote)
            | changed(view::BOOK, book != old_book)
            | view::QUEUE
    }

    #[inline(never)]
    fn before_auction_tick(&self, stock: &mut Stock, tick: &Tick, store: &mut Store) {
        if stock.has_parked {
            stock.admit_parked(store, true);
        }
        if tick.order_type != OrderType::LIMIT {
            return;
        }
        while tick.price.0 % stock.auction.price_step != 0 {
            stock.auction.price_step /= 10;
        }
        let side = side_index(tick.side);
        if !stock.is_crossed() && stock.crosses(side, signed(side, tick.price.0)) {
            stock.auction.digests = Some(stock.digests(store, self.depth));
        }
    }

    #[inline(never)]
    fn publish_auction(
        &self,
        stock: &mut Stock,
        event: &Event,
        store: &Store,
        sink: &mut impl Sink,
    ) {
        if !matches!(event.tick.kind, Kind::ADD | Kind::CANCEL) {
            return;
        }
        let mut indication = Indication::NONE;
        if stock.is_crossed() {
            let (last, auction) = (stock.trading.last, &stock.auction);
            let reference = if last.is_null() { auction.previous_close } else { last };
            let tie = TieBreak {
                exchange: event.tick.exchange,
                reference,
                price_step: auction.price_step,
            };
            indication = indicate(&mut stock.sides, &store.nodes, &tie);
        }
        if std::mem::replace(&mut stock.auction.published, indication) != indication {
            sink.emit(TableId::AUCTION, &event.origin, stock.auction_row(indication).as_bytes());
        }
    }
}
