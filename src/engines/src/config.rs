//! The `[[engine]]` and `[[function]]` sections, with the place of every value.

use crate::error::{PlanError, Result, Span, bail, listed};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, value::MapAccessDeserializer};
use std::collections::BTreeMap;
use std::fmt;
use toml::Spanned;

/// One `[[engine]]` section. Its keys depend on its `kind`, so [`crate::Plan::compile`] checks them.
#[derive(Clone, Debug, Deserialize)]
pub struct EngineConfig(Spanned<BTreeMap<Spanned<String>, Setting>>);

/// One `[[function]]` section: a named expression over its arguments.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FunctionConfig {
    pub name: Spanned<String>,
    #[serde(default, alias = "params", alias = "parameters", alias = "arguments")]
    pub args: Vec<String>,
    #[serde(alias = "expr", alias = "expression")]
    pub body: Spanned<String>,
}

/// The form in which names are compared, so that `acceptedDelay` is `accepted_delay`.
pub(crate) fn folded(name: &str) -> String {
    name.chars().filter(|&letter| letter != '_').flat_map(char::to_lowercase).collect()
}

/// DolphinDB's names for keys that have shorter ones here.
const SYNONYMS: &[(&str, &str)] = &[
    ("keyColumn", "by"),
    ("matchingColumn", "by"),
    ("timeColumn", "time"),
    ("metrics", "select"),
    ("windowSize", "window"),
    ("forceTriggerTime", "force_trigger"),
    ("forceTriggerSessionEndTime", "force_trigger_session_end"),
    ("sessionGap", "gap"),
    ("triggeringPattern", "trigger"),
    ("contextByColumn", "group_by"),
    ("keyPurgeFilter", "purge"),
    ("delayedTime", "delay"),
    ("maxDelayedTime", "max_delay"),
    ("rightTimeColumn", "right_time"),
    ("isInnerJoin", "inner"),
];

fn canonical(key: &str) -> String {
    let key = folded(key);
    SYNONYMS
        .iter()
        .find(|(other, _)| other.eq_ignore_ascii_case(&key))
        .map_or(key, |(_, own)| folded(own))
}

impl EngineConfig {
    /// The name of the output table.
    pub fn name(&self) -> Option<&str> {
        self.get("name")?.text().ok()
    }

    pub(crate) fn span(&self) -> Span {
        Some(self.0.span())
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Setting> {
        let key = folded(key);
        self.0
            .get_ref()
            .iter()
            .find(|(name, _)| canonical(name.get_ref()) == key)
            .map(|entry| entry.1)
    }

    pub(crate) fn require(&self, key: &str) -> Result<&Setting> {
        self.get(key)
            .ok_or_else(|| PlanError::new(format!("this engine needs `{key}`")).at(&self.span()))
    }

    /// Reads a key that may be absent.
    pub(crate) fn read<'a, T>(
        &'a self,
        key: &str,
        reader: impl FnOnce(&'a Setting) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key)
            .map(|value| reader(value).map_err(|error| error.at(&value.span())))
            .transpose()
    }

    pub(crate) fn flag(&self, key: &str, default: bool) -> Result<bool> {
        Ok(self.read(key, Setting::flag)?.unwrap_or(default))
    }

    /// The items of a key that may be absent.
    pub(crate) fn items(&self, key: &str) -> &[Setting] {
        self.get(key).map_or(&[], Setting::items)
    }

    /// One of `choices`, of which the first is the default.
    pub(crate) fn choice(&self, key: &str, choices: &[&'static str]) -> Result<&'static str> {
        Ok(self.read(key, |value| value.choice(choices))?.unwrap_or(choices[0]))
    }

    /// The same, where a flag of DolphinDB's may pick the second of two.
    pub(crate) fn either(
        &self,
        key: &str,
        choices: [&'static str; 2],
        flag: &str,
    ) -> Result<&'static str> {
        match self.read(flag, Setting::flag)? {
            Some(_) if self.get(key).is_some() => {
                Err(self.error(flag, format!("`{key}` already says this")))
            }
            Some(is_second) => Ok(choices[usize::from(is_second)]),
            None => self.choice(key, &choices),
        }
    }

    /// An error that points at the value of `key`.
    pub(crate) fn error(&self, key: &str, message: impl Into<String>) -> PlanError {
        PlanError::new(message).at(&self.get(key).map_or(self.span(), Setting::span))
    }

    pub(crate) fn check_keys(&self, kind: &str, known: &[&str]) -> Result<()> {
        let mut seen = Vec::new();
        for key in self.0.get_ref().keys() {
            let name = canonical(key.get_ref());
            let message = if seen.contains(&name) {
                format!("`{key}` is set twice")
            } else if known.iter().any(|known| folded(known) == name) {
                seen.push(name);
                continue;
            } else {
                format!("unknown key `{key}`; a `{kind}` engine takes {}", listed(known))
            };
            return Err(PlanError::new(message).at(&Some(key.span())));
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Setting(Spanned<Plain>);

#[derive(Clone, Debug)]
pub(crate) enum Plain {
    Flag(bool),
    Int(i64),
    Float(f64),
    Text(String),
    List(Vec<Setting>),
}

impl Setting {
    pub fn plain(&self) -> &Plain {
        self.0.get_ref()
    }

    pub fn span(&self) -> Span {
        Some(self.0.span())
    }

    pub fn error(&self, message: impl Into<String>) -> PlanError {
        PlanError::new(message).at(&self.span())
    }

    pub fn text(&self) -> Result<&str> {
        match self.plain() {
            Plain::Text(text) => Ok(text),
            _ => Err(self.error("expected text in quotes")),
        }
    }

    pub fn flag(&self) -> Result<bool> {
        match self.plain() {
            Plain::Flag(flag) => Ok(*flag),
            _ => Err(self.error("expected true or false")),
        }
    }

    pub fn count(&self) -> Result<usize> {
        match self.plain() {
            Plain::Int(count @ 1..=1_000_000_000) => Ok(*count as usize),
            _ => Err(self.error("expected a whole number from 1 to 1000000000")),
        }
    }

    /// A lone value counts as a list of one.
    pub fn items(&self) -> &[Setting] {
        match self.plain() {
            Plain::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn is(&self, word: &str) -> bool {
        self.text().is_ok_and(|text| folded(text) == folded(word))
    }

    pub fn choice(&self, choices: &[&'static str]) -> Result<&'static str> {
        match choices.iter().find(|choice| self.is(choice)) {
            Some(choice) => Ok(choice),
            None => bail!("expected one of {}", listed(choices)),
        }
    }
}

impl<'de> Deserialize<'de> for Plain {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PlainVisitor)
    }
}

// Written out because an untagged enum would lose the places of a list's items.
struct PlainVisitor;

impl<'de> de::Visitor<'de> for PlainVisitor {
    type Value = Plain;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, a number, a boolean or a list")
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Plain, E> {
        Ok(Plain::Flag(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Plain, E> {
        Ok(Plain::Int(number))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Plain, E> {
        Ok(Plain::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Plain, E> {
        Ok(Plain::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Plain, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Plain::List)
    }

    /// TOML hands over a bare time, such as `09:30:00`, as a map.
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Plain, A::Error> {
        toml::value::Datetime::deserialize(MapAccessDeserializer::new(map))
            .map(|time| Plain::Text(time.to_string()))
            .map_err(|_| de::Error::invalid_type(de::Unexpected::Map, &self))
    }
}
