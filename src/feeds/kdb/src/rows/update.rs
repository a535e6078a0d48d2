//! Matching an update's data to a table's columns, and making records of it.

use super::cells::{Cells, Misfit};
use super::day::Scale;
use super::{Day, Table};
use crate::shown;
use crate::wire::{List, Value, Vector};
use tickweir_schema::{ColumnType, Exchange, SymbolId, Tick, Timestamp};
use zerocopy::FromBytes;

/// What one update may take as records, however few bytes it came in.
const MAX_BYTES: usize = 1 << 30;

/// What is left of one column's values.
#[derive(Clone, Copy)]
enum Source<'a> {
    One(Value<'a>),
    Typed(Vector<'a>),
    Mixed(List<'a>),
    Stamp(Timestamp),
    Absent,
}

/// An update whose shape fits its table. Every error is a sentence for the sender.
#[derive(Clone)]
pub struct Update<'a> {
    table: &'a Table,
    sources: Vec<Source<'a>>,
    rows: usize,
    done: usize,
}

impl<'a> Update<'a> {
    /// `data` is a row, columns, a table or a dictionary. `now` stamps one that has no time.
    pub fn new(
        table: &'a Table,
        data: Value<'a>,
        now: impl FnOnce() -> Timestamp,
    ) -> Result<Self, String> {
        let mut update = Self { table, sources: Vec::new(), rows: 1, done: 0 };
        match data {
            Value::Table { names, columns } => update.match_names(names, Value::List(columns))?,
            Value::Dictionary(mut pair) => match (pair.pop(), pair.pop()) {
                (Some(Value::Vector(names)), Some(values)) if names.kind.width().is_none() => {
                    update.match_names(names, values)?;
                }
                _ => return Err("takes no keyed table, and only symbols as keys".to_owned()),
            },
            _ => update.match_positions(data)?,
        }
        if matches!(data, Value::Table { .. }) || !update.is_one_row() {
            update.spread()?;
        }
        if let Some(time) = table.time.filter(|&i| matches!(update.sources[i], Source::Absent)) {
            update.sources[time] = Source::Stamp(now());
        }
        if update.rows > MAX_BYTES / table.record_size() {
            return Err(format!("{} rows would take over 1 GiB; send fewer at once", update.rows));
        }
        Ok(update)
    }

    /// Rows that [`Update::next_records`] has yet to give.
    pub fn remaining(&self) -> usize {
        self.rows - self.done
    }

    /// Replaces `records` with up to `max_rows` more, and says whether there were any.
    pub fn next_records(
        &mut self,
        day: &Day,
        max_rows: usize,
        records: &mut Vec<u8>,
    ) -> Result<bool, String> {
        let (table, count) = (self.table, self.remaining().min(max_rows));
        let stride = table.record_size();
        records.clear();
        if count == 0 {
            return Ok(false);
        }
        records.resize(count * stride, 0);
        for (index, (field, source)) in table.fields.iter().zip(&mut self.sources).enumerate() {
            let (kind, sent_as) = (&table.schema.columns[index].kind, field.sent_as);
            let bytes = &mut records[field.record_offset..];
            let mut cells = Cells { kind, sent_as, day, bytes, stride, filled: 0 };
            let stored = match source {
                Source::One(value) => cells.store_one(*value),
                Source::Typed(items) => cells.store_each(items.take(count)),
                Source::Mixed(items) => {
                    (0..count).map_while(|_| items.pop()).try_for_each(|item| cells.store_one(item))
                }
                Source::Stamp(time) => (0..count).try_for_each(|_| cells.put(*time)),
                Source::Absent => (0..count).try_for_each(|_| cells.store_one(Value::Null)),
            };
            if let Err(misfit) = stored {
                return Err(explain(table, index, self.done + cells.filled, misfit));
            }
        }
        if table.is_tick {
            self.check_ticks(records)?;
        }
        self.done += count;
        Ok(true)
    }

    /// The pipeline would refuse an impossible tick too, but not the rest of its update.
    fn check_ticks(&self, records: &[u8]) -> Result<(), String> {
        for (number, record) in (self.done + 1..).zip(records.chunks(self.table.record_size())) {
            let (row, names) = self.table.split(record);
            let mut tick = Tick::read_from_bytes(row).expect("the schema is the tick's");
            tick.sym = SymbolId((!names[0].bytes().is_empty()).into());
            tick.exchange = Exchange::of_symbol(names[0].bytes());
            tick.normalize().map_err(|fault| format!("row {number}: {fault}"))?;
        }
        Ok(())
    }

    fn match_positions(&mut self, data: Value<'a>) -> Result<(), String> {
        let (mut items, given) = items_of(data)?;
        let (columns, time) = (&self.table.schema.columns, self.table.time);
        let unstamped = time.filter(|_| given + 1 == columns.len() && given > 0);
        let miscounted = || {
            let names: Vec<_> = columns.iter().map(|column| &*column.name).collect();
            format!("got {given} columns, and has {}: {}", names.len(), names.join(", "))
        };
        if given != columns.len() && unstamped.is_none() {
            return Err(miscounted());
        }
        let source = |index| match unstamped == Some(index) {
            true => Source::Absent,
            false => items.next().map_or(Source::Absent, Source::One),
        };
        self.sources = (0..columns.len()).map(source).collect();
        // A leading time where none can go means that some other column was left out.
        if unstamped == Some(0)
            && let Source::One(Value::Atom(first) | Value::Vector(first)) = self.sources[1]
            && Scale::of(first.kind).is_some()
            && columns[1].kind == ColumnType::Symbol
        {
            return Err(miscounted());
        }
        Ok(())
    }

    fn match_names(&mut self, names: Vector<'a>, values: Value<'a>) -> Result<(), String> {
        let (items, given) = items_of(values)?;
        let columns = &self.table.schema.columns;
        if given != names.len() || given == 0 {
            return Err(format!("got {} names and {given} values", names.len()));
        }
        self.sources = vec![Source::Absent; columns.len()];
        for (place, (name, item)) in names.symbols().zip(items).enumerate() {
            let is_named = |&index: &usize| columns[index].name.as_bytes() == name;
            let index = ((place..columns.len()).chain(0..place.min(columns.len())).find(is_named))
                .ok_or_else(|| format!("has no column `{}`", shown(name)))?;
            if !matches!(self.sources[index], Source::Absent) {
                return Err(format!("got column `{}` twice", shown(name)));
            }
            self.sources[index] = Source::One(item);
        }
        // Most of a tick's columns mean nothing for any one kind, and its own rules find the rest.
        let is_missing = |&index: &usize| {
            matches!(self.sources[index], Source::Absent) && self.table.time != Some(index)
        };
        match (0..columns.len()).find(is_missing).filter(|_| !self.table.is_tick) {
            Some(index) => Err(format!("column `{}` is missing", columns[index].name)),
            None => Ok(()),
        }
    }

    /// Only a row holds an atom, and only a row gives a nested column a plain vector throughout.
    fn is_one_row(&self) -> bool {
        let mut all_nested_cells = true;
        for (source, field) in self.sources.iter().zip(&self.table.fields) {
            match source {
                Source::One(Value::Atom(_) | Value::Null) => return true,
                Source::One(Value::Vector(_)) => all_nested_cells &= field.nested,
                Source::One(_) => all_nested_cells = false,
                _ => {}
            }
        }
        all_nested_cells
    }

    /// Takes each value as a column.
    fn spread(&mut self) -> Result<(), String> {
        let mut first = None;
        for (source, column) in self.sources.iter_mut().zip(&self.table.schema.columns) {
            let (name, len) = (&column.name, &mut self.rows);
            (*source, *len) = match *source {
                Source::One(Value::Vector(items)) => (Source::Typed(items), items.len()),
                Source::One(Value::List(items)) => (Source::Mixed(items), items.len()),
                Source::One(other) => {
                    return Err(format!("column `{name}` is no list: got {other}"));
                }
                _ => continue,
            };
            let (first, rows) = *first.get_or_insert((name, *len));
            if *len != rows {
                return Err(format!("column `{name}` has {len} rows, and `{first}` has {rows}"));
            }
        }
        Ok(())
    }
}

/// A list's items and their number. q makes a vector of a row whose atoms have one type.
fn items_of(mut data: Value) -> Result<(impl Iterator<Item = Value>, usize), String> {
    let len = match data {
        Value::List(list) => list.len(),
        Value::Vector(vector) => vector.len(),
        other => return Err(format!("takes a row, columns or a table; got {other}")),
    };
    let next = move || match &mut data {
        Value::List(list) => list.pop(),
        Value::Vector(vector) if !vector.is_empty() => Some(Value::Atom(vector.take(1))),
        _ => None,
    };
    Ok((std::iter::from_fn(next), len))
}

#[cold]
fn explain(table: &Table, column: usize, row: usize, misfit: Misfit) -> String {
    let (field, column) = (&table.fields[column], &table.schema.columns[column]);
    let (name, kind) = (&column.name, &column.kind);
    let wanted = match (kind, field.nested) {
        (ColumnType::Text(_), true) => "string".to_owned(),
        (_, true) => format!("{} vector", field.sent_as),
        (_, false) => field.sent_as.to_string(),
    };
    match misfit {
        Misfit::Type(found) => {
            format!("column `{name}` takes {wanted}, got {found} (it is {kind})")
        }
        Misfit::Value(problem) => format!("column `{name}`, row {}: {problem}", row + 1),
    }
}
