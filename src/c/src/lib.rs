//! The C interface to `tickweir-client`. `include/tickweir.h` is generated from this crate, so its
//! doc comments speak C.
//!
//! # Safety
//! One contract covers every function. A pointer is null, or valid for what its type and any size
//! beside it say. Strings end in NUL. A handle came from this library, has not been closed, and is
//! used by one thread at a time.

#![allow(clippy::missing_safety_doc)]

pub mod boundary;
pub mod code;
pub mod latest;
pub mod market;
pub mod producer;
pub mod subscription;
pub mod table;
pub mod value;
