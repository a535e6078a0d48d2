//! Replaying market files and users' tables, merged by time.

use super::Replay;
use super::overlap::Overlap;
use super::playback::{Playback, SymbolMap};
use super::resume::{check_recipe, day_start};
use super::tables::{self, TableInput};
use crate::day::Day;
use crate::error::Result;
use crate::meter::Meter;
use crate::recorder::Recorder;
use jiff::civil::Date;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tickweir_files::{Batch, MarketFiles, Options};
use tickweir_journal::{DayJournal, Store};
use tickweir_schema::{Tick, Timestamp};
use zerocopy::IntoBytes;

pub(super) struct Run<'a, 'b> {
    pub playback: &'a mut Playback<'b>,
    pub store: Option<Arc<Store>>,
    pub tables: Vec<TableInput>,
}

/// A day, with what is needed only while files feed it.
pub(super) struct FileDay {
    pub day: Day,
    pub map: SymbolMap,
    /// The journal, if this run began it.
    created: Option<DayJournal>,
    /// What the date's other journals hold, if it has any.
    overlap: Option<Overlap>,
}

pub(super) fn replay(playback: &mut Playback, replay: &Replay) -> Result<()> {
    let (pipeline, control) = (playback.pipeline, playback.control);
    let (progress, stop) = (control.bytes_done.clone(), control.stop.clone());
    let options =
        Options { date: replay.date, progress, stop, ..tables::file_options(&pipeline.config) };
    let open_tables = |date| {
        let options = Options { date, ..options.clone() };
        let open = |(name, path): &(String, std::path::PathBuf)| {
            TableInput::open(&pipeline.blueprint, name, path, &options)
        };
        replay.tables.iter().map(open).collect::<Result<Vec<_>>>()
    };
    // Before the market files, which may take minutes to give their first tick.
    let tables = open_tables(replay.date)?;
    let mut market = (!replay.inputs.is_empty())
        .then(|| MarketFiles::open(&replay.inputs, &options))
        .transpose()?;
    let table_bytes =
        replay.tables.iter().filter_map(|(_, path)| path.metadata().ok()).map(|file| file.len());
    control
        .bytes_total
        .store(table_bytes.chain(market.as_ref().map(MarketFiles::total_bytes)).sum(), Relaxed);
    let store = replay.data_dir.as_deref().map(Store::lock).transpose()?.map(Arc::new);

    let (mut run, mut today) = (Run { playback, store, tables }, None::<FileDay>);
    while let Some(batch) = market.as_mut().map(MarketFiles::next_batch).transpose()?.flatten()
        && !control.is_stopping()
    {
        let Some(first) = batch.ticks.first() else { continue };
        if today.is_none() && replay.date.is_none() {
            // Left in 1970, times of day would come before every tick, and joins would see ahead.
            run.tables = open_tables(Some(batch.date))?;
        }
        if let Some(yesterday) = today.take_if(|today| today.day.date != batch.date) {
            let midnight = pipeline.config.recipe.zone.midnight(batch.date);
            run.finish_day(
                yesterday,
                midnight.map_or(first.time, |midnight| Timestamp(midnight.0 - 1)),
            )?;
        }
        let today = match &mut today {
            Some(today) => today,
            None => {
                let unnumbered = Tick { sym: Default::default(), ..*first };
                let first =
                    [unnumbered.as_bytes(), batch.symbols.name(first.sym).as_bytes()].concat();
                today.insert(run.start_day(batch.date, &first)?)
            }
        };
        run.submit_ticks(today, &batch)?;
    }
    // Users' tables alone make one day, however many dates they span.
    let today = match today {
        Some(today) => today,
        None => {
            let first_time = run
                .tables
                .iter()
                .filter_map(TableInput::next_time)
                .filter(|time| !time.is_null())
                .min();
            let date =
                pipeline.config.recipe.zone.local(first_time.unwrap_or_else(Timestamp::now)).date();
            let first: Vec<u8> = run.tables.iter().flat_map(TableInput::next_bytes).collect();
            if first.is_empty() {
                run.store = None;
            }
            run.start_day(replay.date.unwrap_or(date), &first)?
        }
    };
    run.finish_day(today, Timestamp(i64::MAX))
}

impl Run<'_, '_> {
    /// `first` is the day's first row, by which its journal is known again.
    pub fn start_day(&mut self, date: Date, first: &[u8]) -> Result<FileDay> {
        let (pipeline, meter) = (self.playback.pipeline, Arc::<Meter>::default());
        let (mut recorder, mut created, mut overlap, mut lineage) =
            (Recorder::Off, None, None, None);
        if let Some(store) = &self.store {
            let start = day_start(pipeline, crc32fast::hash(first).max(1));
            let (mut own, mut others) = (None, Vec::new());
            for day in store.days()?.into_iter().filter(|day| day.date == date) {
                if day.open()?.start().files == start.files {
                    own = Some(day)
                } else {
                    others.push(day)
                }
            }
            overlap = Overlap::of(&others)?;
            let own = match own {
                Some(own) => own,
                None => created.insert(store.create(date, &start)?).clone(),
            };
            let reader = own.open()?;
            check_recipe(
                pipeline,
                &own,
                reader.start(),
                "use the same configuration, or another --data-dir",
            )?;
            lineage = Some(reader.end().id);
            let interval = pipeline.config.journal.sync_interval;
            recorder = Recorder::for_files(store.clone(), own, interval, meter.journal.clone())?;
        }
        let mut day = self.playback.start_day(date, pipeline.blueprint.clone(), lineage, meter)?;
        day.recorder = recorder;
        tables::open_day(&mut day, &pipeline.config, 0)?;
        self.tables.iter_mut().for_each(TableInput::start_day);
        Ok(FileDay { day, map: SymbolMap::default(), created, overlap })
    }

    /// Removes the journal of a day that is refused.
    pub fn discard(&self, today: &FileDay) -> Result<()> {
        let mut journals = self.store.iter().zip(&today.created);
        Ok(journals.try_for_each(|(store, journal)| store.remove(journal))?)
    }

    pub fn submit_ticks(&mut self, today: &mut FileDay, batch: &Batch) -> Result<()> {
        if let Some(overlap) = &today.overlap
            && let Err(error) = overlap.check(batch.ticks, batch.symbols)
        {
            self.discard(today)?;
            return Err(error);
        }
        let FileDay { day, map, .. } = today;
        // One at a time when rows may come between them, or an interrupt while they are paced.
        let step = if self.tables.is_empty() && !self.playback.is_paced() { usize::MAX } else { 1 };
        for ticks in batch.ticks.chunks(step) {
            self.submit_rows(day, ticks[0].time)?;
            if self.playback.control.is_stopping() {
                break;
            }
            self.playback.submit_ticks(day, ticks, batch.symbols, map)?;
        }
        Ok(())
    }

    /// Submits the tables' rows up to `until`. Among equal times, the first file named goes first.
    fn submit_rows(&mut self, day: &mut Day, until: Timestamp) -> Result<()> {
        while !self.playback.control.is_stopping() {
            let waiting =
                self.tables.iter_mut().filter_map(|input| Some((input.next_time()?, input)));
            let Some((time, input)) =
                waiting.min_by_key(|(time, _)| *time).filter(|(time, _)| *time <= until)
            else {
                break;
            };
            self.playback.before_row(day, time)?;
            input.submit_next(day)?;
        }
        Ok(())
    }

    pub fn finish_day(&mut self, FileDay { mut day, .. }: FileDay, until: Timestamp) -> Result<()> {
        self.submit_rows(&mut day, until)?;
        // An interrupted day with a journal stays open, to be resumed.
        if self.store.is_none() || !self.playback.control.is_stopping() {
            day.end()?;
        }
        self.playback.close_day(day)
    }
}
