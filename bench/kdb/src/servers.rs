//! The two processes that stand between the feed handler and the subscriber.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use tickweir_bench::{Process, Running};
use tickweir_kdb::wire::{MessageKind, Put};

pub const RELAY: &str = "--relay";
const BUFFER_BYTES: usize = 256 * 1024;
const CONFIG: &str = r#"
[kdb]
listen = "127.0.0.1:0"
log = false
[[table]]
name = "trade"
columns = ["time timestamp", "sym symbol", "price f64", "size i64"]
"#;

pub struct Ends {
    pub publisher: TcpStream,
    pub subscriber: BufReader<TcpStream>,
}

impl Ends {
    fn connect(address: &str) -> Self {
        let [publisher, subscriber] = [(); 2].map(|()| TcpStream::connect(address).unwrap());
        publisher.set_nodelay(true).unwrap();
        Self { publisher, subscriber: BufReader::with_capacity(BUFFER_BYTES, subscriber) }
    }
}

pub fn start_tickweir() -> (Running, Ends) {
    let pipeline = Running::start(CONFIG);
    let mut ends = Ends::connect(&pipeline.logged_after("connect to "));
    for mut stream in [&ends.publisher, ends.subscriber.get_ref()] {
        stream.write_all(b"bench\x03\0").unwrap();
        stream.read_exact(&mut [0]).unwrap();
    }
    let mut request = Vec::new();
    request.put_message(MessageKind::Sync, |out| _ = out.put_string(".u.sub[`trade;`]"));
    ends.subscriber.get_ref().write_all(&request).unwrap();
    crate::read_message(&mut ends.subscriber, &mut Vec::new());
    (pipeline, ends)
}

pub fn start_relay() -> (Process, Ends) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let mut relay = Process::spawn(command.arg(RELAY).stdout(Stdio::piped()));
    let address = BufReader::new(relay.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (relay, Ends::connect(&address))
}

/// Blocking reads and writes, which is as little as a relay can do.
pub fn relay() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    println!("{}", listener.local_addr().unwrap());
    let [mut from, mut to] = [(); 2].map(|()| listener.accept().unwrap().0);
    to.set_nodelay(true).unwrap();
    let mut buffer = vec![0; BUFFER_BYTES];
    while let Ok(bytes @ 1..) = from.read(&mut buffer) {
        to.write_all(&buffer[..bytes]).unwrap();
    }
}
