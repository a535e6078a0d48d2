//! The interface of a stage, and all stages as one.

use crate::{Anomalies, Event, PagePool, PerOrder, PerStock, Reconstruction, Settings};
use tickweir_schema::Sink;

/// Every batch goes through `advance` and then `record`, before the next batch does.
pub trait Stage {
    /// Does the least that is needed to pass the batch on and to publish capital flow.
    fn advance(&mut self, batch: &mut [Event], sink: &mut impl Sink);

    /// Publishes everything else.
    fn record(&mut self, batch: &[Event], sink: &mut impl Sink);
}

/// The three stages on one thread.
pub struct Chain {
    reconstruction: Reconstruction,
    per_order: PerOrder,
    per_stock: PerStock,
}

impl Chain {
    pub fn new(settings: &Settings, pool: PagePool) -> Self {
        Self {
            reconstruction: Reconstruction::new(settings, pool.clone()),
            per_order: PerOrder::new(settings, pool.clone()),
            per_stock: PerStock::new(settings, pool),
        }
    }

    #[inline]
    pub fn anomalies(&self) -> Anomalies {
        self.per_stock.anomalies()
    }
}

impl Stage for Chain {
    #[inline]
    fn advance(&mut self, batch: &mut [Event], sink: &mut impl Sink) {
        self.reconstruction.advance(batch, sink);
        self.per_order.advance(batch, sink);
        self.per_stock.advance(batch, sink);
    }

    #[inline]
    fn record(&mut self, batch: &[Event], sink: &mut impl Sink) {
        self.reconstruction.record(batch, sink);
        self.per_order.record(batch, sink);
        self.per_stock.record(batch, sink);
    }
}
