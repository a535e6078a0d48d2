//! Read a running pipeline's tables from shared memory, and push rows into it.
//!
//! ```no_run
//! use tickweir_client::{Market, Next, schema::Flow};
//!
//! let mut market = Market::connect("default")?;
//! let mut flow = market.subscribe::<Flow>()?;
//! loop {
//!     match flow.poll()? {
//!         Next::Row(row) => println!("{} {}", flow.name(row.sym), row.net_inflow()),
//!         Next::Lapped { missed } => eprintln!("too slow: missed {missed} rows"),
//!         Next::WriterGone => break,
//!         Next::Empty | Next::EndOfDay | Next::Restarted { .. } => {}
//!     }
//! }
//! # Ok::<(), tickweir_client::Error>(())
//! ```
//!
//! Readers map the tables read-only, so none can slow or damage the writer.

// Half of each protocol is the writer's.
#![cfg_attr(not(feature = "writer"), allow(dead_code))]

mod backfill;
mod error;
mod instance;
mod layout;
mod market;
mod producer;
mod producers;
mod push;
mod ring;
mod segment;
mod seqlock;
mod short_tick;
mod subscription;
mod tables;
pub mod today;
mod wait;
#[cfg(feature = "writer")]
pub mod writer;

pub use error::Error;
pub use instance::Instance;
pub use layout::{Catalog, FORMAT, TableSpec};
pub use market::{Cut, Market};
pub use producer::{InputTable, Producer};
pub use producers::{Producers, PushStatus};
pub use push::Sequencing;
pub use subscription::{Next, RawSubscription, Start, Subscribe, Subscription};
pub use tables::{Status, WriterState};
pub use tickweir_schema as schema;
pub use wait::{Backoff, Every, monotonic_ns};
