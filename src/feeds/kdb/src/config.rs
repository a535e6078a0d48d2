//! The `[kdb]` section of the configuration.

use crate::Error;
use crate::rows::Table;
use crate::wire::Type;
use bytesize::ByteSize;
use jiff::SignedDuration;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use tickweir_schema::Schema;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KdbConfig {
    /// `host:port`. Only `replay` can do without it.
    pub listen: Option<String>,
    /// A file of `user:password:rights` lines.
    pub users: Option<PathBuf>,
    /// Publishes on this timer. Zero publishes at once.
    pub batch: SignedDuration,
    /// Keeps a kdb+ log under `data_dir`. Unless it is declined outright, a subscriber that asks for
    /// the day's earlier rows is not left to think that there were none.
    pub log: Option<bool>,
    /// The tables to serve and to log; all, if absent.
    pub tables: Option<Vec<String>>,
    /// The q type in which each table's time is sent.
    pub time: Type,
    /// By table and column: q types other than the default.
    pub types: BTreeMap<String, BTreeMap<String, Type>>,
    pub max_message: ByteSize,
    /// What may wait for one client before it is disconnected.
    pub max_queue: ByteSize,
    pub max_connections: usize,
    pub handshake_timeout: SignedDuration,
}

impl Default for KdbConfig {
    fn default() -> Self {
        Self {
            listen: None,
            users: None,
            batch: SignedDuration::ZERO,
            log: None,
            tables: None,
            time: Type::Timespan,
            types: BTreeMap::new(),
            max_message: ByteSize::mib(64),
            max_queue: ByteSize::mib(64),
            max_connections: 256,
            handshake_timeout: SignedDuration::from_secs(5),
        }
    }
}

impl KdbConfig {
    /// Finds the values that are out of range.
    pub fn check(&self) -> Result<(), Error> {
        let require = |holds: bool, key, problem: &str| {
            if holds { Ok(()) } else { Err(Error::config(key, problem)) }
        };
        let (hour, kib) = (SignedDuration::from_hours(1), ByteSize::kib(1));
        require((SignedDuration::ZERO..=hour).contains(&self.batch), "batch", "must be 0s to 1h")?;
        let timely = self.handshake_timeout.is_positive() && self.handshake_timeout <= hour;
        require(timely, "handshake_timeout", "must be above 0s and at most 1h")?;
        let sized = (kib..=ByteSize::gib(2)).contains(&self.max_message);
        require(sized, "max_message", "must be from 1 KiB to 2 GiB")?;
        require(self.max_queue >= kib, "max_queue", "must be at least 1 KiB")?;
        require(self.max_connections > 0, "max_connections", "must be at least 1")?;
        let exact = matches!(self.time, Type::Timespan | Type::Timestamp);
        require(exact, "time", "must be timespan or timestamp")
    }

    /// How q sees each of a pipeline's tables, in their order.
    pub fn describe<'a>(
        &self,
        schemas: impl IntoIterator<Item = &'a Schema>,
    ) -> Result<Vec<Table>, Error> {
        let table = |schema: &Schema| {
            let mut table = Table::new(schema.clone(), self.time);
            for (column, &kind) in self.types.get(&schema.name).into_iter().flatten() {
                table.retype(column, kind).map_err(|problem| Error::config("types", problem))?;
            }
            Ok(table)
        };
        let tables = schemas.into_iter().map(table).collect::<Result<Vec<_>, Error>>()?;
        match self.types.keys().find(|name| !tables.iter().any(|table| table.name() == *name)) {
            Some(name) => Err(Error::config("types", format!("names `{name}`, which is no table"))),
            None => Ok(tables),
        }
    }
}
