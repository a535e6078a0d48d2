//! A day with late ticks equals one that had them all in order.

use crate::storage::cell;
use jiff::civil::Date;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use tempfile::TempDir;
use tickweir_files::CsvWriter;
use tickweir_history::{HistoryError, Snapshot, seal};
use tickweir_pipeline::{Config, Consumer, ConsumerError, Control, Output, Pipeline, Replay};
use tickweir_schema::*;
use tickweir_simulator::{Settings, Simulator};
use zerocopy::IntoBytes;

const ENGINES: &str = r#"
[[table]]
name = "marks"
columns = ["time timestamp", "sym symbol", "mark money", "sizes list(money,2)", "note text(8)"]
[[engine]]
name = "bars"
kind = "time_series"
input = "trade"
by = ["sym"]
window = "1m"
select = ["first(price) AS open", "last(price) AS close", "sum(qty) AS volume"]
[[engine]]
name = "marked"
kind = "lookup_join"
left = "trade"
right = "marks"
by = ["sym"]
select = ["price", "mark"]
"#;
const DERIVED: [&str; 6] = ["tick", "trade", "restored", "quote", "flow", "bars"];

struct Market {
    ticks: Vec<Tick>,
    symbols: Symbols,
}

impl Market {
    fn new(seed: u64) -> Self {
        let mut feed =
            Simulator::new(Settings { seed, stocks: 8, events: 4000, ..Settings::default() });
        Self { ticks: feed.by_ref().collect(), symbols: feed.symbols().clone() }
    }

    /// With each tick changed.
    fn map(mut self, change: impl Fn(Tick) -> Tick) -> Self {
        self.ticks.iter_mut().for_each(|tick| *tick = change(*tick));
        self
    }
}

struct Site(TempDir);
struct Discard;

impl Consumer for Discard {
    fn start_day(&mut self, _: Date, _: &[Schema], _: &Zone) -> Result<(), ConsumerError> {
        Ok(())
    }

    fn row(&mut self, _: usize, _: usize, _: &[u8], _: &Symbols) -> Result<(), ConsumerError> {
        Ok(())
    }
}

impl Site {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Journals the ticks at the places that are `wanted`.
    fn add(&self, config: &str, market: &Market, wanted: impl Fn(usize) -> bool) -> &Self {
        let path = self.path("ticks.csv");
        let file = fs::File::create(&path).unwrap();
        let mut csv = CsvWriter::new(file, &Tick::schema(), Zone::default()).unwrap();
        for (_, tick) in market.ticks.iter().enumerate().filter(|&(at, _)| wanted(at)) {
            csv.write(tick.as_bytes(), &market.symbols).unwrap();
        }
        csv.finish().unwrap();
        self.replay(config, Replay { inputs: vec![path], ..Replay::default() })
    }

    fn add_marks(&self, rows: &str) -> &Self {
        fs::write(self.path("marks.csv"), format!("time,sym,mark,sizes,note\n{rows}")).unwrap();
        let tables = vec![("marks".to_owned(), self.path("marks.csv"))];
        self.replay(ENGINES, Replay { tables, ..Replay::default() })
    }

    fn replay(&self, config: &str, replay: Replay) -> &Self {
        let config = Config::parse(config, Path::new("test.toml")).unwrap();
        let output = Output { tables: Vec::new(), consumer: Arc::new(Mutex::new(Discard)) };
        let replay = Replay { data_dir: Some(self.path("")), ..replay };
        Pipeline::new(config).unwrap().replay(&replay, Some(&output), &Control::default()).unwrap();
        self
    }

    fn try_seal(&self) -> Result<(), HistoryError> {
        seal(self.0.path(), None, None, drop)
    }

    fn seal(&self) -> &Self {
        self.try_seal().map(|()| self).unwrap()
    }

    fn retire(&self) -> &Self {
        fs::remove_dir_all(self.path("journal")).map(|()| self).unwrap()
    }

    /// By symbol, then arrival.
    fn try_rows(&self, name: &str) -> Result<Vec<Vec<String>>, HistoryError> {
        let snapshot = Snapshot::take(self.0.path(), &[name], None)?;
        let (table, mut rows) = (snapshot.table(name)?, Vec::<Vec<_>>::new());
        let schema = table.schemas()?.remove(0);
        let columns: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
        for piece in table.pieces(table.dates()[0], None)? {
            for batch in piece.read(&columns)?.map(Result::unwrap) {
                let row = |at| batch.columns().iter().map(|array| cell(array, at)).collect();
                rows.extend((0..batch.num_rows()).map(row));
            }
        }
        rows.sort_by(|a, b| a[1].cmp(&b[1]));
        Ok(rows)
    }

    fn rows(&self, name: &str) -> Vec<Vec<String>> {
        self.try_rows(name).unwrap()
    }

    #[track_caller]
    fn assert_equals(&self, whole: &Self, tables: &[&str]) {
        for table in tables {
            let (rows, expected) = (self.rows(table), whole.rows(table));
            let difference = rows.iter().zip(&expected).find(|(row, expected)| row != expected);
            assert_eq!((difference, rows.len()), (None, expected.len()), "{table}");
            assert!(!rows.is_empty(), "{table}");
        }
    }

    /// As a query sees it before sealing and after.
    #[track_caller]
    fn assert_becomes(&self, whole: &Self, tables: &[&str]) {
        self.assert_equals(whole, tables);
        self.seal().assert_equals(whole, tables);
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let inside =
            |path: PathBuf| fs::read_dir(path).into_iter().flatten().map(|at| at.unwrap().path());
        let paths = inside(self.path("history")).flat_map(inside).flat_map(inside);
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    #[track_caller]
    fn assert_refuses(&self, reason: &str) {
        let before = self.files();
        for error in [self.try_rows("flow").unwrap_err(), self.try_seal().unwrap_err()] {
            assert!(error.to_string().contains(reason), "{error}");
        }
        assert!(self.files() == before);
    }
}

fn whole(config: &str, market: &Market) -> Site {
    let site = Site::new();
    site.add(config, market, |_| true).seal();
    site
}

/// A stretch of the morning, and strays all day.
fn is_late(at: usize) -> bool {
    (500..900).contains(&at) || at % 37 == 5
}

#[test]
fn late_ticks_revise_every_table() {
    let market = Market::new(1);
    let whole = whole(ENGINES, &market);
    for (seals, retires) in [(false, false), (true, false), (true, true)] {
        let site = Site::new();
        site.add(ENGINES, &market, |at| !is_late(at));
        assert!(site.rows("flow") != whole.rows("flow"));
        if seals {
            site.seal();
        }
        if retires {
            site.retire();
        }
        // The day keeps its own configuration.
        site.add("", &market, is_late).assert_becomes(&whole, &DERIVED);
        assert_eq!(site.files().len(), whole.files().len());
    }
}

#[test]
fn repeated_ticks_count_once_with_or_without_numbers() {
    let unnumbered = |tick| Tick { seq: NULL_I64, channel: NULL_I32, ..tick };
    for market in [Market::new(2), Market::new(2).map(unnumbered)] {
        let (whole, site) = (whole(ENGINES, &market), Site::new());
        site.add(ENGINES, &market, |at| at < 2500).seal().retire();
        site.add(ENGINES, &market, |at| at > 1500).assert_becomes(&whole, &DERIVED);
        site.retire().add(ENGINES, &market, |_| true).assert_becomes(&whole, &DERIVED);
    }
}

#[test]
fn a_crash_between_renames_is_made_good() {
    let (market, site) = (Market::new(3), Site::new());
    site.add(ENGINES, &market, |at| !is_late(at)).seal().retire();
    let before = site.files();
    let after = site.add(ENGINES, &market, is_late).seal().files();
    let whole = whole(ENGINES, &market);
    for renamed in ["tick", "flow"] {
        fs::remove_dir_all(site.path("history/.sealed")).unwrap();
        let renamed = site.path("history").join(renamed);
        for (path, bytes) in before.iter().filter(|(path, _)| !path.starts_with(&renamed)) {
            fs::write(path, bytes).unwrap();
        }
        site.assert_becomes(&whole, &DERIVED);
        assert!(site.files() == after);
    }
}

#[test]
fn ticks_are_incomplete_only_while_some_are_still_missing() {
    let (market, config) = (Market::new(4), "[sequencing]\nfiles = 'gapless'");
    let (site, most) = (Site::new(), Site::new());
    let incomplete = |site: &Site| site.rows("tick").iter().filter(|row| row[13] == "true").count();
    site.add(config, &market, |at| at != 1000 && at != 3000).seal();
    most.add(config, &market, |at| at != 3000);
    assert!(incomplete(&site) > incomplete(&most) && incomplete(&most) > 0);
    site.add(config, &market, |at| at == 1000).assert_becomes(&most, &DERIVED[..5]);
    assert_eq!(incomplete(site.add(config, &market, |at| at == 3000).seal()), 0);
}

#[test]
fn late_rows_of_your_own_reach_the_engines() {
    let (market, site, whole) = (Market::new(5), Site::new(), Site::new());
    let name = market.symbols.names()[0];
    let [early, late] = [("10:00", 1), ("13:30", 2)]
        .map(|(time, n)| format!("2024-01-02T{time}:00,{name},{n},\"[0.5,{n}]\",note {n}\n"));
    whole.add(ENGINES, &market, |_| true).add_marks(&format!("{early}{late}"));
    fs::remove_dir_all(whole.path("journal")).unwrap();
    let (inputs, tables) =
        (vec![whole.path("ticks.csv")], vec![("marks".into(), whole.path("marks.csv"))]);
    whole.replay(ENGINES, Replay { inputs, tables, ..Replay::default() }).seal();
    assert!(whole.rows("marked").iter().any(|row| row[3] == "10000"));

    site.add_marks(&late).seal().add("", &market, |_| true).seal().retire();
    site.add_marks(&format!("{early}{late}")).assert_becomes(&whole, &["marks", "marked", "flow"]);
}

#[test]
fn a_later_configuration_may_add_tables() {
    let (market, site) = (Market::new(6), Site::new());
    site.add("", &market, |at| !is_late(at)).seal().retire();
    site.add(ENGINES, &market, is_late).assert_becomes(&whole(ENGINES, &market), &DERIVED);
}

#[test]
fn what_cannot_be_merged_is_refused_and_nothing_changes() {
    let (market, site) = (Market::new(7), Site::new());
    site.add("[history]\ntables = ['trade', 'flow']", &market, |at| !is_late(at)).seal().retire();
    site.add("", &market, is_late).assert_refuses("`tick` was not kept");

    let site = Site::new();
    site.add("", &market, |_| true).seal();
    let expected = site.rows("flow");
    let other = Market::new(7).map(|tick| Tick { qty: tick.qty.saturating_add(100), ..tick });
    site.retire().add("", &other, is_late).assert_refuses("different ticks numbered");
    let other = Market::new(7).map(|tick| Tick { seq: NULL_I64, ..tick });
    site.retire().add("", &other, is_late).assert_refuses("lacks them");
    assert!(site.retire().rows("flow") == expected);
}

#[test]
fn late_ticks_merge_into_a_day_of_the_first_format() {
    let fixture =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../bin/tickweir-db/tests/format-1");
    let (site, whole, tables) = (Site::new(), Site::new(), &DERIVED[..5]);
    for table in tables {
        let day = format!("history/{table}/date=2024-01-02");
        fs::create_dir_all(site.path(&day)).unwrap();
        fs::copy(fixture.join(&day).join("data.parquet"), site.path(&day).join("data.parquet"))
            .unwrap();
    }
    let ticks = Replay { inputs: vec![fixture.join("tick.csv")], ..Replay::default() };
    site.replay("", ticks.clone()).assert_becomes(whole.replay("", ticks), tables);
}
