//! The engines. Each reads its own section of the configuration and compiles itself.

mod agenda;
mod anomaly;
mod board;
mod clock;
mod clocked;
mod cross_section;
mod equi_join;
mod grid;
mod intake;
mod join;
mod key_join;
mod keys;
mod panes;
mod provisional;
mod publisher;
mod reactive;
mod session;
mod silence;
mod time_join;
mod time_series;
mod timeline;
mod timing;
mod windows;

pub(crate) use timing::Timing;

use crate::code::{Library, Machine};
use crate::config::Setting;
use crate::error::Result;
use crate::expr::{Compiler, Functions};
use crate::{Context, EngineConfig, Stage};
use std::cell::RefCell;
use tickweir_schema::{Schema, Symbols};

pub(crate) struct Table {
    pub schema: Schema,
    pub timing: Timing,
}

/// What an engine is built from.
#[derive(Clone, Copy)]
pub(crate) struct Blueprint<'a> {
    pub config: &'a EngineConfig,
    pub inputs: &'a [&'a Table],
    pub functions: &'a Functions,
    pub context: &'a Context,
    pub library: &'a RefCell<Library>,
}

impl Blueprint<'_> {
    fn name(&self) -> &str {
        self.config.name().unwrap_or_default()
    }

    /// Compiles the routines. `limits` are the most keys and groups.
    fn link(&self, compiler: Compiler, limits: [usize; 2]) -> Result<Machine> {
        Machine::new(compiler.graph, &mut self.library.borrow_mut(), limits)
    }
}

type Built = (Table, Box<dyn Stage>);

struct Kind {
    name: &'static str,
    build: fn(Blueprint, Compiler) -> Result<Built>,
    keys: &'static [&'static [&'static str]],
}

const COMMON: &[&str] = &["name", "kind", "by", "time", "where", "max_keys"];
const SINGLE: &[&str] = &["input", "select"];

const KINDS: &[Kind] = &[
    Kind {
        name: "time_series",
        build: time_series::build,
        keys: &[SINGLE, time_series::KEYS, grid::KEYS, provisional::KEYS, clock::KEYS],
    },
    Kind {
        name: "daily_time_series",
        build: time_series::build,
        keys: &[
            SINGLE,
            time_series::KEYS,
            grid::KEYS,
            grid::DAILY_KEYS,
            provisional::KEYS,
            clock::KEYS,
        ],
    },
    Kind {
        name: "session_window",
        build: session::build,
        keys: &[SINGLE, session::KEYS, provisional::KEYS, clock::KEYS],
    },
    Kind { name: "reactive", build: reactive::build, keys: &[SINGLE, reactive::KEYS] },
    Kind {
        name: "cross_section",
        build: cross_section::build,
        keys: &[SINGLE, cross_section::KEYS, grid::KEYS, clock::KEYS],
    },
    Kind {
        name: "anomaly",
        build: anomaly::build,
        keys: &[anomaly::KEYS, grid::KEYS, clock::KEYS],
    },
    Kind {
        name: "asof_join",
        build: time_join::build,
        keys: &[join::KEYS, time_join::KEYS, time_join::ASOF_KEYS, clock::KEYS],
    },
    Kind {
        name: "window_join",
        build: time_join::build,
        keys: &[join::KEYS, time_join::KEYS, time_join::WINDOW_KEYS, clock::KEYS],
    },
    Kind { name: "equi_join", build: equi_join::build, keys: &[join::KEYS, equi_join::KEYS] },
    Kind {
        name: "left_semi_join",
        build: key_join::build,
        keys: &[join::KEYS, key_join::SEMI_KEYS],
    },
    Kind {
        name: "lookup_join",
        build: key_join::build,
        keys: &[join::KEYS, key_join::LOOKUP_KEYS],
    },
];

fn kind(config: &EngineConfig) -> Result<&'static Kind> {
    let (given, names) = (config.require("kind")?, KINDS.iter().map(|kind| kind.name));
    let name = given.choice(&names.collect::<Vec<_>>()).map_err(|error| error.at(&given.span()))?;
    Ok(KINDS.iter().find(|kind| kind.name == name).expect("it was chosen from these"))
}

/// Checks an engine's keys, and gives the settings that name its input tables.
pub(crate) fn inputs(config: &EngineConfig) -> Result<Vec<&Setting>> {
    let kind = kind(config)?;
    config.check_keys(kind.name, &[COMMON, &kind.keys.concat()].concat())?;
    if kind.name.ends_with("join") {
        return Ok(vec![config.require("left")?, config.require("right")?]);
    }
    Ok([config.require("input")?].into_iter().chain(config.get("history")).collect())
}

pub(crate) fn build(blueprint: Blueprint, symbols: &mut Symbols) -> Result<Built> {
    let schemas: Vec<_> = blueprint.inputs.iter().map(|table| &table.schema).collect();
    let compiler = Compiler::new(&schemas, blueprint.functions, &blueprint.context.zone, symbols);
    (kind(blueprint.config)?.build)(blueprint, compiler)
}
