//! The engines.

use crate::config::Setting;
use crate::error::Result;
use crate::expr::Functions;
use crate::{Context, EngineConfig, Stage};
use tickweir_schema::{Schema, Symbols};

pub(crate) enum Timing {
    Own,
}

impl Timing {
    pub fn of_table(_id: usize) -> Self {
        Self::Own
    }
}

pub(crate) struct Table {
    pub schema: Schema,
    pub timing: Timing,
}

pub(crate) struct Blueprint<'a> {
    pub config: &'a EngineConfig,
    pub inputs: &'a [&'a Table],
    pub functions: &'a Functions,
    pub context: &'a Context,
}

pub(crate) fn inputs(config: &EngineConfig) -> Result<Vec<&Setting>> {
    Ok(vec![config.require("input")?])
}

pub(crate) fn build(blueprint: Blueprint, _: &mut Symbols) -> Result<(Table, Box<dyn Stage>)> {
    Err(blueprint.config.error("kind", "this build has no engine of this kind"))
}
