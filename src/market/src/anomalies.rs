//! Counts of ticks that did not fit the books.

/// All are zero on a whole feed, and while no book is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Anomalies {
    /// Trades and cancels of orders that were never added, as after a gap or a late join.
    pub unknown_orders: u64,
    /// Trades and cancels of more than the order had left.
    pub overdrawn_orders: u64,
    /// Adds under the number of an order that still rests.
    pub repeated_orders: u64,
    /// Orders that crossed a book in continuous trading and did not trade.
    pub crossed_books: u64,
}

impl Anomalies {
    pub fn total(&self) -> u64 {
        self.unknown_orders + self.overdrawn_orders + self.repeated_orders + self.crossed_books
    }
}
