//! One self-contained page. It has no script, and every text of the user's is escaped.

use super::charts;
use super::summary::{Worth, mean, summarise, total};
use crate::config::Settings;
use crate::error::Result;
use crate::run::Analysis;
use crate::table::Table;
use tickweir_schema::{Column, ColumnType, Value, Zone};

const STYLE: &str = include_str!("report.css");
const MOST_GROUPS: usize = 200;
const WORST_ORDERS: usize = 20;
const WORST_COLUMNS: [&str; 11] = [
    "order_id",
    "instrument_id",
    "order_side_code",
    "strike_time",
    "executed_qty",
    "average_price",
    "arrival_mid",
    "participation_rate",
    "vwap_slippage",
    "execution_shortfall",
    "execution_cost",
];

/// The HTML of a report whose summary is grouped by the columns `by`.
pub fn report(
    analysis: &Analysis,
    by: &[String],
    settings: &Settings,
    zone: &Zone,
) -> Result<String> {
    let (results, worth) = (&analysis.table, Worth::of(&analysis.table)?);
    let (everything, currency) = (0..results.len(), escape(&worth.currency));
    let weighted = |name: &str| mean(everything.clone(), &results.floats(name), &worth.weights);
    let costs = worth.amounts(results, "execution_cost");
    let value = total(everything.clone(), &worth.amounts(results, "executed_value"));
    let tiles = [
        ("Orders".to_owned(), results.len() as f64, 0, false),
        (format!("Executed value {currency}"), value, 0, false),
        (format!("Cost against arrival {currency}"), total(everything.clone(), &costs), 0, true),
        ("Against arrival, bps".to_owned(), weighted("execution_shortfall"), 2, true),
        ("Against VWAP, bps".to_owned(), weighted("vwap_slippage"), 2, true),
    ];
    let tiles = tiles.map(|(title, figure, places, is_cost)| {
        let class = if is_cost { verdict(figure) } else { "" };
        format!(r#"<div><dt>{title}</dt><dd class="{class}">{}</dd></div>"#, number(figure, places))
    });

    let summary = summarise(results, by, settings)?;
    let mut groups: Vec<_> = (0..summary.len()).collect();
    let mut extent = String::new();
    if groups.len() > MOST_GROUPS {
        let values =
            summary.column("executed_value").map_or("executed_value_usd", |_| "executed_value");
        groups = greatest(&summary.floats(values), MOST_GROUPS);
        extent = format!(" These are the {} largest of {} groups.", groups.len(), summary.len());
    }
    let summary = html_table(&summary, summary.schema.columns.iter().collect(), &groups, zone);

    let horizon = |column: &Column| {
        Some((column.name.strip_prefix("markout_")?.parse::<u32>().ok()?, weighted(&column.name)))
    };
    let mut markouts: Vec<_> = results.schema.columns.iter().filter_map(horizon).collect();
    markouts.sort_by_key(|&(seconds, _)| seconds);
    let markouts: Vec<_> =
        markouts.into_iter().map(|(seconds, bps)| (seconds.into(), bps)).collect();

    let mut worst = greatest(&costs, WORST_ORDERS);
    worst.retain(|&order| costs[order] > 0.0);
    let columns = WORST_COLUMNS.iter().chain(&["currency"]).filter_map(|name| results.column(name));
    let worst = html_table(results, columns.collect(), &worst, zone);

    let notes = analysis.notes.iter().map(|note| format!("<p>Note: {}.</p>", escape(note)));
    Ok(format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Execution report</title>
<style>{STYLE}</style></head><body>
<h1>Execution report</h1>
<p>{period}Positive slippage is a <span class="cost">cost</span>, and negative a <span class="gain">gain</span>. Means are weighted by value at arrival.</p>
{notes}<main>
<dl>{tiles}</dl>
<div class="pair">
<section><h2>Slippage distribution</h2><p>Average price against the mid at arrival. The end bars hold any outliers.</p>{distribution}</section>
<section><h2>Reversion</h2><p>The later mid against the average price. Below zero, the price came back.</p>{curve}</section>
</div>
<section><h2>Summary</h2><p>Shortfall, slippage, spread and markout are in basis points.{extent}</p>{summary}</section>
<section><h2>Worst orders</h2><p>By cost against arrival.</p>{worst}</section>
</main></body></html>
"#,
        period = period(results, zone),
        notes = notes.collect::<String>(),
        tiles = tiles.concat(),
        distribution = charts::distribution(&results.floats("execution_shortfall")),
        curve = charts::curve(&markouts),
    ))
}

fn period(results: &Table, zone: &Zone) -> String {
    let starts = results.times("strike_time").into_iter().filter(|time| !time.is_null());
    let Some((first, last)) = starts.clone().min().zip(starts.max()) else { return String::new() };
    let (first, last, zone) =
        (zone.local(first).date(), zone.local(last).date(), escape(zone.name()));
    if first == last {
        format!("{first}, {zone}. ")
    } else {
        format!("{first} to {last}, {zone}. ")
    }
}

/// The places of the greatest values, greatest first.
fn greatest(values: &[f64], count: usize) -> Vec<usize> {
    let mut places: Vec<_> = (0..values.len()).filter(|&place| !values[place].is_nan()).collect();
    places.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    places.truncate(count);
    places
}

fn verdict(cost: f64) -> &'static str {
    match cost {
        0.005.. => "cost",
        ..=-0.005 => "gain",
        _ => "",
    }
}

fn html_table(table: &Table, columns: Vec<&Column>, rows: &[usize], zone: &Zone) -> String {
    if rows.is_empty() {
        return r#"<p class="none">There are none.</p>"#.to_owned();
    }
    let is_number = |column: &Column| matches!(column.kind, ColumnType::F64 | ColumnType::I64);
    let mut html = r#"<div class="scroll"><table><tr>"#.to_owned();
    for column in &columns {
        let class = if is_number(column) { "" } else { "text" };
        html += &format!(r#"<th class="{class}">{}</th>"#, escape(&column.name.replace('_', " ")));
    }
    for &row in rows {
        html += "</tr>\n<tr>";
        for column in &columns {
            let (class, text) = match column.get(table.row(row)) {
                Value::Float(figure) => figure_in(&column.name, figure),
                Value::Int(whole) => ("", whole.to_string()),
                Value::Money(money) => ("", money.to_string()),
                Value::Bool(flag) => ("text", flag.to_string()),
                Value::Timestamp(time) => ("text", zone.local(time).strftime("%F %T").to_string()),
                Value::Symbol(id) => ("text", escape(table.symbols.name(id).as_str())),
                Value::Text(text) => ("text", escape(text)),
                _ => (if is_number(column) { "" } else { "text" }, "–".to_owned()),
            };
            html += &format!(r#"<td class="{class}">{text}</td>"#);
        }
    }
    html + "</tr></table></div>"
}

/// A figure's class and text, by what its column's name says that it is.
fn figure_in(column: &str, figure: f64) -> (&'static str, String) {
    let has = |words: &[&str]| words.iter().any(|word| column.contains(word));
    let class = if has(&["shortfall", "slippage", "cost"]) { verdict(figure) } else { "" };
    let text = if column.ends_with("_rate") {
        number(100.0 * figure, 1) + "%"
    } else if has(&["value", "cost"]) || has(&["qty", "quantity"]) && figure.fract() == 0.0 {
        number(figure, 0)
    } else {
        number(figure, if has(&["price", "mid", "px"]) { 4 } else { 2 })
    };
    (class, text)
}

/// With separators between thousands, and a true minus sign.
pub(super) fn number(figure: f64, places: usize) -> String {
    if !figure.is_finite() {
        return "–".to_owned();
    }
    let mut text = format!("{:.places$}", figure.abs());
    let is_zero = !text.contains(['1', '2', '3', '4', '5', '6', '7', '8', '9']);
    let whole = text.find('.').unwrap_or(text.len());
    (1..whole).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    if figure < 0.0 && !is_zero { format!("−{text}") } else { text }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
