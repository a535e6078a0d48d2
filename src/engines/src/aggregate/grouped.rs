//! One aggregate for each of many keys, behind one interface.

use super::{Aggregate, Sliding, Slots, Summary, Visitor};
use crate::expr::{Reg, RegisterFile, Registers, renew};
use crate::word::Word;
use std::collections::VecDeque;

/// Each key has an open pane and, if its window slides, a queue of sealed panes or of single rows.
/// Inputs are read from registers, and the result is written to one.
pub(crate) trait Grouped: Send {
    /// Gives a key, which may be the next new one, an empty state.
    fn reset(&mut self, key: usize, slides: bool);
    fn add(&mut self, key: usize, registers: &Registers);
    /// Adds rows of `stride` words, in which the inputs are at `x` and `y`.
    fn add_rows(&mut self, key: usize, rows: &[Word], stride: usize, x: usize, y: usize);
    /// Empties the open pane.
    fn clear(&mut self, key: usize);
    /// Moves the open pane to the queue.
    fn seal(&mut self, key: usize);
    fn pop_pane(&mut self, key: usize);
    fn push_row(&mut self, key: usize, registers: &Registers);
    fn pop_row(&mut self, key: usize);
    /// Over the queue and the open pane.
    fn finish(&mut self, key: usize, registers: &mut Registers);

    /// Sets or empties one row of a list that is kept apart from the panes.
    fn replace(&mut self, _key: usize, _position: usize, _row: Option<[Word; 2]>) {}

    /// Over that list, if this aggregate keeps one.
    fn finish_replaced(&mut self, _key: usize, _registers: &mut Registers) -> bool {
        false
    }
}

/// Makes the [`Grouped`] of an aggregate.
pub(crate) struct Groups {
    pub inputs: [Reg; 2],
    pub out: Reg,
}

impl Visitor for Groups {
    type Output = Box<dyn Grouped>;

    fn visit<S: Sliding>(self, aggregate: Aggregate) -> Self::Output {
        let Self { inputs: [x, y], out } = self;
        Box::new(Panes::<S> {
            open: Vec::new(),
            queues: Vec::new(),
            lists: Vec::new(),
            aggregate,
            x,
            y,
            out,
        })
    }
}

struct Panes<S: Sliding> {
    open: Vec<S::Pane>,
    queues: Vec<S>,
    lists: Vec<S::Slots>,
    aggregate: Aggregate,
    x: Reg,
    y: Reg,
    out: Reg,
}

impl<S: Sliding> Grouped for Panes<S> {
    fn reset(&mut self, key: usize, slides: bool) {
        renew(&mut self.open, key, S::Pane::default());
        if slides {
            renew(&mut self.queues, key, S::default());
        }
    }

    fn add(&mut self, key: usize, registers: &Registers) {
        self.open[key].add(registers[self.x], registers[self.y]);
    }

    fn add_rows(&mut self, key: usize, rows: &[Word], stride: usize, x: usize, y: usize) {
        let mut pane = std::mem::take(&mut self.open[key]);
        rows.chunks_exact(stride).for_each(|row| pane.add(row[x], row[y]));
        self.open[key] = pane;
    }

    fn clear(&mut self, key: usize) {
        self.open[key].clear();
    }

    fn seal(&mut self, key: usize) {
        self.queues[key].push_pane(&self.open[key]);
        self.open[key].clear();
    }

    fn pop_pane(&mut self, key: usize) {
        self.queues[key].pop_pane();
    }

    fn push_row(&mut self, key: usize, registers: &Registers) {
        self.queues[key].push(registers[self.x], registers[self.y]);
    }

    fn pop_row(&mut self, key: usize) {
        self.queues[key].pop();
    }

    fn finish(&mut self, key: usize, registers: &mut Registers) {
        registers[self.out] = match self.queues.get_mut(key) {
            Some(queue) => queue.result_with(&self.open[key], &self.aggregate),
            None => self.open[key].result(&self.aggregate),
        };
    }

    fn replace(&mut self, key: usize, position: usize, row: Option<[Word; 2]>) {
        if self.lists.len() <= key {
            self.lists.resize_with(key + 1, S::Slots::default);
        }
        self.lists[key].replace(position, row);
    }

    fn finish_replaced(&mut self, key: usize, registers: &mut Registers) -> bool {
        registers[self.out] = self.lists[key].result(&self.aggregate);
        true
    }
}

/// The values themselves, as a list.
pub(crate) struct Lister {
    keys: Vec<Listed>,
    x: Reg,
    out: Reg,
    capacity: usize,
}

#[derive(Default)]
struct Listed {
    values: VecDeque<Word>,
    pane_sizes: VecDeque<usize>,
    open: usize,
}

impl Lister {
    pub fn new(x: Reg, out: Reg, capacity: usize) -> Self {
        Self { keys: Vec::new(), x, out, capacity }
    }
}

impl Grouped for Lister {
    fn reset(&mut self, key: usize, _: bool) {
        renew(&mut self.keys, key, Listed::default());
    }

    fn add(&mut self, key: usize, registers: &Registers) {
        self.push_row(key, registers);
        self.keys[key].open += 1;
    }

    fn add_rows(&mut self, key: usize, rows: &[Word], stride: usize, x: usize, _: usize) {
        self.keys[key].values.extend(rows.chunks_exact(stride).map(|row| row[x]));
        self.keys[key].open += rows.len() / stride;
    }

    fn clear(&mut self, key: usize) {
        let Listed { values, open, .. } = &mut self.keys[key];
        values.truncate(values.len() - std::mem::take(open));
    }

    fn seal(&mut self, key: usize) {
        let Listed { pane_sizes, open, .. } = &mut self.keys[key];
        pane_sizes.push_back(std::mem::take(open));
    }

    fn pop_pane(&mut self, key: usize) {
        let Listed { values, pane_sizes, .. } = &mut self.keys[key];
        values.drain(..pane_sizes.pop_front().unwrap_or(0));
    }

    fn push_row(&mut self, key: usize, registers: &Registers) {
        self.keys[key].values.push_back(registers[self.x]);
    }

    fn pop_row(&mut self, key: usize) {
        self.keys[key].values.pop_front();
    }

    fn finish(&mut self, key: usize, registers: &mut Registers) {
        registers.set_list(self.out, self.capacity, self.keys[key].values.iter().copied());
    }
}
