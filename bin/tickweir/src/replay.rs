//! `tickweir replay`.

use crate::options::{Target, stop_on_signal, table_and_file};
use crate::output::{Format, Moment, Request, Writers};
use crate::stdout_error;
use clap::ArgGroup;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::civil::Date;
use miette::{Report, Result, bail, miette};
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use tickweir_pipeline::{ConsumerError, Control, Error, Output, Pipeline, Replay, Speed};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("rows").args(["print", "out"]).multiple(true)))]
pub struct Args {
    /// Market files or folders of them, or a data directory
    #[arg(value_name = "INPUT", required_unless_present = "input")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    target: Target,
    /// Load a [[table]] of the configuration from CSV or Parquet; several are merged by time
    #[arg(long, value_name = "TABLE=FILE", value_parser = table_and_file)]
    input: Vec<(String, PathBuf)>,
    /// The date of files that give none, or the one day of a data directory to replay
    #[arg(long, value_name = "YYYY-MM-DD")]
    date: Option<Date>,
    /// A multiple of real time such as 10x, or a rate such as 50000/s [default: full speed]
    #[arg(long)]
    speed: Option<Speed>,
    /// Print this table as CSV, in place of publishing to shared memory
    #[arg(long, value_name = "TABLE")]
    print: Option<String>,
    /// Write a file for each table to this folder, in place of publishing to shared memory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The tables for --out [default: the configuration's `tables`, or all but `queue`]
    #[arg(long, value_name = "TABLE", value_delimiter = ',', requires = "out")]
    tables: Vec<String>,
    /// The format for --out
    #[arg(long, default_value = "csv", requires = "out")]
    format: Format,
    /// Leave out rows before this local time, such as 09:30 or 2024-01-02T09:30
    #[arg(long, value_name = "TIME", requires = "rows")]
    from: Option<Moment>,
    /// Leave out rows from this local time on
    #[arg(long, value_name = "TIME", requires = "rows")]
    to: Option<Moment>,
    /// Journal the input here; run again, it resumes and adds nothing twice
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let pipeline = Pipeline::new(args.target.load()?)?;
    let Args {
        inputs, input, date, speed, print, out, mut tables, format, from, to, data_dir, ..
    } = args;
    if out.is_some() && tables.is_empty() {
        tables = pipeline.tables_of(&inputs, date)?;
    }
    let request = Request {
        print,
        out: out.map(|dir| (dir, tables)),
        format,
        from,
        to,
        paced: speed.is_some(),
    };
    let replay = Replay { inputs, tables: input, date, speed, data_dir };
    refuse_to_overwrite_input(&request, &replay)?;
    let shares_terminal = request.print.is_some() && io::stdout().is_terminal();
    let (tables, control, start) = (request.tables(), stop_on_signal()?, Instant::now());
    let writers = Arc::new(Mutex::new(Writers::new(request)));
    let output = (!tables.is_empty()).then(|| Output { tables, consumer: writers.clone() });

    let work = || pipeline.replay(&replay, output.as_ref(), &control);
    let summary = match if shares_terminal { work() } else { with_progress_bar(&control, work) } {
        Err(Error::Consumer(error)) => return Err(consumer_error(error)),
        outcome => outcome?,
    };
    writers.lock().unwrap_or_else(PoisonError::into_inner).finish().map_err(consumer_error)?;
    eprintln!("{summary}, in {:.2} s", start.elapsed().as_secs_f64());
    if control.is_stopping() && output.is_some() {
        bail!("interrupted: the output has only the rows of the input so far");
    }
    Ok(())
}

/// Only standard output gives a bare I/O error; files add their name.
fn consumer_error(error: ConsumerError) -> Report {
    error.downcast().map_or_else(|other| miette!("{other}"), |io| stdout_error(*io))
}

fn refuse_to_overwrite_input(request: &Request, replay: &Replay) -> Result<()> {
    let read = replay.inputs.iter().chain(replay.tables.iter().map(|(_, file)| file));
    let read: Vec<_> = read.flat_map(|path| path.canonicalize()).collect();
    let mut written = request
        .tables()
        .into_iter()
        .filter_map(|table| request.path_of(&table)?.canonicalize().ok());
    let is_journal = |dir: &PathBuf| dir.join("journal").is_dir();
    match written
        .find(|path| read.iter().any(|input| path.starts_with(input) && !is_journal(input)))
    {
        Some(path) => bail!("--out would overwrite {}, which is among the inputs", path.display()),
        None => Ok(()),
    }
}

fn with_progress_bar<T>(control: &Control, work: impl FnOnce() -> T) -> T {
    let style =
        ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}");
    let bar = ProgressBar::no_length().with_style(style.expect("a valid template"));
    let (working, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while done.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                // ORDER: these are only shown.
                bar.set_length(control.bytes_total.load(Relaxed));
                bar.set_position(control.bytes_done.load(Relaxed));
            }
            bar.finish_and_clear();
        });
        let _working = working;
        work()
    })
}
