//! Following a journal as it grows, through the same stages as the live run.

use crate::Output;
use crate::blueprint::Blueprint;
use crate::cores::Cores;
use crate::day::{Day, Setting};
use crate::error::Result;
use crate::stages::guarded;
use std::sync::Arc;
use tickweir_journal::{DayJournal, Reader};
use tickweir_schema::{Schema, TableId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Followed {
    /// A batch was applied, and there may be more.
    Batch,
    /// Nothing more has been written yet.
    CaughtUp,
    /// The day's last row has been delivered.
    Ended,
}

/// Runs every stage on the calling thread, with the journal's own configuration and shards, so
/// that each row has the ring and the number that it had in shared memory.
pub struct Follower {
    reader: Reader,
    day: Day,
}

impl Follower {
    /// The tables whose rows a journal holds as they came, by the ids that it gives them.
    pub fn row_tables(journal: &DayJournal) -> Result<Vec<(TableId, Schema)>> {
        let blueprint = Blueprint::of_journal(journal)?;
        Ok(blueprint.row_inputs().map(|table| (table, blueprint.schema(table).clone())).collect())
    }

    pub fn open(journal: &DayJournal, output: &Output) -> Result<Self> {
        let reader = journal.open()?;
        let day = Day::start(Setting {
            date: journal.date,
            blueprint: Arc::new(Blueprint::of_journal(journal)?),
            cores: &Cores::inline(reader.start().shards.clamp(1, u8::MAX.into()) as usize),
            publisher: None,
            output: Some(output),
            meter: Arc::default(),
        })?;
        Ok(Self { reader, day })
    }

    /// Applies at most one batch, of about 256 KB of input, and delivers its rows.
    pub fn poll(&mut self) -> Result<Followed> {
        if self.day.has_ended() {
            return Ok(Followed::Ended);
        }
        Ok(match guarded("follower", || self.day.recover_batch(&mut self.reader))? {
            true => Followed::Batch,
            false if self.reader.is_deleted() => Followed::Ended,
            false => Followed::CaughtUp,
        })
    }

    /// The inputs applied so far, as the journal counts them.
    pub fn inputs(&self) -> u64 {
        self.day.inputs()
    }
}
