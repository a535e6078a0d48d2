//! One expression, for use outside an engine.

use super::{Columns, Compiler, Expr, Frame, Functions, Loader, Metric, Program, Scope, Writer};
use crate::error::{Result, bail};
use tickweir_schema::{Column, ColumnType, Schema, Symbols, Value, Zone};

/// A compiled expression over a row of one table and, inside aggregates, rows of another.
///
/// ```
/// use tickweir_engines::expr::{Expr, Formula, Functions};
/// use tickweir_schema::{Schema, Symbols, Value, Zone};
///
/// let orders = Schema::declare("orders", &["limit i64"])?;
/// let trades = Schema::declare("trades", &["price i64", "qty i64"])?;
/// let expr = Expr::parse("sum(qty) FILTER (WHERE price <= limit)", None)?;
/// let mut symbols = Symbols::default();
/// let mut volume =
///     Formula::compile(&expr, &orders, Some(&trades), &Functions::default(), &Zone::default(), &mut symbols)?;
///
/// volume.start(&10_i64.to_ne_bytes());
/// for trade in [[9_i64, 100], [11, 50], [10, 7]] {
///     volume.add(trade.map(i64::to_ne_bytes).as_flattened(), &symbols);
/// }
/// assert_eq!(volume.value(&symbols), Value::Int(107));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Formula {
    frame: Frame,
    outer: Loader,
    inner: Loader,
    arguments: Program,
    metrics: Vec<Metric>,
    program: Program,
    writer: Writer,
    column: Column,
    correlated: bool,
}

impl Formula {
    /// Inside an aggregate, a name means the column of `aggregated` if both tables have it.
    /// Symbols that the expression names are added to `symbols`.
    pub fn compile(
        expr: &Expr,
        table: &Schema,
        aggregated: Option<&Schema>,
        functions: &Functions,
        zone: &Zone,
        symbols: &mut Symbols,
    ) -> Result<Self> {
        let mut compiler =
            Compiler::new(&[table, aggregated.unwrap_or(table)], functions, zone, symbols);
        let aggregated = aggregated.map_or(Vec::new(), |_| vec![1, 0]);
        let scope = Scope { aggregated, ..Scope::stateless(&[0]) };
        let (program, value) = compiler.program(scope, |compiler| compiler.value(expr))?;
        if let ColumnType::List(..) = value.kind {
            bail!("expected a single value, found {}", value.kind);
        }
        let (mut schema, writer) = Columns(vec![("value".to_owned(), value)]).writer("formula")?;
        let mut formula = Self {
            outer: compiler.take_loader(0),
            inner: compiler.take_loader(1),
            arguments: compiler.take_arguments(),
            correlated: compiler.aggregates_side[0],
            frame: compiler.frame,
            metrics: compiler.metrics,
            program,
            writer,
            column: schema.columns.remove(0),
        };
        formula.metrics.iter_mut().for_each(|metric| metric.state.reset(0, false));
        formula.arguments.reset(0);
        Ok(formula)
    }

    /// The type of the result. It is never `i32`.
    pub fn kind(&self) -> &ColumnType {
        &self.column.kind
    }

    /// Whether an aggregate's argument names a column of the outer table.
    pub fn is_correlated(&self) -> bool {
        self.correlated
    }

    /// Takes the outer row, and empties the aggregates.
    #[inline]
    pub fn start(&mut self, row: &[u8]) {
        self.outer.load(row, &mut self.frame);
        self.arguments.reset(0);
        self.metrics.iter_mut().for_each(|metric| metric.state.clear(0));
    }

    /// Adds a row of the aggregated table.
    #[inline]
    pub fn add(&mut self, row: &[u8], symbols: &Symbols) {
        self.inner.load(row, &mut self.frame);
        self.arguments.run(&mut self.frame, 0, symbols);
        self.metrics.iter_mut().for_each(|metric| metric.state.add(0, &self.frame.registers));
    }

    /// The result for the outer row and the rows added so far.
    #[inline]
    pub fn value(&mut self, symbols: &Symbols) -> Value<'_> {
        self.metrics
            .iter_mut()
            .for_each(|metric| metric.state.finish(0, &mut self.frame.registers));
        self.program.run(&mut self.frame, 0, symbols);
        self.column.get(self.writer.write(&self.frame))
    }

    /// The result for one row of the outer table.
    #[inline]
    pub fn evaluate(&mut self, row: &[u8], symbols: &Symbols) -> Value<'_> {
        self.start(row);
        self.value(symbols)
    }
}
