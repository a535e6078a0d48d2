//! `book` rows at fixed intervals. The row labelled T reflects every tick up to and including T.

use super::ladder::Store;
use super::shown::Shown;
use super::stock::Stock;
use crate::windows::{Closed, Step, Windows};
use crate::{Event, Settings};
use std::time::Duration;
use tickweir_schema::*;
use zerocopy::IntoBytes;

pub(super) struct Intervals(Windows);

impl Intervals {
    pub fn new(settings: &Settings, interval: Duration) -> Self {
        Self(Windows::new(settings, interval.as_nanos() as i64, Closed::Right))
    }

    /// Closes the intervals that end before `event`, which must not have been applied yet.
    #[inline(never)]
    pub fn pass(
        &mut self,
        event: &Event,
        stocks: &mut [Stock],
        store: &Store,
        shown: &mut Shown,
        sink: &mut impl Sink,
    ) {
        let mut act = |step, sym: SymbolId, origin: &Origin| {
            let stock = &mut stocks[sym.index()];
            // A null time stands for a book that could not be shown.
            match step {
                Step::PublishHeld(_) => {}
                _ if stock.is_presentable() => _ = shown.refresh(stock, store),
                _ => shown.row(sym)[0] = Timestamp::NULL.0,
            }
            let row = shown.row(sym);
            if let Step::Publish(end) | Step::PublishHeld(end) = step
                && row[0] != Timestamp::NULL.0
            {
                row[0] = end.0;
                sink.emit(TableId::BOOK, origin, row.as_bytes());
            }
        };
        self.0.pass(event, &mut act);
        if !event.tick.sym.is_null() {
            self.0.touch(event, &mut act);
        }
    }
}
