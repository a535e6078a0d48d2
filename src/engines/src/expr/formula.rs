//! One expression, for use outside an engine.

use super::{Columns, Compiler, Expr, Functions, Scope, Writer};
use crate::aggregate::Keeping;
use crate::code::{Library, Machine, Place, Routine};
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
    machine: Machine,
    outer: Vec<u8>,
    /// If there are aggregates: what empties them, and what adds a row.
    aggregates: Option<[Routine; 2]>,
    is_stale: bool,
    value: Routine,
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
        let values = [value.clone()];
        let mut schema = Columns(vec![("value".to_owned(), value)]).schema("formula")?;
        let (graph, states) = (&compiler.graph, 0..compiler.graph.record_width());
        let (writer, metrics) =
            (Writer::new(graph, &schema, &values), compiler.keep_metrics(&[Keeping::Pane]));
        let aggregates = (!compiler.metrics.is_empty()).then(|| {
            let empty = graph.routine(|| {
                graph.restart(states);
                graph.run(&metrics.shed);
            });
            let add = graph.routine(|| {
                compiler.load(1);
                compiler.load_from(0, Place::SECOND);
                graph.run(&compiler.arguments);
                graph.run(&metrics.add);
            });
            [empty, add]
        });
        let value = graph.routine(|| {
            compiler.load(0);
            graph.run(&metrics.finish);
            graph.run(&program);
            compiler.write(&writer, &values);
        });
        let mut machine = Machine::new(compiler.graph, &mut Library::default(), [1, 0])?;
        machine.records.renew(0);
        let (column, correlated) = (schema.columns.remove(0), compiler.aggregates_side[0]);
        let outer = table.null_row();
        Ok(Self { machine, outer, aggregates, is_stale: false, value, writer, column, correlated })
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
        let len = self.outer.len().min(row.len());
        self.outer[..len].copy_from_slice(&row[..len]);
        self.is_stale = true;
    }

    #[inline]
    fn refresh(&mut self, symbols: &Symbols) {
        if let (Some([empty, _]), true) = (self.aggregates, std::mem::take(&mut self.is_stale)) {
            self.machine.key(0).run(empty, symbols);
        }
    }

    /// Adds a row of the aggregated table.
    #[inline]
    pub fn add(&mut self, row: &[u8], symbols: &Symbols) {
        self.refresh(symbols);
        if let Some([_, add]) = self.aggregates {
            self.machine.key(0).first(row).second(&self.outer).run(add, symbols);
        }
    }

    /// The result for the outer row and the rows added so far.
    #[inline]
    pub fn value(&mut self, symbols: &Symbols) -> Value<'_> {
        self.refresh(symbols);
        self.machine.key(0).first(&self.outer).run(self.value, symbols);
        self.column.get(self.writer.row(&self.machine))
    }

    /// The result for one row of the outer table.
    #[inline]
    pub fn evaluate(&mut self, row: &[u8], symbols: &Symbols) -> Value<'_> {
        if self.aggregates.is_some() {
            self.start(row);
            return self.value(symbols);
        }
        self.machine.key(0).first(row).run(self.value, symbols);
        self.column.get(self.writer.row(&self.machine))
    }
}
