//! kdb+ IPC. Values are read in place, in either byte order, and written little-endian.

mod frame;
mod kind;
mod value;
mod vector;
mod write;

pub use frame::{Greeting, Header, MessageKind};
pub use kind::Type;
pub use value::{List, MAX_DEPTH, Reader, Value};
pub use vector::Vector;
pub use write::Put;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Little,
    Big,
}

impl Order {
    /// A number's bytes, little-endian.
    #[inline(always)]
    fn little<const N: usize>(self, mut bytes: [u8; N]) -> [u8; N] {
        if self == Self::Big {
            bytes.reverse();
        }
        bytes
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error("it ends in the middle of a value")]
    Truncated,
    #[error("bytes follow its value")]
    Surplus,
    #[error("q type {0} is unknown")]
    UnknownType(i8),
    #[error("values are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("a table is not names with as many columns")]
    BadTable,
    #[error("its header is not kdb+ IPC")]
    BadHeader,
    #[error("it has {bytes} bytes, and `max_message` is {limit}")]
    TooLarge { bytes: usize, limit: usize },
    #[error("its compression is damaged")]
    BadCompression,
    #[error("the handshake is longer than {} bytes", Greeting::MAX_BYTES)]
    LongHandshake,
}

/// The type bytes of values that are neither atoms nor vectors.
mod code {
    pub const LIST: i8 = 0;
    pub const TABLE: i8 = 98;
    pub const DICTIONARY: i8 = 99;
    pub const LAMBDA: i8 = 100;
    /// Primitive 0 is the generic null.
    pub const UNARY: i8 = 101;
    pub const BINARY: i8 = 102;
    pub const TERNARY: i8 = 103;
    pub const PROJECTION: i8 = 104;
    pub const COMPOSITION: i8 = 105;
    pub const FIRST_ITERATOR: i8 = 106;
    pub const LAST_ITERATOR: i8 = 111;
    pub const SORTED_DICTIONARY: i8 = 127;
    pub const ERROR: i8 = -128;
}
