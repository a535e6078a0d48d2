//! A stand-in for the exchange's gateway.

mod faults;
mod session;
mod store;

pub use faults::Faults;

use crate::Port;
use crate::codec::{Chars, Unencodable};
use crate::link::wait;
use rustix::event::{PollFd, PollFlags};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use store::Store;
use tickweir_schema::{Name, Tick};

/// Connections beyond this many are closed at once.
const MAX_SESSIONS: usize = 256;

#[derive(Clone)]
pub struct GatewayConfig {
    /// Port 0 takes any free port.
    pub address: SocketAddr,
    pub resend_address: SocketAddr,
    /// Without one, any logon is accepted.
    pub password: Option<Chars<16>>,
    pub channel_heartbeat: Duration,
    /// The most ticks in one answer; a request for more is answered as partial.
    pub resend_limit: usize,
    /// How many of the latest ticks are kept for resends, at about 100 bytes each.
    pub retained: usize,
    pub faults: Faults,
}

impl Default for GatewayConfig {
    fn default() -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            resend_address: (Ipv4Addr::LOCALHOST, 0).into(),
            password: None,
            channel_heartbeat: Duration::from_secs(1),
            resend_limit: 10_000,
            retained: 1 << 23,
            faults: Faults::default(),
        }
    }
}

struct Shared {
    config: GatewayConfig,
    store: Mutex<Store>,
    has_had_client: AtomicBool,
    stopping: AtomicBool,
}

impl Shared {
    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().expect("nothing panics while it holds the store")
    }

    fn is_stopping(&self) -> bool {
        // ORDER: the flag guards no data.
        self.stopping.load(Ordering::Relaxed)
    }
}

/// Serves clients on threads of its own until it is dropped. A client gets the ticks published
/// after its logon, and asks the resend port for the rest; none can hold up another.
pub struct Gateway {
    shared: Arc<Shared>,
    addresses: [SocketAddr; 2],
    acceptor: Option<JoinHandle<()>>,
}

impl Gateway {
    pub fn bind(config: GatewayConfig) -> io::Result<Self> {
        let listeners = [listen(config.address)?, listen(config.resend_address)?];
        let addresses = [listeners[0].local_addr()?, listeners[1].local_addr()?];
        let (store, has_had_client, stopping) = Default::default();
        let shared = Arc::new(Shared { config, store, has_had_client, stopping });
        let acceptor = thread::Builder::new().name("szse-gateway".to_owned()).spawn({
            let shared = Arc::clone(&shared);
            move || accept(&shared, &listeners)
        })?;
        Ok(Self { shared, addresses, acceptor: Some(acceptor) })
    }

    pub fn address(&self) -> SocketAddr {
        self.addresses[0]
    }

    pub fn resend_address(&self) -> SocketAddr {
        self.addresses[1]
    }

    /// Whether any client has logged on to the real-time port.
    pub fn has_had_client(&self) -> bool {
        // ORDER: the flag guards no data.
        self.shared.has_had_client.load(Ordering::Relaxed)
    }

    /// Sends each tick as the iterator yields it, so an iterator that waits sets the pace. A
    /// channel whose numbers start again has begun a new day, and forgets the old one.
    pub fn publish(
        &self,
        ticks: impl IntoIterator<Item = (Name, Tick)>,
    ) -> Result<(), Unencodable> {
        let retained = self.shared.config.retained;
        ticks
            .into_iter()
            .try_for_each(|(name, tick)| self.shared.store().push(&name, &tick, retained))
    }

    /// Marks every channel as finished in its heartbeats. Those and resends carry on.
    pub fn end_day(&self) {
        self.shared.store().ended = true;
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        // ORDER: the flag guards no data.
        self.shared.stopping.store(true, Ordering::Relaxed);
        // A thread that panicked has already said so.
        let _ = self.acceptor.take().map(JoinHandle::join);
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let named = |error: io::Error| {
        io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
    };
    let listener = TcpListener::bind(address).map_err(named)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

fn accept(shared: &Shared, listeners: &[TcpListener; 2]) {
    let mut seeds = fastrand::Rng::with_seed(shared.config.faults.seed);
    let mut seeds = [seeds.fork(), seeds.fork()];
    thread::scope(|scope| {
        let mut sessions = Vec::new();
        while !shared.is_stopping() {
            let mut sockets =
                listeners.each_ref().map(|listener| PollFd::new(listener, PollFlags::IN));
            wait(&mut sockets, Duration::from_millis(20));
            for (index, port) in [Port::RealTime, Port::Resend].into_iter().enumerate() {
                let Ok((socket, _)) = listeners[index].accept() else { continue };
                sessions.retain(|session: &thread::ScopedJoinHandle<_>| !session.is_finished());
                if sessions.len() < MAX_SESSIONS {
                    let seed = seeds[index].u64(..);
                    let serve = move || session::serve(shared, port, socket, seed);
                    sessions.extend(thread::Builder::new().spawn_scoped(scope, serve));
                }
            }
        }
    });
}
