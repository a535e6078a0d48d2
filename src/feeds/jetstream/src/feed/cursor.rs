//! Reading some of the stream's subjects in order, through a pull consumer of our own.
//!
//! The consumer acknowledges nothing and is forgotten with the connection. The library's ordered
//! consumer would do, but is slow to notice that its server has died.

use crate::broker::Broker;
use crate::error::{Failure, OrRetry, Result};
use crate::message::MAX_BYTES;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use async_nats::jetstream::{self, Context};
use async_nats::{Client, StatusCode};
use bytes::Bytes;
use futures::future::select_ok;
use futures::{FutureExt, StreamExt};
use std::convert::Infallible;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};

const PULL_MESSAGES: usize = 4096;
const PULL_BYTES: usize = 2 * MAX_BYTES;
/// The server may let a request expire without a word, so the next is sent a little before then.
const PULL_LASTS: Duration = Duration::from_millis(1100);
const PULL_EVERY: Duration = Duration::from_secs(1);
const MAX_UNANSWERED: u32 = 4;
const CREATE_AFTER_MS: [u64; 8] = [0, 100, 200, 400, 600, 900, 1200, 1600];

pub(super) struct Delivered {
    pub sequence: u64,
    pub payload: Bytes,
    /// How many more the server had.
    pub pending: u64,
}

pub(super) struct Cursor {
    messages: mpsc::Receiver<Result<Delivered>>,
    pump: JoinHandle<()>,
    /// Read, but later than was asked for.
    ahead: Option<Delivered>,
}

impl Cursor {
    /// Starts at `sequence`, or as near to it as the stream allows.
    pub async fn open(broker: &Broker<'_>, subject: String, sequence: u64) -> Result<Self> {
        let config = pull::Config {
            filter_subject: subject,
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: sequence.max(1) },
            ack_policy: AckPolicy::None,
            inactive_threshold: Duration::from_secs(30),
            memory_storage: true,
            num_replicas: 1,
            ..pull::Config::default()
        };
        // A cluster may give the consumer to a server that has just died, and then says nothing.
        let attempts = CREATE_AFTER_MS.map(|delay| {
            let attempt = broker.stream.create_consumer(config.clone());
            Box::pin(sleep(Duration::from_millis(delay)).then(|()| attempt))
        });
        let (consumer, _) = select_ok(attempts).await.or_retry("create a consumer")?;
        let pump = Pump {
            client: broker.client.clone(),
            context: broker.context.clone(),
            next: format!(
                "$JS.API.CONSUMER.MSG.NEXT.{}.{}",
                broker.name,
                consumer.cached_info().name
            ),
        };
        let (sender, messages) = mpsc::channel(2);
        let pump = tokio::spawn(async move {
            let Err(failure) = pump.run(&sender).await;
            let _ = sender.send(Err(failure)).await;
        });
        Ok(Self { messages, pump, ahead: None })
    }

    pub async fn next(&mut self) -> Result<Delivered> {
        match self.ahead.take() {
            Some(message) => Ok(message),
            None => self.messages.recv().await.ok_or("it has ended").or_retry("read a consumer")?,
        }
    }

    /// Waits for message `sequence`. `None` if a later one comes in its place.
    pub async fn find(&mut self, sequence: u64) -> Result<Option<Bytes>> {
        loop {
            let message = self.next().await?;
            if message.sequence == sequence {
                return Ok(Some(message.payload));
            } else if message.sequence > sequence {
                self.ahead = Some(message);
                return Ok(None);
            }
        }
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.pump.abort();
    }
}

struct Pump {
    client: Client,
    context: Context,
    /// The subject that takes requests.
    next: String,
}

impl Pump {
    /// Asks for more only when the last request's messages have been taken, which bounds memory.
    async fn run(&self, sender: &mpsc::Sender<Result<Delivered>>) -> Result<Infallible> {
        let inbox = self.client.new_inbox();
        let mut replies =
            self.client.subscribe(format!("{inbox}.*")).await.or_retry("subscribe")?;
        let request = Bytes::from(format!(
            r#"{{"batch":{PULL_MESSAGES},"max_bytes":{PULL_BYTES},"expires":{}}}"#,
            PULL_LASTS.as_nanos()
        ));
        let (mut requests, mut delivered, mut unanswered) = (0_u64, 0, 0);
        while unanswered < MAX_UNANSWERED {
            (requests, unanswered) = (requests + 1, unanswered + 1);
            let reply = format!("{inbox}.{requests}");
            let sent =
                self.client.publish_with_reply(self.next.clone(), reply.clone(), request.clone());
            sent.await.or_retry("ask for messages")?;
            let (deadline, mut count, mut bytes) = (Instant::now() + PULL_EVERY, 0, 0);
            while count < PULL_MESSAGES && bytes < PULL_BYTES {
                let Ok(Some(message)) = timeout_at(deadline, replies.next()).await else { break };
                unanswered = 0;
                if let Some(status) = message.status {
                    let text = message.description.unwrap_or_default();
                    if status != StatusCode::TIMEOUT && !text.contains("Exceeds MaxBytes") {
                        return Err(format!("status {status} {text}")).or_retry("read a consumer");
                    } else if message.subject.as_str() == reply {
                        break;
                    }
                    continue;
                }
                (count, bytes, delivered) = (count + 1, bytes + message.length, delivered + 1);
                let message = jetstream::Message { message, context: self.context.clone() };
                let info = message.info().or_retry("read a consumer")?;
                if info.consumer_sequence != delivered {
                    return Err("a message was lost on the way").or_retry("read a consumer");
                }
                let (sequence, pending) = (info.stream_sequence, info.pending);
                let message = Delivered { sequence, pending, payload: message.message.payload };
                sender.send(Ok(message)).await.map_err(|_| Failure::Stopped)?;
            }
        }
        Err("the server has fallen silent").or_retry("read a consumer")
    }
}
