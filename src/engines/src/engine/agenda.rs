//! Things that fall due.

use crate::ring::LongQueue;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Appointment {
    pub time: i64,
    arrival: u64,
    pub token: usize,
}

/// A priority queue by time, then arrival. Most times arrive in order, and those cost no sifting.
#[derive(Default)]
pub(super) struct Agenda {
    in_order: LongQueue<Appointment>,
    /// The time of the last of those.
    latest: i64,
    others: BinaryHeap<Reverse<Appointment>>,
    arrivals: u64,
}

impl Agenda {
    #[inline(always)]
    pub fn push(&mut self, time: i64, token: usize) {
        self.arrivals += 1;
        let appointment = Appointment { time, arrival: self.arrivals, token };
        if self.latest <= time || self.is_empty() {
            self.in_order.push(appointment);
            self.latest = time;
        } else {
            self.push_other(appointment);
        }
    }

    #[inline(never)]
    fn push_other(&mut self, appointment: Appointment) {
        self.others.push(Reverse(appointment));
    }

    #[inline(always)]
    pub fn earliest(&self) -> Option<i64> {
        let first = self.in_order.first()?.time;
        Some(self.others.peek().map_or(first, |other| first.min(other.0.time)))
    }

    #[inline(always)]
    pub fn pop_due(&mut self, now: i64) -> Option<Appointment> {
        match self.others.peek() {
            Some(&Reverse(other)) if Some(other) < self.in_order.first() => {
                (other.time <= now).then(|| self.others.pop()).flatten().map(|other| other.0)
            }
            _ => self.in_order.pop_if(|first| first.time <= now),
        }
    }

    /// `others` is empty whenever `in_order` is, since its last is later than all of those.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.in_order.len() == 0
    }

    pub fn len(&self) -> usize {
        self.in_order.len() + self.others.len()
    }
}
