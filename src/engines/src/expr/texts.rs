//! Numbers the day's distinct texts, so that a text fits a word.

use crate::index::Index;
use crate::reserved::Reserved;
use crate::word::{NULL, Word};
use foldhash::fast::FixedState;
use std::hash::BuildHasher;

/// More than would fit in memory.
const MAX_TEXTS: usize = 1 << 31;

/// Most engines have none, and then reserve nothing.
#[derive(Default)]
pub(crate) struct Texts(Option<(Index, Reserved<Box<[u8]>>)>);

impl Texts {
    pub fn intern(&mut self, text: &[u8]) -> Word {
        if text.is_empty() {
            return NULL;
        }
        let (ids, texts) =
            self.0.get_or_insert_with(|| (Index::new(MAX_TEXTS), Reserved::new(MAX_TEXTS)));
        let hash = FixedState::default().hash_one(text) as u32;
        ids.find(hash, |id| *texts[id] == *text).unwrap_or_else(|| {
            ids.insert(hash, texts.len());
            texts.push(text.into());
            texts.len() - 1
        }) as Word
    }

    /// Empty for null.
    pub fn get(&self, id: Word) -> &[u8] {
        self.0.as_ref().and_then(|(_, texts)| texts.get(id as usize)).map_or(&[], |text| text)
    }
}
