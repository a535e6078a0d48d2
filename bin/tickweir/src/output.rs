//! Where `replay` puts rows: standard output, and a folder of CSV or Parquet files.

use jiff::civil::Date;
use std::fs::{self, File};
use std::io::{self, Stdout};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use tickweir_files::{CsvWriter, ParquetWriter};
use tickweir_pipeline::{Consumer, ConsumerError, time_column};
use tickweir_schema::{Column, Schema, Symbols, Timestamp, Value, Zone};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Csv,
    Parquet,
}

/// A local time: on one date, or on every day.
#[derive(Clone, Copy)]
pub struct Moment(Option<Date>, jiff::civil::Time);

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let dated = text
            .parse()
            .map(|moment: jiff::civil::DateTime| Self(Some(moment.date()), moment.time()));
        dated
            .or_else(|_| text.parse().map(|time| Self(None, time)))
            .map_err(|_| "write 09:30:00 or 2024-01-02T09:30:00")
    }
}

/// What was asked for.
pub struct Request {
    pub print: Option<String>,
    /// The folder, and the tables that go there.
    pub out: Option<(PathBuf, Vec<String>)>,
    pub format: Format,
    pub from: Option<Moment>,
    pub to: Option<Moment>,
    /// Whether someone may be watching the rows come.
    pub paced: bool,
}

impl Request {
    /// The printed table first, then the others.
    pub fn tables(&self) -> Vec<String> {
        let written = self
            .out
            .iter()
            .flat_map(|(_, tables)| tables)
            .filter(|&table| Some(table) != self.print.as_ref());
        let mut tables: Vec<_> = self.print.iter().chain(written).cloned().collect();
        tables.dedup();
        tables
    }

    pub fn path_of(&self, table: &str) -> Option<PathBuf> {
        let (dir, _) =
            self.out.as_ref().filter(|(_, tables)| tables.iter().any(|name| name == table))?;
        let extension = if self.format == Format::Csv { "csv" } else { "parquet" };
        Some(dir.join(format!("{}.{extension}", table.replace('/', "%2F"))))
    }
}

enum FileWriter {
    /// Written under a draft name, so that a file of the real name is always whole.
    Csv(CsvWriter<File>),
    Parquet(Box<ParquetWriter>),
}

struct Table {
    schema: Schema,
    time: Option<Column>,
    printer: Option<CsvWriter<Stdout>>,
    file: Option<(PathBuf, FileWriter)>,
}

pub struct Writers {
    request: Request,
    tables: Vec<Table>,
    times: Option<RangeInclusive<Timestamp>>,
}

fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension("partial")
}

fn at(path: &Path) -> impl Fn(io::Error) -> ConsumerError {
    move |error| format!("cannot write {}: {error}", path.display()).into()
}

impl Writers {
    pub fn new(request: Request) -> Self {
        Self { request, tables: Vec::new(), times: None }
    }

    fn open(&self, schema: &Schema, zone: &Zone) -> Result<Table, ConsumerError> {
        let create = |path: PathBuf| {
            let writer =
                path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| {
                    match self.request.format {
                        Format::Csv => Ok(FileWriter::Csv(CsvWriter::new(
                            File::create(draft_of(&path))?,
                            schema,
                            zone.clone(),
                        )?)),
                        Format::Parquet => Ok(FileWriter::Parquet(Box::new(
                            ParquetWriter::create(&path, schema, zone.clone())?,
                        ))),
                    }
                });
            writer.map_err(at(&path)).map(|writer| (path.clone(), writer))
        };
        let is_printed = self.request.print.as_ref() == Some(&schema.name);
        Ok(Table {
            time: time_column(schema).cloned(),
            printer: is_printed
                .then(|| CsvWriter::new(io::stdout(), schema, zone.clone()))
                .transpose()?,
            file: self.request.path_of(&schema.name).map(create).transpose()?,
            schema: schema.clone(),
        })
    }

    /// Flushes what was printed, and gives the files their names.
    pub fn finish(&mut self) -> Result<(), ConsumerError> {
        for Table { printer, file, .. } in std::mem::take(&mut self.tables) {
            printer.map(CsvWriter::finish).transpose()?;
            let Some((path, writer)) = file else { continue };
            let finished = match writer {
                FileWriter::Csv(csv) => {
                    csv.finish().and_then(|()| fs::rename(draft_of(&path), &path))
                }
                FileWriter::Parquet(parquet) => parquet.finish(),
            };
            finished.map_err(at(&path))?;
        }
        Ok(())
    }
}

impl Drop for Writers {
    fn drop(&mut self) {
        for (path, _) in self.tables.iter().filter_map(|table| table.file.as_ref()) {
            // The run has failed, and its error matters more than this one.
            let _ = fs::remove_file(draft_of(path));
        }
    }
}

impl Consumer for Writers {
    fn start_day(
        &mut self,
        date: Date,
        schemas: &[Schema],
        zone: &Zone,
    ) -> Result<(), ConsumerError> {
        for (index, schema) in schemas.iter().enumerate() {
            match self.tables.get(index) {
                None => self.tables.push(self.open(schema, zone)?),
                Some(table) if table.schema == *schema => {}
                Some(_) => {
                    return Err(format!(
                        "`{}` has other columns on {date}; replay that day apart, with --date",
                        schema.name
                    )
                    .into());
                }
            }
        }
        let instant =
            |moment: Option<Moment>| zone.instant(moment?.0.unwrap_or(date).to_datetime(moment?.1));
        let (from, to) = (instant(self.request.from), instant(self.request.to));
        let last = Timestamp(to.map_or(i64::MAX, |to| to.0 - 1));
        self.times = from.or(to).map(|_| from.unwrap_or(Timestamp::NULL)..=last);
        Ok(())
    }

    fn row(
        &mut self,
        table: usize,
        _ring: usize,
        row: &[u8],
        symbols: &Symbols,
    ) -> Result<(), ConsumerError> {
        let table = &mut self.tables[table];
        if let (Some(times), Some(column)) = (&self.times, &table.time)
            && matches!(column.get(row), Value::Timestamp(time) if !times.contains(&time))
        {
            return Ok(());
        }
        if let Some(printer) = &mut table.printer {
            printer.write(row, symbols)?;
            if self.request.paced {
                printer.flush()?;
            }
        }
        match &mut table.file {
            Some((path, FileWriter::Csv(csv))) => csv.write(row, symbols).map_err(at(path)),
            Some((path, FileWriter::Parquet(parquet))) => {
                parquet.write(row, symbols).map_err(at(path))
            }
            None => Ok(()),
        }
    }
}
