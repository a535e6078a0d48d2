//! The handshake, message headers and compression.
//!
//! ```text
//! handshake: user[:password] | capability | 00
//! message:   byte order | kind | compressed | 00 | length, this header included (4 bytes) | value
//! ```

use super::{Order, Reader, Value, WireError};

pub struct Greeting<'a> {
    pub user: &'a [u8],
    pub password: &'a [u8],
    /// The capability to answer with.
    pub capability: u8,
    /// Bytes that the handshake took.
    pub len: usize,
}

impl<'a> Greeting<'a> {
    pub const MAX_BYTES: usize = 1024;
    /// Compression, timestamps and GUIDs, but no message over 2 GB.
    const CAPABILITY: u8 = 3;

    /// `None` until all of it has come.
    pub fn parse(bytes: &'a [u8]) -> Result<Option<Self>, WireError> {
        let Some(end) = memchr::memchr(0, &bytes[..bytes.len().min(Self::MAX_BYTES)]) else {
            return if bytes.len() < Self::MAX_BYTES {
                Ok(None)
            } else {
                Err(WireError::LongHandshake)
            };
        };
        let (credentials, offer, len) = match &bytes[..end] {
            [credentials @ .., offer @ ..b' '] => (credentials, *offer, end + 1),
            // Capability 0 is itself a NUL, and the oldest clients send none at all.
            credentials => (credentials, 0, end + 1 + usize::from(bytes[end..] == [0, 0])),
        };
        let mut parts = credentials.splitn(2, |&byte| byte == b':');
        let (user, password) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        Ok(Some(Self { user, password, capability: offer.min(Self::CAPABILITY), len }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    Async = 0,
    Sync = 1,
    Response = 2,
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub order: Order,
    pub kind: MessageKind,
    pub compressed: bool,
    /// Of the whole message.
    pub len: usize,
}

impl Header {
    pub const BYTES: usize = 8;

    #[inline]
    pub fn parse(bytes: &[u8; Self::BYTES]) -> Result<Self, WireError> {
        let [order @ 0..=1, kind @ 0..=2, compressed @ 0..=1, 0, len @ ..] = *bytes else {
            return Err(WireError::BadHeader);
        };
        let order = if order == 1 { Order::Little } else { Order::Big };
        let kind =
            [MessageKind::Async, MessageKind::Sync, MessageKind::Response][usize::from(kind)];
        let len = u32::from_le_bytes(order.little(len)) as usize;
        if len < Self::BYTES {
            return Err(WireError::BadHeader);
        }
        Ok(Self { order, kind, compressed: compressed == 1, len })
    }

    /// The value in this header's `body`. If compressed, it is expanded into `scratch`, unless the
    /// message would then have more than `limit` bytes.
    #[inline]
    pub fn value<'a>(
        &self,
        mut body: &'a [u8],
        limit: usize,
        scratch: &'a mut Vec<u8>,
    ) -> Result<Value<'a>, WireError> {
        if self.compressed {
            let (len, tokens) = body.split_first_chunk().ok_or(WireError::BadCompression)?;
            let bytes = u32::from_le_bytes(self.order.little(*len)) as usize;
            if bytes > limit {
                return Err(WireError::TooLarge { bytes, limit });
            }
            (bytes.checked_sub(Self::BYTES).and_then(|len| expand(tokens, len, scratch)))
                .ok_or(WireError::BadCompression)?;
            body = scratch;
        }
        let mut reader = Reader::new(body, self.order);
        let value = reader.value()?;
        if reader.rest().is_empty() { Ok(value) } else { Err(WireError::Surplus) }
    }
}

/// Each flag bit says whether a token is a literal or a copy. A copy names its source by a slot,
/// under which the latest pair of output bytes with that XOR was filed.
fn expand(tokens: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    let mut tokens = tokens.iter().copied();
    let (mut slots, mut unfiled, mut flags) = ([0; 256], 0, 1_u32);
    out.clear();
    while out.len() < len {
        if flags == 1 {
            flags = 0x100 | u32::from(tokens.next()?);
        }
        let (is_copy, start) = (flags & 1 == 1, out.len());
        flags >>= 1;
        if is_copy {
            let (source, count) = (slots[usize::from(tokens.next()?)], usize::from(tokens.next()?));
            for position in source..source + count + 2 {
                out.push(*out.get(position)?);
            }
        } else {
            out.push(tokens.next()?);
        }
        for position in unfiled..start + usize::from(is_copy) {
            slots[usize::from(out[position] ^ out[position + 1])] = position;
        }
        unfiled = if is_copy { out.len() } else { start };
    }
    (out.len() == len).then_some(())
}
