//! The push segment: one lossless ring for each producer. Offsets count 8-byte words.
//!
//! ```text
//! header | for each ring: the pipeline's line | slots of 128 bytes
//! record: stamp | meta | sent at | row | a 32-byte name for each symbol column
//! or:     stamp with `SHORT` | a tick in the rest of that cache line
//! ```
//!
//! A record takes as many slots as it needs, and skips the first word of all but its first, so
//! that data is never mistaken for a stamp. The stamp, its position plus one, is written last: a
//! producer that dies half-way has pushed nothing. The segment outlives the pipeline, so producers
//! carry on across a restart.

use crate::segment::{Segment, Signature, load_bytes};
use crate::short_tick::ShortTick;
use std::sync::atomic::AtomicU64;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

pub(crate) const PART: &str = "push";
pub(crate) const SIGNATURE: Signature = Signature { magic: *b"TWPUSHED", format: crate::FORMAT };

pub(crate) const RINGS: usize = 16;
pub(crate) const SLOTS: u64 = 4096;
pub(crate) const SLOT_WORDS: usize = 16;
/// What a slot holds after its stamp.
pub(crate) const SLOT_BYTES: usize = 8 * (SLOT_WORDS - 1);
pub(crate) const PREFIX_BYTES: usize = size_of::<Prefix>();
pub(crate) const MAX_RECORD_BYTES: usize = u16::MAX as usize;
/// Marks the stamp of a [`ShortTick`].
pub(crate) const SHORT: u64 = 1 << 63;
/// A bit for each ring that was ever claimed, so that the pipeline polls no others.
pub(crate) const CLAIMED: usize = 2;
/// Counts the `end-day` commands given.
pub(crate) const END_DAY_REQUESTS: usize = 3;
const RING_WORDS: usize = (1 + SLOTS as usize) * SLOT_WORDS;
pub(crate) const WORDS: usize = SLOT_WORDS + RINGS * RING_WORDS;

/// What a source's sequence numbers promise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sequencing {
    /// In order, with natural holes, as when subscribing by symbol. Duplicates are dropped.
    #[default]
    Sparse = 0,
    /// Whole channels, counting from 1. Ticks wait briefly for a missing one, and a gap marks the
    /// channel incomplete until it is refilled.
    Gapless = 1,
    /// Orders and trades come as two streams, each in order, to be merged by sequence number.
    Split = 2,
    /// Nothing: ticks are applied as they arrive.
    Unchecked = 3,
}

impl Sequencing {
    #[inline]
    pub fn from_code(code: u8) -> Option<Self> {
        [Self::Sparse, Self::Gapless, Self::Split, Self::Unchecked].get(usize::from(code)).copied()
    }
}

/// What a record turned out to be.
pub(crate) enum Record {
    Short(ShortTick),
    /// So many bytes of the caller's buffer.
    Long(usize),
}

/// The start of a record.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Prefix {
    /// Of the table's schema.
    pub fingerprint: u32,
    /// Of the whole record, this prefix included.
    pub bytes: u16,
    pub sequencing: u8,
    pub reserved: u8,
    /// Monotonic nanoseconds on the rows sampled for latency, else 0.
    pub sent_at: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct PushRing(pub usize);

impl PushRing {
    /// The word that holds the position up to which the pipeline has taken records.
    #[inline]
    pub fn tail(self) -> usize {
        SLOT_WORDS + self.0 * RING_WORDS
    }

    /// The word that says whether the ring's rows die with their producer.
    pub fn disposable(self) -> usize {
        self.tail() + 3
    }

    /// The word that holds the position up to which records are in the input, freed or not.
    #[inline]
    pub fn journalled(self) -> usize {
        self.tail() + 4
    }

    /// The position of the first record that no pipeline has taken.
    pub fn first_waiting(self, segment: &Segment) -> u64 {
        segment.load(self.tail()).max(segment.load(self.journalled()))
    }

    /// The position after the last record.
    pub fn head(self, segment: &Segment) -> u64 {
        let (mut head, mut record) = (segment.load(self.tail()), record_buffer());
        while let Some((_, after)) = self.read(segment, head, &mut record) {
            head = after;
        }
        head
    }

    /// The byte that the ring's producer locks.
    pub fn lock(self) -> usize {
        1 + self.0
    }

    #[inline]
    pub fn stamp(self, position: u64) -> usize {
        self.tail() + (1 + (position % SLOTS) as usize) * SLOT_WORDS
    }

    #[inline]
    pub fn payload(self, segment: &Segment, position: u64) -> &[AtomicU64] {
        &segment.words()[self.stamp(position) + 1..][..SLOT_WORDS - 1]
    }

    /// The stamp at `position`, if a record is there.
    #[inline(always)]
    pub fn peek(self, segment: &Segment, position: u64) -> Option<u64> {
        Some(segment.load(self.stamp(position))).filter(|stamp| stamp & !SHORT == position + 1)
    }

    /// Copies the record at `position` if it is there, and gives the position after it.
    #[inline(always)]
    pub fn read(
        self,
        segment: &Segment,
        position: u64,
        buffer: &mut [u8],
    ) -> Option<(Record, u64)> {
        let load =
            |slot, bytes: &mut [u8]| load_bytes(self.payload(segment, position + slot), bytes);
        if self.peek(segment, position)? & SHORT != 0 {
            let mut short = ShortTick::new_zeroed();
            load(0, short.as_mut_bytes());
            return Some((Record::Short(short), position + 1));
        }
        load(0, &mut buffer[..SLOT_BYTES]);
        let (prefix, _) = Prefix::read_from_prefix(buffer).ok()?;
        let bytes = usize::from(prefix.bytes).max(PREFIX_BYTES);
        let slots = bytes.div_ceil(SLOT_BYTES);
        for slot in 1..slots {
            load(slot as u64, &mut buffer[slot * SLOT_BYTES..][..SLOT_BYTES]);
        }
        Some((Record::Long(bytes), position + slots as u64))
    }
}

/// Room for any record.
pub(crate) fn record_buffer() -> Vec<u8> {
    vec![0; MAX_RECORD_BYTES.next_multiple_of(SLOT_BYTES)]
}
