//! One day: its dictionary, its journal, its sequencer and its stages.
//!
//! A source calls [`Day::intern`] and [`Day::submit`] for a batch, then [`Day::commit`]. The
//! commit puts the batch in the journal's ring first, and only then runs it.

use crate::blueprint::Blueprint;
use crate::config::StageName;
use crate::cores::Cores;
use crate::error::{Result, refuse};
use crate::housekeeping::{self, Housekeeping};
use crate::meter::{Counter, Latency, Meter};
use crate::recorder::Recorder;
use crate::sequencer::Sequencer;
use crate::stages::{Alarm, BATCH, Batch, Delivery, Parts, Sample, Stages};
use crate::{Error, Output};
use jiff::civil::Date;
use std::sync::{Arc, PoisonError};
use tickweir_client::writer::Publisher;
use tickweir_client::{Sequencing, WriterState, monotonic_ns};
use tickweir_journal::{Reader, Record};
use tickweir_market::PagePool;
use tickweir_schema::*;
use zerocopy::IntoBytes;

/// Rows may be wide, and a batch must fit in half of the smallest input ring.
const BATCH_ROW_BYTES: usize = 256 << 10;

/// Where a day runs and where its rows go.
pub(crate) struct Setting<'a> {
    pub date: Date,
    pub blueprint: Arc<Blueprint>,
    pub cores: &'a Cores,
    /// With the tables that it holds.
    pub publisher: Option<(Publisher, Vec<TableId>)>,
    pub output: Option<&'a Output>,
    pub meter: Arc<Meter>,
}

/// When a timed batch left its source, and when it reached the sequencer.
#[derive(Clone, Copy)]
pub(crate) struct Timing {
    pub sent_at: u64,
    pub arrived_at: u64,
}

pub(crate) struct Day {
    pub date: Date,
    pub blueprint: Arc<Blueprint>,
    pub recorder: Recorder,
    pub meter: Arc<Meter>,
    pub sequencer: Sequencer,
    symbols: Symbols,
    published_symbols: usize,
    batch: Batch,
    inputs: u64,
    committed_inputs: u64,
    uncommitted_row_bytes: usize,
    ended: bool,
    /// The last one, and how many inputs other than symbols there were with it.
    bookmark: (Vec<u8>, u64),
    stages: Stages,
    housekeeping: Housekeeping,
    publisher: Option<Arc<Publisher>>,
}

impl Day {
    pub fn start(setting: Setting) -> Result<Self> {
        let Setting { date, blueprint, cores, publisher, output, meter } = setting;
        let recipe = &blueprint.recipe;
        let delivery = output.map(|output| deliver_to(output, date, &blueprint)).transpose()?;
        let (publisher, published) =
            publisher.map(|(publisher, tables)| (Arc::new(publisher), tables)).unzip();
        let pool = PagePool::default();
        let stages = Stages::start(Parts {
            blueprint: &blueprint,
            cores,
            publisher: publisher.as_deref(),
            published: published.as_deref().unwrap_or_default(),
            delivery,
            pool: &pool,
            meter: &meter,
        });
        Ok(Self {
            date,
            recorder: Recorder::Off,
            sequencer: Sequencer::new(
                &recipe.keys.sequencing,
                recipe.max_symbols(),
                cores.shards,
                meter.clone(),
            ),
            symbols: Symbols::with_limit(recipe.max_symbols()),
            published_symbols: 0,
            batch: Batch::new(cores.shards),
            inputs: 0,
            committed_inputs: 0,
            uncommitted_row_bytes: 0,
            ended: false,
            bookmark: (Vec::new(), 0),
            stages,
            housekeeping: Housekeeping::start(pool, meter.clone(), publisher.clone()),
            publisher,
            blueprint,
            meter,
        })
    }

    /// Lets readers in.
    pub fn reveal(&self, mode: u32, lineage: u64, journal: Option<u64>) -> Result<()> {
        let Some(publisher) = &self.publisher else { return Ok(()) };
        publisher.set_counters(Counter::ALL.iter().map(|&counter| self.meter.get(counter)));
        Ok(publisher.reveal(mode, lineage, journal)?)
    }

    /// Interns the symbols that the engines name. They must be the day's first.
    pub fn intern_literals(&mut self) -> Result<()> {
        for name in self.blueprint.clone().plan.symbols() {
            self.intern(name).map_err(|error| Error::Refused(error.to_string()))?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn symbol(&self, name: &Name) -> Option<SymbolId> {
        self.symbols.id(name)
    }

    #[inline(always)]
    pub fn intern(&mut self, name: &Name) -> Result<SymbolId, SymbolError> {
        self.symbols.id(name).map_or_else(|| self.add_symbol(name), Ok)
    }

    #[cold]
    fn add_symbol(&mut self, name: &Name) -> Result<SymbolId, SymbolError> {
        let id = self.symbols.intern(name)?;
        self.recorder.append(&Record::Symbol(*name));
        self.sequencer.add_symbol(name);
        self.inputs += 1;
        Ok(id)
    }

    /// Any record but a symbol. A row must have its table's size, and this day's symbol ids.
    #[inline(always)]
    pub fn submit(&mut self, record: Record) {
        self.recorder.append(&record);
        self.inputs += 1;
        match record {
            Record::Tick { tick, sequencing, sorted } => {
                self.sequencer.tick(&tick, tick.sym, sequencing, sorted, &mut self.batch)
            }
            Record::Row { table, row } => {
                self.uncommitted_row_bytes += row.len();
                self.sequencer.row(table, row, &mut self.batch);
            }
            Record::Timer(wall) => self.sequencer.timer(wall, &mut self.batch),
            Record::EndOfDay => {
                self.sequencer.end_day(&mut self.batch);
                self.ended = true;
            }
            Record::Bookmark(place) => {
                place.clone_into(&mut self.bookmark.0);
                self.bookmark.1 = self.inputs - self.symbols.len() as u64;
            }
            Record::Symbol(_) => unreachable!("symbols go through `intern`"),
        }
    }

    /// Submits `tick` as a tick of `sym`, with no copy made on the way.
    #[inline(always)]
    pub fn submit_tick(
        &mut self,
        tick: &Tick,
        sym: SymbolId,
        sequencing: Sequencing,
        sorted: bool,
    ) {
        self.recorder.append_tick(tick, sym, sequencing, sorted);
        self.inputs += 1;
        self.sequencer.tick(tick, sym, sequencing, sorted, &mut self.batch);
    }

    /// For input that cannot be made into a record.
    #[cold]
    pub fn reject(&mut self, rejected: &Rejected) {
        self.submit(Record::Row { table: TableId::REJECTED, row: rejected.as_bytes() });
    }

    #[inline(always)]
    pub fn is_batch_full(&self) -> bool {
        self.inputs - self.committed_inputs >= BATCH as u64
            || self.uncommitted_row_bytes >= BATCH_ROW_BYTES
    }

    #[inline]
    pub fn commit(&mut self, timing: Option<Timing>) -> Result<()> {
        self.recorder.commit()?;
        let names = &self.symbols.names()[self.published_symbols..];
        for name in names {
            self.published_symbols += 1;
            if let Some(publisher) = &self.publisher {
                publisher.add_symbol(SymbolId(self.published_symbols as u32), name);
            }
        }
        let sample =
            timing.map(|timing| Sample { sent_at: timing.sent_at, handed_at: monotonic_ns() });
        self.stages.run(&mut self.batch, names, self.sequencer.number(), sample)?;
        if let Some((timing, sample)) = timing.zip(sample) {
            self.meter.record(
                Latency::Stage(StageName::Sequencer),
                sample.handed_at.saturating_sub(timing.arrived_at),
            );
        }
        (self.committed_inputs, self.uncommitted_row_bytes) = (self.inputs, 0);
        self.meter.set(Counter::Inputs, self.inputs);
        self.sequencer.report();
        Ok(())
    }

    /// Applies the next batch of this day's own journal, and says whether there was one.
    pub fn recover_batch(&mut self, reader: &mut Reader) -> Result<bool> {
        let Some(mut records) = reader.next_batch()? else { return Ok(false) };
        loop {
            if self.is_batch_full() {
                self.commit(None)?;
            }
            if !self.ended
                && let Some((tick, sequencing, sorted)) = records.next_tick()
            {
                self.sequencer.expect(records.guess_later_symbol());
                self.submit_tick(tick, tick.sym, sequencing, sorted);
                continue;
            }
            let Some(record) = records.next() else { break };
            let fits = match record {
                _ if self.ended => false,
                Record::Symbol(name) => {
                    self.symbols.id(&name).is_none() && self.add_symbol(&name).is_ok()
                }
                Record::Row { table, row } if !self.is_whole_row(table, row) => false,
                record => {
                    self.submit(record);
                    true
                }
            };
            if !fits {
                refuse!(
                    "input {} of the journal of {} does not fit its own configuration",
                    self.inputs + 1,
                    self.date
                );
            }
        }
        self.commit(None).map(|()| true)
    }

    fn is_whole_row(&self, table: TableId, row: &[u8]) -> bool {
        let is_known = |column: &Column| match column.get(row) {
            Value::Symbol(id) => id.index() <= self.symbols.len(),
            _ => true,
        };
        self.blueprint.row_inputs().any(|input| input == table) && {
            let schema = self.blueprint.schema(table);
            row.len() == schema.row_size && schema.symbol_columns().all(is_known)
        }
    }

    pub fn inputs(&self) -> u64 {
        self.inputs
    }

    /// The last bookmark, which is empty if there is none, and the ticks, rows and timers since.
    pub fn bookmark(&self) -> (&[u8], u64) {
        (&self.bookmark.0, self.inputs - self.symbols.len() as u64 - self.bookmark.1)
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn alarm(&self) -> &Arc<Alarm> {
        self.stages.alarm()
    }

    pub fn found_segment_deleted(&self) -> bool {
        self.housekeeping.found_segment_deleted()
    }

    /// Flushes runs and windows, unless that has been done.
    pub fn end(&mut self) -> Result<()> {
        if !self.ended {
            self.submit(Record::EndOfDay);
        }
        self.commit(None)
    }

    /// Drains the stages and the journal, and leaves `state` for readers. What is returned holds
    /// the segment, so that they can be sent to its successor rather than told of a dead writer.
    pub fn close(mut self, state: WriterState) -> Result<Option<Arc<Publisher>>> {
        self.commit(None)?;
        let Self { stages, housekeeping, recorder, publisher, meter, ended, .. } = self;
        stages.drain()?;
        drop(housekeeping);
        // Before the seal, so that a sealed journal never leaves readers waiting for its last rows.
        publisher.iter().for_each(|publisher| publisher.set_state(state));
        recorder.close(ended)?;
        publisher.iter().for_each(|publisher| housekeeping::publish(&meter, publisher));
        Ok(publisher)
    }
}

fn deliver_to(output: &Output, date: Date, blueprint: &Blueprint) -> Result<Delivery> {
    let tables = output.tables.iter().map(|name| blueprint.find(name).map_err(Error::Refused));
    let tables = tables.collect::<Result<Vec<_>>>()?;
    let schemas: Vec<_> = tables.iter().map(|&table| blueprint.schema(table).clone()).collect();
    let mut consumer = output.consumer.lock().unwrap_or_else(PoisonError::into_inner);
    consumer.start_day(date, &schemas, &blueprint.recipe.zone).map_err(Error::Consumer)?;
    Ok(Delivery { consumer: output.consumer.clone(), tables })
}
