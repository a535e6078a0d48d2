//! Today's rows and sealed days, as Arrow batches.
//!
//! The journal is the truth, and everything here can be made again from it. A [`Keeper`] follows
//! the newest journal and writes its rows down; [`seal`] turns a journal into Parquet; and a
//! [`Snapshot`] reads both. Each Parquet file says which journals it holds, so a reader takes a
//! journal's rows from exactly one place, whatever happens around it.

mod bundle;
mod columns;
mod encode;
mod error;
mod journal;
mod keeper;
mod late;
mod piece;
mod run;
mod seal;
mod sealed;
mod settings;
mod setup;
mod snapshot;
mod survey;
mod unsealed;
mod write_down;

pub use error::HistoryError;
pub use keeper::Keeper;
pub use piece::{Batches, Piece};
pub use seal::{Sealed, replace_day, seal};
pub use settings::Settings;
pub use snapshot::{Snapshot, Table};
