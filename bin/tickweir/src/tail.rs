//! `tickweir tail`: a reader like any strategy, which prints what it reads.

use crate::options::{Target, duration, stop_on_signal};
use crate::stdout_error;
use miette::{IntoDiagnostic, Result};
use std::io;
use std::time::Duration;
use tickweir_client::{Error, Market, Next, Start, Subscribe, WriterState};
use tickweir_files::CsvWriter;
use tickweir_schema::{Name, Value, Zone};

/// How long to wait for a pipeline of which there is no trace yet.
const USUAL_WAIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// Such as flow, quote or book
    table: String,
    #[command(flatten)]
    target: Target,
    /// Only these symbols
    #[arg(long, value_name = "SYMBOL", value_delimiter = ',', value_parser = |text: &str| Name::new(text))]
    sym: Option<Vec<Name>>,
    /// Start with the oldest row that the ring still holds, as is done once a pipeline has stopped
    #[arg(long)]
    from_start: bool,
    /// Print each symbol's latest row and exit, or with --follow go on from exactly there
    #[arg(long, conflicts_with = "from_start")]
    latest: bool,
    /// Keep waiting when the pipeline stops in good order; one that was killed is always waited for
    #[arg(long, short)]
    follow: bool,
    /// Exit after this many rows
    #[arg(long, short = 'n', value_name = "ROWS")]
    count: Option<usize>,
    /// Wait this long for the pipeline to start, rather than read what a stopped one left
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    wait: Option<Duration>,
}

pub fn run(args: Args) -> Result<()> {
    let instance = args.target.load()?.instance;
    let connected = match Market::connect_within(instance.as_str(), args.wait.unwrap_or_default()) {
        Err(Error::NotRunning(_)) if args.wait.is_none() => {
            Market::connect_within(instance.as_str(), USUAL_WAIT)
        }
        connected => connected,
    };
    let mut market = connected.into_diagnostic()?;
    let was_running = market.status().into_diagnostic()?.state == WriterState::Running;
    let (latest, mut subscription) = if args.latest {
        let (cut, subscription) = market.join(&args.table, args.sym.clone()).into_diagnostic()?;
        (cut.rows, subscription)
    } else {
        let start = if args.from_start || !was_running { Start::DayStart } else { Start::Now };
        let options = Subscribe { start, symbols: args.sym.clone() };
        (Vec::new(), market.subscribe_raw(&args.table, &options).into_diagnostic()?)
    };
    let (schema, zone) =
        (subscription.schema().clone(), Zone::named(&market.catalog().zone).into_diagnostic()?);
    let mut csv = CsvWriter::new(io::stdout().lock(), &schema, zone).map_err(stdout_error)?;
    let mut left = args.count.unwrap_or(usize::MAX);

    let symbols = subscription.symbols();
    let is_wanted = |row: &&[u8]| match (&args.sym, schema.key().map(|key| key.get(row))) {
        (Some(names), Some(Value::Symbol(id))) => names.contains(symbols.name(id)),
        (names, _) => names.is_none(),
    };
    for row in latest.chunks(schema.row_size).filter(is_wanted).take(left) {
        csv.write(row, symbols).map_err(stdout_error)?;
        left -= 1;
    }

    let (control, mut rows) = (stop_on_signal()?, vec![0; 1024 * schema.row_size]);
    while left > 0 && (args.follow || !args.latest) && !control.is_stopping() {
        csv.flush().map_err(stdout_error)?;
        match subscription.wait_batch(&mut rows, Duration::from_millis(50)).into_diagnostic()? {
            Next::Row(count) => {
                for row in rows.chunks(schema.row_size).take(count.min(left)) {
                    csv.write(row, subscription.symbols()).map_err(stdout_error)?;
                }
                left = left.saturating_sub(count);
            }
            Next::Empty => {}
            Next::Lapped { missed } => eprintln!("lapped: missed {missed} rows"),
            Next::EndOfDay => eprintln!("end of day"),
            Next::Restarted { continued: true } => {
                eprintln!("the pipeline restarted, and the rows go on")
            }
            Next::Restarted { continued: false } => {
                eprintln!("the pipeline restarted, and its rows start afresh")
            }
            Next::WriterGone => {
                let state = market.status().into_diagnostic()?.state;
                let may_return =
                    was_running && matches!(state, WriterState::Dead | WriterState::Running);
                if !(may_return || args.follow) {
                    break;
                }
                eprintln!("the writer is gone; waiting for it to come back");
            }
        }
    }
    csv.finish().map_err(stdout_error)
}
