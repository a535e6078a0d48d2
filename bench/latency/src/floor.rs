//! The machine's limit: 128 bytes each way through bare seqlock rings.

use crate::{Echo, spawn_server};
use memmap2::MmapRaw;
use std::fs::File;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};
use tickweir_bench::Process;

const SLOTS: u64 = 4096;
type Payload = [u64; 15];
type Slot = [AtomicU64; 16];

struct Rings(MmapRaw);

impl Rings {
    fn open(path: &str) -> Self {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path).unwrap();
        file.set_len(2 * SLOTS * size_of::<Slot>() as u64).unwrap();
        Self(memmap2::MmapOptions::new().populate().map_raw(&file).unwrap())
    }

    #[inline(always)]
    fn slot(&self, ring: u64, number: u64) -> &Slot {
        // SAFETY: the mapping holds two rings of slots, and is only used atomically.
        unsafe { &*self.0.as_ptr().cast::<Slot>().add((ring * SLOTS + number % SLOTS) as usize) }
    }

    #[inline(always)]
    fn write(&self, ring: u64, number: u64, payload: &Payload) {
        let [stamp, words @ ..] = self.slot(ring, number);
        // ORDER: the product's own seqlock protocol.
        stamp.store(2 * number + 1, Relaxed);
        fence(Release);
        words.iter().zip(payload).for_each(|(word, &value)| word.store(value, Relaxed));
        stamp.store(2 * number + 2, Release);
    }

    #[inline(always)]
    fn read(&self, ring: u64, number: u64) -> Option<Payload> {
        let [stamp, words @ ..] = self.slot(ring, number);
        // ORDER: as in `write`.
        if stamp.load(Acquire) != 2 * number + 2 {
            return None;
        }
        let payload = words.each_ref().map(|word| word.load(Relaxed));
        fence(Acquire);
        (stamp.load(Relaxed) == 2 * number + 2).then_some(payload)
    }
}

pub fn serve(path: &str) -> ! {
    let (rings, mut number) = (Rings::open(path), 0);
    loop {
        if let Some(payload) = rings.read(0, number) {
            rings.write(1, number, &payload);
            number += 1;
        }
    }
}

pub struct Floor {
    rings: Rings,
    sent: u64,
    received: u64,
    server: Process,
}

impl Floor {
    pub fn start(core: usize) -> Self {
        let path = format!("/dev/shm/bench-floor-{}", std::process::id());
        let mut floor = Self {
            rings: Rings::open(&path),
            sent: 0,
            received: 0,
            server: spawn_server("floor", &path, core),
        };
        floor.round_trip();
        floor.server.pause();
        std::fs::remove_file(path).unwrap();
        floor
    }
}

impl Echo for Floor {
    #[inline(always)]
    fn send(&mut self) {
        self.rings.write(0, self.sent, &[self.sent; 15]);
        self.sent += 1;
    }

    #[inline(always)]
    fn receive(&mut self) -> bool {
        let Some(payload) = self.rings.read(1, self.received) else { return false };
        assert_eq!(payload, [self.received; 15]);
        self.received += 1;
        true
    }

    fn server(&self) -> &Process {
        &self.server
    }
}
