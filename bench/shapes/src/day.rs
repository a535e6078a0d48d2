//! One simulated day, in memory and as files.

use std::fs::{self, File};
use std::path::PathBuf;
use tempfile::TempDir;
use tickweir_files::CsvWriter;
use tickweir_schema::{Kind, Money, Row, Symbols, Tick, Zone};
use tickweir_simulator::{Settings, Simulator};
use zerocopy::IntoBytes;

/// Changes the usual market, and gives the distance between its order numbers.
pub type Shape = fn(Settings) -> (Settings, i64);

pub const SHAPES: [(&str, Shape); 6] = [
    ("the usual market", |usual| (usual, 1)),
    ("one very hot stock", |usual| (Settings { skew: 4.0, ..usual }, 1)),
    ("ten thousand stocks", |usual| (Settings { stocks: 10_000, ..usual }, 1)),
    ("sparse order numbers", |usual| (usual, 1_009)),
    ("the opening burst", |usual| (Settings { events: 30 * usual.events, ..usual }, 1)),
    ("very deep books", |usual| {
        (Settings { stocks: 50, deep_books: true, max_resting: 500_000, ..usual }, 1)
    }),
];

pub struct Day {
    pub ticks: Vec<Tick>,
    pub symbols: Symbols,
    pub trades: u64,
    pub turnover: Money,
    folder: TempDir,
}

impl Day {
    pub fn simulate(seed: u64, events: u64, reshape: Shape) -> Self {
        let usual = Settings { seed, events, stocks: 5_000, channels: 7, ..Settings::default() };
        let (settings, stride) = reshape(usual);
        let market = Simulator::new(settings);
        let symbols = market.symbols().clone();
        let spread = |tick: Tick| Tick {
            buy_order: tick.buy_order.saturating_mul(stride),
            sell_order: tick.sell_order.saturating_mul(stride),
            ..tick
        };
        let ticks: Vec<_> = market.take(events as usize).map(spread).collect();
        let trades = ticks.iter().filter(|tick| tick.kind == Kind::TRADE);
        let turnover = Money(trades.clone().map(|trade| trade.amount().0).sum());
        let (trades, folder) = (trades.count() as u64, tickweir_bench::scratch());
        Self { ticks, symbols, trades, turnover, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, unless an earlier job has. It is synced, so that no job is timed beside that.
    pub fn file(&self, name: &str, write: impl FnOnce(&File)) -> PathBuf {
        let path = self.path(name);
        if let Ok(file) = File::create_new(&path) {
            write(&file);
            file.sync_all().unwrap();
        }
        path
    }

    pub fn csv(&self) -> PathBuf {
        self.file("ticks.csv", |file| {
            let mut csv = CsvWriter::new(file, &Tick::schema(), Zone::default()).unwrap();
            self.ticks.iter().for_each(|tick| csv.write(tick.as_bytes(), &self.symbols).unwrap());
            csv.finish().unwrap();
        })
    }

    pub fn config(&self) -> PathBuf {
        let path = self.path("tickweir.toml");
        fs::write(&path, crate::CONFIG).unwrap();
        path
    }
}
