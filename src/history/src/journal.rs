//! Journals as the history sees them: how long, whether sealed, and their way into files.

use crate::error::{At, HistoryError, Result};
use crate::sealed::{self, Extent};
use crate::settings::Settings;
use crate::write_down::{Files, WriteDown};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};
use tickweir_client::Catalog;
use tickweir_journal::DayJournal;
use tickweir_pipeline::{Followed, Follower, Output};

#[derive(Clone, Debug)]
pub(crate) struct Journal {
    pub day: DayJournal,
    pub extent: Extent,
    /// At this length. A journal that had not ended may grow again.
    pub is_sealed: bool,
    written: SystemTime,
}

impl Journal {
    /// Oldest first.
    pub fn list(data_dir: &Path) -> Result<Vec<Self>> {
        let folder = data_dir.join("journal");
        if !folder.is_dir() && !sealed::root(data_dir).is_dir() {
            return Err(HistoryError::NoData(data_dir.to_owned()));
        }
        let (markers, mut journals) = (sealed::list(&sealed::markers(data_dir))?, Vec::new());
        for day in tickweir_journal::days(&folder)? {
            match Self::of(day.clone()) {
                Ok(journal) => {
                    let is_sealed = markers.binary_search(&journal.marker()).is_ok();
                    journals.push(Self { is_sealed, ..journal });
                }
                // The pipeline deletes empty days, and old ones.
                Err(_) if !day.file().exists() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(journals)
    }

    /// The one that was written to last, which need not have the latest date.
    pub fn newest(journals: &[Self]) -> Option<&Self> {
        journals.iter().max_by_key(|journal| journal.written)
    }

    /// As it is now.
    pub fn of(day: DayJournal) -> Result<Self> {
        let (id, path) = (day.id()?, day.file());
        let file = path.metadata().at(&path)?;
        let (extent, written) = (Extent { id, length: file.len() }, file.modified().at(&path)?);
        Ok(Self { day, extent, is_sealed: false, written })
    }

    pub fn marker(&self) -> String {
        format!("{}.{:016x}.{}", self.day.date, self.extent.id, self.extent.length)
    }

    /// The settings that its day began with, as TOML.
    pub fn recipe(&self) -> Result<String> {
        Ok(self.day.open()?.start().recipe.clone())
    }

    /// Gives up on catching up with it once `deadline` has passed.
    pub fn check(&self, deadline: Option<Instant>) -> Result<()> {
        let is_late = deadline.is_some_and(|deadline| Instant::now() > deadline);
        if is_late { Err(HistoryError::Behind(self.day.to_string())) } else { Ok(()) }
    }

    pub fn failure(&self, problem: impl ToString) -> HistoryError {
        HistoryError::Replay { journal: self.day.to_string(), problem: problem.to_string() }
    }
}

pub(crate) fn check_table_name(name: &str) -> Result<()> {
    let is_plain = !name.starts_with('.') && !name.contains(['/', '=']) && name.len() < 256;
    if is_plain { Ok(()) } else { Err(HistoryError::BadTableName(name.to_owned())) }
}

/// The stages' rows on their way into files.
pub(crate) struct Recording {
    rows: Arc<Mutex<WriteDown>>,
    pub output: Output,
}

impl Recording {
    pub fn start(catalog: &Catalog, files: Files, memory: u64) -> Self {
        let rows = Arc::new(Mutex::new(WriteDown::start(files, memory)));
        let tables = catalog.tables.iter().map(|table| table.schema.name.clone()).collect();
        Self { output: Output { tables, consumer: rows.clone() }, rows }
    }

    /// Into files that only this process sees.
    pub fn private(data_dir: &Path, catalog: &Catalog) -> Result<Self> {
        let memory = Settings::default().buffer.as_u64();
        Ok(Self::start(catalog, Files::private(data_dir, catalog)?, memory))
    }

    pub fn rows(&self) -> MutexGuard<'_, WriteDown> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Puts the last rows into runs, and waits for the writing.
    pub fn close(&self) -> Result<Files> {
        self.rows().close_runs();
        self.rows().finish()
    }
}

/// A journal going through the stages.
pub(crate) struct Replay<'a> {
    journal: &'a Journal,
    follower: Follower,
    pub recording: Recording,
}

impl<'a> Replay<'a> {
    pub fn start(journal: &'a Journal, recording: Recording) -> Result<Self> {
        let follower = Follower::open(&journal.day, &recording.output);
        Ok(Self { journal, follower: follower.map_err(|error| journal.failure(error))?, recording })
    }

    /// Takes one batch of inputs.
    pub fn step(&mut self) -> Result<Followed> {
        let followed = self.follower.poll().map_err(|error| self.journal.failure(error))?;
        self.recording.rows().check().map(|()| followed)
    }

    /// Takes all that the journal holds now.
    pub fn finish(mut self, deadline: Option<Instant>) -> Result<Files> {
        while self.step()? == Followed::Batch {
            self.journal.check(deadline)?;
        }
        self.recording.close()
    }
}
