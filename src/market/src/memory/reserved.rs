//! A long array that takes memory only where it is written.

use memmap2::{MmapMut, MmapOptions};
use std::alloc::{Layout, handle_alloc_error};

/// Zeros, until set. The default has no room at all.
#[derive(Default)]
pub(crate) struct Reserved(Option<MmapMut>);

impl Reserved {
    pub fn new(len: usize) -> Self {
        let layout = Layout::array::<u32>(len).expect("a sane length");
        let mapping = MmapOptions::new().len(layout.size()).no_reserve_swap().map_anon();
        let mapping = mapping.unwrap_or_else(|_| handle_alloc_error(layout));
        // Faulting a small page in takes a microsecond, and a huge one over a hundred.
        #[cfg(target_os = "linux")]
        let _ = mapping.advise(memmap2::Advice::NoHugePage);
        Self(Some(mapping))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Zero beyond the end.
    #[inline(always)]
    pub fn get(&self, index: usize) -> u32 {
        let bytes = self.0.as_deref().unwrap_or_default();
        bytes.as_chunks().0.get(index).copied().map_or(0, u32::from_ne_bytes)
    }

    pub fn set(&mut self, index: usize, value: u32) {
        let bytes = self.0.as_deref_mut().unwrap_or_default();
        bytes.as_chunks_mut().0[index] = value.to_ne_bytes();
    }
}
