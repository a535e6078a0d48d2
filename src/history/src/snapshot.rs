//! Reading tables across sealed and unsealed days.

use crate::bundle::Bundle;
use crate::columns::{compact, declared};
use crate::error::{HistoryError, Result};
use crate::journal::Journal;
use crate::piece::{PIECE_ROWS, Piece};
use crate::sealed::{self, Mapped, SealedFile};
use crate::unsealed::Unsealed;
use arrow_schema::SchemaRef;
use jiff::civil::Date;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use tickweir_schema::{Name, Zone};

/// Some tables of a data directory. Each row is in it once, whatever is sealed meanwhile.
#[derive(Debug)]
pub struct Snapshot {
    names: BTreeSet<String>,
    tables: Vec<Table>,
    zone: Zone,
}

impl Snapshot {
    /// Opens those of `tables` that exist, in any letter case. Reading an unsealed day may mean
    /// waiting for the server, or replaying its journal; either gives up at `deadline`.
    pub fn take(data_dir: &Path, tables: &[&str], deadline: Option<Instant>) -> Result<Self> {
        Self::take_where(data_dir, deadline, |name| {
            tables.iter().any(|wanted| wanted.eq_ignore_ascii_case(name))
        })
    }

    pub fn take_where(
        data_dir: &Path,
        deadline: Option<Instant>,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        // Markers are read before files, so the files of a journal with a marker will be found.
        let journals = Journal::list(data_dir)?;
        let mut names = BTreeSet::new();
        let mut unsealed = Vec::new();
        for bundle in unsealed_bundles(data_dir, &journals)? {
            let mut day = Unsealed::new(data_dir, bundle, None, deadline)?;
            names.extend(day.catalog.tables.iter().map(|table| table.schema.name.clone()));
            day.narrow(&wanted);
            unsealed.push(Arc::new(day));
        }
        let root = sealed::root(data_dir);
        names.extend(sealed::list(&root)?.into_iter().filter(|name| root.join(name).is_dir()));
        let open = |name: &String| Table::open(data_dir, name, &unsealed);
        let tables: Vec<_> =
            names.iter().filter(|name| wanted(name)).map(open).collect::<Result<_>>()?;
        let zone = match unsealed.last() {
            Some(day) => day.zone.clone(),
            None => sealed_zone(data_dir, &names, &tables)?.unwrap_or_default(),
        };
        Ok(Self { names, tables, zone })
    }

    /// The market's zone.
    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// The tables that were opened.
    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    pub fn table(&self, name: &str) -> Result<&Table> {
        let exact = self.tables.iter().find(|table| table.name == name);
        let alike = || self.tables.iter().find(|table| table.name.eq_ignore_ascii_case(name));
        exact.or_else(alike).ok_or_else(|| {
            let known: Vec<_> = self.names.iter().map(String::as_str).collect();
            let known = if known.is_empty() { "none yet".to_owned() } else { known.join(", ") };
            HistoryError::NoTable { table: name.to_owned(), known }
        })
    }
}

fn unsealed_bundles(data_dir: &Path, journals: &[Journal]) -> Result<Vec<Bundle>> {
    let is_open = |journals: &[Journal]| journals.iter().any(|journal| !journal.is_sealed);
    let mut bundles = Vec::new();
    for same in journals.chunk_by(|a, b| a.day.date == b.day.date).filter(|same| is_open(same)) {
        // A damaged file is for a query of its own table to report.
        let files = sealed::load_date(data_dir, same[0].day.date)?.into_iter().flatten().collect();
        bundles.extend(Bundle::all(same[0].day.date, same, files)?);
    }
    bundles.retain(|bundle| is_open(&bundle.journals));
    Ok(bundles)
}

/// That of the newest day. The footer of a table that is `open` is likely to be needed anyway.
fn sealed_zone(data_dir: &Path, tables: &BTreeSet<String>, open: &[Table]) -> Result<Option<Zone>> {
    let mut days = Vec::new();
    for name in tables {
        match open.iter().find(|table| table.name == *name) {
            Some(table) => {
                days.extend(table.days.last_key_value().map(|(&date, day)| (date, Some(day), name)))
            }
            None => {
                days.extend(sealed::dates(data_dir, name)?.pop().map(|date| (date, None, name)))
            }
        }
    }
    days.sort_by_key(|&(date, day, _)| (date, day.is_some()));
    for (date, day, name) in days.into_iter().rev() {
        let files = match day {
            Some(day) => day.load(),
            None => Mapped::day(data_dir, name, date)?.iter().map(Mapped::load).collect(),
        };
        // A damaged file is for a query of its own table to report.
        let zone = files.iter().flatten().find_map(|file| Zone::named(&file.contents.zone).ok());
        if zone.is_some() {
            return Ok(zone);
        }
    }
    Ok(None)
}

#[derive(Clone, Default)]
struct Day {
    files: Vec<Mapped>,
    loaded: OnceLock<Vec<Arc<SealedFile>>>,
    unsealed: Vec<Arc<Unsealed>>,
}

impl Day {
    /// Reads the footers, once.
    fn load(&self) -> Result<Vec<Arc<SealedFile>>> {
        if let Some(files) = self.loaded.get() {
            return Ok(files.clone());
        }
        let files = self.files.iter().map(Mapped::load).collect::<Result<_>>()?;
        Ok(self.loaded.get_or_init(|| files).clone())
    }
}

#[derive(Clone)]
pub struct Table {
    name: String,
    days: BTreeMap<Date, Day>,
    key: Option<String>,
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.name)
    }
}

impl Table {
    fn open(data_dir: &Path, name: &str, unsealed: &[Arc<Unsealed>]) -> Result<Self> {
        let mut days = BTreeMap::<Date, Day>::new();
        for date in sealed::dates(data_dir, name)? {
            let files = Mapped::day(data_dir, name, date)?;
            if !files.is_empty() {
                days.entry(date).or_default().files = files;
            }
        }
        let mut key = None;
        for day in unsealed {
            if let Some(schema) = day.schema(name) {
                days.entry(day.bundle.date).or_default().unsealed.push(day.clone());
                key = schema.key().map(|key| key.name.clone());
            }
        }
        if let (None, Some(file)) = (&key, days.values().flat_map(|day| &day.files).next_back()) {
            key = match file.columns()?.index_of("sym") {
                Ok(_) => Some("sym".to_owned()),
                Err(_) => file.load()?.contents.key.clone(),
            };
        }
        Ok(Self { name: name.to_owned(), days, key })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The column that [`Table::pieces`] selects by.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    pub fn dates(&self) -> Vec<Date> {
        self.days.keys().copied().collect()
    }

    /// The columns that the table has had, oldest first, with repeats.
    pub fn schemas(&self) -> Result<Vec<SchemaRef>> {
        let mut schemas = Vec::new();
        for Day { files, unsealed, .. } in self.days.values() {
            schemas.extend(files.iter().map(Mapped::columns).collect::<Result<Vec<_>>>()?);
            let of =
                |day: &Arc<Unsealed>| Some(compact(&declared(day.schema(&self.name)?, &day.zone)));
            schemas.extend(unsealed.iter().filter_map(of));
        }
        Ok(schemas)
    }

    /// A day's Parquet files, oldest first, if they hold all of its rows.
    pub fn files(&self, date: Date) -> Option<Vec<&Path>> {
        let day = self.days.get(&date).filter(|day| day.unsealed.is_empty())?;
        Some(day.files.iter().map(|file| file.path.as_path()).collect())
    }

    /// A day's rows. Taken in order, the pieces give each symbol's rows in arrival order.
    ///
    /// With `symbols`, only theirs; but a file that another program wrote comes whole.
    pub fn pieces(&self, date: Date, symbols: Option<&[Name]>) -> Result<Vec<Piece>> {
        let Some(day) = self.days.get(&date) else { return Ok(Vec::new()) };
        let files = day.load()?;
        let is_held = |day: &Unsealed| files.iter().any(|file| day.bundle.is_held_by(file));
        let unsealed: Vec<_> = day.unsealed.iter().filter(|day| !is_held(day)).collect();
        let symbols_of = |key: Option<&str>| symbols.filter(|_| key.is_some() && key == self.key());

        let mut parts = Vec::new();
        for file in &files {
            let mut part = file.part()?;
            let wanted: Option<BTreeSet<_>> = symbols_of(part.key.as_deref())
                .map(|names| names.iter().filter_map(|name| part.symbols.id(name)).collect());
            // Rows that were sealed before their journal grew, or late ticks came, are out of date.
            part.spans.retain(|span| {
                wanted.as_ref().is_none_or(|wanted| wanted.contains(&span.symbol))
                    && !unsealed.iter().any(|day| day.bundle.has(span.journal))
            });
            parts.push(part);
        }
        for day in unsealed {
            if let Some(schema) = day.schema(&self.name) {
                parts.extend(day.parts(schema, symbols_of(schema.key().map(|key| &*key.name)))?);
            }
        }
        let spans =
            parts.iter().flat_map(|part| part.spans.iter().map(|&span| (&part.source, span)));
        Ok(Piece::group(spans, PIECE_ROWS).into_iter().flatten().collect())
    }
}
