//! The row that `book` last showed of each stock.
//!
//! Walking a side's levels misses the cache at nearly every one, and most ticks change just one.
//! So the next row is made by amending the last.

use super::ladder::{Ladder, NO_KEY, SEVERAL, Store, signed};
use super::stock::Stock;
use super::tree::{Direction, Level, Nodes};
use crate::Settings;
use tickweir_schema::cpu::prefetch;
use tickweir_schema::*;
use zerocopy::{FromBytes, IntoBytes};

const HEAD_WORDS: usize = size_of::<BookHead>() / 8;

/// Rows laid out as [`Book::schema_at`] says.
pub(super) struct Shown {
    depth: usize,
    row_words: usize,
    words: Vec<i64>,
}

impl Shown {
    pub fn new(settings: &Settings) -> Self {
        let depth = settings.book.depth();
        let row_words = Book::size_at(depth) / 8;
        let rows = if settings.tables.contains(TableId::BOOK) { settings.symbols + 1 } else { 0 };
        // Not zeros, whose pages would be faulted in by the first ticks.
        Self { depth, row_words, words: vec![NULL_I64; rows * row_words] }
    }

    #[inline]
    pub fn row(&mut self, sym: SymbolId) -> &mut [i64] {
        &mut self.words[sym.index() * self.row_words..][..self.row_words]
    }

    #[inline(always)]
    pub fn prefetch(&self, sym: SymbolId) {
        let row = &self.words[sym.index() * self.row_words..][..self.row_words];
        row.chunks(8).for_each(|line| prefetch(line.as_ptr()));
    }

    /// Brings a stock's row up to date, and notes how deep it reaches.
    pub fn refresh(&mut self, stock: &mut Stock, store: &Store) -> &mut [i64] {
        let (depth, row) = (self.depth, self.row(stock.sym));
        let (head, levels) = row.split_at_mut(HEAD_WORDS);
        head.as_mut_bytes().copy_from_slice(stock.head().as_bytes());
        let (wide, counts) = levels.split_at_mut(4 * depth);
        let counts = <[i32]>::mut_from_bytes(counts.as_mut_bytes()).expect("words hold two each");
        let columns = wide.chunks_exact_mut(2 * depth).zip(counts.chunks_exact_mut(depth));
        for (side, ((wide, orders), ladder)) in columns.zip(&mut stock.sides).enumerate() {
            let (prices, qtys) = wide.split_at_mut(depth);
            let mut levels = Levels { side, prices, qtys, orders };
            match std::mem::replace(&mut ladder.unshown, NO_KEY) {
                NO_KEY => continue,
                SEVERAL => levels.fill(ladder, &store.nodes),
                key => levels.amend(key, ladder, &store.nodes),
            }
            ladder.horizon = levels.key(depth - 1);
        }
        row
    }
}

/// One side of a row, best first.
struct Levels<'a> {
    side: usize,
    prices: &'a mut [i64],
    qtys: &'a mut [i64],
    orders: &'a mut [i32],
}

impl Levels<'_> {
    #[inline(always)]
    fn key(&self, rank: usize) -> i64 {
        let price = self.prices[rank];
        if price == NULL_I64 { NO_KEY } else { signed(self.side, price) }
    }

    #[inline(always)]
    fn set(&mut self, rank: usize, level: Option<(i64, Level)>) {
        (self.prices[rank], self.qtys[rank], self.orders[rank]) = match level {
            Some((key, level)) => (key.abs(), level.qty, level.orders as i32),
            None => (NULL_I64, NULL_I64, NULL_I32),
        };
    }

    #[inline(always)]
    fn shift(&mut self, ranks: std::ops::Range<usize>, to: usize) {
        self.prices.copy_within(ranks.clone(), to);
        self.qtys.copy_within(ranks.clone(), to);
        self.orders.copy_within(ranks, to);
    }

    fn fill(&mut self, ladder: &Ladder, nodes: &Nodes) {
        let (depth, mut shown) = (self.prices.len(), 0);
        ladder.visit(nodes, depth, |rank, key, level| {
            self.set(rank, Some((key, *level)));
            shown = rank + 1;
        });
        (shown..depth).for_each(|rank| self.set(rank, None));
    }

    /// `key` is no worse than the horizon, so it has a rank.
    #[inline(always)]
    fn amend(&mut self, key: i64, ladder: &Ladder, nodes: &Nodes) {
        let (level, last) = (*ladder.tree.get(nodes, key), self.prices.len() - 1);
        let rank = (0..last).filter(|&rank| self.key(rank) > key).count();
        let was_shown = self.key(rank) == key;
        if level.orders > 0 {
            if !was_shown {
                self.shift(rank..last, rank + 1);
            }
            self.set(rank, Some((key, level)));
        } else if was_shown {
            let beyond = Some(ladder.horizon).filter(|&horizon| horizon != NO_KEY);
            self.shift(rank + 1..last + 1, rank);
            self.set(
                last,
                beyond.and_then(|it| ladder.tree.nearest(nodes, it - 1, Direction::Down)),
            );
        }
    }
}
