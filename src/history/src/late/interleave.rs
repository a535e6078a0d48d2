//! From each symbol's rows back to one stream, in the order that a replay of files gives.
//!
//! A symbol's rows of one table are a strand. A channel's strands merge by sequence number into a
//! lane, and every other strand is a lane by itself. Lanes merge by the time of their next rows.

use super::union::{are_numbered, word};
use crate::write_down::nameless;
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, Write};
use std::mem::offset_of;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use tickweir_client::Sequencing;
use tickweir_pipeline::{RowInput, time_column};
use tickweir_schema::{Exchange, Flag, NULL_I32, NULL_I64, Tick};
use zerocopy::{FromBytes, IntoBytes};

/// For each strand. A market has about 5,000 of them for each table.
const BUFFER_BYTES: usize = 8 << 10;

pub(super) enum Input<'a> {
    Tick(Tick, Sequencing),
    Row(&'a RowInput, &'a [u8]),
    /// Another journal gave its number to a different tick.
    Clash(Tick),
}

struct Strand {
    row_size: usize,
    /// In the file, after what the buffer has.
    unread: Range<u64>,
    buffer: Vec<u8>,
    at: usize,
}

impl Strand {
    fn row(&self) -> &[u8] {
        &self.buffer[self.at..][..self.row_size]
    }

    /// Moves to the next row, or the first, and says whether there is one.
    fn advance(&mut self, file: &File) -> io::Result<bool> {
        self.at += self.row_size;
        if self.at >= self.buffer.len() {
            let room = BUFFER_BYTES.next_multiple_of(self.row_size) as u64;
            self.buffer.resize(room.min(self.unread.end - self.unread.start) as usize, 0);
            file.read_exact_at(&mut self.buffer, self.unread.start)?;
            (self.at, self.unread.start) = (0, self.unread.start + self.buffer.len() as u64);
        }
        Ok(!self.buffer.is_empty())
    }
}

/// Keys and places, least first.
type Queue = BinaryHeap<Reverse<(i64, usize)>>;

#[derive(Default)]
struct Lane<'a> {
    /// `None` for ticks.
    table: Option<&'a RowInput>,
    /// Where its rows have their time. Without one, they come before all others.
    time_offset: Option<usize>,
    /// By the sequence numbers of their next ticks.
    strands: Queue,
    /// Some tick was marked `incomplete`, so the mark must stay wherever numbers are still missing.
    had_gaps: bool,
    /// The last tick's number, and its journal.
    last: Option<(i64, [u8; 2])>,
}

/// Strands, in a file with no name.
pub(super) struct Spill<'a> {
    file: File,
    strands: Vec<Strand>,
    lanes: Vec<Lane<'a>>,
    channels: HashMap<(Exchange, i32), usize>,
}

impl<'a> Spill<'a> {
    pub fn new(data_dir: &Path) -> io::Result<Self> {
        let (file, (strands, lanes, channels)) = (nameless(data_dir)?, Default::default());
        Ok(Self { file, strands, lanes, channels })
    }

    /// At equal times, lanes go in the order that they were added.
    pub fn add_rows(&mut self, table: &'a RowInput, rows: &[u8]) -> io::Result<()> {
        let time = time_column(&table.schema).filter(|_| !table.is_preloaded);
        let time_offset = time.map(|column| column.offset);
        self.lanes.push(Lane { table: Some(table), time_offset, ..Lane::default() });
        self.add(self.lanes.len() - 1, 0, rows, table.schema.row_size)
    }

    pub fn add_ticks(&mut self, ticks: &[Tick]) -> io::Result<()> {
        let Some(first) = ticks.first() else { return Ok(()) };
        let (is_in_channel, mut lane) =
            (first.channel != NULL_I32 && are_numbered(ticks), self.lanes.len());
        if is_in_channel {
            lane = *self.channels.entry((first.exchange, first.channel)).or_insert(lane);
        }
        if lane == self.lanes.len() {
            self.lanes.push(Lane { time_offset: Some(offset_of!(Tick, time)), ..Lane::default() });
        }
        self.lanes[lane].had_gaps |=
            are_numbered(ticks) && ticks.iter().any(|tick| tick.incomplete == Flag::TRUE);
        self.add(lane, first.seq, ticks.as_bytes(), size_of::<Tick>())
    }

    fn add(&mut self, lane: usize, key: i64, rows: &[u8], row_size: usize) -> io::Result<()> {
        let start = self.strands.last().map_or(0, |strand| strand.unread.end);
        self.file.write_all(rows)?;
        let unread = start..start + rows.len() as u64;
        let strand = self.strands.push_mut(Strand { row_size, unread, buffer: Vec::new(), at: 0 });
        if strand.advance(&self.file)? {
            self.lanes[lane].strands.push(Reverse((key, self.strands.len() - 1)));
        }
        Ok(())
    }

    /// The time of a lane's next row.
    fn time(&self, lane: usize) -> Option<i64> {
        let Lane { strands, time_offset, .. } = &self.lanes[lane];
        let row = self.strands[strands.peek()?.0.1].row();
        Some(time_offset.map_or(NULL_I64, |offset| word(row, offset)))
    }

    pub fn interleave(self) -> Interleaved<'a> {
        let entry = |lane| Some(Reverse((self.time(lane)?, lane)));
        let lanes = (0..self.lanes.len()).filter_map(entry).collect();
        Interleaved { spill: self, lanes, row: Vec::new() }
    }
}

pub(super) struct Interleaved<'a> {
    spill: Spill<'a>,
    lanes: Queue,
    row: Vec<u8>,
}

impl Interleaved<'_> {
    pub fn next(&mut self) -> io::Result<Option<Input<'_>>> {
        let Self { spill, lanes, row } = self;
        let Some(first) = lanes.peek_mut() else { return Ok(None) };
        let place = first.0.1;
        let lane = &mut spill.lanes[place];
        let is_ticks = lane.table.is_none();
        let head = lane.strands.peek_mut().expect("an empty lane leaves the queue");
        let strand = &mut spill.strands[head.0.1];
        strand.row().clone_into(row);
        let has_more = strand.advance(&spill.file)?;
        let seq = || if is_ticks { word(strand.row(), offset_of!(Tick, seq)) } else { 0 };
        requeue(head, has_more.then(seq));
        requeue(first, spill.time(place));

        let lane = &mut spill.lanes[place];
        if let Some(table) = lane.table {
            return Ok(Some(Input::Row(table, row)));
        }
        let tick = Tick::read_from_bytes(row).expect("it is a tick's size");
        Ok(Some(match lane.last.replace((tick.seq, tick.reserved)) {
            Some((seq, journal))
                if seq == tick.seq && seq != NULL_I64 && journal != tick.reserved =>
            {
                Input::Clash(tick)
            }
            _ if lane.had_gaps => {
                Input::Tick(Tick { reserved: [0; 2], ..tick }, Sequencing::Gapless)
            }
            _ => Input::Tick(Tick { reserved: [0; 2], ..tick }, Sequencing::Unchecked),
        }))
    }
}

/// Gives the first of a queue its next key, or removes it if it has none.
fn requeue(mut first: PeekMut<Reverse<(i64, usize)>>, key: Option<i64>) {
    match key {
        Some(key) => first.0.0 = key,
        None => drop(PeekMut::pop(first)),
    }
}
