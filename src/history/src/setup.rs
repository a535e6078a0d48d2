//! The settings that a day began with, the tables that they give, and which of those are kept.

use crate::error::Result;
use crate::journal::{Journal, check_table_name};
use crate::settings::{Section, Settings};
use tickweir_client::{Catalog, TableSpec};
use tickweir_pipeline::{Recipe, Tables};
use tickweir_schema::{Flow, Quote, Rejected, Restored, Row, Schema, Tick, Trade};

const KEPT_BY_DEFAULT: [&str; 5] =
    [Tick::TABLE, Trade::TABLE, Restored::TABLE, Quote::TABLE, Flow::TABLE];

pub(crate) struct Setup {
    pub text: String,
    pub recipe: Recipe,
    pub tables: Tables,
    settings: Settings,
    shards: usize,
}

impl Setup {
    pub fn of(journal: &Journal) -> Result<Self> {
        let start = journal.day.open()?.start().clone();
        Ok(Self { shards: start.shards as usize, ..Self::parse(start.recipe, journal)? })
    }

    /// For one shard. Errors name `journal`.
    pub fn parse(text: String, journal: &Journal) -> Result<Self> {
        let recipe = Recipe::of_journal(&text, &journal.day.file())
            .map_err(|error| journal.failure(error))?;
        let tables = Tables::of(&recipe).map_err(|error| journal.failure(error))?;
        let section: Section = toml::from_str(&text).map_err(|error| journal.failure(error))?;
        Ok(Self { text, recipe, tables, settings: section.history, shards: 1 })
    }

    /// The user's own tables.
    pub fn own_tables(&self) -> impl Iterator<Item = &Schema> {
        self.tables.row_inputs[1..].iter().map(|input| &input.schema)
    }

    pub fn engine_outputs(&self) -> &[Schema] {
        &self.tables.all[self.rejected() + self.tables.row_inputs.len()..]
    }

    /// The place of the last built-in table. The user's and the engines' follow it.
    fn rejected(&self) -> usize {
        self.tables.all.iter().position(|schema| schema.name == Rejected::TABLE).unwrap_or(0)
    }

    /// The tables to keep, by `settings` or else by the day's own, and those named in `also`.
    pub fn kept(&self, settings: Option<&Settings>, also: &[&str]) -> Result<Catalog> {
        let (named, rejected) = (&settings.unwrap_or(&self.settings).tables, self.rejected());
        let catalog = self.catalog(|index, Schema { name, .. }| {
            let by_default = index > rejected || KEPT_BY_DEFAULT.contains(&&**name);
            named.as_ref().map_or(by_default, |names| names.contains(name))
                || also.contains(&&**name)
        });
        catalog.tables.iter().try_for_each(|table| check_table_name(&table.schema.name))?;
        Ok(catalog)
    }

    /// `wanted` is given each table and its place.
    pub fn catalog(&self, wanted: impl Fn(usize, &Schema) -> bool) -> Catalog {
        let rejected = self.rejected();
        let spec = |(index, schema): (usize, &Schema)| {
            let rings =
                if index < rejected { self.shards } else { 1 + usize::from(index == rejected) };
            TableSpec { schema: schema.clone(), rings, slots: 1, latest: false, input: false }
        };
        let tables = self.tables.all.iter().enumerate().filter(|&(at, schema)| wanted(at, schema));
        let zone = self.recipe.zone.name().to_owned();
        Catalog { zone, tables: tables.map(spec).collect(), ..Catalog::default() }
    }
}
