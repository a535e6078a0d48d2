//! Keeping each day's log whole, by its journal.

use super::topic::Topic;
use crate::Error;
use crate::log::{Finisher, Journals, Log, Refill};
use crate::rows::{Day, Table};
use std::path::PathBuf;
use std::time::Duration;
use tickweir_client::Market;

/// About how long clients wait for each turn of a refill.
const SLICE: Duration = Duration::from_millis(4);

pub struct Logging {
    directory: PathBuf,
    journals: Journals,
    refill: Option<Refill>,
    finisher: Option<Finisher>,
}

impl Logging {
    pub fn new(directory: PathBuf, journals: Journals) -> Self {
        Self { directory, journals, refill: None, finisher: None }
    }

    /// The log of `market`'s day. Earlier ones are completed meanwhile.
    pub fn open(&mut self, market: &Market, day: &Day, tables: &[Table]) -> Result<Log, Error> {
        (self.refill, self.finisher) = (None, None);
        let (journal, lineage) = (market.journal(), market.lineage());
        let log = Log::open(&self.directory, day.date(), journal, lineage, tables)?;
        let (zone, journals) = (day.zone().clone(), self.journals.clone());
        self.finisher = Some(Finisher::start(&log, tables.to_vec(), zone, journals));
        Ok(log)
    }

    /// Takes one turn. `topics` must have published every row that they have read.
    pub fn refill(&mut self, log: &mut Log, day: &Day, topics: &[Topic]) {
        if let Err(problem) = self.try_refill(log, day, topics) {
            log.fail(problem);
        }
    }

    fn try_refill(&mut self, log: &mut Log, day: &Day, topics: &[Topic]) -> Result<(), String> {
        let mut refill = match self.refill.take().filter(|refill| refill.covers(log)) {
            Some(refill) => refill,
            None if log.tables_behind() == 0 => return Ok(()),
            None => {
                tracing::warn!("refilling the kdb+ log from the journal");
                Refill::open(&self.journals, log, topics.iter().map(|topic| &topic.table))?
            }
        };
        let position = |topic: &Topic| (topic.table.name().into(), topic.subscription.positions());
        refill.work(log, day, Some(&topics.iter().map(position).collect()), SLICE)?;
        self.refill = Some(refill).filter(|_| log.tables_behind() > 0);
        Ok(())
    }
}
