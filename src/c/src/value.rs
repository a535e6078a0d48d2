//! Prices, times and names.

use std::ffi::c_char;
use tickweir_client::schema::{Money, Name, Tick, Timestamp};

/// A symbol such as "600519.SH", ending in NUL. Empty for an unknown id.
#[repr(C)]
pub struct SymbolName {
    text: [c_char; 33],
}
const _: () = assert!(size_of::<SymbolName>() == Name::MAX_BYTES + 1);

impl From<&Name> for SymbolName {
    fn from(name: &Name) -> Self {
        let bytes = name.bytes();
        Self { text: std::array::from_fn(|at| bytes.get(at).map_or(0, |&byte| byte as c_char)) }
    }
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn tw_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Rounds yuan to the nearest unit. NaN and values out of range give TW_NULL_I64.
#[unsafe(no_mangle)]
pub extern "C" fn tw_from_yuan(yuan: f64) -> Money {
    Money::from_f64(yuan).unwrap_or(Money::NULL)
}

/// In yuan, with NaN for null.
#[unsafe(no_mangle)]
pub extern "C" fn tw_to_yuan(money: Money) -> f64 {
    money.to_f64()
}

/// The host's wall clock.
#[unsafe(no_mangle)]
pub extern "C" fn tw_now() -> Timestamp {
    Timestamp::now()
}

/// A tick with every column null. Start from this, since zero is not null.
#[unsafe(no_mangle)]
pub extern "C" fn tw_null_tick() -> Tick {
    Tick::NULL
}
