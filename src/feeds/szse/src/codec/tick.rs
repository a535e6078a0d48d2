//! Between orders and executions on the wire, and ticks.

use super::stamp::Minute;
use super::{Chars, Execution, Frame, Order};
use tickweir_schema::{
    Exchange, Fault, Kind, Money, Name, OrderType, Reason, Side, SymbolId, Tick,
};

const CASH_AUCTION_STREAM: Chars<3> = Chars(*b"011");
const SZSE_SOURCE: Chars<4> = Chars(*b"102 ");
const UNITS_PER_SHARE: i64 = 100;
const TRADE: u8 = b'F';
const CANCEL: u8 = b'4';
const SIDES: [(u8, Side); 2] = [(b'1', Side::BUY), (b'2', Side::SELL)];
const ORDER_TYPES: [(u8, OrderType); 3] =
    [(b'2', OrderType::LIMIT), (b'1', OrderType::MARKET), (b'U', OrderType::OWN_BEST)];

#[inline]
fn meaning<T: Copy>(codes: &[(u8, T)], letter: u8) -> Option<T> {
    codes.iter().find(|code| code.0 == letter).map(|code| code.1)
}

fn letter<T: PartialEq>(codes: &[(u8, T)], meaning: T) -> Result<u8, Unencodable> {
    codes.iter().find(|code| code.1 == meaning).map(|code| code.0).ok_or(Unencodable)
}

const fn invalid(column: &'static str, problem: &'static str) -> Fault {
    Fault { reason: Reason::INVALID, column, problem }
}

/// Gives a symbol's name and a normalized tick whose `sym` is null.
#[derive(Clone, Debug, Default)]
pub struct Decoder {
    minute: Minute,
}

impl Decoder {
    #[inline]
    pub fn order(&mut self, order: &Order) -> Result<(Name, Tick), Fault> {
        let mut tick = Tick {
            time: self.minute.decode(order.time.get()),
            channel: order.channel.get().into(),
            seq: order.seq.get(),
            price: Money(order.price.get()),
            kind: Kind::ADD,
            side: meaning(&SIDES, order.side).ok_or(invalid("side", "must be 1 or 2"))?,
            order_type: meaning(&ORDER_TYPES, order.order_type)
                .ok_or(invalid("order_type", "must be 1, 2 or U"))?,
            ..Tick::NULL
        };
        tick.set_order(tick.side, tick.seq);
        finish(&order.code, order.qty.get(), tick)
    }

    #[inline]
    pub fn execution(&mut self, execution: &Execution) -> Result<(Name, Tick), Fault> {
        let time = self.minute.decode(execution.time.get());
        let (buy_order, sell_order) = (execution.buy_order.get(), execution.sell_order.get());
        let kind = match execution.exec_type {
            TRADE => Kind::TRADE,
            CANCEL => Kind::CANCEL,
            _ => return Err(invalid("kind", "must be F or 4")),
        };
        let mut tick = Tick {
            time,
            channel: execution.channel.get().into(),
            seq: execution.seq.get(),
            price: Money(execution.price.get()),
            buy_order,
            sell_order,
            kind,
            ..Tick::NULL
        };
        if kind == Kind::TRADE {
            tick.side = tick.later_side();
        }
        finish(&execution.code, execution.qty.get(), tick)
    }
}

#[inline(always)]
fn finish(code: &Chars<8>, qty: i64, mut tick: Tick) -> Result<(Name, Tick), Fault> {
    if qty % UNITS_PER_SHARE != 0 {
        return Err(invalid("qty", "must be a whole number of shares"));
    }
    if tick.seq < 1 {
        return Err(invalid("seq", "must be at least 1"));
    }
    // The receiver numbers symbols, so any id will do while the rest is checked.
    (tick.qty, tick.exchange, tick.sym) = (qty / UNITS_PER_SHARE, Exchange::SZSE, SymbolId(1));
    tick.normalize()?;
    tick.sym = SymbolId::NULL;
    Ok((name(code).ok_or(invalid("sym", "must be a code of digits"))?, tick))
}

/// Built in registers: bytes stored one by one would stall whoever copies the name next.
#[inline(always)]
fn name(code: &Chars<8>) -> Option<Name> {
    const SUFFIX: u128 = u32::from_le_bytes(*b".SZ\0") as u128;
    let digits = code.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if digits == 0 || digits != code.trimmed().len() {
        return None;
    }
    let code = u64::from_le_bytes(code.0) & u64::MAX >> (64 - 8 * digits);
    let text = u128::from(code) | SUFFIX << (8 * digits);
    Some(zerocopy::transmute!([text.to_le(), 0]))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "SZSE Binary carries only adds, cancels and trades of .SZ symbols, with a channel and a seq"
)]
pub struct Unencodable;

#[derive(Clone, Debug, Default)]
pub struct Encoder {
    minute: Minute,
}

impl Encoder {
    /// Appends a normalized tick's frame.
    pub fn tick(&mut self, name: &Name, tick: &Tick, out: &mut Vec<u8>) -> Result<(), Unencodable> {
        let code = name.bytes().strip_suffix(b".SZ").and_then(Chars::new).ok_or(Unencodable)?;
        let channel = u16::try_from(tick.channel).map_err(|_| Unencodable)?.into();
        let seq = (tick.seq >= 1).then_some(tick.seq).ok_or(Unencodable)?.into();
        let time = self.minute.encode(tick.time).ok_or(Unencodable)?.into();
        let qty = tick.qty.checked_mul(UNITS_PER_SHARE).ok_or(Unencodable)?.into();
        let zero_for_null = |value: i64| value.max(0).into();
        let (price, stream, source) =
            (zero_for_null(tick.price.0), CASH_AUCTION_STREAM, SZSE_SOURCE);
        if tick.kind == Kind::ADD {
            let (side, order_type) =
                (letter(&SIDES, tick.side)?, letter(&ORDER_TYPES, tick.order_type)?);
            let order =
                Order { channel, seq, stream, code, source, price, qty, side, time, order_type };
            Frame::of(&order).write(out);
        } else {
            let execution = Execution {
                channel,
                seq,
                stream,
                buy_order: zero_for_null(tick.buy_order),
                sell_order: zero_for_null(tick.sell_order),
                code,
                source,
                price,
                qty,
                exec_type: letter(&[(TRADE, Kind::TRADE), (CANCEL, Kind::CANCEL)], tick.kind)?,
                time,
            };
            Frame::of(&execution).write(out);
        }
        Ok(())
    }
}
