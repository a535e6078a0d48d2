//! `tickweir run`.

use crate::options::{Target, stop_on_signal};
use std::path::PathBuf;
use tickweir_pipeline::{Control, Pipeline, Summary};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Where to keep the journal [default: the configuration's, or the user's data folder]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Keep no journal: a restart then begins the day afresh
    #[arg(long, conflicts_with = "data_dir")]
    no_journal: bool,
}

pub fn run(args: Args) -> miette::Result<()> {
    let mut config = args.target.load()?;
    config.journal.enabled =
        args.data_dir.is_some() || (config.journal.enabled && !args.no_journal);
    config.data_dir = args.data_dir.or(config.data_dir);
    let journal = match config.journal.enabled {
        true => format!("journal in {}", config.data_dir_or_default()?.display()),
        false => "no journal".to_owned(),
    };
    let pipeline = Pipeline::new(config)?;
    let (instance, cores) = (&pipeline.config().instance, pipeline.pinned_cores()?);
    tracing::info!("starting instance `{instance}`: {journal}, pinned cores {cores:?}");
    let control = stop_on_signal()?;
    let _monitor = crate::monitor::as_configured(&pipeline, &control)?;
    let summary = serve(&pipeline, &control)?;
    tracing::info!("stopped after {summary}");
    Ok(())
}

/// Runs the pipeline, and beside it the listeners that the configuration names.
pub fn serve(pipeline: &Pipeline, control: &Control) -> miette::Result<Summary> {
    // The history reads this section from the journal, so a mistake in it must not get there.
    tickweir_history::Settings::of(pipeline.config(), pipeline.tables())?;
    let _off_pinned_cores = pipeline.keep_off_pinned_cores()?;
    crate::kdb::beside(pipeline, control, || Ok(pipeline.run(control)?))
}
