//! Layouts, checked and ready, and how a file is matched with one.

use super::codes::{self, Codes};
use super::config::{Direction, Event, Field, LayoutConfig, Place, Venue};
use crate::FileError;
use crate::read::{Header, key};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use tickweir_schema::{Exchange, Side};

pub(super) struct Layout {
    pub config: LayoutConfig,
    /// Each field's names, as [`key`]s.
    keys: Vec<(Field, Vec<String>)>,
    pub exchange: Exchange,
    /// The scales, as powers of ten.
    pub price_power: i32,
    pub qty_power: i32,
    pub kinds: Codes<Event>,
    pub order_types: Codes<Event>,
    pub trade_types: Codes<Event>,
    pub sides: Codes<Side>,
    pub exchanges: Codes<Exchange>,
}

/// The column of each field.
#[derive(Clone, Copy, Default)]
pub(super) struct Binding([Option<u16>; Field::COUNT]);

impl Binding {
    #[inline(always)]
    pub fn get(&self, field: Field) -> Option<usize> {
        self.0[field as usize].map(usize::from)
    }

    pub fn remove(&mut self, field: Field) {
        self.0[field as usize] = None;
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flatten().map(|&column| column.into())
    }
}

static BUILT_IN: LazyLock<Vec<Arc<Layout>>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct List {
        layout: Vec<LayoutConfig>,
    }
    let list: List =
        toml::from_str(include_str!("layouts.toml")).expect("the built-in layouts parse");
    let check = |config| Arc::new(Layout::new(config).expect("the built-in layouts are whole"));
    list.layout.into_iter().map(check).collect()
});

impl Layout {
    /// The user's layouts, then the built-in ones.
    pub fn all(own: &[LayoutConfig]) -> Result<Vec<Arc<Self>>, FileError> {
        let check = |config: &LayoutConfig| {
            let fail = |problem| FileError::new(format_args!("layout `{}`", config.name), problem);
            Self::new(config.clone()).map(Arc::new).map_err(fail)
        };
        own.iter().map(check).chain(BUILT_IN.iter().cloned().map(Ok)).collect()
    }

    fn new(config: LayoutConfig) -> Result<Self, &'static str> {
        check_columns(&config)?;
        let power = |scale: Option<u64>| {
            let power = (0..=9).find(|&power| 10_u64.pow(power) == scale.unwrap_or(1));
            power
                .map(u32::cast_signed)
                .ok_or("a scale must be a power of ten, from 1 to 1000000000")
        };
        let events = |own: &Option<BTreeMap<String, Event>>, usual: &[(&str, Event)]| match own {
            Some(own) => Codes::new(own.clone()),
            None => Codes::new(usual.iter().copied()),
        };
        let side = |(code, direction): (&String, &Direction)| match direction {
            Direction::Buy => (code.clone(), Side::BUY),
            Direction::Sell => (code.clone(), Side::SELL),
            Direction::None => (code.clone(), Side::NULL),
        };
        let keys = |place: &Place| place.names().iter().map(|name| key(name)).collect();
        Ok(Self {
            keys: config.columns.iter().map(|(&field, place)| (field, keys(place))).collect(),
            exchange: match config.exchange {
                Some(Venue::Sse) => Exchange::SSE,
                Some(Venue::Szse) => Exchange::SZSE,
                None => Exchange::NULL,
            },
            price_power: power(config.price_scale)?,
            qty_power: power(config.qty_scale)?,
            kinds: events(&config.kinds, codes::KINDS),
            order_types: events(&config.order_types, codes::ORDER_TYPES),
            trade_types: events(&config.trade_types, codes::TRADE_TYPES),
            sides: match &config.sides {
                Some(own) => Codes::new(own.iter().map(side)),
                None => Codes::new(codes::SIDES.iter().copied()),
            },
            exchanges: Codes::new(codes::EXCHANGES.iter().copied()),
            config,
        })
    }

    pub fn takes_name(&self, file_name: &str) -> bool {
        let fits = |pattern: &String| matches(&pattern.to_lowercase(), &file_name.to_lowercase());
        self.config.files.as_ref().is_none_or(fits)
    }

    /// The columns, if they are given by position.
    pub fn positions(&self) -> Option<Binding> {
        let mut binding = Binding::default();
        for (&field, place) in &self.config.columns {
            let &Place::Position(position) = place else { return None };
            binding.0[field as usize] = Some(position as u16 - 1);
        }
        Some(binding)
    }

    /// The columns, if the header names all that are needed.
    pub fn bind(&self, header: &Header) -> Option<Binding> {
        let mut binding = Binding::default();
        for (field, keys) in &self.keys {
            match keys.iter().find_map(|key| header.find(key)) {
                Some(column) => binding.0[*field as usize] = Some(column.try_into().ok()?),
                None if self.config.optional.contains(field) => {}
                None => return None,
            }
        }
        Some(binding)
    }

    /// The needed columns that the header lacks, if it has most of them.
    pub fn nearly_fits(&self, header: &Header) -> Option<Vec<&str>> {
        let is_needed = |(field, _): &&(Field, _)| !self.config.optional.contains(field);
        let needed = self.keys.iter().filter(is_needed);
        let absent =
            needed.clone().filter(|(_, keys)| keys.iter().all(|key| header.find(key).is_none()));
        let name = |(field, _): &(Field, _)| {
            self.config.columns[field].names().first().map(|name| &**name)
        };
        let mut missing = absent.map(name).collect::<Option<Vec<_>>>()?;
        let has_most = missing.len() * 3 <= needed.count();
        missing.dedup();
        Some(missing).filter(|missing| has_most && !missing.is_empty())
    }
}

fn check_columns(config: &LayoutConfig) -> Result<(), &'static str> {
    let has = |field| config.columns.contains_key(&field) && !config.optional.contains(&field);
    let positions: Vec<_> = (config.columns.values())
        .filter_map(|place| if let &Place::Position(at) = place { Some(at) } else { None })
        .collect();
    let require = |holds: bool, problem| if holds { Ok(()) } else { Err(problem) };
    let has_basics = [Field::Time, Field::Price, Field::Qty].into_iter().all(has);
    require(has_basics, "`columns` needs `time`, `price` and `qty`")?;
    require(
        has(Field::Kind) != config.rows.is_some(),
        "give either a `kind` column, or `rows = \"orders\"` or `\"trades\"`",
    )?;
    let has_both = has(Field::BuyOrder) && has(Field::SellOrder);
    match config.rows {
        Some(super::config::Holds::Orders) => require(
            has_both || has(Field::Side) && (has(Field::Order) || has(Field::Seq)),
            "orders need `side` and `order` (on SZSE, `seq` will do) among `columns`",
        )?,
        _ => require(has_both, "trades need `buy_order` and `sell_order` among `columns`")?,
    }
    require(
        positions.is_empty() || positions.len() == config.columns.len(),
        "give every column by name, or every column by position",
    )?;
    require(positions.iter().all(|at| (1..=10_000).contains(at)), "positions run from 1 to 10000")?;
    require(
        config.skip_lines == 0 || !positions.is_empty() && config.skip_lines <= 50,
        "`skip_lines` is for columns given by position, and is at most 50",
    )
}

/// Whether `name` fits `pattern`, in which `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((pattern, last)) = pattern.rsplit_once('*') else { return pattern == name };
    let mut parts = pattern.split('*');
    let middle = parts.next().and_then(|first| name.strip_prefix(first)?.strip_suffix(last));
    middle
        .and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}
