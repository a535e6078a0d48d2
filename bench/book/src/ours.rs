//! Runs the market stages as the pipeline does: in batches, with another thread readying pages.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tickweir_market::{Chain, Event, PagePool, Settings, Stage};
use tickweir_schema::*;
use zerocopy::FromBytes;

const BATCH: usize = 256;

/// Ticks, each with the lane that the sequencer would give it.
pub struct Day {
    pub ticks: Vec<Tick>,
    lanes: Vec<u32>,
    pub symbols: usize,
}

impl Day {
    pub fn new(ticks: Vec<Tick>) -> Self {
        let mut known = HashMap::new();
        let lane = |tick: &Tick| {
            let by_symbol = (tick.channel == NULL_I32).then_some(tick.sym);
            let next = known.len() as u32;
            *known.entry((tick.exchange, tick.channel, by_symbol)).or_insert(next)
        };
        let symbols = ticks.iter().map(|tick| tick.sym.index()).max().unwrap_or(0);
        Self { lanes: ticks.iter().map(lane).collect(), symbols, ticks }
    }

    /// Seconds to publish `tables` into a buffer.
    pub fn time(&self, tables: &[TableId]) -> f64 {
        self.with_chain(tables, |chain| {
            let mut sink = Slots::new();
            let mut seconds = 0.0;
            self.feed::<BATCH>(chain, &mut sink, |took| seconds += took.as_secs_f64());
            assert!(black_box(sink).rows > 0);
            seconds
        })
    }

    /// The orders left in the books, as their last interval rows count them.
    pub fn resting_orders(&self) -> i64 {
        let book = tickweir_market::BookSettings::new(1, Some(Duration::from_hours(24)));
        let settings =
            Settings { book: book.expect("in range"), ..self.settings(&[TableId::BOOK]) };
        let mut resting = 0;
        let mut sink = |_, _: &Origin, row: &[u8]| {
            let (head, _) = BookHead::read_from_prefix(row).expect("a book row");
            resting += i64::from(head.bid_total_orders + head.ask_total_orders);
        };
        self.feed::<BATCH>(&mut Chain::new(&settings, PagePool::default()), &mut sink, drop);
        resting
    }

    /// The longest that any one event takes, in seconds. The machine stalls too, but not at the
    /// same place every time, so each stretch of events counts by its best of three runs.
    pub fn longest_event(&self, tables: &[TableId]) -> f64 {
        const STRETCH: usize = 1_000;
        let mut best = vec![f64::MAX; self.ticks.len() / STRETCH + 1];
        for _ in 0..3 {
            let mut worst = vec![Duration::ZERO; best.len()];
            self.with_chain(tables, |chain| {
                let mut count = 0;
                self.feed::<1>(chain, &mut Slots::new(), |took| {
                    worst[count / STRETCH] = took.max(worst[count / STRETCH]);
                    count += 1;
                });
            });
            best.iter_mut().zip(worst).for_each(|(best, it)| *best = best.min(it.as_secs_f64()));
        }
        best.into_iter().fold(0.0, f64::max)
    }

    fn settings(&self, tables: &[TableId]) -> Settings {
        let tables = tables.iter().copied().collect();
        Settings { tables, symbols: self.symbols, ..Settings::default() }
    }

    fn with_chain<R>(&self, tables: &[TableId], work: impl FnOnce(&mut Chain) -> R) -> R {
        let (pool, done) = (PagePool::default(), AtomicBool::new(false));
        let mut chain = Chain::new(&self.settings(tables), pool.clone());
        pool.replenish();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                // ORDER: the flag guards no data.
                while !done.load(Ordering::Relaxed) {
                    std::thread::sleep(Duration::from_millis(2));
                    pool.replenish();
                }
            });
            let result = work(&mut chain);
            // ORDER: as above.
            done.store(true, Ordering::Relaxed);
            result
        })
    }

    /// Tells `after` how long the stages took over each batch.
    fn feed<const N: usize>(
        &self,
        chain: &mut Chain,
        sink: &mut impl Sink,
        mut after: impl FnMut(Duration),
    ) {
        let (mut events, mut number) = ([Event::default(); N], 0);
        for (ticks, lanes) in self.ticks.chunks(N).zip(self.lanes.chunks(N)) {
            let batch = &mut events[..ticks.len()];
            for ((event, tick), &lane) in batch.iter_mut().zip(ticks).zip(lanes) {
                number += 1;
                *event = Event::tick(Origin { number, clock: tick.time, lane, channel: 0 }, *tick);
            }
            let start = Instant::now();
            chain.advance(batch, sink);
            chain.record(batch, sink);
            after(start.elapsed());
        }
        let mut flush =
            [Event::flush(Origin { number, lane: Origin::NO_LANE, ..Origin::default() })];
        chain.advance(&mut flush, sink);
        chain.record(&flush, sink);
    }
}

/// Copies every row somewhere, so that none can be optimised away.
pub struct Slots {
    bytes: [u8; 4096],
    rows: u64,
}

impl Slots {
    pub fn new() -> Self {
        Self { bytes: [0; 4096], rows: 0 }
    }
}

impl Sink for Slots {
    #[inline]
    fn emit(&mut self, _: TableId, _: &Origin, row: &[u8]) {
        self.bytes[self.rows as usize % 4 * 1024..][..row.len()].copy_from_slice(row);
        self.rows += 1;
    }
}
