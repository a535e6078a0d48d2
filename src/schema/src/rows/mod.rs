//! The built-in tables. Every row starts with its exchange time and its symbol.

mod book;
mod flow;
mod orders;
mod rejected;
mod tick;
mod usual;

pub use book::{Auction, Book, BookHead, OrderSizes, Queue, Quote};
pub use flow::{Flow, OrderFill};
pub use orders::{Restored, Trade};
pub use rejected::Rejected;
pub use tick::{Fault, Tick};

/// Null in an `i64` column.
pub const NULL_I64: i64 = i64::MIN;
/// Null in an `i32` column.
pub const NULL_I32: i32 = i32::MIN;
