//! The sections `[bridge]` and `[jetstream]`.

use crate::Channels;
use async_nats::ServerAddr;
use bytesize::ByteSize;
use jiff::civil::Date;
use serde::Deserialize;
use std::num::NonZeroU8;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Declares both sections with the keys that they share. Serde's `flatten` would do it at the cost
/// of unknown keys' errors, and of every error's place in the file.
macro_rules! sections {
    (shared $shared:tt $($(#[$doc:meta])* $name:ident $own:tt)+) => {
        sections!(@access $shared);
        $(sections!(@section $(#[$doc])* $name $shared $own);)+
    };
    (@access { $($(#[$attribute:meta])* $key:ident: $kind:ty,)+ }) => {
        /// How to reach a stream.
        pub(crate) struct Access { $(pub $key: $kind,)+ }
    };
    (@section $(#[$doc:meta])* $name:ident
        { $($(#[$attribute:meta])* $key:ident: $kind:ty,)+ } { $($own:tt)+ }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name { $($(#[$attribute])* $key: $kind,)+ $($own)+ }

        impl $name {
            pub(crate) fn access(&self) -> Access {
                Access { $($key: self.$key.clone(),)+ }
            }

            /// The paths, for the caller to resolve.
            pub fn files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
                let Self { password_file, token_file, nkey_file, credentials_file, .. } = self;
                [password_file, token_file, nkey_file, credentials_file]
                    .into_iter()
                    .chain([&mut self.ca_file, &mut self.cert_file, &mut self.key_file])
                    .flatten()
            }

            /// What is wrong with the keys taken together.
            pub fn check(&self) -> Result<(), &'static str> {
                self.access().check()
            }
        }
    };
}

sections! {
    shared {
        #[serde(deserialize_with = "servers")]
        servers: Vec<ServerAddr>,
        #[serde(default)]
        stream: StreamName,
        user: Option<String>,
        password_file: Option<PathBuf>,
        token_file: Option<PathBuf>,
        nkey_file: Option<PathBuf>,
        credentials_file: Option<PathBuf>,
        ca_file: Option<PathBuf>,
        cert_file: Option<PathBuf>,
        key_file: Option<PathBuf>,
    }

    /// Where `tickweir bridge` publishes.
    BridgeConfig {
        /// The first day that a stream which has never had one gets. The default is the newest.
        #[serde(default, deserialize_with = "date")]
        pub(crate) from: Option<Date>,
        /// These shape a stream that the bridge has to create.
        pub(crate) replicas: Option<NonZeroU8>,
        #[serde(default = "three_days", with = "jiff::fmt::serde::unsigned_duration::required")]
        pub(crate) max_age: Duration,
        pub(crate) max_bytes: Option<ByteSize>,
    }

    /// The stream that a downstream pipeline takes as its feed.
    FeedConfig {
        /// The earliest day to take. The default for a first start is the newest.
        #[serde(default, deserialize_with = "date")]
        pub(crate) from: Option<Date>,
        #[serde(default)]
        pub channels: Channels,
    }
}

/// A TOML date, or the same in quotes.
fn date<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Date>, D::Error> {
    let value = toml::Value::deserialize(input)?;
    let bare = value.as_datetime().map(ToString::to_string);
    let date = bare.as_deref().or(value.as_str()).and_then(|text| text.parse().ok());
    date.map(Some).ok_or_else(|| serde::de::Error::custom("write a date, such as 2024-01-02"))
}

fn three_days() -> Duration {
    Duration::from_hours(72)
}

impl Access {
    fn check(&self) -> Result<(), &'static str> {
        let secrets =
            [&self.password_file, &self.token_file, &self.nkey_file, &self.credentials_file];
        if self.servers.is_empty() {
            Err("`servers` must name at least one")
        } else if self.user.is_some() != self.password_file.is_some() {
            Err("`user` and `password_file` go together")
        } else if self.cert_file.is_some() != self.key_file.is_some() {
            Err("`cert_file` and `key_file` go together")
        } else if secrets.into_iter().flatten().count() > 1 {
            Err("give one of `password_file`, `token_file`, `nkey_file` and `credentials_file`")
        } else {
            Ok(())
        }
    }

    pub fn client_certificate(&self) -> Option<(&Path, &Path)> {
        self.cert_file.as_deref().zip(self.key_file.as_deref())
    }
}

/// One address or a list. No error quotes them, since one may hold a secret by mistake.
fn servers<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<ServerAddr>, D::Error> {
    let address = |value: &toml::Value| match value.as_str() {
        Some(text) if text.contains('@') => {
            Err("a secret has no place in an address; use `password_file` or `token_file`")
        }
        text => (text.and_then(|text| text.parse::<ServerAddr>().ok()))
            .filter(|address| !address.is_websocket())
            .ok_or("write HOST:PORT, nats://HOST:PORT or tls://HOST:PORT"),
    };
    let value = toml::Value::deserialize(input)?;
    let list = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
    list.iter().map(address).collect::<Result<_, _>>().map_err(serde::de::Error::custom)
}

/// Also the first token of its subjects, and the name of a file.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct StreamName(pub String);

impl Default for StreamName {
    fn default() -> Self {
        Self("tickweir".to_owned())
    }
}

impl TryFrom<String> for StreamName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        ((1..=64).contains(&text.len()) && text.chars().all(is_plain))
            .then_some(Self(text))
            .ok_or("a stream's name has 1 to 64 letters, digits, `-` and `_`")
    }
}
