//! Containers that grow by whole pre-faulted pages, and so never copy, rehash or stall.

mod hash;
mod pool;
mod reserved;
mod slab;

pub(crate) use hash::{HashTable, Keyed};
pub use pool::PagePool;
pub(crate) use reserved::Reserved;
pub(crate) use slab::Slab;

/// Stages ask for the memory of this many events in one tight loop, and then apply them. A prefetch
/// holds up all behind it while it walks the page tables, and only neighbours' walks overlap.
pub(crate) const GROUP: usize = 32;

/// Starts loading every cache line of a value that is aligned to one.
#[inline(always)]
pub(crate) fn prefetch_all<T>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    (0..size_of::<T>()).step_by(64).for_each(|offset| prefetch(start.wrapping_add(offset)));
}

/// Starts loading the cache line at `address`.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing that a program can observe, and x86-64 always has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch changes nothing that a program can observe.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
}
