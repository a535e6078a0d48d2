//! Reading a journal, which may still be growing.
//!
//! | After the last good frame                  | Verdict                            |
//! |--------------------------------------------|------------------------------------|
//! | nothing, or less than a header             | the end, for now                   |
//! | a sound header, and too few bytes          | the end, for now                   |
//! | a failed checksum, and no sound header on  | the end: a torn tail               |
//! | a failed checksum, and a sound header later| damage                             |
//! | a sound frame, out of place or malformed   | damage                             |

use crate::error::{At, Result};
use crate::format::{FORMAT, FRAME_PREFIX, FileHeader, FrameHeader, SEAL};
use crate::{DayStart, End, JournalError, Record, Records};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use zerocopy::FromBytes;

const READ_BYTES: usize = 1 << 20;

pub struct Reader {
    path: PathBuf,
    file: File,
    start: DayStart,
    /// The end of the last good frame.
    end: End,
    /// Bytes of the file, from `buffer_offset`.
    buffer: Vec<u8>,
    buffer_offset: u64,
    /// The records of the last frame that [`Reader::next_record`] has yet to give.
    unread: Range<usize>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let not_a_journal = || JournalError::NotAJournal(path.to_owned());
        let mut reader = Self {
            path: path.to_owned(),
            file: File::open(path).at(path)?,
            start: DayStart { shards: 0, files: 0, recipe: String::new() },
            end: End::default(),
            buffer: Vec::new(),
            buffer_offset: 0,
            unread: 0..0,
        };
        let header = reader.load(0, FileHeader::BYTES)?.ok_or_else(not_a_journal)?;
        let header =
            FileHeader::read_from_bytes(&reader.buffer[header]).map_err(|_| not_a_journal())?;
        if header.magic == FileHeader::MAGIC && header.format != FORMAT {
            return Err(JournalError::Format { path: reader.path, found: header.format });
        }
        if header != FileHeader::new(header.id) {
            return Err(not_a_journal());
        }
        reader.end = End { id: header.id, offset: FileHeader::BYTES as u64, ..End::default() };
        let (frame, records) = reader.next_frame()?.ok_or_else(not_a_journal)?;
        reader.start = DayStart::decode(&reader.buffer[records]).ok_or_else(not_a_journal)?;
        reader.pass(&frame, 0);
        Ok(reader)
    }

    pub fn start(&self) -> &DayStart {
        &self.start
    }

    /// How far the good frames read so far reach.
    pub fn end(&self) -> End {
        self.end
    }

    /// Whether the file has been deleted, as that of a day with no rows is when it ends.
    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// The next frame's records, or `None` at the end. More may come later.
    pub fn next_batch(&mut self) -> Result<Option<Records<'_>>> {
        self.refill()?;
        let records = &self.buffer[std::mem::take(&mut self.unread)];
        Ok((!records.is_empty()).then_some(Records(records)))
    }

    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>> {
        if self.unread.is_empty() {
            self.refill()?;
        }
        let Some((record, rest)) = Record::decode(&self.buffer[self.unread.clone()]) else {
            return Ok(None);
        };
        self.unread.start = self.unread.end - rest.len();
        Ok(Some(record))
    }

    /// Checks the rest of the file.
    pub fn skip_to_end(&mut self) -> Result<End> {
        while self.next_batch()?.is_some() {}
        Ok(self.end)
    }

    fn refill(&mut self) -> Result<()> {
        while self.unread.is_empty() {
            self.unread = 0..0;
            let Some((frame, records)) = self.next_frame()? else {
                // What lies past the end may yet be cut off and written again.
                self.buffer.clear();
                break;
            };
            let count =
                Records::count_in(&self.buffer[records.clone()]).ok_or_else(|| self.damage())?;
            self.pass(&frame, count);
            self.unread = records;
        }
        Ok(())
    }

    fn pass(&mut self, frame: &FrameHeader, inputs: u64) {
        self.end.offset += FrameHeader::BYTES as u64 + u64::from(frame.bytes);
        self.end.position += u64::from(frame.bytes);
        self.end.inputs += inputs;
        self.end.sealed = frame.magic == SEAL;
    }

    fn next_frame(&mut self) -> Result<Option<(FrameHeader, Range<usize>)>> {
        let End { id, offset, position, .. } = self.end;
        let Some(header) = self.load(offset, FrameHeader::BYTES)? else { return Ok(None) };
        if let Some(frame) = FrameHeader::parse(&self.buffer[header], id) {
            if frame.position != position {
                return Err(self.damage());
            }
            let records = self.load(offset + FrameHeader::BYTES as u64, frame.bytes as usize)?;
            let Some(records) = records else { return Ok(None) };
            if crc32fast::hash(&self.buffer[records.clone()]) == frame.records_checksum {
                return Ok(Some((frame, records)));
            }
        }
        if self.has_header_after(offset)? { Err(self.damage()) } else { Ok(None) }
    }

    fn has_header_after(&mut self, mut offset: u64) -> Result<bool> {
        offset += 1;
        while self.load(offset, FrameHeader::BYTES)?.is_some() {
            let bytes = &self.buffer[(offset - self.buffer_offset) as usize..];
            let mut candidates = memchr::memmem::find_iter(bytes, FRAME_PREFIX);
            if candidates.any(|at| FrameHeader::parse(&bytes[at..], self.end.id).is_some()) {
                return Ok(true);
            }
            offset += (bytes.len() - FrameHeader::BYTES + 1) as u64;
        }
        Ok(false)
    }

    /// Where in the buffer these bytes of the file are, unless the file is too short.
    fn load(&mut self, offset: u64, len: usize) -> Result<Option<Range<usize>>> {
        let locate = |reader: &Self| {
            let start = offset.checked_sub(reader.buffer_offset)? as usize;
            (start + len <= reader.buffer.len()).then_some(start..start + len)
        };
        if locate(self).is_none() {
            self.buffer.clear();
            self.buffer.reserve(len + READ_BYTES);
            self.buffer_offset = offset;
            self.file.seek(SeekFrom::Start(offset)).at(&self.path)?;
            (&self.file)
                .take((len + READ_BYTES) as u64)
                .read_to_end(&mut self.buffer)
                .at(&self.path)?;
        }
        Ok(locate(self))
    }

    /// The error for something wrong just after the frames read so far.
    pub fn damage(&self) -> JournalError {
        let End { offset, inputs, .. } = self.end;
        JournalError::Damaged { path: self.path.clone(), offset, inputs }
    }
}
