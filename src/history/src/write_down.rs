//! Writing a journal's rows down as sorted runs, in the files of [`tickweir_client::today`].
//!
//! The thread that replays only copies rows into buffers. Another sorts and writes them.

use crate::error::{At, Result};
use crate::piece::Opened;
use crate::run::Run;
use jiff::civil::Date;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread::{self, JoinHandle};
use tickweir_client::Catalog;
use tickweir_client::today::{Folder, Runs, SIGNATURE};
use tickweir_pipeline::{Consumer, ConsumerError};
use tickweir_schema::{Name, Schema, Symbols, Zone};
use zerocopy::IntoBytes;

/// Longer runs would keep the newest rows waiting while they are sorted.
const MAX_RUN_BYTES: usize = 16 << 20;
const MIN_RUN_BYTES: usize = 16 << 10;

enum Job {
    Symbols(Vec<Name>),
    Tail { ring: usize, rows: Vec<u8> },
    Run { ring: usize, rows: Vec<u8> },
    Progress(u64),
    Finish,
}

/// The folder of a day that others may read. It goes when this does.
#[derive(Debug)]
pub(crate) struct Shown {
    folder: Folder,
    symbols: File,
    /// Locked, which tells readers that the files are live.
    progress: File,
}

impl Drop for Shown {
    fn drop(&mut self) {
        // Whatever is left is cleared at the next start.
        let _ = self.progress.unlock();
        let _ = fs::remove_dir_all(&self.folder.0);
    }
}

struct RingFiles {
    schema: Schema,
    /// Places in the catalog and in the table.
    place: (usize, usize),
    runs: File,
    rows: u64,
    tail: Option<File>,
}

/// Every ring of every table, in the catalog's order.
pub(crate) struct Files {
    /// For messages.
    path: PathBuf,
    rings: Vec<RingFiles>,
    symbols: Symbols,
    pub shown: Option<Shown>,
}

/// A file that vanishes however the process ends. It goes in `data_dir` if that can be written to,
/// since that is where there is room for a day.
pub(crate) fn nameless(data_dir: &Path) -> io::Result<File> {
    tempfile::tempfile_in(data_dir).or_else(|_| tempfile::tempfile())
}

impl Files {
    pub fn private(data_dir: &Path, catalog: &Catalog) -> Result<Self> {
        Self::new(data_dir, catalog, |_, _| Ok((nameless(data_dir)?, None))).at(data_dir)
    }

    pub fn shown(folder: Folder, catalog: &Catalog) -> Result<Self> {
        let create = |table, ring| {
            Ok((
                File::create(folder.runs(table, ring))?,
                Some(File::create(folder.tail(table, ring, 0))?),
            ))
        };
        let start = || {
            fs::create_dir_all(&folder.0)?;
            let mut files = Self::new(&folder.0, catalog, create)?;
            fs::write(folder.catalog(), format!("{SIGNATURE}{catalog}"))?;
            let symbols = File::create(folder.symbols())?;
            let draft = folder.progress().with_extension("new");
            let mut progress = File::create(&draft)?;
            progress.write_all(0_u64.as_bytes())?;
            progress.lock()?;
            fs::rename(draft, folder.progress())?;
            files.shown = Some(Shown { folder: folder.clone(), symbols, progress });
            io::Result::Ok(files)
        };
        start().at(&folder.0)
    }

    fn new(
        path: &Path,
        catalog: &Catalog,
        create: impl Fn(usize, usize) -> io::Result<(File, Option<File>)>,
    ) -> io::Result<Self> {
        let mut rings = Vec::new();
        for (index, table) in catalog.tables.iter().enumerate() {
            for ring in 0..table.rings {
                let (schema, (runs, tail)) = (table.schema.clone(), create(index, ring)?);
                rings.push(RingFiles { schema, place: (index, ring), runs, rows: 0, tail });
            }
        }
        Ok(Self { path: path.to_owned(), rings, symbols: Symbols::default(), shown: None })
    }

    /// A table whose rows are all in runs.
    pub fn open(&self, schema: &Schema) -> Result<Opened> {
        let open = |ring: &RingFiles| {
            let mut runs = Runs::new(ring.runs.try_clone()?);
            runs.refresh().map(|()| (runs, Vec::new()))
        };
        let rings = self.rings.iter().filter(|ring| ring.schema.name == schema.name).map(open);
        let rings = rings.collect::<io::Result<_>>().at(&self.path)?;
        Ok(Opened { path: self.path.clone(), rings, symbols: self.symbols.clone() })
    }

    fn work(&mut self, jobs: Receiver<Job>, spent: Sender<Vec<u8>>) -> io::Result<()> {
        let mut run = Run::default();
        for job in jobs {
            match (job, &mut self.shown) {
                (Job::Symbols(names), shown) => {
                    for name in &names {
                        self.symbols.intern(name).map_err(io::Error::other)?;
                    }
                    shown
                        .as_mut()
                        .map_or(Ok(()), |shown| shown.symbols.write_all(names.as_bytes()))?;
                }
                (Job::Tail { ring, rows }, _) => {
                    self.rings[ring].tail.as_mut().map_or(Ok(()), |tail| tail.write_all(&rows))?;
                }
                (Job::Run { ring, rows }, shown) => {
                    let ring = &mut self.rings[ring];
                    run.sort(&rows, &ring.schema, &self.symbols);
                    let _ = spent.send(rows);
                    ring.append(&run, shown.as_ref().map(|shown| &shown.folder))?;
                }
                (Job::Progress(length), Some(shown)) => {
                    shown.progress.write_all_at(length.as_bytes(), 0)?;
                }
                (Job::Progress(_), None) => {}
                (Job::Finish, _) => break,
            }
        }
        Ok(())
    }
}

impl RingFiles {
    fn append(&mut self, run: &Run, folder: Option<&Folder>) -> io::Result<()> {
        let Some(folder) = folder else { return run.append_to(&self.runs) };
        let (table, ring) = self.place;
        let old_tail = folder.tail(table, ring, self.rows);
        self.rows += run.rows() as u64;
        // In this order, a reader finds a tail for however many runs it has seen.
        self.tail = Some(File::create(folder.tail(table, ring, self.rows))?);
        run.append_to(&self.runs)?;
        fs::remove_file(old_tail)
    }
}

/// A ring's rows since its last run.
struct Buffer {
    rows: Vec<u8>,
    /// Bytes of them that are in the tail.
    shown: usize,
}

pub(crate) struct WriteDown {
    /// For each ring of each table.
    buffers: Vec<Buffer>,
    /// Where each table's are.
    first_rings: Vec<usize>,
    run_bytes: usize,
    symbols_sent: usize,
    jobs: SyncSender<Job>,
    spent: Receiver<Vec<u8>>,
    worker: Option<JoinHandle<Result<Files>>>,
}

impl Consumer for WriteDown {
    fn start_day(&mut self, _: Date, _: &[Schema], _: &Zone) -> Result<(), ConsumerError> {
        Ok(())
    }

    fn row(
        &mut self,
        table: usize,
        ring: usize,
        row: &[u8],
        symbols: &Symbols,
    ) -> Result<(), ConsumerError> {
        if symbols.len() > self.symbols_sent {
            self.send(Job::Symbols(symbols.names()[self.symbols_sent..].to_vec()));
            self.symbols_sent = symbols.len();
        }
        let ring = self.first_rings[table] + ring;
        let rows = &mut self.buffers[ring].rows;
        rows.extend_from_slice(row);
        if rows.len() + row.len() > self.run_bytes {
            self.close_run(ring);
        }
        Ok(())
    }
}

impl WriteDown {
    /// The buffers together take about `memory` bytes at most.
    pub fn start(mut files: Files, memory: u64) -> Self {
        let rings = files.rings.len();
        let ((jobs, queue), (returns, spent)) = (sync_channel(2), channel());
        Self {
            buffers: (0..rings).map(|_| Buffer { rows: Vec::new(), shown: 0 }).collect(),
            first_rings: (0..rings).filter(|&ring| files.rings[ring].place.1 == 0).collect(),
            // Two more wait in the queue, and one is being sorted into another.
            run_bytes: (memory as usize / (rings + 4)).clamp(MIN_RUN_BYTES, MAX_RUN_BYTES),
            symbols_sent: 0,
            jobs,
            spent,
            worker: Some(thread::spawn(move || {
                files.work(queue, returns).at(&files.path).map(|()| files)
            })),
        }
    }

    #[cold]
    fn close_run(&mut self, ring: usize) {
        let mut rows = self.spent.try_recv().unwrap_or_else(|_| Vec::with_capacity(self.run_bytes));
        rows.clear();
        let full = std::mem::replace(&mut self.buffers[ring], Buffer { rows, shown: 0 });
        self.send(Job::Run { ring, rows: full.rows });
    }

    /// Lets readers see every row so far, and tells them that these cover `length` of the journal.
    pub fn show(&mut self, length: u64) {
        for ring in 0..self.buffers.len() {
            let Buffer { rows, shown } = &mut self.buffers[ring];
            let rows = rows[std::mem::replace(shown, rows.len())..].to_vec();
            if !rows.is_empty() {
                self.send(Job::Tail { ring, rows });
            }
        }
        self.send(Job::Progress(length));
    }

    /// Puts the remaining rows into runs too.
    pub fn close_runs(&mut self) {
        for ring in 0..self.buffers.len() {
            if !self.buffers[ring].rows.is_empty() {
                self.close_run(ring);
            }
        }
    }

    fn send(&self, job: Job) {
        // If the worker has failed, `check` says why.
        let _ = self.jobs.send(job);
    }

    pub fn check(&mut self) -> Result<()> {
        let has_stopped = self.worker.as_ref().is_some_and(JoinHandle::is_finished);
        if has_stopped { self.finish().map(drop) } else { Ok(()) }
    }

    pub fn finish(&mut self) -> Result<Files> {
        self.send(Job::Finish);
        let worker = self.worker.take().expect("nothing follows a failure or the finish");
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
