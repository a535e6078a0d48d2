//! Rows for windows: the final ones, and with `update_time` provisional ones before them.

use super::Blueprint;
use super::clock::NEVER;
use super::clocked::Turn;
use super::intake::{Core, Intake, Publisher, TimeColumn};
use crate::config::Setting;
use crate::error::Result;
use crate::expr::{Columns, Compiler, Program, Reg, Scope, renew};
use crate::word::Word;
use tickweir_schema::{Schema, Timestamp};

pub(super) const KEYS: &[&str] = &["label", "update_time", "batch", "force_trigger"];

/// Turns a key's window into a row.
pub(super) struct Summariser {
    program: Program,
    pub label: Reg,
    publisher: Publisher,
    pub updates: Option<Updates>,
}

impl Summariser {
    /// Each of `selects` goes with one of the engine's window sizes.
    pub fn new(
        blueprint: Blueprint,
        compiler: &mut Compiler,
        intake: &Intake,
        time: TimeColumn,
        selects: &[&[Setting]],
    ) -> Result<(Schema, Columns, Self)> {
        let updates = Updates::new(blueprint, compiler, time)?;
        let label = compiler.variable(time.kind());
        let mut columns = intake.leading(Some(&label))?;
        compiler.named = columns.0.clone();
        // A function of earlier windows would take each provisional row for one.
        let scope = Scope { allows_state: updates.is_none(), ..Scope::closing() };
        let (program, ()) = compiler.program(scope.clone(), |compiler| {
            selects.iter().enumerate().try_for_each(|(window, items)| {
                compiler
                    .scoped(Scope { window, ..scope.clone() }, |c| c.select(items, &mut columns))
            })
        })?;
        let (schema, publisher) = Publisher::new(blueprint, &columns)?;
        Ok((schema, columns, Self { program, label: label.reg, publisher, updates }))
    }

    pub fn reset(&mut self, key: usize) {
        self.program.reset(key);
        if let Some(updates) = &mut self.updates {
            renew(&mut updates.keys, key, Progress::default());
        }
    }

    pub fn publish(&mut self, core: &mut Core, key: usize, label: i64, turn: &mut Turn) {
        core.finish(key);
        core.frame.registers[self.label] = label;
        self.program.run(&mut core.frame, key, turn.out.symbols());
        self.publisher.publish(&core.frame, &turn.stamp(), turn.out);
        if let Some(updates) = &mut self.updates {
            updates.keys[key].state = State::Reported;
        }
    }

    /// Publishes a final row, unless the last provisional one said it all. Tells whether it did.
    #[inline]
    pub fn close(&mut self, core: &mut Core, key: usize, label: i64, turn: &mut Turn) -> bool {
        let is_news = self.updates.as_ref().is_none_or(|u| u.keys[key].state != State::Reported);
        if is_news {
            self.publish(core, key, label, turn);
        }
        if let Some(updates) = &mut self.updates {
            updates.keys[key].state = State::Fresh;
        }
        is_news
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    /// The open window has had no row of its own.
    #[default]
    Fresh,
    Unreported,
    Reported,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    state: State,
    slice: i64,
    /// The wall clock at the oldest row that is unreported.
    since: i64,
}

pub(super) struct Updates {
    every: i64,
    patience: i64,
    batch: Option<Batch>,
    keys: Vec<Progress>,
    /// Keys that may have unreported rows, in the order of their latest change.
    touched: Vec<usize>,
}

/// An engine whose open windows can be reported early.
pub(super) trait Provisional {
    fn updates(&mut self) -> Option<&mut Updates>;
    fn report_open(&mut self, key: usize, turn: &mut Turn);

    /// Before a row is loaded: reports the batch that it ends.
    fn before_loading(&mut self, row: &[u8], turn: &mut Turn) {
        if self
            .updates()
            .and_then(|updates| updates.batch.as_mut())
            .is_some_and(|batch| batch.ends_at(row))
        {
            self.report_overdue(turn, 0);
        }
    }

    /// Before a row `offset` into its pane is added: reports the slice that it ends.
    fn before_adding(&mut self, key: usize, offset: i64, turn: &mut Turn) {
        let Some(updates) = self.updates().filter(|updates| updates.every > 0) else { return };
        let (progress, slice) = (&mut updates.keys[key], offset.max(0) / updates.every);
        if std::mem::replace(&mut progress.slice, slice) < slice
            && progress.state == State::Unreported
        {
            self.report_open(key, turn);
        }
    }

    fn after_adding(&mut self, key: usize, turn: &mut Turn) {
        let Some(updates) = self.updates() else { return };
        if updates.every == 0 && updates.batch.is_none() {
            return self.report_open(key, turn);
        }
        let progress = &mut updates.keys[key];
        if progress.state != State::Unreported {
            (progress.state, progress.since) = (State::Unreported, turn.wall.now);
            if updates.batch.is_some() {
                updates.touched.push(key);
            }
        }
    }

    fn on_tick(&mut self, turn: &mut Turn) {
        let Some(updates) = self.updates() else { return };
        if updates.batch.is_none() {
            updates.touched.extend(0..updates.keys.len());
        }
        let patience = updates.patience;
        self.report_overdue(turn, patience);
    }

    fn report_overdue(&mut self, turn: &mut Turn, patience: i64) {
        let (lane, mut next) = (turn.lane, 0);
        while let Some(updates) = self.updates() {
            let Some(&key) = updates.touched.get(next) else { return updates.touched.clear() };
            let Progress { state, since, .. } = updates.keys[key];
            if state == State::Unreported && (patience == 0 || turn.wall.since(since) >= patience) {
                self.report_open(key, turn);
                turn.lane = lane;
            }
            next += 1;
        }
    }
}

impl Updates {
    fn new(blueprint: Blueprint, compiler: &Compiler, time: TimeColumn) -> Result<Option<Self>> {
        let config = blueprint.config;
        let every = config.read("update_time", |setting| time.delay(setting))?;
        let batch = config.read("batch", |setting| Batch::new(compiler.schema(0), setting))?;
        if batch.is_some() && every != Some(0) {
            return Err(config.error("batch", "`batch` goes with `update_time = 0`"));
        }
        Ok(every.map(|every| {
            let patience =
                if every == 0 { 0 } else { time.on_wall(2 * every).max(2 * Timestamp::SECOND) };
            Self { every, patience, batch, keys: Vec::new(), touched: Vec::new() }
        }))
    }
}

/// Adjacent rows that agree in one column.
pub(super) struct Batch {
    cell: std::ops::Range<usize>,
    current: Word,
}

impl Batch {
    pub fn new(schema: &Schema, setting: &Setting) -> Result<Self> {
        let column =
            schema.column(setting.text()?).filter(|column| column.kind.size() <= size_of::<Word>());
        let misfit = || {
            setting
                .error(format!("`{}` has no such column of numbers, times or symbols", schema.name))
        };
        Ok(Self::of(column.ok_or_else(misfit)?))
    }

    pub fn of(column: &tickweir_schema::Column) -> Self {
        Self { cell: column.range(), current: NEVER }
    }

    /// Whether `row` starts another batch.
    pub fn ends_at(&mut self, row: &[u8]) -> bool {
        let value =
            row[self.cell.clone()].iter().fold(0, |word: Word, &byte| word << 8 | Word::from(byte));
        std::mem::replace(&mut self.current, value) != value
    }
}
