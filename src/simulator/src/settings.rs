//! What market to simulate.

use tickweir_schema::{Exchange, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exchanges {
    Sse,
    Szse,
    /// Stocks alternate between the two, SSE first.
    Both,
}

impl Exchanges {
    pub(crate) fn list(self) -> &'static [Exchange] {
        match self {
            Self::Sse => &[Exchange::SSE],
            Self::Szse => &[Exchange::SZSE],
            Self::Both => &[Exchange::SSE, Exchange::SZSE],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// A whole day, from the opening auction at 09:15 to the closing one at 15:00.
    Open,
    /// From 09:30 to 14:57, with empty books at first and no auctions.
    Continuous,
    /// Continuous trading with no sessions, in bounded memory. Tick `n` is stamped about
    /// `n / events_per_second` after `from`, and stamps never go backwards. It ends only when a
    /// channel has used up its 2³² sequence numbers.
    Endless { from: Timestamp, events_per_second: u64 },
}

/// Equal settings give equal ticks.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub seed: u64,
    /// From 1 to [`Settings::MAX_STOCKS`].
    pub stocks: usize,
    pub exchanges: Exchanges,
    /// Per exchange, from 1 to [`Settings::MAX_CHANNELS`]. SSE's count from 1, SZSE's from 2011.
    pub channels: usize,
    /// The start of the day in Beijing.
    pub midnight: Timestamp,
    /// About how many ticks the day holds, besides status records and auction trades.
    pub events: u64,
    pub start: Start,
    /// The n-th stock is `n^-skew` as busy as the first: 0 is even, 0.6 is a real market, and at
    /// 4 the first stock has nine tenths of the activity.
    pub skew: f64,
    /// The most orders that rest in the busiest book. Quieter books get their share of it.
    pub max_resting: usize,
    /// Makes every stock dear, most orders far from the best and cancels rare, so that books grow
    /// thousands of levels. Raise `max_resting` with it.
    pub deep_books: bool,
}

impl Settings {
    pub const MAX_STOCKS: usize = 99_999;
    pub const MAX_CHANNELS: usize = 1_000;
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: 1,
            stocks: 200,
            exchanges: Exchanges::Both,
            channels: 2,
            // 2024-01-02.
            midnight: Timestamp(19_724 * Timestamp::DAY - Timestamp::BEIJING_OFFSET),
            events: 200_000,
            start: Start::Open,
            skew: 0.6,
            max_resting: 7_500,
            deep_books: false,
        }
    }
}
