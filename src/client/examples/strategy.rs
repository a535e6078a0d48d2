//! Says when large orders have bought a net million yuan of a stock, with its quote at the time.
//!
//! Run `tickweir demo`, then `cargo run -p tickweir-client --example strategy [INSTANCE]`.

use std::collections::HashSet;
use std::time::Duration;
use tickweir_client::schema::{Flow, Money, Quote};
use tickweir_client::{Error, Market, Next};

fn main() -> Result<(), Error> {
    let instance = std::env::args().nth(1).unwrap_or("default".to_owned());
    let mut market = Market::connect_within(&instance, Duration::from_secs(10))?;
    let mut flow = market.subscribe::<Flow>()?;
    eprintln!("watching flow");
    let mut announced = HashSet::new();
    loop {
        // On a core of your own, `poll` in place of `wait` never sleeps.
        match flow.wait(Duration::from_secs(1))? {
            Next::Row(row) if row.net_inflow() > Money::yuan(1_000_000) => {
                let name = flow.name(row.sym);
                if announced.insert(name) {
                    let ask = market.latest::<Quote>(name.as_str())?.map(|quote| quote.ask_price);
                    println!(
                        "{name}: net inflow {}, ask {}",
                        row.net_inflow(),
                        ask.unwrap_or(Money::NULL)
                    );
                }
            }
            Next::Lapped { missed } => eprintln!("too slow: missed {missed} rows"),
            Next::EndOfDay | Next::Restarted { continued: false } => announced.clear(),
            Next::WriterGone => return Ok(()),
            Next::Row(_) | Next::Empty | Next::Restarted { continued: true } => {}
        }
    }
}
