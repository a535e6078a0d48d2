//! Real NATS servers on loopback, which end with the test, and just enough of a client to ask them.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::{Duration, Instant};

const PROGRAM: &str = "nats-server";

pub struct Nats {
    pub address: SocketAddr,
    /// Holds its configuration, log and store.
    dir: PathBuf,
    process: Option<Child>,
}

impl Nats {
    /// Whether `nats-server` is on the path. If not, the calling test is named as left out.
    pub fn is_installed() -> bool {
        let is_installed = Command::new(PROGRAM).arg("--version").output().is_ok();
        if !is_installed {
            crate::leave_out(PROGRAM);
        }
        is_installed
    }

    /// A server with JetStream, not yet started.
    pub fn new(dir: &Path) -> Self {
        fs::create_dir_all(dir).unwrap();
        let server = Self { address: own_address(), dir: dir.to_owned(), process: None };
        server.configure("");
        server
    }

    /// Three servers of one cluster, started.
    pub fn cluster(dir: &Path) -> [Self; 3] {
        let peers = [(); 3].map(|()| own_address());
        let routes = peers.map(|peer| format!("nats://{peer}"));
        [0, 1, 2].map(|index| {
            let (mut node, own) = (Self::new(&dir.join(index.to_string())), peers[index]);
            node.configure(&format!(
                "cluster {{ name: c, listen: \"{own}\", routes: {routes:?} }}"
            ));
            node.start();
            node
        })
    }

    /// `settings` go after the usual ones, and hold from the next start.
    pub fn configure(&self, settings: &str) {
        let address = self.address;
        let usual = format!("listen: \"{address}\"\nserver_name: \"{}\"\n", self.name());
        let text = usual + "jetstream { store_dir: store }\n" + settings + "\n";
        fs::write(self.dir.join("nats.conf"), text).unwrap();
    }

    pub fn name(&self) -> String {
        self.address.to_string().replace(['.', ':'], "-")
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    /// Returns when it takes connections.
    pub fn start(&mut self) {
        let (log, began) = (self.dir.join("nats.log"), Instant::now());
        let mut command = Command::new(PROGRAM);
        command.args(["--config", "nats.conf"]).current_dir(&self.dir).stdin(Stdio::null());
        let process = command.stderr(File::create(&log).unwrap()).spawn().expect(PROGRAM);
        let process = self.process.insert(process);
        loop {
            let said = fs::read_to_string(&log).unwrap();
            if said.contains("Listening for client connections") {
                return;
            }
            assert!(
                process.try_wait().unwrap().is_none() && began.elapsed().as_secs() < 90,
                "{said}"
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Sends a message, and gives the reply. An error if none comes in a few seconds.
    pub fn request(&self, subject: &str, payload: &[u8]) -> io::Result<Vec<u8>> {
        let mut socket = TcpStream::connect(self.address)?;
        socket.set_read_timeout(Some(Duration::from_secs(3)))?;
        let (inbox, bytes) = (format!("reply.{}", socket.local_addr()?.port()), payload.len());
        let start = format!(
            "CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\nPUB {subject} {inbox} {bytes}\r\n"
        );
        socket.write_all(&[start.as_bytes(), payload, b"\r\n"].concat())?;
        let (mut socket, mut line) = (BufReader::new(socket), String::new());
        while !line.starts_with("MSG ") {
            line.clear();
            if socket.read_line(&mut line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut reply = vec![0; line.split_whitespace().last().unwrap().parse().unwrap()];
        socket.read_exact(&mut reply).map(|()| reply)
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A free port of a loopback address that nothing else uses, so it stays free across a restart.
fn own_address() -> SocketAddr {
    // ORDER: only a counter.
    static COUNT: AtomicU8 = AtomicU8::new(0);
    let [.., high, low] = std::process::id().to_be_bytes();
    let host = Ipv4Addr::new(127, high, low, 2 + COUNT.fetch_add(1, Relaxed) % 250);
    TcpListener::bind((host, 0)).and_then(|socket| socket.local_addr()).unwrap()
}
