//! The pipeline's side of shared memory.

mod claim;
mod inlets;
mod publisher;

pub use crate::segment::{Access, Segment, Signature, prefetch_for_write};
pub use claim::Claim;
pub use inlets::{Inlets, LeftBehind, Pushed};
pub use publisher::{Publisher, RingWriter};
