//! Matching, and what each exchange publishes of it.

use crate::auction::crossing;
use crate::book::{Price, merit, money};
use crate::crowd::{SWEEP_LEVELS, Terms};
use crate::stock::Stock;
use tickweir_schema::{Exchange, Kind, Money, OrderType, Phase, Side, SymbolId, Tick, Timestamp};

/// An order as it was submitted, whatever the exchange published of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    pub time: Timestamp,
    pub sym: SymbolId,
    pub channel: i32,
    pub number: i64,
    pub side: Side,
    pub order_type: OrderType,
    /// Null unless it is a limit order.
    pub price: Money,
    pub qty: i64,
    /// How much of it traded on arrival.
    pub filled: i64,
}

#[derive(Clone)]
pub(crate) struct Channel {
    pub number: i32,
    pub last_seq: i64,
    /// SSE's alone: SZSE numbers an order by its sequence number.
    pub last_order: u32,
}

/// One stock at one instant, with the channel on which it publishes.
pub(crate) struct Matcher<'a> {
    pub time: Timestamp,
    pub stock: &'a mut Stock,
    pub channel: &'a mut Channel,
    pub published: &'a mut Vec<Tick>,
}

impl Matcher<'_> {
    pub fn submit(&mut self, side: Side, terms: Terms, qty: u32) -> Order {
        let book = &self.stock.book;
        let (order_type, limit) = match terms {
            Terms::Limit(price) => (OrderType::LIMIT, Some(price)),
            Terms::OwnBest => (OrderType::OWN_BEST, book.best(side)),
            Terms::OppositeBest => (OrderType::MARKET, book.best(side.opposite())),
            Terms::Sweep => {
                let deepest = book.queues(side.opposite()).take(SWEEP_LEVELS).last();
                (OrderType::MARKET, deepest.map(|queue| queue.price))
            }
        };
        let price = if let Terms::Limit(price) = terms { money(price) } else { Money::NULL };
        let on_szse = self.stock.exchange == Exchange::SZSE;
        self.channel.last_order += 1;
        let number =
            if on_szse { self.channel.last_seq as u32 + 1 } else { self.channel.last_order };
        let add = Tick { order_type, price, ..self.order_tick(Kind::ADD, side, number, qty) };

        if on_szse {
            self.publish(add);
        }
        let left = match limit {
            Some(limit) if !self.stock.in_auction() => self.take(side, number, limit, qty),
            _ => qty,
        };
        match limit {
            _ if left == 0 => {}
            Some(limit) if terms != Terms::Sweep => {
                self.stock.book.add(number, side, limit, left);
                if !on_szse {
                    self.publish_or_withhold(Tick { qty: left.into(), ..add });
                }
            }
            _ => self.publish(self.order_tick(Kind::CANCEL, side, number, left)),
        }

        let Tick { time, sym, channel, qty, .. } = add;
        let (number, filled) = (number.into(), qty - i64::from(left));
        Order { time, sym, channel, number, side, order_type, price, qty, filled }
    }

    /// Trades an arriving order against the book, and returns what is left of it.
    fn take(&mut self, side: Side, number: u32, limit: Price, mut left: u32) -> u32 {
        let reaches = |price: Price| merit(side, limit) >= merit(side, price);
        while left > 0
            && self.stock.book.best(side.opposite()).is_some_and(reaches)
            && let Some(resting) = self.stock.book.front(side.opposite())
        {
            let qty = left.min(resting.qty);
            self.stock.book.fill_front(resting.side, qty);
            let orders =
                if side == Side::BUY { [number, resting.number] } else { [resting.number, number] };
            self.trade(side, orders, resting.price, qty);
            left -= qty;
        }
        left
    }

    pub fn cancel(&mut self, age: usize) {
        if let Some(order) = self.stock.book.cancel(age) {
            self.publish_or_withhold(self.order_tick(
                Kind::CANCEL,
                order.side,
                order.number,
                order.qty,
            ));
        }
    }

    /// Ends any auction, and moves the stock to `phase`.
    pub fn enter(&mut self, phase: Phase) {
        for tick in std::mem::take(&mut self.stock.withheld) {
            self.publish(tick);
        }
        self.uncross();
        self.stock.phase = phase;
        if self.stock.exchange == Exchange::SSE {
            self.publish(Tick { phase, ..self.tick(Kind::STATUS) });
        }
    }

    fn uncross(&mut self) {
        let Some(crossing) = crossing(&self.stock.book, self.stock.exchange, self.stock.reference)
        else {
            return;
        };
        let mut left = crossing.matched();
        while left > 0
            && let Some(buy) = self.stock.book.front(Side::BUY)
            && let Some(sell) = self.stock.book.front(Side::SELL)
        {
            let qty = buy.qty.min(sell.qty);
            self.stock.book.fill_front(Side::BUY, qty);
            self.stock.book.fill_front(Side::SELL, qty);
            self.trade(Side::NULL, [buy.number, sell.number], crossing.price, qty);
            left -= i64::from(qty);
        }
    }

    fn trade(&mut self, aggressor: Side, [buy, sell]: [u32; 2], price: Price, qty: u32) {
        self.stock.record_trade(price, qty);
        self.publish(Tick {
            side: aggressor,
            price: money(price),
            qty: qty.into(),
            buy_order: buy.into(),
            sell_order: sell.into(),
            ..self.tick(Kind::TRADE)
        });
    }

    fn tick(&self, kind: Kind) -> Tick {
        let Stock { sym, exchange, .. } = *self.stock;
        Tick { time: self.time, sym, channel: self.channel.number, kind, exchange, ..Tick::NULL }
    }

    fn order_tick(&self, kind: Kind, side: Side, number: u32, qty: u32) -> Tick {
        let mut tick = Tick { side, qty: qty.into(), ..self.tick(kind) };
        tick.set_order(side, number.into());
        tick
    }

    fn publish_or_withhold(&mut self, tick: Tick) {
        if self.stock.exchange == Exchange::SSE && self.stock.in_auction() {
            self.stock.withheld.push(tick);
        } else {
            self.publish(tick);
        }
    }

    fn publish(&mut self, tick: Tick) {
        self.channel.last_seq += 1;
        self.published.push(Tick { seq: self.channel.last_seq, ..tick });
    }
}
