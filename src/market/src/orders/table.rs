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
use crate::memory::{HashTable, Keyed, PagePool, Reserved, Slab};
use tickweir_schema::cpu::{prefetch, prefetch_all};

const BLOCK_SLOTS: u64 = 512;
/// A lane earns a block with this many new orders, so blocks are an eighth full or better.
const BLOCK_COST: u64 = BLOCK_SLOTS / 8;
/// The most blocks that one order may open.
const LONGEST_STEP: u64 = 4;
/// A block is retired when the lane's numbers are this many blocks ahead.
const RETIREMENT_AGE: u64 = 1024;
/// A lane's blocks may span this many positions, which is 2^32 numbers.
const MAX_SPAN: usize = 1 << 23;
/// Marks a listed block some of whose numbers collided, and were hashed.
const SPILLED: u32 = 1 << 31;

/// A table smaller than this stays in the caches by itself.
const CACHED_BYTES: usize = 4 << 20;

type Blocks = Slab<[Order; BLOCK_SLOTS as usize]>;

/// Positions count blocks of numbers.
#[derive(Default)]
struct Lane {
    /// The block at each position from `base`, perhaps marked `SPILLED`, or 0.
    listings: Reserved,
    base: u64,
    /// No order has been seen at or beyond this position.
    frontier: u64,
    retired: u64,
    /// The highest number that has been added.
    highest_add: u64,
    credit: u64,
}

pub(super) struct OrderTable {
    lanes: Lanes<Lane>,
    blocks: Blocks,
    hashed: HashTable<Order>,
}

impl OrderTable {
    pub fn new(settings: &Settings, pool: PagePool) -> Self {
        let (blocks, hashed) = (Slab::new(pool.clone()), HashTable::new(pool));
        Self { lanes: Lanes::new(settings), blocks, hashed }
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
        let Self { lanes, blocks, hashed } = self;
        let lane = lanes.entry(lane);
        let position = key.number / BLOCK_SLOTS;
        if is_add {
            lane.highest_add = lane.highest_add.max(key.number);
        }
        let mut listed = lane.listed(position);
        if listed == 0 {
            listed = lane.reach(position, blocks, hashed);
        }
        if listed != 0 {
            let block = listed & !SPILLED;
            let order = &mut blocks[block][(key.number % BLOCK_SLOTS) as usize];
            if (order.key() == key) | (order.is_vacant() & (listed == block)) {
                lane.credit += u64::from(order.is_vacant());
                order.claim(key);
                let result = change(order);
                order.release();
                return result;
            }
            lane.list(position, block | SPILLED);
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
        self.hashed.peak_bytes() + self.blocks.peak_bytes() > CACHED_BYTES
    }

    /// The first step of a prefetch. Unless it returns 0, [`Self::prefetch_hashed`] should follow.
    #[inline(always)]
    pub fn prefetch(&self, lane: u32, key: OrderKey) -> u32 {
        let listed = |lane: &Lane| lane.listed(key.number / BLOCK_SLOTS);
        let block = self.lanes.get(lane).map_or(0, listed) & !SPILLED;
        if block == 0 {
            return self.hashed.prefetch_bucket(key);
        }
        prefetch(&self.blocks[block][(key.number % BLOCK_SLOTS) as usize]);
        0
    }

    #[inline(always)]
    pub fn prefetch_hashed(&self, hash: u32) {
        self.hashed.prefetch_value(hash);
    }
}

impl Lane {
    #[inline(always)]
    fn listed(&self, position: u64) -> u32 {
        self.listings.get(position.wrapping_sub(self.base) as usize)
    }

    fn list(&mut self, position: u64, block: u32) {
        self.listings.set((position - self.base) as usize, block);
    }

    /// Moves the frontier past a position that has no block, and returns the block that it gets if
    /// the lane has earned one. On a sparse lane it is a coin toss whether the frontier moves, so
    /// that is not a branch.
    #[inline(always)]
    fn reach(&mut self, position: u64, blocks: &mut Blocks, hashed: &mut HashTable<Order>) -> u32 {
        let steps = (position + 1).saturating_sub(self.frontier);
        if steps.wrapping_sub(1) < LONGEST_STEP.min(self.credit / BLOCK_COST) {
            return self.open(steps, blocks, hashed);
        }
        self.frontier += steps;
        self.credit = std::hint::select_unpredictable(steps == 0, self.credit, 0);
        0
    }

    /// Gives the lane blocks at its frontier, retires old ones, and returns the last that it gave.
    #[cold]
    fn open(&mut self, steps: u64, blocks: &mut Blocks, hashed: &mut HashTable<Order>) -> u32 {
        if self.listings.capacity() == 0 {
            self.listings = Reserved::new(MAX_SPAN);
            (self.base, self.retired) = (self.frontier, self.frontier);
        }
        self.credit = (self.credit - steps * BLOCK_COST).min(4 * LONGEST_STEP * BLOCK_COST);
        self.frontier += steps;
        let end = self.frontier.min(self.base + self.listings.capacity() as u64);
        for position in self.frontier - steps..end {
            let block = blocks.allocate();
            self.list(position, block);
            // In one sweep its lines cost a tenth of what they would one by one.
            prefetch_all(&blocks[block]);
        }
        // Only a feed with adds says when orders finish. One more than it opened catches up a jump.
        for _ in 0..=steps {
            if self.retired + RETIREMENT_AGE < self.frontier.min(self.highest_add / BLOCK_SLOTS) {
                self.retire(blocks, hashed);
                self.retired += 1;
            }
        }
        self.listed(self.frontier - 1)
    }

    /// Hashes a block's resting orders and frees it. The others traded in full on arrival, unless
    /// an irregular order shows that adds are missing here: then any of them may trade again.
    fn retire(&mut self, blocks: &mut Blocks, hashed: &mut HashTable<Order>) {
        let block = self.listed(self.retired) & !SPILLED;
        if block == 0 || blocks[block].iter().any(Order::is_irregular) {
            return;
        }
        let slots = &mut blocks[block];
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
        blocks.free(block);
        self.list(self.retired, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::BUY;
    use tickweir_schema::{SymbolId, Tick};

    #[test]
    fn memory_follows_the_orders_that_rest() {
        for stride in [1, 1_000] {
            let mut table = OrderTable::new(&Settings::default(), PagePool::default());
            let key = |n: i64| {
                OrderKey::of(&Tick { sym: SymbolId(1), buy_order: n * stride, ..Tick::NULL }, BUY)
            };
            for n in 0..3_000_000 {
                table.update(0, key(n), true, |order| order.add(1, 1));
                if n % 100 != 0 {
                    table.update(0, key(n), false, |order| order.reduce(1));
                }
            }
            let direct = if stride == 1 { 16 << 20..17 << 20 } else { 0..1 << 20 };
            assert!(direct.contains(&table.blocks.peak_bytes()));
            assert!(table.hashed.peak_bytes() < 30_000 * 80);
            assert!((0..30_000).all(|n| table.update(0, key(n * 100), false, |it| it.rests())));
        }
    }
}
