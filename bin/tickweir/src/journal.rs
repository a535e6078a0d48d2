//! `tickweir journal`.

use crate::options::Target;
use crate::stdout_error;
use jiff::civil::Date;
use miette::{IntoDiagnostic, Result, bail};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use tickweir_files::CsvFormat;
use tickweir_journal::{DayJournal, JournalError, Record, Store};
use tickweir_pipeline::{Follower, Recipe};
use tickweir_schema::{Row, Symbols, Tick};
use zerocopy::IntoBytes;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show each day, its size, and whether it has ended
    List(Days),
    /// Check every batch; fails if any journal is damaged
    Verify(Days),
    /// Print every input, a line each
    Dump(Days),
    /// Cut a damaged journal at the damage, keeping the rest in a file beside it
    Cut(Days),
}

#[derive(clap::Args)]
struct Days {
    /// A data directory, or one day's folder in it [default: as for `run`]
    #[arg(value_name = "DIR")]
    dir: Option<PathBuf>,
    /// The same as DIR
    #[arg(long, value_name = "DIR", conflicts_with = "dir")]
    data_dir: Option<PathBuf>,
    /// Only this day
    #[arg(long, value_name = "YYYY-MM-DD")]
    date: Option<Date>,
    #[command(flatten)]
    target: Target,
}

impl Days {
    fn find(self) -> Result<Vec<DayJournal>> {
        let dir = match self.dir.or(self.data_dir) {
            Some(dir) => dir,
            None => self.target.load()?.data_dir_or_default()?,
        };
        let mut days = tickweir_journal::days(&dir).into_diagnostic()?;
        days.retain(|day| self.date.is_none_or(|date| day.date == date));
        if days.is_empty() {
            let of_date = self.date.map(|date| format!(" of {date}")).unwrap_or_default();
            bail!("there is no journal{of_date} in {}", dir.display());
        }
        Ok(days)
    }
}

pub fn run(args: Args) -> Result<()> {
    type Describe = fn(&DayJournal) -> Result<String, JournalError>;
    let (days, describe): (_, Describe) = match args.action {
        Action::List(days) => (days, list),
        Action::Verify(days) => (days, verify),
        Action::Cut(days) => (days, cut),
        Action::Dump(days) => return days.find()?.iter().try_for_each(dump),
    };
    let mut failures = Vec::new();
    for day in days.find()? {
        match describe(&day) {
            Ok(text) => writeln!(io::stdout(), "{day:<14}{text}").map_err(stdout_error)?,
            Err(error) => failures.push(error.to_string()),
        }
    }
    if failures.is_empty() { Ok(()) } else { bail!("{}", failures.join("\n")) }
}

fn file_bytes(day: &DayJournal) -> u64 {
    day.file().metadata().map_or(0, |file| file.len())
}

fn list(day: &DayJournal) -> Result<String, JournalError> {
    let source = if day.open()?.start().files == 0 { "live" } else { "files" };
    let state = if day.is_ended()? { "ended" } else { "open" };
    Ok(format!("{source:<7}{state:<7}{:>14} bytes", file_bytes(day)))
}

fn verify(day: &DayJournal) -> Result<String, JournalError> {
    let end = day.open()?.skip_to_end()?;
    Ok(match file_bytes(day).saturating_sub(end.offset) {
        0 => format!("ok, {} inputs", end.inputs),
        bytes => format!(
            "{} inputs, then a torn tail of {bytes} bytes at byte {}, unless it is being written",
            end.inputs, end.offset
        ),
    })
}

fn cut(day: &DayJournal) -> Result<String, JournalError> {
    let store = Store::lock(day.dir.ancestors().nth(2).unwrap_or(Path::new("..")))?;
    let mut reader = day.open()?;
    match reader.skip_to_end() {
        Ok(_) | Err(JournalError::Damaged { .. }) => {}
        Err(error) => return Err(error),
    }
    Ok(store
        .cut(day, &reader.end())?
        .map_or("whole; nothing cut".to_owned(), |torn| torn.to_string()))
}

fn dump(day: &DayJournal) -> Result<()> {
    let mut reader = day.open().into_diagnostic()?;
    let (start, mut symbols) = (reader.start().clone(), Symbols::default());
    let mut zone = Recipe::of_journal(&start.recipe, &day.file())?.zone;
    let formats = Follower::row_tables(day)?
        .into_iter()
        .map(|(id, schema)| (id, CsvFormat::new(&schema, zone.clone()), schema));
    let (mut formats, mut ticks): (Vec<_>, _) =
        (formats.collect(), CsvFormat::new(&Tick::schema(), zone.clone()));

    let mut line = format!("# day {day}, {} shards\n", start.shards).into_bytes();
    start
        .recipe
        .lines()
        .filter(|line| !line.is_empty())
        .for_each(|setting| line.extend(format!("# {setting}\n").bytes()));
    line.extend(b"# input,tick,");
    ticks.header(&mut line);
    let (mut out, mut number) = (BufWriter::new(io::stdout().lock()), 0_u64);
    loop {
        out.write_all(&line).map_err(stdout_error)?;
        let Some(record) = reader.next_record().into_diagnostic()? else {
            return out.flush().map_err(stdout_error);
        };
        number += 1;
        line.clear();
        let _ = write!(line, "{number},");
        let _ = match record {
            Record::Symbol(name) => {
                writeln!(line, "symbol,{},{name:?}", symbols.intern(&name).map_or(0, |id| id.0))
            }
            Record::Timer(wall) => writeln!(line, "timer,{}", zone.format(wall)),
            Record::EndOfDay => writeln!(line, "end_of_day"),
            Record::Bookmark(_) => writeln!(line, "bookmark"),
            Record::Tick { tick, .. } => {
                write!(line, "tick,").map(|()| ticks.row(tick.as_bytes(), &symbols, &mut line))
            }
            Record::Row { table, row } => match formats
                .iter_mut()
                .find(|(id, _, schema)| *id == table && schema.row_size == row.len())
            {
                Some((_, format, schema)) => write!(line, "{:?},", schema.name)
                    .map(|()| format.row(row, &symbols, &mut line)),
                None => writeln!(line, "a row of no known table"),
            },
        };
    }
}
