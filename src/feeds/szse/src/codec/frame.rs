//! `MsgType u32, BodyLength u32, body, Checksum u32`, all big-endian.

use super::message::{Body, Message};
use zerocopy::FromBytes;
use zerocopy::big_endian::U32;

const HEADER_BYTES: usize = 8;
const TRAILER_BYTES: usize = 4;

/// After any of these the stream's framing is lost, and only a new connection finds it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a frame of type {kind} claims a body of {length} bytes")]
    TooLong { kind: u32, length: usize },
    #[error("a frame of type {kind} has a body of only {length} bytes")]
    TooShort { kind: u32, length: usize },
    #[error("a frame of type {kind} fails its checksum")]
    Checksum { kind: u32 },
}

/// A frame whose checksum holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub kind: u32,
    pub body: &'a [u8],
}

/// The sum of the bytes, modulo 256.
#[inline]
pub fn checksum(bytes: &[u8]) -> u8 {
    let sum = |bytes: &[u8]| bytes.iter().fold(0, |sum: u8, &byte| sum.wrapping_add(byte));
    let Some(last) = bytes.last_chunk::<16>() else { return sum(bytes) };
    // Sixteen sums at once. The odd bytes come from the last sixteen, masked, with no loop.
    let (blocks, odd) = bytes.as_chunks::<16>();
    let mask = &const { [[0_u8; 16], [0xff; 16]] }.as_flattened()[odd.len()..][..16];
    let mut lanes: [u8; 16] = std::array::from_fn(|lane| last[lane] & mask[lane]);
    for block in blocks {
        lanes = std::array::from_fn(|lane| lanes[lane].wrapping_add(block[lane]));
    }
    sum(&lanes)
}

impl<'a> Frame<'a> {
    /// Announcements carry whole files.
    pub const MAX_BODY_BYTES: usize = 64 << 20;
    /// Leaves room for fields that a later version appends, yet catches a damaged length at once.
    pub const MAX_KNOWN_BODY_BYTES: usize = 512;

    /// Takes the first frame off `bytes`, or gives `None` until all of it is there.
    #[inline]
    pub fn take(bytes: &mut &'a [u8]) -> Result<Option<Self>, FrameError> {
        let Ok(([kind, length], _)) = <[U32; 2]>::read_from_prefix(bytes) else {
            return Ok(None);
        };
        let (kind, length) = (kind.get(), length.get() as usize);
        if length > Self::MAX_KNOWN_BODY_BYTES
            && (length > Self::MAX_BODY_BYTES || Message::is_known(kind))
        {
            return Err(FrameError::TooLong { kind, length });
        }
        let Some((summed, rest)) = bytes.split_at_checked(HEADER_BYTES + length) else {
            return Ok(None);
        };
        let Some((trailer, rest)) = rest.split_first_chunk::<TRAILER_BYTES>() else {
            return Ok(None);
        };
        if u32::from_be_bytes(*trailer) != checksum(summed).into() {
            return Err(FrameError::Checksum { kind });
        }
        *bytes = rest;
        Ok(Some(Self { kind, body: &summed[HEADER_BYTES..] }))
    }

    #[inline]
    pub fn of<B: Body>(body: &'a B) -> Self {
        Self { kind: B::KIND, body: body.as_bytes() }
    }

    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&self.kind.to_be_bytes());
        out.extend_from_slice(&(self.body.len() as u32).to_be_bytes());
        out.extend_from_slice(self.body);
        let sum = u32::from(checksum(&out[start..]));
        out.extend_from_slice(&sum.to_be_bytes());
    }
}
