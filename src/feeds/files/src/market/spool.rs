//! Runs of ticks, packed small, in memory or in a temporary file.
//!
//! The file has no name and dies with the process, so the format needs no version.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use tickweir_schema::Tick;
use tickweir_schema::cpu::tuned;
use tickweir_schema::packing::{pack, room, unpack};
use zerocopy::IntoBytes;

const MAX_RECORD: usize = room(size_of::<Tick>());
const WRITE_BYTES: usize = 1 << 20;

pub(super) struct Spool {
    dir: PathBuf,
    /// Bytes that are kept in memory before there is a file.
    limit: usize,
    file: Option<File>,
    written: u64,
    /// What comes after the file's bytes.
    tail: Vec<u8>,
}

/// Ticks that will be read back in the order in which they were appended.
pub(super) struct Run {
    extents: Vec<Range<u64>>,
    pub last: Tick,
}

impl Run {
    pub fn new() -> Self {
        Self { extents: Vec::new(), last: Tick::NULL }
    }
}

impl Spool {
    pub fn new(dir: PathBuf, limit: usize) -> Self {
        Self {
            dir,
            limit,
            file: None,
            written: 0,
            tail: Vec::with_capacity(limit.min(64 << 20) + 64 * MAX_RECORD),
        }
    }

    /// Forgets every run.
    pub fn clear(&mut self) {
        (self.file, self.written) = (None, 0);
        self.tail.clear();
    }

    pub fn append(&mut self, run: &mut Run, ticks: &[Tick]) -> io::Result<()> {
        let start = self.written + self.tail.len() as u64;
        let mut previous = &run.last;
        let mut packed = [0; 64 * MAX_RECORD];
        for ticks in ticks.chunks(64) {
            let len = tuned(
                #[inline(always)]
                || {
                    let mut len = 0;
                    for tick in ticks {
                        len += pack(tick.as_bytes(), previous.as_bytes(), &mut packed[len..]);
                        previous = tick;
                    }
                    len
                },
            );
            self.tail.extend_from_slice(&packed[..len]);
            if self.tail.len() >= self.limit
                || self.file.is_some() && self.tail.len() >= WRITE_BYTES
            {
                self.write_tail()?;
            }
        }
        run.last = *previous;
        let end = self.written + self.tail.len() as u64;
        match run.extents.last_mut() {
            Some(last) if last.end == start => last.end = end,
            _ => run.extents.push(start..end),
        }
        Ok(())
    }

    fn write_tail(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(&self.dir)?),
        };
        file.write_all(&self.tail)?;
        self.written += self.tail.len() as u64;
        self.tail.clear();
        self.tail.shrink_to(2 * WRITE_BYTES);
        Ok(())
    }

    fn read(&self, at: u64, buffer: &mut [u8]) -> io::Result<()> {
        let on_disk = self.written.saturating_sub(at).min(buffer.len() as u64) as usize;
        let (from_file, from_tail) = buffer.split_at_mut(on_disk);
        self.file.iter().try_for_each(|file| file.read_exact_at(from_file, at))?;
        let start = at.saturating_sub(self.written) as usize;
        from_tail.copy_from_slice(&self.tail[start..][..from_tail.len()]);
        Ok(())
    }
}

/// A place in a run.
pub(super) struct Cursor {
    /// The tick that [`Cursor::advance`] last reached.
    pub tick: Tick,
    /// What is still in the spool, last first.
    extents: Vec<Range<u64>>,
    buffer: Box<[u8]>,
    unread: Range<usize>,
}

impl Cursor {
    /// A cursor before the first tick, which reads about `buffer_bytes` at a time.
    pub fn new(Run { mut extents, .. }: Run, buffer_bytes: usize) -> Self {
        let bytes: u64 = extents.iter().map(|extent| extent.end - extent.start).sum();
        let len = bytes.min(buffer_bytes as u64) as usize + 2 * MAX_RECORD;
        extents.reverse();
        Self { tick: Tick::NULL, extents, buffer: vec![0; len].into(), unread: 0..0 }
    }

    /// Moves to the next tick, or gives `false` at the end.
    #[inline(always)]
    pub fn advance(&mut self, spool: &Spool) -> io::Result<bool> {
        if self.unread.len() < MAX_RECORD {
            self.refill(spool)?;
            if self.unread.is_empty() {
                return Ok(false);
            }
        }
        let (packed, previous) = (&self.buffer[self.unread.start..], self.tick);
        let len = unpack(packed, previous.as_bytes(), self.tick.as_mut_bytes());
        self.unread.start += len.expect("the buffer has slack");
        Ok(true)
    }

    #[cold]
    fn refill(&mut self, spool: &Spool) -> io::Result<()> {
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        let full = self.buffer.len() - MAX_RECORD;
        while let Some(extent) = self.extents.last_mut().filter(|_| self.unread.end < full) {
            let len = (extent.end - extent.start).min((full - self.unread.end) as u64) as usize;
            spool.read(extent.start, &mut self.buffer[self.unread.end..][..len])?;
            extent.start += len as u64;
            self.unread.end += len;
            self.extents.pop_if(|extent| extent.is_empty());
        }
        Ok(())
    }
}
