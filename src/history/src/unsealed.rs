//! The rows of journals that have not been sealed: a server's files if one is following a lone
//! journal, or else those of a replay made for the purpose.

use crate::bundle::Bundle;
use crate::error::{At, Result};
use crate::journal::{Recording, Replay};
use crate::late;
use crate::piece::{Opened, Part};
use crate::settings::Settings;
use crate::write_down::Files;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use tickweir_client::today::{Today, read_tail};
use tickweir_client::{Catalog, TableSpec};
use tickweir_schema::{Name, Schema, Zone};

/// A replay takes as much memory as the pipeline, so a process makes one at a time.
static REPLAYING: Mutex<()> = Mutex::new(());

pub(crate) struct Unsealed {
    data_dir: PathBuf,
    pub bundle: Bundle,
    /// The kept tables that the reader may want.
    pub catalog: Catalog,
    pub zone: Zone,
    deadline: Option<Instant>,
    replayed: Mutex<Option<Files>>,
}

impl Unsealed {
    /// The tables are those of `settings`, or else the server's, or else the journals' own.
    pub fn new(
        data_dir: &Path,
        bundle: Bundle,
        settings: Option<&Settings>,
        deadline: Option<Instant>,
    ) -> Result<Self> {
        let catalog = match served(data_dir, &bundle)? {
            Some(today) if settings.is_none() => today.catalog,
            _ => bundle.kept(settings)?,
        };
        let (data_dir, zone) = (data_dir.to_owned(), Zone::named(&catalog.zone).at(data_dir)?);
        Ok(Self { data_dir, bundle, catalog, zone, deadline, replayed: Mutex::default() })
    }

    pub fn schema(&self, table: &str) -> Option<&Schema> {
        self.catalog.tables.iter().map(|kept| &kept.schema).find(|schema| schema.name == table)
    }

    /// At least the rows that the journals held when they were listed.
    pub fn parts(&self, schema: &Schema, names: Option<&[Name]>) -> Result<Vec<Part>> {
        let opened = match self.open_served(schema)? {
            Some(opened) => opened,
            None => self.open_replayed(schema)?,
        };
        opened.parts(schema, &self.zone, self.bundle.extents[0].id, names)
    }

    fn open_served(&self, schema: &Schema) -> Result<Option<Opened>> {
        let Some(today) = served(&self.data_dir, &self.bundle)? else { return Ok(None) };
        let Some(table) = today.table(&schema.name) else { return Ok(None) };
        let (journal, path) = (self.bundle.newest(), today.folder.0.clone());
        while today.progress().at(&path)? < journal.extent.length {
            if !today.is_kept() {
                return Ok(None);
            }
            journal.check(self.deadline)?;
            std::thread::sleep(Duration::from_millis(1));
        }
        let mut rings = Vec::new();
        for ring in 0..today.catalog.tables[table].rings {
            let Some((runs, tail)) = today.ring(table, ring)? else { return Ok(None) };
            rings.push((runs, read_tail(&tail, schema.row_size, 0).at(&path)?));
        }
        Ok(today.symbols()?.map(|symbols| Opened { path, rings, symbols }))
    }

    fn open_replayed(&self, schema: &Schema) -> Result<Opened> {
        match &mut *self.replayed.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(files) => files.open(schema),
            none => none.insert(self.replay()?).open(schema),
        }
    }

    fn replay(&self) -> Result<Files> {
        let Self { data_dir, bundle, catalog, deadline, .. } = self;
        let _turn = REPLAYING.lock().unwrap_or_else(PoisonError::into_inner);
        if bundle.is_merged() {
            return late::replay(data_dir, bundle, catalog, *deadline);
        }
        Replay::start(bundle.newest(), Recording::private(data_dir, catalog)?)?.finish(*deadline)
    }

    /// Spares a replay the work for other tables.
    pub fn narrow(&mut self, wanted: impl Fn(&str) -> bool) {
        self.catalog.tables.retain(|TableSpec { schema, .. }| wanted(&schema.name));
    }
}

/// A server's files have the rows that strategies saw, which take no account of other journals.
fn served(data_dir: &Path, bundle: &Bundle) -> Result<Option<Today>> {
    if bundle.is_merged() { Ok(None) } else { Ok(Today::open(data_dir, bundle.extents[0].id)?) }
}
