//! Results as the history keeps them.

use crate::config::Settings;
use crate::error::{Error, Result};
use crate::input::Roles;
use crate::table::Table;
use jiff::civil::Date;
use std::collections::BTreeMap;
use tickweir_schema::{Column, Schema, Zone};

/// The table `order_analytics`, by the day of each order's `strike_time`.
pub struct Days {
    /// `time` and `sym` come first, as in every table, and standard columns have their standard
    /// names, so that days from differently headed files query together.
    pub schema: Schema,
    pub rows: BTreeMap<Date, Vec<u8>>,
}

impl Days {
    pub fn of(results: &Table, zone: &Zone) -> Result<Self> {
        let mut columns = Vec::new();
        for (name, standard) in [("time", "strike_time"), ("sym", "instrument_id")] {
            columns.extend(
                results
                    .column(standard)
                    .map(|column| Column { name: name.to_owned(), ..column.clone() }),
            );
        }
        let roles = Roles::of("order", &Settings::default())?;
        for column in &results.schema.columns {
            let role = roles.all.iter().find(|role| results.column(role.name) == Some(column));
            let name = match role {
                Some(role) => role.name.to_owned(),
                None if ["date", "time", "sym"].contains(&&*column.name) => {
                    format!("{}_input", column.name)
                }
                None => column.name.clone(),
            };
            columns.push(Column { name, ..column.clone() });
        }
        let mut rows = BTreeMap::<Date, Vec<u8>>::new();
        for (order, (row, time)) in results.rows().zip(results.times("strike_time")).enumerate() {
            if time.is_null() {
                return Err(Error::Data(format!(
                    "order {} has no `strike_time`, and so no day to be saved under",
                    order + 1
                )));
            }
            rows.entry(zone.local(time).date()).or_default().extend(row);
        }
        Ok(Self { schema: Schema { columns, ..results.schema.clone() }, rows })
    }
}
