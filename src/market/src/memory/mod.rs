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
