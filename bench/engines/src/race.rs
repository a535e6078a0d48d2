//! One workload: the same rows through a configured engine and through hand-written code.

use std::collections::BTreeMap;
use tickweir_bench::{Report, interleave, seconds};
use tickweir_engines::{Ahead, Context, EngineConfig, Engines, Plan};
use tickweir_schema::*;
use zerocopy::{FromBytes, IntoBytes};

/// The first half of the rows fills the windows, and the second half is timed.
const ROWS: std::ops::RangeInclusive<usize> = 200_000..=1_000_000;
const ROUNDS: usize = 3;
/// 09:30 in Shanghai.
pub const OPEN: i64 = 1_704_159_000 * Timestamp::SECOND;
const ROW_GAP: i64 = 100_000;

pub struct Tape {
    pub keys: usize,
    trades: Vec<Trade>,
    symbols: Symbols,
}

impl Tape {
    pub fn new(keys: usize, seed: u64) -> Self {
        let (mut random, mut symbols) = (fastrand::Rng::with_seed(seed), Symbols::default());
        for key in 0..keys {
            symbols.intern(&Name::new(format!("{key:06}.SZ")).unwrap()).unwrap();
        }
        let mut prices = vec![1_000_000; keys];
        let trade = |index| {
            let (key, qty) = (random.usize(..keys), 100 * random.i64(1..=100));
            prices[key] = (prices[key] + 100 * random.i64(-2..=2)).max(100);
            Trade {
                time: Timestamp(OPEN + index as i64 * ROW_GAP),
                sym: SymbolId(key as u32 + 1),
                side: if random.bool() { Side::BUY } else { Side::SELL },
                reserved: [0; 3],
                price: Money(prices[key]),
                qty,
                amount: Money(prices[key] * qty),
                buy_order: random.i64(0..4),
                sell_order: random.i64(0..4),
            }
        };
        Self {
            keys,
            trades: (0..if keys == 1 { *ROWS.start() } else { *ROWS.end() }).map(trade).collect(),
            symbols,
        }
    }
}

/// What every consumer must do at least: copy the row.
pub struct Out {
    ring: Vec<u8>,
    used: usize,
    /// When checking, the ring is never reused.
    keeps_all: bool,
}

impl Out {
    pub fn new(keeps_all: bool) -> Self {
        Self { ring: vec![0; 16 * 1024], used: 0, keeps_all }
    }

    #[inline(never)]
    fn copy(&mut self, row: &[u8]) {
        if self.used + row.len() > self.ring.len() {
            if self.keeps_all { self.ring.resize(2 * self.ring.len(), 0) } else { self.used = 0 }
        }
        self.ring[self.used..][..row.len()].copy_from_slice(row);
        self.used += row.len();
    }

    /// A row as an engine lays it out: time, results, symbol.
    #[inline(always)]
    pub fn row<const N: usize>(&mut self, time: i64, sym: SymbolId, results: [i64; N]) {
        let mut words = [0; 24];
        words[0] = time;
        words[1..=N].copy_from_slice(&results);
        words[N + 1] = sym.0.into();
        self.words(&words[..N + 2]);
    }

    #[inline(always)]
    pub fn words(&mut self, words: &[i64]) {
        self.copy(words.as_bytes());
    }

    /// Column by column, the sum of the values and the count of the nulls.
    fn digest(&self, schema: &Schema) -> Vec<(f64, usize)> {
        let rows = || self.ring[..self.used].chunks_exact(schema.row_size);
        let number = |value: Value| match value {
            Value::Int(number) | Value::Money(Money(number)) => Some(number as f64),
            Value::Timestamp(time) => Some((time.0 - OPEN) as f64),
            Value::Symbol(id) => Some(id.0.into()),
            Value::Float(number) => Some(number),
            _ => None,
        };
        let numeric =
            schema.columns.iter().filter(|column| !matches!(column.kind, ColumnType::Text(_)));
        let digest = |column: &Column| {
            let values = rows().map(|row| number(column.get(row)));
            values.fold((0.0, 0), |(sum, nulls), value| {
                (sum + value.unwrap_or(0.0), nulls + usize::from(value.is_none()))
            })
        };
        numeric.map(digest).collect()
    }
}

impl Sink for Out {
    fn emit(&mut self, table: TableId, _: &Origin, row: &[u8]) {
        assert!(table != TableId::REJECTED, "a row was rejected");
        self.copy(row);
    }
}

pub fn bits(float: f64) -> i64 {
    float.to_bits() as i64
}

/// Which table each trade goes to.
#[derive(Clone, Copy, PartialEq)]
pub enum Feed {
    Left,
    /// Buys go left and sells right.
    Split,
    Both,
}

/// What hand-written code is told of a row besides its contents.
#[derive(Clone, Copy)]
pub struct Event {
    pub is_left: bool,
    pub clock: i64,
}

pub struct Race<'a> {
    pub tape: &'a Tape,
    /// In rows of one key.
    pub window: usize,
    /// Workloads without a window run only once.
    pub is_small: bool,
    pub wanted: &'a [String],
    pub report: &'a mut Report,
    pub times: &'a mut BTreeMap<String, f64>,
}

#[derive(serde::Deserialize)]
struct Config {
    engine: Vec<EngineConfig>,
}

impl Race<'_> {
    /// The time in which one key has a window's worth of rows.
    pub fn span(&self) -> i64 {
        (self.window * self.tape.keys) as i64 * ROW_GAP
    }

    pub fn per_key<T: Clone>(&self, state: T) -> Vec<T> {
        vec![state; self.tape.keys + 1]
    }

    /// Nanoseconds for each of the timed rows. They come as a backlog does in the pipeline.
    fn play<S>(
        &self,
        feed: Feed,
        mut state: S,
        expect: impl Fn(&S, Ahead),
        mut on_row: impl FnMut(&mut S, TableId, &Origin, &[u8]),
    ) -> f64 {
        let mut origin = Origin { clock: Timestamp::NULL, ..Origin::default() };
        let mut play = |trades: &[Trade]| {
            for trades in trades.chunks(Engines::LOOKAHEAD) {
                expect(&state, trades.as_bytes().chunks_exact(size_of::<Trade>()));
                for trade in trades {
                    if feed == Feed::Both {
                        on_row(&mut state, TableId::QUOTE, &origin, trade.as_bytes());
                    }
                    let is_right = feed == Feed::Split && trade.side == Side::SELL;
                    let table = if is_right { TableId::QUOTE } else { TableId::TRADE };
                    on_row(&mut state, table, &origin, trade.as_bytes());
                    (origin.number, origin.clock) = (origin.number + 1, trade.time);
                }
            }
        };
        let (warm_up, timed) = self.tape.trades.split_at(self.tape.trades.len() / 2);
        play(warm_up);
        let rows = timed.len() * if feed == Feed::Both { 2 } else { 1 };
        seconds(|| play(timed)) * 1e9 / rows as f64
    }

    pub fn plan(settings: &str, feed: Feed) -> Plan {
        let name = |id| match TableId(id) {
            TableId::TRADE => "trade".to_owned(),
            TableId::QUOTE => "other".to_owned(),
            _ => format!("unused_{id}"),
        };
        let tables: Vec<_> = (0..TableId::BUILT_IN as u16)
            .map(|id| Schema { name: name(id), ..Trade::schema() })
            .collect();
        let inputs =
            if feed == Feed::Left { "input = 'trade'" } else { "left = 'trade'\nright = 'other'" };
        let by = if settings.starts_with("by =") { "" } else { "by = 'sym'" };
        let config: Config =
            toml::from_str(&format!("[[engine]]\nname = 'out'\n{by}\n{inputs}\n{settings}"))
                .unwrap();
        Plan::compile(&config.engine, &[], &tables, &Context::default()).unwrap()
    }

    fn play_plan(&self, plan: &Plan, feed: Feed, out: &mut Out) -> f64 {
        let symbols = &self.tape.symbols;
        self.play(
            feed,
            plan.start(symbols),
            |engines, rows| engines.expect(TableId::TRADE, rows),
            |engines, table, origin, row| engines.on_row(table, origin, row, symbols, out),
        )
    }

    fn title(&self, name: &str, has_window: bool) -> Option<String> {
        let window = if has_window { format!(", window {}", self.window) } else { String::new() };
        let title = format!("{name}, {} keys{window}", self.tape.keys);
        let is_wanted =
            self.wanted.is_empty() || self.wanted.iter().any(|word| title.contains(word));
        (is_wanted && (has_window || self.is_small)).then_some(title)
    }

    /// Times an engine alone, against a bound in nanoseconds.
    pub fn bounded(&mut self, name: &str, settings: &str, bound: f64) {
        let Some(title) = self.title(name, false) else { return };
        let plan = Self::plan(settings, Feed::Left);
        let [time] =
            interleave(ROUNDS, [&mut || self.play_plan(&plan, Feed::Left, &mut Out::new(false))]);
        self.report.at_most(&format!("{title}: ns a row"), time.median, bound);
    }

    /// `by_hand` makes fresh hand-written code, which must give the engine's results.
    pub fn run<H>(
        &mut self,
        name: &str,
        has_window: bool,
        feed: Feed,
        settings: &str,
        by_hand: impl Fn(&Self) -> H,
    ) where
        H: FnMut(&Trade, Event, &mut Out),
    {
        let Some(title) = self.title(name, has_window) else { return };
        let plan = Self::plan(settings, feed);
        let play_hand = |out: &mut Out| {
            self.play(
                feed,
                by_hand(self),
                |_, _| (),
                |code, table, origin, row| {
                    let event = Event { is_left: table == TableId::TRADE, clock: origin.clock.0 };
                    code(Trade::ref_from_bytes(row).unwrap(), event, out);
                },
            )
        };
        let (mut ours, mut theirs, schema) = (Out::new(true), Out::new(true), &plan.outputs()[0]);
        self.play_plan(&plan, feed, &mut ours);
        play_hand(&mut theirs);
        assert!(
            ours.used > 0 && ours.used == theirs.used,
            "{title}: {} bytes against {}",
            ours.used,
            theirs.used
        );
        for (ours, theirs) in ours.digest(schema).into_iter().zip(theirs.digest(schema)) {
            assert!(
                (ours.0 - theirs.0).abs() <= 1e-5 * ours.0.abs() && ours.1 == theirs.1,
                "{title}: {ours:?} against {theirs:?}"
            );
        }
        let [engine, hand] = interleave(
            ROUNDS,
            [&mut || self.play_plan(&plan, feed, &mut Out::new(false)), &mut || {
                play_hand(&mut Out::new(false))
            }],
        );
        self.report.figure(&format!("{title}, ns a row"), engine);
        self.report.figure(&format!("{title}, by hand"), hand);
        self.report.at_most(
            &format!("{title}: time against hand-written"),
            engine.median / hand.median,
            2.0,
        );
        self.times.insert(title, engine.median);
    }
}
