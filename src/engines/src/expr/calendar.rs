//! Durations and local times.

use super::compiler::Compiler;
use super::syntax::Expr;
use super::types::Val;
use crate::error::{PlanError, Result, bail};
use crate::word::{NULL, Word};
use jiff::{SignedDuration, Span, SpanRelativeTo, civil};
use tickweir_schema::{ColumnType, Timestamp, Zone};

/// Short enough to add to any time several times over.
const MAX_DURATION: i64 = 3_660 * Timestamp::DAY;
/// Zones change their offset only at multiples of this.
const QUARTER_HOUR: i64 = 15 * Timestamp::MINUTE;

/// Nanoseconds in a duration such as `500ms`, `1m30s` or `-2 seconds`.
pub fn parse_duration(text: &str) -> Result<i64> {
    let exact = |span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours());
    let Ok(duration) = text.trim().parse().and_then(exact) else {
        bail!("'{text}' is not a duration; write one such as '500ms', '30s' or '1h30m'");
    };
    let nanoseconds = i64::try_from(SignedDuration::as_nanos(&duration)).ok();
    (nanoseconds.filter(|n| (-MAX_DURATION..=MAX_DURATION).contains(n)))
        .ok_or_else(|| PlanError::new(format!("'{text}' is longer than ten years")))
}

/// Nanoseconds from midnight to a time such as `09:30`.
pub(crate) fn parse_time_of_day(text: &str) -> Result<i64> {
    let padded = if text.find(':') == Some(1) { format!("0{text}") } else { text.to_owned() };
    let Ok(time) = padded.parse::<civil::Time>() else {
        bail!("'{text}' is not a time of day; write one such as '09:30:00'");
    };
    Ok(time.duration_since(civil::Time::midnight()).as_nanos() as i64)
}

pub(super) fn is_time_of_day(text: &str) -> bool {
    matches!(text.find(':'), Some(1 | 2))
}

pub(super) fn parse_instant(text: &str, zone: &Zone) -> Result<Word> {
    let absolute =
        text.parse().ok().and_then(|t: jiff::Timestamp| t.as_nanosecond().try_into().ok());
    (absolute.or_else(|| Some(zone.instant(text.parse().ok()?)?.0))).ok_or_else(|| {
        PlanError::new(format!("'{text}' is not a time; write one such as '2024-01-02T09:30:00'"))
    })
}

impl Compiler<'_> {
    /// Nanoseconds since midnight in the market's zone.
    pub(super) fn time_of_day(&mut self, expr: &Expr) -> Result<Val> {
        let (time, zone) = (self.typed(expr, &ColumnType::Timestamp)?, self.zone.clone());
        Ok(self.once([&time], &[], ColumnType::I64, |graph, time| {
            graph.look_up(graph.share((NULL, 0)), time, move |known, [time]| {
                if time.div_euclid(QUARTER_HOUR) != known.0 {
                    *known = (time.div_euclid(QUARTER_HOUR), zone.offset(Timestamp(time)));
                }
                let local = time.saturating_add(known.1).rem_euclid(Timestamp::DAY);
                if time == NULL { NULL } else { local }
            })
        }))
    }
}
