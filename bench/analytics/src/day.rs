//! A simulated day's trades and quotes, and orders to measure against it.

use std::fmt::Write;
use std::path::Path;
use tickweir_files::ParquetWriter;
use tickweir_schema::{Kind, Schema, Side, SymbolId, Timestamp, Zone};
use tickweir_simulator::{Settings, Simulator};
use zerocopy::IntoBytes;

pub const STOCKS: usize = 5_000;

/// The trades that orders are drawn beside, so that busy stocks get more of them.
pub struct Day {
    midnight: Timestamp,
    sample: Vec<(String, Timestamp, f64)>,
    pub trades: u64,
    pub quotes: u64,
}

/// Writes `trades-live.parquet` and `quotes-live.parquet`, in order of arrival.
pub fn simulate(dir: &Path, seed: u64, events: u64) -> Day {
    let settings = Settings { seed, stocks: STOCKS, events, ..Settings::default() };
    let mut day = Day { midnight: settings.midnight, sample: Vec::new(), trades: 0, quotes: 0 };
    let create = |name: &str, [first, second]: [&str; 2]| {
        let schema =
            Schema::declare(name, &["time timestamp", "sym symbol", first, second]).unwrap();
        ParquetWriter::create(dir.join(format!("{name}-live.parquet")), &schema, Zone::default())
            .unwrap()
    };
    let mut trades = create("trades", ["price f64", "qty i64"]);
    let mut quotes = create("quotes", ["bid_price f64", "ask_price f64"]);
    let row =
        |time: Timestamp, sym: SymbolId, [a, b]: [u64; 2]| [time.0 as u64, a, b, sym.0.into()];
    let mut simulator = Simulator::new(settings);
    let (symbols, mut best) = (simulator.symbols().clone(), vec![[None; 2]; STOCKS + 1]);
    while let Some(step) = simulator.step() {
        let (time, sym) = (step.time, step.sym);
        for tick in step.ticks.iter().filter(|tick| tick.kind == Kind::TRADE) {
            let price = tick.price.to_f64();
            trades
                .write(
                    row(tick.time, tick.sym, [price.to_bits(), tick.qty as u64]).as_bytes(),
                    &symbols,
                )
                .unwrap();
            day.trades += 1;
            if day.trades.is_multiple_of(16) {
                day.sample.push((symbols.name(tick.sym).to_string(), tick.time, price));
            }
        }
        let level =
            |side| simulator.stock(sym).levels(side).next().map(|level| (level.price, level.qty));
        let now = [level(Side::BUY), level(Side::SELL)];
        if std::mem::replace(&mut best[sym.index()], now) != now {
            let prices =
                now.map(|level| level.map_or(f64::NAN, |(price, _)| price.to_f64()).to_bits());
            quotes.write(row(time, sym, prices).as_bytes(), &symbols).unwrap();
            day.quotes += 1;
        }
    }
    trades.finish().unwrap();
    quotes.finish().unwrap();
    day
}

impl Day {
    /// Each works for `minutes` at most. Half have a limit near the market, and a fifth are not completed.
    pub fn write_orders(&self, path: &Path, count: usize, minutes: i64, seed: u64) {
        let (mut random, mut zone) = (fastrand::Rng::with_seed(seed), Zone::default());
        let mut csv = "order_id,instrument_id,order_side_code,strike_time,order_completed_time,\
                       placement_qty,executed_qty,average_price,limit_price\n"
            .to_owned();
        for number in 0..count {
            let (sym, time, price) = &self.sample[random.usize(..self.sample.len())];
            let start = time.0 - random.i64(0..1_000) * Timestamp::MILLISECOND;
            let end = start + random.i64(1_000..60_000 * minutes) * Timestamp::MILLISECOND;
            let end = end.min(self.midnight.0 + 15 * Timestamp::HOUR).max(start);
            let [start, end] = [start, end].map(|time| zone.format(Timestamp(time)));
            let (side, sign) = if random.bool() { ("buy", 1.0) } else { ("sell", -1.0) };
            let lots = random.i64(1..200);
            let (placed, done) =
                (100 * lots, 100 * if random.u8(..5) == 0 { random.i64(0..lots) } else { lots });
            let average = format!("{:.4}", price * (1.0 + (random.f64() - 0.5) / 200.0));
            let limit = format!("{:.2}", price * (1.0 + sign * random.f64() / 100.0));
            let (average, limit) =
                (if done > 0 { &*average } else { "" }, if random.bool() { &*limit } else { "" });
            writeln!(csv, "P{number},{sym},{side},{start},{end},{placed},{done},{average},{limit}")
                .unwrap();
        }
        std::fs::write(path, csv).unwrap();
    }
}
