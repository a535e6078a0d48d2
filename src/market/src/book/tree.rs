//! Price levels in order: a B+ tree that is quickest at its upper end, where the best price is.
//!
//! Its size follows the number of levels and not their distance. Nodes are freed when they empty,
//! and never merged.

use crate::memory::Slab;
use std::ops::ControlFlow;
use zerocopy::{FromBytes, IntoBytes};

const WIDTH: usize = 42;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct Level {
    /// Higher is better: a bid's price, or an ask's price negated.
    pub key: i64,
    pub qty: i64,
    pub orders: u32,
    /// The oldest order, if queues are kept. In an inner node, the child whose keys start at `key`.
    pub link: u32,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct Node {
    len: u32,
    reserved: [u32; 3],
    /// Ascending.
    entries: [Level; WIDTH],
}
const _: () = assert!(size_of::<Node>() == 1024);

pub(super) type Nodes = Slab<Node>;

impl Node {
    #[inline]
    fn entries(&self) -> &[Level] {
        &self.entries[..self.len as usize]
    }

    /// How many entries have `key` or less.
    #[inline]
    fn count_to(&self, key: i64) -> usize {
        self.entries().partition_point(|entry| entry.key <= key)
    }

    /// The first child also takes every key below its own.
    #[inline]
    fn child_for(&self, key: i64) -> usize {
        self.entries()[1..].partition_point(|entry| entry.key <= key)
    }

    #[inline]
    fn insert(&mut self, index: usize, entry: Level) {
        self.entries.copy_within(index..self.len as usize, index + 1);
        self.entries[index] = entry;
        self.len += 1;
    }

    #[inline]
    fn remove(&mut self, index: usize) {
        self.entries.copy_within(index + 1..self.len as usize, index);
        self.len -= 1;
    }
}

/// A level's position. It is valid until the tree next changes.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    leaf: u32,
    index: usize,
}

impl Spot {
    #[inline]
    pub fn level(self, nodes: &mut Nodes) -> &mut Level {
        &mut nodes[self.leaf].entries[self.index]
    }
}

/// A tree that has never had a level points at node 0, which is empty.
#[derive(Clone)]
pub(super) struct Tree {
    /// Keys from this one up belong to `top`, the last leaf.
    top_floor: i64,
    top: u32,
    root: u32,
    height: u32,
}

impl Default for Tree {
    fn default() -> Self {
        Self { top_floor: i64::MIN, top: 0, root: 0, height: 0 }
    }
}

impl Tree {
    #[inline]
    pub fn best<'a>(&self, nodes: &'a Nodes) -> Option<&'a Level> {
        nodes[self.top].entries().last()
    }

    #[inline]
    pub fn top<'a>(&self, nodes: &'a Nodes) -> &'a Node {
        &nodes[self.top]
    }

    /// The leaf for `key`, and how many of its levels have that key or less.
    #[inline(always)]
    fn seek(&self, nodes: &Nodes, key: i64) -> (u32, usize) {
        let mut id = self.top;
        if key < self.top_floor {
            id = self.root;
            for _ in 0..self.height {
                id = nodes[id].entries[nodes[id].child_for(key)].link;
            }
        }
        (id, nodes[id].count_to(key))
    }

    #[inline(always)]
    pub fn find(&self, nodes: &Nodes, key: i64) -> Option<Spot> {
        let (leaf, count) = self.seek(nodes, key);
        let index = count.checked_sub(1)?;
        (nodes[leaf].entries[index].key == key).then_some(Spot { leaf, index })
    }

    /// The best level's position, in a tree that is not empty.
    #[inline]
    pub fn best_spot(&self, nodes: &Nodes) -> Spot {
        Spot { leaf: self.top, index: nodes[self.top].len as usize - 1 }
    }

    /// The level at `key`, which is made empty if there is none.
    #[inline(always)]
    pub fn entry<'a>(&mut self, nodes: &'a mut Nodes, key: i64) -> &'a mut Level {
        let (mut leaf, mut count) = self.seek(nodes, key);
        if count > 0 && nodes[leaf].entries[count - 1].key == key {
            return &mut nodes[leaf].entries[count - 1];
        }
        if leaf == 0 || nodes[leaf].len as usize == WIDTH {
            (leaf, count) = self.make_room(nodes, key);
        }
        let node = &mut nodes[leaf];
        node.insert(count, Level { key, ..Level::default() });
        &mut node.entries[count]
    }

    #[inline(always)]
    pub fn remove(&mut self, nodes: &mut Nodes, spot: Spot) {
        let node = &mut nodes[spot.leaf];
        let key = node.entries[spot.index].key;
        node.remove(spot.index);
        if node.len == 0 && self.height > 0 {
            self.free_empty_nodes(nodes, key);
        }
    }

    /// Splits every full node on the way to `key`, and seeks it again.
    #[cold]
    fn make_room(&mut self, nodes: &mut Nodes, key: i64) -> (u32, usize) {
        if self.root == 0 {
            self.root = nodes.allocate();
        } else if nodes[self.root].len as usize == WIDTH {
            let child = std::mem::replace(&mut self.root, nodes.allocate());
            nodes[self.root].insert(0, Level { link: child, ..Level::default() });
            self.height += 1;
        }
        let mut parent = self.root;
        for _ in 0..self.height {
            let index = nodes[parent].child_for(key);
            let child = nodes[parent].entries[index].link;
            if nodes[child].len as usize == WIDTH {
                let (entries, upper) = (nodes[child].entries, nodes.allocate());
                nodes[upper].entries[..WIDTH / 2].copy_from_slice(&entries[WIDTH / 2..]);
                (nodes[child].len, nodes[upper].len) = (WIDTH as u32 / 2, WIDTH as u32 / 2);
                nodes[parent].insert(index + 1, Level { link: upper, ..entries[WIDTH / 2] });
            }
            parent = nodes[parent].entries[nodes[parent].child_for(key)].link;
        }
        self.find_top(nodes);
        self.seek(nodes, key)
    }

    #[cold]
    fn free_empty_nodes(&mut self, nodes: &mut Nodes, key: i64) {
        fn free_below(nodes: &mut Nodes, id: u32, height: u32, key: i64) {
            let index = nodes[id].child_for(key);
            let child = nodes[id].entries[index].link;
            if height > 1 {
                free_below(nodes, child, height - 1, key);
            }
            if nodes[child].len == 0 {
                nodes.free(child);
                nodes[id].remove(index);
            }
        }
        free_below(nodes, self.root, self.height, key);
        while self.height > 0 && nodes[self.root].len == 1 {
            let only_child = nodes[self.root].entries[0].link;
            nodes.free(std::mem::replace(&mut self.root, only_child));
            self.height -= 1;
        }
        self.find_top(nodes);
    }

    fn find_top(&mut self, nodes: &Nodes) {
        (self.top, self.top_floor) = (self.root, i64::MIN);
        for _ in 0..self.height {
            let entries = nodes[self.top].entries();
            if let [_, .., last] = entries {
                self.top_floor = last.key;
            }
            self.top = entries[entries.len() - 1].link;
        }
    }

    /// Shows `visit` up to `depth` levels, best first, each with its rank.
    #[inline]
    pub fn visit(&self, nodes: &Nodes, depth: usize, mut visit: impl FnMut(usize, &Level)) {
        let mut rank = 0;
        let mut take = |leaf: &[Level]| {
            for level in leaf.iter().rev().take(depth - rank) {
                visit(rank, level);
                rank += 1;
            }
            if rank == depth { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        fn descend(
            nodes: &Nodes,
            id: u32,
            height: u32,
            take: &mut impl FnMut(&[Level]) -> ControlFlow<()>,
        ) -> ControlFlow<()> {
            let entries = nodes[id].entries();
            if height == 0 {
                return take(entries);
            }
            entries.iter().rev().try_for_each(|child| descend(nodes, child.link, height - 1, take))
        }
        let _ = descend(nodes, self.root, self.height, &mut take);
    }

    /// The nearest level to `key` in `direction`, which may be at `key` itself.
    pub fn nearest(&self, nodes: &Nodes, key: i64, direction: Direction) -> Option<Level> {
        fn search(nodes: &Nodes, id: u32, height: u32, key: i64, to: Direction) -> Option<Level> {
            let (node, entries) = (&nodes[id], nodes[id].entries());
            let within = |child: &Level| search(nodes, child.link, height - 1, key, to);
            match (height, to) {
                (0, Direction::Up) => entries.get(node.count_to(key - 1)).copied(),
                (0, Direction::Down) => entries[..node.count_to(key)].last().copied(),
                (_, Direction::Up) => entries[node.child_for(key)..].iter().find_map(within),
                (_, Direction::Down) => {
                    entries[..=node.child_for(key)].iter().rev().find_map(within)
                }
            }
        }
        search(nodes, self.root, self.height, key, direction)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Up,
    Down,
}
