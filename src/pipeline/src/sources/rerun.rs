//! Running inputs that the caller has put in order, as the history does for a day with late ticks.

use super::playback::SymbolMap;
use crate::blueprint::Blueprint;
use crate::cores::Cores;
use crate::day::{Day, Setting};
use crate::error::Result;
use crate::{Output, Recipe};
use jiff::civil::Date;
use std::sync::Arc;
use tickweir_client::Sequencing;
use tickweir_journal::Record;
use tickweir_schema::{Schema, Symbols, TableId, Tick};

/// The tables that a recipe gives.
#[derive(Clone, Debug)]
pub struct Tables {
    /// The built-in ones, the user's, then the engines'.
    pub all: Vec<Schema>,
    /// `rejected`, then the user's.
    pub row_inputs: Vec<RowInput>,
}

/// A table whose rows are journalled as they come.
#[derive(Clone, Debug)]
pub struct RowInput {
    pub id: TableId,
    pub schema: Schema,
    /// From a `file`, before the day's first tick.
    pub is_preloaded: bool,
}

impl Tables {
    pub fn of(recipe: &Recipe) -> Result<Self> {
        let blueprint = Blueprint::new(recipe.clone())?;
        let input = |id| {
            let schema = blueprint.schema(id).clone();
            let mut preloaded = recipe.keys.table.iter().filter(|table| table.file.is_some());
            let is_preloaded = preloaded.any(|table| *table.name.as_ref() == schema.name);
            RowInput { id, schema, is_preloaded }
        };
        Ok(Self {
            all: blueprint.visible().map(|table| blueprint.schema(table).clone()).collect(),
            row_inputs: blueprint.row_inputs().map(input).collect(),
        })
    }
}

/// One day on the calling thread, in one shard, with no timers and no journal.
pub struct Rerun<'a> {
    day: Day,
    /// The caller's dictionary.
    symbols: &'a Symbols,
    map: SymbolMap,
    row: Vec<u8>,
}

impl<'a> Rerun<'a> {
    pub fn start(
        date: Date,
        recipe: &Recipe,
        symbols: &'a Symbols,
        output: &Output,
    ) -> Result<Self> {
        let mut day = Day::start(Setting {
            date,
            blueprint: Arc::new(Blueprint::new(recipe.clone())?),
            cores: &Cores::inline(1),
            publisher: None,
            output: Some(output),
            meter: Arc::default(),
        })?;
        day.intern_literals()?;
        Ok(Self { day, symbols, map: SymbolMap::default(), row: Vec::new() })
    }

    pub fn tick(&mut self, tick: &Tick, sequencing: Sequencing) -> Result<()> {
        let sym = self.map.map(tick.sym, self.symbols, &mut self.day)?;
        self.day.submit_tick(tick, sym, sequencing, true);
        self.commit_if_full()
    }

    /// `input` is one of the recipe's.
    pub fn row(&mut self, input: &RowInput, row: &[u8]) -> Result<()> {
        row.clone_into(&mut self.row);
        self.map.map_row(&mut self.row, &input.schema, self.symbols, &mut self.day)?;
        self.day.submit(Record::Row { table: input.id, row: &self.row });
        self.commit_if_full()
    }

    fn commit_if_full(&mut self) -> Result<()> {
        if self.day.is_batch_full() { self.day.commit(None) } else { Ok(()) }
    }

    /// Flushes runs and windows.
    pub fn finish(mut self) -> Result<()> {
        self.day.end()
    }
}
