//! `dump INSTANCE TABLE [DATA_DIR]`: prints what `dump.c` does.

use std::time::Duration;
use tickweir_client::schema::Value;
use tickweir_client::{Error, Market, Next, Start, Subscribe};

fn main() -> Result<(), Error> {
    let arguments: Vec<_> = std::env::args().collect();
    let options = Subscribe { start: Start::DayStart, symbols: None };
    let mut rows = Market::connect(&arguments[1])?.subscribe_raw(&arguments[2], &options)?;
    if let Some(data_dir) = arguments.get(3) {
        rows.backfill_from(data_dir)?;
    }
    let (key, mut row) = (rows.schema().key().unwrap().clone(), vec![0; rows.schema().row_size]);
    println!("ready");
    loop {
        match rows.wait_batch(&mut row, Duration::MAX) {
            Ok(Next::Row(_)) => {
                let Value::Symbol(id) = key.get(&row) else { panic!("a row has no symbol") };
                let hex: String = row.iter().map(|byte| format!("{byte:02x}")).collect();
                println!("{} {hex}", rows.name(id));
            }
            Ok(Next::Lapped { missed }) => println!("missed {missed}"),
            Ok(Next::Restarted { continued: false }) => println!("reset"),
            Ok(Next::EndOfDay) => return Ok(()),
            Ok(_) | Err(Error::NoHistory { .. }) => {}
            Err(error) => return Err(error),
        }
    }
}
