//! The per-stock stage.

use crate::book::Books;
use crate::flow::Flows;
use crate::{Anomalies, Event, PagePool, Settings, Stage};
use tickweir_schema::{Money, Sink, SymbolId, TableId};

/// Keeps each stock's capital flow and order book. Its events must have passed
/// [`PerOrder`](crate::PerOrder).
pub struct PerStock {
    flows: Option<Flows>,
    books: Option<Books>,
}

impl PerStock {
    /// A stage whose books grow without stalling, as long as `pool` is replenished.
    pub fn new(settings: &Settings, pool: PagePool) -> Self {
        let flows = settings.wants_any(&[TableId::FLOW, TableId::FLOW_60M]);
        Self {
            flows: flows.then(|| Flows::new(settings)),
            books: settings.keeps_books().then(|| Books::new(settings, pool)),
        }
    }

    #[inline]
    pub fn anomalies(&self) -> Anomalies {
        self.books.as_ref().map(Books::anomalies).unwrap_or_default()
    }

    /// Starts loading what [`Stage::advance`] will need for a lone event.
    #[inline]
    pub fn expect_to_advance(&self, event: &Event) {
        self.flows.iter().for_each(|flows| flows.expect(event.tick.sym));
    }

    /// The same for [`Stage::record`].
    #[inline]
    pub fn expect_to_record(&self, event: &Event) {
        self.books.iter().for_each(|books| books.prefetch_stock(&event.tick));
    }

    /// No tick gives the previous close, by which SZSE settles a tie in its opening auction.
    /// Without it, `auction` shows the middle of the tied prices.
    pub fn set_previous_close(&mut self, sym: SymbolId, price: Money) {
        if let Some(books) = &mut self.books {
            books.set_previous_close(sym, price);
        }
    }
}

impl Stage for PerStock {
    #[inline]
    fn advance(&mut self, batch: &mut [Event], sink: &mut impl Sink) {
        if let Some(flows) = &mut self.flows {
            flows.apply(batch, sink);
        }
    }

    #[inline]
    fn record(&mut self, batch: &[Event], sink: &mut impl Sink) {
        if let Some(books) = &mut self.books {
            books.apply(batch, sink);
        }
    }
}
