//! A compiled expression over an order's row.
//!
//! The row has a cell for everything that an expression can name: the order's columns, earlier
//! results, aggregates, and the columns of one tick, which are copied in when they are needed.

use crate::market::{NULL, Ticks, Word, word};
use crate::table::float_of;
use std::cell::{RefCell, RefMut};
use std::ops::Range;
use std::rc::Rc;
use tickweir_engines::expr;
use tickweir_schema::{Column, ColumnType, Schema, Symbols, Value};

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
    Call(Call),
}

/// A compiled expression, and the cells that are its arguments here. Expressions of one shape share
/// their code, which keeps it in the cache.
pub(super) struct Call {
    pub code: Rc<RefCell<expr::Formula>>,
    /// Where in the row each word of `arguments` comes from.
    offsets: Vec<usize>,
    arguments: Vec<[u8; 8]>,
}

impl Call {
    pub fn new(code: Rc<RefCell<expr::Formula>>, cells: &[Column]) -> Self {
        let offsets: Vec<_> = cells.iter().flat_map(|cell| cell.range().step_by(8)).collect();
        Self { code, arguments: vec![[0; 8]; offsets.len()], offsets }
    }

    /// The layout of the arguments that these cells make.
    pub fn parameters(cells: &[Column]) -> Schema {
        let mut row_size = 0;
        let place = |(number, cell): (usize, &Column)| {
            let offset = row_size;
            row_size += cell.kind.size().next_multiple_of(8);
            Column { name: Self::parameter(number), kind: cell.kind.clone(), offset }
        };
        Schema {
            columns: cells.iter().enumerate().map(place).collect(),
            name: "order".to_owned(),
            row_size,
        }
    }

    pub fn parameter(number: usize) -> String {
        format!("${number}")
    }

    #[inline]
    fn gather(&mut self, row: &[u8]) -> (RefMut<'_, expr::Formula>, &[u8]) {
        for (argument, &offset) in self.arguments.iter_mut().zip(&self.offsets) {
            argument.copy_from_slice(&row[offset..offset + 8]);
        }
        (self.code.borrow_mut(), self.arguments.as_flattened())
    }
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
    fn read<T>(&mut self, row: &[u8], symbols: &Symbols, take: impl FnOnce(Value) -> T) -> T {
        match &mut self.body {
            Body::Cell(cell) => take(cell.get(row)),
            Body::Call(call) => {
                let (mut code, arguments) = call.gather(row);
                take(code.evaluate(arguments, symbols))
            }
        }
    }

    #[inline]
    pub fn float(&mut self, row: &[u8], symbols: &Symbols) -> f64 {
        self.read(row, symbols, float_of)
    }

    #[inline]
    pub fn holds(&mut self, row: &[u8], symbols: &Symbols) -> bool {
        self.read(row, symbols, |value| matches!(value, Value::Bool(true)))
    }

    /// A time, or a duration.
    #[inline]
    pub fn nanoseconds(&mut self, row: &[u8], symbols: &Symbols) -> Option<i64> {
        if let Body::Cell(cell) = &self.body {
            return Some(get(row, cell.offset)).filter(|&word| word != NULL);
        }
        self.read(row, symbols, |value| match value {
            Value::Timestamp(time) => Some(time.0),
            Value::Int(duration) => Some(duration),
            _ => None,
        })
    }

    /// Writes the value in `target`, which is of the formula's type.
    #[inline]
    pub fn store(&mut self, row: &mut [u8], target: &Column, symbols: &Symbols) {
        match &mut self.body {
            Body::Cell(cell) if cell.kind == ColumnType::F64 => {
                put(row, target.offset, get(row, cell.offset))
            }
            Body::Cell(cell) => row.copy_within(cell.range(), target.offset),
            Body::Call(call) => {
                let (mut code, arguments) = call.gather(row);
                set(row, target, code.evaluate(arguments, symbols));
            }
        }
    }

    /// Fills in `values` over one or more ticks. Neighbouring ticks often differ only in other
    /// columns, and then the last value stands.
    pub fn fill(
        &mut self,
        ticks: &Ticks,
        range: Range<usize>,
        values: &mut [Word],
        row: &mut [u8],
        symbols: &Symbols,
    ) {
        let (first, mut last) = (range.start, NULL);
        // `values` first holds which ticks differ from the one before.
        let values = &mut values[range.clone()];
        values.fill(0);
        for load in &self.loads {
            let pairs = ticks.columns[load.column][range.clone()].windows(2);
            values[1..]
                .iter_mut()
                .zip(pairs)
                .for_each(|(change, pair)| *change |= pair[0] ^ pair[1]);
        }
        for (value, tick) in values.iter_mut().zip(range) {
            if *value != 0 || tick == first {
                last = word(self.load(ticks, Some(tick), row).float(row, symbols));
            }
            *value = last;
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
        let (mut code, arguments) = self.aggregate().gather(row);
        code.start(arguments);
    }

    #[inline]
    pub fn add(&mut self, row: &[u8], symbols: &Symbols) {
        let (mut code, arguments) = self.aggregate().gather(row);
        code.add(arguments, symbols);
    }

    pub fn end(&mut self, row: &mut [u8], target: &Column, symbols: &Symbols) {
        set(row, target, self.aggregate().code.borrow_mut().value(symbols));
    }

    #[inline]
    fn aggregate(&mut self) -> &mut Call {
        let Body::Call(call) = &mut self.body else { unreachable!("an aggregate is a call") };
        call
    }
}

#[inline]
fn get(row: &[u8], offset: usize) -> Word {
    Word::from_le_bytes(*row[offset..].first_chunk().expect("a cell lies within its row"))
}

#[inline]
fn put(row: &mut [u8], offset: usize, word: Word) {
    row[offset..offset + size_of::<Word>()].copy_from_slice(&word.to_le_bytes());
}

/// Null rather than infinity.
#[inline]
pub(crate) fn set(row: &mut [u8], target: &Column, value: Value) {
    match value {
        Value::Float(float) => put(row, target.offset, word(float)),
        Value::Int(whole) => put(row, target.offset, whole),
        Value::Null if target.kind == ColumnType::I64 => put(row, target.offset, NULL),
        Value::Null if target.kind == ColumnType::F64 => put(row, target.offset, word(f64::NAN)),
        other => target.set(row, other).expect("the cell was made for this value"),
    }
}
