//! The anomaly-detection engine: a row for each condition that holds.

use super::clock::{Clock, NEVER};
use super::clocked::{self, Timed, Turn};
use super::intake::{Core, Entered, Intake, Publisher, Saved, TimeColumn};
use super::windows::{Report, Windows};
use super::{Blueprint, Built};
use crate::config::Setting;
use crate::error::Result;
use crate::expr::{Compiler, Item, Program, Reg, Scope, renew};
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

#[derive(Clone, Copy)]
struct Condition {
    holds: Reg,
    kind: Kind,
    /// Its number and its text.
    description: [Word; 2],
}

struct Alerts {
    conditions: Vec<Condition>,
    on_close: Program,
    publisher: Publisher,
    /// Of the output's time, number and text.
    regs: [Reg; 3],
    /// The aggregates of each key's latest completed window.
    completed: Saved,
    has_completed: Vec<bool>,
}

impl Alerts {
    fn raise(&mut self, core: &mut Core, time: i64, [number, text]: [Word; 2], turn: &mut Turn) {
        self.regs
            .into_iter()
            .zip([time, number, text])
            .for_each(|(reg, word)| core.frame.registers[reg] = word);
        self.publisher.publish(&core.frame, &turn.stamp(), turn.out);
    }

    #[inline(always)]
    fn test(
        &mut self,
        core: &mut Core,
        time: i64,
        turn: &mut Turn,
        applies: impl Fn(Kind) -> bool,
    ) {
        for index in 0..self.conditions.len() {
            let Condition { holds, kind, description } = self.conditions[index];
            if core.frame.registers[holds] > 0 && applies(kind) {
                self.raise(core, time, description, turn);
            }
        }
    }
}

impl Report for Alerts {
    fn closed(&mut self, core: &mut Core, key: usize, label: i64, turn: &mut Turn) {
        core.finish(key);
        self.completed.save(key, &core.frame.registers);
        self.has_completed[key] = true;
        self.on_close.run(&mut core.frame, key, turn.out.symbols());
        self.test(core, label, turn, |kind| kind == Kind::Window);
    }
}

struct Silence {
    limit: i64,
    description: [Word; 2],
    /// By key: the time of its latest row, until that has been reported, and whether an alarm is set.
    keys: Vec<(i64, bool)>,
}

struct Anomalies {
    core: Core,
    windows: Option<Windows>,
    on_row: Program,
    beside_window: Program,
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
    let (config, intake) = (blueprint.config, Core::intake(blueprint, &mut compiler)?);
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
    let (mut conditions, mut longest) = (Vec::new(), "silence".len());
    let mut compile = |wanted, scope| {
        let (program, ()) = compiler.program(scope, |compiler| {
            for (number, (item, kind)) in
                items.iter().enumerate().filter(|(_, item)| item.1 == wanted)
            {
                let text = item.aliases.first().map_or(settings[number].text()?, |alias| alias);
                let description = [number as Word, compiler.frame.texts.intern(text.as_bytes())];
                conditions.push(Condition {
                    holds: compiler.condition(&item.expr)?.reg,
                    kind: *kind,
                    description,
                });
                longest = longest.max(text.len());
            }
            Ok(())
        })?;
        Ok(program)
    };
    let on_row = compile(Kind::Row, Scope::stateful(&[0]))?;
    let on_close = compile(Kind::Window, Scope::closing())?;
    let beside_window = compile(Kind::Both, Scope { sides: vec![0], ..Scope::closing() })?;
    conditions.sort_by_key(|condition| condition.description);
    let [label, number, text] =
        [time.kind(), ColumnType::I64, ColumnType::Text(longest)].map(|k| compiler.variable(k));
    let (regs, mut columns) = ([label.reg, number.reg, text.reg], intake.leading(Some(&label))?);
    columns.push("type", number)?;
    columns.push("condition", text)?;
    let (schema, publisher) = Publisher::new(blueprint, &columns)?;
    let description = [items.len() as Word, compiler.frame.texts.intern(b"silence")];
    let silence = config.read("silence", |limit| {
        Ok(Silence { limit: time.length(limit)?, description, keys: Vec::new() })
    })?;
    let windows = has_windows.then(|| Windows::new(blueprint, time)).transpose()?;
    if windows.as_ref().is_some_and(|windows| windows.sizes() > 1) {
        return Err(config.error("window", "give one size"));
    }
    let results = compiler
        .metrics
        .iter()
        .flat_map(|metric| (0..metric.width).map(|word| metric.out.plus(word)));
    let completed = Saved::new(results.collect());
    let alerts =
        Alerts { conditions, on_close, publisher, regs, completed, has_completed: Vec::new() };
    let (keys, core) = (intake.key_names(), Core::new(blueprint, compiler, intake)?);
    let engine = Anomalies { core, windows, on_row, beside_window, alerts, silence };
    clocked::build(blueprint, schema, engine, [clock], (Some(0), keys))
}

impl Silence {
    /// Raises the alert if the key has been silent up to `now`.
    fn check(
        &mut self,
        core: &mut Core,
        alerts: &mut Alerts,
        key: usize,
        now: i64,
        turn: &mut Turn,
    ) {
        let last = &mut self.keys[key].0;
        if *last != NEVER && *last + self.limit < now {
            core.recall_key(key);
            alerts.raise(core, std::mem::replace(last, NEVER) + self.limit, self.description, turn);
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

impl Anomalies {
    #[inline(never)]
    fn reset(&mut self, key: usize, lane: usize) {
        [&mut self.on_row, &mut self.beside_window, &mut self.alerts.on_close]
            .into_iter()
            .for_each(|program| program.reset(key));
        renew(&mut self.alerts.has_completed, key, false);
        if let Some(windows) = &mut self.windows {
            windows.reset(&mut self.core, key, lane);
        }
        if let Some(silence) = &mut self.silence {
            renew(&mut silence.keys, key, (NEVER, false));
        }
    }
}

impl Timed for Anomalies {
    fn intake(&self, _: usize) -> &Intake {
        &self.core.intake
    }

    #[inline(always)]
    fn apply(&mut self, _: usize, time: i64, row: &[u8], turn: &mut Turn) {
        let Some(Entered { key, is_new }) = self.core.enter(row, turn.origin, turn.out) else {
            return;
        };
        if is_new {
            self.reset(key, turn.lane);
        }
        let (core, alerts, symbols) = (&mut self.core, &mut self.alerts, turn.out.symbols());
        if let Some(windows) = &mut self.windows {
            if !windows.admit(core, alerts, key, time, row, turn) {
                return;
            }
            core.add(key, symbols);
        }
        if let Some(silence) = &mut self.silence {
            silence.check(core, alerts, key, time, turn);
            silence.keys[key].0 = silence.keys[key].0.max(time);
            silence.keep_alarm(key, turn);
        }
        self.on_row.run(&mut core.frame, key, symbols);
        let has_completed = alerts.has_completed[key];
        if has_completed {
            alerts.completed.restore(key, &mut core.frame.registers);
            self.beside_window.run(&mut core.frame, key, symbols);
        }
        alerts.test(core, time, turn, |kind| {
            kind == Kind::Row || kind == Kind::Both && has_completed
        });
    }

    fn wake(&mut self, token: usize, now: i64, turn: &mut Turn) {
        let Self { core, alerts, .. } = self;
        match (&mut self.windows, &mut self.silence) {
            (Some(windows), _) if token.is_multiple_of(2) => {
                windows.wake(core, alerts, token, now, turn)
            }
            (_, Some(silence)) => {
                silence.keys[token / 2].1 = false;
                silence.check(core, alerts, token / 2, now, turn);
                silence.keep_alarm(token / 2, turn);
            }
            _ => {}
        }
    }

    fn tick(&mut self, _: &mut Turn) {}

    fn finish(&mut self, turn: &mut Turn) {
        if let Some(windows) = &mut self.windows {
            windows.finish(&mut self.core, &mut self.alerts, turn);
        }
    }
}
