//! The files that the simulator writes read back as its ticks and books.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use tickweir_files::{MarketFiles, Options, read_snapshots};
use tickweir_schema::{Kind, NULL_I32, NULL_I64, Name, Phase, Side, SymbolId, Symbols, Tick};
use tickweir_simulator::files::{Layout, Output, write};
use tickweir_simulator::{Settings, Simulator};

type BySymbol = BTreeMap<Name, Vec<Tick>>;

fn market() -> Simulator {
    Simulator::new(Settings { stocks: 10, events: 20_000, ..Settings::default() })
}

fn output(folder: &Path, layout: Layout) -> Output {
    Output { folder: folder.to_owned(), layout, snapshots: false, overwrite: false }
}

fn file_under_name(all: &mut BySymbol, symbols: &Symbols, tick: Tick) {
    all.entry(*symbols.name(tick.sym)).or_default().push(Tick { sym: SymbolId::NULL, ..tick });
}

fn simulated(as_written: impl Fn(Tick) -> Option<Tick>) -> BySymbol {
    let (mut all, symbols) = (BySymbol::new(), market().symbols().clone());
    market().filter_map(as_written).for_each(|tick| file_under_name(&mut all, &symbols, tick));
    all
}

fn read_back(layout: Layout) -> BySymbol {
    let folder = tempfile::tempdir().unwrap();
    let (paths, rows): (Vec<PathBuf>, Vec<u64>) =
        write(market(), &output(folder.path(), layout)).unwrap().into_iter().unzip();
    let (mut all, mut files) =
        (BySymbol::new(), MarketFiles::open(&paths, &Options::default()).unwrap());
    while let Some(batch) = files.next_batch().unwrap() {
        batch.ticks.iter().for_each(|&tick| file_under_name(&mut all, batch.symbols, tick));
    }
    assert_eq!(all.values().flatten().count() as u64, rows.iter().sum::<u64>());
    all
}

#[test]
fn datayes_files_hold_every_tick() {
    assert!(read_back(Layout::DataYes) == simulated(Some));
}

#[test]
fn trade_files_hold_every_trade_without_its_channel() {
    let trade = |tick: Tick| {
        (tick.kind == Kind::TRADE).then_some(Tick { channel: NULL_I32, seq: NULL_I64, ..tick })
    };
    assert!(read_back(Layout::Trades) == simulated(trade));
}

#[test]
fn snapshots_end_with_the_true_books() {
    let folder = tempfile::tempdir().unwrap();
    let written =
        write(market(), &Output { snapshots: true, ..output(folder.path(), Layout::DataYes) });
    let snapshots = read_snapshots(&written.unwrap()[3].0, &Options::default()).unwrap();
    let mut market = market();
    market.by_ref().for_each(drop);
    for stock in market.stocks() {
        let name = *market.symbols().name(stock.sym());
        let last = snapshots.iter().rfind(|snapshot| snapshot.sym == name).unwrap();
        let totals = stock.totals();
        assert_eq!(
            (last.phase, last.trade_count, last.turnover),
            (Phase::CLOSED, totals.trades, totals.turnover)
        );
        for (side, shown) in [(Side::BUY, last.bids), (Side::SELL, last.asks)] {
            let shown = shown
                .iter()
                .filter(|level| level.qty > 0)
                .map(|level| (level.price, level.qty, level.orders));
            assert!(shown.eq(stock.levels(side).take(10).map(|level| (
                level.price,
                level.qty,
                level.orders
            ))));
        }
    }
}

#[test]
fn a_file_is_replaced_only_when_asked() {
    let folder = tempfile::tempdir().unwrap();
    let real = folder.path().join("20240102_SZ_trade.csv");
    std::fs::write(&real, "real data").unwrap();
    let output = output(folder.path(), Layout::Trades);
    assert_eq!(write(market(), &output).unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(
        std::fs::read_dir(folder.path()).unwrap().count(),
        1,
        "a refusal leaves no empty file"
    );
    assert_eq!(std::fs::read_to_string(&real).unwrap(), "real data");
    write(market(), &Output { overwrite: true, ..output }).unwrap();
    assert!(std::fs::read_to_string(&real).unwrap().starts_with("SecurityID,"));
}
