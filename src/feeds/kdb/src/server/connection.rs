//! One client's socket, and the bounded queue in front of it.

use crate::users::Rights;
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use std::collections::VecDeque;
use std::fmt;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::Instant;

/// The most that is read at a time, and queued between attempts to send.
const BURST_BYTES: usize = 256 * 1024;

pub struct Connection {
    stream: TcpStream,
    peer: SocketAddr,
    pub user: String,
    /// `None` until the handshake is done.
    pub rights: Option<Rights>,
    pub opened: Instant,
    /// Whether it is told when the day ends.
    pub has_subscribed: bool,
    /// The start of a message whose end has not come.
    pub unread: Vec<u8>,
    queue: VecDeque<u8>,
    max_queue: usize,
    queued_since_attempt: usize,
    /// Whether the socket was full at the last attempt.
    blocked: bool,
    /// It takes no more, but the updates that it had sent are still read.
    deaf: bool,
    closed: bool,
}

impl Connection {
    pub fn new(stream: TcpStream, peer: SocketAddr, max_queue: usize) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        // A host that vanishes must not keep its place among `max_connections`.
        rustix::net::sockopt::set_socket_keepalive(&stream, true)?;
        Ok(Self {
            stream,
            peer,
            user: String::new(),
            rights: None,
            opened: Instant::now(),
            has_subscribed: false,
            unread: Vec::new(),
            queue: VecDeque::new(),
            max_queue,
            queued_since_attempt: 0,
            blocked: false,
            deaf: false,
            closed: false,
        })
    }

    pub fn interest(&self) -> PollFd<'_> {
        let writable = if self.blocked { PollFlags::OUT } else { PollFlags::empty() };
        PollFd::new(&self.stream, PollFlags::IN | writable)
    }

    /// Adds to `unread`, which grows only as bytes come. False at the end of the stream.
    pub fn receive(&mut self) -> bool {
        self.unread.reserve(if self.rights.is_some() { BURST_BYTES } else { 1024 });
        match recv(&self.stream, spare_capacity(&mut self.unread), RecvFlags::empty()) {
            Ok((bytes, _)) => bytes > 0,
            Err(error) => matches!(error, Errno::AGAIN | Errno::INTR),
        }
    }

    /// Puts back what is left of `unread` after its first `used` bytes.
    pub fn keep_unread(&mut self, mut unread: Vec<u8>, used: usize) {
        unread.drain(..used);
        if used > 4 * BURST_BYTES {
            unread.shrink_to(2 * BURST_BYTES);
        }
        self.unread = unread;
    }

    /// Never waits. A client whose queue is full is disconnected.
    #[inline]
    pub fn queue(&mut self, bytes: &[u8]) {
        if self.deaf {
            return;
        }
        self.queue.extend(bytes);
        self.queued_since_attempt += bytes.len();
        if self.queued_since_attempt >= BURST_BYTES || self.queue.len() > self.max_queue {
            self.send();
            if self.queue.len() > self.max_queue {
                let waiting = self.queue.len();
                tracing::warn!(
                    "kdb+ client {self} is too slow and is disconnected: {waiting} bytes wait for \
                     it, which is over `max_queue`"
                );
                self.close();
            }
        }
    }

    /// Sends as much as the socket takes.
    pub fn send(&mut self) {
        (self.blocked, self.queued_since_attempt) = (false, 0);
        while !self.queue.is_empty() && !self.blocked {
            match send(&self.stream, self.queue.as_slices().0, SendFlags::NOSIGNAL) {
                Ok(sent) => drop(self.queue.drain(..sent)),
                Err(Errno::AGAIN) => self.blocked = true,
                Err(Errno::INTR) => {}
                Err(_) => (self.queue, self.deaf) = (VecDeque::new(), true),
            }
        }
        if self.queue.is_empty() {
            self.queue.shrink_to(4 * BURST_BYTES);
        }
    }

    pub fn send_unless_blocked(&mut self) {
        if !self.blocked && !self.queue.is_empty() {
            self.send();
        }
    }

    pub fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Sends what it can at once, and drops the rest.
    pub fn close(&mut self) {
        self.send();
        // The only failure is that the peer has closed first.
        let _ = self.stream.shutdown(Shutdown::Write);
        (self.queue, self.deaf, self.closed) = (VecDeque::new(), true, true);
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.user.as_str() {
            "" => write!(f, "{}", self.peer),
            user => write!(f, "{user}@{}", self.peer),
        }
    }
}

/// Open connections, each of which keeps its number until it is removed.
#[derive(Default)]
pub struct Connections(Vec<Option<Connection>>);

impl Connections {
    pub fn insert(&mut self, connection: Connection) {
        match self.0.iter_mut().find(|slot| slot.is_none()) {
            Some(slot) => *slot = Some(connection),
            None => self.0.push(Some(connection)),
        }
    }

    /// Removes a closed connection, if there is one, and gives its number.
    pub fn remove_closed(&mut self) -> Option<usize> {
        self.0.iter_mut().position(|slot| slot.take_if(|client| client.closed).is_some())
    }

    #[inline]
    pub fn get(&mut self, id: usize) -> &mut Connection {
        self.0[id].as_mut().expect("a connection is forgotten before it is removed")
    }

    pub fn numbered(&self) -> impl Iterator<Item = (usize, &Connection)> {
        self.0.iter().enumerate().filter_map(|(id, slot)| Some((id, slot.as_ref()?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.0.iter_mut().flatten()
    }
}
