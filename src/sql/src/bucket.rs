//! `time_bucket(width, time [, offset])`: the start of a time's bucket, on the market's clock.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit, TimestampNanosecondType};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use std::ops::Range;
use std::sync::Arc;
use tickweir_schema::{Timestamp, Zone};

const DAY: i64 = 86_400 * Timestamp::SECOND;
/// Buckets count from this local midnight, so that weeks start on Mondays.
const FIRST_MONDAY: i64 = 4 * DAY;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct TimeBucket(Signature);

impl TimeBucket {
    pub fn new() -> Self {
        Self(Signature::user_defined(Volatility::Immutable))
    }
}

fn nanoseconds(interval: &ColumnarValue) -> Result<i64> {
    match interval {
        ColumnarValue::Scalar(ScalarValue::IntervalMonthDayNano(Some(span)))
            if span.months == 0 =>
        {
            let nanos = i64::from(span.days)
                .checked_mul(DAY)
                .and_then(|days| days.checked_add(span.nanoseconds));
            nanos.ok_or_else(|| exec_datafusion_err!("that interval is too long for time_bucket"))
        }
        _ => exec_err!(
            "time_bucket takes a constant interval such as '5 minutes'; for months use date_trunc"
        ),
    }
}

/// The bucket that holds `time`, or as much of it as is sure to give the same answer.
fn bucket(time: i64, width: i64, origin: i64, zone: &Zone) -> Option<Range<i64>> {
    let offset = zone.offset(Timestamp(time));
    let into = time.checked_add(offset)?.checked_sub(origin)?.rem_euclid(width);
    let start = time.checked_sub(into)?;
    // The clocks may have changed since the bucket began, or may before it ends.
    let shift = offset - zone.offset(Timestamp(start));
    let end = start.checked_add(width)?;
    let is_steady = shift == 0 && zone.offset(Timestamp(end)) == offset;
    if is_steady { Some(start..end) } else { start.checked_add(shift).map(|start| start..start) }
}

impl ScalarUDFImpl for TimeBucket {
    fn name(&self) -> &str {
        "time_bucket"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let interval = DataType::Interval(IntervalUnit::MonthDayNano);
        let ([_, DataType::Timestamp(_, zone)] | [_, DataType::Timestamp(_, zone), _]) = given
        else {
            return plan_err!(
                "write time_bucket('5 minutes', time), or add an offset after the time"
            );
        };
        let time = DataType::Timestamp(TimeUnit::Nanosecond, zone.clone());
        Ok([interval.clone(), time, interval][..given.len()].to_vec())
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[1].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let width = nanoseconds(&call.args[0])?;
        if width <= 0 {
            return exec_err!("the width of a time bucket must be positive");
        }
        let origin = FIRST_MONDAY + call.args.get(2).map_or(Ok(0), nanoseconds)? % width;
        let times = call.args[1].to_array(call.number_rows)?;
        let times = times.as_primitive::<TimestampNanosecondType>();
        let zone = Zone::named(times.timezone().unwrap_or("UTC"))
            .map_err(|error| exec_datafusion_err!("{error}"))?;
        // Neighbours mostly share a bucket.
        let last = std::cell::Cell::new((0, 0));
        let starts = times.unary_opt::<_, TimestampNanosecondType>(|time| {
            if !(last.get().0..last.get().1).contains(&time) {
                last.set(
                    bucket(time, width, origin, &zone).map(|bucket| (bucket.start, bucket.end))?,
                );
            }
            Some(last.get().0)
        });
        Ok(ColumnarValue::Array(Arc::new(starts.with_data_type(call.return_type().clone()))))
    }
}
