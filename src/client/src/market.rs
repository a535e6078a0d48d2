//! A connection to a pipeline: its tables, its latest rows and its health.

use crate::layout::{Slots, header};
use crate::ring::Slot;
use crate::segment::Access;
use crate::tables::{Tables, check_schema};
use crate::wait::Every;
use crate::*;
use std::any::TypeId;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tickweir_schema::{Name, Row, Schema, SymbolId, Symbols};
use zerocopy::FromBytes;

/// How long a reader that waited for the pipeline has to subscribe and still get its first rows.
/// Any later, and those would be old rows passing for new.
const STARTING: Duration = Duration::from_secs(5);

/// Every symbol's latest row as of one place in the table's rings.
#[derive(Clone, Debug)]
pub struct Cut {
    /// Packed rows in order of symbol id, for the symbols that have one.
    pub rows: Vec<u8>,
    /// The number of each ring's first row that `rows` does not reflect.
    pub positions: Vec<u64>,
}

/// Follows the pipeline to its newest segment, across restarts and days.
pub struct Market {
    instance: Instance,
    tables: Arc<Tables>,
    symbols: Symbols,
    /// Row types whose layout has been checked against this segment.
    checked: Vec<TypeId>,
    /// When this segment appeared, if we were waiting for it.
    awaited_at: Option<Instant>,
    health_check: Every<2>,
}

impl Market {
    /// Attaches at once. The tables of a pipeline that has stopped can still be read.
    pub fn connect(instance: &str) -> Result<Self, Error> {
        Self::connect_within(instance, Duration::ZERO)
    }

    /// Waits up to `timeout` for the pipeline to start, then does as [`Market::connect`].
    pub fn connect_within(instance: &str, timeout: Duration) -> Result<Self, Error> {
        let start = Instant::now();
        Self::connect_while(instance, || start.elapsed() < timeout)
    }

    /// Waits for the pipeline for as long as `patient`, asked every millisecond, says so.
    pub fn connect_while(instance: &str, mut patient: impl FnMut() -> bool) -> Result<Self, Error> {
        let instance: Instance = instance.parse()?;
        let mut tables = Tables::open(&instance, Access::Read)?;
        let mut was_waiting = false;
        while !was_waiting && !tables.as_ref().is_some_and(Tables::is_held) && patient() {
            std::thread::sleep(Duration::from_millis(1));
            if !tables.as_ref().is_some_and(|stale| stale.segment.is_current()) {
                tables = Tables::open(&instance, Access::Read)?;
                was_waiting = tables.is_some();
            }
        }
        let tables = Arc::new(tables.ok_or_else(|| Error::NotRunning(instance.to_string()))?);
        let (symbols, checked, health_check) = Default::default();
        let awaited_at = was_waiting.then(Instant::now);
        Ok(Self { instance, tables, symbols, checked, awaited_at, health_check })
    }

    /// Moves to the pipeline's newest segment. Every method that takes `&mut self` does so itself.
    #[inline]
    pub fn refresh(&mut self) -> Result<(), Error> {
        let suspect = self.health_check.is_due() && !self.tables.is_beating();
        if suspect { self.reattach() } else { Ok(()) }
    }

    #[cold]
    fn reattach(&mut self) -> Result<(), Error> {
        if !self.tables.segment.is_current()
            && let Some(successor) = Tables::open(&self.instance, Access::Read)?
        {
            (self.symbols, self.checked, self.awaited_at) = Default::default();
            self.tables = Arc::new(successor);
        }
        Ok(())
    }

    pub fn instance(&self) -> &Instance {
        &self.instance
    }

    pub fn catalog(&self) -> &Catalog {
        &self.tables.catalog
    }

    /// The tables that can be read.
    pub fn tables(&self) -> impl Iterator<Item = &Schema> {
        self.tables.published().map(|(table, _)| &table.schema)
    }

    pub fn schema(&self, table: &str) -> Result<&Schema, Error> {
        Ok(&self.tables.table(table)?.0.schema)
    }

    /// Changes whenever [`Market::refresh`] moves on, and with it symbol ids and schemas may.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.tables.segment.load(header::GENERATION)
    }

    /// Equal for as long as row numbers and symbol ids keep their meaning.
    #[inline]
    pub fn lineage(&self) -> u64 {
        self.tables.segment.load(header::LINEAGE)
    }

    /// The id of the day's journal.
    pub fn journal(&self) -> u64 {
        self.tables.segment.load(header::JOURNAL)
    }

    /// The dictionary for rows from [`Market::latest`] and [`Market::cut`]. A subscription has its
    /// own, since it may still be reading yesterday.
    #[inline]
    pub fn symbols(&mut self) -> &Symbols {
        self.tables.sync_symbols(&mut self.symbols);
        &self.symbols
    }

    /// Whether a writer holds this segment, if only while it starts the next, or has replaced it.
    pub fn has_writer(&self) -> bool {
        self.tables.is_held() || !self.tables.segment.is_current()
    }

    pub fn status(&mut self) -> Result<Status, Error> {
        self.reattach()?;
        Ok(self.tables.status())
    }

    /// The day's latencies in nanoseconds, by name, in HdrHistogram's V2 encoding.
    pub fn histograms(&mut self) -> Result<Vec<(String, Vec<u8>)>, Error> {
        self.reattach()?;
        let names = self.tables.catalog.histograms.iter().enumerate();
        Ok(names.filter_map(|(i, name)| Some((name.clone(), self.tables.histogram(i)?))).collect())
    }

    /// Every new row of `R`'s table.
    pub fn subscribe<R: Row>(&mut self) -> Result<Subscription<R>, Error> {
        self.subscribe_with(R::TABLE, &Subscribe::default())
    }

    pub fn subscribe_with<R: Row>(
        &mut self,
        table: &str,
        options: &Subscribe,
    ) -> Result<Subscription<R>, Error> {
        Subscription::new(self.subscribe_raw(table, options)?)
    }

    pub fn subscribe_raw(
        &mut self,
        table: &str,
        options: &Subscribe,
    ) -> Result<RawSubscription, Error> {
        self.reattach()?;
        self.follow(table, options)
    }

    fn follow(&self, table: &str, options: &Subscribe) -> Result<RawSubscription, Error> {
        let (instance, tables) = (self.instance.clone(), self.tables.clone());
        let is_starting = self.awaited_at.is_some_and(|at| at.elapsed() < STARTING);
        RawSubscription::new(instance, tables, table, options, is_starting)
    }

    /// The latest rows of all symbols, and a subscription that starts exactly after them.
    pub fn join(
        &mut self,
        table: &str,
        symbols: Option<Vec<Name>>,
    ) -> Result<(Cut, RawSubscription), Error> {
        let cut = self.cut(table)?;
        let options = Subscribe { start: Start::At(cut.positions.clone()), symbols };
        Ok((cut, self.follow(table, &options)?))
    }

    /// A symbol's latest row in `R`'s table, if it has one today.
    #[inline]
    pub fn latest<R: Row>(&mut self, symbol: &str) -> Result<Option<R>, Error> {
        self.refresh()?;
        if !self.checked.contains(&TypeId::of::<R>()) {
            check_schema(self.schema(R::TABLE)?, &R::schema())?;
            self.checked.push(TypeId::of::<R>());
        }
        let mut row = R::new_zeroed();
        Ok(self.read_latest(R::TABLE, symbol, row.as_mut_bytes())?.then_some(row))
    }

    /// Copies a symbol's latest row into `row`, and says whether there was one.
    #[inline]
    pub fn latest_into(
        &mut self,
        table: &str,
        symbol: &str,
        row: &mut [u8],
    ) -> Result<bool, Error> {
        self.refresh()?;
        self.read_latest(table, symbol, row)
    }

    #[inline]
    fn read_latest(&mut self, table: &str, symbol: &str, row: &mut [u8]) -> Result<bool, Error> {
        let id = self.symbols().id(&Name::new(symbol)?);
        let (schema, latest) = self.latest_slots(table)?;
        if row.len() != schema.row_size {
            return Err(Error::Usage(format!("a row of `{table}` has {} bytes", schema.row_size)));
        }
        let Some(id) = id else { return Ok(false) };
        if let Some(version) =
            seqlock::read_latest(latest.at(self.tables.segment.words(), id.index()), row)
        {
            return Ok(version > 0);
        }
        // The writer stopped half-way through this very row, which it had put in the ring first.
        let (rows, _) = self.rows_by_symbol(table)?;
        let found = rows.into_iter().nth(id.index()).flatten();
        Ok(found.map(|found| row.copy_from_slice(&found)).is_some())
    }

    #[inline]
    fn latest_slots(&self, table: &str) -> Result<(&Schema, Slots), Error> {
        let (spec, layout) = self.tables.table(table)?;
        Ok((&spec.schema, layout.latest.ok_or_else(|| Error::NoLatest(table.to_owned()))?))
    }

    /// The latest rows of all symbols, as they stood at one place in the rings.
    pub fn cut(&mut self, table: &str) -> Result<Cut, Error> {
        self.reattach()?;
        let (rows, positions) = self.rows_by_symbol(table)?;
        Ok(Cut { rows: rows.into_iter().flatten().collect::<Vec<_>>().concat(), positions })
    }

    fn rows_by_symbol(&self, table: &str) -> Result<(RowsBySymbol, Vec<u64>), Error> {
        let (schema, latest) = self.latest_slots(table)?;
        let rings = &self.tables.table(table)?.1.rings;
        let key = schema.key().ok_or_else(|| Error::NoKey(table.to_owned()))?.offset;
        let (segment, mut row) = (&self.tables.segment, vec![0; schema.row_size]);
        let heads = || rings.iter().map(|ring| ring.head(segment)).collect::<Vec<_>>();
        let mut rows: RowsBySymbol = vec![None; self.tables.catalog.max_symbols + 1];
        // The writer goes ring, head, latest. So the copy holds every row before the last of
        // `before` and none from `after` on, and the ring supplies those between.
        'attempt: for _ in 0..100 {
            let before = heads();
            for (id, kept) in rows.iter_mut().enumerate().take(self.tables.symbol_count() + 1) {
                let version = seqlock::read_latest(latest.at(segment.words(), id), &mut row);
                if version.is_some_and(|version| version > 0) {
                    kept.get_or_insert_default().clone_from(&row);
                }
            }
            let after = heads();
            for ((ring, before), &after) in rings.iter().zip(before).zip(&after) {
                for number in before.saturating_sub(1)..after {
                    if ring.read(segment.words(), number, &mut row) != Slot::Copied {
                        continue 'attempt;
                    }
                    let id =
                        SymbolId::read_from_prefix(&row[key..]).map_or(0, |(id, _)| id.index());
                    if let Some(kept) = rows.get_mut(id) {
                        kept.get_or_insert_default().clone_from(&row);
                    }
                }
            }
            return Ok((rows, after));
        }
        Err(Error::Overrun(table.to_owned()))
    }

    /// Claims a push ring.
    pub fn producer(&mut self) -> Result<Producer, Error> {
        self.reattach()?;
        Producer::new(self.instance.clone(), &self.tables.catalog)
    }
}

type RowsBySymbol = Vec<Option<Vec<u8>>>;
