//! The configuration file.

mod placement;
mod recipe;
mod source;

pub(crate) use placement::StageName;
pub use placement::{Placement, Threads, Wait};
pub use recipe::Recipe;
pub(crate) use recipe::{SequencingSettings, TableConfig};
pub use source::ConfigError;
pub(crate) use source::Source;

use bytesize::ByteSize;
use jiff::civil::Time;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tickweir_client::Instance;
use tickweir_files::LayoutConfig;
use tickweir_jetstream::{BridgeConfig, FeedConfig};
use tickweir_kdb::KdbConfig;
use tickweir_szse::ClientConfig;
use toml::Spanned;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Everything that a pipeline is told. The default is what an empty file gives.
#[derive(Clone, Debug)]
pub struct Config {
    pub instance: Instance,
    pub data_dir: Option<PathBuf>,
    /// `None` sizes shared memory to suit the tables.
    pub shm_budget: Option<usize>,
    pub shm_mode: u32,
    /// Local time.
    pub end_of_day: Time,
    pub journal: JournalSettings,
    pub placement: Placement,
    pub recipe: Recipe,
    pub layouts: Vec<LayoutConfig>,
    pub szse: Vec<ClientConfig>,
    pub kdb: Option<KdbConfig>,
    pub bridge: Option<BridgeConfig>,
    pub jetstream: Option<FeedConfig>,
    /// The tables that go to shared memory; `None` for all.
    pub(crate) published: Option<Vec<Spanned<String>>>,
    pub(crate) source: Source,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JournalSettings {
    pub enabled: bool,
    #[serde(deserialize_with = "duration")]
    pub sync_interval: Duration,
    /// Ended journals older than this many days are deleted.
    pub retain_days: Option<std::num::NonZeroU16>,
}

impl Default for JournalSettings {
    fn default() -> Self {
        Self { enabled: true, sync_interval: Duration::from_millis(100), retain_days: None }
    }
}

pub(crate) fn duration<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let duration = jiff::fmt::serde::unsigned_duration::required::deserialize(input)?;
    let possible = (Duration::from_millis(1)..=Duration::from_hours(24)).contains(&duration);
    possible.then_some(duration).ok_or_else(|| serde::de::Error::custom("must be from 1ms to 24h"))
}

/// Every key of the file. Those that are ignored here are read by [`Recipe`] or by
/// [`Config::section`], and are listed so that a misspelt one is an error.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    instance: Option<Spanned<String>>,
    data_dir: Option<PathBuf>,
    shm_budget: Option<ByteSize>,
    shm_mode: Option<Spanned<String>>,
    end_of_day: Time,
    tables: Option<Vec<Spanned<String>>>,
    journal: JournalSettings,
    placement: Placement,
    layout: Vec<LayoutConfig>,
    szse: Vec<ClientConfig>,
    kdb: Option<KdbConfig>,
    bridge: Option<Spanned<BridgeConfig>>,
    jetstream: Option<Spanned<FeedConfig>>,
    zone: IgnoredAny,
    max_symbols: IgnoredAny,
    sequencing: IgnoredAny,
    flow: IgnoredAny,
    book: IgnoredAny,
    table: IgnoredAny,
    engine: IgnoredAny,
    function: IgnoredAny,
    history: IgnoredAny,
    monitor: IgnoredAny,
    analytics: IgnoredAny,
    analytic: IgnoredAny,
}

impl Default for Config {
    fn default() -> Self {
        Self::parse("", Path::new("the default configuration")).expect("every key is optional")
    }
}

impl Config {
    /// Reads a file, or gives the default for `None`.
    pub fn load(path: Option<&Path>) -> Result<Self, ConfigError> {
        let Some(path) = path else { return Ok(Self::default()) };
        let mut text = String::new();
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
        read.map_err(|error| Source::new(path, "").error(None, error))?;
        Self::parse(&text, path)
    }

    /// `path` names the text in errors, and relative paths in the text start from its folder.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        let source = Source::new(path, text);
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(source.error(None, "a configuration may have at most 1 MiB"));
        }
        let mut keys: Keys = source.parse()?;
        let mode = |text: &str| match u32::from_str_radix(text, 8) {
            Ok(mode) if mode & !0o066 == 0o600 && mode & 0o022 == 0 => Ok(mode),
            _ => Err("`shm_mode` must be \"0600\", \"0640\" or \"0644\""),
        };
        for gateway in &mut keys.szse {
            gateway.password_file = gateway.password_file.as_ref().map(|file| source.resolve(file));
        }
        if let Some(kdb) = &mut keys.kdb {
            kdb.users = kdb.users.as_ref().map(|file| source.resolve(file));
        }
        if let Some(bridge) = &mut keys.bridge {
            bridge
                .get_ref()
                .check()
                .map_err(|problem| source.error(Some(bridge.span()), problem))?;
            bridge.get_mut().files().for_each(|file| *file = source.resolve(file));
        }
        if let Some(feed) = &mut keys.jetstream {
            let alone = keys.szse.is_empty().then_some(());
            (alone.ok_or("a pipeline that takes [jetstream] can take no [[szse]] too"))
                .and(feed.get_ref().check())
                .map_err(|problem| source.error(Some(feed.span()), problem))?;
            feed.get_mut().files().for_each(|file| *file = source.resolve(file));
        }
        Ok(Self {
            instance: source.convert(&keys.instance, str::parse)?.unwrap_or_default(),
            data_dir: keys.data_dir.map(|dir| source.resolve(&dir)),
            shm_budget: keys.shm_budget.map(|size| size.as_u64() as usize),
            shm_mode: source.convert(&keys.shm_mode, mode)?.unwrap_or(0o640),
            end_of_day: keys.end_of_day,
            journal: keys.journal,
            placement: keys.placement,
            recipe: Recipe::read(source.clone())?,
            layouts: keys.layout,
            szse: keys.szse,
            kdb: keys.kdb,
            bridge: keys.bridge.map(Spanned::into_inner),
            jetstream: keys.jetstream.map(Spanned::into_inner),
            published: keys.tables,
            source,
        })
    }

    /// Reads the file again as a `T`, which has fields only for the sections that it wants.
    pub fn section<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        self.source.parse()
    }

    pub fn text(&self) -> &str {
        self.source.text()
    }

    /// An error that points at these bytes of [`Config::text`].
    pub fn error(
        &self,
        span: Option<std::ops::Range<usize>>,
        message: impl ToString,
    ) -> ConfigError {
        self.source.error(span, message)
    }

    /// Where a path that was written in the file leads.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.source.resolve(path)
    }

    /// `data_dir`, or else this instance's folder among the user's application data.
    pub fn data_dir_or_default(&self) -> Result<PathBuf, ConfigError> {
        let usual = || directories::BaseDirs::new().map(|dirs| dirs.data_dir().join("tickweir"));
        (self.data_dir.clone())
            .or_else(|| usual().map(|dir| dir.join(self.instance.as_str())))
            .ok_or_else(|| self.error(None, "this user has no home folder; set `data_dir`"))
    }
}
