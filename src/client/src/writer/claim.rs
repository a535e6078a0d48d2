//! The right to write an instance, and the making of its segments.

use crate::instance::SHM;
use crate::segment::{Segment, Signature, WRITER_LOCK, is_at};
use crate::{Error, Instance};
use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::Errno;
use rustix::mm::{Advice, madvise};
use shared_memory::ShmemConf;
use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

const LOCK: &str = "lock";

/// Held by the one pipeline of an instance. The kernel releases it if that is killed.
pub struct Claim {
    instance: Instance,
    lock: File,
}

impl Claim {
    pub fn take(instance: &Instance) -> Result<Self, Error> {
        let path = instance.path(LOCK);
        let failed = |error| Error::io(&path, "write", error);
        loop {
            let mut options = File::options();
            options.write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
            let lock = options.open(&path).map_err(failed)?;
            match lock.try_lock() {
                Ok(()) if is_at(&lock, &path) => {
                    return Ok(Self { instance: instance.clone(), lock });
                }
                // The last holder removed the file between our open and our lock.
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::AlreadyRunning(instance.to_string()));
                }
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
    }

    pub fn instance(&self) -> &Instance {
        &self.instance
    }

    /// False once somebody has deleted the lock file.
    pub fn is_current(&self) -> bool {
        is_at(&self.lock, &self.instance.path(LOCK))
    }

    /// Refuses at once, with the whole need, if `/dev/shm` has no room for `needed` more bytes.
    pub fn check_room(needed: usize) -> Result<(), Error> {
        let (needed, free) = (needed as u64, free_bytes());
        if needed <= free { Ok(()) } else { Err(Error::NoSpace { needed, free }) }
    }

    /// Like [`Claim::check_room`], counting what the instance already holds as free.
    pub fn check_room_in_all(&self, needed: usize) -> Result<(), Error> {
        let held: u64 =
            self.instance.files().iter().flat_map(fs::metadata).map(|file| file.len()).sum();
        let (needed, free) = (needed as u64, free_bytes().saturating_add(held));
        if needed <= free { Ok(()) } else { Err(Error::NoSpace { needed, free }) }
    }

    /// Makes a zeroed segment that nobody sees until [`Segment::reveal`]. Its memory is reserved
    /// and faulted in, so that no later write can stall or raise SIGBUS.
    pub fn create(&self, part: &str, bytes: usize, signature: Signature) -> Result<Segment, Error> {
        let path = self.instance.path(part);
        let draft = draft_of(&path);
        let failed = |error: io::Error| Error::io(&draft, "write", error);
        remove(&draft)?;
        Self::check_room(bytes)?;
        let name = format!("/{}.new", self.instance.file_name(part));
        let created = ShmemConf::new().size(bytes).os_id(name).create();
        let mut memory = created.map_err(|error| failed(io::Error::other(error.to_string())))?;
        let file = File::options().read(true).write(true).open(&draft).map_err(failed)?;
        match fallocate(&file, FallocateFlags::empty(), 0, bytes as u64) {
            Err(Errno::NOSPC) => {
                return Err(Error::NoSpace { needed: bytes as u64, free: free_bytes() });
            }
            reserved => reserved.map_err(|error| failed(error.into()))?,
        }
        // Readers must still find it when this process has gone.
        memory.set_owner(false);
        let start = memory.as_ptr();
        // SAFETY: the range is the mapping just made, and this advice changes no contents.
        if unsafe { madvise(start.cast(), bytes, Advice::LinuxPopulateWrite) }.is_err() {
            // SAFETY: nobody else has the mapping yet. Kernels before 5.14 lack that advice.
            unsafe { start.write_bytes(0, bytes) };
        }
        // SAFETY: these are `memory`'s own address and length.
        let segment = unsafe { Segment::new(Box::new(memory), start, bytes, file, path) };
        segment.store(0, u64::from_le_bytes(signature.magic));
        segment.store(1, signature.format);
        segment.try_lock(WRITER_LOCK);
        Ok(segment)
    }

    /// Deletes these parts of the instance. Attached readers keep what they have mapped.
    pub fn remove(&self, parts: &[&str]) -> Result<(), Error> {
        let paths = parts.iter().map(|part| self.instance.path(part));
        paths.flat_map(|path| [draft_of(&path), path]).try_for_each(|path| remove(&path))
    }

    /// Deletes the tables and the push rings.
    pub fn remove_tables(&self) -> Result<(), Error> {
        self.remove(&[crate::layout::PART, crate::push::PART])
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.is_current() {
            // A lock file that stays behind does no harm.
            let _ = fs::remove_file(self.instance.path(LOCK));
        }
    }
}

impl Segment {
    /// Gives a new segment its name in one step, in place of any older one.
    pub fn reveal(&self, mode: u32) -> Result<(), Error> {
        self.set_mode(mode)?;
        fs::rename(draft_of(&self.path), &self.path)
            .map_err(|error| Error::io(&self.path, "write", error))
    }

    pub(crate) fn set_mode(&self, mode: u32) -> Result<(), Error> {
        let changed = self.file.set_permissions(Permissions::from_mode(mode));
        changed.map_err(|error| Error::io(&self.path, "write", error))
    }

    /// Whether this user made it. Anyone can put a file in `/dev/shm`, and must not feed us by it.
    pub fn is_ours(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.uid() == rustix::process::geteuid().as_raw())
    }

    /// Deletes a segment that was never revealed.
    pub fn discard_draft(&self) {
        let draft = draft_of(&self.path);
        if is_at(&self.file, &draft) {
            // The next start removes it otherwise.
            let _ = fs::remove_file(draft);
        }
    }
}

fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension("new")
}

fn remove(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::io(path, "write", error))
        }
        _ => Ok(()),
    }
}

fn free_bytes() -> u64 {
    // A tmpfs with no size limit reports no blocks at all.
    let limited = statvfs(SHM).ok().filter(|space| space.f_blocks > 0);
    limited.map_or(u64::MAX, |space| space.f_bavail * space.f_frsize)
}
