//! The market stages: order reconstruction, the order table, capital flow and order books.
//!
//! Each is a pure state machine. It reads no clock, starts no thread, does no I/O and allocates
//! nothing per row, and its rows depend neither on how events are batched nor on which other lanes
//! it serves. Events pass through [`Reconstruction`], [`PerOrder`] and [`PerStock`] in turn;
//! [`Chain`] is all three.

mod anomalies;
mod book;
mod event;
mod flow;
mod lanes;
mod memory;
mod orders;
mod per_stock;
mod reconstruction;
mod settings;
mod stage;
mod windows;

pub use anomalies::Anomalies;
pub use event::{Event, EventKind};
pub use flow::FlowRule;
pub use memory::PagePool;
pub use orders::{ORDER_SLOT_BYTES, PerOrder};
pub use per_stock::PerStock;
pub use reconstruction::Reconstruction;
pub use settings::{BookSettings, Settings, built_in_schemas};
pub use stage::{Chain, Stage};
