//! The journal file, little-endian throughout.
//!
//! ```text
//! file header | frame | frame | ... | seal, once the day has ended
//! frame: frame header | whole records
//! ```
//!
//! A frame's header has a checksum of its own, so a damaged length is never taken for a short
//! file. It covers the journal's id, so a frame left on disk by another journal is never taken for
//! one of ours.

use std::io::{self, IoSlice, Write};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const _: () = assert!(cfg!(target_endian = "little"));

/// The version of the file, of its records and of the rows in them.
pub const FORMAT: u32 = 1;
pub(crate) const MAX_FRAME_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct FileHeader {
    pub magic: [u8; 8],
    pub format: u32,
    id_checksum: u32,
    pub id: u64,
}

impl FileHeader {
    pub const MAGIC: [u8; 8] = *b"TWJOURNL";
    pub const BYTES: usize = size_of::<Self>();

    pub fn new(id: u64) -> Self {
        Self { magic: Self::MAGIC, format: FORMAT, id_checksum: crc32fast::hash(id.as_bytes()), id }
    }
}

pub(crate) const BATCH: [u8; 4] = *b"TWfb";
/// An empty last frame.
pub(crate) const SEAL: [u8; 4] = *b"TWfs";
/// What both start with.
pub(crate) const FRAME_PREFIX: &[u8] = b"TWf";

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct FrameHeader {
    pub magic: [u8; 4],
    pub bytes: u32,
    /// The bytes of records in all earlier frames.
    pub position: u64,
    pub records_checksum: u32,
    checksum: u32,
}

impl FrameHeader {
    pub const BYTES: usize = size_of::<Self>();

    fn expected_checksum(&self, id: u64) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(id.as_bytes());
        hasher.update(&self.as_bytes()[..std::mem::offset_of!(Self, checksum)]);
        hasher.finalize()
    }

    /// The header at the start of `bytes`, if it is a sound one of journal `id`.
    pub fn parse(bytes: &[u8], id: u64) -> Option<Self> {
        let (header, _) = Self::read_from_prefix(bytes).ok()?;
        let sound = [BATCH, SEAL].contains(&header.magic)
            && header.checksum == header.expected_checksum(id)
            && header.bytes as usize <= MAX_FRAME_BYTES;
        sound.then_some(header)
    }
}

/// Appends one frame, whose records may lie in two parts of a ring.
pub(crate) fn write_frame(
    mut out: impl Write,
    id: u64,
    magic: [u8; 4],
    position: u64,
    parts: [&[u8]; 2],
) -> io::Result<()> {
    let mut hasher = crc32fast::Hasher::new();
    parts.iter().for_each(|part| hasher.update(part));
    let (bytes, records_checksum) = ((parts[0].len() + parts[1].len()) as u32, hasher.finalize());
    let mut header = FrameHeader { magic, bytes, position, records_checksum, checksum: 0 };
    header.checksum = header.expected_checksum(id);
    let mut slices = &mut [header.as_bytes(), parts[0], parts[1]].map(IoSlice::new)[..];
    while !slices.is_empty() {
        match out.write_vectored(slices)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => IoSlice::advance_slices(&mut slices, written),
        }
    }
    Ok(())
}
