//! Message bodies, laid out as they travel.

use super::frame::{Frame, FrameError};
use std::fmt;
use zerocopy::big_endian::{I32, I64, U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Text padded on the right with spaces.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Chars<const N: usize>(pub [u8; N]);

impl<const N: usize> Chars<N> {
    pub const BLANK: Self = Self([b' '; N]);

    /// `None` if `text` does not fit.
    #[inline]
    pub fn new(text: impl AsRef<[u8]>) -> Option<Self> {
        let (text, mut chars) = (text.as_ref(), Self::BLANK);
        chars.0.get_mut(..text.len())?.copy_from_slice(text);
        Some(chars)
    }

    /// Without the padding, which some senders make of NULs.
    #[inline]
    pub fn trimmed(&self) -> &[u8] {
        let last = self.0.iter().rposition(|byte| !matches!(byte, b' ' | 0));
        &self.0[..last.map_or(0, |last| last + 1)]
    }
}

impl<const N: usize> fmt::Display for Chars<N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(self.trimmed()))
    }
}

pub trait Body: IntoBytes + Immutable {
    /// The frame's MsgType.
    const KIND: u32;
}

macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident = $kind:literal, $bytes:literal bytes { $($fields:tt)* })+) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
            #[repr(C)]
            pub struct $name { $($fields)* }
            const _: () = assert!(size_of::<$name>() == $bytes);

            impl Body for $name {
                const KIND: u32 = $kind;
            }
        )+

        /// No message is `Debug`, since a logon holds the password.
        #[derive(Clone, Copy)]
        pub enum Message<'a> {
            $($name(&'a $name),)+
            /// Snapshots, announcements and whatever else this crate has no use for.
            Other,
        }

        impl<'a> Message<'a> {
            pub(super) fn is_known(kind: u32) -> bool {
                matches!(kind, $($kind)|+)
            }

            /// Ignores surplus bytes, which a later version's extra fields would be.
            #[inline]
            pub fn parse(Frame { kind, body }: Frame<'a>) -> Result<Self, FrameError> {
                let too_short = FrameError::TooShort { kind, length: body.len() };
                Ok(match kind {
                    $($kind => Self::$name($name::ref_from_prefix(body).map_err(|_| too_short)?.0),)+
                    _ => Self::Other,
                })
            }
        }
    };
}

messages! {
    Logon = 1, 92 bytes {
        pub sender: Chars<20>,
        pub target: Chars<20>,
        pub heartbeat_seconds: I32,
        pub password: Chars<16>,
        pub version: Chars<32>,
    }

    Logout = 2, 204 bytes {
        pub status: I32,
        pub text: Chars<200>,
    }

    Heartbeat = 3, 0 bytes {}

    /// The answer to a malformed request.
    Reject = 8, 74 bytes {
        pub seq: I64,
        pub kind: U32,
        pub id: Chars<10>,
        pub reason: U16,
        pub text: Chars<50>,
    }

    /// Asks for ticks `first..=last` again; sent back with a status after the last of them.
    Resend = 390_094, 44 bytes {
        pub subject: u8,
        pub channel: U16,
        pub first: I64,
        /// Zero means all that the gateway holds.
        pub last: I64,
        pub news_id: Chars<8>,
        pub status: u8,
        pub text: Chars<16>,
    }

    ChannelHeartbeat = 390_095, 12 bytes {
        pub channel: U16,
        pub last_seq: I64,
        /// 1 once the channel has finished for the day.
        pub ended: U16,
    }

    /// A trade or a cancel. Prices are in 0.0001 CNY and quantities in hundredths of a share.
    Execution = 300_191, 66 bytes {
        pub channel: U16,
        pub seq: I64,
        pub stream: Chars<3>,
        pub buy_order: I64,
        pub sell_order: I64,
        pub code: Chars<8>,
        pub source: Chars<4>,
        pub price: I64,
        pub qty: I64,
        pub exec_type: u8,
        /// Decimal `YYYYMMDDHHMMSSsss` in Beijing.
        pub time: I64,
    }

    /// An order, whose number is its `seq`. Units are as in an [`Execution`].
    Order = 300_192, 51 bytes {
        pub channel: U16,
        pub seq: I64,
        pub stream: Chars<3>,
        pub code: Chars<8>,
        pub source: Chars<4>,
        pub price: I64,
        pub qty: I64,
        pub side: u8,
        pub time: I64,
        pub order_type: u8,
    }
}

impl Logon {
    pub const VERSION: Chars<32> = Chars(*b"1.02                            ");
}

impl Logout {
    pub const COMPLETE: i32 = 4;
    pub const BAD_CREDENTIALS: i32 = 5;
    pub const LOCKED: i32 = 6;
    pub const WRONG_TIME_OF_DAY: i32 = 7;
    pub const PASSWORD_EXPIRED: i32 = 8;
    pub const INVALID_MESSAGE: i32 = 102;

    pub fn new(status: i32) -> Self {
        Self { status: status.into(), text: Chars::BLANK }
    }
}

impl Resend {
    /// The `subject` of a request for ticks.
    pub const TICKS: u8 = 1;

    pub const COMPLETE: u8 = 1;
    pub const PARTIAL: u8 = 2;
    pub const FORBIDDEN: u8 = 3;
    pub const UNAVAILABLE: u8 = 4;

    pub fn request(channel: u16, first: i64, last: i64) -> Self {
        Self {
            subject: Self::TICKS,
            channel: channel.into(),
            first: first.into(),
            last: last.into(),
            news_id: Chars::BLANK,
            status: 0,
            text: Chars::BLANK,
        }
    }
}
