//! A recipe, checked and compiled: every table's schema, and the engines' plan.

use crate::config::{Source, TableConfig};
use crate::error::{Result, refuse};
use crate::meter::{Counter, Latency};
use crate::{Config, ConfigError, Recipe};
use tickweir_client::{Catalog, TableSpec};
use tickweir_engines::{Context, Plan};
use tickweir_journal::DayJournal;
use tickweir_market::{Settings, built_in_schemas};
use tickweir_schema::{Rejected, Row, Schema, TableId};

const MAX_USER_TABLES: usize = 256;
/// What the rings get when `shm_budget` is not set.
const DEFAULT_RING_BYTES: usize = 64 << 20;
const MIN_SLOTS: usize = 64;

pub(crate) struct Blueprint {
    pub recipe: Recipe,
    pub plan: Plan,
    /// The built-in tables, then the user's.
    given: Vec<Schema>,
}

impl Blueprint {
    pub fn new(recipe: Recipe) -> Result<Self, ConfigError> {
        let (keys, source) = (&recipe.keys, &recipe.source);
        let mut given = built_in_schemas(&keys.book);
        for table in &keys.table {
            given.push(declare(table, &given[TableId::BUILT_IN..], source)?);
        }
        let context = Context { zone: recipe.zone.clone(), max_symbols: recipe.max_symbols() };
        let plan = Plan::compile(&keys.engine, &keys.function, &given, &context)
            .map_err(|error| source.error(error.span, error.message))?;
        Ok(Self { recipe, plan, given })
    }

    /// As the journal's day was configured.
    pub fn of_journal(journal: &DayJournal) -> Result<Self> {
        Ok(Self::new(Recipe::of_journal(&journal.open()?.start().recipe, &journal.file())?)?)
    }

    /// Indexed by table id.
    pub fn schemas(&self) -> impl Iterator<Item = &Schema> {
        self.given.iter().chain(self.plan.outputs())
    }

    pub fn table_count(&self) -> usize {
        self.given.len() + self.plan.outputs().len()
    }

    pub fn schema(&self, table: TableId) -> &Schema {
        self.given
            .get(table.index())
            .unwrap_or_else(|| &self.plan.outputs()[table.index() - self.given.len()])
    }

    /// All tables but the built-in ones that a user's table has replaced.
    pub fn visible(&self) -> impl Iterator<Item = TableId> {
        let replaced = |id: usize| {
            let name = || &self.given[id].name;
            id < TableId::BUILT_IN
                && self.given[TableId::BUILT_IN..].iter().any(|own| own.name == *name())
        };
        (0..self.table_count()).filter(move |&id| !replaced(id)).map(|id| TableId(id as u16))
    }

    pub fn find(&self, name: &str) -> Result<TableId, String> {
        self.visible().find(|&id| self.schema(id).name == name).ok_or_else(|| {
            let known: Vec<_> = self.visible().map(|id| self.schema(id).name.as_str()).collect();
            format!("there is no table `{name}`; the tables are {}", known.join(", "))
        })
    }

    pub fn user_tables(&self) -> impl Iterator<Item = TableId> + use<> {
        (TableId::BUILT_IN..self.given.len()).map(|id| TableId(id as u16))
    }

    /// The tables whose rows the sequencer passes on as they come.
    pub fn row_inputs(&self) -> impl Iterator<Item = TableId> + use<> {
        [TableId::REJECTED].into_iter().chain(self.user_tables())
    }

    pub fn engine_outputs(&self) -> impl Iterator<Item = TableId> + use<> {
        (self.given.len()..self.table_count()).map(|id| TableId(id as u16))
    }

    pub fn market_settings(&self, wanted: impl Iterator<Item = TableId>) -> Settings {
        let Recipe { zone, keys, .. } = &self.recipe;
        let (flow, book, zone) = (keys.flow.clone(), keys.book.clone(), zone.clone());
        Settings { tables: wanted.collect(), symbols: self.recipe.max_symbols(), flow, book, zone }
    }

    /// The tables that `config` sends to shared memory. `rejected` always goes, and `queue` only
    /// if it is named, since it would halve a shard's speed.
    pub fn published(&self, config: &Config) -> Result<Vec<TableId>, ConfigError> {
        let Some(names) = &config.published else {
            return Ok(self.visible().filter(|&table| table != TableId::QUEUE).collect());
        };
        let find = |name: &toml::Spanned<String>| {
            self.find(name.as_ref()).map_err(|problem| config.error(Some(name.span()), problem))
        };
        names.iter().map(find).chain([Ok(TableId::REJECTED)]).collect()
    }

    /// Sizes the rings to fill the budget, of which other segments take `reserved` bytes.
    pub fn catalog(&self, config: &Config, shards: usize, reserved: usize) -> Result<Catalog> {
        let (published, visible) = (self.published(config)?, self.visible().collect::<Vec<_>>());
        let spec = |(id, schema): (usize, &Schema)| {
            let id = TableId(id as u16);
            let rings = match id {
                _ if !published.contains(&id) => 0,
                // The sequencer's, and the engines'.
                TableId::REJECTED => 2,
                _ if id.index() < TableId::BUILT_IN => shards,
                _ => 1,
            };
            let events = [TableId::TICK, TableId::RESTORED, TableId::ORDER_FILL, TableId::REJECTED];
            let latest = rings > 0 && schema.key().is_some() && !events.contains(&id);
            let takes_rows = (id == TableId::TICK && visible.contains(&id))
                || self.row_inputs().any(|row| row == id);
            // A downstream's rows are its origin's, so nothing may be pushed into it.
            let input = takes_rows && config.jetstream.is_none();
            TableSpec { schema: schema.clone(), rings, slots: MIN_SLOTS, latest, input }
        };
        let mut catalog = Catalog {
            zone: self.recipe.zone.name().to_owned(),
            max_symbols: self.recipe.max_symbols(),
            counters: Counter::NAMES.iter().map(|&name| name.to_owned()).collect(),
            histograms: Latency::NAMES.map(str::to_owned).into(),
            tables: self.schemas().enumerate().map(spec).collect(),
        };
        // Spare pages, because longer numbers make the catalog's own text longer.
        let least = reserved + catalog.bytes() + 8192;
        let Some(spare) =
            config.shm_budget.map_or(Some(DEFAULT_RING_BYTES), |all| all.checked_sub(least))
        else {
            refuse!(
                "`shm_budget` must be at least {least} bytes for these tables; raise it, lower \
                 `max_symbols`, or publish fewer `tables`"
            );
        };
        grow_rings(&mut catalog.tables, spare);
        Ok(catalog)
    }
}

/// Doubles whichever ring would be lapped soonest, for as long as there is room.
fn grow_rings(tables: &mut [TableSpec], mut spare: usize) {
    let bytes = |table: &TableSpec| table.rings * table.slots * table.slot_bytes();
    // Tables with few rows need less of a ring, and `flow` is what most strategies read.
    let worth = |id: usize| match TableId(id as u16) {
        TableId::FLOW => 16,
        TableId::FLOW_60M | TableId::AUCTION | TableId::QUEUE | TableId::REJECTED => 1,
        _ => 4,
    };
    loop {
        let fitting = tables
            .iter_mut()
            .enumerate()
            .filter(|(_, table)| (1..=spare).contains(&bytes(table)) && table.slots < 1 << 30);
        let Some((_, table)) = fitting.min_by_key(|(id, table)| bytes(table) / worth(*id)) else {
            return;
        };
        spare -= bytes(table);
        table.slots *= 2;
    }
}

fn declare(
    table: &TableConfig,
    earlier: &[Schema],
    source: &Source,
) -> Result<Schema, ConfigError> {
    let (name, at_name) = (table.name.as_ref(), Some(table.name.span()));
    if name == Rejected::TABLE || earlier.iter().any(|schema| schema.name == *name) {
        return Err(source.error(at_name, format!("there is already a table `{name}`")));
    }
    if earlier.len() == MAX_USER_TABLES {
        return Err(source.error(at_name, format!("more than {MAX_USER_TABLES} tables")));
    }
    let column = |text: &toml::Spanned<String>| {
        Schema::parse_column(text.as_ref()).map_err(|error| source.error(Some(text.span()), error))
    };
    let columns = table.columns.iter().map(column).collect::<Result<Vec<_>, _>>()?;
    Schema::pack(name, columns).map_err(|error| source.error(at_name, error))
}
