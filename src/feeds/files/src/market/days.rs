//! The reading thread: takes in each day's files, then sends that day's ticks in order.

use super::config::{Field, Holds};
use super::lanes::{Lanes, Misfit, Origin};
use super::merge::Merge;
use super::parse::{self, Parsed};
use super::plan::Planned;
use super::security::Security;
use super::spool::Spool;
use crate::error::BadRow;
use crate::read::Day;
use crate::{FileError, Options};
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use tickweir_schema::{NULL_I64, Name, SymbolId, Symbols, Tick};

const BATCH_TICKS: usize = 4096;

/// A batch on its way to the caller's thread.
#[derive(Default)]
pub(super) struct Delivery {
    pub day: Day,
    pub ticks: Vec<Tick>,
    /// Symbols numbered since the last delivery.
    pub names: Vec<Name>,
}

/// Why reading ends early.
pub(super) enum Halt {
    Failed(FileError),
    Unwanted,
}

impl From<FileError> for Halt {
    fn from(error: FileError) -> Self {
        Self::Failed(error)
    }
}

pub(super) struct Days<'a> {
    options: &'a Options,
    out: SyncSender<Delivery>,
    is_dropped: Arc<AtomicBool>,
    symbols: Symbols,
    symbols_sent: usize,
    /// By stand-in. Untouched pages of it cost nothing.
    ids: Vec<u32>,
    waiting: BTreeMap<Day, Lanes>,
    spool: Spool,
    /// The last day of which ticks were sent, and whether that was all of them.
    sent: Option<(Day, bool)>,
    /// Ticks in the sort, and the progress that they have yet to show.
    held_ticks: u64,
    held_bytes: u64,
}

impl<'a> Days<'a> {
    pub fn new(
        options: &'a Options,
        out: SyncSender<Delivery>,
        is_dropped: Arc<AtomicBool>,
    ) -> Self {
        Self {
            options,
            out,
            is_dropped,
            symbols: Symbols::default(),
            symbols_sent: 0,
            ids: vec![0; Security::STAND_INS as usize],
            waiting: BTreeMap::new(),
            spool: Spool::new(options.sort_dir.clone(), options.sort_memory / 2),
            sent: None,
            held_ticks: 0,
            held_bytes: 0,
        }
    }

    /// `files` are in order of their first day.
    pub fn run(mut self, files: &[Planned]) -> Result<(), Halt> {
        let mut done = 0;
        for wave in files.chunk_by(|a, b| a.day() == b.day()) {
            let next_day = files.get(done + wave.len()).map(Planned::day);
            self.take_in(wave, done, next_day)?;
            done += wave.len();
            while let Some(first) = self.waiting.first_entry()
                && next_day.is_none_or(|next| *first.key() < next)
            {
                let (day, lanes) = first.remove_entry();
                self.send_sorted(day, lanes)?;
            }
            if self.waiting.is_empty() {
                self.spool.clear();
            }
        }
        self.advance(self.held_bytes);
        Ok(())
    }

    /// Reads the files that start on one day.
    fn take_in(
        &mut self,
        wave: &[Planned],
        first_file: usize,
        next_day: Option<Day>,
    ) -> Result<(), Halt> {
        let is_alone = wave.len() == 1 && self.waiting.is_empty();
        // Such a file needs no sort, unless an earlier day turns up in it. A small one is held
        // all the same, which allows for that and costs little.
        let is_large = wave[0].input.size > self.options.sort_memory as u64 / 4;
        let streamed_day = (is_alone && is_large && !wave[0].has_seq()).then(|| wave[0].day());
        self.sent = streamed_day.map(|day| (day, false)).or(self.sent);
        parse::in_order(wave, self.options, |blocks| {
            let mut lines_before = 0;
            for parsed in blocks {
                // ORDER: both flags only ask for an early end, and guard no data.
                if self.options.stop.load(Ordering::Relaxed)
                    || self.is_dropped.load(Ordering::Relaxed)
                {
                    return Err(Halt::Unwanted);
                }
                let mut parsed = parsed?;
                let file = parsed.file;
                let is_orders = wave[file].holds() == Some(Holds::Orders);
                let origin = |day| Origin {
                    file: first_file + file,
                    is_orders,
                    is_alone: is_alone && next_day.is_none_or(|next| day < next),
                };
                let fault = self
                    .distribute(&mut parsed, origin, streamed_day)
                    .map_err(|error| self.sort_error(error))?;
                let Parsed { decoder, decoded, bytes, is_end, .. } = parsed;
                let held = if streamed_day.is_some() { 0 } else { bytes / 2 };
                self.held_bytes += held;
                self.advance(bytes - held);
                if let Some(day) = streamed_day.filter(|_| !decoded.ticks.is_empty()) {
                    self.send(day, decoded.ticks)?;
                }
                if let Some(fault) = fault.or(decoded.fault) {
                    return Err(decoder.header.error(lines_before, fault).into());
                }
                lines_before =
                    if is_end { 0 } else { lines_before + u64::from(decoded.line_count) };
            }
            Ok(())
        })
    }

    /// Moves a block's ticks to their lanes, and leaves in it those that can be sent at once.
    fn distribute(
        &mut self,
        Parsed { decoder, decoded, is_end, .. }: &mut Parsed,
        origin: impl Fn(Day) -> Origin,
        streamed_day: Option<Day>,
    ) -> io::Result<Option<BadRow>> {
        let ticks = &mut decoded.ticks;
        let (mut next, mut kept, mut flaw) = (0, 0, None);
        while next < ticks.len() && flaw.is_none() {
            let day = Day::of_trading(ticks[next].time);
            if let Some((sent, _)) =
                self.sent.filter(|&(sent, is_whole)| day < sent || day == sent && is_whole)
            {
                let (day, sent) = (day.date(), sent.date());
                let problem = format!(
                    "this row is of {day}, but {sent} has been replayed; start each file with its earliest day"
                );
                flaw = Some((&[Field::Date, Field::Time][..], problem));
                break;
            }
            let (lanes, origin) = (self.waiting.entry(day).or_default(), origin(day));
            let (is_streamed, span) = (streamed_day == Some(day), day.trading_span());
            while let Some(tick) = ticks.get_mut(next).filter(|tick| span.contains(&tick.time.0)) {
                tick.sym = match self.ids.get(tick.sym.index()) {
                    Some(&id @ 1..) => SymbolId(id),
                    _ => number(tick.sym, &decoded.other_names, &mut self.ids, &mut self.symbols),
                };
                if let Err(misfit) = lanes.admit(tick) {
                    flaw = Some(describe(misfit, self.symbols.name(tick.sym)));
                    break;
                }
                if is_streamed && tick.seq == NULL_I64 {
                    if kept != next {
                        ticks[kept] = ticks[next];
                    }
                    kept += 1;
                } else {
                    lanes.push(tick, origin, &mut self.spool)?;
                }
                next += 1;
            }
        }
        ticks.truncate(kept);
        self.held_ticks += (next - kept) as u64;
        if *is_end {
            self.waiting.values_mut().try_for_each(|lanes| lanes.end_file(&mut self.spool))?;
        }
        let room: usize = self.waiting.values().map(|lanes| lanes.room).sum();
        if room * size_of::<Tick>() > self.options.sort_memory {
            self.waiting.values_mut().try_for_each(|lanes| lanes.pack(&mut self.spool))?;
        }
        Ok(flaw.map(|(fields, problem)| {
            let column = fields.iter().find_map(|&field| decoder.binding.get(field));
            BadRow { line: decoded.lines[next], column, problem }
        }))
    }

    fn send_sorted(&mut self, day: Day, lanes: Lanes) -> Result<(), Halt> {
        self.sent = Some((day, true));
        let merge = Merge::new(lanes.lanes, self.options.sort_memory, &self.spool);
        let mut merge = merge.map_err(|error| self.sort_error(error))?;
        loop {
            let ticks =
                merge.take(BATCH_TICKS, &self.spool).map_err(|error| self.sort_error(error))?;
            if ticks.is_empty() {
                return Ok(());
            }
            let bytes = self.held_bytes * ticks.len() as u64 / self.held_ticks;
            self.held_ticks -= ticks.len() as u64;
            self.held_bytes -= bytes;
            self.advance(bytes);
            self.send(day, ticks)?;
        }
    }

    fn send(&mut self, day: Day, ticks: Vec<Tick>) -> Result<(), Halt> {
        let names = self.symbols.names()[self.symbols_sent..].to_vec();
        self.symbols_sent = self.symbols.len();
        self.out.send(Delivery { day, ticks, names }).map_err(|_| Halt::Unwanted)
    }

    fn advance(&self, bytes: u64) {
        // ORDER: only a progress bar reads it.
        self.options.progress.fetch_add(bytes, Ordering::Relaxed);
    }

    fn sort_error(&self, error: io::Error) -> FileError {
        let problem =
            format!("cannot keep ticks here for sorting ({error}); set TMPDIR to a disk with room");
        FileError::new(self.options.sort_dir.display(), problem)
    }
}

/// The id for a stand-in that has none on record.
#[cold]
fn number(
    stand_in: SymbolId,
    other_names: &[Name],
    ids: &mut [u32],
    symbols: &mut Symbols,
) -> SymbolId {
    let name = match stand_in.index().checked_sub(ids.len()) {
        Some(index) => other_names[index],
        None => Security::of_stand_in(stand_in).name(),
    };
    let id =
        symbols.intern(&name).expect("the name is well formed, and the dictionary has no limit");
    ids.get_mut(stand_in.index()).into_iter().for_each(|known| *known = id.0);
    id
}

#[cold]
fn describe(misfit: Misfit, name: &Name) -> (&'static [Field], String) {
    let uneven = |what| {
        format!(
            "some of the day's ticks of {name} have a {what} and some have none, so they cannot be put in order"
        )
    };
    match misfit {
        Misfit::Amount => {
            (&[Field::Qty], format!("this trade overflows the day's total amount of {name}"))
        }
        Misfit::Seq => (&[Field::Seq], uneven("sequence number")),
        Misfit::Channel => (&[Field::Channel], uneven("channel")),
    }
}
