//! The cross-sectional engine: when to look at the latest row of every key.

use super::board::Board;
use super::clock::{Clock, NEVER};
use super::clocked::{self, Timed, Turn};
use super::grid::Grid;
use super::intake::{Intake, TimeColumn, wall_length};
use super::provisional::Batch;
use super::{Blueprint, Built, time_series};
use crate::Ahead;
use crate::config::Setting;
use crate::error::Result;
use crate::expr::Compiler;
use tickweir_schema::Reason;

pub(super) const KEYS: &[&str] = &[
    "trigger",
    "interval",
    "count",
    "next_count",
    "max_wait",
    "batch",
    "last_batch_only",
    "group_by",
    "changed_only",
    "key_filter",
];

enum Trigger {
    PerRow,
    PerBatch,
    Interval { every: i64, last: i64 },
    DataInterval { grid: Box<Grid>, pane: i64, until: i64, has_alarm: bool },
    KeyCount(Roll),
}

/// A count of the keys that have reported the newest time.
struct Roll {
    needed: usize,
    is_exclusive: bool,
    time: i64,
    /// An incomplete time may wait until the next has this many rows, or for this long.
    patience: Option<(usize, i64)>,
    next_time: i64,
    next_since: i64,
    next_rows: Vec<u8>,
}

struct CrossSection {
    board: Board,
    trigger: Trigger,
    batch: Option<Batch>,
    time: Option<TimeColumn>,
    /// Of the latest row.
    latest: i64,
    row_size: usize,
}

pub(super) fn build(blueprint: Blueprint, mut compiler: Compiler) -> Result<Built> {
    let (config, (intake, keys)) = (blueprint.config, Intake::only(blueprint, &mut compiler)?);
    let input = compiler.schema(0);
    let name = config
        .choice("trigger", &["per_batch", "per_row", "interval", "key_count", "data_interval"])?;
    let is_timed =
        matches!(name, "key_count" | "data_interval") || config.flag("use_system_time", false)?;
    let (clock, time) = match is_timed {
        true => {
            time_series::clock(blueprint, &intake, &[]).map(|(clock, time)| (clock, Some(time)))?
        }
        false => (Clock::none(blueprint, 0, &intake), intake.time),
    };
    let unit = time.unwrap_or(TimeColumn::WALL);
    let trigger = match name {
        "per_row" => Trigger::PerRow,
        "per_batch" => Trigger::PerBatch,
        "interval" => {
            Trigger::Interval { every: wall_length(config.require("interval")?)?, last: NEVER }
        }
        "data_interval" => {
            let grid =
                Box::new(Grid::new(blueprint, unit, unit.length(config.require("interval")?)?)?);
            Trigger::DataInterval { grid, pane: NEVER, until: NEVER, has_alarm: false }
        }
        _ => {
            let rows = config.read("next_count", Setting::count)?;
            let wait = config.read("max_wait", |setting| unit.length(setting))?;
            Trigger::KeyCount(Roll {
                needed: config.require("count")?.count()?,
                is_exclusive: config.flag("last_batch_only", false)?,
                time: NEVER,
                patience: (rows.is_some() || wait.is_some())
                    .then_some((rows.unwrap_or(usize::MAX), wait.unwrap_or(i64::MAX))),
                next_time: NEVER,
                next_since: NEVER,
                next_rows: Vec::new(),
            })
        }
    };
    let only_for = [
        ("interval", "interval"),
        ("count", "count"),
        ("next_count", "count"),
        ("max_wait", "count"),
        ("last_batch_only", "count"),
    ];
    if let Some((key, _)) =
        only_for.iter().find(|(key, suffix)| config.get(key).is_some() && !name.ends_with(suffix))
    {
        return Err(config.error(key, format!("`{key}` has no use with the trigger `{name}`")));
    }
    let by_time = intake.time.map(|time| Batch::of(&input.columns[time.index]));
    let batch = config.read("batch", |setting| Batch::new(input, setting))?.or(by_time);
    let trigger = if name == "per_batch" && batch.is_none() { Trigger::PerRow } else { trigger };
    let (schema, board) =
        Board::new(blueprint, compiler, (intake, keys), time, matches!(trigger, Trigger::PerRow))?;
    let time = time.filter(|_| !is_timed);
    let engine =
        CrossSection { board, trigger, batch, time, latest: NEVER, row_size: input.row_size };
    let lag = (name == "data_interval").then_some(0);
    clocked::build(blueprint, schema, engine, [clock], (lag, Vec::new()))
}

impl CrossSection {
    #[inline(always)]
    fn time_of(&self, row: &[u8], by_clock: i64) -> i64 {
        self.time.map_or(by_clock, |column| column.read(row).unwrap_or(NEVER))
    }

    fn reject_late(&self, row: &[u8], turn: &mut Turn) {
        let detail = "the cross-section has moved past its time";
        self.board.intake.reject(row, Reason::LATE, detail, turn.origin, turn.out);
    }

    fn end_batch(&mut self, turn: &mut Turn) {
        match &self.trigger {
            Trigger::PerBatch => self.board.publish(self.latest, turn),
            Trigger::KeyCount(roll) if self.board.present >= roll.needed => self.call_roll(turn),
            _ => {}
        }
    }

    /// Publishes the current time, and lets in the rows of the next that have waited for it.
    fn call_roll(&mut self, turn: &mut Turn) {
        let Trigger::KeyCount(roll) = &mut self.trigger else { return };
        if roll.is_exclusive {
            self.board.drop_absent();
        }
        self.board.publish(roll.time, turn);
        if !roll.next_rows.is_empty() {
            roll.time = roll.next_time;
            self.board.start_round();
            for row in roll.next_rows.chunks_exact(self.row_size) {
                self.board.update(row, turn);
            }
            roll.next_rows.clear();
        }
    }

    #[inline(never)]
    fn count_key(&mut self, time: i64, row: &[u8], turn: &mut Turn) {
        let Trigger::KeyCount(roll) = &mut self.trigger else { return };
        if time < roll.time {
            return self.reject_late(row, turn);
        }
        if time == roll.time {
            self.board.update(row, turn);
            return;
        }
        let is_waiting = !roll.next_rows.is_empty();
        if is_waiting && time < roll.next_time {
            return self.reject_late(row, turn);
        }
        if is_waiting && time > roll.next_time {
            self.call_roll(turn);
            return self.count_key(time, row, turn);
        }
        if !is_waiting {
            (roll.next_time, roll.next_since) = (time, turn.wall.now);
        }
        roll.next_rows.extend_from_slice(row);
        let can_wait = |(rows, wait)| {
            roll.next_rows.len() / self.row_size < rows && time.saturating_sub(roll.time) < wait
        };
        if !(self.board.has_news()
            && self.board.present < roll.needed
            && roll.patience.is_some_and(can_wait))
        {
            self.call_roll(turn);
        }
    }

    fn close_pane(&mut self, turn: &mut Turn) {
        if let Trigger::DataInterval { grid, pane, until, .. } = &mut self.trigger
            && *until != NEVER
        {
            self.board.publish(grid.bounds(*pane)[1], turn);
            (*pane, *until) = (*pane + 1, NEVER);
        }
    }

    #[inline(always)]
    fn enter_pane(&mut self, time: i64, row: &[u8], turn: &mut Turn) {
        let Trigger::DataInterval { grid, pane, until, .. } = &mut self.trigger else { return };
        if !(until.saturating_sub(grid.step)..*until).contains(&time) {
            let place = grid.place(time);
            if place.pane < *pane && !turn.clock().was_misled(turn.lane, self.latest, time) {
                return self.reject_late(row, turn);
            }
            self.close_pane(turn);
            let Trigger::DataInterval { pane, until, has_alarm, .. } = &mut self.trigger else {
                return;
            };
            (*pane, *until) = (place.pane, place.times.end);
            if !std::mem::replace(has_alarm, true) {
                turn.set_alarm(*until, 0);
            }
        }
        self.latest = time;
        self.board.update(row, turn);
    }
}

impl Timed for CrossSection {
    fn intake(&self, _: usize) -> &Intake {
        &self.board.intake
    }

    fn expect(&self, _: usize, rows: Ahead) {
        self.board.expect(rows);
    }

    #[inline(always)]
    fn apply_plainly(&mut self, time: i64, row: &[u8], turn: Turn) -> bool {
        let Trigger::DataInterval { grid, until, .. } = &self.trigger else { return false };
        let is_applied = (until.saturating_sub(grid.step)..*until).contains(&time)
            && self.board.update_plainly(row, turn.out.symbols());
        if is_applied {
            self.latest = time;
        }
        is_applied
    }

    #[inline(always)]
    fn apply(&mut self, _: usize, time: i64, row: &[u8], turn: &mut Turn) {
        let uses_batches = matches!(self.trigger, Trigger::PerBatch | Trigger::KeyCount(_));
        if uses_batches && self.batch.as_mut().is_none_or(|batch| batch.ends_at(row)) {
            self.end_batch(turn);
        }
        match self.trigger {
            Trigger::KeyCount(_) => self.count_key(time, row, turn),
            Trigger::DataInterval { .. } => self.enter_pane(time, row, turn),
            Trigger::PerRow => self.board.update_and_publish(row, self.time_of(row, time), turn),
            _ if self.board.update(row, turn) => self.latest = self.time_of(row, time),
            _ => {}
        }
    }

    fn wake(&mut self, _: usize, now: i64, turn: &mut Turn) {
        let Trigger::DataInterval { until, has_alarm, .. } = &mut self.trigger else { return };
        *has_alarm = *until > now;
        if *has_alarm { turn.set_alarm(*until, 0) } else { self.close_pane(turn) }
    }

    fn tick(&mut self, turn: &mut Turn) {
        self.end_batch(turn);
        match &mut self.trigger {
            Trigger::Interval { every, last } if turn.wall.since(*last) >= *every => {
                *last = turn.wall.now - turn.wall.since(*last) % (*every).max(1);
                self.board.publish(self.latest, turn);
            }
            Trigger::KeyCount(Roll {
                patience: Some((_, wait)), next_since, next_rows, ..
            }) if !next_rows.is_empty() && turn.wall.since(*next_since) >= *wait => {
                self.call_roll(turn);
            }
            _ => {}
        }
    }

    fn finish(&mut self, turn: &mut Turn) {
        match self.trigger {
            // The second call is for rows that waited on the first.
            Trigger::KeyCount(_) => (0..2).for_each(|_| self.call_roll(turn)),
            Trigger::DataInterval { .. } => self.close_pane(turn),
            _ => self.board.publish(self.latest, turn),
        }
    }
}
