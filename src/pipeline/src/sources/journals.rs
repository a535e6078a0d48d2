//! Replaying journals, under their own configuration or under another.

use super::playback::{Playback, SymbolMap};
use crate::blueprint::Blueprint;
use crate::error::{Result, refuse};
use jiff::civil::Date;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tickweir_journal::{DayJournal, Record};
use tickweir_schema::{Symbols, TableId, Timestamp};

pub(super) fn replay(
    playback: &mut Playback,
    mut days: Vec<DayJournal>,
    date: Option<Date>,
) -> Result<()> {
    if let Some(date) = date {
        days.retain(|day| day.date == date);
        if days.is_empty() {
            refuse!("there is no journal of {date}; `tickweir journal list` shows the days");
        }
    }
    let control = playback.control;
    let bytes = |day: &DayJournal| day.file().metadata().map_or(0, |file| file.len());
    control.bytes_total.store(days.iter().map(bytes).sum(), Relaxed);
    days.iter().take_while(|_| !control.is_stopping()).try_for_each(|day| replay_day(playback, day))
}

fn replay_day(playback: &mut Playback, journal: &DayJournal) -> Result<()> {
    let (pipeline, control) = (playback.pipeline, playback.control);
    let mut reader = journal.open()?;
    let stored = Arc::new(Blueprint::of_journal(journal)?);
    let blueprint =
        if pipeline.defers_to_journals() { &stored } else { &pipeline.blueprint }.clone();
    let tables = match_tables(&stored, &blueprint, journal)?;
    let mut day = playback.start_day(journal.date, blueprint, None, Arc::default())?;
    day.intern_literals()?;

    let (mut symbols, mut map, mut copy) = (Symbols::default(), SymbolMap::default(), Vec::new());
    let (mut offset, mut clock) = (0, Timestamp::NULL);
    while !control.is_stopping() && !day.has_ended() {
        let Some(records) = reader.next_batch()? else { break };
        for record in records {
            match record {
                Record::Symbol(name) => {
                    // A name that is not well-formed reads as null.
                    let _ = symbols.intern(&name);
                }
                Record::Tick { tick, sequencing, sorted } => {
                    clock = tick.time;
                    playback.before_row(&mut day, clock)?;
                    let sym = map.map(tick.sym, &symbols, &mut day)?;
                    day.submit_tick(&tick, sym, sequencing, sorted);
                }
                Record::Row { table, row } => {
                    let Some(&(_, mapped)) = tables.iter().find(|(of, _)| *of == table) else {
                        continue;
                    };
                    let schema = stored.schema(table);
                    if row.len() != schema.row_size {
                        refuse!(
                            "{} has a row that does not fit `{}`",
                            journal.file().display(),
                            schema.name
                        );
                    }
                    let time = super::tables::time_column(schema).map(|column| column.get(row));
                    if let (Some(tickweir_schema::Value::Timestamp(time)), true) =
                        (time, clock.is_null())
                    {
                        playback.before_row(&mut day, time)?;
                    } else {
                        playback.before_row(&mut day, clock)?;
                    }
                    copy.clear();
                    copy.extend_from_slice(row);
                    map.map_row(&mut copy, schema, &symbols, &mut day)?;
                    day.submit(Record::Row { table: mapped, row: &copy });
                }
                Record::Timer(_) | Record::EndOfDay => day.submit(record),
                Record::Bookmark(_) => {}
            }
        }
        day.commit(None)?;
        let reached = reader.end().offset;
        control.bytes_done.fetch_add(reached - std::mem::replace(&mut offset, reached), Relaxed);
    }
    if !control.is_stopping() && !day.has_ended() {
        let after = journal
            .file()
            .metadata()
            .map_or(0, |file| file.len())
            .saturating_sub(reader.end().offset);
        let torn = if after > 0 {
            format!("; its last {after} bytes are not a whole batch")
        } else {
            String::new()
        };
        tracing::warn!(
            "the day {journal} has not ended, so its open runs and windows are not flushed{torn}"
        );
    }
    playback.close_day(day)
}

/// Pairs each table of the journal with the one that takes its rows now. A table that is no longer
/// declared feeds nothing, so it is left out.
fn match_tables(
    stored: &Blueprint,
    now: &Blueprint,
    journal: &DayJournal,
) -> Result<Vec<(TableId, TableId)>> {
    let mut pairs = Vec::new();
    for old in stored.row_inputs() {
        let schema = stored.schema(old);
        match now.row_inputs().find(|&new| now.schema(new).name == schema.name) {
            Some(new) if now.schema(new) == schema => pairs.push((old, new)),
            Some(_) => {
                refuse!("table `{}` had other columns in the journal of {journal}", schema.name)
            }
            None => tracing::warn!(
                "leaving out table `{}` of {journal}, which is not declared",
                schema.name
            ),
        }
    }
    Ok(pairs)
}
