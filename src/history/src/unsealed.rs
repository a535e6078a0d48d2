//! The rows of a journal that has not been sealed: a server's files if one is following it, or else
//! those of a replay made for the purpose.

use crate::columns::Converter;
use crate::error::{At, HistoryError, Result};
use crate::journal::{Journal, Replay};
use crate::piece::Part;
use crate::settings::Settings;
use crate::write_down::Files;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use tickweir_client::today::{Runs, Today, read_tail};
use tickweir_client::{Catalog, TableSpec};
use tickweir_pipeline::Followed;
use tickweir_schema::{Name, Schema, SymbolId, Symbols, Zone};

/// A replay takes as much memory as the pipeline, so a process makes one at a time.
static REPLAYING: Mutex<()> = Mutex::new(());

/// One table's files, opened at one moment.
struct Opened {
    rings: Vec<(Runs, Vec<u8>)>,
    symbols: Symbols,
}

pub(crate) struct Unsealed {
    data_dir: PathBuf,
    pub journal: Journal,
    /// The kept tables that the reader may want.
    pub catalog: Catalog,
    pub zone: Zone,
    deadline: Option<Instant>,
    replayed: Mutex<Option<Files>>,
}

impl Unsealed {
    /// The tables are those of `settings`, or else the server's, or else the journal's own.
    pub fn new(
        data_dir: &Path,
        journal: Journal,
        settings: Option<&Settings>,
        deadline: Option<Instant>,
    ) -> Result<Self> {
        let catalog = match Today::open(data_dir, journal.extent.id)? {
            Some(today) if settings.is_none() => today.catalog,
            _ => journal.kept(settings)?.0,
        };
        let (data_dir, zone) = (data_dir.to_owned(), Zone::named(&catalog.zone).at(data_dir)?);
        Ok(Self { data_dir, journal, catalog, zone, deadline, replayed: Mutex::default() })
    }

    pub fn schema(&self, table: &str) -> Option<&Schema> {
        self.catalog.tables.iter().map(|kept| &kept.schema).find(|schema| schema.name == table)
    }

    /// At least the rows that the journal held when it was listed.
    pub fn parts(&self, schema: &Schema, names: Option<&[Name]>) -> Result<Vec<Part>> {
        let Opened { rings, symbols } = match self.open_served(schema)? {
            Some(opened) => opened,
            None => self.open_replayed(schema)?,
        };
        let mut wanted = vec![names.is_none(); symbols.len() + 1];
        for id in names.into_iter().flatten().filter_map(|name| symbols.id(name)) {
            wanted[id.index()] = true;
        }
        let wanted = |symbol: SymbolId| wanted.get(symbol.index()) == Some(&true);
        let converter = Arc::new(Converter::new(schema, &self.zone, Arc::new(symbols)));
        let (mut parts, id) = (Vec::new(), self.journal.extent.id);
        for (runs, tail) in rings {
            parts.push(Part::of_runs(&converter, &runs, self.data_dir.clone(), id, wanted)?);
            parts.push(Part::of_rows(&converter, &tail, id, wanted));
        }
        Ok(parts)
    }

    fn open_served(&self, schema: &Schema) -> Result<Option<Opened>> {
        let Some(today) = Today::open(&self.data_dir, self.journal.extent.id)? else {
            return Ok(None);
        };
        let Some(table) = today.table(&schema.name) else { return Ok(None) };
        while today.progress().at(&today.folder.0)? < self.journal.extent.length {
            if !today.is_kept() {
                return Ok(None);
            }
            self.check_deadline()?;
            std::thread::sleep(Duration::from_millis(1));
        }
        let mut rings = Vec::new();
        for ring in 0..today.catalog.tables[table].rings {
            let Some((runs, tail)) = today.ring(table, ring)? else { return Ok(None) };
            rings.push((runs, read_tail(&tail, schema.row_size, 0).at(&today.folder.0)?));
        }
        Ok(today.symbols()?.map(|symbols| Opened { rings, symbols }))
    }

    fn open_replayed(&self, schema: &Schema) -> Result<Opened> {
        let mut replayed = self.replayed.lock().unwrap_or_else(PoisonError::into_inner);
        let files = match &mut *replayed {
            Some(files) => files,
            none => none.insert(self.replay()?),
        };
        let open = |file: &File| {
            let mut runs = Runs::new(file.try_clone()?, schema.row_size);
            runs.refresh().map(|()| (runs, Vec::new()))
        };
        let rings = files.runs(&schema.name).map(open).collect::<Result<_, _>>();
        Ok(Opened { rings: rings.at(&self.data_dir)?, symbols: files.symbols.clone() })
    }

    fn replay(&self) -> Result<Files> {
        let _turn = REPLAYING.lock().unwrap_or_else(PoisonError::into_inner);
        let (files, memory) =
            (Files::private(&self.data_dir, &self.catalog)?, Settings::default().buffer);
        let mut replay = Replay::start(&self.journal, &self.catalog, files, memory.as_u64())?;
        while replay.step()? == Followed::Batch {
            self.check_deadline()?;
        }
        replay.rows().close_runs();
        replay.finish()
    }

    fn check_deadline(&self) -> Result<()> {
        match self.deadline {
            Some(deadline) if Instant::now() > deadline => {
                Err(HistoryError::Behind(self.journal.day.to_string()))
            }
            _ => Ok(()),
        }
    }

    /// Spares a replay the work for other tables.
    pub fn narrow(&mut self, wanted: impl Fn(&str) -> bool) {
        self.catalog.tables.retain(|TableSpec { schema, .. }| wanted(&schema.name));
    }
}
