//! What the client tells its host besides ticks.

use crate::codec::FrameError;
use std::fmt;
use std::time::Duration;
use tickweir_schema::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    RealTime,
    Resend,
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::RealTime { "real-time port" } else { "resend port" })
    }
}

/// Its `Display` form is a line for the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    Connected {
        port: Port,
    },
    /// Also for a failure to connect. `retry` is `None` when the port refused the credentials.
    Disconnected {
        port: Port,
        cause: String,
        retry: Option<Duration>,
    },
    /// A [`Note::Disconnected`] follows.
    BadFrame {
        port: Port,
        error: FrameError,
    },
    ResendAsked {
        channel: i32,
        first: i64,
        last: i64,
    },
    /// The gateway would not or could not resend. It is asked again, ever less often.
    ResendRefused {
        reason: String,
    },
    /// A sound frame that holds an impossible tick. Its number counts as received.
    Undecodable {
        channel: i32,
        seq: i64,
        fault: Fault,
    },
    /// The channel counts from 1 again. This comes before the first tick of the new day.
    NewDay {
        channel: i32,
    },
}

impl Note {
    /// Whether an operator should hear of it.
    pub fn is_warning(&self) -> bool {
        !matches!(self, Self::Connected { .. } | Self::ResendAsked { .. } | Self::NewDay { .. })
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Connected { port } => write!(f, "logged on to the {port}"),
            Self::Disconnected { port, cause, retry: Some(delay) } => {
                write!(f, "{port}: {cause}; trying again in {delay:?}")
            }
            Self::Disconnected { port, cause, retry: None } => {
                write!(f, "{port}: {cause}; not trying again")
            }
            Self::BadFrame { port, error } => write!(f, "{port}: {error}"),
            Self::ResendAsked { channel, first, last } => {
                write!(f, "asked for ticks {first} to {last} of channel {channel}")
            }
            Self::ResendRefused { reason } => write!(f, "the gateway refused a resend: {reason}"),
            Self::Undecodable { channel, seq, fault } => {
                write!(f, "tick {seq} of channel {channel}: {fault}")
            }
            Self::NewDay { channel } => write!(f, "channel {channel} has started a new day"),
        }
    }
}
