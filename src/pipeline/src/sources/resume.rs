//! Choosing the journal that a live run writes, and making it whole after a crash.

use super::live::Until;
use crate::error::{Result, refuse};
use crate::{Config, Control, Pipeline, Placement, Recipe, Threads};
use jiff::ToSpan;
use jiff::civil::Date;
use std::path::Path;
use std::sync::Arc;
use tickweir_client::writer::Claim;
use tickweir_journal::{DayJournal, DayStart, End, InputRing, Progress, Store, Writer};

pub(super) fn day_start(pipeline: &Pipeline, files: u32) -> DayStart {
    DayStart {
        shards: pipeline.config.placement.shards() as u32,
        files,
        recipe: pipeline.config.recipe.text(),
    }
}

/// Refuses to continue a journal with settings that would give other rows, or number them otherwise.
pub(super) fn check_recipe(
    pipeline: &Pipeline,
    journal: &DayJournal,
    start: &DayStart,
    advice: &str,
) -> Result<()> {
    let stored = Recipe::of_journal(&start.recipe, &journal.file())?;
    let other_shards = start.shards as usize != pipeline.config.placement.shards();
    match stored.difference(&pipeline.config.recipe).or(other_shards.then_some("shards")) {
        Some(key) => refuse!(
            "`{key}` has changed since the day in {} began, which would change rows that are \
             already published; {advice}",
            journal.dir.display()
        ),
        None => Ok(()),
    }
}

/// The live day that has not ended, if there is one.
pub(super) fn unfinished(store: &Store) -> Result<Option<DayJournal>> {
    unfinished_among(store.days()?)
}

fn unfinished_among(days: Vec<DayJournal>) -> Result<Option<DayJournal>> {
    for day in days.into_iter().rev() {
        if !day.is_ended()? && day.open()?.start().files == 0 {
            return Ok(Some(day));
        }
    }
    Ok(None)
}

/// The day with rows that a live run would continue, or the error with which it would refuse to.
/// It only reads, so it may be asked beside a running pipeline.
pub fn day_to_resume(pipeline: &Pipeline) -> Result<Option<DayJournal>> {
    let days = tickweir_journal::days(&pipeline.config.data_dir_or_default()?)?;
    match unfinished_among(days)? {
        Some(day) if day.has_rows()? => {
            check_recipe(pipeline, &day, day.open()?.start(), "a restart would be refused")?;
            Ok(Some(day))
        }
        _ => Ok(None),
    }
}

/// Ends the unfinished day of a pipeline that is not running, under the day's own settings.
pub fn end_unfinished_day(mut config: Config) -> Result<Option<DayJournal>> {
    let Some(journal) = unfinished(&Store::lock(&config.data_dir_or_default()?)?)? else {
        return Ok(None);
    };
    let start = journal.open()?.start().clone();
    config.recipe = Recipe::of_journal(&start.recipe, &journal.file())?;
    let shards = std::num::NonZeroU8::new(start.shards as u8);
    config.placement = Placement {
        threads: Some(Threads::one()),
        shards,
        pin: Some(false),
        ..Placement::default()
    };
    (config.journal.enabled, config.szse, config.jetstream) = (true, Vec::new(), None);
    config.published = None;
    config.shm_budget = None;
    super::live::run(&Pipeline::new(config)?, &Control::default(), Until::DayEnded)?;
    Ok(Some(journal))
}

/// A journal that is whole again and open for more.
pub(super) struct Reopened {
    pub writer: Writer,
    pub lineage: u64,
}

/// Cuts what is torn after `end`, and appends what `left_ring` held when the last process died. `lineage` is
/// that of the rows published so far, if this process knows that they are all in the journal.
pub(super) fn reopen(
    pipeline: &Pipeline,
    claim: &Claim,
    store: &Store,
    journal: &DayJournal,
    (end, left_ring): (End, Option<InputRing>),
    lineage: Option<u64>,
    progress: Arc<Progress>,
) -> Result<Reopened> {
    if let Some(torn) = store.cut(journal, &end)? {
        tracing::warn!("{torn}");
    }
    let ring = match left_ring.and_then(|ring| ring.adopt(&end)) {
        Some(ring) => ring,
        None => {
            if InputRing::has_unwritten(claim) {
                tracing::warn!(
                    "discarding an input ring that does not continue the journal of {journal}"
                );
            }
            claim.remove(&[InputRing::PART])?;
            // Readers may have seen rows that this journal lacks, so they must not carry on.
            let lineage = lineage.unwrap_or_else(|| fastrand::u64(1..));
            InputRing::create(
                claim,
                super::live::input_ring_bytes(&pipeline.config),
                &end,
                lineage,
            )?
        }
    };
    let lineage = ring.lineage();
    Ok(Reopened {
        writer: Writer::start(
            journal,
            &end,
            ring,
            pipeline.config.journal.sync_interval,
            progress,
        )?,
        lineage,
    })
}

/// Deletes the ended journals that `retain_days` no longer keeps.
pub(super) fn apply_retention(pipeline: &Pipeline, store: &Store, today: Date) -> Result<()> {
    let Some(days) = pipeline.config.journal.retain_days else { return Ok(()) };
    let oldest = today.saturating_sub(i32::from(days.get()).days());
    let data_dir = pipeline.config.data_dir_or_default()?;
    for day in store.days()?.iter().filter(|day| day.date < oldest) {
        if !day.is_ended()? || awaits_sealing(&data_dir, day)? {
            continue;
        }
        if let Some(memo) = tickweir_jetstream::awaited_by_bridge(&data_dir, day) {
            let advice = format_args!("if that is retired, delete {}", memo.display());
            tracing::warn!("keeping the journal of {day} for a bridge; {advice}");
        } else {
            store.remove(day)?;
            tracing::info!("deleted the journal of {day}, which is older than `retain_days`");
        }
    }
    Ok(())
}

/// Whether the data directory has a history, and that has not sealed this journal yet.
fn awaits_sealing(data_dir: &Path, day: &DayJournal) -> Result<bool> {
    let history = data_dir.join("history");
    let length = day.file().metadata().map_or(0, |file| file.len());
    let marker = format!(".sealed/{}.{:016x}.{length}", day.date, day.open()?.end().id);
    Ok(history.is_dir() && !history.join(marker).exists())
}
