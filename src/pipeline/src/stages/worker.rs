//! The market stages of one shard that share a thread.

use super::crew::{Alarm, Idler};
use super::link::{Receiver, Sender};
use super::tap::{Outlet, Tap};
use super::{BATCH, Sample};
use crate::config::StageName;
use crate::meter::{Counter, Latency, Meter};
use disruptor::Polling;
use std::sync::Arc;
use tickweir_client::monotonic_ns;
use tickweir_market::{Event, PagePool, PerOrder, PerStock, Reconstruction, Settings, Stage};
use tickweir_schema::TableId;

/// What follows a batch, when anyone needs to know.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    /// Every input up to this number has been sent, or was for another shard.
    pub up_to: u64,
    pub sample: Option<Sample>,
}

#[derive(Clone, Copy)]
pub(super) enum Message {
    Event(Event),
    Mark(Mark),
}

/// The tables that a stage writes.
pub(super) fn tables_of(stage: StageName) -> &'static [TableId] {
    use TableId as T;
    match stage {
        StageName::Reconstruction => &[T::TICK, T::RESTORED, T::TRADE],
        StageName::PerOrder => &[T::ORDER_FILL],
        StageName::PerStock => &[T::FLOW, T::FLOW_60M, T::QUOTE, T::BOOK, T::QUEUE, T::AUCTION],
        StageName::Sequencer | StageName::Engines => &[],
    }
}

/// It may have no stage at all, and only pass events from the sequencer to the shard's thread.
pub(super) struct Worker {
    reconstruction: Option<Reconstruction>,
    per_order: Option<PerOrder>,
    per_stock: Option<PerStock>,
    pub outlet: Outlet,
    pub next: Option<Sender<Message>>,
    /// Whether there is a merge, which must hear of progress even when there are no events.
    merging: bool,
    anomalies: u64,
    meter: Arc<Meter>,
}

impl Worker {
    pub fn new(
        stages: &[StageName],
        settings: &Settings,
        pool: &PagePool,
        outlet: Outlet,
        merging: bool,
        meter: Arc<Meter>,
    ) -> Self {
        let has = |stage| stages.contains(&stage);
        Self {
            reconstruction: has(StageName::Reconstruction)
                .then(|| Reconstruction::new(settings, pool.clone())),
            per_order: has(StageName::PerOrder).then(|| PerOrder::new(settings, pool.clone())),
            per_stock: has(StageName::PerStock).then(|| PerStock::new(settings, pool.clone())),
            outlet,
            next: None,
            merging,
            anomalies: 0,
            meter,
        }
    }

    /// Takes at most [`BATCH`] events. `mark` holds once they are done.
    #[inline]
    pub fn process(&mut self, events: &mut [Event], mut mark: Mark) {
        let mut sample = mark.sample.filter(|_| !events.is_empty());
        let mut laps = [None; 3];
        let mut lap = |stage: StageName| {
            if let Some(Sample { handed_at, .. }) = &mut sample {
                let now = monotonic_ns();
                laps[stage as usize - 1] =
                    Some((stage, now.saturating_sub(std::mem::replace(handed_at, now))));
            }
        };
        if !events.is_empty() {
            // A lone tick has no neighbours whose cache misses could overlap its own.
            if let ([event], Some(stage)) = (&*events, &self.per_stock) {
                stage.expect_to_advance(event);
            }
            if let Some(stage) = &mut self.reconstruction {
                stage.advance(events, &mut self.outlet);
                lap(StageName::Reconstruction);
            }
            if let Some(stage) = &mut self.per_order {
                stage.advance(events, &mut self.outlet);
                lap(StageName::PerOrder);
            }
            if let Some(stage) = &mut self.per_stock {
                stage.advance(events, &mut self.outlet);
                lap(StageName::PerStock);
            }
        }
        mark.sample = sample;
        if let Some(next) = &mut self.next {
            let count = events.len() + usize::from(self.merging || sample.is_some());
            if count > 0 {
                next.send(count, |index, slot| {
                    *slot = events
                        .get(index)
                        .map_or(Message::Mark(mark), |event| Message::Event(*event));
                });
            }
        }
        if !events.is_empty() {
            self.record(events);
        }
        self.outlet.tap.up_to = mark.up_to;
        self.outlet.tap.handed_at = 0;
        if let Some(sample) = sample {
            laps.into_iter()
                .flatten()
                .for_each(|(stage, nanos)| self.meter.record(Latency::Stage(stage), nanos));
            if self.per_stock.is_some() {
                self.meter
                    .record(Latency::EndToEnd, sample.handed_at.saturating_sub(sample.sent_at));
                self.outlet.tap.handed_at = sample.handed_at;
            }
        }
    }

    #[inline]
    fn record(&mut self, events: &[Event]) {
        if let ([event], Some(stage)) = (events, &self.per_stock) {
            stage.expect_to_record(event);
        }
        if let Some(stage) = &mut self.reconstruction {
            stage.record(events, &mut self.outlet);
        }
        if let Some(stage) = &mut self.per_order {
            stage.record(events, &mut self.outlet);
        }
        if let Some(stage) = &mut self.per_stock {
            stage.record(events, &mut self.outlet);
            let anomalies = stage.anomalies().total();
            if anomalies != self.anomalies {
                self.meter.add(Counter::BookAnomalies, anomalies - self.anomalies);
                self.anomalies = anomalies;
            }
        }
    }

    /// Runs on a thread of its own until the ring into it ends.
    pub fn serve(
        mut self,
        mut input: Receiver<Message>,
        mut merge: Option<Sender<Tap>>,
        mut idler: Idler,
        alarm: &Alarm,
    ) {
        let (mut events, mut up_to) = (Vec::with_capacity(BATCH), 0);
        let pulse = self.meter.pulses.add();
        while !alarm.is_raised() {
            pulse.beat();
            let mut sample = None;
            match input.take(BATCH as u64) {
                Err(Polling::Shutdown) => return,
                Err(Polling::NoEvents) => {
                    idler.idle();
                    continue;
                }
                Ok(mut messages) => {
                    for message in &mut messages {
                        match message {
                            Message::Event(event) => {
                                up_to = event.origin.number;
                                events.push(*event);
                            }
                            Message::Mark(mark) => {
                                (up_to, sample) = (mark.up_to, sample.or(mark.sample))
                            }
                        }
                    }
                }
            }
            self.process(&mut events, Mark { up_to, sample });
            if let Some(merge) = &mut merge {
                super::hand_over(merge, &mut self.outlet.tap);
            }
            events.clear();
            idler.reset();
        }
    }
}
