use std::path::PathBuf;
use tempfile::TempDir;
use tickweir_analytics::{Analysis, Config, Error, Market, Orders, Table, analyse};
use tickweir_files::Options;

pub const ORDERS: &str = "\
orderID,instrumentID,orderSideCode,strikeTime,orderCompletedTime,placementQty,executedQty,averagePrice,limitPrice
A,X,buy,2024-01-02T10:00:00,2024-01-02T10:05:00,200,100,10.2,10.25
A,X,sell,2024-01-02T10:00:00,2024-01-02T10:05:00,100,100,10.2,10.2
";

pub const TRADES: &str = "\
eventTimestamp,instrumentID,price,volume,conditions
2024-01-02T09:30:00,X,9.5,1000,O
2024-01-02T10:00:00,X,10.1,100,
2024-01-02T10:00:30,X,10.3,100,
2024-01-02T10:03:00,X,10.0,200,B
2024-01-02T10:05:00,X,10.2,600,
2024-01-02T10:30:00,X,11.0,1500,
";

pub const QUOTES: &str = "\
eventTimestamp,instrumentID,bidPrice,bidSize,askPrice,askSize
2024-01-02T09:59:00,X,9.9,10,10.1,20
2024-01-02T10:04:00,X,10.4,30,10.6,40
2024-01-02T10:06:00,X,10.0,50,10.2,60
2024-01-02T10:07:00,X,10.3,50,10.2,60
2024-01-02T10:10:00,Y,1,1,2,1
";

/// The inputs of one run, as files in a temporary folder.
pub struct Desk {
    dir: TempDir,
    pub market: Market,
    pub options: Options,
}

impl Desk {
    pub fn empty() -> Self {
        Self {
            dir: TempDir::new().unwrap(),
            market: Market::default(),
            options: Options::default(),
        }
    }

    pub fn new(orders: &str, trades: &str, quotes: &str) -> Self {
        let mut desk = Self::empty();
        desk.write("orders.csv", orders);
        desk.add("trade", trades);
        desk.add("quote", quotes);
        desk
    }

    pub fn usual() -> Self {
        Self::new(ORDERS, TRADES, QUOTES)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub fn add(&mut self, table: &str, csv: &str) {
        let path = self.write(&format!("{table}.csv"), csv);
        self.market.add_file(table, path, None);
    }

    /// Uses `fills.csv` and `rates.csv` if they were written.
    pub fn analyse(&self, config: &Config) -> Result<Analysis, Error> {
        let optional = |name| Some(self.path(name)).filter(|path| path.exists());
        let (settings, options, rates) = (&config.settings, &self.options, optional("rates.csv"));
        let mut orders =
            Orders::read(&self.path("orders.csv"), rates.as_deref(), settings, options)?;
        if let Some(fills) = optional("fills.csv") {
            orders.read_fills(&fills, settings, options)?;
        }
        analyse(&orders, &self.market, config, options)
    }

    pub fn try_run(&self, config: &str) -> Result<Analysis, Error> {
        self.analyse(&Config::parse(config)?)
    }

    #[track_caller]
    pub fn run(&self, config: &str) -> Table {
        self.try_run(config).unwrap().table
    }

    #[track_caller]
    pub fn refusal(&self, config: &str) -> String {
        self.try_run(config).err().expect("it is refused").to_string()
    }
}

pub const NULL: f64 = f64::NAN;

#[track_caller]
pub fn assert_column(results: &Table, name: &str, expected: &[f64]) {
    assert!(results.column(name).is_some(), "there is no `{name}`");
    let found = results.floats(name);
    assert_eq!(found.len(), expected.len());
    for (row, (found, expected)) in found.iter().zip(expected).enumerate() {
        let is_close = (found - expected).abs() <= 1e-9 * expected.abs().max(1.0);
        assert!(
            is_close || found.is_nan() && expected.is_nan(),
            "{name}, row {row}: {found}, not {expected}"
        );
    }
}

pub fn csv(table: &Table) -> String {
    let mut text = Vec::new();
    tickweir_analytics::write_csv(table, &Options::default().zone, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}
