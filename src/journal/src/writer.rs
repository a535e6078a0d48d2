//! Appending to a journal without touching the disk on the caller's thread.

use crate::error::{At, Result};
use crate::format::{BATCH, SEAL, write_frame};
use crate::record::Header;
use crate::ring::{HEAD, TAIL};
use crate::{DayJournal, End, InputRing, JournalError, Record};
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use tickweir_client::{Backoff, Sequencing};
use tickweir_schema::{SymbolId, Tick};
use zerocopy::{FromBytes, IntoBytes};

/// Small enough to be in cache still when it is checksummed and copied.
const FRAME_BYTES: u64 = 256 << 10;
/// How long the writing thread lets a batch gather.
const GATHER: Duration = Duration::from_millis(1);

/// How far the journal has got, in inputs. The counts order nothing, so they are relaxed.
#[derive(Debug, Default)]
pub struct Progress {
    /// These survive `kill -9` even if shared memory is lost.
    pub written: AtomicU64,
    /// These survive a power cut.
    pub synced: AtomicU64,
    writer: OnceLock<Weak<Shared>>,
}

impl Progress {
    /// What the input ring holds and what it can hold, while a journal is being written.
    pub fn ring_bytes(&self) -> Option<(u64, u64)> {
        let ring = &self.writer.get()?.upgrade()?.ring;
        Some((ring.load(HEAD).saturating_sub(ring.load(TAIL)), ring.capacity()))
    }
}

/// A thread's work, which says how long to pause before it is done again.
type Step = Box<dyn Fn(&Shared) -> io::Result<Duration> + Send>;

struct Shared {
    ring: InputRing,
    file: File,
    path: PathBuf,
    id: u64,
    progress: Arc<Progress>,
    closing: AtomicBool,
    failed: AtomicBool,
    failure: Mutex<Option<io::Error>>,
}

impl Shared {
    /// Writes a frame of what the ring holds, and gives its size.
    fn write_some(&self) -> io::Result<u64> {
        let (tail, head) = (self.ring.load(TAIL), self.ring.load(HEAD));
        let (mut end, mut inputs) = (tail, 0);
        while end < head && end - tail < FRAME_BYTES {
            // SAFETY: a record starts at `end`, before the head; only this thread moves the tail.
            let [header, _] = unsafe { self.ring.read(end, size_of::<Header>()) };
            let body = Header::read_from_bytes(header).map_or(u32::MAX, |header| header.bytes);
            end += size_of::<Header>() as u64 + u64::from(body);
            inputs += 1;
        }
        if end > head {
            return Err(io::Error::other("the input ring in shared memory is damaged"));
        }
        if end > tail {
            // SAFETY: `end` is not past the head, and the tail moves after the borrow ends.
            let parts = unsafe { self.ring.read(tail, (end - tail) as usize) };
            write_frame(&self.file, self.id, BATCH, tail, parts)?;
            self.ring.store(TAIL, end);
            self.progress.written.fetch_add(inputs, Relaxed);
        }
        Ok(end - tail)
    }

    fn write_all(&self) -> io::Result<()> {
        while self.write_some()? > 0 {}
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let written = self.progress.written.load(Relaxed);
        if written > self.progress.synced.load(Relaxed) {
            self.file.sync_data()?;
            self.progress.synced.store(written, Relaxed);
        }
        Ok(())
    }

    /// Repeats `step` until the journal closes or fails.
    fn repeat(&self, step: Step) {
        // ORDER: `close` joins this thread before it goes on.
        while !self.closing.load(Relaxed) {
            match step(self) {
                Ok(pause) => thread::park_timeout(pause),
                Err(error) => {
                    self.failure.lock().expect("never poisoned").get_or_insert(error);
                    // ORDER(journal-failed): pairs with `Writer::check`, which then takes the error.
                    return self.failed.store(true, Release);
                }
            }
        }
    }

    fn disk_error(&self, error: io::Error) -> JournalError {
        JournalError::Disk { path: self.path.clone(), error }
    }
}

/// The sequencer's end of a journal.
pub struct Writer {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
    /// The end of what has been appended; the ring's head follows at each commit.
    position: u64,
    /// Appending is safe up to here.
    room_until: u64,
}

impl Writer {
    /// Continues `day`, whose file must stop at `end`. What `ring` still holds is written first.
    pub fn start(
        day: &DayJournal,
        end: &End,
        ring: InputRing,
        sync_interval: Duration,
        progress: Arc<Progress>,
    ) -> Result<Self> {
        let path = day.file();
        let file = File::options().append(true).open(&path).at(&path)?;
        progress.written.store(end.inputs, Relaxed);
        let (closing, failed, failure) = Default::default();
        let shared =
            Arc::new(Shared { ring, file, path, id: end.id, progress, closing, failed, failure });
        shared.progress.writer.get_or_init(|| Arc::downgrade(&shared));
        shared.write_all().map_err(|error| shared.disk_error(error))?;
        let spawn = |name: &str, step: Step| {
            let own = shared.clone();
            thread::Builder::new()
                .name(name.to_owned())
                .spawn(move || own.repeat(step))
                .at(&shared.path)
        };
        let pause = |bytes| if bytes < FRAME_BYTES { GATHER } else { Duration::ZERO };
        let threads = vec![
            spawn("journal", Box::new(move |shared| shared.write_some().map(pause)))?,
            // Apart, so that a slow sync never fills the ring.
            spawn("journal-sync", Box::new(move |shared| shared.sync().map(|()| sync_interval)))?,
        ];
        let position = shared.ring.load(HEAD);
        Ok(Self { shared, threads, position, room_until: position })
    }

    /// The length of the day's records, those not yet committed included.
    #[inline]
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Waits if the disk is behind. What is appended between commits must fit in half the ring. If the
    /// disk has failed the record may be dropped, and then [`Writer::commit`] fails.
    #[inline(always)]
    pub fn append(&mut self, record: &Record) {
        let (header, body) = record.encode();
        self.write(header, body, None);
    }

    /// Appends `tick` as a tick of `sym`, which spares the caller a changed copy.
    #[inline(always)]
    pub fn append_tick(
        &mut self,
        tick: &Tick,
        sym: SymbolId,
        sequencing: Sequencing,
        sorted: bool,
    ) {
        self.write(Header::of_tick(sequencing, sorted), tick.as_bytes(), Some(sym));
    }

    #[inline(always)]
    fn write(&mut self, header: Header, body: &[u8], sym: Option<SymbolId>) {
        let start = self.position + size_of::<Header>() as u64;
        let end = start + body.len() as u64;
        if end > self.room_until && !self.wait_for_room(end) {
            // Counted all the same: a restart tells by the position that the record was not kept.
            self.position = end;
            return;
        }
        let ring = &self.shared.ring;
        // SAFETY: `&mut self` makes us the one appender, and the bytes are within `room_until`.
        unsafe {
            ring.write(self.position, header.as_bytes());
            ring.write(start, body);
            if let Some(sym) = sym {
                ring.write(start + std::mem::offset_of!(Tick, sym) as u64, sym.as_bytes());
            }
        }
        ring.prefetch_after(end);
        self.position = end;
    }

    #[cold]
    fn wait_for_room(&mut self, end: u64) -> bool {
        let mut backoff = Backoff::default();
        loop {
            self.room_until = self.shared.ring.load(TAIL) + self.shared.ring.capacity();
            // ORDER: the error itself is taken by `check`.
            if end <= self.room_until || self.shared.failed.load(Relaxed) {
                return end <= self.room_until;
            }
            backoff.snooze();
        }
    }

    /// Makes what was appended part of the day. Only then may anything derived from it be shown.
    #[inline]
    pub fn commit(&mut self) -> Result<()> {
        self.check()?;
        self.shared.ring.store(HEAD, self.position);
        Ok(())
    }

    /// Fails if the disk has.
    #[inline]
    pub fn check(&self) -> Result<()> {
        // ORDER(journal-failed): pairs with `Shared::repeat`.
        if self.shared.failed.load(Acquire) { Err(self.failure()) } else { Ok(()) }
    }

    #[cold]
    fn failure(&self) -> JournalError {
        let error = self.shared.failure.lock().expect("never poisoned").take();
        self.shared.disk_error(error.unwrap_or_else(|| io::Error::other("an earlier write failed")))
    }

    /// Writes and syncs all that was committed. With `seal`, the journal is complete.
    pub fn close(mut self, seal: bool) -> Result<()> {
        self.stop_threads();
        self.check()?;
        let shared = &self.shared;
        let finish = || {
            shared.write_all()?;
            shared.sync()?;
            // An empty last frame, so that damage to the last batch is never taken for a torn tail.
            let magic = if seal { SEAL } else { BATCH };
            write_frame(&shared.file, shared.id, magic, shared.ring.load(TAIL), [&[], &[]])?;
            shared.file.sync_data()
        };
        finish().map_err(|error| shared.disk_error(error))
    }

    fn stop_threads(&mut self) {
        // ORDER: unparking and joining order everything else.
        self.shared.closing.store(true, Relaxed);
        for thread in self.threads.drain(..) {
            thread.thread().unpark();
            thread.join().expect("the journal's threads do not panic");
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.stop_threads();
    }
}
