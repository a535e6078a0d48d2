//! What every benchmark shares: interleaved rounds, and the report.

mod running;

pub use running::{PATIENCE, Process, Running, output, peak_bytes};
use serde::Serialize;
use serde_json::{Map, Value};
use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

/// The median of some rounds, with their range.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    pub fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        Self { median: values[values.len() / 2], min: values[0], max: values[values.len() - 1] }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = f.precision().unwrap_or(2);
        write!(f, "{:.digits$} ({:.digits$} to {:.digits$})", self.median, self.min, self.max)
    }
}

/// Runs the contenders in turn, `rounds` times, so that a change in the machine's mood hits all.
pub fn interleave<const N: usize>(
    rounds: usize,
    mut contenders: [&mut dyn FnMut() -> f64; N],
) -> [Spread; N] {
    let mut results = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        for (contender, results) in contenders.iter_mut().zip(&mut results) {
            results.push(contender());
        }
    }
    results.map(Spread::of)
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// `TICKWEIR_SEED`, or a fresh seed, so that nothing can be tuned to the input.
pub fn seed() -> u64 {
    let fresh = || SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |now| now.as_secs());
    let seed = std::env::var("TICKWEIR_SEED").ok().and_then(|text| text.parse().ok());
    let seed = seed.unwrap_or_else(fresh);
    eprintln!("seed {seed}");
    seed
}

/// What follows `name` on the command line.
pub fn option(name: &str) -> Option<String> {
    std::env::args().skip_while(|argument| argument != name).nth(1)
}

/// The repository's root.
pub fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A folder on the disk that holds the build, since `/tmp` is often memory.
pub fn scratch() -> tempfile::TempDir {
    let target = std::env::current_exe().expect("own path").with_file_name("");
    tempfile::tempdir_in(target).expect("a scratch folder")
}

/// Lets the calling thread run on any of these cores again.
pub fn unpin(cores: impl IntoIterator<Item = usize>) {
    let mut set = rustix::thread::CpuSet::new();
    cores.into_iter().for_each(|core| set.set(core));
    rustix::thread::sched_setaffinity(None, &set).expect("cores that the thread had");
}

/// The `tickweir` that was built beside this benchmark.
pub fn tickweir() -> Command {
    Command::new(std::env::current_exe().expect("own path").with_file_name("tickweir"))
}

/// The Python into which `scripts/bench` installs the peers.
pub fn python() -> Command {
    Command::new(root().join(".venv/bin/python"))
}

#[derive(Serialize)]
struct Target {
    name: String,
    measured: f64,
    target: String,
    met: bool,
}

/// Figures go to standard error as they come; [`Report::finish`] prints the verdicts.
#[derive(Default)]
pub struct Report {
    targets: Vec<Target>,
    figures: Map<String, Value>,
}

impl Report {
    pub fn figure(&mut self, name: &str, value: impl Serialize + fmt::Display) {
        eprintln!("{name}: {value:.2}");
        self.figures.insert(name.to_owned(), serde_json::json!(value));
    }

    pub fn at_least(&mut self, name: &str, measured: f64, bound: f64) {
        self.judge(name, measured, format!(">= {bound}"), measured >= bound);
    }

    pub fn at_most(&mut self, name: &str, measured: f64, bound: f64) {
        self.judge(name, measured, format!("<= {bound}"), measured <= bound);
    }

    fn judge(&mut self, name: &str, measured: f64, target: String, met: bool) {
        self.targets.push(Target { name: name.to_owned(), measured, target, met });
    }

    /// Prints a table, or with `--json` one object of the figures and a list named `targets`.
    pub fn finish(mut self) {
        if std::env::args().any(|argument| argument == "--json") {
            self.figures.insert("targets".to_owned(), serde_json::json!(self.targets));
            return println!("{:#}", Value::Object(self.figures));
        }
        for Target { name, measured, target, met } in self.targets {
            let verdict = if met { "met" } else { "MISSED" };
            println!("{verdict:6} {measured:12.2} {target:10} {name}");
        }
    }
}
