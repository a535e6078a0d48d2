//! Latest rows: one symbol's, or all at once.

use crate::boundary::{buffer, cleared, given, handle, text};
use crate::code::*;
use crate::market::Connection;
use crate::subscription::{Options, Subscription, TW_START_NOW};
use crate::table::Table;
use std::ffi::{c_char, c_void};

/// Each symbol's latest row, all as of one moment, in order of symbol id.
pub struct Snapshot {
    /// Words, so that C may read them as structs.
    rows: Vec<u64>,
    count: usize,
}

impl Snapshot {
    fn new(rows: &[u8], table: &Table) -> Self {
        let words = rows.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        Self { rows: words.collect(), count: rows.len() / table.row_size() }
    }
}

/// Copies a symbol's latest row and gives TW_ROW, or TW_EMPTY if it has none today.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_latest(
    market: Option<&mut Connection>,
    table: *const c_char,
    layout: u32,
    symbol: *const c_char,
    row: *mut c_void,
    size: usize,
) -> Code {
    guard(|| {
        let connection = given(market, "market")?;
        // SAFETY: the crate's contract.
        let (table, symbol, row) =
            unsafe { (text(table, "table")?, text(symbol, "symbol")?, buffer(row, size)?) };
        // Checked afterwards, since the read may move on to a restarted pipeline.
        let found = connection.market.latest_into(table, symbol, row);
        connection.table(table)?.check(table, layout)?;
        Ok(if found? { TW_ROW } else { TW_EMPTY })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_latest_all(
    market: Option<&mut Connection>,
    table: *const c_char,
    layout: u32,
    out: Option<&mut *mut Snapshot>,
) -> Code {
    guard(|| {
        let (out, connection) = (cleared(out)?, given(market, "market")?);
        // SAFETY: the crate's contract.
        let name = unsafe { text(table, "table") }?;
        let (cut, table) = (connection.market.cut(name)?, connection.table(name)?);
        table.check(name, layout)?;
        *out = handle(Snapshot::new(&cut.rows, table));
        Ok(TW_OK)
    })
}

/// tw_latest_all(), and a subscription that starts exactly after those rows. Of `options`, which
/// may be NULL, only the symbols may be set; they filter the subscription.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_join(
    market: Option<&mut Connection>,
    table: *const c_char,
    layout: u32,
    options: Option<&Options>,
    snapshot: Option<&mut *mut Snapshot>,
    subscription: Option<&mut *mut Subscription>,
) -> Code {
    guard(|| {
        let (snapshot, subscription) = (cleared(snapshot)?, cleared(subscription)?);
        let connection = given(market, "market")?;
        if options.is_some_and(|options| options.start != TW_START_NOW) {
            return Err(Failure::usage("a join starts after its snapshot; leave `start` at 0"));
        }
        // SAFETY: the crate's contract.
        let (name, options) = unsafe { (text(table, "table")?, Options::read(options)?) };
        let (cut, raw) = connection.market.join(name, options.symbols)?;
        let table = connection.table(name)?;
        table.check(name, layout)?;
        *snapshot = handle(Snapshot::new(&cut.rows, table));
        *subscription = handle(Subscription::new(raw, table));
        Ok(TW_OK)
    })
}

/// An array of tw_snapshot_count() rows.
#[unsafe(no_mangle)]
pub extern "C" fn tw_snapshot_rows(snapshot: Option<&Snapshot>) -> *const c_void {
    snapshot.map_or(std::ptr::null(), |snapshot| snapshot.rows.as_ptr().cast())
}

#[unsafe(no_mangle)]
pub extern "C" fn tw_snapshot_count(snapshot: Option<&Snapshot>) -> usize {
    snapshot.map_or(0, |snapshot| snapshot.count)
}

#[unsafe(no_mangle)]
pub extern "C" fn tw_snapshot_free(snapshot: Option<Box<Snapshot>>) {
    drop(snapshot);
}
