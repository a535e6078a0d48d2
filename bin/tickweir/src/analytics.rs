//! `tickweir analytics`.

use crate::stdout_error;
use jiff::civil::Date;
use miette::{IntoDiagnostic, Report, Result, bail, miette};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tickweir_analytics::{
    self as analytics, Batches, Days, Error, Market, Orders, RecordBatch, SchemaRef,
};
use tickweir_files::Options;
use tickweir_history::{Snapshot, Table, replace_day};
use tickweir_pipeline::Config;
use tickweir_schema::Zone;

#[derive(clap::Args)]
pub struct Args {
    /// Parent orders, as CSV or Parquet
    #[arg(long, value_name = "FILE", required_unless_present = "show_built_in")]
    orders: Option<PathBuf>,
    /// Their fills: order id, time, price and quantity
    #[arg(long, value_name = "FILE")]
    fills: Option<PathBuf>,
    /// US dollars in one unit of each currency: date, currency and rate
    #[arg(long, value_name = "FILE")]
    rates: Option<PathBuf>,
    /// A TOML configuration, with any [analytics] and [[analytic]] sections
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The date of files whose times have none
    #[arg(long, value_name = "YYYY-MM-DD")]
    date: Option<Date>,
    /// The zone of times that name none [default: the configuration's, or Asia/Shanghai]
    #[arg(long, value_name = "ZONE", value_parser = Zone::named)]
    time_zone: Option<Zone>,
    /// Print the built-in analytics, as configuration
    #[arg(long, exclusive = true)]
    show_built_in: bool,
    #[command(flatten)]
    market: MarketArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Market data")]
struct MarketArgs {
    /// The history, which is read unless files are given [default: the configuration's]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Trades, as CSV or Parquet
    #[arg(long, value_name = "FILE", num_args = 1..)]
    trades: Vec<PathBuf>,
    /// Best bids and asks, as CSV or Parquet
    #[arg(long, value_name = "FILE", num_args = 1..)]
    quotes: Vec<PathBuf>,
    /// Another table, for analytics of your own
    #[arg(long, value_name = "TABLE=FILE", value_parser = crate::options::table_and_file)]
    input: Vec<(String, PathBuf)>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct OutputArgs {
    /// Write the rows to a .csv or .parquet file, in place of printing them
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print a summary weighted by value, in place of the rows: by these columns, or of all orders
    #[arg(long, visible_alias = "by", value_name = "COLUMN", value_delimiter = ',', num_args = 0..)]
    summary: Option<Vec<String>>,
    /// Write one self-contained HTML page
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Replace the orders' days in the history's table order_analytics
    #[arg(long)]
    save: bool,
}

pub fn run(args: Args) -> Result<()> {
    let Some(orders) = &args.orders else {
        return io::stdout().write_all(analytics::BUILT_IN.as_bytes()).map_err(stdout_error);
    };
    let config = Config::load(args.config.as_deref())?;
    let own: analytics::Config = config.section()?;
    let explain = |error| match error {
        Error::Config(error) if args.config.is_some() => {
            Report::from(config.error(error.span, error.message))
        }
        error => miette!("{error}"),
    };
    args.check_outputs()?;
    let data_dir = args.market.data_dir.as_deref().or(config.data_dir.as_deref());
    let save_in = match (args.output.save, data_dir) {
        (true, None) => bail!("--save needs a history to save in; give --data-dir"),
        (save, dir) => dir.filter(|_| save),
    };
    let (market, history_zone) = args.market.open(data_dir, &own)?;
    let zone = args.time_zone.clone().or(history_zone).unwrap_or(config.recipe.zone.clone());
    let options = Options { date: args.date, zone: zone.clone(), ..Options::default() };
    let mut orders =
        Orders::read(orders, args.rates.as_deref(), &own.settings, &options).map_err(explain)?;
    if let Some(fills) = &args.fills {
        orders.read_fills(fills, &own.settings, &options).map_err(explain)?;
    }
    let analysis = analytics::analyse(&orders, &market, &own, &options).map_err(explain)?;
    analysis.notes.iter().for_each(|note| eprintln!("note: {note}"));

    // Whatever can be refused is made before anything is written.
    let (results, OutputArgs { out, summary, report, .. }) = (&analysis.table, &args.output);
    let by = summary.clone().unwrap_or_else(|| vec!["instrument_id".to_owned()]);
    let summary = summary.as_ref().map(|by| analytics::summarise(results, by, &own.settings));
    let summary = summary.transpose().map_err(explain)?;
    let page = report.as_ref().map(|_| analytics::report(&analysis, &by, &own.settings, &zone));
    let page = page.transpose().map_err(explain)?;
    if let Some(dir) = save_in {
        let Days { schema, rows } = Days::of(results, &zone).map_err(explain)?;
        for (&date, rows) in &rows {
            replace_day(dir, &schema, date, rows, &results.symbols, &zone).into_diagnostic()?;
            eprintln!("saved {} orders of {date} in order_analytics", rows.len() / schema.row_size);
        }
    }
    if let Some(path) = out {
        analytics::write_file(results, &zone, path).map_err(explain)?;
    }
    if let Some((path, page)) = report.as_ref().zip(page) {
        std::fs::write(path, page).map_err(|error| miette!("{}: {error}", path.display()))?;
    }
    let printed = summary.as_ref().or(out.is_none().then_some(results));
    printed
        .map_or(Ok(()), |table| analytics::write_csv(table, &zone, &mut io::stdout().lock()))
        .map_err(stdout_error)
}

impl Args {
    fn check_outputs(&self) -> Result<()> {
        let own = [&self.orders, &self.fills, &self.rates, &self.config].into_iter().flatten();
        let inputs = own.chain(self.market.files().map(|(_, path)| path));
        let inputs: Vec<_> = inputs.flat_map(|path| path.canonicalize()).collect();
        for path in [&self.output.out, &self.output.report].into_iter().flatten() {
            if path.canonicalize().is_ok_and(|path| inputs.contains(&path)) {
                bail!("{} is an input, and would be overwritten", path.display());
            }
        }
        if self.output.out.is_some() && self.output.out == self.output.report {
            bail!("--out and --report name the same file");
        }
        Ok(())
    }
}

impl MarketArgs {
    fn files(&self) -> impl Iterator<Item = (&str, &PathBuf)> {
        (self.trades.iter().map(|path| ("trade", path)))
            .chain(self.quotes.iter().map(|path| ("quote", path)))
            .chain(self.input.iter().map(|(table, path)| (&**table, path)))
    }

    /// The files, and from the history whichever tables they do not give. With its zone, if it gave any.
    fn open(
        &self,
        data_dir: Option<&Path>,
        config: &analytics::Config,
    ) -> Result<(Market, Option<Zone>)> {
        let mut market = Market::default();
        self.files().for_each(|(table, path)| market.add_file(table, path, None));
        let has_ticks = market.has("trade") || market.has("quote");
        let wanted: Vec<_> =
            config.tables().into_iter().filter(|table| !market.has(table)).collect();
        let dir = match data_dir {
            Some(dir) if !has_ticks || self.data_dir.is_some() && !wanted.is_empty() => dir,
            _ if self.files().next().is_some() => return Ok((market, None)),
            _ => bail!("give the market data: --trades FILE --quotes FILE, or --data-dir DIR"),
        };
        let names: Vec<_> = wanted.iter().map(String::as_str).collect();
        let snapshot = Snapshot::take(dir, &names, None).into_diagnostic()?;
        if snapshot.tables().is_empty() && self.files().next().is_none() {
            bail!(
                "{} has no trades or quotes; fill it with `tickweir replay FILES --data-dir`",
                dir.display()
            );
        }
        for (name, table) in
            names.iter().filter_map(|name| Some((name, snapshot.table(name).ok()?)))
        {
            let table = Arc::new(table.clone());
            for date in table.dates() {
                if let Some(files) = table.files(date) {
                    files.into_iter().for_each(|path| market.add_file(name, path, Some(date)));
                } else if let Some(schema) = table.schemas().into_diagnostic()?.pop() {
                    market.add_batches(
                        name,
                        UnsealedDay { table: table.clone(), date, schema },
                        date,
                    );
                }
            }
        }
        Ok((market, Some(snapshot.zone().clone()).filter(|_| !snapshot.tables().is_empty())))
    }
}

struct UnsealedDay {
    table: Arc<Table>,
    date: Date,
    schema: SchemaRef,
}

impl Batches for UnsealedDay {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn read(
        &self,
        columns: &[&str],
        each: &mut dyn FnMut(RecordBatch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let failed = |error: tickweir_history::HistoryError| Error::Data(error.to_string());
        for piece in self.table.pieces(self.date, None).map_err(failed)? {
            piece
                .read(columns)
                .map_err(failed)?
                .try_for_each(|batch| each(batch.map_err(failed)?))?;
        }
        Ok(())
    }
}
