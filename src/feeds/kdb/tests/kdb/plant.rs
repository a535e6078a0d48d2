//! A real server on real sockets and shared memory. Behind it is the least that passes for a
//! pipeline, so that a test decides when a ring is lapped or a day ends.

use crate::q::*;
use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use tickweir_client::writer::{Claim, Inlets, Publisher, Pushed, RingWriter};
use tickweir_client::{Catalog, Instance, TableSpec, WriterState};
use tickweir_kdb::log::{Derived, Journal, Journals, Step};
use tickweir_kdb::{Error, KdbConfig, Server};
use tickweir_schema::{Name, Rejected, Row, Schema, Symbols};
use zerocopy::{FromBytes, IntoBytes};

pub const TRADE: [&str; 4] = ["time", "sym", "price", "size"];
pub const SLOTS: usize = 4096;
/// 2024-08-22, as q counts it.
pub const TODAY: i64 = 9000;

pub fn trade_schema() -> Schema {
    Schema::declare("trade", &["time timestamp", "sym symbol", "price f64", "size i64"]).unwrap()
}

fn schemas() -> [Schema; 3] {
    let quote = Schema::declare("quote", &["time timestamp", "sym symbol", "bid money"]);
    [trade_schema(), quote.unwrap(), Rejected::schema()]
}

/// Trades of these symbols, whose times and sizes count from `first`.
pub fn trades(first: i64, names: &[&str]) -> [Q; 4] {
    let counts: Vec<_> = (first..).take(names.len()).collect();
    [numbers(TIMESPAN, &counts), symbols(names), floats(&vec![1.5; names.len()]), longs(&counts)]
}

/// What a subscriber gets for them.
pub fn published(columns: [Q; 4]) -> Q {
    list([symbol("upd"), symbol("trade"), table(&TRADE, columns)])
}

/// What a day has published.
#[derive(Default)]
pub struct Journalled {
    rows: Vec<(usize, Vec<u8>)>,
    symbols: Symbols,
    ended: bool,
}

/// By day, which is also the journal's id.
pub type Days = Arc<Mutex<BTreeMap<u64, Journalled>>>;

struct Replay {
    days: Days,
    id: u64,
    tables: Vec<String>,
    next: usize,
}

impl Journal for Replay {
    fn step(&mut self, derived: &mut Derived) -> Result<Step, String> {
        let (days, schemas) = (self.days.lock().unwrap(), schemas());
        let day = days.get(&self.id).ok_or("its journal is gone")?;
        let batch = day.rows[self.next..].chunks(500).next().unwrap_or_default();
        for (table, row) in batch {
            if let Some(place) = self.tables.iter().position(|name| *name == schemas[*table].name) {
                derived.push(place, 0, row, &day.symbols);
            }
        }
        self.next += batch.len();
        Ok(match batch {
            [] if day.ended => Step::Ended,
            [] => Step::CaughtUp,
            _ => Step::Batch,
        })
    }
}

pub struct Pipeline {
    claim: Claim,
    inlets: Inlets,
    publisher: Publisher,
    rings: Vec<RingWriter>,
    day: u32,
    pub days: Days,
    pub rejected: Vec<Rejected>,
    /// Takes rows and publishes none.
    pub swallowing: bool,
}

impl Pipeline {
    fn open_day(claim: &Claim, day: u32) -> (Publisher, Vec<RingWriter>) {
        let spec =
            |schema| TableSpec { schema, rings: 1, slots: SLOTS, latest: false, input: true };
        let (zone, tables) = ("Asia/Shanghai".to_owned(), schemas().map(spec).into());
        let catalog = Catalog { zone, max_symbols: 100, tables, ..Catalog::default() };
        let publisher = Publisher::create(claim, catalog, day, 0).unwrap();
        let rings = (0..3).map(|table| publisher.ring(table, 0).unwrap()).collect();
        (publisher, rings)
    }

    fn take_pushed_rows(&mut self, schemas: &[(u32, Schema)]) {
        self.publisher.beat();
        while self.inlets.select() {
            let Some(Pushed::Row(pushed)) = self.inlets.read() else { panic!("no row") };
            let table = schemas.iter().position(|known| known.0 == pushed.fingerprint).unwrap();
            let (row, name) = pushed.body.split_at(schemas[table].1.row_size);
            let (mut row, name) = (row.to_vec(), Name::read_from_bytes(name).unwrap());
            if !self.swallowing {
                self.publish(table, &mut row, name, schemas[table].1.key().unwrap().offset);
            }
            self.inlets.release();
        }
    }

    fn publish(&mut self, table: usize, row: &mut [u8], name: Name, key: usize) {
        let mut days = self.days.lock().unwrap();
        let today = days.entry(self.day.into()).or_default();
        let known = today.symbols.len();
        let id = today.symbols.intern(&name).unwrap();
        if id.index() > known {
            self.publisher.add_symbol(id, &name);
        }
        id.write_to_prefix(&mut row[key..]).unwrap();
        today.rows.push((table, row.to_vec()));
        self.rings[table].publish(row);
        self.rejected.extend(Rejected::read_from_bytes(row));
    }

    /// Trades from some other source.
    pub fn publish_trades(&mut self, name: &str, count: usize) {
        let schema = trade_schema();
        let (mut row, key) = (schema.null_row(), schema.key().unwrap().offset);
        (0..count).for_each(|_| self.publish(0, &mut row, Name::new(name).unwrap(), key));
    }

    pub fn end_day(&mut self) {
        self.days.lock().unwrap().entry(self.day.into()).or_default().ended = true;
        self.publisher.set_state(WriterState::DayEnded);
    }

    /// The new day has `trades` before anyone can read it.
    pub fn next_day(&mut self, trades: usize) {
        self.end_day();
        self.day += 1;
        (self.publisher, self.rings) = Self::open_day(&self.claim, self.day);
        self.publish_trades("B", trades);
        self.publisher.reveal(0o600, self.day.into(), None).unwrap();
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.claim.remove_tables().unwrap();
    }
}

type ServerThread = JoinHandle<Result<(), Error>>;

pub struct Plant {
    pipeline: Arc<Mutex<Pipeline>>,
    instance: Instance,
    data_dir: tempfile::TempDir,
    address: Option<SocketAddr>,
    server: Option<(Arc<AtomicBool>, ServerThread)>,
}

impl Plant {
    /// `settings` are the `[kdb]` section, less `listen`.
    pub fn start(settings: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("kdb-test-{}-{}", std::process::id(), COUNT.fetch_add(1, SeqCst));
        let instance: Instance = name.parse().unwrap();
        let claim = Claim::take(&instance).unwrap();
        let inlets = Inlets::open(&claim, 0o600).unwrap();
        let (day, (days, rejected, swallowing)) = (20240822, Default::default());
        let (publisher, rings) = Pipeline::open_day(&claim, day);
        publisher.reveal(0o600, day.into(), None).unwrap();
        let pipeline =
            Pipeline { claim, inlets, publisher, rings, day, days, rejected, swallowing };
        let pipeline = Arc::new(Mutex::new(pipeline));
        let (weak, schemas) = (Arc::downgrade(&pipeline), schemas().map(|s| (s.fingerprint(), s)));
        thread::spawn(move || {
            while let Some(pipeline) = weak.upgrade() {
                pipeline.lock().unwrap().take_pushed_rows(&schemas);
                drop(pipeline);
                thread::sleep(Duration::from_micros(200));
            }
        });
        let data_dir = tempfile::tempdir().unwrap();
        let mut plant = Self { pipeline, instance, data_dir, address: None, server: None };
        plant.serve(settings);
        plant
    }

    pub fn serve(&mut self, settings: &str) {
        let config: KdbConfig =
            toml::from_str(&format!("listen = '127.0.0.1:0'\n{settings}")).unwrap();
        let days = self.pipeline().days.clone();
        let journals: Journals = Arc::new(move |id, tables| {
            Ok(Box::new(Replay { days: days.clone(), id, tables, next: 0 }))
        });
        let data = Some((self.data_dir.path(), journals));
        let server = Server::bind(&config, &self.instance, data).unwrap();
        self.address = Some(server.address());
        let stop = Arc::new(AtomicBool::new(false));
        self.server = Some((stop.clone(), thread::spawn(move || server.serve(&stop))));
    }

    pub fn stop(&mut self) {
        if let Some((stop, thread)) = self.server.take() {
            stop.store(true, SeqCst);
            thread.join().unwrap().unwrap();
        }
    }

    pub fn pipeline(&self) -> MutexGuard<'_, Pipeline> {
        self.pipeline.lock().unwrap()
    }

    pub fn log_path(&self, name: &str) -> PathBuf {
        self.data_dir.path().canonicalize().unwrap().join("kdb").join(name)
    }

    /// Connected, with no handshake.
    pub fn dial(&self) -> Client {
        let stream = TcpStream::connect(self.address.unwrap()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        stream.set_nodelay(true).unwrap();
        Client(stream)
    }

    pub fn login(&self, credentials: &str) -> Option<Client> {
        let (mut client, mut capability) = (self.dial(), [0]);
        client.write(format!("{credentials}\x03\0").as_bytes());
        client.0.read_exact(&mut capability).ok().map(|()| client)
    }

    pub fn client(&self) -> Client {
        self.login("test").unwrap()
    }

    pub fn subscriber(&self, source: &str) -> Client {
        let mut client = self.client();
        assert!(matches!(client.ask(string(source)), Q::List(_)), "{source}");
        client
    }
}

impl Drop for Plant {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.stop();
        }
        // The pipeline's thread may hold the last reference when the test process exits.
        let _ = self.pipeline.lock().map(|pipeline| pipeline.claim.remove_tables());
        let _ = std::fs::remove_file(self.instance.path("lock"));
    }
}

pub struct Client(pub TcpStream);

impl Client {
    pub fn write(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    pub fn tell(&mut self, message: Q) {
        self.write(&message.message(0));
    }

    pub fn ask(&mut self, message: Q) -> Q {
        self.write(&message.message(1));
        self.receive(2)
    }

    pub fn publish(&mut self, columns: [Q; 4]) {
        assert_eq!(self.ask(call(".u.upd", "trade", list(columns))), Q::Null);
    }

    /// The body of the next message, which must be of this kind.
    pub fn body(&mut self, kind: u8) -> Vec<u8> {
        let mut header = [0; 8];
        self.0.read_exact(&mut header).unwrap();
        let mut body = vec![0; u32::from_le_bytes(header[4..].try_into().unwrap()) as usize - 8];
        self.0.read_exact(&mut body).unwrap();
        assert_eq!(header[..4], [1, kind, 0, 0], "{:?}", Q::parse(&body));
        body
    }

    pub fn receive(&mut self, kind: u8) -> Q {
        Q::parse(&self.body(kind))
    }

    /// The next asynchronous message.
    pub fn pushed(&mut self) -> Q {
        self.receive(0)
    }

    /// Fails if a message is waiting.
    pub fn confirm(&mut self) {
        assert_eq!(self.ask(string("")), Q::Null);
    }

    /// What comes before the server closes the connection.
    pub fn remainder(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut rest) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
        rest
    }
}
