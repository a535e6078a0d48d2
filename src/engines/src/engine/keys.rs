//! Numbers the keys of an engine from 0, so that all state can live in plain arrays.

use super::Blueprint;
use crate::code::{Cells, Graph, Records};
use crate::config::Setting;
use crate::error::Result;
use crate::expr::{Saved, Val};
use crate::index::Index;
use crate::reserved::Reserved;
use crate::word::Word;
use foldhash::fast::FixedState;
use std::hash::BuildHasher;
use tickweir_schema::ColumnType;

/// Enough for every order of a day's whole market.
const DEFAULT_LIMIT: usize = 200_000_000;
const MANY_SYMBOLS: usize = 1 << 20;

pub(super) struct Keys {
    /// One more than the key of each symbol or label, if the key is one such column or none.
    direct: Vec<u32>,
    hashed: Option<Index>,
    values: Saved,
    /// Where a key's record has its values.
    cells: Cells,
    free: Reserved<u32>,
    pub limit: usize,
}

#[inline(always)]
fn hash(values: &[Word]) -> u32 {
    let hasher = FixedState::default();
    (match *values {
        [only] => hasher.hash_one(only),
        [first, second] => hasher.hash_one((first, second)),
        _ => hasher.hash_one(values),
    }) as u32
}

/// Null becomes 0, which no symbol or label is.
#[inline(always)]
fn direct_index(values: &[Word]) -> u32 {
    values.first().map_or(0, |&word| word as u32)
}

impl Keys {
    pub fn new(blueprint: Blueprint, graph: &Graph, values: Vec<Val>) -> Result<Self> {
        let is_small = |value: &Val| matches!(value.kind, ColumnType::Symbol | ColumnType::Enum(_));
        let is_direct = values.len() <= 1 && values.iter().all(is_small);
        let symbols = blueprint.context.max_symbols;
        let limit = blueprint.config.read("max_keys", Setting::count)?.unwrap_or(DEFAULT_LIMIT);
        let limit = if is_direct { limit.min(symbols.max(MANY_SYMBOLS) + 1) } else { limit };
        Ok(Self {
            direct: vec![0; if is_direct { symbols.min(MANY_SYMBOLS) + 1 } else { 0 }],
            hashed: (!is_direct).then(|| Index::new(limit)),
            cells: graph.key_cells(&vec![0; values.len()]),
            values: Saved(values),
            free: Reserved::new(limit),
            limit,
        })
    }

    /// Room for something that every key has.
    pub fn each<T>(&self) -> Reserved<T> {
        Reserved::new(self.limit)
    }

    /// Lets a routine use the key's values where no row gives them.
    pub fn recall(&self, graph: &Graph) {
        self.values.restore(graph, self.cells.start());
    }

    #[inline(always)]
    pub fn by_id(&self, id: u32) -> Option<usize> {
        (*self.direct.get(id as usize)? as usize).checked_sub(1)
    }

    #[inline(always)]
    pub fn find(&self, records: &Records, values: &[Word]) -> Option<usize> {
        let Some(index) = &self.hashed else { return self.by_id(direct_index(values)) };
        index.find(hash(values), |key| records.read(key, self.cells).iter().eq(values))
    }

    /// Adds a key that is not there, with a fresh record, unless there are too many. Its number is
    /// the next new one, or one that was removed.
    #[inline(always)]
    pub fn insert(&mut self, records: &mut Records, values: &[Word]) -> Option<usize> {
        let key = match self.free.pop() {
            Some(key) => key as usize,
            None if records.is_full() => return None,
            None => records.len(),
        };
        records.renew(key);
        records.write(key, self.cells, values);
        if let Some(index) = &mut self.hashed {
            index.insert(hash(values), key);
        } else {
            let index = direct_index(values) as usize;
            self.direct.resize(self.direct.len().max(index + 1), 0);
            self.direct[index] = key as u32 + 1;
        }
        Some(key)
    }

    #[inline(always)]
    pub fn remove(&mut self, records: &Records, key: usize) {
        let values = records.read(key, self.cells);
        match &mut self.hashed {
            Some(index) => index.remove(hash(values), key),
            None => self.direct[direct_index(values) as usize] = 0,
        }
        self.free.push(key as u32);
    }

    pub fn len(&self, records: &Records) -> usize {
        records.len() - self.free.len()
    }
}
