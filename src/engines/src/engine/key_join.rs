//! The lookup and left-semi joins, which match on keys alone.

use super::clock::{DEFAULT_MAX_ROWS, NEVER};
use super::intake::Entered;
use super::join::{Draft, Join, LEFT, RIGHT};
use super::{Blueprint, Built, Table, Timing};
use crate::code::Routine;
use crate::config::Setting;
use crate::error::Result;
use crate::expr::{Compiler, Scope};
use crate::reserved::Reserved;
use crate::word::Word;
use crate::{Output, Stage};
use tickweir_schema::{Origin, Reason};
use zerocopy::IntoBytes;

pub(super) const SEMI_KEYS: &[&str] = &["keep", "update_right_table", "max_rows"];
pub(super) const LOOKUP_KEYS: &[&str] = &["inner", "keep_duplicates", "max_rows"];

#[derive(Clone, Copy, PartialEq)]
enum Keep {
    First,
    Last,
    /// The one with the greatest time.
    Newest,
    All,
}

/// What becomes of a left row with no match.
#[derive(Clone, Copy, PartialEq)]
enum Miss {
    Wait,
    Nulls,
    Drop,
}

/// Rows chained in order of arrival, in one pool.
struct Chains {
    /// Each row is the start of the next in its chain, or 0, and then its words.
    pool: Reserved<Word>,
    stride: usize,
    free: Reserved<usize>,
    limit: usize,
}

/// The starts of a chain's first and last rows, or zeros.
type Chain = [usize; 2];

impl Chains {
    /// Room for a row at the end of a chain, unless the pool is full.
    fn append(&mut self, chain: &mut Chain) -> Option<&mut [Word]> {
        let start = self.free.pop().unwrap_or(self.pool.len());
        if start > self.limit * self.stride {
            return None;
        }
        self.pool.resize(start + self.stride, 0);
        self.pool[start] = 0;
        if chain[0] == 0 {
            chain[0] = start
        } else {
            self.pool[chain[1]] = start as Word
        }
        chain[1] = start;
        Some(&mut self.pool[start + 1..])
    }

    fn starts(&self, chain: Chain) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(chain[0]), |&start| Some(self.pool[start] as usize))
            .take_while(|&start| start > 0)
    }
}

struct KeyJoin {
    join: Join,
    /// For a left row that has just come, and for one that has waited.
    publish: [Routine; 2],
    keep: Keep,
    miss: Miss,
    /// For each key, the time of its right row, or `NEVER` if it has none, and then that row.
    latest: Reserved<Word>,
    stride: usize,
    /// By key: its waiting left rows, or with `Keep::All` its right rows.
    chain_of: Reserved<Chain>,
    chains: Chains,
}

pub(super) fn build(blueprint: Blueprint, compiler: Compiler) -> Result<Built> {
    let config = blueprint.config;
    let (schema, draft) = Draft::new(blueprint, compiler, Scope::stateful(&[LEFT, RIGHT]), false)?;
    let miss = if config.flag("inner", false)? { Miss::Drop } else { Miss::Nulls };
    let (keep, miss) = match config.either("keep", ["first", "last"], "update_right_table")? {
        keep if config.require("kind")?.is("left_semi_join") => {
            (if keep == "first" { Keep::First } else { Keep::Last }, Miss::Wait)
        }
        _ if config.flag("keep_duplicates", false)? => (Keep::All, Miss::Drop),
        _ => (if config.get("right_time").is_some() { Keep::Newest } else { Keep::Last }, miss),
    };
    let timing = if miss == Miss::Wait {
        Timing::Unordered
    } else {
        Timing::of_input(blueprint, LEFT, &draft.intakes[LEFT])
    };
    let at_once = draft.publishing(Some(LEFT), || ());
    let publish =
        [at_once, if miss == Miss::Wait { draft.publishing(None, || ()) } else { at_once }];
    let join = draft.link(blueprint)?;
    let limit = config.read("max_rows", Setting::count)?.unwrap_or(DEFAULT_MAX_ROWS);
    let stride = 1 + join.widths[if keep == Keep::All { RIGHT } else { LEFT }];
    let mut chains = Chains {
        pool: Reserved::new(1 + limit * stride),
        stride,
        free: Reserved::new(limit),
        limit,
    };
    chains.pool.push(0);
    let stride = 1 + join.widths[RIGHT];
    let (latest, chain_of) = (Reserved::new(join.keys.limit * stride), join.keys.each());
    let engine = KeyJoin { join, publish, keep, miss, latest, stride, chain_of, chains };
    Ok((Table { schema, timing }, Box::new(engine)))
}

impl KeyJoin {
    #[inline(never)]
    fn add_key(&mut self) {
        self.latest.resize(self.latest.len() + self.stride, NEVER);
        self.chain_of.push([0; 2]);
    }

    #[inline(never)]
    fn chain(&mut self, side: usize, key: usize, row: &[u8], origin: &Origin, out: &mut Output) {
        match self.chains.append(&mut self.chain_of[key]) {
            Some(words) => self.join.save(side, row, words, out.symbols()),
            None => self.join.intakes[side].reject(
                row,
                Reason::LIMIT,
                "too many rows are kept; raise `max_rows`",
                origin,
                out,
            ),
        }
    }

    #[inline(never)]
    fn publish_duplicates(&mut self, key: usize, row: &[u8], origin: &Origin, out: &mut Output) {
        for start in self.chains.starts(self.chain_of[key]) {
            let pair = (row, Some(&self.chains.pool[start + 1..]));
            self.join.publish(self.publish[0], key, pair, origin, out);
        }
    }

    #[inline(never)]
    fn publish_waiting(&mut self, key: usize, origin: &Origin, out: &mut Output) {
        let mut next = std::mem::take(&mut self.chain_of[key])[0];
        while next > 0 {
            let (left, right) =
                (&self.chains.pool[next + 1..], &self.latest[key * self.stride + 1..]);
            self.join.publish(self.publish[1], key, (left.as_bytes(), Some(right)), origin, out);
            self.chains.free.push(next);
            next = self.chains.pool[next] as usize;
        }
    }

    #[inline(always)]
    fn on_left(&mut self, key: usize, row: &[u8], origin: &Origin, out: &mut Output) {
        let latest = &self.latest[key * self.stride..];
        let right = match self.miss {
            _ if latest[0] != NEVER => Some(&latest[1..]),
            Miss::Nulls => None,
            Miss::Wait => return self.chain(LEFT, key, row, origin, out),
            Miss::Drop => return self.publish_duplicates(key, row, origin, out),
        };
        self.join.publish(self.publish[0], key, (row, right), origin, out);
    }

    #[inline(always)]
    fn on_right(&mut self, key: usize, row: &[u8], origin: &Origin, out: &mut Output) {
        let latest = &mut self.latest[key * self.stride..];
        let time = match self.keep {
            Keep::All => return self.chain(RIGHT, key, row, origin, out),
            Keep::First if latest[0] != NEVER => return,
            Keep::Newest => {
                self.join.intakes[RIGHT].time.and_then(|time| time.read(row)).unwrap_or(NEVER + 1)
            }
            _ => 0,
        };
        if time < latest[0] {
            return;
        }
        let is_first = std::mem::replace(&mut latest[0], time) == NEVER;
        self.join.save(RIGHT, row, &mut latest[1..], out.symbols());
        if is_first {
            self.publish_waiting(key, origin, out);
        }
    }

    #[inline(never)]
    fn apply(&mut self, input: usize, origin: &Origin, row: &[u8], out: &mut Output) {
        let side = input.min(RIGHT);
        let Some(Entered { key, is_new }) = self.join.enter(side, row, origin, out) else { return };
        if is_new {
            self.add_key();
        }
        if side == LEFT {
            self.on_left(key, row, origin, out)
        } else {
            self.on_right(key, row, origin, out)
        }
    }

    /// The key of a row, if that is plain to see and the key has a right row.
    #[inline(always)]
    fn matched_key(&self, side: usize, row: &[u8]) -> Option<usize> {
        let key = self.join.intakes[side].shortcut.key(&self.join.keys, row)?;
        (*self.latest.get(key * self.stride)? != NEVER).then_some(key)
    }
}

impl Stage for KeyJoin {
    fn on_row(&mut self, input: usize, origin: &Origin, row: &[u8], out: &mut Output) {
        // The commonest rows need few registers, so the rest is kept out of line.
        if input == LEFT
            && let Some(key) = self.matched_key(LEFT, row)
        {
            let pair = (row, Some(&self.latest[key * self.stride + 1..]));
            return self.join.publish(self.publish[0], key, pair, origin, out);
        }
        if input == RIGHT
            && self.keep == Keep::Last
            && let Some(key) = self.matched_key(RIGHT, row)
        {
            return self.join.save(
                RIGHT,
                row,
                &mut self.latest[key * self.stride + 1..],
                out.symbols(),
            );
        }
        self.apply(input, origin, row, out);
    }

    fn on_clock(&mut self, input: usize, origin: &Origin, out: &mut Output) {
        if input == LEFT && self.miss != Miss::Wait {
            out.promise(origin);
        }
    }
}
