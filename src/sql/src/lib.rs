//! SQL over the history, on DataFusion, for the command line and for PostgreSQL's clients.

mod asof;
mod bucket;
mod engine;
mod output;
pub mod postgres;
mod scan;
mod statement;
mod table;
mod text;
mod time_literals;

pub use datafusion::error::DataFusionError as SqlError;
pub use engine::{Engine, Limits, Rows, describe_error, runtime};
pub use output::{write_csv, write_parquet, write_table};
