//! How far an input's time has got, lane by lane, and the rows and alarms that wait on it.

use super::agenda::Agenda;
use super::intake::{Intake, TimeColumn, wall_length};
use super::silence::{Peers, Silence, USUAL_TIMEOUT};
use super::{Blueprint, Timing};
use crate::config::Setting;
use crate::error::Result;
use crate::expr::read;
use crate::reserved::Reserved;
use tickweir_schema::{Exchange, NULL_I32, Origin, Symbols, Timestamp};

pub(super) const KEYS: &[&str] = &[
    "close_on",
    "accepted_delay",
    "max_jump",
    "idle_timeout",
    "use_system_time",
    "max_rows",
    "flush",
];

pub(super) const NEVER: i64 = i64::MIN;
pub(super) const DEFAULT_MAX_ROWS: usize = 4_000_000;
/// Address space for the waiting rows of all lanes, which is reserved when the first has to wait.
const HELD_BYTES: usize = 1 << 36;

pub(super) const fn at(hour: i64, minute: i64) -> i64 {
    hour * Timestamp::HOUR + minute * Timestamp::MINUTE
}

/// When each SSE auction starts, when it ends, and by when its withheld orders have been released.
const AUCTIONS: [[i64; 3]; 2] =
    [[at(9, 15), at(9, 25), at(9, 30)], [at(14, 57), at(15, 0), at(15, 5)]];

pub(super) struct Lane {
    /// The time of the latest row, which may be wild.
    previous: i64,
    /// The time that the lane has certainly reached.
    pub seen: i64,
    /// The watermark: no older row is expected.
    pub mark: i64,
    /// What the engine has promised its readers.
    pub promise: i64,
    /// No row or alarm is due before the watermark reaches this.
    due: i64,
    is_in_use: bool,
    can_coast: bool,
    withholds_auctions: bool,
    /// It is one stock's, and follows the other stocks' time.
    has_peers: bool,
    silence: Silence,
    pub alarms: Agenda,
    held: Agenda,
}

impl Default for Lane {
    fn default() -> Self {
        Self {
            previous: NEVER,
            seen: NEVER,
            mark: NEVER,
            promise: NEVER + 1,
            due: i64::MAX,
            is_in_use: false,
            can_coast: false,
            withholds_auctions: false,
            has_peers: false,
            silence: Silence::default(),
            alarms: Agenda::default(),
            held: Agenda::default(),
        }
    }
}

impl Lane {
    /// SSE releases an auction's orders after it ends, stock by stock, with their own old stamps.
    /// A lane that falls silent after the end has released them all.
    #[inline]
    fn watermark(&self, time: i64, is_idle: bool) -> i64 {
        if !self.withholds_auctions {
            return time;
        }
        let since_midnight = Timestamp(time).beijing_time_of_day();
        let midnight = time - since_midnight;
        let is_open = |&&[start, end, released]: &&[i64; 3]| {
            (start..released).contains(&since_midnight)
                && !(is_idle && self.previous >= midnight + end)
        };
        AUCTIONS.iter().find(is_open).map_or(time, |[start, ..]| midnight + start)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// Each row's origin.
    Origin,
    /// The lesser of the last two rows' times.
    Trailing,
    Newest,
    /// Rows wait for the next timer, and take its time.
    Wall,
    None,
}

/// The clock of one input. Lane 0 is that of rows with no lane. Where one key's rows come from
/// several lanes, it follows the slowest of them instead, and everything waits in it.
pub(super) struct Clock {
    pub lanes: Vec<Lane>,
    pub time: Option<TimeColumn>,
    pub source: Source,
    pub timing: Timing,
    has_lanes: bool,
    pub merges: bool,
    /// Whether rows wait for the watermark, and so reach the engine in order of time.
    reorders: bool,
    /// Whether a second lane makes that necessary.
    spans_lanes: bool,
    slowest: usize,
    pub delay: i64,
    /// How far the watermark must pass an alarm; `None` if alarms never ring.
    pub grace: Option<i64>,
    /// A row further than this ahead of its lane waits until other rows bear it out.
    pub max_jump: i64,
    idle_timeout: Option<i64>,
    /// Whether a busy lane's silence is taken for a stall.
    waits_out_stalls: bool,
    /// Present if stocks with no channel may follow one another's time.
    peers: Option<Peers>,
    sym_offset: Option<usize>,
    pub max_rows: usize,
    rows: Reserved<u8>,
    row_size: usize,
    free_rows: Reserved<usize>,
}

impl Clock {
    /// `keys` are the names of the columns within which the engine needs rows in order.
    pub fn new(
        blueprint: Blueprint,
        side: usize,
        intake: &Intake,
        keys: &[String],
    ) -> Result<Self> {
        let (config, schema) = (blueprint.config, &blueprint.inputs[side].schema);
        let mut clock = Self::none(blueprint, side, intake);
        if config.flag("use_system_time", false)? {
            let grace = Some(0);
            return Ok(Self {
                source: Source::Wall,
                timing: Timing::Own,
                time: None,
                grace,
                ..clock
            });
        }
        let (time, timing) =
            (intake.require_time(schema)?, Timing::of_input(blueprint, side, intake));
        let unless_off =
            |key, default, read: &dyn Fn(&Setting) -> Result<i64>| match config.get(key) {
                Some(setting) if setting.is("off") => Ok(None),
                setting => setting.map_or(Ok(default), |setting| read(setting).map(Some)),
            };
        let is_by_key = config.choice("close_on", &["clock", "key"])? == "key";
        let is_market = matches!(timing, Timing::Market { .. });
        let is_guarded = time.is_timestamp && !is_by_key && (is_market || timing == Timing::Own);
        let usual_jump = is_guarded.then_some(if is_market {
            Timestamp::MINUTE
        } else {
            30 * Timestamp::MINUTE
        });
        let max_jump = unless_off("max_jump", usual_jump, &|setting| time.length(setting))?;
        let is_unguarded = max_jump.is_none() && (is_by_key || config.get("max_jump").is_some());
        clock.delay = config.read("accepted_delay", |setting| time.delay(setting))?.unwrap_or(0);
        clock.source = match timing {
            Timing::Promised { .. } => Source::Origin,
            Timing::Unordered if clock.delay == 0 => Source::None,
            _ if is_unguarded => Source::Newest,
            Timing::Market { .. } => Source::Origin,
            _ => Source::Trailing,
        };
        let idles = time.is_timestamp && (is_market || timing == Timing::Own);
        clock.idle_timeout =
            unless_off("idle_timeout", Some(USUAL_TIMEOUT), &wall_length)?.filter(|_| idles);
        clock.waits_out_stalls = config.get("idle_timeout").is_none();
        let is_prompt = matches!(timing, Timing::Market { is_prompt: true, .. });
        clock.peers = clock.idle_timeout.filter(|_| is_prompt && !is_by_key).map(Peers::new);
        clock.max_jump = max_jump.filter(|_| clock.source != Source::None).unwrap_or(i64::MAX);
        clock.grace = (!is_by_key || clock.delay > 0).then_some(0);
        clock.has_lanes = timing.has_lanes();
        clock.spans_lanes = clock.has_lanes && !keys.iter().any(|key| key == "sym");
        clock.merges = clock.spans_lanes;
        clock.reorders = clock.delay > 0
            || match &timing {
                Timing::Promised { keys: ordered, .. } => {
                    !ordered.iter().all(|key| keys.contains(key))
                }
                Timing::Market { has_orders, .. } => *has_orders && clock.spans_lanes,
                _ => false,
            };
        clock.max_rows = config.read("max_rows", Setting::count)?.unwrap_or(DEFAULT_MAX_ROWS);
        Ok(Self { time: Some(time), timing, ..clock })
    }

    /// Lets every row straight through, at time 0.
    pub fn none(blueprint: Blueprint, side: usize, intake: &Intake) -> Self {
        Self {
            lanes: vec![Lane::default()],
            time: None,
            source: Source::None,
            timing: Timing::Unordered,
            has_lanes: false,
            merges: false,
            reorders: false,
            spans_lanes: false,
            slowest: 0,
            delay: 0,
            grace: None,
            max_jump: i64::MAX,
            idle_timeout: None,
            waits_out_stalls: false,
            peers: None,
            sym_offset: intake.sym_offset,
            max_rows: DEFAULT_MAX_ROWS,
            rows: Reserved::new(0),
            row_size: blueprint.inputs[side].schema.row_size,
            free_rows: Reserved::new(0),
        }
    }

    /// Whether each lane keeps its own rows and alarms.
    pub fn is_per_lane(&self) -> bool {
        self.has_lanes && !self.merges
    }

    /// What the readers of an engine on this clock can count on.
    pub fn output_timing(&self, keys: Vec<String>) -> Timing {
        match self.grace.is_some() && self.source != Source::None {
            true => Timing::Promised { has_lanes: self.is_per_lane(), keys },
            false => Timing::Unordered,
        }
    }

    #[inline(always)]
    pub fn index_of(&self, origin: &Origin) -> usize {
        if self.has_lanes { origin.lane.wrapping_add(1) as usize } else { 0 }
    }

    #[inline(always)]
    pub fn lane_of(&mut self, origin: &Origin) -> usize {
        let index = self.index_of(origin);
        if index >= self.lanes.len() {
            self.grow(index);
        }
        index
    }

    #[cold]
    fn grow(&mut self, index: usize) {
        self.lanes.resize_with(index + 1, Lane::default);
    }

    /// The lane in which the rows and alarms of lane `index` wait.
    #[inline(always)]
    pub fn queue(&self, index: usize) -> usize {
        if self.merges { 0 } else { index }
    }

    /// Notes a row's time, and tells whether that moved the lane's clock.
    #[inline(always)]
    pub fn observe(
        &mut self,
        index: usize,
        origin: &Origin,
        time: i64,
        row: &[u8],
        symbols: &Symbols,
    ) -> bool {
        let lane = &mut self.lanes[index];
        let previous = std::mem::replace(&mut lane.previous, time);
        lane.silence.hear(previous, time);
        if previous == NEVER {
            self.open(index, origin, row, symbols);
        }
        let reached = match self.source {
            Source::Origin => time.min(origin.clock.0),
            Source::Trailing => time.min(previous),
            Source::Newest => time,
            Source::Wall | Source::None => return false,
        };
        self.reach(index, reached)
    }

    /// Does the work of [`Self::observe`] for the commonest row, and gives its time.
    /// That row brings nothing due, and need not wait.
    #[inline(always)]
    pub fn coast(&mut self, origin: &Origin, row: &[u8]) -> Option<i64> {
        let Some(column) = &self.time else { return (self.source == Source::None).then_some(0) };
        let (time, index) = (column.read(row)?, self.index_of(origin));
        let lane = self.lanes.get(index).filter(|lane| lane.can_coast)?;
        let bound = if self.source == Source::Origin { origin.clock.0 } else { lane.previous };
        let reached = if self.source == Source::Newest { time } else { time.min(bound) };
        let (seen, queue) = (reached.max(lane.seen), self.queue(index));
        if seen >= self.lanes[queue].due || time.wrapping_sub(seen) as u64 > self.max_jump as u64 {
            return None;
        }
        let lane = &mut self.lanes[index];
        lane.silence.hear(std::mem::replace(&mut lane.previous, time), time);
        if reached > lane.seen {
            (lane.seen, lane.mark) = (reached, reached);
            (self.lanes[queue].seen, self.lanes[queue].mark) = (reached, reached);
        }
        Some(time)
    }

    #[cold]
    fn open(&mut self, index: usize, origin: &Origin, row: &[u8], symbols: &Symbols) {
        let exchange =
            self.sym_offset.map(|at| Exchange::of_symbol(symbols.name(read(row, at)).bytes()));
        let has_orders = matches!(self.timing, Timing::Market { has_orders: true, .. });
        self.lanes[index].has_peers = origin.channel == NULL_I32;
        self.lanes[index].withholds_auctions = has_orders && exchange == Some(Exchange::SSE);
        let lane = &mut self.lanes[index];
        let follows_others = lane.has_peers && self.peers.is_some();
        let has_time = !matches!(self.source, Source::Wall | Source::None);
        lane.can_coast = has_time && !(follows_others || self.reorders || lane.withholds_auctions);
        self.enlist(index);
    }

    #[cold]
    fn enlist(&mut self, index: usize) {
        self.lanes[index].is_in_use = true;
        if self.merges {
            self.reorders |=
                self.spans_lanes && self.lanes.iter().filter(|lane| lane.is_in_use).count() > 1;
            self.lanes.iter_mut().for_each(|lane| lane.can_coast &= !self.reorders);
            self.merge();
        }
    }

    #[inline(always)]
    pub fn reach(&mut self, index: usize, time: i64) -> bool {
        let lane = &mut self.lanes[index];
        if time <= lane.seen {
            return false;
        }
        (lane.seen, lane.mark) = (time, lane.watermark(time, false));
        if self.merges {
            if !self.lanes[index].is_in_use {
                self.enlist(index);
            } else if index == self.slowest {
                self.merge();
            }
        }
        true
    }

    fn slowest_lane(&self) -> usize {
        let in_use =
            (usize::from(self.has_lanes)..self.lanes.len()).filter(|&i| self.lanes[i].is_in_use);
        in_use.min_by_key(|&index| self.lanes[index].mark).unwrap_or(0)
    }

    /// No lane is expected to bring a row older than this.
    pub fn oldest_expected(&self) -> i64 {
        self.lanes[self.slowest_lane()].mark.saturating_sub(self.delay)
    }

    fn merge(&mut self) {
        self.slowest = self.slowest_lane();
        let Lane { seen, mark, .. } = self.lanes[self.slowest];
        (self.lanes[0].seen, self.lanes[0].mark) = (seen, mark);
    }

    /// Lets the time of silent lanes run on with the wall clock.
    pub fn tick(&mut self, wall: i64) {
        if self.source == Source::Wall {
            let lane = &mut self.lanes[0];
            (lane.seen, lane.mark) = (lane.mark.max(wall), lane.mark.max(wall));
        }
        let Some(timeout) = self.idle_timeout else { return };
        for lane in self.lanes.iter_mut().filter(|lane| lane.previous != NEVER) {
            let silent_for = lane.silence.length(wall);
            let is_wild =
                lane.seen != NEVER && lane.previous > lane.seen.saturating_add(self.max_jump);
            let latest = if is_wild { lane.seen } else { lane.seen.max(lane.previous) };
            let is_stalled = self.waits_out_stalls && lane.silence.is_stall(latest, wall);
            let overdue = silent_for.saturating_sub(timeout);
            if overdue >= 0 && !is_stalled {
                lane.mark =
                    lane.watermark(latest.saturating_add(overdue).min(i64::MAX / 8 * 7), true);
            }
        }
        if self.merges {
            self.merge();
        }
    }

    /// Notes the time of a stock with no channel, and tells whether that moved other stocks' lanes.
    pub fn follow_peers(&mut self, time: i64) -> bool {
        let lanes = self.lanes.len();
        let Some(passed) = self.peers.as_mut().and_then(|peers| peers.observe(time, lanes)) else {
            return false;
        };
        for lane in self.lanes.iter_mut().filter(|lane| lane.has_peers && lane.seen < passed) {
            (lane.seen, lane.mark) = (passed, lane.mark.max(passed));
        }
        if self.merges {
            self.merge();
        }
        true
    }

    /// Rows up to this time may reach the engine.
    #[inline(always)]
    pub fn horizon(&self, queue: usize) -> i64 {
        let Lane { seen, mark, .. } = self.lanes[queue];
        match seen {
            _ if self.reorders => mark.saturating_sub(self.delay),
            NEVER => i64::MAX,
            _ => seen.max(mark).saturating_add(self.max_jump),
        }
    }

    /// Alarms up to this time ring.
    #[inline(always)]
    pub fn settled(&self, queue: usize) -> i64 {
        self.grace.map_or(NEVER, |grace| self.lanes[queue].mark.saturating_sub(self.delay + grace))
    }

    #[inline(always)]
    pub fn must_hold(&self, queue: usize, time: i64) -> bool {
        let is_near = time <= self.lanes[queue].seen.saturating_add(self.max_jump);
        (self.reorders || !is_near) && time > self.horizon(queue)
    }

    /// Whether a row or an alarm may be due.
    #[inline(always)]
    pub fn has_due(&self, queue: usize) -> bool {
        self.lanes[queue].mark >= self.lanes[queue].due
    }

    #[inline(always)]
    pub fn set_alarm(&mut self, queue: usize, time: i64, token: usize) {
        let Some(grace) = self.grace else { return };
        let lane = &mut self.lanes[queue];
        lane.alarms.push(time, token);
        lane.due = lane.due.min(time.saturating_add(self.delay + grace));
    }

    #[inline]
    pub fn update_due(&mut self, queue: usize) {
        let (wait, lane) = (self.delay + self.grace.unwrap_or(0), &mut self.lanes[queue]);
        let alarm = lane.alarms.earliest().map_or(i64::MAX, |time| time.saturating_add(wait));
        lane.due = if !lane.held.is_empty() { NEVER } else { alarm };
    }

    #[inline]
    pub fn is_holding(&self, queue: usize) -> bool {
        !self.lanes[queue].held.is_empty()
    }

    /// Keeps a row until it is due, and tells whether too many are now waiting.
    pub fn hold(&mut self, queue: usize, time: i64, row: &[u8]) -> bool {
        if self.rows.is_empty() {
            (self.rows, self.free_rows) =
                (Reserved::new(HELD_BYTES), Reserved::new(HELD_BYTES / self.row_size));
        }
        let start = self.free_rows.pop().unwrap_or(self.rows.len());
        self.rows.resize(start + self.row_size, 0);
        self.rows[start..][..self.row_size].copy_from_slice(row);
        self.lanes[queue].held.push(time, start);
        self.lanes[queue].due = NEVER;
        self.lanes[queue].held.len() > self.max_rows
    }

    /// Copies out the oldest waiting row up to `horizon`, and gives its time.
    #[inline]
    pub fn release(&mut self, queue: usize, horizon: i64, row: &mut Vec<u8>) -> Option<i64> {
        let due = self.lanes[queue].held.pop_due(horizon)?;
        row.clear();
        row.extend_from_slice(&self.rows[due.token..][..self.row_size]);
        self.free_rows.push(due.token);
        Some(due.time)
    }

    /// Whether a row that reaches the engine now has been checked for a wild stamp, if any is.
    #[inline(always)]
    pub fn vouches(&self, queue: usize) -> bool {
        self.lanes[queue].seen != NEVER || self.max_jump == i64::MAX
    }

    /// Whether a key that has reached `newest` got there by a wild stamp, given a row at `time`
    /// that is on time by its lane. Only a lane's first row can do that: nothing vouches for it.
    pub fn was_misled(&self, queue: usize, newest: i64, time: i64) -> bool {
        newest > time.saturating_add(self.max_jump) && time >= self.lanes[queue].seen
    }
}
