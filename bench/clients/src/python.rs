//! `reader.py`, kept running so that its rounds can interleave with the others.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

pub struct Python(Child);

impl Python {
    pub fn start(instance: &str) -> Self {
        let mut command = tickweir_bench::python();
        command.arg(tickweir_bench::root().join("bench/clients/reader.py")).arg(instance);
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    pub fn ask(&mut self, command: &str) -> f64 {
        writeln!(self.0.stdin.as_mut().unwrap(), "{command}").unwrap();
        let mut answer = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        answer.trim().parse().expect("Python answers with a number")
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        self.0.wait().unwrap();
    }
}
