//! Proof that a path does not allocate.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static COUNT: Cell<u64> = const { Cell::new(0) });

/// Install with `#[global_allocator]` to make [`allocations`] count.
pub struct CountingAllocator;

// SAFETY: every request goes unchanged to the system allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        // SAFETY: the caller upholds `alloc`'s contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System.alloc` with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How many times `work` allocates on this thread.
///
/// # Panics
/// If [`CountingAllocator`] is not installed, since zero would then prove nothing.
pub fn allocations(work: impl FnOnce()) -> u64 {
    let before_probe = COUNT.get();
    drop(std::hint::black_box(Box::new(0_u8)));
    let before = COUNT.get();
    assert!(before > before_probe, "CountingAllocator is not the global allocator");
    work();
    COUNT.get() - before
}
