//! Writing the tables segment.

use super::Claim;
use crate::layout::{self, HISTOGRAM_BYTES, Layout, Slots, header};
use crate::ring::Ring;
use crate::segment::{Access, Segment, prefetch_slot, store_bytes};
use crate::seqlock::{self, Word};
use crate::tables::Tables;
use crate::{Catalog, Error, Instance, WriterState};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};
use tickweir_schema::{Name, SymbolId, Timestamp};
use zerocopy::{FromBytes, IntoBytes};

/// Far enough ahead to hide a miss, and beyond the slot that readers are polling.
const PREFETCH_SLOTS: u64 = 16;
/// How long readers such as the monitor have to unmap a generation whose room is needed.
const LETTING_GO: Duration = Duration::from_secs(3);

/// How a day ended, for readers that did not see it end.
#[derive(Default)]
struct Ending {
    lineage: u64,
    rows: Vec<(String, u64)>,
}

/// What a generation inherits from the one before.
#[derive(Default)]
struct Past {
    generation: u64,
    lineage: u64,
    /// Of the day before that generation's, and of its own day if that has ended.
    endings: [Ending; 2],
}

impl Past {
    fn of(old: &Tables) -> Self {
        let segment = &old.segment;
        let ending = |word, rows: fn(&Ring, &Segment) -> u64| {
            let totals = old.published().map(|(table, layout)| {
                let total = layout.rings.iter().map(|ring| rows(ring, segment)).sum();
                (table.schema.name.clone(), total)
            });
            Ending { lineage: segment.load(word), rows: totals.collect() }
        };
        let has_ended = old.declared_state() == WriterState::DayEnded;
        let own = if has_ended { ending(header::LINEAGE, Ring::head) } else { Ending::default() };
        Self {
            generation: segment.load(header::GENERATION),
            lineage: segment.load(header::LINEAGE),
            endings: [ending(header::PREVIOUS_LINEAGE, Ring::previous_day_rows), own],
        }
    }
}

/// One generation of the tables. It is filled unseen during recovery, then revealed.
pub struct Publisher {
    tables: Arc<Tables>,
    /// The generation that [`Publisher::reveal`] replaces.
    predecessor: Mutex<Option<Tables>>,
    past: Past,
    /// The instance's files as they were when this generation was revealed.
    watched: OnceLock<Vec<PathBuf>>,
    instance: Instance,
    /// Per table and ring: whether its one writer has been handed out.
    taken: Vec<Vec<AtomicBool>>,
}

impl Publisher {
    /// `day` is YYYYMMDD. `spare` bytes of `/dev/shm` are left for segments that are yet to be made.
    pub fn create(claim: &Claim, catalog: Catalog, day: u32, spare: usize) -> Result<Self, Error> {
        // An unreadable predecessor, such as another version's, is simply replaced.
        let mut predecessor = Tables::open(claim.instance(), Access::ReadWrite).ok().flatten();
        let past = predecessor.as_ref().map(Past::of).unwrap_or_default();
        let lacks_room = || Claim::check_room(catalog.bytes() + spare).is_err();
        if lacks_room() && predecessor.take().is_some() {
            // With no room for two generations, the old one goes first. Its memory returns once
            // no reader has it mapped.
            claim.remove(&[layout::PART])?;
            let start = Instant::now();
            while lacks_room() && start.elapsed() < LETTING_GO {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        let segment = claim.create(layout::PART, catalog.bytes(), layout::SIGNATURE)?;
        let mut text = catalog.to_string().into_bytes();
        segment.store(header::CATALOG_BYTES, text.len() as u64);
        text.resize(text.len().next_multiple_of(8), 0);
        store_bytes(&segment.words()[header::WORDS..], &text);
        segment.store(header::GENERATION, past.generation + 1);
        segment.store(header::DAY, day.into());
        segment.store(header::PID, std::process::id().into());
        segment.store(header::STATE, WriterState::Running as u64);
        let flags = |rings| (0..rings).map(|_| AtomicBool::new(false)).collect();
        let taken = catalog.tables.iter().map(|table| flags(table.rings)).collect();
        let tables = Arc::new(Tables { segment, layout: Layout::of(&catalog), catalog });
        let (predecessor, instance) = (Mutex::new(predecessor), claim.instance().clone());
        Ok(Self { tables, predecessor, past, watched: OnceLock::new(), instance, taken })
    }

    /// Lets readers in, and sends those of the previous generation here. Give the same `lineage`
    /// again only if every row number keeps its row. `journal` is the id of the day's, if it has one.
    pub fn reveal(&self, mode: u32, lineage: u64, journal: Option<u64>) -> Result<(), Error> {
        let (segment, past) = (&self.tables.segment, &self.past);
        let previous_day = &past.endings[usize::from(lineage != past.lineage)];
        segment.store(header::PREVIOUS_LINEAGE, previous_day.lineage);
        segment.store(header::LINEAGE, lineage);
        segment.store(header::JOURNAL, journal.unwrap_or(lineage));
        for (table, rows) in &previous_day.rows {
            if let Ok((_, layout)) = self.tables.table(table) {
                segment.store(layout.rings[0].header + 1, *rows);
            }
        }
        let predecessor = self.predecessor.lock().expect("never poisoned").take();
        self.beat();
        segment.reveal(mode)?;
        self.watched.get_or_init(|| self.instance.files());
        if let Some(old) = predecessor.filter(|old| old.declared_state() == WriterState::Running) {
            old.segment.store(header::STATE, WriterState::Dead as u64);
        }
        Ok(())
    }

    /// The writer of one ring, or `None` if the catalog has no such ring.
    ///
    /// # Panics
    /// If it was handed out before. Writers of one table must also keep to different symbols.
    pub fn ring(&self, table: usize, ring: usize) -> Option<RingWriter> {
        let layout = self.tables.layout.tables.get(table)?;
        // ORDER: only the swap's atomicity matters.
        assert!(!self.taken[table].get(ring)?.swap(true, Relaxed), "a ring has one writer");
        let key = self.tables.catalog.tables[table].schema.key();
        let latest = layout.latest.zip(key.map(|key| key.offset));
        Some(RingWriter { tables: self.tables.clone(), ring: layout.rings[ring], latest, next: 0 })
    }

    /// Adds the dictionary's next name. Only one thread may do so.
    pub fn add_symbol(&self, id: SymbolId, name: &Name) {
        let Tables { segment, layout, catalog } = &*self.tables;
        assert!(id.index() <= catalog.max_symbols, "the dictionary is full");
        store_bytes(layout.symbols.at(segment.words(), id.index()), name.as_bytes());
        segment.store(header::SYMBOL_COUNT, id.0.into());
    }

    pub fn beat(&self) {
        self.tables.segment.store(header::HEARTBEAT, Timestamp::now().0 as u64);
    }

    /// After the last row.
    pub fn set_state(&self, state: WriterState) {
        self.tables.segment.store(header::STATE, state as u64);
    }

    pub fn set_counters(&self, values: impl IntoIterator<Item = u64>) {
        let Tables { segment, layout, catalog } = &*self.tables;
        for (index, value) in (0..catalog.counters.len()).zip(values) {
            segment.store(layout.counters + index, value);
        }
    }

    /// Only one thread may do so. An encoding too large for its slot is skipped.
    pub fn set_histogram(&self, index: usize, encoded: &[u8]) {
        let mut blob = [&(encoded.len() as u64).to_ne_bytes(), encoded].concat();
        if blob.len() <= HISTOGRAM_BYTES && index < self.tables.catalog.histograms.len() {
            blob.resize(blob.len().next_multiple_of(8), 0);
            let slot = self.tables.layout.histograms.at(self.tables.segment.words(), index);
            seqlock::write(slot, slot[0].get() / 2 + 1, &blob);
        }
    }

    /// Whether somebody has deleted this segment, or another of the instance's.
    pub fn is_deleted(&self) -> bool {
        self.watched.get().is_some_and(|files| !files.iter().all(|file| file.exists()))
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.tables.segment.discard_draft();
    }
}

/// Appends to one ring, and keeps the table's latest rows. It never waits.
pub struct RingWriter {
    tables: Arc<Tables>,
    ring: Ring,
    /// With the offset of the row's key.
    latest: Option<(Slots, usize)>,
    next: u64,
}

impl RingWriter {
    #[inline(always)]
    pub fn prefetch_latest(&self, sym: SymbolId) {
        if let Some((latest, _)) = self.latest {
            let slot = latest.at(self.tables.segment.words(), sym.index());
            prefetch_slot(slot, 8 * (latest.slot_words - 1));
        }
    }

    #[inline(always)]
    pub fn publish(&mut self, row: &[u8]) {
        let segment = &self.tables.segment;
        let (words, version) = (segment.words(), self.next + 1);
        debug_assert!(row.len() / 8 < self.ring.slots.slot_words);
        let latest = self.latest.and_then(|(latest, key)| {
            Some(latest.at(words, SymbolId::read_from_prefix(&row[key..]).ok()?.0.index()))
        });
        // `Market::cut` relies on this order: ring, head, latest.
        seqlock::write(self.ring.slot(words, self.next), version, row);
        segment.store(self.ring.header, version);
        if let Some(slot) = latest {
            // Not earlier: a prefetch that walks the page tables would hold up the ring's stamp.
            prefetch_slot(slot, row.len());
            seqlock::write(slot, version, row);
        }
        prefetch_slot(self.ring.slot(words, self.next + PREFETCH_SLOTS), row.len());
        self.next = version;
    }
}
