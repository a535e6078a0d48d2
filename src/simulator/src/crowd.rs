//! The traders: what arrives next for a stock. The odds are set so that order fates, sizes, fills
//! and prices fall within the ranges of real SSE and SZSE days.

use crate::book::{Price, merit};
use crate::stock::Stock;
use fastrand::Rng;
use tickweir_schema::{Exchange, Side};

const LOT: u32 = 100;
const MAX_QTY: u32 = 1_000_000;
/// How many levels a sweeping market order may take.
pub(crate) const SWEEP_LEVELS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Terms {
    Limit(Price),
    /// A market order that trades at the opposite best, and rests there.
    OppositeBest,
    /// A market order that takes the best levels; the rest of it is cancelled.
    Sweep,
    OwnBest,
}

pub(crate) enum Request {
    Order {
        side: Side,
        terms: Terms,
        qty: u32,
    },
    /// Of the order that rested about `age` arrivals ago.
    Cancel {
        age: usize,
    },
}

#[derive(Clone)]
pub(crate) struct Crowd {
    rng: Rng,
    deep_books: bool,
    /// Each stock's index, repeated in proportion to its activity.
    lottery: Vec<u32>,
}

impl Crowd {
    pub fn new(seed: u64, activity: &[f64], deep_books: bool) -> Self {
        let tickets = (32 * activity.len()).max(4096) as f64 / activity.iter().sum::<f64>();
        let entries = |(stock, share): (u32, &f64)| {
            std::iter::repeat_n(stock, (share * tickets).ceil() as usize)
        };
        let lottery = (0..).zip(activity).flat_map(entries).collect();
        Self { rng: Rng::with_seed(seed), deep_books, lottery }
    }

    pub fn previous_close(&mut self) -> Price {
        if self.deep_books || self.chance(1) {
            self.rng.i32(50_000..220_000)
        } else {
            300 + 16 * self.scattered(512) as Price + self.rng.i32(0..1_000)
        }
    }

    pub fn stock(&mut self) -> usize {
        self.lottery[self.rng.usize(..self.lottery.len())] as usize
    }

    pub fn request(&mut self, stock: &Stock, may_cancel: bool) -> Request {
        let book = &stock.book;
        if may_cancel && book.resting() >= stock.max_resting {
            // At any age, so that no order outlives an endless run.
            return Request::Cancel { age: self.rng.usize(..book.history()) };
        }
        if may_cancel && book.resting() > 0 && self.chance(if self.deep_books { 8 } else { 20 }) {
            let reach = if self.chance(75) { book.history().min(512) } else { book.history() };
            let age =
                if self.rng.bool() { self.rng.usize(..reach) } else { self.scattered(reach) - 1 };
            return Request::Cancel { age };
        }
        let side = if self.rng.bool() { Side::BUY } else { Side::SELL };
        let (terms, qty) = if stock.in_auction() {
            (self.auction_terms(stock, side), self.size())
        } else if self.chance(if self.deep_books { 15 } else { 34 }) {
            self.aggressive(stock, side)
        } else {
            (self.passive_terms(stock, side), self.size())
        };
        Request::Order { side, terms, qty }
    }

    fn auction_terms(&mut self, stock: &Stock, side: Side) -> Terms {
        let ahead = if self.chance(40) {
            self.scattered(4 + stock.reference as usize / 200) as Price
        } else {
            1 - self.scattered(stock.reference as usize / 10) as Price
        };
        limit(stock, side, stock.reference, ahead)
    }

    fn passive_terms(&mut self, stock: &Stock, side: Side) -> Terms {
        if stock.exchange == Exchange::SZSE && self.chance(1) {
            return Terms::OwnBest;
        }
        let opposite = stock.book.best(side.opposite());
        let behind_opposite = opposite.map(|price| price - merit(side, 1));
        let near = |price: &Price| is_near(stock, *price);
        let best = stock.book.best(side).filter(near).or(behind_opposite.filter(near));
        let best = best.unwrap_or(stock.reference);
        let room = behind_opposite.filter(near).map_or(0, |price| (price - best).abs());
        let band = stock.previous_close / 10;
        let ahead = match self.rng.u32(..100) {
            0..70 if self.deep_books => -self.rng.i32(1..band),
            0..25 => self.rng.i32(0..=room),
            25..55 => 0,
            55..80 => -(self.scattered(10) as Price),
            _ => -10 - self.scattered(band as usize) as Price,
        };
        limit(stock, side, best, ahead)
    }

    /// Sized by looking at the book, which is what fixes the number of fills.
    fn aggressive(&mut self, stock: &Stock, side: Side) -> (Terms, u32) {
        let fills = match self.rng.u32(..10_000) {
            0..8_000 => 1,
            8_000..9_600 => 1 + self.scattered(3),
            9_600..9_998 => 4 + self.scattered(15),
            _ => self.rng.usize(20..700),
        };
        let mut queue =
            stock.book.orders(side.opposite()).take_while(|order| is_near(stock, order.price));
        let Some(mut last) = queue.next() else {
            let is_empty = stock.book.best(side.opposite()).is_none();
            let at_market = is_empty && stock.exchange == Exchange::SZSE && self.chance(10);
            let terms = if at_market { Terms::Sweep } else { self.passive_terms(stock, side) };
            return (terms, self.size());
        };
        let mut before_last = 0;
        for order in queue.by_ref().take(fills - 1) {
            before_last += last.qty;
            last = order;
        }
        let size = if self.chance(60) { self.size().min(self.size()) } else { self.size() };
        let leaves_remainder =
            size > last.qty && queue.next().is_none_or(|next| next.price != last.price);
        let mut qty = before_last + if leaves_remainder { size } else { size.min(last.qty) };

        let terms = if stock.exchange == Exchange::SZSE && self.chance(4) {
            let levels = || stock.book.queues(side.opposite()).take(SWEEP_LEVELS);
            if self.chance(10) && levels().map(|level| level.orders).sum::<u32>() < 40 {
                qty = size + levels().map(|level| level.qty as u32).sum::<u32>();
                Terms::Sweep
            } else if self.rng.bool() {
                Terms::Sweep
            } else {
                Terms::OppositeBest
            }
        } else if !leaves_remainder && self.chance(30) {
            limit(stock, side, last.price, self.scattered(20) as Price)
        } else {
            Terms::Limit(last.price)
        };
        (terms, qty.min(MAX_QTY))
    }

    fn size(&mut self) -> u32 {
        match self.rng.u32(..1_000) {
            0..14 => self.rng.u32(1..10 * LOT),
            14..280 => LOT,
            280..760 => LOT * self.rng.u32(2..=10),
            760..960 => LOT * self.rng.u32(10..=50),
            960..998 => 50 * LOT * self.scattered(10) as u32,
            _ => MAX_QTY / 20 * self.scattered(20) as u32,
        }
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    /// From 1 to `most`, with each power of two as likely as the next.
    fn scattered(&mut self, most: usize) -> usize {
        let least = 1 << self.rng.u32(..=most.ilog2());
        self.rng.usize(least..=most.min(2 * least - 1))
    }
}

/// A limit `ahead` ticks better for `side` than `from`.
fn limit(stock: &Stock, side: Side, from: Price, ahead: Price) -> Terms {
    Terms::Limit(stock.within_limits(from + merit(side, ahead)))
}

/// Traders ignore quotes far from the last trade, or a thin book would throw the price about.
fn is_near(stock: &Stock, price: Price) -> bool {
    (price - stock.reference).abs() <= 6 + stock.reference / 250
}
