//! Queues of plain values. Unlike a `VecDeque`, they drop many items in one step.

use crate::code::Scattered;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use tickweir_schema::cpu::prefetch;

/// A queue in a buffer that it goes round, and that grows when it is full.
pub(crate) struct Ring<T> {
    slots: Box<[MaybeUninit<T>]>,
    /// The `len` slots from here on, going round, hold items. It is 0 if there are no slots.
    head: usize,
    len: usize,
}

impl<T> Default for Ring<T> {
    fn default() -> Self {
        Self { slots: Box::new([]), head: 0, len: 0 }
    }
}

impl<T: Copy> Ring<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Within the buffer, if there is one and the index is not beyond its length.
    #[inline(always)]
    fn slot(&self, index: usize) -> usize {
        let slot = self.head + index;
        slot.min(slot.wrapping_sub(self.slots.len()))
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<T> {
        let slot = self.slot(index);
        // SAFETY: the slot holds an item.
        (index < self.len).then(|| unsafe { self.slots.get_unchecked(slot).assume_init() })
    }

    #[inline(always)]
    pub fn first(&self) -> Option<T> {
        // SAFETY: the head holds an item.
        (self.len > 0).then(|| unsafe { self.slots.get_unchecked(self.head).assume_init() })
    }

    #[inline(always)]
    pub fn last(&self) -> Option<T> {
        self.get(self.len.wrapping_sub(1))
    }

    #[inline(always)]
    pub fn newest_first(&mut self) -> impl Iterator<Item = &mut T> {
        let (wrapped, oldest) = self.slots.split_at_mut(self.head);
        let unwrapped = self.len.min(oldest.len());
        let items = oldest[..unwrapped].iter_mut().chain(&mut wrapped[..self.len - unwrapped]);
        // SAFETY: these slots hold items.
        items.rev().map(|slot| unsafe { slot.assume_init_mut() })
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        if self.len == self.slots.len() {
            self.reserve(self.len + self.len / 2 + 3);
        }
        let slot = self.slot(self.len);
        // SAFETY: there is a buffer, with room.
        unsafe { self.slots.get_unchecked_mut(slot) }.write(item);
        self.len += 1;
    }

    /// Pops and pushes, unless the queue is empty.
    #[inline(always)]
    pub fn cycle(&mut self, item: T) -> Option<T> {
        let (oldest, slot) = (self.first()?, self.slot(self.len));
        self.head = self.slot(1);
        // SAFETY: there is a buffer, and `len` is not beyond its length.
        unsafe { self.slots.get_unchecked_mut(slot) }.write(item);
        Some(oldest)
    }

    /// Makes room for this many items in all.
    #[cold]
    pub fn reserve(&mut self, items: usize) {
        let mut slots = Box::new_uninit_slice(items.max(self.slots.len()));
        let (wrapped, oldest) = self.slots.split_at(self.head);
        slots[..oldest.len()].copy_from_slice(oldest);
        slots[oldest.len()..self.slots.len()].copy_from_slice(wrapped);
        (self.slots, self.head) = (slots, 0);
    }

    /// Drops this many of the oldest items, or all if there are fewer.
    #[inline(always)]
    pub fn skip(&mut self, count: usize) {
        let count = count.min(self.len);
        (self.head, self.len) = (self.slot(count), self.len - count);
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        self.pop_if(|_| true)
    }

    #[inline(always)]
    pub fn pop_if(&mut self, is_wanted: impl FnOnce(T) -> bool) -> Option<T> {
        self.first().filter(|&first| is_wanted(first)).inspect(|_| self.skip(1))
    }
}

impl<T: Copy> Scattered for Ring<T> {
    /// What a pop and a push will touch, and the lines after those. A key's next rows then find
    /// them in the last cache at worst, however large the windows are.
    #[inline(always)]
    fn prefetch(&self) {
        let ahead = 1 + 64_usize.div_ceil(size_of::<T>());
        for index in [0, ahead, self.len, self.len + ahead] {
            prefetch(self.slots.as_ptr().wrapping_add(self.slot(index)));
        }
    }
}

/// A queue that may hold millions of items. It grows a ring at a time, and so never copies many.
pub(crate) struct LongQueue<T> {
    /// Empty only if there are no later rings.
    oldest: Ring<T>,
    later: VecDeque<Ring<T>>,
    spare: Vec<Ring<T>>,
    len: usize,
}

impl<T> Default for LongQueue<T> {
    fn default() -> Self {
        Self { oldest: Ring::default(), later: VecDeque::new(), spare: Vec::new(), len: 0 }
    }
}

impl<T: Copy> LongQueue<T> {
    const RING_ITEMS: usize = (32 << 10) / size_of::<T>();

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn first(&self) -> Option<T> {
        self.oldest.first()
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.len += 1;
        if self.later.is_empty() && self.len <= Self::RING_ITEMS {
            self.oldest.push(item);
        } else {
            self.push_later(item);
        }
    }

    #[inline(never)]
    fn push_later(&mut self, item: T) {
        match self.later.back_mut() {
            Some(ring) if ring.len() < Self::RING_ITEMS => ring.push(item),
            _ => self.later.push_back_mut(self.spare.pop().unwrap_or_default()).push(item),
        }
    }

    #[inline(always)]
    pub fn pop_if(&mut self, is_wanted: impl FnOnce(T) -> bool) -> Option<T> {
        let item = self.oldest.pop_if(is_wanted)?;
        self.len -= 1;
        if self.len > 0 && self.oldest.is_empty() {
            self.turn_over();
        }
        Some(item)
    }

    #[cold]
    fn turn_over(&mut self) {
        let next = self.later.pop_front().unwrap_or_default();
        self.spare.push(std::mem::replace(&mut self.oldest, next));
    }
}
