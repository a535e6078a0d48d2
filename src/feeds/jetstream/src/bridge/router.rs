//! Which subject a tick goes to.
//!
//! A downstream that takes only some channels must judge each tick as the origin did, so this
//! follows the sequencer: a stock keeps the channel of its first sound tick.

use crate::subject::Channel;
use foldhash::HashMap;
use tickweir_schema::{Exchange, Name, SymbolId, Tick};

/// As many as a sequencer takes. Past that, impossible ticks get no subject of their own.
const MAX_CHANNELS: usize = 2_048;

struct Stock {
    name: Name,
    /// Its channel's number, and its route.
    home: Option<(i32, usize)>,
}

pub(super) struct Router {
    /// By the origin's symbol id.
    stocks: Vec<Stock>,
    routes: HashMap<Channel, usize>,
    /// By route.
    pub channels: Vec<Channel>,
}

impl Router {
    pub fn new() -> Self {
        let stocks = vec![Stock { name: Name::NULL, home: None }];
        Self { stocks, routes: HashMap::default(), channels: Vec::new() }
    }

    pub fn add_symbol(&mut self, name: Name) {
        self.stocks.push(Stock { name, home: None });
    }

    /// `None` for null, and for an id that the journal never gave.
    pub fn name(&self, sym: SymbolId) -> Option<&Name> {
        self.stocks.get(sym.index()).filter(|_| !sym.is_null()).map(|stock| &stock.name)
    }

    /// `None` for a tick that belongs to no channel, which every downstream gets and rejects.
    #[inline]
    pub fn route(&mut self, tick: &Tick) -> Option<usize> {
        match self.stocks.get(tick.sym.index()).and_then(|stock| stock.home) {
            Some((number, route)) if number == tick.channel => Some(route),
            home => self.route_stranger(*tick, home.map(|(_, route)| route)),
        }
    }

    #[cold]
    fn route_stranger(&mut self, mut tick: Tick, home: Option<usize>) -> Option<usize> {
        let exchange = self.name(tick.sym).map(|name| Exchange::of_symbol(name.bytes()));
        tick.exchange = exchange.unwrap_or(Exchange::NULL);
        if tick.normalize().is_ok() {
            // Only where the stock's other ticks go is it known to be on the wrong channel.
            return home.or_else(|| {
                let route = self.route_to(Channel::new(tick.exchange, tick.channel));
                self.stocks[tick.sym.index()].home = Some((tick.channel, route));
                Some(route)
            });
        }
        // It still uses up a number of its channel. With no name, it stands in for an SZSE frame.
        let channel = Channel::new(exchange.unwrap_or(Exchange::SZSE), tick.channel);
        let has_room = self.channels.len() < MAX_CHANNELS || self.routes.contains_key(&channel);
        if channel.number >= 0 && channel.exchange != Exchange::NULL && has_room {
            Some(self.route_to(channel))
        } else {
            home
        }
    }

    fn route_to(&mut self, channel: Channel) -> usize {
        *self.routes.entry(channel).or_insert_with(|| {
            self.channels.push(channel);
            self.channels.len() - 1
        })
    }
}
