//! A hash table that grows one small segment at a time (extendible hashing).
//!
//! Values stay put in a slab, where recent ones share cache lines. The index holds only a hash and
//! an id for each. A hash's low bits choose a segment through the directory, and its high bits a
//! place in that segment, from which probing is linear.

use super::{PagePool, Slab, prefetch};
use foldhash::quality::RandomState;
use std::hash::{BuildHasher, Hash};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const PLACE_BITS: u32 = 11;
const PLACES: usize = 1 << PLACE_BITS;
const SPLIT_AT: u16 = (PLACES * 5 / 8) as u16;
const MAX_DEPTH: u8 = (u32::BITS - PLACE_BITS) as u8;
/// Sixteen segments keep one stock's orders sparse, and fit the second-level cache.
const FIRST_DEPTH: u8 = 4;

pub(crate) trait Keyed: FromBytes + IntoBytes {
    type Key: Copy + Eq + Hash;

    fn key(&self) -> Self::Key;
}

/// Empty if `id` is 0.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Entry {
    hash: u32,
    id: u32,
}

#[derive(Clone, Copy, Default)]
struct Load {
    entries: u16,
    /// How many low bits the segment's hashes share.
    depth: u8,
}

/// Where a key is, or would go. It is valid until the table next changes.
#[derive(Clone, Copy)]
pub(crate) struct Probe {
    hash: u32,
    segment: u32,
    place: usize,
    /// The value's id, or 0 if there is none.
    pub id: u32,
}

pub(crate) struct HashTable<T> {
    pub values: Slab<T>,
    segments: Slab<[Entry; PLACES]>,
    loads: Vec<Load>,
    /// Entries beyond `mask` are a copy in the making, so that doubling takes no time.
    directory: Vec<u32>,
    mask: usize,
    hasher: RandomState,
}

#[inline]
fn home(hash: u32) -> usize {
    (hash >> MAX_DEPTH) as usize
}

#[inline]
fn after(place: usize) -> usize {
    (place + 1) % PLACES
}

impl<T: Keyed> HashTable<T> {
    pub fn new(pool: PagePool) -> Self {
        let mut segments = Slab::new(pool.clone());
        // Address space only, until it is used.
        let mut directory = Vec::with_capacity(1 << MAX_DEPTH);
        let mut loads = Vec::with_capacity(1 << MAX_DEPTH);
        directory.extend((0..1 << FIRST_DEPTH).map(|_| segments.allocate()));
        loads.resize(directory.len() + 1, Load { entries: 0, depth: FIRST_DEPTH });
        let (mask, hasher) = (directory.len() - 1, RandomState::default());
        Self { values: Slab::new(pool), segments, loads, directory, mask, hasher }
    }

    #[inline]
    fn locate(&self, key: T::Key) -> (u32, u32) {
        let hash = self.hasher.hash_one(key) as u32;
        (hash, self.directory[hash as usize & self.mask])
    }

    #[inline]
    pub fn probe(&self, key: T::Key) -> Probe {
        let (hash, segment) = self.locate(key);
        let entries = &self.segments[segment];
        let mut place = home(hash);
        loop {
            let Entry { hash: found, id } = entries[place];
            if id == 0 || found == hash && self.values[id].key() == key {
                return Probe { hash, segment, place, id };
            }
            place = after(place);
        }
    }

    /// Stores a value whose key `probe` did not find, and returns its id.
    #[inline]
    pub fn insert(&mut self, probe: Probe, value: T) -> u32 {
        let id = self.values.insert(value);
        self.segments[probe.segment][probe.place] = Entry { hash: probe.hash, id };
        let load = &mut self.loads[probe.segment as usize];
        load.entries += 1;
        if load.entries >= SPLIT_AT {
            self.split(probe.segment, probe.hash);
        }
        id
    }

    /// Removes the value that `probe` found, and closes the hole so that no tombstone is needed.
    #[inline]
    pub fn remove(&mut self, probe: Probe) {
        self.values.free(probe.id);
        self.loads[probe.segment as usize].entries -= 1;
        let entries = &mut self.segments[probe.segment];
        let (mut hole, mut place) = (probe.place % PLACES, after(probe.place));
        while entries[place].id != 0 {
            let behind = |other: usize| place.wrapping_sub(other) % PLACES;
            if behind(home(entries[place].hash)) >= behind(hole) {
                entries[hole] = entries[place];
                hole = place;
            }
            place = after(place);
        }
        entries[hole] = Entry::default();
    }

    /// Moves the entries whose next hash bit is set to a new segment.
    #[cold]
    fn split(&mut self, segment: u32, hash: u32) {
        let depth = self.loads[segment as usize].depth;
        assert!(depth < MAX_DEPTH, "more than two billion orders in one table");
        let bit = 1 << depth;
        if bit > self.mask {
            self.prepare_doubling(usize::MAX);
            self.mask = 2 * self.mask + 1;
        }
        let halves = [segment, self.segments.allocate()];
        let first = hash as usize & (bit - 1) | bit;
        self.directory[first..].iter_mut().step_by(2 * bit).for_each(|id| *id = halves[1]);
        self.prepare_doubling(64);

        // Sorted without branches, since each entry's fate is a coin toss.
        let mut sorted = [[Entry::default(); SPLIT_AT as usize + 1]; 2];
        let mut counts = [0; 2];
        for entry in &mut self.segments[segment] {
            let half = (entry.hash >> depth & 1) as usize;
            sorted[half][counts[half]] = *entry;
            counts[half] += usize::from(std::mem::take(entry).id != 0);
        }
        self.loads.push(Load::default());
        for ((id, sorted), count) in halves.into_iter().zip(&sorted).zip(counts) {
            self.loads[id as usize] = Load { entries: count as u16, depth: depth + 1 };
            let entries = &mut self.segments[id];
            for entry in &sorted[..count] {
                let mut place = home(entry.hash);
                while entries[place].id != 0 {
                    place = after(place);
                }
                entries[place] = *entry;
            }
        }
    }

    fn prepare_doubling(&mut self, most: usize) {
        let size = self.mask + 1;
        let copied = self.directory.len() - size;
        self.directory.extend_from_within(copied..copied + most.min(size - copied));
    }

    /// Whether the table has outgrown the nearer caches, so that prefetching pays.
    #[inline]
    pub fn is_large(&self) -> bool {
        self.values.peak_bytes() > 1 << 20
    }

    #[inline]
    pub fn prefetch_index(&self, key: T::Key) {
        let (hash, segment) = self.locate(key);
        let entries = &self.segments[segment];
        prefetch(&entries[home(hash)]);
        prefetch(&entries[(home(hash) + 3) % PLACES]);
    }

    /// For a key whose index entry has had time to arrive.
    #[inline]
    pub fn prefetch_value(&self, key: T::Key) {
        let (hash, segment) = self.locate(key);
        let entries = &self.segments[segment];
        let (first, second) = (entries[home(hash)], entries[after(home(hash))]);
        let pick = std::hint::select_unpredictable;
        let id = pick(first.hash == hash, first.id, pick(second.hash == hash, second.id, 0));
        prefetch(&self.values[id]);
    }
}
