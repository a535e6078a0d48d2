//! The asof and window joins. A left row waits until the right side has passed its time.

use super::clock::{Clock, DEFAULT_MAX_ROWS, NEVER};
use super::clocked::{self, Timed, Turn};
use super::intake::{Entered, Intake, TimeColumn};
use super::join::{Draft, Join, LEFT, RIGHT};
use super::timeline::Timeline;
use super::{Blueprint, Built, Timing};
use crate::Ahead;
use crate::aggregate::Keeping;
use crate::code::Routine;
use crate::config::Setting;
use crate::error::Result;
use crate::expr::{Compiler, Scope};
use crate::reserved::Reserved;
use std::collections::VecDeque;
use tickweir_schema::cpu::prefetch_all;
use tickweir_schema::{Reason, Symbols, Timestamp};
use zerocopy::IntoBytes;

pub(super) const KEYS: &[&str] = &["max_delay", "sort_by_time"];
pub(super) const ASOF_KEYS: &[&str] = &["delay"];
pub(super) const WINDOW_KEYS: &[&str] = &["window", "closed", "explode", "max_list"];

/// A key with no left rows drops the right rows that none can need, after this many.
const TRIM_EVERY: u32 = 64;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Asof,
    /// From this far after the left row's time.
    Window(i64),
    /// From where the previous left row's window ended.
    Between,
}

#[repr(align(64))]
struct Pair {
    waiting: Timeline,
    history: Timeline,
    /// Every right row before this time has come.
    complete: i64,
    /// The right rows up to this time have been used.
    used: i64,
    /// Left rows before this time can no longer be joined.
    floor: i64,
    /// How many rows of the history are in the sliding aggregates.
    entered: usize,
    arrivals: u32,
    lane: u32,
    has_alarm: bool,
}

/// DolphinDB's `delayedTime`: left rows give up waiting by the left's own time, or by the wall's.
struct Impatience {
    delay: i64,
    on_wall: i64,
    newest: i64,
    /// The key, time and wall clock of each left row.
    rows: VecDeque<(usize, i64, i64)>,
}

/// What a window join does to a key's aggregates.
#[derive(Clone, Copy)]
struct Routines {
    /// Takes a saved left row and a right one.
    add: Routine,
    /// Takes out as many rows as its word says if they slide, or else all rows.
    shed: Routine,
    /// With `explode`, computes them once for all of a left row's rows.
    finish: Option<Routine>,
    publish: Routine,
}

impl Routines {
    fn new(draft: &Draft, slides: bool, explodes: bool) -> Self {
        let (compiler, graph) = (&draft.compiler, &draft.compiler.graph);
        let metrics = compiler.keep_metrics(&[if slides { Keeping::Rows } else { Keeping::Pane }]);
        let add = graph.routine(|| {
            draft.pair(None);
            graph.run(&compiler.arguments);
            graph.run(&metrics.add);
        });
        let shed = graph.routine(|| graph.run(&metrics.shed));
        let results = graph.shared_cells(&compiler.results.nulls()).start();
        let finish = explodes.then(|| {
            graph.routine(|| {
                graph.run(&metrics.finish);
                compiler.results.save(graph, results);
            })
        });
        let publish = draft.publishing(None, || match explodes {
            true => compiler.results.restore(graph, results),
            false => graph.run(&metrics.finish),
        });
        Self { add, shed, finish, publish }
    }
}

struct TimeJoin {
    join: Join,
    routines: Routines,
    shape: Shape,
    /// How far after a left row's time its last right row may be.
    reach: i64,
    slides: bool,
    pairs: Reserved<Pair>,
    strides: [usize; 2],
    /// The rows kept on each side.
    kept: [usize; 2],
    max_rows: usize,
    impatience: Option<Impatience>,
    /// With `sort_by_time`, the key of each waiting row.
    turns: Option<VecDeque<usize>>,
}

pub(super) fn build(blueprint: Blueprint, compiler: Compiler) -> Result<Built> {
    let config = blueprint.config;
    let (is_asof, explodes) =
        (config.require("kind")?.is("asof_join"), config.flag("explode", false)?);
    let capacity = config.read("max_list", Setting::count)?.unwrap_or(64);
    let scope = Scope {
        aggregated: if is_asof { Vec::new() } else { vec![RIGHT, LEFT] },
        listed: (!is_asof).then_some((RIGHT, capacity)),
        ..Scope::stateful(if is_asof || explodes { &[LEFT, RIGHT] } else { &[LEFT] })
    };
    let (schema, draft) = Draft::new(blueprint, compiler, scope, false)?;
    let is_sorted = config.flag("sort_by_time", false)?;
    let keys = |side: usize| {
        if is_sorted && side == LEFT { Vec::new() } else { draft.intakes[side].key_names() }
    };
    let [left, right] =
        [LEFT, RIGHT].map(|side| Clock::new(blueprint, side, &draft.intakes[side], &keys(side)));
    let (left, mut right) = (left?, right?);
    let time = left.time.unwrap_or(TimeColumn::WALL);
    if right.time.unwrap_or(TimeColumn::WALL).kind() != time.kind() {
        return Err(config.error("right", "the two sides' times differ in type"));
    }
    right.merges |= right.timing.has_lanes() && !left.is_per_lane();
    let usual_delay = match right.timing {
        Timing::Own if right.time.is_some() => {
            if time.is_timestamp {
                3 * Timestamp::SECOND
            } else {
                3_000
            }
        }
        _ => 0,
    };
    let max_delay = config.read("max_delay", |setting| time.delay(setting))?;
    right.grace = max_delay.or(right.grace.map(|_| usual_delay));
    let (shape, reach) = if is_asof { (Shape::Asof, 0) } else { window(blueprint, time)? };
    let impatience = config.read("delay", |setting| time.delay(setting))?.map(|delay| {
        let on_wall = time.on_wall(2 * delay).max(2 * Timestamp::SECOND);
        Impatience { delay, on_wall, newest: NEVER, rows: VecDeque::new() }
    });
    let can_promise = left.is_per_lane() == right.is_per_lane() && left.timing != Timing::Unordered;
    let order = (can_promise.then_some(reach.max(0) + 1), keys(LEFT));
    let is_correlated = draft.compiler.aggregates_side[LEFT];
    let slides = matches!(shape, Shape::Window(_)) && !is_correlated;
    let (routines, join) = (Routines::new(&draft, slides, explodes), draft.link(blueprint)?);
    let engine = TimeJoin {
        strides: join.widths.map(|width| 1 + width),
        pairs: join.keys.each(),
        join,
        routines,
        shape,
        reach,
        slides,
        kept: [0; 2],
        max_rows: config.read("max_rows", Setting::count)?.unwrap_or(DEFAULT_MAX_ROWS),
        impatience,
        turns: is_sorted.then(VecDeque::new),
    };
    clocked::build(blueprint, schema, engine, [left, right], order)
}

fn window(blueprint: Blueprint, time: TimeColumn) -> Result<(Shape, i64)> {
    let (config, window) = (blueprint.config, blueprint.config.require("window")?);
    let offsets =
        window.items().iter().map(|offset| time.offset_of(offset)).collect::<Result<Vec<_>>>()?;
    let is_closed_left = config.choice("closed", &["left", "right"])? == "left";
    match offsets[..] {
        [0, 0] => Ok((Shape::Between, -i64::from(is_closed_left))),
        _ if config.get("closed").is_some() => {
            Err(config.error("closed", "only the window [0, 0] has an open end"))
        }
        [from, to] if from <= to => Ok((Shape::Window(from), to)),
        _ => Err(window.error("give two offsets in order, such as [\"-5s\", \"0s\"]")),
    }
}

impl TimeJoin {
    /// The earliest right time in the window of a left row; for the asof join, its own time.
    #[inline(always)]
    fn from(&self, time: i64) -> i64 {
        match self.shape {
            Shape::Asof => time,
            Shape::Window(offset) => time.saturating_add(offset),
            Shape::Between => NEVER,
        }
    }

    /// Drops a key's oldest right rows, given how many they are.
    #[inline(always)]
    fn drop_oldest(&mut self, key: usize, rows: usize, symbols: &Symbols) {
        let pair = &mut self.pairs[key];
        let entered = pair.entered.min(rows);
        pair.entered -= entered;
        pair.history.pop(rows * self.strides[RIGHT]);
        self.kept[RIGHT] -= rows;
        if entered > 0 {
            self.join.machine.key(key).word(entered as i64).run(self.routines.shed, symbols);
        }
    }

    /// Drops the right rows that no left row from `time` on can need.
    #[inline(always)]
    fn trim(&mut self, key: usize, time: i64, symbols: &Symbols) {
        let (from, stride, mut rows) = (self.from(time), self.strides[RIGHT], 0);
        let Pair { history, floor, .. } = &mut self.pairs[key];
        if self.shape == Shape::Asof {
            while let Some(next) = history.time((rows + 1) * stride).filter(|&next| next <= from) {
                (*floor, rows) = (next.max(*floor), rows + 1);
            }
        } else {
            while let Some(oldest) = history.time(rows * stride).filter(|&oldest| oldest < from) {
                (*floor, rows) = ((time - (from - oldest) + 1).max(*floor), rows + 1);
            }
        }
        self.drop_oldest(key, rows, symbols);
    }

    /// Publishes a key's oldest left row, with whatever right rows have come.
    fn release(&mut self, key: usize, turn: &mut Turn) {
        let pair = &mut self.pairs[key];
        let Some(time) = pair.waiting.time(0) else { return };
        pair.used = pair.used.max(time + self.reach);
        self.kept[LEFT] -= 1;
        let lane = std::mem::replace(&mut turn.lane, pair.lane as usize);
        self.trim(key, time, turn.out.symbols());
        if self.shape == Shape::Asof {
            let Pair { waiting, history, .. } = &self.pairs[key];
            let right = history.words().split_first().filter(|(oldest, _)| **oldest <= time);
            let pair = (waiting.words()[1..].as_bytes(), right.map(|(_, words)| words));
            self.join.publish(self.routines.publish, key, pair, &turn.stamp(), turn.out);
        } else {
            self.release_window(key, time, turn);
        }
        self.pairs[key].waiting.pop(self.strides[LEFT]);
        turn.lane = lane;
    }

    fn release_window(&mut self, key: usize, time: i64, turn: &mut Turn) {
        let (join, stride, symbols) = (&mut self.join, self.strides[RIGHT], turn.out.symbols());
        let (pair, origin) = (&mut self.pairs[key], turn.stamp());
        let Routines { add, shed, finish, publish } = self.routines;
        pair.floor = pair.floor.max(time);
        let left = pair.waiting.words()[1..].as_bytes();
        let (history, mut end) = (pair.history.words(), pair.entered * stride);
        let mut rows = pair.entered;
        while history.get(end).is_some_and(|&next| next <= time + self.reach) {
            join.machine.key(key).first(left).second(&history[end + 1..]).run(add, symbols);
            (end, rows) = (end + stride, rows + 1);
        }
        if let Some(finish) = finish {
            join.machine.key(key).run(finish, symbols);
            for row in history[..end].chunks_exact(stride) {
                join.publish(publish, key, (left, Some(&row[1..])), &origin, turn.out);
            }
        }
        if finish.is_none() || end == 0 {
            join.publish(publish, key, (left, None), &origin, turn.out);
        }
        if self.slides {
            return pair.entered = rows;
        }
        join.machine.key(key).run(shed, symbols);
        if self.shape == Shape::Between {
            self.drop_oldest(key, rows, symbols);
        }
    }

    #[inline(always)]
    fn is_ready(&self, key: usize) -> bool {
        let pair = &self.pairs[key];
        pair.waiting.time(0).is_some_and(|time| time + self.reach < pair.complete)
    }

    /// Notes that a key's right rows before `complete` have all come.
    #[inline(always)]
    fn advance(&mut self, key: usize, complete: i64, turn: &mut Turn) {
        self.pairs[key].complete = complete.max(self.pairs[key].complete);
        if self.turns.is_some() {
            return self.release_in_turn(false, turn);
        }
        while self.is_ready(key) {
            self.release(key, turn);
        }
    }

    #[inline(never)]
    fn release_in_turn(&mut self, mut is_forced: bool, turn: &mut Turn) {
        while let Some(&key) = self.turns.as_ref().and_then(VecDeque::front) {
            if !std::mem::take(&mut is_forced) && !self.is_ready(key) {
                break;
            }
            self.turns.as_mut().map(VecDeque::pop_front);
            self.release(key, turn);
        }
    }

    #[inline(always)]
    fn keep_alarm(&mut self, key: usize, turn: &mut Turn) {
        let pair = &mut self.pairs[key];
        if !pair.has_alarm
            && let Some(time) = pair.waiting.time(0)
        {
            // In a sorted join the oldest row may be ready, and waiting only for its turn.
            let last = pair.waiting.words().len() - self.strides[LEFT];
            let is_pending = |time: &i64| time + self.reach >= pair.complete;
            if let Some(time) = [time, pair.waiting.words()[last]].into_iter().find(is_pending) {
                pair.has_alarm = true;
                turn.set_alarm(time + self.reach + 1, key);
            }
        }
    }

    #[inline(never)]
    fn lose_patience(&mut self, turn: &mut Turn) {
        while let Some(Impatience { delay, on_wall, newest, rows }) = &mut self.impatience {
            let is_over = |row: &mut (usize, i64, i64)| {
                *newest - row.1 > *delay || turn.wall.since(row.2) >= *on_wall
            };
            let Some((key, time, _)) = rows.pop_front_if(is_over) else { break };
            self.advance(key, time + 1, turn);
        }
    }

    #[inline(always)]
    fn on_left(&mut self, key: usize, time: i64, row: &[u8], turn: &mut Turn) {
        let pair = &mut self.pairs[key];
        if time < pair.floor {
            let detail = "the right rows that it needs are gone";
            return self.join.intakes[LEFT].reject(
                row,
                Reason::LATE,
                detail,
                turn.origin,
                turn.out,
            );
        }
        pair.lane = turn.lane as u32;
        self.join.save(
            LEFT,
            row,
            pair.waiting.insert(time, self.strides[LEFT]),
            turn.out.symbols(),
        );
        self.kept[LEFT] += 1;
        if let Some(turns) = &mut self.turns {
            turns.push_back(key);
        }
        self.advance(key, NEVER, turn);
        if self.kept[LEFT] > self.max_rows {
            if self.turns.is_some() {
                self.release_in_turn(true, turn)
            } else {
                self.release(key, turn)
            }
        }
        self.keep_alarm(key, turn);
        if let Some(impatience) = &mut self.impatience {
            impatience.newest = impatience.newest.max(time);
            impatience.rows.push_back((key, time, turn.wall.now));
            self.lose_patience(turn);
        }
    }

    #[inline(always)]
    fn on_right(&mut self, key: usize, time: i64, row: &[u8], turn: &mut Turn) {
        if time <= self.pairs[key].used && !self.takes_late_row(key, time, row, turn) {
            return;
        }
        let pair = &mut self.pairs[key];
        self.join.save(
            RIGHT,
            row,
            pair.history.insert(time, self.strides[RIGHT]),
            turn.out.symbols(),
        );
        self.kept[RIGHT] += 1;
        pair.arrivals = pair.arrivals.wrapping_add(1);
        let is_due_to_trim = pair.arrivals.is_multiple_of(TRIM_EVERY);
        if turn.clock().vouches(turn.lane) {
            self.advance(key, time, turn);
        }
        if is_due_to_trim || self.kept[RIGHT] > self.max_rows {
            self.bound_history(key, turn);
        }
    }

    /// Later left rows can still use a late right row, if it is its key's newest.
    #[cold]
    fn takes_late_row(&mut self, key: usize, time: i64, row: &[u8], turn: &mut Turn) -> bool {
        let history = self.pairs[key].history.words();
        let newest = history.len().checked_sub(self.strides[RIGHT]).map(|start| history[start]);
        let is_usable = self.shape != Shape::Between && newest.is_none_or(|newest| newest <= time);
        if self.impatience.is_none() || !is_usable {
            let detail = "left rows that it belongs to have been published without it";
            self.join.intakes[RIGHT].reject(row, Reason::LATE, detail, turn.origin, turn.out);
        }
        is_usable
    }

    #[inline(never)]
    fn bound_history(&mut self, key: usize, turn: &mut Turn) {
        let symbols = turn.out.symbols();
        let expected = turn.clocks[LEFT]
            .oldest_expected()
            .saturating_sub(turn.clock().grace.unwrap_or(i64::MAX));
        if turn.clock().grace.is_some() {
            self.trim(
                key,
                self.pairs[key].waiting.time(0).map_or(expected, |waiting| waiting.min(expected)),
                symbols,
            );
        }
        let Some(next) = self.pairs[key]
            .history
            .time(self.strides[RIGHT])
            .filter(|_| self.kept[RIGHT] > self.max_rows)
        else {
            return;
        };
        // Waiting rows would lose what they need, so they go first.
        let floor = match self.shape {
            Shape::Asof => next,
            Shape::Window(offset) => next + 1 - offset,
            Shape::Between => {
                let mut rejected = self.join.intakes[RIGHT]
                    .refusal(Reason::LIMIT, "too many right rows are kept; raise `max_rows`");
                rejected.time = Timestamp(self.pairs[key].history.words()[0]);
                turn.out.reject(turn.origin, &rejected);
                NEVER
            }
        };
        self.advance(key, floor.saturating_add(self.reach), turn);
        if self.kept[RIGHT] > self.max_rows {
            self.drop_oldest(key, 1, symbols);
            self.pairs[key].floor = floor.max(self.pairs[key].floor);
        }
    }
}

impl Timed for TimeJoin {
    fn intake(&self, input: usize) -> &Intake {
        &self.join.intakes[input]
    }

    fn expect(&self, side: usize, rows: Ahead) {
        let Join { intakes, keys, machine, .. } = &self.join;
        intakes[side].with_keys_ahead((keys, &machine.records), rows, |keys| {
            keys.iter().for_each(|&key| prefetch_all(&self.pairs[key]));
            if side == LEFT {
                machine.records.expect(keys);
            }
            for Pair { waiting, history, .. } in keys.iter().map(|&key| &self.pairs[key]) {
                history.prefetch();
                if side == LEFT {
                    waiting.prefetch();
                }
            }
        });
    }

    #[inline(always)]
    fn apply(&mut self, side: usize, time: i64, row: &[u8], turn: &mut Turn) {
        let Some(Entered { key, is_new }) = self.join.enter(side, row, turn.origin, turn.out)
        else {
            return;
        };
        if is_new {
            let (waiting, history) = Default::default();
            let (complete, used, floor) = (NEVER, NEVER, NEVER);
            self.pairs.push(Pair {
                waiting,
                history,
                complete,
                used,
                floor,
                entered: 0,
                arrivals: 0,
                lane: 0,
                has_alarm: false,
            });
        }
        if side == LEFT {
            self.on_left(key, time, row, turn)
        } else {
            self.on_right(key, time, row, turn)
        }
    }

    #[inline(always)]
    fn wake(&mut self, key: usize, now: i64, turn: &mut Turn) {
        self.pairs[key].has_alarm = false;
        self.advance(key, now, turn);
        self.keep_alarm(key, turn);
    }

    fn tick(&mut self, turn: &mut Turn) {
        self.lose_patience(turn);
    }

    fn finish(&mut self, turn: &mut Turn) {
        let stride = self.strides[LEFT];
        let rows = self.pairs.iter().enumerate().flat_map(|(key, pair)| {
            pair.waiting.words().iter().step_by(stride).map(move |&time| (time, key))
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable();
        rows.into_iter().for_each(|(_, key)| self.release(key, turn));
        self.turns.iter_mut().for_each(VecDeque::clear);
    }
}
