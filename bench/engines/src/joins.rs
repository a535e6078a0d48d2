//! The joins.

use crate::functions::Moving;
use crate::race::{Event, Feed, Out, Race};
use foldhash::HashMap;
use std::collections::VecDeque;
use tickweir_schema::{NULL_I64, SymbolId, Trade};

const SELECT: &str = "select = ['price', 'right.price AS other', 'price - right.price AS edge']";

#[inline(always)]
fn pair(out: &mut Out, time: i64, sym: SymbolId, price: i64, other: i64) {
    out.row(time, sym, [price, other, if other == NULL_I64 { other } else { price - other }]);
}

pub fn run(race: &mut Race) {
    race.run(
        "lookup join",
        false,
        Feed::Split,
        &format!("kind = 'lookup_join'\n{SELECT}"),
        |race| {
            let mut latest = race.per_key(NULL_I64);
            move |t: &Trade, event: Event, out: &mut Out| match event.is_left {
                true => pair(out, t.time.0, t.sym, t.price.0, latest[t.sym.index()]),
                false => latest[t.sym.index()] = t.price.0,
            }
        },
    );
    race.run(
        "left semi join",
        false,
        Feed::Split,
        &format!("kind = 'left_semi_join'\nkeep = 'last'\n{SELECT}"),
        |race| {
            let mut states = race.per_key((NULL_I64, Vec::new()));
            move |t: &Trade, event: Event, out: &mut Out| match (
                &mut states[t.sym.index()],
                event.is_left,
            ) {
                ((NULL_I64, waiting), true) => waiting.push([t.time.0, t.price.0]),
                ((latest, _), true) => pair(out, t.time.0, t.sym, t.price.0, *latest),
                ((latest, waiting), false) => {
                    *latest = t.price.0;
                    waiting
                        .drain(..)
                        .for_each(|[time, price]| pair(out, time, t.sym, price, *latest));
                }
            }
        },
    );
    race.run("equi join", false, Feed::Both, &format!("kind = 'equi_join'\n{SELECT}"), |_| {
        let (mut stored, mut ages) = (HashMap::default(), VecDeque::new());
        move |t: &Trade, _, out: &mut Out| match stored.get(&(t.sym, t.time)) {
            Some(&other) => pair(out, t.time.0, t.sym, t.price.0, other),
            None => {
                stored.insert((t.sym, t.time), t.price.0);
                ages.push_back((t.sym, t.time));
                if ages.len() > 5_000 {
                    ages.pop_front().map(|oldest| stored.remove(&oldest));
                }
            }
        }
    });
    by_time(race);
}

/// Left rows wait, in one queue, until the channel's clock or a right row of their key passes them.
fn waiting<S>(
    mut states: Vec<S>,
    store: impl Fn(&mut S, &Trade),
    join: impl Fn(&mut S, &Trade, &mut Out),
) -> impl FnMut(&Trade, Event, &mut Out) {
    let mut queue = VecDeque::<Trade>::new();
    move |trade, event, out| {
        let is_passed = |left: &Trade| left.time.0 < event.clock;
        while let Some(left) = queue.pop_front_if(|left| is_passed(left)) {
            join(&mut states[left.sym.index()], &left, out);
        }
        if event.is_left {
            return queue.push_back(*trade);
        }
        let state = &mut states[trade.sym.index()];
        queue.retain(|left| {
            if left.sym == trade.sym {
                join(state, left, out);
            }
            left.sym != trade.sym
        });
        store(state, trade);
    }
}

fn by_time(race: &mut Race) {
    race.run("asof join", false, Feed::Split, &format!("kind = 'asof_join'\n{SELECT}"), |race| {
        let store = |latest: &mut i64, right: &Trade| *latest = right.price.0;
        waiting(race.per_key(NULL_I64), store, |latest, left, out| {
            pair(out, left.time.0, left.sym, left.price.0, *latest)
        })
    });
    let span = race.span();
    let settings = format!(
        "kind = 'window_join'\nwindow = ['-{span}ns', '0s']\nselect = ['sum(qty)', 'avg(price)', 'std(price)', 'max(price)']"
    );
    race.run("window join", true, Feed::Split, &settings, |race| {
        let store = |moving: &mut Moving, right: &Trade| {
            moving.push(right.time.0, right.price.0, right.qty)
        };
        waiting(race.per_key(Moving::default()), store, move |moving, left, out| {
            moving.expire(left.time.0 - span - 1);
            out.row(left.time.0, left.sym, moving.results());
        })
    });
}
