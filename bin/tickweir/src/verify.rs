//! `tickweir verify`: rebuilt books against the exchange's own snapshots.
//!
//! A snapshot's stamp is only roughly when it was taken, so it matches if the rebuilt book shows the
//! same at the same cumulative volume, at some time near that stamp. Only a digest of each snapshot
//! is kept. If any fail, a second pass finds what to show beside the first few.

use jiff::civil::Date;
use miette::{IntoDiagnostic, Result, bail};
use std::collections::HashMap;
use std::fmt::Write as _;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write as _;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use tickweir_files::{Options, Snapshot, for_each_snapshot};
use tickweir_pipeline::{Config, Consumer, ConsumerError, Control, Output, Pipeline, Replay};
use tickweir_schema::*;
use zerocopy::FromBytes;

/// How far from its stamp a snapshot's state may lie. Real ones lie within a second.
const SLACK: i64 = 3 * Timestamp::SECOND;

#[derive(clap::Args)]
pub struct Args {
    /// Market files, folders of them, or a data directory
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The exchange's snapshots, from DataYes or Wind; may be repeated
    #[arg(long, required = true, value_name = "FILE")]
    snapshots: Vec<PathBuf>,
    /// The date of rows that have none, in files whose paths have none
    #[arg(long, value_name = "YYYY-MM-DD")]
    date: Option<Date>,
    /// A configuration, for its file layouts
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How many mismatches to show level by level
    #[arg(long, default_value_t = 3, value_name = "N")]
    show: u8,
    /// Fail unless this share of the snapshots matches
    #[arg(long, default_value_t = 99.9, value_name = "PERCENT", value_parser = percentage)]
    at_least: f64,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent.filter(|percent| (0.0..=100.0).contains(percent)).ok_or("must be from 0 to 100")
}

pub fn run(args: Args) -> Result<()> {
    let mut tally = Tally::default();
    args.read_snapshots(|number, snapshot| tally.expect(number, snapshot))?;
    tally.stocks.values_mut().for_each(|stock| stock.expected.sort_by_key(|it| it.time));
    let tally = args.watch(tally)?;

    let compared = || tally.stocks.values().flat_map(Stock::compared);
    let (total, matched) = (compared().count(), compared().filter(|it| it.matched).count());
    if total == 0 {
        bail!("no snapshot shows a book of a stock and day that the ticks have");
    }
    let rate = 100.0 * matched as f64 / total as f64;
    let mut report = format!("{matched} of {total} snapshots matched ({rate:.2}%)\n");
    for (name, is_auction) in [("books", false), ("auctions", true)] {
        let these = || compared().filter(|it| it.is_auction == is_auction);
        let (matched, total) = (these().filter(|it| it.matched).count(), these().count());
        let _ = writeln!(report, "  {name}: {matched} of {total}");
    }
    let others = tally.stocks.values().map(|stock| stock.expected.len()).sum::<usize>() - total;
    let _ = writeln!(report, "  not compared: {} empty, {others} with no ticks", tally.empty);

    let mut failed: Vec<_> = compared().filter(|it| !it.matched).collect();
    failed.sort_by_key(|it| (it.time, it.number));
    failed.truncate(args.show.into());
    if !failed.is_empty() {
        let mut mismatches = Mismatches::default();
        args.read_snapshots(|number, snapshot| {
            if failed.iter().any(|it| it.number == number) {
                mismatches.0.push((*snapshot, None));
            }
        })?;
        mismatches.0.sort_by_key(|(snapshot, _)| snapshot.time);
        for (snapshot, nearest) in args.watch(mismatches)?.0 {
            report += &side_by_side(&snapshot, nearest.as_ref());
        }
    }
    let printed = std::io::stdout().write_all(report.as_bytes());
    if rate < args.at_least {
        bail!("under {}% of the snapshots matched", args.at_least);
    }
    printed.map_err(crate::stdout_error)
}

impl Args {
    fn read_snapshots(&self, mut each: impl FnMut(u64, &Snapshot)) -> Result<()> {
        let (options, mut number) = (Options { date: self.date, ..Options::default() }, 0);
        for path in &self.snapshots {
            let mut has_volume = true;
            for_each_snapshot(path, &options, |snapshot| {
                has_volume &=
                    snapshot.volume != NULL_I64 || View::of_snapshot(&snapshot).is_empty();
                number += 1;
                each(number, &snapshot);
            })
            .into_diagnostic()?;
            if !has_volume {
                bail!("{} lacks the day's volume, by which snapshots are aligned", path.display());
            }
        }
        Ok(())
    }

    /// Replays the inputs, and shows `judge` every state of every book.
    fn watch<J: Judge>(&self, judge: J) -> Result<J> {
        let mut config = Config::default();
        config.layouts = Config::load(self.config.as_deref())?.layouts;
        let watcher = Arc::new(Mutex::new(Watcher { judge, latest: HashMap::new() }));
        let tables = [Book::TABLE, Auction::TABLE].map(str::to_owned).into();
        let output = Output { tables, consumer: watcher.clone() };
        let replay = Replay { inputs: self.inputs.clone(), date: self.date, ..Replay::default() };
        Pipeline::new(config)?.replay(&replay, Some(&output), &Control::default())?;
        let mut watcher = watcher.lock().expect("a panic ends the process");
        watcher.end_day();
        Ok(std::mem::take(&mut watcher.judge))
    }
}

/// Price, quantity and orders.
type Level = (Money, i64, i64);

const NO_LEVEL: Level = (Money::NULL, 0, 0);

/// What a snapshot shows. In an auction, level 1 is the match and level 2 the surplus.
#[derive(Clone, Copy, PartialEq, Hash)]
struct View {
    volume: i64,
    sides: [[Level; Book::DEPTH]; 2],
}

impl View {
    fn of_snapshot(snapshot: &Snapshot) -> Self {
        let level = |it: tickweir_files::Level| match it.qty {
            0 => NO_LEVEL,
            qty => (it.price, qty, it.orders.max(0)),
        };
        let sides = [snapshot.bids, snapshot.asks].map(|side| side.map(level));
        let view = Self { volume: snapshot.volume, sides };
        if !view.is_auction() {
            return view;
        }
        let [[(price, matched, _), (_, buy_surplus, _), ..], [_, (_, sell_surplus, _), ..]] = sides;
        Self::of_auction(view.volume, price, matched, [buy_surplus, sell_surplus])
    }

    fn of_book(book: &Book) -> Self {
        let side = |prices: [Money; 10], qtys: [i64; 10], orders: [i32; 10]| {
            std::array::from_fn(|rank| {
                (prices[rank], qtys[rank].max(0), orders[rank].max(0).into())
            })
        };
        let bids = side(book.bid_price, book.bid_qty, book.bid_orders);
        Self {
            volume: book.volume,
            sides: [bids, side(book.ask_price, book.ask_qty, book.ask_orders)],
        }
    }

    fn of_auction(volume: i64, price: Money, matched: i64, surplus: [i64; 2]) -> Self {
        let side = |surplus| {
            let mut levels = [NO_LEVEL; Book::DEPTH];
            (levels[0], levels[1].1) = ((price, matched, 0), surplus);
            levels
        };
        Self { volume, sides: surplus.map(side) }
    }

    fn is_empty(&self) -> bool {
        self.sides == [[NO_LEVEL; Book::DEPTH]; 2]
    }

    fn is_auction(&self) -> bool {
        let [bid, ask] = self.sides.map(|side| side[0].0);
        bid == ask && !bid.is_null()
    }

    fn counts_orders(&self) -> bool {
        self.sides.as_flattened().iter().all(|&(_, qty, orders)| qty == 0 || orders > 0)
    }

    /// Without what cannot be compared: order counts, unless the snapshot has them, and a tied
    /// price in SZSE's opening auction, which depends on a previous close that no tick gives.
    fn comparable(mut self, sym: &Name, counts_orders: bool) -> Self {
        let is_balanced = self.is_auction() && self.sides.iter().all(|side| side[1].1 == 0);
        if is_balanced && self.volume == 0 && Exchange::of_symbol(sym.bytes()) == Exchange::SZSE {
            self.sides.iter_mut().for_each(|side| side[0].0 = Money::ZERO);
        }
        if !counts_orders {
            self.sides.as_flattened_mut().iter_mut().for_each(|level| level.2 = 0);
        }
        self
    }

    fn digest(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self)
    }
}

/// A rebuilt view, and when it held.
#[derive(Clone, Copy)]
struct State {
    view: View,
    from: Timestamp,
    until: Timestamp,
    incomplete: bool,
}

impl State {
    fn stamps(&self) -> std::ops::RangeInclusive<Timestamp> {
        Timestamp(self.from.0 - SLACK)..=Timestamp(self.until.0 + SLACK)
    }
}

trait Judge: Default + Send + 'static {
    fn see(&mut self, sym: &Name, state: &State);
}

/// Turns rows into states, each of which lasts until the stock's next row in that table.
struct Watcher<J> {
    judge: J,
    latest: HashMap<Name, [Option<State>; 2]>,
}

fn beijing_midnight(time: Timestamp) -> i64 {
    time.0 - time.beijing_time_of_day()
}

impl<J: Judge> Watcher<J> {
    fn end_day(&mut self) {
        for (sym, states) in self.latest.drain() {
            states.iter().flatten().for_each(|state| self.judge.see(&sym, state));
        }
    }
}

impl<J: Judge> Consumer for Watcher<J> {
    fn start_day(&mut self, _: Date, _: &[Schema], _: &Zone) -> Result<(), ConsumerError> {
        self.end_day();
        Ok(())
    }

    fn row(
        &mut self,
        table: usize,
        _: usize,
        row: &[u8],
        symbols: &Symbols,
    ) -> Result<(), ConsumerError> {
        const OTHER_DEPTH: &str = "the journal's books are not ten levels deep";
        // Both tables start with the same columns.
        let (head, _) = Auction::read_from_prefix(row).map_err(|_| OTHER_DEPTH)?;
        let sym = symbols.name(head.sym);
        let latest = self.latest.entry(*sym).or_default();
        let view = if table == 0 {
            View::of_book(&Book::read_from_bytes(row).map_err(|_| OTHER_DEPTH)?)
        } else {
            let volume = latest[0].map_or(0, |book| book.view.volume);
            View::of_auction(
                volume,
                head.price,
                head.matched_qty,
                [head.buy_surplus, head.sell_surplus],
            )
        };
        let until = Timestamp(beijing_midnight(head.time) + Timestamp::DAY);
        let state = State { view, from: head.time, until, incomplete: head.incomplete.is_true() };
        if let Some(ended) = latest[table].replace(state) {
            self.judge.see(sym, &State { until: head.time.max(ended.from), ..ended });
        }
        Ok(())
    }
}

#[derive(Default)]
struct Tally {
    /// By name and midnight.
    stocks: HashMap<(Name, i64), Stock>,
    empty: usize,
}

#[derive(Default)]
struct Stock {
    expected: Vec<Expected>,
    has_ticks: bool,
}

struct Expected {
    /// The snapshot's place in the files.
    number: u64,
    time: Timestamp,
    digest: u64,
    counts_orders: bool,
    is_auction: bool,
    matched: bool,
}

impl Stock {
    fn compared(&self) -> &[Expected] {
        if self.has_ticks { &self.expected } else { &[] }
    }
}

impl Tally {
    fn expect(&mut self, number: u64, snapshot: &Snapshot) {
        let (view, Snapshot { sym, time, .. }) = (View::of_snapshot(snapshot), *snapshot);
        if view.is_empty() {
            return self.empty += 1;
        }
        let (counts_orders, is_auction) = (view.counts_orders(), view.is_auction());
        let digest = view.comparable(&sym, counts_orders).digest();
        let expected = Expected { number, time, digest, counts_orders, is_auction, matched: false };
        self.stocks.entry((sym, beijing_midnight(time))).or_default().expected.push(expected);
    }
}

impl Judge for Tally {
    fn see(&mut self, sym: &Name, state: &State) {
        let Some(stock) = self.stocks.get_mut(&(*sym, beijing_midnight(state.from))) else {
            return;
        };
        stock.has_ticks = true;
        let (stamps, mut digests) = (state.stamps(), [None; 2]);
        let first = stock.expected.partition_point(|it| it.time < *stamps.start());
        let near = stock.expected[first..].iter_mut().take_while(|it| stamps.contains(&it.time));
        for expected in near.filter(|it| !it.matched) {
            let digest = digests[usize::from(expected.counts_orders)]
                .get_or_insert_with(|| state.view.comparable(sym, expected.counts_orders).digest());
            expected.matched = *digest == expected.digest;
        }
    }
}

/// Snapshots that failed, each with the nearby state that is most like it.
#[derive(Default)]
struct Mismatches(Vec<(Snapshot, Option<State>)>);

impl Judge for Mismatches {
    fn see(&mut self, sym: &Name, state: &State) {
        for (snapshot, nearest) in &mut self.0 {
            if snapshot.sym != *sym || !state.stamps().contains(&snapshot.time) {
                continue;
            }
            let theirs = View::of_snapshot(snapshot);
            let distance = |State { view, .. }: &State| {
                let pairs = view.sides.as_flattened().iter().zip(theirs.sides.as_flattened());
                let levels = pairs.filter(|(ours, theirs)| differ(ours, theirs)).count();
                (
                    view.is_auction() != theirs.is_auction(),
                    view.volume.abs_diff(theirs.volume),
                    levels,
                )
            };
            if nearest.as_ref().is_none_or(|nearest| distance(state) < distance(nearest)) {
                *nearest = Some(*state);
            }
        }
    }
}

fn differ(ours: &Level, theirs: &Level) -> bool {
    (ours.0, ours.1) != (theirs.0, theirs.1) || theirs.2 > 0 && ours.2 != theirs.2
}

fn side_by_side(snapshot: &Snapshot, nearest: Option<&State>) -> String {
    let (mut zone, theirs) = (Zone::default(), View::of_snapshot(snapshot));
    let mut text = format!("\n{} at {}", snapshot.sym, zone.format(snapshot.time));
    let Some(State { view: ours, from, incomplete, .. }) = nearest else {
        return text + ": no book had been rebuilt by then\n";
    };
    let note = if *incomplete { ", which is incomplete" } else { "" };
    let _ = writeln!(text, ", beside the rebuilt book of {}{note}", zone.format(*from));
    let mut line = |label: &str, theirs: String, ours: String, differs: bool| {
        let mark = if differs { "  <" } else { "" };
        let _ = writeln!(text, "{label:8}{theirs:>30}{ours:>30}{mark}");
    };
    line("", "exchange".into(), "rebuilt".into(), false);
    line(
        "volume",
        theirs.volume.to_string(),
        ours.volume.to_string(),
        theirs.volume != ours.volume,
    );
    let cells = |(price, qty, orders): Level| {
        let shown = |count: i64| if count > 0 { count.to_string() } else { String::new() };
        format!("{price:>10}{:>11}{:>6}", shown(qty), shown(orders))
    };
    let asks = (0..Book::DEPTH).rev().map(|rank| ("ask", 1, rank));
    for (name, side, rank) in asks.chain((0..Book::DEPTH).map(|rank| ("bid", 0, rank))) {
        let (theirs, ours) = (theirs.sides[side][rank], ours.sides[side][rank]);
        if (theirs, ours) != (NO_LEVEL, NO_LEVEL) {
            line(
                &format!("{name} {}", rank + 1),
                cells(theirs),
                cells(ours),
                differ(&ours, &theirs),
            );
        }
    }
    text
}
