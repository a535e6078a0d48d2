//! The `[history]` section.

use crate::journal::check_table_name;
use bytesize::ByteSize;
use jiff::SignedDuration;
use serde::Deserialize;
use std::net::SocketAddr;
use std::path::PathBuf;
use tickweir_pipeline::{Config, ConfigError};
use tickweir_schema::Schema;

#[derive(Deserialize)]
pub(crate) struct Section {
    #[serde(default)]
    pub history: Settings,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// By default the inputs, `trade`, `restored`, `quote`, `flow` and the engines' outputs.
    pub tables: Option<Vec<String>>,
    /// For rows that wait to be sorted and written down.
    pub buffer: ByteSize,
    pub listen: SocketAddr,
    pub password_file: Option<PathBuf>,
    /// Shared by all the queries that a server is running.
    pub query_memory: ByteSize,
    pub query_timeout: SignedDuration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tables: None,
            buffer: ByteSize::mib(512),
            listen: ([127, 0, 0, 1], 5433).into(),
            password_file: None,
            query_memory: ByteSize::gib(4),
            query_timeout: SignedDuration::from_secs(120),
        }
    }
}

impl Settings {
    /// Reads the section, and checks it against the pipeline's tables.
    pub fn of<'a>(
        config: &Config,
        tables: impl Iterator<Item = &'a Schema>,
    ) -> Result<Self, ConfigError> {
        let mut settings = config.section::<Section>()?.history;
        let known: Vec<_> = tables.map(|schema| schema.name.as_str()).collect();
        for name in settings.tables.iter().flatten() {
            if !known.contains(&name.as_str()) {
                let known = known.join(", ");
                return Err(config.error(
                    None,
                    format!("`[history] tables` names `{name}`; the tables are {known}"),
                ));
            }
            check_table_name(name).map_err(|error| config.error(None, error))?;
        }
        if !settings.query_timeout.is_positive() {
            return Err(config.error(None, "`[history] query_timeout` must be above zero"));
        }
        settings.password_file = settings.password_file.map(|path| config.resolve(&path));
        Ok(settings)
    }
}
