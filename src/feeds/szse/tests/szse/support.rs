//! A simulated day, a client on its own thread, and a peer that a test drives by hand.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tickweir_schema::{Name, SymbolId, Tick, Timestamp};
use tickweir_simulator::{Exchanges, Settings, Simulator};
use tickweir_szse::codec::{Body, Encoder, Frame, Logon};
use tickweir_szse::{ClientConfig, ClientError, Downstream, Gateway, Note, Port};
use zerocopy::FromBytes;

pub type Named = (Name, Tick);

/// Only a test that is about to fail waits this long.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Day `number`'s ticks, as the client gives them.
pub fn day(number: i64, channels: usize, events: u64) -> Vec<Named> {
    let midnight = Timestamp(Settings::default().midnight.0 + number * Timestamp::DAY);
    let (seed, exchanges) = (number as u64, Exchanges::Szse);
    let market = Simulator::new(Settings {
        seed,
        exchanges,
        midnight,
        channels,
        events,
        stocks: 6,
        ..Settings::default()
    });
    let symbols = market.symbols().clone();
    market.map(|tick| (*symbols.name(tick.sym), Tick { sym: SymbolId::NULL, ..tick })).collect()
}

pub fn framed(body: &impl Body) -> Vec<u8> {
    let mut bytes = Vec::new();
    Frame::of(body).write(&mut bytes);
    bytes
}

pub fn encoded(ticks: &[Named]) -> Vec<u8> {
    let (mut encoder, mut bytes) = (Encoder::default(), Vec::new());
    ticks.iter().for_each(|(name, tick)| encoder.tick(name, tick, &mut bytes).unwrap());
    bytes
}

pub fn config_for(gateway: &Gateway) -> ClientConfig {
    let resend_address = Some(gateway.resend_address().to_string());
    ClientConfig { resend_address, ..ClientConfig::new(gateway.address()) }
}

enum Event {
    Tick(Named),
    Note(Note),
}

/// Bounded, so that a test which stops reading blocks the client as a full pipeline would.
struct Forward(SyncSender<Event>);

impl Downstream for Forward {
    fn tick(&mut self, name: &Name, tick: &Tick) {
        let _ = self.0.send(Event::Tick((*name, *tick)));
    }

    fn note(&mut self, note: Note) {
        let _ = self.0.send(Event::Note(note));
    }
}

pub struct Client {
    pub ticks: BTreeMap<(i32, i64), Named>,
    pub duplicates: usize,
    pub notes: Vec<Note>,
    events: Receiver<Event>,
    stop: Arc<AtomicBool>,
    thread: JoinHandle<Result<(), ClientError>>,
}

impl Client {
    pub fn start(config: ClientConfig, resume: &[(i32, i64)]) -> Self {
        let ((sender, events), stop) = (sync_channel(4_096), Arc::<AtomicBool>::default());
        let (resume, stopping) = (resume.to_vec(), Arc::clone(&stop));
        let thread = std::thread::spawn(move || {
            tickweir_szse::run(&config, &resume, &mut Forward(sender), &stopping)
        });
        Self { ticks: BTreeMap::new(), duplicates: 0, notes: Vec::new(), events, stop, thread }
    }

    pub fn logged_on(config: ClientConfig, resume: &[(i32, i64)]) -> Self {
        let mut client = Self::start(config, resume);
        client.await_note(|note| *note == Note::Connected { port: Port::RealTime });
        client
    }

    pub fn until(&mut self, done: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + TIMEOUT;
        while !done(self) {
            let left = deadline.checked_duration_since(Instant::now());
            let Some(event) = left.and_then(|left| self.events.recv_timeout(left).ok()) else {
                let last = &self.notes[self.notes.len().saturating_sub(10)..];
                panic!("stuck with {} ticks, after {last:#?}", self.ticks.len());
            };
            match event {
                Event::Note(note) => self.notes.push(note),
                Event::Tick(named) => {
                    let earlier = self.ticks.insert((named.1.channel, named.1.seq), named);
                    assert!(earlier.is_none_or(|earlier| earlier == named));
                    self.duplicates += usize::from(earlier.is_some());
                }
            }
        }
    }

    pub fn await_note(&mut self, wanted: impl Fn(&Note) -> bool) {
        let seen = self.notes.len();
        self.until(|client| client.notes[seen..].last().is_some_and(&wanted));
    }

    /// Waits until exactly `expected` has arrived, then forgets it.
    pub fn expect(&mut self, expected: &[Named]) {
        self.until(|client| client.ticks.len() >= expected.len());
        let mut sorted = expected.to_vec();
        sorted.sort_by_key(|(_, tick)| (tick.channel, tick.seq));
        assert!(std::mem::take(&mut self.ticks).into_values().eq(sorted), "other ticks arrived");
    }

    pub fn count(&self, wanted: impl Fn(&Note) -> bool) -> usize {
        self.notes.iter().filter(|note| wanted(note)).count()
    }

    /// Waits for the client to end by itself.
    pub fn error(self) -> ClientError {
        self.thread.join().unwrap().unwrap_err()
    }

    pub fn stop(self) {
        self.stop.store(true, Ordering::Relaxed);
        drop(self.events);
        self.thread.join().unwrap().unwrap();
    }
}

pub fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Either end of a connection, scripted by a test.
pub struct Peer(pub TcpStream);

impl Peer {
    pub fn new(socket: TcpStream) -> Self {
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self(socket)
    }

    /// Accepts the next client, and its logon.
    pub fn admit(listener: &TcpListener) -> Self {
        let mut peer = Self::new(listener.accept().unwrap().0);
        let logon: Logon = peer.read();
        peer.send(&logon);
        peer
    }

    /// The next message of this type.
    pub fn read<B: Body + FromBytes>(&mut self) -> B {
        let mut bytes = Vec::new();
        loop {
            match Frame::take(&mut &bytes[..]).unwrap() {
                Some(frame) if frame.kind == B::KIND => {
                    return B::read_from_bytes(frame.body).ok().unwrap();
                }
                Some(_) => bytes.clear(),
                None => {}
            }
            let mut byte = [0];
            self.0.read_exact(&mut byte).unwrap();
            bytes.extend(byte);
        }
    }

    pub fn send(&mut self, body: &impl Body) {
        self.write(&framed(body));
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }
}
