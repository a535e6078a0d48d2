//! Asking for memory ahead of its use.
//!
//! With thousands of keys, each window's ends have left the cache by the time that its key's next row
//! comes. Asking for them all at once makes the misses overlap.

use std::collections::VecDeque;

#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// What a pop and a push will touch.
#[inline(always)]
pub(crate) fn prefetch_ends<T>(queue: &VecDeque<T>) {
    if let (Some(front), Some(back)) = (queue.front(), queue.back()) {
        prefetch(front);
        prefetch(std::ptr::from_ref(front).wrapping_add(2).wrapping_byte_sub(1));
        prefetch(std::ptr::from_ref(back).wrapping_add(2).wrapping_byte_sub(1));
    }
}
