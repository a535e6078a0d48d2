//! `tickweir simulate`: a simulated market as files, as a gateway, or pushed into a pipeline.

mod live;

use clap::{ValueEnum, value_parser};
use jiff::civil::{Date, Weekday};
use miette::{IntoDiagnostic, miette};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use tickweir_schema::{Tick, Timestamp, Zone};
use tickweir_simulator::files::{self, Output};
use tickweir_simulator::{Exchanges, Settings, Simulator, Start};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    market: Market,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    live: live::Args,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Market")]
struct Market {
    /// The same seed and options give the same ticks
    #[arg(long, default_value_t = Settings::default().seed)]
    seed: u64,
    /// How many stocks trade
    #[arg(long, default_value_t = Settings::default().stocks as u64)]
    #[arg(value_parser = value_parser!(u64).range(1..=Settings::MAX_STOCKS as u64))]
    stocks: u64,
    /// Where they are listed [default: both, or szse with --serve]
    #[arg(long)]
    exchanges: Option<Venues>,
    /// Channels on each exchange
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u8).range(1..=20))]
    channels: u8,
    /// About how many ticks a day holds
    #[arg(long, default_value_t = Settings::default().events)]
    #[arg(value_parser = value_parser!(u64).range(..=4_000_000_000))]
    events: u64,
    /// The first day
    #[arg(long, default_value = "2024-01-02", value_name = "YYYY-MM-DD")]
    date: Date,
    /// Trade only from 09:30 to 14:57
    #[arg(long)]
    no_auctions: bool,
    /// How much busier the first stocks are: 0 is even, and 4 is one very hot stock
    #[arg(long, default_value_t = Settings::default().skew, value_parser = up_to::<10>)]
    skew: f64,
    /// Grow books of thousands of levels
    #[arg(long)]
    deep_books: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Files")]
#[group(conflicts_with = "feed")]
struct Files {
    /// The folder to write to
    #[arg(long, default_value = "simulated", value_name = "DIR")]
    out: PathBuf,
    /// How many days to write, skipping weekends
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    days: u16,
    /// The vendor's layout
    #[arg(long, default_value = "datayes")]
    layout: Layout,
    /// Also write the true books, for `tickweir verify`
    #[arg(long)]
    snapshots: bool,
    /// Replace files of the same names
    #[arg(long)]
    overwrite: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Venues {
    Sse,
    Szse,
    Both,
}

#[derive(Clone, Copy, ValueEnum)]
enum Layout {
    /// SSE's merged ticks, and SZSE's orders and executions
    Datayes,
    /// Trades alone, with no channel
    Trades,
}

fn up_to<const MOST: u8>(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number| (0.0..=MOST.into()).contains(number));
    number.ok_or(format!("must be a number from 0 to {MOST}"))
}

pub fn run(Args { mut market, files, live }: Args) -> miette::Result<()> {
    if live.serve && *market.exchanges.get_or_insert(Venues::Szse) != Venues::Szse {
        return Err(miette!("--serve speaks SZSE Binary, which carries only --exchanges szse"));
    }
    if live.serve {
        live::serve(&live, market.seed, market.day(0, market.date)?)
    } else if live.push {
        live::push(&live, market.day(0, market.date)?)
    } else {
        files.write(&market)
    }
}

impl Market {
    fn dates(&self) -> impl Iterator<Item = Date> {
        let is_weekend =
            |date: &Date| matches!(date.weekday(), Weekday::Saturday | Weekday::Sunday);
        let dates = self.date.series(jiff::Span::new().days(1));
        dates.filter(move |date| *date == self.date || !is_weekend(date))
    }

    fn day(&self, index: u16, date: Date) -> miette::Result<Simulator> {
        let possible = 0..Tick::MAX_TIME.0 - Timestamp::DAY;
        let midnight = Zone::default().midnight(date).filter(|time| possible.contains(&time.0));
        Ok(Simulator::new(Settings {
            seed: self.seed.wrapping_add(index.into()),
            stocks: self.stocks as usize,
            exchanges: match self.exchanges {
                Some(Venues::Sse) => Exchanges::Sse,
                Some(Venues::Szse) => Exchanges::Szse,
                Some(Venues::Both) | None => Exchanges::Both,
            },
            channels: self.channels.into(),
            midnight: midnight.ok_or_else(|| miette!("{date} is not between 1970 and 2199"))?,
            events: self.events,
            start: if self.no_auctions { Start::Continuous } else { Start::Open },
            skew: self.skew,
            max_resting: if self.deep_books { 1_000_000 } else { Settings::default().max_resting },
            deep_books: self.deep_books,
        }))
    }
}

impl Files {
    fn write(self, market: &Market) -> miette::Result<()> {
        let layout = match self.layout {
            Layout::Datayes => files::Layout::DataYes,
            Layout::Trades => files::Layout::Trades,
        };
        let output = Output {
            folder: self.out,
            layout,
            snapshots: self.snapshots,
            overwrite: self.overwrite,
        };
        for (index, date) in (0..self.days).zip(market.dates()) {
            let day = market.day(index, date)?;
            let written = files::write(day, &output).map_err(|error| match error.kind() {
                ErrorKind::AlreadyExists => {
                    miette!(help = "choose another --out, or give --overwrite", "{error}")
                }
                _ => miette!("{error}"),
            })?;
            for (path, _) in &written {
                writeln!(io::stdout(), "{}", path.display()).into_diagnostic()?;
            }
            eprintln!("wrote {} rows", written.iter().map(|(_, rows)| rows).sum::<u64>());
        }
        Ok(())
    }
}
