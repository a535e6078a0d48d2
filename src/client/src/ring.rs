//! A broadcast ring. Row `n` is version `n + 1` of slot `n mod capacity`, so a stamp alone tells a
//! reader whether its row is yet to come, there, or overwritten.

use crate::layout::Slots;
use crate::segment::Segment;
use crate::seqlock::{self, Word};
use std::sync::atomic::AtomicU64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ring {
    /// Two words: the rows written, and the rows that the previous day ended with.
    pub header: usize,
    pub slots: Slots,
    pub capacity: u64,
}

#[derive(PartialEq)]
pub(crate) enum Slot {
    Copied,
    NotYet,
    Overwritten,
}

impl Ring {
    #[inline(always)]
    pub fn slot<'a>(&self, words: &'a [AtomicU64], number: u64) -> &'a [AtomicU64] {
        self.slots.at(words, (number & (self.capacity - 1)) as usize)
    }

    pub fn head(&self, segment: &Segment) -> u64 {
        segment.load(self.header)
    }

    pub fn previous_day_rows(&self, segment: &Segment) -> u64 {
        segment.load(self.header + 1)
    }

    #[inline(always)]
    pub fn read(&self, words: &[AtomicU64], number: u64, row: &mut [u8]) -> Slot {
        let slot = self.slot(words, number);
        let (stamp, wanted) = (slot[0].get(), 2 * (number + 1));
        if stamp < wanted {
            Slot::NotYet
        } else if stamp == wanted && seqlock::copy(slot, stamp, row) {
            Slot::Copied
        } else {
            Slot::Overwritten
        }
    }

    /// The oldest row worth starting from: a running writer would overwrite the very oldest before
    /// they could be read.
    pub fn oldest(&self, segment: &Segment) -> u64 {
        match self.head(segment) {
            head if head < self.capacity => 0,
            head => head - self.capacity + self.capacity / 8,
        }
    }
}
