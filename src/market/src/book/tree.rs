//! Price levels in a radix tree of bitmaps.
//!
//! A level is reached by the digits of its price, with no comparison, and the next one by counting
//! zeros. Only nodes with a level under them exist, so a distant price costs a node or two.
//! Prices near the market skip the inner nodes, by shortcuts kept in the tree itself.

use crate::PagePool;
use crate::memory::Slab;
use std::hint::select_unpredictable;
use std::ops::ControlFlow;
use tickweir_schema::cpu::prefetch;
use zerocopy::{FromBytes, IntoBytes};

const DIGIT_BITS: u32 = 6;
const FAN: usize = 1 << DIGIT_BITS;
/// Three digits reach ¥2,621 in cents.
const FIRST_SHIFT: u32 = 2 * DIGIT_BITS;
/// A tree remembers this many leaves, which span about a thousand prices.
const SHORTCUTS: usize = 16;
/// Enough for any leaf that a slab can hold.
const ID_BITS: u32 = 26;

/// All zeros if there are no orders at the price.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct Level {
    pub qty: i64,
    pub orders: u32,
    /// The oldest of the orders that are recorded one by one, or 0.
    pub queue: u32,
}

/// A node has a bit in `used` for each entry that is not empty.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Inner {
    used: u64,
    children: [u32; FAN],
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Leaf {
    used: u64,
    /// Keeps each level within a cache line.
    reserved: u64,
    levels: [Level; FAN],
}

/// Node 0 of either kind stays empty, so following a missing child finds nothing.
pub(super) struct Nodes {
    inner: Slab<Inner>,
    leaves: Slab<Leaf>,
}

impl Nodes {
    pub fn new(pool: PagePool) -> Self {
        Self { inner: Slab::new(pool.clone()), leaves: Slab::new(pool) }
    }

    #[inline]
    pub fn peak_bytes(&self) -> usize {
        self.inner.peak_bytes() + self.leaves.peak_bytes()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Up,
    Down,
}

/// The distance between possible prices: ten to the power `zeros`.
#[derive(Clone, Copy)]
struct Step {
    /// Of five to that power, modulo 2^64. Multiplying by it divides a multiple exactly, and turns
    /// anything else into a number far too large to be a price.
    inverse: u64,
    size: u32,
    zeros: u32,
}

const STEPS: [Step; 3] = [
    Step { inverse: 1, size: 1, zeros: 0 },
    Step { inverse: 0xcccc_cccc_cccc_cccd, size: 10, zeros: 1 },
    Step { inverse: 0x8f5c_28f5_c28f_5c29, size: 100, zeros: 2 },
];

/// Levels by key, where higher is better: a bid's key is its price, and an ask's is that negated.
#[derive(Clone)]
#[repr(C)]
pub(super) struct Tree {
    /// Leaves that were used lately, each as its `tag` and then its id.
    shortcuts: [u64; SHORTCUTS],
    step: Step,
    /// The key at index 0: zero for bids, and for asks the lowest that the tree can hold.
    origin: i64,
    root: u32,
    /// How many bits of an index lie below the root's digit.
    shift: u32,
}

/// Where a level is or was.
pub(super) struct Spot {
    leaf: u32,
    used: u64,
    index: u64,
}

#[inline(always)]
fn digit(index: u64, shift: u32) -> usize {
    (index >> shift) as usize % FAN
}

/// Tells an index's leaf from all others, and from an empty shortcut.
#[inline(always)]
fn tag(index: u64) -> u64 {
    (index >> DIGIT_BITS) + 1
}

/// `index` with its digit at `shift` set to `place`, and zeros below that.
#[inline(always)]
fn with_digit(index: u64, shift: u32, place: usize) -> u64 {
    (index >> shift & !(FAN as u64 - 1) | place as u64) << shift
}

impl Direction {
    /// The places of the bits of `used`, starting at `first`.
    #[inline(always)]
    fn places(self, used: u64, first: usize) -> impl Iterator<Item = usize> {
        // Counting trailing zeros is the quicker, so going down reverses the bits once.
        let flip = if self == Self::Up { 0 } else { FAN - 1 };
        let mut ahead = if self == Self::Up { used } else { used.reverse_bits() };
        ahead &= !0 << (first ^ flip);
        std::iter::from_fn(move || {
            let place = (ahead != 0).then_some(ahead.trailing_zeros() as usize % FAN)?;
            ahead &= ahead - 1;
            Some(place ^ flip)
        })
    }
}

impl Tree {
    /// Prices are taken to be whole cents until a finer one comes.
    pub fn new(is_negative: bool) -> Self {
        Self::with_step(is_negative, STEPS[2])
    }

    fn with_step(is_negative: bool, step: Step) -> Self {
        let origin = -(i64::from(is_negative) * i64::from(step.size)) << (FIRST_SHIFT + DIGIT_BITS);
        Self { shortcuts: [0; SHORTCUTS], step, origin, root: 0, shift: FIRST_SHIFT }
    }

    #[inline]
    pub fn step(&self) -> i64 {
        self.step.size.into()
    }

    /// Above `top` if the key is between steps or out of reach.
    #[inline(always)]
    fn index(&self, key: i64) -> u64 {
        ((key - self.origin) as u64).wrapping_mul(self.step.inverse).rotate_right(self.step.zeros)
    }

    #[inline(always)]
    fn top(&self) -> u64 {
        ((FAN as u64) << self.shift) - 1
    }

    #[inline(always)]
    fn key(&self, index: u64) -> i64 {
        self.origin + index as i64 * self.step()
    }

    #[inline(always)]
    fn shortcut(&self, index: u64) -> Option<u32> {
        let shortcut = self.shortcuts[tag(index) as usize % SHORTCUTS];
        (shortcut >> ID_BITS == tag(index)).then_some(shortcut as u32 % (1 << ID_BITS))
    }

    #[inline]
    pub fn get<'a>(&self, nodes: &'a Nodes, key: i64) -> &'a Level {
        let index = self.index(key);
        let leaf = self.shortcut(index).unwrap_or_else(|| {
            let shifts = (1..=self.shift / DIGIT_BITS).rev().map(|height| height * DIGIT_BITS);
            let root = if index <= self.top() { self.root } else { 0 };
            shifts.fold(root, |node, shift| nodes.inner[node].children[digit(index, shift)])
        });
        &nodes.leaves[leaf].levels[digit(index, 0)]
    }

    /// Starts loading the level at `key`, if there is a shortcut to it.
    #[inline(always)]
    pub fn prefetch(&self, nodes: &Nodes, key: i64) {
        let index = self.index(key);
        let leaf =
            &nodes.leaves[self.shortcuts[tag(index) as usize % SHORTCUTS] as u32 % (1 << ID_BITS)];
        prefetch(leaf);
        prefetch(&leaf.levels[digit(index, 0)]);
    }

    /// Lets `change` work on a level, which may be empty before or after.
    #[inline(always)]
    pub fn update(&mut self, nodes: &mut Nodes, key: i64, change: impl FnOnce(&mut Level)) -> Spot {
        let index = self.index(key);
        let (leaf, index) = match self.shortcut(index) {
            Some(leaf) => (leaf, index),
            None => self.reach(nodes, key),
        };
        let Leaf { used, levels, .. } = &mut nodes.leaves[leaf];
        let (level, bit) = (&mut levels[digit(index, 0)], 1 << digit(index, 0));
        change(level);
        *used = *used & !bit | select_unpredictable(level.orders == 0, 0, bit);
        let used = *used;
        if used == 0 {
            self.shortcuts[tag(index) as usize % SHORTCUTS] = 0;
            self.root = prune(nodes, self.root, self.shift, index);
        }
        Spot { leaf, used, index }
    }

    /// The best key and its quantity, given that no level is in a leaf above the one just updated.
    #[inline(always)]
    pub fn best_from(&self, nodes: &Nodes, Spot { leaf, used, index }: Spot) -> Option<(i64, i64)> {
        let Some(highest) = used.checked_ilog2() else {
            let (key, level) = self.first(nodes, index, Direction::Down)?;
            return Some((key, level.qty));
        };
        let place = highest as usize;
        Some((self.key(with_digit(index, 0, place)), nodes.leaves[leaf].levels[place].qty))
    }

    /// Goes the long way to a key's leaf, making any node that is missing. Returns it and the index.
    #[inline(never)]
    fn reach(&mut self, nodes: &mut Nodes, key: i64) -> (u32, u64) {
        if self.index(key) > self.top() {
            self.widen(nodes, key);
        }
        if self.root == 0 {
            self.root = nodes.inner.allocate();
        }
        let (index, mut node, mut shift) = (self.index(key), self.root, self.shift);
        while shift > 0 {
            let place = digit(index, shift);
            shift -= DIGIT_BITS;
            let mut child = nodes.inner[node].children[place];
            if child == 0 {
                child = if shift > 0 { nodes.inner.allocate() } else { nodes.leaves.allocate() };
                nodes.inner[node].adopt(place, child);
            }
            node = child;
        }
        self.shortcuts[tag(index) as usize % SHORTCUTS] = tag(index) << ID_BITS | u64::from(node);
        (node, index)
    }

    /// Makes the step finer or the tree taller until it can hold `key`.
    #[cold]
    fn widen(&mut self, nodes: &mut Nodes, key: i64) {
        if key % self.step() != 0 {
            let step = STEPS[usize::from(key % 10 == 0)];
            let mut coarse = std::mem::replace(self, Self::with_step(key < 0, step));
            while let Some((key, level)) = coarse.first(nodes, 0, Direction::Up) {
                coarse.update(nodes, key, |old| *old = Level::default());
                self.update(nodes, key, |new| *new = level);
            }
        }
        while self.index(key) > self.top() {
            if self.root != 0 {
                let child = std::mem::replace(&mut self.root, nodes.inner.allocate());
                nodes.inner[self.root].adopt(if key < 0 { FAN - 1 } else { 0 }, child);
            }
            (self.origin, self.shift) = (self.origin << DIGIT_BITS, self.shift + DIGIT_BITS);
            self.shortcuts = [0; SHORTCUTS];
        }
    }

    /// Shows `visit` the keys and levels from index `from` on, until it breaks.
    #[inline(always)]
    fn walk<T>(
        &self,
        nodes: &Nodes,
        mut from: u64,
        direction: Direction,
        mut visit: impl FnMut(i64, &Level) -> ControlFlow<T>,
    ) -> Option<T> {
        while from <= self.top() {
            let leaf;
            (leaf, from) = match self.shortcut(from) {
                Some(leaf) => (leaf, from),
                None => next_leaf(nodes, self.root, self.shift, from, direction)?,
            };
            let (leaf, start) = (&nodes.leaves[leaf], with_digit(from, 0, 0));
            let lowest = self.key(start);
            for place in direction.places(leaf.used, digit(from, 0)) {
                let key = lowest + place as i64 * self.step();
                if let ControlFlow::Break(result) = visit(key, &leaf.levels[place]) {
                    return Some(result);
                }
            }
            from =
                start.wrapping_add_signed(if direction == Direction::Up { FAN as i64 } else { -1 });
        }
        None
    }

    #[inline(never)]
    fn first(&self, nodes: &Nodes, from: u64, direction: Direction) -> Option<(i64, Level)> {
        self.walk(nodes, from, direction, |key, level| ControlFlow::Break((key, *level)))
    }

    /// Shows `visit` up to `depth` levels down from the one at `best`, each with its rank and key.
    #[inline]
    pub fn visit(
        &self,
        nodes: &Nodes,
        best: i64,
        depth: usize,
        mut visit: impl FnMut(usize, i64, &Level),
    ) {
        let mut rank = 0;
        self.walk(nodes, self.index(best), Direction::Down, |key, level| {
            visit(rank, key, level);
            rank += 1;
            if rank == depth { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }

    /// The nearest level to any `key` in `direction`, which may be at `key` itself.
    pub fn nearest(&self, nodes: &Nodes, key: i64, direction: Direction) -> Option<(i64, Level)> {
        let (offset, step) = (key - self.origin, self.step());
        let from = match direction {
            Direction::Up => (offset + step - 1).div_euclid(step).max(0),
            Direction::Down => offset.div_euclid(step).min(self.top() as i64),
        };
        self.first(nodes, from as u64, direction)
    }
}

impl Inner {
    /// A child of 0 empties the place.
    #[inline]
    fn adopt(&mut self, place: usize, child: u32) {
        self.children[place] = child;
        self.used = self.used & !(1 << place) | u64::from(child != 0) << place;
    }
}

/// Frees the empty leaf at `index`, and any node that is left empty. Returns `node`, or 0 if it went.
fn prune(nodes: &mut Nodes, node: u32, shift: u32, index: u64) -> u32 {
    if shift == 0 {
        nodes.leaves.free(node);
        return 0;
    }
    let place = digit(index, shift);
    let child = prune(nodes, nodes.inner[node].children[place], shift - DIGIT_BITS, index);
    nodes.inner[node].adopt(place, child);
    if nodes.inner[node].used != 0 {
        return node;
    }
    nodes.inner.free(node);
    0
}

/// The first leaf under `node` that holds index `from` or lies beyond it, and where to enter it.
fn next_leaf(nodes: &Nodes, node: u32, shift: u32, from: u64, to: Direction) -> Option<(u32, u64)> {
    if shift == 0 {
        return Some((node, from));
    }
    let (node, first) = (&nodes.inner[node], digit(from, shift));
    to.places(node.used, first).find_map(|place| {
        let below = if to == Direction::Up { 0 } else { (1 << shift) - 1 };
        let from = if place == first { from } else { with_digit(from, shift, place) + below };
        next_leaf(nodes, node.children[place], shift - DIGIT_BITS, from, to)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[test]
    fn agrees_with_an_ordered_map_at_every_scale() {
        for seed in 0..24 {
            let (mut rng, sign) =
                (fastrand::Rng::with_seed(seed), if seed % 2 == 0 { 1 } else { -1 });
            let (mut nodes, mut tree) = (Nodes::new(PagePool::default()), Tree::new(sign < 0));
            let mut model = BTreeMap::new();
            for turn in 1..3_000 {
                let (step, bits) = (STEPS[rng.usize(2 - turn / 1_000..3)].size, 2 + turn / 100);
                let bits = rng.usize(1..bits);
                let mut key = sign * i64::from(step) * rng.i64(1..=1 << bits);
                let qty = rng.i64(0..2) * turn as i64;
                if qty == 0 {
                    key = model.range(key..).next().map_or(key, |(&key, _)| key);
                    model.remove(&key);
                } else {
                    model.insert(key, qty);
                }
                let level = Level { qty, orders: (qty > 0).into(), queue: 0 };
                tree.update(&mut nodes, key, |old| *old = level);

                let ours = |found: Option<(i64, Level)>| found.map(|(key, level)| (key, level.qty));
                let theirs = |found: Option<(&i64, &i64)>| found.map(|(&key, &qty)| (key, qty));
                let near = key + rng.i64(-150..150) * (1 << rng.u8(..30));
                assert_eq!(tree.get(&nodes, near).qty, model.get(&near).copied().unwrap_or(0));

                let [up, down] =
                    [Direction::Up, Direction::Down].map(|to| tree.nearest(&nodes, near, to));
                assert_eq!(ours(up), theirs(model.range(near..).next()));
                assert_eq!(ours(down), theirs(model.range(..=near).next_back()));
            }
            for &key in model.keys() {
                tree.update(&mut nodes, key, |level| *level = Level::default());
            }
            assert_eq!(tree.root, 0, "every node is freed");
        }
    }
}
