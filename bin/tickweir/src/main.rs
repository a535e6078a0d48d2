//! The command line: argument parsing and wiring only.

mod analytics;
mod bridge;
mod day;
mod db;
mod demo;
mod doctor;
mod journal;
mod kdb;
mod monitor;
mod options;
mod output;
mod replay;
mod run;
mod simulate;
mod status;
mod tail;
mod verify;

use clap::{CommandFactory, Parser, Subcommand};
use miette::{GraphicalReportHandler, GraphicalTheme, Report};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a simulated market, with a live table of capital flow and latency
    Demo(demo::Args),
    /// Run the live pipeline
    Run(run::Args),
    /// Run market files, or a data directory's journal, through the pipeline
    Replay(replay::Args),
    /// Print a table's rows from shared memory as CSV
    Tail(tail::Args),
    /// Show a pipeline's health, row counts, counters and latencies
    Status(status::Args),
    /// Check a configuration and this host, and say how to mend each finding
    Doctor(doctor::Args),
    /// Compare rebuilt order books with the exchange's snapshots
    Verify(verify::Args),
    /// Simulate a market: as files, as an SZSE gateway, or pushed into a pipeline
    Simulate(simulate::Args),
    /// Measure a desk's orders against trades and quotes
    Analytics(analytics::Args),
    /// List, verify, dump or cut the journals of a data directory
    Journal(journal::Args),
    /// Publish the journal to NATS JetStream, for pipelines on other hosts
    Bridge(bridge::Args),
    /// End the day now: flush, tell the readers, and seal the journal
    EndDay(day::Args),
    /// Keep today queryable, and seal days as Parquet
    History(db::Args),
    /// Query today and past days with SQL
    Sql(db::Args),
    /// Free the shared memory of a pipeline that is not running
    Clean(options::Target),
    /// Print a script that completes this command in a shell
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let command = Cli::parse_from(db::command_line()).command;
    // The NATS client would repeat, at every attempt, what the bridge and the feed say once.
    let targets =
        Targets::new().with_default(Level::INFO).with_target("async_nats", LevelFilter::OFF);
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .with_ansi(false)
        .finish()
        .with(targets)
        .init();
    let outcome = match command {
        Command::Demo(args) => demo::run(args),
        Command::Run(args) => run::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Tail(args) => tail::run(args),
        Command::Status(args) => status::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Analytics(args) => analytics::run(args),
        Command::Journal(args) => journal::run(args),
        Command::Bridge(args) => bridge::run(args),
        Command::EndDay(args) => day::end(args),
        Command::History(args) => db::run("history", args),
        Command::Sql(args) => db::run("sql", args),
        Command::Clean(target) => day::clean(target),
        Command::Completions { shell } => complete(shell),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(report) if report.is::<ReaderLeft>() => ExitCode::SUCCESS,
        Err(report) => {
            let theme = if io::stderr().is_terminal() {
                GraphicalTheme::unicode()
            } else {
                GraphicalTheme::none()
            };
            let (handler, mut text) =
                (GraphicalReportHandler::new_themed(theme).with_wrap_lines(false), String::new());
            match handler.render_report(&mut text, report.as_ref()) {
                Ok(()) => text.lines().for_each(|line| eprintln!("{}", clipped(line))),
                Err(_) => eprintln!("{report}"),
            }
            ExitCode::FAILURE
        }
    }
}

fn complete(shell: clap_complete::Shell) -> miette::Result<()> {
    // Into memory, since the generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tickweir", &mut script);
    io::stdout().write_all(&script).map_err(stdout_error)
}

/// An error quotes the lines round its place, and a generated file may be all one line.
fn clipped(line: &str) -> String {
    const MOST: usize = 1_000;
    let cut = line.char_indices().nth(MOST);
    cut.map_or_else(|| line.to_owned(), |(end, _)| format!("{}...", &line[..end]))
}

/// Standard output was closed, as by `| head`. That is no failure.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("standard output was closed")]
struct ReaderLeft;

fn stdout_error(error: io::Error) -> Report {
    match error.kind() {
        ErrorKind::BrokenPipe => ReaderLeft.into(),
        _ => miette::miette!("cannot write to standard output: {error}"),
    }
}
