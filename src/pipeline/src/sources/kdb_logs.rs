//! Replaying kdb+ tickerplant logs, a day for each date.

use super::Replay;
use super::files::{FileDay, Run};
use super::playback::Playback;
use crate::Error;
use crate::error::{Result, refuse};
use jiff::civil::Date;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tickweir_files::Batch;
use tickweir_journal::{Record, Store};
use tickweir_kdb::log::LogFile;
use tickweir_kdb::rows::{Day as Calendar, Table, Update};
use tickweir_kdb::{shown, wire};
use tickweir_schema::{Exchange, Reason, Rejected, Symbols, TableId, Tick, Timestamp, Value};
use zerocopy::{FromBytes, IntoBytes};

const CHUNK_ROWS: usize = 1024;
/// Each is in `rejected`; this many different ones are also shown.
const MAX_WARNINGS: usize = 20;

pub(super) fn are_among(inputs: &[PathBuf]) -> bool {
    inputs.iter().any(|input| !LogFile::find(input).is_empty())
}

pub(super) fn replay(playback: &mut Playback, replay: &Replay) -> Result<()> {
    let (pipeline, control) = (playback.pipeline, playback.control);
    let days = logs_by_date(replay)?;
    control.bytes_total.store(days.values().flatten().map(|log| log.size() as u64).sum(), Relaxed);
    let tables = pipeline.config.kdb.clone().unwrap_or_default().describe(pipeline.tables())?;
    let tables: Vec<_> = pipeline.blueprint.visible().zip(tables).collect();
    let store = replay.data_dir.as_deref().map(Store::lock).transpose()?.map(Arc::new);
    let run = Run { playback, store, tables: Vec::new() };
    let (symbols, records, warnings) = Default::default();
    let mut loader = Loader { run, tables: &tables, symbols, records, warnings, applied: 0 };
    for (date, logs) in days.iter().take_while(|_| !control.is_stopping()) {
        let Some(calendar) = Calendar::new(*date, pipeline.config.recipe.zone.clone()) else {
            refuse!("{}: {date} is out of range", logs[0].path().display());
        };
        let mut today = loader.run.start_day(*date, logs[0].first_record())?;
        loader.symbols = Symbols::default();
        logs.iter().try_for_each(|log| loader.load(log, &calendar, &mut today))?;
        if let Some(first) = loader.warnings.first().filter(|_| loader.applied == 0) {
            loader.run.discard(&today)?;
            refuse!("{}: no record could be used: {first}", logs[0].path().display());
        }
        loader.run.finish_day(today, Timestamp(i64::MAX))?;
    }
    Ok(())
}

fn logs_by_date(replay: &Replay) -> Result<BTreeMap<Date, Vec<LogFile>>> {
    let (mut days, mut seen) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    for input in &replay.inputs {
        let paths = LogFile::find(input);
        if paths.is_empty() || !replay.tables.is_empty() {
            refuse!("kdb+ logs are replayed alone: without other files or --input");
        }
        for path in paths.iter().filter(|path| seen.insert(path.canonicalize().ok())) {
            let log = LogFile::open(path)?;
            let Some(date) = log.date().or(replay.date) else {
                refuse!(
                    "{}: neither its name nor its times give a date; use --date",
                    path.display()
                );
            };
            days.entry(date).or_default().push(log);
        }
    }
    Ok(days)
}

struct Loader<'a, 'b> {
    run: Run<'a, 'b>,
    tables: &'a [(TableId, Table)],
    symbols: Symbols,
    records: Vec<u8>,
    warnings: Vec<String>,
    applied: u64,
}

impl Loader<'_, '_> {
    fn load(&mut self, log: &LogFile, calendar: &Calendar, today: &mut FileDay) -> Result<()> {
        let control = self.run.playback.control;
        let bytes_before = control.bytes_done.load(Relaxed);
        for record in log.records().take_while(|_| !control.is_stopping()) {
            let record = match record {
                Err(torn @ tickweir_kdb::Error::TornLog { .. }) => {
                    tracing::warn!("{torn}");
                    today.day.reject(&Rejected::new(Reason::INVALID, "", "the log's end is torn"));
                    break;
                }
                record => record?,
            };
            control.bytes_done.store(bytes_before + record.end as u64, Relaxed);
            let refusal = match record.update {
                Some((name, data)) => self.apply(name, data, calendar, today)?,
                None => Some((Reason::INVALID, "it is no call of `upd`".to_owned())),
            };
            // A tickerplant with no timer logs whatever it is sent, so the rest is still good.
            if let Some((reason, problem)) = refusal {
                let (table, number) =
                    (shown(record.update.unzip().0.unwrap_or(b"")), record.number);
                self.run.playback.before_row(&mut today.day, Timestamp::NULL)?;
                today.day.reject(&Rejected::new(
                    reason,
                    &table,
                    format_args!("record {number}: {problem}"),
                ));
                let warning = format!("table `{table}`: {problem}");
                if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
                    tracing::warn!(
                        "{}: record {number} is rejected: {warning}",
                        log.path().display()
                    );
                    self.warnings.push(warning);
                }
            }
        }
        Ok(())
    }

    /// Submits all of an update, or gives the reason for submitting none of it.
    fn apply(
        &mut self,
        name: &[u8],
        data: wire::Value,
        calendar: &Calendar,
        today: &mut FileDay,
    ) -> Result<Option<(Reason, String)>> {
        let undeclared = || {
            let problem = format!("declare it as a [[table]]; its data is {}", data.column_types());
            Ok(Some((Reason::UNKNOWN_TABLE, problem)))
        };
        let Some((id, table)) =
            self.tables.iter().find(|(_, table)| table.name().as_bytes() == name)
        else {
            return undeclared();
        };
        let is_input =
            *id == TableId::TICK || today.day.blueprint.user_tables().any(|own| own == *id);
        let checked = Update::new(table, data, || Timestamp::NULL).and_then(|update| {
            let mut trial = update.clone();
            while trial.next_records(calendar, CHUNK_ROWS, &mut self.records)?
                && trial.remaining() > 0
            {}
            Ok(update)
        });
        match checked {
            // Our own log holds the derived tables too, which the replay derives again.
            Ok(_) if !is_input => {}
            Err(_) if !is_input => return undeclared(),
            Err(problem) => return Ok(Some((Reason::INVALID, problem))),
            Ok(update) if update.remaining() <= CHUNK_ROWS => self.submit(*id, table, today)?,
            Ok(mut update) => {
                while update
                    .next_records(calendar, CHUNK_ROWS, &mut self.records)
                    .map_err(Error::Refused)?
                {
                    self.submit(*id, table, today)?;
                }
            }
        }
        Ok(None)
    }

    fn submit(&mut self, id: TableId, table: &Table, today: &mut FileDay) -> Result<()> {
        let (schema, mut row) = (table.schema(), Vec::new());
        let time_column = super::time_column(schema);
        for record in self.records.chunks_exact(table.record_size()) {
            let (bytes, names) = table.split(record);
            bytes.clone_into(&mut row);
            for (column, name) in schema.symbol_columns().zip(names) {
                let id =
                    self.symbols.intern(name).map_err(|error| Error::Refused(error.to_string()))?;
                row[column.range()].copy_from_slice(id.as_bytes());
            }
            self.applied += 1;
            if let Some(tick) = Tick::read_from_bytes(&row).ok().filter(|_| id == TableId::TICK) {
                let tick = Tick { exchange: Exchange::of_symbol(names[0].bytes()), ..tick };
                let batch = Batch { date: today.day.date, ticks: &[tick], symbols: &self.symbols };
                self.run.submit_ticks(today, &batch)?;
                continue;
            }
            let time = match time_column.map(|column| column.get(&row)) {
                Some(Value::Timestamp(time)) => time,
                _ => Timestamp::NULL,
            };
            self.run.playback.before_row(&mut today.day, time)?;
            today.map.map_row(&mut row, schema, &self.symbols, &mut today.day)?;
            today.day.submit(Record::Row { table: id, row: &row });
        }
        Ok(())
    }
}
