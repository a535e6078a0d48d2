//! Checks records, puts each lane's ticks in order, and numbers what goes on to the stages.
//!
//! Like the stages it is a pure state machine: the same records give the same batches.

mod lane;
mod seen;

use crate::config::SequencingSettings;
use crate::meter::{Counter, Meter};
use crate::stages::Batch;
use foldhash::HashMap;
use lane::{Held, Lane};
use seen::{Seen, Verdict};
use std::fmt::Display;
use std::sync::Arc;
use tickweir_client::Sequencing;
use tickweir_market::Event;
use tickweir_schema::cpu::prefetch;
use tickweir_schema::*;
use zerocopy::{FromBytes, IntoBytes};

const MAX_CHANNELS: usize = 2_048;
/// The whole market has about 14; more than this costs a few page faults each.
const READY_CHANNELS: usize = 24;
/// Over all lanes, about 350 MB. Past it, ticks stop waiting.
const MAX_HELD: u64 = 4 << 20;
/// A longer step between timers is time that the process was down, when nothing could arrive.
const LONGEST_TIMER_STEP: i64 = 200 * Timestamp::MILLISECOND;

#[derive(Clone, Copy)]
#[repr(align(32))]
struct Stock {
    /// `NO_LANE` until its first tick.
    lane: u32,
    channel: i32,
    highest_seq: i64,
    turnover: i64,
    exchange: Exchange,
    /// One of its ticks was lost or came out of order.
    incomplete: bool,
}

impl Stock {
    /// Every total that the stages keep is at most this one, so only it needs checking.
    #[inline(always)]
    fn turnover_with(&self, tick: &Tick) -> Option<i64> {
        let amount = tick.price.0.wrapping_mul(tick.qty);
        self.turnover.checked_add(amount * i64::from(tick.kind == Kind::TRADE))
    }
}

pub(crate) struct Sequencer {
    /// Indexed by symbol id.
    stocks: Vec<Stock>,
    lanes: Vec<Lane>,
    channels: HashMap<(Exchange, i32), u32>,
    ready_windows: Vec<Seen>,
    shards: usize,
    /// Nanoseconds that a held tick waits, indexed by whether it is gapless.
    patience: [i64; 2],
    /// Of the last input passed on.
    number: u64,
    /// The sum of the steps between timers.
    elapsed: i64,
    last_timer: Timestamp,
    held: u64,
    held_so_far: u64,
    /// SSE's, then SZSE's.
    ticks: [u64; 2],
    rows: u64,
    /// Copying a tick event is quicker than building one.
    blank: Event,
    meter: Arc<Meter>,
}

impl Sequencer {
    pub fn new(
        settings: &SequencingSettings,
        max_symbols: usize,
        shards: usize,
        meter: Arc<Meter>,
    ) -> Self {
        let mut sequencer = Self {
            stocks: Vec::with_capacity(max_symbols + 1),
            lanes: Vec::with_capacity(max_symbols),
            channels: HashMap::with_capacity_and_hasher(READY_CHANNELS, Default::default()),
            ready_windows: (0..READY_CHANNELS)
                .map(|_| Seen::touched(Seen::CHANNEL_WORDS))
                .collect(),
            shards,
            patience: [settings.merge_wait, settings.gap_wait].map(|wait| wait.as_nanos() as i64),
            number: 0,
            elapsed: 0,
            last_timer: Timestamp::NULL,
            held: 0,
            held_so_far: 0,
            ticks: [0; 2],
            rows: 0,
            blank: Event::tick(Origin::default(), Tick::NULL),
            meter,
        };
        sequencer.add_symbol(&Name::NULL);
        sequencer
    }

    pub fn add_symbol(&mut self, name: &Name) {
        let (lane, exchange) = (Origin::NO_LANE, Exchange::of_symbol(name.bytes()));
        let stock = Stock {
            lane,
            channel: NULL_I32,
            highest_seq: -1,
            turnover: 0,
            exchange,
            incomplete: false,
        };
        self.stocks.push(stock);
    }

    /// The number of the last input passed on.
    #[inline]
    pub fn number(&self) -> u64 {
        self.number
    }

    #[inline]
    pub fn report(&self) {
        self.meter.set(Counter::SseTicks, self.ticks[0]);
        self.meter.set(Counter::SzseTicks, self.ticks[1]);
        self.meter.set(Counter::Rows, self.rows);
        self.meter.set(Counter::Held, self.held);
        self.meter.set(Counter::Reordered, self.held_so_far);
    }

    /// Null before the first.
    pub fn last_timer(&self) -> Timestamp {
        self.last_timer
    }

    /// For each SZSE channel, the number up to which no tick is lacking.
    pub fn szse_complete(&self) -> Vec<(i32, i64)> {
        let complete = |lane: &Lane| lane.missing.first().unwrap_or(lane.next) - 1;
        self.szse_lanes().map(|(channel, lane)| (channel, complete(lane))).collect()
    }

    /// For each SZSE channel, its time and the highest number applied.
    pub fn szse_reached(&self) -> impl Iterator<Item = (i32, Timestamp, i64)> {
        self.szse_lanes().map(|(channel, lane)| (channel, lane.time(), lane.next - 1))
    }

    fn szse_lanes(&self) -> impl Iterator<Item = (i32, &Lane)> {
        let channels =
            self.channels.iter().filter(|((exchange, _), _)| *exchange == Exchange::SZSE);
        channels.map(|(&(_, channel), &lane)| (channel, &self.lanes[lane as usize]))
    }

    /// A hint that a tick of `sym` will soon come. Any id will do.
    #[inline(always)]
    pub fn expect(&self, sym: SymbolId) {
        prefetch(self.stocks.as_ptr().wrapping_add(sym.index()));
    }

    /// Takes `tick` as a tick of `sym`, whatever its own column says.
    #[inline(always)]
    pub fn tick(
        &mut self,
        tick: &Tick,
        sym: SymbolId,
        sequencing: Sequencing,
        sorted: bool,
        out: &mut Batch,
    ) {
        if self.pass_usual(tick, sym, sequencing, out).is_none() {
            self.admit(Tick { sym, ..*tick }, sequencing, sorted, out);
        }
    }

    /// The short way for a sound tick in its turn on a whole lane; any other is left to `admit`.
    /// It is copied once and changed in place: copying it just after changing a field would stall
    /// until every earlier store had reached the cache.
    #[inline(always)]
    fn pass_usual(
        &mut self,
        tick: &Tick,
        sym: SymbolId,
        sequencing: Sequencing,
        out: &mut Batch,
    ) -> Option<()> {
        let stock =
            self.stocks.get_mut(sym.index()).filter(|stock| stock.channel == tick.channel)?;
        let lane = self.lanes.get_mut(stock.lane as usize)?;
        let (seq, numbered) = (tick.seq, tick.seq != NULL_I64);
        let in_turn = match sequencing {
            Sequencing::Sparse => seq > stock.highest_seq,
            Sequencing::Gapless => seq == lane.next,
            Sequencing::Split | Sequencing::Unchecked => false,
        };
        if (numbered && !in_turn) || !lane.held.is_empty() || !lane.missing.is_empty() {
            return None;
        }
        let events = &mut out.shards[lane.shard];
        let is_usual = tick.is_usual();
        events.push(self.blank);
        let event = events.last_mut()?;
        event.tick = *tick;
        let Event { origin, tick, .. } = event;
        (tick.sym, tick.exchange) = (sym, stock.exchange);
        let turnover = match stock.turnover_with(tick) {
            Some(turnover)
                if (is_usual || tick.normalize().is_ok())
                    && (!numbered || lane.seen.insert(seq) == Verdict::New) =>
            {
                turnover
            }
            _ => {
                events.pop();
                return None;
            }
        };
        (stock.turnover, stock.highest_seq) = (turnover, stock.highest_seq.max(seq));
        lane.next = lane.next.max(seq + 1);
        tick.incomplete = Flag::from(stock.incomplete);
        self.number += 1;
        self.ticks[usize::from(stock.exchange == Exchange::SZSE)] += 1;
        let clock = lane.advance_clock(tick.time);
        *origin = Origin { number: self.number, clock, lane: stock.lane, channel: stock.channel };
        Some(())
    }

    #[inline(never)]
    fn admit(&mut self, mut tick: Tick, sequencing: Sequencing, sorted: bool, out: &mut Batch) {
        if tick.sym.index() >= self.stocks.len() {
            tick.sym = SymbolId::NULL;
        }
        let stock = &self.stocks[tick.sym.index()];
        tick.exchange = stock.exchange;
        let usual_lane = Some(stock.lane)
            .filter(|&lane| lane != Origin::NO_LANE && stock.channel == tick.channel);
        if let Err(fault) = tick.normalize() {
            return self.refuse(tick, fault, sequencing, sorted, out);
        }
        let Some(lane) = usual_lane.or_else(|| self.assign_lane(&tick, out)) else { return };
        if tick.seq == NULL_I64 || sequencing == Sequencing::Unchecked {
            return self.pass(lane, tick, out);
        }
        self.reorder(lane, tick, sequencing, sorted, out);
    }

    /// The number of an impossible tick is used up all the same: nothing better will come.
    #[cold]
    fn refuse(
        &mut self,
        mut tick: Tick,
        fault: Fault,
        sequencing: Sequencing,
        sorted: bool,
        out: &mut Batch,
    ) {
        self.reject(&tick, fault.reason, fault, out);
        let numbered = matches!(sequencing, Sequencing::Gapless | Sequencing::Split)
            && (1..=Tick::MAX_SEQ).contains(&tick.seq);
        if numbered && tick.channel >= 0 {
            // A stand-in that names no stock came from the SZSE client, which could not decode it.
            let exchange = if tick.sym.is_null() { Exchange::SZSE } else { tick.exchange };
            if let Some(lane) = self.channel_lane(exchange, tick.channel) {
                tick.kind = Kind::NULL;
                self.reorder(lane, tick, sequencing, sorted, out);
            }
        }
    }

    /// A stock keeps its lane for the day, so that only one thread ever writes its rows.
    #[cold]
    fn assign_lane(&mut self, tick: &Tick, out: &mut Batch) -> Option<u32> {
        let Stock { lane, channel, .. } = self.stocks[tick.sym.index()];
        if lane != Origin::NO_LANE {
            let earlier: &dyn Display = if channel == NULL_I32 { &"none" } else { &channel };
            let detail = format_args!(
                "channel differs from the symbol's earlier ticks', which was {earlier}"
            );
            self.reject(tick, Reason::INVALID, detail, out);
            return None;
        }
        let lane = match tick.channel {
            NULL_I32 => Some(self.add_lane(Seen::new(Seen::SYMBOL_WORDS))),
            channel => self.channel_lane(tick.exchange, channel),
        };
        let Some(lane) = lane else {
            self.reject(
                tick,
                Reason::LIMIT,
                format_args!("more than {MAX_CHANNELS} channels"),
                out,
            );
            return None;
        };
        let stock = &mut self.stocks[tick.sym.index()];
        (stock.lane, stock.channel) = (lane, tick.channel);
        Some(lane)
    }

    fn channel_lane(&mut self, exchange: Exchange, channel: i32) -> Option<u32> {
        if !self.channels.contains_key(&(exchange, channel)) && self.channels.len() < MAX_CHANNELS {
            let seen = self.ready_windows.pop().unwrap_or_else(|| Seen::new(Seen::CHANNEL_WORDS));
            let lane = self.add_lane(seen);
            self.channels.insert((exchange, channel), lane);
        }
        self.channels.get(&(exchange, channel)).copied()
    }

    fn add_lane(&mut self, seen: Seen) -> u32 {
        self.lanes.push(Lane::new(self.lanes.len() % self.shards, seen));
        self.lanes.len() as u32 - 1
    }

    fn reorder(
        &mut self,
        id: u32,
        tick: Tick,
        sequencing: Sequencing,
        sorted: bool,
        out: &mut Batch,
    ) {
        let lane = &mut self.lanes[id as usize];
        if sequencing == Sequencing::Split && tick.kind != Kind::NULL {
            lane.note_stream(&tick);
        }
        if tick.seq == lane.next {
            lane.progressed = self.elapsed;
        }
        let gapless = sequencing == Sequencing::Gapless;
        if tick.seq <= lane.next || sequencing == Sequencing::Sparse {
            self.apply(id, tick, out);
        } else {
            lane.held.push(Held { tick, arrived: self.elapsed, gapless, input: self.held_so_far });
            self.held += 1;
            self.held_so_far += u64::from(!sorted);
        }
        self.release(id, out, |sequencer, _| sorted || sequencer.held > MAX_HELD);
    }

    /// Applies held ticks whose turn has come, and those for which `give_up` says to stop waiting.
    fn release(&mut self, id: u32, out: &mut Batch, give_up: impl Fn(&Self, &Held) -> bool) {
        loop {
            let lane = &self.lanes[id as usize];
            if !lane.held.peek().is_some_and(|first| lane.is_turn_of(first) || give_up(self, first))
            {
                return;
            }
            let lane = &mut self.lanes[id as usize];
            let Some(Held { tick, gapless, .. }) = lane.held.pop() else { return };
            self.held -= 1;
            if gapless && tick.seq > lane.next {
                lane.missing.insert(lane.next, tick.seq - 1);
                self.meter.add(Counter::Gaps, 1);
                self.meter.add(Counter::Missing, (tick.seq - lane.next) as u64);
            }
            self.apply(id, tick, out);
        }
    }

    /// Passes a numbered tick on unless it is a duplicate.
    fn apply(&mut self, id: u32, tick: Tick, out: &mut Batch) {
        let (lane, stock) = (&mut self.lanes[id as usize], &mut self.stocks[tick.sym.index()]);
        let verdict = lane.seen.insert(tick.seq);
        lane.next = lane.next.max(tick.seq + 1);
        let refill = lane.missing.remove(tick.seq);
        if refill {
            self.meter.subtract(Counter::Missing, 1);
            self.meter.add(Counter::Refilled, 1);
        }
        if tick.kind == Kind::NULL {
            stock.incomplete |= verdict != Verdict::Seen;
            return;
        }
        let is_newest = tick.seq > stock.highest_seq;
        if !refill && verdict == Verdict::Seen {
            return self.reject(
                &tick,
                Reason::DUPLICATE,
                "this sequence number was already applied",
                out,
            );
        }
        if !refill && !is_newest && verdict == Verdict::TooOld {
            return self.reject(
                &tick,
                Reason::DUPLICATE,
                "the channel is far past this sequence number",
                out,
            );
        }
        if !refill && !is_newest {
            stock.incomplete = true;
            self.meter.add(Counter::OutOfOrder, 1);
        }
        stock.highest_seq = stock.highest_seq.max(tick.seq);
        self.pass(id, tick, out);
    }

    fn pass(&mut self, id: u32, mut tick: Tick, out: &mut Batch) {
        let (lane, stock) = (&mut self.lanes[id as usize], &mut self.stocks[tick.sym.index()]);
        let Some(turnover) = stock.turnover_with(&tick) else {
            return self.reject(
                &tick,
                Reason::OVERFLOW,
                "the stock's total amount would overflow",
                out,
            );
        };
        stock.turnover = turnover;
        tick.incomplete = Flag::from(stock.incomplete || !lane.missing.is_empty());
        self.number += 1;
        self.ticks[usize::from(stock.exchange == Exchange::SZSE)] += 1;
        let origin = Origin {
            number: self.number,
            clock: lane.advance_clock(tick.time),
            lane: id,
            channel: tick.channel,
        };
        out.shards[lane.shard].push(Event::tick(origin, tick));
    }

    #[cold]
    fn reject(&mut self, tick: &Tick, reason: Reason, detail: impl Display, out: &mut Batch) {
        self.row(TableId::REJECTED, Rejected::of_tick(tick, reason, detail).as_bytes(), out);
    }

    #[inline]
    pub fn row(&mut self, table: TableId, row: &[u8], out: &mut Batch) {
        if table != TableId::REJECTED {
            self.rows += 1;
        } else if let Ok(rejected) = Rejected::read_from_bytes(row) {
            self.meter.count_rejected(rejected.reason);
        }
        out.add_row(table, &self.next_origin(), row);
    }

    pub fn timer(&mut self, wall: Timestamp, out: &mut Batch) {
        let step = wall.0.saturating_sub(std::mem::replace(&mut self.last_timer, wall).0);
        self.elapsed += step.clamp(0, LONGEST_TIMER_STEP);
        for id in 0..if self.held > 0 { self.lanes.len() } else { 0 } {
            let progressed = self.lanes[id].progressed;
            self.release(id as u32, out, |sequencer, held| {
                let since = if held.gapless { held.arrived.max(progressed) } else { held.arrived };
                sequencer.elapsed - since >= sequencer.patience[usize::from(held.gapless)]
            });
        }
        out.broadcast(Event::timer(self.next_origin(), wall));
    }

    pub fn end_day(&mut self, out: &mut Batch) {
        (0..self.lanes.len()).for_each(|id| self.release(id as u32, out, |_, _| true));
        out.broadcast(Event::flush(self.next_origin()));
    }

    #[inline]
    fn next_origin(&mut self) -> Origin {
        self.number += 1;
        Origin { number: self.number, clock: Timestamp::NULL, lane: Origin::NO_LANE, channel: 0 }
    }
}
