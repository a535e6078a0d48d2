//! Where a thread's rows go: to shared memory, and to the merge.

use crate::blueprint::Blueprint;
use tickweir_client::writer::{Publisher, RingWriter};
use tickweir_schema::{Name, Origin, Sink, SymbolId, TableId, Timestamp};
use zerocopy::IntoBytes;

/// What one thread has for the merge since it last reported.
#[derive(Default)]
pub(crate) struct Tap {
    /// By table id: each row after its origin.
    pub rows: Vec<Vec<u8>>,
    /// From the sequencer: new names, and timers. A null time is the flush.
    pub names: Vec<Name>,
    pub timers: Vec<(Origin, Timestamp)>,
    /// No later row will have this number or a lower one.
    pub up_to: u64,
    /// When a sampled batch was handed over, else 0.
    pub handed_at: u64,
}

impl Tap {
    pub fn new(tables: usize) -> Self {
        Self { rows: vec![Vec::new(); tables], ..Self::default() }
    }

    #[inline(always)]
    pub fn add(&mut self, table: TableId, origin: &Origin, row: &[u8]) {
        let rows = &mut self.rows[table.index()];
        rows.extend_from_slice(origin.as_bytes());
        rows.extend_from_slice(row);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.rows.iter_mut().for_each(Vec::clear);
        self.names.clear();
        self.timers.clear();
    }
}

#[derive(Default)]
struct Route {
    ring: Option<RingWriter>,
    tapped: bool,
}

/// One thread's sink.
pub(crate) struct Outlet {
    routes: Vec<Route>,
    pub tap: Tap,
}

impl Outlet {
    /// For a thread that writes `ring` of each of `tables`.
    pub fn new(
        blueprint: &Blueprint,
        publisher: Option<&Publisher>,
        tables: &[TableId],
        ring: usize,
        tapped: &[TableId],
    ) -> Self {
        let mut routes: Vec<Route> = blueprint.schemas().map(|_| Route::default()).collect();
        for table in tables {
            let ring = publisher.and_then(|publisher| publisher.ring(table.index(), ring));
            routes[table.index()] = Route { ring, tapped: tapped.contains(table) };
        }
        Self { tap: Tap::new(routes.len()), routes }
    }

    /// Adds a table that this thread writes to another ring than the rest.
    pub fn open(&mut self, table: TableId, publisher: Option<&Publisher>, ring: usize) {
        self.routes[table.index()].ring =
            publisher.and_then(|publisher| publisher.ring(table.index(), ring));
    }
}

impl Sink for Outlet {
    #[inline(always)]
    fn emit(&mut self, table: TableId, origin: &Origin, row: &[u8]) {
        let route = &mut self.routes[table.index()];
        if let Some(ring) = &mut route.ring {
            ring.publish(row);
        }
        if route.tapped {
            self.tap.add(table, origin, row);
        }
    }

    #[inline(always)]
    fn expect(&self, table: TableId, sym: SymbolId) {
        if let Some(ring) = &self.routes[table.index()].ring {
            ring.prefetch_latest(sym);
        }
    }
}
