//! The shape of a feed adapter: turn each SDK callback into a `Tick`, and push it.
//!
//! Run `tickweir run`, then `cargo run -p tickweir-client --example adapter [INSTANCE]`.

use std::time::Duration;
use tickweir_client::schema::{Kind, Money, Name, Side, Tick, Timestamp};
use tickweir_client::{Error, Producer, Sequencing};

/// A trade as a broker's SDK might deliver it.
struct SdkTrade {
    code: &'static str,
    channel: i32,
    seq: i64,
    price: f64,
    qty: i64,
    bid_no: i64,
    ask_no: i64,
}

fn on_trade(producer: &mut Producer, trade: &SdkTrade) -> Result<(), Error> {
    let tick = Tick {
        time: Timestamp::now(),
        kind: Kind::TRADE,
        channel: trade.channel,
        seq: trade.seq,
        side: if trade.bid_no > trade.ask_no { Side::BUY } else { Side::SELL },
        // Rounded, never truncated. The pipeline lists an impossible price in `rejected`.
        price: Money::from_f64(trade.price).unwrap_or(Money::NULL),
        qty: trade.qty,
        buy_order: trade.bid_no,
        sell_order: trade.ask_no,
        ..Tick::NULL
    };
    producer.push_tick(&Name::new(trade.code)?, &tick)
}

fn main() -> Result<(), Error> {
    let instance = std::env::args().nth(1).unwrap_or("default".to_owned());
    let mut producer = Producer::connect(&instance, Duration::from_secs(10))?;
    // This SDK subscribes by symbol, so its sequence numbers have holes.
    producer.set_sequencing(Sequencing::Sparse);
    for (seq, qty) in [(10, 100), (14, 150_000), (15, 60_000)] {
        let (code, price) = ("600519.SH", 1801.01);
        on_trade(
            &mut producer,
            &SdkTrade { code, channel: 1, seq, price, qty, bid_no: 9, ask_no: seq - 9 },
        )?;
    }
    producer.flush(Duration::from_secs(5))
}
