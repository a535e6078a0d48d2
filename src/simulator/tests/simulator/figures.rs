//! A simulated day falls within the ranges measured on real ones.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use tickweir_schema::{Kind, Money, OrderType, Phase, Side, Timestamp};
use tickweir_simulator::{Exchanges, Order, Settings, Simulator};

#[derive(Default)]
struct Census {
    orders: Vec<Order>,
    fills_per_aggressor: Vec<f64>,
    seconds_to_cancel: Vec<f64>,
    seconds_to_fill: Vec<f64>,
    /// Of passive orders in continuous trading.
    ticks_behind_best: Vec<f64>,
    left_at_close: usize,
    minutes_of_day: Vec<f64>,
}

fn census(settings: Settings) -> Census {
    let mut market = Simulator::new(settings);
    let mut census = Census::default();
    let mut resting = HashMap::new();
    while let Some(step) = market.step() {
        let order = step.order;
        if let Some(order) = order {
            census.orders.push(order);
            resting.insert((order.channel, order.number), (order.time, order.qty));
            let fills = step.ticks.iter().filter(|tick| tick.kind == Kind::TRADE).count();
            census.fills_per_aggressor.extend((fills > 0).then_some(fills as f64));
        }
        for tick in step.ticks {
            census
                .minutes_of_day
                .push((tick.time.beijing_time_of_day() / Timestamp::MINUTE) as f64);
            for number in [tick.buy_order, tick.sell_order] {
                let key = (tick.channel, number);
                let Some((since, left)) = resting.get_mut(&key).filter(|_| tick.kind != Kind::ADD)
                else {
                    continue;
                };
                *left -= tick.qty;
                let seconds = (tick.time.0 - since.0) as f64 / 1e9;
                if tick.kind == Kind::CANCEL {
                    census.seconds_to_cancel.push(seconds);
                } else if *left == 0 && order.is_none_or(|order| order.number != number) {
                    census.seconds_to_fill.push(seconds);
                }
            }
        }
        if let Some(order @ Order { filled: 0, order_type: OrderType::LIMIT, .. }) = order
            && market.stock(order.sym).phase() == Phase::CONTINUOUS
        {
            let Money(best) = market.stock(order.sym).levels(order.side).next().unwrap().price;
            census.ticks_behind_best.push(((best - order.price.0).abs() / 100) as f64);
        }
    }
    let sides = market
        .stocks()
        .iter()
        .flat_map(|stock| [Side::BUY, Side::SELL].map(|side| stock.orders(side)));
    census.left_at_close = sides.flatten().count();
    census
}

fn quantile(values: &[f64], fraction: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * fraction) as usize]
}

fn percent(values: &[f64], test: impl Fn(f64) -> bool) -> f64 {
    100.0 * values.iter().filter(|&&value| test(value)).count() as f64 / values.len() as f64
}

#[test]
fn a_day_has_the_figures_of_real_days() {
    for (seed, exchanges) in [(1, Exchanges::Sse), (2, Exchanges::Szse)] {
        let day = census(Settings {
            seed,
            exchanges,
            stocks: 10,
            events: 400_000,
            ..Settings::default()
        });
        let of_orders = |count: usize| 100.0 * count as f64 / day.orders.len() as f64;
        let on_arrival = day.orders.iter().filter(|order| order.filled == order.qty).count();
        let sizes: Vec<f64> = day.orders.iter().map(|order| order.qty as f64).collect();
        let (fills, behind) = (&day.fills_per_aggressor, &day.ticks_behind_best);
        let early = percent(&day.minutes_of_day, |minute| (570.0..600.0).contains(&minute));
        let figures: [(&str, f64, RangeInclusive<f64>); _] = [
            ("% filled on arrival", of_orders(on_arrival), 27.0..=44.0),
            ("% filled resting", of_orders(day.seconds_to_fill.len()), 24.0..=38.0),
            ("% cancelled", of_orders(day.seconds_to_cancel.len()), 19.0..=33.0),
            ("% left at close", of_orders(day.left_at_close), 6.0..=23.0),
            ("% of aggressors with one fill", percent(fills, |count| count == 1.0), 76.0..=86.0),
            ("mean fills", fills.iter().sum::<f64>() / fills.len() as f64, 1.3..=2.1),
            ("p99 fills", quantile(fills, 0.99), 6.0..=18.0),
            ("median size", quantile(&sizes, 0.5), 100.0..=1_300.0),
            ("largest size", quantile(&sizes, 1.0), 500_000.0..=1_000_000.0),
            ("% round lots", percent(&sizes, |size| size % 100.0 == 0.0), 97.0..=99.0),
            ("median seconds to cancel", quantile(&day.seconds_to_cancel, 0.5), 24.0..=210.0),
            ("median seconds to fill", quantile(&day.seconds_to_fill, 0.5), 4.0..=240.0),
            ("% at or inside the best", percent(behind, |ticks| ticks == 0.0), 38.0..=74.0),
            ("% within 10 ticks", percent(behind, |ticks| ticks <= 10.0), 55.0..=93.0),
            ("% in the first half hour", early, 14.0..=30.0),
        ];
        let within = figures.iter().all(|(_, value, range)| range.contains(value));
        assert!(within, "{exchanges:?}: {:#?}", figures.map(|figure| format!("{figure:.1?}")));
    }
}
