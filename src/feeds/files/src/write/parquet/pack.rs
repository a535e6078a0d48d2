//! Parquet's two packings of whole numbers, 64 values at a time.
//!
//! <https://parquet.apache.org/docs/file-format/data-pages/encodings/>

/// So many values of any width fill whole words.
const LANE: usize = 64;
const MINIBLOCKS: usize = 4;
const BLOCK: usize = MINIBLOCKS * LANE;

pub(super) fn width_of(largest: u64) -> u8 {
    (u64::BITS - largest.leading_zeros()) as u8
}

fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn zigzag(value: i64, out: &mut Vec<u8>) {
    varint(((value << 1) ^ (value >> 63)) as u64, out);
}

/// Appends `width` words: each value less `base`, lowest bits first. Missing values are zeros.
#[inline(always)]
fn pack(values: &[i64], base: i64, width: u8, out: &mut Vec<u8>) {
    if width == 0 {
        return;
    }
    let (mut words, width) = ([[0; 8]; LANE + 1], usize::from(width));
    let (mut word, mut bit) = (0, 0);
    for &value in values {
        let (value, shift) = (value.wrapping_sub(base) as u64, bit % 64);
        word |= value << shift;
        words[bit / 64 % LANE] = word.to_le_bytes();
        // What did not fit starts the next word. One shift could not go as far as 64.
        let rest = value >> 1 >> (63 - shift);
        word = std::hint::select_unpredictable(shift + width >= 64, rest, word);
        bit += width;
    }
    words[bit / 64] = word.to_le_bytes();
    out.extend_from_slice(words[..width].as_flattened());
}

/// `DELTA_BINARY_PACKED`. Differences wrap at 32 bits if `NARROW`, as those of `INT32` must.
#[inline(always)]
pub(super) fn deltas<const NARROW: bool>(values: &[i64], out: &mut Vec<u8>) {
    [BLOCK, MINIBLOCKS, values.len()].into_iter().for_each(|size| varint(size as u64, out));
    zigzag(values.first().copied().unwrap_or(0), out);
    let mut steps = [0; BLOCK];
    for (from, to) in values.chunks(BLOCK).zip(values.get(1..).unwrap_or_default().chunks(BLOCK)) {
        let (steps, mut least) = (&mut steps[..to.len()], i64::MAX);
        for ((step, from), to) in steps.iter_mut().zip(from).zip(to) {
            let whole = to.wrapping_sub(*from);
            *step = if NARROW { (whole as i32).into() } else { whole };
            least = least.min(*step);
        }
        zigzag(least, out);
        let mut widths = [0; MINIBLOCKS];
        for (width, lane) in widths.iter_mut().zip(steps.chunks(LANE)) {
            *width =
                width_of(lane.iter().fold(0, |bits, step| bits | step.wrapping_sub(least)) as u64);
        }
        out.extend(widths);
        steps.chunks(LANE).zip(widths).for_each(|(lane, width)| pack(lane, least, width, out));
    }
}

/// The hybrid of runs and packed bits, for codes of at most `width` bits.
#[inline(always)]
pub(super) fn codes(codes: &[i64], width: u8, out: &mut Vec<u8>) {
    let sole = |lane: &[i64]| {
        (lane.iter().fold(0, |bits, code| bits | (code ^ lane[0])) == 0).then_some(lane[0])
    };
    let (soles, mut rest): (Vec<_>, _) = (codes.chunks(LANE).map(sole).collect(), codes);
    for alike in soles.chunk_by(|a, b| a == b) {
        let stretch = rest.split_off(..rest.len().min(alike.len() * LANE)).expect("it is there");
        match alike[0] {
            Some(code) => run(code, stretch.len(), width, out),
            None => {
                let end = start_packed(stretch.len(), out) * usize::from(width) + out.len();
                stretch.chunks(LANE).for_each(|lane| pack(lane, 0, width, out));
                out.truncate(end);
            }
        }
    }
}

/// Part of the hybrid: one code, `count` times.
pub(super) fn run(code: i64, count: usize, width: u8, out: &mut Vec<u8>) {
    varint((count as u64) << 1, out);
    out.extend_from_slice(&code.to_le_bytes()[..usize::from(width.div_ceil(8))]);
}

/// Part of the hybrid: announces `count` packed codes, and says how many groups of 8 they make.
pub(super) fn start_packed(count: usize, out: &mut Vec<u8>) -> usize {
    varint((count.div_ceil(8) as u64) << 1 | 1, out);
    count.div_ceil(8)
}
