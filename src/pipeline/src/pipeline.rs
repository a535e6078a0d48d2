//! A configuration that has been checked, ready to run live or to replay.

use crate::blueprint::Blueprint;
use crate::cores::{self, Affinity, Cores};
use crate::error::Result;
use crate::stages::guarded;
use crate::{Config, Control, Error, Output, Replay, Summary, sources};
use jiff::civil::Date;
use std::sync::Arc;
use tickweir_client::writer::{Claim, Publisher};
use tickweir_engines::Stage;
use tickweir_schema::{Schema, Symbols, TableId};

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

    /// The tables that the configuration's `tables` names, or all.
    pub fn published_tables(&self) -> Result<Vec<&Schema>> {
        let mut tables = self.blueprint.published(&self.config)?;
        tables.sort();
        tables.dedup();
        Ok(tables.into_iter().map(|table| self.blueprint.schema(table)).collect())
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
        guarded("sequencer", || sources::run_live(self, control))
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

    pub(crate) fn cores(&self, live: bool, has_output: bool) -> Result<Cores> {
        let merge = has_output || !self.blueprint.plan.outputs().is_empty();
        Cores::assign(&self.config.placement, &self.allowed_cores, live, merge)
    }

    /// A day's tables, not yet revealed. Other segments take `reserved` bytes of the budget.
    pub(crate) fn publisher(
        &self,
        claim: &Claim,
        blueprint: &Blueprint,
        date: Date,
        lineage: u64,
        reserved: usize,
    ) -> Result<(Publisher, Vec<TableId>)> {
        let catalog = blueprint.catalog(&self.config, self.config.placement.shards(), reserved)?;
        let day = date.year() as u32 * 10_000 + date.month() as u32 * 100 + date.day() as u32;
        Ok((Publisher::create(claim, catalog, day, lineage)?, blueprint.published(&self.config)?))
    }
}
