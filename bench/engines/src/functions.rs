//! The families of functions, in a reactive engine.

use crate::race::{Feed, Out, Race, bits};
use std::collections::{BTreeSet, VecDeque};
use tickweir_schema::{NULL_I64, Side, Trade};

const NAN: i64 = f64::NAN.to_bits() as i64;

pub const TWENTY_FACTORS: &str = "kind = 'reactive'
select = [
    'ratios(price) - 1', 'deltas(price)', 'log(price / move(price, 5))', 'cumsum(qty)',
    'cumsum(amount) / cumsum(qty)', 'cummax(price)', 'price / cummax(price) - 1',
    \"cumsum(iif(side = 'buy', qty, -qty))\", 'ema(price, 12)', 'ema(price, 12) - ema(price, 26) AS macd',
    'ema(macd, 9)', 'mavg(price, 20)', 'mstd(price, 20)', '(price - mavg(price, 20)) / mstd(price, 20)',
    'mmax(price, 20) - mmin(price, 20)', 'msum(qty, 20)', 'mcorr(price, qty, 20)',
    'tmsum(time, qty, 10s)', 'tmcount(time, qty, 10s)', 'ewmStd(price, span => 20)',
]";

/// Sum of quantity, mean, deviation and maximum of price, by adding and taking away.
#[derive(Clone, Default)]
pub struct Moving {
    rows: VecDeque<[i64; 3]>,
    peaks: VecDeque<i64>,
    qty: i64,
    sum: i64,
    squares: i128,
}

impl Moving {
    #[inline(always)]
    pub fn push(&mut self, stamp: i64, price: i64, qty: i64) {
        self.rows.push_back([stamp, price, qty]);
        while self.peaks.pop_back_if(|peak| *peak < price).is_some() {}
        self.peaks.push_back(price);
        (self.qty, self.sum) = (self.qty + qty, self.sum + price);
        self.squares += i128::from(price * price);
    }

    #[inline(always)]
    pub fn expire(&mut self, through: i64) {
        while let Some([_, price, qty]) = self.rows.pop_front_if(|row| row[0] <= through) {
            self.peaks.pop_front_if(|peak| *peak == price);
            (self.qty, self.sum) = (self.qty - qty, self.sum - price);
            self.squares -= i128::from(price * price);
        }
    }

    #[inline(always)]
    pub fn results(&self) -> [i64; 4] {
        let Some(&peak) = self.peaks.front() else { return [NULL_I64, NAN, NAN, NULL_I64] };
        let n = self.rows.len() as i64;
        let spread = (i128::from(n) * self.squares - i128::from(self.sum).pow(2)) as i64;
        let deviation = (spread as f64 / (n * (n - 1)) as f64).sqrt() / 1e4;
        [self.qty, bits(self.sum as f64 / (n as f64 * 1e4)), bits(deviation), peak]
    }
}

#[derive(Clone, Copy, Default)]
struct Ema {
    mean: f64,
    seen: usize,
}

impl Ema {
    #[inline(always)]
    fn next(&mut self, x: f64, window: usize, alpha: f64) -> f64 {
        if x.is_nan() {
            return x;
        }
        self.seen += 1;
        self.mean +=
            (x - self.mean) * if self.seen > window { alpha } else { 1.0 / self.seen as f64 };
        if self.seen < window { f64::NAN } else { self.mean }
    }
}

fn family<S: Clone, const N: usize>(
    race: &mut Race,
    (name, has_window): (&str, bool),
    select: &str,
    fresh: S,
    step: impl Fn(&mut S, &Trade) -> [i64; N] + Copy,
) {
    let select = select
        .replace('W', &race.window.to_string())
        .replace("SPAN", &format!("{}ns", race.span()));
    race.run(
        name,
        has_window,
        Feed::Left,
        &format!("kind = 'reactive'\nselect = [{select}]"),
        |race| {
            let mut states = race.per_key(fresh.clone());
            move |trade: &Trade, _, out: &mut Out| {
                out.row(trade.time.0, trade.sym, step(&mut states[trade.sym.index()], trade))
            }
        },
    );
}

pub fn run(race: &mut Race) {
    without_windows(race);
    with_windows(race);
    race.bounded("twenty factors", TWENTY_FACTORS, 500.0);
}

fn without_windows(race: &mut Race) {
    let select = r#"'price * qty AS a', 'amount / qty AS b', "iif(side = 'buy', qty, -qty) AS c", 'log(price)'"#;
    family(race, ("arithmetic", false), select, (), |(), t| {
        let signed = if t.side == Side::BUY { t.qty } else { -t.qty };
        [
            t.price.0 * t.qty,
            bits(t.amount.to_f64() / t.qty as f64),
            signed,
            bits(t.price.to_f64().ln()),
        ]
    });
    let select = "'cumsum(qty)', 'cumsum(amount) / cumsum(qty)', 'cummax(price)', 'cumstd(price)'";
    family(
        race,
        ("cumulative", false),
        select,
        (0, 0, 0, [0.0; 3]),
        |(qty, amount, high, [n, mean, spread]), t| {
            (*qty, *amount, *high, *n) =
                (*qty + t.qty, *amount + t.amount.0, t.price.0.max(*high), *n + 1.0);
            let distance = t.price.to_f64() - *mean;
            *mean += distance / *n;
            *spread += distance * (t.price.to_f64() - *mean);
            [
                *qty,
                bits(*amount as f64 / 1e4 / *qty as f64),
                *high,
                bits((*spread / (*n - 1.0)).sqrt()),
            ]
        },
    );
    let select = "'conditionalIterate(qty > 9000 OR prev(qty) IS NULL, price, 0.9 * self + 0.1 * price) AS a'";
    family(race, ("recursive", false), select, f64::NAN, |last, t| {
        let price = t.price.to_f64();
        *last = if t.qty > 9000 || last.is_nan() { price } else { 0.9 * *last + 0.1 * price };
        [bits(*last)]
    });
    family(
        race,
        ("higher-order", false),
        "'segmentby(cumsum, qty, side)'",
        (Side::NULL, 0),
        |(side, sum), t| {
            (*side, *sum) = (t.side, t.qty + if *side == t.side { *sum } else { 0 });
            [*sum]
        },
    );
    let select = "'dynamicGroupCumsum(amount, price, buy_order, sell_order, 4) AS a', 'dynamicGroupCumcount(buy_order, sell_order, 4) AS n'";
    family(race, ("regrouping", false), select, [0; 8], |totals, t| {
        let (class, left) = (t.buy_order as usize, t.sell_order as usize);
        totals[left] -= t.price.0;
        totals[class] += t.amount.0;
        totals[4 + left] -= 1;
        totals[4 + class] += 1;
        *totals
    });
}

fn with_windows(race: &mut Race) {
    let (window, span) = (race.window, race.span());
    let select = "'msum(qty, W)', 'mavg(price, W)', 'mstd(price, W)', 'mmax(price, W)'";
    family(race, ("row windows", true), select, (Moving::default(), 0), |(moving, seen), t| {
        *seen += 1;
        moving.expire(*seen - window as i64);
        moving.push(*seen, t.price.0, t.qty);
        if *seen < window as i64 { [NULL_I64, NAN, NAN, NULL_I64] } else { moving.results() }
    });
    let select = "'tmsum(time, qty, SPAN)', 'tmavg(time, price, SPAN)', 'tmstd(time, price, SPAN)', 'tmmax(time, price, SPAN)'";
    family(race, ("time windows", true), select, Moving::default(), |moving, t| {
        moving.expire(t.time.0 - span);
        moving.push(t.time.0, t.price.0, t.qty);
        moving.results()
    });
    if window <= 1_000 {
        by_sorted_list(race)
    } else {
        by_tree(race)
    }
    let (alpha, slow) = (2.0 / (window + 1) as f64, 1.0 / window as f64);
    let select = "'ema(price, W)', 'dema(price, W)', 'wilder(price, W)'";
    family(
        race,
        ("technical", true),
        select,
        [Ema::default(); 3],
        |[single, double, wilder], t| {
            let price = t.price.to_f64();
            let ema = single.next(price, window, alpha);
            [ema, 2.0 * ema - double.next(ema, window, alpha), wilder.next(price, window, slow)]
                .map(bits)
        },
    );
    let select = "'deltas(price)', 'ratios(price)', 'move(price, W)', 'ewmMean(price, span => W)'";
    family(
        race,
        ("sequence", true),
        select,
        (VecDeque::new(), 0.0, 0.0),
        |(prices, sum, weight), t| {
            let (price, last) = (t.price.0, prices.back().copied());
            let old = if prices.len() == window { prices.pop_front() } else { None };
            prices.push_back(price);
            (*sum, *weight) =
                (*sum * (1.0 - alpha) + t.price.to_f64(), *weight * (1.0 - alpha) + 1.0);
            let [change, ratio] = last
                .map_or([NULL_I64, NAN], |last| [price - last, bits(price as f64 / last as f64)]);
            [change, ratio, old.unwrap_or(NULL_I64), bits(*sum / *weight)]
        },
    );
}

fn slide<T: Ord + Copy>(rows: &mut VecDeque<T>, sorted: &mut Vec<T>, row: T, window: usize) {
    if rows.len() == window
        && let Some(oldest) = rows.pop_front()
    {
        sorted.remove(sorted.partition_point(|other| *other < oldest));
    }
    rows.push_back(row);
    sorted.insert(sorted.partition_point(|other| *other < row), row);
}

const MEDIAN: ((&str, bool), &str) = (("order statistics", true), "'mmed(amount, W)'");
const TOP: ((&str, bool), &str) = (("top-N", true), "'msumTopN(qty, amount, W, 5)'");

/// The fastest way for small windows.
fn by_sorted_list(race: &mut Race) {
    let window = race.window;
    family(race, MEDIAN.0, MEDIAN.1, (VecDeque::new(), Vec::new()), |(rows, sorted), t| {
        slide(rows, sorted, t.amount.0, window);
        [if rows.len() < window {
            NAN
        } else {
            bits((sorted[(window - 1) / 2] + sorted[window / 2]) as f64 / 2e4)
        }]
    });
    family(race, TOP.0, TOP.1, (VecDeque::new(), Vec::new(), 0), |(rows, sorted, seen), t| {
        *seen += 1;
        slide(rows, sorted, [t.amount.0, *seen, t.qty], window);
        [sorted.iter().take(5).map(|row| row[2]).sum()]
    });
}

/// For large windows, of an even size.
fn by_tree(race: &mut Race) {
    let window = race.window;
    let fresh = (VecDeque::new(), BTreeSet::new(), BTreeSet::new(), 0);
    family(race, MEDIAN.0, MEDIAN.1, fresh, |(rows, low, high, seen), t| {
        *seen += 1;
        if let Some(oldest) = (rows.len() == window).then(|| rows.pop_front()).flatten() {
            _ = low.remove(&oldest) || high.remove(&oldest);
        }
        let row: [i64; 2] = [t.amount.0, *seen];
        rows.push_back(row);
        if high.first().is_some_and(|first| row > *first) {
            high.insert(row)
        } else {
            low.insert(row)
        };
        if low.len() > high.len() + 1 {
            high.extend(low.pop_last());
        } else if high.len() > low.len() {
            low.extend(high.pop_first());
        }
        let middle = low.last().zip(high.first()).filter(|_| rows.len() == window);
        [middle.map_or(NAN, |(low, high)| bits((low[0] + high[0]) as f64 / 2e4))]
    });
    family(race, TOP.0, TOP.1, (VecDeque::new(), BTreeSet::new(), 0), |(rows, sorted, seen), t| {
        *seen += 1;
        if let Some(oldest) = (rows.len() == window).then(|| rows.pop_front()).flatten() {
            sorted.remove(&oldest);
        }
        rows.push_back([t.amount.0, *seen, t.qty]);
        sorted.insert([t.amount.0, *seen, t.qty]);
        [sorted.iter().take(5).map(|row| row[2]).sum()]
    });
}
