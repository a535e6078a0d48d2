//! What every engine does with a row: read it, filter it, find its key, and in the end publish.

use super::Blueprint;
use super::keys::Keys;
use crate::Output;
use crate::config::{Plain, Setting};
use crate::error::{PlanError, Result, bail, listed};
use crate::expr::*;
use crate::word::{NULL, Word};
use std::fmt::Display;
use tickweir_schema::{
    Column, ColumnType, Origin, Reason, Rejected, Schema, Symbols, Tick, Timestamp,
};

/// An input's time column: a timestamp, or a whole number in any unit.
#[derive(Clone, Copy)]
pub(super) struct TimeColumn {
    pub index: usize,
    offset: usize,
    is_narrow: bool,
    pub is_timestamp: bool,
}

impl TimeColumn {
    /// Stands for the wall clock, and is never read.
    pub const WALL: Self = Self { index: 0, offset: 0, is_narrow: false, is_timestamp: true };

    /// The column that `setting` names, or else the column `time` if there is one.
    pub fn find(schema: &Schema, setting: Option<&Setting>) -> Result<Option<Self>> {
        let name = setting.map_or(Ok("time"), Setting::text)?;
        let position = |matches: fn(&str, &str) -> bool| {
            schema.columns.iter().position(|c| matches(&c.name, name))
        };
        let found =
            position(str::eq).or_else(|| position(str::eq_ignore_ascii_case)).and_then(|index| {
                let Column { kind, offset, .. } = &schema.columns[index];
                let (is_narrow, is_timestamp) =
                    (*kind == ColumnType::I32, *kind == ColumnType::Timestamp);
                (is_narrow || is_timestamp || *kind == ColumnType::I64).then_some(Self {
                    index,
                    offset: *offset,
                    is_narrow,
                    is_timestamp,
                })
            });
        match setting {
            Some(setting) if found.is_none() => Err(setting.error(Self::missing(schema, name))),
            _ => Ok(found),
        }
    }

    fn missing(schema: &Schema, name: &str) -> String {
        let columns = listed(schema.columns.iter().map(|column| &column.name));
        let table = &schema.name;
        format!(
            "`{table}` has no timestamp or integer column `{name}`; set `time` to one of {columns}"
        )
    }

    /// `None` for null, and for a time so far out that adding a window to it could overflow.
    #[inline(always)]
    pub fn read(&self, row: &[u8]) -> Option<i64> {
        if self.is_narrow {
            return Some(read::<i32>(row, self.offset))
                .filter(|&time| time != i32::MIN)
                .map(i64::from);
        }
        Some(read(row, self.offset))
            .filter(|time| (-1_000_000_000_000_000_000..Tick::MAX_TIME.0).contains(time))
    }

    pub fn kind(&self) -> ColumnType {
        if self.is_timestamp { ColumnType::Timestamp } else { ColumnType::I64 }
    }

    /// A length of time in this column's unit, which may be negative.
    pub fn offset_of(&self, setting: &Setting) -> Result<i64> {
        let offset = match (setting.plain(), self.is_timestamp) {
            (Plain::Int(0), _) => Ok(0),
            (Plain::Int(count), false) if count.unsigned_abs() < 1 << 58 => Ok(*count),
            (Plain::Text(text), true) => parse_duration(text),
            (_, true) => {
                Err(PlanError::new("expected a duration with a unit, such as \"500ms\" or \"1m\""))
            }
            (_, false) => {
                Err(PlanError::new("the time column is an integer, so this must be one too"))
            }
        };
        offset.map_err(|error| error.at(&setting.span()))
    }

    pub fn delay(&self, setting: &Setting) -> Result<i64> {
        Some(self.offset_of(setting)?)
            .filter(|&n| n >= 0)
            .ok_or_else(|| setting.error("this cannot be negative"))
    }

    pub fn length(&self, setting: &Setting) -> Result<i64> {
        Some(self.offset_of(setting)?)
            .filter(|&n| n > 0)
            .ok_or_else(|| setting.error("this must be above zero"))
    }

    /// How much wall clock a length stands for. An integer column is taken to count milliseconds.
    pub fn on_wall(&self, length: i64) -> i64 {
        if self.is_timestamp { length } else { length.saturating_mul(Timestamp::MILLISECOND) }
    }
}

/// A length of wall-clock time.
pub(super) fn wall_length(setting: &Setting) -> Result<i64> {
    TimeColumn::WALL.delay(setting)
}

/// One input of an engine.
pub(super) struct Intake {
    pub loader: Loader,
    /// Computes the filter and the keys.
    prelude: Program,
    filter: Option<Reg>,
    pub key_regs: Vec<Reg>,
    pub keys: Columns,
    pub time: Option<TimeColumn>,
    pub sym_offset: Option<usize>,
    engine: String,
}

impl Intake {
    /// The other side of a join gives `key_types`.
    pub fn new(
        blueprint: Blueprint,
        compiler: &mut Compiler,
        side: usize,
        (by, key_types): (&[Setting], Option<&Columns>),
        filter: Option<&Setting>,
        time: Option<TimeColumn>,
    ) -> Result<Self> {
        let mut keys = Columns::default();
        let (prelude, filter) = compiler.program(Scope::stateless(&[side]), |compiler| {
            compiler.keys(by, key_types, &mut keys)?;
            filter.map(|filter| compiler.condition(&filter.expr()?)).transpose()
        })?;
        Ok(Self {
            loader: Loader::default(),
            prelude,
            filter: filter.map(|filter| filter.reg),
            key_regs: keys.0.iter().map(|(_, key)| key.reg).collect(),
            keys,
            time,
            sym_offset: compiler.schema(side).key().map(|column| column.offset),
            engine: blueprint.name().to_owned(),
        })
    }

    pub fn require_time(&self, schema: &Schema) -> Result<TimeColumn> {
        self.time.ok_or_else(|| PlanError::new(TimeColumn::missing(schema, "time")))
    }

    pub fn key_names(&self) -> Vec<String> {
        self.keys.0.iter().map(|(name, _)| name.clone()).collect()
    }

    /// The columns that every output starts with.
    pub fn leading(&self, time: Option<&Val>) -> Result<Columns> {
        let mut columns =
            Columns(time.map(|time| ("time".to_owned(), time.clone())).into_iter().collect());
        self.keys.0.iter().try_for_each(|(name, key)| columns.push(name, key.clone()))?;
        Ok(columns)
    }

    /// The registers that hold a row, once the loader is complete.
    pub fn row_regs(&self) -> Vec<Reg> {
        let computed = self.key_regs.iter().filter(|reg| !self.loader.regs.contains(reg));
        self.loader.regs.iter().chain(computed).copied().collect()
    }

    /// Loads a row, and tells whether it passes the filter.
    #[inline(always)]
    pub fn admit(&mut self, row: &[u8], frame: &mut Frame, symbols: &Symbols) -> bool {
        self.loader.load(row, frame);
        self.prelude.run(frame, 0, symbols);
        self.filter.is_none_or(|filter| frame.registers[filter] > 0)
    }

    pub fn refusal(&self, reason: Reason, detail: impl Display) -> Rejected {
        Rejected::new(reason, &self.engine, detail)
    }

    #[cold]
    pub fn reject(
        &self,
        row: &[u8],
        reason: Reason,
        detail: impl Display,
        origin: &Origin,
        out: &mut Output,
    ) {
        let mut rejected = self.refusal(reason, detail);
        let time = self.time.filter(|time| time.is_timestamp);
        rejected.time = time.map_or(Timestamp::NULL, |time| read(row, time.offset));
        rejected.sym = self.sym_offset.map(|offset| read(row, offset)).unwrap_or_default();
        out.reject(origin, &rejected);
    }

    #[cold]
    pub fn reject_key(&self, row: &[u8], origin: &Origin, out: &mut Output) {
        self.reject(row, Reason::LIMIT, "too many keys; raise `max_keys`", origin, out);
    }

    #[cold]
    pub fn reject_time(&self, row: &[u8], origin: &Origin, out: &mut Output) {
        self.reject(row, Reason::INVALID, "its time is missing or impossible", origin, out);
    }
}

/// Writes an engine's rows.
pub(super) struct Publisher {
    writer: Writer,
    engine: String,
}

impl Publisher {
    pub fn new(blueprint: Blueprint, columns: &Columns) -> Result<(Schema, Self)> {
        let (schema, writer) = columns.writer(blueprint.name())?;
        Ok((schema, Self { writer, engine: blueprint.name().to_owned() }))
    }

    #[inline(always)]
    pub fn publish(&mut self, frame: &Frame, origin: &Origin, out: &mut Output) {
        out.emit(origin, self.writer.write(frame));
        if let Some(capacity) = self.writer.overflowed {
            self.report_overflow(capacity, origin, out);
        }
    }

    #[cold]
    fn report_overflow(&self, capacity: usize, origin: &Origin, out: &mut Output) {
        let detail =
            format_args!("a list of more than {capacity} values is null; raise its capacity");
        out.reject(origin, &Rejected::new(Reason::LIMIT, &self.engine, detail));
    }
}

/// The parts of every engine that has one input.
pub(super) struct Core {
    pub intake: Intake,
    pub keys: Keys,
    pub frame: Frame,
    /// Computes the inputs of the metrics.
    pub arguments: Program,
    pub metrics: Vec<Metric>,
}

/// A row's key, and whether the row is its first.
pub(super) struct Entered {
    pub key: usize,
    pub is_new: bool,
}

impl Core {
    pub fn intake(blueprint: Blueprint, compiler: &mut Compiler) -> Result<Intake> {
        let config = blueprint.config;
        let time = TimeColumn::find(compiler.schema(0), config.get("time"))?;
        Intake::new(blueprint, compiler, 0, (config.items("by"), None), config.get("where"), time)
    }

    pub fn new(blueprint: Blueprint, mut compiler: Compiler, mut intake: Intake) -> Result<Self> {
        intake.loader = compiler.take_loader(0);
        let (keys, arguments) =
            (Keys::new(blueprint, &intake.keys.values())?, compiler.take_arguments());
        Ok(Self { intake, keys, arguments, frame: compiler.frame, metrics: compiler.metrics })
    }

    /// Loads a row. `None` if it is filtered out or refused.
    #[inline(always)]
    pub fn enter(&mut self, row: &[u8], origin: &Origin, out: &mut Output) -> Option<Entered> {
        if !self.intake.admit(row, &mut self.frame, out.symbols()) {
            return None;
        }
        match self.keys.find(&self.intake.key_regs, &self.frame.registers) {
            Some(key) => Some(Entered { key, is_new: false }),
            None => self.add_key(row, origin, out).map(|key| Entered { key, is_new: true }),
        }
    }

    #[inline(never)]
    fn add_key(&mut self, row: &[u8], origin: &Origin, out: &mut Output) -> Option<usize> {
        let key = self.keys.insert(&self.intake.key_regs, &self.frame.registers);
        match key {
            Some(key) => self.arguments.reset(key),
            None => self.intake.reject_key(row, origin, out),
        }
        key
    }

    /// Adds the loaded row to the key's open pane.
    #[inline(always)]
    pub fn add(&mut self, key: usize, symbols: &Symbols) {
        self.arguments.run(&mut self.frame, key, symbols);
        self.metrics.iter_mut().for_each(|metric| metric.state.add(key, &self.frame.registers));
    }

    #[inline]
    pub fn recall_key(&mut self, key: usize) {
        self.frame.registers.scatter(&self.intake.key_regs, self.keys.values(key));
    }

    /// Puts a key's values and the results of its metrics in their registers.
    #[inline]
    pub fn finish(&mut self, key: usize) {
        self.recall_key(key);
        self.metrics
            .iter_mut()
            .for_each(|metric| metric.state.finish(key, &mut self.frame.registers));
    }
}

/// Some registers, saved for each key.
#[derive(Default)]
pub(super) struct Saved {
    regs: Vec<Reg>,
    words: Vec<Word>,
}

impl Saved {
    pub fn new(regs: Vec<Reg>) -> Self {
        Self { regs, words: Vec::new() }
    }

    #[inline]
    pub fn save(&mut self, key: usize, registers: &Registers) {
        let end = (key + 1) * self.regs.len();
        if self.words.len() < end {
            self.words.resize(end, NULL);
        }
        registers.gather(&self.regs, &mut self.words[end - self.regs.len()..]);
    }

    #[inline]
    pub fn restore(&self, key: usize, registers: &mut Registers) {
        self.restore_to(&self.regs, key, registers);
    }

    #[inline]
    pub fn restore_to(&self, regs: &[Reg], key: usize, registers: &mut Registers) {
        registers.scatter(regs, &self.words[key * self.regs.len()..]);
    }
}

/// The constant that a setting such as `fill` gives for a column.
pub(super) fn constant(
    compiler: &mut Compiler,
    setting: &Setting,
    kind: &ColumnType,
) -> Result<Val> {
    let text = match setting.plain() {
        Plain::Int(number) => number.to_string(),
        Plain::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => number.to_string(),
        Plain::Float(number) => format!("{number:?}"),
        Plain::Flag(flag) => flag.to_string(),
        _ if setting.is("null") => "NULL".to_owned(),
        Plain::Text(text)
            if matches!(kind, ColumnType::I64 | ColumnType::F64 | ColumnType::Money) =>
        {
            text.clone()
        }
        Plain::Text(text) => format!("'{}'", text.replace('\'', "''")),
        Plain::List(_) => bail!("expected a single value"),
    };
    let is_too_long =
        matches!((kind, setting.text()), (ColumnType::Text(size), Ok(text)) if text.len() > *size);
    let typed = |compiler: &mut Compiler| compiler.typed(&Expr::parse(&text, None)?, kind);
    match compiler.program(Scope::default(), typed) {
        Ok((_, value)) if value.constant.is_some() && (!is_too_long || setting.is("null")) => {
            Ok(value)
        }
        _ => Err(setting.error(format!("expected a constant of type {kind}"))),
    }
}
