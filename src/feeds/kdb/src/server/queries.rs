//! Answering subscribers. One thread reads the rings and answers, so a subscription and the log's
//! length in one request are an exact cut.

use super::hub::Hub;
use super::topic::Topic;
use crate::request::{MAX_FILTER, Query, long_filter};
use crate::shown;
use crate::wire::{Put, Type};
use std::ops::Range;
use tickweir_schema::NULL_I64;

const NO_LOG: &str = "the day's earlier rows are in no log; set `log = true` in [kdb], or \
                      `log = false` to go on without them";

impl Hub<'_> {
    /// Writes the answer to `out`. A query that is refused changes nothing.
    pub fn answer(
        &mut self,
        client: usize,
        query: &Query,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        self.write_answer(client, query, out)?;
        self.apply(client, query);
        Ok(())
    }

    fn write_answer(
        &mut self,
        client: usize,
        query: &Query,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        match query {
            Query::Nothing => _ = out.put_null(),
            Query::Subscribe { table, symbols, widen } => {
                // A tickerplant's error for an unknown table is its bare name.
                let topics = &self.topics[self.chosen(table).ok_or_else(|| shown(table))?];
                if table.is_empty() {
                    out.put_list(topics.len());
                }
                for topic in topics {
                    let (name, added) = (topic.table.name(), symbols.as_ref().map_or(0, Vec::len));
                    if *widen && topic.filter_len(client) + added > MAX_FILTER {
                        return Err(long_filter());
                    }
                    if symbols.is_some()
                        && !table.is_empty()
                        && topic.table.schema().key().is_none()
                    {
                        return Err(format!("`{name}` has no symbol column to filter by"));
                    }
                    topic.table.write_empty(out.put_list(2).put_symbol(name));
                }
            }
            Query::LogCount => {
                let has_rows = |topic: &Topic| {
                    topic.subscription.backlog() > 0
                        || topic.subscription.positions().iter().any(|&next| next > 0)
                };
                if self.log_is_unset && self.topics.iter().any(has_rows) {
                    return Err(NO_LOG.to_owned());
                }
                // Null tells the stock RDB that there is nothing to replay.
                let messages = self.outlet.log.as_mut().map(|log| log.messages()).transpose()?;
                let count = messages.map_or(NULL_I64, |messages| messages as i64);
                out.put_atom(Type::Long).put_integers(Type::Long, [count].into_iter());
            }
            Query::LogPath => {
                let path = self.outlet.log.as_ref().map(|log| log.path().as_os_str());
                let handle = path.map(|path| [b":", path.as_encoded_bytes()].concat());
                out.put_symbol(handle.unwrap_or_default());
            }
            Query::Date => {
                let date = [self.outlet.day.number()];
                out.put_atom(Type::Date).put_integers(Type::Date, date.into_iter());
            }
            Query::Tables => {
                _ = out.put_symbols(self.topics.iter().map(|topic| topic.table.name()))
            }
            Query::List(queries) => {
                out.put_list(queries.len());
                queries.iter().try_for_each(|query| self.write_answer(client, query, out))?;
            }
        }
        Ok(())
    }

    fn apply(&mut self, client: usize, query: &Query) {
        match query {
            Query::Subscribe { table, symbols, widen } => {
                self.outlet.clients.get(client).has_subscribed = true;
                let chosen = self.chosen(table).unwrap_or_default();
                for topic in &mut self.topics[chosen] {
                    if !topic.is_wanted(&self.outlet) {
                        topic.subscription.skip_backlog();
                    }
                    topic.subscribe(client, symbols.as_deref(), *widen);
                }
            }
            Query::List(queries) => queries.iter().for_each(|query| self.apply(client, query)),
            _ => {}
        }
    }

    /// The topic of this name, or all for the empty name.
    fn chosen(&self, name: &[u8]) -> Option<Range<usize>> {
        match name {
            [] => Some(0..self.topics.len()),
            _ => self.topic(name).map(|index| index..index + 1),
        }
    }
}
