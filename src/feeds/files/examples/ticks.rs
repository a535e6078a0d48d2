//! Prints market files of any layout as one `tick` table, in feed order.

use std::path::PathBuf;
use std::process::ExitCode;
use tickweir_files::{CsvWriter, MarketFiles, Options};
use tickweir_schema::{Row, Tick, Zone};
use zerocopy::IntoBytes;

fn print(paths: &[PathBuf]) -> Result<(), Box<dyn std::error::Error>> {
    let mut files = MarketFiles::open(paths, &Options::default())?;
    let mut out = CsvWriter::new(std::io::stdout().lock(), &Tick::schema(), Zone::default())?;
    while let Some(batch) = files.next_batch()? {
        batch.ticks.iter().try_for_each(|tick| out.write(tick.as_bytes(), batch.symbols))?;
    }
    Ok(out.finish()?)
}

fn main() -> ExitCode {
    let paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    print(&paths)
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
