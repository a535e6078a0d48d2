//! A `disruptor` ring between two of our own threads.
//!
//! Its handlers and its pinning are not used: a handler's panic would hang the producer.

use super::crew::{Alarm, Idler};
use disruptor::{
    BusySpin, EventPoller, Producer, SingleConsumerBarrier, SingleProducer, SingleProducerBarrier,
    build_single_producer,
};
use std::sync::Arc;

pub(super) type Receiver<T> = EventPoller<T, SingleProducerBarrier>;

/// Dropping it ends the receiver, once that has taken everything.
pub(super) struct Sender<T> {
    producer: SingleProducer<T, SingleConsumerBarrier>,
    idler: Idler,
    alarm: Arc<Alarm>,
}

pub(super) fn link<T: Send + Sync + 'static>(
    slots: usize,
    blank: impl FnMut() -> T,
    idler: Idler,
    alarm: Arc<Alarm>,
) -> (Sender<T>, Receiver<T>) {
    let (receiver, builder) = build_single_producer(slots, blank, BusySpin).new_event_poller();
    (Sender { producer: builder.build(), idler, alarm }, receiver)
}

impl<T> Sender<T> {
    /// Waits for `count` slots and has `fill` write each. Gives up if any thread has failed.
    #[inline]
    pub fn send(&mut self, count: usize, mut fill: impl FnMut(usize, &mut T)) {
        self.idler.reset();
        loop {
            let sent = self.producer.try_batch_publish(count, |slots| {
                slots.enumerate().for_each(|(index, slot)| fill(index, slot));
            });
            if sent.is_ok() || self.alarm.is_raised() {
                return;
            }
            self.idler.idle();
        }
    }
}
