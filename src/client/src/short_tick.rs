//! A pushed tick that shares one cache line with its stamp.
//!
//! The pipeline polls the stamp's line, and would fetch a second from the producer's core only
//! after that. On distant cores, sparing it saves a seventh of a round trip.

use crate::Sequencing;
use tickweir_schema::*;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// Enough for `600519.SH`.
const NAME_BYTES: usize = 9;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct ShortTick {
    time: Timestamp,
    price: Money,
    buy_order: i64,
    sell_order: i64,
    /// In these three, the minimum stands for null.
    qty: i32,
    seq: i32,
    name: [u8; NAME_BYTES],
    kind: Kind,
    side: Side,
    order_type: OrderType,
    phase: Phase,
    pub sequencing: u8,
    channel: i16,
}
const _: () = assert!(size_of::<ShortTick>() == 64 - 8);

/// `None` if `value` is neither null nor above the narrow type's minimum and within its range.
#[inline(always)]
fn narrow<T: TryFrom<i64> + PartialEq>(value: i64, null: i64, minimum: T) -> Option<T> {
    if value == null { Some(minimum) } else { value.try_into().ok().filter(|it| *it != minimum) }
}

impl ShortTick {
    /// Nearly every tick fits. What the pipeline would overwrite is left out.
    #[inline(always)]
    pub fn of(symbol: &Name, tick: &Tick, sequencing: Sequencing) -> Option<Self> {
        let (&name, rest) = symbol.as_bytes().split_first_chunk()?;
        let Tick { time, price, buy_order, sell_order, kind, side, order_type, phase, .. } = *tick;
        (rest == [0; Name::MAX_BYTES - NAME_BYTES]).then_some(Self {
            time,
            price,
            buy_order,
            sell_order,
            qty: narrow(tick.qty, NULL_I64, i32::MIN)?,
            seq: narrow(tick.seq, NULL_I64, i32::MIN)?,
            name,
            kind,
            side,
            order_type,
            phase,
            sequencing: sequencing as u8,
            channel: narrow(tick.channel.into(), NULL_I32.into(), i16::MIN)?,
        })
    }

    #[inline(always)]
    pub fn tick(&self) -> Tick {
        let Self { time, price, buy_order, sell_order, kind, side, order_type, phase, .. } = *self;
        let widen = |value: i32| if value == i32::MIN { NULL_I64 } else { value.into() };
        Tick {
            time,
            channel: if self.channel == i16::MIN { NULL_I32 } else { self.channel.into() },
            seq: widen(self.seq),
            price,
            qty: widen(self.qty),
            buy_order,
            sell_order,
            kind,
            side,
            order_type,
            phase,
            ..Tick::NULL
        }
    }

    #[inline(always)]
    pub fn name(&self) -> Name {
        let mut name = Name::new_zeroed();
        name.as_mut_bytes()[..NAME_BYTES].copy_from_slice(&self.name);
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tick_is_shortened_only_if_it_comes_back_whole() {
        let wide = [NULL_I64, i32::MIN.into(), -1, 0, 2_011, i32::MAX.into(), 1 << 31, i64::MAX];
        let channels = [NULL_I32, i16::MIN.into(), -1, 2_011, 1 << 15];
        let mut shortened = 0;
        for name in ["", "600519.SH", "6005190.SH"].map(|text| Name::new(text).unwrap()) {
            for (qty, seq) in wide.into_iter().flat_map(|qty| wide.map(|seq| (qty, seq))) {
                for channel in channels {
                    let (kind, side, price) = (Kind::ADD, Side::SELL, Money(seq));
                    let tick = Tick { qty, seq, channel, kind, side, price, ..Tick::NULL };
                    if let Some(short) = ShortTick::of(&name, &tick, Sequencing::Split) {
                        assert_eq!((short.name(), short.tick()), (name, tick));
                        shortened += 1;
                    }
                }
            }
        }
        assert_eq!(shortened, 2 * 5 * 5 * 3);
    }
}
