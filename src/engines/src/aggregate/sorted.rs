//! A multiset that finds an item by rank, or a rank by item, in logarithmic time.

/// Blocks split above this size: moving a block's bytes costs less than a deeper tree would.
const BLOCK: usize = 128;

pub(crate) trait Item: Copy + Ord {
    /// What the item adds to [`Sorted::weight_below`].
    fn weight(self) -> f64 {
        0.0
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    count: usize,
    weight: f64,
}

/// Sorted blocks under a binary tree of their sizes. Only if `WEIGHED` are weights kept up to date.
pub(crate) struct Sorted<T, const WEIGHED: bool = false> {
    /// None is empty, unless it is the only one.
    blocks: Vec<Vec<T>>,
    /// The greatest item of each block but the last.
    bounds: Vec<T>,
    /// Node `i` has children `2i` and `2i + 1`; the second half holds the blocks.
    tree: Vec<Tally>,
    spare: Vec<Vec<T>>,
    len: usize,
}

impl<T, const WEIGHED: bool> Default for Sorted<T, WEIGHED> {
    fn default() -> Self {
        Self { blocks: Vec::new(), bounds: Vec::new(), tree: Vec::new(), spare: Vec::new(), len: 0 }
    }
}

impl<T: Item, const WEIGHED: bool> Sorted<T, WEIGHED> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.blocks.iter().flatten().copied()
    }

    /// Returns whether the item is the first of its value.
    #[inline]
    pub fn insert(&mut self, item: T) -> bool {
        if self.blocks.is_empty() {
            self.blocks.push(Vec::new());
            self.rebuild();
        }
        let (index, position) = self.locate(|other| other < item);
        let block = &mut self.blocks[index];
        let is_new = block.get(position) != Some(&item);
        block.insert(position, item);
        self.len += 1;
        // Larger blocks in a very large set keep the cost of rebuilding the tree in proportion.
        if block.len() > BLOCK && block.len() > self.len.isqrt() {
            self.split(index);
        } else {
            self.recount(index);
        }
        is_new
    }

    /// The item must be present. Returns whether it was the last of its value.
    #[inline]
    pub fn remove(&mut self, item: T) -> bool {
        let (index, position) = self.locate(|other| other < item);
        let block = &mut self.blocks[index];
        block.remove(position);
        self.len -= 1;
        let mut next = block.get(position).copied();
        if next.is_none() && self.blocks.len() > 1 {
            next = self.blocks.get(index + 1).map(|block| block[0]);
            match (self.blocks[index].last(), self.bounds.get_mut(index)) {
                (Some(&last), Some(bound)) => *bound = last,
                (Some(_), None) => {}
                (None, _) => {
                    self.spare.push(self.blocks.remove(index));
                    self.bounds.remove(index.min(self.bounds.len() - 1));
                    self.rebuild();
                    return next != Some(item);
                }
            }
        }
        self.recount(index);
        next != Some(item)
    }

    /// The item with `rank` items before it.
    #[inline]
    pub fn get(&self, mut rank: usize) -> T {
        let (leaves, mut node) = (self.tree.len() / 2, 1);
        while node < leaves {
            let left = self.tree[2 * node].count;
            node = 2 * node + usize::from(rank >= left);
            rank -= if rank >= left { left } else { 0 };
        }
        self.blocks[node - leaves][rank]
    }

    /// How many items are `below`, which must hold for a prefix of them.
    #[inline]
    pub fn count_below(&self, below: impl Fn(T) -> bool) -> usize {
        let (index, position) = self.locate(below);
        self.before(index).count + position
    }

    pub fn weight_below(&self, below: impl Fn(T) -> bool) -> f64 {
        let (index, position) = self.locate(below);
        self.before(index).weight + Self::tally(&self.blocks[index][..position]).weight
    }

    pub fn weight(&self) -> f64 {
        self.tree[1].weight
    }

    #[inline]
    fn locate(&self, below: impl Fn(T) -> bool) -> (usize, usize) {
        let index = self.bounds.partition_point(|&bound| below(bound));
        (index, self.blocks[index].partition_point(|&item| below(item)))
    }

    #[inline]
    fn before(&self, index: usize) -> Tally {
        let (mut node, mut total) = (self.tree.len() / 2 + index, Tally::default());
        while node > 1 {
            if node % 2 == 1 {
                total = Self::join(total, self.tree[node - 1]);
            }
            node /= 2;
        }
        total
    }

    #[inline]
    fn tally(items: &[T]) -> Tally {
        let weight = if WEIGHED { items.iter().map(|item| item.weight()).sum() } else { 0.0 };
        Tally { count: items.len(), weight }
    }

    #[inline]
    fn join(a: Tally, b: Tally) -> Tally {
        Tally { count: a.count + b.count, weight: if WEIGHED { a.weight + b.weight } else { 0.0 } }
    }

    /// Sums afresh on the way up, so that rounding errors do not outlive the items that caused them.
    #[inline]
    fn recount(&mut self, index: usize) {
        let mut node = self.tree.len() / 2 + index;
        let mut total = Self::tally(&self.blocks[index]);
        while node > 1 {
            self.tree[node] = total;
            total = Self::join(total, self.tree[node ^ 1]);
            node /= 2;
        }
        self.tree[1] = total;
    }

    #[cold]
    fn split(&mut self, index: usize) {
        let mut upper = self.spare.pop().unwrap_or_else(|| Vec::with_capacity(BLOCK + 1));
        let block = &mut self.blocks[index];
        upper.extend(block.drain(block.len() / 2..));
        self.bounds.insert(index, block[block.len() - 1]);
        self.blocks.insert(index + 1, upper);
        self.rebuild();
    }

    #[cold]
    fn rebuild(&mut self) {
        let leaves = self.blocks.len().next_power_of_two();
        self.tree.clear();
        self.tree.resize(2 * leaves, Tally::default());
        for (leaf, block) in self.tree[leaves..].iter_mut().zip(&self.blocks) {
            *leaf = Self::tally(block);
        }
        for node in (1..leaves).rev() {
            self.tree[node] = Self::join(self.tree[2 * node], self.tree[2 * node + 1]);
        }
    }
}
