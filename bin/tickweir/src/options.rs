//! What several commands share: naming a pipeline, reading durations, and stopping on a signal.

use miette::IntoDiagnostic;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use std::path::PathBuf;
use std::time::Duration;
use tickweir_client::Instance;
use tickweir_pipeline::{Config, Control};

#[derive(clap::Args)]
pub struct Target {
    /// A TOML configuration
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The name of the shared memory [default: the configuration's, or "default"]
    #[arg(long, value_name = "NAME")]
    pub instance: Option<Instance>,
}

impl Target {
    pub fn load(&self) -> miette::Result<Config> {
        let mut config = Config::load(self.config.as_deref())?;
        config.instance = self.instance.clone().unwrap_or(config.instance);
        Ok(config)
    }
}

/// Seconds, or a span such as `500ms` or `2m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let span = || jiff::fmt::friendly::SpanParser::new().parse_unsigned_duration(text).ok();
    seconds.or_else(span).ok_or_else(|| "write seconds, or a span such as 500ms or 2m".to_owned())
}

pub fn table_and_file(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (table, file) = text.split_once('=').ok_or("write TABLE=FILE")?;
    Ok((table.to_owned(), file.into()))
}

/// The first SIGINT or SIGTERM asks for a drain; a second ends the process at once.
pub fn stop_on_signal() -> miette::Result<Control> {
    let control = Control::default();
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, control.stop.clone()).into_diagnostic()?;
        flag::register(signal, control.stop.clone()).into_diagnostic()?;
    }
    Ok(control)
}
