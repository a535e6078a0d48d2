//! Market files in, ticks out, in the order in which the exchanges sent them.
//!
//! `plan` looks at the head of every file to find its `layout` and its day. Then, a day at a time,
//! `parse` has the blocks `decode`d on several threads, `lanes` packs the ticks into sorted runs
//! in the `spool`, and `merge` reads those back as one stream. `days` drives it all.

mod codes;
mod config;
mod days;
mod decode;
mod lanes;
mod layout;
mod merge;
mod parse;
mod plan;
mod security;
mod spool;
mod strip;

pub(crate) use codes::phase;
pub use config::LayoutConfig;
pub(crate) use security::Security;

use crate::{FileError, Options};
use days::{Days, Delivery, Halt};
use jiff::civil::Date;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;
use tickweir_schema::{Symbols, Tick};

/// Ticks of one day, never none. Each has passed [`Tick::normalize`].
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    pub date: Date,
    pub ticks: &'a [Tick],
    /// The names behind `tick.sym`. They only grow, even from one day to the next.
    pub symbols: &'a Symbols,
}

/// The ticks of some files, archives and directories.
///
/// Days come in order, and within one each channel's ticks in sequence. The same files always give
/// the same ticks in the same order.
pub struct MarketFiles {
    total_bytes: u64,
    deliveries: Receiver<Delivery>,
    reader: Option<JoinHandle<Result<(), Halt>>>,
    error: Option<FileError>,
    is_dropped: Arc<AtomicBool>,
    current: Delivery,
    symbols: Symbols,
}

impl MarketFiles {
    /// Checks every file's header and starts reading, on threads that may use the cores that the
    /// calling thread may: call this before pinning it.
    pub fn open(paths: &[PathBuf], options: &Options) -> Result<Self, FileError> {
        let files = plan::plan(paths, options)?;
        let total_bytes = files.iter().map(|file| file.input.size).sum();
        let (out, deliveries) = sync_channel(16);
        let is_dropped = Arc::<AtomicBool>::default();
        let (options, dropped) = (options.clone(), is_dropped.clone());
        let reader = (std::thread::Builder::new().name("files".to_owned()))
            .spawn(move || Days::new(&options, out, dropped).run(&files))
            .map_err(|error| FileError::new("cannot start a thread to read files", error))?;
        Ok(Self {
            total_bytes,
            deliveries,
            reader: Some(reader),
            error: None,
            is_dropped,
            current: Delivery::default(),
            symbols: Symbols::default(),
        })
    }

    /// What [`Options::progress`] will have grown by at the end.
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    pub fn next_batch(&mut self) -> Result<Option<Batch<'_>>, FileError> {
        let Ok(delivery) = self.deliveries.recv() else {
            match self.reader.take().map(JoinHandle::join) {
                Some(Ok(Err(Halt::Failed(error)))) => self.error = Some(error),
                Some(Err(panic)) => std::panic::resume_unwind(panic),
                _ => {}
            }
            return self.error.clone().map_or(Ok(None), Err);
        };
        self.current = delivery;
        for name in &self.current.names {
            self.symbols.intern(name).expect("the reader's dictionary took it");
        }
        Ok(Some(Batch {
            date: self.current.day.date(),
            ticks: &self.current.ticks,
            symbols: &self.symbols,
        }))
    }
}

impl Drop for MarketFiles {
    fn drop(&mut self) {
        // ORDER: it only asks for an early end, and guards no data.
        self.is_dropped.store(true, Ordering::Relaxed);
    }
}
