//! One stock's resting orders, in price-time priority.

use tickweir_schema::{Money, Side};

/// A price in ticks of 0.01 CNY.
pub(crate) type Price = i32;

pub(crate) fn money(price: Price) -> Money {
    Money(i64::from(price) * 100)
}

/// Grows as a price gets better for `side`.
pub(crate) fn merit(side: Side, price: Price) -> Price {
    if side == Side::BUY { price } else { -price }
}

const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(crate) struct Resting {
    pub number: u32,
    /// Zero once the order has gone.
    pub qty: u32,
    pub price: Price,
    pub side: Side,
    next: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Queue {
    pub price: Price,
    pub orders: u32,
    pub qty: i64,
    head: u32,
    tail: u32,
}

#[derive(Clone, Default)]
pub(crate) struct Book {
    /// In order of arrival. Orders that have gone stay linked until [`Book::compact`].
    arrivals: Vec<Resting>,
    /// Bids and asks, each with the best last.
    sides: [Vec<Queue>; 2],
    resting: usize,
}

fn half(side: Side) -> usize {
    usize::from(side == Side::SELL)
}

impl Book {
    pub fn resting(&self) -> usize {
        self.resting
    }

    /// How far back [`Book::cancel`] can reach.
    pub fn history(&self) -> usize {
        self.arrivals.len()
    }

    pub fn best(&self, side: Side) -> Option<Price> {
        self.sides[half(side)].last().map(|queue| queue.price)
    }

    /// Best first.
    pub fn queues(&self, side: Side) -> impl Iterator<Item = &Queue> {
        self.sides[half(side)].iter().rev()
    }

    /// The order in which they would trade.
    pub fn orders(&self, side: Side) -> impl Iterator<Item = &Resting> {
        let at = |index: u32| self.arrivals.get(index as usize);
        self.queues(side)
            .flat_map(move |queue| {
                std::iter::successors(at(queue.head), move |order| at(order.next))
            })
            .filter(|order| order.qty > 0)
    }

    fn find(&self, side: Side, price: Price) -> Result<usize, usize> {
        let queues = &self.sides[half(side)];
        if queues.last().is_some_and(|best| best.price == price) {
            return Ok(queues.len() - 1);
        }
        queues.binary_search_by_key(&merit(side, price), |queue| merit(side, queue.price))
    }

    pub fn add(&mut self, number: u32, side: Side, price: Price, qty: u32) {
        if self.arrivals.len() >= 2 * self.resting + 64 {
            self.compact();
        }
        let level = self.find(side, price).unwrap_or_else(|level| {
            let queue = Queue { price, orders: 0, qty: 0, head: END, tail: END };
            self.sides[half(side)].insert(level, queue);
            level
        });
        let queue = &mut self.sides[half(side)][level];
        queue.orders += 1;
        queue.qty += i64::from(qty);
        self.resting += 1;
        self.arrivals.push(Resting { number, qty, price, side, next: END });
        self.link(self.arrivals.len() - 1, level);
    }

    fn link(&mut self, index: usize, level: usize) {
        let queue = &mut self.sides[half(self.arrivals[index].side)][level];
        self.arrivals[index].next = END;
        match self.arrivals.get_mut(queue.tail as usize) {
            Some(tail) => tail.next = index as u32,
            None => queue.head = index as u32,
        }
        queue.tail = index as u32;
    }

    fn compact(&mut self) {
        self.arrivals.retain(|order| order.qty > 0);
        for queue in self.sides.iter_mut().flatten() {
            (queue.head, queue.tail) = (END, END);
        }
        for index in 0..self.arrivals.len() {
            self.link(index, self.level_of(index));
        }
    }

    fn level_of(&self, index: usize) -> usize {
        let Resting { side, price, .. } = self.arrivals[index];
        self.find(side, price).expect("a resting order has a queue")
    }

    /// The first order in priority on `side`.
    pub fn front(&mut self, side: Side) -> Option<Resting> {
        let queue = self.sides[half(side)].last_mut()?;
        while self.arrivals[queue.head as usize].qty == 0 {
            queue.head = self.arrivals[queue.head as usize].next;
        }
        Some(self.arrivals[queue.head as usize])
    }

    /// Takes `qty` from the order that [`Book::front`] has just given.
    pub fn fill_front(&mut self, side: Side, qty: u32) {
        let level = self.sides[half(side)].len() - 1;
        self.reduce(self.sides[half(side)][level].head as usize, level, qty);
    }

    /// Removes the resting order nearest to `age` arrivals ago.
    pub fn cancel(&mut self, age: usize) -> Option<Resting> {
        let newer = self.arrivals.len().saturating_sub(age);
        let mut indices = (0..newer).rev().chain(newer..self.arrivals.len());
        let index = indices.find(|&index| self.arrivals[index].qty > 0)?;
        let order = self.arrivals[index];
        self.reduce(index, self.level_of(index), order.qty);
        Some(order)
    }

    fn reduce(&mut self, index: usize, level: usize, qty: u32) {
        let order = &mut self.arrivals[index];
        let queues = &mut self.sides[half(order.side)];
        order.qty -= qty;
        queues[level].qty -= i64::from(qty);
        if order.qty == 0 {
            self.resting -= 1;
            queues[level].orders -= 1;
            if queues[level].orders == 0 {
                queues.remove(level);
            }
        }
    }
}
