//! A hash table of key numbers that never stops to rehash more than a few hundred of them.
//!
//! It grows by linear hashing: its shards are small tables, which split in two one at a time.

use crate::reserved::Reserved;
use hashbrown::HashTable;

/// The mean keys in a shard. The next to split has twice as many, which still fit its capacity.
const LOAD: usize = 320;
const CAPACITY: usize = 896;

#[derive(Clone, Copy)]
struct Entry {
    hash: u32,
    key: u32,
}

/// A shard's keys agree in their low bits, so it mixes the others in.
#[inline(always)]
fn within_shard(hash: u32) -> u64 {
    let product = u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 32)
}

pub(crate) struct Index {
    shards: Reserved<HashTable<Entry>>,
    /// Covers every shard's number.
    mask: usize,
    len: usize,
    moving: Vec<Entry>,
}

impl Index {
    pub fn new(limit: usize) -> Self {
        let mut shards = Reserved::new(limit / LOAD + 2);
        shards.push(HashTable::new());
        Self { shards, mask: 0, len: 0, moving: Vec::new() }
    }

    #[inline(always)]
    fn shard(&self, hash: u32) -> usize {
        let index = hash as usize & self.mask;
        std::hint::select_unpredictable(index < self.shards.len(), index, index & (self.mask >> 1))
    }

    #[inline(always)]
    pub fn find(&self, hash: u32, matches: impl Fn(usize) -> bool) -> Option<usize> {
        let matches = |entry: &Entry| entry.hash == hash && matches(entry.key as usize);
        let entry = self.shards[self.shard(hash)].find(within_shard(hash), matches)?;
        Some(entry.key as usize)
    }

    #[inline(always)]
    pub fn insert(&mut self, hash: u32, key: usize) {
        self.place(Entry { hash, key: key as u32 });
        self.len += 1;
        if self.len > self.shards.len() * LOAD {
            self.split();
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, hash: u32, key: usize) {
        let (shard, matches) = (self.shard(hash), |entry: &Entry| entry.key as usize == key);
        if let Ok(entry) = self.shards[shard].find_entry(within_shard(hash), matches) {
            entry.remove();
            self.len -= 1;
        }
    }

    #[inline(always)]
    fn place(&mut self, entry: Entry) {
        let (shard, rehash) = (self.shard(entry.hash), |entry: &Entry| within_shard(entry.hash));
        self.shards[shard].insert_unique(rehash(&entry), entry, rehash);
    }

    #[cold]
    fn split(&mut self) {
        let new = self.shards.len();
        self.shards.push(HashTable::with_capacity(CAPACITY));
        self.mask = (new + 1).next_power_of_two() - 1;
        self.moving.extend(self.shards[new & (self.mask >> 1)].drain());
        while let Some(entry) = self.moving.pop() {
            self.place(entry);
        }
    }
}
