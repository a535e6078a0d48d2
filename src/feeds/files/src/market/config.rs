//! A layout as it is written down: a table of column names and codes.

use serde::Deserialize;
use std::collections::BTreeMap;

/// A `[[layout]]` section: how to read market files of one kind.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LayoutConfig {
    pub name: String,
    /// Only files so named; `*` stands for any text.
    pub(super) files: Option<String>,
    pub(super) columns: BTreeMap<Field, Place>,
    /// Columns that a file may lack.
    #[serde(default)]
    pub(super) optional: Vec<Field>,
    /// Lines above the first row, where columns are given by position.
    #[serde(default)]
    pub(super) skip_lines: usize,
    /// What every row is, where there is no `kind` column.
    pub(super) rows: Option<Holds>,
    pub(super) exchange: Option<Venue>,
    /// Whether times are the exchanges' whatever the configured zone.
    #[serde(default)]
    pub(super) beijing_time: bool,
    /// The power of ten by which the file's numbers exceed yuan, and shares.
    pub(super) price_scale: Option<u64>,
    pub(super) qty_scale: Option<u64>,
    #[serde(default)]
    pub(super) zero_seq_is_missing: bool,
    /// Whether SSE's orders and trades are numbered apart, which makes the numbers useless.
    #[serde(default)]
    pub(super) seq_is_szse_only: bool,
    #[serde(default)]
    pub(super) aggressor: Aggressor,
    pub(super) kinds: Option<BTreeMap<String, Event>>,
    pub(super) order_types: Option<BTreeMap<String, Event>>,
    pub(super) trade_types: Option<BTreeMap<String, Event>>,
    pub(super) sides: Option<BTreeMap<String, Direction>>,
}

/// What a column can mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Field {
    Date,
    Time,
    Sym,
    Exchange,
    Channel,
    Seq,
    Kind,
    OrderType,
    TradeType,
    Side,
    Price,
    /// Each row's own price scale, as a power of ten.
    PricePower,
    Qty,
    /// An add's or a cancel's number, whichever its side.
    Order,
    BuyOrder,
    SellOrder,
    Phase,
}

impl Field {
    pub const COUNT: usize = Self::Phase as usize + 1;
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "a column's name, a list of its names, or its position from 1")]
pub(super) enum Place {
    Position(usize),
    Name(String),
    AnyOf(Vec<String>),
}

impl Place {
    pub fn names(&self) -> &[String] {
        match self {
            Self::Position(_) => &[],
            Self::Name(name) => std::slice::from_ref(name),
            Self::AnyOf(names) => names,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Holds {
    Orders,
    Trades,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Venue {
    Sse,
    Szse,
}

/// Where a trade's side comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Aggressor {
    /// The `side` column; without one, as `LaterOrder`.
    #[default]
    Column,
    /// The `side` column in SSE's continuous trading; otherwise as `LaterOrder`.
    SseContinuous,
    /// The order with the larger number, and none in the auctions.
    LaterOrder,
}

/// What a code says of its row. `Order` and `Trade` may be narrowed by a second column.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Event {
    #[serde(alias = "add")]
    Order,
    Limit,
    Market,
    OwnBest,
    Cancel,
    Trade,
    Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Direction {
    Buy,
    Sell,
    None,
}
