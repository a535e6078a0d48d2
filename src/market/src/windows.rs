//! Decides when each stock's state is sampled: at the end of every window in which it changed.
//!
//! A window closes when the stock's own ticks or its lane's clock pass the end. One stamp proves
//! nothing, so the first tick beyond a window only has the state held; a second tick or the clock
//! then confirms it, or shows that the stamp was wild.
//!
//! Timers close windows on lanes that have gone quiet, by carrying the lane's clock forward. That
//! is a guess, so it only ever adds rows: if the window does get another tick, it is sampled again.

use crate::lanes::Lanes;
use crate::{Event, EventKind, Settings};
use tickweir_schema::{Origin, SymbolId, Timestamp, Zone};

/// How far a quiet lane's time is assumed to lag the wall clock.
const GRACE: i64 = Timestamp::SECOND;
const NEVER: i64 = i64::MAX;

/// Which end of a window belongs to it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Closed {
    Left,
    Right,
}

/// What the owner of the state is to do. Times are the window's end.
pub(crate) enum Step {
    /// Keep a copy of the stock's state.
    Hold,
    PublishHeld(Timestamp),
    Publish(Timestamp),
}

pub(crate) trait Act: FnMut(Step, SymbolId, &Origin) {}
impl<F: FnMut(Step, SymbolId, &Origin)> Act for F {}

#[derive(Clone)]
struct Window {
    start: i64,
    end: i64,
    held_end: i64,
    changed: bool,
    listed: bool,
    next: SymbolId,
}

/// The stocks that have something to publish, in a list through `Window::next`.
#[derive(Clone)]
struct Lane {
    first: SymbolId,
    last: SymbolId,
    clock: i64,
    /// The end of the window that the clock is in.
    boundary: i64,
    /// No listed stock is due before this.
    earliest: i64,
    /// The wall time of the first timer since the lane's last tick.
    quiet_since: i64,
}

impl Default for Lane {
    fn default() -> Self {
        let (first, last) = (SymbolId::NULL, SymbolId::NULL);
        Self { first, last, clock: i64::MIN, boundary: 0, earliest: NEVER, quiet_since: NEVER }
    }
}

pub(crate) struct Windows {
    grid: Grid,
    stocks: Vec<Window>,
    lanes: Lanes<Lane>,
}

struct Grid {
    width: i64,
    /// Taken off every time, which makes a window that is closed on the right an ordinary one.
    shift: i64,
    zone: Zone,
}

impl Grid {
    #[inline]
    fn shifted(&self, time: Timestamp) -> i64 {
        time.0.saturating_sub(self.shift)
    }

    /// Windows count from local midnight, and the last of a day ends with it.
    fn window(&self, time: i64) -> (i64, i64) {
        let of_day = (time + self.zone.offset(Timestamp(time))).rem_euclid(Timestamp::DAY);
        let start = time - of_day % self.width;
        (start, (start + self.width).min(time - of_day + Timestamp::DAY))
    }
}

impl Windows {
    pub fn new(settings: &Settings, width: i64, closed: Closed) -> Self {
        let (start, end, next) = (i64::MIN, i64::MIN, SymbolId::NULL);
        let unused = Window { start, end, held_end: NEVER, changed: false, listed: false, next };
        Self {
            grid: Grid {
                width,
                shift: (closed == Closed::Right).into(),
                zone: settings.zone.clone(),
            },
            stocks: vec![unused; settings.symbols + 1],
            lanes: Lanes::new(settings),
        }
    }

    /// Lets time pass up to any event.
    #[inline]
    pub fn pass(&mut self, event: &Event, act: &mut impl Act) {
        if event.kind != EventKind::Tick {
            return self.pass_all_lanes(event, act);
        }
        let lane = self.lanes.entry(event.origin.lane);
        (lane.clock, lane.quiet_since) = (self.grid.shifted(event.origin.clock), NEVER);
        if lane.clock >= lane.boundary {
            lane.boundary = self.grid.window(lane.clock).1;
            lane.close_until(lane.clock, &mut self.stocks, &event.origin, act);
        }
    }

    #[cold]
    fn pass_all_lanes(&mut self, event: &Event, act: &mut impl Act) {
        let wall = event.tick.time.0;
        for (origin, lane) in self.lanes.each(&event.origin) {
            let mut now = NEVER - 1;
            if event.kind == EventKind::Timer {
                lane.quiet_since = lane.quiet_since.min(wall);
                let overdue = wall.saturating_sub(lane.quiet_since) - GRACE;
                if overdue < 0 {
                    continue;
                }
                now = now.min(lane.clock.saturating_add(overdue));
            }
            if now >= lane.earliest {
                lane.close_until(now, &mut self.stocks, &origin, act);
            }
        }
    }

    /// Announces a tick that is about to change its stock's state.
    #[inline]
    pub fn touch(&mut self, event: &Event, act: &mut impl Act) {
        let window = &self.stocks[event.tick.sym.index()];
        let within = (window.start..window.end).contains(&self.grid.shifted(event.tick.time));
        if !(within && window.changed && window.held_end == NEVER) {
            self.move_window(event, act);
        }
    }

    #[inline(never)]
    fn move_window(&mut self, Event { origin, tick, .. }: &Event, act: &mut impl Act) {
        let (time, clock) = (self.grid.shifted(tick.time), self.grid.shifted(origin.clock));
        let window = &mut self.stocks[tick.sym.index()];
        let mut act = |step| act(step, tick.sym, origin);
        if time >= window.start {
            window.release(&mut act);
            if time >= window.end {
                if window.changed && clock >= window.end {
                    act(Step::Publish(Timestamp(window.end)));
                } else if window.changed {
                    act(Step::Hold);
                    window.held_end = window.end;
                }
                (window.start, window.end) = self.grid.window(time);
            }
        } else if clock < window.start && clock <= time {
            // This tick agrees with the clock, so the one that opened the window was wild.
            let mut resumed = time;
            if window.held_end != NEVER && time < window.held_end {
                resumed = std::mem::replace(&mut window.held_end, NEVER) - 1;
            }
            window.release(&mut act);
            (window.start, window.end) = self.grid.window(resumed);
        }
        window.changed = true;
        let lane = self.lanes.entry(origin.lane);
        lane.earliest = lane.earliest.min(window.due());
        if !window.listed {
            lane.push(tick.sym, &mut self.stocks);
        }
    }
}

impl Window {
    fn release(&mut self, act: &mut impl FnMut(Step)) {
        if self.held_end != NEVER {
            act(Step::PublishHeld(Timestamp(std::mem::replace(&mut self.held_end, NEVER))));
        }
    }

    fn due(&self) -> i64 {
        self.held_end.min(self.end)
    }
}

impl Lane {
    fn push(&mut self, sym: SymbolId, stocks: &mut [Window]) {
        (stocks[sym.index()].listed, stocks[sym.index()].next) = (true, SymbolId::NULL);
        match std::mem::replace(&mut self.last, sym) {
            SymbolId::NULL => self.first = sym,
            last => stocks[last.index()].next = sym,
        }
    }

    #[inline(never)]
    fn close_until(
        &mut self,
        now: i64,
        stocks: &mut [Window],
        origin: &Origin,
        act: &mut impl Act,
    ) {
        let mut next = std::mem::take(&mut self.first);
        (self.last, self.earliest) = (SymbolId::NULL, NEVER);
        while !next.is_null() {
            let (sym, window) = (next, &mut stocks[next.index()]);
            next = window.next;
            if window.held_end <= now {
                window.release(&mut |step| act(step, sym, origin));
            }
            if window.end <= now {
                act(Step::Publish(Timestamp(window.end)), sym, origin);
                (window.changed, window.listed) = (false, false);
            } else {
                self.earliest = self.earliest.min(window.due());
                self.push(sym, stocks);
            }
        }
    }
}
