//! Where values live: in the engine's frame, in a key's record, or in bytes that a caller lends.

use crate::reserved::Reserved;
use crate::word::Word;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use tickweir_schema::cpu::prefetch;

/// A word of a frame or a record, which may be part of a Rust value.
pub(super) type Raw = MaybeUninit<Word>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Base {
    Frame,
    Record,
    First,
    Second,
    Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(super) base: Base,
    /// In bytes.
    pub(super) offset: usize,
}

impl Place {
    pub(super) const RECORD: Self = Self { base: Base::Record, offset: 0 };
    /// The bytes that a caller lends to be read.
    pub const FIRST: Self = Self { base: Base::First, offset: 0 };
    pub const SECOND: Self = Self { base: Base::Second, offset: 0 };
    /// The words that it lends to be written, in place of the second.
    pub const TARGET: Self = Self { base: Base::Target, offset: 0 };

    pub fn byte(self, offset: usize) -> Self {
        Self { offset: self.offset + offset, ..self }
    }

    pub fn word(self, index: usize) -> Self {
        self.byte(index * size_of::<Word>())
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.offset / size_of::<Word>()
    }
}

/// A run of plain words in the frame or in each record.
#[derive(Clone, Copy)]
pub(crate) struct Cells {
    start: usize,
    width: usize,
    base: Base,
}

impl Cells {
    pub fn start(self) -> Place {
        Place { base: self.base, offset: 0 }.word(self.start)
    }

    pub fn width(self) -> usize {
        self.width
    }

    pub fn at(self, index: usize) -> Place {
        assert!(index < self.width);
        self.start().word(index)
    }

    /// # Safety
    /// `S` must consist of these words, and be valid whatever they hold.
    pub unsafe fn cast<S>(self) -> State<S> {
        assert!(size_of::<S>() == self.width * size_of::<Word>());
        State { place: self.start(), kind: PhantomData }
    }
}

/// A Rust value in the frame or in each record.
pub(crate) struct State<S> {
    pub(super) place: Place,
    kind: PhantomData<fn(S) -> S>,
}

impl<S> Clone for State<S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for State<S> {}

/// Acts on the value at an address, whose type it knows.
pub(super) type Thunk = unsafe extern "C" fn(*mut Raw) -> Word;

unsafe extern "C" fn create<S: Default>(address: *mut Raw) -> Word {
    // SAFETY: the caller gives room for an `S`.
    unsafe { address.cast::<S>().write(S::default()) };
    0
}

unsafe extern "C" fn destroy<S>(address: *mut Raw) -> Word {
    // SAFETY: the caller gives an `S`, and does not use it again.
    unsafe { address.cast::<S>().drop_in_place() };
    0
}

/// A state with parts on the heap. With thousands of keys, those have left the cache by the time
/// that a key's next row comes. Asking for them all at once makes the misses overlap.
pub(crate) trait Scattered {
    fn prefetch(&self);
}

unsafe extern "C" fn reach<S: Scattered>(address: *mut Raw) -> Word {
    // SAFETY: the caller gives an `S`.
    unsafe { &*address.cast::<S>() }.prefetch();
    0
}

/// Most records are a few words, for which a call to `memcpy` would cost more than the copy.
#[inline(always)]
fn copy(to: &mut [Raw], from: &[Word]) {
    match (to, from) {
        ([a], &[x]) => *a = Raw::new(x),
        ([a, b], &[x, y]) => (*a, *b) = (Raw::new(x), Raw::new(y)),
        (to, from) => _ = to.write_copy_of_slice(from),
    }
}

fn words_of<S>() -> usize {
    const { assert!(align_of::<S>() <= align_of::<Word>()) };
    size_of::<S>().div_ceil(size_of::<Word>())
}

/// What all of an engine's keys share: its output row, and the closures that its code calls.
#[derive(Default)]
pub(crate) struct Frame {
    pub(super) words: Vec<Raw>,
    values: Vec<(usize, Thunk)>,
}

impl Frame {
    pub(super) fn cells(&mut self, words: &[Word]) -> Cells {
        let start = self.words.len();
        self.words.extend(words.iter().copied().map(Raw::new));
        Cells { start, width: words.len(), base: Base::Frame }
    }

    pub(super) fn keep<S: Send + 'static>(&mut self, value: S) -> State<S> {
        let start = self.words.len();
        self.words.resize(start + words_of::<S>(), Raw::uninit());
        // SAFETY: the room was just made. Rust values may move, as they do when `words` grows.
        unsafe { self.words.as_mut_ptr().add(start).cast::<S>().write(value) };
        self.values.push((start, destroy::<S>));
        State { place: Place { base: Base::Frame, offset: 0 }.word(start), kind: PhantomData }
    }

    pub(super) fn get<S>(&mut self, state: State<S>) -> &mut S {
        assert!(state.place.base == Base::Frame);
        // SAFETY: `keep` put an `S` there.
        unsafe { &mut *self.words[state.place.index()..].as_mut_ptr().cast() }
    }

    #[inline(always)]
    pub fn read(&self, cells: Cells) -> &[Word] {
        debug_assert!(cells.base == Base::Frame);
        // SAFETY: cells lie within the frame that gave them, and hold plain words.
        unsafe {
            self.words.get_unchecked(cells.start..cells.start + cells.width).assume_init_ref()
        }
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        for &(start, destroy) in &self.values {
            // SAFETY: `keep` paired each value with the thunk of its type.
            unsafe { destroy(self.words.as_mut_ptr().add(start)) };
        }
    }
}

#[derive(Clone)]
pub(super) struct Field {
    pub start: usize,
    pub width: usize,
    pub create: Thunk,
    pub destroy: Thunk,
}

/// What a key's record holds. All of a key's state lies together, so a row touches few cache lines.
#[derive(Clone, Default)]
pub(super) struct Layout {
    /// A new record, with zeros where its Rust values go.
    pub fresh: Vec<Word>,
    pub fields: Vec<Field>,
    scattered: Vec<(usize, Thunk)>,
}

impl Layout {
    pub fn cells(&mut self, fresh: &[Word]) -> Cells {
        self.fresh.extend(fresh);
        Cells { start: self.fresh.len() - fresh.len(), width: fresh.len(), base: Base::Record }
    }

    pub fn state<S: Default + Send + 'static>(&mut self) -> State<S> {
        let cells @ Cells { start, width, .. } = self.cells(&vec![0; words_of::<S>()]);
        self.fields.push(Field { start, width, create: create::<S>, destroy: destroy::<S> });
        State { place: cells.start(), kind: PhantomData }
    }

    pub fn scattered_state<S: Scattered + Default + Send + 'static>(&mut self) -> State<S> {
        self.scattered.push((self.fresh.len(), reach::<S>));
        self.state()
    }
}

/// Beyond this many keys, their states no longer fit the cache.
const CROWD: usize = 200;

/// The record of each key, by its number.
pub(crate) struct Records {
    words: Reserved<Raw>,
    len: usize,
    limit: usize,
    stride: usize,
    layout: Layout,
}

impl Records {
    pub(super) fn new(layout: Layout, limit: usize) -> Self {
        let stride = layout.fresh.len();
        let words = Reserved::new(limit.saturating_mul(stride));
        let limit = words.capacity().checked_div(stride).unwrap_or(limit);
        Self { words, len: 0, limit, stride, layout }
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.len == self.limit
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn address(&mut self, key: usize) -> *mut Raw {
        assert!(key < self.len);
        self.words.as_mut_ptr().wrapping_add(key * self.stride)
    }

    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.len > CROWD
    }

    /// Starts loading the keys' records, and then the parts that those point to.
    #[inline(always)]
    pub fn expect(&self, keys: &[usize]) {
        let records = keys.iter().map(|key| &self.words[key * self.stride..][..self.stride]);
        for record in records.clone() {
            record.chunks(8).for_each(|line| prefetch(line.as_ptr()));
            record.last().inspect(|&word| prefetch(word));
        }
        for &(start, reach) in &self.layout.scattered {
            // SAFETY: the layout paired each such field with the thunk of its type, which only reads.
            records.clone().for_each(|it| _ = unsafe { reach(it[start..].as_ptr().cast_mut()) });
        }
    }

    /// For a key that nothing announced. Only scattered parts are worth it so late.
    #[inline(always)]
    pub fn prefetch(&self, key: usize) {
        if self.is_crowded() && !self.layout.scattered.is_empty() {
            self.expect_one(key);
        }
    }

    #[inline(never)]
    fn expect_one(&self, key: usize) {
        self.expect(&[key]);
    }

    /// Gives a key, which may be the next new one, its starting state.
    #[inline(always)]
    pub fn renew(&mut self, key: usize) {
        if key == self.len {
            self.words.resize((key + 1) * self.stride, Raw::uninit());
            self.len += 1;
        } else {
            self.destroy(key);
        }
        let record = &mut self.words[key * self.stride..][..self.stride];
        copy(record, &self.layout.fresh);
        for field in &self.layout.fields {
            // SAFETY: the layout keeps these words for the field, and no value is in them.
            unsafe { (field.create)(record.as_mut_ptr().add(field.start)) };
        }
    }

    #[inline(always)]
    fn destroy(&mut self, key: usize) {
        let record = self.address(key);
        for field in &self.layout.fields {
            // SAFETY: every record holds a value in each field, which callers replace or abandon.
            unsafe { (field.destroy)(record.add(field.start)) };
        }
    }

    #[inline(always)]
    pub fn read(&self, key: usize, cells: Cells) -> &[Word] {
        debug_assert!(cells.base == Base::Record);
        // SAFETY: cells hold plain words.
        unsafe { self.words[key * self.stride + cells.start..][..cells.width].assume_init_ref() }
    }

    #[inline(always)]
    pub fn write(&mut self, key: usize, cells: Cells, words: &[Word]) {
        copy(&mut self.words[key * self.stride + cells.start..][..cells.width], words);
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        if !self.layout.fields.is_empty() {
            (0..self.len).for_each(|key| self.destroy(key));
        }
    }
}
