//! The tickerplant: one thread that never waits for a client, and is itself a client of the
//! pipeline's shared memory.

mod connection;
mod hub;
mod intake;
mod logging;
mod queries;
mod session;
mod topic;

use crate::log::Journals;
use crate::users::Users;
use crate::{Error, KdbConfig};
use connection::Connection;
use hub::{Hub, is_set};
use intake::Intake;
use logging::Logging;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fmt, io};
use tickweir_client::{Instance, Market, Producer, WriterState};

/// How often the day, the handshakes and the log's bookmark are seen to.
const CHORES: Duration = Duration::from_millis(10);
/// Nothing wakes a reader of shared memory. These are the pauses between looks at it, while rows
/// come from other sources and after a second without.
const BUSY_PAUSE: Duration = Duration::from_micros(50);
const QUIET_PAUSE: Duration = Duration::from_millis(1);
/// How long subscribers have to take their last rows.
const FAREWELL: Duration = Duration::from_secs(3);

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    config: KdbConfig,
    users: Users,
    instance: Instance,
    /// The log's folder, and what it is refilled from.
    log: Option<(PathBuf, Journals)>,
    client_count: Arc<AtomicU64>,
}

impl Server {
    /// Checks the configuration and takes the port. Clients wait until [`Server::serve`].
    /// `data` is the data directory and its journals, if the pipeline keeps any.
    pub fn bind(
        config: &KdbConfig,
        instance: &Instance,
        data: Option<(&Path, Journals)>,
    ) -> Result<Self, Error> {
        config.check()?;
        let listen = (config.listen.as_deref()).ok_or_else(|| {
            Error::config("listen", "is missing; a usual one is \"127.0.0.1:5010\"")
        })?;
        let not_an_address = |error| Error::config("listen", format!("must be host:port: {error}"));
        let addresses: Vec<_> = listen.to_socket_addrs().map_err(not_an_address)?.collect();
        let is_local = addresses.iter().all(|address| address.ip().to_canonical().is_loopback());
        let users = match &config.users {
            Some(path) => Users::read(path)?,
            None if is_local => Users::default(),
            None => {
                let problem =
                    format!("must name a password file to listen beyond loopback, on {listen}");
                return Err(Error::config("users", problem));
            }
        };
        let log = (config.log == Some(true)).then(|| make_log_directory(data)).transpose()?;
        let failed = |error| Error::Listen { address: listen.to_owned(), error };
        let listener = TcpListener::bind(&addresses[..]).map_err(failed)?;
        listener.set_nonblocking(true).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        tracing::info!("kdb+ clients can connect to {address}");
        let (config, instance) = (config.clone(), instance.clone());
        Ok(Self { listener, address, config, users, instance, log, client_count: Arc::default() })
    }

    /// Keeps the number of connected clients in `client_count`.
    pub fn counting_in(self, client_count: Arc<AtomicU64>) -> Self {
        Self { client_count, ..self }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Waits for the pipeline, and serves until `stop`, which is set once the pipeline has drained.
    /// Subscribers then get their last rows.
    pub fn serve(self, stop: &AtomicBool) -> Result<(), Error> {
        let Self { listener, address, config, users, instance, log, client_count } = self;
        let Some((market, producer)) = await_pipeline(&instance, stop)? else { return Ok(()) };
        let tables = {
            let in_use = market.catalog().tables.iter().filter(|spec| spec.rings > 0 || spec.input);
            config.describe(in_use.map(|spec| &spec.schema))?
        };
        let logging = log.map(|(directory, journals)| Logging::new(directory, journals));
        let hub = Hub::new(market, tables.clone(), &config, logging, stop)?;
        let mut running = Running {
            intake: Intake::new(producer, &tables, &hub),
            hub,
            listener,
            address,
            config,
            users,
            client_count,
            warnings: Warnings { since: Instant::now(), count: 0 },
        };
        running.run()?;
        running.finish()
    }
}

/// Absolute, since subscribers open the log from directories of their own.
fn make_log_directory(data: Option<(&Path, Journals)>) -> Result<(PathBuf, Journals), Error> {
    let (data_dir, journals) =
        data.ok_or_else(|| Error::config("log", "needs the journal to be on"))?;
    let directory = data_dir.join("kdb");
    let made = std::fs::create_dir_all(&directory).and_then(|()| directory.canonicalize());
    Ok((made.map_err(Error::io(&directory))?, journals))
}

fn await_pipeline(
    instance: &Instance,
    stop: &AtomicBool,
) -> Result<Option<(Market, Producer)>, Error> {
    while !is_set(stop) {
        // What an earlier pipeline left, even if unreadable, is about to be replaced.
        if let Ok(mut market) = Market::connect(instance.as_str())
            && market.status()?.state == WriterState::Running
        {
            match market.producer() {
                // The push rings were deleted, and are about to be made again.
                Err(tickweir_client::Error::NotRunning(_)) => {}
                producer => return Ok(Some((market, producer?))),
            }
        }
        std::thread::sleep(QUIET_PAUSE);
    }
    Ok(None)
}

struct Running<'a> {
    listener: TcpListener,
    address: SocketAddr,
    config: KdbConfig,
    users: Users,
    hub: Hub<'a>,
    intake: Intake,
    client_count: Arc<AtomicU64>,
    warnings: Warnings,
}

impl Running<'_> {
    fn run(&mut self) -> Result<(), Error> {
        let (mut pause, mut ready) = (Duration::ZERO, Vec::new());
        let (mut next_chores, mut busy_until) = (Instant::now(), Instant::now());
        let mut accepting = true;
        while !self.hub.is_stopping() {
            let has_callers = self.wait(pause, accepting, &mut ready)?;
            let now = Instant::now();
            if now >= next_chores {
                self.do_chores()?;
                (next_chores, accepting) = (now + CHORES, true);
            }
            for (id, events) in ready.drain(..) {
                if events.contains(PollFlags::OUT) {
                    self.hub.outlet.clients.get(id).send();
                }
                if events != PollFlags::OUT {
                    self.receive(id)?;
                }
            }
            let had_rows = self.hub.pump()?;
            self.hub.send();
            while let Some(id) = self.hub.outlet.clients.remove_closed() {
                self.hub.topics.iter_mut().for_each(|topic| _ = topic.unsubscribe(id));
            }
            if has_callers {
                accepting = self.accept();
            }
            pause = if had_rows {
                busy_until = now + Duration::from_secs(1);
                Duration::ZERO
            } else if self.hub.is_idle() {
                CHORES
            } else if now < busy_until {
                BUSY_PAUSE
            } else {
                QUIET_PAUSE
            };
        }
        Ok(())
    }

    /// Lists the clients that are ready, and says whether new ones are calling.
    fn wait(
        &self,
        pause: Duration,
        accepting: bool,
        ready: &mut Vec<(usize, PollFlags)>,
    ) -> Result<bool, Error> {
        let clients = &self.hub.outlet.clients;
        let calls = if accepting { PollFlags::IN } else { PollFlags::empty() };
        let mut sockets = vec![PollFd::new(&self.listener, calls)];
        sockets.extend(clients.numbered().map(|(_, client)| client.interest()));
        match poll(&mut sockets, Timespec::try_from(pause).ok().as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => {
                return Err(Error::Listen {
                    address: self.address.to_string(),
                    error: error.into(),
                });
            }
        }
        let events = clients.numbered().zip(&sockets[1..]).map(|((id, _), fd)| (id, fd.revents()));
        ready.extend(events.filter(|(_, events)| !events.is_empty()));
        Ok(!sockets[0].revents().is_empty())
    }

    /// False if the host is out of descriptors or memory, which asking again at once would not cure.
    fn accept(&mut self) -> bool {
        let (clients, limit) = (&mut self.hub.outlet.clients, self.config.max_connections);
        let max_queue = self.config.max_queue.as_u64() as usize;
        match self
            .listener
            .accept()
            .and_then(|(stream, peer)| Connection::new(stream, peer, max_queue))
        {
            Ok(client) if clients.numbered().count() < limit => clients.insert(client),
            Ok(client) => self.warnings.warn(format_args!(
                "kdb+ client {client} is refused: `max_connections` is {limit}"
            )),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => {
                self.warnings.warn(format_args!("a kdb+ client could not be accepted: {error}"));
                return false;
            }
        }
        true
    }

    fn do_chores(&mut self) -> Result<(), Error> {
        let timeout = self.config.handshake_timeout.unsigned_abs();
        for client in self.hub.outlet.clients.iter_mut() {
            if client.rights.is_none() && client.opened.elapsed() > timeout {
                self.warnings.warn(format_args!("kdb+ client {client} sent no handshake in time"));
                client.close();
            }
        }
        // ORDER: only a statistic.
        self.client_count.store(self.hub.outlet.clients.numbered().count() as u64, Relaxed);
        self.hub.mark_log();
        self.hub.watch_day()
    }

    fn finish(mut self) -> Result<(), Error> {
        let deadline = Instant::now() + FAREWELL;
        self.hub.finish(deadline)?;
        let clients = &mut self.hub.outlet.clients;
        while clients.iter_mut().any(|client| client.has_queued()) && Instant::now() < deadline {
            clients.iter_mut().for_each(Connection::send);
            std::thread::sleep(QUIET_PAUSE);
        }
        for client in clients.iter_mut() {
            if client.has_queued() {
                tracing::warn!("kdb+ client {client} did not take its last rows in time");
            }
            client.close();
        }
        Ok(())
    }
}

/// Warnings that clients cause, of which only so many a second are shown.
struct Warnings {
    since: Instant,
    count: u32,
}

impl Warnings {
    const A_SECOND: u32 = 10;

    fn warn(&mut self, text: fmt::Arguments) {
        if self.since.elapsed() >= Duration::from_secs(1) {
            (self.since, self.count) = (Instant::now(), 0);
        }
        self.count = self.count.saturating_add(1);
        match self.count {
            ..Self::A_SECOND => tracing::warn!("{text}"),
            Self::A_SECOND => tracing::warn!("{text} (no more are shown this second)"),
            _ => {}
        }
    }
}
