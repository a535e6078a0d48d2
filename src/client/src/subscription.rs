//! Following one table, through laps, restarts and new days.

use crate::backfill::Backfill;
use crate::layout::header;
use crate::ring::{Ring, Slot};
use crate::segment::Access;
use crate::tables::{Tables, check_schema};
use crate::wait::Every;
use crate::{Backoff, Error, Instance, WriterState};
use std::collections::{HashSet, VecDeque};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tickweir_schema::{Name, Row, Schema, SymbolId, Symbols};
use zerocopy::FromBytes;

/// What a poll found. Each notice comes once, in its place among the rows; polling may go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Next<T> {
    Row(T),
    Empty,
    /// The writer overwrote this many rows, of any symbol, before they were read.
    Lapped {
        missed: u64,
    },
    /// The day's last row has come. Later rows have a new day's numbers and symbol ids.
    EndOfDay,
    /// Another writer has taken over. If it `continued` from the journal, rows go on with no gap
    /// or duplicate. If not, its rows and symbol ids start afresh.
    Restarted {
        continued: bool,
    },
    /// The writer has stopped or died, and all its rows have been read.
    WriterGone,
}

impl<T> Next<T> {
    #[inline]
    pub fn map<U>(self, row: impl FnOnce(T) -> U) -> Next<U> {
        match self {
            Self::Row(value) => Next::Row(row(value)),
            Self::Empty => Next::Empty,
            Self::Lapped { missed } => Next::Lapped { missed },
            Self::EndOfDay => Next::EndOfDay,
            Self::Restarted { continued } => Next::Restarted { continued },
            Self::WriterGone => Next::WriterGone,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Start {
    /// The next row published. A reader that was waiting for the pipeline, and subscribes within
    /// five seconds of its start, gets its first rows too.
    #[default]
    Now,
    /// The day's first row; `Lapped` reports those that the rings no longer hold.
    DayStart,
    /// These row numbers, one for each ring, as [`RawSubscription::positions`] gives them.
    At(Vec<u64>),
}

/// Which rows to deliver.
#[derive(Clone, Debug, Default)]
pub struct Subscribe {
    pub start: Start,
    /// Only these symbols, which need not have appeared yet.
    pub symbols: Option<Vec<Name>>,
}

struct Filter {
    key_offset: usize,
    names: HashSet<Name>,
    /// Indexed by symbol id, and filled in as ids are met.
    verdicts: Vec<Option<bool>>,
}

impl Filter {
    #[inline]
    fn admits(&mut self, row: &[u8], tables: &Tables) -> bool {
        let Ok((id, _)) = SymbolId::read_from_prefix(&row[self.key_offset..]) else { return false };
        (self.verdicts.get_mut(id.index())).is_some_and(|verdict| {
            *verdict.get_or_insert_with(|| self.names.contains(&tables.name(id)))
        })
    }
}

struct Cursor {
    ring: Ring,
    next: u64,
}

/// A subscription to a table whose schema is known only at run time.
///
/// Each symbol's rows come in order. Rows of different shards interleave as they are found.
pub struct RawSubscription {
    instance: Instance,
    tables: Arc<Tables>,
    schema: Schema,
    cursors: Vec<Cursor>,
    turn: usize,
    filter: Option<Filter>,
    symbols: Symbols,
    notices: VecDeque<Next<()>>,
    told_day_ended: bool,
    told_writer_gone: bool,
    health_check: Every<2>,
    missed: u64,
    backfill: Option<Box<Backfill>>,
}

impl RawSubscription {
    pub(crate) fn new(
        instance: Instance,
        tables: Arc<Tables>,
        table: &str,
        options: &Subscribe,
        was_waiting: bool,
    ) -> Result<Self, Error> {
        let (spec, layout) = tables.table(table)?;
        let now = |ring: &Ring| match ring.head(&tables.segment) {
            head if was_waiting && head < ring.capacity => 0,
            head => head,
        };
        let positions = match &options.start {
            Start::Now => layout.rings.iter().map(now).collect(),
            Start::DayStart => vec![0; spec.rings],
            Start::At(rows) if rows.len() == spec.rings && rows.iter().all(|&n| n < 1 << 62) => {
                rows.clone()
            }
            Start::At(_) => {
                let problem =
                    format!("`{table}` needs a row number for each of {} rings", spec.rings);
                return Err(Error::Usage(problem));
            }
        };
        let filter = |names: &Vec<Name>| -> Result<_, Error> {
            let key = spec.schema.key().ok_or_else(|| Error::NoKey(table.to_owned()))?;
            let verdicts = vec![None; tables.catalog.max_symbols + 1];
            Ok(Filter { key_offset: key.offset, names: names.iter().copied().collect(), verdicts })
        };
        Ok(Self {
            instance,
            schema: spec.schema.clone(),
            cursors: cursors(&layout.rings, positions),
            turn: 0,
            filter: options.symbols.as_ref().map(filter).transpose()?,
            symbols: Symbols::default(),
            notices: VecDeque::new(),
            told_day_ended: false,
            told_writer_gone: false,
            health_check: Every::default(),
            missed: 0,
            backfill: None,
            tables,
        })
    }

    /// From now on, rows that the rings no longer hold come from the history in `data_dir`, in
    /// their places, instead of `Lapped`. `tickweir history serve` must be keeping the table.
    ///
    /// While it is not running, a poll that needs it fails and loses nothing, and may be repeated.
    pub fn backfill_from(&mut self, data_dir: impl AsRef<Path>) -> Result<(), Error> {
        let journal = self.tables.segment.load(header::JOURNAL);
        let backfill = Backfill::new(data_dir.as_ref(), &self.schema, journal)?;
        self.backfill = Some(Box::new(backfill));
        Ok(())
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The name behind an id in a row that this subscription has just given.
    #[inline]
    pub fn name(&self, id: SymbolId) -> Name {
        self.tables.name(id)
    }

    /// The dictionary of the day that this subscription is reading.
    #[inline]
    pub fn symbols(&mut self) -> &Symbols {
        self.tables.sync_symbols(&mut self.symbols);
        &self.symbols
    }

    /// That day, as YYYYMMDD.
    pub fn day(&self) -> u32 {
        self.tables.segment.load(header::DAY) as u32
    }

    /// Equal for as long as row numbers and symbol ids keep their meaning.
    #[inline]
    pub fn lineage(&self) -> u64 {
        self.tables.segment.load(header::LINEAGE)
    }

    /// The number of the next row of each ring.
    pub fn positions(&self) -> Vec<u64> {
        self.cursors.iter().map(|cursor| cursor.next).collect()
    }

    /// Rows published and not yet read.
    pub fn backlog(&self) -> u64 {
        let behind = |at: &Cursor| at.ring.head(&self.tables.segment).saturating_sub(at.next);
        self.cursors.iter().map(behind).sum()
    }

    /// Passes over those rows, which do not count as missed.
    pub fn skip_backlog(&mut self) {
        for cursor in &mut self.cursors {
            cursor.next = cursor.ring.head(&self.tables.segment).max(cursor.next);
        }
    }

    /// All rows lost to laps so far.
    pub fn missed(&self) -> u64 {
        self.missed
    }

    /// Copies the next row into `row`, which must be exactly one row long.
    #[inline(always)]
    pub fn poll_into(&mut self, row: &mut [u8]) -> Result<Next<()>, Error> {
        assert_eq!(row.len(), self.schema.row_size, "the buffer must be one row long");
        if !self.notices.is_empty() {
            return Ok(self.notices.pop_front().unwrap_or(Next::Empty));
        }
        match self.take(row) {
            Slot::Copied => Ok(Next::Row(())),
            Slot::Overwritten if self.backfill.is_some() => self.fetch_lost_rows(row),
            Slot::Overwritten => Ok(self.skip_lost_rows()),
            Slot::NotYet if self.health_check.is_due() => self.check_writer(),
            Slot::NotYet => Ok(Next::Empty),
        }
    }

    /// The commonest case of [`Self::poll_into`], which needs no stack and makes no call: an
    /// unfiltered row is ready in the ring whose turn it is. After `false`, poll.
    #[inline(always)]
    pub fn try_next(&mut self, row: &mut [u8]) -> bool {
        let is_plain = self.notices.is_empty() && self.filter.is_none();
        let rings = self.cursors.len();
        let Some(cursor) = self.cursors.get_mut(self.turn) else { return false };
        let is_copied = is_plain
            && row.len() == self.schema.row_size
            && cursor.ring.read(self.tables.segment.words(), cursor.next, row) == Slot::Copied;
        if is_copied {
            cursor.next += 1;
            self.turn = if self.turn + 1 == rings { 0 } else { self.turn + 1 };
        }
        is_copied
    }

    /// Copies as many rows as are ready and fit, and gives their count. A notice comes alone.
    pub fn poll_batch(&mut self, rows: &mut [u8]) -> Result<Next<usize>, Error> {
        let mut rows = rows.chunks_exact_mut(self.schema.row_size);
        let Some(first) = rows.next() else {
            return Err(Error::Usage("the buffer is smaller than one row".to_owned()));
        };
        let next = self.poll_into(first)?;
        let copied = |slot: &Slot| *slot == Slot::Copied;
        Ok(next.map(|()| 1 + rows.map(|row| self.take(row)).take_while(copied).count()))
    }

    /// [`Self::poll_batch`], but gives `Empty` only after `timeout`. A long wait frees the core.
    pub fn wait_batch(&mut self, rows: &mut [u8], timeout: Duration) -> Result<Next<usize>, Error> {
        wait(timeout, || self.poll_batch(rows))
    }

    /// On `Overwritten`, `turn` is left at the ring that was lapped.
    #[inline(always)]
    fn take(&mut self, row: &mut [u8]) -> Slot {
        let (words, rings) = (self.tables.segment.words(), self.cursors.len());
        let mut empty_rings = 0;
        while empty_rings < rings {
            let cursor = &mut self.cursors[self.turn];
            let slot = cursor.ring.read(words, cursor.next, row);
            if slot == Slot::Overwritten
                && !self.backfill.as_ref().is_some_and(|old| old.copy(self.turn, cursor.next, row))
            {
                return slot;
            }
            self.turn = if self.turn + 1 == rings { 0 } else { self.turn + 1 };
            if slot == Slot::NotYet {
                empty_rings += 1;
                continue;
            }
            cursor.next += 1;
            if self.filter.as_mut().is_none_or(|filter| filter.admits(row, &self.tables)) {
                return Slot::Copied;
            }
            empty_rings = 0;
        }
        Slot::NotYet
    }

    #[cold]
    fn fetch_lost_rows(&mut self, row: &mut [u8]) -> Result<Next<()>, Error> {
        let journal = self.tables.segment.load(header::JOURNAL);
        while let Some(backfill) = &mut self.backfill
            && backfill.fetch(journal, self.turn, self.cursors[self.turn].next)?
        {
            match self.take(row) {
                Slot::Copied => return Ok(Next::Row(())),
                Slot::NotYet => break,
                Slot::Overwritten => {}
            }
        }
        Ok(Next::Empty)
    }

    #[cold]
    fn skip_lost_rows(&mut self) -> Next<()> {
        let cursor = &mut self.cursors[self.turn];
        let missed = cursor.ring.oldest(&self.tables.segment).saturating_sub(cursor.next).max(1);
        cursor.next += missed;
        self.missed += missed;
        Next::Lapped { missed }
    }

    #[cold]
    fn check_writer(&mut self) -> Result<Next<()>, Error> {
        if self.tables.is_beating() {
            return Ok(Next::Empty);
        }
        // In this order: a writer lets go of a segment only after its successor is in place.
        let (held, state) = (self.tables.is_held(), self.tables.declared_state());
        // Rows may have come between the empty poll and the writer's last word.
        if (held && state == WriterState::Running) || self.backlog() > 0 {
            return Ok(Next::Empty);
        }
        if state == WriterState::DayEnded && !std::mem::replace(&mut self.told_day_ended, true) {
            return Ok(Next::EndOfDay);
        }
        if !self.tables.segment.is_current()
            && let Some(successor) = Tables::open(&self.instance, Access::Read)?
        {
            self.move_to(successor)?;
        } else if !held && !std::mem::replace(&mut self.told_writer_gone, true) {
            return Ok(Next::WriterGone);
        }
        Ok(self.notices.pop_front().unwrap_or(Next::Empty))
    }

    fn move_to(&mut self, successor: Tables) -> Result<(), Error> {
        let (spec, layout) = successor.table(&self.schema.name)?;
        check_schema(&spec.schema, &self.schema)?;
        let lineage = self.tables.segment.load(header::LINEAGE);
        let mut positions = self.positions();
        if successor.segment.load(header::LINEAGE) == lineage && spec.rings == positions.len() {
            self.notices.push_back(Next::Restarted { continued: true });
        } else {
            if successor.segment.load(header::PREVIOUS_LINEAGE) != lineage {
                self.notices.push_back(Next::Restarted { continued: false });
            } else if !self.told_day_ended {
                // The day was finished in a generation that this reader never saw.
                let total: u64 = layout
                    .rings
                    .iter()
                    .map(|ring| ring.previous_day_rows(&successor.segment))
                    .sum();
                let missed = total.saturating_sub(positions.iter().sum());
                self.missed += missed;
                self.notices.extend((missed > 0).then_some(Next::Lapped { missed }));
                self.notices.push_back(Next::EndOfDay);
            }
            positions = vec![0; spec.rings];
            self.backfill.iter_mut().for_each(|backfill| backfill.forget());
            self.told_day_ended = false;
        }
        if let Some(filter) = &mut self.filter {
            filter.verdicts = vec![None; successor.catalog.max_symbols + 1];
        }
        (self.cursors, self.turn) = (cursors(&layout.rings, positions), 0);
        (self.symbols, self.told_writer_gone) = (Symbols::default(), false);
        self.tables = Arc::new(successor);
        Ok(())
    }
}

fn cursors(rings: &[Ring], positions: Vec<u64>) -> Vec<Cursor> {
    rings.iter().zip(positions).map(|(&ring, next)| Cursor { ring, next }).collect()
}

#[inline]
fn wait<T>(
    timeout: Duration,
    mut poll: impl FnMut() -> Result<Next<T>, Error>,
) -> Result<Next<T>, Error> {
    let (mut backoff, mut start) = (Backoff::default(), None);
    loop {
        match poll()? {
            Next::Empty if start.get_or_insert_with(Instant::now).elapsed() < timeout => {}
            next => return Ok(next),
        }
        backoff.snooze();
    }
}

/// A subscription that gives rows as `R`.
pub struct Subscription<R> {
    raw: RawSubscription,
    row: PhantomData<R>,
}

impl<R: Row> Subscription<R> {
    /// Checks that the table's rows are laid out as `R`.
    pub fn new(raw: RawSubscription) -> Result<Self, Error> {
        check_schema(raw.schema(), &R::schema())?;
        Ok(Self { raw, row: PhantomData })
    }

    /// Never blocks, and makes no system call while the writer is well.
    #[inline(always)]
    pub fn poll(&mut self) -> Result<Next<R>, Error> {
        let mut row = R::new_zeroed();
        Ok(self.raw.poll_into(row.as_mut_bytes())?.map(|()| row))
    }

    /// [`Self::poll`], but gives `Empty` only after `timeout`. A long wait frees the core.
    #[inline]
    pub fn wait(&mut self, timeout: Duration) -> Result<Next<R>, Error> {
        wait(timeout, || self.poll())
    }
}

impl<R> Deref for Subscription<R> {
    type Target = RawSubscription;

    fn deref(&self) -> &RawSubscription {
        &self.raw
    }
}

impl<R> DerefMut for Subscription<R> {
    fn deref_mut(&mut self) -> &mut RawSubscription {
        &mut self.raw
    }
}
