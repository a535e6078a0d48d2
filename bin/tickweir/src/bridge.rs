//! `tickweir bridge`.

use crate::options::{Target, stop_on_signal};
use miette::{IntoDiagnostic, Result};
use std::path::PathBuf;
use tickweir_jetstream::{Bridge, Options, RowTables};
use tickweir_pipeline::{Follower, Pipeline};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The data directory whose journals to publish [default: as for `run`]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Exit once everything written so far is in the stream
    #[arg(long)]
    once: bool,
    /// Publish the stream's last day again from its start, or replace another origin's
    #[arg(long)]
    republish: bool,
}

pub fn run(args: Args) -> Result<()> {
    let mut config = args.target.load()?;
    config.data_dir = args.data_dir.or(config.data_dir);
    let Some(settings) = config.bridge.clone() else {
        return Err(config
            .error(None, "there is no [bridge] section to name the `servers`")
            .into());
    };
    let data_dir = config.data_dir_or_default()?;
    // It fails if this process may not use those cores anyway.
    let _off_pinned_cores = Pipeline::new(config)?.keep_off_pinned_cores().ok();
    let row_tables: RowTables = |day| Follower::row_tables(day).map_err(|error| error.to_string());
    let options = Options { once: args.once, republish: args.republish };
    tracing::info!("publishing the journals in {}", data_dir.display());
    Bridge::run(&settings, &data_dir, row_tables, options, &stop_on_signal()?.stop)
        .into_diagnostic()
}
