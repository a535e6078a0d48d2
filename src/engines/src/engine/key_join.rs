//! The lookup and left-semi joins, which match on keys alone.

use super::clock::{DEFAULT_MAX_ROWS, NEVER};
use super::join::{Join, LEFT, RIGHT};
use super::{Blueprint, Built, Table, Timing};
use crate::config::Setting;
use crate::error::Result;
use crate::expr::{Compiler, Scope};
use crate::word::Word;
use crate::{Output, Stage};
use tickweir_schema::{Origin, Reason};

pub(super) const SEMI_KEYS: &[&str] = &["keep", "max_rows"];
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
    pool: Vec<Word>,
    stride: usize,
    free: Vec<usize>,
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
        self.pool.resize(self.pool.len().max(start + self.stride), 0);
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
    keep: Keep,
    miss: Miss,
    /// For each key, the time of its right row, or `NEVER` if it has none, and then that row.
    latest: Vec<Word>,
    stride: usize,
    /// By key: its waiting left rows, or with `Keep::All` its right rows.
    chain_of: Vec<Chain>,
    chains: Chains,
}

pub(super) fn build(blueprint: Blueprint, compiler: Compiler) -> Result<Built> {
    let config = blueprint.config;
    let (schema, join) = Join::new(blueprint, compiler, Scope::stateful(&[LEFT, RIGHT]), false)?;
    let miss = if config.flag("inner", false)? { Miss::Drop } else { Miss::Nulls };
    let (keep, miss) = match config.choice("keep", &["first", "last"])? {
        keep if config.require("kind")?.is("left_semi_join") => {
            (if keep == "first" { Keep::First } else { Keep::Last }, Miss::Wait)
        }
        _ if config.flag("keep_duplicates", false)? => (Keep::All, Miss::Drop),
        _ => (if config.get("right_time").is_some() { Keep::Newest } else { Keep::Last }, miss),
    };
    let timing = if miss == Miss::Wait {
        Timing::Unordered
    } else {
        Timing::of_input(blueprint, LEFT, &join.intakes[LEFT])
    };
    let chains = Chains {
        pool: vec![0],
        stride: 1 + join.regs[if keep == Keep::All { RIGHT } else { LEFT }].len(),
        free: Vec::new(),
        limit: config.read("max_rows", Setting::count)?.unwrap_or(DEFAULT_MAX_ROWS),
    };
    let stride = 1 + join.regs[RIGHT].len();
    let engine =
        KeyJoin { join, keep, miss, latest: Vec::new(), stride, chain_of: Vec::new(), chains };
    Ok((Table { schema, timing }, Box::new(engine)))
}

impl KeyJoin {
    #[inline(never)]
    fn add_key(
        &mut self,
        side: usize,
        row: &[u8],
        origin: &Origin,
        out: &mut Output,
    ) -> Option<usize> {
        let key = self.join.add_key(side, row, origin, out)?;
        self.latest.resize((key + 1) * self.stride, NEVER);
        self.chain_of.push([0; 2]);
        Some(key)
    }

    fn chain(&mut self, side: usize, key: usize, row: &[u8], origin: &Origin, out: &mut Output) {
        match self.chains.append(&mut self.chain_of[key]) {
            Some(words) => self.join.save(side, words),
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
    fn publish_chain(&mut self, side: usize, key: usize, origin: &Origin, out: &mut Output) {
        for start in self.chains.starts(self.chain_of[key]) {
            self.join.restore(side, &self.chains.pool[start + 1..]);
            self.join.publish(key, origin, out);
        }
    }

    #[inline(always)]
    fn on_left(&mut self, key: usize, row: &[u8], origin: &Origin, out: &mut Output) {
        let latest = &self.latest[key * self.stride..];
        match self.miss {
            _ if latest[0] != NEVER => self.join.restore(RIGHT, &latest[1..]),
            Miss::Nulls => self.join.restore_no_match(),
            Miss::Wait => return self.chain(LEFT, key, row, origin, out),
            Miss::Drop => return self.publish_chain(RIGHT, key, origin, out),
        }
        self.join.publish(key, origin, out);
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
        self.join.save(RIGHT, &mut latest[1..]);
        if is_first {
            self.publish_chain(LEFT, key, origin, out);
            let mut next = std::mem::take(&mut self.chain_of[key])[0];
            while next > 0 {
                self.chains.free.push(next);
                next = self.chains.pool[next] as usize;
            }
        }
    }
}

impl Stage for KeyJoin {
    fn on_row(&mut self, input: usize, origin: &Origin, row: &[u8], out: &mut Output) {
        let side = input.min(RIGHT);
        if !self.join.admit(side, row, out) {
            return;
        }
        let Some(key) = self.join.find(side).or_else(|| self.add_key(side, row, origin, out))
        else {
            return;
        };
        if side == LEFT {
            self.on_left(key, row, origin, out)
        } else {
            self.on_right(key, row, origin, out)
        }
    }

    fn on_clock(&mut self, input: usize, origin: &Origin, out: &mut Output) {
        if input == LEFT && self.miss != Miss::Wait {
            out.promise(origin);
        }
    }
}
