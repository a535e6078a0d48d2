//! What the joins share: two inputs, one set of keys, and a `select` over a pair of rows.

use super::Blueprint;
use super::intake::{Intake, Publisher, TimeColumn, constant};
use super::keys::Keys;
use crate::Output;
use crate::config::Plain;
use crate::error::Result;
use crate::expr::{Columns, Compiler, Expr, Frame, Metric, Program, Reg, RegisterFile, Scope, Val};
use crate::word::Word;
use tickweir_schema::{ColumnType, Origin, Schema};

pub(super) const KEYS: &[&str] = &[
    "left",
    "right",
    "select",
    "left_by",
    "right_by",
    "left_time",
    "right_time",
    "right_where",
    "null_fill",
];

pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

pub(super) struct Join {
    pub intakes: [Intake; 2],
    /// The registers that hold a row of each side.
    pub regs: [Vec<Reg>; 2],
    pub keys: Keys,
    pub frame: Frame,
    pub arguments: Program,
    pub metrics: Vec<Metric>,
    /// Whether an aggregate's input depends on the left row.
    pub is_correlated: bool,
    program: Program,
    filter: Option<Reg>,
    publisher: Publisher,
}

impl Join {
    /// With `matches_time`, the time is one of the keys.
    pub fn new(
        blueprint: Blueprint,
        mut compiler: Compiler,
        scope: Scope,
        matches_time: bool,
    ) -> Result<(Schema, Self)> {
        let config = blueprint.config;
        let [left_by, right_by] = ["left_by", "right_by"]
            .map(|key| config.get(key).map_or(config.items("by"), |by| by.items()));
        if left_by.len() != right_by.len() {
            return Err(config.error("right_by", "both sides need the same number of keys"));
        }
        let time_of = |side, key| match config.get(key) {
            None if side == RIGHT => {
                Ok(TimeColumn::find(compiler.schema(side), config.get("time")).unwrap_or(None))
            }
            setting => TimeColumn::find(compiler.schema(side), setting.or(config.get("time"))),
        };
        let (left_time, right_time) = (time_of(LEFT, "left_time")?, time_of(RIGHT, "right_time")?);
        // A `where` that needs the right row has to wait for it.
        let (filter, symbols) = (config.get("where"), &mut Default::default());
        let mut trial = Compiler::new(
            &[compiler.schema(LEFT)],
            blueprint.functions,
            &blueprint.context.zone,
            symbols,
        );
        let early = filter.filter(|filter| {
            trial.program(Scope::stateless(&[LEFT]), |c| c.condition(&filter.expr()?)).is_ok()
        });
        let mut left =
            Intake::new(blueprint, &mut compiler, LEFT, (left_by, None), early, left_time)?;
        let right_filter = config.get("right_where");
        let mut right = Intake::new(
            blueprint,
            &mut compiler,
            RIGHT,
            (right_by, Some(&left.keys)),
            right_filter,
            right_time,
        )?;
        let time = left_time.map(|time| compiler.column(LEFT, time.index));
        let (mut columns, mut key_values) = (left.leading(time.as_ref())?, left.keys.values());
        if let (true, Some(time), Some(right_time)) = (matches_time, time, right_time) {
            left.key_regs.push(time.reg);
            right.key_regs.push(compiler.column(RIGHT, right_time.index).reg);
            key_values.push(time);
        }
        let leading = columns.0.len();
        compiler.named = left.keys.0.clone();
        let (program, filter) = compiler.program(scope, |compiler| {
            match config.items("select") {
                [] => compiler.select_all(None, &mut columns)?,
                select => compiler.select(select, &mut columns)?,
            }
            fill_nulls(blueprint, compiler, &mut columns.0[leading..])?;
            filter
                .filter(|_| early.is_none())
                .map(|filter| Ok(compiler.condition(&filter.expr()?)?.reg))
                .transpose()
        })?;
        (left.loader, right.loader) = (compiler.take_loader(LEFT), compiler.take_loader(RIGHT));
        let (schema, publisher) = Publisher::new(blueprint, &Columns(columns.0))?;
        let join = Self {
            regs: [left.row_regs(), right.loader.regs.clone()],
            intakes: [left, right],
            keys: Keys::new(blueprint, &key_values)?,
            arguments: compiler.take_arguments(),
            is_correlated: compiler.aggregates_side[LEFT],
            frame: compiler.frame,
            metrics: compiler.metrics,
            program,
            filter,
            publisher,
        };
        Ok((schema, join))
    }

    /// Loads a row, and tells whether it passes its side's filter.
    #[inline(always)]
    pub fn admit(&mut self, side: usize, row: &[u8], out: &Output) -> bool {
        self.intakes[side].admit(row, &mut self.frame, out.symbols())
    }

    /// The key of the row that was loaded last on a side.
    #[inline(always)]
    pub fn find(&self, side: usize) -> Option<usize> {
        self.keys.find(&self.intakes[side].key_regs, &self.frame.registers)
    }

    #[inline(never)]
    pub fn add_key(
        &mut self,
        side: usize,
        row: &[u8],
        origin: &Origin,
        out: &mut Output,
    ) -> Option<usize> {
        let Some(key) = self.keys.insert(&self.intakes[side].key_regs, &self.frame.registers)
        else {
            self.intakes[side].reject_key(row, origin, out);
            return None;
        };
        self.program.reset(key);
        self.arguments.reset(key);
        self.metrics.iter_mut().for_each(|metric| metric.state.reset(key, true));
        Some(key)
    }

    #[inline(always)]
    pub fn save(&self, side: usize, words: &mut [Word]) {
        self.frame.registers.gather(&self.regs[side], words);
    }

    #[inline(always)]
    pub fn restore(&mut self, side: usize, words: &[Word]) {
        self.frame.registers.scatter(&self.regs[side], words);
    }

    #[inline]
    pub fn restore_no_match(&mut self) {
        self.frame.registers.scatter(&self.regs[RIGHT], &self.intakes[RIGHT].loader.nulls);
    }

    /// Publishes the pair of rows that is in the registers.
    #[inline(always)]
    pub fn publish(&mut self, key: usize, origin: &Origin, out: &mut Output) {
        self.program.run(&mut self.frame, key, out.symbols());
        if self.filter.is_none_or(|filter| self.frame.registers[filter] > 0) {
            self.publisher.publish(&self.frame, origin, out);
        }
    }
}

/// One value fills every number; a list has one for each result.
fn fill_nulls(
    blueprint: Blueprint,
    compiler: &mut Compiler,
    results: &mut [(String, Val)],
) -> Result<()> {
    let Some(fill) = blueprint.config.get("null_fill") else { return Ok(()) };
    let is_list = matches!(fill.plain(), Plain::List(_));
    if is_list && fill.items().len() != results.len() {
        return Err(
            fill.error(format!("give one value, or one for each of the {} results", results.len()))
        );
    }
    for ((_, value), fill) in results.iter_mut().zip(fill.items().iter().cycle()) {
        let is_number = value.is_number() && value.kind != ColumnType::Bool;
        if is_number || is_list && !matches!(value.kind, ColumnType::List(..)) {
            let both = [value.clone(), constant(compiler, fill, &value.kind)?];
            *value = compiler.value(&Expr::call("coalesce", both.map(Expr::known)))?;
        }
    }
    Ok(())
}
