//! The numbers and codes of a few rows, read a column at a time.
//!
//! A loop that does one thing to one column runs faster than the same work done row by
//! row. What they mean together is left to `decode`.

use super::codes::Codes;
use super::config::{Event, Field, Holds};
use super::decode::Decoder;
use super::security::Security;
use crate::read::{Cell, Cells, Clock, Day, Problem, UNDATED};
use std::ops::Range;
use tickweir_schema::cpu::tuned;
use tickweir_schema::{Exchange, NULL_I64, Side};

/// The strip and its text stay in the first-level cache.
pub(super) const STRIP_ROWS: usize = 128;
/// Stands for a cell that could not be read. That is a fault only if its row turns out to need it.
pub(super) const UNREADABLE: i64 = NULL_I64 + 1;

/// A field comes after any on which it depends.
const NUMBERS: [Field; 11] = [
    Field::Sym,
    Field::Date,
    Field::Time,
    Field::Channel,
    Field::Seq,
    Field::PricePower,
    Field::Price,
    Field::Qty,
    Field::Order,
    Field::BuyOrder,
    Field::SellOrder,
];

pub(super) struct Strip {
    /// Null where the file has no such column.
    values: [[i64; STRIP_ROWS]; Field::COUNT],
    clock: Clock,
    pub kinds: Meanings<Event>,
    pub order_types: Meanings<Event>,
    pub trade_types: Meanings<Event>,
    pub sides: Meanings<Side>,
    pub exchanges: Meanings<Exchange>,
}

/// A column of codes. `None` is one that [`Codes::quick`] does not know.
pub(super) type Meanings<T> = [Option<T>; STRIP_ROWS];

impl Strip {
    pub fn new(decoder: &Decoder) -> Self {
        let mut values = [[NULL_I64; STRIP_ROWS]; Field::COUNT];
        values[Field::Date as usize].fill(decoder.day.map_or(NULL_I64, |day| day.0.into()));
        values[Field::Sym as usize].fill(decoder.security.map_or(UNREADABLE, Security::to_number));
        let is_orders = decoder.layout.config.rows == Some(Holds::Orders);
        Self {
            values,
            clock: decoder.clock.clone(),
            kinds: [Some(if is_orders { Event::Order } else { Event::Trade }); _],
            order_types: [Some(Event::Limit); _],
            trade_types: [Some(Event::Trade); _],
            sides: [Some(Side::NULL); _],
            exchanges: [Some(Exchange::NULL); _],
        }
    }

    /// `row` counts from the start of the block.
    #[inline(always)]
    pub fn get(&self, field: Field, row: usize) -> i64 {
        self.values[field as usize][row % STRIP_ROWS]
    }

    /// `rows` start at a multiple of [`STRIP_ROWS`].
    pub fn read(&mut self, decoder: &Decoder, cells: &impl Cells, rows: Range<usize>) {
        for field in NUMBERS {
            self.read_column(decoder, cells, field, rows.clone());
        }
        let layout = &decoder.layout;
        let pass =
            |field| Some(Pass { cells, column: decoder.binding.get(field)?, rows: rows.clone() });
        look_up(pass(Field::Kind), &layout.kinds, &mut self.kinds);
        look_up(pass(Field::OrderType), &layout.order_types, &mut self.order_types);
        look_up(pass(Field::TradeType), &layout.trade_types, &mut self.trade_types);
        look_up(pass(Field::Side), &layout.sides, &mut self.sides);
        look_up(pass(Field::Exchange), &layout.exchanges, &mut self.exchanges);
    }

    /// Reads an unreadable cell again, to say which field is at fault and why.
    #[cold]
    pub fn explain(
        &mut self,
        decoder: &Decoder,
        cells: &impl Cells,
        field: Field,
        row: usize,
    ) -> (Field, Problem) {
        match self.read_column(decoder, cells, field, row..row + 1) {
            Some(UNDATED) if decoder.binding.get(Field::Date).is_some() && field == Field::Time => {
                self.explain(decoder, cells, Field::Date, row)
            }
            Some(BAD_POWER) => (Field::PricePower, BAD_POWER),
            Some(problem) => (field, problem),
            None if field == Field::Sym => {
                (field, "neither a column nor the path names the security")
            }
            None => (field, "is too large"),
        }
    }

    /// Gives the last unreadable cell's problem.
    fn read_column(
        &mut self,
        decoder: &Decoder,
        cells: &impl Cells,
        field: Field,
        rows: Range<usize>,
    ) -> Option<Problem> {
        let column = decoder.binding.get(field)?;
        match field {
            Field::Time => self.values[field as usize] = self.values[Field::Date as usize],
            Field::Price => self.values[field as usize] = self.values[Field::PricePower as usize],
            _ => {}
        }
        let out = &mut self.values[field as usize][rows.start % STRIP_ROWS..][..rows.len()];
        let (clock, usual_power) = (&mut self.clock, i64::from(decoder.layout.price_power));
        let power = move |own| if own == NULL_I64 { usual_power } else { own };
        let day = |day: i64| i32::try_from(day).ok().map(Day);
        let pass = Pass { cells, column, rows };
        match field {
            Field::Sym => pass.run(
                out,
                clock,
                #[inline(always)]
                |_, cell, _| Security::quick(cell).map(Security::to_number),
                |_, cell, _| Security::read(cell).map(Security::to_number),
            ),
            Field::Date => pass.run(
                out,
                clock,
                #[inline(always)]
                |clock, cell, _| clock.quick_day(cell).map(|day| day.0.into()),
                |clock, cell, _| clock.day(cell).map(|day| day.0.into()),
            ),
            Field::Time => pass.run(
                out,
                clock,
                #[inline(always)]
                |clock, cell, date| Some(clock.quick_timestamp(cell, day(date))?.0),
                |clock, cell, date| Ok(clock.stamp(cell, day(date))?.0),
            ),
            Field::Price => pass.run(
                out,
                clock,
                #[inline(always)]
                |_, cell, own| match power(own) {
                    0 => cell.quick_yuan(),
                    4 => cell.quick_integer(),
                    _ => None,
                },
                |_, cell, own| match power(own) {
                    0 => cell.yuan(),
                    power @ 1..=9 => scaled_price(cell, power as i32),
                    _ => Err(BAD_POWER),
                },
            ),
            _ => pass.run(
                out,
                clock,
                #[inline(always)]
                |_, cell, _| cell.quick_integer(),
                |_, cell, _| cell.exact(0),
            ),
        }
    }
}

/// One column of some rows.
struct Pass<'a, C> {
    cells: &'a C,
    column: usize,
    rows: Range<usize>,
}

impl<C: Cells> Pass<'_, C> {
    /// Reads what `quick` can, and the rest with `careful`, in a loop apart so that the first one
    /// makes no calls. Both also get the value that they replace.
    #[inline(always)]
    fn run(
        self,
        out: &mut [i64],
        clock: &mut Clock,
        quick: impl Fn(&Clock, Cell, i64) -> Option<i64>,
        careful: impl Fn(&mut Clock, Cell, i64) -> Result<i64, Problem>,
    ) -> Option<Problem> {
        let (mut done, mut last) = (0, None);
        while done < out.len() {
            let cells = self.cells.column(self.column, self.rows.start + done..self.rows.end);
            done += fill(
                &mut out[done..],
                cells,
                #[inline(always)]
                |cell, old| quick(clock, cell, old),
            );
            if let Some(value) = out.get_mut(done) {
                let outcome =
                    careful(clock, self.cells.cell(self.rows.start + done, self.column), *value);
                *value = outcome.inspect_err(|&problem| last = Some(problem)).unwrap_or(UNREADABLE);
                done += 1;
            }
        }
        last
    }
}

fn look_up<T: Copy>(pass: Option<Pass<impl Cells>>, codes: &Codes<T>, out: &mut Meanings<T>) {
    if let Some(Pass { cells, column, rows }) = pass {
        fill(
            out,
            cells.column(column, rows),
            #[inline(always)]
            |cell, _| Some(codes.quick(cell)),
        );
    }
}

/// Replaces values until `read` gives none, and counts them.
#[inline(always)]
fn fill<'a, T: Copy>(
    out: &mut [T],
    cells: impl Iterator<Item = Cell<'a>>,
    read: impl Fn(Cell, T) -> Option<T>,
) -> usize {
    tuned(
        #[inline(always)]
        move || {
            let mut count = 0;
            for (value, cell) in out.iter_mut().zip(cells) {
                let Some(new) = read(cell, *value) else { break };
                (*value, count) = (new, count + 1);
            }
            count
        },
    )
}

const BAD_POWER: Problem = "must be from 0 to 9";

/// A price written as a whole number of some fraction of a yuan.
fn scaled_price(cell: Cell, power: i32) -> Result<i64, Problem> {
    let whole = match cell.integer() {
        Ok(NULL_I64) => return Ok(NULL_I64),
        Ok(whole) => whole,
        // A whole number that has been through floating point is off by far less than this.
        Err(_) if cell.rounded(4)? % 10_000 == 0 => cell.rounded(0)?,
        Err(_) => return Err("has decimals, but this layout's prices are scaled to whole numbers"),
    };
    let scale = 10_i64.pow(power.abs_diff(4));
    Ok(if power < 4 {
        whole.saturating_mul(scale).max(-1)
    } else {
        whole.saturating_add(scale / 2) / scale
    })
}
