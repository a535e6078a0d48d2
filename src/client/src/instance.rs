//! The name that a pipeline and its clients meet under.

use crate::Error;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

pub(crate) const SHM: &str = "/dev/shm";

/// Its segments are `/dev/shm/tickweir.NAME.PART`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance(String);

impl Instance {
    pub fn path(&self, part: &str) -> PathBuf {
        [SHM, &self.file_name(part)].iter().collect()
    }

    /// The files that it has now.
    pub fn files(&self) -> Vec<PathBuf> {
        let parts = ["lock", "tables", "push", "input"].into_iter();
        parts.map(|part| self.path(part)).filter(|path| path.exists()).collect()
    }

    pub(crate) fn file_name(&self, part: &str) -> String {
        format!("tickweir.{}.{part}", self.0)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Instance {
    fn default() -> Self {
        Self("default".to_owned())
    }
}

impl FromStr for Instance {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if (1..=64).contains(&name.len()) && name.bytes().all(allowed) {
            Ok(Self(name.to_owned()))
        } else {
            Err(Error::BadInstance(name.to_owned()))
        }
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}
