//! Order-execution analytics: a desk's orders measured against trades and quotes.
//!
//! Analytics are an ordered list, each able to use the results of those before it, and each of
//! three kinds. The built-in ones are written in the same form: see [`BUILT_IN`].
//!
//! ```
//! use tickweir_analytics::{Analytic, Config, Market, Orders, analyse};
//! use tickweir_files::Options;
//!
//! let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../recipes/analytics");
//! let mut market = Market::default();
//! market.add_file("trade", folder.join("trades.csv"), None);
//! market.add_file("quote", folder.join("quotes.csv"), None);
//!
//! let mut config = Config::default();
//! config.analytics = vec![
//!     Analytic::window("trade", "strike_time - 5m", "strike_time", &["sum(qty) AS lead_in"]),
//!     Analytic::as_of("quote", "strike_time", &["ask_qty AS on_offer"]),
//!     Analytic::simple(&["placement_qty / (lead_in + on_offer) AS pressure"]),
//! ];
//! let options = Options::default();
//! let orders = Orders::read(&folder.join("orders.csv"), None, &config.settings, &options)?;
//! let results = analyse(&orders, &market, &config, &options)?.table;
//! assert!(results.floats("pressure")[0] > 0.0);
//! # Ok::<(), tickweir_analytics::Error>(())
//! ```

mod calendar;
mod config;
mod error;
mod input;
mod market;
mod output;
mod parallel;
mod plan;
mod run;
mod table;

pub use arrow_array::RecordBatch;
pub use arrow_schema::SchemaRef;
pub use config::{Analytic, BUILT_IN, Config, Kind, Settings, Sql};
pub use error::Error;
pub use input::Orders;
pub use market::{Batches, Market};
pub use output::{Days, report, summarise, write_csv, write_file};
pub use run::{Analysis, analyse};
pub use table::Table;
