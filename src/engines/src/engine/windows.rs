//! Each key's windows on a grid: when they close, and which panes they hold.

use super::Blueprint;
use super::clock::NEVER;
use super::clocked::Turn;
use super::grid::{Fit, Grid};
use super::intake::TimeColumn;
use super::keys::Keys;
use super::panes::Panes;
use crate::aggregate::Keeping;
use crate::error::Result;
use crate::reserved::Reserved;
use crate::ring::Ring;
use crate::word::Word;
use std::ops::Range;
use tickweir_schema::Reason;
use tickweir_schema::cpu::prefetch;

const MAX_PANES: i64 = 1_000_000;
/// Filling stops after this many empty windows in a row, until the key's next row.
const MAX_FILLED: u32 = 100_000;

/// What becomes of a window.
pub(super) trait Report {
    /// Must run the metrics' `close`, with `steps` as its first words.
    fn closed(
        &mut self,
        panes: &mut Panes,
        key: usize,
        label: i64,
        steps: &[Word],
        turn: &mut Turn,
    );
    /// Called only if the windows fill.
    fn empty(&mut self, _panes: &mut Panes, _key: usize, _label: i64, _turn: &mut Turn) {}
}

struct Slot {
    /// The last pane of the next window to close.
    pane: i64,
    /// The last pane of the latest window that was reported.
    reported: i64,
    /// The time of the row that opened the pane.
    opened: i64,
    has_rows: bool,
    has_alarm: bool,
    fills_left: u32,
    lane: usize,
    /// Earlier panes that have rows and are still in the longest window.
    sealed: Ring<i64>,
}

impl Slot {
    fn is_occupied(&self) -> bool {
        self.has_rows || !self.sealed.is_empty()
    }

    fn is_pending(&self) -> bool {
        self.is_occupied() || self.fills_left > 0
    }
}

pub(super) struct Windows {
    pub grid: Grid,
    /// In panes.
    sizes: Vec<i64>,
    pub longest: i64,
    pub labels_start: bool,
    pub fills: bool,
    pub purges_daily: bool,
    /// By key: times that go straight to the open pane. Apart, since every row reads it.
    open: Reserved<Range<i64>>,
    slots: Reserved<Slot>,
    /// By key and size: how many of the last sealed panes are in that window.
    held: Reserved<usize>,
    /// For the window that is closing: see [`Keeping::Panes`].
    steps: Vec<Word>,
}

impl Windows {
    pub fn new(blueprint: Blueprint, time: TimeColumn, keys: &Keys) -> Result<Self> {
        let (config, settings) = (blueprint.config, blueprint.config.require("window")?.items());
        let lengths = settings.iter().map(|size| time.length(size)).collect::<Result<Vec<_>>>()?;
        let Some(&shortest) = lengths.iter().min() else {
            return Err(config.error("window", "give at least one size"));
        };
        let step = config.read("step", |step| time.length(step))?.unwrap_or(shortest);
        if let Some(bad) =
            lengths.iter().position(|size| size % step != 0 || size / step > MAX_PANES)
        {
            return Err(
                settings[bad].error(format!("a window must be 1 to {MAX_PANES} whole steps"))
            );
        }
        let sizes: Vec<_> = lengths.iter().map(|length| length / step).collect();
        Ok(Self {
            grid: Grid::new(blueprint, time, step)?,
            longest: sizes.iter().copied().max().unwrap_or(1),
            held: Reserved::new(keys.limit * sizes.len()),
            steps: vec![0; 1 + sizes.len()],
            sizes,
            labels_start: false,
            fills: false,
            purges_daily: true,
            open: keys.each(),
            slots: keys.each(),
        })
    }

    /// How the window of each size is kept.
    pub fn keepings(&self) -> Vec<Keeping> {
        self.sizes
            .iter()
            .map(|&size| if size > 1 { Keeping::Panes } else { Keeping::Pane })
            .collect()
    }

    #[inline(never)]
    pub fn add_key(&mut self, lane: usize) {
        let (pane, reported, opened, sealed) = (NEVER, NEVER, NEVER, Ring::default());
        let slot = Slot {
            pane,
            reported,
            opened,
            has_rows: false,
            has_alarm: false,
            fills_left: 0,
            lane,
            sealed,
        };
        self.slots.push(slot);
        self.open.push(0..0);
        self.held.resize(self.slots.len() * self.sizes.len(), 0);
    }

    pub fn lane(&self, key: usize) -> usize {
        self.slots[key].lane
    }

    /// The label of the key's open window.
    #[inline]
    pub fn label(&mut self, key: usize) -> i64 {
        let pane = self.slots[key].pane;
        if self.labels_start {
            self.grid.start(pane, self.longest)
        } else {
            self.grid.bounds(pane)[1]
        }
    }

    pub fn pane_start(&mut self, key: usize) -> i64 {
        self.grid.bounds(self.slots[key].pane)[0] + self.grid.shift
    }

    #[inline(always)]
    pub fn prefetch(&self, key: usize) {
        prefetch(&self.open[key]);
        if self.longest > 1 {
            prefetch(&self.slots[key].pane);
            prefetch(&self.slots[key].sealed);
        }
    }

    #[inline(always)]
    pub fn is_open(&self, key: usize, time: i64) -> bool {
        self.open.get(key).is_some_and(|times| times.contains(&time))
    }

    /// Closes the windows that a row lies beyond, and tells whether it belongs in the open pane.
    #[inline(always)]
    pub fn admit(
        &mut self,
        panes: &mut Panes,
        report: &mut impl Report,
        key: usize,
        time: i64,
        row: &[u8],
        turn: &mut Turn,
    ) -> bool {
        self.is_open(key, time) || self.move_to(panes, report, key, time, row, turn)
    }

    #[inline(never)]
    fn move_to(
        &mut self,
        panes: &mut Panes,
        report: &mut impl Report,
        key: usize,
        time: i64,
        row: &[u8],
        turn: &mut Turn,
    ) -> bool {
        let (place, slot) = (self.grid.place(time), &self.slots[key]);
        let is_behind =
            place.pane < slot.pane && (slot.is_occupied() || place.pane <= slot.reported);
        if is_behind && turn.clock().was_misled(turn.lane, slot.opened, time) {
            self.drain(panes, report, key, turn);
            (self.slots[key].reported, self.slots[key].has_alarm) = (NEVER, false);
        } else if is_behind {
            if place.fit != Fit::Skipped {
                panes.intake.reject(
                    row,
                    Reason::LATE,
                    "its window has closed",
                    turn.origin,
                    turn.out,
                );
            }
            return false;
        }
        self.close_before(panes, report, key, place.pane, turn);
        if place.fit == Fit::AfterHours {
            panes.intake.reject(
                row,
                Reason::LATE,
                "it is after the day's last session",
                turn.origin,
                turn.out,
            );
        }
        if place.fit != Fit::Inside {
            return false;
        }
        let slot = &mut self.slots[key];
        (slot.pane, slot.opened, slot.has_rows) = (place.pane, time, true);
        slot.fills_left = if self.fills { MAX_FILLED } else { 0 };
        if !std::mem::replace(&mut slot.has_alarm, true) {
            turn.set_alarm(place.times.end, 2 * key);
        }
        self.open[key] = place.times;
        true
    }

    #[inline(always)]
    pub fn close_before(
        &mut self,
        panes: &mut Panes,
        report: &mut impl Report,
        key: usize,
        pane: i64,
        turn: &mut Turn,
    ) {
        while self.slots[key].pane < pane && self.slots[key].is_pending() {
            self.close(panes, report, key, turn);
        }
    }

    /// Alarms have even tokens, which leaves the odd ones to the engine.
    #[inline(always)]
    pub fn wake(
        &mut self,
        panes: &mut Panes,
        report: &mut impl Report,
        token: usize,
        now: i64,
        turn: &mut Turn,
    ) {
        let key = token / 2;
        panes.machine.records.prefetch(key);
        // One window at a time, so that the keys' rows come out in order of time.
        if self.slots[key].is_pending() && self.grid.bounds(self.slots[key].pane)[2] <= now {
            self.close(panes, report, key, turn);
        }
        let slot = &mut self.slots[key];
        slot.has_alarm = slot.is_pending();
        if slot.has_alarm {
            turn.set_alarm(self.grid.bounds(slot.pane)[2], token);
        }
    }

    fn drain(&mut self, panes: &mut Panes, report: &mut impl Report, key: usize, turn: &mut Turn) {
        while self.slots[key].is_occupied() {
            self.close(panes, report, key, turn);
        }
        self.slots[key].fills_left = 0;
    }

    /// Closes every window that has rows, oldest first, and fills up to each lane's last pane.
    pub fn finish(&mut self, panes: &mut Panes, report: &mut impl Report, turn: &mut Turn) {
        let mut last_panes = vec![NEVER; turn.clock().lanes.len()];
        for slot in self.slots.iter().filter(|slot| slot.has_rows && turn.clock().grace.is_some()) {
            let seen = turn.clock().lanes[slot.lane].seen;
            if !turn.clock().was_misled(slot.lane, slot.opened, seen) {
                last_panes[slot.lane] = last_panes[slot.lane].max(slot.pane);
            }
        }
        let mut agenda = super::agenda::Agenda::default();
        self.slots.iter().enumerate().for_each(|(key, slot)| agenda.push(slot.pane, key));
        while let Some(key) = agenda.pop_due(i64::MAX).map(|due| due.token) {
            let slot = &self.slots[key];
            if slot.is_occupied() || slot.is_pending() && slot.pane <= last_panes[slot.lane] {
                turn.lane = slot.lane;
                self.close(panes, report, key, turn);
                agenda.push(self.slots[key].pane, key);
            }
        }
    }

    #[inline(never)]
    fn close(&mut self, panes: &mut Panes, report: &mut impl Report, key: usize, turn: &mut Turn) {
        let label = self.label(key);
        let slot = &mut self.slots[key];
        let (is_occupied, has_rows) = (slot.is_occupied(), std::mem::take(&mut slot.has_rows));
        (slot.reported, slot.pane, self.open[key]) = (slot.pane, slot.pane + 1, 0..0);
        slot.fills_left -= u32::from(!is_occupied);
        let matters = self.purges_daily && (self.fills || self.longest > 1);
        let is_purged = matters && self.grid.starts_day(slot.pane);
        if is_purged {
            slot.fills_left = 0;
        }
        if !is_occupied {
            return report.empty(panes, key, label, turn);
        }
        if self.longest > 1 {
            self.slide(key, has_rows, is_purged);
        }
        report.closed(panes, key, label, &self.steps, turn);
    }

    /// Seals the pane that has just been reported, and works out how many leave each window.
    #[inline(always)]
    fn slide(&mut self, key: usize, has_rows: bool, is_purged: bool) {
        let Slot { pane, reported, sealed, .. } = &mut self.slots[key];
        let Some((seals, leaving)) = self.steps.split_first_mut() else { return };
        *seals = has_rows.into();
        if has_rows {
            sealed.push(*reported);
        }
        let (held, mut most) = (&mut self.held[key * self.sizes.len()..], 0);
        for ((held, size), leaving) in held.iter_mut().zip(&self.sizes).zip(leaving) {
            let before = *held + usize::from(has_rows);
            // Panes move on one at a time, so only the oldest can have fallen out.
            let has_fallen =
                sealed.get(sealed.len() - before).is_some_and(|oldest| oldest <= *pane - size);
            *held = if is_purged { 0 } else { before - usize::from(has_fallen) };
            (*leaving, most) = ((before - *held) as Word, most.max(*held));
        }
        sealed.skip(sealed.len() - most);
    }
}
