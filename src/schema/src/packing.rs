//! Rows packed small, for files that live no longer than their writer.
//!
//! A row's words are XORed with those of the row before. For each eight of them, four bits a word
//! say how many low bytes are not zero, and only those bytes follow. Market data shrinks to a third.

const BLOCK: usize = 64;
/// Whole words are loaded and stored, even where fewer bytes count.
const PACKED_BLOCK: usize = 4 + BLOCK;
const MASKS: [u64; 9] =
    [0, !0 >> 56, !0 >> 48, !0 >> 40, !0 >> 32, !0 >> 24, !0 >> 16, !0 >> 8, !0];

/// The bytes that must be there from the start of a packed row, however few it takes.
pub const fn room(row_size: usize) -> usize {
    row_size.div_ceil(BLOCK) * PACKED_BLOCK
}

/// Gives the length of what it has put at the start of `out`.
#[inline(always)]
pub fn pack(row: &[u8], previous: &[u8], out: &mut [u8]) -> usize {
    let mut start = 0;
    for (block, before) in row.chunks(BLOCK).zip(previous.chunks(BLOCK)) {
        let out: &mut [u8; PACKED_BLOCK] = out[start..].first_chunk_mut().expect("there is room");
        let (mut lengths, mut at) = (0, 4);
        for (index, (word, old)) in (0..8).zip(words(block).zip(words(before))) {
            // Turned so that the sign bit, which marks a null, is low.
            let change = (word ^ old).rotate_left(1);
            let len = (71 - change.leading_zeros()) / 8;
            out[at..at + 8].copy_from_slice(&change.to_le_bytes());
            lengths |= len << (4 * index);
            at += len as usize;
        }
        out[..4].copy_from_slice(&lengths.to_le_bytes());
        start += at;
    }
    start
}

/// Fills `row` from the start of `packed`, and gives the length that it took there. `None` if
/// there is not the [`room`].
#[inline(always)]
pub fn unpack(packed: &[u8], previous: &[u8], row: &mut [u8]) -> Option<usize> {
    let mut start = 0;
    for (block, before) in row.chunks_mut(BLOCK).zip(previous.chunks(BLOCK)) {
        let packed: &[u8; PACKED_BLOCK] = packed.get(start..)?.first_chunk()?;
        let (lengths, mut at) = (u32::from_le_bytes(*packed.first_chunk()?), 4);
        for (index, (word, old)) in
            (0..8).zip(block.as_chunks_mut().0.iter_mut().zip(words(before)))
        {
            let len = (lengths as usize >> (4 * index) & 15).min(8);
            let change = u64::from_le_bytes(*packed[at..].first_chunk()?) & MASKS[len];
            *word = (old ^ change.rotate_right(1)).to_ne_bytes();
            at += len;
        }
        start += at;
    }
    Some(start)
}

#[inline(always)]
fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use zerocopy::IntoBytes;

    #[test]
    fn rows_of_every_width_come_back() {
        let edges = [0, 1, 255, 256, -1, i64::MIN, i64::MAX, 1 << 40];
        for (width, turn) in (1..30).flat_map(|width| (0..64).map(move |turn| (width, turn))) {
            let row = |step: usize| Vec::from_iter((0..width).map(|at| edges[(step + at) % 8]));
            let (row, previous) = (row(turn), row(turn / 8));
            let (mut packed, mut back) = (vec![0xaa; room(8 * width)], vec![7_i64; width]);
            let len = pack(row.as_bytes(), previous.as_bytes(), &mut packed);
            assert_eq!(unpack(&packed, previous.as_bytes(), back.as_mut_bytes()), Some(len));
            assert_eq!(back, row);
            assert_eq!(len == 4 * width.div_ceil(8), row == previous);
        }
    }
}
