//! Child processes that end with the benchmark.

use rustix::process::{Pid, Signal, kill_process};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use tempfile::TempDir;
use tickweir_client::Market;

pub const PATIENCE: Duration = Duration::from_secs(120);

/// What a command prints. It must succeed.
pub fn output(command: &mut Command) -> String {
    let output = command.output().expect("the child starts");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("text")
}

/// Runs a command, and gives its peak resident memory. That is at least the caller's own.
#[expect(clippy::zombie_processes, reason = "wait4 reaps it")]
pub fn peak_bytes(command: &mut Command) -> f64 {
    let child = command.stdout(Stdio::null()).spawn().expect("the child starts");
    // SAFETY: `rusage` is plain numbers.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are to live values, and nothing else waits for this child.
    let reaped = unsafe { libc::wait4(child.id() as i32, &mut status, 0, &mut usage) };
    assert!(reaped > 0 && status == 0, "{command:?} failed");
    usage.ru_maxrss as f64 * 1024.0
}

pub struct Process(pub Child);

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
        Process::spawn(run.stderr(std::fs::File::create(dir.path().join("log")).unwrap()))
    }

    /// Waits until its tables are there.
    pub fn market(&self) -> Market {
        Market::connect_within(&self.instance, PATIENCE).expect("the pipeline starts")
    }

    /// The rest of a line that it wrote while starting, such as an address.
    pub fn logged_after(&self, words: &str) -> String {
        self.market();
        let log = std::fs::read_to_string(self.path("log")).expect("its log");
        log.lines().find_map(|line| line.split_once(words)).expect("such a line").1.to_owned()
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
