//! Rows of cells to ticks.

use super::codes::{self, Codes};
use super::config::{Aggressor, Event, Field, Holds};
use super::layout::{Binding, Layout};
use super::security::Security;
use crate::error::BadRow;
use crate::read::{Block, Cell, Cells, Clock, Day, Header, Problem, UNDATED};
use std::sync::Arc;
use tickweir_schema::*;

const MORNING_OPEN: i64 = 9 * Timestamp::HOUR + 30 * Timestamp::MINUTE;
const CLOSE: i64 = 15 * Timestamp::HOUR;

/// All that is needed to decode any block of one file.
#[derive(Clone)]
pub(super) struct Decoder {
    pub header: Header,
    pub layout: Arc<Layout>,
    pub binding: Binding,
    pub clock: Clock,
    /// For rows that give none.
    pub day: Option<Day>,
    pub security: Option<Security>,
}

/// One block's ticks. Their symbols are stand-ins: see [`Security::STAND_INS`].
#[derive(Default)]
pub(super) struct Decoded {
    pub ticks: Vec<Tick>,
    /// Of each tick, from the start of the block.
    pub lines: Vec<u32>,
    pub other_names: Vec<Name>,
    pub line_count: u32,
    /// What stopped the block short.
    pub fault: Option<BadRow>,
}

/// Why a row is no tick. It stays small, and becomes a message only afterwards.
#[derive(Clone, Copy)]
enum Flaw {
    Cell(Field, Problem),
    Code(Field),
    Impossible(Fault),
}

impl Decoder {
    /// `ragged` is what [`Block::split`] found.
    pub fn decode(&self, block: &Block, ragged: Option<BadRow>) -> Decoded {
        let mut out = Decoded { line_count: block.lines(), ..Decoded::default() };
        let outcome = if block.is_text {
            self.decode_rows(
                &block.grid,
                |row| self.header.is_repeated_by(&block.grid, row),
                &mut out,
            )
        } else {
            self.decode_rows(&block.columns, |_| false, &mut out)
        };
        out.fault = outcome.err().or(ragged);
        out
    }

    fn decode_rows(
        &self,
        cells: &impl Cells,
        is_header: impl Fn(usize) -> bool,
        out: &mut Decoded,
    ) -> Result<(), BadRow> {
        let mut clock = self.clock.clone();
        out.ticks.reserve_exact(cells.rows());
        out.lines.reserve_exact(cells.rows());
        for index in 0..cells.rows() {
            let row = Row { decoder: self, layout: &self.layout, cells, index };
            let mut tick = Tick::NULL;
            match row.decode(&mut tick, &mut clock, &mut out.other_names) {
                Ok(()) => {
                    out.ticks.push(tick);
                    out.lines.push(cells.line(index));
                }
                Err(_) if row.is_filler() || is_header(index) => {}
                Err(flaw) => return Err(row.explain(flaw)),
            }
        }
        Ok(())
    }
}

struct Row<'a, C> {
    decoder: &'a Decoder,
    layout: &'a Layout,
    cells: &'a C,
    index: usize,
}

impl<C: Cells> Row<'_, C> {
    #[inline(always)]
    fn cell(&self, field: Field) -> Option<Cell<'_>> {
        let column = self.decoder.binding.get(field)?;
        Some(self.cells.cell(self.index, column))
    }

    #[inline(always)]
    fn integer(&self, field: Field) -> Result<i64, Flaw> {
        match self.cell(field) {
            Some(cell) => cell.integer().map_err(|problem| Flaw::Cell(field, problem)),
            None => Ok(NULL_I64),
        }
    }

    #[inline(always)]
    fn code<T: Copy>(&self, field: Field, codes: &Codes<T>, otherwise: T) -> Result<T, Flaw> {
        match self.cell(field) {
            Some(cell) => codes.get(cell).ok_or(Flaw::Code(field)),
            None => Ok(otherwise),
        }
    }

    #[inline(always)]
    fn decode(
        &self,
        tick: &mut Tick,
        clock: &mut Clock,
        names: &mut Vec<Name>,
    ) -> Result<(), Flaw> {
        (tick.sym, tick.exchange) = self.symbol(names)?;
        tick.time = self.time(clock)?;
        tick.channel = match self.integer(Field::Channel)? {
            NULL_I64 => NULL_I32,
            channel @ 0..=0x7fff_ffff => channel as i32,
            _ => return Err(Flaw::Cell(Field::Channel, "is not a channel number")),
        };
        let config = &self.layout.config;
        if !(config.seq_is_szse_only && tick.exchange == Exchange::SSE) {
            let seq = self.integer(Field::Seq)?;
            tick.seq = if config.zero_seq_is_missing && seq == 0 { NULL_I64 } else { seq };
        }
        let event = self.event()?;
        (tick.kind, tick.order_type) = match event {
            Event::Order | Event::Limit => (Kind::ADD, OrderType::LIMIT),
            Event::Market => (Kind::ADD, OrderType::MARKET),
            Event::OwnBest => (Kind::ADD, OrderType::OWN_BEST),
            Event::Cancel => (Kind::CANCEL, OrderType::NULL),
            Event::Trade => (Kind::TRADE, OrderType::NULL),
            Event::Status => (Kind::STATUS, OrderType::NULL),
        };
        if event == Event::Status {
            tick.phase = self.cell(Field::Phase).map_or(Phase::NULL, codes::phase);
        } else {
            // Any other price is junk, and may not even be a number.
            if matches!(event, Event::Order | Event::Limit | Event::Trade) {
                tick.price = self.price()?;
            }
            tick.qty = self.qty()?;
            tick.buy_order = self.integer(Field::BuyOrder)?;
            tick.sell_order = self.integer(Field::SellOrder)?;
            if event == Event::Trade { self.set_aggressor(tick)? } else { self.set_order(tick)? }
        }
        tick.normalize().map_err(Flaw::Impossible)
    }

    #[inline(always)]
    fn symbol(&self, names: &mut Vec<Name>) -> Result<(SymbolId, Exchange), Flaw> {
        let flaw = |problem| Flaw::Cell(Field::Sym, problem);
        let mut security = match self.cell(Field::Sym) {
            Some(cell) => match Security::read(cell) {
                Ok(security) => security,
                Err(problem) => return other_name(cell, names).ok_or(flaw(problem)),
            },
            None => self.decoder.security.ok_or(flaw("no column or path names the security"))?,
        };
        if security.exchange == Exchange::NULL {
            security.exchange =
                self.code(Field::Exchange, &self.layout.exchanges, Exchange::NULL)?;
        }
        if security.exchange == Exchange::NULL {
            security.exchange = self.layout.exchange;
            security = security.or_by_code().map_err(flaw)?;
        }
        // Only SSE has such codes. Believing a wrong suffix would sort by numbers that mean nothing.
        if self.layout.config.seq_is_szse_only && security.code / 100_000 == 6 {
            security.exchange = Exchange::SSE;
        }
        Ok((security.stand_in(), security.exchange))
    }

    #[inline(always)]
    fn time(&self, clock: &mut Clock) -> Result<Timestamp, Flaw> {
        let flaw = |problem| Flaw::Cell(Field::Time, problem);
        let moment = clock.moment(self.cell(Field::Time).unwrap_or(Cell::NULL)).map_err(flaw)?;
        if moment.time.is_none() {
            return Err(flaw("has no time of day"));
        }
        let day = match (moment.day, self.cell(Field::Date)) {
            (Some(day), _) => day,
            (None, Some(cell)) => {
                clock.day(cell).map_err(|problem| Flaw::Cell(Field::Date, problem))?
            }
            (None, None) => (self.decoder.day).ok_or(flaw(UNDATED))?,
        };
        clock.instant(day, moment).map_err(flaw)
    }

    #[inline(always)]
    fn event(&self) -> Result<Event, Flaw> {
        let layout = self.layout;
        let usual =
            if layout.config.rows == Some(Holds::Orders) { Event::Order } else { Event::Trade };
        match self.code(Field::Kind, &layout.kinds, usual)? {
            Event::Order => self.code(Field::OrderType, &layout.order_types, Event::Limit),
            Event::Trade => self.code(Field::TradeType, &layout.trade_types, Event::Trade),
            event => Ok(event),
        }
    }

    #[inline(always)]
    fn price(&self) -> Result<Money, Flaw> {
        let power = match self.integer(Field::PricePower)? {
            NULL_I64 => self.layout.price_power,
            power @ 0..=9 => power as i32,
            _ => return Err(Flaw::Cell(Field::PricePower, "must be from 0 to 9")),
        };
        let cell = self.cell(Field::Price).unwrap_or(Cell::NULL);
        let units = match power {
            0 => cell.yuan(),
            4 => cell.integer().or_else(|_| scaled_price(cell, 4)),
            _ => scaled_price(cell, power),
        };
        units.map(Money).map_err(|problem| Flaw::Cell(Field::Price, problem))
    }

    #[inline(always)]
    fn qty(&self) -> Result<i64, Flaw> {
        match (self.integer(Field::Qty)?, self.layout.qty_power) {
            (qty, 0) | (qty @ NULL_I64, _) => Ok(qty),
            (qty, power) => {
                let scale = 10_i64.pow(power as u32);
                let flaw = Flaw::Cell(Field::Qty, "is not a whole number of shares once scaled");
                if qty % scale == 0 { Ok(qty / scale) } else { Err(flaw) }
            }
        }
    }

    #[inline(always)]
    fn set_aggressor(&self, tick: &mut Tick) -> Result<(), Flaw> {
        let rule = self.layout.config.aggressor;
        let stated = || self.code(Field::Side, &self.layout.sides, Side::NULL);
        if rule == Aggressor::Column && self.cell(Field::Side).is_some() {
            tick.side = stated()?;
        } else if (MORNING_OPEN..CLOSE).contains(&tick.time.beijing_time_of_day()) {
            if rule == Aggressor::SseContinuous && tick.exchange == Exchange::SSE {
                tick.side = stated()?;
            } else {
                tick.side = if tick.buy_order > tick.sell_order { Side::BUY } else { Side::SELL };
            }
        }
        Ok(())
    }

    /// Finds an add's or a cancel's side and number, which each vendor puts somewhere else.
    #[inline(always)]
    fn set_order(&self, tick: &mut Tick) -> Result<(), Flaw> {
        let named = tick.buy_order.max(tick.sell_order);
        tick.side = match (tick.buy_order > 0, tick.sell_order > 0) {
            (true, false) if tick.kind == Kind::CANCEL => Side::BUY,
            (false, true) if tick.kind == Kind::CANCEL => Side::SELL,
            _ => self.code(Field::Side, &self.layout.sides, Side::NULL)?,
        };
        if tick.side == Side::NULL {
            return Ok(());
        }
        let mut number = match self.decoder.binding.get(Field::Order) {
            Some(_) if named <= 0 => self.integer(Field::Order)?,
            _ => tick.order(tick.side),
        };
        if number <= 0 {
            let is_own_number = tick.exchange == Exchange::SZSE && tick.kind == Kind::ADD;
            number = if is_own_number && named <= 0 { tick.seq } else { NULL_I64 };
        }
        tick.set_order(tick.side, number);
        Ok(())
    }

    /// Whether the row stands for nothing: it is blank, or all zeros.
    #[cold]
    fn is_filler(&self) -> bool {
        let is_nothing = |cell: Cell| cell.is_blank() || cell.integer() == Ok(0);
        let facts = [
            Field::Time,
            Field::Price,
            Field::Qty,
            Field::BuyOrder,
            Field::SellOrder,
            Field::Order,
        ];
        facts.into_iter().filter_map(|field| self.cell(field)).all(is_nothing)
    }

    #[cold]
    fn explain(&self, flaw: Flaw) -> BadRow {
        let layout = self.layout;
        let (fields, problem): (&[Field], String) = match &flaw {
            Flaw::Cell(field, problem) => (std::slice::from_ref(field), (*problem).to_owned()),
            Flaw::Code(field) => {
                let complaint = match field {
                    Field::Kind => layout.kinds.complaint(),
                    Field::OrderType => layout.order_types.complaint(),
                    Field::TradeType => layout.trade_types.complaint(),
                    Field::Side => layout.sides.complaint(),
                    _ => layout.exchanges.complaint(),
                };
                (std::slice::from_ref(field), complaint)
            }
            Flaw::Impossible(fault) => {
                (sources_of(fault.column), format!("is impossible: {fault}"))
            }
        };
        let column = fields.iter().find_map(|&field| self.decoder.binding.get(field));
        self.cells.bad_cell(self.index, column, &problem)
    }
}

/// The fields from which a tick's column may have come, likeliest first.
fn sources_of(column: &str) -> &'static [Field] {
    match column {
        "time" => &[Field::Date, Field::Time],
        "sym" => &[Field::Sym],
        "channel" => &[Field::Channel],
        "seq" => &[Field::Seq],
        "side" => &[Field::Side, Field::BuyOrder],
        "price" => &[Field::Price],
        "qty" => &[Field::Qty],
        "buy_order" => &[Field::BuyOrder, Field::Order, Field::Seq],
        "sell_order" => &[Field::SellOrder, Field::Order, Field::Seq],
        _ => &[],
    }
}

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

/// A name that is no six-digit code is kept as it is, provided that it gives its exchange.
#[cold]
fn other_name(cell: Cell, names: &mut Vec<Name>) -> Option<(SymbolId, Exchange)> {
    let text = cell.spelling();
    let exchange = Some(Exchange::of_symbol(&text)).filter(|&found| found != Exchange::NULL)?;
    text[..text.len() - 3].iter().all(u8::is_ascii_alphanumeric).then_some(())?;
    names.push(Name::new(&text).ok().filter(|_| text.len() > 3)?);
    Some((SymbolId(Security::STAND_INS + names.len() as u32 - 1), exchange))
}
