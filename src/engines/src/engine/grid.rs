//! Where windows begin and end. Time is cut into numbered panes, each one step long.

use super::Blueprint;
use super::intake::TimeColumn;
use crate::config::{Plain, Setting};
use crate::error::Result;
use crate::expr::parse_time_of_day;
use tickweir_schema::{Timestamp, Zone};

pub(super) const KEYS: &[&str] = &["closed", "align", "round_time", "time_unit"];
pub(super) const DAILY_KEYS: &[&str] = &[
    "sessions",
    "merge_session_end",
    "merge_last_window",
    "merge_session",
    "after_close",
    "key_purge_daily",
    "force_trigger_session_end",
];

const DAY: i64 = Timestamp::DAY;
const A_SHARE: [[&str; 2]; 2] = [["09:30", "11:30"], ["13:00", "15:00"]];
/// SSE stamps the closing auction's trades up to a few seconds after 15:00.
const A_SHARE_AFTER_CLOSE: i64 = 10 * Timestamp::SECOND;

/// Offsets from midnight.
struct Session {
    begin: i64,
    end: i64,
    /// The first time that is too late for its last pane.
    until: i64,
    first_pane: i64,
    panes: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fit {
    Inside,
    /// Outside the sub-window, and so of no interest.
    Skipped,
    AfterHours,
}

/// A time's pane or, if it has none, the next one.
#[derive(Clone)]
pub(super) struct Place {
    pub pane: i64,
    pub fit: Fit,
    /// Some times that share the pane.
    pub times: std::ops::Range<i64>,
}

pub(super) struct Grid {
    pub step: i64,
    /// 1 if windows are closed on the right.
    pub shift: i64,
    /// The first row's time, rounded down to this, starts pane 0. Without it, its midnight does.
    unit: Option<i64>,
    origin: Option<i64>,
    /// The part of each pane that counts.
    pub part: [i64; 2],
    zone: Option<Zone>,
    sessions: Vec<Session>,
    panes_a_day: i64,
    /// A day's number and its first instant.
    midnight: (i64, i64),
    /// The latest answers in a day of sessions, which most keys ask for in turn.
    last_place: Place,
    last_bounds: (i64, [i64; 3]),
}

impl Grid {
    pub fn new(blueprint: Blueprint, time: TimeColumn, step: i64) -> Result<Self> {
        let config = blueprint.config;
        let by_first_row = match config.get("align") {
            None => config.get("round_time").is_some(),
            Some(_) => config.choice("align", &["clock", "first_row"])? == "first_row",
        };
        let precision = config.choice("time_unit", &["ms", "s", "m", "ns"])?;
        let unit = alignment(step, precision, time.is_timestamp, config.flag("round_time", true)?);
        let mut grid = Self {
            step,
            shift: (config.choice("closed", &["left", "right"])? == "right").into(),
            unit: by_first_row.then_some(unit),
            origin: None,
            part: [0, step],
            zone: time.is_timestamp.then(|| blueprint.context.zone.clone()),
            sessions: Vec::new(),
            panes_a_day: 0,
            midnight: (i64::MIN, 0),
            last_place: Place { pane: 0, fit: Fit::AfterHours, times: 0..0 },
            last_bounds: (i64::MAX, [0; 3]),
        };
        if let Some(sessions) = config.get("sessions") {
            if !time.is_timestamp {
                return Err(sessions.error("sessions need a timestamp column"));
            }
            grid.divide_day(blueprint, time, sessions)?;
        }
        Ok(grid)
    }

    fn divide_day(
        &mut self,
        blueprint: Blueprint,
        time: TimeColumn,
        setting: &Setting,
    ) -> Result<()> {
        let (config, is_preset) = (blueprint.config, setting.is("a_share"));
        let mut bounds = session_bounds(setting).map_err(|error| error.at(&setting.span()))?;
        if config.flag("merge_session", false)? {
            bounds.dedup_by(|later, earlier| {
                (earlier[1] == later[0]).then(|| earlier[1] = later[1]).is_some()
            });
        }
        let extra = self.shift.max(config.flag("merge_session_end", is_preset)?.into());
        let merges_last = config.flag("merge_last_window", false)?;
        for [begin, end] in bounds {
            let (whole, is_ragged) = ((end - begin) / self.step, (end - begin) % self.step > 0);
            let panes = (whole + i64::from(is_ragged && !merges_last)).max(1);
            self.sessions.push(Session {
                begin,
                end,
                until: end + extra,
                first_pane: self.panes_a_day,
                panes,
            });
            self.panes_a_day += panes;
        }
        let after_close = config.read("after_close", |setting| time.delay(setting))?;
        if let Some(last) = self.sessions.last_mut() {
            last.until += after_close.unwrap_or(if is_preset { A_SHARE_AFTER_CLOSE } else { 0 });
        }
        Ok(())
    }

    pub fn is_daily(&self) -> bool {
        !self.sessions.is_empty()
    }

    /// How long after its end a pane can still be open.
    pub fn overrun(&self) -> i64 {
        let overrun = |s: &Session| s.until - s.end.min(s.begin + s.panes * self.step);
        self.sessions.iter().map(overrun).max().unwrap_or(0).max(1) - 1
    }

    fn offset(&self, time: i64) -> i64 {
        self.zone.as_ref().map_or(0, |zone| zone.offset(Timestamp(time)))
    }

    fn midnight(&mut self, day: i64) -> i64 {
        if self.midnight.0 != day {
            let noon = day * DAY + DAY / 2;
            self.midnight = (day, day * DAY - self.offset(noon - self.offset(noon)));
        }
        self.midnight.1
    }

    #[inline(always)]
    pub fn place(&mut self, time: i64) -> Place {
        if self.is_daily() {
            if !self.last_place.times.contains(&time) {
                self.last_place = self.place_in_day(time);
            }
            return self.last_place.clone();
        }
        let origin = self.origin.unwrap_or_else(|| self.fix_origin(time));
        let pane = (time - self.shift - origin).div_euclid(self.step);
        let [from, until] = self.part.map(|offset| origin + pane * self.step + self.shift + offset);
        let fit = if (from..until).contains(&time) { Fit::Inside } else { Fit::Skipped };
        Place { pane: pane + i64::from(time >= until), fit, times: from..until }
    }

    #[cold]
    fn fix_origin(&mut self, time: i64) -> i64 {
        // Days cannot be counted from midnight, so longer steps count from 1970.
        let is_short = self.zone.is_some() && self.step <= DAY;
        let origin = match self.unit.or(is_short.then_some(DAY)) {
            Some(unit) => time - (time + self.offset(time)).rem_euclid(unit),
            None => -self.offset(time),
        };
        *self.origin.insert(origin)
    }

    fn place_in_day(&mut self, time: i64) -> Place {
        let is_overnight = self.sessions.last().is_some_and(|last| last.end > DAY);
        let opening = if is_overnight { self.sessions[0].begin } else { 0 };
        let is_same_day = (opening..opening + DAY).contains(&time.saturating_sub(self.midnight.1));
        let day = match self.midnight.0 {
            day if is_same_day && day != i64::MIN => day,
            _ => (time + self.offset(time) - opening).div_euclid(DAY),
        };
        let midnight = self.midnight(day);
        let Some(session) = self.sessions.iter().find(|session| time - midnight < session.until)
        else {
            return Place { pane: (day + 1) * self.panes_a_day, fit: Fit::AfterHours, times: 0..0 };
        };
        let begin = midnight + session.begin;
        let index = ((time - self.shift - begin) / self.step).clamp(0, session.panes - 1);
        let pane = day * self.panes_a_day + session.first_pane + index;
        // The first instant may belong to the session before.
        let from = time.min(begin + index * self.step + 1);
        Place { pane, fit: Fit::Inside, times: from..self.bounds(pane)[2] }
    }

    /// A pane's start, its end, and the first time that is too late for it.
    #[inline(always)]
    pub fn bounds(&mut self, pane: i64) -> [i64; 3] {
        if self.is_daily() {
            if self.last_bounds.0 != pane {
                self.last_bounds = (pane, self.bounds_in_day(pane));
            }
            return self.last_bounds.1;
        }
        let [start, end] =
            self.part.map(|offset| self.origin.unwrap_or(0) + pane * self.step + offset);
        [start, end, end + self.shift]
    }

    fn bounds_in_day(&mut self, pane: i64) -> [i64; 3] {
        let (midnight, index) =
            (self.midnight(pane.div_euclid(self.panes_a_day)), pane.rem_euclid(self.panes_a_day));
        let session =
            self.sessions.iter().rfind(|s| s.first_pane <= index).unwrap_or(&self.sessions[0]);
        let start = session.begin + (index - session.first_pane) * self.step;
        let end = session.end.min(start + self.step);
        let is_last = index + 1 == session.first_pane + session.panes;
        [start, end, if is_last { session.until } else { end + self.shift }]
            .map(|offset| midnight + offset)
    }

    /// The start of the window of `panes` panes that ends with `pane`.
    pub fn start(&mut self, pane: i64, panes: i64) -> i64 {
        let earliest =
            if self.is_daily() { pane - pane.rem_euclid(self.panes_a_day) } else { i64::MIN };
        self.bounds(earliest.max(pane + 1 - panes))[0]
    }

    pub fn starts_day(&self, pane: i64) -> bool {
        self.is_daily() && pane.rem_euclid(self.panes_a_day) == 0
    }

    /// The pane after the latest session that has ended by `time`.
    pub fn after_last_session(&mut self, time: i64) -> i64 {
        let day = (time + self.offset(time)).div_euclid(DAY);
        let ended = |day| {
            let midnight = self.midnight(day);
            let session = self.sessions.iter().rfind(|session| midnight + session.end <= time)?;
            Some(day * self.panes_a_day + session.first_pane + session.panes)
        };
        (day - 2..=day).rev().find_map(ended).unwrap_or(i64::MIN)
    }
}

/// A time that is not later than the one before it is on the next day.
fn session_bounds(setting: &Setting) -> Result<Vec<[i64; 2]>> {
    let misfit = |at: &Setting| {
        at.error("expected \"a_share\", or a list such as [\"09:30-11:30\", \"13:00-15:00\"]")
    };
    let pair = |item: &'_ Setting| -> Result<[String; 2]> {
        match (item.plain(), item.items()) {
            (Plain::List(_), [begin, end]) => Ok([begin.text()?, end.text()?].map(str::to_owned)),
            _ => item
                .text()?
                .split_once('-')
                .map(|(a, b)| [a, b].map(str::to_owned))
                .ok_or_else(|| misfit(item)),
        }
    };
    let texts = match setting.is("a_share") {
        true => A_SHARE.map(|pair| pair.map(str::to_owned)).to_vec(),
        false => setting.items().iter().map(pair).collect::<Result<_>>()?,
    };
    let (mut bounds, mut latest) = (Vec::new(), 0);
    for [begin, end] in texts {
        let mut next = |text: &str, gap: i64| -> Result<i64> {
            latest += gap + (parse_time_of_day(text.trim())? - latest - gap).rem_euclid(DAY);
            Ok(latest)
        };
        bounds.push([next(&begin, 0)?, next(&end, 1)?]);
    }
    match bounds.first() {
        Some([begin, _]) if latest - begin <= DAY => Ok(bounds),
        Some(_) => Err(setting.error("the sessions overlap, or cover more than a day")),
        None => Err(misfit(setting)),
    }
}

/// DolphinDB's rounding of the first row's time: the least listed size that is at least the step.
fn alignment(step: i64, precision: &str, is_timestamp: bool, rounds: bool) -> i64 {
    const SMALL: &[i64] = &[2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000];
    const SIXTIETHS: &[i64] = &[2, 3, 5, 10, 15, 20, 30, 60];
    let scaled =
        |sizes: &[i64], unit: i64| sizes.iter().map(|size| size * unit).collect::<Vec<_>>();
    let (tick, plain, rounded) = match precision {
        "ms" => {
            let plain = [SMALL, &scaled(SIXTIETHS, 1000)].concat();
            (Timestamp::MILLISECOND, plain, scaled(&[2, 5, 10, 15, 20, 30, 60], 60_000))
        }
        "ns" => {
            let rounded =
                [scaled(&[1, 10, 100, 1000], 1_000_000), scaled(SIXTIETHS, 1_000_000_000)];
            (1, SMALL.to_vec(), rounded.concat())
        }
        "s" => (Timestamp::SECOND, SIXTIETHS.to_vec(), scaled(SIXTIETHS, 60)),
        _ => (Timestamp::MINUTE, SIXTIETHS.to_vec(), scaled(SIXTIETHS, 60)),
    };
    let sizes = scaled(
        &[plain, if rounds { rounded } else { Vec::new() }].concat(),
        if is_timestamp { tick } else { 1 },
    );
    sizes.iter().copied().find(|&size| size >= step).unwrap_or(sizes[sizes.len() - 1])
}
