//! The second half of the sort: runs merge into lanes, and lanes into one stream.

use super::lanes::Lane;
use super::spool::{Cursor, Run, Spool};
use foldhash::HashMap;
use std::io;
use tickweir_schema::{Exchange, Kind, NULL_I32, Tick, Timestamp};

/// Picks the least of many keys again and again, with one comparison a level and no branch on it.
/// Ties go to the lower index.
struct Tournament {
    /// Node 0 holds the winner, and the others the loser of their match, as key and index.
    nodes: Vec<u64>,
}

impl Tournament {
    /// More entrants than this many bits can count would need tens of gigabytes.
    const INDEX_BITS: u32 = 27;
    /// The key of an entrant with nothing left.
    const DONE: u64 = u64::MAX >> Self::INDEX_BITS;

    /// The time of day to about a microsecond, which is what fits a key.
    #[inline(always)]
    fn time_key(tick: &Tick) -> u64 {
        ((tick.time.0 + Timestamp::BEIJING_OFFSET) as u64 % Timestamp::DAY as u64) >> 10
    }

    fn new(keys: impl ExactSizeIterator<Item = u64>) -> Self {
        let count = keys.len();
        assert!(count >> Self::INDEX_BITS == 0, "too many runs to merge");
        let mut winners = vec![u64::MAX; count];
        winners.extend(keys.zip(0..).map(|(key, index)| key << Self::INDEX_BITS | index));
        let mut nodes = vec![winners.get(1).copied().unwrap_or(u64::MAX); count.max(1)];
        for node in (1..count).rev() {
            let (left, right) = (winners[2 * node], winners[2 * node + 1]);
            (winners[node], nodes[node]) = (left.min(right), left.max(right));
            nodes[0] = winners[node];
        }
        Self { nodes }
    }

    #[inline(always)]
    fn winner(&self) -> Option<usize> {
        let index = self.nodes[0] as usize % (1 << Self::INDEX_BITS);
        (self.nodes[0] >> Self::INDEX_BITS != Self::DONE).then_some(index)
    }

    /// Gives the winner, `index`, a new key.
    #[inline(always)]
    fn replay(&mut self, index: usize, key: u64) {
        let nodes = &mut self.nodes[..];
        let mut winner = key << Self::INDEX_BITS | index as u64;
        let mut node = (nodes.len() + index) / 2;
        while node > 0 {
            (winner, nodes[node]) = (winner.min(nodes[node]), winner.max(nodes[node]));
            node /= 2;
        }
        nodes[0] = winner;
    }
}

/// Runs as one stream: by sequence number or, without those, by time.
struct Runs {
    cursors: Vec<Cursor>,
    order: Tournament,
    has_seq: bool,
}

#[inline(always)]
fn advance(cursor: &mut Cursor, has_seq: bool, spool: &Spool) -> io::Result<u64> {
    let has_more = cursor.advance(spool)?;
    let key = if has_seq { cursor.tick.seq as u64 } else { Tournament::time_key(&cursor.tick) };
    Ok(if has_more { key } else { Tournament::DONE })
}

impl Runs {
    fn new(runs: Vec<Run>, has_seq: bool, buffer_bytes: usize, spool: &Spool) -> io::Result<Self> {
        let mut cursors: Vec<_> =
            runs.into_iter().map(|run| Cursor::new(run, buffer_bytes)).collect();
        let keys = cursors.iter_mut().map(|cursor| advance(cursor, has_seq, spool));
        let order = Tournament::new(keys.collect::<io::Result<Vec<_>>>()?.into_iter());
        Ok(Self { cursors, order, has_seq })
    }

    #[inline(always)]
    fn peek(&self) -> Option<&Tick> {
        self.order.winner().map(|index| &self.cursors[index].tick)
    }

    #[inline(always)]
    fn skip(&mut self, spool: &Spool) -> io::Result<()> {
        if let Some(index) = self.order.winner() {
            self.order.replay(index, advance(&mut self.cursors[index], self.has_seq, spool)?);
        }
        Ok(())
    }
}

/// One symbol's orders and trades, each in the exchange's order, but with no number in common.
///
/// They merge by time and, within a stamp, by order number. A cancel waits for its order's own
/// trades, and never splits one order's run of fills.
struct Pairing {
    orders: Runs,
    trades: Runs,
    /// The rest of a stamp's trades, last first, once a cancel has had to look through them.
    ahead: Vec<Tick>,
    /// For each order that those name, how many trades follow its last.
    named: HashMap<i64, usize>,
    head: Option<Tick>,
}

impl Pairing {
    fn next_trade(&self) -> Option<&Tick> {
        self.ahead.last().or_else(|| self.trades.peek())
    }

    fn skip(&mut self, spool: &Spool) -> io::Result<()> {
        if self.trade_is_next(spool)? {
            self.head = self.next_trade().copied();
            if self.ahead.pop().is_none() {
                self.trades.skip(spool)?;
            }
        } else {
            self.head = self.orders.peek().copied();
            self.orders.skip(spool)?;
        }
        // Only the symbol's order is known, so it must not pass for part of a channel's.
        self.head.iter_mut().for_each(|tick| tick.channel = NULL_I32);
        Ok(())
    }

    fn trade_is_next(&mut self, spool: &Spool) -> io::Result<bool> {
        let (Some(order), Some(trade)) = (self.orders.peek(), self.next_trade()) else {
            return Ok(self.orders.peek().is_none());
        };
        if order.time != trade.time {
            return Ok(trade.time < order.time);
        }
        let (number, stamp) = (order.order(order.side), order.time);
        if order.kind == Kind::ADD {
            // SSE publishes an order after its fills, and SZSE before them.
            let latest = trade.buy_order.max(trade.sell_order);
            return Ok(latest < number || latest == number && order.exchange == Exchange::SSE);
        }
        let aggressor = |tick: &Tick| (tick.kind == Kind::TRADE).then(|| tick.order(tick.side));
        if self.head.as_ref().and_then(aggressor).is_some_and(|last| Some(last) == aggressor(trade))
        {
            return Ok(true);
        }
        if self.ahead.is_empty() {
            self.look_ahead(stamp, spool)?;
        }
        Ok(self.named.get(&number).is_some_and(|&following| following < self.ahead.len()))
    }

    fn look_ahead(&mut self, stamp: Timestamp, spool: &Spool) -> io::Result<()> {
        self.ahead.shrink_to(64);
        while let Some(&trade) = self.trades.peek().filter(|trade| trade.time == stamp) {
            self.ahead.push(trade);
            self.trades.skip(spool)?;
        }
        self.ahead.reverse();
        self.named.clear();
        self.named.shrink_to(64);
        for (following, trade) in self.ahead.iter().enumerate().rev() {
            self.named.extend([(trade.buy_order, following), (trade.sell_order, following)]);
        }
        Ok(())
    }
}

enum Stream {
    Runs(Runs),
    Paired(Box<Pairing>),
}

impl Stream {
    fn new(lane: Lane, buffer_bytes: usize, spool: &Spool) -> io::Result<Self> {
        let has_seq = lane.has_seq;
        let merge = |runs: Vec<(_, Run)>| {
            Runs::new(runs.into_iter().map(|(_, run)| run).collect(), has_seq, buffer_bytes, spool)
        };
        let (orders, others): (Vec<_>, Vec<_>) =
            lane.runs.into_iter().partition(|(origin, _)| origin.is_orders && !has_seq);
        if orders.is_empty() || others.is_empty() {
            return merge(orders.into_iter().chain(others).collect()).map(Self::Runs);
        }
        let (orders, trades) = (merge(orders)?, merge(others)?);
        let mut pairing =
            Pairing { orders, trades, ahead: Vec::new(), named: HashMap::default(), head: None };
        pairing.skip(spool)?;
        Ok(Self::Paired(Box::new(pairing)))
    }

    #[inline(always)]
    fn peek(&self) -> Option<&Tick> {
        match self {
            Self::Runs(runs) => runs.peek(),
            Self::Paired(pairing) => pairing.head.as_ref(),
        }
    }

    #[inline(always)]
    fn skip(&mut self, spool: &Spool) -> io::Result<()> {
        match self {
            Self::Runs(runs) => runs.skip(spool),
            Self::Paired(pairing) => pairing.skip(spool),
        }
    }

    #[inline(always)]
    fn key(&self) -> u64 {
        self.peek().map_or(Tournament::DONE, Tournament::time_key)
    }
}

/// A day's lanes, interleaved by the time of each one's next tick.
pub(super) struct Merge {
    streams: Vec<Stream>,
    order: Tournament,
}

impl Merge {
    /// The runs share `memory` for their buffers.
    pub fn new(lanes: Vec<Lane>, memory: usize, spool: &Spool) -> io::Result<Self> {
        let runs: usize = lanes.iter().map(|lane| lane.runs.len()).sum();
        let buffer_bytes = (memory / runs.max(1)).clamp(256, 64 << 10);
        let streams = lanes.into_iter().map(|lane| Stream::new(lane, buffer_bytes, spool));
        let streams = streams.collect::<io::Result<Vec<_>>>()?;
        Ok(Self { order: Tournament::new(streams.iter().map(Stream::key)), streams })
    }

    /// Up to `limit` ticks; none at the end.
    pub fn take(&mut self, limit: usize, spool: &Spool) -> io::Result<Vec<Tick>> {
        let mut ticks = Vec::with_capacity(limit);
        while let Some(index) = self.order.winner().filter(|_| ticks.len() < limit) {
            let stream = &mut self.streams[index];
            let stamp = stream.peek().map(|tick| tick.time);
            while let Some(tick) =
                stream.peek().filter(|tick| Some(tick.time) == stamp && ticks.len() < limit)
            {
                ticks.push(*tick);
                stream.skip(spool)?;
            }
            self.order.replay(index, stream.key());
        }
        Ok(ticks)
    }
}
