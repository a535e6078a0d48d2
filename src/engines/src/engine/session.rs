//! The session-window engine: a key's window lasts until a gap in its rows.

use super::clock::NEVER;
use super::clocked::{self, Timed, Turn};
use super::intake::{Entered, Intake, wall_length};
use super::panes::Panes;
use super::provisional::{Provisional, Summariser, Updates};
use super::windows::Report;
use super::{Blueprint, Built, time_series};
use crate::Ahead;
use crate::aggregate::Keeping;
use crate::error::Result;
use crate::expr::Compiler;
use crate::reserved::Reserved;
use tickweir_schema::Reason;
use tickweir_schema::cpu::prefetch;

pub(super) const KEYS: &[&str] = &["gap"];

#[derive(Clone, Copy)]
struct Session {
    /// `NEVER` between sessions.
    first: i64,
    last: i64,
    /// A row before this would have belonged to a session that has closed.
    closed_until: i64,
    wall: i64,
    lane: u32,
    has_alarm: bool,
}

struct Sessions {
    panes: Panes,
    summariser: Summariser,
    sessions: Reserved<Session>,
    gap: i64,
    labels_end: bool,
    max_idle: Option<i64>,
}

pub(super) fn build(blueprint: Blueprint, mut compiler: Compiler) -> Result<Built> {
    let (config, (intake, keys)) = (blueprint.config, Intake::only(blueprint, &mut compiler)?);
    let names = intake.key_names();
    let (clock, time) = time_series::clock(blueprint, &intake, &names)?;
    let select = [config.require("select")?.items()];
    let (schema, metrics, summariser) = Summariser::new(
        blueprint,
        &mut compiler,
        (&intake, &keys),
        time,
        &select,
        &[Keeping::Pane],
    )?;
    let labels_end = config.choice("label", &["start", "end"])? == "end";
    if labels_end && summariser.updates.is_some() {
        return Err(
            config.error("label", "an open session has no end to label a provisional row with")
        );
    }
    let add = compiler.graph.routine(|| Panes::adding(&compiler, &metrics));
    let engine = Sessions {
        sessions: keys.each(),
        panes: Panes::new(blueprint, compiler, (intake, keys), add)?,
        summariser,
        gap: time.length(config.require("gap")?)?,
        labels_end,
        max_idle: config.read("force_trigger", wall_length)?,
    };
    clocked::build(blueprint, schema, engine, [clock], (labels_end.then_some(0), names))
}

impl Sessions {
    fn close(&mut self, key: usize, turn: &mut Turn) {
        let session = &mut self.sessions[key];
        let (first, end) = (std::mem::replace(&mut session.first, NEVER), session.last + self.gap);
        session.closed_until = end;
        turn.lane = session.lane as usize;
        let label = if self.labels_end { end } else { first };
        self.summariser.closed(&mut self.panes, key, label, &[], turn);
    }

    /// Deals with a row that does not simply follow in its key's open session.
    #[inline(never)]
    fn turn_over(&mut self, key: usize, time: i64, row: &[u8], turn: &mut Turn) -> bool {
        let Session { first, last, closed_until, .. } = self.sessions[key];
        let is_late = time < closed_until || first != NEVER && time <= first - self.gap;
        if is_late && !turn.clock().was_misled(turn.lane, last, time) {
            self.panes.intake.reject(
                row,
                Reason::LATE,
                "its session has closed",
                turn.origin,
                turn.out,
            );
            return false;
        }
        if first != NEVER && (is_late || time >= last + self.gap) {
            self.close(key, turn);
        }
        let session = &mut self.sessions[key];
        if is_late {
            (session.closed_until, session.has_alarm) = (NEVER, false);
        }
        if session.first == NEVER {
            (session.first, session.last) = (time, time);
        } else if self.summariser.updates.is_none() {
            session.first = time;
        }
        if !std::mem::replace(&mut session.has_alarm, true) {
            turn.set_alarm(time + self.gap, key);
        }
        true
    }
}

impl Provisional for Sessions {
    fn updates(&mut self) -> Option<&mut Updates> {
        self.summariser.updates.as_mut()
    }

    fn report_open(&mut self, key: usize, turn: &mut Turn) {
        turn.lane = self.sessions[key].lane as usize;
        self.summariser.report_open(&mut self.panes, key, self.sessions[key].first, turn);
    }
}

impl Timed for Sessions {
    fn intake(&self, _: usize) -> &Intake {
        &self.panes.intake
    }

    fn expect(&self, _: usize, rows: Ahead) {
        self.panes.expect(rows, |key| prefetch(&self.sessions[key]));
    }

    #[inline(always)]
    fn apply(&mut self, _: usize, time: i64, row: &[u8], turn: &mut Turn) {
        let has_updates = self.summariser.updates.is_some();
        if has_updates {
            self.before_loading(row, turn);
        }
        let Some(Entered { key, is_new }) = self.panes.enter(row, turn) else {
            return;
        };
        if is_new {
            let lane = turn.lane as u32;
            let fresh = Session {
                first: NEVER,
                last: NEVER,
                closed_until: NEVER,
                wall: NEVER,
                lane,
                has_alarm: false,
            };
            self.sessions.push(fresh);
            self.summariser.add_key();
        }
        let Session { first, last, .. } = self.sessions[key];
        let follows = first != NEVER && (first..last + self.gap).contains(&time);
        if !follows && !self.turn_over(key, time, row, turn) {
            return;
        }
        let session = &mut self.sessions[key];
        (session.last, session.wall) = (session.last.max(time), turn.wall.now);
        if has_updates {
            self.before_adding(key, time - self.sessions[key].first, turn);
        }
        self.panes.add(key, row, turn.out.symbols());
        if has_updates {
            self.after_adding(key, turn);
        }
    }

    fn wake(&mut self, key: usize, now: i64, turn: &mut Turn) {
        let session = &mut self.sessions[key];
        let (is_open, end) = (session.first != NEVER, session.last + self.gap);
        session.has_alarm = is_open && end > now;
        if session.has_alarm {
            turn.set_alarm(end, key);
        } else if is_open {
            self.close(key, turn);
        }
    }

    fn tick(&mut self, turn: &mut Turn) {
        self.on_tick(turn);
        let Some(max_idle) = self.max_idle else { return };
        for key in 0..self.sessions.len() {
            let Session { first, last, wall, .. } = self.sessions[key];
            if first != NEVER && turn.wall.since(wall) >= max_idle {
                self.close(key, turn);
                // The wall clock ended it, so the key's next row starts another whatever the gap.
                self.sessions[key].closed_until = last;
            }
        }
    }

    fn finish(&mut self, turn: &mut Turn) {
        let mut open: Vec<_> =
            (0..self.sessions.len()).filter(|&key| self.sessions[key].first != NEVER).collect();
        open.sort_by_key(|&key| self.sessions[key].last);
        open.into_iter().for_each(|key| self.close(key, turn));
    }
}
