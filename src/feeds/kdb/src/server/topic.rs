//! One served table: the rows read from shared memory, and who wants them.

use super::connection::Connections;
use crate::log::Log;
use crate::rows::{Day, Table};
use crate::wire::{MessageKind, Put};
use foldhash::HashSet;
use tickweir_client::{Error, Next, RawSubscription};
use tickweir_schema::{Name, SymbolId};
use zerocopy::FromBytes;

/// Rows beyond this go in another message.
const MESSAGE_ROW_BYTES: usize = 4 << 20;

/// What all topics publish through.
pub struct Outlet {
    pub clients: Connections,
    pub log: Option<Log>,
    pub day: Day,
    /// The day's dictionary, indexed by id. Waiting rows need it after their segment has gone.
    pub names: Vec<Name>,
}

struct Filter {
    names: HashSet<Name>,
    /// By symbol id, as far as the dictionary has been seen.
    verdicts: Vec<bool>,
}

struct Subscriber {
    client: usize,
    filter: Option<Filter>,
}

pub struct Topic {
    pub table: Table,
    pub subscription: RawSubscription,
    /// The position after the last row read, kept while there is a log. A lap does not move it.
    pub read_to: Vec<u64>,
    /// Rows that each of its rings holds.
    pub slots: usize,
    /// Whether its last row of the day has been read.
    pub day_ended: bool,
    subscribers: Vec<Subscriber>,
    /// Its first `waiting` bytes are rows that have not been published.
    rows: Vec<u8>,
    waiting: usize,
    /// (`upd; `name; and, for subscribers but not for the log, the table up to its columns.
    head: Vec<u8>,
    log_head_bytes: usize,
    key_offset: Option<usize>,
    message: Vec<u8>,
    selected: Vec<u8>,
}

impl Topic {
    pub fn new(table: Table, subscription: RawSubscription, slots: usize) -> Self {
        let mut head = Vec::new();
        head.put_list(3).put_symbol("upd").put_symbol(table.name());
        let log_head_bytes = head.len();
        table.write_names(&mut head);
        Self {
            key_offset: table.schema().key().map(|key| key.offset),
            read_to: subscription.positions(),
            table,
            subscription,
            slots,
            day_ended: false,
            subscribers: Vec::new(),
            rows: Vec::new(),
            waiting: 0,
            head,
            log_head_bytes,
            message: Vec::new(),
            selected: Vec::new(),
        }
    }

    /// Moves to a day whose symbols have other ids.
    pub fn restart(&mut self, subscription: RawSubscription) {
        self.read_to = subscription.positions();
        (self.subscription, self.day_ended) = (subscription, false);
        let filters = self.subscribers.iter_mut().filter_map(|one| one.filter.as_mut());
        filters.for_each(|filter| filter.verdicts.clear());
    }

    #[inline]
    pub fn is_wanted(&self, outlet: &Outlet) -> bool {
        !self.subscribers.is_empty() || outlet.log.is_some()
    }

    pub fn has_waiting_rows(&self) -> bool {
        self.waiting > 0
    }

    /// How many symbols a client's filter holds.
    pub fn filter_len(&self, client: usize) -> usize {
        let subscriber = self.subscribers.iter().find(|one| one.client == client);
        subscriber.and_then(|one| one.filter.as_ref()).map_or(0, |filter| filter.names.len())
    }

    /// `None` stands for all symbols. `widen` keeps those that the client already gets.
    pub fn subscribe(&mut self, client: usize, symbols: Option<&[&[u8]]>, widen: bool) {
        // What cannot be a name matches no row.
        let mut names: Option<HashSet<_>> =
            symbols.map(|symbols| symbols.iter().filter_map(|text| Name::new(text).ok()).collect());
        if let Some(old) = self.unsubscribe(client).filter(|_| widen) {
            names = names.zip(old).map(|(new, old)| new.into_iter().chain(old).collect());
        }
        let filter = names.map(|names| Filter { names, verdicts: Vec::new() });
        self.subscribers.push(Subscriber { client, filter });
    }

    /// Gives the client's filter, if it had subscribed.
    pub fn unsubscribe(&mut self, client: usize) -> Option<Option<HashSet<Name>>> {
        let index = self.subscribers.iter().position(|one| one.client == client)?;
        Some(self.subscribers.remove(index).filter.map(|filter| filter.names))
    }

    /// Reads up to `max_rows` that are ready, and gives their number.
    #[inline]
    pub fn read(&mut self, max_rows: usize, outlet: &mut Outlet) -> Result<usize, Error> {
        if self.day_ended {
            return Ok(0);
        }
        let row_size = self.table.schema().row_size;
        if self.waiting + row_size > MESSAGE_ROW_BYTES {
            self.publish(outlet);
        }
        let end = (self.waiting + max_rows * row_size).min(MESSAGE_ROW_BYTES);
        if self.rows.len() < end {
            self.rows.resize(end, 0);
        }
        match self.subscription.poll_batch(&mut self.rows[self.waiting..end])? {
            Next::Row(rows) => {
                self.waiting += rows * row_size;
                if outlet.log.is_some() {
                    self.read_to = self.subscription.positions();
                }
                let names = self.subscription.symbols().names();
                outlet.names.extend(names.get(outlet.names.len() - 1..).unwrap_or_default());
                return Ok(rows);
            }
            Next::Lapped { missed } => self.lose(missed, outlet),
            Next::EndOfDay => self.day_ended = true,
            // The pipeline is this very process, so it cannot start afresh under us.
            Next::Empty | Next::Restarted { .. } | Next::WriterGone => {}
        }
        Ok(0)
    }

    /// The protocol cannot say that rows are missing, so those who would miss them are cut off.
    #[cold]
    fn lose(&mut self, missed: u64, outlet: &mut Outlet) {
        self.publish(outlet);
        let name = self.table.name();
        if let Some(log) = &mut outlet.log {
            log.fall_behind(name, self.read_to.clone());
        }
        for Subscriber { client, .. } in self.subscribers.drain(..) {
            let client = outlet.clients.get(client);
            tracing::error!(
                "kdb+ client {client} is disconnected: {missed} rows of `{name}` were overwritten \
                 before they could be sent; raise `shm_budget`"
            );
            client.close();
        }
    }

    /// Sends the waiting rows as one message to the log and to each subscriber.
    pub fn publish(&mut self, outlet: &mut Outlet) {
        let Self { table, head, message, selected, subscribers, .. } = self;
        let Outlet { clients, log, day, names } = outlet;
        let rows = &self.rows[..std::mem::take(&mut self.waiting)];
        if rows.is_empty() {
            return;
        }
        let encode = |rows: &[u8], message: &mut Vec<u8>| {
            message.clear();
            message.put_message(MessageKind::Async, |out| {
                out.extend_from_slice(head);
                table.write_columns(rows, names, day, out);
            });
        };
        let log = log.as_mut().filter(|log| !log.is_behind_in(table.name()));
        if log.is_some() || subscribers.iter().any(|one| one.filter.is_none()) {
            encode(rows, message);
        }
        if let Some(log) = log {
            let columns = &message[crate::wire::Header::BYTES + head.len()..];
            log.append(&head[..self.log_head_bytes], columns);
        }
        for subscriber in subscribers.iter().filter(|one| one.filter.is_none()) {
            clients.get(subscriber.client).queue(message);
        }
        for Subscriber { client, filter } in subscribers {
            let (Some(filter), Some(key)) = (filter, self.key_offset) else { continue };
            filter.select(rows.chunks_exact(table.schema().row_size), key, names, selected);
            if !selected.is_empty() {
                encode(selected, message);
                clients.get(*client).queue(message);
            }
        }
    }
}

impl Filter {
    fn select<'a>(
        &mut self,
        rows: impl Iterator<Item = &'a [u8]>,
        key_offset: usize,
        dictionary: &[Name],
        selected: &mut Vec<u8>,
    ) {
        let unseen = &dictionary[self.verdicts.len()..];
        self.verdicts.extend(unseen.iter().map(|name| self.names.contains(name)));
        selected.clear();
        for row in rows {
            let id = SymbolId::read_from_prefix(&row[key_offset..]).map_or(0, |(id, _)| id.index());
            if self.verdicts.get(id) == Some(&true) {
                selected.extend_from_slice(row);
            }
        }
    }
}
