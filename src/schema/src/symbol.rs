//! Symbols: names, and the day's dictionary that numbers them.

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// An index into the day's dictionary, counting from 1. Zero is null.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(transparent)]
pub struct SymbolId(pub u32);

impl SymbolId {
    pub const NULL: Self = Self(0);

    #[inline]
    pub const fn is_null(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SymbolError {
    #[error("symbol `{0}` is longer than {max} bytes", max = Name::MAX_BYTES)]
    TooLong(String),
    #[error("a symbol must be UTF-8 text without NUL bytes")]
    NotText,
    #[error("more than {0} different symbols in one day; raise `max_symbols`")]
    Full(usize),
}

/// A symbol's text, such as `600519.SH`, padded with NULs. The empty name is null.
#[derive(
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(transparent)]
pub struct Name([u8; Name::MAX_BYTES]);

/// As two integers, which hash in a few instructions where a slice takes a call.
impl Hash for Name {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_chunks().0.iter().for_each(|&half| state.write_u128(u128::from_ne_bytes(half)));
    }
}

impl Name {
    pub const MAX_BYTES: usize = 32;
    pub const NULL: Self = Self([0; Self::MAX_BYTES]);

    #[inline]
    pub fn new(text: impl AsRef<[u8]>) -> Result<Self, SymbolError> {
        let text = text.as_ref();
        let mut name = Self::NULL;
        let Some(start) = name.0.get_mut(..text.len()) else {
            let shown = String::from_utf8_lossy(text).chars().take(48).collect();
            return Err(SymbolError::TooLong(shown));
        };
        start.copy_from_slice(text);
        if text.contains(&0) || str::from_utf8(text).is_err() {
            return Err(SymbolError::NotText);
        }
        Ok(name)
    }

    /// Whether bytes that came from another process are a name that [`Name::new`] could make.
    pub fn is_well_formed(&self) -> bool {
        Self::new(self.bytes()).as_ref() == Ok(self)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        let len = self.0.iter().position(|&byte| byte == 0).unwrap_or(Self::MAX_BYTES);
        &self.0[..len]
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        str::from_utf8(self.bytes()).unwrap_or("\u{fffd}")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// An append-only dictionary of names. Ids follow first appearance.
#[derive(Clone, Debug)]
pub struct Symbols {
    names: Vec<Name>,
    /// It holds no names, so that a whole market's look-ups touch few pages.
    ids: HashTable<SymbolId>,
    hasher: RandomState,
    limit: usize,
}

impl Default for Symbols {
    /// A dictionary that grows as needed.
    fn default() -> Self {
        let (names, ids, hasher) = Default::default();
        let mut symbols = Self { names, ids, hasher, limit: u32::MAX as usize };
        symbols.push(&Name::NULL);
        symbols
    }
}

impl Symbols {
    /// A dictionary of at most `limit` names, which never allocates again.
    pub fn with_limit(limit: usize) -> Self {
        let mut symbols = Self { limit, ..Self::default() };
        symbols.names.reserve(limit);
        symbols.ids.reserve(limit, |_| symbols.hasher.hash_one(Name::NULL));
        symbols
    }

    #[inline]
    pub fn id(&self, name: &Name) -> Option<SymbolId> {
        self.ids.find(self.hasher.hash_one(name), |id| self.names[id.index()] == *name).copied()
    }

    #[inline]
    pub fn intern(&mut self, name: &Name) -> Result<SymbolId, SymbolError> {
        self.id(name).map_or_else(|| self.add(name), Ok)
    }

    #[cold]
    fn add(&mut self, name: &Name) -> Result<SymbolId, SymbolError> {
        if !name.is_well_formed() {
            return Err(SymbolError::NotText);
        }
        if self.len() == self.limit {
            return Err(SymbolError::Full(self.limit));
        }
        Ok(self.push(name))
    }

    fn push(&mut self, name: &Name) -> SymbolId {
        let id = SymbolId(self.names.len() as u32);
        self.names.push(*name);
        let hash = |id: &SymbolId| self.hasher.hash_one(self.names[id.index()]);
        *self.ids.insert_unique(hash(&id), id, hash).get()
    }

    /// The empty name for null, and for an id that this dictionary did not give.
    #[inline]
    pub fn name(&self, id: SymbolId) -> &Name {
        self.names.get(id.index()).unwrap_or(&Name::NULL)
    }

    /// Names in order of id, from id 1.
    pub fn names(&self) -> &[Name] {
        &self.names[1..]
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.names.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
