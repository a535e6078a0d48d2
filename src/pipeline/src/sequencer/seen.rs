//! Which sequence numbers of a lane have been applied lately.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    New,
    Seen,
    /// Its place has been taken by later numbers.
    TooOld,
}

/// A circle of words, each with a bit for 32 numbers below a tag that says which 32. A jump in the
/// numbers therefore clears nothing.
pub(super) struct Seen(Box<[u64]>);

impl Seen {
    /// A million numbers: twenty seconds of a channel at its highest known rate.
    pub const CHANNEL_WORDS: usize = 1 << 15;
    pub const SYMBOL_WORDS: usize = 1 << 6;

    pub fn new(words: usize) -> Self {
        Self(vec![0; words].into())
    }

    /// Like `new`, with its pages faulted in.
    pub fn touched(words: usize) -> Self {
        let mut seen = Self::new(words);
        seen.0.iter_mut().step_by(512).for_each(|word| *word = std::hint::black_box(0));
        seen
    }

    #[inline(always)]
    pub fn insert(&mut self, seq: i64) -> Verdict {
        let (tag, bit) = (seq as u64 >> 5, 1 << (seq & 31));
        let word = &mut self.0[tag as usize & (self.0.len() - 1)];
        if *word >> 32 > tag {
            return Verdict::TooOld;
        }
        let before = (*word).max(tag << 32);
        *word = before | bit;
        if before & bit == 0 { Verdict::New } else { Verdict::Seen }
    }
}
