//! The inward half: from updates to the pipeline.
//!
//! Pushed rows come back through their tables' rings, which know nothing of updates. So the intake
//! remembers what it pushed and reads it back in that order: subscribers get a message for each
//! update, in order across tables, and a fast feed cannot lap its own subscribers.

use super::hub::Hub;
use crate::rows::{Table, Update};
use crate::wire::Value;
use crate::{Error, shown};
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use tickweir_client::{Backoff, InputTable, Producer};
use tickweir_schema::{Name, Reason, Rejected, Row, Tick, Timestamp};
use zerocopy::IntoBytes;

/// Records are made this many bytes at a time, which stay in cache.
const CHUNK_BYTES: usize = 64 * 1024;
/// The most rows that are pushed before any is read back: half of a push ring.
const MAX_AHEAD: usize = 2048;
/// How long rows that the pipeline has taken may take to appear, before it is held to have refused
/// them. Should they come later, they are only grouped differently.
const PATIENCE: Duration = Duration::from_millis(50);

/// Why a message had no effect.
pub struct Refusal {
    pub reason: Reason,
    pub table: String,
    pub detail: String,
}

impl Refusal {
    pub fn new(reason: Reason, table: &[u8], detail: impl ToString) -> Self {
        Self { reason, table: shown(table), detail: detail.to_string() }
    }
}

pub enum Failure {
    Refused(Refusal),
    /// Rows that it has not taken wait for its next start.
    PipelineStopped,
    Server(Error),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Server(error.into())
    }
}

struct Input {
    table: Table,
    target: InputTable,
    /// Where its rows come back one for one.
    topic: Option<usize>,
    chunk_rows: usize,
}

/// Rows that were pushed and have not come back.
struct Expected {
    topic: usize,
    rows: usize,
    ends_update: bool,
}

pub struct Intake {
    inputs: Vec<Input>,
    rejected: Option<InputTable>,
    records: Vec<u8>,
    pusher: Pusher,
}

struct Pusher {
    producer: Producer,
    expected: VecDeque<Expected>,
    /// Rows pushed since the rings were last read, and the most that they safely hold.
    ahead: usize,
    max_ahead: usize,
}

impl Intake {
    pub fn new(producer: Producer, tables: &[Table], hub: &Hub) -> Self {
        let input = |table: &Table| {
            let target = producer.table(table.name()).ok()?;
            // Ticks may be dropped as duplicates, or held back for a missing one.
            let topic = hub.topic(table.name().as_bytes()).filter(|_| table.name() != Tick::TABLE);
            let chunk_rows = (CHUNK_BYTES / table.record_size()).max(1);
            Some(Input { table: table.clone(), target, topic, chunk_rows })
        };
        let inputs = tables.iter().filter(|table| table.name() != Rejected::TABLE);
        Self {
            inputs: inputs.filter_map(input).collect(),
            rejected: producer.table(Rejected::TABLE).ok(),
            records: Vec::new(),
            pusher: Pusher { producer, expected: VecDeque::new(), ahead: 0, max_ahead: 1 },
        }
    }

    /// Pushes all of an update, or none of it.
    #[inline]
    pub fn update(&mut self, name: &[u8], data: Value, hub: &mut Hub) -> Result<(), Failure> {
        let Some(input) = self.inputs.iter().find(|input| input.table.name().as_bytes() == name)
        else {
            let names: Vec<_> = self.inputs.iter().map(|input| input.table.name()).collect();
            let detail = format!("is no table that takes updates; those are {}", names.join(", "));
            return Err(Failure::Refused(Refusal::new(Reason::UNKNOWN_TABLE, name, detail)));
        };
        let refuse = |detail| Failure::Refused(Refusal::new(Reason::INVALID, name, detail));
        let (records, rows) = (&mut self.records, input.chunk_rows.min(self.pusher.max_ahead));
        let mut update = Update::new(&input.table, data, Timestamp::now).map_err(refuse)?;
        if update.remaining() <= rows {
            update.next_records(&hub.outlet.day, rows, records).map_err(refuse)?;
            return self.pusher.push_records(input, records, true, hub);
        }
        // A long update is converted twice, so that it need never be held whole. The day may end
        // meanwhile, and must not change what its times mean.
        self.pusher.read_back(hub)?;
        let (mut trial, day) = (update.clone(), hub.outlet.day.clone());
        while trial.next_records(&day, rows, records).map_err(refuse)? {
            hub.pump()?;
        }
        while update.next_records(&day, rows, records).map_err(refuse)? {
            self.pusher.push_records(input, records, update.remaining() == 0, hub)?;
        }
        Ok(())
    }

    /// Keeps a refusal that its sender will not hear of.
    pub fn reject(&mut self, refusal: &Refusal, hub: &mut Hub) -> Result<(), Failure> {
        let Some(rejected) = &self.rejected else { return Ok(()) };
        let row = Rejected::new(refusal.reason, &refusal.table, &refusal.detail);
        let row = Rejected { time: Timestamp::now(), ..row };
        self.pusher.push(rejected, &[row.as_bytes(), Name::NULL.as_bytes()].concat(), hub)?;
        self.pusher.count(1, hub)
    }

    /// Passes on the rows that have been pushed.
    pub fn read_back(&mut self, hub: &mut Hub) -> Result<(), Failure> {
        self.pusher.read_back(hub)
    }

    /// Does that, and waits until the pipeline has taken everything.
    pub fn confirm(&mut self, hub: &mut Hub) -> Result<(), Failure> {
        self.pusher.confirm(hub)
    }
}

impl Pusher {
    #[inline]
    fn push_records(
        &mut self,
        input: &Input,
        records: &[u8],
        ends_update: bool,
        hub: &mut Hub,
    ) -> Result<(), Failure> {
        self.push(&input.target, records, hub)?;
        let rows = records.len() / input.table.record_size();
        let wanted = |&topic: &usize| rows > 0 && hub.topics[topic].is_wanted(&hub.outlet);
        if let Some(topic) = input.topic.filter(wanted) {
            self.expected.push_back(Expected { topic, rows, ends_update });
        }
        self.count(rows, hub)
    }

    #[inline]
    fn push(&mut self, table: &InputTable, mut records: &[u8], hub: &Hub) -> Result<(), Failure> {
        loop {
            records = self.producer.push_many(table, records)?;
            if records.is_empty() {
                return Ok(());
            }
            self.is_taken(hub)?;
        }
    }

    #[inline]
    fn count(&mut self, rows: usize, hub: &mut Hub) -> Result<(), Failure> {
        self.ahead += rows;
        if self.ahead >= self.max_ahead {
            self.confirm(hub)?;
        }
        Ok(())
    }

    fn confirm(&mut self, hub: &mut Hub) -> Result<(), Failure> {
        self.read_back(hub)?;
        loop {
            let is_taken = self.is_taken(hub)?;
            hub.pump()?;
            if is_taken {
                return Ok(());
            }
        }
    }

    /// Waits briefly for the pipeline to take every row.
    fn is_taken(&mut self, hub: &Hub) -> Result<bool, Failure> {
        use tickweir_client::Error::{TimedOut, WriterGone};
        match self.producer.flush(Duration::from_micros(200)) {
            Err(TimedOut | WriterGone) if hub.is_stopping() => Err(Failure::PipelineStopped),
            // A pipeline that is making its segments again is gone for a moment.
            Err(TimedOut | WriterGone) => Ok(false),
            flushed => Ok(flushed.map(|()| true)?),
        }
    }

    fn read_back(&mut self, hub: &mut Hub) -> Result<(), Failure> {
        (self.ahead, self.max_ahead) = (0, hub.safe_rows().min(MAX_AHEAD));
        let (mut backoff, mut taken_at) = (Backoff::default(), None);
        while let Some(next) = self.expected.front_mut() {
            let (topic, rows) = (next.topic, hub.read(next.topic, next.rows)?);
            next.rows -= rows;
            if next.rows == 0 && self.expected.pop_front().is_some_and(|done| done.ends_update) {
                hub.release(topic);
            }
            if rows > 0 {
                backoff.reset();
                taken_at = None;
                continue;
            }
            if backoff.is_sleeping() {
                hub.relay(|other| self.expected.iter().all(|awaited| awaited.topic != other))?;
                hub.send();
                let overdue = hub.topics[topic].day_ended
                    || self.is_taken(hub)?
                        && taken_at.get_or_insert_with(Instant::now).elapsed() > PATIENCE;
                if overdue {
                    hub.release(topic);
                    self.expected.clear();
                }
            }
            backoff.snooze();
        }
        Ok(())
    }
}
