//! What a journal holds, found without running it through the stages.

use crate::error::Result;
use crate::journal::Journal;
use tickweir_journal::Record;
use tickweir_schema::{TableId, Timestamp};

/// Enough that a few wild stamps cannot pass for the day.
const SAMPLED_TICKS: usize = 15;

pub(crate) struct Survey {
    /// The day that its ticks are stamped with, in Beijing, counted from 1970. A live journal's
    /// date is the wall clock's, and so may be another.
    pub tick_day: Option<i64>,
    /// The tables that it has rows of. Complete only if it has no ticks.
    pub tables: Vec<TableId>,
    /// It is live, and nothing has been pushed yet.
    pub is_idle: bool,
}

impl Survey {
    pub fn of(journal: &Journal) -> Result<Self> {
        let mut reader = journal.day.open()?;
        let (mut times, mut tables) = (Vec::new(), Vec::new());
        let mut is_idle = reader.start().files == 0;
        while times.len() < SAMPLED_TICKS
            && let Some(record) = reader.next_record()?
        {
            match record {
                Record::Tick { tick, .. } => times.push(tick.time.0),
                Record::Row { table, .. } if !tables.contains(&table) => tables.push(table),
                // Timers start with the first tick or pushed row.
                Record::Timer(_) | Record::EndOfDay => is_idle = false,
                _ => {}
            }
        }
        times.sort_unstable();
        let day = |time: &i64| time.saturating_add(Timestamp::BEIJING_OFFSET) / Timestamp::DAY;
        let tick_day = times.get(times.len() / 2).map(day);
        Ok(Self { tick_day, tables, is_idle: is_idle && times.is_empty() })
    }
}

/// The journal's length without the timers that it ends in.
pub(crate) fn rows_end(journal: &Journal) -> Result<u64> {
    let (mut reader, mut end) = (journal.day.open()?, 0);
    while let Some(mut records) = reader.next_batch()? {
        if records.any(|record| matches!(record, Record::Tick { .. } | Record::Row { .. })) {
            end = reader.end().offset;
        }
    }
    Ok(end)
}
