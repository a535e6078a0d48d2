//! One-byte enumerations. They are open: rows come from other processes, so any byte is a value.

use crate::{Cell, ColumnType};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

macro_rules! code {
    ($(#[$doc:meta])* $name:ident { $($(#[$inner:meta])* $constant:ident = $value:literal $label:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
        #[repr(transparent)]
        pub struct $name(pub u8);

        impl $name {
            pub const NULL: Self = Self(0);
            $($(#[$inner])* pub const $constant: Self = Self($value);)+
            /// The labels of codes 1, 2, 3 and so on.
            pub const LABELS: &[&str] = &[$($label),+];

            /// Empty for null and for unknown codes.
            pub fn label(self) -> &'static str {
                Self::LABELS.get(usize::from(self.0).wrapping_sub(1)).unwrap_or(&"")
            }

            pub fn from_label(label: &str) -> Option<Self> {
                let index = Self::LABELS.iter().position(|known| known.eq_ignore_ascii_case(label))?;
                Some(Self(index as u8 + 1))
            }

            /// Whether this is null or has a label.
            #[inline]
            pub const fn is_known(self) -> bool {
                self.0 as usize <= Self::LABELS.len()
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                match self.label() {
                    "" => write!(f, "{}({})", stringify!($name), self.0),
                    label => f.write_str(label),
                }
            }
        }

        impl Cell for $name {
            fn column_type() -> ColumnType {
                ColumnType::Enum(Self::LABELS.iter().map(|&label| label.to_owned()).collect())
            }
        }
    };
}

code! {
    /// What a tick or a restored row does.
    Kind {
        ADD = 1 "add",
        /// Adds quantity to an order already restored. Never an input.
        AMEND = 2 "amend",
        CANCEL = 3 "cancel",
        TRADE = 4 "trade",
        STATUS = 5 "status",
    }
}

code! {
    /// An order's side, or a trade's aggressor (null in auctions).
    Side {
        BUY = 1 "buy",
        SELL = 2 "sell",
    }
}

code! {
    OrderType {
        LIMIT = 1 "limit",
        MARKET = 2 "market",
        /// Takes the best price on its own side.
        OWN_BEST = 3 "own_best",
    }
}

code! {
    Exchange {
        SSE = 1 "sse",
        SZSE = 2 "szse",
    }
}

code! {
    /// A stock's trading phase.
    Phase {
        PRE_OPEN = 1 "pre_open",
        OPENING_AUCTION = 2 "opening_auction",
        CONTINUOUS = 3 "continuous",
        BREAK = 4 "break",
        CLOSING_AUCTION = 5 "closing_auction",
        CLOSED = 6 "closed",
        HALTED = 7 "halted",
    }
}

code! {
    /// An order's class by what it has traded so far; null before its first fill.
    SizeClass {
        SMALL = 1 "small",
        MEDIUM = 2 "medium",
        BIG = 3 "big",
        HUGE = 4 "huge",
    }
}

code! {
    /// Why an input row was not applied.
    Reason {
        /// A value is missing or impossible.
        INVALID = 1 "invalid",
        OVERFLOW = 2 "overflow",
        /// Its sequence number was already applied.
        DUPLICATE = 3 "duplicate",
        /// The window that it belongs to has closed.
        LATE = 4 "late",
        /// A configured capacity is used up.
        LIMIT = 5 "limit",
        /// The pipeline takes no rows of this table or layout.
        UNKNOWN_TABLE = 6 "unknown_table",
    }
}

impl Side {
    /// Null stays null.
    #[inline]
    pub const fn opposite(self) -> Self {
        match self {
            Self::BUY => Self::SELL,
            Self::SELL => Self::BUY,
            other => other,
        }
    }
}

impl Exchange {
    /// From the suffix of a name such as `600519.SH`; null for any other name.
    pub fn of_symbol(name: &[u8]) -> Self {
        match name {
            [.., b'.', b'S', b'H'] => Self::SSE,
            [.., b'.', b'S', b'Z'] => Self::SZSE,
            _ => Self::NULL,
        }
    }

    pub fn suffix(self) -> &'static str {
        match self {
            Self::SSE => ".SH",
            Self::SZSE => ".SZ",
            _ => "",
        }
    }
}

/// The `bool` column type: 0, 1, or null.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(transparent)]
pub struct Flag(pub i8);

impl Flag {
    pub const NULL: Self = Self(i8::MIN);
    pub const FALSE: Self = Self(0);
    pub const TRUE: Self = Self(1);

    #[inline]
    pub const fn is_true(self) -> bool {
        self.0 > 0
    }
}

impl From<bool> for Flag {
    #[inline]
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}
