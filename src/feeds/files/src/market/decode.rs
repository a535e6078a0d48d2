//! Rows of cells to ticks.

use super::codes::{self, Codes};
use super::config::{Aggressor, Event, Field};
use super::layout::{Binding, Layout};
use super::security::Security;
use super::strip::{Meanings, STRIP_ROWS, Strip, UNREADABLE};
use crate::error::BadRow;
use crate::read::{Block, Cell, Cells, Clock, Day, Header, Problem};
use std::sync::Arc;
use tickweir_schema::*;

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
    Unreadable(Field),
    Code(Field),
    Impossible(Fault),
}

impl Decoder {
    /// Stops after `limit` ticks. `ragged` is what [`Block::split`] found.
    pub fn decode(&self, block: &Block, ragged: Option<BadRow>, limit: usize) -> Decoded {
        let mut out = Decoded { line_count: block.lines(), ..Decoded::default() };
        let outcome = if block.is_text {
            self.decode_rows(
                &block.grid,
                |row| self.header.is_repeated_by(&block.grid, row),
                limit,
                &mut out,
            )
        } else {
            self.decode_rows(&block.columns, |_| false, limit, &mut out)
        };
        out.fault = outcome.err().or(ragged);
        out
    }

    fn decode_rows(
        &self,
        cells: &impl Cells,
        is_header: impl Fn(usize) -> bool,
        limit: usize,
        out: &mut Decoded,
    ) -> Result<(), BadRow> {
        let mut strip = Strip::new(self);
        out.ticks.reserve_exact(cells.rows().min(limit));
        out.lines.reserve_exact(cells.rows().min(limit));
        for index in 0..cells.rows() {
            if index % STRIP_ROWS == 0 {
                strip.read(self, cells, index..cells.rows().min(index + STRIP_ROWS));
            }
            let row = Row { decoder: self, layout: &self.layout, cells, strip: &strip, index };
            // Built in place: copying a tick whose fields were just written stalls the processor.
            let Err(flaw) = row.decode(out.ticks.push_mut(Tick::NULL), &mut out.other_names) else {
                out.lines.push(cells.line(index));
                if out.lines.len() == limit {
                    break;
                }
                continue;
            };
            out.ticks.pop();
            if !row.is_filler() && !is_header(index) {
                return Err(self.explain(flaw, cells, &mut strip, index));
            }
        }
        Ok(())
    }

    #[cold]
    fn explain(&self, flaw: Flaw, cells: &impl Cells, strip: &mut Strip, row: usize) -> BadRow {
        let (layout, binding) = (&self.layout, &self.binding);
        let (column, problem) = match flaw {
            Flaw::Cell(field, problem) => (binding.get(field), problem.to_owned()),
            Flaw::Unreadable(field) => {
                let (field, problem) = strip.explain(self, cells, field, row);
                (binding.get(field), problem.to_owned())
            }
            Flaw::Code(field) => {
                let complaint = match field {
                    Field::Kind => layout.kinds.complaint(),
                    Field::OrderType => layout.order_types.complaint(),
                    Field::TradeType => layout.trade_types.complaint(),
                    Field::Side => layout.sides.complaint(),
                    _ => layout.exchanges.complaint(),
                };
                (binding.get(field), complaint)
            }
            Flaw::Impossible(fault) => {
                let column = sources_of(fault.column).iter().find_map(|&field| binding.get(field));
                (column, format!("is impossible: {fault}"))
            }
        };
        cells.bad_cell(row, column, &problem)
    }
}

struct Row<'a, C> {
    decoder: &'a Decoder,
    layout: &'a Layout,
    cells: &'a C,
    strip: &'a Strip,
    index: usize,
}

impl<C: Cells> Row<'_, C> {
    #[inline(always)]
    fn cell(&self, field: Field) -> Option<Cell<'_>> {
        let column = self.decoder.binding.get(field)?;
        Some(self.cells.cell(self.index, column))
    }

    #[inline(always)]
    fn number(&self, field: Field) -> Result<i64, Flaw> {
        match self.strip.get(field, self.index) {
            UNREADABLE => Err(Flaw::Unreadable(field)),
            value => Ok(value),
        }
    }

    #[inline(always)]
    fn code<T: Copy>(
        &self,
        field: Field,
        codes: &Codes<T>,
        known: &Meanings<T>,
    ) -> Result<T, Flaw> {
        match known[self.index % STRIP_ROWS] {
            Some(meaning) => Ok(meaning),
            None => self.search(field, codes).ok_or(Flaw::Code(field)),
        }
    }

    #[cold]
    fn search<T: Copy>(&self, field: Field, codes: &Codes<T>) -> Option<T> {
        codes.search(self.cell(field)?)
    }

    #[inline(always)]
    fn decode(&self, tick: &mut Tick, names: &mut Vec<Name>) -> Result<(), Flaw> {
        (tick.sym, tick.exchange) = self.symbol(names)?;
        tick.time = Timestamp(self.number(Field::Time)?);
        tick.channel = match self.number(Field::Channel)? {
            NULL_I64 => NULL_I32,
            channel @ 0..=0x7fff_ffff => channel as i32,
            _ => return Err(Flaw::Cell(Field::Channel, "is not a channel number")),
        };
        let config = &self.layout.config;
        if !(config.seq_is_szse_only && tick.exchange == Exchange::SSE) {
            let seq = self.number(Field::Seq)?;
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
                tick.price = Money(self.number(Field::Price)?);
            }
            tick.qty = self.qty()?;
            tick.buy_order = self.number(Field::BuyOrder)?;
            tick.sell_order = self.number(Field::SellOrder)?;
            if event == Event::Trade { self.set_aggressor(tick)? } else { self.set_order(tick)? }
        }
        tick.normalize().map_err(Flaw::Impossible)
    }

    #[inline(always)]
    fn symbol(&self, names: &mut Vec<Name>) -> Result<(SymbolId, Exchange), Flaw> {
        let flaw = |problem| Flaw::Cell(Field::Sym, problem);
        let mut security = match self.number(Field::Sym) {
            Ok(number) => Security::of_number(number),
            Err(flaw) => {
                return self.cell(Field::Sym).and_then(|cell| other_name(cell, names)).ok_or(flaw);
            }
        };
        if security.exchange == Exchange::NULL {
            security.exchange =
                self.code(Field::Exchange, &self.layout.exchanges, &self.strip.exchanges)?;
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
    fn event(&self) -> Result<Event, Flaw> {
        let layout = self.layout;
        match self.code(Field::Kind, &layout.kinds, &self.strip.kinds)? {
            Event::Order => {
                self.code(Field::OrderType, &layout.order_types, &self.strip.order_types)
            }
            Event::Trade => {
                self.code(Field::TradeType, &layout.trade_types, &self.strip.trade_types)
            }
            event => Ok(event),
        }
    }

    #[inline(always)]
    fn qty(&self) -> Result<i64, Flaw> {
        match (self.number(Field::Qty)?, self.layout.qty_power) {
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
        let stated = || self.code(Field::Side, &self.layout.sides, &self.strip.sides);
        if rule == Aggressor::Column && self.decoder.binding.get(Field::Side).is_some() {
            tick.side = stated()?;
            return Ok(());
        }
        tick.side = tick.later_side();
        let is_stated = rule == Aggressor::SseContinuous && tick.exchange == Exchange::SSE;
        if is_stated && tick.side != Side::NULL {
            tick.side = stated()?;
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
            _ => self.code(Field::Side, &self.layout.sides, &self.strip.sides)?,
        };
        if tick.side == Side::NULL {
            return Ok(());
        }
        let mut number = match self.decoder.binding.get(Field::Order) {
            Some(_) if named <= 0 => self.number(Field::Order)?,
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

/// A name that is no six-digit code is kept as it is, provided that it gives its exchange.
#[cold]
fn other_name(cell: Cell, names: &mut Vec<Name>) -> Option<(SymbolId, Exchange)> {
    let text = cell.spelling();
    let exchange = Some(Exchange::of_symbol(&text)).filter(|&found| found != Exchange::NULL)?;
    text[..text.len() - 3].iter().all(u8::is_ascii_alphanumeric).then_some(())?;
    names.push(Name::new(&text).ok().filter(|_| text.len() > 3)?);
    Some((SymbolId(Security::STAND_INS + names.len() as u32 - 1), exchange))
}
