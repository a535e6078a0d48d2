//! The expression language: SQL, checked once and compiled to operations on registers.
//!
//! Engines use the compiler directly. Other crates evaluate an [`Expr`] through a [`Formula`].

mod calendar;
mod call;
mod compiler;
mod formula;
mod higher_order;
mod io;
mod operators;
mod program;
mod scalars;
mod select;
mod sequences;
mod smoothing;
mod statistics;
mod syntax;
mod types;
mod windows;

pub use calendar::parse_duration;
pub use call::Functions;
pub use formula::Formula;
pub use statistics::is_aggregate;
pub use syntax::{Expr, Item};

pub(crate) use calendar::parse_time_of_day;
pub(crate) use compiler::{Compiler, Metric, Rank, Scope};
pub(crate) use io::{Loader, Writer, read};
pub(crate) use program::{Frame, Program, Reg, RegisterFile, Registers, renew};
pub(crate) use select::Columns;
pub(crate) use types::{Term, Val};
