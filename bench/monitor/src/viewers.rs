//! Dashboards, as the monitor sees them: each makes the page's three requests once a second.

use serde_json::Value;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

pub struct Viewers {
    address: SocketAddr,
    /// The stock that each has chosen.
    stocks: Vec<String>,
    /// Only time during which the pipeline runs counts.
    watched: Duration,
    pub refreshes: u32,
}

impl Viewers {
    pub fn new(address: SocketAddr, stocks: Vec<String>) -> Self {
        Self { address, stocks, watched: Duration::ZERO, refreshes: 0 }
    }

    /// Refreshes them in turn until the sender of `turn` is dropped.
    pub fn watch(&mut self, turn: Receiver<()>) {
        let (start, between) = (Instant::now(), Duration::from_secs(1) / self.stocks.len() as u32);
        loop {
            let wait = (between * self.refreshes).saturating_sub(self.watched + start.elapsed());
            if turn.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected) {
                return self.watched += start.elapsed();
            }
            let stock = &self.stocks[self.refreshes as usize % self.stocks.len()];
            let mut link = BufReader::new(TcpStream::connect(self.address).unwrap());
            for path in ["status", "ranking?limit=70", &format!("stock?sym={stock}")] {
                get(&mut link, path);
            }
            self.refreshes += 1;
        }
    }

    pub fn ask(&self, path: &str) -> Value {
        let mut link = BufReader::new(TcpStream::connect(self.address).unwrap());
        serde_json::from_slice(&get(&mut link, path)).unwrap()
    }
}

fn get(link: &mut BufReader<TcpStream>, path: &str) -> Vec<u8> {
    let request = format!("GET /api/{path} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    link.get_mut().write_all(request.as_bytes()).unwrap();
    let lines = link.by_ref().lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    assert_eq!(head[0], "HTTP/1.1 200 OK");
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap()];
    link.read_exact(&mut body).unwrap();
    body
}
