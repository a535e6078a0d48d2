//! The outward half: from the pipeline's rings to subscribers and the log.

use super::logging::Logging;
use super::topic::{Outlet, Topic};
use crate::log::{Log, Positions};
use crate::rows::{Day, Table};
use crate::wire::{MessageKind, Put, Type};
use crate::{Error, KdbConfig};
use jiff::civil::Date;
use std::sync::atomic::{AtomicBool, Ordering::Acquire};
use std::time::{Duration, Instant};
use tickweir_client::{Market, RawSubscription, Start, Subscribe, WriterState};
use tickweir_schema::{Name, Zone};

/// What is read of one table before the others have their turn.
const TURN_BYTES: usize = 256 * 1024;

pub struct Hub<'a> {
    /// Sorted by name.
    pub topics: Vec<Topic>,
    pub outlet: Outlet,
    market: Market,
    lineage: u64,
    logging: Option<Logging>,
    pub log_is_unset: bool,
    /// Zero if rows are published as they come.
    batch: Duration,
    next_beat: Instant,
    /// Rows read since the log's bookmark.
    unmarked_rows: usize,
    stop: &'a AtomicBool,
}

pub fn is_set(stop: &AtomicBool) -> bool {
    // ORDER: pairs with the caller's store, after which the last rows are in the rings.
    stop.load(Acquire)
}

impl<'a> Hub<'a> {
    pub fn new(
        mut market: Market,
        mut tables: Vec<Table>,
        config: &KdbConfig,
        mut logging: Option<Logging>,
        stop: &'a AtomicBool,
    ) -> Result<Self, Error> {
        for name in config.tables.iter().flatten() {
            market
                .schema(name)
                .map_err(|error| Error::config("tables", format!("is wrong: {error}")))?;
        }
        tables.retain(|table| {
            let listed = |names: &Vec<String>| names.iter().any(|name| name == table.name());
            market.schema(table.name()).is_ok() && config.tables.as_ref().is_none_or(listed)
        });
        if tables.is_empty() {
            return Err(Error::config("tables", "leaves no table to serve"));
        }
        tables.sort_by(|a, b| a.name().cmp(b.name()));
        let (day, lineage) = today(&mut market)?;
        let log = logging.as_mut().map(|logs| logs.open(&market, &day, &tables)).transpose()?;
        let topic = |table: Table| {
            let subscription = follow(&mut market, &table, log.as_ref())?;
            let spec = market.catalog().tables.iter().rfind(|spec| spec.schema == *table.schema());
            Ok(Topic::new(table, subscription, spec.map_or(0, |spec| spec.slots)))
        };
        let topics = tables.into_iter().map(topic).collect::<Result<_, Error>>()?;
        Ok(Self {
            topics,
            outlet: Outlet { clients: Default::default(), log, day, names: vec![Name::NULL] },
            market,
            lineage,
            logging,
            log_is_unset: config.log.is_none(),
            batch: config.batch.unsigned_abs(),
            next_beat: Instant::now(),
            unmarked_rows: 0,
            stop,
        })
    }

    pub fn is_stopping(&self) -> bool {
        is_set(self.stop)
    }

    pub fn is_idle(&self) -> bool {
        !self.topics.iter().any(|topic| topic.is_wanted(&self.outlet))
    }

    /// How many rows may go unread with no fear of a lap: a quarter of the smallest ring in use.
    pub fn safe_rows(&self) -> usize {
        let wanted = self.topics.iter().filter(|topic| topic.is_wanted(&self.outlet));
        wanted.map(|topic| topic.slots.div_ceil(4)).min().unwrap_or(usize::MAX)
    }

    pub fn topic(&self, name: &[u8]) -> Option<usize> {
        self.topics.iter().position(|topic| topic.table.name().as_bytes() == name)
    }

    /// Reads up to `max_rows` of one topic, and gives their number.
    #[inline]
    pub fn read(&mut self, topic: usize, max_rows: usize) -> Result<usize, Error> {
        let rows = self.topics[topic].read(max_rows, &mut self.outlet)?;
        self.unmarked_rows += rows;
        Ok(rows)
    }

    /// Publishes what a topic has read, unless that is left to the timer.
    #[inline]
    pub fn release(&mut self, topic: usize) {
        if self.batch.is_zero() {
            self.topics[topic].publish(&mut self.outlet);
        }
    }

    /// Passes on some of the rows that are ready in the chosen topics, and says if there were any.
    pub fn relay(&mut self, chosen: impl Fn(usize) -> bool) -> Result<bool, Error> {
        let mut found = false;
        for index in 0..self.topics.len() {
            let topic = &self.topics[index];
            if topic.is_wanted(&self.outlet)
                && chosen(index)
                && self.read(index, TURN_BYTES / topic.table.schema().row_size)? > 0
            {
                self.release(index);
                found = true;
            }
        }
        Ok(found)
    }

    /// One round of everything that is due. Says whether there were rows.
    pub fn pump(&mut self) -> Result<bool, Error> {
        let found = self.relay(|_| true)?;
        if !self.batch.is_zero() && Instant::now() >= self.next_beat {
            self.next_beat = (self.next_beat + self.batch).max(Instant::now() + self.batch / 2);
            self.publish_all();
            self.mark_log();
        }
        if self.unmarked_rows >= self.safe_rows() {
            self.mark_log();
        }
        if self.topics.iter().any(|topic| topic.day_ended) {
            self.watch_day()?;
        }
        let is_unwell = |log: &Log| log.has_failed() || log.tables_behind() > 0;
        if self.outlet.log.as_ref().is_some_and(is_unwell) {
            self.refill_log();
        }
        Ok(found)
    }

    /// Takes a short turn at bringing the log up to the live rows.
    #[cold]
    fn refill_log(&mut self) {
        self.publish_all();
        // Subscribers come first, and an ended day is left to the finisher.
        let can_wait = |topic: &Topic| {
            topic.subscription.backlog() <= topic.slots as u64 / 4
                && !topic.day_ended
                && topic.subscription.lineage() == self.lineage
        };
        let Some((logging, log)) = self.logging.as_mut().zip(self.outlet.log.as_mut()) else {
            return;
        };
        if !log.can_write() {
            // Or their rows would pile up in memory.
            for topic in &self.topics {
                log.fall_behind(topic.table.name(), topic.read_to.clone());
            }
        } else if self.topics.iter().all(can_wait) {
            logging.refill(log, &self.outlet.day, &self.topics);
            self.unmarked_rows += 1;
        }
    }

    /// Looks for the end of the day in the topics that nobody reads, and ends it once all have.
    pub fn watch_day(&mut self) -> Result<(), Error> {
        for topic in &mut self.topics {
            if !topic.is_wanted(&self.outlet) {
                topic.subscription.skip_backlog();
                topic.read(1, &mut self.outlet)?;
                topic.publish(&mut self.outlet);
            }
        }
        if self.topics.iter().all(|topic| topic.day_ended) {
            self.end_day();
            if let Some(log) = self.outlet.log.as_mut().filter(|log| log.tables_behind() == 0) {
                log.end_day();
            }
            self.begin_day()?;
        }
        Ok(())
    }

    /// Moves the log's bookmark, if every row that has been read is in the log.
    pub fn mark_log(&mut self) {
        if let Some(log) = &mut self.outlet.log
            && self.unmarked_rows > 0
            && !self.topics.iter().any(Topic::has_waiting_rows)
        {
            let position = |topic: &Topic| (topic.table.name().into(), topic.read_to.clone());
            log.mark(self.topics.iter().map(position).collect::<Positions>());
            self.unmarked_rows = 0;
        }
    }

    pub fn send(&mut self) {
        self.outlet.clients.iter_mut().for_each(|client| client.send_unless_blocked());
    }

    /// Passes on the last rows of a pipeline that has stopped. Only a successor in another process
    /// could keep that going until `deadline`.
    pub fn finish(&mut self, deadline: Instant) -> Result<(), Error> {
        let last = self.market.status()?;
        let behind = |hub: &Self| {
            let is_behind = |topic: &Topic| !topic.day_ended && topic.subscription.backlog() > 0;
            hub.topics.iter().any(|topic| topic.is_wanted(&hub.outlet) && is_behind(topic))
        };
        while (self.lineage != last.lineage || behind(self)) && Instant::now() < deadline {
            self.pump()?;
            self.watch_day()?;
        }
        if last.state == WriterState::DayEnded {
            self.end_day();
        }
        self.publish_all();
        self.mark_log();
        if let Some(log) = self.outlet.log.take() {
            log.sync();
        }
        Ok(())
    }

    fn publish_all(&mut self) {
        self.topics.iter_mut().for_each(|topic| topic.publish(&mut self.outlet));
    }

    fn end_day(&mut self) {
        self.publish_all();
        self.mark_log();
        let mut message = Vec::new();
        message.put_message(MessageKind::Async, |out| {
            out.put_list(2).put_symbol(".u.end").put_atom(Type::Date);
            out.put_integers(Type::Date, [self.outlet.day.number()].into_iter());
        });
        for client in self.outlet.clients.iter_mut().filter(|client| client.has_subscribed) {
            client.queue(&message);
            client.send();
        }
    }

    /// Waits for the pipeline's next day. If there is none, nobody hears of this day's end again.
    fn begin_day(&mut self) -> Result<(), Error> {
        while self.market.status()?.lineage == self.lineage {
            if self.is_stopping() {
                self.outlet.clients.iter_mut().for_each(|client| client.has_subscribed = false);
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        (self.outlet.day, self.lineage) = today(&mut self.market)?;
        self.outlet.names.truncate(1);
        if let Some((logging, ended)) = self.logging.as_mut().zip(self.outlet.log.take()) {
            ended.sync();
            let tables: Vec<_> = self.topics.iter().map(|topic| topic.table.clone()).collect();
            self.outlet.log = Some(logging.open(&self.market, &self.outlet.day, &tables)?);
        }
        for topic in &mut self.topics {
            topic.restart(follow(&mut self.market, &topic.table, self.outlet.log.as_ref())?);
        }
        Ok(())
    }
}

/// The pipeline's day and its lineage.
fn today(market: &mut Market) -> Result<(Day, u64), Error> {
    let status = market.status()?;
    let zone = &market.catalog().zone;
    let date = Date::strptime("%Y%m%d", status.day.to_string()).ok();
    let day = date.zip(Zone::named(zone).ok()).and_then(|(date, zone)| Day::new(date, zone));
    Ok((day.ok_or_else(|| Error::Day(format!("{} in {zone}", status.day)))?, status.lineage))
}

/// Follows a table from where the log has got to, or else from the start of the day. One that
/// nobody wants skips its backlog before it is read.
fn follow(market: &mut Market, table: &Table, log: Option<&Log>) -> Result<RawSubscription, Error> {
    let position = log.and_then(|log| log.position(table.name()));
    let start = position.cloned().map_or(Start::DayStart, Start::At);
    Ok(market.subscribe_raw(table.name(), &Subscribe { start, symbols: None })?)
}
