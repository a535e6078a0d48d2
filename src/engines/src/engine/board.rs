//! The latest row of each key, and what a cross-section computes from them.

use super::Blueprint;
use super::clocked::Turn;
use super::intake::{Core, Entered, Intake, Publisher, TimeColumn};
use super::keys::Keys;
use crate::error::Result;
use crate::expr::{Columns, Compiler, Program, Reg, RegisterFile, Scope, renew};
use crate::word::{NULL, Word};
use tickweir_schema::Schema;

const NOWHERE: usize = usize::MAX;

#[derive(Default)]
struct Group {
    /// The saved registers of each member.
    rows: Vec<Word>,
    members: Vec<usize>,
    has_changed: bool,
}

#[derive(Clone, Copy)]
struct Seat {
    group: usize,
    position: usize,
    round: u64,
}

struct Ranking {
    /// Within a saved row.
    input: usize,
    out: Reg,
    by_position: Vec<Word>,
}

pub(super) struct Board {
    pub core: Core,
    /// Computes a row's group, and whether it counts.
    placing: Program,
    group_regs: Vec<Reg>,
    counts: Option<Reg>,
    group_keys: Keys,
    groups: Vec<Group>,
    seats: Vec<Seat>,
    saved: Vec<Reg>,
    /// Where each metric's inputs are within a saved row.
    inputs: Vec<[usize; 2]>,
    /// Whether metrics are kept up to date row by row, rather than computed when they are read.
    is_incremental: bool,
    rankings: Vec<Ranking>,
    order: Vec<(Word, usize)>,
    changed: Vec<usize>,
    skips_unchanged: bool,
    /// Whether each key has a row of its own in the output.
    is_per_key: bool,
    program: Program,
    label: Reg,
    publisher: Publisher,
    round: u64,
    /// How many keys have had a row since the round began.
    pub present: usize,
}

impl Board {
    pub fn new(
        blueprint: Blueprint,
        mut compiler: Compiler,
        intake: Intake,
        time: Option<TimeColumn>,
        is_incremental: bool,
    ) -> Result<(Schema, Self)> {
        let (config, mut groups) = (blueprint.config, Columns::default());
        let (placing, counts) = compiler.program(Scope::stateless(&[0]), |compiler| {
            compiler.keys(config.items("group_by"), None, &mut groups)?;
            config.read("key_filter", |setting| Ok(compiler.condition(&setting.expr()?)?.reg))
        })?;
        let label = compiler.variable(time.unwrap_or(TimeColumn::WALL).kind());
        let (mut results, select) = (Columns::default(), config.items("select"));
        compiler.uses_side[0] = false;
        let scope = Scope { sides: vec![0], allows_ranks: true, ..Scope::closing() };
        let (program, ()) = compiler.program(scope, |compiler| match select {
            [] => compiler.select_all(None, &mut results),
            _ => compiler.select(select, &mut results),
        })?;
        let is_per_key = compiler.uses_side[0] || !compiler.ranks.is_empty();
        let mut columns =
            Columns(time.map(|_| ("time".to_owned(), label.clone())).into_iter().collect());
        let keys = if is_per_key { &intake.keys.0[..] } else { &[] };
        // The label takes the place of the rows' own time.
        let own_time = intake.time.map(|time| compiler.column(0, time.index));
        let results = results
            .0
            .iter()
            .filter(|(name, value)| name != "time" || Some(value) != own_time.as_ref());
        for (name, value) in groups.0.iter().chain(keys).chain(results) {
            columns.push(name, value.clone())?;
        }
        let (schema, publisher) = Publisher::new(blueprint, &columns)?;
        let (ranks, group_values) = (std::mem::take(&mut compiler.ranks), groups.values());
        let core = Core::new(blueprint, compiler, intake)?;
        let mut saved = if is_per_key { core.intake.row_regs() } else { Vec::new() };
        let mut place = |reg| {
            saved.iter().position(|&known| known == reg).unwrap_or_else(|| {
                saved.push(reg);
                saved.len() - 1
            })
        };
        let inputs = core.metrics.iter().map(|metric| metric.inputs.map(&mut place)).collect();
        let ranking = |rank: &crate::expr::Rank| Ranking {
            input: place(rank.input),
            out: rank.out,
            by_position: Vec::new(),
        };
        let rankings = ranks.iter().map(ranking).collect();
        let board = Self {
            core,
            placing,
            group_regs: group_values.iter().map(|value| value.reg).collect(),
            counts,
            group_keys: Keys::new(blueprint, &group_values)?,
            groups: Vec::new(),
            seats: Vec::new(),
            saved,
            inputs,
            is_incremental: is_incremental && !is_per_key,
            rankings,
            order: Vec::new(),
            changed: Vec::new(),
            skips_unchanged: config.flag("changed_only", false)?,
            is_per_key,
            program,
            label: label.reg,
            publisher,
            round: 1,
            present: 0,
        };
        Ok((schema, board))
    }

    pub fn has_news(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn start_round(&mut self) {
        (self.round, self.present) = (self.round + 1, 0);
    }

    /// Takes off the board the keys that have had no row in this round.
    pub fn drop_absent(&mut self) {
        for group in 0..self.groups.len() {
            let Self { seats, saved, round, .. } = self;
            let Group { rows, members, .. } = &mut self.groups[group];
            let mut kept = 0;
            members.retain(|&key| {
                let (seat, stride) = (&mut seats[key], saved.len());
                if seat.round != *round {
                    seat.group = NOWHERE;
                    return false;
                }
                rows.copy_within(
                    seat.position * stride..(seat.position + 1) * stride,
                    kept * stride,
                );
                (seat.position, kept) = (kept, kept + 1);
                true
            });
            rows.truncate(kept * saved.len());
        }
    }

    /// Makes a row its key's latest, unless it is filtered out.
    #[inline]
    pub fn update(&mut self, row: &[u8], turn: &mut Turn) -> bool {
        let Some(Entered { key, is_new }) = self.core.enter(row, turn.origin, turn.out) else {
            return false;
        };
        if is_new {
            renew(&mut self.seats, key, Seat { group: NOWHERE, position: 0, round: 0 });
            if self.is_per_key {
                self.program.reset(key);
            }
        }
        let frame = &mut self.core.frame;
        self.placing.run(frame, 0, turn.out.symbols());
        self.core.arguments.run(frame, key, turn.out.symbols());
        let group = match self.group_keys.find(&self.group_regs, &frame.registers) {
            _ if self.counts.is_some_and(|counts| frame.registers[counts] <= 0) => NOWHERE,
            Some(group) => group,
            None => self.add_group(row, turn),
        };
        self.present +=
            usize::from(std::mem::replace(&mut self.seats[key].round, self.round) != self.round);
        if self.seats[key].group != group {
            self.move_to(key, group);
        }
        if group != NOWHERE {
            let position = self.seats[key].position;
            self.core
                .frame
                .registers
                .gather(&self.saved, &mut self.groups[group].rows[position * self.saved.len()..]);
            self.note_change(group, position);
        }
        true
    }

    #[cold]
    fn add_group(&mut self, row: &[u8], turn: &mut Turn) -> usize {
        let Some(group) = self.group_keys.insert(&self.group_regs, &self.core.frame.registers)
        else {
            self.core.intake.reject_key(row, turn.origin, turn.out);
            return NOWHERE;
        };
        self.groups.push(Group::default());
        self.core.metrics.iter_mut().for_each(|metric| metric.state.reset(group, false));
        if !self.is_per_key {
            self.program.reset(group);
        }
        group
    }

    #[inline(never)]
    fn move_to(&mut self, key: usize, group: usize) {
        let (Seat { group: old, position, .. }, stride) = (self.seats[key], self.saved.len());
        if let Some(Group { rows, members, .. }) = self.groups.get_mut(old) {
            let last = members.len() - 1;
            self.seats[members[last]].position = position;
            members.swap_remove(position);
            rows.copy_within(last * stride.., position * stride);
            rows.truncate(last * stride);
            [position, last].into_iter().for_each(|position| self.note_change(old, position));
        }
        self.seats[key].group = group;
        if let Some(Group { rows, members, .. }) = self.groups.get_mut(group) {
            self.seats[key].position = members.len();
            members.push(key);
            rows.resize(members.len() * stride, 0);
        }
    }

    #[inline]
    fn note_change(&mut self, index: usize, position: usize) {
        let group = &mut self.groups[index];
        if !std::mem::replace(&mut group.has_changed, true) {
            self.changed.push(index);
        }
        if self.is_incremental {
            let row = group.rows.get(position * self.saved.len()..).filter(|row| !row.is_empty());
            for (metric, [x, y]) in self.core.metrics.iter_mut().zip(&self.inputs) {
                metric.state.replace(index, position, row.map(|row| [row[*x], row[*y]]));
            }
        }
    }

    /// Publishes the board, if anything on it has changed.
    pub fn publish(&mut self, label: i64, turn: &mut Turn) {
        if !self.has_news() {
            return;
        }
        self.core.frame.registers[self.label] = label;
        self.changed.sort_unstable();
        for index in 0..if self.skips_unchanged { self.changed.len() } else { self.groups.len() } {
            let group = if self.skips_unchanged { self.changed[index] } else { index };
            self.groups[group].has_changed = false;
            if !self.groups[group].members.is_empty() {
                self.publish_group(group, turn);
            }
        }
        self.changed.clear();
    }

    fn publish_group(&mut self, index: usize, turn: &mut Turn) {
        let (Group { rows, members, .. }, frame) = (&self.groups[index], &mut self.core.frame);
        let (stride, origin) = (self.saved.len(), turn.stamp());
        for (metric, &[x, y]) in self.core.metrics.iter_mut().zip(&self.inputs) {
            if !(self.is_incremental && metric.state.finish_replaced(index, &mut frame.registers)) {
                metric.state.clear(index);
                metric.state.add_rows(index, rows, stride, x, y);
                metric.state.finish(index, &mut frame.registers);
            }
        }
        frame.registers.scatter(&self.group_regs, self.group_keys.values(index));
        if !self.is_per_key {
            self.program.run(frame, index, turn.out.symbols());
            return self.publisher.publish(frame, &origin, turn.out);
        }
        for Ranking { input, by_position, .. } in &mut self.rankings {
            self.order.clear();
            self.order.extend(
                rows.chunks_exact(stride)
                    .map(|row| row[*input])
                    .zip(0..)
                    .filter(|entry| entry.0 != NULL),
            );
            self.order.sort_unstable_by_key(|entry| entry.0);
            by_position.clear();
            by_position.resize(members.len(), NULL);
            let mut rank = 0;
            for ties in self.order.chunk_by(|a, b| a.0 == b.0) {
                ties.iter().for_each(|&(_, position)| by_position[position] = rank);
                rank += ties.len() as Word;
            }
        }
        for (position, &key) in members.iter().enumerate() {
            frame.registers.scatter(&self.saved, &rows[position * stride..]);
            self.rankings
                .iter()
                .for_each(|ranking| frame.registers[ranking.out] = ranking.by_position[position]);
            self.program.run(frame, key, turn.out.symbols());
            self.publisher.publish(frame, &origin, turn.out);
        }
    }
}
