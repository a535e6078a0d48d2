//! Calls from compiled code to Rust closures.

use super::graph::{Graph, Ir, Kind, Reg};
use super::memory::State;
use super::value::Backend;
use crate::word::Word;
use tickweir_schema::Symbols;

/// As many words as fit the registers of a call.
pub(crate) trait Arguments: Sized {
    /// The address of a C function that takes a closure's address, a state's, and these words.
    fn entry<S, F: FnMut(&mut S, Self) -> Word>() -> usize;
}

macro_rules! arguments {
    ($($count:literal: $($word:ident)*;)+) => {$(
        impl Arguments for [Word; $count] {
            fn entry<S, F: FnMut(&mut S, Self) -> Word>() -> usize {
                extern "C" fn call<S, F>(kernel: &mut F, state: &mut S, $($word: Word),*) -> Word
                where
                    F: FnMut(&mut S, [Word; $count]) -> Word,
                {
                    kernel(state, [$($word),*])
                }
                call::<S, F> as *const () as usize
            }
        }
    )+};
}

arguments! { 0: ; 1: a; 2: a b; 3: a b c; 4: a b c d; }

impl Graph {
    /// The function and the arguments of a call.
    fn prepare<S, F, const N: usize>(
        &self,
        state: Option<State<S>>,
        args: [Ir; N],
        kernel: F,
    ) -> (Kind, Vec<Reg>)
    where
        [Word; N]: Arguments,
        F: FnMut(&mut S, [Word; N]) -> Word + Send + 'static,
    {
        // Any aligned address will do for what has no size.
        let place = (size_of::<F>() > 0).then(|| self.share(kernel).place);
        let addresses = [place, state.map(|state| state.place)]
            .map(|place| place.map_or(self.int(8), |place| self.address(place, 0)).id);
        let args = addresses.into_iter().chain(args.map(|arg| arg.id)).collect();
        (Kind::Call(<[Word; N]>::entry::<S, F>()), args)
    }

    /// Calls `kernel` at this point of the program.
    pub fn call<S, const N: usize>(
        &self,
        state: State<S>,
        args: [Ir; N],
        kernel: impl FnMut(&mut S, [Word; N]) -> Word + Send + 'static,
    ) -> Ir<'_>
    where
        [Word; N]: Arguments,
    {
        let (kind, args) = self.prepare(Some(state), args, kernel);
        self.value(self.effect(kind, &args), false)
    }

    /// The same with two states, which must be different ones.
    pub fn call_both<'g, A, B>(
        &'g self,
        (first, second): (State<A>, State<B>),
        [x, y]: [Ir<'g>; 2],
        mut kernel: impl FnMut(&mut A, &mut B, [Word; 2]) -> Word + Send + 'static,
    ) -> Ir<'g> {
        assert!(first.place != second.place);
        self.call(first, [self.address(second.place, 0), x, y], move |first, [second, x, y]| {
            // SAFETY: it is the address of a `B`, which nothing else uses during the call.
            kernel(first, unsafe { &mut *(second as *mut B) }, [x, y])
        })
    }

    /// A call whose result depends only on its arguments, though it may keep notes in `state`.
    pub fn look_up<S, const N: usize>(
        &self,
        state: State<S>,
        args: [Ir; N],
        kernel: impl FnMut(&mut S, [Word; N]) -> Word + Send + 'static,
    ) -> Ir<'_>
    where
        [Word; N]: Arguments,
    {
        let (kind, args) = self.prepare(Some(state), args, kernel);
        self.value(self.pure(kind, &args), false)
    }

    /// A call whose result depends only on the day's symbols and an id.
    pub fn look_up_name<'g, S>(
        &'g self,
        state: State<S>,
        id: Ir<'g>,
        mut kernel: impl FnMut(&mut S, &Symbols, Word) -> Word + Send + 'static,
    ) -> Ir<'g> {
        self.look_up(state, [self.symbols(), id], move |state, [symbols, id]| {
            // SAFETY: a routine's caller lends the symbols for as long as it runs.
            kernel(state, unsafe { &*(symbols as *const Symbols) }, id)
        })
    }

    /// [`Self::call`] with the day's symbols.
    pub fn call_with_symbols<'g, S>(
        &'g self,
        state: State<S>,
        [x, y]: [Ir<'g>; 2],
        mut kernel: impl FnMut(&mut S, &Symbols, [Word; 2]) -> Word + Send + 'static,
    ) -> Ir<'g> {
        self.call(state, [self.symbols(), x, y], move |state, [symbols, x, y]| {
            // SAFETY: a routine's caller lends the symbols for as long as it runs.
            kernel(state, unsafe { &*(symbols as *const Symbols) }, [x, y])
        })
    }

    fn symbols(&self) -> Ir<'_> {
        self.value(self.pure(Kind::Symbols, &[]), false)
    }

    /// A function of its arguments alone, which is computed now if they are all constant.
    pub fn function<F, const N: usize>(&self, args: [Ir; N], function: F) -> Ir<'_>
    where
        [Word; N]: Arguments,
        F: Fn([Word; N]) -> Word + Send + 'static,
    {
        const { assert!(size_of::<F>() == 0, "pass parameters as constants") };
        let constants = args.map(|arg| self.constant_of(arg.id));
        if constants.iter().all(Option::is_some) {
            return self.int(function(constants.map(Option::unwrap_or_default)));
        }
        let (kind, args) = self.prepare(None, args, move |(), args| function(args));
        self.value(self.pure(kind, &args), false)
    }
}
