//! When a feed has to be heard from.

use jiff::SignedDuration;
use jiff::civil::{Date, Time, Weekday};
use serde::Deserialize;
use tickweir_schema::{Timestamp, Zone};

/// From midnight.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Session {
    start: SignedDuration,
    end: SignedDuration,
}

impl Session {
    /// SSE sends nothing during a call auction, so silence then means nothing.
    pub const CONTINUOUS_TRADING: [Self; 2] =
        [Self::between((9, 30), (11, 30)), Self::between((13, 0), (14, 57))];
    pub const WHOLE_DAY: Self = Self::between((0, 0), (24, 0));

    const fn between(start: (i64, i64), end: (i64, i64)) -> Self {
        Self {
            start: SignedDuration::from_mins(60 * start.0 + start.1),
            end: SignedDuration::from_mins(60 * end.0 + end.1),
        }
    }
}

impl TryFrom<String> for Session {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let clock = |text: &str| match text.trim() {
            "24:00" => Some(Self::WHOLE_DAY.end),
            text => Some(text.parse::<Time>().ok()?.duration_since(Time::midnight())),
        };
        match text.split_once('-').and_then(|(start, end)| clock(start).zip(clock(end))) {
            Some((start, end)) if start < end => Ok(Self { start, end }),
            Some(_) => Err("a session must end after it starts; split one that spans midnight"),
            None => Err("write a session as \"09:30-11:30\""),
        }
    }
}

/// A TOML date, quoted or not.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(crate) struct Holiday(Date);

impl TryFrom<toml::Value> for Holiday {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = value.as_datetime().map(ToString::to_string);
        let date = text.as_deref().or(value.as_str()).and_then(|text| text.parse().ok());
        date.map(Self).ok_or("write a holiday as 2027-10-01")
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Calendar {
    pub zone: Zone,
    pub sessions: Vec<Session>,
    pub weekends: bool,
    pub holidays: Vec<Holiday>,
}

impl Calendar {
    /// How long the session has been going on, or `None` if the market is closed.
    pub fn open_for(&self, now: Timestamp) -> Option<SignedDuration> {
        let local = self.zone.local(now);
        let is_weekend = matches!(local.weekday(), Weekday::Saturday | Weekday::Sunday);
        if (is_weekend && !self.weekends) || self.holidays.contains(&Holiday(local.date())) {
            return None;
        }
        let clock = local.time().duration_since(Time::midnight());
        let mut sessions = self.sessions.iter();
        sessions.find(|it| (it.start..it.end).contains(&clock)).map(|it| clock - it.start)
    }
}
