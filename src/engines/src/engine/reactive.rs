//! The reactive-state engine: one row out for each row in.

use super::intake::{Core, Entered, Publisher, wall_length};
use super::{Blueprint, Built, Table, Timing};
use crate::error::Result;
use crate::expr::{Compiler, Program, Reg, Scope, renew};
use crate::{Output, Stage};
use tickweir_schema::{Origin, Timestamp};

pub(super) const KEYS: &[&str] = &["filter", "purge", "purge_interval", "history"];

const CACHED_KEYS: usize = 200;

/// Keys that wait for the next sweep.
struct Sweeper {
    interval: i64,
    last: Option<i64>,
    is_marked: Vec<bool>,
    marked: usize,
}

struct Reactive {
    core: Core,
    program: Program,
    /// Empty until there are more keys than the cache holds.
    scattered: Vec<usize>,
    filter: Option<Reg>,
    purge: Option<Reg>,
    sweeper: Option<Sweeper>,
    publisher: Publisher,
}

pub(super) fn build(blueprint: Blueprint, mut compiler: Compiler) -> Result<Built> {
    let (config, intake) = (blueprint.config, Core::intake(blueprint, &mut compiler)?);
    if blueprint
        .inputs
        .iter()
        .any(|table| table.schema.columns != blueprint.inputs[0].schema.columns)
    {
        return Err(config.error("history", "this table must have the same columns as the input"));
    }
    let time = intake.time.map(|time| compiler.column(0, time.index));
    let mut columns = intake.leading(time.as_ref())?;
    compiler.named = intake.keys.0.clone();
    let (program, [filter, purge]) = compiler.program(Scope::stateful(&[0]), |compiler| {
        compiler.select(config.require("select")?.items(), &mut columns)?;
        let mut condition =
            |key| config.read(key, |setting| Ok(compiler.condition(&setting.expr()?)?.reg));
        Ok([condition("filter")?, condition("purge")?])
    })?;
    let sweeper = (config.read("purge_interval", wall_length)?).map(|interval| Sweeper {
        interval,
        last: None,
        is_marked: Vec::new(),
        marked: 0,
    });
    if sweeper.is_some() && purge.is_none() {
        return Err(config.error("purge_interval", "this goes with a `purge` condition"));
    }
    let (schema, publisher) = Publisher::new(blueprint, &columns)?;
    let timing = Timing::of_input(blueprint, 0, &intake);
    let core = Core::new(blueprint, compiler, intake)?;
    Ok((
        Table { schema, timing },
        Box::new(Reactive {
            core,
            program,
            scattered: Vec::new(),
            filter,
            purge,
            sweeper,
            publisher,
        }),
    ))
}

impl Reactive {
    #[inline(never)]
    fn mark(&mut self, key: usize, is_spent: bool) {
        match &mut self.sweeper {
            Some(Sweeper { is_marked, marked, .. }) => {
                *marked = *marked + usize::from(is_spent)
                    - usize::from(is_marked.get(key) == Some(&true));
                renew(is_marked, key, is_spent);
            }
            None if is_spent => self.core.keys.remove(key),
            None => {}
        }
    }
}

impl Stage for Reactive {
    fn on_row(&mut self, input: usize, origin: &Origin, row: &[u8], out: &mut Output) {
        let Some(Entered { key, is_new }) = self.core.enter(row, origin, out) else { return };
        if is_new {
            self.program.reset(key);
            if key == CACHED_KEYS {
                self.scattered = self.program.scattered();
            }
        }
        self.program.prefetch(&self.scattered, key);
        let frame = &mut self.core.frame;
        self.program.run(frame, key, out.symbols());
        if input == 0 && self.filter.is_none_or(|filter| frame.registers[filter] > 0) {
            self.publisher.publish(frame, origin, out);
        }
        if let Some(purge) = self.purge {
            let is_spent = frame.registers[purge] > 0;
            self.mark(key, is_spent);
        }
    }

    fn on_clock(&mut self, input: usize, origin: &Origin, out: &mut Output) {
        if input == 0 {
            out.promise(origin);
        }
    }

    fn on_timer(&mut self, _: &Origin, wall: Timestamp, _: &mut Output) {
        let Some(Sweeper { interval, last, is_marked, marked }) = &mut self.sweeper else { return };
        // A sweep passes over every key, so it waits until a tenth of them can go.
        let is_due = wall.0.saturating_sub(*last.get_or_insert(wall.0)) >= *interval;
        if is_due && *marked * 10 >= self.core.keys.len() {
            for (key, is_marked) in
                is_marked.iter_mut().enumerate().filter(|(_, is_marked)| **is_marked)
            {
                self.core.keys.remove(key);
                *is_marked = false;
            }
            (*last, *marked) = (Some(wall.0), 0);
        }
    }
}
