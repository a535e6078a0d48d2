//! A vector that never moves, so that no row waits while millions of keys are copied.

use memmap2::{Advice, MmapMut, MmapOptions};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Hundreds of engines must fit one address space.
const MAX_BYTES: usize = 1 << 37;
const PAGE: usize = 4096;
const CACHE_LINE: usize = 64;

/// Its addresses are reserved at once, and take memory a page at a time as they are used.
pub(crate) struct Reserved<T> {
    start: NonNull<T>,
    len: usize,
    capacity: usize,
    _mapping: Option<MmapMut>,
}

// SAFETY: it owns its items, as a `Vec` does.
unsafe impl<T: Send> Send for Reserved<T> {}

impl<T> Reserved<T> {
    pub fn new(capacity: usize) -> Self {
        let capacity = capacity.min(MAX_BYTES / size_of::<T>());
        // If every vector began a page, one key's items would all contend for one cache set.
        // Relaxed: any value will do.
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let skew = MADE.fetch_add(11, Ordering::Relaxed).wrapping_mul(CACHE_LINE) % PAGE;
        let mut mapping = (capacity > 0).then(|| {
            let mapping = MmapOptions::new()
                .len(skew + capacity * size_of::<T>())
                .no_reserve_swap()
                .map_anon();
            let mapping = mapping.expect("address space for an engine's keys; lower `max_keys`");
            // Clearing a huge page takes over 100 µs. A kernel that has none refuses the advice.
            _ = mapping.advise(Advice::NoHugePage);
            mapping
        });
        let start =
            mapping.as_mut().map_or(NonNull::dangling(), |m| NonNull::from(&mut m[skew..]).cast());
        Self { start, len: 0, capacity, _mapping: mapping }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        assert!(self.len < self.capacity);
        // SAFETY: the slot is within the mapping, which is aligned to a cache line.
        unsafe { self.start.add(self.len).write(item) };
        self.len += 1;
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: the slot held the last item, and is no longer counted.
        Some(unsafe { self.start.add(self.len).read() })
    }

    /// Replaces a key's item, or appends that of the next new key.
    #[inline]
    pub fn renew(&mut self, key: usize, fresh: T) {
        match self.get_mut(key) {
            Some(item) => *item = fresh,
            None => self.push(fresh),
        }
    }

    /// Only ever grows.
    #[inline]
    pub fn resize(&mut self, len: usize, filler: T)
    where
        T: Copy,
    {
        assert!(len <= self.capacity);
        for index in self.len..len {
            // SAFETY: the slot is within the mapping.
            unsafe { self.start.add(index).write(filler) };
        }
        self.len = self.len.max(len);
    }
}

impl<T> Deref for Reserved<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` slots hold items.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T> DerefMut for Reserved<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the first `len` slots hold items.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T> Drop for Reserved<T> {
    fn drop(&mut self) {
        // SAFETY: the items are not used again.
        unsafe { std::ptr::drop_in_place::<[T]>(&mut **self) };
    }
}
