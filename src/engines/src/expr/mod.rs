//! The expression language: SQL, checked once and compiled to machine code.
//!
//! Engines use the compiler directly. Other crates evaluate an [`Expr`] through a [`Formula`].

mod adaptive;
mod calendar;
mod call;
mod compiler;
mod formula;
mod higher_order;
mod io;
mod lists;
mod operators;
mod scalars;
mod select;
mod sequences;
mod smoothing;
mod statistics;
mod syntax;
mod texts;
mod top;
mod types;
mod windows;

pub use calendar::parse_duration;
pub use call::Functions;
pub use formula::Formula;
pub use statistics::is_aggregate;
pub use syntax::{Expr, Item};

pub(crate) use calendar::parse_time_of_day;
pub(crate) use compiler::{Compiler, Scope};
pub(crate) use io::{Saved, Writer, read};
pub(crate) use select::Columns;
pub(crate) use types::{Term, Val};
