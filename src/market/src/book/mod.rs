//! Order books, and the tables that show them: `quote`, `book`, `queue` and `auction`.

mod auction;
mod intervals;
mod ladder;
mod placements;
mod session;
mod shown;
mod stock;
mod tree;
mod views;

use crate::event::{resting_side, side_index};
use crate::lanes::Lanes;
use crate::memory::GROUP;
use crate::{Anomalies, Event, EventKind, PagePool, Settings};
use auction::{Indication, TieBreak, indicate};
use intervals::Intervals;
use ladder::{Store, signed, view};
use placements::Placements;
use shown::Shown;
use stock::Stock;
use tickweir_schema::cpu::{prefetch, prefetch_all};
use tickweir_schema::*;
use tree::Nodes;
use zerocopy::IntoBytes;

/// Books that take less than this stay in the caches by themselves.
const CACHED_BYTES: usize = 1 << 20;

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
    shown: Shown,
    /// What `queue` last showed of each stock.
    queues: Vec<[(i32, OrderSizes); 2]>,
}

impl Books {
    pub fn new(settings: &Settings, pool: PagePool) -> Self {
        let wants = |table| settings.tables.contains(table);
        let interval = settings.book.interval().filter(|_| wants(TableId::BOOK));
        let views = (u8::from(wants(TableId::QUOTE)) * view::QUOTE)
            | (u8::from(wants(TableId::QUEUE)) * view::QUEUE)
            | (u8::from(wants(TableId::BOOK) && interval.is_none()) * view::BOOK);
        let depth = settings.book.depth();
        let queued = if wants(TableId::QUEUE) { settings.symbols + 1 } else { 0 };
        Self {
            stocks: (0..=settings.symbols).map(|id| Stock::new(SymbolId(id as u32))).collect(),
            store: Store {
                nodes: Nodes::new(pool.clone()),
                placements: Placements::new(pool),
                keeps_queues: wants(TableId::QUEUE),
            },
            lanes: Lanes::new(settings),
            remainders: 0,
            publisher: Publisher {
                views,
                auctions: wants(TableId::AUCTION),
                depth,
                shown: Shown::new(settings),
                queues: vec![[views::NO_QUEUE; 2]; queued],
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
        for group in batch.chunks(GROUP) {
            if self.store.nodes.peak_bytes() > CACHED_BYTES {
                group.iter().for_each(|event| self.prefetch_stock(&event.tick));
                group.iter().for_each(|event| self.prefetch_levels(event, sink));
            }
            self.apply_group(group, sink);
        }
    }

    #[inline(always)]
    fn apply_group(&mut self, group: &[Event], sink: &mut impl Sink) {
        for event in group {
            if self.remainders > 0 {
                self.settle_remainders(event, sink);
            }
            let stock = &mut self.stocks[event.tick.sym.index()];
            if stock.apply_plain(event, &mut self.store.nodes) {
                self.publisher.publish_stale(stock, &event.origin, &self.store, sink);
            } else if event.kind == EventKind::Tick {
                self.apply_tick(event, sink);
            } else if let Some(intervals) = &mut self.intervals {
                intervals.pass(
                    event,
                    &mut self.stocks,
                    &self.store,
                    &mut self.publisher.shown,
                    sink,
                );
            }
        }
    }

    #[inline(always)]
    pub fn prefetch_stock(&self, tick: &Tick) {
        let (stock, side) = (&self.stocks[tick.sym.index()], resting_side(tick));
        prefetch_all(&stock.sides[side]);
        match self.publisher.views & view::BOOK {
            0 => prefetch(&stock.sides[side ^ 1].best),
            _ => stock.sides[side ^ 1].prefetch_totals(),
        }
        prefetch(&stock.session);
        prefetch(&stock.trading.count);
    }

    /// The level that the event changes, and what the rows that show the change are made of.
    #[inline(always)]
    fn prefetch_levels(&self, Event { tick, effects, .. }: &Event, sink: &impl Sink) {
        let (stock, side) = (&self.stocks[tick.sym.index()], resting_side(tick));
        let (ladder, nodes) = (&stock.sides[side], &self.store.nodes);
        let key = signed(side, effects.changes[side].price());
        ladder.tree.prefetch(nodes, key);
        sink.expect(TableId::QUOTE, SymbolId(tick.sym.0 * u32::from(key >= ladder.best)));
        if self.publisher.views & view::BOOK != 0 && key >= ladder.horizon {
            self.publisher.shown.prefetch(tick.sym);
            sink.expect(TableId::BOOK, tick.sym);
        }
    }

    /// Any tick that is not plain.
    #[inline(never)]
    fn apply_tick(&mut self, event: &Event, sink: &mut impl Sink) {
        let Event { origin, tick, .. } = event;
        if self.stocks[tick.sym.index()].is_interrupted_by(tick) {
            self.settle(tick.sym, tick.exchange, origin, sink);
        }
        if let Some(intervals) = &mut self.intervals {
            intervals.pass(event, &mut self.stocks, &self.store, &mut self.publisher.shown, sink);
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
        if self.intervals.is_none() && !store.keeps_queues {
            stock.review_calm();
        }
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
    #[inline]
    fn publish(&mut self, stock: &mut Stock, origin: &Origin, store: &Store, sink: &mut impl Sink) {
        if stock.is_presentable() {
            if let Some(digests) = stock.auction.digests.take() {
                self.forget_undone_changes(stock, digests, store);
            }
            self.publish_stale(stock, origin, store, sink);
        }
    }

    #[inline(always)]
    fn publish_stale(
        &mut self,
        stock: &mut Stock,
        origin: &Origin,
        store: &Store,
        sink: &mut impl Sink,
    ) {
        let [bids, asks] = stock.sides.each_mut().map(|ladder| std::mem::take(&mut ladder.stale));
        let stale = (bids | asks) & self.views;
        if stale & view::QUOTE != 0 {
            sink.emit(TableId::QUOTE, origin, stock.quote().as_bytes());
        }
        if stale & view::BOOK != 0 {
            sink.emit(TableId::BOOK, origin, self.shown.refresh(stock, store).as_bytes());
        }
        if stale & view::QUEUE != 0 {
            let changed = [bids, asks].map(|stale| stale & view::QUEUE != 0);
            let row = stock.queue(store, changed, &mut self.queues[stock.sym.index()]);
            sink.emit(TableId::QUEUE, origin, row.as_bytes());
        }
    }

    /// Cancels can return a crossed book to just what was last published.
    #[cold]
    fn forget_undone_changes(&self, stock: &mut Stock, before: [u64; 2], store: &Store) {
        let now = stock.digests(store, self.depth);
        for ((view, before), now) in [view::QUOTE, view::BOOK].into_iter().zip(before).zip(now) {
            if now == before {
                stock.sides.iter_mut().for_each(|ladder| ladder.stale &= !view);
            }
        }
    }

    #[inline(never)]
    fn before_auction_tick(&self, stock: &mut Stock, tick: &Tick, store: &mut Store) {
        stock.admit_parked(store, true);
        if tick.order_type != OrderType::LIMIT {
            return;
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
            let [bids, asks] = &stock.sides;
            let price_step = bids.tree.step().min(asks.tree.step());
            let tie = TieBreak { exchange: event.tick.exchange, reference, price_step };
            indication = indicate(&mut stock.sides, &store.nodes, &tie);
        }
        if std::mem::replace(&mut stock.auction.published, indication) != indication {
            sink.emit(TableId::AUCTION, &event.origin, stock.auction_row(indication).as_bytes());
        }
    }
}
