//! What becomes of each record before it is applied: nothing, a journal, or a check against one.

use crate::Error;
use crate::error::Result;
use std::sync::Arc;
use std::time::Duration;
use tickweir_client::Sequencing;
use tickweir_journal::{DayJournal, InputRing, Progress, Reader, Record, Store, Writer};
use tickweir_schema::{SymbolId, Tick};

const PRIVATE_RING_BYTES: usize = 8 << 20;

pub(crate) enum Recorder {
    Off,
    Writing(Writer),
    /// Files are being read again: their records must be those that the journal has.
    Checking(Box<Check>),
    Failed(Option<Error>),
}

pub(crate) struct Check {
    store: Arc<Store>,
    journal: DayJournal,
    reader: Reader,
    checked: u64,
    /// The journal's last record so far ended the day.
    ended: bool,
    sync_interval: Duration,
    progress: Arc<Progress>,
}

impl Check {
    /// Cuts any torn tail, and carries on where the journal stops.
    fn resume(&self) -> Result<Writer> {
        let end = self.reader.end();
        if let Some(torn) = self.store.cut(&self.journal, &end)? {
            tracing::warn!("{torn}");
        }
        // The files can be read again, so this ring need not outlive the process.
        let ring = InputRing::private(PRIVATE_RING_BYTES, &end);
        Ok(Writer::start(&self.journal, &end, ring, self.sync_interval, self.progress.clone())?)
    }

    fn mismatch(&self) -> Error {
        Error::Refused(format!(
            "{} was made from other input: these files differ from it at input {}. Give the same \
             files again, or another --data-dir",
            self.journal.dir.display(),
            self.checked + 1,
        ))
    }
}

impl Recorder {
    /// Skips what `journal` already holds, and appends the rest.
    pub fn for_files(
        store: Arc<Store>,
        journal: DayJournal,
        sync_interval: Duration,
        progress: Arc<Progress>,
    ) -> Result<Self> {
        let reader = journal.open()?;
        Ok(Self::Checking(Box::new(Check {
            store,
            journal,
            reader,
            checked: 0,
            ended: false,
            sync_interval,
            progress,
        })))
    }

    /// A failure shows at the next commit.
    #[inline(always)]
    pub fn append(&mut self, record: &Record) {
        match self {
            Self::Off | Self::Failed(_) => {}
            Self::Writing(writer) => writer.append(record),
            Self::Checking(_) => self.check_record(*record),
        }
    }

    #[inline(always)]
    pub fn append_tick(
        &mut self,
        tick: &Tick,
        sym: SymbolId,
        sequencing: Sequencing,
        sorted: bool,
    ) {
        match self {
            Self::Off | Self::Failed(_) => {}
            Self::Writing(writer) => writer.append_tick(tick, sym, sequencing, sorted),
            Self::Checking(_) => {
                self.check_record(Record::Tick { tick: Tick { sym, ..*tick }, sequencing, sorted })
            }
        }
    }

    #[inline(never)]
    fn check_record(&mut self, record: Record) {
        let Self::Checking(check) = self else { return };
        let resumed = match check.reader.next_record() {
            Ok(Some(held)) if held == record => {
                (check.checked, check.ended) = (check.checked + 1, record == Record::EndOfDay);
                return;
            }
            Ok(Some(_)) => Err(check.mismatch()),
            Ok(None) => check.resume(),
            Err(error) => Err(error.into()),
        };
        *self = resumed.map_or_else(|error| Self::Failed(Some(error)), Self::Writing);
        self.append(&record);
    }

    /// The length of the day's input, counting what is not yet committed.
    #[inline]
    pub fn position(&self) -> u64 {
        // With no journal, no recovered input can be this long.
        if let Self::Writing(writer) = self { writer.position() } else { u64::MAX }
    }

    #[inline]
    pub fn commit(&mut self) -> Result<()> {
        match self {
            Self::Off | Self::Checking(_) => Ok(()),
            Self::Writing(writer) => Ok(writer.commit()?),
            Self::Failed(error) => {
                Err(error.take().unwrap_or(Error::Refused("the journal has failed".to_owned())))
            }
        }
    }

    /// Writes everything out. A day that has `ended` is sealed.
    pub fn close(self, ended: bool) -> Result<()> {
        match self {
            Self::Writing(writer) => Ok(writer.close(ended)?),
            // A crash came between the day's last record and its seal.
            Self::Checking(mut check) if check.ended => {
                if check.reader.skip_to_end()?.sealed {
                    Ok(())
                } else {
                    Ok(check.resume()?.close(true)?)
                }
            }
            Self::Off | Self::Checking(_) | Self::Failed(_) => Ok(()),
        }
    }
}
