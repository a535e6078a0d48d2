//! Making a journal whole after a crash.

use crate::error::{At, Result};
use crate::{DayJournal, Store};
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::PathBuf;

/// How far a journal's good frames reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct End {
    /// The journal's own, drawn at random.
    pub id: u64,
    /// In the file.
    pub offset: u64,
    /// In the stream of records, which is also where the input ring counts from.
    pub position: u64,
    pub inputs: u64,
    pub sealed: bool,
}

/// Bytes that were cut from a journal's end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TornTail {
    pub offset: u64,
    pub bytes: u64,
    pub kept_in: PathBuf,
}

impl std::fmt::Display for TornTail {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { offset, bytes, kept_in } = self;
        let kept_in = kept_in.display();
        write!(
            f,
            "cut a torn tail of {bytes} bytes from the journal at byte {offset}; kept in {kept_in}"
        )
    }
}

impl Store {
    /// Moves whatever follows `end` to a file beside the journal.
    pub fn cut(&self, day: &DayJournal, end: &End) -> Result<Option<TornTail>> {
        let path = day.file();
        let mut file = File::options().read(true).write(true).open(&path).at(&path)?;
        if file.metadata().at(&path)?.len() <= end.offset {
            return Ok(None);
        }
        let names = (1..).map(|copy| day.dir.join(format!("torn-{}-{copy}", end.offset)));
        let kept_in = names.into_iter().find(|name| !name.exists()).expect("an endless list");
        let mut aside = File::create(&kept_in).at(&kept_in)?;
        file.seek(SeekFrom::Start(end.offset)).at(&path)?;
        let copied = io::copy(&mut file, &mut aside).and_then(|n| aside.sync_all().map(|()| n));
        // On a disk that is still full, each start would leave another part of a copy.
        let bytes = copied.inspect_err(|_| _ = std::fs::remove_file(&kept_in)).at(&kept_in)?;
        file.set_len(end.offset).at(&path)?;
        Ok(Some(TornTail { offset: end.offset, bytes, kept_in }))
    }
}
