//! C arguments as Rust values. The unsafe functions rely on the crate's contract.

use crate::code::Failure;
use std::ffi::{CStr, c_char, c_void};
use std::time::Duration;
use tickweir_client::schema::Name;

/// A timeout that never passes.
pub const TW_FOREVER: i64 = 9_223_372_036_854_775_807;

/// A negative timeout is a deadline that has passed.
pub(crate) fn timeout(milliseconds: i64) -> Duration {
    milliseconds.try_into().map_or(Duration::ZERO, Duration::from_millis)
}

#[cold]
fn null(what: &'static str) -> Failure {
    Failure::usage(format_args!("`{what}` is NULL"))
}

#[inline(always)]
pub(crate) fn given<T>(pointer: Option<T>, what: &'static str) -> Result<T, Failure> {
    pointer.ok_or_else(|| null(what))
}

/// Clears a result first, so that a failed call leaves a handle that is safe to close.
pub(crate) fn cleared<T>(out: Option<&mut *mut T>) -> Result<&mut *mut T, Failure> {
    let out = given(out, "out")?;
    *out = std::ptr::null_mut();
    Ok(out)
}

pub(crate) fn handle<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

#[inline]
pub(crate) unsafe fn text<'a>(text: *const c_char, what: &'static str) -> Result<&'a str, Failure> {
    if text.is_null() {
        return Err(null(what));
    }
    // SAFETY: strings end in NUL.
    let text = unsafe { CStr::from_ptr(text) };
    text.to_str().map_err(|_| Failure::usage(format_args!("`{what}` is not UTF-8")))
}

#[inline]
pub(crate) unsafe fn name(symbol: *const c_char) -> Result<Name, Failure> {
    // SAFETY: passed on.
    Ok(Name::new(unsafe { text(symbol, "symbol") }?)?)
}

#[inline]
pub(crate) unsafe fn items<'a, T>(
    first: *const T,
    count: usize,
    what: &'static str,
) -> Result<&'a [T], Failure> {
    match (first.is_null(), count) {
        (_, 0) => Ok(&[]),
        (true, _) => Err(null(what)),
        // SAFETY: a pointer is valid for the size beside it.
        _ => Ok(unsafe { std::slice::from_raw_parts(first, count) }),
    }
}

#[inline(always)]
pub(crate) unsafe fn buffer<'a>(start: *mut c_void, size: usize) -> Result<&'a mut [u8], Failure> {
    if start.is_null() {
        return Err(null("the buffer"));
    }
    // SAFETY: a pointer is valid for the size beside it, and the bytes are only written.
    Ok(unsafe { std::slice::from_raw_parts_mut(start.cast(), size) })
}
