//! Puts all threads' rows back in one order, for the engines and the consumer.
//!
//! Rows go by input number, then table, then lane. A row waits until every thread has reported
//! that it is past that input, so the order does not depend on the placement or on timing.

use super::crew::{Alarm, Idler};
use super::link::Receiver;
use super::tap::{Outlet, Tap};
use crate::blueprint::Blueprint;
use crate::config::StageName;
use crate::error::Result;
use crate::meter::{Latency, Meter};
use crate::{Consumer, ConsumerError, Error};
use disruptor::Polling;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use tickweir_client::monotonic_ns;
use tickweir_engines::Engines;
use tickweir_schema::{Origin, Rejected, Sink, Symbols, TableId, Timestamp};
use zerocopy::FromBytes;

/// A thread that reports to the merge.
pub(super) struct Reporter {
    /// Its shard.
    pub ring: usize,
    pub tables: Vec<TableId>,
}

/// The waiting rows of one table from one thread.
struct Queue {
    reporter: usize,
    ring: usize,
    table: TableId,
    /// An origin and a row.
    entry_bytes: usize,
    entries: Vec<u8>,
    read: usize,
    /// How many entries from `read` on the engines have been told to expect.
    announced: usize,
}

impl Queue {
    #[inline]
    fn first(&self) -> Option<(Origin, &[u8])> {
        Origin::read_from_prefix(self.entries.get(self.read..self.read + self.entry_bytes)?).ok()
    }

    /// Call before each row is passed on.
    #[inline]
    fn announce(&mut self, engines: &Engines) {
        if self.announced == 0 {
            let ahead = &self.entries[self.read + size_of::<Origin>()..];
            // The last row has no origin after it to make up a whole chunk.
            let size = self.entry_bytes.min(ahead.len());
            let rows = ahead[..ahead.len().min(Engines::LOOKAHEAD * size)].chunks_exact(size);
            self.announced = rows.len();
            engines.expect(self.table, rows);
        }
        self.announced -= 1;
    }

    /// Orders queues by their first rows. `index`, the queue's own, is in the lowest 16 bits.
    #[inline]
    fn turn(&self, index: usize) -> u128 {
        self.first().map_or(u128::MAX, |(origin, _)| {
            let tie = u64::from(self.table.0) << 48 | u64::from(origin.lane) << 16 | index as u64;
            u128::from(origin.number) << 64 | u128::from(tie)
        })
    }
}

/// The consumer, and each table's place in its list.
pub(crate) struct Delivery {
    pub consumer: Arc<Mutex<dyn Consumer>>,
    pub tables: Vec<TableId>,
}

pub(super) struct Merge {
    queues: Vec<Queue>,
    /// By queue, during a drain.
    turns: Vec<u128>,
    /// By reporter.
    up_to: Vec<u64>,
    timers: VecDeque<(Origin, Timestamp)>,
    handed_at: u64,
    symbols: Symbols,
    engines: Engines,
    outlet: Outlet,
    consumer: Option<Arc<Mutex<dyn Consumer>>>,
    /// By table id.
    places: Vec<Option<usize>>,
    meter: Arc<Meter>,
}

/// Takes the engines' rows, and gives the consumer those that it asked for.
struct Tee<'a> {
    outlet: &'a mut Outlet,
    consumer: Option<&'a mut (dyn Consumer + 'static)>,
    places: &'a [Option<usize>],
    symbols: &'a Symbols,
    meter: &'a Meter,
    outcome: Result<(), ConsumerError>,
}

impl Tee<'_> {
    #[inline]
    fn deliver(&mut self, table: TableId, ring: usize, row: &[u8]) {
        if let (Some(consumer), Some(place), Ok(())) =
            (&mut self.consumer, self.places[table.index()], &self.outcome)
        {
            self.outcome = consumer.row(place, ring, row, self.symbols);
        }
    }
}

impl Sink for Tee<'_> {
    #[inline]
    fn emit(&mut self, table: TableId, origin: &Origin, row: &[u8]) {
        self.outlet.emit(table, origin, row);
        let is_rejected = table == TableId::REJECTED;
        if is_rejected && let Ok(rejected) = Rejected::read_from_bytes(row) {
            self.meter.count_rejected(rejected.reason);
        }
        self.deliver(table, usize::from(is_rejected), row);
    }
}

impl Merge {
    pub fn new(
        blueprint: &Blueprint,
        reporters: &[Reporter],
        outlet: Outlet,
        delivery: Option<Delivery>,
        meter: Arc<Meter>,
    ) -> Self {
        let queues =
            reporters.iter().enumerate().flat_map(|(reporter, Reporter { ring, tables })| {
                tables.iter().map(move |&table| {
                    let entry_bytes = size_of::<Origin>() + blueprint.schema(table).row_size;
                    Queue {
                        reporter,
                        ring: *ring,
                        table,
                        entry_bytes,
                        entries: Vec::new(),
                        read: 0,
                        announced: 0,
                    }
                })
            });
        // Each day's dictionary starts with the engines' literals.
        let mut symbols =
            Symbols::with_limit(blueprint.recipe.max_symbols().max(blueprint.plan.symbols().len()));
        for name in blueprint.plan.symbols() {
            symbols.intern(name).expect("there is room for them");
        }
        let place = |id| delivery.as_ref()?.tables.iter().position(|table| table.index() == id);
        Self {
            turns: Vec::with_capacity(queues.clone().count()),
            queues: queues.collect(),
            up_to: vec![0; reporters.len()],
            timers: VecDeque::new(),
            handed_at: 0,
            engines: blueprint.plan.start(&symbols),
            symbols,
            outlet,
            places: (0..blueprint.table_count()).map(place).collect(),
            consumer: delivery.map(|delivery| delivery.consumer),
            meter,
        }
    }

    #[inline]
    pub fn accept(&mut self, reporter: usize, tap: &Tap) {
        for queue in self.queues.iter_mut().filter(|queue| queue.reporter == reporter) {
            // Moving the unread half at most keeps this linear when one thread is far ahead.
            if 2 * queue.read >= queue.entries.len() {
                queue.entries.drain(..std::mem::take(&mut queue.read));
            }
            queue.entries.extend_from_slice(&tap.rows[queue.table.index()]);
        }
        for name in &tap.names {
            self.symbols.intern(name).expect("the sequencer's dictionary took it");
        }
        self.timers.extend(&tap.timers);
        self.up_to[reporter] = tap.up_to;
        self.handed_at = self.handed_at.max(tap.handed_at);
    }

    /// Passes on every row whose turn has come.
    pub fn drain(&mut self) -> Result<()> {
        let Self { queues, turns, timers, symbols, engines, outlet, places, meter, .. } = self;
        let up_to = self.up_to.iter().copied().min().unwrap_or(0);
        let mut consumer = self
            .consumer
            .as_ref()
            .map(|consumer| consumer.lock().unwrap_or_else(PoisonError::into_inner));
        let mut tee = Tee {
            outlet,
            consumer: consumer.as_deref_mut(),
            places,
            symbols,
            meter,
            outcome: Ok(()),
        };
        turns.clear();
        turns.extend(queues.iter().enumerate().map(|(index, queue)| queue.turn(index)));
        loop {
            // A timer comes after the rows that it released.
            let timer = timers.front().copied().filter(|(origin, _)| origin.number <= up_to);
            let bound = timer.map_or(up_to, |(origin, _)| origin.number);
            while let Some(turn) = turns.iter().copied().reduce(earlier)
                && (turn >> 64) as u64 <= bound
            {
                let index = usize::from(turn as u16);
                let queue = &mut queues[index];
                queue.announce(engines);
                if let Some((origin, row)) = queue.first() {
                    tee.deliver(queue.table, queue.ring, row);
                    engines.on_row(queue.table, &origin, row, symbols, &mut tee);
                }
                queue.read += queue.entry_bytes;
                turns[index] = queue.turn(index);
            }
            match timer {
                None => break,
                Some((origin, Timestamp::NULL)) => engines.flush(&origin, symbols, &mut tee),
                Some((origin, wall)) => engines.on_timer(&origin, wall, symbols, &mut tee),
            }
            timers.pop_front();
        }
        if self.handed_at > 0 {
            let nanos = monotonic_ns().saturating_sub(std::mem::take(&mut self.handed_at));
            meter.record(Latency::Stage(StageName::Engines), nanos);
        }
        tee.outcome.map_err(Error::Consumer)
    }

    /// Runs on a thread of its own until every ring into it has ended.
    pub fn serve(
        mut self,
        mut inputs: Vec<Receiver<Tap>>,
        mut idler: Idler,
        alarm: &Alarm,
    ) -> Result<()> {
        let (mut ended, pulse) = (0, self.meter.pulses.add());
        while ended < inputs.len() && !alarm.is_raised() {
            pulse.beat();
            let mut heard = false;
            ended = 0;
            for (reporter, input) in inputs.iter_mut().enumerate() {
                match input.poll() {
                    Ok(mut taps) => {
                        (&mut taps).for_each(|tap| self.accept(reporter, tap));
                        heard = true;
                    }
                    Err(Polling::Shutdown) => ended += 1,
                    Err(Polling::NoEvents) => {}
                }
            }
            if heard {
                self.drain()?;
                idler.reset();
            } else {
                idler.idle();
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn earlier(one: u128, other: u128) -> u128 {
    std::hint::select_unpredictable(one < other, one, other)
}
