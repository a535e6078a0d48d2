//! A table of the history as DataFusion sees it: its columns over all days, and what filters prune.

use crate::engine::external;
use crate::scan::{Scan, Slice};
use async_trait::async_trait;
use datafusion::arrow::array::{AsArray, Date32Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DFSchema, Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::binary::type_union_resolution;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType,
};
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use datafusion::physical_plan::ExecutionPlan;
use jiff::civil::{Date, date};
use std::ops::RangeInclusive;
use std::sync::Arc;
use tickweir_history::{Piece, Table};
use tickweir_schema::{Name, Zone};

pub(crate) const DATE: &str = "date";
/// Grows with arrival among the rows of a symbol. Only a query that names it has it.
pub(crate) const ARRIVAL: &str = "arrival";
const TIME: &str = "time";

#[derive(Debug)]
pub(crate) struct HistoryTable {
    table: Table,
    schema: SchemaRef,
    /// False if the table has a stored column of that name.
    adds_date: bool,
}

impl HistoryTable {
    pub fn new(table: Table, zone: &Zone, with_arrival: bool) -> Result<Self> {
        // The newest day's columns, then those that only older days have.
        let mut fields: Vec<Field> = Vec::new();
        let mut schemas = table.schemas().map_err(external)?;
        schemas.dedup();
        for stored in schemas.iter().rev().flat_map(|schema| schema.fields()) {
            let kind = sql_type(stored.data_type(), zone);
            match fields.iter_mut().find(|field| field.name() == stored.name()) {
                Some(field) => field.set_data_type(common_type(field.data_type(), kind)),
                None => fields.push(Field::new(stored.name(), kind, true)),
            }
        }
        let lacks = |name: &str| fields.iter().all(|field| field.name() != name);
        let (adds_date, adds_arrival) = (lacks(DATE), with_arrival && lacks(ARRIVAL));
        // A column that is never null is one that the scan makes up.
        fields.splice(..0, adds_date.then(|| Field::new(DATE, DataType::Date32, false)));
        fields.extend(adds_arrival.then(|| Field::new(ARRIVAL, DataType::Int64, false)));
        Ok(Self { table, schema: Arc::new(Schema::new(fields)), adds_date })
    }

    fn is_about_date(&self, filter: &Expr) -> bool {
        let columns = filter.column_refs();
        self.adds_date && !columns.is_empty() && columns.iter().all(|column| column.name == DATE)
    }

    /// The dates that pass every filter on `date` alone.
    fn dates(&self, session: &dyn Session, filters: &[Expr]) -> Result<Vec<Date>> {
        let mut dates = self.table.dates();
        let schema = Arc::new(self.schema.project(&[0])?);
        for filter in filters.iter().filter(|filter| self.is_about_date(filter)) {
            let days = Date32Array::from_iter_values(dates.iter().copied().map(days_since_epoch));
            let batch = RecordBatch::try_new(schema.clone(), vec![Arc::new(days)])?;
            let test = session
                .create_physical_expr(filter.clone(), &DFSchema::try_from(schema.clone())?)?;
            let verdicts = test.evaluate(&batch)?.into_array(dates.len())?;
            let mut verdicts = verdicts.as_boolean().iter();
            dates.retain(|_| verdicts.next() == Some(Some(true)));
        }
        Ok(dates)
    }

    /// The only symbols that can pass the filters, if they say.
    fn symbols(&self, session: &dyn Session, filters: &[Expr]) -> Option<Vec<Name>> {
        let (key, schema) = (self.table.key()?, DFSchema::try_from(self.schema.clone()).ok()?);
        let tests = filters
            .iter()
            .filter_map(|filter| session.create_physical_expr(filter.clone(), &schema).ok());
        let only = (tests.flat_map(|test| LiteralGuarantee::analyze(&test)))
            .find(|known| known.guarantee == Guarantee::In && known.column.name == key)?;
        let texts: Vec<_> =
            only.literals.iter().map(ScalarValue::try_as_str).collect::<Option<_>>()?;
        Some(texts.into_iter().flatten().filter_map(|text| Name::new(text).ok()).collect())
    }
}

fn sql_type(stored: &DataType, zone: &Zone) -> DataType {
    match stored {
        DataType::Dictionary(..) => DataType::Utf8View,
        // With room for every 64-bit value.
        DataType::Decimal64(_, scale) => DataType::Decimal128(19, *scale),
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(zone.name().into())),
        DataType::List(item) => DataType::new_list(sql_type(item.data_type(), zone), true),
        other => other.clone(),
    }
}

/// A type that holds the values of both: the wider number, or else text.
fn common_type(one: &DataType, other: DataType) -> DataType {
    let is_alike =
        (one.is_numeric() && other.is_numeric()) || (one.is_nested() && other.is_nested());
    if *one == other {
        other
    } else if is_alike && (one.is_floating() || other.is_floating()) {
        DataType::Float64
    } else {
        let wider = is_alike.then(|| type_union_resolution(&[one.clone(), other]));
        wider.flatten().unwrap_or(DataType::Utf8View)
    }
}

pub(crate) fn days_since_epoch(day: Date) -> i32 {
    (day.duration_since(date(1970, 1, 1)).as_hours() / 24) as i32
}

/// The nanoseconds outside which no `time` can pass the filters.
fn times(filters: &[Expr]) -> RangeInclusive<i64> {
    let (mut from, mut to) = (i64::MIN, i64::MAX);
    for filter in filters {
        if let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter
            && left.try_as_col().is_some_and(|column| column.name == TIME)
            && let Expr::Literal(ScalarValue::TimestampNanosecond(Some(time), _), _) = **right
        {
            if matches!(op, Operator::Eq | Operator::Gt | Operator::GtEq) {
                from = from.max(time);
            }
            if matches!(op, Operator::Eq | Operator::Lt | Operator::LtEq) {
                to = to.min(time);
            }
        }
    }
    from..=to
}

#[async_trait]
impl TableProvider for HistoryTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Exact, Inexact};
        Ok(filters
            .iter()
            .map(|filter| if self.is_about_date(filter) { Exact } else { Inexact })
            .collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (dates, symbols) = (self.dates(session, filters)?, self.symbols(session, filters));
        let (table, times) = (self.table.clone(), times(filters));
        // An unsealed day may have to be replayed first.
        let slices = SpawnedTask::spawn_blocking(move || {
            let (mut slices, mut first_row) = (Vec::new(), 0);
            for date in dates {
                let mut pieces: Vec<Piece> = table.pieces(date, symbols.as_deref())?;
                pieces.retain(|piece| piece.may_hold(TIME, &times));
                for piece in pieces {
                    let rows = piece.rows();
                    slices.push(Slice { day: days_since_epoch(date), first_row, piece });
                    first_row += rows;
                }
            }
            Ok(slices)
        });
        let slices = slices.join().await.map_err(|panic| exec_datafusion_err!("{panic}"))?;
        let schema = match projection {
            Some(columns) => Arc::new(self.schema.project(columns)?),
            None => self.schema(),
        };
        Ok(Arc::new(Scan::new(
            schema,
            slices.map_err(external)?,
            session.config().target_partitions(),
        )))
    }
}
