//! A quick test for ticks that need no normalizing.

use crate::*;

impl Tick {
    /// Whether [`Tick::normalize`] would pass it unchanged, its symbol and channel being known to be
    /// good. It may say no wrongly. It has no branch, because the next tick's kind and side cannot be
    /// predicted.
    #[inline(always)]
    pub fn is_usual(&self) -> bool {
        let within = |value: i64, first: i64, last: i64| {
            value.wrapping_sub(first) as u64 <= (last - first) as u64
        };
        let Tick { price, buy_order, sell_order, kind, side, order_type, .. } = *self;
        // So low a price cannot overflow an amount.
        let priced = within(price.0, 1, u32::MAX.into());
        let untyped = order_type == OrderType::NULL;
        let one_sided = ((side == Side::BUY) & (buy_order >= 0) & (sell_order == NULL_I64))
            | ((side == Side::SELL) & (sell_order >= 0) & (buy_order == NULL_I64));
        let trade = (kind == Kind::TRADE)
            & priced
            & untyped
            & side.is_known()
            & (buy_order | sell_order >= 0);
        let add = (kind == Kind::ADD) & priced & one_sided & (order_type == OrderType::LIMIT);
        let cancel = (kind == Kind::CANCEL) & price.is_null() & one_sided & untyped;
        (trade | add | cancel)
            & within(self.time.0, 0, Tick::MAX_TIME.0 - 1)
            & within(self.qty, 1, Tick::MAX_QTY)
            & (within(self.seq, 0, Tick::MAX_SEQ) | (self.seq == NULL_I64))
            & (self.phase == Phase::NULL)
            & (self.reserved == [0; 2])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_usual_tick_is_one_that_normalizing_leaves_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = [
            NULL_I64,
            -1,
            0,
            Tick::MAX_QTY,
            Tick::MAX_QTY + 1,
            1 << 32,
            Tick::MAX_TIME.0,
            i64::MAX,
        ];
        let mut usual = 0;
        for _ in 0..200_000 {
            let [time, seq, price, qty, buy_order, sell_order] = [(); 6]
                .map(|()| edges.get(random.usize(..24).saturating_sub(3)).copied().unwrap_or(7));
            let [kind, side, order_type, phase] = [6, 4, 3, 2].map(|codes| random.u8(..codes));
            let (time, price, sym, exchange) =
                (Timestamp(time), Money(price), SymbolId(1), Exchange::SSE);
            let (kind, side, order_type, phase) =
                (Kind(kind), Side(side), OrderType(order_type), Phase(phase));
            let tick = Tick {
                time,
                sym,
                seq,
                price,
                qty,
                buy_order,
                sell_order,
                kind,
                side,
                order_type,
                exchange,
                phase,
                ..Tick::NULL
            };
            if tick.is_usual() {
                let mut normalized = tick;
                assert_eq!((normalized.normalize(), normalized), (Ok(()), tick));
                usual += 1;
            }
        }
        assert!(usual > 500, "{usual}");
    }
}
