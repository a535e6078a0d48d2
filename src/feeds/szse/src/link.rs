//! One non-blocking connection, as either end sees it: buffers, frames and heartbeats.

use crate::codec::{Body, Frame, FrameError, Heartbeat, Message};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

const READ_BYTES: usize = 128 << 10;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LinkError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("the other end closed the connection")]
    Closed,
    #[error("nothing arrived for two heartbeat intervals")]
    Silent,
    #[error("a frame stopped part way")]
    Stalled,
    #[error("the gateway logged us out with status {status}: {text}")]
    LoggedOut { status: i32, text: String },
}

pub(crate) struct Link {
    socket: TcpStream,
    pub heartbeat: Duration,
    /// `inbox[..received]` is the start of a frame.
    inbox: Vec<u8>,
    received: usize,
    pub outbox: Vec<u8>,
    last_frame: Instant,
    last_sent: Instant,
}

impl Link {
    pub fn new(socket: TcpStream, heartbeat: Duration) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        let (inbox, outbox, now) = (vec![0; READ_BYTES], Vec::new(), Instant::now());
        Ok(Self { socket, heartbeat, inbox, received: 0, outbox, last_frame: now, last_sent: now })
    }

    /// Returns at once; a failure to connect surfaces in a later read or write.
    pub fn connect(address: SocketAddr, heartbeat: Duration) -> io::Result<Self> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None)?;
        match rustix::net::connect(&socket, &address) {
            Ok(()) | Err(Errno::INPROGRESS) => Self::new(socket.into(), heartbeat),
            Err(error) => Err(error.into()),
        }
    }

    pub fn send(&mut self, body: &impl Body) {
        Frame::of(body).write(&mut self.outbox);
    }

    /// Writes as much as the socket takes, with a heartbeat if there has been nothing else to say.
    pub fn flush(&mut self) -> Result<(), LinkError> {
        if self.outbox.is_empty() && self.last_sent.elapsed() >= self.heartbeat {
            self.send(&Heartbeat {});
        }
        if !self.outbox.is_empty()
            && let Some(written) = unless_busy(self.socket.write(&self.outbox))?
        {
            self.outbox.drain(..written);
            self.last_sent = Instant::now();
        }
        Ok(())
    }

    /// Reads once, and hands over each whole message. Silence is judged only after a read, so time
    /// that this end spent blocked is never held against the other.
    pub fn receive(
        &mut self,
        mut handle: impl FnMut(Message) -> Result<(), LinkError>,
    ) -> Result<(), LinkError> {
        if self.received == self.inbox.len() {
            self.inbox.resize(2 * self.received, 0);
        }
        match unless_busy(self.socket.read(&mut self.inbox[self.received..]))? {
            Some(0) => return Err(LinkError::Closed),
            read => self.received += read.unwrap_or(0),
        }
        let mut unread = &self.inbox[..self.received];
        while let Some(frame) = Frame::take(&mut unread)? {
            handle(Message::parse(frame)?)?;
        }
        let taken = self.received - unread.len();
        if taken > 0 {
            self.inbox.copy_within(taken..self.received, 0);
            self.received -= taken;
            self.last_frame = Instant::now();
        } else if self.last_frame.elapsed() > 2 * self.heartbeat {
            return Err(LinkError::Silent);
        }
        Ok(())
    }

    pub fn is_mid_frame(&self) -> bool {
        self.received > 0
    }

    pub fn interest(&self) -> PollFd<'_> {
        let writing = if self.outbox.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
        PollFd::new(&self.socket, PollFlags::IN | writing)
    }
}

fn unless_busy(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// Sleeps until a socket is ready, or for `most`.
pub(crate) fn wait(sockets: &mut [PollFd], most: Duration) {
    // A signal only ends the wait early, and a socket's own error comes from using it.
    let _ = poll(sockets, Timespec::try_from(most).ok().as_ref());
}
