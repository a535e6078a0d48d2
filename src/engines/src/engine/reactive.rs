//! The reactive-state engine: one row out for each row in.

use super::intake::{Entered, Intake, Shortcut, wall_length};
use super::keys::Keys;
use super::publisher::Publisher;
use super::{Blueprint, Built, Table, Timing};
use crate::code::{Backend, Machine, Routine};
use crate::error::Result;
use crate::expr::{Compiler, Scope};
use crate::reserved::Reserved;
use crate::word::Word;
use crate::{Ahead, Output, Stage};
use tickweir_schema::{Origin, Timestamp};

pub(super) const KEYS: &[&str] = &["filter", "purge", "purge_interval", "history", "keep_order"];

/// The bits of what a step gives.
const PASSES: Word = 1;
const IS_SPENT: Word = 2;

/// Keys that wait for the next sweep.
struct Sweeper {
    interval: i64,
    last: Option<i64>,
    is_marked: Reserved<bool>,
    marked: usize,
}

struct Reactive {
    intake: Intake,
    keys: Keys,
    machine: Machine,
    step: Routine,
    /// For rows that need nothing but the step.
    shortcut: Shortcut,
    sweeper: Option<Sweeper>,
    publisher: Publisher,
}

pub(super) fn build(blueprint: Blueprint, mut compiler: Compiler) -> Result<Built> {
    let (config, (intake, keys)) = (blueprint.config, Intake::only(blueprint, &mut compiler)?);
    if blueprint
        .inputs
        .iter()
        .any(|table| table.schema.columns != blueprint.inputs[0].schema.columns)
    {
        return Err(config.error("history", "this table must have the same columns as the input"));
    }
    // Rows always keep their order, which suits either value.
    config.flag("keep_order", true)?;
    let time = intake.time.map(|time| compiler.column(0, time.index));
    let mut columns = intake.leading(time.as_ref())?;
    compiler.named = intake.keys.0.clone();
    let (program, [filter, purge]) = compiler.program(Scope::stateful(&[0]), |compiler| {
        compiler.select(config.require("select")?.items(), &mut columns)?;
        let mut condition = |key| config.read(key, |setting| compiler.condition(&setting.expr()?));
        Ok([condition("filter")?, condition("purge")?])
    })?;
    let sweeper = (config.read("purge_interval", wall_length)?).map(|interval| Sweeper {
        interval,
        last: None,
        is_marked: keys.each(),
        marked: 0,
    });
    if sweeper.is_some() && purge.is_none() {
        return Err(config.error("purge_interval", "this goes with a `purge` condition"));
    }
    let (schema, publisher) = Publisher::new(blueprint, &compiler, &columns)?;
    let shortcut = if purge.is_none() && blueprint.inputs.len() == 1 {
        intake.shortcut
    } else {
        Shortcut::NONE
    };
    let graph = &compiler.graph;
    let step = graph.query(|| {
        compiler.load(0);
        graph.run(&program);
        publisher.write(&compiler, &columns.values());
        let passes = filter.map_or(graph.int(PASSES), |filter| filter.ir(graph).above(0));
        passes | purge.map_or(graph.int(0), |purge| purge.ir(graph).above(0).select(IS_SPENT, 0))
    });
    let timing = Timing::of_input(blueprint, 0, &intake);
    let machine = blueprint.link(compiler, [keys.limit, 0])?;
    let engine = Reactive { intake, keys, machine, step, shortcut, sweeper, publisher };
    Ok((Table { schema, timing }, Box::new(engine)))
}

impl Reactive {
    #[inline(never)]
    fn mark(&mut self, key: usize, is_spent: bool) {
        let Some(Sweeper { is_marked, marked, .. }) = &mut self.sweeper else {
            return self.keys.remove(&self.machine.records, key);
        };
        *marked = *marked + usize::from(is_spent) - usize::from(is_marked.get(key) == Some(&true));
        is_marked.renew(key, is_spent);
    }

    #[inline(never)]
    fn apply(&mut self, input: usize, origin: &Origin, row: &[u8], out: &mut Output) {
        let Self { intake, keys, machine, .. } = self;
        let Some(Entered { key, .. }) = intake.enter(keys, machine, row, origin, out) else {
            return;
        };
        let verdict = machine.key(key).first(row).run(self.step, out.symbols());
        if verdict & IS_SPENT != 0 || self.sweeper.is_some() {
            self.mark(key, verdict & IS_SPENT != 0);
        }
        if input == 0 && verdict & PASSES != 0 {
            self.publisher.publish(&self.machine, origin, out);
        }
    }
}

impl Stage for Reactive {
    fn on_row(&mut self, input: usize, origin: &Origin, row: &[u8], out: &mut Output) {
        // The commonest row needs few registers, so the rest is kept out of line.
        let Some(key) = self.shortcut.key(&self.keys, row) else {
            return self.apply(input, origin, row, out);
        };
        if self.machine.key(key).first(row).run(self.step, out.symbols()) == PASSES {
            self.publisher.publish(&self.machine, origin, out);
        }
    }

    fn expect(&self, _: usize, rows: Ahead) {
        let records = &self.machine.records;
        self.intake.with_keys_ahead((&self.keys, records), rows, |keys| records.expect(keys));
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
        if is_due && *marked * 10 >= self.keys.len(&self.machine.records) {
            for (key, is_marked) in
                is_marked.iter_mut().enumerate().filter(|(_, is_marked)| **is_marked)
            {
                self.keys.remove(&self.machine.records, key);
                *is_marked = false;
            }
            (*last, *marked) = (Some(wall.0), 0);
        }
    }
}
