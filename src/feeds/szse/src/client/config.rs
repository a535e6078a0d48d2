//! A `[[szse]]` section of the configuration.

use super::ClientError;
use crate::codec::{Chars, Logon};
use serde::Deserialize;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// It names where the password is kept, and never holds it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientConfig {
    /// The gateway's real-time port, as `host:port`.
    pub address: String,
    /// Its resend port. Without one, lost ticks stay lost.
    pub resend_address: Option<String>,
    #[serde(default = "default_sender")]
    pub sender_comp_id: String,
    #[serde(default = "default_target")]
    pub target_comp_id: String,
    #[serde(default = "default_heartbeat")]
    pub heartbeat_seconds: u16,
    /// The environment variable that holds the password.
    pub password_env: Option<String>,
    /// The file that holds it.
    pub password_file: Option<PathBuf>,
    /// The channels to take; all, if empty.
    #[serde(default)]
    pub channels: Vec<u16>,
}

fn default_sender() -> String {
    "VSS".to_owned()
}

fn default_target() -> String {
    "MDGW".to_owned()
}

fn default_heartbeat() -> u16 {
    3
}

fn invalid(key: &'static str, problem: impl Into<String>) -> ClientError {
    ClientError::Config { key, problem: problem.into() }
}

fn fitted<const N: usize>(key: &'static str, text: &[u8]) -> Result<Chars<N>, ClientError> {
    Chars::new(text)
        .ok_or_else(|| invalid(key, format!("gives more than the {N} bytes that a logon holds")))
}

impl ClientConfig {
    /// With every other setting at its default.
    pub fn new(address: impl ToString) -> Self {
        Self {
            address: address.to_string(),
            resend_address: None,
            sender_comp_id: default_sender(),
            target_comp_id: default_target(),
            heartbeat_seconds: default_heartbeat(),
            password_env: None,
            password_file: None,
            channels: Vec::new(),
        }
    }

    /// Finds, without connecting, whatever would make [`run`](crate::run) refuse these settings.
    pub fn check(&self) -> Result<(), ClientError> {
        self.logon().map(drop)
    }

    pub(super) fn logon(&self) -> Result<Logon, ClientError> {
        let addresses =
            [("address", Some(&self.address)), ("resend_address", self.resend_address.as_ref())];
        let has_port = |address: &str| {
            let parts = address.rsplit_once(':');
            parts.is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
        };
        for (key, address) in addresses {
            if let Some(address) = address.filter(|address| !has_port(address)) {
                return Err(invalid(key, format!("must be host:port, not `{address}`")));
            }
        }
        if self.heartbeat_seconds == 0 {
            return Err(invalid("heartbeat_seconds", "must be at least 1"));
        }
        Ok(Logon {
            sender: fitted("sender_comp_id", self.sender_comp_id.as_bytes())?,
            target: fitted("target_comp_id", self.target_comp_id.as_bytes())?,
            heartbeat_seconds: i32::from(self.heartbeat_seconds).into(),
            password: self.password()?,
            version: Logon::VERSION,
        })
    }

    fn password(&self) -> Result<Chars<16>, ClientError> {
        let (key, password) = match (&self.password_env, &self.password_file) {
            (None, None) => return Ok(Chars::BLANK),
            (Some(_), Some(_)) => return Err(invalid("password_env", "excludes `password_file`")),
            (Some(variable), None) => {
                // The name stays out of the message, in case it is the password itself.
                let unset = || invalid("password_env", "names a variable that is not set");
                ("password_env", std::env::var_os(variable).ok_or_else(unset)?.into_vec())
            }
            (None, Some(path)) => {
                let unreadable =
                    |error| invalid("password_file", format!("{}: {error}", path.display()));
                ("password_file", std::fs::read(path).map_err(unreadable)?)
            }
        };
        // An editor's byte-order mark or line end would cost a failed logon, or a locked account.
        let password = password.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&password);
        fitted(key, password.trim_ascii_end())
    }
}
