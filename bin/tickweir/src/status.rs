//! `tickweir status`.

use crate::options::Target;
use crate::stdout_error;
use miette::{IntoDiagnostic, Result};
use std::io::{self, Write};
use tickweir_monitor::{Health, Reader, Settings};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let config = args.target.load()?;
    let settings = Settings::of(&config)?;
    let reading =
        Reader::connect(&config.instance).and_then(|mut it| it.read()).into_diagnostic()?;
    let health = Health::of(&reading, &settings);
    let text = if args.json {
        format!("{:#}", reading.to_json(&health))
    } else {
        reading.to_text(&health)
    };
    writeln!(io::stdout(), "{text}").map_err(stdout_error)
}
