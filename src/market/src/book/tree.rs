//! Price levels in a radix tree of bitmaps.
//!
//! A level is reached by the digits of its price, with no comparison, and the next one by counting
//! zeros. Only nodes with a level under them exist, so a distant price costs a node or two.

use crate::PagePool;
use crate::memory::{Slab, prefetch};
use std::hint::select_unpredictable;
use std::ops::ControlFlow;
use zerocopy::{FromBytes, IntoBytes};

const DIGIT_BITS: u32 = 6;
const FAN: usize = 1 << DIGIT_BITS;
/// Three digits reach ¥2,621 in cents, so nearly all trees are of one height.
const FIRST_SHIFT: u32 = 2 * DIGIT_BITS;

/// All zeros if there are no orders at the price.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct Level {
    pub qty: i64,
    pub orders: u32,
    /// The oldest of the orders that are recorded one by one, or 0.
    pub queue: u32,
}

/// A node, with a bit for each of its entries that is in use. All zeros if there is no node.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes)]
#[repr(C)]
struct Branch {
    used: u64,
    node: u32,
    reserved: u32,
}

/// Node 0 of either kind stays empty, so following a missing branch finds nothing.
pub(super) struct Nodes {
    inner: Slab<[Branch; FAN]>,
    leaves: Slab<[Level; FAN]>,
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
pub(super) struct Tree {
    step: Step,
    /// The key at index 0: zero for bids, and for asks the lowest that the tree can hold.
    origin: i64,
    root: Branch,
    /// How many bits of an index lie below the root's digit.
    shift: u32,
}

/// What [`Tree::update`] leaves in the level's leaf.
pub(super) struct Leaf {
    branch: Branch,
    index: u64,
}

#[inline(always)]
fn digit(index: u64, shift: u32) -> usize {
    (index >> shift) as usize % FAN
}

impl Tree {
    /// Prices are taken to be whole cents until a finer one comes.
    pub fn new(is_negative: bool) -> Self {
        Self::with_step(is_negative, STEPS[2])
    }

    fn with_step(is_negative: bool, step: Step) -> Self {
        let origin = -(i64::from(is_negative) * i64::from(step.size)) << (FIRST_SHIFT + DIGIT_BITS);
        Self { step, origin, root: Branch::default(), shift: FIRST_SHIFT }
    }

    pub fn step(&self) -> i64 {
        self.step.size.into()
    }

    /// `None` if the key is between steps or out of reach.
    #[inline(always)]
    fn index(&self, key: i64) -> Option<u64> {
        let steps = ((key - self.origin) as u64).wrapping_mul(self.step.inverse);
        let index = steps.rotate_right(self.step.zeros);
        (index >> self.shift < FAN as u64).then_some(index)
    }

    #[inline(always)]
    fn key(&self, index: u64) -> i64 {
        self.origin + index as i64 * self.step()
    }

    /// The node that holds the branch to an index's leaf, or 0.
    #[inline(always)]
    fn twig(&self, nodes: &Nodes, index: u64) -> u32 {
        let (mut node, mut shift) = (self.root.node, self.shift);
        while shift > FIRST_SHIFT {
            (node, shift) = (nodes.inner[node][digit(index, shift)].node, shift - DIGIT_BITS);
        }
        nodes.inner[node][digit(index, FIRST_SHIFT)].node
    }

    #[inline(always)]
    pub fn get<'a>(&self, nodes: &'a Nodes, key: i64) -> &'a Level {
        let Some(index) = self.index(key) else { return &nodes.leaves[0][0] };
        let leaf = nodes.inner[self.twig(nodes, index)][digit(index, DIGIT_BITS)].node;
        &nodes.leaves[leaf][digit(index, 0)]
    }

    /// Starts loading the entry `DEPTH` nodes below the root on the way to `key`. Those above it
    /// should have arrived.
    #[inline(always)]
    pub fn prefetch<const DEPTH: u8>(&self, nodes: &Nodes, key: i64) {
        let index = self.index(key).unwrap_or(0);
        match DEPTH {
            0 => prefetch(&nodes.inner[self.root.node][digit(index, self.shift)]),
            1 => prefetch(&nodes.inner[self.twig(nodes, index)][digit(index, DIGIT_BITS)]),
            _ => prefetch(self.get(nodes, key)),
        }
    }

    /// Lets `change` work on a level, which may be empty before or after.
    #[inline(always)]
    pub fn update(&mut self, nodes: &mut Nodes, key: i64, change: impl FnOnce(&mut Level)) -> Leaf {
        let index = self.index(key).unwrap_or_else(|| self.widen(nodes, key));
        let mut twig = self.twig(nodes, index);
        if nodes.inner[twig][digit(index, DIGIT_BITS)].node == 0 {
            twig = self.grow(nodes, index);
        }
        let branch = &mut nodes.inner[twig][digit(index, DIGIT_BITS)];
        let level = &mut nodes.leaves[branch.node][digit(index, 0)];
        change(level);
        let bit = 1 << digit(index, 0);
        branch.used = branch.used & !bit | select_unpredictable(level.orders == 0, 0, bit);
        let branch = *branch;
        if branch.used == 0 {
            self.root = prune(nodes, self.root, self.shift, index);
        }
        Leaf { branch, index }
    }

    /// The best level, given that none is in a leaf above the one that was just updated.
    #[inline(always)]
    pub fn best_from(&self, nodes: &Nodes, Leaf { branch, index }: Leaf) -> Option<(i64, Level)> {
        let Some(highest) = branch.used.checked_ilog2() else { return self.best(nodes) };
        let index = index & !(FAN as u64 - 1) | u64::from(highest);
        Some((self.key(index), nodes.leaves[branch.node][digit(index, 0)]))
    }

    #[inline(never)]
    fn best(&self, nodes: &Nodes) -> Option<(i64, Level)> {
        let (mut branch, mut index) = (self.root, 0);
        for _ in 0..self.shift / DIGIT_BITS {
            index = index << DIGIT_BITS | u64::from(branch.used.checked_ilog2()?);
            branch = nodes.inner[branch.node][digit(index, 0)];
        }
        index = index << DIGIT_BITS | u64::from(branch.used.checked_ilog2()?);
        Some((self.key(index), nodes.leaves[branch.node][digit(index, 0)]))
    }

    /// Makes the nodes on the way to `index`, and returns its twig.
    #[inline(never)]
    fn grow(&mut self, nodes: &mut Nodes, index: u64) -> u32 {
        if self.root.node == 0 {
            self.root.node = nodes.inner.allocate();
        }
        self.root.used |= 1 << digit(index, self.shift);
        let (mut node, mut shift) = (self.root.node, self.shift);
        while shift > DIGIT_BITS {
            let mut branch = nodes.inner[node][digit(index, shift)];
            if branch.node == 0 {
                branch.node = nodes.inner.allocate();
            }
            branch.used |= 1 << digit(index, shift - DIGIT_BITS);
            nodes.inner[node][digit(index, shift)] = branch;
            (node, shift) = (branch.node, shift - DIGIT_BITS);
        }
        nodes.inner[node][digit(index, DIGIT_BITS)].node = nodes.leaves.allocate();
        node
    }

    /// Makes the step finer or the tree taller until it can hold `key`, and returns its index.
    #[cold]
    fn widen(&mut self, nodes: &mut Nodes, key: i64) -> u64 {
        if key % self.step() != 0 {
            let step = STEPS[usize::from(key % 10 == 0)];
            let mut coarse = std::mem::replace(self, Self::with_step(key < 0, step));
            while let Some((key, level)) = coarse.best(nodes) {
                coarse.update(nodes, key, |old| *old = Level::default());
                self.update(nodes, key, |new| *new = level);
            }
        }
        loop {
            if let Some(index) = self.index(key) {
                return index;
            }
            if self.root.used != 0 {
                let (node, place) = (nodes.inner.allocate(), if key < 0 { FAN - 1 } else { 0 });
                nodes.inner[node][place] = self.root;
                self.root = Branch { used: 1 << place, node, reserved: 0 };
            }
            (self.origin, self.shift) = (self.origin << DIGIT_BITS, self.shift + DIGIT_BITS);
        }
    }

    /// Shows `visit` up to `depth` levels, best first, each with its rank and key.
    #[inline]
    pub fn visit(&self, nodes: &Nodes, depth: usize, mut visit: impl FnMut(usize, i64, &Level)) {
        let (top, mut rank) = (((FAN as u64) << self.shift) - 1, 0);
        let _ = walk(nodes, self.root, self.shift, top, Direction::Down, &mut |index, level| {
            visit(rank, self.key(index), level);
            rank += 1;
            if rank == depth { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }

    /// The nearest level to any `key` in `direction`, which may be at `key` itself.
    pub fn nearest(&self, nodes: &Nodes, key: i64, direction: Direction) -> Option<(i64, Level)> {
        let (offset, top) = (key - self.origin, ((FAN as i64) << self.shift) - 1);
        let from = match direction {
            Direction::Up => (offset + self.step() - 1).div_euclid(self.step()).max(0),
            Direction::Down => offset.div_euclid(self.step()).min(top),
        };
        let from = (0..=top).contains(&from).then_some(from as u64)?;
        let mut first = |index, level: &Level| ControlFlow::Break((self.key(index), *level));
        walk(nodes, self.root, self.shift, from, direction, &mut first).break_value()
    }
}

/// Frees the empty leaf at `index`, and any node that is left empty. Returns `branch` as it now is.
fn prune(nodes: &mut Nodes, mut branch: Branch, shift: u32, index: u64) -> Branch {
    let place = digit(index, shift);
    let mut below = nodes.inner[branch.node][place];
    if shift == DIGIT_BITS {
        nodes.leaves.free(std::mem::take(&mut below).node);
    } else {
        below = prune(nodes, below, shift - DIGIT_BITS, index);
    }
    nodes.inner[branch.node][place] = below;
    branch.used &= !(u64::from(below.used == 0) << place);
    if branch.used == 0 {
        nodes.inner.free(std::mem::take(&mut branch).node);
    }
    branch
}

/// Shows `visit` the levels under `branch`, starting at index `from`.
fn walk<T>(
    nodes: &Nodes,
    branch: Branch,
    shift: u32,
    from: u64,
    direction: Direction,
    visit: &mut impl FnMut(u64, &Level) -> ControlFlow<T>,
) -> ControlFlow<T> {
    let (first, is_up) = (digit(from, shift), direction == Direction::Up);
    let mut ahead = branch.used & if is_up { !0 << first } else { !0 >> (FAN - 1 - first) };
    while ahead != 0 {
        let place = if is_up { ahead.trailing_zeros() } else { ahead.ilog2() } as usize;
        let start = (from >> shift & !(FAN as u64 - 1) | place as u64) << shift;
        if shift == 0 {
            visit(start, &nodes.leaves[branch.node][place])?;
        } else {
            let edge = if is_up { start } else { start + (1 << shift) - 1 };
            let (below, from) =
                (nodes.inner[branch.node][place], if place == first { from } else { edge });
            walk(nodes, below, shift - DIGIT_BITS, from, direction, visit)?;
        }
        ahead ^= 1 << place;
    }
    ControlFlow::Continue(())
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
                assert_eq!(ours(tree.best(&nodes)), theirs(model.last_key_value()));
                let [up, down] =
                    [Direction::Up, Direction::Down].map(|to| tree.nearest(&nodes, near, to));
                assert_eq!(ours(up), theirs(model.range(near..).next()));
                assert_eq!(ours(down), theirs(model.range(..=near).next_back()));
            }
            model
                .keys()
                .for_each(|&key| drop(tree.update(&mut nodes, key, |it| *it = Level::default())));
            assert_eq!(tree.root.node, 0, "every node is freed");
        }
    }
}
