//! Pushing rows.

use crate::boundary::{cleared, given, handle, items, name, text, timeout};
use crate::code::*;
use crate::market::Connection;
use crate::table::{check_layout, layout_of};
use std::ffi::{c_char, c_void};
use tickweir_client::schema::{Name, Tick};
use tickweir_client::{InputTable, Sequencing};

/// Sequence numbers are in order, with natural holes, as when subscribing by symbol.
pub const TW_SEQUENCING_SPARSE: u32 = 0;
/// Whole channels, counting from 1. A gap marks its channel incomplete until it is refilled.
pub const TW_SEQUENCING_GAPLESS: u32 = 1;
/// Orders and trades come as two streams, each in order, to be merged by sequence number.
pub const TW_SEQUENCING_SPLIT: u32 = 2;
/// Ticks are applied as they arrive.
pub const TW_SEQUENCING_UNCHECKED: u32 = 3;

/// A push ring. Once a push returns TW_OK, the row is applied or listed in `rejected`, exactly once.
pub struct Producer {
    inner: tickweir_client::Producer,
    /// Those used so far, with their layouts.
    tables: Vec<(InputTable, u32)>,
    names: Vec<Name>,
}

impl Producer {
    #[inline]
    fn index_of(&mut self, table: &str) -> Result<usize, Failure> {
        if let Some(index) = self.tables.iter().position(|(known, _)| known.schema().name == table)
        {
            return Ok(index);
        }
        let table = self.inner.table(table)?;
        let layout = layout_of(table.schema());
        self.tables.push((table, layout));
        Ok(self.tables.len() - 1)
    }
}

/// `sequencing` is one of TW_SEQUENCING_*.
#[unsafe(no_mangle)]
pub extern "C" fn tw_producer_open(
    market: Option<&mut Connection>,
    sequencing: u32,
    out: Option<&mut *mut Producer>,
) -> Code {
    guard(|| {
        let out = cleared(out)?;
        let Some(promise) = sequencing.try_into().ok().and_then(Sequencing::from_code) else {
            return Err(Failure::usage(format_args!("{sequencing} is not a TW_SEQUENCING_*")));
        };
        let mut inner = given(market, "market")?.market.producer()?;
        inner.set_sequencing(promise);
        *out = handle(Producer { inner, tables: Vec::new(), names: Vec::new() });
        Ok(TW_OK)
    })
}

/// Rows that the pipeline has not yet taken stay in the ring for it.
#[unsafe(no_mangle)]
pub extern "C" fn tw_producer_close(producer: Option<Box<Producer>>) {
    drop(producer);
}

/// Ignores the tick's `sym` and `exchange`. Waits while the ring is full, and gives
/// TW_ERROR_WRITER_GONE, without taking the tick, if nothing is emptying it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_push_tick(
    producer: Option<&mut Producer>,
    symbol: *const c_char,
    tick: Option<&Tick>,
) -> Code {
    guard(|| {
        // SAFETY: the crate's contract.
        let symbol = unsafe { name(symbol) }?;
        given(producer, "producer")?.inner.push_tick(&symbol, given(tick, "tick")?)?;
        Ok(TW_OK)
    })
}

/// Pushes a row of any input table, with a name for each of its symbol columns in their order.
/// Waits as tw_push_tick() does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_push(
    producer: Option<&mut Producer>,
    table: *const c_char,
    layout: u32,
    row: *const c_void,
    size: usize,
    symbols: *const *const c_char,
    symbol_count: usize,
) -> Code {
    guard(|| {
        let producer = given(producer, "producer")?;
        producer.names.clear();
        // SAFETY: the crate's contract.
        let (table, row) = unsafe {
            for &symbol in items(symbols, symbol_count, "symbols")? {
                producer.names.push(name(symbol)?);
            }
            (text(table, "table")?, items(row.cast(), size, "row")?)
        };
        let index = producer.index_of(table)?;
        let (input, found) = &producer.tables[index];
        check_layout(table, *found, layout)?;
        producer.inner.push(input, row, &producer.names)?;
        Ok(TW_OK)
    })
}

/// Waits until a row of `table` can be pushed without waiting, or gives TW_ERROR_TIMED_OUT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_wait_for_room(
    producer: Option<&mut Producer>,
    table: *const c_char,
    timeout_ms: i64,
) -> Code {
    guard(|| {
        let producer = given(producer, "producer")?;
        // SAFETY: the crate's contract.
        let index = producer.index_of(unsafe { text(table, "table") }?)?;
        producer.inner.wait_for_room(&producer.tables[index].0, timeout(timeout_ms))?;
        Ok(TW_OK)
    })
}

/// Waits until the pipeline has taken every row pushed so far.
#[unsafe(no_mangle)]
pub extern "C" fn tw_flush(producer: Option<&mut Producer>, timeout_ms: i64) -> Code {
    guard(|| {
        given(producer, "producer")?.inner.flush(timeout(timeout_ms))?;
        Ok(TW_OK)
    })
}

/// Asks the pipeline to end the day, after the rows pushed so far.
#[unsafe(no_mangle)]
pub extern "C" fn tw_end_day(producer: Option<&mut Producer>) -> Code {
    guard(|| {
        given(producer, "producer")?.inner.end_day()?;
        Ok(TW_OK)
    })
}
