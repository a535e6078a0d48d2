//! A queue of rows in order of time.

use crate::word::Word;
use tickweir_schema::cpu::prefetch;

/// Each row is its time and then its words. Callers give the `stride`, which all keys share.
#[derive(Default)]
pub(super) struct Timeline {
    words: Vec<Word>,
    head: usize,
    end: usize,
    /// No row is later than this.
    latest: i64,
}

impl Timeline {
    /// The rows, one after another.
    #[inline(always)]
    pub fn words(&self) -> &[Word] {
        &self.words[self.head..self.end]
    }

    /// The time of the row that starts at a word.
    #[inline(always)]
    pub fn time(&self, start: usize) -> Option<i64> {
        (self.head + start < self.end).then(|| self.words[self.head + start])
    }

    /// Makes room for a row after all those that are not later, and gives the room after its time.
    #[inline(always)]
    pub fn insert(&mut self, time: i64, stride: usize) -> &mut [Word] {
        let mut start = self.end;
        if start + stride > self.words.len() || (start > self.head) & (self.latest > time) {
            start = self.make_room(time, stride);
        }
        self.latest = if self.end == self.head { time } else { self.latest.max(time) };
        self.end += stride;
        self.words[start] = time;
        &mut self.words[start + 1..]
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        [self.head, self.end]
            .into_iter()
            .for_each(|word| prefetch(self.words.as_ptr().wrapping_add(word)));
    }

    #[inline(never)]
    fn make_room(&mut self, time: i64, stride: usize) -> usize {
        if self.end + stride > self.words.len() {
            if self.head * 2 >= self.end {
                self.words.copy_within(self.head..self.end, 0);
                (self.head, self.end) = (0, self.end - self.head);
            }
            self.words.resize(self.words.len().max(2 * (self.end + stride)), 0);
        }
        let mut start = self.end;
        while start > self.head && self.words[start - stride] > time {
            start -= stride;
        }
        self.words.copy_within(start..self.end, start + stride);
        start
    }

    #[inline(always)]
    pub fn pop(&mut self, words: usize) {
        self.head += words;
        if self.head == self.end {
            (self.head, self.end) = (0, 0);
        }
    }
}
