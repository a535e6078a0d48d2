mod damage;
mod errors;
mod layouts;
mod ordering;
mod real;
mod saved;
mod tables;
mod vendors;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use tickweir_files::{LayoutConfig, MarketFiles, Options};
use tickweir_schema::{Name, SymbolId, Symbols, Tick};
use tickweir_simulator::{Settings, Simulator};

/// A tick with its symbol's name in place of an id.
type Named = (Name, Tick);

const PLAIN: &str = "\
SecurityID,Market,TradeTime,TradePrice,TradeQty,TradeAmount,BuyNum,SellNum
600000,XSHG,2020.01.02T09:30:00.000,12.48,2000,24960,161622,26852
000001,XSHE,2020.01.02T09:30:01.250,16.00999999999999,300,4803,17,19
600000,XSHG,2020.01.02T13:00:00.000,12.5,100,1250,161700,161903
";

fn named(ticks: &[Tick], symbols: &Symbols) -> Vec<Named> {
    ticks
        .iter()
        .map(|tick| (*symbols.name(tick.sym), Tick { sym: SymbolId::NULL, ..*tick }))
        .collect()
}

fn by_symbol(ticks: &[Named]) -> BTreeMap<Name, Vec<Tick>> {
    let mut stocks = BTreeMap::<_, Vec<_>>::new();
    ticks.iter().for_each(|&(name, tick)| stocks.entry(name).or_default().push(tick));
    stocks
}

/// Says which tick differs, where `assert_eq!` would print them all.
#[track_caller]
fn assert_same(got: &[Named], want: &[Named], what: &str) {
    for (index, (got, want)) in got.iter().zip(want).enumerate() {
        assert_eq!(got, want, "{what}, tick {index}");
    }
    assert_eq!(got.len(), want.len(), "{what}");
}

#[track_caller]
fn assert_same_per_symbol(got: &[Named], want: &[Named], what: &str) {
    let grouped = |ticks: &[Named]| {
        let mut ticks = ticks.to_vec();
        ticks.sort_by_key(|&(name, _)| name);
        ticks
    };
    assert_same(&grouped(got), &grouped(want), what);
}

/// Every tick or the error's message, having checked what holds for any input.
fn read_with(paths: &[impl AsRef<Path>], options: Options) -> Result<Vec<Named>, String> {
    let paths: Vec<_> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
    let mut files = MarketFiles::open(&paths, &options).map_err(|error| error.to_string())?;
    let (mut ticks, mut last_date) = (Vec::new(), None);
    while let Some(batch) = files.next_batch().map_err(|error| error.to_string())? {
        assert!(last_date.replace(batch.date) <= Some(batch.date));
        for tick in [batch.ticks[0], batch.ticks[batch.ticks.len() - 1]] {
            assert_eq!(tickweir_schema::Zone::default().local(tick.time).date(), batch.date);
        }
        ticks.extend(named(batch.ticks, batch.symbols));
    }
    assert_eq!(options.progress.load(Ordering::Relaxed), files.total_bytes());
    Ok(ticks)
}

fn read(path: impl AsRef<Path>) -> Result<Vec<Named>, String> {
    read_with(&[path], Options::default())
}

fn with_layouts(toml: &str) -> Options {
    let mut sections: BTreeMap<String, Vec<LayoutConfig>> = toml::from_str(toml).unwrap();
    Options { layouts: sections.remove("layout").unwrap(), ..Options::default() }
}

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn save(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }
}

/// Reads `bytes` as a file named `f.csv`, and leaves its folder out of any message.
fn read_bytes(bytes: impl AsRef<[u8]>) -> Result<Vec<Named>, String> {
    let folder = Folder::new();
    let prefix = format!("{}/", folder.path().display());
    read(folder.save("f.csv", bytes)).map_err(|message| message.replace(&prefix, ""))
}

fn simulate(seed: u64, events: u64) -> (Vec<Tick>, Symbols) {
    let mut market = Simulator::new(Settings { seed, events, stocks: 12, ..Settings::default() });
    (market.by_ref().collect(), market.symbols().clone())
}

fn vendor(name: &str) -> &'static vendors::Vendor {
    vendors::ALL.iter().find(|vendor| vendor.name == name).unwrap()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

/// A zip archive of one deflated member, made from the parts of a gzip file.
fn deflated_zip(bytes: &[u8]) -> Vec<u8> {
    let gzip = gzip(bytes);
    let (deflated, trailer) = gzip[10..].split_last_chunk::<8>().unwrap();
    let mut zip = zipped(&[("f.csv", deflated)]);
    let directory = zip.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    for method in [8, directory + 10] {
        zip[method] = 8;
        zip[method + 6..][..4].copy_from_slice(&trailer[..4]);
        zip[method + 14..][..4].copy_from_slice(&trailer[4..]);
    }
    zip
}

/// A zip archive of stored members.
fn zipped(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for &(name, bytes) in members {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut archive, bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
