//! What names mean, and the layout of the row that holds them.

use super::formula::{Body, Call, Formula, Load};
use super::{FILL, Result};
use crate::config::{Config, NOWHERE, Sql};
use crate::error::{listed, refuse};
use crate::input::{Content, Roles};
use crate::market::{Field, null_of};
use crate::table::Table;
use foldhash::{HashMap, HashSet};
use std::cell::RefCell;
use std::rc::Rc;
use tickweir_engines::PlanError;
use tickweir_engines::expr::{self, Expr, Functions, Item};
use tickweir_files::key;
use tickweir_schema::{Column, ColumnType, MAX_ROW_BYTES, Schema, Symbols, Zone};

/// The columns of a market table, and those that expressions have used so far.
pub(crate) struct TickNames {
    pub table: String,
    pub roles: Roles,
    pub available: Vec<Field>,
    /// The time is first.
    pub used: Vec<Column>,
}

impl TickNames {
    fn find(&self, name: &str) -> Option<&Field> {
        let named = |name: &str| self.available.iter().find(|(own, _)| key(own) == key(name));
        named(name).or_else(|| {
            let role = &self.roles.all[self.roles.named(name)?];
            named(role.name)
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// A standard column that the orders lack.
    Absent,
    Input,
    Analytic,
}

pub(super) struct Scope<'a> {
    /// In the order of output.
    columns: Vec<(Column, Origin)>,
    /// Places in `columns`, by the key of a name.
    names: HashMap<String, usize>,
    /// The keys of all the names that analytics define.
    defined_somewhere: HashSet<String>,
    /// Cells for the aggregates of one `select` item. The next item uses them again.
    scratch: Vec<Column>,
    scratch_in_use: usize,
    pub tables: Vec<TickNames>,
    pub row_size: usize,
    functions: Functions,
    /// Compiled expressions, by their form and the types of their arguments.
    shapes: HashMap<String, Rc<RefCell<expr::Formula>>>,
    /// The keys of the user's functions that hold an aggregate.
    aggregating: HashSet<String>,
    zone: &'a Zone,
    symbols: &'a mut Symbols,
}

impl<'a> Scope<'a> {
    pub fn new(
        orders: &Table,
        roles: &Roles,
        config: &Config,
        zone: &'a Zone,
        symbols: &'a mut Symbols,
    ) -> Result<Self> {
        let inputs = &orders.schema.columns;
        let named = inputs.iter().enumerate().map(|(index, column)| (key(&column.name), index));
        let items = config.analytics.iter().flat_map(|analytic| &analytic.select);
        let aliases = items.filter_map(|sql| Item::parse(&sql.text, None).ok()?.aliases.pop());
        let mut scope = Self {
            columns: inputs.iter().map(|column| (column.clone(), Origin::Input)).collect(),
            names: named.chain(orders.aliases.iter().cloned()).collect(),
            defined_somewhere: aliases.map(|alias| key(&alias)).collect(),
            scratch: Vec::new(),
            scratch_in_use: 0,
            tables: Vec::new(),
            row_size: orders.schema.row_size,
            functions: Functions::new(&config.functions)?,
            shapes: HashMap::default(),
            aggregating: HashSet::default(),
            zone,
            symbols,
        };
        let standard = roles.all.iter().map(|role| (role.name, role.content));
        for (name, content) in standard.chain([("side_sign", Content::Number)]) {
            if !scope.names.contains_key(&key(name)) {
                let cell = scope.allocate(name, content.column_type())?;
                scope.bind(cell, Origin::Absent);
            }
        }
        for (short, standard) in [("sym", "instrument_id"), ("side", "order_side_code")] {
            let index = scope.names[&key(standard)];
            scope.names.entry(short.to_owned()).or_insert(index);
        }
        for function in &config.functions {
            if scope.has_aggregate(&Expr::parse(function.body.get_ref(), None)?) {
                scope.aggregating.insert(key(function.name.get_ref()));
            }
        }
        Ok(scope)
    }

    pub fn allocate(&mut self, name: &str, kind: ColumnType) -> Result<Column> {
        let offset = self.row_size;
        self.row_size += kind.size().next_multiple_of(8);
        if self.row_size > MAX_ROW_BYTES {
            refuse!(
                "an order and its results may take {MAX_ROW_BYTES} bytes, or about 4,000 columns"
            );
        }
        Ok(Column { name: name.to_owned(), kind, offset })
    }

    fn bind(&mut self, cell: Column, origin: Origin) {
        self.names.insert(key(&cell.name), self.columns.len());
        self.columns.push((cell, origin));
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.names.contains_key(&key(name))
    }

    /// Gives a name a new cell. A column of the input that `expr` does not build on is kept too.
    pub fn define(&mut self, name: &str, kind: ColumnType, expr: &Expr) -> Result<Column> {
        if key(name).is_empty() || name.contains(char::is_control) {
            refuse!("{name:?} cannot name a column");
        }
        let cell = self.allocate(name, kind)?;
        let is_update =
            any(expr, |part| part.as_name().is_some_and(|(_, used)| key(used) == key(name)));
        match self.names.get(&key(name)).map(|&index| (index, self.columns[index].1)) {
            Some((index, Origin::Input)) if !is_update => {
                let mut kept = self.columns[index].0.name.clone();
                while self.is_defined(&kept) {
                    kept += "_input";
                }
                self.names.insert(key(&kept), index);
                self.columns[index].0.name = kept;
                self.bind(cell.clone(), Origin::Analytic);
            }
            None | Some((_, Origin::Absent)) => self.bind(cell.clone(), Origin::Analytic),
            Some((index, _)) => {
                let name = std::mem::take(&mut self.columns[index].0.name);
                self.columns[index] = (Column { name, ..cell.clone() }, Origin::Analytic);
            }
        }
        Ok(cell)
    }

    pub fn release_scratch(&mut self) {
        self.scratch_in_use = 0;
    }

    /// A cell that lasts until [`Self::release_scratch`], and an expression that reads it.
    pub fn scratch(&mut self, kind: ColumnType) -> Result<(Column, Expr)> {
        let index = self.scratch_in_use;
        self.scratch_in_use += 1;
        if self.scratch.get(index).is_none_or(|cell| cell.kind.size().max(8) < kind.size()) {
            let cell = self.allocate(&format!("#{index}"), kind.clone())?;
            self.scratch.truncate(index);
            self.scratch.push(cell);
        }
        self.scratch[index].kind = kind;
        Ok((self.scratch[index].clone(), Expr::column(&self.scratch[index].name)))
    }

    /// The columns to write out, and the other names by which they go.
    pub fn output(&self) -> (Schema, Vec<(String, usize)>) {
        let is_shown = |&index: &usize| match &self.columns[index] {
            (column, Origin::Analytic) => !column.name.starts_with('_'),
            (_, origin) => *origin == Origin::Input,
        };
        let shown: Vec<_> = (0..self.columns.len()).filter(is_shown).collect();
        let columns = shown.iter().map(|&index| self.columns[index].0.clone()).collect();
        let place =
            |(name, index): (&String, _)| Some((name.clone(), shown.binary_search(index).ok()?));
        let schema =
            Schema { name: "order_analytics".to_owned(), columns, row_size: self.row_size };
        (schema, self.names.iter().filter_map(place).collect())
    }

    /// The cells of the standard columns that the orders lack.
    pub fn absent(&self) -> Vec<Column> {
        let absent = self.columns.iter().filter(|(_, origin)| *origin == Origin::Absent);
        absent.map(|(column, _)| column.clone()).collect()
    }

    /// Makes sure that a table's column is loaded, and gives its place.
    pub fn use_column(&mut self, table: usize, name: &str) -> Result<Option<usize>> {
        let Some((name, kind)) = self.tables[table].find(name).cloned() else { return Ok(None) };
        if let Some(index) = self.tables[table].used.iter().position(|cell| cell.name == name) {
            return Ok(Some(index));
        }
        let cell = self.allocate(&name, kind)?;
        self.tables[table].used.push(cell);
        Ok(Some(self.tables[table].used.len() - 1))
    }

    pub fn is_aggregate(&self, expr: &Expr) -> bool {
        expr.as_call().is_some_and(|(name, args)| match key(name).as_str() {
            "twap" | "pwp" => true,
            // An element of `list(x)`.
            "at" => self.is_aggregate(&args[0]),
            name => expr::is_aggregate(name) || self.aggregating.contains(name),
        })
    }

    pub fn has_aggregate(&self, expr: &Expr) -> bool {
        any(expr, |part| self.is_aggregate(part))
    }

    /// A name means the column of `table` if both that and the order have it.
    pub fn formula(&mut self, expr: &Expr, table: Option<usize>) -> Result<Formula> {
        self.compile(expr, table, false)
    }

    pub fn aggregate(&mut self, expr: &Expr, table: usize) -> Result<Formula> {
        self.compile(expr, Some(table), true)
    }

    /// A formula that must be of this type.
    pub fn typed(
        &mut self,
        expr: &Expr,
        table: Option<usize>,
        kind: ColumnType,
    ) -> Result<Formula> {
        let formula = self.formula(expr, table)?;
        if formula.kind != kind {
            return Err(
                PlanError::new(format!("expected {kind}, found {}", formula.kind)).at(&expr.span())
            );
        }
        Ok(formula)
    }

    fn compile(
        &mut self,
        expr: &Expr,
        table: Option<usize>,
        is_aggregate: bool,
    ) -> Result<Formula> {
        let (mut cells, mut loads, mut reads_order, mut unknown) =
            (Vec::new(), Vec::new(), false, None);
        let bound = expr.rewrite(&mut |part| {
            let Some((qualifier, name)) = part.as_name() else { return Ok(None) };
            let Some((cell, load)) = self.resolve(qualifier, name, table)? else {
                // It may yet be the name of an option, as in `skew(x, biased = false)`.
                unknown = unknown.take().or(Some(self.unknown(name, table).at(&part.span())));
                return Ok(None);
            };
            reads_order |= load.is_none();
            let number = cells.iter().position(|known| *known == cell).unwrap_or_else(|| {
                loads.extend(load);
                cells.push(cell);
                cells.len() - 1
            });
            Ok(Some(Expr::column(&Call::parameter(number))))
        })?;
        if let (Some(_), Some(cell)) = (bound.as_name(), cells.first()) {
            return Ok(Formula {
                kind: cell.kind.clone(),
                reads_order,
                loads,
                body: Body::Cell(cell.clone()),
            });
        }
        let parameters = Call::parameters(&cells);
        let shape = format!("{bound:?} {parameters}");
        // An aggregate keeps state, so it is never shared.
        let code = match self.shapes.get(&shape).filter(|_| !is_aggregate) {
            Some(code) => code.clone(),
            None => {
                let (aggregated, functions) =
                    (is_aggregate.then_some(&parameters), &self.functions);
                let code = expr::Formula::compile(
                    &bound,
                    &parameters,
                    aggregated,
                    functions,
                    self.zone,
                    self.symbols,
                );
                Rc::new(RefCell::new(code.map_err(|error| placed(unknown.unwrap_or(error), expr))?))
            }
        };
        self.shapes.extend((!is_aggregate).then(|| (shape, code.clone())));
        let kind = code.borrow().kind().clone();
        Ok(Formula { kind, reads_order, loads, body: Body::Call(Call::new(code, &cells)) })
    }

    fn resolve(
        &mut self,
        qualifier: Option<&str>,
        name: &str,
        table: Option<usize>,
    ) -> Result<Option<(Column, Option<Load>)>> {
        let is_called =
            |table: &str| qualifier.is_none_or(|qualifier| qualifier.eq_ignore_ascii_case(table));
        if let Some(table) = table.filter(|&table| is_called(&self.tables[table].table))
            && let Some(column) = self.use_column(table, name)?
        {
            let cell = self.tables[table].used[column].clone();
            let load = Load { column, offset: cell.offset, null: null_of(&cell.kind) };
            return Ok(Some((cell, Some(load))));
        }
        let scratch = self.scratch.iter().find(|cell| cell.name == name);
        let own = || self.names.get(&key(name)).map(|&index| &self.columns[index].0);
        Ok(scratch.or_else(own).filter(|_| is_called("order")).map(|cell| (cell.clone(), None)))
    }

    fn unknown(&self, name: &str, table: Option<usize>) -> PlanError {
        let holders = self.tables.iter().filter(|ticks| ticks.find(name).is_some());
        let elsewhere = holders.min_by_key(|ticks| ticks.table == FILL);
        PlanError::new(match (table.map(|table| &self.tables[table]), elsewhere) {
            _ if self.defined_somewhere.contains(&key(name)) => {
                format!("`{name}` is used before the analytic that defines it; move that one up")
            }
            (None, Some(ticks)) => format!(
                "`{name}` is a column of `{}`, not of the order; use it inside a window's aggregate or an as-of analytic",
                ticks.table
            ),
            (Some(ticks), _) => format!(
                "unknown column `{name}`: it is no column of the order or earlier analytic, and `{}` has {}",
                ticks.table,
                listed(ticks.available.iter().map(|(name, _)| name), 30)
            ),
            (None, None) => format!(
                "unknown column `{name}`: it is no earlier analytic, and the order has {}",
                listed(
                    self.columns
                        .iter()
                        .filter(|(_, origin)| *origin == Origin::Input)
                        .map(|(cell, _)| &cell.name),
                    30
                )
            ),
        })
    }
}

/// An error that has no place in the user's file points at the whole expression.
fn placed(error: PlanError, expr: &Expr) -> PlanError {
    PlanError { span: error.span.filter(|span| *span != NOWHERE), ..error }.at(&expr.span())
}

pub(super) fn parse(sql: &Sql) -> Result<Expr> {
    Expr::parse(&sql.text, sql.span.clone())
}

/// An item of a `select`, and its name.
pub(super) fn parse_item(sql: &Sql) -> Result<(Expr, String)> {
    let Item { expr, mut aliases } = Item::parse(&sql.text, sql.span.clone())?;
    let name = aliases.pop().or_else(|| expr.as_name().map(|(_, name)| name.to_owned()));
    let unnamed = || PlanError::new("give this one name, as in `... AS my_column`").at(&sql.span);
    Ok((expr, name.filter(|_| aliases.is_empty()).ok_or_else(unnamed)?))
}

/// Whether the test holds for the expression or for any part of it.
fn any(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    let mut found = false;
    let visited = expr.rewrite(&mut |part| {
        found |= test(part);
        Ok(None)
    });
    visited.is_ok() && found
}
