//! The connection: tables, symbols and health.

use crate::boundary::{cleared, given, handle, name, text, timeout};
use crate::code::*;
use crate::table::Table;
use crate::value::SymbolName;
use std::ffi::{CString, c_char};
use tickweir_client::schema::{SymbolId, Timestamp};
use tickweir_client::{Market, WriterState};

/// Changes whenever a function, or a struct that one takes (tw_tick included), changes.
pub const TW_ABI: u32 = 1;

pub const TW_STATE_RUNNING: u32 = 1;
pub const TW_STATE_STOPPED: u32 = 2;
pub const TW_STATE_DAY_ENDED: u32 = 3;
/// It was killed or it failed.
pub const TW_STATE_DEAD: u32 = 4;
const _: () = assert!(WriterState::Dead as u32 == TW_STATE_DEAD);

/// A connection. It follows the pipeline across restarts and days.
pub struct Connection {
    pub(crate) market: Market,
    /// The catalog's tables, as of `generation`.
    tables: Vec<&'static Table>,
    generation: Option<(u64, u64)>,
    zone: CString,
}

impl Connection {
    /// The tables of the segment that `market` is on now.
    #[inline]
    fn tables(&mut self) -> &[&'static Table] {
        let generation = Some((self.market.generation(), self.market.lineage()));
        if self.generation != generation {
            self.tables = self.market.catalog().tables.iter().map(Table::of).collect();
            self.generation = generation;
        }
        &self.tables
    }

    #[inline]
    pub(crate) fn table(&mut self, name: &str) -> Result<&'static Table, Failure> {
        let specs = &self.market.catalog().tables;
        match specs.iter().position(|spec| spec.schema.name == name) {
            Some(index) => Ok(self.tables()[index]),
            None => Err(self.market.schema(name).expect_err("it is not in the catalog").into()),
        }
    }
}

/// A pipeline's vital signs.
#[repr(C)]
pub struct Status {
    /// One of TW_STATE_*.
    state: u32,
    pid: u32,
    /// As YYYYMMDD.
    day: u32,
    /// The highest symbol id.
    symbols: u32,
    /// Grows with every start and every new day.
    generation: u64,
    /// Equal for as long as row numbers and symbol ids keep their meaning.
    lineage: u64,
    heartbeat: Timestamp,
}

/// Call tw_connect(), which supplies `abi`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_connect_abi(
    abi: u32,
    instance: *const c_char,
    timeout_ms: i64,
    out: Option<&mut *mut Connection>,
) -> Code {
    guard(|| {
        let out = cleared(out)?;
        if abi != TW_ABI {
            let message =
                format_args!("tickweir.h has ABI {abi}, and libtickweir has ABI {TW_ABI}");
            return Err(Failure::new(TW_ERROR_MISMATCH, message));
        }
        // SAFETY: the crate's contract.
        let instance = unsafe { text(instance, "instance") }?;
        let market = Market::connect_within(instance, timeout(timeout_ms))?;
        let (tables, generation, zone) = Default::default();
        *out = handle(Connection { market, tables, generation, zone });
        Ok(TW_OK)
    })
}

/// Its subscriptions and producers stay usable.
#[unsafe(no_mangle)]
pub extern "C" fn tw_disconnect(market: Option<Box<Connection>>) {
    drop(market);
}

/// The pipeline's tables, counting from 0. NULL after the last.
#[unsafe(no_mangle)]
pub extern "C" fn tw_table_at(
    market: Option<&mut Connection>,
    index: usize,
) -> Option<&'static Table> {
    let mut table = None;
    guard(|| {
        let connection = given(market, "market")?;
        connection.market.refresh()?;
        table = connection.tables().get(index).copied();
        Ok(TW_OK)
    });
    table
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_find_table(
    market: Option<&mut Connection>,
    name: *const c_char,
    out: Option<&mut *const Table>,
) -> Code {
    guard(|| {
        let connection = given(market, "market")?;
        connection.market.refresh()?;
        // SAFETY: the crate's contract.
        *given(out, "out")? = connection.table(unsafe { text(name, "name") }?)?;
        Ok(TW_OK)
    })
}

/// The market's time zone, such as "Asia/Shanghai". Valid until it is asked for again.
#[unsafe(no_mangle)]
pub extern "C" fn tw_zone(market: Option<&mut Connection>) -> *const c_char {
    let Some(Connection { market, zone, .. }) = market else { return c"".as_ptr() };
    *zone = CString::new(&*market.catalog().zone).unwrap_or_default();
    zone.as_ptr()
}

#[unsafe(no_mangle)]
pub extern "C" fn tw_get_status(market: Option<&mut Connection>, out: Option<&mut Status>) -> Code {
    guard(|| {
        let tickweir_client::Status {
            state,
            pid,
            day,
            symbols,
            generation,
            lineage,
            heartbeat,
            ..
        } = given(market, "market")?.market.status()?;
        let (state, symbols) = (state as u32, symbols as u32);
        *given(out, "out")? = Status { state, pid, day, symbols, generation, lineage, heartbeat };
        Ok(TW_OK)
    })
}

/// Reads one of the counters that `tickweir status` shows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_counter(
    market: Option<&mut Connection>,
    name: *const c_char,
    out: Option<&mut u64>,
) -> Code {
    guard(|| {
        // SAFETY: the crate's contract.
        let name = unsafe { text(name, "name") }?;
        let market = &mut given(market, "market")?.market;
        let counters = market.status()?.counters;
        let Some((_, value)) = counters.iter().find(|(known, _)| known == name) else {
            let known = market.catalog().counters.join(", ");
            return Err(Failure::usage(format_args!("no counter `{name}`; there are {known}")));
        };
        *given(out, "out")? = *value;
        Ok(TW_OK)
    })
}

/// Today's id of a symbol, or 0 if it has not appeared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_symbol_id(
    market: Option<&mut Connection>,
    symbol: *const c_char,
    out: Option<&mut SymbolId>,
) -> Code {
    guard(|| {
        let market = &mut given(market, "market")?.market;
        market.refresh()?;
        // SAFETY: the crate's contract.
        *given(out, "out")? = market.symbols().id(&unsafe { name(symbol) }?).unwrap_or_default();
        Ok(TW_OK)
    })
}

/// Names an id from a latest row or a snapshot. For a polled row, use tw_row_symbol().
#[unsafe(no_mangle)]
pub extern "C" fn tw_symbol_name(market: Option<&mut Connection>, id: SymbolId) -> SymbolName {
    (&market.map(|connection| *connection.market.symbols().name(id)).unwrap_or_default()).into()
}
