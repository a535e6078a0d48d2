//! The standard columns of each kind of file, and the headers under which people keep them.

use crate::config::Settings;
use crate::error::{Error, Result, listed, refuse};
use std::path::Path;
use tickweir_files::key;
use tickweir_schema::ColumnType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Text,
    Number,
    Time,
    Date,
    Side,
}

impl Content {
    pub fn column_type(self) -> ColumnType {
        match self {
            Self::Number => ColumnType::F64,
            Self::Time => ColumnType::Timestamp,
            Self::Text | Self::Date | Self::Side => ColumnType::Symbol,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Role {
    pub name: &'static str,
    pub content: Content,
    is_required: bool,
    /// Other headers, best first, without letter case or underscores.
    aliases: &'static str,
}

const fn optional(name: &'static str, content: Content, aliases: &'static str) -> Role {
    Role { name, content, is_required: false, aliases }
}

const fn required(name: &'static str, content: Content, aliases: &'static str) -> Role {
    Role { is_required: true, ..optional(name, content, aliases) }
}

use Content::{Date, Number, Side, Text, Time};

const SYM: &str =
    "instrumentid sym symbol ticker instrument securityid windcode code 证券代码 代码";
const DATE: &str = "tradedate date tradingday mddate 交易日期 日期";
const TIME: &str = "eventtimestamp timestamp datetime tradetime tradtime quotetime filltime \
                    executiontime transacttime updatetime mdtime tsevent ts 成交时间 时间";
const PRICE: &str = "tradeprice tradprice fillprice lastpx px 成交价格";
const QTY: &str = "volume size quantity tradeqty tradvolume fillqty lastqty shares 成交数量";
const ORDER_ID: &str = "parentorderid parentid order clordid id 委托编号";

const ORDER: &[Role] = &[
    optional("order_id", Text, ORDER_ID),
    optional("instrument_id", Text, SYM),
    optional("trade_date", Date, DATE),
    optional("order_side_code", Side, "side orderside direction buysell 买卖方向"),
    optional("strike_time", Time, "starttime arrivaltime start ordertime time 委托时间"),
    optional("order_completed_time", Time, "endtime completedtime completiontime end"),
    optional("placement_time", Time, ""),
    optional("fix_send_time", Time, ""),
    optional("last_execution_time", Time, "lastfilltime"),
    optional("cancel_time", Time, ""),
    optional("placement_qty", Number, "orderqty orderquantity qty quantity 委托数量"),
    optional("executed_qty", Number, "filledqty filledquantity executedquantity cumqty 成交数量"),
    optional("average_price", Number, "avgprice avgpx averagefillprice avgfillprice 成交均价"),
    optional("executed_amt", Number, "executedamount 成交金额"),
    optional("limit_price", Number, "limit limitpx 委托价格"),
    optional("fees", Number, "fee"),
    optional("adv", Number, ""),
    optional("currency", Text, "currencycode ccy"),
    optional("usd_ask_rate", Number, "usdrate"),
];

const FILL: &[Role] = &[
    required("time", Time, TIME),
    optional("sym", Text, SYM),
    optional("date", Date, DATE),
    required("order_id", Text, ORDER_ID),
    required("price", Number, PRICE),
    required("qty", Number, QTY),
];

const RATE: &[Role] = &[
    optional("date", Date, DATE),
    required("currency", Text, "currencycode ccy"),
    required("usd_ask_rate", Number, "usdrate rate ask"),
];

/// Every market table starts with these, in this order.
const TICK: &[Role] =
    &[required("time", Time, TIME), required("sym", Text, SYM), optional("date", Date, DATE)];

const TRADE: &[Role] =
    &[TICK[0], TICK[1], TICK[2], required("price", Number, PRICE), required("qty", Number, QTY)];

const QUOTE: &[Role] = &[
    TICK[0],
    TICK[1],
    TICK[2],
    required("bid_price", Number, "bid bidpx bestbid bidprice1 bidpx00"),
    required("ask_price", Number, "ask askpx bestask askprice1 askpx00 offerprice offer"),
    optional("bid_qty", Number, "bidsize bsize bidvolume bidqty1 bidvolume1 bidsz00"),
    optional("ask_qty", Number, "asksize asize askvolume askqty1 askvolume1 asksz00 offersize"),
];

/// A table's roles, with the user's own headers for them.
#[derive(Clone, Debug)]
pub(crate) struct Roles {
    table: String,
    pub all: &'static [Role],
    /// For each role, the keys of the headers that may hold it.
    keys: Vec<Vec<String>>,
    /// For each role, the header that the user gave.
    mapped: Vec<Option<String>>,
}

impl Roles {
    pub fn of(table: &str, settings: &Settings) -> Result<Self> {
        let all = match table {
            "order" => ORDER,
            "fill" => FILL,
            "rate" => RATE,
            "trade" => TRADE,
            "quote" => QUOTE,
            _ => TICK,
        };
        let usual = |role: &Role| {
            [role.name].into_iter().chain(role.aliases.split_whitespace()).map(key).collect()
        };
        let (keys, mapped) = (all.iter().map(usual).collect(), vec![None; all.len()]);
        let mut roles = Self { table: table.to_owned(), all, keys, mapped };
        for (name, header) in settings.columns.get(table).into_iter().flatten() {
            let Some(role) = roles.named(name) else {
                let known = listed(all.iter().map(|role| role.name), usize::MAX);
                refuse!("[analytics.columns.{table}] has `{name}`, which is not one of {known}");
            };
            roles.keys[role].insert(0, key(header));
            roles.mapped[role] = Some(header.clone());
        }
        Ok(roles)
    }

    /// The role that goes by this name.
    pub fn named(&self, name: &str) -> Option<usize> {
        self.keys.iter().position(|keys| keys.contains(&key(name)))
    }

    /// Whether a line is a header, and not a title above it.
    pub fn is_header(&self, names: &[String]) -> bool {
        names.iter().filter(|name| self.named(name).is_some()).count() >= 2
    }

    /// The column that holds each role, if any does.
    pub fn find(&self, header: &[String], path: &Path) -> Result<Vec<Option<usize>>> {
        let mut keys: Vec<_> = header.iter().map(|name| key(name)).collect();
        let mut seen = foldhash::HashSet::default();
        if let Some(twin) = keys.iter().position(|key| !key.is_empty() && !seen.insert(key)) {
            return Err(Error::in_file(path, format!("two columns are named `{}`", header[twin])));
        }
        let mut found = vec![None; self.all.len()];
        // The user's headers are taken first, whatever they usually mean.
        let mut turns: Vec<_> = (0..found.len()).collect();
        turns.sort_by_key(|&role| self.mapped[role].is_none());
        for role in turns {
            let (mapped, wanted) = (self.mapped[role].as_deref(), &self.keys[role]);
            let wanted = if mapped.is_some() { &wanted[..1] } else { wanted };
            found[role] = wanted.iter().find_map(|wanted| keys.iter().position(|k| k == wanted));
            match found[role] {
                Some(column) => keys[column].clear(),
                None if mapped.is_some() || self.all[role].is_required => {
                    return Err(self.missing(mapped.unwrap_or(self.all[role].name), header, path));
                }
                None => {}
            }
        }
        Ok(found)
    }

    pub fn missing(&self, name: &str, header: &[String], path: &Path) -> Error {
        let (table, header) = (&self.table, listed(header, 40));
        let hint = format!("if it has another name, give that under [analytics.columns.{table}]");
        Error::in_file(path, format!("there is no column `{name}` among {header}; {hint}"))
    }
}

/// `instrumentID` becomes `instrument_id`, and `Limit Price` becomes `limit_price`.
pub(crate) fn snake_case(header: &str) -> String {
    let letters: Vec<char> = header.trim().chars().collect();
    let mut name = String::new();
    for (index, &letter) in letters.iter().enumerate() {
        let before = index.checked_sub(1).map(|index| letters[index]);
        let ends_acronym = before.is_some_and(char::is_uppercase)
            && letters.get(index + 1).is_some_and(|next| next.is_lowercase());
        let is_gap = letter.is_whitespace() || letter.is_control();
        let starts_word =
            letter.is_uppercase() && (before.is_some_and(char::is_lowercase) || ends_acronym);
        if (is_gap || starts_word) && !name.ends_with('_') {
            name.push('_');
        }
        if !is_gap {
            name.extend(letter.to_lowercase());
        }
    }
    name
}

/// 1 for a buy and -1 for a sell, from words or FIX's codes.
pub(crate) fn side_sign(side: &str) -> Option<i64> {
    const BUYS: &[&str] =
        &["buy", "b", "1", "+1", "3", "bot", "bought", "buytocover", "cover", "bc", "买", "买入"];
    const SELLS: &[&str] = &[
        "sell",
        "s",
        "2",
        "-1",
        "4",
        "5",
        "6",
        "sld",
        "sold",
        "short",
        "sellshort",
        "shortsell",
        "ss",
        "卖",
        "卖出",
    ];
    let sign = |word: &str| {
        [(BUYS, 1), (SELLS, -1)]
            .iter()
            .find(|(words, _)| words.contains(&word))
            .map(|&(_, sign)| sign)
    };
    sign(side).or_else(|| sign(&key(side)))
}

/// The form in which instruments are matched: in capitals, and an A-share code as `600519.SH`
/// however its exchange is spelt, or left out.
pub(crate) fn stock_key(name: &str) -> String {
    let name = name.trim().to_uppercase();
    let is_digit = |letter: char| letter.is_ascii_digit();
    let code = name.trim_matches(|letter| !is_digit(letter));
    if code.len() != 6 || !code.chars().all(is_digit) {
        return name;
    }
    let exchange = match name.trim_matches(|letter| is_digit(letter) || letter == '.') {
        "SH" | "SS" | "SSE" | "XSHG" => "SH",
        "SZ" | "SZE" | "SZSE" | "XSHE" => "SZ",
        "" if code.starts_with(['5', '6', '9']) => "SH",
        "" => "SZ",
        _ => return name,
    };
    format!("{code}.{exchange}")
}
