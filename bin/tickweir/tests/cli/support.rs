//! A scratch folder with an instance of its own, and processes that end with the test.

use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tempfile::TempDir;
use tickweir_client::{
    Instance, Market, Next, Producer, Start, Subscribe, Subscription, WriterState,
};
use tickweir_schema::{Kind, Money, Name, Row, Side, Tick, Timestamp};

pub const TICKWEIR: &str = env!("CARGO_BIN_EXE_tickweir");
/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub struct Scene {
    pub dir: TempDir,
    pub instance: String,
}

impl Scene {
    /// `config` goes into `config.toml`, after settings that keep a pipeline small and polite.
    pub fn new(config: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let instance = format!("test-{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
        let scene = Self { dir: TempDir::new().unwrap(), instance };
        scene.configure(config);
        scene
    }

    pub fn configure(&self, config: &str) {
        // Half a day away, so that no test meets the end of the day by chance.
        let end = tickweir_schema::Zone::default()
            .local(Timestamp(Timestamp::now().0 + 12 * Timestamp::HOUR));
        let usual = [
            ("instance", format!("'{}'", self.instance)),
            ("data_dir", "'data'".to_owned()),
            ("end_of_day", format!("'{:02}:30'", end.hour())),
            ("shm_budget", "'40MiB'".to_owned()),
            ("placement", "{ pin = false }".to_owned()),
            ("max_symbols", "512".to_owned()),
        ];
        let unset = usual.iter().filter(|(key, _)| !config.contains(key));
        let text: String = unset.map(|(key, value)| format!("{key} = {value}\n")).collect();
        self.write("config.toml", &(text + config));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `arguments` are split at spaces; `@` stands for `--config config.toml`.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(TICKWEIR);
        command.args(arguments.replace('@', "--config config.toml").split_whitespace());
        command
            .current_dir(self.dir.path())
            .env("XDG_DATA_HOME", self.path("home"))
            .stdin(Stdio::null());
        command
    }

    /// Standard output of a command that must succeed.
    pub fn output(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(
            output.status.success(),
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a command that must fail in good order and say each of `expected`.
    pub fn refuses(&self, arguments: &str, expected: &[&str]) {
        let output = self.command(arguments).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "{arguments}: {}: {said}",
            output.status
        );
        assert!(
            expected.iter().all(|words| said.contains(words)) && !said.contains("panicked"),
            "{arguments}: {said}"
        );
    }

    /// Starts a command, with its output in `NAME.out` and `NAME.err`.
    pub fn spawn(&self, name: &str, arguments: &str) -> Process {
        self.spawn_command(name, &mut self.command(arguments))
    }

    pub fn spawn_command(&self, name: &str, command: &mut Command) -> Process {
        let log = |extension| {
            File::options()
                .create(true)
                .append(true)
                .open(self.path(&format!("{name}.{extension}")))
                .unwrap()
        };
        Process(command.stdout(log("out")).stderr(log("err")).spawn().unwrap())
    }

    /// Starts `tickweir run`, and waits until its tables are there.
    pub fn run(&self) -> Process {
        let mut process = self.spawn("run", "run @");
        self.await_pipeline(&mut process);
        process
    }

    pub fn await_pipeline(&self, process: &mut Process) {
        eventually("the pipeline starts", || {
            assert!(!process.has_exited(), "{}", self.read("run.err"));
            let status = Market::connect(&self.instance).and_then(|mut market| market.status());
            status.is_ok_and(|status| {
                status.state == WriterState::Running && status.pid == process.0.id()
            })
        });
    }

    pub fn market(&self) -> Market {
        Market::connect_within(&self.instance, Duration::ZERO).unwrap()
    }

    pub fn producer(&self) -> Producer {
        self.market().producer().unwrap()
    }

    /// From the day's first row.
    pub fn subscribe<R: Row>(&self) -> Subscription<R> {
        self.market()
            .subscribe_with(R::TABLE, &Subscribe { start: Start::DayStart, symbols: None })
            .unwrap()
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.market()
            .status()
            .unwrap()
            .counters
            .into_iter()
            .find(|(known, _)| known == name)
            .unwrap()
            .1
    }

    pub fn segments(&self) -> Vec<PathBuf> {
        self.instance.parse::<Instance>().unwrap().files()
    }

    /// The file of the only journal.
    pub fn journal(&self) -> PathBuf {
        let days = tickweir_journal::days(&self.path("data")).unwrap();
        assert_eq!(days.len(), 1, "{days:?}");
        days[0].file()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        let prefix = format!("tickweir.{}.", self.instance);
        for entry in fs::read_dir(Path::new("/dev/shm")).unwrap().flatten() {
            if entry.file_name().to_string_lossy().starts_with(&prefix) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

/// Killed with SIGKILL when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    pub fn wait(mut self) -> ExitStatus {
        eventually("the process exits", || self.has_exited());
        self.0.wait().unwrap()
    }

    /// Asks it to drain, and expects it to succeed.
    pub fn stop(self) {
        self.signal(Signal::TERM);
        assert!(self.wait().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(3));
    }
}

#[track_caller]
pub fn next<R: Row>(subscription: &mut Subscription<R>) -> Next<R> {
    subscription.wait(PATIENCE).unwrap()
}

#[track_caller]
pub fn next_row<R: Row + std::fmt::Debug>(subscription: &mut Subscription<R>) -> R {
    match next(subscription) {
        Next::Row(row) => row,
        other => panic!("expected a row, got {other:?}"),
    }
}

pub fn name(text: &str) -> Name {
    Name::new(text).unwrap()
}

/// 2024-01-02T10:00 in Beijing.
pub const TEN_O_CLOCK: Timestamp = Timestamp(1_704_160_800 * Timestamp::SECOND);

/// Trade number `seq` of channel 1: 100 shares at ¥10, between two new orders.
pub fn trade(seq: i64) -> Tick {
    let (price, buy_order, sell_order) = (Money::yuan(10), 2 * seq + 1, 2 * seq);
    let (time, kind, side) = (Timestamp(TEN_O_CLOCK.0 + seq), Kind::TRADE, Side::BUY);
    Tick { time, kind, side, channel: 1, seq, price, qty: 100, buy_order, sell_order, ..Tick::NULL }
}

/// Pushes these trades of 600000.SH, and waits until they are taken.
pub fn push_trades(producer: &mut Producer, numbers: impl IntoIterator<Item = i64>) {
    numbers
        .into_iter()
        .for_each(|seq| producer.push_tick(&name("600000.SH"), &trade(seq)).unwrap());
    producer.flush(PATIENCE).unwrap();
}

/// The cells of one column of printed CSV.
pub fn column<'a>(csv: &'a str, name: &str) -> Vec<&'a str> {
    let mut lines = csv.lines();
    let index = lines.next().unwrap().split(',').position(|header| header == name).unwrap();
    lines.map(|line| line.split(',').nth(index).unwrap()).collect()
}
