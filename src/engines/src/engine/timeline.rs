//! A queue of rows in order of time.

use crate::word::Word;

/// Each row is its time and then its words. Callers give the `stride`, which all keys share.
#[derive(Default)]
pub(super) struct Timeline {
    words: Vec<Word>,
    head: usize,
}

impl Timeline {
    /// The rows, one after another.
    #[inline(always)]
    pub fn words(&self) -> &[Word] {
        &self.words[self.head..]
    }

    /// The time of the row that starts at a word.
    #[inline(always)]
    pub fn time(&self, start: usize) -> Option<i64> {
        self.words.get(self.head + start).copied()
    }

    /// Makes room for a row after all those that are not later, and gives the room after its time.
    #[inline(always)]
    pub fn insert(&mut self, time: i64, stride: usize) -> &mut [Word] {
        if self.words.len() + stride > self.words.capacity() {
            self.make_room();
        }
        let mut start = self.words.len();
        self.words.extend(std::iter::repeat_n(time, stride));
        let end = start;
        while start > self.head && self.words[start - stride] > time {
            start -= stride;
        }
        if start < end {
            self.words[start..].rotate_right(stride);
        }
        &mut self.words[start + 1..]
    }

    #[inline(never)]
    fn make_room(&mut self) {
        if self.head * 2 >= self.words.len() {
            self.words.drain(..std::mem::take(&mut self.head));
        }
    }

    #[inline(always)]
    pub fn pop(&mut self, stride: usize) {
        self.head += stride;
        if self.head == self.words.len() {
            self.words.clear();
            self.head = 0;
        }
    }
}
