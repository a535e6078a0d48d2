//! The two processes that stand between the feed handler and the subscriber.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;
use tickweir_client::Instance;
use tickweir_client::writer::Claim;
use tickweir_kdb::wire::{MessageKind, Put};

pub const RELAY: &str = "--relay";
const BUFFER_BYTES: usize = 256 * 1024;
const CONFIG: &str = r#"
data_dir = "data"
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

pub struct Server {
    process: Child,
    leavings: Option<(Instance, TempDir)>,
}

impl Server {
    pub fn tickweir() -> (Self, Ends) {
        let (folder, instance) =
            (TempDir::new().unwrap(), format!("bench-kdb-{}", std::process::id()));
        let config = folder.path().join("tickweir.toml");
        std::fs::write(&config, CONFIG).unwrap();
        let mut command = tickweir_bench::tickweir();
        command.args(["run", "--instance", &instance, "--config"]).arg(config);
        let (server, mut ends) = Self::start(command, Some((instance.parse().unwrap(), folder)));
        for mut stream in [&ends.publisher, ends.subscriber.get_ref()] {
            stream.write_all(b"bench\x03\0").unwrap();
            stream.read_exact(&mut [0]).unwrap();
        }
        let mut request = Vec::new();
        request.put_message(MessageKind::Sync, |out| _ = out.put_string(".u.sub[`trade;`]"));
        ends.subscriber.get_ref().write_all(&request).unwrap();
        crate::read_message(&mut ends.subscriber, &mut Vec::new());
        (server, ends)
    }

    pub fn relay() -> (Self, Ends) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.arg(RELAY);
        Self::start(command, None)
    }

    fn start(mut command: Command, leavings: Option<(Instance, TempDir)>) -> (Self, Ends) {
        let mut server =
            Self { process: command.stderr(Stdio::piped()).spawn().unwrap(), leavings };
        let mut lines =
            BufReader::new(server.process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = (lines.by_ref().inspect(|line| eprintln!("{line}")))
            .find_map(|line| Some(line.split_once("connect to ")?.1.to_owned()))
            .expect("the server says where it listens");
        std::thread::spawn(|| lines.for_each(|line| eprintln!("{line}")));
        let [publisher, subscriber] = [(); 2].map(|()| TcpStream::connect(&address).unwrap());
        publisher.set_nodelay(true).unwrap();
        (server, Ends { publisher, subscriber: BufReader::with_capacity(BUFFER_BYTES, subscriber) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
        if let Some((instance, _)) = &self.leavings {
            Claim::take(instance).unwrap().remove(&["tables", "push", "input"]).unwrap();
        }
    }
}

/// Blocking reads and writes, which is as little as a relay can do.
pub fn relay() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    eprintln!("the relay's clients can connect to {}", listener.local_addr().unwrap());
    let [mut from, mut to] = [(); 2].map(|()| listener.accept().unwrap().0);
    to.set_nodelay(true).unwrap();
    let mut buffer = vec![0; BUFFER_BYTES];
    while let Ok(bytes @ 1..) = from.read(&mut buffer) {
        to.write_all(&buffer[..bytes]).unwrap();
    }
}
