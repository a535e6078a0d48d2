//! The day's points on disk, so that a restart keeps its charts.
//!
//! ```text
//! "TWCHARTS" | format | journal id | `flow` rows
//! ```
//!
//! It is only a cache: it is never synced, and what does not fit the day is dropped.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use tickweir_schema::{Flow, Money};
use zerocopy::{FromZeros, IntoBytes};

const FORMAT: u64 = 1;

pub(super) struct ChartFile(File);

impl ChartFile {
    /// Gives `restore` the points stored for `journal`, and empties a file that is another's.
    pub fn open(data_dir: &Path, journal: u64, mut restore: impl FnMut(&Flow)) -> io::Result<Self> {
        let folder = data_dir.join("monitor");
        fs::create_dir_all(&folder)?;
        let mut file =
            File::options().read(true).append(true).create(true).open(folder.join("charts"))?;
        let header = [u64::from_le_bytes(*b"TWCHARTS"), FORMAT, journal];
        let (mut input, mut found) = (BufReader::with_capacity(1 << 16, &file), [0_u64; 3]);
        if input.read_exact(found.as_mut_bytes()).is_err() || found != header {
            file.set_len(0)?;
            file.write_all(header.as_bytes())?;
            return Ok(Self(file));
        }
        let (mut sound_bytes, mut point) = (size_of_val(&header), Flow::new_zeroed());
        while input.read_exact(point.as_mut_bytes()).is_ok() && adds_up(&point) {
            restore(&point);
            sound_bytes += size_of::<Flow>();
        }
        file.set_len(sound_bytes as u64)?;
        Ok(Self(file))
    }

    pub fn append(&mut self, points: &[Flow]) -> io::Result<()> {
        self.0.write_all(points.as_bytes())
    }
}

/// Each side's amounts make the total, which tells a row from what a power cut leaves.
fn adds_up(point: &Flow) -> bool {
    let sum = |side: [Money; 4]| side.iter().try_fold(0, |sum: i64, it| sum.checked_add(it.0));
    let total = Some(point.total_amount.0).filter(|&total| total > 0 && point.time.0 >= 0);
    total.is_some() && sum(point.buy_amount) == total && sum(point.sell_amount) == total
}
