//! The text of a configuration, and errors that point into it.

use miette::{NamedSource, SourceSpan};
use serde::de::DeserializeOwned;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use toml::Spanned;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{message}")]
pub struct ConfigError {
    /// Starts with the file, line and column.
    message: String,
    #[source_code]
    text: Arc<NamedSource<Arc<str>>>,
    #[label]
    span: Option<SourceSpan>,
}

#[derive(Clone, Debug)]
pub(crate) struct Source {
    path: PathBuf,
    text: Arc<str>,
}

impl Source {
    pub fn new(path: &Path, text: &str) -> Self {
        Self { path: path.to_owned(), text: text.into() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        toml::from_str(&self.text).map_err(|error| self.error(error.span(), error.message()))
    }

    /// Converts an optional text value, and blames it if that fails.
    pub fn convert<T, E: ToString>(
        &self,
        value: &Option<Spanned<String>>,
        convert: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, ConfigError> {
        let blamed = |value: &Spanned<String>| {
            convert(value.as_ref()).map_err(|error| self.error(Some(value.span()), error))
        };
        value.as_ref().map(blamed).transpose()
    }

    pub fn error(&self, span: Option<Range<usize>>, message: impl ToString) -> ConfigError {
        let (name, message) = (self.path.display().to_string(), message.to_string());
        let message = match span.as_ref().and_then(|span| self.text.get(..span.start)) {
            Some(before) => {
                let line = before.split('\n').count();
                let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
                format!("{name}:{line}:{column}: {message}")
            }
            None => format!("{name}: {message}"),
        };
        let text = Arc::new(NamedSource::new(name, without_secrets(&self.text).into()));
        ConfigError { message, text, span: span.map(Into::into) }
    }
}

/// A secret has no place in the file, but one written there by mistake must not reach a log.
/// Every byte keeps its offset.
fn without_secrets(text: &str) -> String {
    const KEYS: [&str; 6] = ["password", "pass", "token", "nkey", "seed", "credentials"];
    let mask = |line: &str| {
        let value = |key| {
            let mut ends = line.match_indices(key).map(|(at, _)| at + str::len(key));
            let end = ends.find(|&end| line[end..].trim_start().starts_with('='))?;
            Some(end..line.trim_end().len())
        };
        // As in `"nats://user:password@host"`.
        let in_address =
            line.find(['"', '\'']).zip(line.rfind('@')).map(|(quote, at)| quote + 1..at);
        let mut masked = line.to_owned();
        for secret in KEYS.map(value).into_iter().chain([in_address]).flatten() {
            if !secret.is_empty() {
                masked.replace_range(secret.clone(), &"*".repeat(secret.len()));
            }
        }
        masked
    };
    text.split_inclusive('\n').map(mask).collect()
}
