//! `tickweir doctor`.

use crate::options::{Target, duration};
use crate::stdout_error;
use miette::{IntoDiagnostic, Result, bail};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;
use tickweir_monitor::doctor::{self, Finding, Host, Needs, Verdict};
use tickweir_pipeline::{Pipeline, day_to_resume};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Spin on each pinned core for this long; 0 does not [default: 1s, unless a pipeline is running]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    jitter: Option<Duration>,
    /// Exit with status 1 on a warning too
    #[arg(long)]
    strict: bool,
    /// Where the host's /sys, /proc, /dev, /etc and /run are
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let (pipeline, host) = (Pipeline::new(args.target.load()?)?, Host::at(&args.root));
    let config = pipeline.config();
    check_sections(&pipeline)?;
    let mut findings =
        vec![Finding::ok("configuration", format!("instance `{}`", config.instance))];
    let pinned_cores = pipeline.pinned_cores().unwrap_or_else(|error| {
        let mend = "correct `[placement]`, or run this under `taskset` with the service's cores";
        findings.push(Finding::failure("placement", error, mend));
        config.placement.cores.clone().unwrap_or_default()
    });
    findings.extend(config.journal.enabled.then(|| open_day(&pipeline)));
    let needs = Needs {
        instance: config.instance.to_string(),
        pinned_cores,
        shm_bytes: pipeline.shm_bytes()? as u64,
        data_dir: config.journal.enabled.then(|| config.data_dir_or_default()).transpose()?,
    };
    findings.extend(doctor::examine(&host, &needs));
    findings.extend(jitter(&host, &needs.pinned_cores, args.jitter));
    for finding in &findings {
        writeln!(io::stdout(), "{finding}").map_err(stdout_error)?;
    }
    let count = |verdict| findings.iter().filter(|finding| finding.verdict == verdict).count();
    let (failures, warnings) = (count(Verdict::Failure), count(Verdict::Warning));
    let summary = format!("failures: {failures}, warnings: {warnings}");
    if failures > 0 || (args.strict && warnings > 0) {
        bail!(summary);
    }
    eprintln!("{summary}");
    Ok(())
}

/// What `run` would refuse only once it had begun.
fn check_sections(pipeline: &Pipeline) -> Result<()> {
    let config = pipeline.config();
    tickweir_history::Settings::of(config, pipeline.tables())?;
    tickweir_monitor::Settings::of(config)?;
    config.szse.iter().try_for_each(|gateway| gateway.check()).into_diagnostic()?;
    config.kdb.iter().try_for_each(|kdb| kdb.check()).into_diagnostic()
}

fn open_day(pipeline: &Pipeline) -> Finding {
    const CHECK: &str = "open day";
    match day_to_resume(pipeline) {
        Ok(None) => Finding::ok(CHECK, "no day has rows yet"),
        Ok(Some(day)) => Finding::ok(CHECK, format!("{day} can go on with these settings")),
        Err(error) => Finding::failure(CHECK, error, "put that right, or wait for the day to end"),
    }
}

fn jitter(host: &Host, cores: &[usize], asked: Option<Duration>) -> Vec<Finding> {
    let why_not = match (asked, host.claimed_instances().first()) {
        (Some(Duration::ZERO), _) => "not asked for".to_owned(),
        _ if cores.is_empty() => "no core is pinned".to_owned(),
        (None, Some(instance)) => {
            format!("it could take a core from instance `{instance}`; --jitter 1s measures anyway")
        }
        _ => return doctor::jitter(cores, asked.unwrap_or(Duration::from_secs(1))),
    };
    vec![Finding::skipped("jitter", why_not)]
}
