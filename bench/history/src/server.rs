//! A `history serve`, and a PostgreSQL client with its connection open.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Stdio};
use tickweir_bench::{Process, python, root, tickweir};

pub struct Server {
    client: Process,
    answers: Lines<BufReader<ChildStdout>>,
    _server: Process,
}

impl Server {
    /// `place` is `--config` or `--data-dir`.
    pub fn start(place: &str, path: impl AsRef<OsStr>) -> Self {
        let serve = ["history", "serve", "--listen", "127.0.0.1:0", place];
        let mut server = Process::spawn(tickweir().args(serve).arg(path).stderr(Stdio::piped()));
        let log = BufReader::new(server.0.stderr.as_mut().unwrap()).lines();
        let listening = log.map(Result::unwrap).find(|line| line.contains("listening on")).unwrap();
        let mut client = python();
        client.arg(root().join("bench/history/client.py")).args(listening.rsplit(':').next());
        let mut client = Process::spawn(client.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let answers = BufReader::new(client.0.stdout.take().unwrap()).lines();
        Self { client, answers, _server: server }
    }

    /// Receives the whole answer, and gives its count of rows.
    pub fn rows(&mut self, query: &str) -> usize {
        writeln!(self.client.0.stdin.as_mut().unwrap(), "{query}").unwrap();
        self.answers.next().unwrap().unwrap().parse().unwrap()
    }
}
