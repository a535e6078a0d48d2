//! What every engine does with a row: read its time, filter it and find its key.

use super::Blueprint;
use super::keys::Keys;
use crate::code::{Backend, Cells, Machine, Records, Routine};
use crate::config::{Plain, Setting};
use crate::error::{PlanError, Result, bail, listed};
use crate::expr::*;
use crate::{Ahead, Engines, Output};
use std::fmt::Display;
use tickweir_schema::{
    Column, ColumnType, MAX_ROW_BYTES, Origin, Reason, Rejected, Schema, Symbols, Tick, Timestamp,
};
use zerocopy::FromBytes;

#[inline(always)]
fn try_read<T: FromBytes>(row: &[u8], offset: u16) -> Option<T> {
    T::read_from_bytes(row.get(offset.into()..usize::from(offset) + size_of::<T>())?).ok()
}

/// An input's time column: a timestamp, or a whole number in any unit.
#[derive(Clone, Copy)]
pub(super) struct TimeColumn {
    pub index: usize,
    offset: u16,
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
                    offset: *offset as u16,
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
            std::hint::cold_path();
            return try_read::<i32>(row, self.offset)
                .filter(|&time| time != i32::MIN)
                .map(i64::from);
        }
        try_read(row, self.offset)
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
    pub keys: Columns,
    /// The keys, and the time if it must match too.
    pub key_values: Vec<Val>,
    /// Tells whether a row passes the filter, and puts its key values in `probe`.
    screen: Routine,
    probe: Cells,
    pub shortcut: Shortcut,
    pub time: Option<TimeColumn>,
    pub sym_offset: Option<usize>,
    engine: String,
}

/// Finds a known key without running any code, if there is no filter and the key is a symbol or none.
#[derive(Clone, Copy)]
pub(super) struct Shortcut {
    offset: u16,
    mask: u32,
}

impl Shortcut {
    /// It points beyond every row.
    pub const NONE: Self = Self { offset: u16::MAX, mask: 0 };

    #[inline(always)]
    pub fn key(self, keys: &Keys, row: &[u8]) -> Option<usize> {
        keys.by_id(try_read::<u32>(row, self.offset)? & self.mask)
    }
}

const _: () = assert!(MAX_ROW_BYTES < u16::MAX as usize);

/// What the configuration says of an input.
pub(super) struct Terms<'a> {
    pub side: usize,
    pub by: &'a [Setting],
    /// The keys of a join's other side, whose types these take.
    pub like: Option<&'a Columns>,
    pub filter: Option<&'a Setting>,
    pub time: Option<TimeColumn>,
    pub matches_time: bool,
}

pub(super) enum Found {
    Key(usize),
    Missing,
    Filtered,
}

/// A row's key, and whether the row is its first.
pub(super) struct Entered {
    pub key: usize,
    pub is_new: bool,
}

impl Intake {
    pub fn new(blueprint: Blueprint, compiler: &mut Compiler, terms: Terms) -> Result<Self> {
        let (Terms { side, by, like, filter, time, matches_time }, mut keys) =
            (terms, Columns::default());
        let (_, filter) = compiler.program(Scope::stateless(&[side]), |compiler| {
            compiler.keys(by, like, &mut keys)?;
            filter.map(|filter| compiler.condition(&filter.expr()?)).transpose()
        })?;
        let mut key_values = keys.values();
        key_values.extend(time.filter(|_| matches_time).map(|t| compiler.column(side, t.index)));
        let is_key = |value: &Val| {
            value.kind == ColumnType::Symbol && key_values == std::slice::from_ref(value)
        };
        let shortcut = match compiler.loaded(side).find(|(_, value)| is_key(value)) {
            _ if filter.is_some() => Shortcut::NONE,
            Some((column, _)) => Shortcut { offset: column.offset as u16, mask: u32::MAX },
            None if key_values.is_empty() => Shortcut { offset: 0, mask: 0 },
            None => Shortcut::NONE,
        };
        let graph = &compiler.graph;
        let probe = graph.shared_cells(&vec![0; key_values.len()]);
        let screen = graph.query(|| {
            compiler.load(side);
            Saved(key_values.clone()).save(graph, probe.start());
            filter.map_or(graph.int(1), |filter| filter.ir(graph))
        });
        let sym_offset = compiler.schema(side).key().map(|column| column.offset);
        let engine = blueprint.name().to_owned();
        Ok(Self { keys, key_values, screen, probe, shortcut, time, sym_offset, engine })
    }

    /// Of an engine that has one input.
    pub fn only(blueprint: Blueprint, compiler: &mut Compiler) -> Result<(Self, Keys)> {
        let config = blueprint.config;
        let time = TimeColumn::find(compiler.schema(0), config.get("time"))?;
        let (by, filter) = (config.items("by"), config.get("where"));
        let terms = Terms { side: 0, by, like: None, filter, time, matches_time: false };
        let intake = Self::new(blueprint, compiler, terms)?;
        let keys = Keys::new(blueprint, &compiler.graph, intake.key_values.clone())?;
        Ok((intake, keys))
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

    /// Gives `prefetch` those keys of rows to come that are plain to see, unless all keys are so few
    /// that they stay in the cache.
    #[inline(always)]
    pub fn with_keys_ahead(
        &self,
        (keys, records): (&Keys, &Records),
        rows: Ahead,
        prefetch: impl FnOnce(&[usize]),
    ) {
        if records.is_crowded() {
            let (mut found, mut count) = ([0; Engines::LOOKAHEAD], 0);
            let known = rows.filter_map(|row| self.shortcut.key(keys, row));
            found.iter_mut().zip(known).for_each(|(place, key)| (*place, count) = (key, count + 1));
            prefetch(&found[..count]);
        }
    }

    #[inline(always)]
    pub fn find(&self, keys: &Keys, machine: &mut Machine, row: &[u8], symbols: &Symbols) -> Found {
        if machine.keyless().first(row).run(self.screen, symbols) <= 0 {
            return Found::Filtered;
        }
        keys.find(&machine.records, machine.frame.read(self.probe))
            .map_or(Found::Missing, Found::Key)
    }

    /// Adds the key that was just found missing, or else rejects the row.
    #[inline(always)]
    pub fn add_key(
        &self,
        keys: &mut Keys,
        machine: &mut Machine,
        row: &[u8],
        origin: &Origin,
        out: &mut Output,
    ) -> Option<usize> {
        let key = keys.insert(&mut machine.records, machine.frame.read(self.probe));
        if key.is_none() {
            self.reject_key(row, origin, out);
        }
        key
    }

    /// `None` if the row is filtered out or refused.
    #[inline(always)]
    pub fn enter(
        &self,
        keys: &mut Keys,
        machine: &mut Machine,
        row: &[u8],
        origin: &Origin,
        out: &mut Output,
    ) -> Option<Entered> {
        match self.shortcut.key(keys, row) {
            Some(key) => Some(Entered { key, is_new: false }),
            None => self.enter_slowly(keys, machine, row, origin, out),
        }
    }

    #[inline(never)]
    fn enter_slowly(
        &self,
        keys: &mut Keys,
        machine: &mut Machine,
        row: &[u8],
        origin: &Origin,
        out: &mut Output,
    ) -> Option<Entered> {
        Some(match self.find(keys, machine, row, out.symbols()) {
            Found::Key(key) => {
                machine.records.prefetch(key);
                Entered { key, is_new: false }
            }
            Found::Missing => {
                Entered { key: self.add_key(keys, machine, row, origin, out)?, is_new: true }
            }
            Found::Filtered => return None,
        })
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
        rejected.time = time.map_or(Timestamp::NULL, |time| read(row, time.offset.into()));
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
