//! One CSV file, written cell by cell. No cell needs quoting, and a null is written as zero.

use super::Output;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tickweir_schema::{Money, Phase, Timestamp, Zone};

const BUFFER_BYTES: usize = 256 << 10;

pub(super) fn phase_flag(phase: Phase) -> &'static str {
    match phase {
        Phase::OPENING_AUCTION => "OCALL",
        Phase::CONTINUOUS => "TRADE",
        Phase::CLOSING_AUCTION => "CCALL",
        _ => "CLOSE",
    }
}

pub(super) struct Sheet {
    path: PathBuf,
    file: File,
    buffer: Vec<u8>,
    zone: Zone,
    rows: u64,
    finished: bool,
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

impl Sheet {
    pub fn create(output: &Output, day: Timestamp, name: &str, header: &str) -> io::Result<Self> {
        let zone = Zone::default();
        let path = output.folder.join(format!("{}_{name}", zone.local(day).strftime("%Y%m%d")));
        fs::create_dir_all(&output.folder).map_err(naming(&output.folder))?;
        let file = if output.overwrite { File::create(&path) } else { File::create_new(&path) };
        let file = file.map_err(naming(&path))?;
        Ok(Self {
            path,
            file,
            buffer: format!("{header}\n").into_bytes(),
            zone,
            rows: 0,
            finished: false,
        })
    }

    fn end_cell(&mut self) -> &mut Self {
        self.buffer.push(b',');
        self
    }

    #[inline]
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.buffer.extend_from_slice(text.as_bytes());
        self.end_cell()
    }

    pub fn int(&mut self, value: i64) -> &mut Self {
        self.text(itoa::Buffer::new().format(value.max(0)))
    }

    pub fn money(&mut self, value: Money) -> &mut Self {
        value.max(Money::ZERO).write(&mut self.buffer);
        self.end_cell()
    }

    /// `2024.01.02T09:30:00.000`
    pub fn date_and_clock(&mut self, time: Timestamp) -> &mut Self {
        let start = self.buffer.len();
        self.zone.write(time, &mut self.buffer);
        (self.buffer[start + 4], self.buffer[start + 7]) = (b'.', b'.');
        self.end_cell()
    }

    /// `09:30:00.000`
    pub fn clock(&mut self, time: Timestamp) -> &mut Self {
        let start = self.buffer.len();
        self.zone.write(time, &mut self.buffer);
        self.buffer.drain(start..start + "2024-01-02T".len());
        self.end_cell()
    }

    pub fn end_row(&mut self) -> io::Result<()> {
        self.buffer.pop();
        self.buffer.push(b'\n');
        self.rows += 1;
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all(&self.buffer).map_err(naming(&self.path))?;
        self.buffer.clear();
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<(PathBuf, u64)> {
        self.flush()?;
        self.finished = true;
        Ok((self.path.clone(), self.rows))
    }
}

impl Drop for Sheet {
    /// Part of a day would pass for a whole one, and block the next attempt.
    fn drop(&mut self) {
        if !self.finished {
            let _ = fs::remove_file(&self.path);
        }
    }
}
