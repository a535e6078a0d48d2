//! The frames that the gateway has published, for sessions that lag and for resends.

use crate::codec::{ChannelHeartbeat, Encoder, Execution, Resend, Unencodable};
use std::collections::{BTreeMap, VecDeque};
use tickweir_schema::{Name, Tick};

/// The longer of the two ticks, with header and checksum.
const MAX_FRAME_BYTES: usize = size_of::<Execution>() + 12;

#[derive(Clone, Copy)]
pub(super) struct Stored {
    channel: u16,
    length: u8,
    bytes: [u8; MAX_FRAME_BYTES],
}

impl Stored {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}

#[derive(Default)]
struct Channel {
    last_seq: i64,
    /// Each retained tick's number, and its position in the store.
    ticks: VecDeque<(i64, u64)>,
}

#[derive(Default)]
pub(super) struct Store {
    encoder: Encoder,
    encoded: Vec<u8>,
    frames: VecDeque<Stored>,
    /// The position of `frames[0]`, counting every frame ever published.
    start: u64,
    channels: BTreeMap<u16, Channel>,
    pub ended: bool,
}

impl Store {
    pub fn end(&self) -> u64 {
        self.start + self.frames.len() as u64
    }

    pub fn push(&mut self, name: &Name, tick: &Tick, retained: usize) -> Result<(), Unencodable> {
        self.encoded.clear();
        self.encoder.tick(name, tick, &mut self.encoded)?;
        if self.frames.len() >= retained {
            self.forget_oldest();
        }
        let length = self.encoded.len();
        let mut stored =
            Stored { channel: tick.channel as u16, length: length as u8, bytes: [0; _] };
        stored.bytes[..length].copy_from_slice(&self.encoded);

        let position = self.end();
        let channel = self.channels.entry(stored.channel).or_default();
        if tick.seq <= channel.last_seq {
            channel.ticks.clear();
        }
        channel.last_seq = tick.seq;
        channel.ticks.push_back((tick.seq, position));
        self.frames.push_back(stored);
        self.ended = false;
        Ok(())
    }

    fn forget_oldest(&mut self) {
        let Some(oldest) = self.frames.pop_front() else { return };
        if let Some(channel) = self.channels.get_mut(&oldest.channel) {
            channel.ticks.pop_front_if(|(_, position)| *position == self.start);
        }
        self.start += 1;
    }

    /// Copies up to `most` frames from `position` on, and returns the position after them.
    pub fn read(&self, position: u64, most: usize, out: &mut Vec<Stored>) -> u64 {
        let first = position.saturating_sub(self.start) as usize;
        let end = self.frames.len().min(first + most);
        out.extend(self.frames.range(first..end));
        self.start + end as u64
    }

    /// Copies up to `most` of the frames asked for, and returns the answer's status.
    pub fn resend(&self, request: &Resend, most: usize, out: &mut Vec<Stored>) -> u8 {
        let Some(channel) = self.channels.get(&request.channel.get()) else {
            return Resend::UNAVAILABLE;
        };
        let first = request.first.get();
        let last = if request.last == 0 { channel.last_seq } else { request.last.get() };
        let from = channel.ticks.partition_point(|&(seq, _)| seq < first);
        let ticks = channel.ticks.range(from..).take_while(|&&(seq, _)| seq <= last).take(most);
        let before = out.len();
        out.extend(ticks.map(|&(_, position)| self.frames[(position - self.start) as usize]));
        match (out.len() - before) as i64 {
            0 => Resend::UNAVAILABLE,
            count if count > last - first => Resend::COMPLETE,
            _ => Resend::PARTIAL,
        }
    }

    pub fn heartbeats(&self) -> Vec<ChannelHeartbeat> {
        let heartbeat = |(&number, channel): (&u16, &Channel)| ChannelHeartbeat {
            channel: number.into(),
            last_seq: channel.last_seq.into(),
            ended: u16::from(self.ended).into(),
        };
        self.channels.iter().map(heartbeat).collect()
    }
}
