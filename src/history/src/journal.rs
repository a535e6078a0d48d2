//! Journals as the history sees them: how long, whether sealed, and which of their tables are kept.

use crate::error::{At, HistoryError, Result};
use crate::sealed::{self, Extent};
use crate::settings::{Section, Settings};
use crate::write_down::{Files, WriteDown};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;
use tickweir_client::{Catalog, TableSpec};
use tickweir_journal::DayJournal;
use tickweir_pipeline::{Followed, Follower, Output, Recipe};
use tickweir_schema::{Flow, Quote, Rejected, Restored, Row, Tick, Trade};

const KEPT_BY_DEFAULT: [&str; 5] =
    [Tick::TABLE, Trade::TABLE, Restored::TABLE, Quote::TABLE, Flow::TABLE];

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

    fn failure(&self, problem: impl ToString) -> HistoryError {
        HistoryError::Replay { journal: self.day.to_string(), problem: problem.to_string() }
    }

    /// The tables to keep, and the bytes of buffer to keep them with: by `settings`, or else by
    /// those that the journal began with.
    pub fn kept(&self, settings: Option<&Settings>) -> Result<(Catalog, u64)> {
        let start = self.day.open()?.start().clone();
        let recipe = Recipe::of_journal(&start.recipe, &self.day.file())
            .map_err(|error| self.failure(error))?;
        let settings = match settings {
            Some(settings) => settings,
            None => {
                &toml::from_str::<Section>(&start.recipe)
                    .map_err(|error| self.failure(error))?
                    .history
            }
        };
        let schemas = Follower::tables(&self.day).map_err(|error| self.failure(error))?;
        // `rejected` is the last built-in table. The user's and the engines' follow it.
        let rejected =
            schemas.iter().position(|schema| schema.name == Rejected::TABLE).unwrap_or(0);
        let mut tables = Vec::new();
        for (index, schema) in schemas.iter().enumerate() {
            let by_default = index > rejected || KEPT_BY_DEFAULT.contains(&&*schema.name);
            if settings.tables.as_ref().map_or(by_default, |names| names.contains(&schema.name)) {
                check_table_name(&schema.name)?;
                let rings = if index < rejected {
                    start.shards as usize
                } else {
                    1 + usize::from(index == rejected)
                };
                tables.push(TableSpec {
                    schema: schema.clone(),
                    rings,
                    slots: 1,
                    latest: false,
                    input: false,
                });
            }
        }
        let catalog = Catalog { zone: recipe.zone.name().to_owned(), tables, ..Catalog::default() };
        Ok((catalog, settings.buffer.as_u64()))
    }
}

pub(crate) fn check_table_name(name: &str) -> Result<()> {
    let is_plain = !name.starts_with('.') && !name.contains(['/', '=']) && name.len() < 256;
    if is_plain { Ok(()) } else { Err(HistoryError::BadTableName(name.to_owned())) }
}

/// A journal going through the stages and into files.
pub(crate) struct Replay<'a> {
    journal: &'a Journal,
    follower: Follower,
    rows: Arc<Mutex<WriteDown>>,
}

impl<'a> Replay<'a> {
    pub fn start(
        journal: &'a Journal,
        catalog: &Catalog,
        files: Files,
        memory: u64,
    ) -> Result<Self> {
        let rows = Arc::new(Mutex::new(WriteDown::start(files, memory)));
        let tables = catalog.tables.iter().map(|table| table.schema.name.clone()).collect();
        let follower = Follower::open(&journal.day, &Output { tables, consumer: rows.clone() });
        Ok(Self { journal, follower: follower.map_err(|error| journal.failure(error))?, rows })
    }

    /// Takes one batch of inputs.
    pub fn step(&mut self) -> Result<Followed> {
        let followed = self.follower.poll().map_err(|error| self.journal.failure(error))?;
        self.rows().check().map(|()| followed)
    }

    pub fn rows(&self) -> MutexGuard<'_, WriteDown> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the writing.
    pub fn finish(self) -> Result<Files> {
        self.rows().finish()
    }
}
