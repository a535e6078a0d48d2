//! Whether a reading is that of a pipeline in good order.

use crate::report::state_word;
use crate::{Feed, Reading, Settings};
use jiff::SignedDuration;
use serde::Serialize;
use tickweir_client::WriterState;

/// Far longer than any pause that a busy host causes.
const STOPPED_AFTER: SignedDuration = SignedDuration::from_secs(5);

/// Each feed's count of rows, and the time of its last.
const COUNTERS: [(Feed, &str, &str); 3] = [
    (Feed::Sse, "sse_ticks", "last_sse_time"),
    (Feed::Szse, "szse_ticks", "last_szse_time"),
    (Feed::Tables, "rows", "last_row_time"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FeedState {
    Live,
    /// Silent for too long while the market is open.
    Stale,
    /// Silent, and nothing is due.
    Idle,
}

#[derive(Clone, Debug, Serialize)]
pub struct FeedHealth {
    pub feed: Feed,
    pub state: FeedState,
    pub rows: u64,
    /// `None` if it has sent nothing today.
    pub silent_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Health {
    pub market_open: bool,
    /// How long the slowest thread has been stuck.
    pub stalled_seconds: f64,
    /// Those that are expected, or have sent something today.
    pub feeds: Vec<FeedHealth>,
    /// Empty when all is well.
    pub problems: Vec<String>,
}

impl Health {
    pub fn of(reading: &Reading, settings: &Settings) -> Self {
        let since = |time: i64| SignedDuration::from_nanos((reading.taken.0 - time).max(0));
        let open_for = settings.calendar.open_for(reading.taken);
        let mut health = Self {
            market_open: open_for.is_some(),
            stalled_seconds: 0.0,
            feeds: vec![],
            problems: vec![],
        };
        if reading.status.state != WriterState::Running {
            let state = state_word(reading.status.state);
            health.problems.push(format!("the pipeline is not running: its state is `{state}`"));
            return health;
        }
        // The heartbeat's own thread may be the one that is stuck.
        let stalled = SignedDuration::from_millis(reading.counter("stalled_ms") as i64)
            .max(since(reading.status.heartbeat.0));
        health.stalled_seconds = stalled.as_secs_f64();
        if stalled >= STOPPED_AFTER {
            health.problems.push(format!("a stage has stopped, {} s ago", stalled.as_secs()));
        }
        for (feed, rows, last) in COUNTERS {
            let (rows, last) = (reading.counter(rows), reading.counter(last));
            let silent = (last > 0).then(|| since(last as i64));
            let is_expected = match &settings.feeds {
                Some(feeds) => feeds.contains(&feed),
                // Beside ticks, or with no push at all, these are reference data that comes once.
                None if feed == Feed::Tables => {
                    rows > 0
                        && reading.counter("ticks") == 0
                        && reading.counter("last_input_time") > 0
                }
                None => rows > 0,
            };
            // Silence counts only from the start of the session.
            let overdue =
                open_for.filter(|_| is_expected).map(|open| open.min(silent.unwrap_or(open)));
            let state = match overdue {
                Some(overdue) if overdue > settings.stale_after => {
                    let (feed, seconds) = (feed.label(), overdue.as_secs());
                    health
                        .problems
                        .push(format!("feed `{feed}` is stale: nothing for {seconds} s"));
                    FeedState::Stale
                }
                _ if silent.is_some_and(|silent| silent <= settings.stale_after) => FeedState::Live,
                _ => FeedState::Idle,
            };
            if is_expected || rows > 0 {
                let silent_seconds = silent.map(|silent| silent.as_secs_f64());
                health.feeds.push(FeedHealth { feed, state, rows, silent_seconds });
            }
        }
        health
    }
}
