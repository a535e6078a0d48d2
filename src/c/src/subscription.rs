//! Following a table.

use crate::boundary::{buffer, cleared, given, handle, items, name, text, timeout};
use crate::code::*;
use crate::market::Connection;
use crate::table::Table;
use crate::value::SymbolName;
use std::ffi::{c_char, c_void};
use tickweir_client::schema::{Flow, Quote, Restored, SymbolId, Tick, Trade};
use tickweir_client::{RawSubscription, Start, Subscribe};

/// The next row published. A reader that waited for the pipeline gets its first rows too.
pub const TW_START_NOW: u32 = 0;
/// The day's first row; TW_LAPPED reports those that the rings no longer hold.
pub const TW_START_DAY: u32 = 1;
/// The row numbers in `positions`.
pub const TW_START_AT: u32 = 2;

/// Which rows to deliver. All zeros means every new row.
#[repr(C)]
pub struct Options {
    /// One of TW_START_*.
    pub(crate) start: u32,
    /// Unless NULL, only these symbols, which need not have appeared yet.
    symbols: *const *const c_char,
    symbol_count: usize,
    /// As tw_positions() gave them.
    positions: *const u64,
    position_count: usize,
}

impl Options {
    pub(crate) unsafe fn read(options: Option<&Self>) -> Result<Subscribe, Failure> {
        let Some(options) = options else { return Ok(Subscribe::default()) };
        // SAFETY: the crate's contract.
        let (symbols, positions) = unsafe {
            let symbols = items(options.symbols, options.symbol_count, "symbols")?;
            let symbols: Result<_, _> = symbols.iter().map(|&symbol| name(symbol)).collect();
            (symbols?, items(options.positions, options.position_count, "positions")?)
        };
        let start = match options.start {
            TW_START_NOW => Start::Now,
            TW_START_DAY => Start::DayStart,
            TW_START_AT => Start::At(positions.to_vec()),
            other => return Err(Failure::usage(format_args!("{other} is not a TW_START_*"))),
        };
        Ok(Subscribe { start, symbols: (!options.symbols.is_null()).then_some(symbols) })
    }
}

/// One table's rows, from all its shards. Each symbol's rows come in order.
pub struct Subscription {
    raw: RawSubscription,
    table: &'static Table,
}

impl Subscription {
    pub(crate) fn new(raw: RawSubscription, table: &'static Table) -> Self {
        Self { raw, table }
    }

    #[inline(always)]
    fn check_size(&self, size: usize) -> Result<(), Failure> {
        if size == self.raw.schema().row_size { Ok(()) } else { Err(self.wrong_size(size)) }
    }

    #[cold]
    fn wrong_size(&self, size: usize) -> Failure {
        let (table, expected) = (&self.raw.schema().name, self.table.row_size());
        Failure::usage(format_args!("a row of `{table}` has {expected} bytes, not {size}"))
    }
}

/// Tries the commonest case with a copy of known length, which unrolls as it does in a typed Rust
/// subscription. Only the sizes of the busiest tables are worth the code.
#[inline(always)]
fn try_next(raw: &mut RawSubscription, row: &mut [u8]) -> bool {
    macro_rules! unrolled {
        ($($row:ty),+) => {$(
            if let Ok(row) = <&mut [u8; size_of::<$row>()]>::try_from(&mut *row) {
                return raw.try_next(row);
            }
        )+};
    }
    unrolled!(Flow, Quote, Tick, Trade, Restored);
    false
}

#[inline(never)]
unsafe fn poll_any(subscription: &mut Subscription, row: *mut c_void, size: usize) -> Code {
    guard(|| {
        subscription.check_size(size)?;
        // SAFETY: the crate's contract.
        Ok(code_of(subscription.raw.poll_into(unsafe { buffer(row, size) }?)?))
    })
}

/// `layout` is the row struct's TW_*_LAYOUT, or TW_ANY_LAYOUT. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_subscribe(
    market: Option<&mut Connection>,
    table: *const c_char,
    layout: u32,
    options: Option<&Options>,
    out: Option<&mut *mut Subscription>,
) -> Code {
    guard(|| {
        let (out, connection) = (cleared(out)?, given(market, "market")?);
        // SAFETY: the crate's contract.
        let (name, options) = unsafe { (text(table, "table")?, Options::read(options)?) };
        let raw = connection.market.subscribe_raw(name, &options)?;
        let table = connection.table(name)?;
        table.check(name, layout)?;
        *out = handle(Subscription::new(raw, table));
        Ok(TW_OK)
    })
}

/// From now on, rows that the rings no longer hold come from the history in `data_dir`, instead of
/// TW_LAPPED. A poll that needs a history that is not running gives TW_ERROR_NOT_RUNNING, and loses
/// nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_backfill_from(
    subscription: Option<&mut Subscription>,
    data_dir: *const c_char,
) -> Code {
    guard(|| {
        // SAFETY: the crate's contract.
        let data_dir = unsafe { text(data_dir, "data_dir") }?;
        given(subscription, "subscription")?.raw.backfill_from(data_dir)?;
        Ok(TW_OK)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tw_unsubscribe(subscription: Option<Box<Subscription>>) {
    drop(subscription);
}

/// Copies the next row and gives TW_ROW; or gives TW_EMPTY, or a notice from TW_LAPPED to
/// TW_WRITER_GONE. Each notice comes once, in its place among the rows, and polling may go on.
/// Never blocks. `row` means nothing after any result but TW_ROW.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_poll(
    subscription: Option<&mut Subscription>,
    row: *mut c_void,
    size: usize,
) -> Code {
    let Some(subscription) = subscription else { return guard(|| given(None, "subscription")) };
    let code = guard(|| {
        // SAFETY: the crate's contract.
        let is_copied = try_next(&mut subscription.raw, unsafe { buffer(row, size) }?);
        Ok(if is_copied { TW_ROW } else { TW_EMPTY })
    });
    // SAFETY: passed on.
    if code == TW_EMPTY { unsafe { poll_any(subscription, row, size) } } else { code }
}

/// tw_poll(), but gives TW_EMPTY only after the timeout. A long wait frees the core.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_wait(
    subscription: Option<&mut Subscription>,
    row: *mut c_void,
    size: usize,
    timeout_ms: i64,
) -> Code {
    // SAFETY: the crate's contract.
    unsafe { tw_poll_batch(subscription, row, size, 1, timeout_ms, Some(&mut 0)) }
}

/// Copies up to `capacity` rows of `size` bytes each, waiting for the first unless the timeout is
/// 0. `*count` is 0 after any result but TW_ROW.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_poll_batch(
    subscription: Option<&mut Subscription>,
    rows: *mut c_void,
    size: usize,
    capacity: usize,
    timeout_ms: i64,
    count: Option<&mut usize>,
) -> Code {
    guard(|| {
        let count = given(count, "count")?;
        *count = 0;
        let subscription = given(subscription, "subscription")?;
        subscription.check_size(size)?;
        // SAFETY: the crate's contract.
        let rows = unsafe { buffer(rows, size * capacity) }?;
        let next = match timeout_ms {
            0 => subscription.raw.poll_batch(rows),
            _ => subscription.raw.wait_batch(rows, timeout(timeout_ms)),
        };
        Ok(code_of(next?.map(|copied| *count = copied)))
    })
}

/// Names an id in a row that this subscription has just given.
#[unsafe(no_mangle)]
pub extern "C" fn tw_row_symbol(subscription: Option<&Subscription>, id: SymbolId) -> SymbolName {
    (&subscription.map(|subscription| subscription.raw.name(id)).unwrap_or_default()).into()
}

#[unsafe(no_mangle)]
pub extern "C" fn tw_subscribed_table(
    subscription: Option<&Subscription>,
) -> Option<&'static Table> {
    Some(subscription?.table)
}

/// All rows lost to laps so far, of any symbol.
#[unsafe(no_mangle)]
pub extern "C" fn tw_missed(subscription: Option<&Subscription>) -> u64 {
    subscription.map_or(0, |subscription| subscription.raw.missed())
}

/// Rows published and not yet read.
#[unsafe(no_mangle)]
pub extern "C" fn tw_backlog(subscription: Option<&Subscription>) -> u64 {
    subscription.map_or(0, |subscription| subscription.raw.backlog())
}

/// The day being read, as YYYYMMDD.
#[unsafe(no_mangle)]
pub extern "C" fn tw_day(subscription: Option<&Subscription>) -> u32 {
    subscription.map_or(0, |subscription| subscription.raw.day())
}

/// Gives the number of rings, and writes the next row number of as many as fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_positions(
    subscription: Option<&Subscription>,
    positions: *mut u64,
    capacity: usize,
) -> usize {
    let known = subscription.map(|subscription| subscription.raw.positions()).unwrap_or_default();
    if !positions.is_null() {
        // SAFETY: the crate's contract.
        unsafe { positions.copy_from_nonoverlapping(known.as_ptr(), known.len().min(capacity)) };
    }
    known.len()
}
