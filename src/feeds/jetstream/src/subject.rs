//! Subjects, and the choice among them.

use serde::Deserialize;
use std::fmt;
use tickweir_schema::{Exchange, NULL_I32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Each takes a consumer, and so up to two megabytes of the server's buffer for the connection.
const MAX_FILTERS: usize = 30;

/// An exchange's channel. Both exchanges' ticks that have none share one, which is null throughout,
/// because such stocks' clocks follow one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Channel {
    pub number: i32,
    pub exchange: Exchange,
    reserved: [u8; 3],
}

impl Channel {
    pub fn new(exchange: Exchange, number: i32) -> Self {
        let exchange = if number == NULL_I32 { Exchange::NULL } else { exchange };
        Self { number, exchange, reserved: [0; 3] }
    }
}

/// The subject, after the stream's name.
impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Filter { exchange: Some(self.exchange), number: Some(self.number) }.fmt(f)
    }
}

/// `None` matches anything.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Filter {
    exchange: Option<Exchange>,
    number: Option<i32>,
}

impl Filter {
    fn matches(&self, channel: Channel) -> bool {
        self.exchange.is_none_or(|exchange| exchange == channel.exchange)
            && self.number.is_none_or(|number| number == channel.number)
    }
}

impl TryFrom<String> for Filter {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const FORM: &str = "write an exchange or a channel: \"sse\", \"szse.2011\" or \"none\"";
        let text = text.to_ascii_lowercase();
        let (exchange, number) = text.split_once('.').unwrap_or((&text, "*"));
        let exchange = match exchange {
            "sse" => Exchange::SSE,
            "szse" => Exchange::SZSE,
            _ if text == "none" => Exchange::NULL,
            _ => return Err(FORM),
        };
        let number = match number {
            "*" => None,
            digits => Some(digits.parse().ok().filter(|&number| number >= 0).ok_or(FORM)?),
        };
        Ok(Self { exchange: Some(exchange), number })
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.exchange {
            None => "*.",
            Some(Exchange::SSE) => "sse.",
            Some(Exchange::SZSE) => "szse.",
            Some(_) => return f.write_str("no.channel"),
        })?;
        match self.number {
            None => f.write_str("*"),
            Some(number) => number.fmt(f),
        }
    }
}

/// The channels that a feed takes. The default is all.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Vec<Filter>")]
pub struct Channels(Vec<Filter>);

impl Default for Channels {
    fn default() -> Self {
        Self(vec![Filter { exchange: None, number: None }])
    }
}

impl TryFrom<Vec<Filter>> for Channels {
    type Error = String;

    fn try_from(mut filters: Vec<Filter>) -> Result<Self, String> {
        // A whole exchange comes first, and absorbs its channels.
        filters.sort_by_key(|filter| (filter.exchange.map(|exchange| exchange.0), filter.number));
        filters.dedup_by(|later, first| {
            later == first || (later.exchange == first.exchange && first.number.is_none())
        });
        match filters.len() {
            1..=MAX_FILTERS => Ok(Self(filters)),
            _ => Err(format!("list from 1 to {MAX_FILTERS}, or leave `channels` out to take all")),
        }
    }
}

impl Channels {
    pub(crate) fn filters(&self) -> &[Filter] {
        &self.0
    }

    /// The filter that takes `channel`.
    pub(crate) fn find(&self, channel: Channel) -> Option<usize> {
        self.0.iter().position(|filter| filter.matches(channel))
    }

    /// The same for lists that differ only in order or repetition.
    pub(crate) fn digest(&self) -> u32 {
        crc32fast::hash(self.0.iter().map(|one| format!("{one},")).collect::<String>().as_bytes())
    }
}
