//! A stand-in for the sequencer, a sink that keeps rows, and ticks by hand.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::HashMap;
use tickweir_market::{Chain, Event, PagePool, Settings, Stage};
use tickweir_schema::*;
use tickweir_simulator as simulator;
use zerocopy::FromBytes;

/// 2024-01-02 in Beijing.
pub const MIDNIGHT: i64 = 19_724 * Timestamp::DAY - Timestamp::BEIJING_OFFSET;
pub const STOCK: SymbolId = SymbolId(1);

/// From `HHMMSSmmm`.
pub fn at(clock: i64) -> Timestamp {
    let minutes = clock / 10_000_000 * 60 + clock / 100_000 % 100;
    Timestamp(MIDNIGHT + minutes * Timestamp::MINUTE + clock % 100_000 * Timestamp::MILLISECOND)
}

pub fn cents(price: i64) -> Money {
    Money(price * 100)
}

fn tick(kind: Kind, side: Side, qty: i64) -> Tick {
    let (time, exchange) = (at(100_000_000), Exchange::SSE);
    Tick { time, sym: STOCK, channel: 1, exchange, kind, side, qty, ..Tick::NULL }
}

pub fn cancel(side: Side, number: i64, qty: i64) -> Tick {
    let mut tick = tick(Kind::CANCEL, side, qty);
    tick.set_order(side, number);
    tick
}

pub fn add(side: Side, number: i64, price: i64, qty: i64) -> Tick {
    let order_type = OrderType::LIMIT;
    Tick { kind: Kind::ADD, order_type, price: cents(price), ..cancel(side, number, qty) }
}

pub fn trade(aggressor: Side, buy_order: i64, sell_order: i64, price: i64, qty: i64) -> Tick {
    Tick { buy_order, sell_order, price: cents(price), ..tick(Kind::TRADE, aggressor, qty) }
}

pub fn only(tables: &[TableId]) -> Settings {
    Settings { tables: tables.iter().copied().collect(), ..everything() }
}

pub fn everything() -> Settings {
    Settings { symbols: 200, ..Settings::default() }
}

#[derive(Default)]
pub struct Sequencer {
    number: u64,
    /// Each lane's number, clock and last stamp.
    lanes: HashMap<(Exchange, i32, SymbolId), (u32, Timestamp, Timestamp)>,
}

impl Sequencer {
    fn origin(&mut self, lane: u32, clock: Timestamp) -> Origin {
        self.number += 1;
        Origin { number: self.number, clock, lane, channel: 0 }
    }

    pub fn tick(&mut self, mut tick: Tick) -> Event {
        let incomplete = tick.incomplete;
        tick.normalize().unwrap();
        tick.incomplete = incomplete;
        let by_symbol = if tick.channel == NULL_I32 { tick.sym } else { SymbolId::NULL };
        let new = (self.lanes.len() as u32, Timestamp::NULL, Timestamp::NULL);
        let (lane, clock, last) =
            self.lanes.entry((tick.exchange, tick.channel, by_symbol)).or_insert(new);
        *clock = tick.time.min(std::mem::replace(last, tick.time)).max(*clock);
        let (lane, clock) = (*lane, *clock);
        Event::tick(self.origin(lane, clock), tick)
    }

    pub fn timer(&mut self, wall: i64) -> Event {
        Event::timer(self.origin(Origin::NO_LANE, Timestamp::NULL), Timestamp(wall))
    }

    pub fn flush(&mut self) -> Event {
        Event::flush(self.origin(Origin::NO_LANE, Timestamp::NULL))
    }

    pub fn day(ticks: impl IntoIterator<Item = Tick>) -> Vec<Event> {
        let mut sequencer = Self::default();
        let mut events: Vec<_> = ticks.into_iter().map(|tick| sequencer.tick(tick)).collect();
        events.push(sequencer.flush());
        events
    }
}

#[derive(Default, PartialEq)]
pub struct Rows(pub [Vec<(Origin, Vec<u8>)>; TableId::BUILT_IN]);

impl Sink for Rows {
    fn emit(&mut self, table: TableId, origin: &Origin, row: &[u8]) {
        let rows = &mut self.0[table.index()];
        assert!(rows.last().is_none_or(|(last, _)| last.number <= origin.number));
        rows.push((*origin, row.to_vec()));
    }
}

impl Rows {
    /// Removes and returns a table's rows.
    pub fn take<R: FromBytes>(&mut self, table: TableId) -> Vec<R> {
        self.0[table.index()].drain(..).map(|(_, row)| R::read_from_bytes(&row).unwrap()).collect()
    }
}

pub fn pass(chain: &mut Chain, events: &mut [Event], batch: usize, sink: &mut impl Sink) {
    for batch in events.chunks_mut(batch) {
        chain.advance(batch, sink);
        chain.record(batch, sink);
    }
}

pub fn run(settings: &Settings, ticks: impl IntoIterator<Item = Tick>) -> Rows {
    let mut market = Market::new(settings);
    pass(&mut market.chain, &mut Sequencer::day(ticks), 256, &mut market.rows);
    market.rows
}

/// The stages, fed one event at a time.
pub struct Market {
    pub chain: Chain,
    pub rows: Rows,
    sequencer: Sequencer,
}

impl Market {
    pub fn new(settings: &Settings) -> Self {
        let chain = Chain::new(settings, PagePool::default());
        Self { chain, rows: Rows::default(), sequencer: Sequencer::default() }
    }

    pub fn ticks(&mut self, ticks: impl IntoIterator<Item = Tick>) -> &mut Rows {
        for tick in ticks {
            pass(&mut self.chain, &mut [self.sequencer.tick(tick)], 1, &mut self.rows);
        }
        &mut self.rows
    }

    pub fn timer(&mut self, wall: i64) -> &mut Rows {
        pass(&mut self.chain, &mut [self.sequencer.timer(wall)], 1, &mut self.rows);
        &mut self.rows
    }

    pub fn flush(&mut self) -> &mut Rows {
        pass(&mut self.chain, &mut [self.sequencer.flush()], 1, &mut self.rows);
        &mut self.rows
    }
}

/// Whole simulated days on both exchanges.
pub fn days(events: u64) -> impl Strategy<Value = simulator::Settings> {
    (any::<u64>(), 2..24_usize, 1..4_usize, any::<bool>()).prop_map(
        move |(seed, stocks, channels, deep_books)| simulator::Settings {
            seed,
            stocks,
            channels,
            deep_books,
            events,
            ..simulator::Settings::default()
        },
    )
}

/// `PROPTEST_RNG_SEED` chooses other days.
pub fn cases(cases: u32) -> ProptestConfig {
    let usual = ProptestConfig::default();
    let rng_seed =
        if usual.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { usual.rng_seed };
    ProptestConfig { cases, rng_seed, max_shrink_iters: 16, failure_persistence: None, ..usual }
}
