//! Every scalar at run time is one 64-bit word, whose type only the compiler knows.

use crate::code::{Backend, Now};

/// A float's bits, or else a whole number: a count, money, a time, a boolean or an id.
pub(crate) type Word = i64;

/// Null, in every type but floats. Cut to its low bytes, it is the null of symbols and enumerations.
pub(crate) const NULL: Word = i64::MIN;
pub(crate) const NAN: Word = word(f64::NAN);

#[inline(always)]
pub(crate) const fn float(word: Word) -> f64 {
    f64::from_bits(word as u64)
}

#[inline(always)]
pub(crate) const fn word(float: f64) -> Word {
    float.to_bits() as Word
}

/// Null rather than infinity.
#[inline(always)]
pub(crate) fn finite(float: f64) -> Word {
    if float.is_finite() {
        return word(float);
    }
    // A branch keeps the test off the path of the result.
    std::hint::cold_path();
    NAN
}

/// Null if the float is null or out of range.
#[inline(always)]
pub(crate) fn truncated(float: f64) -> Word {
    if float.abs() < i64::MAX as f64 { float as Word } else { NULL }
}

/// The float that a sortable word stands for.
#[inline(always)]
pub(crate) fn unsortable(key: Word) -> f64 {
    float(Now.int(key).flipped().id)
}

/// The two ways to read a word, for code that is compiled once for each.
pub(crate) trait Class: Copy + Send + 'static {
    const NULL: Word;

    fn is_null(word: Word) -> bool;
}

impl Class for i64 {
    const NULL: Word = NULL;

    #[inline(always)]
    fn is_null(word: Word) -> bool {
        word == NULL
    }
}

impl Class for f64 {
    const NULL: Word = NAN;

    #[inline(always)]
    fn is_null(word: Word) -> bool {
        float(word).is_nan()
    }
}

/// Evaluates `$body` with the type `$class` standing for `f64` or `i64`.
macro_rules! by_class {
    ($is_float:expr, $class:ident => $body:expr) => {
        if $is_float {
            type $class = f64;
            $body
        } else {
            type $class = i64;
            $body
        }
    };
}
pub(crate) use by_class;
