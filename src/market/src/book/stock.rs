//! One stock's book. It applies what the exchange reports, and never matches orders itself.

use super::auction::Indication;
use super::ladder::{Cut, Ladder, NO_KEY, Store, signed, view};
use super::session::Session;
use super::tree::{Direction, Nodes};
use crate::event::{BUY, Change, Outcome, SELL, resting_side, side_index};
use crate::orders::OrderKey;
use crate::{Anomalies, Event};
use std::hint::select_unpredictable;
use std::ops::Range;
use tickweir_schema::*;

/// From 2020-08-24 to 2023-04-07, ChiNext parked orders priced over 2% through the market.
const PRICE_CAGE: Range<i64> = 18_498 * Timestamp::DAY..19_455 * Timestamp::DAY;

/// The exchange cancels what it will of a market order within this time.
const MATCHING: i64 = 20 * Timestamp::MILLISECOND;

/// An order that is kept out of the book while its fills arrive.
#[derive(Clone, Copy)]
struct Incoming {
    order: OrderKey,
    side: usize,
    /// Where a remainder would rest. `NO_KEY` for a market order whose remainder cannot.
    key: i64,
    qty: u32,
    /// It is not a limit order.
    pegged: bool,
    has_traded: bool,
}

/// The day's trades. Prices are null before the first.
#[derive(Clone)]
pub(super) struct Trading {
    pub last: Money,
    pub open: Money,
    pub high: Money,
    pub low: Money,
    pub volume: i64,
    pub turnover: Money,
    pub count: i64,
}

#[derive(Clone)]
#[repr(C)]
pub(super) struct Stock {
    pub sides: [Ladder; 2],
    /// The stamps for which [`Stock::apply_plain`] will do. Empty while anything is unusual.
    calm: Range<i64>,
    pub session: Session,
    /// Of the last tick.
    pub time: Timestamp,
    pub seq: i64,
    pub sym: SymbolId,
    /// The last tick was flagged, or the book has met an anomaly.
    pub incomplete: bool,
    damaged: bool,
    pub trading: Trading,
    incoming: Option<Incoming>,
    pub auction: AuctionState,
    /// Orders outside the price cage, which neither trade nor show. Only days in its years
    /// have any, so no live run allocates this.
    parked: Option<Box<[Ladder; 2]>>,
}

#[derive(Clone)]
pub(super) struct AuctionState {
    pub published: Indication,
    pub previous_close: Money,

    /// Digests of `quote` and `book` as last published, while the book is crossed.
    pub digests: Option<[u64; 2]>,
}

impl Stock {
    pub fn new(sym: SymbolId) -> Self {
        let null = Money::NULL;
        let (volume, turnover, count) = (0, Money::ZERO, 0);
        Self {
            sides: [BUY, SELL].map(Ladder::new),
            calm: 0..0,
            session: Session::default(),
            time: Timestamp::NULL,
            seq: NULL_I64,
            sym,
            incomplete: false,
            damaged: false,

            incoming: None,
            trading: Trading {
                last: null,
                open: null,
                high: null,
                low: null,
                volume,
                turnover,
                count,
            },
            auction: AuctionState {
                published: Indication::NONE,
                previous_close: null,

                digests: None,
            },
            parked: None,
        }
    }

    #[inline]
    pub fn crosses(&self, side: usize, key: i64) -> bool {
        key + self.sides[side ^ 1].best >= 0
    }

    #[inline]
    pub fn is_crossed(&self) -> bool {
        self.crosses(BUY, self.sides[BUY].best)
    }

    /// Whether this is a state that a reader may see.
    #[inline]
    pub fn is_presentable(&self) -> bool {
        !self.is_crossed() && !self.incoming.is_some_and(|incoming| incoming.has_traded)
    }

    /// Whether an incoming order must be settled before `tick`, which is not about it or comes too
    /// late to be part of its matching.
    #[inline]
    pub fn is_interrupted_by(&self, tick: &Tick) -> bool {
        self.incoming.is_some_and(|incoming| {
            let has_rested = tick.time.0 - self.time.0 > MATCHING && self.has_market_remainder();
            tick.kind == Kind::ADD
                || OrderKey::of(tick, incoming.side) != incoming.order
                || has_rested
        })
    }

    /// Whether a market order has cleared the opposite best, and so rests there unless the next
    /// message is about it.
    #[inline]
    pub fn has_market_remainder(&self) -> bool {
        self.incoming.is_some_and(|it| it.key != NO_KEY && !self.crosses(it.side, it.key))
    }

    /// Notes whether the book is sound, uncrossed and in continuous trading, with nothing pending.
    #[inline]
    pub fn review_calm(&mut self) {
        let is_unusual =
            self.incomplete | self.damaged | self.parked.is_some() | self.incoming.is_some();
        let is_calm = !(is_unusual | self.session.is_auction() | self.is_crossed());
        self.calm = if is_calm { self.session.span.clone() } else { 0..0 };
    }

    /// Applies a tick that only changes one level of a calm book, or returns false. It does not
    /// branch on the kind of tick, which no processor can predict.
    #[inline(always)]
    pub fn apply_plain(&mut self, Event { tick, effects, .. }: &Event, nodes: &mut Nodes) -> bool {
        let side = resting_side(tick);
        let change = effects.changes[side];
        let key = signed(side, change.price());
        let is_calm = self.calm.contains(&tick.time.0) && !tick.incomplete.is_true();
        if !effects.is_plain || !is_calm || self.crosses(side, key) {
            return false;
        }
        (self.time, self.seq) = (tick.time, tick.seq);
        let (is_add, qty) = (tick.kind == Kind::ADD, i64::from(change.qty));
        let orders = i32::from(is_add) - i32::from(change.outcome == Outcome::Finished);
        self.sides[side].update(nodes, key, |level| {
            level.qty += select_unpredictable(is_add, qty, -qty);
            level.orders = level.orders.wrapping_add_signed(orders);
        });
        if tick.kind == Kind::TRADE {
            self.trading.record(tick);
        }
        true
    }

    #[inline]
    pub fn apply(&mut self, event: &Event, store: &mut Store, anomalies: &mut Anomalies) {
        let Event { tick, effects, .. } = event;
        (self.time, self.seq) = (tick.time, tick.seq);
        let side = side_index(tick.side);
        match tick.kind {
            Kind::ADD if effects.changes[side].outcome == Outcome::Repeated => {
                self.damage(&mut anomalies.repeated_orders);
            }
            Kind::ADD => self.add(tick, side, store),
            Kind::CANCEL => self.reduce(tick, side, effects.changes[side], store, anomalies),
            Kind::TRADE => self.trade(event, store, anomalies),
            _ if tick.phase != Phase::NULL => self.session.phase = tick.phase,
            _ => {}
        }
        if self.parked.is_some() {
            self.admit_parked(store, false);
        }
        if self.incomplete != tick.incomplete.is_true() | self.damaged {
            self.incomplete ^= true;
            self.auction.digests = None;
            if self.sides.iter().any(|ladder| !ladder.is_empty()) {
                self.sides[BUY].stale = view::ALL;
            }
        }
    }

    #[cold]
    fn damage(&mut self, counter: &mut u64) {
        self.damaged = true;
        *counter += 1;
    }

    #[inline]
    fn add(&mut self, tick: &Tick, side: usize, store: &mut Store) {
        let (order, qty) = (OrderKey::of(tick, side), tick.qty as u32);
        let at = |key, pegged| Incoming { order, side, key, qty, pegged, has_traded: false };
        if tick.order_type == OrderType::LIMIT {
            let key = signed(side, tick.price.0);
            if self.crosses(side, key) && !self.session.is_auction() {
                self.incoming = Some(at(key, false));
            } else {
                self.sides[side].add(store, order, key, qty, false);
            }
        } else if tick.order_type == OrderType::MARKET {
            let opposite = &self.sides[side ^ 1];
            self.incoming =
                Some(at(if opposite.is_empty() { NO_KEY } else { -opposite.best }, true));
        } else if !self.sides[side].is_empty() {
            self.rest(at(self.sides[side].best, true), store);
        }
    }

    fn rest(
        &mut self,
        Incoming { order, side, key, qty, pegged, .. }: Incoming,
        store: &mut Store,
    ) {
        self.sides[side].add(store, order, key, qty, pegged);
    }

    #[inline]
    fn trade(&mut self, event: &Event, store: &mut Store, anomalies: &mut Anomalies) {
        let Event { tick, effects, .. } = event;
        self.trading.record(tick);

        let aggressor = side_index(tick.side);
        let resting = aggressor ^ 1;
        self.reduce(tick, resting, effects.changes[resting], store, anomalies);
        let change = effects.changes[aggressor];
        let is_hidden = tick.exchange == Exchange::SSE && tick.side != Side::NULL;
        if !(is_hidden && change.outcome == Outcome::Unknown) {
            self.reduce(tick, aggressor, change, store, anomalies);
        }

        // A limit order that no longer crosses has had all its fills.
        if let Some(incoming) = self.incoming
            && !incoming.pegged
            && !self.crosses(incoming.side, incoming.key)
        {
            self.incoming = None;
            self.rest(incoming, store);
        }
    }

    #[inline]
    fn reduce(
        &mut self,
        tick: &Tick,
        side: usize,
        change: Change,
        store: &mut Store,
        anomalies: &mut Anomalies,
    ) {
        match change.outcome {
            Outcome::Unknown => return self.damage(&mut anomalies.unknown_orders),
            Outcome::Overdrawn => self.damage(&mut anomalies.overdrawn_orders),
            _ => {}
        }
        let is_trade = tick.kind == Kind::TRADE;
        let (order, finishes) = (OrderKey::of(tick, side), change.outcome != Outcome::Rests);
        if let Some(incoming) = &mut self.incoming
            && incoming.side == side
        {
            incoming.qty = incoming.qty.saturating_sub(change.qty);
            incoming.has_traded |= is_trade;
            // Of market orders, only those that take just the opposite best may rest.
            if incoming.pegged && (!is_trade || signed(side, tick.price.0) != incoming.key) {
                incoming.key = NO_KEY;
            }
            if finishes {
                self.incoming = None;
            }
            return;
        }
        let cut = Cut { order, qty: change.qty, finishes, pegged: change.price() == 0 };
        let limit = Some(signed(side, change.price()));
        let key = if cut.pegged { store.placements.level_of(order) } else { limit };
        let is_found = key.is_some_and(|key| {
            self.sides[side].reduce(store, key, cut)
                || self.parked.as_mut().is_some_and(|parked| parked[side].reduce(store, key, cut))
        });
        // A market order that never rested may well be cancelled, but it cannot trade later.
        if !is_found && is_trade {
            self.damage(&mut anomalies.unknown_orders);
        }
    }

    /// Decides the fate of an incoming order whose fills have stopped.
    #[cold]
    pub fn settle(&mut self, exchange: Exchange, store: &mut Store, anomalies: &mut Anomalies) {
        let Some(incoming) = self.incoming.take().filter(|it| it.key != NO_KEY) else { return };
        let Incoming { order, side, key, qty, pegged, .. } = incoming;
        if self.crosses(side, key) {
            if exchange == Exchange::SZSE && !self.is_crossed() && self.is_outside_cage(side, key) {
                let parked =
                    self.parked.get_or_insert_with(|| Box::new([BUY, SELL].map(Ladder::new)));
                return parked[side].add(store, order, key, qty, pegged);
            }
            anomalies.crossed_books += u64::from(!self.is_crossed());
            // What it failed to trade with must have left in ticks that were missed.
            while self.incomplete && self.crosses(side, key) {
                self.sides[side ^ 1].remove_best(store);
                self.damaged = true;
            }
        }
        self.admit_parked(store, self.crosses(side, key));
        self.rest(incoming, store);
    }

    fn is_outside_cage(&self, side: usize, key: i64) -> bool {
        let opposite = self.sides[side ^ 1].best;
        PRICE_CAGE.contains(&self.time.0) && (key + opposite) * 50 > opposite.abs()
    }

    /// A parked order trades when the cage reaches it, and whatever no longer crosses rests. An
    /// auction admits `all`, so no price is ever both parked and in the book.
    #[cold]
    pub fn admit_parked(&mut self, store: &mut Store, all: bool) {
        let Some(mut parked) = self.parked.take() else { return };
        for side in [BUY, SELL] {
            while let Some((worst, _)) =
                parked[side].tree.nearest(&store.nodes, NO_KEY, Direction::Up)
                && (all || !self.crosses(side, worst))
            {
                parked[side].transfer(store, worst, &mut self.sides[side]);
            }
        }
        self.parked = parked.iter().any(|ladder| !ladder.is_empty()).then_some(parked);
    }
}

impl Trading {
    #[inline]
    fn record(&mut self, tick: &Tick) {
        if self.count == 0 {
            (self.open, self.low) = (tick.price, tick.price);
        }
        (self.last, self.high, self.low) =
            (tick.price, self.high.max(tick.price), self.low.min(tick.price));
        self.volume += tick.qty;
        self.turnover.0 += tick.amount().0;
        self.count += 1;
    }
}
