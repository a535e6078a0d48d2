//! Child processes that end with the benchmark.

use rustix::process::{Pid, Signal, kill_process};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tempfile::TempDir;

pub struct Process(Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().expect("the child starts"))
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).expect("the child is ours");
    }

    /// Frees its core for another contender.
    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    /// Its own memory, without shared segments and files.
    pub fn resident_megabytes(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    }

    fn kill(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// `tickweir run`, with an instance and a data directory of its own.
pub struct Running {
    pub instance: String,
    pub process: Process,
    dir: TempDir,
}

impl Running {
    pub fn start(config: &str) -> Self {
        // ORDER: only a counter.
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let instance = format!("bench-{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
        let dir = crate::scratch();
        let config = format!("instance = '{instance}'\ndata_dir = 'data'\n{config}");
        std::fs::write(dir.path().join("config.toml"), config).expect("a scratch file");
        Self { instance, process: Self::spawn(&dir), dir }
    }

    fn spawn(dir: &TempDir) -> Process {
        let mut run = crate::tickweir();
        run.args(["run", "--config"]).arg(dir.path().join("config.toml"));
        Process::spawn(run.stderr(Stdio::null()))
    }

    /// Its data directory is `data`.
    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.dir.path().join(name)
    }

    pub fn crash_and_restart(&mut self) {
        self.process.kill();
        self.process = Self::spawn(&self.dir);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.process.kill();
        for part in ["lock", "tables", "push", "input"] {
            let _ = std::fs::remove_file(format!("/dev/shm/tickweir.{}.{part}", self.instance));
        }
    }
}
