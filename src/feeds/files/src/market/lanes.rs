//! The first half of the sort: ticks go to lanes, and each lane's to sorted runs.
//!
//! A lane is what has one order: a channel, or a symbol where there is no channel or no sequence
//! number. A file that is already in order gives each lane one run, and is never sorted.

use super::spool::{Run, Spool};
use foldhash::HashMap;
use std::io;
use tickweir_schema::{Exchange, NULL_I32, NULL_I64, SymbolId, Tick};

/// So many ticks in order are packed at once, while they are still in the cache.
const EAGER_TICKS: usize = 4096;

/// The file that ticks come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Origin {
    pub file: usize,
    /// Whether the file has orders alone.
    pub is_orders: bool,
    /// Whether it is its day's only file, so that ticks without numbers can keep its very order.
    pub is_alone: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Channel(Exchange, i32),
    Symbol(SymbolId),
    WholeFile,
}

pub(super) struct Lane {
    pub has_seq: bool,
    pub runs: Vec<(Origin, Run)>,
    pending: Vec<Tick>,
    /// The file being read, if it has added to this lane.
    origin: Option<Origin>,
}

#[derive(Clone, Copy, Default)]
struct Stock {
    amount: i64,
    /// Its first tick's channel, and whether that had a number.
    shape: Option<(i32, bool)>,
    lane: Option<u32>,
}

/// Why a tick cannot join its day.
pub(super) enum Misfit {
    Amount,
    Seq,
    Channel,
}

/// One day's ticks.
#[derive(Default)]
pub(super) struct Lanes {
    pub lanes: Vec<Lane>,
    index: HashMap<Key, u32>,
    stocks: Vec<Stock>,
    /// The lanes to which the file being read has added.
    touched: Vec<u32>,
    /// Ticks for which the lanes have made room.
    pub room: usize,
}

impl Lanes {
    /// Checks a tick against the earlier ones of its stock.
    #[inline]
    pub fn admit(&mut self, tick: &Tick) -> Result<(), Misfit> {
        if self.stocks.len() <= tick.sym.index() {
            self.stocks.resize(tick.sym.index() + 1, Stock::default());
        }
        let stock = &mut self.stocks[tick.sym.index()];
        let shape = (tick.channel, tick.seq != NULL_I64);
        if stock.shape != Some(shape) {
            match stock.shape.replace(shape) {
                Some((_, had_seq)) if had_seq != shape.1 => return Err(Misfit::Seq),
                Some((channel, true)) if channel.min(shape.0) == NULL_I32 => {
                    return Err(Misfit::Channel);
                }
                _ => stock.lane = None,
            }
        }
        let amount = if tick.kind == tickweir_schema::Kind::TRADE { tick.amount().0 } else { 0 };
        stock.amount = stock.amount.checked_add(amount).ok_or(Misfit::Amount)?;
        Ok(())
    }

    /// Adds a tick that has been admitted.
    #[inline]
    pub fn push(&mut self, tick: &Tick, origin: Origin, spool: &mut Spool) -> io::Result<()> {
        let lane = match self.stocks[tick.sym.index()].lane {
            Some(lane) => lane,
            None => self.find_lane(tick, origin),
        };
        let (index, lane) = (lane, &mut self.lanes[lane as usize]);
        if lane.origin.is_none() {
            lane.origin = Some(origin);
            self.touched.push(index);
        }
        let room = lane.pending.capacity();
        lane.pending.push(*tick);
        self.room += lane.pending.capacity() - room;
        if lane.pending.len() == EAGER_TICKS && lane.is_in_order() {
            lane.pack(spool)?;
        }
        Ok(())
    }

    #[cold]
    fn find_lane(&mut self, tick: &Tick, origin: Origin) -> u32 {
        let has_seq = tick.seq != NULL_I64;
        let key = match has_seq {
            true if tick.channel != NULL_I32 => Key::Channel(tick.exchange, tick.channel),
            false if origin.is_alone => Key::WholeFile,
            _ => Key::Symbol(tick.sym),
        };
        let lane = *self.index.entry(key).or_insert_with(|| {
            self.lanes.push(Lane { has_seq, runs: Vec::new(), pending: Vec::new(), origin: None });
            self.lanes.len() as u32 - 1
        });
        *self.stocks[tick.sym.index()].lane.insert(lane)
    }

    /// Packs what a file has left pending, so that the next file's ticks use the same memory.
    pub fn end_file(&mut self, spool: &mut Spool) -> io::Result<()> {
        for index in self.touched.drain(..) {
            let lane = &mut self.lanes[index as usize];
            lane.pack(spool)?;
            self.room -= std::mem::take(&mut lane.pending).capacity();
            lane.origin = None;
        }
        Ok(())
    }

    /// Moves every pending tick to the spool, and frees its room.
    pub fn pack(&mut self, spool: &mut Spool) -> io::Result<()> {
        for &index in &self.touched {
            let lane = &mut self.lanes[index as usize];
            lane.pack(spool)?;
            lane.pending = Vec::new();
        }
        self.room = 0;
        Ok(())
    }
}

impl Lane {
    fn is_in_order(&self) -> bool {
        self.pending.is_sorted_by_key(|tick| tick.seq)
    }

    fn pack(&mut self, spool: &mut Spool) -> io::Result<()> {
        if !self.is_in_order() {
            // Moving small keys beats moving ticks, and the index keeps duplicates in file order.
            let key = |(index, tick): (usize, &Tick)| (tick.seq as u64) << 32 | index as u64;
            let mut keys: Vec<u64> = self.pending.iter().enumerate().map(key).collect();
            keys.sort_unstable();
            let sorted =
                keys.iter().map(|&key| self.pending[key as u32 as usize]).collect::<Vec<_>>();
            self.pending.copy_from_slice(&sorted);
        }
        let (Some(first), Some(source)) = (self.pending.first(), self.origin) else {
            return Ok(());
        };
        let continues = |(origin, run): &(Origin, Run)| {
            if self.has_seq { run.last.seq <= first.seq } else { origin.file == source.file }
        };
        if !self.runs.last().is_some_and(continues) {
            self.runs.push((source, Run::new()));
        }
        let (_, run) = self.runs.last_mut().expect("a run was just made");
        spool.append(run, &self.pending)?;
        self.pending.clear();
        Ok(())
    }
}
