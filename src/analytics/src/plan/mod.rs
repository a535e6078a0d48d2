//! From configuration to steps. Every name and type is checked here, before any tick is read.
//!
//! A plan also holds the working state of its steps, so each thread compiles one of its own.

mod filter;
mod formula;
mod scope;
mod window;

pub(crate) use formula::{Formula, set};

use crate::config::{Analytic, Config, Kind, Settings, Sql};
use crate::error::refuse;
use crate::input::{Orders, Roles};
use crate::market::{Field, Market, Request, standard_columns};
use crate::run::{AsOf, FillSource, Simple, Step, TickTable, View};
use scope::{Scope, TickNames, parse, parse_item};
use std::collections::BTreeMap;
use tickweir_engines::PlanError;
use tickweir_engines::expr::Expr;
use tickweir_files::Options;
use tickweir_schema::{Column, ColumnType, Schema, Symbols, Zone};

type Result<T> = std::result::Result<T, PlanError>;

pub(crate) const FILL: &str = "fill";
/// What each fill is given of the quote in force.
const FILL_QUOTE: [&str; 2] = ["bid_price", "ask_price"];

/// The tables that analytics name, and their columns.
pub(crate) struct Catalogue {
    order_roles: Roles,
    tables: BTreeMap<String, (Roles, Vec<Field>)>,
}

impl Catalogue {
    pub fn new(
        config: &Config,
        orders: &Orders,
        market: &Market,
        options: &Options,
    ) -> crate::error::Result<Self> {
        let mut tables = BTreeMap::new();
        for table in config.tables() {
            if market.has(&table) || ["trade", "quote"].contains(&&*table) {
                let roles = Roles::of(&table, &config.settings)?;
                let columns = market.columns(&table, &roles, options)?;
                tables.insert(table, (roles, columns));
            }
        }
        let roles = Roles::of(FILL, &config.settings)?;
        let mut columns = standard_columns(&roles);
        let own = orders.fills.iter().flat_map(|fills| &fills.table.schema.columns);
        let fits = |column: &&Column| {
            !matches!(column.kind, ColumnType::Text(_)) && roles.named(&column.name).is_none()
        };
        columns.extend(own.filter(fits).map(|column| (column.name.clone(), column.kind.clone())));
        columns.extend(FILL_QUOTE.map(|name| (name.to_owned(), ColumnType::F64)));
        tables.insert(FILL.to_owned(), (roles, columns));
        Ok(Self { order_roles: Roles::of("order", &config.settings)?, tables })
    }
}

pub(crate) struct Plan {
    pub steps: Vec<Step>,
    pub tables: Vec<TickTable>,
    pub views: Vec<View>,
    pub requests: Vec<Request>,
    /// Cells that start as null.
    pub absent: Vec<Column>,
    pub schema: Schema,
    pub aliases: Vec<(String, usize)>,
}

struct Planner<'a> {
    scope: Scope<'a>,
    catalogue: &'a Catalogue,
    settings: &'a Settings,
    tables: Vec<TickTable>,
    views: Vec<View>,
    /// For each view, the text of the filter that it came from.
    view_filters: Vec<Option<String>>,
}

impl Plan {
    /// `config` is written out in full. Symbols that its expressions name are added to `symbols`.
    pub fn compile(
        config: &Config,
        orders: &Orders,
        catalogue: &Catalogue,
        zone: &Zone,
        symbols: &mut Symbols,
    ) -> Result<Self> {
        let scope = Scope::new(&orders.table, &catalogue.order_roles, config, zone, symbols)?;
        let (absent, settings) = (scope.absent(), &config.settings);
        let mut planner = Planner {
            scope,
            catalogue,
            settings,
            tables: Vec::new(),
            views: Vec::new(),
            view_filters: Vec::new(),
        };
        let mut steps = Vec::new();
        for analytic in &config.analytics {
            let place = analytic.select.first().and_then(|sql| sql.span.clone());
            steps.push(planner.step(analytic).map_err(|error| error.at(&place))?);
        }
        planner.join_fills(orders)?;
        let Planner { scope, tables, views, .. } = planner;
        let (schema, aliases) = scope.output();
        let request = |TickNames { table, roles, used, .. }| Request {
            table,
            roles,
            columns: used.into_iter().map(|cell: Column| (cell.name, cell.kind)).collect(),
        };
        let requests = scope.tables.into_iter().map(request).collect();
        Ok(Self { steps, tables, views, requests, absent, schema, aliases })
    }
}

impl Planner<'_> {
    fn step(&mut self, analytic: &Analytic) -> Result<Step> {
        check_keys(analytic)?;
        Ok(match analytic.kind {
            Kind::Simple => Step::Simple(self.simple(analytic)?),
            Kind::Window => Step::Window(Box::new(self.window(analytic)?)),
            Kind::AsOf => Step::AsOf(Box::new(self.as_of(analytic)?)),
        })
    }

    fn simple(&mut self, analytic: &Analytic) -> Result<Simple> {
        let mut outputs = Vec::new();
        // The condition is settled first, since an item may update a column that it reads.
        self.scope.release_scratch();
        let mut condition = None;
        if let Some(filter) = &analytic.filter {
            let formula = self.scope.typed(&parse(filter)?, None, ColumnType::Bool)?;
            let (cell, matches) = self.scope.scratch(ColumnType::Bool)?;
            outputs.push((formula, cell));
            condition = Some(matches);
        }
        for sql in &analytic.select {
            let (mut expr, name) = parse_item(sql)?;
            if let Some(matches) = condition.clone() {
                let otherwise = if self.scope.is_defined(&name) {
                    Expr::column(&name)
                } else {
                    Expr::parse("NULL", None)?
                };
                expr = Expr::call("case", [matches, expr, otherwise]);
            }
            outputs.push(self.output(&expr, &name, None).map_err(|error| error.at(&sql.span))?);
        }
        Ok(Simple { outputs })
    }

    fn output(
        &mut self,
        expr: &Expr,
        name: &str,
        table: Option<usize>,
    ) -> Result<(Formula, Column)> {
        if self.scope.has_aggregate(expr) {
            refuse!("an aggregate needs an analytic of `kind = \"window\"`");
        }
        let formula = self.scope.formula(expr, table)?;
        let cell = self.scope.define(name, formula.kind.clone(), expr)?;
        Ok((formula, cell))
    }

    fn as_of(&mut self, analytic: &Analytic) -> Result<AsOf> {
        let table = self.table_of(analytic)?;
        let filter =
            analytic.filter.as_ref().map(|sql| self.tick_filter(sql, table)).transpose()?;
        let view = self.view(table, analytic.filter.as_ref(), filter);
        let at = self.time(analytic.at.as_ref(), "strike_time")?;
        let offset = analytic.offset.as_ref().map(|sql| self.duration(sql)).transpose()?;
        let mut outputs = Vec::new();
        for sql in &analytic.select {
            let (expr, name) = parse_item(sql)?;
            outputs
                .push(self.output(&expr, &name, Some(table)).map_err(|error| error.at(&sql.span))?);
        }
        let lookback_days = analytic.lookback_days.unwrap_or(self.settings.lookback_days);
        Ok(AsOf { view, at, offset, lookback_days, outputs })
    }

    fn time(&mut self, sql: Option<&Sql>, default: &str) -> Result<Formula> {
        let expr = sql.map_or_else(|| Ok(Expr::column(default)), parse)?;
        self.scope.typed(&expr, None, ColumnType::Timestamp)
    }

    fn duration(&mut self, sql: &Sql) -> Result<Formula> {
        if sql.text.trim().parse::<f64>().is_ok_and(|number| number != 0.0) {
            return Err(PlanError::new("a duration needs a unit, as in `60s`").at(&sql.span));
        }
        let nanoseconds = Expr::call("cast", [parse(sql)?, Expr::parse("'i64'", None)?]);
        self.scope.formula(&nanoseconds, None).map_err(|error| error.at(&sql.span))
    }

    fn tick_filter(&mut self, sql: &Sql, table: usize) -> Result<Formula> {
        let filter = self.scope.typed(&parse(sql)?, Some(table), ColumnType::Bool)?;
        if filter.reads_order {
            return Err(
                PlanError::new("this filter may name only the columns of the ticks").at(&sql.span)
            );
        }
        Ok(filter)
    }

    fn table_of(&mut self, analytic: &Analytic) -> Result<usize> {
        let Some(name) = &analytic.table else {
            refuse!("this analytic needs a `table`, such as \"trade\"")
        };
        self.table(&name.text).map_err(|error| error.at(&name.span))
    }

    fn table(&mut self, name: &str) -> Result<usize> {
        if let Some(table) = self.scope.tables.iter().position(|known| known.table == name) {
            return Ok(table);
        }
        let Some((roles, available)) = self.catalogue.tables.get(name).cloned() else {
            refuse!(
                "there is no table `{name}`; use `trade`, `quote`, `fill` or one that the market data has"
            );
        };
        let table = self.tables.len();
        self.scope.tables.push(TickNames {
            table: name.to_owned(),
            roles,
            available,
            used: Vec::new(),
        });
        let is_trade = name == "trade";
        for column in if is_trade { &["time", "price", "qty"][..] } else { &["time"] } {
            self.scope.use_column(table, column)?;
        }
        let eligible = self.settings.trade_filter.as_ref().filter(|_| is_trade);
        let eligible = eligible.map(|sql| self.tick_filter(sql, table)).transpose()?;
        self.tables.push(TickTable::new(is_trade, eligible));
        Ok(table)
    }

    /// The ticks of `table` that pass `filter`, which `source` gave.
    fn view(&mut self, table: usize, source: Option<&Sql>, filter: Option<Formula>) -> usize {
        let text = source.filter(|_| filter.is_some()).map(|sql| sql.text.clone());
        let is_same =
            |(view, known): (&View, &Option<String>)| view.table == table && *known == text;
        self.views.iter().zip(&self.view_filters).position(is_same).unwrap_or_else(|| {
            self.views.push(View::new(table, filter));
            self.view_filters.push(text);
            self.views.len() - 1
        })
    }

    /// Says where each column of `fill` comes from: the file, or else the quotes.
    fn join_fills(&mut self, orders: &Orders) -> Result<()> {
        let Some(table) = self.scope.tables.iter().position(|known| known.table == FILL) else {
            return Ok(());
        };
        let mut sources = Vec::new();
        for cell in self.scope.tables[table].used.clone() {
            let own = orders.fills.as_ref().and_then(|fills| fills.table.column(&cell.name));
            sources.push(match own {
                Some(column) => FillSource::File(column.clone()),
                None if FILL_QUOTE.contains(&&*cell.name) => {
                    let quotes = self.table("quote")?;
                    let column =
                        self.scope.use_column(quotes, &cell.name)?.expect("it is standard");
                    FillSource::Quote { view: self.view(quotes, None, None), column }
                }
                None => FillSource::Nowhere,
            });
        }
        self.tables[table].fill_sources = Some(sources);
        Ok(())
    }
}

/// Refuses a key that the analytic's kind would ignore.
fn check_keys(analytic: &Analytic) -> Result<()> {
    let (window, as_of) = (analytic.kind == Kind::Window, analytic.kind == Kind::AsOf);
    let keys = [
        ("table", analytic.table.is_some(), window || as_of),
        ("lookback_days", analytic.lookback_days.is_some(), as_of || analytic.carry_in),
        ("from", analytic.from.is_some(), window),
        ("to", analytic.to.is_some(), window),
        ("extend", analytic.extend.is_some(), window),
        ("carry_in", analytic.carry_in, window),
        ("buckets", analytic.buckets.is_some(), window),
        ("prevailing", analytic.prevailing, analytic.buckets.is_some()),
        ("by", analytic.by.is_some(), window),
        ("every", analytic.every.is_some(), window && analytic.by.is_none()),
        ("at", analytic.at.is_some(), as_of),
        ("offset", analytic.offset.is_some(), as_of),
    ];
    match keys.iter().find(|&&(_, is_given, applies)| is_given && !applies) {
        Some((key, ..)) => {
            refuse!("`{key}` has no meaning here; check this analytic's `kind` and its other keys")
        }
        None if analytic.select.is_empty() => {
            refuse!("an analytic needs something in its `select`")
        }
        None => Ok(()),
    }
}
