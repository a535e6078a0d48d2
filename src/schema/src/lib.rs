//! Everything in tickweir is a table of fixed-layout rows. This crate declares them, once.
//!
//! A [`Schema`] gives a table's column names, types and offsets. Built-in rows are plain structs
//! that implement [`Row`]; any other table is bytes read through [`Column::get`].

mod codes;
mod column;
pub mod cpu;
mod money;
pub mod packing;
mod rows;
mod stream;
mod symbol;
mod table;
mod time;
mod value;
#[cfg(feature = "zone")]
mod zone;

pub use codes::*;
pub use column::{Cell, Column, ColumnType};
pub use money::Money;
pub use rows::*;
pub use stream::{Origin, Sink, TableId, TableSet};
pub use symbol::{Name, SymbolError, SymbolId, Symbols};
pub use table::{MAX_ROW_BYTES, Row, Schema, SchemaError};
pub use time::Timestamp;
pub use value::{List, Text, Value, ValueError};
#[cfg(feature = "zone")]
pub use zone::{Zone, ZoneError};
