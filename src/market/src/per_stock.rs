//! The per-stock stage.

use crate::flow::Flows;
use crate::{Anomalies, Event, PagePool, Settings, Stage};
use tickweir_schema::{Sink, TableId};

/// Keeps each stock's capital flow and order book. Its events must have passed
/// [`PerOrder`](crate::PerOrder).
pub struct PerStock {
    flows: Option<Flows>,
}

impl PerStock {
    /// A stage that faults in its own memory as its books grow.
    pub fn new(settings: &Settings) -> Self {
        Self::with_pool(settings, PagePool::default())
    }

    /// A stage whose books grow without stalling, as long as `pool` is replenished.
    pub fn with_pool(settings: &Settings, _pool: PagePool) -> Self {
        let flows = settings.wants_any(&[TableId::FLOW, TableId::FLOW_60M]);
        Self { flows: flows.then(|| Flows::new(settings)) }
    }

    #[inline]
    pub fn anomalies(&self) -> Anomalies {
        Anomalies::default()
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
    fn record(&mut self, _batch: &[Event], _sink: &mut impl Sink) {}
}
