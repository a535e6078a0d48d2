//! A `flow` ring that the benchmark fills itself, so that only the reader is timed.

use tickweir_client::schema::{Flow, Money, Name, Row, SymbolId};
use tickweir_client::writer::{Claim, Inlets, Publisher, RingWriter};
use tickweir_client::{Catalog, TableSpec};
use zerocopy::{FromZeros, IntoBytes};

const STOCKS: u32 = 5_000;

pub struct Ring {
    writer: RingWriter,
    publisher: Publisher,
    _inlets: Inlets,
    claim: Claim,
    random: fastrand::Rng,
}

impl Ring {
    pub fn new(instance: &str, slots: usize, seed: u64) -> Self {
        let claim = Claim::take(&instance.parse().unwrap()).unwrap();
        let flow =
            TableSpec { schema: Flow::schema(), rings: 1, slots, latest: true, input: false };
        let catalog = Catalog {
            zone: "Asia/Shanghai".to_owned(),
            max_symbols: STOCKS as usize,
            tables: vec![flow],
            ..Catalog::default()
        };
        let publisher = Publisher::create(&claim, catalog, 20230201, 0).unwrap();
        for id in 1..=STOCKS {
            publisher.add_symbol(SymbolId(id), &Name::new(format!("{}.SH", 600_000 + id)).unwrap());
        }
        publisher.reveal(0o600, 1, None).unwrap();
        Self {
            writer: publisher.ring(0, 0).unwrap(),
            _inlets: Inlets::open(&claim, 0o600).unwrap(),
            random: fastrand::Rng::with_seed(seed),
            publisher,
            claim,
        }
    }

    /// Publishes rows, and gives the sum of their `total_amount`.
    pub fn fill(&mut self, count: usize) -> i64 {
        let publish = |_| {
            let sym = SymbolId(self.random.u32(1..=STOCKS));
            let total_amount = Money(self.random.i64(0..1 << 32));
            self.writer.publish(Flow { sym, total_amount, ..Flow::new_zeroed() }.as_bytes());
            total_amount.0
        };
        let sum = (0..count).map(publish).sum();
        self.publisher.beat();
        sum
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        self.claim.remove_tables().unwrap();
    }
}
