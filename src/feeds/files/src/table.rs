//! A table of the user's own, from CSV or Parquet.

use crate::read::{Cell, Clock, Day, Header, Input, Rows, Source, is_null_word, key};
use crate::write::unguard;
use crate::{FileError, Options};
use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tickweir_schema::*;
use zerocopy::IntoBytes;

type Problem = Cow<'static, str>;

/// Rows in file order. Columns are found by name, and others are ignored.
pub struct TableFile {
    rows: Rows,
    /// Each of the schema's columns, and the file's column for it.
    columns: Vec<(Column, usize)>,
    values: Values,
    row: Vec<u8>,
    progress: Arc<AtomicU64>,
    counted: u64,
    size: u64,
}

impl TableFile {
    pub fn open(
        path: impl AsRef<Path>,
        schema: &Schema,
        options: &Options,
    ) -> Result<Self, FileError> {
        let input = Input::single(path.as_ref())?;
        let bind = |header: &Header| -> Option<Vec<_>> {
            schema
                .columns
                .iter()
                .map(|column| Some((column.clone(), find(header, column)?)))
                .collect()
        };
        let (mut source, columns) = Source::open(&input, bind)?;
        let header = &source.header;
        let columns = columns.ok_or_else(|| missing_columns(header, schema))?;
        for (column, at) in &columns {
            if header.names.iter().filter(|name| **name == column.name).count() != 1 {
                header.require_unique(*at)?;
            }
        }
        source.select(columns.iter().map(|&(_, at)| at));
        Ok(Self {
            rows: Rows::new(source),
            columns,
            values: Values {
                clock: Clock::new(options.zone.clone()),
                day: options.date.map_or(Day(0), Day::of),
            },
            row: schema.null_row(),
            progress: options.progress.clone(),
            counted: 0,
            size: input.size,
        })
    }

    /// The names of a file's columns.
    pub fn header(path: impl AsRef<Path>) -> Result<Vec<String>, FileError> {
        let (source, _) = Source::open(&Input::single(path.as_ref())?, |_| None::<()>)?;
        Ok(source.header.named().to_vec())
    }

    /// What [`Options::progress`] will have grown by at the end.
    pub fn total_bytes(&self) -> u64 {
        self.size
    }

    /// The next row, laid out as the schema says, with its symbols numbered in `symbols`.
    pub fn next_row(&mut self, symbols: &mut Symbols) -> Result<Option<&[u8]>, FileError> {
        let has_row = self.rows.advance()?;
        let consumed = if has_row { self.rows.source.consumed() } else { self.size };
        if consumed > self.counted {
            // ORDER: only a progress bar reads it.
            self.progress.fetch_add(consumed - self.counted, Ordering::Relaxed);
            self.counted = consumed;
        }
        if !has_row {
            return Ok(None);
        }
        for (column, at) in &self.columns {
            let (kind, out) = (&column.kind, &mut self.row[column.range()]);
            let outcome = match kind {
                ColumnType::Symbol | ColumnType::Text(_) => {
                    set_text(kind, &self.rows.text(*at), out, symbols)
                }
                _ => self.values.set(kind, self.rows.cell(*at), out),
            };
            outcome.map_err(|problem| self.rows.error(*at, &problem))?;
        }
        Ok(Some(&self.row))
    }
}

fn find(header: &Header, column: &Column) -> Option<usize> {
    let exact =
        header.names.iter().position(|name| unguard(name.as_bytes()) == column.name.as_bytes());
    exact.or_else(|| header.find(&key(&column.name)))
}

fn missing_columns(header: &Header, schema: &Schema) -> FileError {
    if header.width == 0 {
        return FileError::new(&header.file, "the file is empty");
    }
    let absent = schema.columns.iter().filter(|column| find(header, column).is_none());
    let absent: Vec<_> = absent.map(|column| format!("`{}`", column.name)).collect();
    let (table, absent, found) = (&schema.name, absent.join(", "), header.listing());
    header.refuse(format!("table `{table}` needs {absent}, but the header is `{found}`"))
}

fn set_text(
    kind: &ColumnType,
    text: &str,
    out: &mut [u8],
    symbols: &mut Symbols,
) -> Result<(), Problem> {
    let value = match kind {
        ColumnType::Symbol => {
            let id = Name::new(text).and_then(|name| symbols.intern(&name));
            Value::Symbol(id.map_err(|error| format!("cannot be a symbol: {error}"))?)
        }
        _ => Value::Text(text),
    };
    kind.set(out, value).map_err(|_| format!("does not fit type {kind}").into())
}

/// Reads the cells that are not the user's own text.
struct Values {
    clock: Clock,
    /// Of times that have none.
    day: Day,
}

impl Values {
    #[inline]
    fn set(&mut self, kind: &ColumnType, cell: Cell, out: &mut [u8]) -> Result<(), Problem> {
        match kind {
            ColumnType::I64 => out.copy_from_slice(cell.integer()?.as_bytes()),
            ColumnType::F64 => out.copy_from_slice(cell.float()?.as_bytes()),
            ColumnType::Money => out.copy_from_slice(cell.yuan()?.as_bytes()),
            ColumnType::Timestamp => {
                out.copy_from_slice(self.clock.timestamp(cell, Some(self.day))?.as_bytes())
            }
            ColumnType::Bool => out.copy_from_slice(flag(&cell.spelling())?.as_bytes()),
            ColumnType::I32 => {
                let narrow = match cell.integer()? {
                    NULL_I64 => Some(NULL_I32),
                    wide => i32::try_from(wide).ok().filter(|&narrow| narrow != NULL_I32),
                };
                out.copy_from_slice(narrow.ok_or("does not fit type i32")?.as_bytes());
            }
            ColumnType::Enum(labels) => out[0] = label(labels, unguard(&cell.spelling()))?,
            ColumnType::List(element, _) => self.set_list(element, kind, cell, out)?,
            ColumnType::Symbol | ColumnType::Text(_) => unreachable!("no list holds text"),
        }
        Ok(())
    }

    /// `[1;2]` or `[1, 2]`, or Parquet's own lists.
    fn set_list(
        &mut self,
        element: &ColumnType,
        kind: &ColumnType,
        cell: Cell,
        out: &mut [u8],
    ) -> Result<(), Problem> {
        let &ColumnType::List(_, capacity) = kind else { unreachable!("called for lists") };
        out.fill(0);
        let (len, slots) = out.split_at_mut(size_of::<i64>());
        let mut slots = slots.chunks_exact_mut(element.size()).take(capacity);
        let mut count = 0_i64;
        let mut push = |item: Cell| {
            count += 1;
            let slot = slots.next().ok_or_else(|| format!("does not fit type {kind}"))?;
            let outcome = self.set(element, item, slot);
            outcome.map_err(|problem| Problem::from(format!("has an element that {problem}")))
        };
        match (cell, &*cell.spelling()) {
            (Cell::List(values, start, end), _) => {
                (start..end).try_for_each(|at| push(values.cell(at)))?
            }
            (_, b"[]") => {}
            (_, [b'[', items @ .., b']']) => {
                let separator = if items.contains(&b';') { b';' } else { b',' };
                items.split(|&byte| byte == separator).try_for_each(|item| push(Cell::of(item)))?;
            }
            (_, text) if is_null_word(text) => count = NULL_I64,
            _ => return Err("is not a list such as [1;2]".into()),
        }
        len.copy_from_slice(count.as_bytes());
        Ok(())
    }
}

fn flag(text: &[u8]) -> Result<Flag, Problem> {
    let is_any =
        |words: [&str; 6]| words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text));
    if is_any(["true", "1", "t", "yes", "y", "1.0"]) {
        Ok(Flag::TRUE)
    } else if is_any(["false", "0", "f", "no", "n", "0.0"]) {
        Ok(Flag::FALSE)
    } else if is_null_word(text) {
        Ok(Flag::NULL)
    } else {
        Err("is not true or false".into())
    }
}

fn label(labels: &[String], text: &[u8]) -> Result<u8, Problem> {
    let exact = labels.iter().position(|label| label.as_bytes() == text);
    match exact
        .or_else(|| labels.iter().position(|label| label.as_bytes().eq_ignore_ascii_case(text)))
    {
        Some(index) => Ok(index as u8 + 1),
        None if is_null_word(text) => Ok(0),
        None => Err(format!("is not one of {}", labels.join(", ")).into()),
    }
}
