//! Capital flow as one would first write it, and in Polars.

use hashbrown::HashMap;
use std::path::Path;
use tickweir_schema::{Flow, Tick};
use zerocopy::FromZeros;

/// Each stock's last row, under the default rule.
pub fn hash_map_flow(trades: &[Tick], symbols: usize) -> Vec<Flow> {
    let class = |qty: i64| usize::from(qty > 20_000) + usize::from(qty > 200_000);
    let (mut flows, mut orders) = (vec![Flow::new_zeroed(); symbols], HashMap::new());
    for trade in trades {
        let (flow, amount) = (&mut flows[trade.sym.index() - 1], trade.amount().0);
        (flow.time, flow.sym) = (trade.time, trade.sym);
        flow.total_amount.0 += amount;
        for (is_buy, number, amounts, counts) in [
            (true, trade.buy_order, &mut flow.buy_amount, &mut flow.buy_count),
            (false, trade.sell_order, &mut flow.sell_amount, &mut flow.sell_count),
        ] {
            let (qty, total) = orders.entry((trade.sym, is_buy, number)).or_insert((0, 0));
            if *qty > 0 {
                amounts[class(*qty)].0 -= *total;
                counts[class(*qty)] -= 1;
            }
            (*qty, *total) = (*qty + trade.qty, *total + amount);
            amounts[class(*qty)].0 += *total;
            counts[class(*qty)] += 1;
        }
    }
    flows.retain(|flow| !flow.sym.is_null());
    flows
}

/// Seconds spent reading and computing, by the script in `../shared/peers`.
pub fn polars(csv: &Path, rows: usize) -> (f64, f64) {
    let script = tickweir_bench::root().join("../shared/peers/polars_flow.py");
    let output = tickweir_bench::python().arg(script).arg(csv).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let numbers: Vec<f64> = printed.split(' ').flat_map(str::parse).collect();
    match numbers[..] {
        [counted, reading, computing] if counted == rows as f64 => (reading, computing),
        _ => panic!("Polars printed {printed}{}", String::from_utf8_lossy(&output.stderr)),
    }
}
