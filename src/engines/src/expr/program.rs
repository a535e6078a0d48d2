//! Compiled expressions: a list of operations over a file of registers.
//!
//! Each operation is a Rust closure compiled for its types, so running a row costs one indirect
//! call per operation and no test of any value's type.

use crate::prefetch::prefetch;
use crate::word::{NULL, Word};
use foldhash::HashMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use tickweir_schema::Symbols;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Reg(pub u16);

impl Reg {
    #[inline(always)]
    pub fn plus(self, offset: usize) -> Self {
        Self(self.0.wrapping_add(offset as u16))
    }

    pub fn id(self) -> Word {
        self.0.into()
    }
}

/// As long as a `Reg` can count, so that no index is checked. Untouched pages take no memory.
pub(crate) type Registers = [Word; 1 << 16];

impl Index<Reg> for Registers {
    type Output = Word;

    #[inline(always)]
    fn index(&self, reg: Reg) -> &Word {
        &self[usize::from(reg.0)]
    }
}

impl IndexMut<Reg> for Registers {
    #[inline(always)]
    fn index_mut(&mut self, reg: Reg) -> &mut Word {
        &mut self[usize::from(reg.0)]
    }
}

pub(crate) trait RegisterFile {
    fn scatter(&mut self, regs: &[Reg], words: &[Word]);
    fn gather(&self, regs: &[Reg], words: &mut [Word]);
    /// Keeps the full length, so that whoever writes the row can tell that the list did not fit.
    fn set_list(&mut self, at: Reg, capacity: usize, items: impl ExactSizeIterator<Item = Word>);
}

/// Rows have few columns, so a loop's set-up would cost as much as its work.
#[inline(always)]
fn for_each_reg(regs: &[Reg], mut copy: impl FnMut(usize, Reg)) {
    const UNROLLED: usize = 8;
    for index in 0..UNROLLED {
        let Some(&reg) = regs.get(index) else { return };
        copy(index, reg);
    }
    (UNROLLED..regs.len()).for_each(|index| copy(index, regs[index]));
}

impl RegisterFile for Registers {
    #[inline(always)]
    fn scatter(&mut self, regs: &[Reg], words: &[Word]) {
        let words = &words[..regs.len()];
        for_each_reg(regs, |index, reg| self[reg] = words[index]);
    }

    #[inline(always)]
    fn gather(&self, regs: &[Reg], words: &mut [Word]) {
        let words = &mut words[..regs.len()];
        for_each_reg(regs, |index, reg| words[index] = self[reg]);
    }

    fn set_list(&mut self, at: Reg, capacity: usize, items: impl ExactSizeIterator<Item = Word>) {
        self[at] = items.len() as Word;
        let slots = &mut self[usize::from(at.0) + 1..][..capacity];
        slots.iter_mut().zip(items.chain(std::iter::repeat(0))).for_each(|(slot, x)| *slot = x);
    }
}

/// Numbers the day's distinct texts, so that a text fits a register.
#[derive(Default)]
pub(crate) struct Texts {
    ids: HashMap<Arc<[u8]>, Word>,
    texts: Vec<Arc<[u8]>>,
}

impl Texts {
    pub fn intern(&mut self, text: &[u8]) -> Word {
        if text.is_empty() {
            return NULL;
        }
        self.ids.get(text).copied().unwrap_or_else(|| {
            let (text, id) = (Arc::<[u8]>::from(text), self.texts.len() as Word);
            self.texts.push(text.clone());
            self.ids.insert(text, id);
            id
        })
    }

    /// Empty for null.
    pub fn get(&self, id: Word) -> &[u8] {
        self.texts.get(id as usize).map_or(&[], |text| text)
    }
}

/// What all the programs of one engine work on.
pub(crate) struct Frame {
    pub registers: Box<Registers>,
    pub texts: Texts,
}

impl Default for Frame {
    fn default() -> Self {
        let registers = vec![0; 1 << 16].try_into().expect("the length matches");
        Self { registers, texts: Texts::default() }
    }
}

pub(crate) trait Op: Send + 'static {
    fn run(&mut self, registers: &mut Registers, key: usize, texts: &Texts, symbols: &Symbols);

    /// Gives a key, which may be the next new one, its starting state.
    fn reset(&mut self, _key: usize) {}

    /// Whether a key's state has parts on the heap.
    fn is_scattered(&self) -> bool {
        false
    }

    fn prefetch(&self, _key: usize) {}
}

/// Replaces a key's state, or appends that of the next new key.
#[inline]
pub(crate) fn renew<T>(states: &mut Vec<T>, key: usize, fresh: T) {
    match states.get_mut(key) {
        Some(state) => *state = fresh,
        None => states.push(fresh),
    }
}

/// An operation with no state.
pub(crate) struct Pure<F>(pub F);

impl<F: FnMut(&mut Registers) + Send + 'static> Op for Pure<F> {
    fn run(&mut self, registers: &mut Registers, _: usize, _: &Texts, _: &Symbols) {
        self.0(registers);
    }
}

/// An operation with a state for each key.
pub(crate) struct Keyed<S, F, P = fn(&S)> {
    states: Vec<S>,
    /// Prefetches the parts of a state that are on the heap.
    reach: Option<P>,
    fresh: S,
    step: F,
}

impl<S, F: FnMut(&mut S, &mut Registers)> Keyed<S, F> {
    pub fn new(fresh: S, step: F) -> Self {
        Self { states: Vec::new(), reach: None, fresh, step }
    }

    pub fn reaching<P: Fn(&S)>(self, reach: Option<P>) -> Keyed<S, F, P> {
        Keyed { states: self.states, reach, fresh: self.fresh, step: self.step }
    }
}

impl<S, F, P> Op for Keyed<S, F, P>
where
    P: Fn(&S) + Send + 'static,
    S: Clone + Send + 'static,
    F: FnMut(&mut S, &mut Registers) + Send + 'static,
{
    fn run(&mut self, registers: &mut Registers, key: usize, _: &Texts, _: &Symbols) {
        (self.step)(&mut self.states[key], registers);
    }

    fn reset(&mut self, key: usize) {
        renew(&mut self.states, key, self.fresh.clone());
    }

    fn is_scattered(&self) -> bool {
        self.reach.is_some()
    }

    fn prefetch(&self, key: usize) {
        let state = &self.states[key];
        prefetch(std::ptr::from_ref(state).wrapping_add(1).wrapping_byte_sub(1));
        self.reach.iter().for_each(|reach| reach(state));
    }
}

#[derive(Default)]
pub(crate) struct Program(pub Vec<Box<dyn Op>>);

impl Program {
    #[inline(always)]
    pub fn run(&mut self, frame: &mut Frame, key: usize, symbols: &Symbols) {
        self.run_nested(&mut frame.registers, key, &frame.texts, symbols);
    }

    #[inline(always)]
    pub fn run_nested(
        &mut self,
        registers: &mut Registers,
        key: usize,
        texts: &Texts,
        symbols: &Symbols,
    ) {
        self.0.iter_mut().for_each(|op| op.run(registers, key, texts, symbols));
    }

    /// The operations whose states are worth prefetching together.
    pub fn scattered(&self) -> Vec<usize> {
        (0..self.0.len()).filter(|&index| self.0[index].is_scattered()).collect()
    }

    #[inline]
    pub fn prefetch(&self, scattered: &[usize], key: usize) {
        scattered.iter().for_each(|&index| self.0[index].prefetch(key));
    }

    pub fn reset(&mut self, key: usize) {
        self.0.iter_mut().for_each(|op| op.reset(key));
    }
}
