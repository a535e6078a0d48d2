//! Reads one simulated day in every layout, then writes it and reads it back as a table.
//!
//! Given paths, it times reading those instead.

#[path = "../../../src/feeds/files/tests/files/vendors.rs"]
mod vendors;

use std::fs::File;
use std::path::{Path, PathBuf};
use tickweir_bench::{Report, Spread, interleave, seconds, seed};
use tickweir_files::{CsvWriter, MarketFiles, Options, ParquetWriter, TableFile};
use tickweir_schema::{Row, Symbols, Tick, Zone};
use tickweir_simulator::{Settings, Simulator};
use zerocopy::IntoBytes;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 3;

/// Seconds, bytes and ticks.
fn read(paths: &[PathBuf]) -> (f64, f64, usize) {
    let (mut bytes, mut ticks) = (0, 0);
    let elapsed = seconds(|| {
        let mut files = MarketFiles::open(paths, &Options::default()).expect("the files open");
        while let Some(batch) = files.next_batch().expect("the files are sound") {
            ticks += batch.ticks.len();
        }
        bytes = files.total_bytes();
    });
    (elapsed, bytes as f64, ticks)
}

fn main() {
    let mut report = Report::default();
    let arguments = std::env::args().skip(1).filter(|argument| argument != "--json");
    let paths: Vec<_> = arguments.map(PathBuf::from).collect();
    if paths.is_empty() {
        let settings = Settings {
            seed: seed(),
            stocks: 500,
            channels: 4,
            events: 2_000_000,
            ..Settings::default()
        };
        let mut market = Simulator::new(settings);
        let ticks: Vec<Tick> = market.by_ref().collect();
        let folder = tempfile::tempdir().expect("a temporary folder");
        layouts(&mut report, folder.path(), &ticks, market.symbols());
        tables(&mut report, folder.path(), &ticks, market.symbols());
    } else {
        let (elapsed, bytes, ticks) = read(&paths);
        report.figure("seconds", elapsed);
        report.figure("MB/s", bytes / elapsed / 1e6);
        report.figure("ns a tick", elapsed * 1e9 / ticks as f64);
    }
    report.finish();
}

fn layouts(report: &mut Report, folder: &Path, ticks: &[Tick], symbols: &Symbols) {
    let write = |vendor: &vendors::Vendor| {
        let folder = folder.join(vendor.name);
        vendor.write(&folder, ticks, symbols);
        (folder, vendor.expected(ticks).len(), Vec::new())
    };
    let mut days: Vec<_> = vendors::ALL.iter().map(write).collect();
    for _ in 0..ROUNDS {
        for (folder, expected, rounds) in &mut days {
            let round @ (.., count) = read(std::slice::from_ref(folder));
            assert_eq!(count, *expected, "{}", folder.display());
            rounds.push(round);
        }
    }
    let mut speeds = Vec::new();
    for (vendor, (_, count, rounds)) in vendors::ALL.iter().zip(days) {
        let speed =
            Spread::of(rounds.iter().map(|(elapsed, bytes, _)| bytes / elapsed / 1e6).collect());
        report.figure(&format!("{}, MB/s", vendor.name), speed);
        report.figure(
            &format!("{}, ns a tick", vendor.name),
            rounds[0].1 / speed.median * 1e3 / count as f64,
        );
        speeds.push(speed.median);
    }
    let speeds = Spread::of(speeds);
    report.at_most("slowest layout over fastest, time a byte", speeds.max / speeds.min, 2.0);
}

fn tables(report: &mut Report, folder: &Path, ticks: &[Tick], symbols: &Symbols) {
    let (csv, parquet, schema) =
        (folder.join("tick.csv"), folder.join("tick.parquet"), Tick::schema());
    let per_row = |work: &dyn Fn()| seconds(work) * 1e9 / ticks.len() as f64;
    let write_csv = || {
        let file = File::create(&csv).expect("the folder is writable");
        let mut out = CsvWriter::new(file, &schema, Zone::default()).expect("room on disk");
        ticks
            .iter()
            .try_for_each(|tick| out.write(tick.as_bytes(), symbols))
            .expect("room on disk");
        out.finish().expect("room on disk");
    };
    let write_parquet = || {
        let mut out =
            ParquetWriter::create(&parquet, &schema, Zone::default()).expect("room on disk");
        ticks
            .iter()
            .try_for_each(|tick| out.write(tick.as_bytes(), symbols))
            .expect("room on disk");
        out.finish().expect("room on disk");
    };
    let read_table = |path: &Path| {
        let mut table =
            TableFile::open(path, &schema, &Options::default()).expect("the file opens");
        let mut symbols = symbols.clone();
        for tick in ticks {
            assert_eq!(table.next_row(&mut symbols), Ok(Some(tick.as_bytes())));
        }
    };
    let read_ticks = |path: &PathBuf| assert_eq!(read(std::slice::from_ref(path)).2, ticks.len());
    let spreads = interleave(
        ROUNDS,
        [
            &mut || per_row(&write_csv),
            &mut || per_row(&write_parquet),
            &mut || per_row(&|| read_ticks(&csv)),
            &mut || per_row(&|| read_ticks(&parquet)),
            &mut || per_row(&|| read_table(&csv)),
            &mut || per_row(&|| read_table(&parquet)),
        ],
    );
    let names = [
        "write CSV",
        "write Parquet",
        "CSV as ticks",
        "Parquet as ticks",
        "CSV as a table",
        "Parquet as a table",
    ];
    for (name, spread) in names.into_iter().zip(spreads) {
        report.figure(&format!("{name}, ns a row"), spread);
    }
}
