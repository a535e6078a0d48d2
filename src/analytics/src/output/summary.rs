//! Results by group, weighted by value.

use crate::config::Settings;
use crate::error::{Error, Result, listed};
use crate::table::{Table, float_of};
use foldhash::HashMap;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use tickweir_schema::{Column, ColumnType, Schema, Value};

/// What makes the amounts of different orders comparable.
pub(super) struct Worth {
    /// Empty if the orders name none.
    pub currency: String,
    /// For each order, that currency's units in one of its own.
    rates: Vec<f64>,
    /// Each order's value at arrival or, if it met no quote, as executed.
    pub weights: Vec<f64>,
}

impl Worth {
    pub fn of(results: &Table) -> Result<Self> {
        let named = results.texts("currency");
        let currencies: BTreeSet<_> =
            named.iter().map(|currency| currency.to_uppercase()).collect();
        let (currency, rates) = match currencies.len() {
            ..=1 => (currencies.into_iter().collect(), vec![1.0; results.len()]),
            _ => ("USD".to_owned(), results.floats("usd_ask_rate")),
        };
        let values =
            results.floats("arrival_value").into_iter().zip(results.floats("executed_value"));
        let values: Vec<_> = values
            .map(|(arrival, executed)| if arrival.is_nan() { executed } else { arrival })
            .collect();
        let lacks_rate = |&order: &usize| values[order] > 0.0 && rates[order].is_nan();
        let unrated: BTreeSet<_> =
            (0..results.len()).filter(lacks_rate).map(|order| named[order]).collect();
        if !unrated.is_empty() {
            let unrated = listed(unrated, 10);
            let problem = format!(
                "orders in several currencies cannot be weighed without a US dollar rate for {unrated}"
            );
            return Err(Error::Data(format!(
                "{problem}; give --rates, or a `usd_ask_rate` column"
            )));
        }
        Ok(Self {
            currency,
            weights: values.iter().zip(&rates).map(|(value, rate)| value * rate).collect(),
            rates,
        })
    }

    /// A column of amounts, in the common currency.
    pub fn amounts(&self, results: &Table, name: &str) -> Vec<f64> {
        results.floats(name).iter().zip(&self.rates).map(|(amount, rate)| amount * rate).collect()
    }
}

/// Over the orders that have both a value and a weight.
pub(super) fn mean(
    orders: impl IntoIterator<Item = usize>,
    values: &[f64],
    weights: &[f64],
) -> f64 {
    let pairs = orders.into_iter().map(|order| (values[order] * weights[order], weights[order]));
    let known = pairs.filter(|(product, _)| !product.is_nan());
    let (sum, weight) =
        known.fold((0.0, 0.0), |(a, b), (product, weight)| (a + product, b + weight));
    Some(sum / weight).filter(|mean| mean.is_finite()).unwrap_or(f64::NAN)
}

pub(super) fn total(orders: impl IntoIterator<Item = usize>, amounts: &[f64]) -> f64 {
    let known = orders.into_iter().map(|order| amounts[order]).filter(|amount| !amount.is_nan());
    known.reduce(|a, b| a + b).unwrap_or(f64::NAN)
}

/// One row for each value of the `by` columns, in order; with none, one row for all the orders.
pub fn summarise(results: &Table, by: &[String], settings: &Settings) -> Result<Table> {
    let unknown = |name: &String| {
        Error::Data(format!("cannot summarise `{name}`: the results have no such column"))
    };
    let keys = by.iter().map(|name| results.column(name).ok_or_else(|| unknown(name)));
    let keys = keys.collect::<Result<Vec<_>>>()?;
    let (worth, groups) = (Worth::of(results)?, groups(results, &keys));
    let suffix = if worth.rates.iter().all(|&rate| rate == 1.0) { "" } else { "_usd" };

    let mut figures: Vec<(String, Vec<f64>)> = Vec::new();
    let mut add = |name: &str, figure: &dyn Fn(&[usize]) -> f64| {
        figures.push((name.to_owned(), groups.iter().map(|orders| figure(orders)).collect()));
    };
    let (completion, ones) = (results.floats("order_completion"), vec![1.0; results.len()]);
    add("fill_rate", &|orders| mean(orders.iter().copied(), &completion, &ones));
    for name in ["executed_value", "execution_cost"] {
        let amounts = worth.amounts(results, name);
        add(&format!("{name}{suffix}"), &|orders| total(orders.iter().copied(), &amounts));
    }
    for name in &settings.summary {
        let (column, values) =
            (results.column(name).ok_or_else(|| unknown(name))?, results.floats(name));
        add(&column.name, &|orders| mean(orders.iter().copied(), &values, &worth.weights));
    }
    figures.retain(|(name, _)| keys.iter().all(|key| key.name != *name));

    let declared = (keys.iter().map(|key| (key.name.clone(), key.kind.clone())))
        .chain([("order_count".to_owned(), ColumnType::I64)])
        .chain(figures.iter().map(|(name, _)| (name.clone(), ColumnType::F64)));
    let schema =
        Schema::pack("summary", declared).map_err(|error| Error::Data(error.to_string()))?;
    let mut bytes = vec![0; groups.len() * schema.row_size];
    for (group, row) in bytes.chunks_exact_mut(schema.row_size).enumerate() {
        let values = (keys.iter().map(|key| key.get(results.row(groups[group][0]))))
            .chain([Value::Int(groups[group].len() as i64)])
            .chain(figures.iter().map(|(_, values)| Value::Float(values[group])));
        for (column, value) in schema.columns.iter().zip(values) {
            column.set(row, value).expect("the column was made for this value");
        }
    }
    Ok(Table { schema, symbols: results.symbols.clone(), bytes, aliases: Vec::new() })
}

fn groups(results: &Table, keys: &[&Column]) -> Vec<Vec<usize>> {
    let mut groups: HashMap<Vec<&[u8]>, Vec<usize>> = HashMap::default();
    for (order, row) in results.rows().enumerate() {
        let cell =
            |key: &&Column| if key.get(row) == Value::Null { &[] } else { &row[key.range()] };
        groups.entry(keys.iter().map(cell).collect()).or_default().push(order);
    }
    let compare = |a: Value, b: Value| match (a, b) {
        (Value::Null, _) | (_, Value::Null) => (a == Value::Null).cmp(&(b == Value::Null)),
        (Value::Symbol(a), Value::Symbol(b)) => {
            results.symbols.name(a).cmp(results.symbols.name(b))
        }
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Int(a), Value::Int(b)) => a.cmp(&b),
        (Value::Timestamp(a), Value::Timestamp(b)) => a.cmp(&b),
        _ => float_of(a).total_cmp(&float_of(b)),
    };
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by(|a, b| {
        let (a, b) = (results.row(a[0]), results.row(b[0]));
        keys.iter()
            .fold(Ordering::Equal, |so_far, key| so_far.then(compare(key.get(a), key.get(b))))
    });
    groups
}
