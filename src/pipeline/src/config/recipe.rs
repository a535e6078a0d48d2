//! The settings that affect results. They are journalled, and hold for a whole day.

use super::{ConfigError, Source, duration};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tickweir_client::Sequencing;
use tickweir_engines::{EngineConfig, FunctionConfig};
use tickweir_market::{BookSettings, FlowRule, Settings};
use tickweir_schema::Zone;
use toml::Spanned;

#[derive(Clone, Debug)]
pub struct Recipe {
    pub zone: Zone,
    pub(crate) keys: Keys,
    pub(crate) source: Source,
    /// Just these settings, without comments or layout.
    canonical: toml::Table,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Keys {
    zone: Option<Spanned<String>>,
    max_symbols: Option<Spanned<usize>>,
    pub sequencing: SequencingSettings,
    pub flow: FlowRule,
    pub book: BookSettings,
    pub table: Vec<TableConfig>,
    pub engine: Vec<EngineConfig>,
    pub function: Vec<FunctionConfig>,
}

const KEYS: [&str; 8] =
    ["zone", "max_symbols", "sequencing", "flow", "book", "table", "engine", "function"];

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TableConfig {
    pub name: Spanned<String>,
    pub columns: Vec<Spanned<String>>,
    /// Loaded at the start of each day.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SequencingSettings {
    /// How long a gapless source's ticks wait for a missing one.
    #[serde(deserialize_with = "duration")]
    pub gap_wait: Duration,
    /// How long one of two split streams waits for the other.
    #[serde(deserialize_with = "duration")]
    pub merge_wait: Duration,
    #[serde(with = "FileSequencing")]
    pub files: Sequencing,
}

#[derive(Deserialize)]
#[serde(remote = "Sequencing", rename_all = "snake_case")]
enum FileSequencing {
    Sparse,
    Gapless,
    Unchecked,
}

impl Default for SequencingSettings {
    fn default() -> Self {
        // Vendors' order and trade streams have been seen 31 s apart.
        let (gap_wait, merge_wait) = (Duration::from_secs(3), Duration::from_secs(35));
        Self { gap_wait, merge_wait, files: Sequencing::Sparse }
    }
}

impl Recipe {
    pub(crate) fn read(source: Source) -> Result<Self, ConfigError> {
        let keys: Keys = source.parse()?;
        if let Some(count) = &keys.max_symbols
            && !(1..=Settings::MAX_SYMBOLS).contains(count.as_ref())
        {
            let problem = format!("`max_symbols` must be from 1 to {}", Settings::MAX_SYMBOLS);
            return Err(source.error(Some(count.span()), problem));
        }
        let mut canonical: toml::Table = source.parse()?;
        canonical.retain(|key, _| KEYS.contains(&key));
        let zone = source.convert(&keys.zone, Zone::named)?.unwrap_or_default();
        Ok(Self { zone, keys, source, canonical })
    }

    /// The recipe that the journal at `path` holds as `text`.
    pub fn of_journal(text: &str, path: &Path) -> Result<Self, ConfigError> {
        Self::read(Source::new(path, text))
    }

    /// For the journal. The tables that the history keeps go with it, though they affect no row.
    pub(crate) fn text(&self) -> String {
        let (mut text, file) = (self.canonical.clone(), self.source.parse::<toml::Table>());
        if let Some(tables) = file.ok().and_then(|file| file.get("history")?.get("tables").cloned())
        {
            text.insert(
                "history".into(),
                toml::Table::from_iter([("tables".into(), tables)]).into(),
            );
        }
        text.to_string()
    }

    /// Whether none of these settings is given.
    pub(crate) fn is_empty(&self) -> bool {
        self.canonical.is_empty()
    }

    /// The first setting in which two recipes differ.
    pub(crate) fn difference(&self, other: &Self) -> Option<&'static str> {
        KEYS.into_iter().find(|&key| self.canonical.get(key) != other.canonical.get(key))
    }

    /// The first setting by which a table here would differ from the origin's of the same name.
    pub(crate) fn conflict_with_origin(&self, origin: &Self) -> Option<String> {
        let entries = |recipe: &Self, key: &str| {
            let list = recipe.canonical.get(key).and_then(toml::Value::as_array).into_iter();
            let mut tables: Vec<_> =
                list.flatten().filter_map(toml::Value::as_table).cloned().collect();
            // Only the origin loads a table's file.
            tables.iter_mut().for_each(|table| drop(table.remove("file")));
            tables
        };
        let differs = |&key: &&str| match key {
            "max_symbols" => self.max_symbols() < origin.max_symbols(),
            "table" => entries(self, key) != entries(origin, key),
            "engine" | "function" => false,
            _ => self.canonical.get(key) != origin.canonical.get(key),
        };
        // Either side may have engines and functions that the other lacks.
        let namesake = |key| {
            let (ours, theirs) = (entries(self, key), entries(origin, key));
            let clash = ours.iter().find(|&our| {
                theirs.iter().any(|their| their.get("name") == our.get("name") && their != our)
            })?;
            Some(format!("{key} {}", clash.get("name")?.as_str()?))
        };
        (KEYS.into_iter().find(differs).map(str::to_owned))
            .or_else(|| ["function", "engine"].into_iter().find_map(namesake))
    }

    pub fn max_symbols(&self) -> usize {
        self.keys.max_symbols.as_ref().map_or(16_384, |count| *count.as_ref())
    }

    /// Changes the default; a value in the file still wins.
    pub fn default_max_symbols(&mut self, count: u16) {
        self.keys.max_symbols.get_or_insert(Spanned::new(0..0, count.into()));
        self.canonical.entry("max_symbols").or_insert(i64::from(count).into());
    }
}
