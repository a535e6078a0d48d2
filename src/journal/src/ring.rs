//! The input ring: the journal's head, between the sequencer and the thread that writes the file.
//!
//! ```text
//! word 0 magic | 1 format | 2 journal id | 3 lineage | 4 first position | 16 head | 32 tail
//! from byte 4096: records
//! ```
//!
//! Head and tail are positions in the day's stream of records. The sequencer owns the bytes from
//! the head on and the writer those before it, so plain copies never race.

use crate::End;
use crate::error::Result;
use memmap2::{MmapOptions, MmapRaw};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use tickweir_client::writer::{Access, Claim, Segment, Signature};
use tickweir_schema::cpu::prefetch_for_write;

const SIGNATURE: Signature = Signature { magic: *b"TWINPUTS", format: crate::FORMAT as u64 };
const HEADER_BYTES: usize = 4096;
const JOURNAL_ID: usize = 2;
const LINEAGE: usize = 3;
const FIRST: usize = 4;
pub(crate) const HEAD: usize = 16;
pub(crate) const TAIL: usize = 32;

enum Memory {
    Shared(Segment),
    Private { _map: MmapRaw },
}

pub struct InputRing {
    memory: Memory,
    start: *mut u8,
    /// A power of two.
    capacity: usize,
}

// SAFETY: `start` points into `memory`; head and tail keep the two threads to different bytes.
unsafe impl Send for InputRing {}
// SAFETY: as above.
unsafe impl Sync for InputRing {}

impl InputRing {
    pub const PART: &str = "input";

    /// A ring that dies with the process, for input that can be read again.
    pub fn private(capacity: usize, end: &End) -> Self {
        let map = MmapOptions::new().len(HEADER_BYTES + capacity).populate().map_anon();
        let map = MmapRaw::from(map.expect("memory for the input ring"));
        let ring =
            Self { start: map.as_mut_ptr(), capacity, memory: Memory::Private { _map: map } };
        ring.begin(end, end.id);
        ring
    }

    /// An empty ring in shared memory that continues the journal from `end`.
    pub fn create(claim: &Claim, capacity: usize, end: &End, lineage: u64) -> Result<Self> {
        let segment = claim.create(Self::PART, HEADER_BYTES + capacity, SIGNATURE)?;
        let ring = Self::over(segment);
        ring.begin(end, lineage);
        if let Memory::Shared(segment) = &ring.memory {
            segment.reveal(0o600)?;
        }
        Ok(ring)
    }

    /// A ring that was left behind, if it continues this journal from exactly `end`. Then nothing
    /// that a reader saw has been lost.
    pub fn adopt(self, end: &End) -> Option<Self> {
        let (head, tail) = (self.load(HEAD), self.load(TAIL));
        // Bytes just behind the tail are still there, so a torn batch can be written again.
        let oldest = tail.min(head.saturating_sub(self.capacity() / 2)).max(self.load(FIRST));
        let continues = self.load(JOURNAL_ID) == end.id && (oldest..=head).contains(&end.position);
        continues.then(|| self.store(TAIL, end.position)).map(|()| self)
    }

    /// Whether an earlier process left inputs that are in no journal yet.
    pub fn has_unwritten(claim: &Claim) -> bool {
        Self::left_behind(claim).is_some_and(|ring| ring.load(HEAD) > ring.load(TAIL))
    }

    /// The ring of an earlier process. Once it is held, deleting its segment loses nothing.
    pub fn left_behind(claim: &Claim) -> Option<Self> {
        let path = claim.instance().path(Self::PART);
        let segment = Segment::open(&path, Access::ReadWrite, SIGNATURE).ok()??;
        let ring = Some(segment).filter(Segment::is_ours).map(Self::over)?;
        let used = ring.load(HEAD).checked_sub(ring.load(TAIL))?;
        (ring.capacity.is_power_of_two() && used <= ring.capacity as u64).then_some(ring)
    }

    fn over(segment: Segment) -> Self {
        let words = segment.words();
        let (start, capacity) =
            (words.as_ptr().cast_mut().cast(), size_of_val(words) - HEADER_BYTES);
        Self { memory: Memory::Shared(segment), start, capacity }
    }

    fn begin(&self, end: &End, lineage: u64) {
        assert!(self.capacity.is_power_of_two());
        self.store(JOURNAL_ID, end.id);
        self.store(LINEAGE, lineage);
        for word in [FIRST, HEAD, TAIL] {
            self.store(word, end.position);
        }
    }

    /// The lineage of the tables that were derived from this ring.
    pub fn lineage(&self) -> u64 {
        self.load(LINEAGE)
    }

    #[inline]
    pub(crate) fn capacity(&self) -> u64 {
        self.capacity as u64
    }

    #[inline]
    fn word(&self, index: usize) -> &AtomicU64 {
        // SAFETY: the indices are constants within the header, which is only used atomically.
        unsafe { &*self.start.cast::<AtomicU64>().add(index) }
    }

    #[inline]
    pub(crate) fn load(&self, word: usize) -> u64 {
        // ORDER(input-cursor): pairs with `store`. Without it, one side could touch bytes that the
        // other has not finished with.
        self.word(word).load(Acquire)
    }

    #[inline]
    pub(crate) fn store(&self, word: usize, value: u64) {
        // ORDER(input-cursor): pairs with `load`.
        self.word(word).store(value, Release);
    }

    /// The place of `position`, and how many bytes there are from it to the ring's edge.
    #[inline(always)]
    fn locate(&self, position: u64) -> (*mut u8, usize) {
        let offset = position as usize & (self.capacity - 1);
        (self.start.wrapping_add(HEADER_BYTES + offset), self.capacity - offset)
    }

    /// Readies the lines that the records after the next dozen will fill.
    #[inline(always)]
    pub(crate) fn prefetch_after(&self, position: u64) {
        for ahead in [1024, 1088] {
            prefetch_for_write(self.locate(position + ahead).0);
        }
    }

    /// # Safety
    /// Only the sequencer may call this, for bytes at or after the head and within one capacity of
    /// the tail.
    #[inline(always)]
    pub(crate) unsafe fn write(&self, position: u64, bytes: &[u8]) {
        let (to, room) = self.locate(position);
        // SAFETY: the caller owns these bytes, and each part ends at or before the ring's edge.
        unsafe {
            if bytes.len() <= room {
                to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            } else {
                to.copy_from_nonoverlapping(bytes.as_ptr(), room);
                self.locate(0)
                    .0
                    .copy_from_nonoverlapping(bytes[room..].as_ptr(), bytes.len() - room);
            }
        }
    }

    /// # Safety
    /// The bytes must lie between tail and head, and the tail must not pass them while borrowed.
    pub(crate) unsafe fn read(&self, position: u64, len: usize) -> [&[u8]; 2] {
        let (from, room) = self.locate(position);
        let parts = [(from, len.min(room)), (self.locate(0).0, len.saturating_sub(room))];
        // SAFETY: nobody writes these bytes, and each part ends at or before the ring's edge.
        parts.map(|(start, len)| unsafe { std::slice::from_raw_parts(start, len) })
    }
}
