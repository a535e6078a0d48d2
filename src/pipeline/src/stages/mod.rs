//! One day's stages, laid out on threads as the placement says.

mod crew;
mod link;
mod merge;
mod tap;
mod worker;

pub(crate) use crew::{Alarm, Idler, guarded};
pub(crate) use merge::Delivery;

use crate::blueprint::Blueprint;
use crate::config::StageName;
use crate::cores::Cores;
use crate::error::Result;
use crate::meter::Meter;
use crew::Crew;
use link::{Sender, link};
use merge::{Merge, Reporter};
use std::sync::Arc;
use tap::{Outlet, Tap};
use tickweir_client::writer::Publisher;
use tickweir_market::{Event, PagePool};
use tickweir_schema::{Name, Origin, Sink, TableId};
use worker::{Mark, Message, Worker, tables_of};
use zerocopy::{FromBytes, IntoBytes};

/// The most events that a stage takes at once: enough to prefetch over, few enough to stay in cache.
pub(crate) const BATCH: usize = 256;
const EVENT_SLOTS: usize = 4096;
const TAP_SLOTS: usize = 32;

/// What the sequencer has passed on since the last commit. None of it is published before that.
pub(crate) struct Batch {
    pub shards: Vec<Vec<Event>>,
    /// Each row after its origin.
    rows: Vec<u8>,
    row_tables: Vec<(TableId, usize)>,
    timers: Vec<Event>,
}

impl Batch {
    pub fn new(shards: usize) -> Self {
        let shards = (0..shards).map(|_| Vec::with_capacity(2 * BATCH)).collect();
        let (rows, row_tables) = (Vec::with_capacity(1 << 16), Vec::with_capacity(BATCH));
        Self { shards, rows, row_tables, timers: Vec::with_capacity(BATCH) }
    }

    #[inline]
    pub fn add_row(&mut self, table: TableId, origin: &Origin, row: &[u8]) {
        self.rows.extend_from_slice(origin.as_bytes());
        self.rows.extend_from_slice(row);
        self.row_tables.push((table, row.len()));
    }

    /// A timer or the flush, for every shard and for the engines.
    pub fn broadcast(&mut self, event: Event) {
        self.shards.iter_mut().chain([&mut self.timers]).for_each(|events| events.push(event));
    }
}

/// The clock readings of a batch that is being timed.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    /// When it left its source.
    pub sent_at: u64,
    /// When the previous stage was done with it.
    pub handed_at: u64,
}

/// What a day's stages are made from.
pub(crate) struct Parts<'a> {
    pub blueprint: &'a Blueprint,
    pub cores: &'a Cores,
    pub publisher: Option<&'a Publisher>,
    pub published: &'a [TableId],
    pub delivery: Option<Delivery>,
    pub pool: &'a PagePool,
    pub meter: &'a Arc<Meter>,
}

enum Merging {
    Nothing,
    Here(Box<Merge>),
    /// A ring for the sequencer's tap, then one for each of `workers`.
    Elsewhere(Vec<Sender<Tap>>),
}

/// The sequencer thread's end of the stages.
pub(crate) struct Stages {
    /// For users' rows and `rejected`.
    outlet: Outlet,
    /// By shard: the stages that run on this thread.
    workers: Vec<Worker>,
    merging: Merging,
    /// Last, so that the rings are dropped before their threads are waited for.
    crew: Crew,
}

impl Stages {
    pub fn start(parts: Parts) -> Self {
        let Parts { blueprint, cores, publisher, published, delivery, pool, meter } = parts;
        let mut tapped = blueprint.plan.inputs();
        tapped.extend(delivery.iter().flat_map(|delivery| &delivery.tables));
        let merges = delivery.is_some() || !blueprint.plan.outputs().is_empty();
        let settings = blueprint.market_settings(published.iter().chain(&tapped).copied());
        let (mut crew, idler) = (Crew::default(), Idler::new(cores.wait));
        let alarm = crew.alarm.clone();
        let (mut reporters, mut tap_receivers) = (Vec::new(), Vec::new());
        let mut new_outlet = |tables: Vec<TableId>, ring| {
            let outlet = Outlet::new(blueprint, publisher, &tables, ring, &tapped);
            reporters.push(Reporter {
                ring,
                tables: tables.into_iter().filter(|id| tapped.contains(id)).collect(),
            });
            let blank = || Tap::new(blueprint.table_count());
            let ring = (merges && cores.groups.len() > 1)
                .then(|| link(TAP_SLOTS, blank, idler.clone(), alarm.clone()));
            let (sender, receiver) = ring.unzip();
            tap_receivers.extend(receiver);
            (outlet, sender)
        };
        let (outlet, sender) = new_outlet(blueprint.row_inputs().collect(), 0);
        let mut tap_senders = Vec::from_iter(sender);
        let mut new_worker = |stages: &[StageName], shard| {
            let (outlet, sender) = new_outlet(
                stages.iter().flat_map(|&stage| tables_of(stage)).copied().collect(),
                shard,
            );
            (Worker::new(stages, &settings, pool, outlet, merges, meter.clone()), sender)
        };
        let (mut workers, senders): (Vec<_>, Vec<_>) =
            (0..cores.shards).map(|shard| new_worker(&cores.groups[0], shard)).unzip();
        tap_senders.extend(senders.into_iter().flatten());

        let middle = cores.groups.get(1..cores.groups.len() - 1).unwrap_or_default();
        for (shard, first) in workers.iter_mut().enumerate() {
            // From the last thread back, since each needs the ring into the next.
            for (position, stages) in middle.iter().enumerate().rev() {
                let (mut worker, to_merge) = new_worker(stages, shard);
                let (sender, input) = link(
                    EVENT_SLOTS,
                    || Message::Mark(Mark::default()),
                    idler.clone(),
                    alarm.clone(),
                );
                worker.next = first.next.replace(sender);
                let (name, index) =
                    (format!("{}-{shard}", stages[0].label()), 1 + shard * middle.len() + position);
                let (idler, alarm) = (idler.clone(), alarm.clone());
                crew.spawn(name, cores, index, move || {
                    worker.serve(input, to_merge, idler, &alarm);
                    Ok(())
                });
            }
        }

        let merge = merges.then(|| {
            let mut outlet = Outlet::new(
                blueprint,
                publisher,
                &blueprint.engine_outputs().collect::<Vec<_>>(),
                0,
                &[],
            );
            outlet.open(TableId::REJECTED, publisher, 1);
            Merge::new(blueprint, &reporters, outlet, delivery, meter.clone())
        });
        let merging = match merge {
            None => Merging::Nothing,
            Some(merge) if cores.groups.len() == 1 => Merging::Here(Box::new(merge)),
            Some(merge) => {
                let index = 1 + cores.shards * middle.len();
                crew.spawn("engines".to_owned(), cores, index, move || {
                    merge.serve(tap_receivers, idler, &alarm)
                });
                Merging::Elsewhere(tap_senders)
            }
        };
        Self { outlet, workers, merging, crew }
    }

    #[inline]
    pub fn alarm(&self) -> &Arc<Alarm> {
        &self.crew.alarm
    }

    /// Runs a committed batch, which holds every input up to `up_to`, and empties it.
    #[inline]
    pub fn run(
        &mut self,
        batch: &mut Batch,
        names: &[Name],
        up_to: u64,
        sample: Option<Sample>,
    ) -> Result<()> {
        for (worker, events) in self.workers.iter_mut().zip(&mut batch.shards) {
            let mut rest = &mut events[..];
            while rest.len() > BATCH {
                let part;
                (part, rest) = rest.split_at_mut(BATCH);
                let up_to = part[BATCH - 1].origin.number;
                worker.process(part, Mark { up_to, sample: None });
            }
            worker.process(rest, Mark { up_to, sample });
            events.clear();
        }
        let mut entries = &batch.rows[..];
        for (table, bytes) in batch.row_tables.drain(..) {
            let (origin, rest) = Origin::read_from_prefix(entries).expect("`add_row` wrote it");
            self.outlet.emit(table, &origin, &rest[..bytes]);
            entries = &rest[bytes..];
        }
        batch.rows.clear();
        if !matches!(self.merging, Merging::Nothing) {
            let tap = &mut self.outlet.tap;
            tap.names.extend(names);
            tap.timers.extend(batch.timers.iter().map(|event| (event.origin, event.tick.time)));
            tap.up_to = up_to;
            self.report()?;
        }
        batch.timers.clear();
        self.crew.alarm.check()
    }

    fn report(&mut self) -> Result<()> {
        let outlets = [&mut self.outlet]
            .into_iter()
            .chain(self.workers.iter_mut().map(|worker| &mut worker.outlet));
        let taps = outlets.map(|outlet| &mut outlet.tap);
        match &mut self.merging {
            Merging::Nothing => {}
            Merging::Elsewhere(senders) => {
                senders.iter_mut().zip(taps).for_each(|(to, tap)| hand_over(to, tap))
            }
            Merging::Here(merge) => {
                for (reporter, tap) in taps.enumerate() {
                    merge.accept(reporter, tap);
                    tap.clear();
                }
                merge.drain()?;
            }
        }
        Ok(())
    }

    /// Waits until every thread has finished what it was sent.
    pub fn drain(self) -> Result<()> {
        let Self { outlet, workers, merging, mut crew } = self;
        drop((outlet, workers, merging));
        crew.join()
    }
}

/// Swaps a full tap for one that the merge has finished with, so that no buffer is allocated twice.
fn hand_over(merge: &mut Sender<Tap>, tap: &mut Tap) {
    merge.send(1, |_, slot| std::mem::swap(slot, tap));
    tap.clear();
}
