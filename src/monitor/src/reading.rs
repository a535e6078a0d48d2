//! One look at an instance, from which every report is made.

use hdrhistogram::Histogram;
use hdrhistogram::serialization::Deserializer;
use tickweir_client::{Error, Instance, Market, Producers, PushStatus, Status, WriterState};
use tickweir_schema::{Timestamp, Value};

#[derive(Clone, Debug)]
pub struct Reading {
    pub instance: Instance,
    pub taken: Timestamp,
    pub status: Status,
    /// The rows that each ring holds, in the order of `status.rows`.
    pub ring_rows: Vec<usize>,
    /// Nanoseconds, for the whole day.
    pub latencies: Vec<(String, Histogram<u64>)>,
    /// `None` if this user may not read the push rings.
    pub producers: Option<Vec<PushStatus>>,
    /// `None` if no table says, or it could not be read just now.
    pub incomplete_books: Option<usize>,
}

impl Reading {
    /// Zero if the pipeline has no such counter.
    pub fn counter(&self, name: &str) -> u64 {
        let mut counters = self.status.counters.iter();
        counters.find(|(known, _)| known == name).map_or(0, |&(_, value)| value)
    }

    pub fn connected_producers(&self) -> Option<usize> {
        Some(self.producers.as_ref()?.iter().filter(|ring| ring.connected).count())
    }

    pub fn has_journal(&self) -> bool {
        self.counter("input_ring_bytes") > 0
    }

    /// The share of the input ring that waits for the disk.
    pub fn input_ring_fill(&self) -> f64 {
        self.counter("input_ring_used") as f64 / self.counter("input_ring_bytes").max(1) as f64
    }
}

/// Takes readings, through restarts and days.
pub struct Reader {
    pub market: Market,
    /// With the generation in which they were opened.
    producers: Option<(u64, Producers)>,
}

impl Reader {
    pub fn connect(instance: &Instance) -> Result<Self, Error> {
        Ok(Self { market: Market::connect(instance.as_str())?, producers: None })
    }

    /// Keeps `slot` attached only while the pipeline runs. A generation that has ended is let go,
    /// since the next may need its room.
    pub(crate) fn follow<'a>(
        slot: &'a mut Option<Self>,
        instance: &Instance,
    ) -> Option<&'a mut Self> {
        let mut reader = slot.take().or_else(|| Self::connect(instance).ok())?;
        let is_running = reader.market.status().ok()?.state == WriterState::Running;
        is_running.then(|| slot.insert(reader))
    }

    pub fn read(&mut self) -> Result<Reading, Error> {
        let incomplete_books = self.incomplete_books();
        let decode = |(name, encoded): (String, Vec<u8>)| {
            Some((name, Deserializer::new().deserialize(&mut &encoded[..]).ok()?))
        };
        let latencies = self.market.histograms()?.into_iter().filter_map(decode).collect();
        let (status, instance) = (self.market.status()?, self.market.instance().clone());
        if self.producers.as_ref().is_none_or(|&(opened_in, _)| opened_in != status.generation) {
            self.producers = Producers::open(&instance).ok().map(|it| (status.generation, it));
        }
        let published = self.market.catalog().tables.iter().filter(|table| table.rings > 0);
        Ok(Reading {
            instance,
            taken: Timestamp::now(),
            status,
            ring_rows: published.map(|table| table.slots).collect(),
            latencies,
            producers: self.producers.as_ref().map(|(_, producers)| producers.status()),
            incomplete_books,
        })
    }

    /// By the latest row of each stock in the narrowest of the books' tables.
    fn incomplete_books(&mut self) -> Option<usize> {
        let (schema, flag) = ["quote", "book", "queue"].into_iter().find_map(|table| {
            let schema = self.market.schema(table).ok()?;
            Some((schema.clone(), schema.column("incomplete")?.clone()))
        })?;
        let rows = self.market.cut(&schema.name).ok()?.rows;
        let is_incomplete = |row: &&[u8]| flag.get(row) == Value::Bool(true);
        Some(rows.chunks_exact(schema.row_size).filter(is_incomplete).count())
    }
}
