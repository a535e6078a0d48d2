//! Writes ticks as each vendor would. The benchmark uses this too.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use tickweir_schema::*;

pub struct Vendor {
    pub name: &'static str,
    sheets: &'static [Sheet],
    /// Blanks what the layout cannot say of a tick.
    forget: fn(&mut Tick),
}

/// One file. In its path and its row, `{field}` stands for a value, and `{field a|b}` for a choice.
struct Sheet {
    path: &'static str,
    takes: fn(&Tick) -> bool,
    header: &'static str,
    row: &'static str,
}

fn on_sse(tick: &Tick) -> bool {
    tick.exchange == Exchange::SSE
}

fn is_order(tick: &Tick) -> bool {
    tick.kind == Kind::ADD || tick.kind == Kind::CANCEL && on_sse(tick)
}

fn is_execution(tick: &Tick) -> bool {
    tick.kind != Kind::STATUS && !is_order(tick)
}

const WIND_ORDERS: &str =
    "万得代码,交易所代码,自然日,时间,委托编号,交易所委托号,委托类型,委托代码,委托价格,委托数量,";
const WIND_TRADES: &str = "万得代码,交易所代码,自然日,时间,成交编号,成交代码,委托代码,BS标志,成交价格,成交数量,叫卖序号,叫买序号,";

#[rustfmt::skip]
pub const ALL: &[Vendor] = &[
    Vendor { name: "plain trades", forget: |tick| (tick.channel, tick.seq) = (NULL_I32, NULL_I64), sheets: &[Sheet {
        path: "trade.csv", takes: |tick| tick.kind == Kind::TRADE,
        header: "SecurityID,Market,TradeTime,TradePrice,TradeQty,TradeAmount,BuyNum,SellNum",
        row: "{code},{exchange XSHG|XSHE},{dotted}T{clock},{price},{qty},{amount},{buy},{sell}",
    }] },
    Vendor { name: "DataYes SSE merged", forget: |_| (), sheets: &[Sheet {
        path: "{date}_mdl_4_24_0.csv", takes: on_sse,
        header: "BizIndex,Channel,SecurityID,TickTime,Type,BuyOrderNO,SellOrderNO,Price,Qty,TradeMoney,TickBSFlag,LocalTime,SeqNo",
        row: "{seq},{channel},{code},{clock},{kind A|D|T|S},{buy},{sell},{price},{qty},{amount},{side B|S|N}{phase START|OCALL|TRADE|break|CCALL|CLOSE|SUSP},{clock},{seq},",
    }] },
    Vendor { name: "DataYes SSE split", forget: |_| (), sheets: &[Sheet {
        path: "{date}/mdl_4_19_0.csv", takes: |tick| on_sse(tick) && is_order(tick),
        header: "DataStatus,OrderIndex,OrderChannel,SecurityID,OrderTime,OrderType,OrderNO,OrderPrice,Balance,OrderBSFlag,BizIndex,LocalTime,SeqNo",
        row: "0,{seq},{channel},{code},{clock},{kind A|D},{number},{price},{qty}.000,{side B|S},{seq},{clock},{seq}",
    }, Sheet {
        path: "{date}/Transaction.csv", takes: |tick| on_sse(tick) && is_execution(tick),
        header: "DataStatus,TradeIndex,TradeChan,SecurityID,TradTime,TradPrice,TradVolume,TradeMoney,TradeBuyNo,TradeSellNo,TradeBSFlag,BizIndex,LocalTime,SeqNo",
        row: "0,{seq},{channel},{code},{clock},{price},{qty}.000,{amount},{buy},{sell},{side B|S|N},{seq},{clock},{seq}",
    }] },
    Vendor { name: "DataYes SZSE", forget: |_| (), sheets: &[Sheet {
        path: "{date}_mdl_6_33_0.csv", takes: |tick| !on_sse(tick) && is_order(tick),
        header: "ChannelNo,ApplSeqNum,MDStreamID,SecurityID,SecurityIDSource,Price,OrderQty,Side,TransactTime,OrdType,LocalTime,SeqNo",
        row: "{channel},{seq},011,{code},102 ,{price},{qty},{side 49|50},{clock},{type 50|49|85},{clock},{seq},",
    }, Sheet {
        path: "{date}_mdl_6_36_0.csv", takes: |tick| !on_sse(tick) && is_execution(tick),
        header: "ChannelNo,ApplSeqNum,MDStreamID,BidApplSeqNum,OfferApplSeqNum,SecurityID,SecurityIDSource,LastPx,LastQty,ExecType,TransactTime,LocalTime,SeqNo",
        row: "{channel},{seq},011,{buy},{sell},{code},102 ,{price},{qty},{kind |52|70},{clock},{clock},{seq},",
    }] },
    Vendor { name: "INSIGHT", forget: |_| (), sheets: &[Sheet {
        path: "orders.csv", takes: is_order,
        header: "MDDate,MDTime,SecurityType,SecuritySubType,SecurityIDSource,Symbol,ReceiveDateTime,OrderIndex,OrderType,OrderPrice,OrderQty,OrderBSFlag,ChannelNo,ApplSeqNum,OrderNO,SecurityID",
        row: "{dotted},{clock},2,02001,{exchange 101|102},模拟股份,{dotted}T{clock},{seq},{type 2|1|3|10},{price},{qty},{side 1|2},{channel},{seq},{number},{sym}",
    }, Sheet {
        path: "trans.csv", takes: is_execution,
        header: "MDDate,MDTime,SecurityType,SecuritySubType,SecurityIDSource,Symbol,TradingPhaseCode,TradeIndex,TradeBuyNo,TradeSellNo,TradeType,TradeBSFlag,TradePrice,TradeQty,TradeMoney,ReceiveDateTime,NumTrades,ChannelNo,ApplSeqNum,SecurityID",
        row: "{dotted},{clock},2,02001,{exchange 101|102},模拟股份,,{seq},{buy},{sell},{kind |1|0},{side 1|2|0},{price},{qty},{amount},{dotted}T{clock},0,{channel},{seq},{sym}",
    }] },
    Vendor { name: "INSIGHT scaled", forget: |_| (), sheets: &[Sheet {
        path: "orders.csv", takes: is_order,
        header: "HTSCSecurityID,MDDate,MDTime,securityIDSource,securityType,OrderIndex,OrderType,OrderPrice,OrderQty,OrderBSFlag,ChannelNo,OrderNO,ApplSeqNum,DataMultiplePowerOf10",
        row: "{sym},{date},{digits},{exchange XSHG|XSHE},StockType,{seq},{type 2|1|3|10},{units},{qty},{side 1|2},{channel},{sse_number},{seq},4",
    }, Sheet {
        path: "trans.csv", takes: is_execution,
        header: "HTSCSecurityID,MDDate,MDTime,securityIDSource,securityType,TradeIndex,TradeBuyNo,TradeSellNo,TradeType,TradeBSFlag,TradePrice,TradeQty,ChannelNo,ApplSeqNum,DataMultiplePowerOf10",
        row: "{sym},{date},{digits},{exchange XSHG|XSHE},StockType,{seq},{buy},{sell},{kind |1|0},{side 1|2|0},{units},{qty},{channel},{seq},4",
    }] },
    Vendor { name: "Wind SSE", forget: |tick| (tick.channel, tick.seq) = (NULL_I32, NULL_I64), sheets: &[Sheet {
        path: "{date}/{sym}/逐笔委托.csv", takes: |tick| on_sse(tick) && is_order(tick), header: WIND_ORDERS,
        row: "{sym},{code},{date},{digits},0,{number},{kind A|D},{side B|S},{units},{qty},\r",
    }, Sheet {
        path: "{date}/{sym}/逐笔成交.csv", takes: |tick| on_sse(tick) && is_execution(tick), header: WIND_TRADES,
        row: "{sym},{code},{date},{digits},{buy},\0,\0,{side B|S|B},{units},{qty},{sell},{buy},\r",
    }] },
    Vendor { name: "Wind SZSE", forget: |tick| tick.channel = NULL_I32, sheets: &[Sheet {
        path: "{date}/{sym}/逐笔委托.csv", takes: |tick| !on_sse(tick) && is_order(tick), header: WIND_ORDERS,
        row: "{sym},{code},{date},{digits},0,{number},{type 0|1|U},{side B|S},{units},{qty},\r",
    }, Sheet {
        path: "{date}/{sym}/逐笔成交.csv", takes: |tick| !on_sse(tick) && is_execution(tick), header: WIND_TRADES,
        row: "{sym},{code},{date},{digits},{seq},{kind |C|0},0,{side B|S|B},{units},{qty},{sell},{buy},\r",
    }] },
    Vendor { name: "DolphinDB", forget: |tick| tick.phase = Phase::NULL, sheets: &[Sheet {
        path: "merged.csv", takes: |_| true,
        header: "SecurityID,Date,Time,SourceType,Type,Price,Qty,BSFlag,BuyNo,SellNo,ApplSeqNum,ChannelNo",
        row: "{code},{dotted},{clock},{stream 0|1|-1},{stream_type 2|1|3|10|0|1|11},{units},{qty},{side 1|2|0},{both_buy},{both_sell},{seq},{channel}",
    }] },
    Vendor { name: "SSE-issued", forget: |_| (), sheets: &[Sheet {
        path: "Entrust.csv", takes: |tick| on_sse(tick) && is_order(tick),
        header: "SecurityID,TransactTime,OrderNo,Price,Balance,OrderBSFlag,OrdType,OrderIndex,ChannelNo,BizIndex",
        row: "{code},{stamp},{number},{price},{qty},{side B|S},{kind A|D},{seq},{channel},{seq}",
    }, Sheet {
        path: "Tick.csv", takes: |tick| on_sse(tick) && is_execution(tick),
        header: "SecurityID,TradeTime,TradePrice,TradeQty,TradeAmount,BuyNo,SellNo,TradeIndex,ChannelNo,TradeBSFlag,BizIndex",
        row: "{code},{centis},{price},{qty},{amount},{buy},{sell},{seq},{channel},{side B|S|N},{seq}",
    }] },
    Vendor { name: "SZSE-issued", forget: |_| (), sheets: &[Sheet {
        path: "{half am|pm}_hq_order_spot.txt", takes: |tick| !on_sse(tick) && is_order(tick), header: "",
        row: "{date}\t{stamp}\t{stamp}\t{stamp}\t{stamp}\t{channel}\t011\t{seq}\t{code}\t102\t{price}\t{qty}\t{stamp}\t{side 1|2}\t{type 2|1|U}\t\t\t\t0\t0",
    }, Sheet {
        path: "{half am|pm}_hq_trade_spot.txt", takes: |tick| !on_sse(tick) && is_execution(tick), header: "",
        row: "{date}\t{stamp}\t{stamp}\t{stamp}\t{stamp}\t{channel}\t011\t{seq}\t{code}\t102\t{buy}\t{sell}\t{price}\t{qty}\t{kind |4|F}\t{stamp}",
    }] },
];

impl Vendor {
    /// What reading the files should give.
    pub fn expected(&self, ticks: &[Tick]) -> Vec<Tick> {
        let is_written = |tick: &&Tick| self.sheets.iter().any(|sheet| (sheet.takes)(tick));
        let mut kept: Vec<_> = ticks.iter().filter(is_written).copied().collect();
        kept.iter_mut().for_each(self.forget);
        kept
    }

    pub fn write(&self, folder: &Path, ticks: &[Tick], symbols: &Symbols) {
        let (mut files, mut zone) = (BTreeMap::<Vec<u8>, Vec<u8>>::new(), Zone::default());
        let (mut path, mut iso) = (Vec::new(), Vec::new());
        for sheet in self.sheets {
            let (path_parts, row_parts) = (parts(sheet.path), parts(sheet.row));
            for tick in ticks.iter().filter(|tick| (sheet.takes)(tick)) {
                path.clear();
                iso.clear();
                zone.write(tick.time, &mut iso);
                let sym = symbols.name(tick.sym).bytes();
                fill(&path_parts, tick, sym, &iso, &mut path);
                let header =
                    || sheet.header.lines().flat_map(|line| line.bytes().chain([b'\n'])).collect();
                let text = files.entry(path.clone()).or_insert_with(header);
                fill(&row_parts, tick, sym, &iso, text);
                text.push(b'\n');
            }
        }
        for (path, text) in files {
            let path = folder.join(String::from_utf8(path).unwrap());
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
    }
}

/// Text, then a field and its choices.
type Part = (&'static str, &'static str, Vec<&'static str>);

fn parts(template: &'static str) -> Vec<Part> {
    let part = |piece: &'static str| {
        let (text, field) = piece.split_once('{').unwrap_or((piece, ""));
        let (field, choices) = field.split_once(' ').unwrap_or((field, ""));
        (text, field, choices.split('|').collect())
    };
    template.split('}').map(part).collect()
}

fn fill(parts: &[Part], tick: &Tick, sym: &[u8], iso: &[u8], out: &mut Vec<u8>) {
    let digits = |from: usize, to: usize| iso[from..to].iter().copied().filter(u8::is_ascii_digit);
    for (text, field, choices) in parts {
        out.extend_from_slice(text.as_bytes());
        match *field {
            "" => {}
            "sym" => out.extend_from_slice(sym),
            "code" => out.extend_from_slice(&sym[..6]),
            "date" => out.extend(digits(0, 10)),
            "dotted" => out.extend(iso[..10].iter().map(|&byte| byte.max(b'.'))),
            "clock" => out.extend_from_slice(&iso[11..]),
            "digits" => out.extend(digits(11, 23).skip_while(|&byte| byte == b'0')),
            "stamp" => out.extend(digits(0, 23)),
            "centis" => out.extend(digits(0, 22)),
            "price" => tick.price.max(Money::ZERO).write(out),
            "amount" if tick.kind == Kind::TRADE => tick.amount().write(out),
            "amount" => out.push(b'0'),
            _ if choices.len() > 1 => {
                out.extend(choice(field, tick).map_or("", |index| choices[index]).bytes())
            }
            _ => write!(out, "{}", number(field, tick).max(0)).unwrap(),
        }
    }
}

fn number(field: &str, tick: &Tick) -> i64 {
    let own = tick.order(tick.side);
    match field {
        "seq" => tick.seq,
        "channel" => tick.channel.into(),
        "units" => tick.price.0,
        "qty" => tick.qty,
        "number" => own,
        "sse_number" | "both_buy" | "both_sell" if is_order(tick) => {
            if on_sse(tick) {
                own
            } else {
                0
            }
        }
        "buy" | "both_buy" => tick.buy_order,
        "sell" | "both_sell" => tick.sell_order,
        _ => panic!("no field `{field}`"),
    }
}

fn choice(field: &str, tick: &Tick) -> Option<usize> {
    let from_one = |code: u8, null| usize::from(code).checked_sub(1).or(null);
    match field {
        "exchange" => from_one(tick.exchange.0, None),
        "phase" => from_one(tick.phase.0, None),
        "side" if tick.kind == Kind::STATUS => None,
        "side" => from_one(tick.side.0, Some(2)),
        "kind" => [Kind::ADD, Kind::CANCEL, Kind::TRADE, Kind::STATUS]
            .iter()
            .position(|&kind| kind == tick.kind),
        "stream" => Some(if is_order(tick) { 0 } else { 2 - usize::from(is_execution(tick)) }),
        "stream_type" if tick.kind == Kind::STATUS => Some(6),
        "stream_type" if is_execution(tick) => Some(4 + usize::from(tick.kind == Kind::CANCEL)),
        "type" | "stream_type" => from_one(tick.order_type.0, Some(3)),
        "half" => Some(usize::from(tick.time.beijing_time_of_day() > 12 * Timestamp::HOUR)),
        _ => panic!("no field `{field}`"),
    }
}
