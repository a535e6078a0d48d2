//! Taking rows straight from the stages, with none lost and in one order whatever the placement.

use jiff::civil::Date;
use std::sync::{Arc, Mutex};
use tickweir_schema::{Schema, Symbols, Zone};

pub type ConsumerError = Box<dyn std::error::Error + Send + Sync>;

/// A slow consumer slows the pipeline, and one that fails stops it.
pub trait Consumer: Send {
    /// `schemas` are those of [`Output::tables`]. Symbol ids start afresh.
    fn start_day(
        &mut self,
        date: Date,
        schemas: &[Schema],
        zone: &Zone,
    ) -> Result<(), ConsumerError>;

    /// `table` indexes [`Output::tables`]. In shared memory the row would be the next of `ring`.
    fn row(
        &mut self,
        table: usize,
        ring: usize,
        row: &[u8],
        symbols: &Symbols,
    ) -> Result<(), ConsumerError>;
}

#[derive(Clone)]
pub struct Output {
    pub tables: Vec<String>,
    /// Locked once for each batch of rows, on whichever thread merges them.
    pub consumer: Arc<Mutex<dyn Consumer>>,
}
