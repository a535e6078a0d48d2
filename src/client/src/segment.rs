//! A file in `/dev/shm`, mapped and seen as atomic words.
//!
//! Every segment starts with a magic number and a format version. Whoever owns a part of it holds
//! a lock on one byte of the file, which the kernel releases however the owner dies.

use crate::Error;
use memmap2::MmapOptions;
use std::any::Any;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, fence};
use tickweir_schema::cpu::prefetch_for_write;

pub(crate) const WORDS_PER_LINE: usize = 8;
/// The byte that the pipeline locks.
pub(crate) const WRITER_LOCK: usize = 0;

/// What a segment must begin with.
#[derive(Clone, Copy)]
pub struct Signature {
    pub magic: [u8; 8],
    pub format: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    ReadWrite,
}

pub struct Segment {
    words: *const [AtomicU64],
    /// Unmaps when dropped.
    _mapping: Box<dyn Any>,
    pub(crate) file: File,
    /// Where clients look for it.
    pub(crate) path: PathBuf,
}

// SAFETY: the mapping is only reached as atomics, and its owner does nothing but unmap it.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Segment {
    /// # Safety
    /// `start` must be page-aligned, and valid for `bytes` for as long as `mapping` lives.
    pub(crate) unsafe fn new(
        mapping: Box<dyn Any>,
        start: *const u8,
        bytes: usize,
        file: File,
        path: PathBuf,
    ) -> Self {
        let words = std::ptr::slice_from_raw_parts(start.cast(), bytes / 8);
        Self { words, _mapping: mapping, file, path }
    }

    /// `None` if there is no such segment.
    pub fn open(path: &Path, access: Access, expected: Signature) -> Result<Option<Self>, Error> {
        let writable = access == Access::ReadWrite;
        let failed = |error| Error::io(path, if writable { "write" } else { "read" }, error);
        // Anyone may leave a link or a pipe in /dev/shm.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = match File::options().read(true).write(writable).custom_flags(flags).open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(failed)?,
        };
        if file.metadata().map_err(failed)?.len() < 4096 {
            return Err(Error::Damaged(path.to_owned()));
        }
        let mut options = MmapOptions::new();
        options.populate();
        let map = if writable { options.map_raw(&file) } else { options.map_raw_read_only(&file) };
        let map = map.map_err(failed)?;
        let (start, bytes) = (map.as_ptr(), map.len());
        // SAFETY: these are `map`'s own address and length.
        let segment = unsafe { Self::new(Box::new(map), start, bytes, file, path.to_owned()) };
        let (magic, found) = (segment.load(0), segment.load(1));
        if magic.to_le_bytes() != expected.magic {
            return Err(Error::Damaged(segment.path));
        }
        if found != expected.format {
            return Err(Error::Format { path: segment.path, found, expected: expected.format });
        }
        Ok(Some(segment))
    }

    /// A read-only mapping allows only relaxed loads of these.
    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: `new`'s caller vouched for the range, and `self` keeps the mapping alive.
        unsafe { &*self.words }
    }

    /// An acquire load that is allowed on a read-only mapping.
    #[inline]
    pub fn load(&self, word: usize) -> u64 {
        let value = self.words()[word].load(Relaxed);
        // ORDER(header): pairs with `store`, so that what a word announces is visible with it.
        fence(Acquire);
        value
    }

    #[inline]
    pub fn store(&self, word: usize, value: u64) {
        // ORDER(header): pairs with `load`.
        self.words()[word].store(value, std::sync::atomic::Ordering::Release);
    }

    /// Whether its path still leads to this segment.
    pub fn is_current(&self) -> bool {
        is_at(&self.file, &self.path)
    }

    /// Takes the lock on `byte` unless another handle holds it.
    pub(crate) fn try_lock(&self, byte: usize) -> bool {
        self.lock_command(libc::F_OFD_SETLK, byte).is_some()
    }

    /// Whether another handle holds the lock on `byte`.
    pub(crate) fn is_locked(&self, byte: usize) -> bool {
        self.lock_command(libc::F_OFD_GETLK, byte)
            .is_some_and(|holder| i32::from(holder.l_type) == libc::F_WRLCK)
    }

    fn lock_command(&self, command: i32, byte: usize) -> Option<libc::flock> {
        let mut lock = libc::flock {
            l_type: libc::F_WRLCK as _,
            l_whence: libc::SEEK_SET as _,
            l_start: byte as _,
            l_len: 1,
            l_pid: 0,
        };
        // SAFETY: the descriptor is open, and both lock commands take a pointer to a `flock`.
        (unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) } == 0).then_some(lock)
    }
}

pub(crate) fn is_at(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), path.metadata()), (Ok(open), Ok(named)) if open.ino() == named.ino())
}

/// Stores `bytes`, a whole number of words, with no ordering of their own.
#[inline(always)]
pub(crate) fn store_bytes(words: &[AtomicU64], bytes: &[u8]) {
    for (word, chunk) in words.iter().zip(bytes.as_chunks().0) {
        word.store(u64::from_ne_bytes(*chunk), Relaxed);
    }
}

/// Fills `bytes`, a whole number of words, with no ordering of their own.
#[inline(always)]
pub(crate) fn load_bytes(words: &[AtomicU64], bytes: &mut [u8]) {
    for (word, chunk) in words.iter().zip(bytes.as_chunks_mut().0) {
        *chunk = word.load(Relaxed).to_ne_bytes();
    }
}

/// Readies for writing a slot that holds a stamp and `bytes`.
#[inline(always)]
pub(crate) fn prefetch_slot(slot: &[AtomicU64], bytes: usize) {
    for word in (0..=bytes / 8).step_by(WORDS_PER_LINE) {
        prefetch_for_write(slot.as_ptr().wrapping_add(word));
    }
}
