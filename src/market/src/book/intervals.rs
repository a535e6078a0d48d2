//! `book` rows at fixed intervals. The row labelled T reflects every tick up to and including T.

use super::ladder::Store;
use super::stock::Stock;
use crate::windows::{Act, Closed, Step, Windows};
use crate::{Event, Settings};
use std::time::Duration;
use tickweir_schema::*;
use zerocopy::IntoBytes;

pub(super) struct Intervals {
    windows: Windows,
    rows: Rows,
}

struct Rows {
    depth: usize,
    /// A row for each stock. One whose time is null stands for a book that could not be shown.
    words: Vec<i64>,
}

impl Intervals {
    pub fn new(settings: &Settings, interval: Duration) -> Self {
        let depth = settings.book.depth();
        Self {
            windows: Windows::new(settings, interval.as_nanos() as i64, Closed::Right),
            rows: Rows { depth, words: vec![0; (settings.symbols + 1) * Book::size_at(depth) / 8] },
        }
    }

    /// Closes the intervals that end before `event`, which must not have been applied yet.
    #[inline(never)]
    pub fn pass(
        &mut self,
        event: &Event,
        stocks: &mut [Stock],
        store: &Store,
        sink: &mut impl Sink,
    ) {
        let mut act = self.rows.sampler(stocks, store, sink);
        self.windows.pass(event, &mut act);
        if !event.tick.sym.is_null() {
            self.windows.touch(event, &mut act);
        }
    }
}

impl Rows {
    fn sampler(&mut self, stocks: &mut [Stock], store: &Store, sink: &mut impl Sink) -> impl Act {
        let (depth, len) = (self.depth, Book::size_at(self.depth) / 8);
        move |step, sym: SymbolId, origin: &Origin| {
            let (stock, row) =
                (&mut stocks[sym.index()], &mut self.words[sym.index() * len..][..len]);
            if !matches!(step, Step::PublishHeld(_)) {
                row[0] = Timestamp::NULL.0;
                if stock.is_presentable() {
                    stock.write_book(store, depth, row);
                }
            }
            if let Step::Publish(end) | Step::PublishHeld(end) = step
                && row[0] != Timestamp::NULL.0
            {
                row[0] = end.0;
                sink.emit(TableId::BOOK, origin, row.as_bytes());
            }
        }
    }
}
