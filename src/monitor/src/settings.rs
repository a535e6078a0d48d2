//! The `[monitor]` section.

use crate::calendar::{Calendar, Holiday, Session};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use tickweir_pipeline::{Config, ConfigError};
use tickweir_schema::Zone;
use toml::Spanned;

/// A stream of input whose silence can be told from the others'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feed {
    Sse,
    Szse,
    /// Rows of the user's own tables.
    Tables,
}

impl Feed {
    pub fn label(self) -> &'static str {
        ["sse", "szse", "tables"][self as usize]
    }
}

#[derive(Deserialize)]
struct Section {
    #[serde(default)]
    monitor: Keys,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    listen: Option<SocketAddr>,
    hosts: Vec<String>,
    feeds: Option<Vec<Feed>>,
    stale_after: Option<Spanned<SignedDuration>>,
    sessions: Option<Vec<Session>>,
    weekends: bool,
    holidays: Vec<Holiday>,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub listen: Option<SocketAddr>,
    /// Names, besides `localhost`, by which the listener may be called.
    pub(crate) hosts: Vec<String>,
    /// `None` expects the feeds that have been heard from today.
    pub(crate) feeds: Option<Vec<Feed>>,
    pub(crate) stale_after: SignedDuration,
    pub(crate) calendar: Calendar,
}

impl Settings {
    pub fn of(config: &Config) -> Result<Self, ConfigError> {
        let Keys { listen, hosts, feeds, stale_after, sessions, weekends, holidays } =
            config.section::<Section>()?.monitor;
        if let Some(limit) = stale_after.as_ref().filter(|limit| !limit.as_ref().is_positive()) {
            return Err(config.error(Some(limit.span()), "`stale_after` must be above zero"));
        }
        let stale_after = stale_after.map_or(SignedDuration::from_secs(30), Spanned::into_inner);
        // The exchanges keep Beijing time, whatever zone their ticks are shown in.
        let (sessions, zone) = match sessions {
            Some(sessions) => (sessions, config.recipe.zone.clone()),
            None => (Session::CONTINUOUS_TRADING.into(), Zone::default()),
        };
        let calendar = Calendar { zone, sessions, weekends, holidays };
        Ok(Self { listen, hosts, feeds, stale_after, calendar })
    }

    /// For a simulated market, which never closes.
    pub fn always_open(mut self) -> Self {
        self.calendar.sessions = vec![Session::WHOLE_DAY];
        (self.calendar.weekends, self.calendar.holidays) = (true, Vec::new());
        self
    }
}
