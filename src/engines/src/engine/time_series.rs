//! The time-series engine and its daily form: aggregates over windows on a grid.

use super::clock::{Clock, NEVER, Source};
use super::clocked::{self, Timed, Turn};
use super::intake::{Entered, Intake, TimeColumn, wall_length};
use super::panes::Panes;
use super::provisional::{Provisional, Summariser, Updates};
use super::windows::Windows;
use super::{Blueprint, Built};
use crate::Ahead;
use crate::config::{Plain, Setting};
use crate::error::Result;
use crate::expr::Compiler;

pub(super) const KEYS: &[&str] = &["window", "step", "fill", "sub_window", "use_window_start_time"];

struct TimeSeries {
    panes: Panes,
    windows: Windows,
    bars: Summariser,
    /// How long after a session's end the wall clock closes it, and the pane up to which it has.
    session_timer: Option<(i64, i64)>,
}

/// The clock of an engine with windows, and the type of its times.
pub(super) fn clock(
    blueprint: Blueprint,
    intake: &Intake,
    keys: &[String],
) -> Result<(Clock, TimeColumn)> {
    let clock = Clock::new(blueprint, 0, intake, keys)?;
    let time = clock.time.unwrap_or(TimeColumn::WALL);
    Ok((clock, time))
}

pub(super) fn build(blueprint: Blueprint, mut compiler: Compiler) -> Result<Built> {
    let (config, (intake, keys)) = (blueprint.config, Intake::only(blueprint, &mut compiler)?);
    let names = intake.key_names();
    let (mut clock, time) = clock(blueprint, &intake, &names)?;
    if let Some(grace) = config.read("force_trigger", |setting| time.delay(setting))? {
        clock.grace = Some(grace);
        if clock.source == Source::Trailing {
            (clock.source, clock.max_jump) = (Source::Newest, i64::MAX);
        }
    }
    let mut windows = Windows::new(blueprint, time, &keys)?;
    let (select, keepings) = (config.require("select")?, windows.keepings());
    let selects: Vec<_> = match keepings.len() {
        1 if !matches!(select.items(), [only] if matches!(only.plain(), Plain::List(_))) => {
            vec![select.items()]
        }
        _ => select.items().iter().map(Setting::items).collect(),
    };
    if selects.len() != keepings.len() {
        return Err(select.error("give one list of results for each window size"));
    }
    let (schema, metrics, bars) =
        Summariser::new(blueprint, &mut compiler, (&intake, &keys), time, &selects, &keepings)?;
    windows.fills = bars.fills();
    windows.purges_daily = config.flag("key_purge_daily", true)?;
    windows.labels_start =
        config.either("label", ["end", "start"], "use_window_start_time")? == "start";
    if windows.labels_start && keepings.len() > 1 {
        return Err(config.error("label", "windows of several sizes have no one start"));
    }
    let step = windows.grid.step;
    if let Some(part) = config.get("sub_window") {
        let offsets =
            part.items().iter().map(|offset| time.delay(offset)).collect::<Result<Vec<_>>>()?;
        windows.grid.part = match offsets[..] {
            [from, until]
                if from < until
                    && until <= step
                    && windows.longest == 1
                    && !windows.grid.is_daily() =>
            {
                [from, until]
            }
            _ => {
                return Err(part.error(
                    "give two offsets inside a window that does not slide and has no sessions",
                ));
            }
        };
    }
    let lag = match windows.labels_start {
        true => {
            (!windows.grid.is_daily() || windows.longest == 1).then_some(windows.longest * step)
        }
        false => Some(0),
    };
    let lag = lag.map(|lag| lag + windows.grid.overrun());
    let session_timer =
        config.read("force_trigger_session_end", wall_length)?.map(|wait| (wait, NEVER));
    let add = compiler.graph.routine(|| Panes::adding(&compiler, &metrics));
    let panes = Panes::new(blueprint, compiler, (intake, keys), add)?;
    let engine = TimeSeries { panes, windows, bars, session_timer };
    clocked::build(blueprint, schema, engine, [clock], (lag, names))
}

impl TimeSeries {
    /// The key of a row that belongs in its open pane.
    #[inline(always)]
    fn admit(&mut self, time: i64, row: &[u8], turn: &mut Turn) -> Option<usize> {
        let Self { panes, windows, bars, .. } = self;
        let Entered { key, is_new } = panes.enter(row, turn)?;
        if is_new {
            windows.add_key(turn.lane);
            bars.add_key();
        }
        windows.admit(panes, bars, key, time, row, turn).then_some(key)
    }

    #[inline(never)]
    fn apply_with_updates(&mut self, time: i64, row: &[u8], turn: &mut Turn) {
        self.before_loading(row, turn);
        if let Some(key) = self.admit(time, row, turn) {
            let offset = time - self.windows.pane_start(key);
            self.before_adding(key, offset, turn);
            self.panes.add(key, row, turn.out.symbols());
            self.after_adding(key, turn);
        }
    }
}

impl Provisional for TimeSeries {
    fn updates(&mut self) -> Option<&mut Updates> {
        self.bars.updates.as_mut()
    }

    fn report_open(&mut self, key: usize, turn: &mut Turn) {
        turn.lane = self.windows.lane(key);
        self.bars.report_open(&mut self.panes, key, self.windows.label(key), turn);
    }
}

impl Timed for TimeSeries {
    fn intake(&self, _: usize) -> &Intake {
        &self.panes.intake
    }

    fn expect(&self, _: usize, rows: Ahead) {
        self.panes.expect(rows, |key| self.windows.prefetch(key));
    }

    #[inline(always)]
    fn apply_plainly(&mut self, time: i64, row: &[u8], turn: Turn) -> bool {
        let is_plain =
            |&key: &usize| self.windows.is_open(key, time) && self.bars.updates.is_none();
        let key = self.panes.known_key(row).filter(is_plain);
        key.map(|key| self.panes.add(key, row, turn.out.symbols())).is_some()
    }

    #[inline(always)]
    fn apply(&mut self, _: usize, time: i64, row: &[u8], turn: &mut Turn) {
        if self.bars.updates.is_some() {
            self.apply_with_updates(time, row, turn);
        } else if let Some(key) = self.admit(time, row, turn) {
            self.panes.add(key, row, turn.out.symbols());
        }
    }

    #[inline(always)]
    fn wake(&mut self, token: usize, now: i64, turn: &mut Turn) {
        self.windows.wake(&mut self.panes, &mut self.bars, token, now, turn);
    }

    fn tick(&mut self, turn: &mut Turn) {
        self.on_tick(turn);
        let Some((wait, closed)) = &mut self.session_timer else { return };
        let pane = self.windows.grid.after_last_session(turn.wall.now - *wait);
        if std::mem::replace(closed, pane) < pane {
            for key in 0..self.panes.machine.records.len() {
                turn.lane = self.windows.lane(key);
                self.windows.close_before(&mut self.panes, &mut self.bars, key, pane, turn);
            }
        }
    }

    fn finish(&mut self, turn: &mut Turn) {
        self.windows.finish(&mut self.panes, &mut self.bars, turn);
    }
}
