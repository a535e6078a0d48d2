//! Publishing a data directory's journals, each input once.
//!
//! Every message names the sequence number that the stream must be at, so none is stored twice,
//! however late it arrives. A head is acknowledged before its parts are sent, and it determines
//! them. So bridges that compete, or a bridge and its own dead connection, can only write what the
//! winner would have.

mod days;
mod memo;
mod router;
mod tail;

pub use memo::awaited_by_bridge;

use crate::broker::{Broker, Health, PATIENCE, keep_trying};
use crate::error::{Failure, OrRetry, Result, refuse};
use crate::message::{Head, MAX_BYTES};
use crate::{BridgeConfig, Error};
use async_nats::jetstream::context::{PublishAckFuture, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{self, RetentionPolicy};
use bytes::Bytes;
use days::Days;
use memo::Memo;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};
use tickweir_journal::DayJournal;
use tickweir_schema::{Schema, TableId};

/// For the header that names the expected sequence number.
const HEADER_ROOM: usize = 128;
const POLL_JOURNAL: Duration = Duration::from_millis(1);
const POLL_FOLDER: Duration = Duration::from_millis(50);
/// How often an idle bridge makes sure that the journal and the stream are as it left them.
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Gives the tables whose rows a journal holds, by the ids that it gives them.
pub type RowTables = fn(&DayJournal) -> Result<Vec<(TableId, Schema)>, String>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Return once everything written so far is in the stream.
    pub once: bool,
    /// Publish the stream's last day again from its start.
    pub republish: bool,
}

pub struct Bridge<'a> {
    config: &'a BridgeConfig,
    options: Options,
    memo: Memo,
    days: Days<'a>,
    /// The number of the stream's last message.
    sequence: u64,
    /// Of a message's payload.
    max_bytes: usize,
}

impl<'a> Bridge<'a> {
    /// Publishes until `stop` is set, through any outage of the broker.
    pub fn run(
        config: &'a BridgeConfig,
        data_dir: &Path,
        row_tables: RowTables,
        options: Options,
        stop: &'a AtomicBool,
    ) -> Result<(), Error> {
        let access = config.access();
        let memo = Memo::lock(data_dir, &access.stream.0)?;
        let days = Days::new(data_dir.to_owned(), config.from, row_tables, stop);
        let mut bridge = Self { config, options, memo, days, sequence: 0, max_bytes: 0 };
        keep_trying(&access, stop, &Health::default(), async |broker| bridge.serve(broker).await)
    }

    async fn serve(&mut self, broker: &Broker<'_>) -> Result<()> {
        let info = self.open_stream(broker).await?;
        let limits = [broker.client.max_payload(), MAX_BYTES].into_iter();
        let limits = limits.chain(usize::try_from(info.config.max_message_size).ok());
        let least = limits.filter(|&limit| limit > 0).min();
        self.max_bytes = least.unwrap_or(0).saturating_sub(HEADER_ROOM);
        self.sequence = info.state.last_sequence;
        self.resume(broker).await?;
        broker.note_up();
        let mut checked = Instant::now();
        loop {
            self.days.pack(1, self.max_bytes)?;
            if self.days.pending().is_some() {
                self.publish_head(broker).await?;
                self.publish_parts(broker, 0).await?;
                checked = Instant::now();
                continue;
            }
            if self.options.once {
                return Ok(());
            }
            if checked.elapsed() >= CHECK_EVERY {
                self.days.check()?;
                if broker.info().await?.state.last_sequence != self.sequence {
                    return Err(moved_on());
                }
                checked = Instant::now();
            }
            let pause = if self.days.is_between_days() { POLL_FOLDER } else { POLL_JOURNAL };
            tokio::time::sleep(pause).await;
        }
    }

    /// Creates the stream if there is none. One that exists is never changed.
    async fn open_stream(&self, broker: &Broker<'_>) -> Result<stream::Info> {
        let (name, subjects) = (broker.name, broker.subject(">"));
        let usual_replicas = if broker.client.server_info().cluster.is_some() { 3 } else { 1 };
        let config = stream::Config {
            name: name.to_owned(),
            subjects: vec![subjects.clone()],
            num_replicas: self.config.replicas.map_or(usual_replicas, |count| count.get().into()),
            max_age: self.config.max_age,
            max_bytes: self.config.max_bytes.map_or(-1, |size| size.as_u64() as i64),
            ..stream::Config::default()
        };
        let stream = broker.context.get_or_create_stream(config).await;
        let info = stream.or_retry("find or create the stream")?.cached_info().clone();
        let stream::Config { retention, no_ack, .. } = info.config;
        if info.config.subjects != [subjects.as_str()]
            || retention != RetentionPolicy::Limits
            || no_ack
        {
            refuse!(
                "stream `{name}` exists, but a bridge needs one with the single subject \
                 `{subjects}`, retention by limits, and acknowledgements"
            );
        }
        Ok(info)
    }

    /// Finds the place, and finishes a batch that is half published.
    async fn resume(&mut self, broker: &Broker<'_>) -> Result<()> {
        let Some(message) = broker.last_head().await? else {
            return match self.memo.load() {
                None => Ok(()),
                // Retention has taken everything.
                Some((span, sequence)) if sequence <= self.sequence && !self.options.republish => {
                    self.days.go_after(&span)
                }
                Some((span, _)) => self.days.start_over(&span),
            };
        };
        let Some(after_head) = self.sequence.checked_sub(message.sequence) else {
            return Err(moved_on());
        };
        let Head { span, parts, .. } = match Head::decode(&message.payload) {
            Ok(head) => head,
            Err(problem) => refuse!(
                "cannot go on from message {} of stream `{}`: {problem}. Delete it, or use another \
                 `stream`",
                message.sequence,
                broker.name
            ),
        };
        if self.options.republish {
            return self.days.start_over(&span);
        }
        let mut stored = 0;
        for (listing, sequence) in parts.iter().zip(message.sequence + 1..=self.sequence) {
            match broker.message(sequence).await? {
                Some(part) if listing.is_of(&part.payload) => stored += 1,
                _ => break,
            }
        }
        if stored == parts.len() {
            self.days.go_after(&span)?;
            return Ok(self.memo.save(span, self.sequence)?);
        }
        // If a stranger's message has taken a part's place, the whole batch goes again.
        if self.days.repack(&span)? && stored as u64 == after_head {
            self.publish_parts(broker, stored).await?;
        }
        Ok(())
    }

    async fn publish_head(&mut self, broker: &Broker<'_>) -> Result<()> {
        if self.days.pending().is_some_and(|batch| batch.from.inputs == 0) {
            self.days.stamp.start = self.sequence + 1;
            tracing::info!("publishing the day {}", self.days.stamp.day);
        }
        let Some(batch) = self.days.pending() else { return Ok(()) };
        let head = batch.head(self.days.stamp);
        acknowledged(send(broker, broker.head_subject(), head, self.sequence).await?).await?;
        self.sequence += 1;
        self.options.republish = false;
        Ok(())
    }

    /// Publishes the pending batch's parts but the first `stored`.
    async fn publish_parts(&mut self, broker: &Broker<'_>, stored: usize) -> Result<()> {
        let Some(batch) = self.days.pending() else { return Ok(()) };
        let mut acknowledgements = Vec::new();
        for (listing, part) in batch.listings.iter().zip(&batch.parts).skip(stored) {
            let subject = broker.subject(listing.channel);
            acknowledgements.push(send(broker, subject, part.clone(), self.sequence).await?);
            self.sequence += 1;
        }
        let span = batch.span(self.days.stamp);
        // The next batch is packed while the server stores these.
        let flushed = tokio::time::timeout(PATIENCE, broker.client.flush()).await;
        flushed.or_retry("publish")?.or_retry("publish")?;
        self.days.pack(2, self.max_bytes)?;
        for acknowledgement in acknowledgements {
            acknowledged(acknowledgement).await?;
        }
        if span.ends_day == 1 {
            tracing::info!("published all {} inputs of the day {}", span.to.inputs, span.stamp.day);
        }
        self.days.confirm();
        Ok(self.memo.save(span, self.sequence)?)
    }
}

/// The message is stored only if the stream's last is still `after`.
async fn send(
    broker: &Broker<'_>,
    subject: String,
    payload: Bytes,
    after: u64,
) -> Result<PublishAckFuture> {
    if payload.len() > MAX_BYTES {
        refuse!("the journal's settings do not fit in a message of {MAX_BYTES} bytes");
    }
    let message = PublishMessage::build().payload(payload).expected_last_sequence(after);
    broker.context.send_publish(subject, message).await.or_retry("publish")
}

async fn acknowledged(acknowledgement: PublishAckFuture) -> Result<()> {
    match acknowledgement.await {
        Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Err(moved_on()),
        other => other.map(drop).or_retry("publish"),
    }
}

fn moved_on() -> Failure {
    Failure::Passing("it is not as this bridge left it (is another one running?)".to_owned())
}
