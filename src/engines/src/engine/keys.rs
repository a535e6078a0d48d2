//! Numbers the keys of an engine from 0, so that all state can live in plain arrays.

use super::Blueprint;
use crate::config::Setting;
use crate::error::Result;
use crate::expr::{Reg, RegisterFile, Registers, Val};
use crate::word::Word;
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use std::hash::{BuildHasher, Hasher};
use tickweir_schema::ColumnType;

/// Enough for every order of a day's whole market.
const DEFAULT_LIMIT: usize = 200_000_000;

pub(super) struct Keys {
    /// One more than the key of each symbol or label, if the key is one such column or none.
    direct: Option<Vec<u32>>,
    hashed: HashTable<u32>,
    /// The values of each key, `width` at a time.
    words: Vec<Word>,
    width: usize,
    issued: usize,
    free: Vec<u32>,
    limit: usize,
}

fn hash(words: impl Iterator<Item = Word>) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    words.for_each(|word| hasher.write_i64(word));
    hasher.finish()
}

/// Null becomes 0, which no symbol or label is.
#[inline(always)]
fn direct_index(first: Option<Word>) -> usize {
    first.unwrap_or(0) as u32 as usize
}

impl Keys {
    pub fn new(blueprint: Blueprint, values: &[Val]) -> Result<Self> {
        let is_small = |value: &Val| matches!(value.kind, ColumnType::Symbol | ColumnType::Enum(_));
        let is_direct = values.len() <= 1 && values.iter().all(is_small);
        Ok(Self {
            direct: is_direct.then(|| vec![0; blueprint.context.max_symbols.min(1 << 20) + 1]),
            hashed: HashTable::new(),
            words: Vec::new(),
            width: values.len(),
            issued: 0,
            free: Vec::new(),
            limit: blueprint.config.read("max_keys", Setting::count)?.unwrap_or(DEFAULT_LIMIT),
        })
    }

    /// The key whose values are in `regs`.
    #[inline(always)]
    pub fn find(&self, regs: &[Reg], registers: &Registers) -> Option<usize> {
        match &self.direct {
            Some(direct) => {
                let index = direct_index(regs.first().map(|&reg| registers[reg]));
                (*direct.get(index)? as usize).checked_sub(1)
            }
            None => self.find_hashed(regs, registers),
        }
    }

    fn find_hashed(&self, regs: &[Reg], registers: &Registers) -> Option<usize> {
        let values = || regs.iter().map(|&reg| registers[reg]);
        let matches = |&key: &u32| values().eq(self.values(key as usize).iter().copied());
        self.hashed.find(hash(values()), matches).map(|&key| key as usize)
    }

    /// Adds a key that is not there, unless there are too many. Its number is the next new one,
    /// or one that was removed.
    pub fn insert(&mut self, regs: &[Reg], registers: &Registers) -> Option<usize> {
        if self.len() == self.limit {
            return None;
        }
        let key = self.free.pop().map_or(self.issued, |key| key as usize);
        if key == self.issued {
            self.issued += 1;
            self.words.resize(self.issued * self.width, 0);
        }
        let (words, width) = (&mut self.words, self.width);
        registers.gather(regs, &mut words[key * width..]);
        let values = |key: usize| words[key * width..][..width].iter().copied();
        if let Some(direct) = &mut self.direct {
            let index = direct_index(values(key).next());
            direct.resize(direct.len().max(index + 1), 0);
            direct[index] = key as u32 + 1;
        } else {
            self.hashed
                .insert_unique(hash(values(key)), key as u32, |&key| hash(values(key as usize)));
        }
        Some(key)
    }

    pub fn remove(&mut self, key: usize) {
        let (first, hash) =
            (self.values(key).first().copied(), hash(self.values(key).iter().copied()));
        if let Some(direct) = &mut self.direct {
            direct[direct_index(first)] = 0;
        } else if let Ok(entry) = self.hashed.find_entry(hash, |&other| other as usize == key) {
            entry.remove();
        }
        self.free.push(key as u32);
    }

    #[inline]
    pub fn values(&self, key: usize) -> &[Word] {
        &self.words[key * self.width..][..self.width]
    }

    pub fn len(&self) -> usize {
        self.issued - self.free.len()
    }
}
