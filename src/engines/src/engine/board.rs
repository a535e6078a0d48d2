//! The latest row of each key, and what a cross-section computes from them.

use super::Blueprint;
use super::clocked::Turn;
use super::intake::{Entered, Intake, TimeColumn};
use super::keys::Keys;
use super::publisher::Publisher;
use crate::Ahead;
use crate::aggregate::Keeping;
use crate::code::{Backend, Cells, Machine, Place, Routine, Width};
use crate::error::Result;
use crate::expr::{Columns, Compiler, Saved, Scope, Val};
use crate::reserved::Reserved;
use crate::word::{NULL, Word};
use tickweir_schema::cpu::prefetch;
use tickweir_schema::{ColumnType, Schema, Symbols};

const NOWHERE: usize = usize::MAX;

#[derive(Default)]
struct Group {
    /// The saved values of each member.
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

/// How a group's aggregates are kept. Each routine runs on its record, with a member's saved row.
#[derive(Clone, Copy)]
enum Tally {
    None,
    /// Every member is added at each look.
    Afresh {
        add: Routine,
    },
    /// They are kept up to date row by row. The routines' word is the member's position.
    Running {
        replace: Routine,
        pop: Routine,
    },
}

pub(super) struct Board {
    pub intake: Intake,
    keys: Keys,
    machine: Machine,
    /// Tells whether a row counts, and puts its group's values in `probe`. Without it, all do.
    place: Option<Routine>,
    probe: Cells,
    save: Routine,
    stride: usize,
    tally: Tally,
    /// Finishes a group's aggregates and, unless keys have rows of their own, writes its row.
    summarise: Routine,
    /// Writes a key's row, given its saved row and its ranks.
    describe: Option<Routine>,
    /// If there is one group, which no key leaves, and a look after each row: does all the work.
    /// It takes the row, the label, and the key as its word. Nothing is then seated or saved.
    replace_and_write: Option<Routine>,
    group_keys: Keys,
    groups: Vec<Group>,
    seats: Reserved<Seat>,
    /// Takes the row of a key that does not count.
    discarded: Vec<Word>,
    /// Where in a saved row each rank's input is, and each member's ranks.
    ranked: Vec<usize>,
    ranks: Vec<Word>,
    order: Vec<(Word, usize)>,
    changed: Vec<usize>,
    skips_unchanged: bool,
    publisher: Publisher,
    round: u64,
    /// How many keys have had a row since the round began.
    pub present: usize,
}

/// What is kept of each key's latest row.
fn saved_row(compiler: &Compiler, is_per_key: bool) -> Saved {
    let mut saved = if is_per_key { compiler.row(0) } else { Saved::default() };
    let inputs = compiler.metrics.iter().flat_map(|metric| metric.inputs);
    for reg in inputs.chain(compiler.ranks.iter().map(|rank| rank.input.reg)) {
        if saved.0.iter().all(|value| value.reg != reg) {
            saved.0.push(Val { reg, kind: ColumnType::I64, constant: None });
        }
    }
    saved
}

impl Board {
    pub fn new(
        blueprint: Blueprint,
        mut compiler: Compiler,
        (intake, keys): (Intake, Keys),
        time: Option<TimeColumn>,
        is_incremental: bool,
    ) -> Result<(Schema, Self)> {
        let (config, mut groups) = (blueprint.config, Columns::default());
        let (_, counts) = compiler.program(Scope::stateless(&[0]), |compiler| {
            compiler.keys(config.items("group_by"), None, &mut groups)?;
            config.read("key_filter", |setting| compiler.condition(&setting.expr()?))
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
        let own_keys = if is_per_key { &intake.keys.0[..] } else { &[] };
        // The label takes the place of the rows' own time.
        let own_time = intake.time.map(|time| compiler.column(0, time.index));
        let results = results
            .0
            .iter()
            .filter(|(name, value)| name != "time" || Some(value) != own_time.as_ref());
        for (name, value) in groups.0.iter().chain(own_keys).chain(results) {
            columns.push(name, value.clone())?;
        }
        let (schema, publisher) = Publisher::new(blueprint, &compiler, &columns)?;
        let graph = &compiler.graph;
        let group_keys = Keys::new(blueprint, graph, groups.values())?;
        let probe = graph.shared_cells(&vec![0; groups.0.len()]);
        let place = (counts.is_some() || !groups.0.is_empty()).then(|| {
            graph.query(|| {
                compiler.load(0);
                Saved(groups.values()).save(graph, probe.start());
                counts.map_or(graph.int(1), |counts| counts.ir(graph))
            })
        });
        let saved = saved_row(&compiler, is_per_key);
        let save = graph.routine(|| {
            compiler.load(0);
            graph.run(&compiler.arguments);
            saved.save(graph, Place::TARGET);
        });
        let keeping = if is_incremental && !is_per_key { Keeping::Slots } else { Keeping::Pane };
        let metrics = compiler.keep_metrics(&[keeping]);
        let add = graph.routine(|| {
            saved.restore(graph, Place::FIRST);
            graph.run(&metrics.add);
        });
        let tally = match keeping {
            _ if compiler.metrics.is_empty() => Tally::None,
            Keeping::Slots => {
                Tally::Running { replace: add, pop: graph.routine(|| graph.run(&metrics.shed)) }
            }
            _ => Tally::Afresh { add },
        };
        let write = |time| {
            graph.bind(label.reg, time);
            graph.run(&program);
            publisher.write(&compiler, &columns.values());
        };
        let aggregates = graph.shared_cells(&compiler.results.nulls()).start();
        let summarise = graph.routine(|| {
            group_keys.recall(graph);
            graph.run(if keeping == Keeping::Pane { &metrics.close } else { &metrics.finish });
            if is_per_key { compiler.results.save(graph, aggregates) } else { write(graph.word()) }
        });
        let describe = is_per_key.then(|| {
            graph.routine(|| {
                keys.recall(graph);
                saved.restore(graph, Place::FIRST);
                Saved(compiler.ranks.iter().map(|r| r.out.clone()).collect())
                    .restore(graph, Place::SECOND);
                compiler.results.restore(graph, aggregates);
                write(graph.word());
            })
        });
        let is_simple =
            keeping == Keeping::Slots && place.is_none() && compiler.arguments.is_empty();
        let replace_and_write = is_simple.then(|| {
            graph.routine(|| {
                compiler.load(0);
                graph.run(&metrics.close);
                write(graph.load(Place::SECOND, Width::Int));
            })
        });
        let mut board = Self {
            replace_and_write,
            ranked: compiler.ranks.iter().map(|rank| saved.position(rank.input.reg)).collect(),
            machine: blueprint.link(compiler, [keys.limit, group_keys.limit])?,
            seats: keys.each(),
            intake,
            keys,
            place,
            probe,
            save,
            stride: saved.width(),
            tally,
            summarise,
            describe,
            group_keys,
            groups: Vec::new(),
            discarded: saved.nulls(),
            ranks: Vec::new(),
            order: Vec::new(),
            changed: Vec::new(),
            skips_unchanged: config.flag("changed_only", false)?,
            publisher,
            round: 1,
            present: 0,
        };
        if is_simple {
            board.machine.groups.renew(0);
        }
        Ok((schema, board))
    }

    pub fn expect(&self, rows: Ahead) {
        self.intake.with_keys_ahead((&self.keys, &self.machine.records), rows, |keys| {
            for Seat { group, position, .. } in keys.iter().filter_map(|&key| self.seats.get(key)) {
                let rows = self.groups.get(*group).map_or(&self.discarded, |group| &group.rows);
                prefetch(rows.as_ptr().wrapping_add(position * self.stride));
            }
        });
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
            let Self { seats, stride, round, .. } = self;
            let Group { rows, members, .. } = &mut self.groups[group];
            let mut kept = 0;
            members.retain(|&key| {
                let (seat, stride) = (&mut seats[key], *stride);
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
            rows.truncate(kept * *stride);
        }
    }

    /// Makes a row its key's latest and publishes the board, unless the row is filtered out.
    #[inline(always)]
    pub fn update_and_publish(&mut self, row: &[u8], label: i64, turn: &mut Turn) {
        let Self { intake, keys, machine, .. } = self;
        let Some(routine) = self.replace_and_write else {
            self.update(row, turn);
            return self.publish(label, turn);
        };
        if let Some(Entered { key, .. }) = intake.enter(keys, machine, row, turn.origin, turn.out) {
            machine
                .group(0)
                .first(row)
                .second(&[label])
                .word(key as Word)
                .run(routine, turn.out.symbols());
            self.publisher.publish(machine, &turn.stamp(), turn.out);
        }
    }

    /// Makes a row its key's latest, unless it is filtered out.
    #[inline(always)]
    pub fn update(&mut self, row: &[u8], turn: &mut Turn) -> bool {
        let Self { intake, keys, machine, .. } = self;
        let Some(Entered { key, .. }) = intake.enter(keys, machine, row, turn.origin, turn.out)
        else {
            return false;
        };
        if self.place.is_some() || self.seats.get(key).is_none_or(|seat| seat.group == NOWHERE) {
            self.seat(key, row, turn);
        }
        let (seat, symbols) = (&mut self.seats[key], turn.out.symbols());
        self.present += usize::from(std::mem::replace(&mut seat.round, self.round) != self.round);
        let Seat { group: index, position, .. } = *seat;
        let Some(group) = self.groups.get_mut(index) else {
            self.machine.key(key).first(row).target(&mut self.discarded).run(self.save, symbols);
            return true;
        };
        let saved = &mut group.rows[position * self.stride..];
        self.machine.key(key).first(row).target(saved).run(self.save, symbols);
        self.note_change(index, position, symbols);
        true
    }

    /// Does [`Self::update`] if that takes only saving the row, and tells whether it did. It is for
    /// boards that have no rounds and no running tally.
    #[inline(always)]
    pub fn update_plainly(&mut self, row: &[u8], symbols: &Symbols) -> bool {
        if let (None, [Group { rows, has_changed: true, .. }]) = (self.place, &mut self.groups[..])
            && let Some(key) = self.intake.shortcut.key(&self.keys, row)
            && let Some(Seat { group: 0, position, .. }) = self.seats.get(key)
        {
            let saved = &mut rows[position * self.stride..];
            self.machine.key(key).first(row).target(saved).run(self.save, symbols);
            return true;
        }
        false
    }

    /// Moves a key to the group that its row belongs in.
    #[inline(never)]
    fn seat(&mut self, key: usize, row: &[u8], turn: &mut Turn) {
        self.seats.resize(key + 1, Seat { group: NOWHERE, position: 0, round: 0 });
        let (machine, symbols) = (&mut self.machine, turn.out.symbols());
        let counts =
            self.place.is_none_or(|place| machine.keyless().first(row).run(place, symbols) > 0);
        let group = match self.group_keys.find(&machine.groups, machine.frame.read(self.probe)) {
            _ if !counts => NOWHERE,
            Some(group) => group,
            None => self.add_group(row, turn),
        };
        if self.seats[key].group != group {
            self.move_to(key, group, symbols);
        }
    }

    #[cold]
    fn add_group(&mut self, row: &[u8], turn: &mut Turn) -> usize {
        let Machine { groups, frame, .. } = &mut self.machine;
        let Some(group) = self.group_keys.insert(groups, frame.read(self.probe)) else {
            self.intake.reject_key(row, turn.origin, turn.out);
            return NOWHERE;
        };
        self.groups.push(Group::default());
        group
    }

    fn move_to(&mut self, key: usize, group: usize, symbols: &Symbols) {
        let (Seat { group: old, position, .. }, stride) = (self.seats[key], self.stride);
        if let Some(Group { rows, members, .. }) = self.groups.get_mut(old) {
            let last = members.len() - 1;
            self.seats[members[last]].position = position;
            members.swap_remove(position);
            rows.copy_within(last * stride.., position * stride);
            self.note_change(old, position, symbols);
            self.groups[old].rows.truncate(last * stride);
            if let Tally::Running { pop, .. } = self.tally {
                self.machine.group(old).word(last as Word).run(pop, symbols);
            }
        }
        self.seats[key].group = group;
        if let Some(Group { rows, members, .. }) = self.groups.get_mut(group) {
            self.seats[key].position = members.len();
            members.push(key);
            rows.resize(members.len() * stride, 0);
        }
    }

    #[inline(always)]
    fn note_change(&mut self, index: usize, position: usize, symbols: &Symbols) {
        let group = &mut self.groups[index];
        if !std::mem::replace(&mut group.has_changed, true) {
            self.changed.push(index);
        }
        if let Tally::Running { replace, .. } = self.tally {
            let row = &group.rows[position * self.stride..];
            self.machine.group(index).first(row).word(position as Word).run(replace, symbols);
        }
    }

    /// Publishes the board, if anything on it has changed.
    #[inline]
    pub fn publish(&mut self, label: i64, turn: &mut Turn) {
        if !self.has_news() {
            return;
        }
        if let [_] = self.groups[..] {
            (self.groups[0].has_changed, _) = (false, self.changed.pop());
            return self.publish_group(0, label, turn);
        }
        self.publish_groups(label, turn);
    }

    #[inline(never)]
    fn publish_groups(&mut self, label: i64, turn: &mut Turn) {
        self.changed.sort_unstable();
        for index in 0..if self.skips_unchanged { self.changed.len() } else { self.groups.len() } {
            let group = if self.skips_unchanged { self.changed[index] } else { index };
            self.groups[group].has_changed = false;
            self.publish_group(group, label, turn);
        }
        self.changed.clear();
    }

    #[inline(always)]
    fn publish_group(&mut self, index: usize, label: i64, turn: &mut Turn) {
        let (Group { rows, members, .. }, symbols) = (&self.groups[index], turn.out.symbols());
        if members.is_empty() {
            return;
        }
        if let Tally::Afresh { add } = self.tally {
            for position in 0..members.len() {
                self.machine.group(index).first(&rows[position * self.stride..]).run(add, symbols);
            }
        }
        self.machine.group(index).word(label).run(self.summarise, symbols);
        match self.describe {
            Some(describe) => self.publish_members(index, describe, label, turn),
            None => self.publisher.publish(&self.machine, &turn.stamp(), turn.out),
        }
    }

    #[inline(never)]
    fn publish_members(&mut self, index: usize, describe: Routine, label: i64, turn: &mut Turn) {
        let (Group { rows, members, .. }, width) = (&self.groups[index], self.ranked.len());
        self.ranks.clear();
        self.ranks.resize(members.len() * width, NULL);
        for (column, &input) in self.ranked.iter().enumerate() {
            let inputs = rows.chunks_exact(self.stride).map(|row| row[input]);
            self.order.clear();
            self.order.extend(inputs.zip(0..).filter(|entry| entry.0 != NULL));
            self.order.sort_unstable_by_key(|entry| entry.0);
            let mut rank = 0;
            for ties in self.order.chunk_by(|a, b| a.0 == b.0) {
                ties.iter().for_each(|&(_, position)| self.ranks[position * width + column] = rank);
                rank += ties.len() as Word;
            }
        }
        let (origin, symbols) = (turn.stamp(), turn.out.symbols());
        for (position, &key) in members.iter().enumerate() {
            let (row, ranks) = (&rows[position * self.stride..], &self.ranks[position * width..]);
            self.machine.key(key).first(row).second(ranks).word(label).run(describe, symbols);
            self.publisher.publish(&self.machine, &origin, turn.out);
        }
    }
}
