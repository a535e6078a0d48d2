//! One client's connection to either port.

use super::Shared;
use super::store::Stored;
use crate::Port;
use crate::codec::{Body, Chars, Frame, Logon, Logout, Message, Reject, Resend};
use crate::link::{Link, LinkError, wait};
use fastrand::Rng;
use std::collections::VecDeque;
use std::net::TcpStream;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// Half the time that a client has to log on.
const FIRST_HEARTBEAT: Duration = Duration::from_secs(5);
const BATCH_FRAMES: usize = 1_024;
const MAX_WAITING_REQUESTS: usize = 4_096;
/// How often an idle session looks for new ticks.
const NAP: Duration = Duration::from_millis(1);

struct Session<'a> {
    shared: &'a Shared,
    link: Link,
    rng: Rng,
    batch: Vec<Stored>,
    requests: VecDeque<Resend>,
}

/// Returns when the gateway stops, or with the reason why the connection ended.
pub(super) fn serve(
    shared: &Shared,
    port: Port,
    socket: TcpStream,
    seed: u64,
) -> Result<(), LinkError> {
    let (link, rng) = (Link::new(socket, FIRST_HEARTBEAT)?, Rng::with_seed(seed));
    let mut session = Session { shared, link, rng, batch: Vec::new(), requests: VecDeque::new() };
    let logon = loop {
        match session.receive()? {
            Some(logon) => break logon,
            None => wait(&mut [session.link.interest()], 20 * NAP),
        }
    };
    session.admit(&logon)?;
    match port {
        Port::RealTime => session.stream(),
        Port::Resend => session.resend(),
    }
}

impl Session<'_> {
    /// Queues resend requests, and returns any logon.
    fn receive(&mut self) -> Result<Option<Logon>, LinkError> {
        let (mut logon, mut leaving) = (None, self.shared.is_stopping());
        self.link.receive(|message| {
            match message {
                Message::Logon(received) => logon = Some(*received),
                Message::Resend(request) => self.requests.push_back(*request),
                Message::Logout(_) => leaving = true,
                _ => {}
            }
            Ok(())
        })?;
        if self.requests.len() > MAX_WAITING_REQUESTS {
            return self.log_out(Logout::INVALID_MESSAGE);
        }
        if leaving { self.log_out(Logout::COMPLETE) } else { Ok(logon) }
    }

    fn log_out<T>(&mut self, status: i32) -> Result<T, LinkError> {
        self.link.send(&Logout::new(status));
        self.link.flush()?;
        Err(LinkError::Closed)
    }

    fn admit(&mut self, logon: &Logon) -> Result<(), LinkError> {
        if self
            .shared
            .config
            .password
            .is_some_and(|wanted| wanted.trimmed() != logon.password.trimmed())
        {
            return self.log_out(Logout::BAD_CREDENTIALS);
        }
        let seconds @ 1.. = logon.heartbeat_seconds.get() else {
            return self.log_out(Logout::INVALID_MESSAGE);
        };
        self.link.heartbeat = Duration::from_secs(seconds as u64);
        let (sender, target) = (logon.target, logon.sender);
        self.link.send(&Logon { sender, target, password: Chars::BLANK, ..*logon });
        Ok(())
    }

    /// Returns once all that was queued has been written.
    fn drain(&mut self) -> Result<(), LinkError> {
        loop {
            self.receive()?;
            self.link.flush()?;
            if self.link.outbox.is_empty() {
                return Ok(());
            }
            wait(&mut [self.link.interest()], 20 * NAP);
        }
    }

    fn stream(&mut self) -> Result<(), LinkError> {
        let mut position = self.shared.store().end();
        // ORDER: the store's mutex already puts the line above before any later tick.
        self.shared.has_had_client.store(true, Ordering::Relaxed);
        let (mut next_heartbeats, mut ended) = (Instant::now(), false);
        loop {
            let store = self.shared.store();
            position = store.read(position, BATCH_FRAMES, &mut self.batch);
            let caught_up = position == store.end();
            // A channel heartbeat must not run ahead of the ticks sent on this connection.
            let due = caught_up && (store.ended != ended || Instant::now() >= next_heartbeats);
            let heartbeats = if due { store.heartbeats() } else { Vec::new() };
            if due {
                (next_heartbeats, ended) =
                    (Instant::now() + self.shared.config.channel_heartbeat, store.ended);
            }
            drop(store);

            self.send_batch()?;
            heartbeats.iter().try_for_each(|heartbeat| self.send(heartbeat))?;
            self.drain()?;
            if caught_up {
                wait(&mut [self.link.interest()], if ended { 20 * NAP } else { NAP });
            }
        }
    }

    fn resend(&mut self) -> Result<(), LinkError> {
        loop {
            self.drain()?;
            match self.requests.pop_front() {
                Some(request) => self.answer(&request)?,
                None => wait(&mut [self.link.interest()], 20 * NAP),
            }
        }
    }

    fn answer(&mut self, request: &Resend) -> Result<(), LinkError> {
        let (first, last) = (request.first.get(), request.last.get());
        if request.subject != Resend::TICKS || first < 1 || (last != 0 && last < first) {
            let text = Chars::new("not a range of ticks").unwrap_or(Chars::BLANK);
            let (kind, id) = (Resend::KIND.into(), Chars::BLANK);
            return self.send(&Reject { seq: 0.into(), kind, id, reason: 0.into(), text });
        }
        let status =
            self.shared.store().resend(request, self.shared.config.resend_limit, &mut self.batch);
        self.send_batch()?;
        self.send(&Resend { status, ..*request })
    }

    fn send_batch(&mut self) -> Result<(), LinkError> {
        let faults = &self.shared.config.faults;
        self.batch
            .drain(..)
            .try_for_each(|frame| faults.send(frame.bytes(), &mut self.link, &mut self.rng))
    }

    fn send(&mut self, body: &impl Body) -> Result<(), LinkError> {
        let mut frame = Vec::new();
        Frame::of(body).write(&mut frame);
        self.shared.config.faults.send(&frame, &mut self.link, &mut self.rng)
    }
}
