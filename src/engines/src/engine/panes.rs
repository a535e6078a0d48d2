//! What the engines with windows share: one input, whose rows go into each key's open pane.

use super::Blueprint;
use super::clocked::Turn;
use super::intake::{Entered, Intake};
use super::keys::Keys;
use crate::Ahead;
use crate::aggregate::Metrics;
use crate::code::{Machine, Routine};
use crate::error::Result;
use crate::expr::Compiler;
use crate::word::Word;
use tickweir_schema::Symbols;

pub(super) struct Panes {
    pub intake: Intake,
    pub keys: Keys,
    pub machine: Machine,
    add: Routine,
}

impl Panes {
    /// Makes a routine add its row to the key's open pane.
    pub fn adding(compiler: &Compiler, metrics: &Metrics) {
        compiler.load(0);
        compiler.graph.run(&compiler.arguments);
        compiler.graph.run(&metrics.add);
    }

    /// `add` must do what [`Self::adding`] says, and may do more.
    pub fn new(
        blueprint: Blueprint,
        compiler: Compiler,
        (intake, keys): (Intake, Keys),
        add: Routine,
    ) -> Result<Self> {
        let machine = blueprint.link(compiler, [keys.limit, 0])?;
        Ok(Self { intake, keys, machine, add })
    }

    /// `beside` prefetches what else the engine keeps for a key.
    #[inline(always)]
    pub fn expect(&self, rows: Ahead, beside: impl Fn(usize)) {
        let records = &self.machine.records;
        self.intake.with_keys_ahead((&self.keys, records), rows, |keys| {
            keys.iter().copied().for_each(beside);
            records.expect(keys);
        });
    }

    /// `None` if the row is filtered out or refused.
    #[inline(always)]
    pub fn enter(&mut self, row: &[u8], turn: &mut Turn) -> Option<Entered> {
        self.intake.enter(&mut self.keys, &mut self.machine, row, turn.origin, turn.out)
    }

    #[inline(always)]
    pub fn add(&mut self, key: usize, row: &[u8], symbols: &Symbols) -> Word {
        self.machine.key(key).first(row).run(self.add, symbols)
    }

    /// The key of a row that passes the filter, if that is plain to see.
    #[inline(always)]
    pub fn known_key(&self, row: &[u8]) -> Option<usize> {
        self.intake.shortcut.key(&self.keys, row)
    }
}
