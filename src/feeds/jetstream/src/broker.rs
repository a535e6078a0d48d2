//! A connection to the stream, and making another when it fails.
//!
//! Nothing outlives a connection: whoever uses it finds its place again on the next. So the client
//! library's own reconnecting, which replays buffered messages, is never relied on.

use crate::Error;
use crate::config::Access;
use crate::error::{Failure, OrRetry, Result, refuse};
use async_nats::jetstream::stream::{Info, RawMessageError, RawMessageErrorKind, Stream};
use async_nats::jetstream::{self, message::StreamMessage};
use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, Event, rustls};
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;

/// For a connection, a reply or an acknowledgement.
pub(crate) const PATIENCE: Duration = Duration::from_secs(4);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Statistics. They order no other memory, so every access is relaxed.
#[derive(Debug, Default)]
pub struct Health {
    pub connects: AtomicU64,
    pub disconnects: AtomicU64,
    pub bad_messages: AtomicU64,
    /// Batches in the stream that the feed has yet to read, as of the last that it did.
    pub behind: AtomicU64,
    /// The times that the feed went on past input which the stream had dropped.
    pub losses: AtomicU64,
}

impl Health {
    pub fn is_up(&self) -> bool {
        self.connects.load(Relaxed) > self.disconnects.load(Relaxed)
    }
}

pub(crate) struct Broker<'a> {
    pub client: Client,
    pub context: jetstream::Context,
    pub stream: Stream<()>,
    pub name: &'a str,
    health: &'a Health,
}

impl Broker<'_> {
    /// Call once the stream has answered.
    pub fn note_up(&self) {
        let server = self.client.server_info();
        tracing::info!("stream `{}`: connected to {}:{}", self.name, server.host, server.port);
        self.health.connects.fetch_add(1, Relaxed);
    }

    pub fn subject(&self, rest: impl std::fmt::Display) -> String {
        format!("{}.{rest}", self.name)
    }

    pub fn head_subject(&self) -> String {
        self.subject("batch")
    }

    pub async fn info(&self) -> Result<Info> {
        self.stream.get_info().await.or_retry("find the stream")
    }

    pub async fn message(&self, sequence: u64) -> Result<Option<StreamMessage>> {
        if_any(self.stream.get_raw_message(sequence).await)
    }

    pub async fn last_head(&self) -> Result<Option<StreamMessage>> {
        if_any(self.stream.get_last_raw_message_by_subject(&self.head_subject()).await)
    }
}

fn if_any(message: Result<StreamMessage, RawMessageError>) -> Result<Option<StreamMessage>> {
    match message {
        Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
        other => other.map(Some).or_retry("read the stream"),
    }
}

/// Runs `session` on one connection after another, until it succeeds, fails for good, or `stop` is
/// set. A session may be dropped at any `await`.
pub(crate) fn keep_trying(
    access: &Access,
    stop: &AtomicBool,
    health: &Health,
    mut session: impl AsyncFnMut(&Broker) -> Result<()>,
) -> Result<(), Error> {
    let (mut pause, mut reported) = (Duration::ZERO, String::new());
    loop {
        // A runtime for each connection, so that its tasks end with it.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::Refused(error.to_string()))?;
        let began = Instant::now() + pause;
        let outcome = runtime.block_on(async {
            let attempt = async {
                tokio::time::sleep(pause).await;
                let (broker, mut trouble) = connect(access, health).await?;
                tokio::select! {
                    outcome = session(&broker) => outcome,
                    Some(problem) = trouble.recv() => Err(Failure::Passing(problem)),
                }
            };
            tokio::select! {
                outcome = attempt => outcome,
                () = stopped(stop) => Ok(()),
            }
        });
        // A name lookup may hang, and nothing needs its answer.
        runtime.shutdown_background();
        let was_up = health.is_up();
        health.disconnects.fetch_add(was_up.into(), Relaxed);
        let problem = match outcome {
            Ok(()) | Err(Failure::Stopped) => return Ok(()),
            Err(Failure::Fatal(error)) => return Err(error),
            Err(Failure::Passing(problem)) => problem,
        };
        if was_up || problem != reported {
            tracing::warn!("stream `{}`: {problem}; trying again", access.stream.0);
        }
        reported = problem;
        let had_settled = was_up && began.elapsed() > LONGEST_PAUSE;
        pause =
            if had_settled { FIRST_PAUSE } else { (2 * pause).clamp(FIRST_PAUSE, LONGEST_PAUSE) };
    }
}

async fn stopped(stop: &AtomicBool) {
    // ORDER: the flag guards no data.
    while !stop.load(Relaxed) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Also gives the connection's troubles, any one of which ends it.
async fn connect<'a>(
    access: &'a Access,
    health: &'a Health,
) -> Result<(Broker<'a>, mpsc::UnboundedReceiver<String>)> {
    // What has never worked is a mistake to report. What did work may be in the middle of a change.
    let has_worked = health.connects.load(Relaxed) > 0;
    let options = match credentials(access) {
        Err(error) if has_worked => return Err(Failure::Passing(error.to_string())),
        options => options?,
    };
    let (report, trouble) = mpsc::unbounded_channel();
    let options = options
        .name("tickweir")
        .ignore_discovered_servers()
        .connection_timeout(PATIENCE)
        // An idle bridge has no other way to learn that the server is gone.
        .ping_interval(2 * PATIENCE)
        .event_callback(move |event| {
            if event != Event::Connected {
                let _ = report.send(event.to_string());
            }
            async {}
        });
    let client = match options.connect(access.servers.clone()).await {
        Err(error) if !has_worked && is_mistake(&error) => {
            refuse!("cannot connect to NATS: {error}")
        }
        client => client.or_retry("connect")?,
    };
    let name = &access.stream.0;
    let context = jetstream::ContextBuilder::new().timeout(PATIENCE).build(client.clone());
    let stream = context.get_stream_no_info(name).await.or_retry("name the stream")?;
    Ok((Broker { client, context, stream, name, health }, trouble))
}

fn is_mistake(error: &ConnectError) -> bool {
    use ConnectErrorKind::*;
    // A certificate that either side refuses comes as an I/O error.
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.and_then(io::Error::get_ref).is_some_and(|cause| cause.is::<rustls::Error>())
        || matches!(error.kind(), Authentication | AuthorizationViolation | Tls | Configuration)
}

/// Reads the files afresh, so that a secret can be changed without a restart.
fn credentials(access: &Access) -> Result<ConnectOptions, Error> {
    let at = |path: &Path, error| Error::File { path: path.to_owned(), error };
    let read = |path: &Path| match std::fs::read_to_string(path) {
        Ok(text) => Ok(text.trim_end_matches(['\r', '\n']).to_owned()),
        Err(error) => Err(at(path, error)),
    };
    let mut options = ConnectOptions::new();
    if let Some((user, path)) = access.user.as_ref().zip(access.password_file.as_ref()) {
        options = options.user_and_password(user.clone(), read(path)?);
    }
    if let Some(path) = &access.token_file {
        options = options.token(read(path)?);
    }
    if let Some(path) = &access.nkey_file {
        options = options.nkey(read(path)?);
    }
    if let Some(path) = &access.credentials_file {
        options = options.credentials(&(read(path)? + "\n")).map_err(|error| at(path, error))?;
    }
    // The library reads these itself, but its errors name no file. Either makes it insist on TLS.
    if let Some(path) = &access.ca_file {
        options = read(path).map(|_| options.add_root_certificates(path.clone()))?;
    }
    if let Some((certificate, key)) = access.client_certificate() {
        read(certificate).and(read(key))?;
        options = options.add_client_certificate(certificate.to_owned(), key.to_owned());
    }
    Ok(options)
}
