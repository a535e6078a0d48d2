//! A reader takes from the history what a real pipeline's rings have lost.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use tempfile::TempDir;
use tickweir_client::{Error, Instance, Market, Next, Producer, Start, Subscribe, Subscription};
use tickweir_history::{Keeper, Settings};
use tickweir_pipeline::{Config, Control, Pipeline};
use tickweir_schema::{Name, Tick};
use tickweir_simulator::Simulator;

const PATIENCE: Duration = Duration::from_secs(60);

/// Each symbol's sequence numbers, in order.
type Seen = BTreeMap<Name, Vec<i64>>;

struct Site {
    data: TempDir,
    instance: Instance,
    control: Control,
    pipeline: Option<JoinHandle<()>>,
    market: Market,
    feed: Simulator,
    pushed: Seen,
}

impl Site {
    fn start() -> Self {
        let (data, instance) =
            (tempfile::tempdir().unwrap(), format!("resume-{}", fastrand::u64(..)));
        let text = format!(
            "instance = '{instance}'\ndata_dir = {:?}\nmax_symbols = 64\nshm_budget = '14MB'\n\
             [placement]\nshards = 2\npin = false",
            data.path()
        );
        let pipeline =
            Pipeline::new(Config::parse(&text, Path::new("test.toml")).unwrap()).unwrap();
        let control = Control::default();
        let shared = control.clone();
        let pipeline = Some(thread::spawn(move || _ = pipeline.run(&shared).unwrap()));
        let market = Market::connect_within(&instance, PATIENCE).unwrap();
        let feed = Simulator::new(tickweir_simulator::Settings {
            stocks: 12,
            events: 100_000,
            ..Default::default()
        });
        Self {
            data,
            instance: instance.parse().unwrap(),
            control,
            pipeline,
            market,
            feed,
            pushed: Seen::new(),
        }
    }

    fn keep(&self) {
        let settings = Settings {
            buffer: bytesize::ByteSize::kb(900),
            tables: Some(vec!["tick".into()]),
            ..Settings::default()
        };
        Keeper::claim(self.data.path(), Some(settings)).unwrap().start().unwrap();
    }

    fn push(&mut self, count: usize) {
        let mut producer = Producer::connect(self.instance.as_str(), PATIENCE).unwrap();
        for _ in 0..count {
            let tick = self.feed.next().unwrap();
            let name = self.feed.symbols().name(tick.sym);
            producer.push_tick(name, &tick).unwrap();
            self.pushed.entry(*name).or_default().push(tick.seq);
        }
        producer.flush(PATIENCE).unwrap();
    }

    fn subscribe(&mut self, start: Start, symbols: Option<Vec<Name>>) -> Subscription<Tick> {
        self.market.subscribe_with("tick", &Subscribe { start, symbols }).unwrap()
    }

    fn resume(&mut self, start: Start, symbols: Option<Vec<Name>>) -> Subscription<Tick> {
        let mut ticks = self.subscribe(start, symbols);
        ticks.backfill_from(self.data.path()).unwrap();
        ticks
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.control.stop.store(true, Relaxed);
        let _ = self.pipeline.take().map(JoinHandle::join);
        let prefix = self.instance.path("");
        for entry in std::fs::read_dir(prefix.parent().unwrap()).unwrap().flatten() {
            if entry.path().to_string_lossy().starts_with(&*prefix.to_string_lossy()) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }
}

fn take(ticks: &mut Subscription<Tick>, count: usize, seen: &mut Seen) {
    for _ in 0..count {
        match ticks.wait(PATIENCE).unwrap() {
            Next::Row(tick) => seen.entry(ticks.name(tick.sym)).or_default().push(tick.seq),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_late_and_lapped_reader_gets_each_row_once() {
    let (mut site, mut seen) = (Site::start(), Seen::new());
    site.push(20_000);
    assert!(matches!(
        site.subscribe(Start::DayStart, None).wait(PATIENCE),
        Ok(Next::Lapped { .. })
    ));
    site.keep();
    let mut ticks = site.resume(Start::DayStart, None);
    take(&mut ticks, 20_000, &mut seen);
    site.push(10);
    take(&mut ticks, 10, &mut seen);
    site.push(20_000);
    take(&mut ticks, 777, &mut seen);
    // As a strategy would that saved its place and started again.
    let mut ticks = site.resume(Start::At(ticks.positions()), None);
    take(&mut ticks, 20_000 - 777, &mut seen);
    assert!(seen == site.pushed);
    assert_eq!((ticks.poll().unwrap(), ticks.missed()), (Next::Empty, 0));

    let (name, numbers) = site.pushed.pop_last().unwrap();
    let (mut one, mut seen) = (site.resume(Start::DayStart, Some(vec![name])), Seen::new());
    Producer::connect(site.instance.as_str(), PATIENCE).unwrap().end_day().unwrap();
    take(&mut one, numbers.len(), &mut seen);
    assert!(seen == Seen::from([(name, numbers)]));
    assert_eq!(one.wait(PATIENCE).unwrap(), Next::EndOfDay);
}

#[test]
fn a_missing_history_is_an_error_and_not_a_gap() {
    let mut site = Site::start();
    let (mut ticks, data) = (site.subscribe(Start::DayStart, None), site.data.path().to_owned());
    assert!(matches!(ticks.backfill_from(&data), Err(Error::NoHistory { .. })));
    site.keep();
    let mut flow = site.market.subscribe_raw("flow", &Subscribe::default()).unwrap();
    assert!(matches!(flow.backfill_from(&data), Err(Error::NoHistory { .. })));

    site.push(20_000);
    let link = data.join("link");
    std::os::unix::fs::symlink(&data, &link).unwrap();
    ticks.backfill_from(&link).unwrap();
    std::fs::remove_file(&link).unwrap();
    assert!(matches!(ticks.poll(), Err(Error::NoHistory { .. })));
    std::os::unix::fs::symlink(&data, &link).unwrap();
    let mut seen = Seen::new();
    take(&mut ticks, 20_000, &mut seen);
    assert!(seen == site.pushed);
}
