//! The peers, each given the day in its best form: orders renumbered densely, market orders already
//! priced, unpublished aggressors left out, and each order's remainder worked out in advance.

use crate::ours::{Day, Slots};
use hftbacktest::depth::{L3MarketDepth, MarketDepth};
use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::Path;
use tickweir_schema::{Kind, Money, OrderType, Origin, Side, Sink, TableId};
use zerocopy::IntoBytes;

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Buy,
    Sell,
    Execute,
    Cancel,
}

#[derive(Clone, Copy)]
pub struct Operation {
    order: u32,
    price: u32,
    qty: u32,
    left: u32,
    stock: u16,
    action: Action,
}

pub struct Operations {
    list: Vec<Operation>,
    /// Each stock's lowest and highest price, in yuan.
    ranges: Vec<(f64, f64)>,
    pub resting: i64,
}

impl Operations {
    pub fn of(day: &Day) -> Self {
        let mut live = HashMap::new();
        let mut levels = vec![[BTreeMap::<u32, u32>::new(), BTreeMap::new()]; day.symbols + 1];
        let mut ranges = vec![(f64::MAX, 0.0_f64); day.symbols + 1];
        let (mut list, mut order) = (Vec::new(), 0);
        for tick in &day.ticks {
            let (stock, qty) = (tick.sym.0 as u16, tick.qty as u32);
            let levels = &mut levels[tick.sym.index()];
            let half = |side| usize::from(side == Side::SELL);
            if tick.kind == Kind::ADD {
                let best = |side| match side {
                    Side::BUY => levels[0].keys().next_back().copied(),
                    _ => levels[1].keys().next().copied(),
                };
                let price = match tick.order_type {
                    OrderType::MARKET => best(tick.side.opposite()),
                    OrderType::OWN_BEST => best(tick.side),
                    _ => Some(tick.price.0 as u32),
                };
                let Some(price) = price else { continue };
                let (range, yuan) = (&mut ranges[tick.sym.index()], Money(price.into()).to_f64());
                *range = (range.0.min(yuan), range.1.max(yuan));
                *levels[half(tick.side)].entry(price).or_default() += 1;
                order += 1;
                let action = if tick.side == Side::BUY { Action::Buy } else { Action::Sell };
                list.push(Operation { order, price, qty, left: qty, stock, action });
                live.insert((stock, tick.order(tick.side)), list[list.len() - 1]);
                continue;
            }
            for side in [Side::BUY, Side::SELL] {
                let Some(resting) = live.get_mut(&(stock, tick.order(side))) else { continue };
                resting.left -= qty;
                let action =
                    if tick.kind == Kind::TRADE { Action::Execute } else { Action::Cancel };
                list.push(Operation { qty, action, ..*resting });
                if resting.left == 0 {
                    let (levels, price) = (&mut levels[half(side)], resting.price);
                    levels.entry(price).and_modify(|orders| *orders -= 1);
                    if levels[&price] == 0 {
                        levels.remove(&price);
                    }
                    live.remove(&(stock, tick.order(side)));
                }
            }
        }
        Self { list, ranges, resting: live.len() as i64 }
    }

    /// Seconds for one of hftbacktest's books to apply the day and publish each change of best quote.
    /// `book` is given a stock's lowest and highest price.
    pub fn hftbacktest<B: L3MarketDepth>(&self, book: impl Fn(f64, f64) -> B) -> f64 {
        let open = |&(low, high): &(f64, f64)| (book(low.min(high), high), [0; 4]);
        let mut books: Vec<_> = self.ranges.iter().map(open).collect();
        let mut quotes = Slots::new();
        let seconds = tickweir_bench::seconds(|| {
            for &Operation { order, price, left, stock, action, .. } in &self.list {
                let (book, quote) = &mut books[usize::from(stock)];
                let (order, price, left) = (order.into(), f64::from(price) * 1e-4, f64::from(left));
                let applied = match action {
                    Action::Buy => book.add_buy_order(order, price, left, 0).is_ok(),
                    Action::Sell => book.add_sell_order(order, price, left, 0).is_ok(),
                    _ if left == 0.0 => book.delete_order(order, 0).is_ok(),
                    _ => book.modify_order(order, price, left, 0).is_ok(),
                };
                assert!(applied);
                let now = best_quote(book);
                if std::mem::replace(quote, now) != now {
                    quotes.emit(TableId::QUOTE, &Origin::default(), now.as_bytes());
                }
            }
        });
        std::hint::black_box(quotes);
        let resting: usize = books.iter().map(|(book, _)| book.orders().len()).sum();
        assert_eq!(resting as i64, self.resting, "hftbacktest's books differ");
        seconds
    }

    /// Writes NASDAQ TotalView-ITCH 5.0 messages: add order, order executed and order delete.
    pub fn write_itch(&self, out: &mut impl Write) -> std::io::Result<()> {
        for (time, operation) in (0_u64..).zip(&self.list) {
            let (qty, price) = (operation.qty.to_be_bytes(), operation.price.to_be_bytes());
            let (kind, body): (u8, &[&[u8]]) = match operation.action {
                Action::Buy => (b'A', &[b"B", &qty, b"STOCK   ", &price]),
                Action::Sell => (b'A', &[b"S", &qty, b"STOCK   ", &price]),
                Action::Execute => (b'E', &[&qty, &time.to_be_bytes()]),
                Action::Cancel => (b'D', &[]),
            };
            let (stock, order) = (operation.stock.to_be_bytes(), u64::from(operation.order));
            let head: &[&[u8]] =
                &[&[kind], &stock, &[0; 2], &time.to_be_bytes()[2..], &order.to_be_bytes()];
            let length: usize = head.iter().chain(body).map(|field| field.len()).sum();
            out.write_all(&(length as u16).to_be_bytes())?;
            head.iter().chain(body).try_for_each(|field| out.write_all(field))?;
        }
        out.flush()
    }

    /// The median seconds of `repeats` runs of itch-book on a file from [`Self::write_itch`].
    pub fn itch_book(&self, file: &Path, repeats: usize) -> f64 {
        let mut python = tickweir_bench::python();
        python.arg(tickweir_bench::root().join("bench/book/itch.py"));
        let output = python.arg(file).arg(repeats.to_string()).output().expect("python starts");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8_lossy(&output.stdout);
        let (seconds, resting) = printed.trim().split_once(' ').expect("two figures");
        assert_eq!(resting.parse(), Ok(self.resting), "itch-book's books differ");
        seconds.parse().expect("seconds")
    }
}

#[inline(always)]
fn best_quote(book: &impl MarketDepth) -> [i64; 4] {
    let [bid_qty, ask_qty] =
        [book.best_bid_qty(), book.best_ask_qty()].map(|qty| qty.to_bits() as i64);
    [book.best_bid_tick(), bid_qty, book.best_ask_tick(), ask_qty]
}
