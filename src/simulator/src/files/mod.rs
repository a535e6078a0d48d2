//! A simulated day as vendors' CSV files.

mod sheet;
mod snapshots;

use crate::{Simulator, Step};
use sheet::{Sheet, phase_flag};
use snapshots::Snapshots;
use std::io;
use std::path::PathBuf;
use tickweir_schema::{Exchange, Kind, Money, OrderType, Side, Tick};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// DataYes: SSE's merged ticks, and SZSE's orders and executions.
    DataYes,
    /// Each exchange's trades alone, with no channel, so that order numbers collide.
    Trades,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub folder: PathBuf,
    pub layout: Layout,
    /// Also write the true books, at most every three seconds for each stock.
    pub snapshots: bool,
    /// The files are named as real ones are, so by default none is replaced.
    pub overwrite: bool,
}

/// A file's name after the date, and its header.
type Form = (&'static str, &'static str);

const SSE_TICKS: Form = (
    "mdl_4_24_0.csv",
    "BizIndex,Channel,SecurityID,TickTime,Type,BuyOrderNO,SellOrderNO,Price,Qty,TradeMoney,\
     TickBSFlag,LocalTime,SeqNo",
);
const SZSE_ORDERS: Form = (
    "mdl_6_33_0.csv",
    "ChannelNo,ApplSeqNum,MDStreamID,SecurityID,SecurityIDSource,Price,OrderQty,Side,\
     TransactTime,OrdType,LocalTime,SeqNo",
);
const SZSE_EXECUTIONS: Form = (
    "mdl_6_36_0.csv",
    "ChannelNo,ApplSeqNum,MDStreamID,BidApplSeqNum,OfferApplSeqNum,SecurityID,SecurityIDSource,\
     LastPx,LastQty,ExecType,TransactTime,LocalTime,SeqNo",
);
const TRADES_HEADER: &str =
    "SecurityID,Market,TradeTime,TradePrice,TradeQty,TradeAmount,BuyNum,SellNum";

/// Runs `market` to its end, and returns each file's path and number of rows.
pub fn write(mut market: Simulator, output: &Output) -> io::Result<Vec<(PathBuf, u64)>> {
    let (day, symbols) = (market.sessions[0].announced, market.symbols().clone());
    let lists = |exchange| market.stocks().iter().any(|stock| stock.exchange() == exchange);
    let (sse, szse) = (lists(Exchange::SSE), lists(Exchange::SZSE));
    let forms = match output.layout {
        Layout::DataYes => {
            [(sse, SSE_TICKS), (szse, SZSE_ORDERS), (szse, SZSE_EXECUTIONS)].to_vec()
        }
        Layout::Trades => {
            [(sse, ("SH_trade.csv", TRADES_HEADER)), (szse, ("SZ_trade.csv", TRADES_HEADER))]
                .to_vec()
        }
    };
    let create = |(wanted, (name, header))| match wanted {
        true => Sheet::create(output, day, name, header).map(Some),
        false => Ok(None),
    };
    let mut sheets = forms.into_iter().map(create).collect::<io::Result<Vec<_>>>()?;
    let mut snapshots =
        output.snapshots.then(|| Snapshots::create(output, day, symbols.len())).transpose()?;

    while let Some(Step { time, sym, order, ticks }) = market.step() {
        let code = &symbols.name(sym).as_str()[..6];
        for tick in ticks {
            let on_sse = tick.exchange == Exchange::SSE;
            match (output.layout, &mut sheets[..]) {
                (Layout::DataYes, [Some(sheet), ..]) if on_sse => {
                    sse_tick(sheet, code, tick, order.map_or(0, |order| order.filled))?;
                }
                (Layout::DataYes, [_, Some(sheet), _]) if tick.kind == Kind::ADD => {
                    szse_order(sheet, code, tick)?
                }
                (Layout::DataYes, [.., Some(sheet)]) => szse_execution(sheet, code, tick)?,
                (_, [Some(sheet), _]) if tick.kind == Kind::TRADE && on_sse => {
                    trade(sheet, code, "XSHG", tick)?
                }
                (_, [_, Some(sheet)]) if tick.kind == Kind::TRADE => {
                    trade(sheet, code, "XSHE", tick)?
                }
                _ => {}
            }
        }
        if let Some(snapshots) = &mut snapshots {
            snapshots.offer(time, code, market.stock(sym))?;
        }
    }
    sheets
        .into_iter()
        .flatten()
        .chain(snapshots.map(Snapshots::into_sheet))
        .map(Sheet::finish)
        .collect()
}

/// `filled` is what the step's order traded on arrival, which SSE gives on its remainder.
fn sse_tick(sheet: &mut Sheet, code: &str, tick: &Tick, filled: i64) -> io::Result<()> {
    let (kind, money) = match tick.kind {
        Kind::ADD => ("A", Money::yuan(filled)),
        Kind::CANCEL => ("D", Money::ZERO),
        Kind::TRADE => ("T", tick.amount()),
        _ => ("S", Money::ZERO),
    };
    let flag = match tick.side {
        Side::BUY => "B",
        Side::SELL => "S",
        _ if tick.kind == Kind::TRADE => "N",
        _ => phase_flag(tick.phase),
    };
    sheet.int(tick.seq).int(tick.channel.into()).text(code).clock(tick.time).text(kind);
    sheet.int(tick.buy_order).int(tick.sell_order).money(tick.price).int(tick.qty).money(money);
    sheet.text(flag).text("").text("").end_row()
}

/// DataYes gives SZSE's letters as their ASCII values.
fn szse_order(sheet: &mut Sheet, code: &str, tick: &Tick) -> io::Result<()> {
    let side = if tick.side == Side::BUY { b'1' } else { b'2' };
    let order_type = match tick.order_type {
        OrderType::MARKET => b'1',
        OrderType::OWN_BEST => b'U',
        _ => b'2',
    };
    sheet.int(tick.channel.into()).int(tick.seq).text("011").text(code).text("102 ");
    sheet.money(tick.price).int(tick.qty).int(side.into()).clock(tick.time);
    sheet.int(order_type.into()).text("").text("").end_row()
}

fn szse_execution(sheet: &mut Sheet, code: &str, tick: &Tick) -> io::Result<()> {
    let exec_type = if tick.kind == Kind::TRADE { b'F' } else { b'4' };
    sheet
        .int(tick.channel.into())
        .int(tick.seq)
        .text("011")
        .int(tick.buy_order)
        .int(tick.sell_order);
    sheet.text(code).text("102 ").money(tick.price).int(tick.qty).int(exec_type.into());
    sheet.clock(tick.time).text("").text("").end_row()
}

fn trade(sheet: &mut Sheet, code: &str, market: &str, tick: &Tick) -> io::Result<()> {
    sheet.text(code).text(market).date_and_clock(tick.time).money(tick.price).int(tick.qty);
    sheet.money(tick.amount()).int(tick.buy_order).int(tick.sell_order).end_row()
}
