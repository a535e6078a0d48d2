//! A long array that takes memory only where it is written.

use memmap2::{MmapMut, MmapOptions};

/// Zeros, until set. The default has no room at all.
#[derive(Default)]
pub(crate) struct Reserved(Option<MmapMut>);

impl Reserved {
    /// Has no room if the system will not give the address space.
    pub fn new(len: usize) -> Self {
        let mapping = MmapOptions::new().len(len * size_of::<u32>()).no_reserve_swap().map_anon();
        // Faulting a small page in takes a microsecond, and a huge one over a hundred.
        #[cfg(target_os = "linux")]
        let mapping = mapping.inspect(|mapping| drop(mapping.advise(memmap2::Advice::NoHugePage)));
        Self(mapping.ok())
    }

    pub fn capacity(&self) -> usize {
        self.0.as_ref().map_or(0, |mapping| mapping.len() / size_of::<u32>())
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
