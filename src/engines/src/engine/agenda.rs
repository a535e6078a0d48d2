//! Things that fall due.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Appointment {
    pub time: i64,
    arrival: u64,
    pub token: usize,
}

/// A priority queue by time, then arrival. Most times arrive in order, and those cost no sifting.
#[derive(Default)]
pub(super) struct Agenda {
    in_order: VecDeque<Appointment>,
    others: BinaryHeap<Reverse<Appointment>>,
    arrivals: u64,
}

impl Agenda {
    #[inline]
    pub fn push(&mut self, time: i64, token: usize) {
        self.arrivals += 1;
        let appointment = Appointment { time, arrival: self.arrivals, token };
        if self.in_order.back().is_none_or(|last| last.time <= time) {
            self.in_order.push_back(appointment);
        } else {
            self.others.push(Reverse(appointment));
        }
    }

    /// `others` is empty whenever `in_order` is, since its last is later than all of those.
    #[inline]
    pub fn earliest(&self) -> Option<i64> {
        let first = self.in_order.front()?.time;
        Some(self.others.peek().map_or(first, |other| first.min(other.0.time)))
    }

    #[inline]
    pub fn pop_due(&mut self, now: i64) -> Option<Appointment> {
        let first = *self.in_order.front()?;
        match self.others.peek() {
            Some(&Reverse(other)) if other < first => {
                (other.time <= now).then(|| self.others.pop()).flatten().map(|other| other.0)
            }
            _ => self.in_order.pop_front_if(|first| first.time <= now),
        }
    }

    pub fn len(&self) -> usize {
        self.in_order.len() + self.others.len()
    }
}
