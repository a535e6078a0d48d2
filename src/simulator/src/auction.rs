//! The price at which a call auction uncrosses a book.

use crate::book::{Book, Price};
use std::cmp::Reverse;
use tickweir_schema::{Exchange, Side};

/// The shares bid at `price` or above, and those offered at it or below.
#[derive(Clone, Copy)]
pub(crate) struct Crossing {
    pub price: Price,
    pub demand: i64,
    pub supply: i64,
}

impl Crossing {
    pub fn matched(&self) -> i64 {
        self.demand.min(self.supply)
    }
}

/// Most volume, with every better-priced order filled; then least surplus; then SSE takes the
/// midpoint and SZSE the price nearest `reference`. `None` unless the book is crossed.
pub(crate) fn crossing(book: &Book, exchange: Exchange, reference: Price) -> Option<Crossing> {
    let (low, high) = (book.best(Side::SELL)?, book.best(Side::BUY)?);
    let width = usize::try_from(high - low).ok()? + 1;
    let [bids, asks] = [Side::BUY, Side::SELL].map(|side| {
        let mut quoted = vec![0; width];
        for queue in book.queues(side).take_while(|queue| (low..=high).contains(&queue.price)) {
            quoted[(queue.price - low) as usize] = queue.qty;
        }
        quoted
    });

    let (mut demand, mut supply) = (bids.iter().sum(), 0);
    let mut crossings = Vec::with_capacity(width);
    let mut ranked = Vec::new();
    for (price, (bid, ask)) in (low..).zip(bids.into_iter().zip(asks)) {
        supply += ask;
        let crossing = Crossing { price, demand, supply };
        // SSE considers only the prices that were quoted.
        let considered = exchange == Exchange::SZSE || bid + ask > 0;
        if considered && (demand - bid).max(supply - ask) <= crossing.matched() {
            ranked.push(((Reverse(crossing.matched()), (demand - supply).abs()), price));
        }
        crossings.push(crossing);
        demand -= bid;
    }

    let top = ranked.iter().min()?.0;
    let ties = ranked.iter().filter(|(rank, _)| *rank == top).map(|&(_, price)| price);
    let price = match exchange {
        Exchange::SSE => (ties.clone().min()? + ties.max()? + 1) / 2,
        _ => ties.min_by_key(|price| (price - reference).abs())?,
    };
    Some(crossings[(price - low) as usize])
}
