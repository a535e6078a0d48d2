//! Orders, their fills and exchange rates.

mod fills;
mod roles;
mod sheet;

pub(crate) use fills::Fills;
pub(crate) use roles::{Content, Roles, stock_key};
pub(crate) use sheet::{is_number, names_a_time};

use crate::config::Settings;
use crate::error::{Error, Result};
use crate::table::{Table, Values};
use foldhash::HashMap;
use jiff::civil::Date;
use sheet::Sheet;
use std::path::Path;
use tickweir_files::Options;
use tickweir_schema::{Symbols, Timestamp, Zone};

const START_TIMES: &[&str] = &["strike_time", "placement_time", "fix_send_time"];

/// A desk's parent orders, in the order of their file.
pub struct Orders {
    pub(crate) table: Table,
    pub(crate) starts: Vec<Timestamp>,
    /// The instruments as the market data names them, in order.
    pub(crate) stocks: Vec<String>,
    /// For each order, its place in `stocks`.
    pub(crate) stock_of: Vec<u32>,
    pub(crate) fills: Option<Fills>,
}

impl Orders {
    /// Reads CSV or Parquet. `rates` gives the US dollars in one unit of each currency.
    pub fn read(
        path: &Path,
        rates: Option<&Path>,
        settings: &Settings,
        options: &Options,
    ) -> Result<Self> {
        let roles = Roles::of("order", settings)?;
        let mut sheet = Sheet::read(path, &roles, options)?;
        for needed in [&["instrument_id"], START_TIMES, &["order_side_code"]] {
            if settings.built_in && !needed.iter().any(|role| sheet.has(role)) {
                return Err(roles.missing(needed[0], &sheet.header, path));
            }
        }
        let starts = sheet.times(START_TIMES);
        if sheet.has("order_side_code") {
            let sides = sheet.texts("order_side_code");
            let signs = sides.into_iter().map(|side| roles::side_sign(side).unwrap_or(i64::MIN));
            sheet.set("side_sign", Values::Int(signs.collect()));
        }
        let rates = rates.map(|path| read_rates(path, settings, options)).transpose()?;
        add_rates(&mut sheet, &starts, rates.as_ref(), settings, &options.zone);
        let (stocks, stock_of) = number_stocks(&sheet.texts("instrument_id"), settings);
        let table = sheet.into_table("order", path, Symbols::default())?;
        Ok(Self { table, starts, stocks, stock_of, fills: None })
    }

    /// Reads fills, and gives each to its order.
    pub fn read_fills(
        &mut self,
        path: &Path,
        settings: &Settings,
        options: &Options,
    ) -> Result<()> {
        let options =
            Options { date: options.date.or(self.date(&options.zone)), ..options.clone() };
        let sheet = Sheet::read(path, &Roles::of("fill", settings)?, &options)?;
        if self.table.column("order_id").is_none() {
            return Err(Error::in_file(path, "fills need the orders to have an `order_id` column"));
        }
        let table = sheet.into_table("fill", path, self.table.symbols.clone())?;
        self.table.symbols = table.symbols.clone();
        self.fills = Some(Fills::assign(table, self));
        Ok(())
    }

    /// The day of the orders, if they share one. Files whose times have no date are taken to be of it.
    pub(crate) fn date(&self, zone: &Zone) -> Option<Date> {
        let starts = self.starts.iter().filter(|start| !start.is_null());
        let [first, last] = [starts.clone().min()?, starts.max()?].map(|&at| zone.local(at).date());
        (first == last).then_some(first)
    }
}

fn number_stocks(instruments: &[&str], settings: &Settings) -> (Vec<String>, Vec<u32>) {
    let mut keys: HashMap<&str, String> = HashMap::default();
    for &name in instruments {
        let in_market = || settings.symbols.get(name).map_or(name, String::as_str);
        keys.entry(name).or_insert_with(|| stock_key(in_market()));
    }
    let mut stocks: Vec<_> = keys.values().cloned().collect();
    stocks.sort_unstable();
    stocks.dedup();
    let place = |key: &String| stocks.partition_point(|stock| stock < key) as u32;
    let places: HashMap<_, _> = keys.iter().map(|(&name, key)| (name, place(key))).collect();
    let stock_of = instruments.iter().map(|name| places[name]).collect();
    (stocks, stock_of)
}

/// By currency and date; a rate with an empty date holds on every day.
type Rates = HashMap<(String, String), f64>;

fn read_rates(path: &Path, settings: &Settings, options: &Options) -> Result<Rates> {
    let sheet = Sheet::read(path, &Roles::of("rate", settings)?, options)?;
    let keys = sheet.texts("currency").into_iter().zip(sheet.texts("date"));
    let keys = keys.map(|(currency, date)| (currency.to_uppercase(), date.to_owned()));
    Ok(keys.zip(sheet.floats("usd_ask_rate")).collect())
}

fn add_rates(
    sheet: &mut Sheet,
    starts: &[Timestamp],
    rates: Option<&Rates>,
    settings: &Settings,
    zone: &Zone,
) {
    if !sheet.has("currency") && settings.currency.is_none() {
        return;
    }
    let or_default = |currency: &str| match &settings.currency {
        Some(default) if currency.is_empty() => default.clone(),
        _ => currency.to_owned(),
    };
    let currencies: Vec<_> = sheet.texts("currency").into_iter().map(or_default).collect();
    let (dates, mut order_rates) = (sheet.texts("trade_date"), sheet.floats("usd_ask_rate"));
    for (order, rate) in order_rates.iter_mut().enumerate().filter(|(_, rate)| rate.is_nan()) {
        let currency = currencies[order].to_uppercase();
        let listed = rates.and_then(|rates| {
            let date = match dates[order] {
                "" => zone.local(starts[order]).date().to_string(),
                date => date.to_owned(),
            };
            [date, String::new()].into_iter().find_map(|date| rates.get(&(currency.clone(), date)))
        });
        *rate = listed.copied().unwrap_or(if currency == "USD" { 1.0 } else { f64::NAN });
    }
    sheet.set("currency", Values::Text(currencies));
    sheet.set("usd_ask_rate", Values::Float(order_rates));
}
