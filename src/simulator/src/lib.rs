//! A seeded matching engine that publishes as SSE and SZSE do.
//!
//! A [`Simulator`] is an iterator of ticks. It also knows what the exchanges hide, so it is an
//! oracle: [`Simulator::step`] gives each true order beside its ticks, and between steps
//! [`Simulator::stock`] gives the true book.
//!
//! ```
//! use tickweir_schema::Side;
//! use tickweir_simulator::{Settings, Simulator};
//!
//! let mut market = Simulator::new(Settings { events: 1_000, ..Settings::default() });
//! while let Some(step) = market.step() {
//!     let (sym, published) = (step.sym, step.ticks.len());
//!     let best_bid = market.stock(sym).levels(Side::BUY).next();
//!     println!("{}: {published} ticks, then {best_bid:?}", market.symbols().name(sym));
//! }
//! ```

mod auction;
mod book;
mod crowd;
pub mod files;
mod matching;
mod schedule;
mod settings;
mod stock;

pub use matching::Order;
pub use settings::{Exchanges, Settings, Start};
pub use stock::{Auction, Level, RestingOrder, Stock, Totals};

use crowd::{Crowd, Request};
use matching::{Channel, Matcher};
use schedule::Session;
use tickweir_schema::{Exchange, Name, SymbolId, Symbols, Tick, Timestamp};

/// One stock's order, cancel or change of phase, with all that follows from it.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    pub time: Timestamp,
    pub sym: SymbolId,
    pub order: Option<Order>,
    /// Empty while SSE withholds an auction's orders, and when an SZSE stock changes phase quietly.
    pub ticks: &'a [Tick],
}

#[derive(Clone)]
pub struct Simulator {
    symbols: Symbols,
    stocks: Vec<Stock>,
    channels: Vec<Channel>,
    crowd: Crowd,
    sessions: Vec<Session>,
    session: usize,
    /// How many stocks have entered the session's phase, and how many events it has had.
    entered: usize,
    events: u64,
    /// The last step's ticks, and how many of them have been handed out.
    published: Vec<Tick>,
    handed_out: usize,
}

impl Simulator {
    /// # Panics
    /// If `stocks`, `channels` or `skew` is outside its range.
    pub fn new(settings: Settings) -> Self {
        assert!((1..=Settings::MAX_STOCKS).contains(&settings.stocks), "stocks is out of range");
        let per_exchange = settings.channels;
        assert!((1..=Settings::MAX_CHANNELS).contains(&per_exchange), "channels is out of range");
        assert!(settings.skew >= 0.0, "skew is negative");

        let exchanges = settings.exchanges.list();
        let activity: Vec<f64> =
            (1..=settings.stocks).map(|rank| (rank as f64).powf(-settings.skew)).collect();
        let mut crowd = Crowd::new(settings.seed, &activity, settings.deep_books);
        let mut symbols = Symbols::default();
        let list = |(index, activity): (usize, &f64)| {
            let (venue, place) = (index % exchanges.len(), index / exchanges.len());
            let exchange = exchanges[venue];
            let code = place + if exchange == Exchange::SSE { 600_000 } else { 1 };
            let name = Name::new(format!("{code:06}{}", exchange.suffix()));
            let sym = name.and_then(|name| symbols.intern(&name)).expect("a code is a valid name");
            let channel = venue * per_exchange + place % per_exchange;
            let share = (settings.max_resting as f64 * activity) as usize;
            let max_resting = share.max(settings.max_resting.clamp(1, 300));
            Stock::new(sym, exchange, channel, crowd.previous_close(), max_resting)
        };
        let stocks = activity.iter().enumerate().map(list).collect();
        let channels = exchanges
            .iter()
            .flat_map(|&exchange| {
                (if exchange == Exchange::SSE { 1 } else { 2011 }..).take(per_exchange)
            })
            .map(|number| Channel { number, last_seq: 0, last_order: 0 })
            .collect();
        Self {
            symbols,
            stocks,
            channels,
            crowd,
            sessions: schedule::sessions(&settings),
            session: 0,
            entered: 0,
            events: 0,
            published: Vec::new(),
            handed_out: 0,
        }
    }

    /// Every stock's name, busiest first.
    pub fn symbols(&self) -> &Symbols {
        &self.symbols
    }

    /// The truth after the last step. The iterator runs up to a step ahead of the ticks that it
    /// has given: see [`Simulator::is_between_steps`].
    pub fn stock(&self, sym: SymbolId) -> &Stock {
        &self.stocks[sym.index() - 1]
    }

    pub fn stocks(&self) -> &[Stock] {
        &self.stocks
    }

    /// Whether every tick of the last step has been handed out.
    pub fn is_between_steps(&self) -> bool {
        self.handed_out == self.published.len()
    }

    /// Advances by one step, or returns `None` when the day is over. Any ticks of the last step
    /// that the iterator has not yet given are skipped.
    pub fn step(&mut self) -> Option<Step<'_>> {
        self.published.clear();
        self.handed_out = 0;
        let session = self.current_session()?;
        let entering = self.entered < self.stocks.len();
        let stock = &mut self.stocks[if entering { self.entered } else { self.crowd.stock() }];
        let channel = &mut self.channels[stock.channel];
        // No step publishes more than a tick for each order, and one before and one after.
        if channel.last_seq + stock.book.resting() as i64 + 2 > Tick::MAX_SEQ {
            self.session = self.sessions.len();
            return None;
        }
        let time = if entering { session.announced } else { session.stamp(self.events) };
        let sym = stock.sym;
        let mut matcher = Matcher { time, stock, channel, published: &mut self.published };
        let mut order = None;
        if entering {
            matcher.enter(session.phase);
            self.entered += 1;
        } else {
            match self.crowd.request(matcher.stock, session.may_cancel) {
                Request::Order { side, terms, qty } => {
                    order = Some(matcher.submit(side, terms, qty))
                }
                Request::Cancel { age } => matcher.cancel(age),
            }
            self.events += self.published.len().max(1) as u64;
        }
        self.handed_out = self.published.len();
        Some(Step { time, sym, order, ticks: &self.published })
    }

    fn current_session(&mut self) -> Option<Session> {
        loop {
            let session = *self.sessions.get(self.session)?;
            if self.entered < self.stocks.len() || self.events < session.events {
                return Some(session);
            }
            self.session += 1;
            self.events = 0;
            if self.sessions.get(self.session)?.phase != session.phase {
                self.entered = 0;
            }
        }
    }
}

impl Iterator for Simulator {
    type Item = Tick;

    #[inline]
    fn next(&mut self) -> Option<Tick> {
        while self.is_between_steps() {
            self.step()?;
            self.handed_out = 0;
        }
        self.handed_out += 1;
        Some(self.published[self.handed_out - 1])
    }
}
