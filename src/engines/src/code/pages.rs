//! Memory that holds machine code, and is never writable and executable at once.

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Code is put this far below the program's own, in a stretch of this length that is used in turn.
/// A call between distant addresses costs about a nanosecond more.
const DISTANCE: usize = 256 << 20;
const STRETCH: usize = 64 << 20;
const LARGEST_PAGE: usize = 64 << 10;

pub(super) struct Pages {
    start: *mut c_void,
    len: usize,
}

// SAFETY: the pages never change.
unsafe impl Send for Pages {}
// SAFETY: the pages never change.
unsafe impl Sync for Pages {}

impl Pages {
    pub fn new(code: &[u8]) -> std::io::Result<Self> {
        static USED: AtomicUsize = AtomicUsize::new(0);
        // Relaxed: it is only a hint, and the kernel chooses elsewhere if the place is taken.
        let used = USED.fetch_add(code.len().next_multiple_of(LARGEST_PAGE), Ordering::Relaxed);
        let below = (Self::new as *const () as usize).saturating_sub(DISTANCE);
        let hint = std::ptr::without_provenance_mut(below - below % LARGEST_PAGE + used % STRETCH);
        let (len, writable) = (code.len(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: without `FIXED`, the mapping is new memory.
        let start = unsafe { mmap_anonymous(hint, len, writable, MapFlags::PRIVATE) }?;
        let pages = Self { start, len };
        // SAFETY: the mapping is this long, and nothing else knows of it.
        unsafe {
            pages.start.cast::<u8>().copy_from(code.as_ptr(), len);
            mprotect(pages.start, len, MprotectFlags::READ | MprotectFlags::EXEC)?;
        }
        Ok(pages)
    }

    pub fn address(&self, offset: usize) -> *const u8 {
        self.start.cast::<u8>().wrapping_add(offset)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: whoever runs the code keeps its pages alive.
        _ = unsafe { munmap(self.start, self.len) };
    }
}
