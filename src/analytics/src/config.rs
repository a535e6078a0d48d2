//! The `[analytics]` and `[[analytic]]` sections.

use crate::error::Result;
use serde::{Deserialize, Deserializer};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use tickweir_engines::{FunctionConfig, PlanError};
use tickweir_files::key;
use toml::Spanned;

/// The built-in analytics, in the form that users write theirs.
pub const BUILT_IN: &str = include_str!("built_in.toml");

/// The place of a built-in function's text, which is in no file of the user's.
pub(crate) const NOWHERE: Range<usize> = 0..0;

/// The sections of a configuration file that concern analytics.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    #[serde(rename = "analytics")]
    pub settings: Settings,
    /// Run in order, after the built-in ones.
    #[serde(rename = "analytic")]
    pub analytics: Vec<Analytic>,
    #[serde(rename = "function")]
    pub functions: Vec<FunctionConfig>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub built_in: bool,
    /// How many equal parts the built-in analytics cut an order's life into.
    pub buckets: u32,
    /// Whether their empty buckets take the last price before them.
    pub prevailing: bool,
    /// Added to the end of their windows over an order's life.
    pub window_extension: Option<Sql>,
    /// Earlier calendar days in which to look for a tick, where an analytic does not say.
    pub lookback_days: u16,
    /// The trades that count, in every analytic.
    pub trade_filter: Option<Sql>,
    /// Of orders that name none.
    pub currency: Option<String>,
    /// The columns that a summary averages.
    pub summary: Vec<String>,
    /// By table, the header under which a file keeps each standard column.
    pub columns: BTreeMap<String, BTreeMap<String, String>>,
    /// The name in the market data of an instrument that orders name otherwise.
    pub symbols: BTreeMap<String, String>,
}

impl Default for Settings {
    fn default() -> Self {
        let summary = [
            "execution_shortfall",
            "vwap_slippage",
            "twap_slippage",
            "close_slippage",
            "participation_rate",
            "interval_spread_bps",
            "markout_300",
        ];
        Self {
            built_in: true,
            buckets: 5,
            prevailing: true,
            window_extension: None,
            lookback_days: 0,
            trade_filter: None,
            currency: None,
            summary: summary.map(String::from).into(),
            columns: BTreeMap::new(),
            symbols: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Simple,
    #[serde(alias = "windowed")]
    Window,
    #[serde(alias = "asof")]
    AsOf,
}

/// One step of the calculation. Its `select` items share one window or one look-up.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Analytic {
    #[serde(default)]
    pub kind: Kind,
    /// Each is `expression AS name`.
    pub select: Vec<Sql>,
    /// The orders that a simple analytic updates, or the ticks that the others see.
    #[serde(rename = "where")]
    pub filter: Option<Sql>,
    /// Repeats the analytic with each of these in place of `{n}`.
    pub for_each: Option<Vec<i64>>,
    pub table: Option<Sql>,
    pub lookback_days: Option<u16>,

    /// A window's first instant; by default `strike_time`.
    pub from: Option<Sql>,
    /// Its last; by default `order_completed_time`.
    pub to: Option<Sql>,
    /// A duration added to `to`.
    pub extend: Option<Sql>,
    /// Whether the tick in force at `from` counts too.
    #[serde(default)]
    pub carry_in: bool,
    /// Cuts the window into equal parts, and numbers the names from `_1`.
    pub buckets: Option<u32>,
    /// Whether an empty bucket takes the last tick of the buckets before it.
    #[serde(default)]
    pub prevailing: bool,
    /// Groups the window's ticks by a value, for an aggregate of aggregates.
    pub by: Option<Sql>,
    /// Groups them into periods of this length instead, counted from midnight.
    pub every: Option<Sql>,

    /// The time of a look-up; by default `strike_time`.
    pub at: Option<Sql>,
    /// A duration added to `at`.
    pub offset: Option<Sql>,
}

impl Analytic {
    /// Expressions over the order's columns.
    pub fn simple(select: &[&str]) -> Self {
        Self { select: select.iter().map(|&item| item.into()).collect(), ..Self::default() }
    }

    /// Aggregates of the ticks of `table` between two times.
    pub fn window(table: &str, from: &str, to: &str, select: &[&str]) -> Self {
        let (table, from, to) = (Some(table.into()), Some(from.into()), Some(to.into()));
        Self { kind: Kind::Window, table, from, to, ..Self::simple(select) }
    }

    /// Expressions over the last tick of `table` at or before a time.
    pub fn as_of(table: &str, at: &str, select: &[&str]) -> Self {
        let (table, at) = (Some(table.into()), Some(at.into()));
        Self { kind: Kind::AsOf, table, at, ..Self::simple(select) }
    }

    fn texts(&mut self) -> impl Iterator<Item = &mut Sql> {
        let Self { select, filter, table, from, to, extend, by, every, at, offset, .. } = self;
        let optional = [filter, table, from, to, extend, by, every, at, offset];
        select.iter_mut().chain(optional.into_iter().flatten())
    }

    fn repeated(mut self) -> Vec<Self> {
        let Some(values) = self.for_each.take() else { return vec![self] };
        let with = |value: i64| {
            let mut copy = self.clone();
            copy.texts().for_each(|sql| sql.text = sql.text.replace("{n}", &value.to_string()));
            copy
        };
        values.into_iter().map(with).collect()
    }
}

/// An expression, and its place in the configuration file.
#[derive(Clone, Debug)]
pub struct Sql {
    pub(crate) text: String,
    pub(crate) span: Option<Range<usize>>,
}

impl From<&str> for Sql {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), span: None }
    }
}

impl<'de> Deserialize<'de> for Sql {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Spanned::<String>::deserialize(deserializer)?;
        Ok(Self { span: Some(text.span()), text: text.into_inner() })
    }
}

impl Config {
    /// Reads a whole configuration file, passing over the sections that concern others.
    pub fn parse(text: &str) -> Result<Self, PlanError> {
        toml::from_str(text).map_err(|error| PlanError::new(error.message()).at(&error.span()))
    }

    /// The market tables that a run may read.
    pub fn tables(&self) -> BTreeSet<String> {
        let named = self.analytics.iter().cloned().flat_map(Analytic::repeated);
        let named = named.filter_map(|analytic| Some(analytic.table?.text));
        named.chain(["trade".into(), "quote".into()]).filter(|table| table != "fill").collect()
    }

    /// The built-in analytics and functions as the settings shape them, then the user's, with
    /// every `for_each` written out.
    pub(crate) fn in_full(&self) -> Self {
        let settings = self.settings.clone();
        let mut all = Self::parse(BUILT_IN).expect("the built-in configuration is valid");
        if !settings.built_in {
            all.analytics.clear();
        }
        for analytic in &mut all.analytics {
            analytic.texts().for_each(|sql| sql.span = None);
            analytic.buckets = analytic.buckets.and(Some(settings.buckets));
            analytic.prevailing &= settings.prevailing;
            analytic.extend = analytic.extend.take().and(settings.window_extension.clone());
        }
        // A function of the user's takes the place of a built-in one of its name.
        let is_replaced =
            |name: &str| self.functions.iter().any(|own| key(own.name.get_ref()) == key(name));
        all.functions.retain(|function| !is_replaced(function.name.get_ref()));
        for function in &mut all.functions {
            function.body = Spanned::new(NOWHERE, function.body.get_ref().clone());
        }
        all.functions.extend_from_slice(&self.functions);
        let analytics = all.analytics.into_iter().chain(self.analytics.iter().cloned());
        Self { settings, analytics: analytics.flat_map(Analytic::repeated).collect(), ..all }
    }
}
