//! The anomaly-detection engine: a row for each condition that holds.

use super::clock::{Clock, NEVER};
use super::clocked::{self, Timed, Turn};
use super::intake::{Entered, Intake, TimeColumn};
use super::panes::Panes;
use super::publisher::Publisher;
use super::windows::{Report, Windows};
use super::{Blueprint, Built};
use crate::Ahead;
use crate::code::{Backend, Cells, Graph, Ir, Place, Routine};
use crate::config::Setting;
use crate::error::Result;
use crate::expr::{Compiler, Item, Saved, Scope, Val};
use crate::reserved::Reserved;
use crate::word::Word;
use tickweir_schema::ColumnType;

pub(super) const KEYS: &[&str] = &["input", "conditions", "window", "step", "silence"];

/// What a condition looks at.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Row,
    Window,
    /// A row beside the latest completed window.
    Both,
}

struct Alerts {
    /// Each condition's number and text.
    descriptions: Vec<[Word; 2]>,
    /// Whether each holds. A routine that tests some sets them all, and tells whether any does.
    verdicts: Cells,
    on_close: Routine,
    /// Writes a row, given its time, number and text.
    describe: Routine,
    publisher: Publisher,
}

impl Alerts {
    fn raise(
        &self,
        panes: &mut Panes,
        key: usize,
        time: i64,
        [number, text]: [Word; 2],
        turn: &mut Turn,
    ) {
        panes.machine.key(key).first(&[time, number, text]).run(self.describe, turn.out.symbols());
        self.publisher.publish(&panes.machine, &turn.stamp(), turn.out);
    }

    #[inline(never)]
    fn raise_all(&self, panes: &mut Panes, key: usize, time: i64, turn: &mut Turn) {
        for (index, &description) in self.descriptions.iter().enumerate() {
            if panes.machine.frame.read(self.verdicts)[index] != 0 {
                self.raise(panes, key, time, description, turn);
            }
        }
    }
}

impl Report for Alerts {
    fn closed(
        &mut self,
        panes: &mut Panes,
        key: usize,
        label: i64,
        steps: &[Word],
        turn: &mut Turn,
    ) {
        if panes.machine.key(key).first(steps).run(self.on_close, turn.out.symbols()) != 0 {
            self.raise_all(panes, key, label, turn);
        }
    }
}

/// Makes a routine set the verdicts, of which it tests those with these numbers.
fn judge<'g>(
    graph: &'g Graph,
    verdicts: Cells,
    tested: impl Iterator<Item = (usize, Ir<'g>)>,
) -> Ir<'g> {
    let mut holds = vec![graph.int(0); verdicts.width()];
    tested.for_each(|(number, condition)| holds[number] = condition.above(0));
    holds.iter().enumerate().for_each(|(number, &holds)| graph.write(verdicts.at(number), holds));
    holds.into_iter().fold(graph.int(0), |any, holds| holds | any)
}

struct Silence {
    limit: i64,
    description: [Word; 2],
    /// By key: the time of its latest row, until that has been reported, and whether an alarm is set.
    keys: Reserved<(i64, bool)>,
}

struct Anomalies {
    panes: Panes,
    windows: Option<Windows>,
    alerts: Alerts,
    silence: Option<Silence>,
}

/// Each condition's kind shows in what a trial compilation of it touches.
fn classify(blueprint: Blueprint, intake: &Intake, setting: &Setting) -> Result<(Item, Kind)> {
    let (item, mut symbols) = (Item::parse(setting.text()?, setting.span())?, Default::default());
    let schemas = [&blueprint.inputs[0].schema];
    let mut trial =
        Compiler::new(&schemas, blueprint.functions, &blueprint.context.zone, &mut symbols);
    trial.named = intake.keys.0.clone();
    let mut attempt = |scope| trial.program(scope, |trial| trial.condition(&item.expr)).map(drop);
    let needs_row = attempt(Scope::closing()).is_err();
    attempt(Scope { sides: vec![0], ..Scope::closing() })?;
    let kind = match needs_row {
        _ if trial.metrics.is_empty() => Kind::Row,
        true => Kind::Both,
        false => Kind::Window,
    };
    Ok((item, kind))
}

pub(super) fn build(blueprint: Blueprint, mut compiler: Compiler) -> Result<Built> {
    let (config, (intake, keys)) = (blueprint.config, Intake::only(blueprint, &mut compiler)?);
    let settings = if config.get("silence").is_some() {
        config.items("conditions")
    } else {
        config.require("conditions")?.items()
    };
    let items = settings
        .iter()
        .map(|setting| classify(blueprint, &intake, setting))
        .collect::<Result<Vec<_>>>()?;
    let has_windows = items.iter().any(|(_, kind)| *kind != Kind::Row);
    let mut clock = Clock::new(blueprint, 0, &intake, &intake.key_names())?;
    let time = clock.time.unwrap_or(TimeColumn::WALL);
    if !has_windows && config.get("silence").is_none() {
        clock.max_jump = i64::MAX;
    }
    compiler.named = intake.keys.0.clone();
    let texts = items
        .iter()
        .zip(settings)
        .map(|((item, _), setting)| item.aliases.first().map_or(setting.text(), |alias| Ok(alias)));
    let texts = texts.chain([Ok("silence")]).collect::<Result<Vec<_>>>()?;
    let mut descriptions: Vec<_> =
        texts.iter().zip(0..).map(|(text, number)| [number, compiler.intern(text)]).collect();
    let description = descriptions.remove(items.len());
    let mut compile = |wanted, scope| {
        compiler.program(scope, |compiler| {
            let chosen = items.iter().enumerate().filter(|(_, (_, kind))| *kind == wanted);
            chosen
                .map(|(number, (item, _))| Ok((number, compiler.condition(&item.expr)?)))
                .collect()
        })
    };
    let on_row: (_, Vec<(usize, Val)>) = compile(Kind::Row, Scope::stateful(&[0]))?;
    let on_close = compile(Kind::Window, Scope::closing())?;
    let beside_window = compile(Kind::Both, Scope { sides: vec![0], ..Scope::closing() })?;
    let longest = texts.iter().map(|text| text.len()).max().unwrap_or(1);
    let given @ [label, number, text] =
        &[time.kind(), ColumnType::I64, ColumnType::Text(longest)].map(|k| compiler.variable(k));
    let mut columns = intake.leading(Some(label))?;
    columns.push("type", number.clone())?;
    columns.push("condition", text.clone())?;
    let (schema, publisher) = Publisher::new(blueprint, &compiler, &columns)?;
    let silence = config.read("silence", |limit| {
        Ok(Silence { limit: time.length(limit)?, description, keys: keys.each() })
    })?;
    let windows = has_windows.then(|| Windows::new(blueprint, time, &keys)).transpose()?;
    let keepings = windows.as_ref().map_or(Vec::new(), Windows::keepings);
    if keepings.len() > 1 {
        return Err(config.error("window", "give one size"));
    }
    let (graph, metrics) = (&compiler.graph, compiler.keep_metrics(&keepings));
    let verdicts = graph.shared_cells(&vec![0; items.len()]);
    // The aggregates of the key's latest completed window, and whether it has one.
    let completed = graph.key_cells(&compiler.results.nulls()).start();
    let has_completed = graph.key_cells(&[0]).start();
    let tested = |(number, condition): &(usize, Val)| (*number, condition.ir(graph));
    let add = graph.query(|| {
        Panes::adding(&compiler, &metrics);
        graph.run(&on_row.0);
        compiler.results.restore(graph, completed);
        let (program, conditions) = &beside_window;
        let pairs: Vec<_> = conditions.iter().map(|(_, c)| [c.ir(graph), graph.int(0)]).collect();
        let beside = graph.run_if(graph.read(has_completed, false), program, &pairs);
        let beside = conditions.iter().map(|(number, _)| *number).zip(beside);
        judge(graph, verdicts, on_row.1.iter().map(tested).chain(beside))
    });
    let on_close = graph.query(|| {
        keys.recall(graph);
        graph.run(&metrics.close);
        compiler.results.save(graph, completed);
        graph.write(has_completed, 1);
        graph.run(&on_close.0);
        judge(graph, verdicts, on_close.1.iter().map(tested))
    });
    let describe = graph.routine(|| {
        keys.recall(graph);
        Saved(given.to_vec()).restore(graph, Place::FIRST);
        publisher.write(&compiler, &columns.values());
    });
    let alerts = Alerts { descriptions, verdicts, on_close, describe, publisher };
    let names = intake.key_names();
    let panes = Panes::new(blueprint, compiler, (intake, keys), add)?;
    let engine = Anomalies { panes, windows, alerts, silence };
    clocked::build(blueprint, schema, engine, [clock], (Some(0), names))
}

impl Silence {
    /// Raises the alert if the key has been silent up to `now`.
    fn check(
        &mut self,
        panes: &mut Panes,
        alerts: &mut Alerts,
        key: usize,
        now: i64,
        turn: &mut Turn,
    ) {
        let last = &mut self.keys[key].0;
        if *last != NEVER && *last + self.limit < now {
            alerts.raise(
                panes,
                key,
                std::mem::replace(last, NEVER) + self.limit,
                self.description,
                turn,
            );
        }
    }

    fn keep_alarm(&mut self, key: usize, turn: &mut Turn) {
        if let (last, has_alarm @ false) = &mut self.keys[key]
            && *last != NEVER
        {
            *has_alarm = true;
            turn.set_alarm(*last + self.limit + 1, 2 * key + 1);
        }
    }
}

impl Timed for Anomalies {
    fn intake(&self, _: usize) -> &Intake {
        &self.panes.intake
    }

    fn expect(&self, _: usize, rows: Ahead) {
        self.panes.expect(rows, |key| self.windows.iter().for_each(|it| it.prefetch(key)));
    }

    #[inline(always)]
    fn apply_plainly(&mut self, time: i64, row: &[u8], turn: Turn) -> bool {
        let is_open = |&key: &usize| self.windows.as_ref().is_none_or(|w| w.is_open(key, time));
        let Some(key) =
            self.panes.known_key(row).filter(is_open).filter(|_| self.silence.is_none())
        else {
            return false;
        };
        if self.panes.add(key, row, turn.out.symbols()) != 0 {
            self.alerts.raise_all(&mut self.panes, key, time, &mut { turn });
        }
        true
    }

    #[inline(always)]
    fn apply(&mut self, _: usize, time: i64, row: &[u8], turn: &mut Turn) {
        let Self { panes, windows, alerts, silence } = self;
        let Some(Entered { key, is_new }) = panes.enter(row, turn) else { return };
        if is_new {
            windows.iter_mut().for_each(|windows| windows.add_key(turn.lane));
            silence.iter_mut().for_each(|silence| silence.keys.push((NEVER, false)));
        }
        if windows
            .as_mut()
            .is_some_and(|windows| !windows.admit(panes, alerts, key, time, row, turn))
        {
            return;
        }
        if let Some(silence) = silence {
            silence.check(panes, alerts, key, time, turn);
            silence.keys[key].0 = silence.keys[key].0.max(time);
            silence.keep_alarm(key, turn);
        }
        if panes.add(key, row, turn.out.symbols()) != 0 {
            alerts.raise_all(panes, key, time, turn);
        }
    }

    fn wake(&mut self, token: usize, now: i64, turn: &mut Turn) {
        let Self { panes, alerts, .. } = self;
        match (&mut self.windows, &mut self.silence) {
            (Some(windows), _) if token.is_multiple_of(2) => {
                windows.wake(panes, alerts, token, now, turn)
            }
            (_, Some(silence)) => {
                silence.keys[token / 2].1 = false;
                silence.check(panes, alerts, token / 2, now, turn);
                silence.keep_alarm(token / 2, turn);
            }
            _ => {}
        }
    }

    fn tick(&mut self, _: &mut Turn) {}

    fn finish(&mut self, turn: &mut Turn) {
        if let Some(windows) = &mut self.windows {
            windows.finish(&mut self.panes, &mut self.alerts, turn);
        }
    }
}
