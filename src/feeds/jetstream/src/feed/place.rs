//! Where a downstream is in the origin's input, and what each head means from there.

use crate::Channels;
use crate::message::{DayId, FORMAT, Span};
use jiff::civil::Date;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A downstream journals one before a day's first input, and one after each batch. With the count
/// of inputs that follow the last, it gives the place exactly, wherever the journal stops.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Bookmark {
    format: u32,
    /// A digest of the channels taken.
    channels: u32,
    pub(crate) day: DayId,
    /// How many of the origin's inputs are behind it.
    pub(crate) inputs: u64,
    /// Where the next head should be. Only a hint: a stream may be lost and made again.
    pub(crate) sequence: u64,
}

impl Bookmark {
    pub(crate) fn new(channels: &Channels, day: DayId, inputs: u64, sequence: u64) -> Self {
        Self { format: FORMAT, channels: channels.digest(), day, inputs, sequence }
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        Self::read_from_bytes(bytes).ok().filter(|bookmark| bookmark.format == FORMAT)
    }

    pub fn is_for(&self, channels: &Channels) -> bool {
        self.channels == channels.digest()
    }

    /// Later days have greater ones.
    pub fn edition(&self) -> u64 {
        self.day.edition
    }
}

/// The default is that of a downstream which has never had a day.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Place {
    pub(crate) mark: Bookmark,
    /// The inputs taken since the mark. `None` once its day is over.
    pub(crate) taken: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// It has nothing new.
    Skip,
    Take,
    /// The open day has a later edition.
    Replaced,
    /// Something lies between the place and this head.
    Lacks(Lack),
}

#[derive(Debug, PartialEq)]
pub(super) enum Lack {
    /// Of the open day.
    Inputs,
    StartOfDay,
    WholeDays,
}

impl Place {
    pub fn within(mark: Bookmark, taken: u64) -> Self {
        Self { mark, taken: Some(taken) }
    }

    pub fn after(mark: Bookmark) -> Self {
        Self { mark, taken: None }
    }

    pub(super) fn is_new(&self) -> bool {
        self.mark.day.edition == 0
    }

    /// Wants nothing more of `day`, nor of any earlier.
    pub(super) fn pass(&mut self, day: DayId) {
        (self.mark.day, self.taken) = (day, None);
    }

    /// `from` is the earliest date wanted.
    pub(super) fn judge(&self, head: &Span, from: Option<Date>) -> Verdict {
        let (mine, day, previous) = (&self.mark.day, &head.stamp.day, &head.stamp.previous);
        let is_wanted = |day: &DayId| day.edition > mine.edition && day.date() >= from;
        match self.taken {
            Some(_) if day.edition < mine.edition => Verdict::Skip,
            Some(_) if day.edition > mine.edition && day.has_name_of(mine) => Verdict::Replaced,
            Some(_) if day.edition > mine.edition => Verdict::Lacks(Lack::Inputs),
            Some(_) if head.to.inputs <= self.mark.inputs => Verdict::Skip,
            Some(_) if head.from.inputs <= self.mark.inputs => Verdict::Take,
            Some(_) => Verdict::Lacks(Lack::Inputs),
            None if !is_wanted(day) || day.journal == mine.journal => Verdict::Skip,
            None if is_wanted(previous)
                && previous.journal != mine.journal
                && (!self.is_new() || from.is_some()) =>
            {
                Verdict::Lacks(Lack::WholeDays)
            }
            None if head.from.inputs > 0 => Verdict::Lacks(Lack::StartOfDay),
            None => Verdict::Take,
        }
    }
}
