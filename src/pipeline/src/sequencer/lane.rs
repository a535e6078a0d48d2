//! One ordered stream: a channel, or a symbol where the input has no channel.

use super::seen::Seen;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BinaryHeap};
use tickweir_schema::{Exchange, Kind, Tick, Timestamp};

/// A tick that waits for earlier ones. One whose `kind` is null only stands in for a rejected one.
pub(super) struct Held {
    pub tick: Tick,
    /// On the sequencer's timer clock.
    pub arrived: i64,
    /// From a gapless source: if it is released early, the numbers before it are missing.
    pub gapless: bool,
    /// Keeps copies of one number in order of arrival.
    pub input: u64,
}

impl Ord for Held {
    /// Reversed, so that the heap gives the lowest first.
    fn cmp(&self, other: &Self) -> Ordering {
        (other.tick.seq, other.input).cmp(&(self.tick.seq, self.input))
    }
}

impl PartialOrd for Held {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Held {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Held {}

/// Ranges of numbers that were given up on: first to last.
#[derive(Default)]
pub(super) struct Missing(BTreeMap<i64, i64>);

impl Missing {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Option<i64> {
        self.0.keys().next().copied()
    }

    pub fn insert(&mut self, first: i64, last: i64) {
        self.0.insert(first, last);
    }

    /// Says whether `seq` was missing.
    pub fn remove(&mut self, seq: i64) -> bool {
        let Some((&first, &last)) =
            self.0.range(..=seq).next_back().filter(|(_, last)| seq <= **last)
        else {
            return false;
        };
        self.0.remove(&first);
        self.0.extend(
            [(first, seq - 1), (seq + 1, last)].into_iter().filter(|(first, last)| first <= last),
        );
        true
    }
}

pub(super) struct Lane {
    pub shard: usize,
    /// One more than the highest number applied.
    pub next: i64,
    pub seen: Seen,
    pub missing: Missing,
    pub held: BinaryHeap<Held>,
    /// When a tick last closed some of a hole. While that goes on, the wait starts again.
    pub progressed: i64,
    /// The highest number of the order stream and of the trade stream, for split sources.
    streams: [i64; 2],
    clock: Timestamp,
    previous_time: Timestamp,
}

impl Lane {
    pub fn new(shard: usize, seen: Seen) -> Self {
        let (missing, held) = Default::default();
        let (clock, previous_time) = (Timestamp::NULL, Timestamp::NULL);
        Self {
            shard,
            next: 1,
            seen,
            missing,
            held,
            progressed: 0,
            streams: [0; 2],
            clock,
            previous_time,
        }
    }

    /// A stamp counts once the next one confirms it.
    #[inline]
    pub fn advance_clock(&mut self, time: Timestamp) -> Timestamp {
        self.clock = self.clock.max(time.min(self.previous_time));
        self.previous_time = time;
        self.clock
    }

    /// The clock, or the only stamp so far.
    pub fn time(&self) -> Timestamp {
        if self.clock.is_null() { self.previous_time } else { self.clock }
    }

    pub fn note_stream(&mut self, tick: &Tick) {
        let szse_cancel = tick.kind == Kind::CANCEL && tick.exchange == Exchange::SZSE;
        let highest = &mut self.streams[usize::from(tick.kind == Kind::TRADE || szse_cancel)];
        *highest = tick.seq.max(*highest);
    }

    /// Whether nothing earlier than `held` can still come.
    #[inline]
    pub fn is_turn_of(&self, held: &Held) -> bool {
        let both_streams_passed = held.tick.seq <= self.streams[0].min(self.streams[1]);
        held.tick.seq <= self.next || (!held.gapless && both_streams_passed)
    }
}
