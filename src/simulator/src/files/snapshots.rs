//! The true books, in the columns of DataYes's snapshot files.

use super::Output;
use super::sheet::{Sheet, phase_flag};
use crate::{Level, Stock};
use std::io;
use tickweir_schema::{Money, Phase, Side, Timestamp};

const DEPTH: usize = 10;
const INTERVAL: i64 = 3 * Timestamp::SECOND;
const EMPTY: Level = Level { price: Money::ZERO, qty: 0, orders: 0 };

pub(super) struct Snapshots {
    sheet: Sheet,
    /// Each stock's last snapshot.
    taken: Vec<(Timestamp, Phase)>,
}

impl Snapshots {
    pub fn create(output: &Output, day: Timestamp, stocks: usize) -> io::Result<Self> {
        let mut header = String::from(
            "UpdateTime,SecurityID,PreCloPrice,OpenPrice,HighPrice,LowPrice,LastPrice,InstruStatus,\
             TradNumber,TradVolume,Turnover",
        );
        for (side, letter) in [("Ask", 'S'), ("Bid", 'B')] {
            let level = |n| format!(",{side}Price{n},{side}Volume{n},NumOrders{letter}{n}");
            header.extend((1..=DEPTH).map(level));
        }
        let sheet = Sheet::create(output, day, "snapshot.csv", &header)?;
        Ok(Self { sheet, taken: vec![(Timestamp(0), Phase::NULL); stocks] })
    }

    /// Writes a row if the stock's last one is old enough, or of another phase.
    pub fn offer(&mut self, time: Timestamp, code: &str, stock: &Stock) -> io::Result<()> {
        let taken = &mut self.taken[stock.sym().index() - 1];
        if time.0 - taken.0.0 < INTERVAL && taken.1 == stock.phase() {
            return Ok(());
        }
        *taken = (time, stock.phase());
        let (sheet, totals) = (&mut self.sheet, stock.totals());
        sheet.clock(time).text(code).money(stock.previous_close());
        sheet.money(totals.open).money(totals.high).money(totals.low).money(totals.last);
        sheet
            .text(phase_flag(stock.phase()))
            .int(totals.trades)
            .int(totals.volume)
            .money(totals.turnover);
        for side in [Side::SELL, Side::BUY] {
            for level in shown(stock, side) {
                sheet.money(level.price).int(level.qty).int(level.orders);
            }
        }
        sheet.end_row()
    }

    pub fn into_sheet(self) -> Sheet {
        self.sheet
    }
}

/// In an auction the exchanges show no book: level 1 is the match, and level 2 the surplus.
fn shown(stock: &Stock, side: Side) -> [Level; DEPTH] {
    let mut shown = [EMPTY; DEPTH];
    if !stock.in_auction() {
        shown.iter_mut().zip(stock.levels(side)).for_each(|(shown, level)| *shown = level);
    } else if let Some(auction) = stock.auction() {
        (shown[0].price, shown[0].qty) = (auction.price, auction.matched);
        shown[1].qty = if side == Side::BUY { auction.buy_surplus } else { auction.sell_surplus };
    }
    shown
}
