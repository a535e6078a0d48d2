//! What is wrong with a configuration, and where.

use std::ops::Range;

pub(crate) type Span = Option<Range<usize>>;
pub(crate) type Result<T, E = PlanError> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct PlanError {
    pub message: String,
    /// Bytes of the TOML text.
    pub span: Option<Range<usize>>,
}

impl PlanError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), span: None }
    }

    /// Points at `span`, unless the error already has a place.
    pub fn at(self, span: &Option<Range<usize>>) -> Self {
        Self { span: self.span.or_else(|| span.clone()), ..self }
    }
}

/// Returns an error with no place; a caller that knows the place adds it.
macro_rules! bail {
    ($($format:tt)+) => { return Err($crate::PlanError::new(format!($($format)+))) };
}
pub(crate) use bail;

/// Names for a message, such as "`a`, `b`".
pub(crate) fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted: Vec<_> = names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect();
    quoted.join(", ")
}
