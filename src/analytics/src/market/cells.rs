//! Ticks from CSV, and from Parquet whose columns are not of the types that they stand for.

use super::index::{Context, Index, Sorter, Stocks};
use super::{Field, Request, null_of, word};
use crate::error::Result;
use crate::input::{Roles, is_number, names_a_time};
use std::path::Path;
use tickweir_files::{CellFile, Options};
use tickweir_schema::{ColumnType, Name};

/// The rows from which the types of other columns than the standard ones are judged.
const SAMPLE_ROWS: usize = 2_000;

pub(super) fn fields(path: &Path, roles: &Roles, options: &Options) -> Result<Vec<Field>> {
    let mut file = CellFile::open(path, options, |names| roles.is_header(names))?;
    let names = file.names().to_vec();
    let mut kinds = vec![None; names.len()];
    for _ in 0..SAMPLE_ROWS {
        if !file.advance()? {
            break;
        }
        for (column, kind) in kinds.iter_mut().enumerate() {
            if file.text(column).is_empty() || *kind == Some(ColumnType::Symbol) {
                continue;
            }
            let any_day = Some(jiff::civil::date(2000, 1, 1));
            let seen = if names_a_time(&names[column]) && file.time(column, any_day).is_ok() {
                ColumnType::Timestamp
            } else if is_number(&file.text(column)) {
                ColumnType::F64
            } else {
                ColumnType::Symbol
            };
            let agrees = kind.as_ref().is_none_or(|kind| *kind == seen);
            *kind = Some(if agrees { seen } else { ColumnType::Symbol });
        }
    }
    Ok(names
        .into_iter()
        .zip(kinds.into_iter().map(|kind| kind.unwrap_or(ColumnType::Symbol)))
        .collect())
}

pub(super) fn index(path: &Path, request: &Request, context: &Context) -> Result<Index> {
    let mut file = CellFile::open(path, context.options, |names| request.roles.is_header(names))?;
    let places = request.places(file.names(), path)?;
    file.select(places.used().chain([places.sym]).chain(places.date));
    let time_column = places.columns[0].expect("it is required");
    let (mut sorter, mut stocks) = (Sorter::new(request, context), Stocks::new(context));
    while file.advance()? {
        let date = places.date.map(|column| file.date(column)).transpose()?.flatten();
        let time = file.time(time_column, date)?;
        if time.is_null() {
            return Err(file.error(time_column, "is not a time").into());
        }
        sorter.saw(time.0);
        let Some(stock) = stocks.find(&file.text(places.sym)) else { continue };
        sorter.owners.push(stock);
        sorter.pending.columns[0].push(time.0);
        let columns = sorter.pending.columns.iter_mut().zip(&places.columns).zip(&request.columns);
        for ((words, &place), (_, kind)) in columns.skip(1) {
            words.push(match (place, kind) {
                (None, _) => null_of(kind),
                (Some(column), ColumnType::F64) => word(file.float(column)?),
                (Some(column), ColumnType::I64) => file.int(column)?,
                (Some(column), ColumnType::Timestamp) => file.time(column, date)?.0,
                (Some(column), _) => {
                    let id = Name::new(&*file.text(column))
                        .and_then(|name| context.symbols().intern(&name));
                    id.map_err(|error| file.error(column, &format!("cannot be held: {error}")))?
                        .0
                        .into()
                }
            });
        }
        sorter.shelve_if_full()?;
    }
    sorter.finish()
}
