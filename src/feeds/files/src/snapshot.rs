//! The exchange's own snapshots, against which rebuilt books are checked.

use crate::market::{Security, phase};
use crate::read::{Cell, Clock, Day, Header, Input, Problem, Rows, Source, key};
use crate::{FileError, Options};
use std::path::Path;
use tickweir_schema::{Money, NULL_I64, Name, Phase, Timestamp, Zone};

/// One price of a snapshot. An absent level has a null price and no quantity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    pub price: Money,
    pub qty: i64,
    /// Null if the file does not count orders.
    pub orders: i64,
}

/// What the file lacks is null, as is a price before there is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub sym: Name,
    pub time: Timestamp,
    pub phase: Phase,
    /// The day's so far, as are `volume` and `turnover`.
    pub trade_count: i64,
    pub volume: i64,
    pub turnover: Money,
    pub last: Money,
    pub open: Money,
    pub high: Money,
    pub low: Money,
    pub previous_close: Money,
    pub total_bid_qty: i64,
    pub total_ask_qty: i64,
    /// Best first. In an auction, level 1 is the indicative match, and level 2 has the surplus as
    /// a quantity without a price.
    pub bids: [Level; 10],
    pub asks: [Level; 10],
}

/// Every snapshot in a DataYes or Wind file, in file order.
pub fn read_snapshots(
    path: impl AsRef<Path>,
    options: &Options,
) -> Result<Vec<Snapshot>, FileError> {
    let mut all = Vec::new();
    for_each_snapshot(path, options, |snapshot| all.push(snapshot)).map(|()| all)
}

/// [`read_snapshots`] for a file too large to keep whole.
pub fn for_each_snapshot(
    path: impl AsRef<Path>,
    options: &Options,
    mut each: impl FnMut(Snapshot),
) -> Result<(), FileError> {
    let input = Input::single(path.as_ref())?;
    let (source, columns) = Source::open(&input, Places::find)?;
    let places = columns.ok_or_else(|| {
        let found = source.header.listing();
        source.header.refuse(format!("`{found}` is not the header of DataYes or Wind snapshots"))
    })?;
    let (mut rows, mut clock) = (Rows::new(source), Clock::new(Zone::default()));
    let day = input.day(options.date);
    while rows.advance()? {
        each(places.read(&rows, &mut clock, day)?);
    }
    Ok(())
}

type Place = Option<usize>;

struct Places {
    /// Wind's prices are whole numbers of 0.0001 yuan.
    is_scaled: bool,
    sym: usize,
    time: usize,
    date: Place,
    phase: Place,
    turnover: Place,
    /// Trade count, volume, and the totals bid and asked.
    counts: [Place; 4],
    /// Last, open, high, low and previous close.
    prices: [Place; 5],
    /// Price, quantity and orders, for each level of the bids and of the asks.
    levels: [[[Place; 3]; 10]; 2],
}

impl Places {
    fn find(header: &Header) -> Option<Self> {
        let find = |names: &str| names.split(' ').find_map(|name| header.find(&key(name)));
        let side = |names: [&str; 3]| -> [[Place; 3]; 10] {
            std::array::from_fn(|index| {
                names.map(|names| find(&names.replace('#', &(index + 1).to_string())))
            })
        };
        let places = Self {
            is_scaled: find("万得代码").is_some(),
            sym: find("SecurityID 万得代码")?,
            time: find("UpdateTime 时间")?,
            date: find("自然日"),
            phase: find("InstruStatus"),
            turnover: find("Turnover 当日成交额"),
            counts: [
                "TradNumber TurnNum 成交笔数",
                "TradVolume Volume 当日累计成交量",
                "TotalBidVol TotalBidQty 叫买总量",
                "TotalAskVol TotalOfferQty 叫卖总量",
            ]
            .map(find),
            prices: [
                "LastPrice 成交价",
                "OpenPrice 开盘价",
                "HighPrice 最高价",
                "LowPrice 最低价",
                "PreCloPrice 前收盘",
            ]
            .map(find),
            levels: [
                side(["BidPrice# 申买价#", "BidVolume# 申买量#", "NumOrdersB#"]),
                side(["AskPrice# 申卖价#", "AskVolume# 申卖量#", "NumOrdersS#"]),
            ],
        };
        let is_whole = |[price, qty, _]: &[Place; 3]| price.is_some() && qty.is_some();
        places.levels.as_flattened().iter().all(is_whole).then_some(places)
    }

    fn read(
        &self,
        rows: &Rows,
        clock: &mut Clock,
        day: Option<Day>,
    ) -> Result<Snapshot, FileError> {
        let at = |column: usize| move |problem: Problem| rows.error(column, problem);
        let number = |place: Place, read: fn(Cell) -> Result<i64, Problem>| {
            place.map_or(Ok(NULL_I64), |column| read(rows.cell(column)).map_err(at(column)))
        };
        let count = |place| number(place, |cell| cell.integer());
        let price = |place| {
            let units =
                if self.is_scaled { count(place) } else { number(place, |cell| cell.yuan()) };
            units.map(|units| if units > 0 { Money(units) } else { Money::NULL })
        };
        let side = |places: &[[Place; 3]; 10]| {
            let mut levels = [Level { price: Money::NULL, qty: 0, orders: NULL_I64 }; 10];
            for (level, &[px, qty, orders]) in levels.iter_mut().zip(places) {
                *level =
                    Level { price: price(px)?, qty: count(qty)?.max(0), orders: count(orders)? };
            }
            Ok(levels)
        };
        let dated = self.date.map(|column| clock.day(rows.cell(column)).map_err(at(column)));
        let day = dated.transpose()?.or(day);
        let security = Security::read(rows.cell(self.sym)).and_then(Security::or_by_code);
        let [trade_count, volume, total_bid_qty, total_ask_qty] = self.counts.map(count);
        let [last, open, high, low, previous_close] = self.prices.map(price);
        Ok(Snapshot {
            sym: security.map_err(at(self.sym))?.name(),
            time: clock.stamp(rows.cell(self.time), day).map_err(at(self.time))?,
            phase: self.phase.map_or(Phase::NULL, |column| phase(rows.cell(column))),
            trade_count: trade_count?,
            volume: volume?,
            turnover: Money(number(self.turnover, |cell| cell.yuan())?),
            last: last?,
            open: open?,
            high: high?,
            low: low?,
            previous_close: previous_close?,
            total_bid_qty: total_bid_qty?,
            total_ask_qty: total_ask_qty?,
            bids: side(&self.levels[0])?,
            asks: side(&self.levels[1])?,
        })
    }
}
