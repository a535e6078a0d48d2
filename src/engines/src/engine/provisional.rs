//! Rows for windows: the final ones, and with `update_time` provisional ones before them.

use super::Blueprint;
use super::clock::NEVER;
use super::clocked::Turn;
use super::intake::{Intake, TimeColumn, constant};
use super::keys::Keys;
use super::panes::Panes;
use super::publisher::Publisher;
use super::windows::Report;
use crate::aggregate::{Keeping, Metrics};
use crate::code::Routine;
use crate::config::{Plain, Setting};
use crate::error::Result;
use crate::expr::{Compiler, Saved, Scope, Val};
use crate::reserved::Reserved;
use crate::word::Word;
use tickweir_schema::{ColumnType, Schema, Timestamp};

pub(super) const KEYS: &[&str] = &["label", "update_time", "batch", "force_trigger"];

/// Turns a key's window into a row.
pub(super) struct Summariser {
    /// These write the row of a closing window, of an open one and of an empty one. Their word is
    /// its label.
    close: Routine,
    open: Option<Routine>,
    fill: Option<Routine>,
    publisher: Publisher,
    pub updates: Option<Updates>,
}

impl Summariser {
    /// Each of `selects` goes with one of the engine's window sizes.
    pub fn new(
        blueprint: Blueprint,
        compiler: &mut Compiler,
        (intake, keys): (&Intake, &Keys),
        time: TimeColumn,
        selects: &[&[Setting]],
        keepings: &[Keeping],
    ) -> Result<(Schema, Metrics, Self)> {
        let updates = Updates::new(blueprint, compiler, keys, time)?;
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
        let (values, metrics) = (columns.values(), compiler.keep_metrics(keepings));
        let fillers = fillers(blueprint, compiler, &values)?;
        let (schema, publisher) = Publisher::new(blueprint, compiler, &columns)?;
        let graph = &compiler.graph;
        let carried = fillers.as_ref().map_or(Saved::default(), |(_, [from, _])| from.clone());
        let cells = graph.key_cells(&carried.nulls());
        let lead = || {
            keys.recall(graph);
            graph.bind(label.reg, graph.word());
        };
        let summarise = |aggregates| {
            graph.routine(|| {
                lead();
                graph.run(aggregates);
                graph.run(&program);
                publisher.write(compiler, &values);
                carried.save(graph, cells.start());
            })
        };
        let (close, open) =
            (summarise(&metrics.close), updates.as_ref().map(|_| summarise(&metrics.finish)));
        let fill = fillers.map(|(values, [_, carried])| {
            graph.routine(|| {
                lead();
                carried.restore(graph, cells.start());
                publisher.write(compiler, &values);
            })
        });
        Ok((schema, metrics, Self { close, open, fill, publisher, updates }))
    }

    pub fn fills(&self) -> bool {
        self.fill.is_some()
    }

    pub fn add_key(&mut self) {
        if let Some(updates) = &mut self.updates {
            updates.keys.push(Progress::default());
        }
    }

    /// Publishes a provisional row.
    pub fn report_open(&mut self, panes: &mut Panes, key: usize, label: i64, turn: &mut Turn) {
        let (Some(open), Some(updates)) = (self.open, &mut self.updates) else { return };
        updates.keys[key].state = State::Reported;
        panes.machine.key(key).word(label).run(open, turn.out.symbols());
        self.publisher.publish(&panes.machine, &turn.stamp(), turn.out);
    }
}

impl Report for Summariser {
    /// Publishes a final row, unless the last provisional one said it all.
    #[inline(always)]
    fn closed(
        &mut self,
        panes: &mut Panes,
        key: usize,
        label: i64,
        steps: &[Word],
        turn: &mut Turn,
    ) {
        panes.machine.key(key).first(steps).word(label).run(self.close, turn.out.symbols());
        let state =
            self.updates.as_mut().map(|updates| std::mem::take(&mut updates.keys[key].state));
        if state != Some(State::Reported) {
            self.publisher.publish(&panes.machine, &turn.stamp(), turn.out);
        }
    }

    fn empty(&mut self, panes: &mut Panes, key: usize, label: i64, turn: &mut Turn) {
        if let Some(fill) = self.fill {
            panes.machine.key(key).word(label).run(fill, turn.out.symbols());
            self.publisher.publish(&panes.machine, &turn.stamp(), turn.out);
        }
    }
}

/// With `fill`, the values of an empty window's row, then what is carried forward and what it becomes.
fn fillers(
    blueprint: Blueprint,
    compiler: &mut Compiler,
    values: &[Val],
) -> Result<Option<(Vec<Val>, [Saved; 2])>> {
    let Some(fill) = blueprint.config.get("fill").filter(|fill| !fill.is("none")) else {
        return Ok(None);
    };
    let (mut values, mut carried) = (values.to_vec(), <[Saved; 2]>::default());
    let results = &mut values[compiler.named.len()..];
    if matches!(fill.plain(), Plain::List(items) if items.len() != results.len()) {
        let count = results.len();
        return Err(fill.error(format!("give one value, or one for each of the {count} results")));
    }
    for (value, fill) in results.iter_mut().zip(fill.items().iter().cycle()) {
        if fill.is("ffill") {
            // Restoring the value itself would also change the label or a key that it may be.
            let copy = compiler.variable(value.kind.clone());
            carried[0].0.push(std::mem::replace(value, copy.clone()));
            carried[1].0.push(copy);
        } else if let ColumnType::List(..) = value.kind {
            let empty = compiler.graph.shared_cells(&[0]);
            value.reg = compiler.graph.address(empty.start(), size_of::<Word>()).id;
        } else {
            *value = constant(compiler, fill, &value.kind)?;
        }
    }
    Ok(Some((values, carried)))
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
    keys: Reserved<Progress>,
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
    fn new(
        blueprint: Blueprint,
        compiler: &Compiler,
        keys: &Keys,
        time: TimeColumn,
    ) -> Result<Option<Self>> {
        let config = blueprint.config;
        let every = config.read("update_time", |setting| time.delay(setting))?;
        let batch = config.read("batch", |setting| Batch::new(compiler.schema(0), setting))?;
        if batch.is_some() && every != Some(0) {
            return Err(config.error("batch", "`batch` goes with `update_time = 0`"));
        }
        Ok(every.map(|every| {
            let patience =
                if every == 0 { 0 } else { time.on_wall(2 * every).max(2 * Timestamp::SECOND) };
            Self { every, patience, batch, keys: keys.each(), touched: Vec::new() }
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
