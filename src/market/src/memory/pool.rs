//! Huge pages, faulted in ahead of use.

use memmap2::MmapMut;
use std::alloc::{Layout, handle_alloc_error};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(super) const PAGE_BYTES: usize = 2 << 20;
const SMALL_PAGE_BYTES: usize = 4096;
const FEWEST_READY: usize = 8;
const MOST_READY: usize = 64;

/// `PAGE_BYTES` of resident memory, aligned to its size.
pub(super) struct Page {
    start: NonNull<u8>,
    _mapping: MmapMut,
}

// SAFETY: `start` points into the mapping, which the page owns.
unsafe impl Send for Page {}

impl Page {
    fn zeroed() -> Self {
        // Twice the size holds an aligned page. The rest is never touched, and so costs nothing.
        let mut mapping = MmapMut::map_anon(2 * PAGE_BYTES)
            .unwrap_or_else(|_| handle_alloc_error(Layout::new::<[u8; PAGE_BYTES]>()));
        let offset = mapping.as_ptr().addr().wrapping_neg() % PAGE_BYTES;
        // Where the kernel declines, small pages work too.
        #[cfg(target_os = "linux")]
        let _ = mapping.advise(memmap2::Advice::HugePage);
        let bytes = &mut mapping[offset..][..PAGE_BYTES];
        for byte in bytes.iter_mut().step_by(SMALL_PAGE_BYTES) {
            // SAFETY: it is a live reference. Volatile, because the write is only for its fault.
            unsafe { std::ptr::write_volatile(byte, 0) };
        }
        Self { start: NonNull::from(bytes).cast(), _mapping: mapping }
    }

    fn wiped(self) -> Self {
        // SAFETY: the page owns `PAGE_BYTES` from `start`.
        unsafe { self.start.write_bytes(0, PAGE_BYTES) };
        self
    }

    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }
}

/// Memory for the order tables and books. Clones share one stock of pages.
///
/// Faulting a page in takes over 100 µs, so another thread should call [`PagePool::replenish`].
/// Without that everything still works, and stages fault their own pages.
#[derive(Clone, Default)]
pub struct PagePool(Arc<Mutex<Stock>>);

#[derive(Default)]
struct Stock {
    ready: Vec<Page>,
    /// Given back by stages that were dropped.
    used: Vec<Page>,
    taken_lately: usize,
}

impl PagePool {
    /// Readies pages for the next few milliseconds, and returns unneeded ones to the system.
    pub fn replenish(&self) {
        let mut stock = self.lock();
        let wanted = (FEWEST_READY + 2 * stock.taken_lately).min(MOST_READY);
        stock.taken_lately = stock.taken_lately * 3 / 4;
        let missing = wanted.saturating_sub(stock.ready.len());
        let surplus = if stock.ready.len() > wanted { stock.ready.pop() } else { None };
        let mut used = std::mem::take(&mut stock.used);
        // A stage must never wait for the lock while pages are mapped, wiped or unmapped.
        drop(stock);
        drop(surplus);
        for _ in 0..missing {
            let page = used.pop().map_or_else(Page::zeroed, Page::wiped);
            self.lock().ready.push(page);
        }
    }

    /// A page of zeros.
    pub(super) fn take(&self) -> Page {
        let mut stock = self.lock();
        stock.taken_lately += 1;
        if let Some(page) = stock.ready.pop() {
            return page;
        }
        let used = stock.used.pop();
        drop(stock);
        used.map_or_else(Page::zeroed, Page::wiped)
    }

    pub(super) fn give_back(&self, pages: &mut Vec<Page>) {
        self.lock().used.append(pages);
    }

    fn lock(&self) -> MutexGuard<'_, Stock> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
