//! An engine's compiled routines, with the memory that they work on.

use super::graph::{Graph, Kind, Node, Routine};
use super::memory::{Base, Frame, Raw, Records};
use super::native::{Code, Function};
use crate::error::{PlanError, Result};
use crate::word::Word;
use foldhash::HashMap;
use std::sync::Arc;
use tickweir_schema::Symbols;
use zerocopy::{Immutable, IntoBytes};

const MAX_ROUTINES: usize = 16;

/// Code that has been compiled, so that a new day, or an engine like another, need not wait for it.
#[derive(Clone, Default)]
pub(crate) struct Library(HashMap<Arc<[Vec<Node>]>, Arc<Code>>);

#[derive(Clone, Copy)]
struct Entry {
    function: Function,
    /// How many bytes it touches of the first, the second and the target. A row always has fewer
    /// than the most that this can say.
    needs: [u16; 3],
    needs_record: bool,
}

impl Entry {
    fn new(function: Function, steps: &[Node]) -> Self {
        let reach = |base| {
            let ends = steps.iter().filter_map(|step| match step.kind {
                Kind::Load(place, width) | Kind::Store(place, width) => {
                    Some((place, width.bytes()))
                }
                Kind::Address(place, bytes) => Some((place, bytes)),
                _ => None,
            });
            ends.filter(|(place, _)| place.base == base).map(|(at, bytes)| at.offset + bytes).max()
        };
        let needs = [Base::First, Base::Second, Base::Target].map(|base| reach(base).unwrap_or(0));
        let needs = needs.map(|bytes| bytes.try_into().unwrap_or(u16::MAX));
        Self { function, needs, needs_record: reach(Base::Record).is_some() }
    }
}

pub(crate) struct Machine {
    entries: [Entry; MAX_ROUTINES],
    pub frame: Frame,
    pub records: Records,
    /// A second set of records, for an engine whose keys form groups.
    pub groups: Records,
    _code: Arc<Code>,
}

impl Machine {
    /// `limits` are the most keys and groups.
    pub fn new(graph: Graph, library: &mut Library, limits: [usize; 2]) -> Result<Self> {
        let routines = graph.routines.into_inner();
        assert!(routines.len() <= MAX_ROUTINES);
        let code = match library.0.get(&routines[..]) {
            Some(code) => code.clone(),
            None => Arc::new(Code::compile(&routines).map_err(|error| {
                PlanError::new(format!("cannot compile this to machine code: {error}"))
            })?),
        };
        let entries: Vec<_> =
            code.functions.iter().zip(&routines).map(|(&f, steps)| Entry::new(f, steps)).collect();
        library.0.insert(routines.into(), code.clone());
        let layout = graph.layout.into_inner();
        let [records, groups] = limits.map(|limit| Records::new(layout.clone(), limit));
        Ok(Self {
            entries: std::array::from_fn(|index| entries[index % entries.len()]),
            frame: graph.frame.into_inner(),
            records,
            groups,
            _code: code,
        })
    }

    #[inline(always)]
    pub fn key(&mut self, key: usize) -> Run<'_> {
        let record = self.records.address(key);
        Run { record: Some(record), ..self.keyless() }
    }

    #[inline(always)]
    pub fn group(&mut self, group: usize) -> Run<'_> {
        let record = self.groups.address(group);
        Run { record: Some(record), ..self.keyless() }
    }

    #[inline(always)]
    pub fn keyless(&mut self) -> Run<'_> {
        Run { machine: self, record: None, first: &[], second: &[], target: None, word: 0 }
    }
}

/// The arguments of a routine.
pub(crate) struct Run<'a> {
    machine: &'a mut Machine,
    record: Option<*mut Raw>,
    first: &'a [u8],
    second: &'a [u8],
    target: Option<&'a mut [Word]>,
    word: Word,
}

impl<'a> Run<'a> {
    #[inline(always)]
    pub fn first<T: IntoBytes + Immutable>(self, items: &'a [T]) -> Self {
        Self { first: items.as_bytes(), ..self }
    }

    #[inline(always)]
    pub fn second<T: IntoBytes + Immutable>(self, items: &'a [T]) -> Self {
        Self { second: items.as_bytes(), ..self }
    }

    #[inline(always)]
    pub fn target(self, words: &'a mut [Word]) -> Self {
        Self { target: Some(words), ..self }
    }

    #[inline(always)]
    pub fn word(self, word: Word) -> Self {
        Self { word, ..self }
    }

    #[inline(always)]
    pub fn run(self, routine: Routine, symbols: &Symbols) -> Word {
        let Self { machine, record, first, second, target, word } = self;
        let Entry { function, needs, needs_record } =
            machine.entries[usize::from(routine.0) % MAX_ROUTINES];
        let (second, lengths) = match target {
            Some(target) => (target.as_mut_ptr().cast_const().cast(), [0, size_of_val(target)]),
            None => (second.as_ptr(), [second.len(), 0]),
        };
        let [needs_first, needs_second, needs_target] = needs.map(usize::from);
        assert!(first.len() >= needs_first, "a row is shorter than its table's");
        // Only the first can come from outside the crate.
        debug_assert!(lengths[0] >= needs_second && lengths[1] >= needs_target);
        debug_assert!(record.is_some() || !needs_record);
        let (frame, record) = (machine.frame.words.as_mut_ptr(), record.unwrap_or_default());
        // SAFETY: the code was compiled from the graph that laid out this frame and these records,
        // and it stays within the lengths that are asserted above.
        unsafe { function(frame, record, first.as_ptr(), second, word, symbols) }
    }
}
