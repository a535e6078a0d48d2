//! The values themselves, as a list.

use super::{Aggregate, Sliding, Slots, Summary};
use crate::code::Scattered;
use crate::word::Word;
use std::collections::VecDeque;

#[derive(Default)]
pub(super) struct Listed {
    values: VecDeque<Word>,
    pane_sizes: VecDeque<usize>,
    cell: Vec<Word>,
}

impl Listed {
    /// The address of a length and then, if they are within the capacity, of that many items.
    fn show(&mut self, newer: &VecDeque<Word>, aggregate: &Aggregate) -> Word {
        let len = self.values.len() + newer.len();
        self.cell.clear();
        self.cell.push(len as Word);
        if len <= aggregate.parameter as usize {
            self.cell.extend(self.values.iter().chain(newer));
        }
        self.cell.as_ptr().expose_provenance() as Word
    }
}

impl Summary for Listed {
    fn add(&mut self, x: Word, _: Word) {
        self.values.push_back(x);
    }

    fn result(&mut self, aggregate: &Aggregate) -> Word {
        self.show(&VecDeque::new(), aggregate)
    }

    fn clear(&mut self) {
        self.values.clear();
    }
}

impl Slots for Listed {
    fn replace(&mut self, position: usize, [x, _]: [Word; 2]) {
        self.values.resize(self.values.len().max(position + 1), x);
        self.values[position] = x;
    }

    fn truncate(&mut self, len: usize) {
        self.values.truncate(len);
    }

    fn result(&mut self, aggregate: &Aggregate) -> Word {
        Summary::result(self, aggregate)
    }
}

impl Scattered for Listed {
    fn prefetch(&self) {}
}

impl Sliding for Listed {
    type Running = Self;
    type Pane = Self;
    type Slots = Self;

    fn push(&mut self, x: Word, y: Word) {
        self.add(x, y);
    }

    fn pop(&mut self, rows: usize) {
        self.values.drain(..rows);
    }

    fn push_pane(&mut self, pane: &Self) {
        self.pane_sizes.push_back(pane.values.len());
        self.values.extend(&pane.values);
    }

    fn pop_panes(&mut self, panes: usize) {
        self.values.drain(..self.pane_sizes.drain(..panes).sum::<usize>());
    }

    fn result(&mut self, aggregate: &Aggregate) -> Word {
        Summary::result(self, aggregate)
    }

    fn result_with(&mut self, pane: &Self, aggregate: &Aggregate) -> Word {
        self.show(&pane.values, aggregate)
    }
}
