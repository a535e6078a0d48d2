//! A configuration that has been checked, ready to run live or to replay.

use crate::blueprint::Blueprint;
use crate::cores::{self, Affinity, Cores};
use crate::error::Result;
use crate::stages::guarded;
use crate::{Config, Control, Error, Output, Replay, Summary, sources};
use jiff::civil::Date;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use tickweir_client::writer::{Claim, Publisher};
use tickweir_engines::Stage;
use tickweir_schema::{Schema, Symbols, TableId, Tick};

pub struct Pipeline {
    pub(crate) config: Config,
    pub(crate) blueprint: Arc<Blueprint>,
    /// Read once, before any thread is pinned.
    allowed_cores: Vec<usize>,
}

impl Pipeline {
    pub fn new(config: Config) -> Result<Self> {
        let blueprint = Arc::new(Blueprint::new(config.recipe.clone())?);
        Ok(Self { config, blueprint, allowed_cores: cores::allowed() })
    }

    /// Adds a stage written in Rust, which runs with the engines. `start` makes each day's state.
    pub fn add_stage<S: Stage + 'static>(
        &mut self,
        inputs: &[&str],
        output: Schema,
        start: impl Fn(&Symbols) -> S + Send + Sync + 'static,
    ) -> Result<()> {
        let blueprint = Arc::get_mut(&mut self.blueprint).expect("no day outlives its run");
        blueprint
            .plan
            .add_stage(inputs, output, start)
            .map(drop)
            .map_err(|error| Error::Refused(error.message))
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Every table: the built-in ones, the user's, then the engines'.
    pub fn tables(&self) -> impl Iterator<Item = &Schema> {
        self.blueprint.visible().map(|table| self.blueprint.schema(table))
    }

    /// The names of the tables that a replay of `inputs` would publish. Unless this configuration
    /// replaces a journal's, those of its first day count.
    pub fn tables_of(&self, inputs: &[PathBuf], date: Option<Date>) -> Result<Vec<String>> {
        let days =
            inputs.iter().flat_map(|input| tickweir_journal::days(input).unwrap_or_default());
        let blueprint = match days.into_iter().find(|day| date.is_none_or(|date| day.date == date))
        {
            Some(day) if self.defers_to_journals() => Arc::new(Blueprint::of_journal(&day)?),
            _ => self.blueprint.clone(),
        };
        let tables = BTreeSet::from_iter(blueprint.published(&self.config)?);
        Ok(tables.into_iter().map(|table| blueprint.schema(table).name.clone()).collect())
    }

    /// A configuration that says anything about results replaces a journal's: that is a backtest.
    pub(crate) fn defers_to_journals(&self) -> bool {
        self.config.recipe.is_empty() && self.blueprint.plan.outputs().is_empty()
    }

    /// The cores that a live run would pin its threads to.
    pub fn pinned_cores(&self) -> Result<Vec<usize>> {
        Ok(self.cores(true, false)?.pinned().to_vec())
    }

    /// The bytes of `/dev/shm` that a live run takes.
    pub fn shm_bytes(&self) -> Result<usize> {
        let reserved = sources::live_reserved_bytes(&self.config);
        Ok(reserved
            + self
                .blueprint
                .catalog(&self.config, self.config.placement.shards(), reserved)?
                .bytes())
    }

    /// Keeps the calling thread, and those that it starts, off a live run's cores until the guard
    /// is dropped.
    pub fn keep_off_pinned_cores(&self) -> Result<Affinity> {
        Ok(self.cores(true, false)?.keep_off())
    }

    /// Takes pushed rows and gateway feeds, day after day, until `control` says to stop. The
    /// calling thread is the sequencer's.
    pub fn run(&self, control: &Control) -> Result<Summary> {
        guarded("sequencer", || sources::run_live(self, control, sources::Until::Stopped))
    }

    /// Runs files or journals through the stages: into `output`, or else into shared memory.
    pub fn replay(
        &self,
        replay: &Replay,
        output: Option<&Output>,
        control: &Control,
    ) -> Result<Summary> {
        guarded("sequencer", || sources::replay(self, replay, output, control))
    }

    /// Like [`Pipeline::replay`], for one day's ticks that are already in memory, in feed order.
    pub fn replay_ticks(
        &self,
        date: Date,
        ticks: &[Tick],
        symbols: &Symbols,
        output: Option<&Output>,
        control: &Control,
    ) -> Result<Summary> {
        guarded("sequencer", || sources::replay_ticks(self, date, ticks, symbols, output, control))
    }

    pub(crate) fn cores(&self, live: bool, has_output: bool) -> Result<Cores> {
        let merge = has_output || !self.blueprint.plan.outputs().is_empty();
        Cores::assign(&self.config.placement, &self.allowed_cores, live, merge)
    }

    /// A day's tables, not yet revealed. Other segments take `reserved` bytes of the budget, of
    /// which `spare` are yet to be made.
    pub(crate) fn publisher(
        &self,
        claim: &Claim,
        blueprint: &Blueprint,
        date: Date,
        reserved: usize,
        spare: usize,
    ) -> Result<(Publisher, Vec<TableId>)> {
        let catalog = blueprint.catalog(&self.config, self.config.placement.shards(), reserved)?;
        let day = date.year() as u32 * 10_000 + date.month() as u32 * 100 + date.day() as u32;
        Ok((Publisher::create(claim, catalog, day, spare)?, blueprint.published(&self.config)?))
    }
}
