//! An engine's operations, before they are compiled.
//!
//! A pure operation exists once however often it is asked for, and each routine that needs it
//! computes it where it is first used. Effects keep the order in which they were added to a program.

use super::memory::{Base, Cells, Frame, Layout, Place, Scattered, State};
use super::op::Op;
use super::schedule::schedule;
use super::value::{Backend, Operand, Value};
use crate::word::Word;
use foldhash::HashMap;
use std::cell::RefCell;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reg(pub(super) u32);

impl Reg {
    pub fn id(self) -> Word {
        self.0.into()
    }
}

/// A value that is computed when a routine runs.
pub(crate) type Ir<'g> = Value<&'g Graph>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Width {
    U8,
    I8,
    U32,
    I32,
    Int,
    Float,
}

impl Width {
    pub fn of_word(is_float: bool) -> Self {
        if is_float { Self::Float } else { Self::Int }
    }

    pub(super) fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U32 | Self::I32 => 4,
            Self::Int | Self::Float => 8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Constant(Word),
    /// Stands for whatever each routine binds to it.
    Variable,
    /// The word that a routine's caller gives.
    Word,
    Symbols,
    /// Of this many bytes.
    Address(Place, usize),
    Load(Place, Width),
    Store(Place, Width),
    Operate(Op),
    /// Of the C function at this address, which takes and gives words.
    Call(usize),
    Bind,
    If,
    EndIf,
    Return,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub kind: Kind,
    pub args: Vec<Reg>,
    pub is_pure: bool,
}

/// Effects, in order.
#[derive(Default)]
pub(crate) struct Program(Vec<Reg>);

impl Program {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// One of a machine's entry points.
#[derive(Clone, Copy)]
pub(crate) struct Routine(pub(super) u8);

#[derive(Default)]
pub(crate) struct Graph {
    nodes: RefCell<Vec<Node>>,
    known: RefCell<HashMap<Node, Reg>>,
    program: RefCell<Program>,
    pub(super) frame: RefCell<Frame>,
    pub(super) layout: RefCell<Layout>,
    pub(super) routines: RefCell<Vec<Vec<Node>>>,
}

impl Backend for &Graph {
    type Id = Reg;

    fn constant(self, word: Word) -> Reg {
        self.pure(Kind::Constant(word), &[])
    }

    fn operate<const N: usize>(self, op: Op, args: [Reg; N]) -> Reg {
        let [a, b, c] = [0, 1, 2].map(|index| self.constant_of(args[index % N]));
        match (op, a, b, c) {
            (Op::Select, Some(holds), ..) => args[(2 - usize::from(holds != 0)) % N],
            (_, Some(a), Some(b), Some(c)) => self.constant(op.evaluate([a, b, c])),
            (Op::Add | Op::Or | Op::NanIf, _, Some(0), _) => args[0],
            _ => self.pure(Kind::Operate(op), &args),
        }
    }
}

impl Graph {
    fn add(&self, node: Node) -> Reg {
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(node);
        Reg(nodes.len() as u32 - 1)
    }

    pub(super) fn pure(&self, kind: Kind, args: &[Reg]) -> Reg {
        let node = Node { kind, args: args.to_vec(), is_pure: true };
        *self.known.borrow_mut().entry(node).or_insert_with_key(|node| self.add(node.clone()))
    }

    pub(super) fn effect(&self, kind: Kind, args: &[Reg]) -> Reg {
        let reg = self.add(Node { kind, args: args.to_vec(), is_pure: false });
        self.program.borrow_mut().0.push(reg);
        reg
    }

    pub fn constant_of(&self, reg: Reg) -> Option<Word> {
        match self.nodes.borrow()[reg.0 as usize].kind {
            Kind::Constant(word) => Some(word),
            _ => None,
        }
    }

    pub fn variable(&self) -> Reg {
        self.add(Node { kind: Kind::Variable, args: Vec::new(), is_pure: false })
    }

    /// For the rest of the routine, `reg` stands for `value` and is not computed.
    pub fn bind(&self, reg: Reg, value: Ir) {
        if self.constant_of(reg).is_none() {
            self.effect(Kind::Bind, &[reg, value.id]);
        }
    }

    /// The word that the routine's caller gives.
    pub fn word(&self) -> Ir<'_> {
        self.value(self.pure(Kind::Word, &[]), false)
    }

    pub fn address(&self, place: Place, bytes: usize) -> Ir<'_> {
        self.value(self.pure(Kind::Address(place, bytes), &[]), false)
    }

    /// What is at a place when the routine first needs it.
    pub fn load(&self, place: Place, width: Width) -> Ir<'_> {
        self.value(self.pure(Kind::Load(place, width), &[]), width == Width::Float)
    }

    /// The word that is at a place now.
    pub fn read(&self, place: Place, is_float: bool) -> Ir<'_> {
        self.value(self.effect(Kind::Load(place, Width::of_word(is_float)), &[]), is_float)
    }

    pub fn store(&self, place: Place, width: Width, value: Ir) {
        assert!(
            !matches!(place.base, Base::First | Base::Second),
            "these are only lent to be read"
        );
        self.effect(Kind::Store(place, width), &[value.id]);
    }

    pub fn write<'g>(&'g self, place: Place, value: impl Operand<&'g Self>) {
        self.store(place, Width::Int, value.on(self));
    }

    /// Words that each key has to itself, and what they start as.
    pub fn key_cells(&self, fresh: &[Word]) -> Cells {
        self.layout.borrow_mut().cells(fresh)
    }

    pub fn key_state<S: Default + Send + 'static>(&self) -> State<S> {
        self.layout.borrow_mut().state()
    }

    /// The same, for a state whose parts on the heap are worth prefetching.
    pub fn key_state_with_parts<S: Scattered + Default + Send + 'static>(&self) -> State<S> {
        self.layout.borrow_mut().scattered_state()
    }

    /// Words that all keys share, and what they start as.
    pub fn shared_cells(&self, words: &[Word]) -> Cells {
        self.frame.borrow_mut().cells(words)
    }

    pub fn share<S: Send + 'static>(&self, value: S) -> State<S> {
        self.frame.borrow_mut().keep(value)
    }

    pub fn with_shared<S, T>(&self, state: State<S>, body: impl FnOnce(&mut S) -> T) -> T {
        body(self.frame.borrow_mut().get(state))
    }

    /// How many words of a key's record have been handed out.
    pub fn record_width(&self) -> usize {
        self.layout.borrow().fresh.len()
    }

    /// Puts these words of the key's record back as they started.
    pub fn restart(&self, words: std::ops::Range<usize>) {
        let (layout, mut index) = (self.layout.borrow(), words.start);
        let mut fields =
            layout.fields.iter().skip_while(|field| field.start < words.start).peekable();
        while index < words.end {
            let place = Place::RECORD.word(index);
            if let Some(field) = fields.next_if(|field| field.start == index) {
                for thunk in [field.destroy, field.create] {
                    self.effect(Kind::Call(thunk as usize), &[self.address(place, 0).id]);
                }
                index += field.width;
            } else {
                self.write(place, layout.fresh[index]);
                index += 1;
            }
        }
    }

    /// The same if a condition holds. That may be hard to predict, so plain words take no branch.
    pub fn restart_if<'g>(&'g self, condition: Ir<'g>, words: std::ops::Range<usize>) {
        let layout = self.layout.borrow();
        if layout.fields.iter().rev().any(|field| words.contains(&field.start)) {
            return self.when(condition, || self.restart(words));
        }
        for index in words {
            let place = Place::RECORD.word(index);
            let word = condition.select(layout.fresh[index], self.read(place, false));
            self.write(place, word);
        }
    }

    /// Effects are added to one program at a time. This puts another in its place.
    pub fn swap_program(&self, program: &mut Program) {
        std::mem::swap(&mut *self.program.borrow_mut(), program);
    }

    pub fn extend(&self, program: &mut Program, body: impl FnOnce()) {
        self.swap_program(program);
        body();
        self.swap_program(program);
    }

    pub fn run(&self, program: &Program) {
        self.program.borrow_mut().0.extend(&program.0);
    }

    /// Values that `body` reads from memory or gets from calls cannot be used after it.
    pub fn when(&self, condition: Ir, body: impl FnOnce()) {
        self.effect(Kind::If, &[condition.id]);
        body();
        self.effect(Kind::EndIf, &[]);
    }

    /// Runs `program` only if `condition` holds. Gives the first of each pair if so, or the second.
    pub fn run_if<'g>(
        &'g self,
        condition: Ir<'g>,
        program: &Program,
        results: &[[Ir<'g>; 2]],
    ) -> Vec<Ir<'g>> {
        if program.is_empty() {
            return results.iter().map(|&[then, other]| condition.select(then, other)).collect();
        }
        let cells = self.shared_cells(&vec![0; results.len()]);
        let write = |side: usize| {
            results.iter().enumerate().for_each(|(i, pair)| self.write(cells.at(i), pair[side]))
        };
        write(1);
        self.when(condition, || {
            self.run(program);
            write(0);
        });
        results
            .iter()
            .enumerate()
            .map(|(i, pair)| self.read(cells.at(i), pair[0].is_float))
            .collect()
    }

    /// Makes an entry point of the effects that `body` adds. It gives 0 to its caller.
    pub fn routine(&self, body: impl FnOnce()) -> Routine {
        self.query(|| {
            body();
            self.int(0)
        })
    }

    /// The same, with a result.
    pub fn query<'g>(&'g self, body: impl FnOnce() -> Ir<'g>) -> Routine {
        let mut program = Program::default();
        self.extend(&mut program, || _ = self.effect(Kind::Return, &[body().id]));
        let mut routines = self.routines.borrow_mut();
        routines.push(schedule(&self.nodes.borrow(), &program.0));
        Routine(routines.len() as u8 - 1)
    }
}
