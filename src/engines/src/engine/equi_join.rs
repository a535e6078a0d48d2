//! The equi join: rows of either side match on their keys and their time.

use super::clock::{DEFAULT_MAX_ROWS, NEVER};
use super::join::{Join, LEFT, RIGHT};
use super::{Blueprint, Built, Table, Timing};
use crate::config::Setting;
use crate::error::Result;
use crate::expr::{Compiler, Scope, renew};
use crate::word::Word;
use crate::{Output, Stage};
use std::collections::VecDeque;
use tickweir_schema::{Origin, Reason, Timestamp};

pub(super) const KEYS: &[&str] = &["garbage_size", "max_delay", "max_rows"];

/// The row that came first, and waits for those of the other side.
#[derive(Clone, Copy)]
struct Stored {
    time: i64,
    side: u8,
    is_matched: bool,
}

#[derive(Default)]
struct Side {
    /// The keys of its stored rows, oldest first.
    keys: VecDeque<u32>,
    /// The lesser of its last two times, which one wild stamp cannot move, and the last.
    reached: i64,
    previous: i64,
    /// The latest time of a row that was given up before it had a match.
    abandoned: i64,
}

struct EquiJoin {
    join: Join,
    sides: [Side; 2],
    stored: Vec<Stored>,
    rows: Vec<Word>,
    stride: usize,
    garbage_size: usize,
    max_delay: i64,
    max_rows: usize,
}

pub(super) fn build(blueprint: Blueprint, compiler: Compiler) -> Result<Built> {
    let config = blueprint.config;
    let (schema, join) = Join::new(blueprint, compiler, Scope::stateless(&[LEFT, RIGHT]), true)?;
    let time = join.intakes[LEFT].require_time(&blueprint.inputs[LEFT].schema)?;
    if join.intakes[RIGHT].require_time(&blueprint.inputs[RIGHT].schema)?.kind() != time.kind() {
        return Err(config.error("right", "the two sides' times differ in type"));
    }
    let usual_delay = if time.is_timestamp { 3 * Timestamp::SECOND } else { 3_000 };
    let side = || Side { reached: NEVER, previous: NEVER, abandoned: NEVER, ..Side::default() };
    let engine = EquiJoin {
        stride: join.regs[LEFT].len().max(join.regs[RIGHT].len()),
        join,
        sides: [side(), side()],
        stored: Vec::new(),
        rows: Vec::new(),
        garbage_size: config.read("garbage_size", Setting::count)?.unwrap_or(5_000),
        max_delay: config.read("max_delay", |setting| time.delay(setting))?.unwrap_or(usual_delay),
        max_rows: config.read("max_rows", Setting::count)?.unwrap_or(DEFAULT_MAX_ROWS),
    };
    Ok((Table { schema, timing: Timing::Unordered }, Box::new(engine)))
}

impl EquiJoin {
    /// Forgets a side's oldest rows, once they have matched or the other side has left them behind.
    fn collect_garbage(&mut self, side: usize) {
        let horizon = self.sides[1 - side].reached.saturating_sub(self.max_delay);
        let Side { keys, abandoned, .. } = &mut self.sides[side];
        while keys.len() > self.garbage_size.min(self.max_rows) {
            let Stored { time, is_matched, .. } = self.stored[keys[0] as usize];
            if !is_matched && time >= horizon && keys.len() <= self.max_rows {
                break;
            }
            if !is_matched {
                *abandoned = time.max(*abandoned);
            }
            self.join.keys.remove(keys[0] as usize);
            keys.pop_front();
        }
    }
}

impl Stage for EquiJoin {
    fn on_row(&mut self, input: usize, origin: &Origin, row: &[u8], out: &mut Output) {
        let (side, other) = if input == LEFT { (LEFT, RIGHT) } else { (RIGHT, LEFT) };
        let intake = &self.join.intakes[side];
        let Some(time) = intake.time.and_then(|time| time.read(row)) else {
            return intake.reject_time(row, origin, out);
        };
        let Side { reached, previous, .. } = &mut self.sides[side];
        *reached = time.min(std::mem::replace(previous, time));
        if !self.join.admit(side, row, out) {
            return;
        }
        if let Some(key) = self.join.find(side) {
            let words = &mut self.rows[key * self.stride..];
            if usize::from(self.stored[key].side) == side {
                return self.join.save(side, words);
            }
            self.stored[key].is_matched = true;
            self.join.restore(other, words);
            return self.join.publish(key, origin, out);
        }
        if time <= self.sides[other].abandoned {
            let detail = "its match may have been forgotten; raise `max_delay`";
            return self.join.intakes[side].reject(row, Reason::LATE, detail, origin, out);
        }
        let Some(key) = self.join.add_key(side, row, origin, out) else { return };
        renew(&mut self.stored, key, Stored { time, side: side as u8, is_matched: false });
        self.rows.resize(self.stored.len() * self.stride, 0);
        self.join.save(side, &mut self.rows[key * self.stride..]);
        self.sides[side].keys.push_back(key as u32);
        self.collect_garbage(side);
    }
}
