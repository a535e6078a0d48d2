//! Finds an order by its number.
//!
//! A whole channel numbers its orders densely, so its recent orders lie in blocks that are indexed
//! directly: a new order is next to the one before. Everything else is hashed: sparse lanes,
//! numbers that collide, and the few orders that outlive their block.
//!
//! Which blocks a lane has depends on that lane's ticks alone, and so does what it forgets.

use super::order::{Order, OrderKey};
use crate::Settings;
use crate::lanes::Lanes;
use crate::memory::{HashTable, Keyed, PagePool, Slab, prefetch};

const BLOCK_SLOTS: u64 = 512;
/// A lane earns a block with this many new orders, so blocks are an eighth full or better.
const BLOCK_COST: u64 = BLOCK_SLOTS / 8;
/// The most blocks that one order may open.
const LONGEST_STEP: u64 = 4;
/// A block is retired when the lane's numbers are this many blocks ahead.
const RETIREMENT_AGE: u64 = 1024;
/// A lane's blocks are listed in a two-level tree of nodes this wide.
const FAN: u64 = 1024;
/// Marks a listed block some of whose numbers collided, and were hashed.
const SPILLED: u32 = 1 << 31;

const CACHED_BYTES: usize = 4 << 20;

/// Positions count blocks of numbers.
#[derive(Clone, Default)]
struct Lane {
    /// The first position in the tree.
    base: u64,
    /// How many positions from `base` may have a block.
    span: u64,
    root: u32,
    /// No order has been seen at or beyond this position.
    frontier: u64,
    retired: u64,
    /// The highest number that has been added.
    highest_add: u64,
    credit: u64,
}

pub(super) struct OrderTable {
    lanes: Lanes<Lane>,
    direct: Direct,
    hashed: HashTable<Order>,
}

struct Direct {
    blocks: Slab<[Order; BLOCK_SLOTS as usize]>,
    nodes: Slab<[u32; FAN as usize]>,
}

impl Direct {
    /// The block at `position`, perhaps marked `SPILLED`, or 0.
    #[inline]
    fn listed(&self, lane: &Lane, position: u64) -> u32 {
        let offset = position.wrapping_sub(lane.base);
        if offset >= lane.span {
            return 0;
        }
        let leaf = self.nodes[lane.root][(offset / FAN % FAN) as usize];
        self.nodes[leaf][(offset % FAN) as usize]
    }

    fn listing(&mut self, lane: &Lane, position: u64) -> &mut u32 {
        let offset = position - lane.base;
        let branch = (offset / FAN) as usize;
        if self.nodes[lane.root][branch] == 0 {
            self.nodes[lane.root][branch] = self.nodes.allocate();
        }
        let leaf = self.nodes[lane.root][branch];
        &mut self.nodes[leaf][(offset % FAN) as usize]
    }

    /// Gives the lane a block at its frontier, and retires old ones.
    #[cold]
    fn open(&mut self, lane: &mut Lane, hashed: &mut HashTable<Order>) {
        if lane.root == 0 {
            lane.root = self.nodes.allocate();
            (lane.base, lane.retired) = (lane.frontier, lane.frontier);
        }
        if lane.frontier - lane.base >= FAN * FAN {
            return;
        }
        *self.listing(lane, lane.frontier) = self.blocks.allocate();
        lane.span = lane.frontier - lane.base + 1;
        // Only a feed with adds says when orders finish. Two at a time catches up after a jump.
        for _ in 0..2 {
            if lane.retired + RETIREMENT_AGE < lane.frontier.min(lane.highest_add / BLOCK_SLOTS) {
                self.retire(lane, hashed);
                lane.retired += 1;
            }
        }
    }

    /// Hashes a block's resting orders and frees it. The others traded in full on arrival, unless
    /// an irregular order shows that adds are missing here: then any of them may trade again.
    fn retire(&mut self, lane: &Lane, hashed: &mut HashTable<Order>) {
        let block = self.listed(lane, lane.retired) & !SPILLED;
        if block == 0 || self.blocks[block].iter().any(Order::is_irregular) {
            return;
        }
        let slots = &mut self.blocks[block];
        let (mut resting, mut count) = ([0; BLOCK_SLOTS as usize], 0);
        for (slot, order) in (0_u16..).zip(&*slots) {
            resting[count] = slot;
            count += usize::from(order.rests());
        }
        let resting = resting[..count].iter().map(|&slot| slots[usize::from(slot)]);
        for order in resting.clone() {
            hashed.prefetch_bucket(order.key());
        }
        for order in resting {
            let probe = hashed.probe(order.key());
            // Only a stock that is on two lanes can have the same order twice.
            if probe.id == 0 {
                hashed.insert(probe, order);
            }
        }
        slots.fill(Order::default());
        self.blocks.free(block);
        *self.listing(lane, lane.retired) = 0;
    }
}

impl OrderTable {
    pub fn new(settings: &Settings, pool: PagePool) -> Self {
        let direct = Direct { blocks: Slab::new(pool.clone()), nodes: Slab::new(pool.clone()) };
        Self { lanes: Lanes::new(settings), direct, hashed: HashTable::new(pool) }
    }

    /// Lets `change` work on an order, which is blank if it is new. If left blank it is dropped.
    #[inline(always)]
    pub fn update<R>(
        &mut self,
        lane: u32,
        key: OrderKey,
        is_add: bool,
        change: impl FnOnce(&mut Order) -> R,
    ) -> R {
        let Self { lanes, direct, hashed } = self;
        let lane = lanes.entry(lane);
        let position = key.number / BLOCK_SLOTS;
        if is_add {
            lane.highest_add = lane.highest_add.max(key.number);
        }
        lane.reach(position, direct, hashed);
        let listed = direct.listed(lane, position);
        if listed != 0 {
            let block = listed & !SPILLED;
            let order = &mut direct.blocks[block][(key.number % BLOCK_SLOTS) as usize];
            if (order.key() == key) | (order.is_vacant() & (listed == block)) {
                lane.credit += u64::from(order.is_vacant());
                order.claim(key);
                let result = change(order);
                order.release();
                return result;
            }
            *direct.listing(lane, position) |= SPILLED;
        }
        let probe = hashed.probe(key);
        if probe.id == 0 {
            lane.credit += 1;
            let mut order = Order::new(key);
            let result = change(&mut order);
            if !order.is_blank() {
                hashed.insert(probe, order);
            }
            return result;
        }
        let order = &mut hashed.values[probe.id];
        let (result, is_blank) = (change(order), order.is_blank());
        hashed.remove_if(is_blank, probe);
        result
    }

    /// False only if the lane has certainly not added this number.
    #[inline]
    pub fn may_rest(&self, lane: u32, key: OrderKey) -> bool {
        self.lanes.get(lane).is_some_and(|lane| key.number <= lane.highest_add)
    }

    /// Whether the table has outgrown the caches, so that prefetching pays.
    #[inline]
    pub fn is_large(&self) -> bool {
        self.hashed.peak_bytes() + self.direct.blocks.peak_bytes() > CACHED_BYTES
    }

    /// The first step of a prefetch. Unless it returns 0, [`Self::prefetch_hashed`] should follow.
    #[inline(always)]
    pub fn prefetch(&self, lane: u32, key: OrderKey) -> u32 {
        let listed = |lane| self.direct.listed(lane, key.number / BLOCK_SLOTS);
        let block = self.lanes.get(lane).map_or(0, listed) & !SPILLED;
        if block == 0 {
            return self.hashed.prefetch_bucket(key);
        }
        prefetch(&self.direct.blocks[block][(key.number % BLOCK_SLOTS) as usize]);
        0
    }

    #[inline(always)]
    pub fn prefetch_hashed(&self, hash: u32) {
        self.hashed.prefetch_value(hash);
    }
}

impl Lane {
    /// Moves the frontier past `position`, with blocks if the lane has earned them. On a sparse
    /// lane it is a coin toss whether the frontier moves, so that is not a branch.
    #[inline(always)]
    fn reach(&mut self, position: u64, direct: &mut Direct, hashed: &mut HashTable<Order>) {
        let steps = (position + 1).saturating_sub(self.frontier);
        if steps.wrapping_sub(1) < LONGEST_STEP.min(self.credit / BLOCK_COST) {
            self.credit = (self.credit - steps * BLOCK_COST).min(4 * LONGEST_STEP * BLOCK_COST);
            for _ in 0..steps {
                direct.open(self, hashed);
                self.frontier += 1;
            }
        } else {
            self.frontier += steps;
            self.credit = std::hint::select_unpredictable(steps == 0, self.credit, 0);
        }
    }
}
