//! Runs an engine by its inputs' clocks: rows in their turn, then the alarms that have fallen due.

use super::clock::{Clock, NEVER, Source};
use super::intake::Intake;
use super::{Blueprint, Built, Table, Timing};
use crate::error::Result;
use crate::{Ahead, Output, Stage};
use tickweir_schema::{NULL_I32, Origin, Schema, Timestamp};

/// An engine for which time passes.
pub(super) trait Timed: Send + 'static {
    fn intake(&self, input: usize) -> &Intake;
    fn expect(&self, input: usize, rows: Ahead);
    fn apply(&mut self, input: usize, time: i64, row: &[u8], turn: &mut Turn);

    /// Applies a row of the only input if that is quickly done, and tells whether it did.
    #[inline(always)]
    fn apply_plainly(&mut self, _time: i64, _row: &[u8], _turn: Turn) -> bool {
        false
    }

    /// An alarm has rung: no row before `now` is expected.
    fn wake(&mut self, token: usize, now: i64, turn: &mut Turn);
    fn tick(&mut self, turn: &mut Turn);
    fn finish(&mut self, turn: &mut Turn);
}

/// The wall clock as of the latest timer.
#[derive(Clone, Copy)]
pub(super) struct Wall {
    pub now: i64,
    first: i64,
}

impl Wall {
    /// The time since `now` had an earlier value. What came before any timer dates from the first.
    pub fn since(&self, then: i64) -> i64 {
        self.now.saturating_sub(if then == NEVER { self.first } else { then })
    }
}

/// What an engine can reach while it handles one event.
pub(super) struct Turn<'a, 'o> {
    pub out: &'a mut Output<'o>,
    pub origin: &'a Origin,
    pub wall: &'a Wall,
    /// Alarms are set by the last.
    pub clocks: &'a mut [Clock],
    /// Of the last clock. An engine that goes through its keys sets this to each key's own.
    pub lane: usize,
}

impl Turn<'_, '_> {
    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.clocks[self.clocks.len() - 1]
    }

    #[inline]
    pub fn set_alarm(&mut self, time: i64, token: usize) {
        self.clocks[self.clocks.len() - 1].set_alarm(self.lane, time, token);
    }

    /// The origin of an output row, which carries the engine's promise in place of the clock.
    #[inline]
    pub fn stamp(&self) -> Origin {
        let clock = Timestamp(self.clock().lanes[self.lane].promise);
        Origin { clock, lane: (self.lane as u32).wrapping_sub(1), ..*self.origin }
    }
}

struct Clocked<E, const INPUTS: usize> {
    engine: E,
    clocks: [Clock; INPUTS],
    /// Whether each input's rows also tell the other's time.
    share_time: bool,
    /// How far before an alarm's time the output that it releases can be stamped.
    lag: i64,
    flushes: bool,
    wall: Wall,
    row: Vec<u8>,
}

/// `lag` is `None` if the engine can promise nothing about the times of its later rows.
pub(super) fn build<E: Timed, const INPUTS: usize>(
    blueprint: Blueprint,
    schema: Schema,
    engine: E,
    clocks: [Clock; INPUTS],
    (lag, keys): (Option<i64>, Vec<String>),
) -> Result<Built> {
    let timing = lag.map_or(Timing::Unordered, |_| clocks[INPUTS - 1].output_timing(keys));
    let is_plain_market =
        |clock: &Clock| matches!(clock.timing, Timing::Market { has_orders: false, .. });
    let stage = Clocked {
        engine,
        share_time: INPUTS > 1 && clocks.iter().all(is_plain_market),
        clocks,
        lag: lag.unwrap_or(0),
        flushes: blueprint.config.flag("flush", true)?,
        wall: Wall { now: NEVER, first: NEVER },
        row: Vec::new(),
    };
    Ok((Table { schema, timing }, Box::new(stage)))
}

impl<E: Timed, const INPUTS: usize> Clocked<E, INPUTS> {
    const LAST: usize = INPUTS - 1;

    /// The lane of the last clock that goes with a lane of another.
    #[inline(always)]
    fn alarm_lane(&mut self, input: usize, queue: usize) -> usize {
        let last = &mut self.clocks[Self::LAST];
        if input == Self::LAST {
            return queue;
        }
        let index =
            last.lane_of(&Origin { lane: (queue as u32).wrapping_sub(1), ..Origin::default() });
        last.queue(index)
    }

    #[inline(always)]
    fn advance(&mut self, input: usize, queue: usize, origin: &Origin, out: &mut Output) {
        if self.clocks[input].has_due(queue) {
            self.catch_up(input, queue, origin, out);
        }
        if out.is_read() {
            self.promise(input, queue, origin, out);
        }
    }

    #[inline(never)]
    fn advance_all(&mut self, input: usize, origin: &Origin, out: &mut Output) {
        let queues = if self.clocks[input].merges { 1 } else { self.clocks[input].lanes.len() };
        (0..queues).for_each(|queue| self.advance(input, queue, origin, out));
    }

    /// Applies waiting rows up to a time, but no more than a number of them.
    #[inline(never)]
    fn release(
        &mut self,
        input: usize,
        queue: usize,
        limit: (i64, usize),
        origin: &Origin,
        out: &mut Output,
    ) {
        let lane = self.alarm_lane(input, queue);
        for _ in 0..limit.1 {
            let Some(mut time) = self.clocks[input].release(queue, limit.0, &mut self.row) else {
                break;
            };
            if self.clocks[input].source == Source::Wall {
                time = self.clocks[input].lanes[0].mark;
            }
            if time == NEVER {
                self.engine.intake(input).reject_time(&self.row, origin, out);
                continue;
            }
            let mut turn = Turn { out, origin, wall: &self.wall, clocks: &mut self.clocks, lane };
            self.engine.apply(input, time, &self.row, &mut turn);
        }
    }

    #[inline(never)]
    fn catch_up(&mut self, input: usize, lane: usize, origin: &Origin, out: &mut Output) {
        if self.clocks[input].is_holding(lane) {
            let horizon = self.clocks[input].horizon(lane);
            self.release(input, lane, (horizon, usize::MAX), origin, out);
        }
        let settled = self.clocks[input].settled(lane);
        let mut turn = Turn { out, origin, wall: &self.wall, clocks: &mut self.clocks, lane };
        while let Some(alarm) = turn.clocks[input].lanes[lane].alarms.pop_due(settled) {
            self.engine.wake(alarm.token, settled, &mut turn);
        }
        self.clocks[input].update_due(lane);
    }

    #[inline(never)]
    fn promise(&mut self, input: usize, queue: usize, origin: &Origin, out: &mut Output) {
        let lane = self.alarm_lane(input, queue);
        let mut promise = self.clocks[Self::LAST].settled(lane).saturating_sub(self.lag);
        if INPUTS > 1 {
            let left = &self.clocks[0];
            promise = promise
                .min(left.lanes.get(lane).map_or(NEVER, |l| l.mark.saturating_sub(left.delay)));
        }
        let promised = &mut self.clocks[Self::LAST].lanes[lane].promise;
        if promise > *promised {
            *promised = promise;
            let turn = Turn { out, origin, wall: &self.wall, clocks: &mut self.clocks, lane };
            turn.out.promise(&turn.stamp());
        }
    }

    #[inline(always)]
    fn reach(&mut self, input: usize, time: i64, origin: &Origin, out: &mut Output) {
        let clock = &mut self.clocks[input];
        let index = clock.lane_of(origin);
        if clock.reach(index, time) {
            let queue = clock.queue(index);
            self.advance(input, queue, origin, out);
        }
    }

    #[inline(never)]
    fn hold(
        &mut self,
        input: usize,
        queue: usize,
        time: i64,
        row: &[u8],
        origin: &Origin,
        out: &mut Output,
    ) {
        if self.clocks[input].hold(queue, time, row) {
            self.release(input, queue, (i64::MAX, 1), origin, out);
        }
    }

    #[inline(never)]
    fn apply(&mut self, time: i64, origin: &Origin, row: &[u8], out: &mut Output) {
        let index = self.clocks[0].lane_of(origin);
        let lane = self.clocks[0].queue(index);
        let mut turn = Turn { out, origin, wall: &self.wall, clocks: &mut self.clocks, lane };
        self.engine.apply(0, time, row, &mut turn);
    }

    #[inline(never)]
    fn take_turn<const INPUT: usize>(&mut self, origin: &Origin, row: &[u8], out: &mut Output) {
        let input = INPUT.min(Self::LAST);
        let clock = &mut self.clocks[input];
        let time = match &clock.time {
            Some(column) => match column.read(row) {
                Some(time) => time,
                None => return self.engine.intake(input).reject_time(row, origin, out),
            },
            None if clock.source == Source::Wall => {
                return self.hold(input, 0, NEVER, row, origin, out);
            }
            None => 0,
        };
        let index = clock.lane_of(origin);
        let queue = clock.queue(index);
        if clock.observe(index, origin, time, row, out.symbols()) {
            self.advance(input, queue, origin, out);
            if INPUTS > 1 && self.share_time {
                self.reach(Self::LAST - input, time.min(origin.clock.0), origin, out);
            }
        }
        if origin.channel == NULL_I32 && self.clocks[input].follow_peers(time) {
            self.advance_all(input, origin, out);
        }
        if self.clocks[input].must_hold(queue, time) {
            return self.hold(input, queue, time, row, origin, out);
        }
        let lane = self.alarm_lane(input, queue);
        let mut turn = Turn { out, origin, wall: &self.wall, clocks: &mut self.clocks, lane };
        self.engine.apply(input, time, row, &mut turn);
    }
}

impl<E: Timed, const INPUTS: usize> Stage for Clocked<E, INPUTS> {
    fn on_row(&mut self, input: usize, origin: &Origin, row: &[u8], out: &mut Output) {
        // The commonest row needs few registers, so the rest is kept out of line.
        if INPUTS == 1
            && !out.is_read()
            && let Some(time) = self.clocks[0].coast(origin, row)
        {
            let lane = self.clocks[0].queue(self.clocks[0].index_of(origin));
            let turn = Turn { out, origin, wall: &self.wall, clocks: &mut self.clocks, lane };
            if !self.engine.apply_plainly(time, row, turn) {
                self.apply(time, origin, row, out);
            }
            return;
        }
        if INPUTS == 1 || input == 0 {
            self.take_turn::<0>(origin, row, out);
        } else {
            self.take_turn::<1>(origin, row, out);
        }
    }

    fn expect(&self, input: usize, rows: Ahead) {
        self.engine.expect(input, rows);
    }

    fn on_clock(&mut self, input: usize, origin: &Origin, out: &mut Output) {
        if let Timing::Promised { .. } = self.clocks[input].timing {
            self.reach(input, origin.clock.0, origin, out);
        }
    }

    fn on_timer(&mut self, origin: &Origin, wall: Timestamp, out: &mut Output) {
        let first = if self.wall.first == NEVER { wall.0 } else { self.wall.first };
        self.wall = Wall { now: wall.0, first };
        for input in 0..INPUTS {
            self.clocks[input].tick(wall.0);
            self.advance_all(input, origin, out);
        }
        self.engine.tick(&mut Turn {
            out,
            origin,
            wall: &self.wall,
            clocks: &mut self.clocks,
            lane: 0,
        });
    }

    fn flush(&mut self, origin: &Origin, out: &mut Output) {
        for input in (0..INPUTS).rev() {
            for queue in 0..self.clocks[input].lanes.len() {
                self.release(input, queue, (i64::MAX, usize::MAX), origin, out);
            }
        }
        if self.flushes {
            self.engine.finish(&mut Turn {
                out,
                origin,
                wall: &self.wall,
                clocks: &mut self.clocks,
                lane: 0,
            });
        }
    }
}
