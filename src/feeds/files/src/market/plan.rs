//! Which files hold ticks, in which layout, and from which day.

use super::config::{Field, Holds};
use super::decode::Decoder;
use super::layout::{Binding, Layout};
use super::security::Security;
use crate::read::{Block, Cells, Clock, Day, Header, Input, Source};
use crate::{FileError, Options};
use foldhash::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tickweir_schema::{NULL_I64, Tick, Zone};
use zerocopy::IntoBytes;

/// A file of ticks, closed until its day comes.
pub(super) struct Planned {
    pub input: Input,
    layout: Arc<Layout>,
    binding: Binding,
    /// The file's first tick, which dates it.
    first: Tick,
    /// Files are taken in this order, however they were named.
    rank: (PathBuf, usize, String),
}

impl Planned {
    pub fn day(&self) -> Day {
        Day::of_trading(self.first.time)
    }

    pub fn holds(&self) -> Option<Holds> {
        self.layout.config.rows
    }

    pub fn has_seq(&self) -> bool {
        self.first.seq != NULL_I64
    }

    pub fn open(&self, options: &Options) -> Result<(Source, Decoder), FileError> {
        let source = if self.layout.positions().is_some() {
            Source::open_headerless(&self.input, self.layout.config.skip_lines)?
        } else {
            let (source, binding) = Source::open(&self.input, |header| self.layout.bind(header))?;
            binding
                .ok_or_else(|| FileError::new(&self.input, "the file changed while being read"))?;
            source
        };
        prepare(source, &self.input, self.layout.clone(), self.binding, options)
    }
}

/// The files of ticks among `paths`, by day.
pub(super) fn plan(paths: &[PathBuf], options: &Options) -> Result<Vec<Planned>, FileError> {
    let mut survey = Survey {
        options,
        layouts: Layout::all(&options.layouts)?,
        block: Block::default(),
        files: Vec::new(),
        has_layout: false,
        skipped: Vec::new(),
    };
    let mut seen = HashSet::default();
    for path in paths {
        let is_hidden = |name: &std::ffi::OsStr| {
            name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX"
        };
        let walk = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.file_name()))
        {
            let entry = entry.map_err(|error| {
                let place = error.path().unwrap_or(path).display();
                error
                    .io_error()
                    .map_or_else(|| FileError::new(&place, &error), |io| FileError::new(&place, io))
            })?;
            let is_named = entry.depth() == 0;
            let real = entry.path().canonicalize().unwrap_or_else(|_| entry.path().to_owned());
            let is_candidate =
                entry.file_type().is_file() || is_named && !entry.file_type().is_dir();
            if is_candidate && seen.insert(real.clone()) {
                let inputs = Input::list(entry.path())?;
                let is_named = is_named && inputs.len() == 1;
                inputs.into_iter().try_for_each(|input| survey.examine(input, &real, is_named))?;
            }
        }
    }
    survey.finish(paths)
}

struct Survey<'a> {
    options: &'a Options,
    layouts: Vec<Arc<Layout>>,
    block: Block,
    files: Vec<Planned>,
    has_layout: bool,
    skipped: Vec<String>,
}

impl Survey<'_> {
    fn examine(&mut self, input: Input, real: &Path, is_named: bool) -> Result<(), FileError> {
        let name = input.file_name();
        if !is_named && is_document(&name) {
            self.skipped.push(input.to_string());
            return Ok(());
        }
        let layouts = || self.layouts.iter().filter(|layout| layout.takes_name(&name));
        let (mut source, found) = Source::open(&input, |header| {
            let fit = layouts().find_map(|layout| Some((layout.clone(), layout.bind(header)?)));
            (fit.is_some() || is_depth(header)).then_some(fit)
        })?;
        let by_position = layouts().find_map(|layout| Some((layout.clone(), layout.positions()?)));
        let (layout, binding) = match (found, by_position) {
            (Some(Some(fit)), _) => fit,
            (None, Some(fit)) if is_named || fit.0.config.files.is_some() || is_table(&name) => {
                source = Source::open_headerless(&input, fit.0.config.skip_lines)?;
                fit
            }
            (None, _) if is_named || is_table(&name) && self.may_be_ticks(&source.header) => {
                return Err(self.unknown(&source.header));
            }
            _ => {
                self.skipped.push(input.to_string());
                return Ok(());
            }
        };
        self.has_layout = true;
        let (mut source, mut decoder) = prepare(source, &input, layout, binding, self.options)?;
        let Some(first) = first_tick(&mut source, &mut decoder, &mut self.block)? else {
            return Ok(());
        };
        tracing::debug!("{input}: {}", decoder.layout.config.name);
        // Shorter names first, so that part 2 comes before part 10.
        let real =
            input.member.iter().fold(real.to_owned(), |path, member| path.join(&member.name));
        let rank = (real.parent().unwrap_or(&real).to_owned(), name.len(), name);
        let Decoder { layout, binding, .. } = decoder;
        self.files.push(Planned { input, layout, binding, first, rank });
        Ok(())
    }

    /// Whether skipping the file might lose ticks.
    fn may_be_ticks(&self, header: &Header) -> bool {
        let keys = header.keys();
        let has =
            |words: &[&str]| keys.iter().any(|key| words.iter().any(|word| key.contains(word)));
        let numbers = keys.iter().filter(|key| key.parse::<f64>().is_ok()).count();
        has(&["time", "时间"]) && has(&["price", "px", "价"])
            || numbers >= 4
            || self.layouts.iter().any(|layout| layout.nearly_fits(header).is_some())
    }

    fn unknown(&self, header: &Header) -> FileError {
        if header.width == 0 {
            return FileError::new(&header.file, "the file is empty");
        }
        let near =
            self.layouts.iter().filter_map(|layout| Some((layout.nearly_fits(header)?, layout)));
        let hint = match near.min_by_key(|(missing, _)| missing.len()) {
            Some((missing, layout)) => {
                format!(
                    "The layout `{}` would also need {}",
                    layout.config.name,
                    missing.join(", ")
                )
            }
            None => "No known one is in the first 50 lines and 64 KiB. A [[layout]] in the \
                 configuration can map its columns"
                .to_owned(),
        };
        header.refuse(format!("unknown header `{}`. {hint}", header.listing()))
    }

    fn finish(mut self, paths: &[PathBuf]) -> Result<Vec<Planned>, FileError> {
        let more = |others| if others == 0 { String::new() } else { format!(" and {others} more") };
        if !self.has_layout {
            let first = paths.first().map_or("the input".into(), |path| path.to_string_lossy());
            let place = format_args!("{first}{}", more(paths.len().saturating_sub(1)));
            return Err(FileError::new(place, "no file here holds orders or trades"));
        }
        if !self.skipped.is_empty() {
            self.skipped.iter().for_each(|file| tracing::debug!("{file}: skipped"));
            let shown = &self.skipped[..self.skipped.len().min(3)];
            let others = more(self.skipped.len() - shown.len());
            tracing::info!("skipped, as holding no orders or trades: {}{others}", shown.join(", "));
        }
        self.files.sort_by(|a, b| (a.day(), &a.rank).cmp(&(b.day(), &b.rank)));
        drop_unshared_seq(&mut self.files);
        refuse_copies(&self.files)?;
        Ok(self.files)
    }
}

fn prepare(
    mut source: Source,
    input: &Input,
    layout: Arc<Layout>,
    binding: Binding,
    options: &Options,
) -> Result<(Source, Decoder), FileError> {
    let header = &mut source.header;
    let needed = binding.columns().max().map_or(0, |last| last + 1);
    if header.names.len() < needed && header.width > 0 {
        let (name, found) = (&layout.config.name, header.names.len());
        return Err(FileError::new(
            input,
            format!("layout `{name}` needs {needed} columns, but the first row has {found}"),
        ));
    }
    header.width = header.width.max(needed);
    if layout.positions().is_none() {
        binding.columns().try_for_each(|column| header.require_unique(column))?;
    }
    source.select(binding.columns());
    let zone = if layout.config.beijing_time { Zone::default() } else { options.zone.clone() };
    let decoder = Decoder {
        header: source.header.clone(),
        layout,
        binding,
        clock: Clock::new(zone),
        day: input.day(options.date),
        security: Security::in_path(&input.to_string()),
    };
    Ok((source, decoder))
}

fn first_tick(
    source: &mut Source,
    decoder: &mut Decoder,
    block: &mut Block,
) -> Result<Option<Tick>, FileError> {
    let mut lines = 0;
    while source.read(block).map_err(|fault| decoder.header.error(lines, fault))? {
        let ragged = block.split(&decoder.header).err();
        // Some exports keep the column of scales after turning the prices into decimals.
        if let Some(price) = decoder.binding.get(Field::Price) {
            let has_decimals = |row| {
                block.cell(row, price).yuan().is_ok_and(|units| units > 0 && units % 10_000 != 0)
            };
            if decoder.binding.get(Field::PricePower).is_some()
                && (0..block.rows()).any(has_decimals)
            {
                decoder.binding.remove(Field::PricePower);
            }
        }
        let decoded = decoder.decode(block, ragged, 1);
        if let Some(&first) = decoded.ticks.first() {
            return Ok(Some(first));
        }
        if let Some(fault) = decoded.fault {
            return Err(decoder.header.error(lines, fault));
        }
        lines += u64::from(decoded.line_count);
    }
    Ok(None)
}

/// Numbers order a day's orders against its trades only if both have them.
fn drop_unshared_seq(files: &mut [Planned]) {
    let key = |file: &Planned, holds| {
        (file.day(), file.first.exchange, file.layout.config.rows.map(|rows| rows == holds))
    };
    let having = |has_seq| -> HashSet<_> {
        let files = files.iter().filter(|file| file.has_seq() == has_seq);
        files.map(|file| key(file, Holds::Orders)).collect()
    };
    let (numbered, unnumbered) = (having(true), having(false));
    for file in files.iter_mut().filter(|file| file.holds().is_some()) {
        let counterpart = key(file, Holds::Trades);
        if unnumbered.contains(&counterpart) && !numbered.contains(&counterpart) {
            file.binding.remove(Field::Seq);
            file.first.seq = NULL_I64;
        }
    }
}

/// Nothing later could tell that ticks without numbers had been read twice.
fn refuse_copies(files: &[Planned]) -> Result<(), FileError> {
    let mut starts = HashMap::default();
    let is_comparable = |file: &&Planned| !file.has_seq() && file.first.sym.0 < Security::STAND_INS;
    for file in files.iter().filter(is_comparable) {
        if let Some(earlier) = starts.insert(file.first.as_bytes(), &file.input) {
            let problem =
                format!("starts with the same tick as {earlier}; give only one of the two");
            return Err(FileError::new(&file.input, problem));
        }
    }
    Ok(())
}

/// Snapshots and order queues number their columns by depth.
fn is_depth(header: &Header) -> bool {
    let has_all_levels =
        |stem: &str| (2..=5).all(|level| header.find(&format!("{stem}{level}")).is_some());
    let is_book =
        |stem: &&str| ["bid", "ask", "offer", "qty", "申"].iter().any(|word| stem.contains(word));
    header.keys().iter().filter_map(|key| key.strip_suffix('1')).filter(is_book).any(has_all_levels)
}

fn extension(name: &str) -> String {
    let name = name.to_lowercase();
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    name.rsplit_once('.').map_or("", |(_, extension)| extension).to_owned()
}

fn is_table(name: &str) -> bool {
    matches!(&*extension(name), "" | "csv" | "tsv" | "txt" | "dat" | "parquet" | "pq")
}

fn is_document(name: &str) -> bool {
    matches!(&*extension(name), "md" | "pdf" | "doc" | "docx" | "pptx" | "xls" | "xlsx" | "toml")
}
