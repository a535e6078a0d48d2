//! Taking rows from the push rings.

use super::Claim;
use crate::push::{self, PREFIX_BYTES, Prefix, PushRing, Record};
use crate::segment::{Access, Segment, WRITER_LOCK};
use crate::{Error, Sequencing};
use tickweir_schema::{Name, Tick};
use zerocopy::{FromBytes, IntoBytes};

/// A private copy of what a producer pushed. Nothing in it has been checked.
pub enum Pushed<'a> {
    /// Most ticks come so, and the others as rows of their table.
    Tick {
        tick: Tick,
        name: Name,
        sequencing: Option<Sequencing>,
    },
    Row(PushedRow<'a>),
}

pub struct PushedRow<'a> {
    pub fingerprint: u32,
    pub sequencing: Option<Sequencing>,
    /// Monotonic nanoseconds on rows sampled for latency, else 0.
    pub sent_at: u64,
    /// The row, then a name for each symbol column.
    pub body: &'a mut [u8],
}

/// After a ring's tail: the tail that it is about to get, and how long the day's input will then be.
const NEXT_TAIL: usize = 1;
const INPUT_MARK: usize = 2;

#[derive(Default)]
pub struct LeftBehind {
    /// Whether pushed rows wait for the next start.
    pub rows: bool,
    pub producers: bool,
}

pub struct Inlets {
    segment: Segment,
    /// Per ring: how far records have been read. They are freed a batch later.
    positions: [u64; push::RINGS],
    turn: usize,
    /// Words, so that a row in it is aligned.
    buffer: Vec<u64>,
    end_day_requests: u64,
}

impl Inlets {
    pub const BYTES: usize = 8 * push::WORDS;

    /// Adopts the instance's push rings with the rows that wait in them, or makes new ones.
    pub fn open(claim: &Claim, mode: u32) -> Result<Self, Error> {
        let path = claim.instance().path(push::PART);
        let segment = match Segment::open(&path, Access::ReadWrite, push::SIGNATURE) {
            Ok(Some(old)) if old.words().len() == push::WORDS && old.is_ours() => {
                old.try_lock(WRITER_LOCK);
                old.set_mode(mode)?;
                old
            }
            _ => {
                let new = claim.create(push::PART, Self::BYTES, push::SIGNATURE)?;
                new.reveal(mode)?;
                new
            }
        };
        for ring in (0..push::RINGS).map(PushRing) {
            if segment.load(ring.disposable()) != 0 && !segment.is_locked(ring.lock()) {
                segment.store(ring.tail(), ring.head(&segment));
            }
        }
        Ok(Self {
            positions: std::array::from_fn(|ring| segment.load(PushRing(ring).tail())),
            end_day_requests: segment.load(push::END_DAY_REQUESTS),
            turn: 0,
            buffer: vec![0; push::record_buffer().len() / 8],
            segment,
        })
    }

    /// What a stopped pipeline has left in the instance's rings.
    pub fn left_behind(claim: &Claim) -> LeftBehind {
        let path = claim.instance().path(push::PART);
        let segment = Segment::open(&path, Access::ReadWrite, push::SIGNATURE).ok().flatten();
        let Some(segment) = segment.filter(|segment| segment.words().len() == push::WORDS) else {
            return LeftBehind::default();
        };
        let mut rings = (0..push::RINGS).map(PushRing);
        let has_rows = |ring: PushRing| {
            segment.load(ring.disposable()) == 0
                && ring.head(&segment) > ring.first_waiting(&segment)
        };
        LeftBehind {
            rows: rings.clone().any(has_rows),
            producers: rings.any(|ring| segment.is_locked(ring.lock())),
        }
    }

    /// False once somebody has deleted the segment.
    pub fn is_current(&self) -> bool {
        self.segment.is_current()
    }

    /// Settles a batch that a crash caught between [`Self::prepare`] and [`Self::release`]: it is
    /// skipped if the recovered input, `input_len` long, holds it, and is read again if not.
    pub fn recover(&mut self, input_len: u64) {
        for (ring, position) in self.positions.iter_mut().enumerate() {
            let tail = PushRing(ring).tail();
            if self.segment.load(tail + INPUT_MARK) <= input_len {
                *position = self.segment.load(tail + NEXT_TAIL).max(*position);
            }
            self.segment.store(tail + NEXT_TAIL, *position);
            self.segment.store(PushRing(ring).journalled(), *position);
            self.segment.store(tail, *position);
        }
    }

    /// Picks the next ring that has a record, fairly, and says whether there was one.
    #[inline]
    pub fn select(&mut self) -> bool {
        let claimed = self.segment.load(push::CLAIMED) as u16;
        let rings = (u16::BITS - claimed.leading_zeros()) as usize;
        (0..rings).any(|_| {
            self.turn = if self.turn + 1 >= rings { 0 } else { self.turn + 1 };
            PushRing(self.turn).peek(&self.segment, self.positions[self.turn]).is_some()
        })
    }

    /// The selected ring's next record.
    #[inline(always)]
    pub fn read(&mut self) -> Option<Pushed<'_>> {
        let position = &mut self.positions[self.turn];
        let record;
        (record, *position) =
            PushRing(self.turn).read(&self.segment, *position, self.buffer.as_mut_bytes())?;
        let bytes = match record {
            Record::Short(short) => {
                let sequencing = Sequencing::from_code(short.sequencing);
                return Some(Pushed::Tick { tick: short.tick(), name: short.name(), sequencing });
            }
            Record::Long(bytes) => bytes,
        };
        let (prefix, body) = self.buffer.as_mut_bytes()[..bytes].split_at_mut(PREFIX_BYTES);
        let Prefix { fingerprint, sequencing, sent_at, .. } =
            Prefix::read_from_bytes(prefix).ok()?;
        let sequencing = Sequencing::from_code(sequencing);
        Some(Pushed::Row(PushedRow { fingerprint, sequencing, sent_at, body }))
    }

    /// Call before the records read are committed to the input, which will be `input_len` long.
    #[inline]
    pub fn prepare(&self, input_len: u64) {
        let tail = PushRing(self.turn).tail();
        self.segment.store(tail + INPUT_MARK, input_len);
        self.segment.store(tail + NEXT_TAIL, self.positions[self.turn]);
    }

    /// Call once they are. If the segment is deleted after a crash, no restart can settle the batch,
    /// and this keeps its producer from taking it to the new segment.
    #[inline]
    pub fn confirm(&self) {
        self.segment.store(PushRing(self.turn).journalled(), self.positions[self.turn]);
    }

    /// Frees the selected ring's slots, once their records are in the input.
    #[inline]
    pub fn release(&self) {
        let (ring, position) = (PushRing(self.turn), self.positions[self.turn]);
        self.segment.store(ring.tail(), position);
        // After the next record we shall look for another. Fetching that slot's line now keeps the
        // miss off the record's path.
        std::hint::black_box(self.segment.load(ring.stamp(position + 1)));
    }

    /// Whether anyone has asked for the day to end since the last call.
    pub fn end_of_day_requested(&mut self) -> bool {
        let requests = self.segment.load(push::END_DAY_REQUESTS);
        std::mem::replace(&mut self.end_day_requests, requests) != requests
    }

    /// Slots waiting in all rings can be no more than this.
    pub const CAPACITY: u64 = push::RINGS as u64 * push::SLOTS;
}
