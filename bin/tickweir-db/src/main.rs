//! The history and its SQL. `tickweir history` and `tickweir sql` hand over to this program.

mod history;
mod sql;

use clap::Parser;
use miette::{IntoDiagnostic, Result};
use std::path::PathBuf;
use tickweir_history::Settings;
use tickweir_pipeline::{Config, Pipeline};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about, bin_name = "tickweir")]
enum Command {
    /// Keep today's rows queryable, and seal days as Parquet
    #[command(subcommand)]
    History(history::Command),
    /// Query sealed and unsealed days, with no server
    Sql(sql::Args),
}

/// Which history is meant.
#[derive(clap::Args)]
struct Place {
    /// The pipeline's data directory [default: that of --config or --instance]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The pipeline's configuration, for its `data_dir` and `[history]`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The pipeline's name, if it uses the default data directory
    #[arg(long, value_name = "NAME")]
    instance: Option<String>,
}

impl Place {
    /// The data directory, and the settings if a configuration was named.
    fn find(self) -> Result<(PathBuf, Option<Settings>)> {
        let mut config = Config::load(self.config.as_deref())?;
        if let Some(instance) = self.instance {
            config.instance = instance.parse().into_diagnostic()?;
        }
        let data_dir = self.data_dir.map_or_else(|| config.data_dir_or_default(), Ok)?;
        if self.config.is_none() {
            return Ok((data_dir, None));
        }
        let pipeline = Pipeline::new(config)?;
        Ok((data_dir, Some(Settings::of(pipeline.config(), pipeline.tables())?)))
    }
}

/// Runs `work` on the threads that queries need.
fn on_query_threads(work: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
    let runtime = tickweir_sql::runtime().into_diagnostic()?;
    let outcome = runtime.block_on(runtime.spawn(work));
    runtime.shutdown_background();
    outcome.into_diagnostic()?
}

fn main() -> Result<()> {
    // A path or a query is of no use once it has been broken across lines.
    miette::set_hook(Box::new(|_| {
        Box::new(miette::MietteHandlerOpts::new().wrap_lines(false).build())
    }))?;
    tracing_subscriber::fmt()
        .with_ansi(false)
        .with_writer(std::io::stderr)
        .with_target(false)
        .init();
    match Command::parse() {
        Command::History(command) => history::run(command),
        Command::Sql(args) => sql::run(args),
    }
}
