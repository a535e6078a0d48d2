//! The equi join: rows of either side match on their keys and their time.

use super::clock::{DEFAULT_MAX_ROWS, NEVER};
use super::intake::Found;
use super::join::{Draft, Join, LEFT, RIGHT};
use super::{Blueprint, Built, Table, Timing};
use crate::code::Routine;
use crate::config::Setting;
use crate::error::Result;
use crate::expr::{Compiler, Scope};
use crate::reserved::Reserved;
use crate::ring::LongQueue;
use crate::word::Word;
use crate::{Output, Stage};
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
    keys: LongQueue<u32>,
    /// The lesser of its last two times, which one wild stamp cannot move, and the last.
    reached: i64,
    previous: i64,
    /// The latest time of a row that was given up before it had a match.
    abandoned: i64,
}

struct EquiJoin {
    join: Join,
    sides: [Side; 2],
    /// By the side of the row that completes a pair.
    publish: [Routine; 2],
    stored: Reserved<Stored>,
    rows: Reserved<Word>,
    stride: usize,
    garbage_size: usize,
    max_delay: i64,
    max_rows: usize,
}

pub(super) fn build(blueprint: Blueprint, compiler: Compiler) -> Result<Built> {
    let config = blueprint.config;
    let (schema, draft) = Draft::new(blueprint, compiler, Scope::stateless(&[LEFT, RIGHT]), true)?;
    let publish = [LEFT, RIGHT].map(|side| draft.publishing(Some(side), || ()));
    let join = draft.link(blueprint)?;
    let time = join.intakes[LEFT].require_time(&blueprint.inputs[LEFT].schema)?;
    if join.intakes[RIGHT].require_time(&blueprint.inputs[RIGHT].schema)?.kind() != time.kind() {
        return Err(config.error("right", "the two sides' times differ in type"));
    }
    let usual_delay = if time.is_timestamp { 3 * Timestamp::SECOND } else { 3_000 };
    let side = || Side { reached: NEVER, previous: NEVER, abandoned: NEVER, ..Side::default() };
    let stride = join.widths[LEFT].max(join.widths[RIGHT]);
    let engine = EquiJoin {
        stored: join.keys.each(),
        rows: Reserved::new(join.keys.limit * stride),
        stride,
        join,
        sides: [side(), side()],
        publish,
        garbage_size: config.read("garbage_size", Setting::count)?.unwrap_or(5_000),
        max_delay: config.read("max_delay", |setting| time.delay(setting))?.unwrap_or(usual_delay),
        max_rows: config.read("max_rows", Setting::count)?.unwrap_or(DEFAULT_MAX_ROWS),
    };
    Ok((Table { schema, timing: Timing::Unordered }, Box::new(engine)))
}

impl EquiJoin {
    /// Forgets a side's oldest rows, once they have matched or the other side has left them behind.
    #[inline(always)]
    fn collect_garbage(&mut self, side: usize) {
        let horizon = self.sides[1 - side].reached.saturating_sub(self.max_delay);
        let Side { keys, abandoned, .. } = &mut self.sides[side];
        while keys.len() > self.garbage_size.min(self.max_rows) {
            let is_full = keys.len() > self.max_rows;
            let is_spent = |key: u32| {
                let Stored { time, is_matched, .. } = self.stored[key as usize];
                is_matched || time < horizon || is_full
            };
            let Some(key) = keys.pop_if(is_spent) else { break };
            if let Stored { time, is_matched: false, .. } = self.stored[key as usize] {
                *abandoned = time.max(*abandoned);
            }
            self.join.keys.remove(&self.join.machine.records, key as usize);
        }
    }

    #[inline(always)]
    fn apply(&mut self, [side, other]: [usize; 2], origin: &Origin, row: &[u8], out: &mut Output) {
        let intake = &self.join.intakes[side];
        let Some(time) = intake.time.and_then(|time| time.read(row)) else {
            return intake.reject_time(row, origin, out);
        };
        let Side { reached, previous, .. } = &mut self.sides[side];
        *reached = time.min(std::mem::replace(previous, time));
        let Join { intakes, keys, machine, .. } = &mut self.join;
        match intakes[side].find(keys, machine, row, out.symbols()) {
            Found::Filtered => return,
            Found::Key(key) => {
                let words = &mut self.rows[key * self.stride..];
                if usize::from(self.stored[key].side) == side {
                    let detail = "it repeats a stored row's keys and time; only the later is kept";
                    intakes[side].reject(row, Reason::LIMIT, detail, origin, out);
                    return self.join.save(side, row, words, out.symbols());
                }
                self.stored[key].is_matched = true;
                return self.join.publish(self.publish[side], key, (row, Some(words)), origin, out);
            }
            Found::Missing => {}
        }
        if time <= self.sides[other].abandoned {
            let detail = "its match may have been forgotten; raise `max_delay`";
            return intakes[side].reject(row, Reason::LATE, detail, origin, out);
        }
        let Some(key) = intakes[side].add_key(keys, machine, row, origin, out) else { return };
        self.stored.renew(key, Stored { time, side: side as u8, is_matched: false });
        self.rows.resize(self.stored.len() * self.stride, 0);
        self.join.save(side, row, &mut self.rows[key * self.stride..], out.symbols());
        self.sides[side].keys.push(key as u32);
        self.collect_garbage(side);
    }
}

impl Stage for EquiJoin {
    fn on_row(&mut self, input: usize, origin: &Origin, row: &[u8], out: &mut Output) {
        match input {
            LEFT => self.apply([LEFT, RIGHT], origin, row, out),
            _ => self.apply([RIGHT, LEFT], origin, row, out),
        }
    }
}
