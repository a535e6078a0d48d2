//! Parses files on several threads, and hands the blocks over in file order.

use super::decode::{Decoded, Decoder};
use super::plan::Planned;
use crate::read::{Block, Source};
use crate::{FileError, Options};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

/// One thread takes all the blocks in turn, and cannot keep up with more parsers than this.
const MAX_THREADS: usize = 8;

pub(super) struct Parsed {
    /// An index into the files.
    pub file: usize,
    pub decoder: Arc<Decoder>,
    pub decoded: Decoded,
    /// Bytes on disk that this block accounts for.
    pub bytes: u64,
    /// Each file ends with a block that has no rows.
    pub is_end: bool,
}

type Outcome = Result<Parsed, FileError>;

/// Calls `take` with the blocks of `files`, in order, while the next ones are parsed.
pub(super) fn in_order<T>(
    files: &[Planned],
    options: &Options,
    take: impl FnOnce(&mut dyn Iterator<Item = Outcome>) -> T,
) -> T {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let feed = Mutex::new(Feed { files, options, file: 0, open: None, counted: 0 });
    std::thread::scope(|scope| {
        // Each block gets a channel of its own, and those queue up in the order of reading.
        let (queue, queued) = sync_channel(4 * threads);
        for queue in std::iter::repeat_n(queue, threads) {
            scope.spawn(|| work(&feed, queue));
        }
        // A channel closes early only if its thread panicked, which the scope passes on.
        take(&mut queued.into_iter().map_while(|block: Receiver<Outcome>| block.recv().ok()))
    })
}

/// A thread parses the text that it read itself, while that is still in its cache.
fn work(feed: &Mutex<Feed>, queue: SyncSender<Receiver<Outcome>>) {
    let mut block = Block::default();
    while let Ok(mut feed) = feed.lock() {
        let Some(next) = feed.next(&mut block).transpose() else { return };
        let (done, pending) = sync_channel(1);
        if queue.send(pending).is_err() {
            return;
        }
        drop(feed);
        let outcome = next.map(|mut parsed| {
            if !parsed.is_end {
                let ragged = block.split(&parsed.decoder.header).err();
                parsed.decoded = parsed.decoder.decode(&block, ragged, usize::MAX);
            }
            parsed
        });
        if done.send(outcome).is_err() {
            return;
        }
    }
}

/// The files, one open at a time.
struct Feed<'a> {
    files: &'a [Planned],
    options: &'a Options,
    file: usize,
    open: Option<(Source, Arc<Decoder>)>,
    counted: u64,
}

impl Feed<'_> {
    fn next(&mut self, block: &mut Block) -> Result<Option<Parsed>, FileError> {
        let file = self.file;
        let Some(planned) = self.files.get(file) else { return Ok(None) };
        let (mut source, decoder) = match self.open.take() {
            Some(open) => open,
            None => {
                let opened = planned.open(self.options);
                let (source, decoder) = opened.inspect_err(|_| self.file = self.files.len())?;
                self.counted = 0;
                (source, Arc::new(decoder))
            }
        };
        let read = source.read(block);
        let has_rows = matches!(read, Ok(true));
        let size = planned.input.size;
        let consumed = if has_rows { source.consumed().min(size) } else { size };
        let bytes = consumed - std::mem::replace(&mut self.counted, consumed);
        if has_rows {
            self.open = Some((source, decoder.clone()));
        } else {
            self.file += 1;
        }
        let decoded = Decoded { fault: read.err(), ..Decoded::default() };
        Ok(Some(Parsed { file, decoder, decoded, bytes, is_end: !has_rows }))
    }
}
