//! Between q's columns and tickweir's rows.

mod cells;
mod columns;
mod day;
mod table;
mod update;

pub use day::Day;
pub use table::Table;
pub use update::Update;
