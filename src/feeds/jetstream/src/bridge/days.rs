//! The origin's journals, as one sequence of batches that can be entered at any point.

use super::RowTables;
use super::tail::{Packed, Tail};
use crate::Error;
use crate::error::{Failure, Result, refuse};
use crate::message::{DayId, Point, Span, Stamp};
use jiff::civil::Date;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tickweir_journal::{DayJournal, JournalError};
use tickweir_schema::Timestamp;

/// How many inputs are skipped between looks at the stop flag.
const STRIDE: u64 = 1 << 20;

pub(super) struct Days<'a> {
    data_dir: PathBuf,
    row_tables: RowTables,
    stop: &'a AtomicBool,
    /// Of the day being published or, with no `tail`, of the last one.
    pub stamp: Stamp,
    tail: Option<Tail>,
    /// Packed but not yet known to be in the stream. Keeping them spares reading the day again.
    pending: VecDeque<Packed>,
    /// The least date and part that the next day may have. Unset, it is the newest journal's.
    floor: Option<(Date, u32)>,
    /// The id and length of the journal that was last found to have no rows.
    rowless: (u64, u64),
}

impl<'a> Days<'a> {
    pub fn new(
        data_dir: PathBuf,
        from: Option<Date>,
        row_tables: RowTables,
        stop: &'a AtomicBool,
    ) -> Self {
        let (stamp, tail, pending, rowless) = Default::default();
        let floor = from.map(|date| (date, 1));
        Self { data_dir, row_tables, stop, stamp, tail, pending, floor, rowless }
    }

    pub fn is_between_days(&self) -> bool {
        self.tail.is_none()
    }

    pub fn pending(&self) -> Option<&Packed> {
        self.pending.front()
    }

    /// Packs another batch if fewer than `count` are pending, and the day has more.
    pub fn pack(&mut self, count: usize, max_bytes: usize) -> Result<()> {
        if self.tail.is_none() {
            self.open_next()?;
        }
        let Some(tail) = self.tail.as_mut().filter(|_| self.pending.len() < count) else {
            return Ok(());
        };
        match tail.pack(u64::MAX, max_bytes) {
            // A file that was cut and has grown again looks damaged from the old place.
            Err(Error::Journal(JournalError::Damaged { .. }))
                if tail.journal.open()?.skip_to_end().is_ok() =>
            {
                return Err(self.forget_tail());
            }
            packed => self.pending.extend(packed?),
        }
        Ok(())
    }

    /// Fails if what has been read of the journal may no longer be in it.
    pub fn check(&mut self) -> Result<()> {
        if self.tail.as_ref().is_some_and(Tail::is_stale) {
            Err(self.forget_tail())
        } else {
            Ok(())
        }
    }

    fn forget_tail(&mut self) -> Failure {
        (self.tail, self.pending) = (None, VecDeque::new());
        Failure::Passing(format!("the journal of {} has been cut or replaced", self.stamp.day))
    }

    /// The first pending batch is in the stream.
    pub fn confirm(&mut self) {
        if self.pending.pop_front().is_some_and(|batch| batch.ends_day) {
            self.finish_day(self.stamp);
        }
    }

    fn finish_day(&mut self, stamp: Stamp) {
        (self.stamp, self.tail, self.pending) = (stamp, None, VecDeque::new());
        self.floor = stamp.day.date().map(|date| (date, stamp.day.part.saturating_add(1)));
    }

    fn open_next(&mut self) -> Result<(), Error> {
        let journals = tickweir_journal::days(&self.data_dir)?;
        self.floor = self.floor.or(journals.last().map(|newest| (newest.date, newest.part)));
        let floor = self.floor;
        for journal in journals.into_iter().filter(|day| Some((day.date, day.part)) >= floor) {
            match self.is_ready(&journal) {
                Ok(true) => return self.begin(journal, self.stamp.day),
                // A day with no rows is deleted when it ends.
                Err(JournalError::Io { error, .. })
                    if error.kind() == std::io::ErrorKind::NotFound => {}
                other => drop(other?),
            }
        }
        Ok(())
    }

    /// A live day may yet vanish until it has rows, and a day of files may never be finished.
    fn is_ready(&mut self, journal: &DayJournal) -> Result<bool, JournalError> {
        let state = (journal.id()?, journal.file().metadata().map_or(0, |file| file.len()));
        if state == self.rowless {
            return Ok(false);
        }
        let is_live = journal.open()?.start().files == 0;
        let is_ready = if is_live { journal.has_rows()? } else { journal.is_ended()? };
        if !is_ready {
            self.rowless = state;
        }
        Ok(is_ready)
    }

    /// Starts a new edition.
    fn begin(&mut self, journal: DayJournal, previous: DayId) -> Result<(), Error> {
        let tail = Tail::open(journal, self.row_tables)?;
        let edition = (Timestamp::now().0 as u64).max(self.stamp.day.edition + 1);
        let day = DayId::new(edition, tail.id(), tail.journal.date, tail.journal.part);
        (self.stamp, self.tail, self.pending) =
            (Stamp { day, previous, start: 0 }, Some(tail), VecDeque::new());
        Ok(())
    }

    /// Goes on after `span`, which is all in the stream.
    pub fn go_after(&mut self, span: &Span) -> Result<()> {
        if span.ends_day == 1 {
            self.finish_day(span.stamp);
            return Ok(());
        }
        self.go_to(span.stamp, span.to).map(drop)
    }

    /// Makes `span`'s batch pending again, and says whether the journal still has it.
    pub fn repack(&mut self, span: &Span) -> Result<bool> {
        if !self.pending.iter().any(|batch| (batch.from, batch.to) == (span.from, span.to)) {
            self.pending.clear();
        }
        if !self.go_to(span.stamp, span.from)? {
            return Ok(false);
        }
        if let (Some(tail), None) = (&mut self.tail, self.pending.front()) {
            self.pending.extend(tail.pack(span.to.inputs, usize::MAX)?);
        }
        let is_same = self.pending.front().is_some_and(|batch| batch.to == span.to);
        if is_same { Ok(true) } else { self.replace_day().map(|()| false) }
    }

    /// Publishes `span`'s day again from its start or, if its journal is not here, the next.
    pub fn start_over(&mut self, span: &Span) -> Result<()> {
        if self.find(&span.stamp.day)?.is_none() {
            self.finish_day(span.stamp);
            // A standby that has taken over has the date's last journal, under any number.
            let (date, journals) = (span.stamp.day.date(), tickweir_journal::days(&self.data_dir)?);
            let own = journals.iter().rfind(|journal| Some(journal.date) == date);
            self.floor = own.map(|journal| (journal.date, journal.part)).or(self.floor);
        } else if self.go_to(span.stamp, span.to)? {
            self.go_to(span.stamp, Point::default())?;
        }
        Ok(())
    }

    fn find(&self, day: &DayId) -> Result<Option<DayJournal>, Error> {
        let mut journals = tickweir_journal::days(&self.data_dir)?.into_iter().rev();
        Ok(journals.find(|journal| journal.id().is_ok_and(|id| id == day.journal)))
    }

    /// False if the journal no longer leads to `point`, and so is to be published afresh.
    fn go_to(&mut self, stamp: Stamp, point: Point) -> Result<bool> {
        self.stamp = stamp;
        let is_this_day = |tail: &Tail| tail.id() == stamp.day.journal && !tail.is_stale();
        let tail = self.tail.take().filter(is_this_day);
        while self.pending.pop_front_if(|batch| tail.is_none() || batch.from != point).is_some() {}
        let tail = match tail {
            Some(tail) if !self.pending.is_empty() || tail.at.inputs <= point.inputs => tail,
            _ => match self.find(&stamp.day)? {
                Some(journal) => Tail::open(journal, self.row_tables)?,
                None => refuse!(
                    "the stream holds an unfinished day {} whose journal is not in {}. If it is \
                     another origin's, use another `stream`; to replace it, add --republish",
                    stamp.day,
                    self.data_dir.display()
                ),
            },
        };
        let tail = self.tail.insert(tail);
        if !self.pending.is_empty() {
            return Ok(true);
        }
        while tail.at.inputs < point.inputs
            && tail.skip_to(point.inputs.min(tail.at.inputs + STRIDE))?
        {
            // ORDER: the flag guards no data.
            if self.stop.load(Relaxed) {
                return Err(Failure::Stopped);
            }
        }
        if tail.at == point { Ok(true) } else { self.replace_day().map(|()| false) }
    }

    fn replace_day(&mut self) -> Result<()> {
        let Some(tail) = self.tail.take() else { return Ok(()) };
        tracing::warn!(
            "the journal of {} no longer holds what was published of it; publishing the day \
             afresh, which makes every downstream start it again",
            tail.journal
        );
        Ok(self.begin(tail.journal, self.stamp.previous)?)
    }
}
