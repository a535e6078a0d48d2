//! Giving a log, from the journal, the rows that it could not take from shared memory.

use super::{Log, Positions};
use crate::rows::{Day, Table};
use crate::wire::Put;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tickweir_schema::{Name, Symbols};

/// Opens the journal with this id, to derive the named tables again from the start of its day.
pub type Journals = Arc<dyn Fn(u64, Vec<String>) -> Result<Box<dyn Journal>, String> + Send + Sync>;

pub trait Journal {
    /// Adds the rows of one batch of inputs to `rows`.
    fn step(&mut self, rows: &mut Derived) -> Result<Step, String>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Batch,
    /// Nothing more has been written yet.
    CaughtUp,
    Ended,
}

/// Rows on their way from a journal to a log.
#[derive(Default)]
pub struct Derived {
    /// Packed rows, by table and ring.
    tables: Vec<Vec<Vec<u8>>>,
    /// Indexed by symbol id.
    names: Vec<Name>,
}

impl Derived {
    /// `table` is a place among those that the journal was opened for.
    pub fn push(&mut self, table: usize, ring: usize, row: &[u8], symbols: &Symbols) {
        self.names.extend(&symbols.names()[self.names.len() - 1..]);
        let rings = &mut self.tables[table];
        rings.resize_with(rings.len().max(ring + 1), Vec::new);
        rings[ring].extend_from_slice(row);
    }
}

pub struct Refill {
    journal: Box<dyn Journal>,
    derived: Derived,
    /// As `derived` orders them. Each has the number of the first row that is held of each ring, or
    /// `None` once the log has taken the table up again by itself.
    tables: Vec<(Table, Option<Vec<u64>>)>,
}

impl Refill {
    /// For those of `tables` in which `log` is behind.
    pub fn open<'a>(
        journals: &Journals,
        log: &Log,
        tables: impl IntoIterator<Item = &'a Table>,
    ) -> Result<Self, String> {
        let behind = tables.into_iter().filter(|table| log.is_behind_in(table.name()));
        let tables: Vec<_> = behind.map(|table| (table.clone(), Some(Vec::new()))).collect();
        let names = tables.iter().map(|(table, _)| table.name().to_owned()).collect();
        let derived = Derived { tables: vec![Vec::new(); tables.len()], names: vec![Name::NULL] };
        Ok(Self { journal: journals(log.journal(), names)?, derived, tables })
    }

    /// Whether it is deriving every table in which `log` is behind.
    pub fn covers(&self, log: &Log) -> bool {
        self.tables.iter().filter(|(_, first)| first.is_some()).count() == log.tables_behind()
    }

    /// Works for about `slice`. The log is whole in a table once it has reached `live` there, or
    /// with no `live`, once the journal has ended.
    pub fn work(
        &mut self,
        log: &mut Log,
        day: &Day,
        live: Option<&Positions>,
        slice: Duration,
    ) -> Result<(), String> {
        let start = Instant::now();
        loop {
            let step = self.journal.step(&mut self.derived)?;
            (0..self.tables.len()).for_each(|table| self.pass_on(table, log, day, live));
            match step {
                Step::Ended if live.is_none() => log.end_day(),
                Step::CaughtUp if live.is_none() => return Err("its day has not ended".to_owned()),
                // The journal is written a moment after its rows are published.
                Step::CaughtUp if log.tables_behind() > 0 => std::thread::sleep(slice / 8),
                Step::Batch | Step::CaughtUp | Step::Ended => {}
            }
            if log.tables_behind() == 0 || step == Step::Ended || start.elapsed() >= slice {
                return Ok(());
            }
        }
    }

    fn pass_on(&mut self, index: usize, log: &mut Log, day: &Day, live: Option<&Positions>) {
        let (Derived { tables, names }, (table, first)) =
            (&mut self.derived, &mut self.tables[index]);
        let (rings, size) = (&mut tables[index], table.schema().row_size);
        let Some(firsts) = first else { return rings.clear() };
        let live = live.and_then(|live| live.get(table.name()));
        firsts.resize(rings.len(), 0);
        let mut record = Vec::new();
        for (ring, (rows, first)) in rings.iter_mut().zip(firsts).enumerate() {
            // Rows beyond `live` wait, since subscribers have yet to get them.
            let limit = live.map_or(u64::MAX, |live| live[ring].max(*first));
            let end = limit.min(*first + (rows.len() / size) as u64);
            let next = log.next_row(table.name(), ring);
            let offset = |number: u64| (number - *first) as usize * size;
            if *next < end {
                let lacking = &rows[offset(std::mem::replace(next, end))..offset(end)];
                record.clear();
                record.put_list(3).put_symbol("upd").put_symbol(table.name());
                table.write_columns(lacking, names, day, &mut record);
                log.append(&record, &[]);
            }
            rows.drain(..offset(end));
            *first = end;
        }
        if live.is_some_and(|live| log.rejoin(table.name(), live)) {
            *first = None;
        }
    }
}
