//! Pushing rows into a pipeline.

use crate::push::{self, PREFIX_BYTES, Prefix, PushRing, Record, SHORT, SLOT_BYTES, SLOTS};
use crate::segment::{Access, Segment, WRITER_LOCK, prefetch_slot, store_bytes};
use crate::short_tick::ShortTick;
use crate::tables::check_schema;
use crate::wait::Every;
use crate::{Backoff, Catalog, Error, Instance, Market, Sequencing, monotonic_ns};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tickweir_schema::{Name, Row, Schema, Tick};
use zerocopy::IntoBytes;

/// One row in this many carries its sending time. Timing delays it, so they must be well under 1%.
const SAMPLE_EVERY: u64 = 256;
/// Beyond the slots that the pipeline is polling.
const PREFETCH_SLOTS: u64 = 16;

/// A table that takes pushed rows.
#[derive(Clone, Debug)]
pub struct InputTable {
    schema: Schema,
    fingerprint: u32,
    names: usize,
}

impl InputTable {
    fn new(schema: Schema) -> Self {
        Self { fingerprint: schema.fingerprint(), names: schema.symbol_columns().count(), schema }
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    #[inline]
    fn slots(&self) -> u64 {
        let bytes = PREFIX_BYTES + self.schema.row_size + self.names * Name::MAX_BYTES;
        bytes.div_ceil(SLOT_BYTES) as u64
    }
}

/// A ring of this producer's own. Once a push returns, the row is the pipeline's: it is applied or
/// listed in `rejected`, exactly once, even if either side is killed.
pub struct Producer {
    instance: Instance,
    segment: Segment,
    ring: PushRing,
    head: u64,
    /// The tail when last read; reading it costs a cache miss.
    known_tail: u64,
    sequencing: Sequencing,
    inputs: Vec<Schema>,
    /// `None` if the pipeline's `tick` is not ours.
    tick_fingerprint: Option<u32>,
    buffer: Vec<u8>,
    pushed: u64,
    segment_check: Every<100>,
}

impl Producer {
    /// Waits up to `timeout` for the pipeline to start, and claims a ring.
    pub fn connect(instance: &str, timeout: Duration) -> Result<Self, Error> {
        Market::connect_within(instance, timeout)?.producer()
    }

    pub(crate) fn new(instance: Instance, catalog: &Catalog) -> Result<Self, Error> {
        let (segment, ring, head) = claim(&instance)?;
        let inputs = catalog.tables.iter().filter(|table| table.input);
        let inputs: Vec<_> = inputs.map(|table| table.schema.clone()).collect();
        let tick = Tick::schema();
        Ok(Self {
            tick_fingerprint: inputs.contains(&tick).then(|| tick.fingerprint()),
            known_tail: segment.load(ring.tail()),
            sequencing: Sequencing::default(),
            buffer: push::record_buffer(),
            pushed: 0,
            segment_check: Every::default(),
            instance,
            segment,
            ring,
            head,
            inputs,
        })
    }

    /// Says what the sequence numbers of later ticks promise.
    pub fn set_sequencing(&mut self, sequencing: Sequencing) {
        self.sequencing = sequencing;
    }

    /// For made-up rows: those still in the ring when both sides have gone are dropped, and never
    /// reach the instance's next pipeline.
    pub fn set_disposable(&mut self) {
        self.segment.store(self.ring.disposable(), 1);
    }

    pub fn table(&self, name: &str) -> Result<InputTable, Error> {
        let schema = self.inputs.iter().find(|schema| schema.name == name);
        schema.cloned().map(InputTable::new).ok_or_else(|| Error::NotAnInput(name.to_owned()))
    }

    /// Pushes a tick of `symbol`; its `sym` and `exchange` are ignored. Waits while the ring is
    /// full, and gives [`Error::WriterGone`], without taking the tick, if nothing is emptying it.
    #[inline]
    pub fn push_tick(&mut self, symbol: &Name, tick: &Tick) -> Result<(), Error> {
        const _: () = assert!(PREFIX_BYTES + size_of::<Tick>() + Name::MAX_BYTES <= SLOT_BYTES);
        let Some(fingerprint) = self.tick_fingerprint else {
            return check_schema(self.table(Tick::TABLE)?.schema(), &Tick::schema());
        };
        self.make_room(1)?;
        let prefix = self.prefix(fingerprint, size_of::<Tick>() + Name::MAX_BYTES);
        let payload = self.ring.payload(&self.segment, self.head);
        if prefix.sent_at == 0
            && let Some(short) = ShortTick::of(symbol, tick, self.sequencing)
        {
            store_bytes(payload, short.as_bytes());
            self.commit(1, SHORT);
            return Ok(());
        }
        store_bytes(payload, prefix.as_bytes());
        store_bytes(&payload[PREFIX_BYTES / 8..], tick.as_bytes());
        store_bytes(&payload[(PREFIX_BYTES + size_of::<Tick>()) / 8..], symbol.as_bytes());
        self.commit(1, 0);
        Ok(())
    }

    /// Pushes a row of any input table, with a name for each of its symbol columns in their order.
    /// Waits as [`Producer::push_tick`] does.
    #[inline]
    pub fn push(&mut self, table: &InputTable, row: &[u8], names: &[Name]) -> Result<(), Error> {
        let body = row.len() + size_of_val(names);
        let fits = PREFIX_BYTES + body <= push::MAX_RECORD_BYTES;
        if row.len() != table.schema.row_size || names.len() != table.names || !fits {
            let Schema { name, row_size, .. } = &table.schema;
            let names = table.names;
            return Err(Error::Usage(format!("`{name}` takes {row_size} bytes and {names} names")));
        }
        let bytes = PREFIX_BYTES + body;
        self.make_room(bytes.div_ceil(SLOT_BYTES) as u64)?;
        let prefix = self.prefix(table.fingerprint, body);
        self.buffer[..PREFIX_BYTES].copy_from_slice(prefix.as_bytes());
        self.buffer[PREFIX_BYTES..][..row.len()].copy_from_slice(row);
        self.buffer[PREFIX_BYTES + row.len()..bytes].copy_from_slice(names.as_bytes());
        let slots = store_record(&self.segment, self.ring, self.head, &self.buffer[..bytes]);
        self.commit(slots, 0);
        Ok(())
    }

    /// Pushes as many of `records` as there is room for, without waiting, and gives the others. A
    /// record is a row followed by its names. The pipeline finds them together, which is faster.
    pub fn push_many<'a>(
        &mut self,
        table: &InputTable,
        records: &'a [u8],
    ) -> Result<&'a [u8], Error> {
        let (body, slots) = (table.schema.row_size + table.names * Name::MAX_BYTES, table.slots());
        if !records.len().is_multiple_of(body) || PREFIX_BYTES + body > push::MAX_RECORD_BYTES {
            let name = &table.schema.name;
            return Err(Error::Usage(format!("`{name}` takes records of {body} bytes")));
        }
        let mut count = (records.len() / body) as u64;
        if !self.has_slots(count * slots) {
            count = self.free_slots() / slots;
        }
        let (taken, others) = records.split_at(count as usize * body);
        for (index, record) in (0..).zip(taken.chunks_exact(body)) {
            let position = self.head + index * slots;
            self.prefetch_after(position);
            let prefix = self.prefix(table.fingerprint, body);
            let (first, more) = record.split_at(body.min(SLOT_BYTES - PREFIX_BYTES));
            let payload = self.ring.payload(&self.segment, position);
            store_bytes(payload, prefix.as_bytes());
            store_bytes(&payload[PREFIX_BYTES / 8..], first);
            store_record(&self.segment, self.ring, position + 1, more);
        }
        // In order: if this process dies among them, no stamp may lie beyond a missing one.
        for _ in 1..count {
            self.segment.store(self.ring.stamp(self.head), self.head + 1);
            self.head += slots;
        }
        if count > 0 {
            self.commit(slots, 0);
        }
        Ok(others)
    }

    /// Whether a row of `table` could be pushed without waiting.
    #[inline]
    pub fn has_room(&mut self, table: &InputTable) -> bool {
        self.has_slots(table.slots())
    }

    /// Waits until [`Producer::has_room`], for a caller that must not block in a push.
    pub fn wait_for_room(&mut self, table: &InputTable, timeout: Duration) -> Result<(), Error> {
        self.wait_for_slots(table.slots(), timeout)
    }

    /// Whether a tick could be pushed without waiting.
    #[inline]
    pub fn has_room_for_tick(&mut self) -> bool {
        self.has_slots(1)
    }

    /// Waits until the pipeline has taken every row pushed so far.
    pub fn flush(&mut self, timeout: Duration) -> Result<(), Error> {
        self.wait_for_slots(SLOTS, timeout)
    }

    /// Asks the pipeline to end the day, after the rows pushed so far.
    pub fn end_day(&mut self) -> Result<(), Error> {
        self.flush(Duration::MAX)?;
        if !self.segment.is_locked(WRITER_LOCK) {
            return Err(Error::NotRunning(self.instance.to_string()));
        }
        // ORDER: the request carries no data; the flush has already seen the rows taken.
        self.segment.words()[push::END_DAY_REQUESTS].fetch_add(1, Relaxed);
        Ok(())
    }

    #[inline]
    fn prefix(&mut self, fingerprint: u32, body: usize) -> Prefix {
        let sent_at = if self.pushed.is_multiple_of(SAMPLE_EVERY) { monotonic_ns() } else { 0 };
        self.pushed += 1;
        let (bytes, sequencing) = ((PREFIX_BYTES + body) as u16, self.sequencing as u8);
        Prefix { fingerprint, bytes, sequencing, reserved: 0, sent_at }
    }

    #[inline]
    fn commit(&mut self, slots: u64, form: u64) {
        self.segment.store(self.ring.stamp(self.head), (self.head + 1) | form);
        self.head += slots;
        self.prefetch_after(self.head);
        if self.segment_check.is_due() {
            // The row is safe in the old ring; a failure to move shows when that fills.
            let _ = self.follow_segment();
        }
    }

    #[inline(always)]
    fn prefetch_after(&self, position: u64) {
        let slot = self.ring.stamp(position + PREFETCH_SLOTS);
        prefetch_slot(&self.segment.words()[slot..], SLOT_BYTES);
    }

    #[inline]
    fn has_slots(&mut self, slots: u64) -> bool {
        if self.free_slots() < slots {
            self.known_tail = self.segment.load(self.ring.tail());
        }
        self.free_slots() >= slots
    }

    #[inline]
    fn free_slots(&self) -> u64 {
        SLOTS.saturating_sub(self.head.wrapping_sub(self.known_tail))
    }

    #[inline]
    fn make_room(&mut self, slots: u64) -> Result<(), Error> {
        if self.has_slots(slots) { Ok(()) } else { self.wait_for_slots(slots, Duration::MAX) }
    }

    #[cold]
    fn wait_for_slots(&mut self, slots: u64, timeout: Duration) -> Result<(), Error> {
        let (mut backoff, start) = (Backoff::default(), Instant::now());
        while !self.has_slots(slots) {
            if backoff.is_sleeping() {
                // Asked before and after, since a writer lets go only once it has made another.
                let had_writer = self.segment.is_locked(WRITER_LOCK);
                self.follow_segment()?;
                if !had_writer && !self.segment.is_locked(WRITER_LOCK) && !self.has_slots(slots) {
                    return Err(Error::WriterGone);
                }
                if start.elapsed() > timeout {
                    return Err(Error::TimedOut);
                }
            }
            backoff.snooze();
        }
        Ok(())
    }

    /// If the segment was deleted and the pipeline has made another, takes the waiting rows there.
    #[cold]
    fn follow_segment(&mut self) -> Result<(), Error> {
        if self.segment.is_current() || self.segment.is_locked(WRITER_LOCK) {
            return Ok(());
        }
        let (segment, ring, mut head) = match claim(&self.instance) {
            Err(Error::NotRunning(_)) => return Ok(()),
            claimed => claimed?,
        };
        let mut position = self.ring.first_waiting(&self.segment);
        let tail = segment.load(ring.tail());
        if (head - tail) + (self.head - position) > SLOTS {
            return Ok(());
        }
        let mut buffer = push::record_buffer();
        while let Some((record, after)) = self.ring.read(&self.segment, position, &mut buffer) {
            let (bytes, form) = match &record {
                Record::Short(short) => (short.as_bytes(), SHORT),
                Record::Long(bytes) => (&buffer[..*bytes], 0),
            };
            let slots = store_record(&segment, ring, head, bytes);
            segment.store(ring.stamp(head), (head + 1) | form);
            (position, head) = (after, head + slots);
        }
        (self.segment, self.ring, self.head, self.known_tail) = (segment, ring, head, tail);
        Ok(())
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        // Rows in a deleted ring would go with this handle. Only `flush` can report a failure.
        if self.head != self.segment.load(self.ring.tail()) {
            let _ = self.follow_segment();
        }
    }
}

/// Writes all of a record but its stamp, and gives the slots that it took.
#[inline]
fn store_record(segment: &Segment, ring: PushRing, head: u64, record: &[u8]) -> u64 {
    for (position, part) in (head..).zip(record.chunks(SLOT_BYTES)) {
        store_bytes(ring.payload(segment, position), part);
    }
    record.len().div_ceil(SLOT_BYTES) as u64
}

/// Locks a free ring, and finds the end of the records that an earlier producer left in it.
fn claim(instance: &Instance) -> Result<(Segment, PushRing, u64), Error> {
    let path = instance.path(push::PART);
    let segment = Segment::open(&path, Access::ReadWrite, push::SIGNATURE)?;
    let segment = segment.ok_or_else(|| Error::NotRunning(instance.to_string()))?;
    if segment.words().len() < push::WORDS {
        return Err(Error::Damaged(path));
    }
    let ring = (0..push::RINGS).map(PushRing).find(|ring| segment.try_lock(ring.lock()));
    let ring = ring.ok_or(Error::NoFreeRing(push::RINGS))?;
    // ORDER: the bit only says where to look; each record has its own release.
    segment.words()[push::CLAIMED].fetch_or(1 << ring.0, Relaxed);
    segment.store(ring.disposable(), 0);
    let head = ring.head(&segment);
    Ok((segment, ring, head))
}
