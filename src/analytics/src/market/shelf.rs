//! Ticks that wait for their stock's turn: in memory up to a budget, and then on disk.

use super::index::Run;
use super::{Ticks, Word};
use crate::error::{Error, Result};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use tickweir_files::Options;
use zerocopy::IntoBytes;

pub(super) struct Shelf {
    dir: PathBuf,
    room: Mutex<Room>,
}

struct Room {
    in_memory: usize,
    /// It has no name, so that nothing is left behind however the process ends.
    file: Option<Arc<File>>,
    file_len: u64,
}

/// Runs end to end, each of them column by column.
pub(super) enum Shelved {
    InMemory(Vec<Word>),
    OnDisk(Arc<File>, u64),
}

impl Shelf {
    pub fn new(options: &Options) -> Self {
        let room = Room { in_memory: options.sort_memory, file: None, file_len: 0 };
        Self { dir: options.sort_dir.clone(), room: Mutex::new(room) }
    }

    pub fn put(&self, words: Vec<Word>) -> Result<Shelved> {
        let bytes = words.as_bytes();
        let mut room = self.room.lock().expect("nothing panics under this lock");
        if let Some(left) = room.in_memory.checked_sub(bytes.len()) {
            room.in_memory = left;
            return Ok(Shelved::InMemory(words));
        }
        let file = match room.file.clone() {
            Some(file) => file,
            None => Arc::new(tempfile::tempfile_in(&self.dir).map_err(|error| self.error(error))?),
        };
        let at = room.file_len;
        (room.file, room.file_len) = (Some(file.clone()), at + bytes.len() as u64);
        drop(room);
        file.write_all_at(bytes, at).map_err(|error| self.error(error))?;
        Ok(Shelved::OnDisk(file, at))
    }

    /// Appends one run to `ticks`.
    pub fn take(
        &self,
        from: &Shelved,
        run: Run,
        buffer: &mut Vec<Word>,
        ticks: &mut Ticks,
    ) -> Result<()> {
        let width = ticks.columns.len();
        let (start, len) = (run.start as usize * width, run.len as usize * width);
        let words = match from {
            Shelved::InMemory(words) => &words[start..][..len],
            Shelved::OnDisk(file, at) => {
                buffer.resize(len, 0);
                let at = at + (start * size_of::<Word>()) as u64;
                file.read_exact_at(buffer.as_mut_bytes(), at).map_err(|error| self.error(error))?;
                buffer
            }
        };
        let columns = ticks.columns.iter_mut().zip(words.chunks_exact(run.len as usize));
        columns.for_each(|(column, words)| column.extend(words));
        Ok(())
    }

    fn error(&self, error: io::Error) -> Error {
        Error::in_file(
            &self.dir,
            format!("cannot sort ticks here: {error}; set TMPDIR to a roomier folder"),
        )
    }
}
