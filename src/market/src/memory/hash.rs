//! A hash table that grows one small segment at a time (extendible hashing).
//!
//! Values stay put in a slab, where recent ones share cache lines. The index holds only a hash and
//! an id for each. A hash's low bits choose a segment through the directory, and its high bits a
//! bucket there. A bucket is one cache line, searched all at once, so a look-up has no branch that
//! is hard to predict.

use super::{PagePool, Slab};
use foldhash::fast::RandomState;
use std::hash::{BuildHasher, Hash};
use std::hint::select_unpredictable;
use tickweir_schema::cpu::prefetch;
use wide::u32x8;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

const BUCKETS: usize = 256;
const SPLIT_AT: u16 = 4 * BUCKETS as u16;
const MAX_DEPTH: u8 = 22;
/// Set in every hash, so that zero can mean empty.
const OCCUPIED: u32 = 1 << 23;
/// Eight segments hold one stock's orders.
const FIRST_DEPTH: u8 = 3;

pub(crate) trait Keyed: FromBytes + IntoBytes {
    type Key: Copy + Eq + Hash;

    fn key(&self) -> Self::Key;
}

/// Seven entries. The eighth id counts the entries that found the bucket full and went on.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C, align(64))]
struct Bucket {
    hashes: [u32; 8],
    ids: [u32; 8],
}

const OVERFLOW: usize = 7;

type Segment = [Bucket; BUCKETS];

impl Bucket {
    /// A bit for each entry that has `hash`.
    #[inline(always)]
    fn matches(&self, hash: u32) -> u32 {
        u32x8::from_array(self.hashes).simd_eq(u32x8::splat(hash)).to_bitmask() & !(1 << OVERFLOW)
    }
}

#[inline(always)]
fn home(hash: u32) -> u8 {
    (hash >> 24) as u8
}

#[inline(always)]
fn lowest(entries: u32) -> usize {
    entries.trailing_zeros() as usize % 8
}

#[inline(always)]
fn place(segment: &mut Segment, hash: u32, id: u32) {
    let mut index = home(hash);
    loop {
        let bucket = &mut segment[usize::from(index)];
        let empty = bucket.matches(0);
        if empty != 0 {
            return (bucket.hashes[lowest(empty)], bucket.ids[lowest(empty)]) = (hash, id);
        }
        bucket.ids[OVERFLOW] += 1;
        index = index.wrapping_add(1);
    }
}

#[derive(Clone, Copy, Default)]
struct Load {
    entries: u16,
    /// How many low bits the segment's hashes share.
    depth: u8,
}

/// The outcome of a search. It is valid until the table next changes.
#[derive(Clone, Copy)]
pub(crate) struct Probe {
    hash: u32,
    segment: u32,
    bucket: u8,
    entry: usize,
    /// The value's id, or 0 if there is none.
    pub id: u32,
}

pub(crate) struct HashTable<T> {
    pub values: Slab<T>,
    segments: Slab<Segment>,
    loads: Vec<Load>,
    /// Entries beyond `mask` are a copy in the making, so that doubling takes no time.
    directory: Vec<u32>,
    mask: usize,
    hasher: RandomState,
}

impl<T: Keyed> HashTable<T> {
    pub fn new(pool: PagePool) -> Self {
        let mut segments = Slab::new(pool.clone());
        // Enough for half a billion values, and only address space until it is used.
        let (mut directory, mut loads) = (Vec::with_capacity(1 << 21), Vec::with_capacity(1 << 20));
        directory.extend((0..1 << FIRST_DEPTH).map(|_| segments.allocate()));
        loads.resize(directory.len() + 1, Load { entries: 0, depth: FIRST_DEPTH });
        let (mask, hasher) = (directory.len() - 1, RandomState::default());
        Self { values: Slab::new(pool), segments, loads, directory, mask, hasher }
    }

    #[inline(always)]
    fn locate(&self, key: T::Key) -> (u32, u32) {
        // The product spreads foldhash's bits, some of which follow consecutive keys too closely.
        let mixed = self.hasher.hash_one(key).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let hash = (mixed >> 32) as u32 | OCCUPIED;
        (hash, self.directory[hash as usize & self.mask])
    }

    #[inline(always)]
    pub fn probe(&self, key: T::Key) -> Probe {
        let (hash, segment) = self.locate(key);
        let mut probe = Probe { hash, segment, bucket: home(hash), entry: 0, id: 0 };
        loop {
            let bucket = &self.segments[segment][usize::from(probe.bucket)];
            let mut candidates = bucket.matches(hash);
            while candidates != 0 {
                let entry = lowest(candidates);
                if self.values[bucket.ids[entry]].key() == key {
                    return Probe { entry, id: bucket.ids[entry], ..probe };
                }
                candidates &= candidates - 1;
            }
            probe.bucket = probe.bucket.wrapping_add(1);
            if bucket.ids[OVERFLOW] == 0 || probe.bucket == home(hash) {
                return probe;
            }
        }
    }

    /// Stores a value whose key `probe` did not find, and returns its id.
    #[inline(always)]
    pub fn insert(&mut self, probe: Probe, value: T) -> u32 {
        let id = self.values.insert(value);
        place(&mut self.segments[probe.segment], probe.hash, id);
        let load = &mut self.loads[probe.segment as usize];
        load.entries += 1;
        if load.entries >= SPLIT_AT {
            self.split(probe.segment, probe.hash);
        }
        id
    }

    /// Removes the value that `probe` found if `condition` holds, without branching on it.
    #[inline(always)]
    pub fn remove_if(&mut self, condition: bool, probe: Probe) {
        self.values.free_if(condition, probe.id);
        self.loads[probe.segment as usize].entries -= u16::from(condition);
        let segment = &mut self.segments[probe.segment];
        segment[usize::from(probe.bucket)].hashes[probe.entry % 8] =
            select_unpredictable(condition, 0, probe.hash);
        let mut passed = home(probe.hash);
        while passed != probe.bucket {
            segment[usize::from(passed)].ids[OVERFLOW] -= u32::from(condition);
            passed = passed.wrapping_add(1);
        }
    }

    /// Moves the entries whose next hash bit is set to a new segment.
    #[cold]
    fn split(&mut self, segment: u32, hash: u32) {
        let depth = self.loads[segment as usize].depth;
        assert!(depth < MAX_DEPTH, "more than two billion values in one table");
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
        let mut sorted = [[(0, 0); SPLIT_AT as usize + 1]; 2];
        let mut counts = [0; 2];
        for bucket in &mut self.segments[segment] {
            for (&hash, &id) in bucket.hashes.iter().zip(&bucket.ids[..OVERFLOW]) {
                let half = (hash >> depth & 1) as usize;
                sorted[half][counts[half]] = (hash, id);
                counts[half] += usize::from(hash != 0);
            }
            bucket.zero();
        }
        self.loads.push(Load::default());
        for ((half, sorted), count) in halves.into_iter().zip(&sorted).zip(counts) {
            self.loads[half as usize] = Load { entries: count as u16, depth: depth + 1 };
            // Entries come bucket by bucket, and searching one that was just written would stall.
            let (segment, mut filled) = (&mut self.segments[half], [0; BUCKETS]);
            for &(hash, id) in &sorted[..count] {
                let mut index = usize::from(home(hash));
                while usize::from(filled[index]) == OVERFLOW {
                    segment[index].ids[OVERFLOW] += 1;
                    index = (index + 1) % BUCKETS;
                }
                let (bucket, entry) = (&mut segment[index], usize::from(filled[index]));
                (bucket.hashes[entry], bucket.ids[entry]) = (hash, id);
                filled[index] += 1_u8;
            }
        }
    }

    fn prepare_doubling(&mut self, most: usize) {
        let size = self.mask + 1;
        let copied = self.directory.len() - size;
        self.directory.extend_from_within(copied..copied + most.min(size - copied));
    }

    #[inline]
    pub fn peak_bytes(&self) -> usize {
        self.values.peak_bytes() + self.segments.peak_bytes()
    }

    /// The first step of a prefetch. Returns what the second needs, which is never zero.
    #[inline(always)]
    pub fn prefetch_bucket(&self, key: T::Key) -> u32 {
        let (hash, segment) = self.locate(key);
        prefetch(&self.segments[segment][usize::from(home(hash))]);
        hash
    }

    /// The second step, once the bucket has had time to arrive.
    #[inline(always)]
    pub fn prefetch_value(&self, hash: u32) {
        let segment = self.directory[hash as usize & self.mask];
        let bucket = &self.segments[segment][usize::from(home(hash))];
        prefetch(&self.values[bucket.ids[lowest(bucket.matches(hash) | 1 << OVERFLOW)]]);
    }
}
