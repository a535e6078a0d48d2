//! Machine code for expressions.
//!
//! The compiler builds a [`Graph`] of operations on words. An engine picks from it a few routines,
//! such as "add this row to its window", and Cranelift compiles them. Arithmetic becomes native
//! instructions, and anything longer a call to a Rust closure, which is compiled for its types.
//! A [`Machine`] runs the routines over the engine's frame and one key's record.

mod graph;
mod kernel;
mod machine;
mod memory;
mod native;
mod op;
mod pages;
mod schedule;
mod value;

pub(crate) use graph::{Graph, Ir, Program, Reg, Routine, Width};
pub(crate) use kernel::Arguments;
pub(crate) use machine::{Library, Machine};
pub(crate) use memory::{Cells, Place, Records, Scattered, State};
pub(crate) use op::Op;
pub(crate) use value::{Backend, Now, Value};
