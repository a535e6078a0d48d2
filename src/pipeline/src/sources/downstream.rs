//! A pipeline whose input is another's, read from JetStream.
//!
//! The origin's ticks, rows and timers go through this sequencer as they went through that one.
//! The place in them is a bookmark in our own journal, so no crash can part the two.

use super::playback::SymbolMap;
use crate::day::{Day, Timing};
use crate::error::{Result, refuse};
use crate::meter::Counter;
use crate::{Config, Recipe};
use jiff::civil::Date;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tickweir_client::monotonic_ns;
use tickweir_jetstream::{Batch, Bookmark, Event, Feed, FeedConfig, Health, Input, Opening, Place};
use tickweir_journal::{DayJournal, JournalError, Record};
use tickweir_schema::{Column, Reason, Rejected, TableId, Timestamp, Value};
use zerocopy::IntoBytes;

/// An ended day's last bookmark, beside its journal. It spares reading that to find the next day.
const ENDED_FILE: &str = "jetstream.place";

pub(super) enum Step {
    Idle,
    Took,
    EndDay,
    Replaced,
}

pub(super) struct Downstream<'a> {
    config: &'a FeedConfig,
    health: Arc<Health>,
    /// It reads on from one day into the next.
    feed: Option<Feed>,
    /// Of the last day that is over.
    ended: Option<Bookmark>,
    /// The batch being applied, and how many of its inputs have been.
    batch: Option<(Batch, usize)>,
    symbols: SymbolMap,
    /// Ticks and rows, as of the last report.
    reported_rows: u64,
}

impl<'a> Downstream<'a> {
    pub fn new(config: &'a Config, days: &[DayJournal]) -> Option<Self> {
        let config = config.jetstream.as_ref()?;
        let read = |day: &DayJournal| Bookmark::decode(&fs::read(day.dir.join(ENDED_FILE)).ok()?);
        let ended = days.iter().filter_map(read).max_by_key(Bookmark::edition);
        let (health, feed, batch, symbols, reported_rows) = Default::default();
        Some(Self { config, health, feed, ended, batch, symbols, reported_rows })
    }

    /// The date of the origin's day that waits to begin.
    pub fn awaited_date(&self) -> Option<Date> {
        Some(self.batch.as_ref()?.0.opening.as_ref()?.date)
    }

    /// Starts reading where `day` stops, unless that is under way.
    pub fn join(&mut self, day: &Day, has_rows: bool, today: Date) -> Result<()> {
        if self.feed.is_some() {
            return Ok(());
        }
        let (bookmark, taken) = day.bookmark();
        let place = match Bookmark::decode(bookmark) {
            Some(mark) if mark.is_for(&self.config.channels) => Place::within(mark, taken),
            Some(_) => refuse!(
                "`channels` has changed since the day {} began; restore it, or first end the day \
                 with `tickweir end-day`",
                day.date
            ),
            None if has_rows => refuse!(
                "the day {} has rows that did not come from [jetstream]; first end it with \
                 `tickweir end-day`",
                day.date
            ),
            None => self.ended.map(Place::after).unwrap_or_default(),
        };
        self.feed = Some(Feed::start(self.config.clone(), place, today, self.health.clone()));
        Ok(())
    }

    /// Does without the rest of the origin's day.
    pub fn leave_day(&mut self, day: &Day) {
        if let Some(mark) = Bookmark::decode(day.bookmark().0) {
            (self.feed, self.batch, self.ended) = (None, None, Some(mark));
        }
    }

    /// Runs at most one of the stages' batches.
    #[inline]
    pub fn step(&mut self, day: &mut Day) -> Result<Step> {
        if self.batch.is_none() {
            let Some(event) = self.feed.as_mut().map_or(Ok(None), Feed::poll)? else {
                return Ok(Step::Idle);
            };
            match event {
                Event::Batch(batch) => self.batch = Some((batch, 0)),
                Event::Lost(what) => {
                    day.reject(&Rejected::new(Reason::LIMIT, "jetstream", what));
                    return Ok(Step::EndDay);
                }
                Event::Replaced => {
                    tracing::warn!(
                        "the origin has published {} afresh; starting it again",
                        day.date
                    );
                    return Ok(Step::Replaced);
                }
            }
            self.symbols.clear();
        }
        self.apply(day)
    }

    fn apply(&mut self, day: &mut Day) -> Result<Step> {
        let Some((batch, applied)) = &mut self.batch else { return Ok(Step::Idle) };
        if let Some(opening) = &batch.opening {
            check_settings(opening, day)?;
            // The open day has had no input, but may be another date's or have loaded its own files.
            if opening.date != day.date || day.meter.get(Counter::Rows) > 0 {
                return Ok(Step::EndDay);
            }
            day.submit(Record::Bookmark(opening.bookmark.as_bytes()));
            batch.opening = None;
        } else if *applied == batch.inputs.len() && batch.ends_day {
            self.batch = None;
            return Ok(Step::EndDay);
        }
        let now = (*applied == 0).then(monotonic_ns);
        for input in &batch.inputs[*applied..] {
            match input {
                Input::Tick { tick, sequencing, sorted } => {
                    let sym = self.symbols.map(tick.sym, &batch.names, day)?;
                    day.submit_tick(tick, sym, *sequencing, *sorted);
                }
                Input::Row { table, bytes } => {
                    let (row, blueprint) = (&mut batch.rows[bytes.clone()], day.blueprint.clone());
                    if !is_sound(day, *table, row, batch.names.len()) {
                        refuse!(
                            "the stream holds a row that does not fit table number {}",
                            table.0
                        );
                    }
                    self.symbols.map_row(row, blueprint.schema(*table), &batch.names, day)?;
                    day.submit(Record::Row { table: *table, row });
                }
                Input::Timer(wall) => day.submit(Record::Timer(*wall)),
            }
            *applied += 1;
            if day.is_batch_full() {
                break;
            }
        }
        if *applied == batch.inputs.len() && !batch.ends_day {
            batch.bookmark.iter().for_each(|mark| day.submit(Record::Bookmark(mark.as_bytes())));
            self.batch = None;
        }
        day.commit(now.map(|now| Timing { sent_at: now, arrived_at: now })).map(|()| Step::Took)
    }

    pub fn report(&mut self, day: &Day, now: Timestamp) {
        let (meter, health, timer) = (&day.meter, &self.health, day.sequencer.last_timer());
        // ORDER: statistics.
        for (counter, value) in [
            (Counter::GatewayConnects, &health.connects),
            (Counter::GatewayDisconnects, &health.disconnects),
            (Counter::GatewayBadFrames, &health.bad_messages),
            (Counter::JetStreamBehind, &health.behind),
            (Counter::JetStreamLosses, &health.losses),
        ] {
            meter.set(counter, value.load(Relaxed));
        }
        meter.set(Counter::GatewaysUp, health.is_up().into());
        meter.set(Counter::GatewaysDown, (!health.is_up()).into());
        let lag = if timer.is_null() { 0 } else { (now.0 - timer.0).max(0) };
        meter.set(Counter::JetStreamLagMs, (lag / Timestamp::MILLISECOND) as u64);
        let rows = meter.get(Counter::Ticks) + meter.get(Counter::Rows);
        if std::mem::replace(&mut self.reported_rows, rows) != rows && rows > 0 {
            meter.set(Counter::LastInputTime, now.0 as u64);
        }
    }
}

fn check_settings(opening: &Opening, day: &Day) -> Result<()> {
    let origin = Recipe::of_journal(&opening.settings, Path::new("the origin's settings"))?;
    match day.blueprint.recipe.conflict_with_origin(&origin) {
        None => Ok(()),
        Some(key) => refuse!(
            "`{key}` is not as at the origin, so the rows would differ. For {}, the origin has:\n\n{}",
            opening.date,
            if opening.settings.is_empty() { "the defaults" } else { opening.settings.trim_end() }
        ),
    }
}

fn is_sound(day: &Day, table: TableId, row: &[u8], names: usize) -> bool {
    let is_value = |column: &Column| {
        column.kind.is_well_formed(&row[column.offset..])
            && !matches!(column.get(row), Value::Symbol(id) if id.index() > names)
    };
    day.blueprint.row_inputs().any(|input| input == table) && {
        let schema = day.blueprint.schema(table);
        row.len() == schema.row_size && schema.columns.iter().all(is_value)
    }
}

/// For a standby that takes over: once it has input of its own, its bookmark means nothing.
pub(super) fn leave_origin(day: &mut Day) -> Result<()> {
    if !day.bookmark().0.is_empty() {
        day.submit(Record::Bookmark(&[]));
    }
    day.commit(None)
}

/// Call before the journal is sealed.
pub(super) fn note_ended(day: &Day, journal: &DayJournal) -> Result<()> {
    let (bookmark, path) = (day.bookmark().0, journal.dir.join(ENDED_FILE));
    if bookmark.is_empty() {
        return Ok(());
    }
    let write = || {
        let mut file = File::create(&path)?;
        file.write_all(bookmark)?;
        file.sync_all()?;
        File::open(&journal.dir)?.sync_all()
    };
    Ok(write().map_err(|error| JournalError::Disk { path: path.clone(), error })?)
}
