//! A slot that one writer overwrites while any number of readers copy it: a stamp, then the row.
//!
//! Version `v` of a slot has stamp `2v - 1` while it is written and `2v` once it is whole. The row
//! is atomic words, because a plain copy that races a writer is undefined behaviour.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
use std::sync::atomic::{self, AtomicU64};

/// The protocol's four orderings, named so that the model checker can remove each in turn.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fence {
    Open,
    Close,
    BeforeCopy,
    AfterCopy,
}

/// A real atomic, or the model checker's.
pub(crate) trait Word {
    fn get(&self) -> u64;
    fn set(&self, value: u64);
    fn fence(which: Fence, order: Ordering);
}

// ORDER: words are relaxed, as read-only mappings require; the fences order them.
impl Word for AtomicU64 {
    #[inline(always)]
    fn get(&self) -> u64 {
        self.load(Relaxed)
    }

    #[inline(always)]
    fn set(&self, value: u64) {
        self.store(value, Relaxed);
    }

    #[inline(always)]
    fn fence(_: Fence, order: Ordering) {
        atomic::fence(order);
    }
}

#[inline(always)]
pub(crate) fn write<W: Word>(slot: &[W], version: u64, row: &[u8]) {
    let (stamp, words) = (&slot[0], &slot[1..=row.len() / 8]);
    stamp.set(2 * version - 1);
    // ORDER(slot-open): pairs with `AfterCopy`. Without it, new words could appear under the old
    // stamp.
    W::fence(Fence::Open, Release);
    for (word, chunk) in words.iter().zip(row.as_chunks().0) {
        word.set(u64::from_ne_bytes(*chunk));
    }
    // ORDER(slot-close): pairs with `BeforeCopy`. Without it, old words could appear under the new
    // stamp.
    W::fence(Fence::Close, Release);
    stamp.set(2 * version);
}

/// Copies the row, given the even `stamp` just read from the slot. False if it changed meanwhile.
#[inline(always)]
pub(crate) fn copy<W: Word>(slot: &[W], stamp: u64, row: &mut [u8]) -> bool {
    // ORDER(slot-close): pairs with `Close`.
    W::fence(Fence::BeforeCopy, Acquire);
    for (word, chunk) in slot[1..=row.len() / 8].iter().zip(row.as_chunks_mut().0) {
        *chunk = word.get().to_ne_bytes();
    }
    // ORDER(slot-open): pairs with `Open`.
    W::fence(Fence::AfterCopy, Acquire);
    slot[0].get() == stamp
}

/// Copies whichever version is there, and gives its number: 0 if the slot was never written.
/// `None` if no whole row was seen, as when a writer died half-way.
#[inline]
pub(crate) fn read_latest(slot: &[AtomicU64], row: &mut [u8]) -> Option<u64> {
    (0..200).find_map(|_| {
        let stamp = slot[0].get();
        if stamp.is_multiple_of(2) && copy(slot, stamp, row) {
            return Some(stamp / 2);
        }
        std::hint::spin_loop();
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use loom::sync::Arc;

    /// A modelled word whose protocol lacks fence number `REMOVED`, if there is one.
    #[derive(Default)]
    struct Modelled<const REMOVED: u8>(loom::sync::atomic::AtomicU64);

    impl<const REMOVED: u8> Word for Modelled<REMOVED> {
        fn get(&self) -> u64 {
            self.0.load(Relaxed)
        }

        fn set(&self, value: u64) {
            self.0.store(value, Relaxed);
        }

        fn fence(which: Fence, order: Ordering) {
            if which as u8 != REMOVED {
                loom::sync::atomic::fence(order);
            }
        }
    }

    /// Whether any execution lets a reader accept a row that is not its stamp's.
    fn can_tear<const REMOVED: u8>() -> bool {
        let torn = std::sync::Arc::new(atomic::AtomicBool::new(false));
        let seen = torn.clone();
        loom::model(move || {
            let slot = Arc::new(<[Modelled<REMOVED>; 3]>::default());
            let written = slot.clone();
            let writer = loom::thread::spawn(move || write(&written[..], 1, &[1; 16]));
            let (stamp, mut row) = (slot[0].get(), [0; 16]);
            if stamp % 2 == 0 && copy(&slot[..], stamp, &mut row) {
                seen.fetch_or(row != [stamp as u8 / 2; 16], Relaxed);
            }
            writer.join().unwrap();
        });
        torn.load(Relaxed)
    }

    #[test]
    fn no_interleaving_tears_a_row() {
        assert!(!can_tear::<{ u8::MAX }>());
    }

    #[test]
    fn every_fence_is_needed() {
        assert!(can_tear::<{ Fence::Open as u8 }>());
        assert!(can_tear::<{ Fence::Close as u8 }>());
        assert!(can_tear::<{ Fence::BeforeCopy as u8 }>());
        assert!(can_tear::<{ Fence::AfterCopy as u8 }>());
    }
}
