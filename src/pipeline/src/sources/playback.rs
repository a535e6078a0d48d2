//! What replays of files and of journals share: starting days, pacing, and mapping symbols.

use super::Control;
use crate::blueprint::Blueprint;
use crate::cores::{Affinity, Cores};
use crate::day::{Day, Setting, Timing};
use crate::error::Result;
use crate::meter::Meter;
use crate::{Error, Output, Pacer, Pipeline, Speed, Summary};
use jiff::civil::Date;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tickweir_client::writer::{Claim, Publisher};
use tickweir_client::{WriterState, monotonic_ns};
use tickweir_schema::{Schema, SymbolId, Symbols, Tick, Timestamp, Value};

/// One batch in this many is timed.
const SAMPLE_EVERY: u32 = 8;

const LOOKAHEAD: usize = 8;

pub(super) struct Playback<'a> {
    pub pipeline: &'a Pipeline,
    pub control: &'a Control,
    pub summary: Summary,
    pub cores: Cores,
    output: Option<&'a Output>,
    speed: Option<Speed>,
    pacer: Option<Pacer>,
    batches: u32,
    timing: Option<Timing>,
    pinned: Option<Affinity>,
    /// Yesterday's segment, held until today's is in its place.
    previous: Option<Arc<Publisher>>,
    /// `None` if the rows go to `output`.
    claim: Option<Claim>,
}

impl<'a> Playback<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        speed: Option<Speed>,
        output: Option<&'a Output>,
        control: &'a Control,
    ) -> Result<Self> {
        let cores = pipeline.cores(false, output.is_some())?;
        let claim = output.is_none().then(|| Claim::take(&pipeline.config.instance)).transpose()?;
        let (summary, pacer, batches, timing, pinned, previous) = Default::default();
        Ok(Self {
            pipeline,
            control,
            summary,
            cores,
            output,
            speed,
            pacer,
            batches,
            timing,
            pinned,
            previous,
            claim,
        })
    }

    /// With a `lineage`, readers of an earlier run that had the same one carry on from their rows.
    pub fn start_day(
        &mut self,
        date: Date,
        blueprint: Arc<Blueprint>,
        lineage: Option<u64>,
        meter: Arc<Meter>,
    ) -> Result<Day> {
        let lineage = lineage.unwrap_or_else(|| fastrand::u64(1..));
        let publisher =
            self.claim.as_ref().map(|claim| self.pipeline.publisher(claim, &blueprint, date, 0, 0));
        let (cores, output) = (&self.cores, self.output);
        let day = Day::start(Setting {
            date,
            blueprint,
            cores,
            publisher: publisher.transpose()?,
            output,
            meter,
        })?;
        day.reveal(self.pipeline.config.shm_mode, lineage, None)?;
        self.control.ready.store(true, Relaxed);
        (self.previous, self.pacer) = (None, self.speed.map(Pacer::new));
        self.pinned = Some(self.cores.pin(0)?);
        Ok(day)
    }

    pub fn close_day(&mut self, day: Day) -> Result<()> {
        self.pinned = None;
        let meter = day.meter.clone();
        let state = if day.has_ended() { WriterState::DayEnded } else { WriterState::Stopped };
        self.previous = day.close(state)?;
        self.summary.add_day(&meter);
        Ok(())
    }

    pub fn is_paced(&self) -> bool {
        self.speed.is_some()
    }

    /// Submits ticks from a sorted source, whose dictionary is `symbols`.
    pub fn submit_ticks(
        &mut self,
        day: &mut Day,
        ticks: &[Tick],
        symbols: &Symbols,
        map: &mut SymbolMap,
    ) -> Result<()> {
        let sequencing = day.blueprint.recipe.keys.sequencing.files;
        for (index, tick) in ticks.iter().enumerate() {
            if let Some(later) = ticks.get(index + LOOKAHEAD) {
                day.sequencer.expect(map.0.get(later.sym.index()).copied().unwrap_or_default());
            }
            self.before_row(day, tick.time)?;
            let sym = map.map(tick.sym, symbols, day)?;
            day.submit_tick(tick, sym, sequencing, true);
        }
        Ok(())
    }

    /// Call before submitting each row: it commits a full batch, and waits for the row's time.
    #[inline(always)]
    pub fn before_row(&mut self, day: &mut Day, time: Timestamp) -> Result<()> {
        let due = self.pacer.as_mut().and_then(|pacer| pacer.due(time));
        if due.is_some() || day.is_batch_full() { self.next_batch(day, due) } else { Ok(()) }
    }

    #[inline(never)]
    fn next_batch(&mut self, day: &mut Day, due: Option<Instant>) -> Result<()> {
        day.commit(self.timing.take())?;
        while let Some(rest) = due.and_then(|due| due.checked_duration_since(Instant::now()))
            && !self.control.is_stopping()
            && !day.alarm().is_raised()
        {
            std::thread::sleep(rest.min(Duration::from_millis(50)));
        }
        self.batches = self.batches.wrapping_add(1);
        if self.batches.is_multiple_of(SAMPLE_EVERY) {
            let now = monotonic_ns();
            self.timing = Some(Timing { sent_at: now, arrived_at: now });
        }
        Ok(())
    }
}

/// From a source's own symbol ids to the day's.
#[derive(Default)]
pub(super) struct SymbolMap(Vec<SymbolId>);

impl SymbolMap {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline(always)]
    pub fn map(&mut self, id: SymbolId, source: &Symbols, day: &mut Day) -> Result<SymbolId> {
        match self.0.get(id.index()) {
            Some(&mapped) if !mapped.is_null() => Ok(mapped),
            _ => self.learn(id, source, day),
        }
    }

    #[cold]
    fn learn(&mut self, id: SymbolId, source: &Symbols, day: &mut Day) -> Result<SymbolId> {
        let mapped =
            day.intern(source.name(id)).map_err(|error| Error::Refused(error.to_string()))?;
        self.0.resize(source.len() + 1, SymbolId::NULL);
        if let Some(slot) = self.0.get_mut(id.index()) {
            *slot = mapped;
        }
        Ok(mapped)
    }

    #[inline]
    pub fn map_row(
        &mut self,
        row: &mut [u8],
        schema: &Schema,
        source: &Symbols,
        day: &mut Day,
    ) -> Result<()> {
        for column in schema.symbol_columns() {
            if let Value::Symbol(id) = column.get(row) {
                let mapped = Value::Symbol(self.map(id, source, day)?);
                column.set(row, mapped).expect("it is a symbol column");
            }
        }
        Ok(())
    }
}
