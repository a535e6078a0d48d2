//! `tickweir end-day` and `tickweir clean`: putting a day, and an instance, away.

use crate::options::Target;
use miette::{IntoDiagnostic, Result, bail};
use std::path::PathBuf;
use std::time::Duration;
use tickweir_client::writer::{Claim, Inlets};
use tickweir_client::{Error, Market, WriterState};
use tickweir_journal::InputRing;
use tickweir_pipeline::end_unfinished_day;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The data directory, if the pipeline is not running [default: as for `run`]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

pub fn end(args: Args) -> Result<()> {
    let mut config = args.target.load()?;
    config.data_dir = args.data_dir.or(config.data_dir);
    match Market::connect(config.instance.as_str())
        .and_then(|mut market| Ok((market.status()?, market)))
    {
        Ok((status, market)) if status.state == WriterState::Running => {
            return end_running(market, status.lineage);
        }
        Ok(_) | Err(Error::NotRunning(_)) => {}
        Err(error) => return Err(error).into_diagnostic(),
    }
    if end_unfinished_day(config)?.is_none() {
        eprintln!("no pipeline is running, and the data directory has no unfinished day");
    }
    Ok(())
}

/// Returns when the next day has begun, so that whatever is pushed afterwards belongs to that.
fn end_running(mut market: Market, lineage: u64) -> Result<()> {
    market.producer().and_then(|mut producer| producer.end_day()).into_diagnostic()?;
    loop {
        let status = market.status().into_diagnostic()?;
        match status.state {
            _ if status.lineage != lineage => return Ok(()),
            WriterState::DayEnded if !market.has_writer() => return Ok(()),
            WriterState::Running | WriterState::DayEnded => {
                std::thread::sleep(Duration::from_millis(5))
            }
            WriterState::Stopped | WriterState::Dead => {
                bail!("the pipeline stopped before it ended the day; run this again")
            }
        }
    }
}

pub fn clean(target: Target) -> Result<()> {
    let claim = Claim::take(&target.load()?.instance).into_diagnostic()?;
    if InputRing::has_unwritten(&claim) || Inlets::left_behind(&claim).rows {
        bail!(
            "the last run left inputs that are not in its journal yet; start it again, or use `tickweir end-day`"
        );
    }
    claim.remove_tables().and_then(|()| claim.remove(&[InputRing::PART])).into_diagnostic()
}
