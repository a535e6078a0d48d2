//! The live run: recover or start a day, take input until it ends, and begin the next.

use super::downstream::{self, Downstream, Step};
use super::gateways::Gateways;
use super::pushed::Intake;
use super::trading_day::{Ended, reached_by};
use super::{Control, resume, tables};
use crate::cores::Cores;
use crate::day::{Day, Setting};
use crate::error::{Result, refuse};
use crate::meter::Counter;
use crate::recorder::Recorder;
use crate::stages::{BATCH, Idler};
use crate::{Config, Pipeline, Summary, Wait};
use jiff::civil::{Date, Time};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tickweir_client::writer::{Claim, Inlets, Publisher};
use tickweir_client::{Every, WriterState};
use tickweir_journal::{DayJournal, InputRing, JournalError, Reader, Record, Store};
use tickweir_schema::Timestamp;

/// Timers come at every check for this many checks after input, then at every tenth.
const EAGER_TIMERS: u32 = 3;

pub(super) fn input_ring_bytes(config: &Config) -> usize {
    let share = config.shm_budget.map_or(16 << 20, |budget| (budget / 8).clamp(2 << 20, 1 << 30));
    1 << share.ilog2()
}

/// What the push rings and the input ring take of the budget.
pub(crate) fn reserved_bytes(config: &Config) -> usize {
    Inlets::BYTES + if config.journal.enabled { input_ring_bytes(config) + 4096 } else { 0 }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Until {
    Stopped,
    /// The day ends at once.
    DayEnded,
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Stop,
    EndOfDay,
    SegmentDeleted,
    /// A downstream's origin has published the day afresh.
    Replaced,
}

struct Live<'a> {
    pipeline: &'a Pipeline,
    control: &'a Control,
    cores: Cores,
    store: Option<Store>,
    intake: Intake,
    ended: Ended,
    downstream: Option<Downstream<'a>>,
    /// The last segment, held until the next is in its place.
    previous: Option<Arc<Publisher>>,
    claim: Claim,
}

struct Today {
    day: Day,
    journal: Option<DayJournal>,
    lineage: u64,
    has_rows: bool,
}

pub(crate) fn run(pipeline: &Pipeline, control: &Control, until: Until) -> Result<Summary> {
    let config = &pipeline.config;
    let cores = pipeline.cores(true, false)?;
    let _off_pinned_cores = cores.keep_off();
    config.szse.iter().try_for_each(|gateway| gateway.check())?;
    if !config.szse.is_empty()
        && pipeline.blueprint.find("tick") != Ok(tickweir_schema::TableId::TICK)
    {
        refuse!("[[szse]] feeds the built-in `tick` table, which a [[table]] has replaced");
    }
    let claim = Claim::take(&config.instance)?;
    claim.check_room_in_all(pipeline.shm_bytes()?)?;
    let store = config
        .journal
        .enabled
        .then(|| Ok::<_, crate::Error>(Store::lock(&config.data_dir_or_default()?)?))
        .transpose()?;
    let intake = open_intake(pipeline, &claim)?;
    let days = store.as_ref().map(Store::days).transpose()?.unwrap_or_default();
    let (ended, downstream) = (Ended::load(&days), Downstream::new(config, &days));
    let mut live =
        Live { pipeline, control, cores, store, intake, ended, downstream, previous: None, claim };
    let (mut summary, mut lineage) = (Summary::default(), None);
    loop {
        let Some(mut today) = live.open_day(lineage.take())? else { return Ok(summary) };
        let outcome = live.serve(&mut today, until)?;
        let meter = today.day.meter.clone();
        if outcome == Outcome::SegmentDeleted {
            lineage = Some(today.lineage);
            live.rebuild(today)?;
            continue;
        }
        live.close_day(today, outcome)?;
        summary.add_day(&meter);
        if outcome == Outcome::Stop || until == Until::DayEnded || control.is_stopping() {
            return Ok(summary);
        }
    }
}

fn open_intake(pipeline: &Pipeline, claim: &Claim) -> Result<Intake> {
    // Whoever may read the tables as a group may also push.
    let mode = if pipeline.config.shm_mode & 0o040 == 0 { 0o600 } else { 0o660 };
    Ok(Intake::new(Inlets::open(claim, mode)?, &pipeline.blueprint))
}

impl Live<'_> {
    /// The date of the day that is open now: that of its last moment.
    fn current_date(&self) -> Date {
        let (now, end) = (
            self.pipeline.config.recipe.zone.local(Timestamp::now()),
            self.pipeline.config.end_of_day,
        );
        let is_next = end != Time::midnight() && now.time() >= end;
        if is_next { now.date().tomorrow().unwrap_or(now.date()) } else { now.date() }
    }

    fn end_of(&self, date: Date) -> Timestamp {
        let config = &self.pipeline.config;
        let last_date = if config.end_of_day == Time::midnight() {
            date.tomorrow().unwrap_or(date)
        } else {
            date
        };
        config
            .recipe
            .zone
            .instant(last_date.to_datetime(config.end_of_day))
            .unwrap_or(Timestamp(i64::MAX))
    }

    fn next_date(&self) -> Date {
        let origins = self.downstream.as_ref().and_then(Downstream::awaited_date);
        origins.unwrap_or_else(|| self.current_date())
    }

    /// The unfinished day's journal, or a new one.
    fn choose_journal(&self, store: &Store) -> Result<DayJournal> {
        let (pipeline, date) = (self.pipeline, self.next_date());
        if let Some(journal) = resume::unfinished(store)? {
            let advice = "restore it, or first end the day with `tickweir end-day`";
            let same = resume::check_recipe(pipeline, &journal, journal.open()?.start(), advice);
            let is_empty = || {
                Ok::<_, crate::Error>(
                    !journal.has_rows()? && !InputRing::has_unwritten(&self.claim),
                )
            };
            if same.is_ok() || !is_empty()? {
                return same.map(|()| journal);
            }
            store.remove(&journal)?;
        }
        resume::apply_retention(pipeline, store, date)?;
        Ok(store.create(date, &resume::day_start(pipeline, 0))?)
    }

    fn start_day(&mut self, date: Date) -> Result<Day> {
        let (pipeline, blueprint) = (self.pipeline, self.pipeline.blueprint.clone());
        let reserved = reserved_bytes(&pipeline.config);
        let input_ring = self.claim.instance().path(InputRing::PART).metadata();
        let spare =
            (reserved - Inlets::BYTES).saturating_sub(input_ring.map_or(0, |it| it.len() as _));
        if Claim::check_room(pipeline.shm_bytes()? - reserved + spare).is_err() {
            self.previous = None;
        }
        let publisher = Some(pipeline.publisher(&self.claim, &blueprint, date, reserved, spare)?);
        let (cores, meter) = (&self.cores, Arc::default());
        Day::start(Setting { date, blueprint, cores, publisher, output: None, meter })
    }

    /// Applies the rest of the journal, and says whether that was done before a stop came.
    fn recover(&self, day: &mut Day, reader: &mut Reader) -> Result<bool> {
        while day.recover_batch(reader)? {
            if self.control.is_stopping() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `None` if a stop came during recovery.
    fn open_day(&mut self, known_lineage: Option<u64>) -> Result<Option<Today>> {
        let journal = self.store.as_ref().map(|store| self.choose_journal(store)).transpose()?;
        let date = journal.as_ref().map_or_else(|| self.next_date(), |journal| journal.date);
        let left_ring = InputRing::left_behind(&self.claim);
        let (pipeline, mut day) = (self.pipeline, self.start_day(date)?);
        let (mut lineage, mut has_rows) = (fastrand::u64(1..), false);
        if let Some((store, journal)) = self.store.as_ref().zip(journal.as_ref()) {
            // The file is read once: its replay finds the end from which the input ring goes on.
            // Even a stop waits for the ring to be written, since a reboot may follow.
            let mut reader = journal.open()?;
            let is_recovered = self.recover(&mut day, &mut reader)?;
            let (left, progress) = ((reader.skip_to_end()?, left_ring), day.meter.journal.clone());
            let reopened = resume::reopen(
                pipeline,
                &self.claim,
                store,
                journal,
                left,
                known_lineage,
                progress,
            )?;
            if !is_recovered || !self.recover(&mut day, &mut reader)? {
                return Ok(reopened.writer.close(false).map(|()| None)?);
            }
            has_rows = journal.has_rows()?;
            if has_rows {
                tracing::info!("recovered {} inputs of {journal}", day.inputs());
            }
            (day.recorder, lineage) = (Recorder::Writing(reopened.writer), reopened.lineage);
        }
        self.intake.inlets.recover(if journal.is_some() { day.recorder.position() } else { 0 });
        if !has_rows && !day.has_ended() {
            let loaded = day.meter.get(Counter::Rows);
            match self.downstream {
                // It gets the rows that its origin loaded.
                Some(_) => day.intern_literals().and_then(|()| day.commit(None))?,
                None => tables::open_day(&mut day, &pipeline.config, loaded)?,
            }
        }
        let journal_id = journal.as_ref().map(DayJournal::id).transpose()?;
        day.reveal(pipeline.config.shm_mode, lineage, journal_id)?;
        self.previous = None;
        Ok(Some(Today { day, journal, lineage, has_rows }))
    }

    fn serve(&mut self, today: &mut Today, until: Until) -> Result<Outcome> {
        if today.day.has_ended() {
            return Ok(Outcome::EndOfDay);
        }
        if self.downstream.is_some() {
            return self.follow_origin(today);
        }
        if until == Until::Stopped {
            downstream::leave_origin(&mut today.day)?;
        }
        // Rows that waited while the pipeline was down belong to this day, even if it is over.
        self.take_waiting_rows(today)?;
        let end = self.end_of(today.day.date);
        if Timestamp::now() >= end || until == Until::DayEnded {
            return Ok(Outcome::EndOfDay);
        }
        let gateways = Gateways::start(&self.pipeline.config, &today.day, &self.ended);
        // Housekeeping watches only the segments that were there when recovery ended.
        if !self.has_segments() {
            return Ok(Outcome::SegmentDeleted);
        }
        let gateways = gateways?;
        let pinned = self.cores.pin(0)?;
        self.control.ready.store(true, Relaxed);
        let outcome = self.take_input(today, end, &gateways)?;
        drop((pinned, gateways));
        self.take_waiting_rows(today)?;
        Ok(outcome)
    }

    fn has_segments(&self) -> bool {
        let input = self.claim.instance().path(InputRing::PART);
        self.claim.is_current()
            && self.intake.inlets.is_current()
            && (self.store.is_none() || input.exists())
    }

    /// The hot loop.
    fn take_input(
        &mut self,
        today: &mut Today,
        end: Timestamp,
        gateways: &Gateways,
    ) -> Result<Outcome> {
        let (mut idler, mut check) = (Idler::new(self.cores.wait), Every::<10>::default());
        // Reading the clock takes longer than a poll.
        let polls_between_checks = if self.cores.wait == Wait::Spin { 32 } else { 1 };
        let (mut quiet_checks, pulse) = (0, today.day.meter.pulses.add());
        loop {
            for _ in 0..polls_between_checks {
                if self.poll(today)? {
                    idler.reset();
                    quiet_checks = 0;
                } else {
                    idler.idle();
                }
            }
            if !check.is_due() {
                continue;
            }
            let (day, now) = (&mut today.day, Timestamp::now());
            pulse.beat();
            day.meter.set(Counter::KdbClients, self.control.kdb_clients.load(Relaxed));
            if today.has_rows && (quiet_checks < EAGER_TIMERS || quiet_checks % 10 == 0) {
                if quiet_checks == 0 {
                    day.meter.set(Counter::LastInputTime, now.0 as u64);
                }
                day.submit(Record::Timer(now));
            }
            quiet_checks = quiet_checks.wrapping_add(1);
            // Even when empty, this reports a failed thread or disk.
            day.commit(None)?;
            if self.control.is_stopping() {
                return Ok(Outcome::Stop);
            } else if self.intake.inlets.end_of_day_requested()
                || now >= end
                || gateways.are_on_next_day()
            {
                return Ok(Outcome::EndOfDay);
            } else if day.found_segment_deleted() {
                return Ok(Outcome::SegmentDeleted);
            }
        }
    }

    /// A downstream's hot loop. Timers and the end of a day that has rows are the origin's.
    fn follow_origin(&mut self, today: &mut Today) -> Result<Outcome> {
        if !self.has_segments() {
            return Ok(Outcome::SegmentDeleted);
        }
        let (date, end, day) = (self.current_date(), self.end_of(today.day.date), &mut today.day);
        let downstream = self.downstream.as_mut().expect("the caller has checked");
        downstream.join(day, today.has_rows, date)?;
        let _pinned = self.cores.pin(0)?;
        self.control.ready.store(true, Relaxed);
        let (mut idler, mut check) = (Idler::new(self.cores.wait), Every::<10>::default());
        let pulse = day.meter.pulses.add();
        loop {
            match downstream.step(day)? {
                Step::Idle => idler.idle(),
                Step::Took => {
                    today.has_rows = true;
                    idler.reset();
                }
                Step::EndDay => return Ok(Outcome::EndOfDay),
                Step::Replaced => return Ok(Outcome::Replaced),
            }
            if !check.is_due() {
                continue;
            }
            let now = Timestamp::now();
            pulse.beat();
            day.meter.set(Counter::KdbClients, self.control.kdb_clients.load(Relaxed));
            downstream.report(day, now);
            // Even when empty, this reports a failed thread or disk.
            day.commit(None)?;
            if self.control.is_stopping() {
                return Ok(Outcome::Stop);
            } else if self.intake.inlets.end_of_day_requested() {
                downstream.leave_day(day);
                return Ok(Outcome::EndOfDay);
            } else if now >= end && !today.has_rows {
                return Ok(Outcome::EndOfDay);
            } else if day.found_segment_deleted() {
                return Ok(Outcome::SegmentDeleted);
            }
        }
    }

    /// Runs a batch of pushed rows, and says whether there was one.
    #[inline(always)]
    fn poll(&mut self, today: &mut Today) -> Result<bool> {
        if !self.intake.inlets.select() {
            return Ok(false);
        }
        // Timers start just before the day's first row, so that an idle night journals nothing.
        if !today.has_rows {
            today.has_rows = true;
            today.day.submit(Record::Timer(Timestamp::now()));
        }
        self.intake.take_batch(&mut today.day).map(|()| true)
    }

    /// Bounded, since producers may still be pushing.
    fn take_waiting_rows(&mut self, today: &mut Today) -> Result<()> {
        for _ in 0..2 * Inlets::CAPACITY as usize / BATCH {
            if !self.poll(today)? {
                break;
            }
        }
        Ok(())
    }

    fn close_day(
        &mut self,
        Today { mut day, journal, has_rows, .. }: Today,
        outcome: Outcome,
    ) -> Result<()> {
        // With no journal there is nothing to resume, so a stop flushes too.
        if outcome == Outcome::EndOfDay || (outcome == Outcome::Stop && journal.is_none()) {
            day.end()?;
        }
        let state =
            if outcome == Outcome::EndOfDay { WriterState::DayEnded } else { WriterState::Stopped };
        if outcome == Outcome::EndOfDay {
            self.note_gateways_day(&day, journal.as_ref())?;
            journal.iter().try_for_each(|journal| downstream::note_ended(&day, journal))?;
            tracing::info!("ended the day {} after {} inputs", day.date, day.inputs());
        }
        self.previous = day.close(state)?;
        match self.store.as_ref().zip(journal) {
            Some((store, journal)) if !has_rows && outcome == Outcome::EndOfDay => {
                Ok(store.remove(&journal)?)
            }
            Some((store, journal)) if outcome == Outcome::Replaced => {
                let aside = store.set_aside(&journal)?;
                tracing::warn!("the journal of {journal} is kept in {}", aside.display());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn note_gateways_day(&mut self, day: &Day, journal: Option<&DayJournal>) -> Result<()> {
        let channels = reached_by(day);
        if !channels.is_empty() {
            self.ended = Ended::new(channels);
            if let Some(DayJournal { dir, .. }) = journal {
                self.ended
                    .save(dir)
                    .map_err(|error| JournalError::Disk { path: dir.clone(), error })?;
            }
        }
        Ok(())
    }

    /// Prepares to make the segments again from the journal.
    fn rebuild(&mut self, today: Today) -> Result<()> {
        let cause = "a segment in /dev/shm was deleted (systemd's RemoveIPC does so at logout)";
        if today.journal.is_none() {
            self.close_day(today, Outcome::Stop)?;
            refuse!("{cause}, and with no journal it cannot be made again");
        }
        tracing::warn!("{cause}; making it again from the journal");
        self.close_day(today, Outcome::Stop)?;
        if !self.claim.is_current() {
            self.claim = Claim::take(&self.pipeline.config.instance)?;
        }
        // The old rings are held until the new are there, so no producer finds the writer gone.
        if !self.intake.inlets.is_current() {
            self.intake = open_intake(self.pipeline, &self.claim)?;
        }
        Ok(())
    }
}
