//! Turning what producers push into records. Nothing that they write is trusted.

use crate::blueprint::Blueprint;
use crate::day::{Day, Timing};
use crate::error::Result;
use tickweir_client::writer::{Inlets, Pushed, PushedRow};
use tickweir_client::{Sequencing, monotonic_ns};
use tickweir_journal::Record;
use tickweir_schema::*;
use zerocopy::{FromBytes, IntoBytes};

const TICKS_AT_ONCE: usize = 32;

struct InputTable {
    id: TableId,
    fingerprint: u32,
    schema: Schema,
    symbol_offsets: Vec<usize>,
    /// The columns in which not every bit pattern is a value.
    checked: Vec<Column>,
}

pub(super) struct Intake {
    pub inlets: Inlets,
    tick_fingerprint: u32,
    tables: Vec<InputTable>,
    /// Read and not yet submitted. Empty between batches.
    ticks: Vec<NamedTick>,
}

impl Intake {
    pub fn new(inlets: Inlets, blueprint: &Blueprint) -> Self {
        let table = |id| {
            let schema = blueprint.schema(id).clone();
            let needs_check = |column: &&Column| {
                matches!(
                    column.kind,
                    ColumnType::Bool
                        | ColumnType::Enum(_)
                        | ColumnType::Text(_)
                        | ColumnType::List(..)
                )
            };
            InputTable {
                id,
                fingerprint: schema.fingerprint(),
                symbol_offsets: schema.symbol_columns().map(|column| column.offset).collect(),
                checked: schema.columns.iter().filter(needs_check).cloned().collect(),
                schema,
            }
        };
        Self {
            inlets,
            tick_fingerprint: Tick::schema().fingerprint(),
            tables: blueprint.row_inputs().map(table).collect(),
            ticks: Vec::with_capacity(TICKS_AT_ONCE),
        }
    }

    /// Runs one batch from the selected producer.
    #[inline]
    pub fn take_batch(&mut self, day: &mut Day) -> Result<()> {
        let mut timing = None;
        while let Some(pushed) = self.inlets.read() {
            let tick = match pushed {
                Pushed::Tick { tick, name, sequencing } => NamedTick::new(tick, name, sequencing),
                Pushed::Row(row) => {
                    if row.sent_at != 0 && timing.is_none() {
                        timing = Some(Timing { sent_at: row.sent_at, arrived_at: monotonic_ns() });
                    }
                    if row.fingerprint != self.tick_fingerprint {
                        submit_ticks(&mut self.ticks, day);
                        submit_row(&self.tables, row, day);
                        if day.is_batch_full() { break } else { continue }
                    }
                    NamedTick::of(&row)
                }
            };
            if let Some(tick) = tick {
                self.ticks.push(tick);
                if self.ticks.len() < TICKS_AT_ONCE {
                    continue;
                }
                submit_ticks(&mut self.ticks, day);
            } else {
                submit_ticks(&mut self.ticks, day);
                day.reject(&malformed(Tick::TABLE));
            }
            if day.is_batch_full() {
                break;
            }
        }
        submit_ticks(&mut self.ticks, day);
        // A crash among these leaves enough for `Inlets::recover` to tell which side it was.
        self.inlets.prepare(day.recorder.position());
        day.recorder.commit()?;
        self.inlets.confirm();
        day.commit(timing)?;
        self.inlets.release();
        Ok(())
    }
}

struct NamedTick {
    tick: Tick,
    name: Name,
    sequencing: Sequencing,
    /// Absent until it is looked up, or if the name is new.
    sym: Option<SymbolId>,
}

impl NamedTick {
    #[inline(always)]
    fn new(tick: Tick, name: Name, sequencing: Option<Sequencing>) -> Option<Self> {
        Some(Self { tick, name, sequencing: sequencing?, sym: None })
    }

    #[inline(always)]
    fn of(row: &PushedRow) -> Option<Self> {
        let (tick, name) = Tick::ref_from_prefix(row.body).ok()?;
        Self::new(*tick, *Name::ref_from_bytes(name).ok()?, row.sequencing)
    }
}

/// Names are looked up in a loop of their own, in which their cache misses overlap.
#[inline]
fn submit_ticks(ticks: &mut Vec<NamedTick>, day: &mut Day) {
    for NamedTick { name, sym, .. } in ticks.iter_mut() {
        *sym = day.symbol(name).inspect(|&sym| day.sequencer.expect(sym));
    }
    for NamedTick { tick, name, sequencing, sym } in ticks.iter() {
        match sym.map_or_else(|| day.intern(name), Ok) {
            Ok(sym) => day.submit_tick(tick, sym, *sequencing, false),
            Err(error) => {
                let unnamed = Tick { sym: SymbolId::NULL, ..*tick };
                let detail = format_args!("{name}: {error}");
                day.reject(&Rejected::of_tick(&unnamed, reason_for(&error), detail));
            }
        }
    }
    ticks.clear();
}

#[inline(never)]
fn submit_row(
    tables: &[InputTable],
    PushedRow { fingerprint, body, .. }: PushedRow,
    day: &mut Day,
) {
    let Some(table) = tables.iter().find(|table| table.fingerprint == fingerprint) else {
        let detail = format_args!(
            "no input table has schema {fingerprint:08x}; the producer must connect again"
        );
        return day.reject(&Rejected::new(Reason::UNKNOWN_TABLE, "", detail));
    };
    let name = &table.schema.name;
    if body.len() != table.schema.row_size + table.symbol_offsets.len() * size_of::<Name>() {
        return day.reject(&malformed(name));
    }
    let (row, names) = body.split_at_mut(table.schema.row_size);
    if let Some(Column { name: column, kind, .. }) =
        table.checked.iter().find(|column| !column.kind.is_well_formed(&row[column.offset..]))
    {
        return day.reject(&Rejected::new(
            Reason::INVALID,
            name,
            format_args!("{column} is not a valid {kind}"),
        ));
    }
    for (&offset, symbol) in
        table.symbol_offsets.iter().zip(<[Name]>::ref_from_bytes(names).unwrap_or_default())
    {
        match day.intern(symbol) {
            Ok(id) => row[offset..][..size_of::<SymbolId>()].copy_from_slice(id.as_bytes()),
            Err(error) => {
                return day.reject(&Rejected::new(
                    reason_for(&error),
                    name,
                    format_args!("{symbol}: {error}"),
                ));
            }
        }
    }
    day.submit(Record::Row { table: table.id, row });
}

fn malformed(table: &str) -> Rejected {
    Rejected::new(Reason::INVALID, table, "the pushed record is malformed")
}

fn reason_for(error: &SymbolError) -> Reason {
    if matches!(error, SymbolError::Full(_)) { Reason::LIMIT } else { Reason::INVALID }
}
