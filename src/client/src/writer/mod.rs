//! The pipeline's side of shared memory.

mod claim;
mod inlets;
mod publisher;

pub use crate::segment::{Access, Segment, Signature};
pub use claim::Claim;
pub use inlets::{Inlets, LeftBehind, Pushed, PushedRow};
pub use publisher::{Publisher, RingWriter};
