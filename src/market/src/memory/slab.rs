//! Numbered values on pooled pages.

use super::pool::{PAGE_BYTES, Page, PagePool};
use std::hint::select_unpredictable;
use std::ops::{Index, IndexMut};
use std::ptr::NonNull;
use zerocopy::{FromBytes, IntoBytes};

/// 64 GB, where a whole market's day takes a few.
const MAX_PAGES: usize = 1 << 15;

/// Values that never move, addressed by `u32`. Id 0 can be read and is never given out, so it
/// serves as "none".
pub(crate) struct Slab<T> {
    /// Where each page starts. Those yet to be taken stand in for the first, so that no id can
    /// lead outside the slab and none needs checking.
    starts: Box<[NonNull<T>; MAX_PAGES]>,
    pages: Vec<Page>,
    pool: PagePool,
    /// The first id that has never been given out.
    fresh: u32,
    /// Freed values form a list through their first four bytes.
    freed: u32,
}

// SAFETY: `starts` points only into pages that the slab owns.
unsafe impl<T: Send> Send for Slab<T> {}

impl<T: FromBytes + IntoBytes> Slab<T> {
    const PER_PAGE: usize = PAGE_BYTES / size_of::<T>();

    pub fn new(pool: PagePool) -> Self {
        let mut pages = Vec::with_capacity(MAX_PAGES);
        pages.push(pool.take());
        let starts = vec![pages[0].start().cast(); MAX_PAGES].try_into().expect("of that length");
        Self { starts, pages, pool, fresh: 1, freed: 0 }
    }

    /// The value is all zeros, or else as it was freed, with its first four bytes zeroed.
    #[inline]
    pub fn allocate(&mut self) -> u32 {
        let id = self.freed;
        if id != 0 {
            self.freed = u32::from_ne_bytes(std::mem::take(self.link(id)));
            return id;
        }
        let id = self.fresh;
        if (id as usize).is_multiple_of(Self::PER_PAGE) {
            self.grow();
        }
        self.fresh = id.checked_add(1).expect("a slab holds under 2^32 values");
        id
    }

    #[inline]
    pub fn insert(&mut self, value: T) -> u32 {
        let id = self.allocate();
        self[id] = value;
        id
    }

    #[inline]
    pub fn free(&mut self, id: u32) {
        self.free_if(true, id);
    }

    /// Does not branch on `condition`.
    #[inline]
    pub fn free_if(&mut self, condition: bool, id: u32) {
        let (freed, link) = (self.freed, self.link(id));
        *link = select_unpredictable(condition, freed, u32::from_ne_bytes(*link)).to_ne_bytes();
        self.freed = select_unpredictable(condition, id, freed);
    }

    /// The most bytes that have been in use at once.
    #[inline]
    pub fn peak_bytes(&self) -> usize {
        self.fresh as usize * size_of::<T>()
    }

    #[cold]
    fn grow(&mut self) {
        assert!(self.pages.len() < MAX_PAGES, "one shard's orders or books have outgrown 64 GB");
        let page = self.pool.take();
        self.starts[self.pages.len()] = page.start().cast();
        self.pages.push(page);
    }

    #[inline]
    fn link(&mut self, id: u32) -> &mut [u8; 4] {
        self[id].as_mut_bytes().first_chunk_mut().expect("values take four bytes or more")
    }

    #[inline]
    fn address(&self, id: u32) -> NonNull<T> {
        let page = self.starts[id as usize / Self::PER_PAGE % MAX_PAGES];
        // SAFETY: `PER_PAGE` values fit in a page.
        unsafe { page.add(id as usize % Self::PER_PAGE) }
    }
}

impl<T: FromBytes + IntoBytes> Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        // SAFETY: the slab owns the page, which is aligned and initialised, and any bytes are a `T`.
        unsafe { self.address(id).as_ref() }
    }
}

impl<T: FromBytes + IntoBytes> IndexMut<u32> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        // SAFETY: as in `index`; and the slab is borrowed exclusively.
        unsafe { self.address(id).as_mut() }
    }
}

impl<T> Drop for Slab<T> {
    fn drop(&mut self) {
        self.pool.give_back(&mut self.pages);
    }
}
