//! A compiled expression over an order's row.
//!
//! The row has a cell for everything that an expression can name: the order's columns, earlier
//! results, aggregates, and the columns of one tick, which are copied in when they are needed.

use crate::market::{NULL, Ticks, Word};
use crate::table::float_of;
use tickweir_engines::expr;
use tickweir_schema::{Column, ColumnType, Symbols, Value};

/// A tick's column, and its cell.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Load {
    pub column: usize,
    pub offset: usize,
    pub null: Word,
}

pub(crate) struct Formula {
    pub kind: ColumnType,
    pub reads_order: bool,
    pub(super) loads: Vec<Load>,
    pub(super) body: Body,
}

pub(super) enum Body {
    Cell(Column),
    Compiled(Box<expr::Formula>),
}

impl Formula {
    pub fn reads_ticks(&self) -> bool {
        !self.loads.is_empty()
    }

    /// The column of ticks that is all of this formula.
    pub fn bare_column(&self) -> Option<usize> {
        self.loads.first().filter(|_| matches!(self.body, Body::Cell(_))).map(|load| load.column)
    }

    pub fn is_number(&self) -> bool {
        matches!(self.kind, ColumnType::F64 | ColumnType::I64 | ColumnType::Bool)
    }

    /// Copies in what the formula needs of a tick, or nulls.
    #[inline]
    pub fn load(&mut self, ticks: &Ticks, tick: Option<usize>, row: &mut [u8]) -> &mut Self {
        for load in &self.loads {
            put(row, load.offset, tick.map_or(load.null, |tick| ticks.columns[load.column][tick]));
        }
        self
    }

    #[inline]
    fn value<'a>(&'a mut self, row: &'a [u8], symbols: &Symbols) -> Value<'a> {
        match &mut self.body {
            Body::Cell(cell) => cell.get(row),
            Body::Compiled(compiled) => compiled.evaluate(row, symbols),
        }
    }

    #[inline]
    pub fn float(&mut self, row: &[u8], symbols: &Symbols) -> f64 {
        float_of(self.value(row, symbols))
    }

    #[inline]
    pub fn holds(&mut self, row: &[u8], symbols: &Symbols) -> bool {
        matches!(self.value(row, symbols), Value::Bool(true))
    }

    /// A time, or a duration.
    #[inline]
    pub fn nanoseconds(&mut self, row: &[u8], symbols: &Symbols) -> Option<i64> {
        match self.value(row, symbols) {
            Value::Timestamp(time) => Some(time.0),
            Value::Int(duration) => Some(duration),
            _ => None,
        }
    }

    /// Writes the value in `target`, which is of the formula's type.
    #[inline]
    pub fn store(&mut self, row: &mut [u8], target: &Column, symbols: &Symbols) {
        match &mut self.body {
            Body::Cell(cell) => row.copy_within(cell.range(), target.offset),
            Body::Compiled(compiled) => set(row, target, compiled.evaluate(row, symbols)),
        }
    }

    /// Writes the value of an aggregate over some ticks.
    pub fn reduce(
        &mut self,
        ticks: &Ticks,
        chosen: impl Iterator<Item = usize>,
        row: &mut [u8],
        target: &Column,
        symbols: &Symbols,
    ) {
        self.begin(row);
        chosen.for_each(|tick| self.load(ticks, Some(tick), row).add(row, symbols));
        self.end(row, target, symbols);
    }

    pub fn begin(&mut self, row: &[u8]) {
        self.aggregate().start(row);
    }

    #[inline]
    pub fn add(&mut self, row: &[u8], symbols: &Symbols) {
        self.aggregate().add(row, symbols);
    }

    pub fn end(&mut self, row: &mut [u8], target: &Column, symbols: &Symbols) {
        set(row, target, self.aggregate().value(symbols));
    }

    #[inline]
    fn aggregate(&mut self) -> &mut expr::Formula {
        let Body::Compiled(compiled) = &mut self.body else {
            unreachable!("an aggregate is a call")
        };
        compiled
    }
}

#[inline]
fn put(row: &mut [u8], offset: usize, word: Word) {
    row[offset..offset + size_of::<Word>()].copy_from_slice(&word.to_le_bytes());
}

/// Null rather than infinity.
#[inline]
pub(crate) fn set(row: &mut [u8], target: &Column, value: Value) {
    match value {
        Value::Float(float) => put(row, target.offset, crate::market::word(float)),
        Value::Int(whole) => put(row, target.offset, whole),
        Value::Null if target.kind == ColumnType::I64 => put(row, target.offset, NULL),
        other => target.set(row, other).expect("the cell was made for this value"),
    }
}
