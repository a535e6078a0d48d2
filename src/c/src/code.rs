//! What calls return, and the message that goes with an error.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use tickweir_client::schema::SymbolError;
use tickweir_client::{Error, Next};

/// What a call did. Errors are negative, and tw_error_message() explains them.
pub type Code = i32;

pub const TW_OK: Code = 0;
/// No row is ready, or the symbol has none.
pub const TW_EMPTY: Code = 0;
/// One or more rows were copied.
pub const TW_ROW: Code = 1;
/// Rows were overwritten before they were read; tw_missed() counts them.
pub const TW_LAPPED: Code = 2;
/// The day's last row has come. Later rows have a new day's symbol ids.
pub const TW_END_OF_DAY: Code = 3;
/// The pipeline restarted from its journal. Rows go on with no gap or duplicate.
pub const TW_RESTARTED: Code = 4;
/// The pipeline restarted afresh. Its rows and symbol ids begin again.
pub const TW_RESET: Code = 5;
/// The pipeline has stopped or died, and all its rows have been read.
pub const TW_WRITER_GONE: Code = 6;

/// An argument is null, of the wrong size or otherwise unusable.
pub const TW_ERROR_USAGE: Code = -1;
/// There is no pipeline, or no history where one is needed.
pub const TW_ERROR_NOT_RUNNING: Code = -2;
pub const TW_ERROR_PERMISSION: Code = -3;
/// The pipeline, the library or the header differ in format or row layout.
pub const TW_ERROR_MISMATCH: Code = -4;
/// There is no such table, or it cannot be used in this way.
pub const TW_ERROR_TABLE: Code = -5;
/// Nothing is emptying the push ring.
pub const TW_ERROR_WRITER_GONE: Code = -6;
pub const TW_ERROR_TIMED_OUT: Code = -7;
/// Every push ring is taken, or the writer outran a snapshot. A later try may work.
pub const TW_ERROR_BUSY: Code = -8;
/// A system call failed, or a segment is damaged.
pub const TW_ERROR_SYSTEM: Code = -9;
/// A fault in the library. Close the handle that the call was given.
pub const TW_ERROR_INTERNAL: Code = -10;

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Explains this thread's last error. Valid until its next one.
#[unsafe(no_mangle)]
pub extern "C" fn tw_error_message() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// An error whose message has been recorded.
pub(crate) struct Failure(Code);

impl Failure {
    #[cold]
    pub fn new(code: Code, message: impl std::fmt::Display) -> Self {
        let message = CString::new(message.to_string()).unwrap_or_default();
        // A thread that is exiting has nowhere to keep it.
        let _ = MESSAGE.try_with(|kept| kept.replace(message));
        Self(code)
    }

    #[cold]
    pub fn usage(message: impl std::fmt::Display) -> Self {
        Self::new(TW_ERROR_USAGE, message)
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        use Error::*;
        let code = match error {
            BadInstance(_) | Usage(_) | Symbol(_) => TW_ERROR_USAGE,
            NotRunning(_) | NoHistory { .. } => TW_ERROR_NOT_RUNNING,
            Permission { .. } => TW_ERROR_PERMISSION,
            Format { .. } | Schema { .. } => TW_ERROR_MISMATCH,
            NoTable { .. } | NoLatest(_) | NoKey(_) | NotAnInput(_) => TW_ERROR_TABLE,
            WriterGone => TW_ERROR_WRITER_GONE,
            TimedOut => TW_ERROR_TIMED_OUT,
            NoFreeRing(_) | Overrun(_) => TW_ERROR_BUSY,
            _ => TW_ERROR_SYSTEM,
        };
        Self::new(code, error)
    }
}

impl From<SymbolError> for Failure {
    fn from(error: SymbolError) -> Self {
        Self::usage(error)
    }
}

/// Runs the body of an exported function, so that neither an error nor a panic leaves it.
#[inline(always)]
pub(crate) fn guard(body: impl FnOnce() -> Result<Code, Failure>) -> Code {
    let (Ok(code) | Err(Failure(code))) =
        catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let cause = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
            Err(Failure::new(TW_ERROR_INTERNAL, format_args!("a fault in tickweir: {cause}")))
        });
    code
}

#[inline(always)]
pub(crate) fn code_of<T>(next: Next<T>) -> Code {
    match next {
        Next::Row(_) => TW_ROW,
        Next::Empty => TW_EMPTY,
        Next::Lapped { .. } => TW_LAPPED,
        Next::EndOfDay => TW_END_OF_DAY,
        Next::Restarted { continued: true } => TW_RESTARTED,
        Next::Restarted { continued: false } => TW_RESET,
        Next::WriterGone => TW_WRITER_GONE,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_code_and_a_message() {
        assert_eq!(guard(|| panic!("slot {}", 3)), TW_ERROR_INTERNAL);
        MESSAGE.with_borrow(|message| assert_eq!(&**message, c"a fault in tickweir: slot 3"));
    }
}
