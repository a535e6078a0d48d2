//! One symbol's rows from two journals, as one sequence without the rows that both have.

use foldhash::HashMap;
use std::hash::Hash;
use tickweir_pipeline::time_column;
use tickweir_schema::{NULL_I64, Schema, Tick};
use zerocopy::FromBytes;

/// Rows of a user's table repeat each other if all their columns agree.
pub(super) fn rows(earlier: &[u8], later: &[u8], schema: &Schema) -> Vec<u8> {
    let [earlier, later] =
        [earlier, later].map(|rows| rows.chunks_exact(schema.row_size).collect::<Vec<_>>());
    let offset = time_column(schema).map(|column| column.offset);
    merge(earlier, later, |row| *row, |row| offset.map_or(0, |offset| word(row, offset))).concat()
}

/// By sequence number, if they have one. Each of `later` is marked as the `journal`'s.
pub(super) fn ticks(
    earlier: Vec<Tick>,
    later: &[u8],
    journal: u16,
) -> Result<Vec<Tick>, &'static str> {
    let mark = |row| Tick {
        reserved: journal.to_ne_bytes(),
        ..Tick::read_from_bytes(row).expect("it is a tick's size")
    };
    let later: Vec<_> = later.chunks_exact(size_of::<Tick>()).map(mark).collect();
    let is_numbered = are_numbered(&later);
    if let (Some(old), Some(new)) = (earlier.first(), later.first()) {
        if old.channel != new.channel {
            return Err("is in different channels in two journals");
        } else if are_numbered(&earlier) != is_numbered {
            return Err("has sequence numbers in one journal and lacks them in another");
        }
    }
    // Vendors and gateways differ over times and sides, so numbered ticks are compared without.
    let identity = |tick: &Tick| match is_numbered {
        true => (tick.kind.0, [tick.seq, tick.qty, 0, 0, 0]),
        false => {
            (tick.kind.0, [tick.time.0, tick.qty, tick.price.0, tick.buy_order, tick.sell_order])
        }
    };
    let mut ticks = merge(earlier, later, identity, |tick| tick.time.0);
    if is_numbered {
        ticks.sort_by_key(|tick| tick.seq);
    }
    Ok(ticks)
}

pub(super) fn are_numbered(ticks: &[Tick]) -> bool {
    ticks.iter().all(|tick| tick.seq != NULL_I64)
}

pub(super) fn word(row: &[u8], offset: usize) -> i64 {
    i64::read_from_prefix(&row[offset..]).expect("a column lies within its row").0
}

/// Keeps the order of each, and puts the earlier journal first at equal times. A row that one has
/// twice and the other once comes twice.
fn merge<T: Copy, K: Hash + Eq>(
    earlier: Vec<T>,
    mut later: Vec<T>,
    identity: impl Fn(&T) -> K,
    time: impl Fn(&T) -> i64,
) -> Vec<T> {
    if earlier.is_empty() {
        return later;
    }
    let mut copies: HashMap<K, usize> = later.iter().map(|row| (identity(row), 0)).collect();
    for row in &earlier {
        copies.get_mut(&identity(row)).into_iter().for_each(|count| *count += 1);
    }
    later.retain(|row| {
        let count = copies.get_mut(&identity(row)).filter(|count| **count > 0);
        count.map(|count| *count -= 1).is_none()
    });
    let (mut merged, mut later) =
        (Vec::with_capacity(earlier.len() + later.len()), later.into_iter().peekable());
    for row in earlier {
        merged.extend(std::iter::from_fn(|| later.next_if(|late| time(late) < time(&row))));
        merged.push(row);
    }
    merged.extend(later);
    merged
}
