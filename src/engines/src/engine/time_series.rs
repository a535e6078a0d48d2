//! The time-series engine and its daily form: aggregates over windows on a grid.

use super::clock::{Clock, NEVER, Source};
use super::clocked::{self, Timed, Turn};
use super::intake::{Core, Entered, Intake, Publisher, Saved, TimeColumn, constant, wall_length};
use super::provisional::{Provisional, Summariser, Updates};
use super::windows::{Report, Windows};
use super::{Blueprint, Built};
use crate::config::{Plain, Setting};
use crate::error::Result;
use crate::expr::{Columns, Compiler, Reg};
use tickweir_schema::ColumnType;

pub(super) const KEYS: &[&str] = &["window", "step", "fill", "sub_window"];

/// The row of an empty window.
struct Filler {
    publisher: Publisher,
    /// The results that are carried forward, and where the filler's row takes them from.
    carried: Saved,
    carried_to: Vec<Reg>,
}

impl Filler {
    fn new(
        blueprint: Blueprint,
        compiler: &mut Compiler,
        mut columns: Columns,
        leading: usize,
    ) -> Result<Option<Self>> {
        let Some(fill) = blueprint.config.get("fill").filter(|fill| !fill.is("none")) else {
            return Ok(None);
        };
        let results = &mut columns.0[leading..];
        if matches!(fill.plain(), Plain::List(items) if items.len() != results.len()) {
            return Err(fill.error(format!(
                "give one value, or one for each of the {} results",
                results.len()
            )));
        }
        let (mut from, mut carried_to) = (Vec::new(), Vec::new());
        for ((_, value), fill) in results.iter_mut().zip(fill.items().iter().cycle()) {
            let (kind, is_list) = (value.kind.clone(), matches!(value.kind, ColumnType::List(..)));
            if fill.is("ffill") {
                from.extend(value.regs());
                *value = compiler.variable(kind);
                carried_to.extend(value.regs());
            } else {
                // Registers start as zeros, which are an empty list.
                *value = if is_list {
                    compiler.variable(kind)
                } else {
                    constant(compiler, fill, &kind)?
                };
            }
        }
        Ok(Some(Self {
            publisher: Publisher::new(blueprint, &columns)?.1,
            carried: Saved::new(from),
            carried_to,
        }))
    }
}

struct Bars {
    summariser: Summariser,
    filler: Option<Filler>,
}

impl Bars {
    fn carry(&mut self, core: &Core, key: usize) {
        if let Some(filler) = &mut self.filler {
            filler.carried.save(key, &core.frame.registers);
        }
    }
}

impl Report for Bars {
    #[inline]
    fn closed(&mut self, core: &mut Core, key: usize, label: i64, turn: &mut Turn) {
        if self.summariser.close(core, key, label, turn) {
            self.carry(core, key);
        }
    }

    fn empty(&mut self, core: &mut Core, key: usize, label: i64, turn: &mut Turn) {
        let Some(Filler { publisher, carried, carried_to }) = &mut self.filler else { return };
        core.recall_key(key);
        core.frame.registers[self.summariser.label] = label;
        carried.restore_to(carried_to, key, &mut core.frame.registers);
        publisher.publish(&core.frame, &turn.stamp(), turn.out);
    }
}

struct TimeSeries {
    core: Core,
    windows: Windows,
    bars: Bars,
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
    let (config, intake) = (blueprint.config, Core::intake(blueprint, &mut compiler)?);
    let keys = intake.key_names();
    let (mut clock, time) = clock(blueprint, &intake, &keys)?;
    if let Some(grace) = config.read("force_trigger", |setting| time.delay(setting))? {
        clock.grace = Some(grace);
        if clock.source == Source::Trailing {
            (clock.source, clock.max_jump) = (Source::Newest, i64::MAX);
        }
    }
    let mut windows = Windows::new(blueprint, time)?;
    let select = config.require("select")?;
    let selects: Vec<_> = match windows.sizes() {
        1 if !matches!(select.items(), [only] if matches!(only.plain(), Plain::List(_))) => {
            vec![select.items()]
        }
        _ => select.items().iter().map(Setting::items).collect(),
    };
    if selects.len() != windows.sizes() {
        return Err(select.error("give one list of results for each window size"));
    }
    let (schema, columns, summariser) =
        Summariser::new(blueprint, &mut compiler, &intake, time, &selects)?;
    let leading = intake.leading(Some(&columns.0[0].1))?.0.len();
    let filler = Filler::new(blueprint, &mut compiler, columns, leading)?;
    windows.fills = filler.is_some();
    windows.purges_daily = config.flag("key_purge_daily", true)?;
    windows.labels_start = config.choice("label", &["end", "start"])? == "start";
    if windows.labels_start && windows.sizes() > 1 {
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
    let core = Core::new(blueprint, compiler, intake)?;
    let engine = TimeSeries { core, windows, bars: Bars { summariser, filler }, session_timer };
    clocked::build(blueprint, schema, engine, [clock], (lag, keys))
}

impl TimeSeries {
    /// The key of a row that belongs in its open pane.
    #[inline(always)]
    fn admit(&mut self, time: i64, row: &[u8], turn: &mut Turn) -> Option<usize> {
        let Self { core, windows, bars, .. } = self;
        let Entered { key, is_new } = core.enter(row, turn.origin, turn.out)?;
        if is_new {
            windows.reset(core, key, turn.lane);
            bars.summariser.reset(key);
        }
        windows.admit(core, bars, key, time, row, turn).then_some(key)
    }

    #[inline(never)]
    fn apply_with_updates(&mut self, time: i64, row: &[u8], turn: &mut Turn) {
        self.before_loading(row, turn);
        if let Some(key) = self.admit(time, row, turn) {
            let offset = time - self.windows.pane_start(key);
            self.before_adding(key, offset, turn);
            self.core.add(key, turn.out.symbols());
            self.after_adding(key, turn);
        }
    }
}

impl Provisional for TimeSeries {
    fn updates(&mut self) -> Option<&mut Updates> {
        self.bars.summariser.updates.as_mut()
    }

    fn report_open(&mut self, key: usize, turn: &mut Turn) {
        turn.lane = self.windows.lane(key);
        self.bars.summariser.publish(&mut self.core, key, self.windows.label(key), turn);
        self.bars.carry(&self.core, key);
    }
}

impl Timed for TimeSeries {
    fn intake(&self, _: usize) -> &Intake {
        &self.core.intake
    }

    #[inline(always)]
    fn apply(&mut self, _: usize, time: i64, row: &[u8], turn: &mut Turn) {
        if self.bars.summariser.updates.is_some() {
            self.apply_with_updates(time, row, turn);
        } else if let Some(key) = self.admit(time, row, turn) {
            self.core.add(key, turn.out.symbols());
        }
    }

    fn wake(&mut self, token: usize, now: i64, turn: &mut Turn) {
        self.windows.wake(&mut self.core, &mut self.bars, token, now, turn);
    }

    fn tick(&mut self, turn: &mut Turn) {
        self.on_tick(turn);
        let Some((wait, closed)) = &mut self.session_timer else { return };
        let pane = self.windows.grid.after_last_session(turn.wall.now - *wait);
        if std::mem::replace(closed, pane) < pane {
            for key in 0..self.core.keys.len() {
                turn.lane = self.windows.lane(key);
                self.windows.close_before(&mut self.core, &mut self.bars, key, pane, turn);
            }
        }
    }

    fn finish(&mut self, turn: &mut Turn) {
        self.windows.finish(&mut self.core, &mut self.bars, turn);
    }
}
