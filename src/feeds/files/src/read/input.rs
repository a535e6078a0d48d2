//! Files and the members of zip archives, as bytes.

use super::moment::Day;
use crate::FileError;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::CrcReader;
use flate2::read::{DeflateDecoder, MultiGzDecoder};
use jiff::civil::Date;
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use zip::{CompressionMethod, ZipArchive};

type Stream = Box<dyn Read + Send>;

/// Something that may hold one table. It keeps no file open.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub path: PathBuf,
    pub member: Option<Member>,
    /// Bytes on disk.
    pub size: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub name: String,
    start: u64,
    is_deflated: bool,
    crc: u32,
}

pub(super) enum Content {
    Text(Bytes),
    Parquet(File),
}

impl Input {
    /// The file itself, or its members if it is a zip archive.
    pub fn list(path: &Path) -> Result<Vec<Self>, FileError> {
        Self::try_list(path).map_err(|error| FileError::new(path.display(), error))
    }

    /// The one table in a file or an archive.
    pub fn single(path: &Path) -> Result<Self, FileError> {
        match <[Self; 1]>::try_from(Self::list(path)?) {
            Ok([input]) => Ok(input),
            Err(all) => {
                let problem = format!("the archive holds {} files instead of one", all.len());
                Err(FileError::new(path.display(), problem))
            }
        }
    }

    fn try_list(path: &Path) -> io::Result<Vec<Self>> {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            let kind = if metadata.is_dir() { "a directory" } else { "a pipe or a device" };
            return Err(io::Error::other(format!("this is {kind}, where a file is needed")));
        }
        let mut file = File::open(path)?;
        if !magic(&mut file)?.starts_with(b"PK\x03\x04") {
            return Ok(vec![Self { path: path.to_owned(), member: None, size: metadata.len() }]);
        }
        let damaged =
            |error| io::Error::other(format!("the zip archive is cut off or damaged: {error}"));
        let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
        let mut members = Vec::new();
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).map_err(damaged)?;
            let name = super::header::decode(entry.name_raw(), true).into_owned();
            if name == "[Content_Types].xml" {
                return Ok(vec![Self {
                    path: path.to_owned(),
                    member: None,
                    size: metadata.len(),
                }]);
            }
            if entry.is_dir() || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store") {
                continue;
            }
            let is_deflated = entry.compression() == CompressionMethod::DEFLATE;
            let is_usable = is_deflated || entry.compression() == CompressionMethod::STORE;
            let Some(start) = entry.data_start().filter(|_| is_usable && !entry.encrypted()) else {
                let problem =
                    "a member is encrypted, or packed other than by deflate; unpack it first";
                return Err(io::Error::other(problem));
            };
            let member = Some(Member { name, start, is_deflated, crc: entry.crc32() });
            members.push(Self { path: path.to_owned(), member, size: entry.compressed_size() });
        }
        Ok(members)
    }

    /// The last part of the name.
    pub fn file_name(&self) -> String {
        let path = self.member.as_ref().map_or(&*self.path, |member| member.name.as_ref());
        path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The day of rows that have none: from the path as it was given, else `given`, else the
    /// directories above.
    pub fn day(&self, given: Option<Date>) -> Option<Day> {
        let above = || Day::in_path(&std::path::absolute(&self.path).ok()?.to_string_lossy());
        Day::in_path(&self.to_string()).or(given.map(Day::of)).or_else(above)
    }

    pub(super) fn open(&self) -> io::Result<Content> {
        let mut file = File::open(&self.path)?;
        if self.member.is_none() && magic(&mut file)?.starts_with(b"PAR1") {
            return Ok(Content::Parquet(file));
        }
        file.seek(SeekFrom::Start(self.member.as_ref().map_or(0, |member| member.start)))?;
        let consumed = Arc::<AtomicU64>::default();
        let mut stream: Stream = Box::new(Counted(file.take(self.size), consumed.clone()));
        if let Some(member) = &self.member {
            if member.is_deflated {
                stream = Box::new(DeflateDecoder::new(stream));
            }
            stream = Box::new(Checked(CrcReader::new(stream), member.crc));
        }
        let stream: Stream = match peek(stream)? {
            ([0x1f, 0x8b, ..], stream) => Box::new(MultiGzDecoder::new(stream)),
            ([0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..], stream) => {
                Box::new(zstd::Decoder::new(stream)?)
            }
            (_, stream) => stream,
        };
        let (start, stream) = peek(stream)?;
        let packed: [&[u8]; 6] =
            [b"7z\xbc\xaf", b"Rar!", b"\xfd7zXZ", b"BZh9", b"PK\x03\x04", b"PAR1"];
        if packed.iter().any(|magic| start.starts_with(magic)) {
            let problem = "this is a workbook, or is packed other than once by gzip, zstd or zip; \
                           unpack it, or save it as CSV";
            return Err(io::Error::other(problem));
        }
        let text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream);
        Ok(Content::Text(Bytes { stream: Box::new(text), consumed }))
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.member
            .iter()
            .try_for_each(|member| write!(f, "/{}", crate::error::excerpt(&member.name, 300)))
    }
}

/// The first bytes, which tell the format.
fn magic(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    stream.take(8).read_to_end(&mut start).map(|_| start)
}

fn peek(mut stream: Stream) -> io::Result<([u8; 8], Stream)> {
    let start = magic(&mut stream)?;
    let padded = std::array::from_fn(|at| start.get(at).copied().unwrap_or(0));
    Ok((padded, Box::new(Cursor::new(start).chain(stream))))
}

/// A file's text, unpacked.
pub(super) struct Bytes {
    stream: Stream,
    consumed: Arc<AtomicU64>,
}

impl Bytes {
    pub fn consumed(&self) -> u64 {
        // ORDER: a tally, read by whoever holds the stream that writes it.
        self.consumed.load(Ordering::Relaxed)
    }
}

impl Read for Bytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer)
    }
}

struct Counted(io::Take<File>, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        // ORDER: see `Bytes::consumed`.
        self.1.fetch_add(len as u64, Ordering::Relaxed);
        Ok(len)
    }
}

/// Fails at the end unless the bytes had the expected checksum.
struct Checked(CrcReader<Stream>, u32);

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() && self.0.crc().sum() != self.1 => {
                Err(io::Error::other("the zip archive is damaged: a checksum does not match"))
            }
            len => Ok(len),
        }
    }
}
